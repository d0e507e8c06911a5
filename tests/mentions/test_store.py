import dataclasses
import itertools

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import Evidence, Kind, Mentions, link_descriptions
from pykeen_ate.text.table import TextRecord, TextTable

TREES = TextTable(
    [
        TextRecord("a", "acorn", "Früchte of Red Oaks"),
        TextRecord("b", "red oak", "an oak with acorns"),
        TextRecord("c", "oak"),
        TextRecord("d", "stone"),
    ]
)


@pytest.fixture
def mentions():
    return link_descriptions(TREES)


def all_evidence(mentions):
    return [mentions.evidence(row, False) for row in range(len(mentions))]


def test_find_and_partners_equal_a_scan(mentions):
    pairs = list(itertools.product(range(6), repeat=2))
    stored = list(zip(mentions.first, mentions.second, strict=True))
    expected = [
        (position, row, stored[row] != pair)
        for position, pair in enumerate(pairs)
        for row in range(len(mentions))
        if stored[row] in (pair, pair[::-1])
    ]
    assert list(zip(*mentions.find(*np.array(pairs).T), strict=True)) == expected
    assert list(zip(*mentions.partners(np.arange(6)), strict=True)) == sorted({pairs[row[0]] for row in expected})


def test_evidence_counts_characters(mentions):
    _, rows, swapped = mentions.find(np.array([1]), np.array([0]))
    assert mentions.evidence(rows[0], swapped[0]) == Evidence(
        TREES[0].description, "a", 0, Kind.DESCRIPTION, (11, 19), None
    )


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 9), min_size=5, max_size=5), st.integers(2, 24), st.booleans(), st.booleans())
def test_tagging_keeps_both_tags_and_their_neighbours(lengths, max_tokens, swapped, is_about):
    lengths = [0, 0, *lengths[2:]] if is_about else [lengths[0], lengths[1] + 1, *lengths[2:]]
    lengths[3] += 1
    *edges, total = itertools.accumulate(lengths)
    spans = dict(zip(("first_start", "first_end", "second_start", "second_end"), np.array(edges)[:, None], strict=True))
    mentions = dataclasses.replace(
        link_descriptions(TREES).subset(np.array([0])),
        **{"words": list(map(str, range(total))), "tokens": np.arange(total), "starts": np.array([0, total])},
        **spans,
    )
    left, right = (total + 1, total) if swapped else (total, total + 1)
    whole = [*range(edges[0]), left, *range(edges[1], edges[2]), right, *range(edges[3], total)]

    (tokens,), (length,) = mentions.tagged(np.array([0]), np.array([swapped]), max_tokens)
    shown = tokens[:length].tolist()
    assert length == min(len(whole), max_tokens)
    assert (tokens[length:] == -1).all()
    assert shown == [token for token in whole if token in shown]
    reach = max(max_tokens // 4 - 1, 0)
    for tag in (left, right):
        assert set(whole[max(whole.index(tag) - reach, 0) : whole.index(tag) + reach + 1]) <= set(shown)


def test_subset_and_concatenate_keep_the_rows(mentions):
    other = link_descriptions(TextTable([TextRecord("x", "pebble", "a small oak stone"), TREES[3]]))
    joined = Mentions.concatenate([mentions.subset(np.array([2, 0])), other])
    assert joined.words[: len(mentions.words)] == mentions.words
    assert all_evidence(joined) == [all_evidence(mentions)[2], all_evidence(mentions)[0], *all_evidence(other)]
    assert [joined.words[token] for token in joined.tokens[joined.starts[-2] :]] == ["a", "small", "oak", "stone"]


@pytest.mark.parametrize("rows", [[], [0, 1, 2]])
def test_saving_changes_nothing(mentions, rows, tmp_path):
    part = mentions.subset(np.array(rows, dtype=int))
    part.save(tmp_path)
    assert Mentions.load(tmp_path).digest == part.digest != mentions.digest


def test_another_version_or_a_damaged_file_is_refused(mentions, tmp_path):
    mentions.save(tmp_path)
    path = tmp_path / "rows.parquet"
    pq.write_table(pq.read_table(path).replace_schema_metadata({"pykeen_ate.mentions.version": "99"}), path)
    with pytest.raises(InputError, match="version 99"):
        Mentions.load(tmp_path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match=r"rows\.parquet is missing or damaged"):
        Mentions.load(tmp_path)


def test_coverage_is_by_relation(mentions):
    table = mentions.coverage(np.array([[0, 0, 1], [3, 0, 1], [2, 4, 1]]))
    assert table.to_dict("list") == {"relation": [0, 4], "triples": [2, 1], "covered": [1, 1], "coverage": [0.5, 1.0]}


def test_empty_mentions_answer_every_query():
    empty, ids = link_descriptions(TextTable([TREES[3]])), np.array([0])
    _, rows, swapped = empty.find(ids, ids)
    assert len(rows) == len(empty.partners(ids)[0]) == 0
    assert empty.tagged(rows, swapped, 5)[0].shape == (0, 5)
