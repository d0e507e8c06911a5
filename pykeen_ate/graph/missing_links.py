"""How likely an entity is to lack a link, given the links that it has."""

import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pykeen_ate.arrays import expand_ranges, to_starts, unpack
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["MissingLinks"]

_BUCKETS, _SMOOTHING = 32, 0.5


def _bucket(counts: np.ndarray) -> np.ndarray:
    """Group counts by their number of binary digits: 0, 1, 2 to 3, 4 to 7 and so on."""
    return np.frexp(counts)[1]


class MissingLinks:
    """Two estimates for a query, which new entities do not change for the others."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.num_old = graph, int((~graph.is_new).sum())
        relations = unpack(graph.queries)[1]
        counts, num_directed = np.diff(graph.query_starts[:-1]), Directed.count(graph.num_relations)
        #: shape: ``(directed relations,)``; the edges of each, and its queries that have an answer
        self.sizes = np.bincount(graph.relations, minlength=num_directed)
        self.num_anchors = np.bincount(relations, minlength=num_directed)

        hidden, queries = np.full((2, num_directed, _BUCKETS), _SMOOTHING)
        np.add.at(hidden, (relations, _bucket(counts - 1)), counts)
        np.add.at(queries, (relations, _bucket(counts)), 1)
        queries[:, 0] += self.num_old - self.num_anchors
        self._rates = np.log(hidden / queries)
        self._means = np.log((self.sizes + _SMOOTHING) / (self.num_old + _SMOOTHING))

    def over(self, graph: Graph) -> Self:
        """Apply these rates to a graph that is nearly the same."""
        other = copy.copy(self)
        other.graph, other.goes_with = graph, self.goes_with
        vars(other).pop("has_relation", None)
        return other

    def log_rates(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Give the log of a number that is proportional to the answers that each query lacks.

        This is Good and Turing's estimate: hide each link in turn, and see how many others its entity is left with.
        Where entities have one parent each, those without one get a high rate and the others a low one. Where a few
        entities collect most links, the rate grows with the count. A new entity lacks all its links, and gets the mean.
        """
        rates = self._rates[relations, _bucket(self.graph.count(anchors, relations))]
        return np.where(self.graph.is_new[anchors], self._means[relations], rates)

    @cached_property
    def has_relation(self) -> sparse.csr_array:
        """A one for each query that has an answer, shape ``(entities, directed relations)``."""
        anchors, relations = unpack(self.graph.queries)
        starts = to_starts(np.bincount(anchors, minlength=self.graph.num_entities))
        entries = np.ones(len(anchors), dtype=np.float32), relations, starts
        return sparse.csr_array(entries, shape=(self.graph.num_entities, len(self.sizes)))

    @cached_property
    def goes_with(self) -> sparse.csr_array:
        """The share of the entities with a column's directed relation that also have the row's."""
        together = sparse.csr_array(self.has_relation.T @ self.has_relation)
        together.data /= self.num_anchors[together.indices] + 1
        return together

    def fit(self, anchors: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Say how well each query's relation goes with its anchor's other relations: on average, and at best."""
        has = self.has_relation
        owners, cells = expand_ranges(has.indptr[anchors], has.indptr[anchors + 1])
        is_other = has.indices[cells] != relations[owners]
        owners, others = owners[is_other], has.indices[cells[is_other]]
        distinct, rows = np.unique(relations, return_inverse=True)
        shares = self.goes_with[distinct].toarray()[rows[owners], others]
        best = np.zeros(len(anchors), dtype=shares.dtype)
        np.maximum.at(best, owners, shares)
        return np.bincount(owners, shares, len(anchors)) / np.bincount(owners, minlength=len(anchors)).clip(min=1), best
