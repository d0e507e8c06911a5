import numpy as np
import pytest

from pykeen_ate.mentions import build_index
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.word_vectors import WordVectors

ENTITIES = TextTable(
    [
        TextRecord("planet", "Mercury", "A planet.", aliases=("Hermes star",)),
        TextRecord("metal", "Mercury", "A metal."),
        TextRecord("venus", "Venus"),
    ]
)
VECTORS = WordVectors(["planet", "orbits", "metal", "melts"], np.eye(2)[[0, 0, 1, 1]])
SPANS = [{"start": 0, "end": 7, "entity": id_} for id_ in ("planet", "metal")]
SPANS += [{"start": 17, "end": 22, "entity": "venus"}]


@pytest.mark.parametrize(
    ("record", "meant"),
    [
        ("Mercury orbits inside Venus.", {"planet"}),
        ("Mercury melts on Venus.", {"metal"}),
        ("Mercury and Venus.", {"planet", "metal"}),
        ("The Hermes star and Venus. Mercury and Venus.", {"planet"}),
        ({"text": "Mercury melts on Venus.", "spans": SPANS}, {"planet", "metal"}),
    ],
)
def test_an_ambiguous_name_goes_to_the_entity_that_its_context_fits(write_jsonl, tmp_path, record, meant):
    index = build_index(ENTITIES, write_jsonl([record]), tmp_path / "index", workers=1)

    def heads(**options):
        return {ENTITIES[entity].id for batch in index.batches(ENTITIES, **options) for entity in batch.first}

    assert heads(vectorizer=VECTORS) == meant
    assert heads() == {"planet", "metal"}
