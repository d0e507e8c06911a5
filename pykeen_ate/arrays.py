"""Joins, groups and ranges on integer arrays, so that no Python loop runs over rows."""

from typing import NamedTuple, Self

import numpy as np

__all__ = [
    "Groups",
    "PairFilter",
    "distinct",
    "expand_ranges",
    "first_of_groups",
    "has_keys",
    "join",
    "lies_inside",
    "look_up",
    "pack",
    "pair_keys",
    "rank_in_groups",
    "sample_ranges",
    "spread",
    "stable_order",
    "to_starts",
    "unpack",
]

#: The multiplier of Fibonacci hashing, for 64 bits.
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Combine two arrays of non-negative 32-bit numbers into keys that sort by ``high``, then ``low``."""
    return np.asarray(high, dtype=np.int64) << 32 | np.asarray(low, dtype=np.int64)


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Undo :func:`pack`."""
    return keys >> 32, keys & 0xFFFFFFFF


def pair_keys(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Give keys that are the same for both orders of a pair."""
    return pack(np.minimum(one, other), np.maximum(one, other))


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Give the stable ``argsort`` of non-negative 31-bit numbers. Sorting plain integers is many times faster."""
    return unpack(np.sort(pack(keys, np.arange(len(keys)))))[1]


def distinct(keys: np.ndarray) -> np.ndarray:
    """Do as :func:`numpy.unique`, whose hashing is many times slower than sorting."""
    keys = np.sort(keys)
    return keys[first_of_groups(keys)]


def to_starts(lengths: np.ndarray | list[int]) -> np.ndarray:
    """Give where each of these consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def expand_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the members of all ranges: the position of each one's range, and the member itself."""
    lengths = ends - starts
    positions = np.repeat(np.arange(len(lengths)), lengths)
    return positions, np.arange(len(positions)) + (starts - to_starts(lengths)[:-1])[positions]


def sample_ranges(starts: np.ndarray, ends: np.ndarray, limit: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do as :func:`expand_ranges`, but take only ``limit`` evenly spaced members of a longer range."""
    lengths = ends - starts
    taken = np.minimum(lengths, limit)
    positions, ranks = expand_ranges(np.zeros_like(taken), taken)
    return positions, starts[positions] + ranks * lengths[positions] // taken[positions]


class Groups(NamedTuple):
    """A table with a range of rows for each id."""

    #: shape: ``(ids,)``
    starts: np.ndarray
    ends: np.ndarray
    columns: tuple[np.ndarray, ...]
    #: Further rows of each column, which are kept apart so that the first need not be copied.
    further: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, owners: np.ndarray, size: int, *columns: np.ndarray) -> Self:
        """Group rows by their sorted ids, which are below ``size``."""
        starts = to_starts(np.bincount(owners, minlength=size))
        return cls(starts[:-1], starts[1:], columns)

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        """Give some rows of each column."""
        if not self.further:
            return [column[rows] for column in self.columns]
        size, values = len(self.columns[0]), [np.empty(len(rows), column.dtype) for column in self.columns]
        is_first = rows < size
        for own, first, further in zip(values, self.columns, self.further, strict=True):
            own[is_first], own[~is_first] = first[rows[is_first]], further[rows[~is_first] - size]
        return values

    def replaced(self, ids: np.ndarray, other: "Groups") -> "Groups":
        """Give the table in which some ids have their rows from another one, which may have further ids."""
        assert not self.further + other.further, "Only a table without replaced rows can take or give some."
        starts, ends = (np.pad(x, (0, len(other.starts) - len(x))) for x in (self.starts, self.ends))
        starts[ids], ends[ids] = (len(self.columns[0]) + x[ids] for x in (other.starts, other.ends))
        return Groups(starts, ends, self.columns, other.columns)


def spread(keys: np.ndarray, count: int) -> np.ndarray:
    """Spread non-negative keys evenly over ``count`` groups, by a fixed hash."""
    mixed = keys.astype(np.uint64) * np.uint64(_GOLDEN_RATIO)
    return ((mixed >> np.uint64(32)) % np.uint64(count)).astype(np.int64)


def join(queries: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the positions of every query and key that are equal."""
    return expand_ranges(sorted_keys.searchsorted(queries), sorted_keys.searchsorted(queries, side="right"))


def look_up(queries: np.ndarray, sorted_keys: np.ndarray, values: np.ndarray, *, default: float) -> np.ndarray:
    """Give the value of each query's key, or the default if it has none."""
    if not len(sorted_keys):
        return np.full(np.shape(queries), default, dtype=values.dtype)
    found = np.minimum(sorted_keys.searchsorted(queries), len(sorted_keys) - 1)
    return np.where(sorted_keys[found] == queries, values[found], default)


def has_keys(sorted_keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Mark the queries that are among the keys."""
    return look_up(queries, sorted_keys, np.broadcast_to(True, sorted_keys.shape), default=False)


class PairFilter:
    """A small table of hashes, which turns most other pairs of ids away faster than a search does."""

    _SIZE, _STRIDE = 2**18, 32_771

    def __init__(self, firsts: np.ndarray, seconds: np.ndarray) -> None:
        self._table = np.zeros(self._SIZE, dtype=bool)
        self._table[self._hash(firsts, seconds)] = True

    def _hash(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        return (firsts * self._STRIDE + seconds) & (self._SIZE - 1)

    def candidates(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Give the positions of all pairs that are among the filter's, and of a few others."""
        return np.flatnonzero(self._table[self._hash(firsts, seconds)])


def first_of_groups(sorted_keys: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal keys."""
    is_first = np.ones(len(sorted_keys), dtype=bool)
    is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return is_first


def rank_in_groups(sorted_keys: np.ndarray) -> np.ndarray:
    """Count from zero within each run of equal keys."""
    positions = np.arange(len(sorted_keys))
    return positions - np.maximum.accumulate(np.where(first_of_groups(sorted_keys), positions, 0))


def lies_inside(starts: np.ndarray, ends: np.ndarray, outer_starts: np.ndarray, outer_ends: np.ndarray) -> np.ndarray:
    """Mark the ranges that lie inside a longer one of the outer ranges."""
    order = np.argsort(outer_starts, kind="stable")
    outer_starts = outer_starts[order]
    # The furthest end among the first i outer ranges.
    reach = np.concatenate([[-1], np.maximum.accumulate(outer_ends[order])])
    starts_earlier = reach[outer_starts.searchsorted(starts)] >= ends
    ends_later = reach[outer_starts.searchsorted(starts, side="right")] > ends
    return starts_earlier | ends_later
