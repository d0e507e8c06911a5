"""Reading decisions, and writing them into a file that people and other processes also edit.

A decision is added, under a lock, to the file as it is at that moment, and the file is replaced in one step. Its title,
separator, columns and other rows are kept. Nothing is written to a file that cannot be read.
"""

import codecs
import contextlib
import csv
import dataclasses
import io
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import filelock
import more_itertools

from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import Key, Proposal
from pykeen_ate.curation.decisions.journal import Journal
from pykeen_ate.curation.decisions.sheet import DecisionSheet, read_sheets, to_text_cells
from pykeen_ate.curation.decisions.table import Decisions
from pykeen_ate.datasets.readers import TableSource
from pykeen_ate.errors import InputError
from pykeen_ate.storage import atomic_file
from pykeen_ate.tables.files import decode
from pykeen_ate.tables.rows import Table
from pykeen_ate.text.table import TextRecord

__all__ = ["DecisionFile", "DecisionSource", "DecisionSources", "read_decisions"]

logger = logging.getLogger(__name__)

DecisionSource: TypeAlias = TableSource | Decisions
DecisionSources: TypeAlias = DecisionSource | Sequence[DecisionSource]
#: What finds a run's entities, and what finds its relations.
_RunNames: TypeAlias = tuple[Names, Names]

_DEFAULT_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", "": "\t"}
_SEPARATORS = "\t,;|"
_LOCK_SECONDS, _ATTEMPTS = 10, 5
#: The cells that say what a decision does. In a row that is there already, the others stay as people have left them.
_DECIDING_COLUMNS = ("decision", "finding", "replaces", "replaces_names", "may_orphan", "request", "new")


def read_decisions(sources: DecisionSources | None, names: _RunNames | None = None) -> Decisions:
    """Read one table of proposals or several, each a file or a DataFrame.

    :param names: to restate the rows in a run's present ids
    :raises InputError: with the file and line, for an unknown decision, for rows that contradict each other, and for
        a decision that an old copy of the file has put back
    """
    if isinstance(sources, str) or not isinstance(sources, Sequence):
        sources = [] if sources is None else [sources]
    parts = [_read_parts(source) for source in sources]
    decisions = _joined([part for own in parts for part in own])
    decisions = decisions.resolved(*names) if names else decisions
    for source, own in zip(sources, parts, strict=True):
        if isinstance(source, str | os.PathLike) and (journal := Journal(Path(source))).path.exists():
            decisions.notes += _check_journal(journal, decisions.restate_all(own[0]))
    return decisions


def _joined(parts: Sequence[Decisions]) -> Decisions:
    if len(parts) == 1:
        return parts[0]
    table = {f"{place} of {part.source}": row for part in parts for place, row in part.table.items()}
    return Decisions(table, notes=[note for part in parts for note in part.notes])


def _read_parts(source: DecisionSource) -> list[Decisions]:
    if isinstance(source, Decisions):
        return [source]
    return [Decisions(sheet.proposals, sheet.table.name) for sheet in read_sheets(source)]


def _check_journal(journal: Journal, decisions: Decisions) -> list[str]:
    """Refuse decisions that the page has superseded, and tell of those that it made and the file lacks."""
    lost = journal.lost(decisions)
    way_out = f"Open the review page to choose, or delete {journal.path} to take the file as it is."
    for row in lost:
        if old := decisions.of(row.key):
            later = f"{row.decision}ed it" if row.decision else "undid that"
            problem = f"this row says {old}, but you {later} on the review page. Was an old copy of the file saved?"
            raise InputError(decisions.note(row, f"{problem} {way_out}"))
    if not lost:
        return []
    return [decisions.note(None, f"{len(lost):,} decision(s) made on the review page are no longer in it. {way_out}")]


class _ChangedMeanwhileError(OSError):
    """An editor, which knows nothing of our lock, saved the file while we were writing its next version."""


class _Version(NamedTuple):
    """The file's bytes at one time, and what they say."""

    data: bytes
    sheet: DecisionSheet
    decisions: Decisions


