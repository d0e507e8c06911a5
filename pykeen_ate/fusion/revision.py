"""How a graph and its text differ from those that some views were made for."""

from functools import cached_property

import numpy as np

from pykeen_ate.arrays import distinct
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.graph import Graph

__all__ = ["Revision"]

#: A smaller graph is counted again in a moment.
MIN_TRIPLES = 50_000
#: A relation that has grown by no more than this share still has the same statistics.
MAX_GROWTH = 0.01
_MAX_TOUCHED = 0.1


class Revision:
    """Added entities, and added or removed triples.

    :param before: the earlier graph, which has just the entities of ``text.original``
    """

    def __init__(self, before: Graph, graph: Graph, text: Text) -> None:
        self.graph, self.text = graph, text
        #: shape: ``(n, 3)``
        self.added = graph.triples[~before.has_triples(graph.triples)]
        self.removed = before.triples[:0]
        if len(before) + len(self.added) > len(graph):
            self.removed = before.triples[~graph.has_triples(before.triples)]
        self.entities = np.arange(before.num_entities, graph.num_entities)
        self._before = before

    @cached_property
    def ends(self) -> np.ndarray:
        """The entities that gained or lost an edge, sorted."""
        return distinct(np.concatenate([self.added, self.removed])[:, ::2].ravel())

    @property
    def is_small(self) -> bool:
        """Whether it touches so few entities that revising views is faster than making them anew."""
        return len(self.ends) + len(self.entities) <= _MAX_TOUCHED * self.graph.num_entities

    @cached_property
    def keeps_statistics(self) -> bool:
        """Whether the earlier graph's rules and relation statistics still serve.

        They never do once a triple is removed: it may be masked to be judged, and must not count in its own favour.
        """
        if len(self.removed) or (len(self.added) and len(self._before) < MIN_TRIPLES):
            return False
        relations = self.added[:, 1], self._before.triples[:, 1]
        growth, sizes = (np.bincount(x, minlength=self.graph.num_relations) for x in relations)
        return bool((growth <= MAX_GROWTH * sizes).all())
