"""A released version's runs open whole, and all but the fusion models score as they did."""

import dataclasses
import json

import pandas as pd
import pytest
import torch

from pykeen_ate.evaluation import classification_scores
from tests.released.archives import COMMON_RUNS, LATER_RUNS, assert_close, ranks_of, stored

EXACT = ["AATE", "ATE", "NLTransE", "FastTransH", "RotatE", "Declared", "Thesaurus"]


@pytest.mark.parametrize(("version", "name"), stored(*(x for x in COMMON_RUNS + LATER_RUNS if x != "OwnValidation")))
def test_a_run_has_all_its_data(name, released):
    predictor, expected = released.predictor(name), released.data(name)
    graph = predictor.graph
    for kind in ("entities", "relations"):
        records = [json.loads(json.dumps(dataclasses.asdict(record))) for record in getattr(graph, kind)]
        assert [{field: record[field] for field in expected[kind][0]} for record in records] == expected[kind]
    assert {split: triples.tolist() for split, triples in graph.splits.items()} == expected["splits"]
    labelled = {
        split: {"triples": x.triples.tolist(), "labels": x.labels.tolist()} for split, x in graph.labelled.items()
    }
    assert labelled == expected["labelled"]
    assert graph.rejected.tolist() == expected["rejected"]
    assert predictor.results == released.json(f"runs/{name}/results.json")


@pytest.mark.parametrize(("version", "name"), stored(*EXACT))
@torch.no_grad()
def test_a_run_answers_as_it_did(name, released):
    predictor, expected = released.predictor(name), released.answers(name)
    model, test = predictor.model, predictor.graph.splits["testing"]
    assert_close(model.predict(test[:8], "head"), expected["heads"])
    assert_close(model.predict(test[:8], "tail"), expected["tails"])
    assert_close(model.predict_hrt(test), expected["triples"])
    assert_close(classification_scores(model, test), expected["classification"])
    assert_close(predictor.calibration.probabilities(expected["classification"], test[:, 1]), expected["probabilities"])
    assert torch.equal(predictor.calibration.predict(expected["classification"], test[:, 1]), expected["predictions"])
    # Another processor's rounding may swap two close candidates.
    torch.testing.assert_close(ranks_of(predictor), expected["ranks"], rtol=0, atol=1)


@pytest.mark.parametrize(("version", "name"), stored("TextFusion", "AATE"))
def test_a_run_keeps_its_corpus(name, released):
    predictor = released.predictor(name)
    eaten = predictor.predict(head="barel", relation="eats", include_known=True, k=200)
    prey = eaten.loc[eaten["known"] != "", "name"].iloc[0]
    sentences = predictor.explain("barel", "eats", prey).sentences
    assert f"The barel eats the {prey}." in [sentence.text for sentence in sentences]


@pytest.mark.parametrize(
    ("version", "name"), stored("AATE", "ATE", "NLTransE", "FastTransH", "RotatE", "TextFusion", "ZeroShotFusion")
)
def test_a_run_loads_and_predicts_in_inference_mode(name, released):
    question = {"head": "007", "relation": "lives_in"}
    with torch.inference_mode():
        predictor = released.load(name)
        inside = predictor.predict(**question)
        assert len(predictor.classify([("007", "eats", "NA")])) == 1
    pd.testing.assert_frame_equal(inside, released.predictor(name).predict(**question))
    pd.testing.assert_frame_equal(inside, predictor.predict(**question))


@pytest.mark.parametrize(("version", "name"), stored("TextFusion", "ZeroShotFusion", "Inductive", "NLTransE"))
def test_a_run_still_takes_new_entities(name, released):
    predictor = released.load(name)
    new = {"id": "new", "name": "newt", "description": "a small fish that lives in the cave"}
    predictor.add_entities(pd.DataFrame([new]))
    best = predictor.predict(head="new", relation="is_a")
    assert len(best) == 10
    assert name not in ("TextFusion", "Inductive") or best["id"][0] == "fish"


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_keeps_the_validation_triples_that_it_held_out_itself(released):
    predictor = released.predictor("OwnValidation")
    splits, graph = predictor.model.splits, predictor.graph
    assert sorted(splits.validation.tolist()) == released.json("answers/held_out.json")
    assert sorted(torch.cat([splits.training, splits.validation]).tolist()) == graph.splits["training"].tolist()
    assert_close(predictor.model.predict_hrt(graph.splits["testing"]), released.answers("OwnValidation")["triples"])
