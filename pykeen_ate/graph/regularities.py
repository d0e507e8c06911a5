"""Patterns that a graph's triples keep to although nobody declared them, as features for a model."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pykeen_ate.arrays import distinct, has_keys, look_up, pack, unpack
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.reach import Reach

__all__ = ["Regularities"]

#: Long cycles are not looked for in a relation that has more than this share of its triples on cycles.
MAX_SHARE_ON_CYCLES = 0.1
#: What never happens in a relation is taken for a rule, if it could be expected so many times.
_OFTEN = 10


class Regularities:
    """Measures how well candidate triples fit the patterns of a graph.

    A pattern may have exceptions, so these numbers are evidence and prove nothing. For what is certain, see
    :class:`~pykeen_ate.graph.logic.Logic`. Counts are made at the first call, and several threads may call at once.

    :param types: shape ``(entities,)``; each entity's type as a number, or -1. Entities past its end have none.
    """

    #: The keys of :meth:`describe`.
    FEATURES = ("closes a cycle", "self-link", "unusual types")

    def __init__(self, graph: Graph, types: ArrayLike | None = None) -> None:
        self._graph = graph
        self._types = np.asarray([] if types is None else types, dtype=np.int64)

    def describe(self, triples: ArrayLike) -> dict[str, np.ndarray]:
        """Give features of shape ``(n,)`` for ``(n, 3)`` triples. Each lies between 0, for no evidence, and 1.

        - ``closes a cycle``: how rare cycles are in the relation, if it leads from the tail back to the head;
        - ``self-link``: how rare self-links are in the relation, if the head is the tail;
        - ``unusual types``: how rarely the relation joins these two types, beside the average pair that it joins.
        """
        triples = np.asarray(triples, dtype=np.int64).reshape(-1, 3)
        measures = self._closes_cycle, self._self_link, self._unusual_types
        values = (measure(triples).astype(np.float32) for measure in measures)
        return dict(zip(self.FEATURES, values, strict=True))

    def are_unprecedented(self, triples: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that do what their relation never does, in many chances to."""
        return self._joins_new_types(triples) | self._makes_first_chain(triples)

    def _makes_first_chain(self, triples: np.ndarray) -> np.ndarray:
        """Mark the triples that would put an entity at both ends of a relation, as in a two-level hierarchy."""
        heads, relations, tails = triples.T
        is_entered = self._graph.count(heads, Directed.backward(relations)) > 0
        goes_on = self._graph.count(tails, Directed.forward(relations)) > 0
        return self._never_chains[relations] & (is_entered | goes_on)

    @cached_property
    def _never_chains(self) -> np.ndarray:
        """Mark the relations in which no entity is both a head and a tail, though many would be by chance."""
        heads, relations, tails = self._graph.triples.T
        ends = distinct(pack(relations, heads)), distinct(pack(relations, tails))
        both = np.intersect1d(*ends, assume_unique=True)
        num_heads, num_tails, num_both = (self._count(unpack(keys)[0]) for keys in (*ends, both))
        return (num_both == 0) & (num_heads * num_tails >= _OFTEN * np.count_nonzero(self._graph.degrees))

    def _joins_new_types(self, triples: np.ndarray) -> np.ndarray:
        """Mark the triples whose relation joins other types often, and these two never."""
        found = np.zeros(len(triples), dtype=bool)
        if len(self._types):
            stated_keys, _, mean_counts = self._type_counts
            is_typed, keys = self._type_keys(triples)
            found[is_typed] = ~has_keys(stated_keys, keys) & (mean_counts[triples[is_typed, 1]] >= _OFTEN)
        return found

    def _count(self, relations: np.ndarray) -> np.ndarray:
        return np.bincount(relations, minlength=self._graph.num_relations)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._count(self._graph.triples[:, 1])

    @cached_property
    def _cycles(self) -> tuple[np.ndarray, Reach]:
        """How rare cycles are in each relation, and the paths of those relations that have few."""
        heads, relations, tails = self._graph.triples.T
        # Most edges are on no path of two steps. Leaving them out keeps the index small.
        is_entered = self._graph.count(heads, Directed.backward(relations)) > 0
        goes_on = self._graph.count(tails, Directed.forward(relations)) > 0
        heads, relations, tails = self._graph.triples[(is_entered | goes_on) & (heads != tails)].T
        sources, targets = pack(relations, heads), pack(relations, tails)
        on_cycles = self._count(relations[Reach(sources, targets).on_cycle])
        has_few = (on_cycles <= MAX_SHARE_ON_CYCLES * self._sizes)[relations]
        return _rarity(on_cycles, self._sizes), Reach(sources[has_few], targets[has_few])

    def _closes_cycle(self, triples: np.ndarray) -> np.ndarray:
        heads, relations, tails = triples.T
        rarity, paths = self._cycles
        leads_back = self._graph.has_triples(triples[:, ::-1])
        leads_back |= paths.leads(pack(relations, tails), pack(relations, heads))
        return rarity[relations] * (leads_back & (heads != tails))

    @cached_property
    def _rarity_of_self_links(self) -> np.ndarray:
        heads, relations, tails = self._graph.triples.T
        return _rarity(self._count(relations[heads == tails]), self._sizes)

    def _self_link(self, triples: np.ndarray) -> np.ndarray:
        heads, relations, tails = triples.T
        return self._rarity_of_self_links[relations] * (heads == tails)

    def _type_keys(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the triples with two typed ends, and give each of those a key for its relation and types."""
        ends = triples[:, ::2]
        types = np.where(ends < len(self._types), self._types.take(ends, mode="clip"), -1)
        is_typed = types.min(axis=1) >= 0
        pairs = types[is_typed, 0] * (self._types.max() + 1) + types[is_typed, 1]
        return is_typed, pairs * self._graph.num_relations + triples[is_typed, 1]

    @cached_property
    def _type_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stated keys of :meth:`_type_keys`, their counts, and each relation's mean count."""
        is_typed, keys = self._type_keys(self._graph.triples)
        keys, counts = np.unique(keys, return_counts=True)
        num_pairs = self._count(keys % self._graph.num_relations)
        return keys, counts, self._count(self._graph.triples[is_typed, 1]) / np.maximum(num_pairs, 1)

    def _unusual_types(self, triples: np.ndarray) -> np.ndarray:
        values = np.zeros(len(triples))
        if len(self._types):
            stated_keys, counts, mean_counts = self._type_counts
            is_typed, keys = self._type_keys(triples)
            own_counts = look_up(keys, stated_keys, counts, default=0)
            values[is_typed] = _rarity(own_counts, mean_counts[triples[is_typed, 1]])
        return values


def _rarity(count: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Give 0 for a count that reaches the total, and near 1 for a small count out of a large total."""
    return 1 - np.sqrt(np.minimum((count + 1) / (total + 1), 1))
