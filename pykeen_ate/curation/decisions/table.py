"""The rows of a table of decisions, checked against each other and restated in a run's ids.

A merged id stands for the term that remains. A row about an obsolete term is left out with a warning.
"""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from pykeen_ate.curation.common.identifiers import is_provisional
from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import ACCEPT, ADD, MERGE, REMOVE, TEXT_FIELDS, Edge, Key, Proposal
from pykeen_ate.curation.common.tables import printable
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["Decisions"]


class Decisions:
    """A table's rows. Iterating gives those that were accepted or rejected, each once.

    :param table: each row, decided or not, by its place in the table, such as ``"line 3"``
    :param source: the table's name, for messages
    :param notes: what a curator must know about rows that are not among these
    :raises InputError: for rows that contradict each other
    """

    def __init__(
        self, table: Mapping[str, Proposal] | None = None, source: str = "The decisions", notes: Sequence[str] = ()
    ) -> None:
        self.table, self.source, self.notes = table or {}, source, list(notes)
        #: The decided rows, in the table's order.
        self.rows: dict[Key, Proposal] = {}
        self._places: dict[Key, str] = {}
        self._resolver: _Resolver | None = None
        for place, row in self.table.items():
            if row.decision:
                self._take(place, row)
        self._check_additions()
        self._check_merges()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Proposal]:
        return iter(self.rows.values())

    @cached_property
    def accepted(self) -> list[Proposal]:
        """The accepted rows."""
        return [row for row in self if row.decision == ACCEPT]

    @cached_property
    def undecided(self) -> list[Proposal]:
        """The rows without a decision."""
        return [row for row in self.table.values() if not row.decision]

    def of(self, key: Key) -> str:
        """Give a proposal's decision, which is empty if it has none."""
        return self.rows[key].decision if key in self.rows else ""

    def place(self, row: Proposal) -> str:
        """Say where a decided row stands, as in ``"line 3"``."""
        return self._places[row.key]

    def note(self, row: Proposal | None, message: str) -> str:
        """Start a message with the table's name and the row's place."""
        return printable(f"{self.source}: {message}" if row is None else f"{self.source}, {self.place(row)}: {message}")

    def with_row(self, row: Proposal) -> "Decisions":
        """Give the decisions with one more."""
        return Decisions({**self.table, "this decision": row}, self.source)

    # The text of new terms, which every row about one repeats

    @cached_property
    def _mentions(self) -> dict[str, list[tuple[Proposal, TextRecord]]]:
        mentions = collections.defaultdict(list)
        for row in self.table.values():
            for record in row.new_terms:
                mentions[record.id].append((row, record))
        return mentions

    @cached_property
    def texts(self) -> dict[str, TextRecord]:
        """The text of each new term that an accepted row names, or that someone has typed or corrected in any row."""
        return {
            id_: TextRecord(id_, **{field: _chosen_text(mentions, field) for field in TEXT_FIELDS})
            for id_, mentions in self._mentions.items()
            if any(row.decision == ACCEPT or _is_typed(row, record) for row, record in mentions)
        }

    @cached_property
    def disputed(self) -> set[str]:
        """The ids of those :attr:`texts` for which someone has also typed another name or definition."""
        return {
            id_
            for id_, chosen in self.texts.items()
            for row, record in self._mentions[id_]
            for field in ("name", "description")
            if row.corrects(record, field) or not row.checksums
            if getattr(record, field) not in {"", getattr(chosen, field)}
        }

    @cached_property
    def new_terms(self) -> TextTable:
        """The requested terms that accepted rows name, also those that were merged into another term."""
        ids = dict.fromkeys(record.id for row in self.accepted for record in row.new_terms)
        return TextTable(self.texts[id_] for id_ in ids)

    # A run's ids

    def resolved(self, entities: Names, relations: Names) -> "Decisions":
        """Restate the rows in a run's present ids, where they have names or the ids of an earlier release.

        Rows about obsolete terms are left out, and so are rows about unknown terms unless they are accepted.

        :raises InputError: for an accepted row that names an unknown term or relation
        """
        if self._resolver is not None and self._resolver.entities is entities:
            return self
        resolver = _Resolver(entities, relations, set(self._mentions), self._released(entities.table))
        table, notes = {}, list(self.notes)
        for place, row in self.table.items():
            try:
                present = resolver.row(row, must_be_known=row.decision == ACCEPT)
            except InputError as error:
                raise InputError(f"{self.source}, {place}: {error}") from None
            if present is None and row.decision:
                problem = "it is about a term that is obsolete or not in this run."
                notes.append(printable(f"{self.source}, {place}: left out the decision to {row.in_words}: {problem}"))
            # A later release may have merged the row's two terms, and then nothing is left to do.
            elif present is not None and (present.head != present.tail or row.head == row.tail):
                table[place] = present
        resolved = Decisions(table, self.source, notes)
        resolved._resolver = resolver
        return resolved

    def restate(self, row: Proposal) -> Proposal | None:
        """Give a row from elsewhere in the ids that these rows have, or nothing if it is about a term that is gone."""
        return row if self._resolver is None else self._resolver.row(row, must_be_known=False)

    def restate_all(self, other: "Decisions") -> "Decisions":
        """Give another table, such as one of those that these rows were joined from, in the ids that these have."""
        rows = {place: self.restate(row) for place, row in other.table.items()}
        restated = Decisions({place: row for place, row in rows.items() if row and row.head != row.tail}, other.source)
        restated._resolver = self._resolver
        return restated

    def _released(self, entities: TextTable) -> dict[str, str]:
        """Find the requests that a release has taken in under an id of its own, by their name and definition."""

        def text(record: TextRecord) -> tuple[str, str]:
            return record.name.replace("’", "'"), record.description.replace("’", "'")  # KGCL changes apostrophes

        merged = {row.head for row in self.accepted if row.action == MERGE}
        waiting = {text(x): x.id for x in self.new_terms if is_provisional(x.id) and x.id not in merged}
        pairs = [(waiting[text(x)], x.id) for x in entities if text(x) in waiting] if waiting else []
        return {old: new for old, new in pairs if Key(MERGE, old, "", new) not in self.rows}

    # Contradictions

    def _take(self, place: str, row: Proposal) -> None:
        earlier = self.rows.get(row.key)
        if earlier is None:
            self.rows[row.key], self._places[row.key] = row, place
        elif earlier.decision != row.decision:
            raise self._contradiction(earlier, place, "accept and reject the same proposal")
        elif more := tuple(edge for edge in row.replaces if edge not in earlier.replaces):
            self.rows[row.key] = dataclasses.replace(earlier, replaces=earlier.replaces + more)

    def _check_additions(self) -> None:
        added = {row.edge: row for row in self.accepted if row.action == ADD}
        for edge, row in added.items():
            if self.of(Key(REMOVE, *edge)) == ACCEPT:
                raise self._contradiction(row, self._places[Key(REMOVE, *edge)], "add and remove the same edge")
            for other in row.replaces:
                if other in added and edge in added[other].replaces:
                    raise self._contradiction(row, self.place(added[other]), "replace each other")

    def _check_merges(self) -> None:
        merges: dict[str, Proposal] = {}
        for row in (row for row in self.accepted if row.action == MERGE):
            if row.head in merges:
                raise self._contradiction(merges[row.head], self.place(row), "merge one term into two others")
            kept = row.tail
            while kept in merges:
                kept = merges[kept].tail
            if kept == row.head:
                raise self._contradiction(merges.get(row.tail, row), self.place(row), "merge terms into each other")
            merges[row.head] = row

    def _contradiction(self, row: Proposal, other_place: str, problem: str) -> InputError:
        return InputError(
            f"{self.source}, {self.place(row)} and {other_place}: these rows {problem} ({row.in_words}). "
            "Change or clear one of the two decisions."
        )


