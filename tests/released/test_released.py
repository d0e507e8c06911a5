"""What the released version stored must open whole. `make.py` wrote the archive, with the answers of that version."""

import dataclasses
import json
import logging
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import pykeen_ate
from pykeen_ate.evaluation import classification_scores, rank_triples
from pykeen_ate.mentions import MentionIndex

EXACT = ["AATE", "ATE", "NLTransE", "FastTransH", "RotatE"]
RUNS = [*EXACT, "TextFusion"]
#: A migration refits TextFusion's gates. On these 100 queries, that may cost as much as three first ranks.
MRR_TOLERANCE = 0.03


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), folder)
    return folder, contents(folder)


@pytest.fixture
def released(unpacked):
    """The archive's folder, which nothing that a test does may change."""
    folder, before = unpacked
    yield folder
    assert contents(folder) == before


@pytest.fixture(scope="module")
def predictors(unpacked):
    return {name: pykeen_ate.load(unpacked[0] / "runs" / name, device="cpu") for name in RUNS}


def ranks_of(predictor):
    splits = predictor.graph.splits
    ranks = rank_triples(predictor.model, splits["testing"], [splits["training"], splits["validation"]])
    return torch.tensor(ranks["rank"].to_numpy())


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_has_all_its_data(name, released, predictors):
    graph = predictors[name].graph
    expected = read_json(released / "answers/data.json")["labelled" if name == "ATE" else "plain"]
    for kind in ("entities", "relations"):
        records = [json.loads(json.dumps(dataclasses.asdict(record))) for record in getattr(graph, kind)]
        assert [{field: record[field] for field in expected[kind][0]} for record in records] == expected[kind]
    assert {split: triples.tolist() for split, triples in graph.splits.items()} == expected["splits"]
    labelled = {
        split: {"triples": x.triples.tolist(), "labels": x.labels.tolist()} for split, x in graph.labelled.items()
    }
    assert labelled == expected["labelled"]
    assert graph.rejected.tolist() == expected["rejected"]
    assert predictors[name].results == read_json(released / "runs" / name / "results.json")


@pytest.mark.parametrize("name", EXACT)
@torch.no_grad()
def test_a_run_answers_as_it_did(name, released, predictors):
    predictor, expected = predictors[name], load_file(released / f"answers/{name}.safetensors")
    model, test = predictor.model, predictor.graph.splits["testing"]
    assert_close(model.predict(test[:8], "head"), expected["heads"])
    assert_close(model.predict(test[:8], "tail"), expected["tails"])
    assert_close(model.predict_hrt(test), expected["triples"])
    assert_close(classification_scores(model, test), expected["classification"])
    assert_close(predictor.calibration.probabilities(expected["classification"], test[:, 1]), expected["probabilities"])
    assert torch.equal(predictor.calibration.predict(expected["classification"], test[:, 1]), expected["predictions"])
    # Another processor's rounding may swap two close candidates.
    torch.testing.assert_close(ranks_of(predictor), expected["ranks"], rtol=0, atol=1)


@torch.no_grad()
def test_text_fusion_keeps_its_base_and_its_accuracy(released, predictors):
    predictor, expected = predictors["TextFusion"], load_file(released / "answers/TextFusion.safetensors")
    test = predictor.graph.splits["testing"]
    assert_close(predictor.model.base.predict(test[:8], "tail"), expected["base_tails"])
    assert ranks_of(predictor).reciprocal().mean() >= expected["ranks"].reciprocal().mean() - MRR_TOLERANCE


@pytest.mark.parametrize("name", ["TextFusion", "AATE"])
def test_a_run_keeps_its_corpus(name, released, predictors):
    eaten = predictors[name].predict(head="barel", relation="eats", include_known=True, k=200)
    prey = eaten.loc[eaten["known"] != "", "name"].iloc[0]
    sentences = predictors[name].explain("barel", "eats", prey).sentences
    assert f"The barel eats the {prey}." in [sentence.text for sentence in sentences]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_loads_and_predicts_in_inference_mode(name, released, predictors):
    question = {"head": "007", "relation": "lives_in"}
    with torch.inference_mode():
        predictor = pykeen_ate.load(released / "runs" / name, device="cpu")
        inside = predictor.predict(**question)
        assert len(predictor.classify([("007", "eats", "NA")])) == 1
    pd.testing.assert_frame_equal(inside, predictors[name].predict(**question))
    pd.testing.assert_frame_equal(inside, predictor.predict(**question))


@pytest.mark.parametrize("name", ["TextFusion", "NLTransE"])
def test_a_run_still_takes_new_entities(name, released):
    predictor = pykeen_ate.load(released / "runs" / name, device="cpu")
    new = {"id": "new", "name": "newt", "description": "a small fish that lives in the cave"}
    predictor.add_entities(pd.DataFrame([new]))
    best = predictor.predict(head="new", relation="is_a")
    assert len(best) == 10
    assert name != "TextFusion" or best["id"][0] == "fish"


def test_a_model_keeps_the_validation_triples_that_it_held_out_itself(released):
    predictor = pykeen_ate.load(released / "runs/OwnValidation", device="cpu")
    splits, test = predictor.model.splits, predictor.graph.splits["testing"]
    assert sorted(splits.validation.tolist()) == read_json(released / "answers/held_out.json")
    assert (
        sorted(torch.cat([splits.training, splits.validation]).tolist()) == predictor.graph.splits["training"].tolist()
    )
    assert_close(
        predictor.model.predict_hrt(test), load_file(released / "answers/OwnValidation.safetensors")["triples"]
    )


def test_an_index_has_all_its_sentences(released, predictors):
    index, expected = MentionIndex(released / "index"), read_json(released / "answers/index.json")
    graph = predictors["RotatE"].graph
    rows = [batch.evidence(row, False).text for batch in index.batches(graph.entities) for row in range(len(batch))]
    assert rows == expected["rows"]
    assert expected["counts"].items() <= index.counts.items()
    assert index.coverage(graph.entities, graph.splits["training"].numpy()).to_dict("list") == expected["coverage"]


def test_an_interrupted_training_resumes(released, predictors, tmp_path, caplog, monkeypatch):
    graph = predictors["RotatE"].graph
    training = graph.factory()
    others = (training.clone_and_exchange_triples(graph.splits[split]) for split in ("testing", "validation"))
    options = {"embedding_dim": 4, "entity_initializer": "uniform", "relation_initializer": "uniform"}
    state = shutil.copytree(released / "resume", tmp_path / "resume")
    # A state is known by its settings, and these are the released preset's. That version trained in float32.
    settings = {
        "model_kwargs": {**options, "regularizer_kwargs": {"weight": 0.11}},
        "training_loop_kwargs": {"num_negatives": 1024, "self_negative": False},
        "lr_scheduler": None,
    }
    monkeypatch.setattr("pykeen_ate.nn.precision.has_fast_bfloat16", lambda _: False)
    with caplog.at_level(logging.INFO, "pykeen_ate"):
        dataset = pykeen_ate.TextDataset(training, *others)
        result = pykeen_ate.train(dataset, "FastComplEx", epochs=4, resume_directory=state, device="cpu", **settings)
    assert "Resuming after epoch 2" in caplog.text
    actual = {**result.model.state_dict(), "losses": torch.tensor(result.losses)}
    assert_close(actual, load_file(released / "answers/resume.safetensors"))