class DecisionFile:
    """A TSV or CSV file of decisions, which need not exist yet.

    Each change locks the file, reads it again, and replaces it in one step that is on disk when the call returns. The
    title, the separator, and people's own columns and rows stay.

    :param names: to read the rows in a run's present ids, so that a row typed by names is the same as one by ids
    """

    def __init__(self, path: str | os.PathLike[str], names: _RunNames | None = None) -> None:
        self.path, self._names = Path(path).expanduser().resolve(), names
        if self.path.suffix.lower() not in _DEFAULT_SEPARATORS or self.path.is_dir():
            raise InputError(f"Decisions are written as plain text, so {path} must be a .tsv or .csv file.")
        self._journal = Journal(self.path)
        self._version: _Version | None = None

    def read(self) -> Decisions:
        """Give the file's present decisions. As long as it does not change, they are the same object."""
        return self._present().decisions

    def change(self, changes: Callable[[Decisions], Sequence[Proposal]]) -> Sequence[Proposal]:
        """Write the rows that a function makes of the present decisions, which cannot change meanwhile, and give them.

        A row with an empty decision clears the one in the file. Either all rows are written, or none.

        :raises InputError: if a row contradicts another decision
        :raises OSError: if the file cannot be written
        """
        with self._locked():
            before, rows = self._update(changes, {})
            latest = self._journal.latest(before)
            earlier = ({before.of(x.key), *(latest[x.key].superseded if x.key in latest else ())} for x in rows)
            self._remember((row, old - {"", row.decision}) for row, old in zip(rows, earlier, strict=True))
        return rows

    def retype(self, record: TextRecord) -> None:
        """Write a new term's text into every row that names the term."""
        with self._locked():
            self._update(lambda _: [], {record.id: record})

    def revisions(self) -> dict[Key, int]:
        """Give for each row that was written here a number that changes whenever it is written again."""
        return {key: entry.number for key, entry in self._journal.latest(self.read()).items()}

    def lost(self) -> list[Proposal]:
        """List the rows that were written here, and that the file has lost or has in an older state.

        Someone saved an old copy, or changed them on purpose. Either write them again, or :meth:`forget` them.
        """
        if not self._journal.lost(self.read()):
            return []
        with self._locked():  # another process may be between writing the file and the journal
            return self._journal.lost(self.read())

    def forget(self, rows: Iterable[Proposal]) -> None:
        """Take the file's word for some of the :meth:`lost` rows."""
        with self._locked():
            self._remember((dataclasses.replace(row, decision=self.read().of(row.key)), set()) for row in rows)

    def checked(self) -> Decisions:
        """Read the decisions as a command does, which refuses an old copy's and tells of lost ones."""
        lost = self.lost()
        return read_decisions(self.path, self._names) if lost and self._bytes() else self.read()

    def _remember(self, rows: Iterable[tuple[Proposal, set[str]]]) -> None:
        try:
            self._journal.append(rows)
        except OSError as error:
            logger.warning("The decision is saved, but not its spare copy in %s: %s", self._journal.path, error)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=_LOCK_SECONDS):
            yield

    def _bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _present(self) -> _Version:
        data = self._bytes()
        while self._version is None or self._version.data != data:
            version = self._parse(self.path, data)
            data = self._bytes()  # an editor may have saved meanwhile
            if data == version.data:
                self._version = version
        return self._version

    def _parse(self, path: Path, data: bytes) -> _Version:
        name = str(self.path)
        sheet = read_sheets(path)[0] if data else DecisionSheet.find(Table(name, []))
        sheet = dataclasses.replace(sheet, table=dataclasses.replace(sheet.table, name=name))
        return _Version(data, sheet, read_decisions(Decisions(sheet.proposals, name), self._names))

    def _update(
        self, changes: Callable[[Decisions], Sequence[Proposal]], texts: Mapping[str, TextRecord]
    ) -> tuple[Decisions, Sequence[Proposal]]:
        """Write rows and texts, and give the decisions from before and the rows."""
        for _ in range(_ATTEMPTS):
            version = self._present()
            rows = changes(version.decisions)
            edits, additions = _edits(version.decisions, rows, texts)
            with contextlib.suppress(_ChangedMeanwhileError):
                if edits or additions:
                    self._write(version, version.sheet.edited(edits, additions))
                return version.decisions, rows
        raise OSError(f"Another program keeps changing {self.path}.")

    def _write(self, old: _Version, rows: list[list[str]]) -> None:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise PermissionError(f"{self.path} is read-only.")
        text = io.StringIO()
        line_end = "\r\n" if b"\r\n" in old.data.replace(b"\0", b"") else "\n"
        csv.writer(text, delimiter=self._separator(old), lineterminator=line_end).writerows(rows)
        has_mark = old.data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        data = text.getvalue().encode("utf-8-sig" if has_mark else "utf-8")
        with atomic_file(self.path) as draft:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            # A file that could not be read again, or that contradicts itself, never takes the old one's place.
            new = self._parse(draft, data)
            if len(new.sheet.rows) != len(rows) - len(old.sheet.title) - 1:
                raise InputError(f"{self.path} would not read back as it was written. Look for stray quotes in it.")
            if self.path.exists():
                shutil.copymode(self.path, draft)
            if self._bytes() != old.data:
                raise _ChangedMeanwhileError
        _sync_folder(self.path.parent)
        self._version = new

    def _separator(self, version: _Version) -> str:
        """Give the separator of the file's header."""
        lines = io.StringIO(decode(self.path), newline=None) if version.sheet.table.rows else ()
        header = more_itertools.nth(lines, version.sheet.header.line - 1, "")
        default = _DEFAULT_SEPARATORS[self.path.suffix.lower()]
        return max(default + _SEPARATORS, key=header.count)


def _edits(
    decisions: Decisions, rows: Sequence[Proposal], texts: Mapping[str, TextRecord]
) -> tuple[dict[str, dict[str, str]], list[dict[str, str]]]:
    """Give the cells to change in the file's rows, by place, and the cells of the rows to add.

    All rows about a new term get the same text: that of ``texts``, or else the file's, or else that of the new rows.
    """
    named = {record.id: decisions.texts.get(record.id, record) for row in rows for record in row.new_terms}
    # Two texts that someone has typed for one term both stay, until the term is retyped.
    shared = {id_: record for id_, record in named.items() if id_ not in decisions.disputed} | dict(texts)
    written = {row.key: row for row in rows}
    edits = {}
    for place, old in decisions.table.items():
        new = old
        if (row := written.get(old.key)) is not None:
            columns = _DECIDING_COLUMNS if row.decision else ("decision",)
            new = dataclasses.replace(old, **{name: getattr(row, name) for name in columns})
        if (new := new.with_texts(shared)) is not old:
            before, after = to_text_cells(old), to_text_cells(new)
            edits[place] = {name: cell for name, cell in after.items() if cell != before[name]}
    listed = {row.key for row in decisions.table.values()}
    additions = [to_text_cells(row.with_texts(named)) for row in rows if row.decision and row.key not in listed]
    return edits, additions


def _sync_folder(folder: Path) -> None:
    """Put a renaming on disk. Windows and some network drives cannot, and the file is whole either way."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
