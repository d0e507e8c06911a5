"""The graph after a curator's decisions. Questions, the review page, the report and every export are views of it.

Of two new edges that would close a cycle, the later is left out. An edge in ``replaces`` stays if a proposal to remove
it was rejected. It is removed as wrong if the row is an alternative to it, or if it was typed there and does not follow
from the accepted rows. Otherwise it is removed as redundant.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from pykeen_ate.curation.common.proposals import (
    ACCEPT,
    ADD,
    ALTERNATIVE,
    MERGE,
    REDUNDANT,
    REJECT,
    REMOVE,
    Edge,
    Key,
    Proposal,
    edge_in_words,
)
from pykeen_ate.curation.decisions.draft import CREATE, Change, Draft
from pykeen_ate.curation.decisions.table import Decisions
from pykeen_ate.curation.decisions.term_graph import TermGraph
from pykeen_ate.graph.proofs import Prover
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["Outcome", "apply_decisions", "can_merge"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """What decisions do to a graph. The hierarchy gains no cycle, and no term is left without a parent unasked."""

    before: TermGraph
    decisions: Decisions
    #: The changes that are made. Each has an effect, and names the terms that remain after the merges; a removal names
    #: an edge as the graph states it.
    changes: list[Change]
    #: The changes that are not made, each with the reason.
    left_out: dict[Change, str]
    #: The changes that are not needed, because the graph is that way already.
    needless: list[Change]
    #: The edges that the graph gains and loses, those that merges move included.
    added: list[Edge]
    removed: list[Edge]

    def made(self, action: str) -> list[Change]:
        """List the changes of one kind."""
        return [change for change in self.changes if change.action == action]

    @cached_property
    def new_terms(self) -> TextTable:
        """The terms that are created."""
        return TextTable(self.record(change.edge.head) for change in self.made(CREATE))

    @cached_property
    def merged(self) -> dict[str, str]:
        """From each term or request that is merged away to the term that remains."""
        return {change.edge.head: change.edge.tail for change in self.made(MERGE)}

    @cached_property
    def after(self) -> TermGraph:
        """The graph with the changes. The new terms come last, and a merged term stays in the table without edges."""
        if not self.changes:
            return self.before
        graph = self.before
        if self.new_terms:
            graph = dataclasses.replace(graph, entities=graph.entities + self.new_terms)
        facts = graph.logic.graph.resized(len(graph.entities))
        facts = facts.without_triples(graph.triples(self.removed)).with_triples(graph.triples(self.added))
        return dataclasses.replace(graph, logic=graph.logic.over(facts))

    @cached_property
    def false(self) -> list[Edge]:
        """The edges that a curator has rejected, or has removed as wrong."""
        rejected = [row.edge for row in self.decisions if (row.action, row.decision) == (ADD, REJECT)]
        waiting = {change.row.key for change in self.left_out}
        removals = (row for row in self.decisions.accepted if row.action == REMOVE and row.key not in waiting)
        return rejected + [row.edge for row in removals if row.finding != REDUNDANT]

    @cached_property
    def decided(self) -> set[Edge]:
        """The edges that accepted rows add, remove or replace. None of them is proposed as a new edge."""
        return {edge for row in self.decisions.accepted if row.action != MERGE for edge in (row.edge, *row.replaces)}

    @cached_property
    def duplicates(self) -> set[str]:
        """The terms that accepted rows merge away, also where the merge is left out."""
        return {row.head for row in self.decisions.accepted if row.action == MERGE}

    def settles(self, key: Key) -> bool:
        """Say whether a proposal was decided, or would only undo a decision, and so is not to be made again."""
        if key in self.decisions.rows or key.head in self.merged or key.tail in self.merged:
            return True
        if key.action == MERGE:
            return Key(MERGE, key.tail, "", key.head) in self.decisions.rows or key.head in self.duplicates
        if key.action == REMOVE:
            return self.decisions.of(key._replace(action=ADD)) == ACCEPT
        return Edge(*key[1:]) in self.decided

    def without(self, obstacles: Mapping[Change, str]) -> "Outcome":
        """Leave some of the changes out, each for a reason, and with them all that cannot be made alone."""
        rest = _make(self.before, self.decisions, self.changes, obstacles)
        return dataclasses.replace(rest, left_out=self.left_out | rest.left_out, needless=self.needless)

    def record(self, id_: str) -> TextRecord:
        """Give the text of an old or a requested term."""
        return _record(self.before, self.decisions, id_)

    def describe(self, change: Change) -> str:
        """Put a change into words."""
        if change.action == CREATE:
            return f"the new term {self.record(change.edge.head).label}"
        if change.action == MERGE:
            return f"the merge of {self.record(change.edge.head).label} into {self.record(change.edge.tail).label}"
        words = _in_words(self.before, self.decisions, change.edge)
        return f"the removal of {words}" if change.action == REMOVE else words

    def notes(self) -> list[str]:
        """Say in which ways the graph is not as the accepted rows ask, and what else a curator should look at."""
        note = self.decisions.note
        notes = [note(x.row, f"left out {self.describe(x)}: {reason}") for x, reason in self.left_out.items()]
        for change in self.made(CREATE):
            if change.edge.head in self.decisions.disputed:
                problem = "the rows about it have different names or definitions, and the first counts"
                notes.append(note(change.row, f"check {self.describe(change)}: {problem}."))
        for change in self.made(REMOVE):
            child = self.before.child(change.edge) if change.row.may_orphan else None
            if child and not self.after.has_parent[self.after.entities.positions[self.merged.get(child, child)]]:
                notes.append(note(change.row, f"{self.describe(change)} leaves that term without a parent."))
        return [*self.decisions.notes, *notes]


def apply_decisions(graph: TermGraph, decisions: Decisions) -> Outcome:
    """Work out what decisions in a graph's present ids do to it. The result depends on nothing else."""
    return _make(graph, decisions, list(_changes(graph, decisions)), {})


