"""A released version's mention index opens whole."""

import pytest

from pykeen_ate.mentions import MentionIndex


@pytest.mark.parametrize("version", [1, 2])
def test_an_index_has_all_its_sentences(released):
    index, expected = MentionIndex(released / "index"), released.json("answers/index.json")
    graph = released.predictor("RotatE").graph
    rows = [batch.evidence(row, False).text for batch in index.batches(graph.entities) for row in range(len(batch))]
    assert rows == expected["rows"]
    assert expected["counts"].items() <= index.counts.items()
    assert index.coverage(graph.entities, graph.splits["training"].numpy()).to_dict("list") == expected["coverage"]
