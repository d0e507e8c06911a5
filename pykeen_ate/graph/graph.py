"""An immutable graph of ids, ready for lookup from either end."""

import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pykeen_ate.arrays import (
    expand_ranges,
    first_of_groups,
    has_keys,
    pack,
    sample_ranges,
    stable_order,
    to_starts,
    unpack,
)
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.splits import unique_rows

__all__ = ["Graph"]

#: A table with a cell for each possible query is five times as fast as a search. It may have so many cells, and is
#: made once so many queries are looked up at a time.
_MAX_CELLS, _MANY_QUERIES = 2**24, 2048


class Graph:
    """Triples of ids. Its memory grows with the triples and the entities, and a change gives a new graph.

    :param triples: shape ``(n, 3)``, with undirected relations; repeats are dropped
    :param is_added: shape ``(entities,)``; ``True`` for those that came after training, or stand in for such
    """

    def __init__(
        self, triples: ArrayLike, num_entities: int, num_relations: int, is_added: np.ndarray | None = None
    ) -> None:
        self.is_added = np.zeros(num_entities, dtype=bool) if is_added is None else is_added
        #: shape: ``(n, 3)``; sorted
        self.triples = unique_rows(_as_triples(triples))
        self.num_entities, self.num_relations = num_entities, num_relations
        anchors, relations, targets = unique_rows(Directed.both_ways(self.triples)).T
        keys = pack(anchors, relations)
        is_first = first_of_groups(keys)
        #: Each query that has an answer, packed and sorted.
        self.queries = keys[is_first]
        #: Where each query's edges start. Two more entries close the last query and a row for those without answers.
        self.query_starts = np.concatenate([np.flatnonzero(is_first), [len(keys)] * 2])
        self._edge_keys = pack(np.cumsum(is_first) - 1, targets)

    def __len__(self) -> int:
        return len(self.triples)

    def __repr__(self) -> str:
        return f"Graph({len(self)} triples, {self.num_entities} entities, {self.num_relations} relations)"

    # The edges are each triple from both ends, sorted. A graph that is only looked up in never lists them.

    @property
    def query_of_edge(self) -> np.ndarray:
        """Each edge's position among the queries."""
        return self._edge_keys >> 32

    @cached_property
    def anchors(self) -> np.ndarray:
        """Each edge's anchor."""
        return unpack(self.queries)[0][self.query_of_edge]

    @cached_property
    def relations(self) -> np.ndarray:
        """Each edge's :class:`Directed` relation."""
        return unpack(self.queries)[1][self.query_of_edge]

    @cached_property
    def targets(self) -> np.ndarray:
        """Each edge's answer."""
        return unpack(self._edge_keys)[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each entity's edges start, shape ``(entities + 1,)``."""
        return self.query_starts[to_starts(np.bincount(self.queries >> 32, minlength=self.num_entities))]

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each entity's number of edges."""
        return np.diff(self.starts)

    @cached_property
    def is_new(self) -> np.ndarray:
        """Mark the added entities that have no edge yet. Unlike other such entities, they probably lack some."""
        return self.is_added & (self.degrees == 0)

    @cached_property
    def _query_table(self) -> np.ndarray | None:
        """Each query's position, by anchor and directed relation. A last row stands for all further entities."""
        shape = self.num_entities + 1, Directed.count(self.num_relations)
        if not 0 < shape[0] * shape[1] <= _MAX_CELLS:
            return None
        table = np.full(shape, len(self.queries), dtype=np.int32)
        table[unpack(self.queries)] = np.arange(len(self.queries))
        return table

    def find_queries(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Give each query's position in ``queries``, or ``len(queries)`` if it has no answer."""
        if np.size(anchors) >= _MANY_QUERIES and (table := self._query_table) is not None:
            return table.take(np.asarray(anchors, np.int64) * table.shape[1] + relations, mode="clip").astype(np.int64)
        keys = pack(anchors, relations)
        if not len(self.queries):
            return np.zeros_like(keys)
        found = self.queries.searchsorted(keys)
        return np.where(self.queries.take(found, mode="clip") == keys, found, len(self.queries))

    def count(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Count the answers of queries with directed relations."""
        rows = self.find_queries(anchors, relations)
        return self.query_starts[rows + 1] - self.query_starts[rows]

    def answers(
        self, anchors: np.ndarray, relations: np.ndarray, limit: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """List the answers to ``(n,)`` queries with directed relations: each one's query's position, and its entity.

        :param limit: a query with more answers gives an even sample of so many
        """
        rows = self.find_queries(anchors, relations)
        ranges = self.query_starts[rows], self.query_starts[rows + 1]
        owners, found = expand_ranges(*ranges) if limit is None else sample_ranges(*ranges, limit)
        return owners, unpack(self._edge_keys[found])[1]

    def sample_by_relation(self, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the relations, sorted, and the heads and tails of an even sample of each relation's triples."""
        starts = to_starts(np.bincount(self.triples[:, 1], minlength=self.num_relations))
        relations, found = sample_ranges(starts[:-1], starts[1:], limit)
        heads, _, tails = self.triples[self.by_relation[found]].T
        return relations, heads, tails

    @cached_property
    def by_relation(self) -> np.ndarray:
        """The positions of the triples, in the order of their relations."""
        return stable_order(self.triples[:, 1])

    def contains(self, anchors: np.ndarray, relations: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Say which of some edges with directed relations are in the graph."""
        return has_keys(self._edge_keys, pack(self.find_queries(anchors, relations), targets))

    def has_triples(self, triples: ArrayLike) -> np.ndarray:
        """Say which of ``(n, 3)`` triples are in the graph."""
        return self.contains(*Directed.edges(_as_triples(triples)).T)

    def with_triples(self, triples: ArrayLike) -> "Graph":
        """Give the graph that also has these ``(n, 3)`` triples."""
        triples = _as_triples(triples)
        return self._of(np.concatenate([self.triples, triples])) if len(triples) else self

    def without_triples(self, triples: ArrayLike) -> "Graph":
        """Give the graph that lacks these ``(n, 3)`` triples."""
        return self.select(~self._of(triples).has_triples(self.triples)) if self.has_triples(triples).any() else self

    def select(self, is_kept: np.ndarray) -> "Graph":
        """Give the graph of those ``triples`` that a mask of shape ``(n,)`` marks."""
        return self if is_kept.all() else self._of(self.triples[is_kept])

    def resized(self, num_entities: int) -> "Graph":
        """Give the graph with added entities, which have no edges."""
        if num_entities == self.num_entities:
            return self
        graph = copy.copy(self)
        graph.is_added = np.pad(self.is_added, (0, num_entities - self.num_entities), constant_values=True)
        graph.num_entities = num_entities
        for name in ("starts", "degrees", "is_new", "_query_table"):  # these have a row for each entity
            vars(graph).pop(name, None)
        return graph

    def hiding(self, is_hidden: np.ndarray) -> "Graph":
        """Give the graph in which the entities of a mask have no edges, as if they had just been added."""
        triples = self.triples[~is_hidden[self.triples[:, ::2]].any(axis=1)]
        return Graph(triples, self.num_entities, self.num_relations, self.is_added | is_hidden)

    def _of(self, triples: ArrayLike) -> "Graph":
        return Graph(triples, self.num_entities, self.num_relations, self.is_added)


def _as_triples(triples: ArrayLike) -> np.ndarray:
    return np.asarray(triples, dtype=np.int64).reshape(-1, 3)
