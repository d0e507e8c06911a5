"""A source from outside the package, and what happens to stored runs when sources change."""

import numpy as np
import pytest
import torch

import pykeen_ate
from pykeen_ate.fusion import Candidates, Source, View, source_resolver
from pykeen_ate.fusion.sources import GraphSource
from pykeen_ate.graph.graph import Graph
from tests.toy import toy_dataset

SIZE = 250
OPTIONS = {"embedding_dim": 8, "encoder": "skipgram"}


class Oracle(Source, torch.nn.Module):
    """Knows the facts from somewhere else, and learns one number."""

    name, columns, facts, scale = "oracle", ("knows",), None, 1.0

    def __init__(self):
        super().__init__()
        self.register_buffer("triples_seen", torch.tensor(0))

    def fit(self, graph, text):
        self.triples_seen.fill_(len(graph))

    def view(self, graph, text):
        return OracleView()


class OracleView(View):
    def propose(self, queries):
        owners, answers = Oracle.facts.answers(queries.anchors, queries.relations)
        yield Candidates(owners, answers, np.ones(len(owners)))

    def describe(self, pairs):
        return {"knows": Oracle.scale * Oracle.facts.contains(*pairs.edges.T)}


@pytest.fixture(scope="module")
def dataset():
    return toy_dataset(SIZE)


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    everything = torch.cat([factory.mapped_triples for factory in dataset.factory_dict.values()])
    Oracle.facts = Graph(everything, SIZE, 2)
    source_resolver.register(Oracle)
    result = pykeen_ate.train(dataset, epochs=1, model_kwargs={**OPTIONS, "sources": "graph,oracle"})
    del source_resolver.lookup_dict["oracle"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(source_resolver.lookup_dict, "oracle", Oracle)
        return result, pykeen_ate.save(result, tmp_path_factory.mktemp("oracle") / "run")


@pytest.fixture
def run(trained, monkeypatch):
    monkeypatch.setitem(source_resolver.lookup_dict, "oracle", Oracle)
    return trained[1]


def scores(model, dataset):
    return model.predict_t(dataset.testing.mapped_triples[:, :2])


def test_an_outside_source_is_fitted_heard_and_stored(trained, run, dataset):
    model = pykeen_ate.load(run).model
    torch.testing.assert_close(scores(model, dataset), scores(trained[0].model, dataset))
    assert model.fusion.sources["oracle"].triples_seen == dataset.training.num_triples - len(model.masked)
    assert np.mean([reasons.contributions["oracle"] for reasons in model.explain(dataset.testing.mapped_triples)]) > 0.5


def test_a_run_whose_source_is_not_registered_is_refused(trained):
    with pytest.raises(pykeen_ate.InputError, match="and 'oracle' is not"):
        pykeen_ate.load(trained[1])


def test_a_further_column_changes_no_stored_score(trained, run, dataset, monkeypatch):
    describe = OracleView.describe
    monkeypatch.setattr(Oracle, "columns", ("first", "knows"))
    monkeypatch.setattr(
        OracleView, "describe", lambda self, pairs: {"first": pairs.candidates, **describe(self, pairs)}
    )
    torch.testing.assert_close(scores(pykeen_ate.load(run).model, dataset), scores(trained[0].model, dataset))


def test_a_new_version_of_a_column_has_the_reranker_fitted_again(trained, run, dataset, monkeypatch, caplog):
    expected = scores(trained[0].model, dataset)
    monkeypatch.setattr(Oracle, "scale", -1.0)
    assert not torch.allclose(scores(pykeen_ate.load(run).model, dataset), expected, atol=0.5)
    monkeypatch.setattr(Oracle, "version", 2)
    model = pykeen_ate.load(run).model
    assert "fitted again" in caplog.text
    assert np.mean([reasons.contributions["oracle"] for reasons in model.explain(dataset.testing.mapped_triples)]) > 0.5


def test_a_new_version_that_the_shipped_reranker_does_not_know_is_refused(run, monkeypatch):
    monkeypatch.setattr(GraphSource, "version", 2)
    with pytest.raises(pykeen_ate.InputError, match="pretrained on other features"):
        pykeen_ate.load(run)
