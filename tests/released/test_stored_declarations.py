"""A released run keeps what its files declared. The archive has those files in `inputs/`."""

import dataclasses
import json

import pytest

from tests.released.archives import stored


@pytest.mark.parametrize(("version", "name"), stored("Ontology", "Declared", "Thesaurus"))
def test_a_run_keeps_its_declarations(name, released):
    schema, expected = dataclasses.asdict(released.predictor(name).schema), released.data(name)["schema"]
    assert {field: json.loads(json.dumps(schema[field])) for field in expected} == expected


@pytest.mark.parametrize("version", [2])
def test_an_ontologys_run_still_reasons(released):
    questions = [
        ("baroque violin", "is_a", "string instrument"),  # along the hierarchy
        ("baroque violin", "BFO:0000051", "fingerboard"),  # inherited, and asked by the relation's other id
        ("MUS:0081", "is_a", "musical instrument"),  # by an alternative id
        ("string instrument", "is_a", "violin"),  # a cycle
        ("violin", "is_a", "instrument part"),  # disjoint classes
    ]
    verdicts = released.predictor("Ontology").classify(questions)
    assert verdicts["logic"].tolist() == ["entailed"] * 3 + ["forbidden"] * 2
