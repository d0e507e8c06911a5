"""TextFusion as a PyKEEN user meets it: other bases, a regularizer, its vectors, and PyKEEN's prediction calls."""

import numpy as np
import pytest
import torch
from pykeen.nn.init import PretrainedInitializer
from pykeen.predict import predict_all
from torch.nn import functional as F

import pykeen_ate
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text_fusion.transfer import transfer
from tests.toy import all_scores, run, toy_dataset

SMALL = {"embedding_dim": 8, "encoder": "skipgram", "sources": "structure,descriptions,cues"}


def train(options=None, **more):
    return pykeen_ate.train(toy_dataset(24), epochs=1, model_kwargs=SMALL | (options or {}), **more)


@pytest.fixture(scope="module")
def result():
    return train(dataset_kwargs={"create_inverse_triples": True})


@pytest.mark.parametrize(("name", "is_trained"), [("RotatE", False), ("SimplE", True)])
def test_any_base_is_saved_takes_new_entities_and_follows_a_renumbering(name, is_trained, tmp_path):
    given = run(toy_dataset(24), name, model_kwargs={"embedding_dim": 6}).model if is_trained else None
    result = train({"base": given}) if is_trained else train(base=name)
    if is_trained:
        assert all_scores(result.model.base).equal(all_scores(given))
        assert all(weight.requires_grad for weight in given.parameters())
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run"))
    model = predictor.model
    assert all_scores(model).equal(all_scores(result.model))
    assert predictor.assess().link_prediction["model"][1] == f"{name}, embeddings alone"

    moved = transfer(model, result.training, np.arange(24)[::-1].copy(), np.array([1, 0]))
    triples = result.training.mapped_triples
    torch.testing.assert_close(
        moved.base.predict_hrt(torch.tensor([23, 1, 23]) - triples), model.base.predict_hrt(triples)
    )

    model.add_entities(TextTable([TextRecord("new", "new", "a kind of bababak")]))
    assert model.predict_t(torch.tensor([[24, 0]])).isfinite().all()
    assert model.entity_representations[0]().shape[0] == 25
    assert model.relation_representations[0]().shape[0] == 2


def test_pretrained_vectors_and_a_regularizer_reach_the_base():
    given = 3 * torch.randn(24, 8, 2)
    copy, options = given.clone(), {"base_kwargs": {"entity_initializer": PretrainedInitializer(given)}}
    model = train(options, regularizer="Lp", regularizer_kwargs={"weight": 0.125}).model
    entities = model.base.entity_representations[0]
    assert given.equal(copy)
    assert F.cosine_similarity(torch.view_as_real(entities()).flatten(1), given.flatten(1)).min() > 0.9
    assert entities.regularizer.weight == 0.125
    assert "0x" not in str(model)


def test_an_unfit_base_is_refused():
    other = pykeen_ate.FastTransE(triples_factory=toy_dataset(30).training, random_seed=0)
    with pytest.raises(InputError, match="same dataset"):
        train({"base": other})
    with pytest.raises(InputError, match="takes no regularizer"):
        train(base="ERMLP", regularizer="Lp")


def test_its_vectors_are_those_of_the_base_and_the_description_model(result):
    model = result.model
    vectors, base = model.entity_representations[0](), model.base.entity_representations[0]()
    trained = np.unique(model.graph.without_triples(model.masked).triples[:, ::2])
    torch.testing.assert_close(vectors[trained, :16], F.normalize(torch.view_as_real(base).flatten(1))[trained])
    torch.testing.assert_close(vectors[:, 16:], model.towers.candidates(model.text.encoded()))
    assert model.relation_representations[0]().equal(model.relation_representations[0]())


def test_relations_are_ranked_by_their_classification_scores(result):
    triples = result.dataset.testing.mapped_triples
    scores, rows = result.model.score_r(triples[:, ::2]), torch.arange(len(triples))
    torch.testing.assert_close(scores[rows, 2 * triples[:, 1]], result.model.classification_scores(triples))
    torch.testing.assert_close(scores[rows, 2 * triples[:, 1] + 1], result.model.classification_scores(triples.flip(1)))


def test_predict_all_gives_the_best_new_triples_after_the_known_ones(result):
    training = result.training
    found = predict_all(result.model, k=training.num_triples + 5, batch_size=48).process(factory=training)
    scores = all_scores(result.model)[:, ::2].index_put(tuple(training.mapped_triples.T), torch.tensor(-torch.inf))
    new = found.filter_triples(training).df["score"].sort_values(ascending=False)
    assert new.tolist() == pytest.approx(scores.flatten().topk(5).values.tolist(), abs=1e-4)
