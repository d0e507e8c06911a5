"""Sheets of requests as people type them, and the ids that they get."""

import itertools

import pandas as pd
import pytest

from pykeen_ate.curation.common.identifiers import provisional_id, split_curie
from pykeen_ate.curation.proposing.requests import find_parents, read_requests


@pytest.fixture
def knowledge(loaded):
    return loaded("ZeroShotFusion")._know()


def read(knowledge, **columns):
    notes = []
    requests, problems = read_requests(pd.DataFrame(columns), knowledge, notes)
    assert not problems
    return requests, notes


def ids(knowledge, *names):
    return [request.record.id for request in read(knowledge, Label=names)[0]]


def test_different_names_get_different_ids():
    names = ["C", "C#", "C++", "CD4+", "CD4-", "CD4", "CO", "Co", "x2", "x²", "a b", "a-b", "a_b", "a b-2"]
    found = list(map(provisional_id, names))
    assert len(set(found)) == len(names)
    assert all(map(split_curie, found))
    assert provisional_id("Alto  Flute") == provisional_id("alto flute") == "new:alto_flute"


def test_an_id_depends_on_no_other_row(knowledge):
    names = ["C# bird", "C bird", "C+ bird"]
    for order in itertools.permutations(names):
        assert ids(knowledge, *order) == [ids(knowledge, name)[0] for name in order]


@pytest.mark.parametrize("decision", ["accept", "reject"])
def test_a_decided_id_stays_with_its_name(loaded, decision):
    predictor = loaded("ZeroShotFusion")
    row = {"action": "add", "head": "new:c_bird", "relation": "_is_a", "tail": "bird", "head_name": "C# bird"}
    decided = predictor._know(pd.DataFrame([row | {"request": "new:c_bird", "decision": decision}]))
    plain, sharp = ids(decided, "C bird", "C# bird")
    assert sharp == "new:c_bird" != plain


@pytest.mark.parametrize("typed", [["1", "2"], ["14.", "15."], ["#3", "TBD"], ["NEW", "new"], ["ZOO:XXXX", "ZOO:????"]])
def test_row_numbers_and_placeholders_are_no_ids(knowledge, typed):
    requests, _ = read(knowledge, ID=[*typed, "ZOO:7"], Label=["newt", "toad", "frog"])
    assert [request.record.id for request in requests] == ["new:newt", "new:toad", "ZOO:7"]


@pytest.mark.parametrize(
    ("by_id", "by_name", "expected", "num_problems"),
    [
        *((nothing, "reptile", ["reptile"], 0) for nothing in ("TBD", "N/A", "?", "tba", "—", "ZOO:XXXXX")),
        ("fish", "fishes", ["fish"], 0),
        ("fish", "reptile", ["fish", "reptile"], 0),
        ("ZOO:404", "reptile", ["reptile"], 1),
        ("", "fish, reptile", ["fish", "reptile"], 0),
        ("", "fish, rptile", [], 1),
    ],
)
def test_both_columns_of_parents_count(knowledge, by_id, by_name, expected, num_problems):
    (request,), _ = read(knowledge, Label=["newt"], **{"Parent ID": [by_id], "Parent": [by_name]})
    problems = []
    assert [knowledge.entities[x].id for x in find_parents(request.parents, knowledge.names, problems)] == expected
    assert len(problems) == num_problems


def test_a_parent_may_be_another_rows_number(knowledge):
    requests, _ = read(knowledge, ID=["1", "2"], Label=["newt", "red newt"], **{"Parent ID": ["reptile", "1"]})
    assert requests[1].parents[0] == "new:newt"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("eft, water lizard", ("eft", "water lizard")),
        ("eft,triton", ("eft", "triton")),
        ("eft, small; triton", ("eft, small", "triton")),
        ("eft, small|", ("eft, small",)),
        ("newt, red", ("newt, red",)),
        ("N,N-eft (red, wet), 1,2-triton", ("N,N-eft (red, wet)", "1,2-triton")),
    ],
)
def test_synonyms_may_stand_between_commas(knowledge, cell, expected):
    (request,), notes = read(knowledge, Label=["red newt"], Synonyms=[cell])
    assert request.record.aliases == expected
    assert bool(notes) == (len(expected) > 1 and ";" not in cell)
