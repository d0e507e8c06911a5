"""Only declared rules make a verdict certain, and the user's own label outranks them."""

import dataclasses
import itertools

import pandas as pd
import pytest
import torch

import pykeen_ate
from pykeen_ate.graph.schema import Schema
from pykeen_ate.runs.graph import RunGraph
from pykeen_ate.runs.old_schemas import migrate_schema
from pykeen_ate.text.table import TextRecord, TextTable

BIRDS = ["penguin", "sparrow", "eagle", *(f"finch {number}" for number in range(25))]
FACTS = [(bird, "is_a", "bird") for bird in BIRDS]
FACTS += [(bird, "courts", other) for bird, other in itertools.pairwise(BIRDS[3:])]
FACTS += [("emperor", "is_a", "penguin"), ("bird", "moves_by", "flying"), ("eagle", "moves_by", "flying")]
FACTS += [("emperor", "moves_by", "flying"), ("adelie", "is_a", "penguin"), ("flying", "courts", "eagle")]
FALSE = ("penguin", "moves_by", "flying")
RULES = pd.DataFrame({"id": ["moves_by", "courts"], "inherited": ["yes", ""], "head_type": ["", "animal; plant"]})


def predictor_with(folder, relations):
    rows = pd.DataFrame([(*fact, 1) for fact in FACTS] + [(*FALSE, -1)], columns=["head", "relation", "tail", "label"])
    names = sorted({name for fact in FACTS for name in fact[::2]})
    entities = pd.DataFrame(
        {"id": names, "name": names, "type": ["Gait" if x == "flying" else "Animal" for x in names]}
    )
    dataset = pykeen_ate.TextDataset.from_path(rows, entities=entities, relations=relations)
    result = pykeen_ate.train(dataset, "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu")
    return pykeen_ate.load(pykeen_ate.save(result, folder / "run"), device="cpu")


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    return predictor_with(tmp_path_factory.mktemp("declared"), RULES)


def test_a_plain_table_leaves_all_but_the_hierarchy_to_the_model(tmp_path):
    plain = predictor_with(tmp_path, None)
    questions = [("sparrow", "moves_by", "flying"), ("finch 1", "courts", "finch 0")]
    questions += [("eagle", "courts", "eagle"), ("eagle", "courts", "flying")]
    verdicts = plain.classify(questions)
    assert set(verdicts["logic"]) == {""}
    assert verdicts["probability"].between(0, 1, inclusive="neither").all()
    assert plain.audit(finding="redundant").empty
    (own,) = plain.classify([FALSE]).itertuples()
    assert (own.prediction, own.probability, own.logic, own.reason) == (-1, 0, "", "It is labelled false.")


def test_a_label_outranks_a_rule(declared):
    questions = [("sparrow", "moves_by", "flying"), FALSE, ("flying", "courts", "penguin"), FACTS[-1]]
    verdicts = declared.classify(questions)
    assert verdicts["logic"].tolist() == ["entailed", "overruled", "forbidden", "overruled"]
    assert verdicts["probability"].tolist() == [1, 0, 0, 1]
    assert verdicts["prediction"].tolist() == [1, -1, -1, 1]
    assert verdicts["reason"][1].startswith("It is labelled false, although it follows from: penguin -[")
    assert verdicts["reason"][3].startswith("It is stated, although the rules forbid it.")
    assert declared.explain(*FALSE).reason == verdicts["reason"][1]
    answers = declared.predict(relation="moves_by", tail="flying", k=99, include_known=True).set_index("id")["logic"]
    assert answers[["sparrow", "penguin", "adelie"]].tolist() == ["entailed", "overruled", "overruled"]


def test_nothing_is_proved_through_an_exception(declared):
    verdict = declared.classify([("adelie", "moves_by", "flying")]).iloc[0]
    assert 0 < verdict["probability"] < 1
    assert verdict["reason"].endswith("flying is labelled false.")
    assert declared.audit(finding="redundant")["head"].tolist() == ["eagle"]


def test_the_audit_lists_where_labels_and_rules_disagree(declared):
    evidence = declared.audit(finding="conflict")["evidence"]
    assert len(evidence) == 2
    assert evidence.str.contains("labelled false, although").sum() == evidence.str.contains("Gait").sum() == 1


def test_redundant_edges_can_be_removed_together(tmp_path):
    terms = [f"[Term]\nid: X:{number}\nname: term {number}\nis_a: X:{number // 3}" for number in range(1, 30)]
    (tmp_path / "x.obo").write_text("\n".join([*terms, "equivalent_to: X:28"]))
    result = pykeen_ate.train(tmp_path / "x.obo", "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu")
    rows = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).audit(finding="redundant")
    assert rows["tail"].tolist() == ["X:9"]  # each of the two equivalent terms' edges follows from the other


def migrated(triples, schema):
    entities = TextTable(map(TextRecord, sorted({id_ for triple in triples for id_ in triple[::2]})))
    relations = TextTable(map(TextRecord, sorted({triple[1] for triple in triples})))
    ids = torch.tensor([[entities.positions[h], relations.positions[r], entities.positions[t]] for h, r, t in triples])
    return migrate_schema(RunGraph(entities, relations, {"training": ids}, {}, ids[:0], schema), 2).schema


def test_a_stored_table_loses_only_its_counted_inverses():
    rows = [(f"a{n}", "up", f"b{n}") for n in range(30)]
    rows += [(t, "down", h) for h, _, t in rows] + [("a0", "near", "a1")]
    assert migrated(rows, Schema(inverses=(("near", "near"), ("down", "up")))) == Schema(inverses=(("near", "near"),))


def test_a_stored_ontology_inherits_only_between_obo_terms():
    related = "http://www.w3.org/2004/02/skos/core#related"
    rows = [("X:1", "is_a", "X:2"), ("X:2", "part_of", "X:3"), ("X:i", "instance_of", "X:1")]
    rows += [("http://e.org/a", "http://e.org/r", "X:1"), ("http://e.org/a", related, "X:1")]
    old = Schema(broader=("is_a",), instance_of=("instance_of",), inverses=(("equivalent_to", "equivalent_to"),))
    assert migrated(rows, old) == dataclasses.replace(
        old,
        equivalent=("equivalent_to",),
        existential=("http://e.org/r", "part_of"),
        not_inherited=("http://e.org/r",),
        individuals=("X:i",),
    )