@dataclasses.dataclass(frozen=True)
class _Resolver:
    """Turns the names and former ids in rows into present ids."""

    entities: Names
    relations: Names
    #: The ids of the table's new terms, and the id that a release has given each of those that it took in.
    requested: set[str]
    released: Mapping[str, str]

    @cached_property
    def _obsolete(self) -> set[str]:
        return set(self.entities.schema.obsolete)

    def row(self, row: Proposal, *, must_be_known: bool) -> Proposal | None:
        edge = self._edge(row.edge, row, must_be_known)
        if edge is None:
            return None
        replaces = tuple(filter(None, (self._edge(other, row, must_be_known) for other in row.replaces)))
        if (edge, replaces) == (row.edge, row.replaces):
            return row
        return dataclasses.replace(row, **edge._asdict(), replaces=replaces)

    def _edge(self, edge: Edge, row: Proposal, must_be_known: bool) -> Edge | None:
        head, tail = (self._entity(id_, row, must_be_known) for id_ in (edge.head, edge.tail))
        relation = edge.relation and _find(self.relations, edge.relation, must_be_known)
        return None if head is None or relation is None or tail is None else Edge(head, relation, tail)

    def _entity(self, id_: str, row: Proposal, must_be_known: bool) -> str | None:
        known = self.entities.table.positions
        if id_ not in known:
            id_ = self.released.get(id_) or self.entities.schema.entity_ids.get(id_, id_)
        if id_ in known:
            return id_
        if id_ in self._obsolete:
            return None
        if id_ in self.requested or any(id_ == record.id for record in row.new_terms):
            return id_
        return _find(self.entities, id_, must_be_known)


def _find(names: Names, text: str, must_be_known: bool) -> str | None:
    if must_be_known or len(names.matches(text)) == 1:
        return names.table[names.find(text)].id
    return None


def _is_typed(row: Proposal, record: TextRecord) -> bool:
    return not row.checksums or any(row.corrects(record, field) for field in TEXT_FIELDS)


def _chosen_text(mentions: Iterable[tuple[Proposal, TextRecord]], field: str) -> Any:
    """Take a field from the first row that corrects it, or else from the first accepted row that has it."""
    values = [(row, record, getattr(record, field)) for row, record in mentions]
    corrected = [value for row, record, value in values if row.corrects(record, field)]
    accepted = [value for row, _, value in values if row.decision == ACCEPT]
    candidates = corrected or accepted or [value for *_, value in values]
    if field == "aliases":
        return tuple(dict.fromkeys(alias for aliases in candidates for alias in aliases))
    return next(filter(None, candidates), "")
