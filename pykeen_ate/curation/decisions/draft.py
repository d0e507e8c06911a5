"""Making a list of changes to a graph, and finding those that would damage its hierarchy."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from pykeen_ate.curation.common.proposals import ADD, MERGE, REMOVE, Edge, Proposal
from pykeen_ate.curation.decisions.term_graph import TermGraph
from pykeen_ate.graph.proofs import Prover, Triple

__all__ = ["CREATE", "CYCLE", "MISSING_TERM", "Change", "Draft"]

CREATE = "create"
CYCLE = "with the other changes, it would close a cycle."
MISSING_TERM = "it names a new term that is left out."


@dataclasses.dataclass(frozen=True, eq=False)
class Change:
    """One step that an accepted row asks for. It is made whole, or not at all."""

    #: ``add`` or ``remove`` an edge, ``merge`` the head into the tail, or ``create`` the head as a new term.
    action: str
    edge: Edge
    row: Proposal
    #: For a removal, whether the edge is true. It then goes only as long as it follows from the other edges.
    is_redundant: bool = False


class Draft:
    """A graph with some changes made. It touches only the terms near them, and leaves the graph itself as it is.

    Call :meth:`make`, and if that finds no fault, :meth:`remove_redundant`.
    """

    def __init__(self, graph: TermGraph, changes: Sequence[Change]) -> None:
        self._graph, self._changes = graph, changes
        self._before, self._after = Prover(graph.logic), Prover(graph.logic)
        created = (change.edge.head for change in changes if change.action == CREATE)
        self._created = {id_: number for number, id_ in enumerate(created, start=len(graph.entities))}
        self._merged_into = {change.edge.head: change.edge.tail for change in changes if change.action == MERGE}
        #: The edges that each change brings: its own, or those that a merge moves to the term that remains.
        self._brought = {x: [x.edge] for x in changes if x.action == ADD}
        self._brought |= {x: graph.edges_of(x.edge.head) for x in changes if x.action == MERGE}
        #: Those edges, by each name under which a row may have met them, before or after any of the merges.
        self._known_as = collections.defaultdict(list)
        for edge in itertools.chain(*self._brought.values()):
            for head, tail in itertools.product(self._successors(edge.head), self._successors(edge.tail)):
                self._known_as[Edge(head, edge.relation, tail)].append(edge)
        wrong = (x.edge for x in changes if x.action == REMOVE and not x.is_redundant)
        self._wrong = {target for edge in wrong for target in self.targets(edge)}

    def remaining(self, id_: str) -> str:
        """Give the term that stands for one after all merges."""
        return self._successors(id_)[-1]

    def moved(self, edge: Edge) -> Edge:
        """Give an edge between the terms that remain after all merges."""
        return Edge(self.remaining(edge.head), edge.relation, self.remaining(edge.tail))

    def targets(self, edge: Edge) -> list[Edge]:
        """List the stated and added edges that a removal of an edge takes away."""
        return list(dict.fromkeys([*[edge] * self.had(edge), *self._known_as.get(edge, ())]))

    def had(self, edge: Edge) -> bool:
        """Say whether the graph has an edge without the changes."""
        return self._is_numbered(edge) and self._before.is_stated(self._triple(edge))

    def has(self, edge: Edge) -> bool:
        """Say whether the graph has an edge with the changes."""
        return self._is_numbered(edge) and self._after.is_stated(self._triple(edge))

    def has_parent(self, id_: str) -> bool:
        """Say whether a term has a parent with the changes."""
        return bool(self._after.parents(self._number(id_)))

    def added(self) -> list[Edge]:
        """List the edges that the graph has gained, in the order of the changes."""
        moved = dict.fromkeys(self.moved(edge) for x in self._changes for edge in self._brought.get(x, ()))
        return [edge for edge in moved if self.has(edge) and not self.had(edge)]

    def removed(self) -> list[Edge]:
        """List the edges that the graph has lost."""
        named = (edge for x in self._changes if x.action == REMOVE for edge in (x.edge, self.moved(x.edge)))
        touched = dict.fromkeys(itertools.chain(named, *self._brought.values()))
        return [edge for edge in touched if self.had(edge) and not self.has(edge)]

    def make(self) -> dict[Change, str]:
        """Make all changes but the removals of redundant edges, and give some that must be left out, with the reason.

        Of changes that do harm only together, the later one is left out.
        """
        return dict(self._missing_terms()) or dict(self._add_edges()) or dict(self._orphans())

    def remove_redundant(self) -> dict[Change, str]:
        """Remove, one by one, the redundant edges that follow from the rest, and give the removals of the others."""
        faults = {}
        for change in self._changes:
            edge = self.moved(change.edge)
            if change.is_redundant and self.has(edge):
                triple, child = self._triple(edge), self._graph.child(edge)
                with self._after.without(self._after.twins(triple)):
                    may_go = self._after.proof(triple) is not None and (child is None or self.has_parent(child))
                if may_go:
                    self._after.remove(triple)
                else:
                    faults[change] = "it was to go as redundant, but does not follow from the other edges now."
        return faults

    def _missing_terms(self) -> Iterator[tuple[Change, str]]:
        for change in self._brought:
            if not self._is_numbered(self.moved(change.edge)):
                yield change, MISSING_TERM

    def _add_edges(self) -> Iterator[tuple[Change, str]]:
        """Take the wrong edges and those of merged terms away, and then add each change's, unless they make a cycle."""
        moving = (edge for change, edges in self._brought.items() if change.action == MERGE for edge in edges)
        for edge in filter(self.had, (*self._wrong, *moving)):
            self._after.remove(self._triple(edge))
        for change in self._changes:
            for edge in self._brought.get(change, ()):
                moved = self.moved(edge)
                if edge in self._wrong or self._is_collapsed(edge) or self.has(moved):
                    continue
                if not self._closes_cycle(moved):
                    self._after.add(self._triple(moved))
                    continue
                yield change, CYCLE
                if change.action == MERGE:  # without it, the later changes mean something else
                    return

    def _closes_cycle(self, edge: Edge) -> bool:
        head, relation, tail = self._triple(edge)
        if self._graph.child(edge) is None:
            return self._after.way_back((head, relation, tail)) is not None
        # Equivalent classes may lie below each other as far as logic goes, but ontology tools take that for a cycle.
        return head == tail or self._after.proof((tail, relation, head)) is not None

    def _orphans(self) -> Iterator[tuple[Change, str]]:
        """Find the new terms without a parent, and for each term that has lost its last one, the row that did it."""
        culprits: dict[str, Proposal] = {}
        for change in reversed(self._changes):
            if change.action == CREATE and self._graph.is_taxonomy and not self.has_parent(change.edge.head):
                yield change, "it waits until a parent is accepted for it."
            for child in self._losing_a_parent(change):
                position = self._graph.entities.positions.get(child)
                is_orphan = position is not None and self._graph.has_parent[position] and not self.has_parent(child)
                if is_orphan and culprits.setdefault(child, change.row) is change.row:
                    name = self._graph.entities[self._number(child)].label
                    yield change, f"{name} would have no parent left. It waits until another parent is accepted."

    def _losing_a_parent(self, change: Change) -> list[str]:
        """List the remaining terms from which a change takes a parent."""
        if change.action == MERGE:
            kept = self.remaining(change.edge.tail)
            return [kept] if (kept, change.edge.head) in self._child_and_parent else []
        if change.action == REMOVE and not (change.is_redundant or change.row.may_orphan):
            return [self.remaining(child) for child in map(self._graph.child, self.targets(change.edge)) if child]
        return []

    @cached_property
    def _child_and_parent(self) -> set[tuple[str | None, str]]:
        """The lower and the upper end of each edge of the hierarchy that the changes bring."""
        edges = ((edge, self._graph.child(edge)) for edge in itertools.chain(*self._brought.values()))
        return {(child, edge.tail if child == edge.head else edge.head) for edge, child in edges}

    def _is_collapsed(self, edge: Edge) -> bool:
        """Say whether the merges make an edge's two terms one."""
        return edge.head != edge.tail and self.remaining(edge.head) == self.remaining(edge.tail)

    def _successors(self, id_: str) -> list[str]:
        """List a term, the one that it is merged into, and so on."""
        chain = [id_]
        while chain[-1] in self._merged_into:
            chain.append(self._merged_into[chain[-1]])
        return chain

    def _is_numbered(self, edge: Edge) -> bool:
        return all(id_ in self._created or id_ in self._graph.entities.positions for id_ in (edge.head, edge.tail))

    def _number(self, id_: str) -> int:
        return self._created[id_] if id_ in self._created else self._graph.entities.positions[id_]

    def _triple(self, edge: Edge) -> Triple:
        return self._number(edge.head), self._graph.relations.positions[edge.relation], self._number(edge.tail)
