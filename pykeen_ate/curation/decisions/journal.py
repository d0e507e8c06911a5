"""What the review page has written to a file of decisions, kept beside that file.

An editor that has had the file open for a while saves its old copy over newer decisions. Only a second record can tell.
"""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pykeen_ate.curation.common.proposals import Key, Proposal
from pykeen_ate.curation.decisions.table import Decisions

__all__ = ["Entry", "Journal"]

_FORMAT = 2


class Entry(NamedTuple):
    """The page's last word on one proposal."""

    #: The row as it was written. Its decision is empty after an undo.
    row: Proposal
    #: The row's decisions that the page has undone or written over. An old copy of the file has one of them, or none.
    superseded: tuple[str, ...]
    #: The entry's line in the journal, which tells this decision from a later one on the same row.
    number: int


class Journal:
    """A hidden file with one JSON object on each line, which is only ever appended to."""

    def __init__(self, decisions_path: Path) -> None:
        real_path = decisions_path.expanduser().resolve()
        self.path = real_path.with_name(f".{real_path.name}.journal")
        self._entries: list[Entry] = []
        self._bytes_read = 0

    def append(self, rows: Iterable[tuple[Proposal, Iterable[str]]]) -> None:
        """Record rows, each with the decisions that it supersedes."""
        entries = ({"format": _FORMAT, **row.to_cells(), "superseded": sorted(old)} for row, old in rows)
        # The line break in front ends a line that a killed process left unfinished.
        with self.path.open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{json.dumps(entry)}\n" for entry in entries))

    def latest(self, decisions: Decisions) -> dict[Key, Entry]:
        """Give each proposal's last entry, in the ids of some decisions."""
        self._read_on()
        restated = ((decisions.restate(entry.row), entry) for entry in self._entries)
        return {row.key: entry._replace(row=row) for row, entry in restated if row and row.head != row.tail}

    def lost(self, decisions: Decisions) -> list[Proposal]:
        """List the rows as the page left them, where the file now has no decision or one that the page superseded."""
        return [
            entry.row
            for key, entry in self.latest(decisions).items()
            if decisions.of(key) != entry.row.decision and decisions.of(key) in {"", *entry.superseded}
        ]

    def _read_on(self) -> None:
        size = self.path.stat().st_size if self.path.exists() else 0
        if size < self._bytes_read:  # someone has deleted it
            self._entries, self._bytes_read = [], 0
        if size == self._bytes_read:
            return
        with self.path.open("rb") as file:
            file.seek(self._bytes_read)
            for line in (line for line in file if line.endswith(b"\n")):
                self._bytes_read += len(line)
                with contextlib.suppress(ValueError):  # the line is empty or unfinished
                    cells = json.loads(line)
                    if cells["format"] == _FORMAT:
                        row = Proposal.from_cells(cells)
                        self._entries.append(Entry(row, tuple(cells["superseded"]), len(self._entries) + 1))
