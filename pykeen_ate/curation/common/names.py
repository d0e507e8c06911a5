"""From what a user types to an entity or a relation."""

import collections
import difflib
import unicodedata
from collections.abc import Mapping
from functools import cached_property

from pykeen_ate.datasets.readers.ontology import shorten
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextTable

__all__ = ["Names", "fold"]

_MAX_LISTED = 8


def fold(text: str) -> str:
    """Drop the differences that do not matter in a name: case, spacing and the kind of apostrophe."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())


class Names:
    """Finds a record by its exact id, or else, whatever the case and spacing, by its name or an alias.

    :param kind: what the records are, for messages
    :param schema: its alternative and replaced entity ids stand for the present ones
    :param merged: from an id that was merged away to the one that remains, which is then found in its place
    """

    def __init__(
        self, table: TextTable, kind: str, schema: Schema | None = None, *, merged: Mapping[str, str] | None = None
    ) -> None:
        self.table, self.kind, self.schema, self._merged = table, kind, schema or Schema(), merged or {}

    def _present(self, id_: str) -> int | None:
        """Give the position that an id stands for today."""
        id_ = id_ if id_ in self.table.positions else self.schema.entity_ids.get(id_, id_)
        return self.table.positions.get(self._merged.get(id_, id_))

    @cached_property
    def _matches(self) -> dict[str, list[int]]:
        labels, aliases = collections.defaultdict(list), collections.defaultdict(list)
        for record in self.table:
            position = self._present(record.id)
            labels[fold(record.label)].append(position)
            for alias in record.aliases:
                aliases[fold(alias)].append(position)
        return {name: [x for x in dict.fromkeys(own) if x is not None] for name, own in {**aliases, **labels}.items()}

    def matches(self, query: str) -> list[int]:
        """List the positions of the records that an id or a name may stand for."""
        # An exported table has an apostrophe before a text that a spreadsheet would take for a formula.
        unmarked = query.removeprefix("'")
        for id_ in (query, unmarked, shorten(query), unicodedata.normalize("NFC", unmarked.strip())):
            if (position := self._present(id_)) is not None:
                return [position]
        return self._matches.get(fold(query)) or self._matches.get(fold(unmarked), [])

    def find(self, query: str) -> int:
        """Give the record's position.

        :raises InputError: listing the matches of an ambiguous name, or what is near an unknown one
        """
        query = str(query)
        matches = self.matches(query)
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = self._list(matches)
            raise InputError(f"The {self.kind} {query!r} is ambiguous. Give one of these ids: {listed}.")
        if shorten(query) in self.schema.obsolete:
            raise InputError(f"The {self.kind} {query!r} is obsolete, and no term of the run replaces it.")
        known = {fold(id_): [position] for id_, position in self.table.positions.items()} | self._matches
        near = [position for name in difflib.get_close_matches(fold(query), known) for position in known[name]]
        if near:
            raise InputError(f"There is no {self.kind} {query!r}. Did you mean {self._list([*dict.fromkeys(near)])}?")
        examples = self._list([*range(len(self.table))], _MAX_LISTED if len(self.table) <= _MAX_LISTED else 3)
        raise InputError(f"There is no {self.kind} {query!r}. The run has {examples}.")

    def _list(self, positions: list[int], limit: int = _MAX_LISTED) -> str:
        items = []
        for record in map(self.table.__getitem__, positions[:limit]):
            passage = " ".join(record.passage.split())
            passage = passage if len(passage) <= 60 else passage[:57] + "..."
            items.append(repr(record.id) if passage == record.id else f"{record.id!r} ({passage})")
        more = f"; and {len(positions) - limit:,} more" if len(positions) > limit else ""
        return "; ".join(items) + more
