import json

import numpy as np
import pytest

from pykeen_ate.text.table import TextRecord, TextTable


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYKEEN_ATE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def places():
    return TextTable(
        [
            TextRecord("paris", "Paris", wikipedia_title="Paris"),
            TextRecord("france", "France", aliases=("French Republic",), wikipedia_title="France"),
            TextRecord("seine", "Seine", wikipedia_title="Seine (river)"),
            TextRecord("up", "Up", "A 2009 film.", wikipedia_title="Up (2009 film)"),
            TextRecord("heat", "Heat", "A 1995 film.", wikipedia_title="Heat (1995 film)"),
            TextRecord("actor", "Actor", "An actor plays a part.", wikipedia_title="Actor"),
            TextRecord("york", "York", wikipedia_title="York"),
            TextRecord("nyc", "New York", wikipedia_title="New York City"),
            TextRecord("bridge", "bridge"),
        ]
    )


@pytest.fixture
def write_jsonl(tmp_path):
    def write(records, name="corpus.jsonl"):
        path = tmp_path / name
        lines = (json.dumps({"text": record} if isinstance(record, str) else record) + "\n" for record in records)
        path.write_text("".join(lines), encoding="utf-8")
        return path

    return write


@pytest.fixture
def read_index():
    """List an index's rows as (id, id, evidence), the first id being the head."""

    def read(index, entities):
        return [
            (entities[batch.first[row]].id, entities[batch.second[row]].id, batch.evidence(row, False))
            for batch in index.batches(entities)
            for row in np.lexsort((batch.second_start, batch.first_start, batch.sentence))
        ]

    return read
