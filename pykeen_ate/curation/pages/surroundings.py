"""Where terms sit in a graph, and how a proposal would change that, for a page to draw."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pykeen_ate.curation.common.identifiers import page_of
from pykeen_ate.curation.common.proposals import ADD, MERGE, REMOVE, Edge, Proposal
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["Node", "Surroundings"]

#: A picture shows so many generations above a term, and so many parents and children of each.
_GENERATIONS, _MAX_PARENTS, _MAX_CHILDREN = 2, 4, 3
#: The longest chain that is drawn between a proposal's two terms.
_MAX_CHAIN = 6


class Links(NamedTuple):
    """A term's edges of one relation, in one direction."""

    relation: TextRecord
    is_incoming: bool
    #: The first of the terms at the other end, and how many there are.
    terms: list[TextRecord]
    total: int


@dataclasses.dataclass(frozen=True)
class Node:
    """A line of an indented tree."""

    term: TextRecord
    #: ``"head"``, ``"tail"`` or nothing.
    role: str
    #: What happens to its edge to the line above: ``"added"``, ``"removed"`` or nothing.
    change: str
    #: Its edges outside the hierarchy that the proposal touches: the change, the relation and the other term.
    links: list[tuple[str, TextRecord, TextRecord]]
    children: list["Node"]


