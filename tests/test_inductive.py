"""PyKEEN's inductive setting, and entities that are added with their triples."""

import copy
import io
import random

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from pykeen.datasets.inductive.base import EagerInductiveDataset
from pykeen.evaluation import RankBasedEvaluator
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory

import pykeen_ate
from pykeen_ate import InductiveTextDataset, InputError, TextDataset, TextFusion, ZeroShotFusion
from pykeen_ate.cli import main
from pykeen_ate.datasets import split_unseen_entities
from pykeen_ate.evaluation import evaluate_unseen
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.text.table import TextRecord, TextTable
from tests.toy import NAMES, QUIET, all_scores, toy_dataset

OFFLINE = {"encoder": "skipgram"}
SEEN, UNSEEN = NAMES[:70], NAMES[70:110]
MODELS = ["ZeroShotFusion", "TextFusion"]


def facts(names):
    """Give shuffled triples, and descriptions that state half of them."""
    rng, triples, text = random.Random(0), set(), {}
    for name in names:
        parent, neighbour, other = rng.sample([x for x in names if x != name], 3)
        text[name] = {"name": name, "description": f"a kind of {parent}, unlike the {other}."}
        triples |= {(name, "kind_of", parent), (name, "near", neighbour), (neighbour, "near", name)}
    return rng.sample(sorted(triples), len(triples)), text


(TRAINING, SEEN_TEXT), (FACTS, UNSEEN_TEXT) = facts(SEEN), facts(UNSEEN)
# A relation that the inference graph lacks, and that shifts the others' ids.
TRAINING += [(SEEN[n], "eats", SEEN[n + 1]) for n in range(5)]
TEXT = SEEN_TEXT | UNSEEN_TEXT
INFERENCE, TESTING, VALIDATION = FACTS[24:], FACTS[:12], FACTS[12:24]


def pykeen_dataset(testing=TESTING, validation=VALIDATION):
    """As PyKEEN's own: both graphs number their entities from 0, and have inverse triples."""
    whole = TriplesFactory.from_labeled_triples(np.array(FACTS))

    def factory(rows, **options):
        ids = {"entity_to_id": whole.entity_to_id, "relation_to_id": whole.relation_to_id}
        return TriplesFactory.from_labeled_triples(np.array(rows), **ids, **options)

    training = TriplesFactory.from_labeled_triples(np.array(TRAINING), create_inverse_triples=True)
    inference = factory(INFERENCE, create_inverse_triples=True)
    return EagerInductiveDataset(training, inference, factory(testing), factory(validation))


