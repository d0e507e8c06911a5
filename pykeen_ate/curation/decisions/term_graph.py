"""A graph that is addressed by the ids of the user's files, as decisions and exports are."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from pykeen_ate.curation.common.proposals import Edge
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextTable

__all__ = ["TermGraph"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TermGraph:
    """Terms, relations, and the edges between them with the rules that they follow."""

    entities: TextTable
    relations: TextTable
    schema: Schema
    #: Holds the edges as triples of positions in the two tables.
    logic: Logic

    def edges(self, triples: np.ndarray) -> list[Edge]:
        """Give the ids of ``(n, 3)`` triples."""
        entities, relations = self.entities, self.relations
        return [Edge(entities[h].id, relations[r].id, entities[t].id) for h, r, t in triples.tolist()]

    def triples(self, edges: Iterable[Edge]) -> np.ndarray:
        """Give the positions of those edges whose ids are known, shape ``(n, 3)``."""
        entities, relations = self.entities.positions, self.relations.positions
        known = (edge for edge in edges if edge.head in entities and edge.tail in entities)
        triples = [(entities[h], relations[r], entities[t]) for h, r, t in known if r in relations]
        return np.array(triples, dtype=np.int64).reshape(-1, 3)

    def edges_of(self, id_: str) -> list[Edge]:
        """List the edges from and to a term. A term that the graph lacks has none."""
        if id_ not in self.entities.positions:
            return []
        facts, position = self.logic.graph, self.entities.positions[id_]
        own = slice(facts.starts[position], facts.starts[position + 1])
        directed = np.column_stack([facts.anchors[own], facts.relations[own], facts.targets[own]])
        return list(dict.fromkeys(self.edges(Directed.triples(directed))))

    def child(self, edge: Edge) -> str | None:
        """Give the lower end of an edge of the class hierarchy, and nothing for any other edge."""
        relation = self.relations.positions[edge.relation]
        if Directed.forward(relation) in self._upward:
            return edge.head
        return edge.tail if Directed.backward(relation) in self._upward else None

    @cached_property
    def _upward(self) -> set[int]:
        return set(self.logic.upward.tolist())

    @cached_property
    def has_parent(self) -> np.ndarray:
        """Marks the terms that have a parent, shape ``(entities,)``."""
        facts = self.logic.graph
        return np.isin(np.arange(len(self.entities)), facts.anchors[np.isin(facts.relations, self.logic.upward)])

    @cached_property
    def is_taxonomy(self) -> bool:
        """Whether most terms have a parent, so that a new term needs one too."""
        return bool(self.has_parent.mean() > 0.5)
