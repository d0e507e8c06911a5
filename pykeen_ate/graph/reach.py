"""Which nodes of a directed graph lead to which, without a table of all pairs."""

import itertools
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from pykeen_ate.arrays import distinct, first_of_groups, look_up, pack

__all__ = ["Reach"]

#: The most side exits to store. A graph that needs more, such as one of citations, is searched at each question.
MAX_EXITS = 2_000_000
#: The index is built only after this many breadth-first searches. A graph that is being edited seldom needs more.
MAX_SEARCHES = 64


class Reach:
    """Answers whether a path of one or more edges leads from one node to another.

    :param sources: shape ``(edges,)``, as is ``targets``; any non-negative numbers
    """

    def __init__(self, sources: np.ndarray, targets: np.ndarray) -> None:
        self.sources, self.targets = sources, targets
        #: Each node that has an edge, sorted.
        self.nodes, ends = np.unique(np.concatenate([sources, targets]), return_inverse=True)
        self._ends = ends.reshape(2, -1)
        self._searches = 0

    @cached_property
    def _has_edge(self) -> np.ndarray:
        """Marks the nodes that an edge leaves, and those that one enters, shape ``(2, nodes)``."""
        return np.stack([np.bincount(ends, minlength=len(self.nodes)) > 0 for ends in self._ends])

    @cached_property
    def _forward(self) -> scipy.sparse.csr_array:
        return _adjacency(self._ends[0], self._ends[1], len(self.nodes))

    @cached_property
    def _backward(self) -> scipy.sparse.csr_array:
        return self._forward.T.tocsr()

    @cached_property
    def components(self) -> np.ndarray:
        """The strongly connected component of each of :attr:`nodes`, numbered from 0."""
        return csgraph.connected_components(self._forward, connection="strong")[1].astype(np.int64)

    @cached_property
    def on_cycle(self) -> np.ndarray:
        """Marks the edges that lie on a cycle."""
        return np.equal(*self.components[self._ends]) if len(self.nodes) else np.zeros(0, dtype=bool)

    @cached_property
    def _is_cyclic(self) -> np.ndarray:
        return np.isin(self.components, self.components[self._ends[0, self.on_cycle]])

    @cached_property
    def _index(self) -> "_TreeCover":
        between = np.unique(self.components[self._ends[:, ~self.on_cycle]], axis=1)
        return _TreeCover(between[0], between[1], int(self.components.max()) + 1)

    def _positions(self, nodes: np.ndarray) -> np.ndarray:
        return look_up(nodes, self.nodes, np.arange(len(self.nodes)), default=-1)

    def leads(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Say for ``(n,)`` pairs whether a path leads from the source to the target."""
        sources, targets = self._positions(sources), self._positions(targets)
        found = (sources >= 0) & (targets >= 0)
        # Most relations join two kinds of entity, so that no path goes on, and never need the index.
        found[found] = self._has_edge[0, sources[found]] & self._has_edge[1, targets[found]]
        if found.any():
            sources, targets = sources[found], targets[found]
            is_inside = self.components[sources] == self.components[targets]
            found[found] = np.where(is_inside, self._is_cyclic[sources], self._leads_across(sources, targets))
        return found

    def _leads_across(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Answer :meth:`leads` for positions in :attr:`nodes`. It is valid only for pairs in different components."""
        if self._searches <= MAX_SEARCHES:
            forwards, backwards = len(distinct(sources)), len(distinct(targets))
            self._searches += min(forwards, backwards)
            if self._searches <= MAX_SEARCHES:
                way = (self._forward, sources, targets) if forwards <= backwards else (self._backward, targets, sources)
                return _search(*way)
        return self._index.leads(self.components[sources], self.components[targets])

    def after(self, nodes: np.ndarray) -> np.ndarray:
        """Give these nodes and all that they lead to, sorted."""
        return self._spread(nodes, self._forward)

    def before(self, nodes: np.ndarray) -> np.ndarray:
        """Give these nodes and all that lead to them, sorted."""
        return self._spread(nodes, self._backward)

    def _spread(self, nodes: np.ndarray, adjacency: scipy.sparse.csr_array) -> np.ndarray:
        starts = self._positions(np.unique(nodes))
        if not (starts >= 0).any():
            return np.unique(nodes)
        distances = csgraph.dijkstra(adjacency, indices=starts[starts >= 0], min_only=True)
        return np.union1d(nodes, self.nodes[np.isfinite(distances)])


class _TreeCover:
    """A reachability index of an acyclic graph, by the interval labels of Agrawal, Borgida and Jagadish (1989).

    Each node keeps its deepest parent, which makes a forest. Numbered depth first, the nodes below one are a range.
    A node's *side exits* are where its paths upward enter the forest anew, by another parent. A tree or a chain has
    none, and a node with one parent shares that parent's.
    """

    def __init__(self, children: np.ndarray, parents: np.ndarray, size: int) -> None:
        self._adjacency = _adjacency(children, parents, size)
        parents_of = _lists(self._adjacency)
        order = _parents_first(parents_of, _lists(self._adjacency.T.tocsr()))
        depths, main_parents = [0] * size, [size] * size  # all roots hang on one further node
        for node in order:
            if parents_of[node]:
                main_parents[node] = max(parents_of[node], key=depths.__getitem__)
                depths[node] = depths[main_parents[node]] + 1
        starts, ends = _number_depth_first(order, main_parents)
        self._depths, self._starts, self._ends = np.array(depths), np.array(starts), np.array(ends)
        self._exits = _side_exits(order, parents_of, main_parents, starts, ends)

    def leads(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Say for ``(n,)`` pairs of different nodes whether a path leads from the lower to the upper."""
        starts, ends = self._starts[upper], self._ends[upper]
        found = (starts <= self._starts[lower]) & (self._starts[lower] < ends)
        if self._exits is not None:
            sets, keys = self._exits
            return found | (keys.searchsorted(pack(sets[lower], starts)) < keys.searchsorted(pack(sets[lower], ends)))
        rows = np.flatnonzero(~found & (self._depths[lower] > self._depths[upper]))
        found[rows] = _search(self._adjacency, lower[rows], upper[rows])
        return found


def _search(adjacency: scipy.sparse.csr_array, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Say for ``(n,)`` pairs of different nodes whether a path links them, by one search from each source."""
    found, order = np.zeros(len(sources), dtype=bool), sources.argsort()
    for rows in np.split(order, np.flatnonzero(first_of_groups(sources[order])))[1:]:
        reached = csgraph.breadth_first_order(adjacency, sources[rows[0]], return_predecessors=False)
        found[rows] = np.isin(targets[rows], reached)
    return found


def _adjacency(sources: np.ndarray, targets: np.ndarray, size: int) -> scipy.sparse.csr_array:
    ends = sources.astype(np.int32), targets.astype(np.int32)  # the types that csgraph works with
    return scipy.sparse.csr_array((np.ones(len(sources)), ends), shape=(size, size))


def _lists(adjacency: scipy.sparse.csr_array) -> list[list[int]]:
    neighbours, starts = adjacency.indices.tolist(), adjacency.indptr.tolist()
    return [neighbours[start:end] for start, end in itertools.pairwise(starts)]


def _parents_first(parents_of: list[list[int]], children_of: list[list[int]]) -> list[int]:
    waiting = [len(parents) for parents in parents_of]
    order = [node for node, count in enumerate(waiting) if not count]
    for node in order:  # which grows meanwhile
        for child in children_of[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order


def _number_depth_first(order: list[int], main_parents: list[int]) -> tuple[list[int], list[int]]:
    """Give each node's number, and the end of the range of those below it."""
    sizes = [1] * (len(order) + 1)
    for node in reversed(order):
        sizes[main_parents[node]] += sizes[node]
    starts, ends = [0] * len(sizes), [1] * len(sizes)
    for node in order:
        starts[node] = ends[main_parents[node]]
        ends[node] = starts[node] + 1
        ends[main_parents[node]] += sizes[node]
    return starts, ends


def _side_exits(
    order: list[int], parents_of: list[list[int]], main_parents: list[int], starts: list[int], ends: list[int]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Give each node's set of exits, and every set's members as sorted keys; or nothing, if they are too many."""
    set_of, total = [0] * len(starts), 0
    sets: list[tuple[int, ...]] = [()]
    for node in order:
        set_of[node] = set_of[main_parents[node]]
        if len(parents_of[node]) < 2:
            continue
        others = [parent for parent in parents_of[node] if not starts[parent] <= starts[node] < ends[parent]]
        if others:
            exits = {starts[parent] for parent in others}.union(*(sets[set_of[x]] for x in (node, *others)))
            set_of[node] = len(sets)
            sets.append(tuple(exits))
            total += len(exits)
            if total > MAX_EXITS:
                return None
    members = np.fromiter((member for exits in sets for member in exits), dtype=np.int64, count=total)
    owners = np.repeat(np.arange(len(sets)), [len(exits) for exits in sets])
    return np.array(set_of), np.sort(pack(owners, members))