@pytest.fixture(scope="module")
def dataset():
    return TextDataset.from_dataset(pykeen_dataset(), text=TEXT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("inductive")
    files = {"train": TRAINING, "valid": [(SEEN[0], "eats", SEEN[9])], "inference": INFERENCE}
    files |= {"Inference_Valid": VALIDATION, "inference_test": TESTING}
    files["entities"] = [("id", "name", "description"), *((id_, *x.values()) for id_, x in TEXT.items())]
    for name, rows in files.items():
        (path / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module", params=MODELS)
def result(request, dataset):
    return pipeline(dataset=dataset, model=request.param, model_kwargs=OFFLINE, epochs=1, **QUIET)


def labelled(factory):
    return {tuple(row) for row in factory.triples.tolist()}


def obvious_mrr(model, dataset):
    """Rank among the inference graph's entities, and leave out its facts by their labels."""
    entities, relations, ranks = dataset.entities.positions, dataset.relations.positions, []
    for head, relation, tail in TESTING:
        triple = torch.tensor([[entities[head], relations[relation], entities[tail]]])
        for side, answer in (("head", head), ("tail", tail)):
            scores = dict(zip(entities, model.predict(triple, side, mode="testing")[0].tolist(), strict=True))
            ask = (lambda x: (x, relation, tail)) if side == "head" else (lambda x: (head, relation, x))  # noqa: B023
            rivals = np.array([score for x, score in scores.items() if ask(x) not in FACTS])
            ranks.append(1 + (rivals > scores[answer]).sum() + (rivals == scores[answer]).sum() / 2)
    return np.mean(1 / np.array(ranks))


def test_a_folder_and_a_pykeen_dataset_give_the_same_graphs(folder, dataset):
    read = TextDataset.from_path(folder)
    for own in (read, dataset, dataset.replace(create_inverse_triples=False), TextDataset.from_dataset(read)):
        assert isinstance(own, InductiveTextDataset)
        factories = own.transductive_training, own.inductive_inference, own.inductive_testing, own.inductive_validation
        assert [*map(labelled, factories)] == [*map(set, (TRAINING, INFERENCE, TESTING, VALIDATION))]
        assert own.transductive_training.relation_to_id == own.inductive_inference.relation_to_id
        assert [(x.id, x.description) for x in own.entities] == sorted((x, TEXT[x]["description"]) for x in UNSEEN)
    assert "did not use the training graph's validation triples" in read.describe()
    assert torch.equal(dataset.inductive_testing.mapped_triples, pykeen_dataset().inductive_testing.mapped_triples)


def test_a_folder_without_its_inference_graph_is_refused(folder, tmp_path):
    for name in ("train.tsv", "inference_test.tsv"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    with pytest.raises(InputError, match="no table named inference"):
        TextDataset.from_path(tmp_path)


def test_the_stock_evaluator_filters_by_the_inference_graph(result, dataset):
    assert type(result.metric_results).__name__ == "RankBasedMetricResults"
    assert result.get_metric("mrr") == pytest.approx(obvious_mrr(result.model, dataset), abs=1e-6)
    assert result.get_metric("mrr") > 0.5


@pytest.mark.parametrize("model", MODELS)
def test_the_pipeline_takes_the_modes_of_pykeens_tutorial(dataset, model):
    modes = {"training_loop_kwargs": {"mode": "training"}, "evaluator_kwargs": {"mode": "testing"}}
    result = pipeline(dataset=dataset, model=model, model_kwargs=OFFLINE, epochs=1, **modes, **QUIET)
    assert result.get_metric("mrr") == pytest.approx(obvious_mrr(result.model, dataset), abs=1e-6)


def test_a_mode_chooses_the_graph(result, dataset):
    model, source = result.model, dataset.transductive_training
    queries = dataset.inductive_testing.mapped_triples
    for mode in ("validation", "testing"):
        assert torch.equal(model.predict(queries, "head", mode=mode), model.predict(queries, "head"))
    scores = model.predict(source.mapped_triples, "tail", mode="training")
    assert scores.shape[1] == model._get_entity_len(mode="training") == len(SEEN)
    assert (scores.gather(1, source.mapped_triples[:, 2:]) > 0).all()  # the band of the graph's own facts
    assert model.predict(source.mapped_triples[:2], "relation", mode="training").shape == (2, model.num_real_relations)
    with pytest.raises(InputError, match="must be one of"):
        model.predict(queries, "tail", mode="test")


def test_each_way_to_a_wrongly_filtered_figure_is_refused(dataset):
    raw, options = pykeen_dataset(), {"model": "ZeroShotFusion", "epochs": 1, **QUIET}
    ways = [
        (raw, {"model_kwargs": OFFLINE, "evaluator_kwargs": {"mode": "testing"}}),
        (raw, {"model_kwargs": {**OFFLINE, "inference_factory": raw.inductive_inference}}),
        (dataset, {"model_kwargs": OFFLINE}),
    ]
    for own, way in ways:
        with pytest.raises(InputError, match=r"pipeline\(dataset=dataset"):
            pipeline(training=own.transductive_training, testing=own.inductive_testing, **options, **way)


def test_what_cannot_be_inductive_is_refused(dataset):
    with pytest.raises(InputError, match="FastComplEx has no inductive mode"):
        pykeen_ate.train(pykeen_dataset(), "FastComplEx")
    with pytest.raises(InputError, match="takes no base"):
        pykeen_ate.train(dataset, base="TransE")


def test_textfusion_adapts_to_both_graphs_and_to_no_other_triple(monkeypatch):
    def scores(raw):
        options = {"model_kwargs": {**OFFLINE, "text": TEXT}, "use_tqdm": False}
        return all_scores(pykeen_ate.train(raw, **options).model)

    expected, other = scores(pykeen_dataset()), [(a, "near", b) for a, b in zip(UNSEEN, UNSEEN[7:], strict=False)]
    assert torch.equal(scores(pykeen_dataset(other[:9], other[9:])), expected)
    monkeypatch.setattr("pykeen_ate.text_fusion.model._ENOUGH_INFERENCE_TRIPLES", len(INFERENCE))
    monkeypatch.delattr(TextFusion.__base__, "_training_graph_model")  # so its text is not even read
    assert not torch.allclose(scores(pykeen_dataset()), expected, atol=1e-3)


def test_a_loaded_run_fine_tunes_from_its_own_pretrained_weights(dataset, tmp_path):
    pretrained = Pretrained.load()
    pretrained.reranker.output.detach().mul_(0.5)
    pretrained.save(tmp_path / "gate")
    result = pykeen_ate.train(dataset.replace(), model_kwargs={**OFFLINE, "gate": str(tmp_path / "gate")})
    (tmp_path / "gate").unlink()
    model = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model
    model.use_sources("graph,paths")
    moved = (model.fusion.reranker.output - pretrained.reranker.output).norm()
    assert 0 < moved < (model.fusion.reranker.output - Pretrained.load().reranker.output).norm()


def test_the_command_line_trains_on_a_folder_and_updates_it(folder, tmp_path):
    def call(*arguments):
        done = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    assert "Training graph: 70 entities" in call("train", folder, "--out", tmp_path / "run", "--encoder", "skipgram")
    call("update", tmp_path / "run", folder, "--out", tmp_path / "next")
    predictor = pykeen_ate.load(tmp_path / "next")
    assert sorted(predictor.entity_to_id) == sorted(UNSEEN)
    assert torch.allclose(all_scores(predictor.model), all_scores(pykeen_ate.load(tmp_path / "run").model), atol=1e-4)

    (tmp_path / "new.tsv").write_text(f"{UNSEEN[3]}\tnear\tx17\n")
    question = "--new-triples", tmp_path / "new.tsv", "--head", "x17", "--relation", "near"
    assert pd.read_csv(io.StringIO(call("predict", tmp_path / "run", *question)), sep="\t")["id"][0] == UNSEEN[3]


def test_other_pretrained_weights_are_used_and_a_run_keeps_them(dataset, tmp_path):
    pretrained = Pretrained.load()
    pretrained.reranker.output.detach().neg_()
    pretrained.save(tmp_path / "gate")
    result = pykeen_ate.train(dataset, "ZeroShotFusion", model_kwargs={**OFFLINE, "gate": str(tmp_path / "gate")})
    assert result.get_metric("mrr") < 0.3
    (tmp_path / "gate").unlink()
    pykeen_ate.save(result, tmp_path / "run")
    assert torch.allclose(all_scores(pykeen_ate.load(tmp_path / "run").model), all_scores(result.model))
    with pytest.raises(InputError, match="Cannot read pretrained weights"):
        ZeroShotFusion(triples_factory=dataset.training, gate=str(tmp_path / "gate"))


@pytest.fixture(scope="module")
def transductive():
    return pykeen_ate.train(toy_dataset(), use_tqdm=False, model_kwargs={**OFFLINE, "embedding_dim": 8})


@pytest.fixture(scope="module")
def run(transductive, tmp_path_factory):
    return pykeen_ate.save(transductive, tmp_path_factory.mktemp("runs") / "run")


def test_an_added_entity_is_scored_with_its_triples(transductive):
    near, new = transductive.training.relation_to_id["near"], transductive.model.num_entities
    table, triples = (
        TextTable([TextRecord("x17"), TextRecord("x18")]),
        torch.tensor([[7, near, new], [9, near, new + 1]]),
    )
    model = copy.deepcopy(transductive.model)
    for wrong, message in [
        (triples[:1], "'x18', has no word"),
        (triples + 1, "does not fit"),
        (torch.tensor([[1, near, 2]]), "has no added entity"),
        (triples[0], "shape"),
    ]:
        with pytest.raises(InputError, match=message):
            model.add_entities(table, wrong)
    model.add_entities(table, triples)
    assert model.predict_t(torch.tensor([[new, near], [new + 1, near]])).argmax(dim=1).tolist() == [7, 9]
    known = [transductive.training.mapped_triples, triples]
    assert (
        RankBasedEvaluator().evaluate(model, triples.flip(1), additional_filter_triples=known).get_metric("mrr") > 0.7
    )


def test_a_predictor_takes_text_triples_or_both(run, caplog):
    predictor = pykeen_ate.load(run)
    text = pd.DataFrame({"id": ["x18"], "name": ["x18"], "description": [f"a kind of {NAMES[5]}"]})
    predictor.add_entities(text, iter([(NAMES[7], "near", "x17"), (NAMES[9], "near", "x18")]))
    assert "1 entities that only the triples name: 'x17'" in caplog.text
    for head, relation, tail in [("x17", "near", NAMES[7]), ("x18", "near", NAMES[9]), ("x18", "kind_of", NAMES[5])]:
        assert predictor.predict(head=head, relation=relation)["id"][0] == tail
    assert predictor.embed()["id"].tolist()[-2:] == ["x18", "x17"]

    before = predictor.entities, len(predictor.facts)
    for triples, message in [
        ([("x19", "near", "x17"), ("x19", "naer", "x18")], "row 2: There is no relation"),
        ([("x19", "near", "x17", -1)], "labelled false"),
        (None, "text, their triples, or both"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor.add_entities(triples=triples)
    assert (predictor.entities, len(predictor.facts)) == before


def test_unseen_entities_are_ranked_with_their_other_edges_and_never_with_their_own():
    split = split_unseen_entities(toy_dataset(), testing=0.2)
    model = ZeroShotFusion(triples_factory=split.dataset.training, random_seed=0, **OFFLINE)
    alone, linked = (evaluate_unseen(model, split, with_edges=x) for x in (False, True))
    columns = ["head", "relation", "tail", "side", "candidates"]
    assert sorted(linked.ranks[columns].to_numpy().tolist()) == sorted(alone.ranks[columns].to_numpy().tolist())
    # A triple that the model had been given would always come first.
    assert alone.get_metric("mrr") < linked.get_metric("mrr")
    assert linked.get_metric("hits@1") < 0.95