class Surroundings:
    """Looks around in a graph, by the ids of the user's files. An id that the graph lacks has no edges.

    :param language: that of the text, as an ISO 639 code
    """

    def __init__(self, facts: Graph, entities: TextTable, relations: TextTable, schema: Schema, language: str) -> None:
        self.language = language
        self.facts, self.entities, self.relations, self.schema = facts, entities, relations, schema

    @property
    def has_hierarchy(self) -> bool:
        """Whether any relation leads from a term to a broader one."""
        return any(map(self._is_hierarchical, self.relations.positions))

    def term(self, id_: str) -> TextRecord:
        """Give a term's text, which is empty if the graph lacks it."""
        return self.entities.select([id_])[0]

    def relation(self, id_: str) -> TextRecord:
        """Give a relation's text."""
        return self.relations.select([id_])[0]

    def ends(self, row: Proposal) -> tuple[TextRecord, TextRecord]:
        """Give the text of a proposal's head and tail, from the row itself if they are new."""
        new = {record.id: record for record in row.new_terms}
        return new.get(row.head) or self.term(row.head), new.get(row.tail) or self.term(row.tail)

    def label(self, id_: str, row: Proposal) -> str:
        """Give the label of a term that the graph has, or that a proposal would create."""
        return next((record for record in self.ends(row) if record.id == id_), self.term(id_)).label

    def page(self, id_: str) -> str | None:
        """Give the address of a term's page on the web."""
        return page_of(id_, self.schema)

    def parents(self, id_: str) -> list[TextRecord]:
        """List a term's direct parents."""
        return [self.term(parent) for parent in self._steps(id_, upward=True)]

    def orphan(self, row: Proposal) -> TextRecord | None:
        """Give the term whose only parent a proposal removes."""
        pair = self._upward(row.edge) if row.action == REMOVE else None
        return self.term(pair[0]) if pair and self._steps(pair[0], upward=True) == [pair[1]] else None

    def links(self, id_: str, limit: int | None) -> list[Links]:
        """Group a term's edges by relation and direction, the outgoing ones first."""
        relations, targets = self._edges(id_)
        groups = []
        for directed in np.unique(relations):
            others = [self.entities[position] for position in targets[relations == directed]]
            others.sort(key=lambda record: record.label.casefold())
            relation = self.relations[int(Directed.relation(directed))]
            groups.append(Links(relation, bool(Directed.is_backward(directed)), others[:limit], len(others)))
        return sorted(groups, key=lambda group: (group.is_incoming, not self._is_hierarchical(group.relation.id)))

    def branch(self, id_: str) -> set[str]:
        """Give a term and all that lie below it."""
        found, frontier = {id_}, {id_}
        while frontier := {child for parent in frontier for child in self._steps(parent, upward=False)} - found:
            found |= frontier
        return found

    def tree(self, id_: str) -> list[Node]:
        """Draw a term below its nearest ancestors."""
        return self._draw({id_: self.term(id_)}, {id_: "head"}, dict.fromkeys(self._lineage([id_]), ""), {})

    def pictures(self, row: Proposal) -> tuple[list[Node], list[Node]]:
        """Draw the hierarchy around a proposal's two terms, as it is now and as it would be afterwards."""
        texts = {record.id: record for record in self.ends(row)}
        roles = {row.head: "head", row.tail: "tail"}
        edges = self._lineage([row.head, row.tail]) + self._chain(row.head, row.tail) + self._chain(row.tail, row.head)
        added = [row.edge] if row.action == ADD else []
        removed = [*row.replaces, *([row.edge] if row.action == REMOVE else [])]
        # The terms that would become its siblings tell most about whether a term belongs there.
        families = [pair[1] for edge in (*added, *removed) if edge == row.edge and (pair := self._upward(edge))]
        for parent in [row.head] if row.action == MERGE else families:
            others = (child for child in self._steps(parent, upward=False) if child not in roles)
            edges += [(child, parent) for child, _ in zip(others, range(_MAX_CHILDREN), strict=False)]

        now = dict.fromkeys(edges, "") | {pair: "removed" for pair in map(self._upward, removed) if pair}
        after = {pair: "" for pair, change in now.items() if not change}
        after |= {pair: "added" for pair in map(self._upward, added) if pair}
        old_roles = {id_: role for id_, role in roles.items() if id_ in self.entities.positions}
        if row.action == MERGE:
            moved = {_merged(pair, row.head, row.tail): "added" for pair in after if row.head in pair}
            after = {pair: change for pair, change in (moved | after).items() if row.head not in pair}
            after, roles = {pair: change for pair, change in after.items() if pair[0] != pair[1]}, {row.tail: "tail"}
        return (
            self._draw(texts, old_roles, now, dict.fromkeys(removed, "removed")),
            self._draw(texts, roles, after, dict.fromkeys(added, "added")),
        )

    def _draw(
        self,
        texts: Mapping[str, TextRecord],
        roles: Mapping[str, str],
        edges: Mapping[tuple[str, str], str],
        links: Mapping[Edge, str],
    ) -> list[Node]:
        """Turn (child, parent) pairs into trees. A term with two parents stands twice, and its children once."""
        drawn: set[str] = set()

        def text(id_: str) -> TextRecord:
            return texts.get(id_) or self.term(id_)

        def node(id_: str, change: str) -> Node:
            if id_ in drawn:
                return Node(text(id_), roles.get(id_, ""), change, [], [])
            drawn.add(id_)
            own = [(how, edge) for edge, how in links.items() if edge.head == id_ and not self._upward(edge)]
            named = [(how, self.relation(edge.relation), text(edge.tail)) for how, edge in own]
            below = [node(child, how) for (child, parent), how in edges.items() if parent == id_]
            return Node(text(id_), roles.get(id_, ""), change, named, below)

        children = {child for child, _ in edges}
        terms = dict.fromkeys([*roles, *(id_ for pair in edges for id_ in pair)])
        # The roots come first. What is left then lies on a cycle.
        return [node(id_, "") for id_ in sorted(terms, key=children.__contains__) if id_ not in drawn]

    def _lineage(self, ids: Sequence[str]) -> list[tuple[str, str]]:
        """List the edges from some terms to their parents, and from each of those along one line further up."""
        edges: list[tuple[str, str]] = []
        for generation in range(_GENERATIONS):
            steps = [(id_, self._steps(id_, upward=True)[: 1 if generation else _MAX_PARENTS]) for id_ in ids]
            edges += [(id_, parent) for id_, parents in steps for parent in parents]
            ids = [parent for _, parents in steps for parent in parents]
        return edges

    def _chain(self, lower: str, upper: str) -> list[tuple[str, str]]:
        """List the edges of a short way up from one term to another, or to a parent of the other."""
        goals = {upper, *self._steps(upper, upward=True)}
        ways: dict[str, list[tuple[str, str]]] = {lower: []}
        for _ in range(_MAX_CHAIN):
            ways = {x: [*way, (id_, x)] for id_, way in ways.items() for x in self._steps(id_, upward=True)}
            if reached := goals & ways.keys():
                return ways[upper if upper in reached else min(reached)]
        return []

    def _edges(self, id_: str) -> tuple[np.ndarray, np.ndarray]:
        position = self.entities.positions.get(id_)
        own = slice(0) if position is None else slice(*self.facts.starts[position : position + 2])
        return self.facts.relations[own], self.facts.targets[own]

    def _steps(self, id_: str, *, upward: bool) -> list[str]:
        relations, targets = self._edges(id_)
        wanted = self._upward_relations if upward else self._downward_relations
        steps = zip(relations.tolist(), targets.tolist(), strict=True)
        return [*dict.fromkeys(self.entities[target].id for relation, target in steps if relation in wanted)]

    @cached_property
    def _upward_relations(self) -> set[int]:
        positions, schema = self.relations.positions, self.schema
        forward = (Directed.forward(positions[x]) for x in (*schema.broader, *schema.instance_of) if x in positions)
        return {*forward, *(Directed.backward(positions[x]) for x in schema.narrower if x in positions)}

    @cached_property
    def _downward_relations(self) -> set[int]:
        return set(map(Directed.opposite, self._upward_relations))

    def _is_hierarchical(self, relation: str) -> bool:
        return self._upward(Edge("", relation, "")) is not None

    def _upward(self, edge: Edge) -> tuple[str, str] | None:
        if edge.relation in self.schema.narrower:
            return edge.tail, edge.head
        return (edge.head, edge.tail) if edge.relation in (*self.schema.broader, *self.schema.instance_of) else None


def _merged(pair: Iterable[str], gone: str, kept: str) -> tuple[str, str]:
    child, parent = (kept if id_ == gone else id_ for id_ in pair)
    return child, parent
