"""Which nodes of a class hierarchy cannot share a member."""

from functools import cached_property

import numpy as np
import scipy.sparse

from pykeen_ate.arrays import look_up
from pykeen_ate.graph.reach import Reach

__all__ = ["Disjointness"]


class Disjointness:
    """Holds sparse tables with a row for each node, and a column for each class that is disjoint with another.

    :param hierarchy: leads from a node to the classes above it
    :param pairs: shape ``(n, 2)``; the disjoint classes, in both orders
    """

    def __init__(self, hierarchy: Reach, pairs: np.ndarray) -> None:
        classes, columns = np.unique(pairs, return_inverse=True)
        self._hierarchy, self._nodes = hierarchy, np.union1d(hierarchy.nodes, classes)
        self._members = [hierarchy.before(one) for one in classes[:, None]]
        ends = tuple(columns.reshape(-1, 2).T)
        are_disjoint = scipy.sparse.csr_array((np.ones(len(pairs), dtype=bool), ends), shape=(len(classes),) * 2)
        self._lies_in = self._table(self._members)
        #: Marks for each node the classes that it cannot share a member with.
        self._excludes = self._lies_in @ are_disjoint
        #: The nodes that lie in two disjoint classes.
        self.broken = self._nodes[np.unique(self._lies_in.multiply(self._excludes).nonzero()[0])]

    def separates(self, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Say for ``(n,)`` pairs of nodes whether they lie in disjoint classes."""
        return self._is_excluded(self._lies_in, ones, others)

    def breaks(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Say for ``(n,)`` new edges whether a further node would lie in two disjoint classes."""
        joins_broken = np.isin(upper, self.broken) & ~np.isin(lower, self.broken)
        return joins_broken | self._is_excluded(self._overlaps, lower, upper)

    def _is_excluded(self, table: scipy.sparse.csr_array, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Mark the pairs in which a class that the table gives the one is disjoint with the other."""
        found = np.zeros(len(ones), dtype=bool)
        if self._members:
            clashes = table[self._rows(ones)].multiply(self._excludes[self._rows(others)])
            found[clashes.nonzero()[0]] = True
        return found

    @cached_property
    def _overlaps(self) -> scipy.sparse.csr_array:
        """Marks for each node the classes that hold it or something below it, leaving aside what is broken."""
        return self._table([self._hierarchy.after(np.setdiff1d(members, self.broken)) for members in self._members])

    def _rows(self, nodes: np.ndarray) -> np.ndarray:
        """Give each node's row in the tables. Those without an edge share an empty one."""
        return look_up(nodes, self._nodes, np.arange(len(self._nodes)), default=len(self._nodes))

    def _table(self, columns: list[np.ndarray]) -> scipy.sparse.csr_array:
        rows = self._rows(np.concatenate([np.empty(0, dtype=np.int64), *columns]))
        shape = len(self._nodes) + 1, len(columns)
        positions = np.repeat(np.arange(len(columns)), np.array([*map(len, columns)], dtype=np.int64))
        return scipy.sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, positions)), shape=shape)
