"""Batches of queries, their candidates, and the candidates that a source puts forward."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from pykeen_ate.arrays import PairFilter, first_of_groups, look_up, pack, unpack

__all__ = ["Candidates", "Pairs", "Queries", "ranks_among_old"]

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False)
class Queries:
    """Anchors and their :class:`~pykeen_ate.graph.directions.Directed` relations, both of shape ``(batch,)``."""

    anchors: np.ndarray
    relations: np.ndarray
    _kept: dict[Any, Any] = dataclasses.field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.anchors)

    @property
    def keys(self) -> np.ndarray:
        """One number for each query."""
        return pack(self.anchors, self.relations)

    @classmethod
    def from_keys(cls, keys: np.ndarray) -> Self:
        """Undo :attr:`keys`."""
        return cls(*unpack(keys))

    def once(self, compute: Callable[["Queries"], T]) -> T:
        """Give ``compute(self)``, and keep it while the batch lives. So proposing and describing share their work."""
        if compute not in self._kept:
            self._kept[compute] = compute(self)
        return self._kept[compute]

    def has(self, compute: Callable[["Queries"], Any]) -> bool:
        """Say whether :meth:`once` has computed this already."""
        return compute in self._kept


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """Distinct pairs of a query and a candidate, sorted by query and then by candidate."""

    queries: Queries
    #: shape: ``(pairs,)``; the position of each pair's query in the batch
    owners: np.ndarray
    #: shape: ``(pairs,)``
    candidates: np.ndarray

    def __len__(self) -> int:
        return len(self.owners)

    @classmethod
    def union(cls, queries: Queries, parts: Iterable["Pairs | Candidates"]) -> Self:
        """Join pairs that may repeat and be in any order."""
        keys = np.sort(np.concatenate([np.empty(0, np.int64), *(pack(x.owners, x.candidates) for x in parts)]))
        return cls(queries, *unpack(keys[first_of_groups(keys)]))

    @classmethod
    def of_edges(cls, edges: np.ndarray) -> Self:
        """Make each of ``(n, 3)`` edges a query with one candidate."""
        anchors, relations, answers = edges.T.copy()
        return cls(Queries(anchors, relations), np.arange(len(edges)), answers)

    @cached_property
    def anchors(self) -> np.ndarray:
        """Each pair's anchor."""
        return self.queries.anchors[self.owners]

    @cached_property
    def relations(self) -> np.ndarray:
        """Each pair's directed relation."""
        return self.queries.relations[self.owners]

    @property
    def edges(self) -> np.ndarray:
        """The edge that each pair would be, shape ``(pairs, 3)``."""
        return np.stack([self.anchors, self.relations, self.candidates], axis=1)

    @cached_property
    def _filter(self) -> PairFilter:
        return PairFilter(self.owners, self.candidates)

    def find(self, owners: np.ndarray, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the positions of those of some pairs that are among these, and each one's position here."""
        near = self._filter.candidates(owners, entities)
        keys = pack(owners[near], entities[near])
        rows = look_up(keys, pack(self.owners, self.candidates), np.arange(len(self)), default=-1)
        return near[rows >= 0], rows[rows >= 0]

    def total(self, rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Sum values, or count them, for each pair. ``rows`` gives each value's pair."""
        return np.bincount(rows, values, minlength=len(self))

    def largest(self, rows: np.ndarray, values: np.ndarray, default: float = 0.0) -> np.ndarray:
        """Give each pair's largest value, or ``default`` if that is larger."""
        largest = np.full(len(self), default, dtype=np.float32)
        np.maximum.at(largest, rows, values.astype(np.float32))
        return largest

    def log_total(self, logits: np.ndarray, counted: np.ndarray, *, with_none: bool = True) -> np.ndarray:
        """Give each query's log of the summed exponentials of some of its pairs' logits, shape ``(batch,)``.

        :param with_none: whether to count one more choice, with the logit 0: that no candidate is an answer
        """
        totals = np.full(len(self.queries), 0.0 if with_none else -np.inf)
        np.logaddexp.at(totals, self.owners[counted], logits[counted].astype(float))
        return totals

    def select(self, rows: np.ndarray) -> "Pairs":
        """Keep the pairs of a mask, or of sorted positions."""
        return Pairs(self.queries, self.owners[rows], self.candidates[rows])


class Candidates(NamedTuple):
    """Candidates that a source puts forward, in any order. The weights of a repeated one add up."""

    #: shape: ``(n,)``; positions in the batch of queries
    owners: np.ndarray
    candidates: np.ndarray
    #: Only their order within a query matters: the heaviest comes first.
    weights: np.ndarray
    #: How much this ranking counts beside the others when the shortlist is cut.
    importance: float = 1.0

    @classmethod
    def concatenate(cls, parts: Iterable["Candidates"]) -> "Candidates":
        """Join proposals, whose weights must be on one scale."""
        empty = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        owners, candidates, weights = map(np.concatenate, zip(empty, *(part[:3] for part in parts), strict=True))
        return cls(owners, candidates, weights)

    def summed(self) -> "Candidates":
        """Give each pair once, sorted."""
        keys, positions = np.unique(pack(self.owners, self.candidates), return_inverse=True)
        return Candidates(*unpack(keys), np.bincount(positions, self.weights, len(keys)), self.importance)

    def select(self, rows: np.ndarray) -> "Candidates":
        """Keep some rows."""
        return Candidates(self.owners[rows], self.candidates[rows], self.weights[rows], self.importance)


def ranks_among_old(owners: np.ndarray, weights: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """Rank each query's pairs from 0 by falling weight, counting only those that are not new. Ties keep their order.

    So an added entity has the rank that it would have if it were the only one, and changes no other's.
    """
    order = _heaviest_first(owners, weights)
    old_before = np.cumsum(~is_new[order]) - ~is_new[order]
    ranks = np.empty(len(order), dtype=np.int64)
    ranks[order] = old_before - np.maximum.accumulate(np.where(first_of_groups(owners[order]), old_before, 0))
    return ranks


def _heaviest_first(owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Order pairs by their query, their falling weight in float32, and their position, in one sort of integers."""
    position_bits = len(owners).bit_length()
    if int(owners.max(initial=0)).bit_length() + position_bits > 31:
        return np.lexsort((-weights.astype(np.float32), owners))
    # Floats of one sign sort as their bits do, the negative ones in reverse.
    bits = (weights.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.int64)
    falling = np.where(bits >> 31, bits, 0x7FFFFFFF - bits)
    keys = np.sort(pack(owners, falling) << position_bits | np.arange(len(owners)))
    return keys & ((1 << position_bits) - 1)