def can_merge(graph: TermGraph, row: Proposal) -> bool:
    """Say whether a merge of two of a graph's terms would close no cycle, and leave no term without a parent."""
    return not Draft(graph, [Change(MERGE, row.edge, row)]).make()


def _changes(graph: TermGraph, decisions: Decisions) -> Iterator[Change]:
    """Break the accepted rows into changes, in the table's order."""
    seen = {row.head for row in decisions.accepted if row.action == MERGE}
    is_redundant = _Redundancy(graph, decisions)
    for row in decisions.accepted:
        for record in row.new_terms:
            if record.id not in seen and record.id not in graph.entities.positions:
                seen.add(record.id)
                yield Change(CREATE, Edge(record.id, "", record.id), row)
        yield Change(row.action, row.edge, row, is_redundant=row.action == REMOVE and row.finding == REDUNDANT)
        for edge in row.replaces:
            if decisions.of(Key(REMOVE, *edge)) != REJECT:
                yield Change(REMOVE, edge, row, is_redundant=is_redundant(row, edge))


class _Redundancy:
    """Tells the edges that a row replaces because they follow from it from those that it replaces as wrong."""

    def __init__(self, graph: TermGraph, decisions: Decisions) -> None:
        self._graph, self._decisions = graph, decisions

    def __call__(self, row: Proposal, edge: Edge) -> bool:
        if row.action != ADD:
            return row.finding == REDUNDANT
        if row.finding == ALTERNATIVE and {edge.head, edge.tail} == {row.replaces[0].head, row.replaces[0].tail}:
            return False
        if row.has_proposed(_in_words(self._graph, self._decisions, edge)):
            return True  # we propose that only with a proof
        # Someone typed it. It is redundant if it follows while all is added and nothing is removed.
        graph, prover = self._with_additions
        return any(
            prover.other_proof((head, relation, tail)) for head, relation, tail in graph.triples([edge]).tolist()
        )

    @cached_property
    def _with_additions(self) -> tuple[TermGraph, Prover]:
        graph, decisions = self._graph, self._decisions
        new_terms = TextTable(x for x in decisions.new_terms if x.id not in graph.entities.positions)
        graph, prover = dataclasses.replace(graph, entities=graph.entities + new_terms), Prover(graph.logic)
        additions = (row.edge for row in decisions if (row.action, row.decision) == (ADD, ACCEPT))
        for head, relation, tail in graph.triples(additions).tolist():
            prover.add((head, relation, tail))
        return graph, prover


def _make(
    graph: TermGraph, decisions: Decisions, changes: Sequence[Change], obstacles: Mapping[Change, str]
) -> Outcome:
    """Leave changes out until the others do no harm."""
    left_out = dict(obstacles)
    while True:
        failed_rows = {change.row.key for change in left_out if change.action == ADD}
        for change in changes:
            if change.action == REMOVE and change.row.key in failed_rows:
                left_out.setdefault(change, "the edge that replaces it is left out.")
        rest = [change for change in changes if change not in left_out]
        draft = Draft(graph, rest)
        faults = draft.make()
        if not faults:
            break
        left_out |= faults
    left_out |= draft.remove_redundant()

    made, needless = [], []
    for change in (change for change in rest if change not in left_out):
        edges = _effective_edges(draft, change)
        made += [dataclasses.replace(change, edge=edge) for edge in edges]
        is_main = change.edge == change.row.edge
        if not edges and is_main and (draft.had(draft.moved(change.edge)) or not draft.targets(change.edge)):
            needless.append(change)
    left_out = {change: left_out[change] for change in changes if change in left_out}
    return Outcome(graph, decisions, made, left_out, needless, draft.added(), draft.removed())


def _effective_edges(draft: Draft, change: Change) -> list[Edge]:
    """Restate a change so that it means the same without the merges. One that has no effect has no edge."""
    moved = draft.moved(change.edge)
    if change.action == ADD:
        return [moved] if draft.has(moved) and not draft.had(moved) else []
    if change.action == REMOVE:
        return list(filter(draft.had, draft.targets(moved if change.is_redundant else change.edge)))
    return [change.edge._replace(tail=moved.tail)]


def _record(graph: TermGraph, decisions: Decisions, id_: str) -> TextRecord:
    if id_ in graph.entities.positions:
        return graph.entities[graph.entities.positions[id_]]
    return decisions.texts.get(id_, TextRecord(id_))


def _in_words(graph: TermGraph, decisions: Decisions, edge: Edge) -> str:
    relation = graph.relations[graph.relations.positions[edge.relation]]
    return edge_in_words(_record(graph, decisions, edge.head), relation, _record(graph, decisions, edge.tail))
