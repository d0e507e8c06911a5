"""What the writers of all formats share: the ids of new terms, and the list of what a file lacks."""

import itertools
import re
from collections.abc import Callable

from pykeen_ate.curation.common.identifiers import is_prefixed, is_provisional
from pykeen_ate.curation.common.proposals import ADD, Edge
from pykeen_ate.curation.decisions import Outcome
from pykeen_ate.curation.decisions.draft import Change
from pykeen_ate.datasets.readers.ontology import IS_A
from pykeen_ate.errors import InputError

__all__ = ["InexpressibleError", "Patch"]


class InexpressibleError(Exception):
    """A format has no way to say something. The message is the reason."""


class Patch:
    """An outcome on its way into one file.

    :param first_id: such as ``PATO:0100000``; new terms that came without an id are numbered from it
    """

    def __init__(self, outcome: Outcome, first_id: str | None = None) -> None:
        #: After :meth:`restrict`, exactly what the file does to the graph.
        self.outcome = outcome
        self.schema = outcome.before.schema
        # All formats number the same terms, whichever of them they leave out.
        self._numbered = _number_new_terms(outcome, first_id) if first_id is not None else {}
        self._remarks: dict[str, None] = {}

    def restrict(self, check: Callable[[Change], object]) -> Outcome:
        """Leave out each change for which a function raises :class:`InexpressibleError`, and all that depend on it."""
        obstacles = {}
        for change in self.outcome.changes:
            try:
                check(change)
            except InexpressibleError as error:
                obstacles[change] = str(error)
        if obstacles:
            self.outcome = self.outcome.without(obstacles)
        return self.outcome

    def id(self, id_: str) -> str:
        """Give the id that a term has in the file."""
        return self._numbered.get(id_, id_)

    def subclass(self, edge: Edge) -> tuple[str, str] | None:
        """Give the child and the parent of an edge that means ``rdfs:subClassOf``, which ``skos:broader`` does not."""
        if self.schema.syntax:
            return (edge.head, edge.tail) if edge.relation == IS_A else None
        if is_prefixed(edge.relation) and not edge.relation.endswith("subClassOf"):
            return None
        if edge.relation in self.schema.narrower:
            return edge.tail, edge.head
        return (edge.head, edge.tail) if edge.relation in self.schema.broader else None

    def remark(self, message: str) -> None:
        """Tell the user of something that the file holds in another form."""
        self._remarks[self.outcome.decisions.note(None, message)] = None

    def notes(self) -> list[str]:
        """List all that a curator must know before applying the file."""
        outcome, note = self.outcome, self.outcome.decisions.note
        notes = [*outcome.notes(), *self._remarks]
        for change in outcome.needless:
            reason = "has it already, or a merge makes it moot" if change.action == ADD else "does not have it"
            notes.append(note(change.row, f"left out {outcome.describe(change)}: the graph {reason}."))
        names_in_use = {x.name.casefold(): x.id for x in outcome.before.entities} if outcome.new_terms else {}
        for record in outcome.new_terms:
            if other := names_in_use.get(record.label.casefold()):
                problem = f"the new term {record.label} has the name of {other}. Is it in the graph already?"
                notes.append(note(None, problem))
        if ids := [record.id for record in outcome.new_terms if is_provisional(self.id(record.id))]:
            advice = "Replace them before you apply the file, or number them with --first-id (first_id=)."
            notes.append(note(None, f"{len(ids)} new term(s) have a provisional id, such as {ids[0]}. {advice}"))
        if not outcome.decisions.accepted:
            notes.append(note(None, "no row has the decision 'accept', so there is nothing to export."))
        return notes


def _number_new_terms(outcome: Outcome, first_id: str) -> dict[str, str]:
    """Give each provisional id the next one that the ontology has never used."""
    match = re.fullmatch(r"(\S*?)([0-9]{1,18})", first_id)
    if not match:
        raise InputError(f"The first id must end in a number, as PATO:0100000 does, and {first_id!r} does not.")
    graph = outcome.before
    if graph.schema.syntax and not is_prefixed(first_id) and all(is_prefixed(x.id) for x in graph.entities):
        example = graph.entities[len(graph.entities) // 2].id
        raise InputError(f"The first id must have a prefix, as {example} has, and {first_id!r} has none.")
    taken = {*graph.entities.positions, *graph.schema.entity_ids, *graph.schema.obsolete, *outcome.decisions.texts}
    ids = (f"{match[1]}{number:0{len(match[2])}}" for number in itertools.count(int(match[2])))
    provisional = [record.id for record in outcome.new_terms if is_provisional(record.id)]
    return dict(zip(provisional, (id_ for id_ in ids if id_ not in taken), strict=False))
