"""The ``learned`` filter as versions 0.1 and 0.2 stored it, so that their runs give the same scores."""

from typing import Any

import numpy as np

from pykeen_ate.arrays import look_up, pack
from pykeen_ate.errors import InputError
from pykeen_ate.mentions.filters.base import RelationFilter, chunks
from pykeen_ate.mentions.store import Kind, Mentions

__all__ = ["StoredRegressions"]

_FEATURE_BITS = 22
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BUCKETS = np.searchsorted([1, 2, 3, 4, 5, 7, 10, 14, 20, 30], np.arange(31), side="right").astype(np.uint64)
_NO_WORD = np.uint64(0)
# How many words of the stretch between the entities are read from each of its ends.
_BETWEEN = 5


class StoredRegressions(RelationFilter):
    """Linear models over hashed features: ``2 * r`` reads the entity table for relation ``r``, the next the corpus."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._settings = settings

    def settings(self) -> dict[str, Any]:
        return self._settings

    def _fit(self, *_: object, **__: object) -> dict[str, dict[str, np.ndarray]]:
        raise InputError("A filter of an earlier version cannot be fitted again. Use the 'learned' filter.")

    def _restore(self, tables: dict[str, dict[str, np.ndarray]]) -> None:
        super()._restore(tables)
        keys = pack(tables["weights"]["regression"], tables["weights"]["feature"])
        order = np.argsort(keys)
        self._keys, self._weights = keys[order], tables["weights"]["weight"][order]
        self._biases = tables["biases"]["bias"]

    def _margin(self, mentions: Mentions, rows: np.ndarray, swapped: np.ndarray, relations: np.ndarray) -> np.ndarray:
        regressions = 2 * relations + (mentions.kinds[mentions.sentence[rows]] == Kind.CORPUS)
        margins = self._biases[regressions]
        for chunk in chunks(len(rows)):
            keys = pack(regressions[chunk], _features(mentions, rows[chunk], swapped[chunk]))
            # Unlike sum(), this adds in the same order for a batch of any size.
            margins[chunk] += look_up(keys, self._keys, self._weights, default=0).cumsum(axis=0)[-1]
        return margins

    def best_margin(self, mentions: Mentions, rows: np.ndarray) -> np.ndarray:
        best = np.full(len(rows), -np.inf, dtype=np.float32)
        for swapped, relation in np.ndindex(2, len(self._biases) // 2):
            margins = self.margin(mentions, rows, np.full(len(rows), swapped), np.full(len(rows), relation))
            best = np.maximum(best, margins)
        return best


def _features(mentions: Mentions, rows: np.ndarray, swapped: np.ndarray) -> np.ndarray:
    """Give the rows' features, of shape ``(features, n)``, each below ``2 ** _FEATURE_BITS``."""
    sentence = mentions.sentence[rows]
    begin, end = mentions.starts[sentence], mentions.starts[sentence + 1]
    starts = mentions.first_start[rows], mentions.second_start[rows]
    ends = mentions.first_end[rows], mentions.second_end[rows]
    left_start, right_start = begin + np.minimum(*starts), begin + np.maximum(*starts)
    left_end, right_end = begin + np.minimum(*ends), begin + np.maximum(*ends)
    head_is_left = (ends[0] <= starts[1]) != swapped
    is_name = mentions.kinds[sentence] == Kind.NAME
    form = (head_is_left + 2 * (left_end == begin) + 4 * is_name).astype(np.uint64)

    def word(position: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        hashes = mentions.word_hashes[mentions.tokens.take(position, mode="clip")]
        return np.where((low <= position) & (position < high), hashes, _NO_WORD)

    before = [word(left_start - step, begin, end) for step in (1, 2)]
    after = [word(right_end + step, begin, end) for step in (0, 1)]
    opening = [word(left_end + step, left_end, right_start) for step in range(_BETWEEN)]
    closing = [word(right_start - 1 - step, left_end, right_start) for step in range(_BETWEEN)]
    left, right = word(left_end - 1, left_start, left_end), word(right_end - 1, right_start, right_end)
    head, tail = np.where(head_is_left, left, right), np.where(head_is_left, right, left)
    left_shape, right_shape = _shape(mentions, left_start, left_end), _shape(mentions, right_start, right_end)
    length = right_start - left_end
    gap, lead, rest = _bucket(length), _bucket(left_start - begin), _bucket(end - right_end)
    senses = _bucket(mentions.senses[rows])
    frequency = np.frexp(mentions.frequency[rows])[1].astype(np.uint64)
    rank, nested = _bucket(mentions.name_rank[rows]), mentions.nested[rows].astype(np.uint64)

    by_form: list[tuple[np.ndarray, ...]] = [
        *[(), (gap,), (lead,), (rest,), (senses,), (frequency,), (rank, nested)],
        *[(gap, rest), (senses, frequency), (gap, senses), (left_shape,), (right_shape,), (left_shape, right_shape)],
        *[(near,) for near in (before[0], after[0], opening[0], opening[1], *closing[:3])],
        *[tuple(before), tuple(after), tuple(opening[:2]), tuple(closing[:2]), tuple(closing[:3])],
        *[(closing[0], after[0]), (closing[0], right_shape), (closing[0], gap), (opening[0], closing[0]), (right,)],
    ]
    features = [_mix(number, form, *parts) for number, parts in enumerate(by_form)]
    # The words between are a bag, in which a short stretch must not count twice.
    bag = closing + [np.where(step < length - _BETWEEN, near, _NO_WORD) for step, near in enumerate(opening)]
    features += [_mix(100, form & np.uint64(1), near) for near in bag]
    features += [_mix(101, head), _mix(102, tail), _mix(103, before[1]), _mix(104, after[1])]
    return np.stack(features)


def _shape(mentions: Mentions, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Code a span's length, and whether it starts and ends with a number, as dates do."""
    tokens = mentions.tokens
    is_number = mentions.word_is_number
    numbers = is_number[tokens.take(start, mode="clip")] + 2 * is_number[tokens.take(end - 1, mode="clip")]
    return np.where(end > start, 4 * np.minimum(end - start, 4) + numbers, 0).astype(np.uint64)


def _bucket(counts: np.ndarray) -> np.ndarray:
    return _BUCKETS.take(counts, mode="clip")


def _mix(template: int, first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    mixed = (first + np.uint64((template + 1) << 20)) * _MULTIPLIER
    for other in others:
        mixed ^= mixed >> np.uint64(32)
        mixed += other
        mixed *= _MULTIPLIER
    return (mixed >> np.uint64(64 - _FEATURE_BITS)).view(np.int64)
