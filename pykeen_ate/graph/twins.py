"""Relations that state the same facts again: inverse, symmetric and duplicate ones.

Two triples are *twins* if they state one fact, as ``a broader b`` and ``b narrower a`` do. A model that was trained on
one of them need only remember it to predict the other.

Twins come from declared inverses, or are counted. Two relations count as twins if over half of either one's triples,
and at least three, have a twin. It takes more in a graph so dense that twins arise by chance. Counted twins entail
nothing. Where a model holds out validation triples itself, it keeps counted twins together only if 95% of the triples
have theirs, since otherwise they are among the links to predict.
"""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pykeen_ate.arrays import first_of_groups, pack, pair_keys
from pykeen_ate.graph.directions import Directed

__all__ = ["Twins", "find_twins", "number_facts"]

#: Relations are twins if more than this share of either one's triples has a twin in the other, beyond what chance
#: gives, and if at least so many do.
MIN_SHARE, MIN_SHARED = 0.5, 3
#: Twins count as exact if this share of both relations' triples has one, and if at least so many do.
EXACT_SHARE, EXACT_SHARED = 0.95, 20
#: A pair of entities with more relations than this says nothing about any two of them, and would cost their square.
_MAX_RELATIONS_PER_PAIR = 200


@dataclasses.dataclass(frozen=True)
class Twins:
    """Two relations that join the same entities. A symmetric relation is its own inverse."""

    first: int
    second: int
    #: Whether the second runs the other way. If not, one duplicates or implies the other.
    is_inverse: bool = True
    #: How many triples of each have a twin in the other; 0 if the pair was declared and not counted.
    shared: int = 0
    #: That number as a share of the first relation's triples, and of the second's.
    shares: tuple[float, float] = (0.0, 0.0)

    @property
    def is_mutual(self) -> bool:
        """Whether most triples of both relations have a twin. If not, one relation only implies the other."""
        return min(self.shares) > MIN_SHARE

    @property
    def is_exact(self) -> bool:
        """Whether nearly every triple of both relations has a twin, and there are enough of them to rule out chance."""
        return self.shared >= EXACT_SHARED and min(self.shares) >= EXACT_SHARE

    def describe(self, names: Sequence[str]) -> str:
        """Say what was found, given each relation's name."""
        first, second = (f"{names[relation]!r:.60}" for relation in (self.first, self.second))
        if self.first == self.second:
            return f"{first} is symmetric ({self.shares[0]:.0%} of its triples)"
        kind = "are inverses" if self.is_inverse else "join the same entities"
        return f"{first} and {second} {kind} ({self.shares[0]:.0%} and {self.shares[1]:.0%} of their triples)"


def find_twins(triples: np.ndarray) -> list[Twins]:
    """Find the twin relations among distinct ``(n, 3)`` triples, those with the most twins first."""
    triples = triples[triples[:, 0] != triples[:, 2]]  # a loop is its own reverse
    if not len(triples):
        return []
    edges, sizes = Directed.both_ways(triples), np.bincount(triples[:, 1])
    _, pairs, relations_per_pair = np.unique(pack(edges[:, 0], edges[:, 2]), return_inverse=True, return_counts=True)
    counted = (relations_per_pair[pairs] > 1) & (relations_per_pair[pairs] <= _MAX_RELATIONS_PER_PAIR)
    entries = np.ones(counted.sum(), dtype=np.int64), (pairs[counted], edges[counted, 1])
    has_relation = sparse.csr_array(entries, shape=(len(relations_per_pair), Directed.count(len(sizes))))
    overlaps = (has_relation.T @ has_relation).tocoo()

    # Each overlap appears up to four times: in both orders, and from both ends.
    firsts, seconds = Directed.relation(overlaps.row), Directed.relation(overlaps.col)
    kept = ~Directed.is_backward(overlaps.row) & (overlaps.row < overlaps.col) & (overlaps.data >= MIN_SHARED)
    entities = len(np.unique(triples[:, ::2]))
    chance = sizes / (entities * (entities - 1))

    def is_covered(relations: np.ndarray, by: np.ndarray) -> np.ndarray:
        return overlaps.data / sizes[relations] - chance[by] > MIN_SHARE * (1 - chance[by])

    kept &= is_covered(firsts, by=seconds) | is_covered(seconds, by=firsts)
    columns = firsts, seconds, Directed.is_backward(overlaps.col), overlaps.data
    found = [
        Twins(first, second, is_inverse, shared, (shared / int(sizes[first]), shared / int(sizes[second])))
        for first, second, is_inverse, shared in zip(*(column[kept].tolist() for column in columns), strict=True)
    ]
    return sorted(found, key=lambda twins: (-twins.shared, twins.first, twins.second, twins.is_inverse))


def number_facts(triples: np.ndarray, twins: Collection[Twins]) -> np.ndarray:
    """Give ``(n, 3)`` triples the same number if they are twins, or repeats: the position of the first of them."""
    if not len(triples):
        return np.zeros(0, dtype=np.int64)
    firsts = Directed.forward(np.array([pair.first for pair in twins], dtype=np.int64))
    seconds = Directed.forward(np.array([pair.second for pair in twins], dtype=np.int64))
    seconds = Directed.opposite(seconds, np.array([pair.is_inverse for pair in twins], dtype=bool))
    # Directed relations that are connected here mean the same.
    ends = np.r_[firsts, Directed.opposite(firsts)], np.r_[seconds, Directed.opposite(seconds)]
    size = Directed.count(1 + max([int(triples[:, 1].max()), *(max(pair.first, pair.second) for pair in twins)]))
    meanings = connected_components(sparse.coo_array((np.ones(len(ends[0])), ends), shape=(size, size)))[1]

    # A fact is known by its two entities, the lower first, and by the meaning of the way from that one to the other.
    heads, relations, tails = triples.T
    directed = Directed.opposite(Directed.forward(relations), heads > tails)
    meaning = meanings[directed]
    meaning = np.where(heads == tails, np.minimum(meaning, meanings[Directed.opposite(directed)]), meaning)
    pairs = pair_keys(heads, tails)
    order = np.lexsort((meaning, pairs))
    is_first = first_of_groups(pairs[order]) | first_of_groups(meaning[order])
    numbers = np.empty(len(triples), dtype=np.int64)
    numbers[order] = order[is_first][np.cumsum(is_first) - 1]
    return numbers
