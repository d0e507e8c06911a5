"""Short paths between entities, weighed by how often such a path goes with a relation."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from pykeen_ate.arrays import Groups, PairFilter, expand_ranges, first_of_groups, join, look_up, pack, sample_ranges
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["PathRules", "Paths", "Steps", "Walker"]

#: By a path's length, the highest degree of an entity that it may pass through. A hub links everything to everything.
MAX_DEGREE = {2: 200, 3: 16}
#: The paths from a hub start along an even sample of so many of its edges, and an even sample of so many go on.
MAX_FIRST_STEPS, MAX_PATHS = 512, 6000
_MINED_PATHS, _ANCHORS_PER_CHUNK, _SMOOTHING = 5_000_000, 512, 5


class Paths(NamedTuple):
    """Paths of one shape: the position of each one's anchor, its steps' labels as one number, and its end."""

    owners: np.ndarray
    patterns: np.ndarray
    ends: np.ndarray

    @classmethod
    def at(cls, anchors: np.ndarray) -> Self:
        """Give the paths without a step."""
        return cls(np.arange(len(anchors)), np.zeros_like(anchors), anchors)

    def select(self, rows: np.ndarray) -> "Paths":
        """Keep some paths."""
        return Paths(self.owners[rows], self.patterns[rows], self.ends[rows])


class Steps(NamedTuple):
    """Labelled edges along which a path may go on."""

    #: Each entity's steps: their labels and their targets.
    groups: Groups
    #: Among all the steps that one path may take.
    num_labels: int

    def extend(self, paths: Paths, limit: int | np.ndarray | None = None) -> tuple[np.ndarray, Paths]:
        """Take every step from each path's end, or an even sample of ``limit``.

        :returns: the position of the path that each longer one goes on from, and the longer paths
        """
        ranges = self.groups.starts[paths.ends], self.groups.ends[paths.ends]
        sources, found = expand_ranges(*ranges) if limit is None else sample_ranges(*ranges, limit)
        labels, targets = self.groups.take(found)
        patterns = paths.patterns[sources] * (self.num_labels + 1) + labels + 1
        return sources, Paths(paths.owners[sources], patterns, targets.astype(np.int64, copy=False))


class Walker:
    """Lists the paths of up to three edges from an entity."""

    def __init__(self, graph: Graph) -> None:
        self.degrees = graph.degrees
        edges = Groups(graph.starts[:-1], graph.starts[1:], (graph.relations, graph.targets))
        self.steps = Steps(edges, Directed.count(graph.num_relations))

    def walk(self, anchors: np.ndarray) -> Iterator[Paths]:
        """Yield the paths of one, two and three edges. None of the longer ones has an entity twice."""
        _, one = self.steps.extend(Paths.at(anchors), MAX_FIRST_STEPS)
        yield one
        one = one.select((self.degrees[one.ends] <= MAX_DEGREE[2]) & (one.ends != anchors[one.owners]))
        sources, two = self.steps.extend(one, MAX_PATHS // np.bincount(one.owners)[one.owners])
        middles = one.ends[sources]
        is_simple = (two.ends != anchors[two.owners]) & (two.ends != middles)
        yield two.select(is_simple)
        goes_on = is_simple & (np.maximum(self.degrees[middles], self.degrees[two.ends]) <= MAX_DEGREE[3])
        two, middles = two.select(goes_on), middles[goes_on]
        sources, three = self.steps.extend(two)
        is_simple = (three.ends != anchors[three.owners]) & (three.ends != middles[sources])
        yield three.select(is_simple & (three.ends != two.ends[sources]))


class PathRules:
    """For each pattern of a path, the share of such paths whose ends a directed relation links.

    Paths that start or end at a new entity are not counted, since its links are unknown.

    :param walk: yields the paths from some anchors. A label below the number of directed relations is such a relation.
    """

    def __init__(self, graph: Graph, walk: Callable[[np.ndarray], Iterable[Paths]]) -> None:
        self._num_directed = Directed.count(graph.num_relations)
        anchors = np.random.default_rng(0).permutation(np.flatnonzero(~graph.is_new))
        bodies, rules, mined = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for start in range(0, len(anchors), _ANCHORS_PER_CHUNK):
            chunk = anchors[start : start + _ANCHORS_PER_CHUNK]
            owners, edges = expand_ranges(graph.starts[chunk], graph.starts[chunk + 1])
            linked = pack(owners, graph.targets[edges])
            order, may_be_linked = np.argsort(linked), PairFilter(owners, graph.targets[edges])
            for paths in walk(chunk):
                paths = paths.select(~graph.is_new[paths.ends])
                near = paths.select(may_be_linked.candidates(paths.owners, paths.ends))
                positions, found = join(pack(near.owners, near.ends), linked[order])
                patterns, relations = near.patterns[positions], graph.relations[edges[order[found]]]
                bodies.append(paths.patterns)
                rules.append(self._key(patterns, relations)[patterns != relations + 1])  # no edge proves itself
                mined += len(paths.ends)
            if mined > _MINED_PATHS:
                break
        self._rules, support = np.unique(np.concatenate(rules), return_counts=True)
        patterns, counts = np.unique(np.concatenate(bodies), return_counts=True)
        self._confidence = support / (counts[patterns.searchsorted(self._rules // self._num_directed)] + _SMOOTHING)

    def _key(self, patterns: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return patterns * self._num_directed + relations

    def confidence(self, patterns: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Give the share for each pair of a pattern and a directed relation."""
        keys = self._key(patterns, relations)
        is_first = first_of_groups(keys)  # a walk gives the paths of one pattern in a row, so this spares most searches
        return look_up(keys[is_first], self._rules, self._confidence, default=0)[np.cumsum(is_first) - 1]
