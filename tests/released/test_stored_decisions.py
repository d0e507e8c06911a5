"""A released version's file of decisions keeps its meaning, provisional ids included.

The review page's writer made it for the run `Ontology` and `inputs/requests.csv`. `journal.jsonl` is its spare copy.
"""

import pytest

pytestmark = pytest.mark.parametrize("version", [2])


def labelled_facts(predictor):
    entities, relations = predictor.entities, predictor.graph.relations
    return {(entities[h].id, relations[r].id, entities[t].id) for h, r, t in predictor.facts.triples.tolist()}


def test_decisions_change_the_graph_as_they_did(released):
    predictor, expected = released.load("Ontology"), released.json("answers/decisions.json")
    old_terms, before = len(predictor.entities), labelled_facts(predictor)
    predictor.set_decisions(released / "decisions.tsv")
    after = labelled_facts(predictor)
    assert after - before == set(map(tuple, expected["added"]))
    assert before - after == set(map(tuple, expected["removed"]))
    new_terms = [(x.id, x.name, x.description, list(x.aliases)) for x in list(predictor.entities)[old_terms:]]
    assert new_terms == [(x["id"], x["name"], x["description"], x["aliases"]) for x in expected["new_terms"]]


@pytest.mark.parametrize("format", ["kgcl", "robot", "sssom", "tsv"])
def test_decisions_are_exported_as_they_were(released, format):
    export = released.predictor("Ontology").export(released / "decisions.tsv", format, first_id="MUS:0100")
    expected = released.json("answers/decisions.json")["exports"][format]
    if format == "kgcl":  # a merge's edges now stand with the other edges, before its synonyms
        assert sorted(export.text.splitlines()) == sorted(expected.splitlines())
        assert "Use `pykeen-ate update` with the same file" in export.notes[-1]
    else:
        assert export.text == expected


def test_the_same_requests_are_not_proposed_again_where_they_were_decided(released):
    requests, decisions = released / "inputs/requests.csv", released / "decisions.tsv"
    placed = released.predictor("Ontology").place(requests, k=20, decisions=decisions)
    rows = set(placed[["action", "head_name", "relation", "tail_name"]].itertuples(index=False, name=None))
    decided = [("add", name, "is_a", "clarinet") for name in ("C clarinet", "C# clarinet", "Flûte d'amour")]
    decided += [("add", "baritone saxophone", "is_a", "saxophone"), ("merge", "kettle drum", "", "timpani")]
    assert any(row[1] == "Flûte d'amour" for row in rows)
    assert rows.isdisjoint(decided)
