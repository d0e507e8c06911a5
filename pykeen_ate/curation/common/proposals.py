"""The one table of proposals, which ``suggest``, ``read``, ``place`` and ``audit`` give and ``review`` takes.

Besides the columns that a curator reads, it has these:

- ``replaces`` and ``replaces_names`` list edges as ``a is_a b | a is_a c``. An id with a space is in double quotes.
- ``request`` is a requested term's id, and ``new`` says which ends the graph does not have yet.
- ``head_definition``, ``head_synonyms`` and the same for ``tail`` hold a new term's text. Bars separate synonyms, and a
  bar within one follows a backslash.
- ``checksums`` tells our text from a curator's corrections. If two corrections differ, the first counts.
- ``head_mention`` and ``tail_mention`` are the words of a document's sentence that stand for each end.
"""

import csv
import dataclasses
import io
import math
import re
import unicodedata
import zlib
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple, Self

import pandas as pd

from pykeen_ate.curation.common.tables import printable
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord

__all__ = [
    "ACCEPT",
    "ADD",
    "ALTERNATIVE",
    "CHOSEN",
    "MERGE",
    "PROPOSAL_COLUMNS",
    "REDUNDANT",
    "REJECT",
    "REMOVE",
    "TEXT_FIELDS",
    "Edge",
    "Key",
    "Proposal",
    "edge_in_words",
    "proposal_table",
    "table_proposals",
]

ADD, REMOVE, MERGE = "add", "remove", "merge"
ACCEPT, REJECT = "accept", "reject"
#: The finding of an edge that is true, and may go because it follows from others.
REDUNDANT = "redundant"
#: The findings of rows that a curator chose in place of a removal, and in place of any other proposal. The first edge
#: that an alternative replaces is the wrong one.
ALTERNATIVE, CHOSEN = "alternative", "chosen instead"
ENDS = ("head", "tail")
#: The fields of a new term's record that a row carries, each with the ending of its column's name.
TEXT_FIELDS = {"name": "name", "description": "definition", "aliases": "synonyms"}
_BAR = "|"
_UNESCAPED_BAR = re.compile(r"(?<!\\)\|")


class Edge(NamedTuple):
    """A triple, by the ids of the user's files."""

    head: str
    relation: str
    tail: str


class Key(NamedTuple):
    """What makes two rows the same proposal. A merge has no relation."""

    action: str
    head: str
    relation: str
    tail: str


@dataclasses.dataclass(frozen=True)
class Proposal:
    """One row. Its fields are the table's columns, in order, and it is all that is needed to make the change."""

    #: ``add`` or ``remove`` for an edge, and ``merge`` where the head duplicates the tail.
    action: str
    head: str
    relation: str
    tail: str
    #: That the proposal is right.
    probability: float = math.nan
    head_name: str = ""
    relation_name: str = ""
    tail_name: str = ""
    evidence: str = ""
    #: The edges that accepting it makes redundant or wrong, and so removes.
    replaces: tuple[Edge, ...] = ()
    #: The id of the requested term that the row is an answer to.
    request: str = ""
    #: Empty, ``accept`` or ``reject``.
    decision: str = ""
    #: What kind of proposal it is, in a word or two, such as ``parent`` or ``redundant``.
    finding: str = ""
    #: :attr:`replaces` in words.
    replaces_names: str = ""
    #: Which of ``"head"`` and ``"tail"`` the graph does not have yet. Only those carry a definition and synonyms.
    new: tuple[str, ...] = ()
    head_definition: str = ""
    head_synonyms: tuple[str, ...] = ()
    tail_definition: str = ""
    tail_synonyms: tuple[str, ...] = ()
    #: Whether a removal counts even if it takes a term's last parent. Otherwise it waits for another parent.
    may_orphan: bool = False
    #: One for each text of a new term as we wrote it. A text without its checksum has been corrected by hand.
    checksums: tuple[str, ...] = ()
    #: If the evidence is a document's sentence: the words in it that stand for the head, and for the tail.
    head_mention: str = ""
    tail_mention: str = ""

    @classmethod
    def of(
        cls,
        action: str,
        head: TextRecord,
        relation: TextRecord | None,
        tail: TextRecord,
        *,
        replaces: Iterable[tuple[TextRecord, TextRecord, TextRecord]] = (),
        new_ids: Container[str] = (),
        **fields: Any,
    ) -> Self:
        """Make a row from records.

        :param relation: ``None`` for a merge
        :param new_ids: the ids of the terms that the graph does not have yet, whose text the row has to carry
        :param fields: ``probability``, ``evidence``, ``request`` and ``finding``
        """
        new = {end: record for end, record in zip(ENDS, (head, tail), strict=True) if record.id in new_ids}
        relation = relation or TextRecord("")
        fields |= {"head_name": head.label, "relation_name": relation.label, "tail_name": tail.label}
        row = cls(action, head.id, relation.id, tail.id, new=tuple(new), **fields)
        return row.with_texts({record.id: record for record in new.values()}).replacing(replaces)

    def replacing(self, edges: Iterable[tuple[TextRecord, TextRecord, TextRecord]]) -> Self:
        """Give the row with other edges to replace."""
        edges = list(edges)
        return dataclasses.replace(
            self,
            replaces=tuple(Edge(*(record.id for record in edge)) for edge in edges),
            replaces_names=f" {_BAR} ".join(edge_in_words(*edge) for edge in edges),
        )

    def has_proposed(self, replaced: str) -> bool:
        """Say whether we put a replaced edge, given in words, into this row. One that was typed has no words here."""
        return bool(self.finding) and f" {_BAR} {replaced} {_BAR} " in f" {_BAR} {self.replaces_names} {_BAR} "

    def with_texts(self, records: Mapping[str, TextRecord]) -> Self:
        """Give the row with other text for those of its new terms whose id is among the records."""
        fields: dict[str, Any] = {}
        checksums = list(self.checksums)
        for end in self._new_ends:
            if record := records.get(getattr(self, end)):
                record = dataclasses.replace(record, name=record.label)
                fields |= {f"{end}_{ending}": getattr(record, field) for field, ending in TEXT_FIELDS.items()}
                checksums += [_checksum(record, field) for field in TEXT_FIELDS]
        return dataclasses.replace(self, **fields, checksums=tuple(dict.fromkeys(checksums))) if fields else self

    def corrects(self, record: TextRecord, field: str) -> bool:
        """Say whether one of :data:`TEXT_FIELDS`, in one of :attr:`new_terms`, was edited since we wrote the row."""
        return bool(self.checksums) and _checksum(record, field) not in self.checksums

    @property
    def key(self) -> Key:
        """The row's identity."""
        return Key(self.action, self.head, "" if self.action == MERGE else self.relation, self.tail)

    @property
    def edge(self) -> Edge:
        """The edge to add or remove."""
        return Edge(self.head, self.relation, self.tail)

    @property
    def in_words(self) -> str:
        """The change, as in ``add cat is a mammal``."""
        relation = "into" if self.action == MERGE else self.relation_name or self.relation
        return f"{self.action} {self.head_name or self.head} {relation} {self.tail_name or self.tail}"

    @property
    def _new_ends(self) -> list[str]:
        return [end for end in ENDS if end in self.new or getattr(self, end) == self.request]

    @property
    def new_terms(self) -> list[TextRecord]:
        """The text of those ends that the graph does not have yet."""
        return [
            TextRecord(getattr(self, end), *(getattr(self, f"{end}_{ending}") for ending in TEXT_FIELDS.values()))
            for end in self._new_ends
        ]

    def to_cells(self) -> dict[str, Any]:
        """Give the row as a table holds it: the probability as a number, and all else as text."""
        return vars(self) | {
            "probability": float(self.probability),
            "replaces": _format_edges(self.replaces),
            "new": " ".join(self.new),
            "head_synonyms": _format_synonyms(self.head_synonyms),
            "tail_synonyms": _format_synonyms(self.tail_synonyms),
            "may_orphan": "yes" if self.may_orphan else "",
            "checksums": " ".join(self.checksums),
        }

    @classmethod
    def from_cells(cls, cells: Mapping[str, Any]) -> Self:
        """Undo :meth:`to_cells`. Other columns are ignored, and all but the first four may be missing."""
        fields = {name: cells[name] for name in PROPOSAL_COLUMNS if name in cells}
        fields["replaces"] = _parse_edges(cells.get("replaces", ""))
        fields["new"] = tuple(end for end in ENDS if end in cells.get("new", "").casefold().split())
        for name in ("head_synonyms", "tail_synonyms"):
            fields[name] = _parse_synonyms(cells.get(name, ""))
        fields["may_orphan"] = cells.get("may_orphan", "").casefold() in {"yes", "y", "true"}
        fields["checksums"] = tuple(cells.get("checksums", "").split())
        return cls(**fields)


PROPOSAL_COLUMNS = [field.name for field in dataclasses.fields(Proposal)]


def proposal_table(proposals: Iterable[Proposal]) -> pd.DataFrame:
    """Tabulate proposals, in their order. A table without rows has the same columns and types."""
    table = pd.DataFrame([proposal.to_cells() for proposal in proposals], columns=PROPOSAL_COLUMNS)
    return table.astype({name: float if name == "probability" else str for name in PROPOSAL_COLUMNS})


def table_proposals(table: pd.DataFrame) -> list[Proposal]:
    """Undo :func:`proposal_table`. For a table that people have edited, use ``read_decisions``."""
    return [Proposal.from_cells(row) for row in table.to_dict("records")]


def edge_in_words(head: TextRecord, relation: TextRecord, tail: TextRecord) -> str:
    """Write an edge as in ``cat -[is a]-> mammal``."""
    return f"{head.label} -[{relation.label}]-> {tail.label}"


def _checksum(record: TextRecord, field: str) -> str:
    """Hash one field, leaving aside the spacing and the spelling of accents, which a table does not keep."""
    value = getattr(record, field)
    text = unicodedata.normalize("NFC", printable(value if isinstance(value, str) else f" {_BAR} ".join(value)))
    return f"{zlib.crc32(' '.join([field, *text.split()]).encode()):08x}"


def _format_synonyms(synonyms: Iterable[str]) -> str:
    escaped = (synonym.replace(_BAR, "\\" + _BAR) for synonym in synonyms)
    # A space keeps a backslash at the end from escaping the separator.
    return _BAR.join(f"{synonym} " if synonym.endswith("\\") else synonym for synonym in escaped)


def _parse_synonyms(cell: str) -> tuple[str, ...]:
    return tuple(part.strip().replace("\\" + _BAR, _BAR) for part in _UNESCAPED_BAR.split(cell) if part.strip())


def _format_edges(edges: Iterable[Edge]) -> str:
    """Write ``a is_a b | c is_a d``, with double quotes around an id that has a space or a quote."""
    words = [word for edge in edges for word in (_BAR, *edge)][1:]
    if not words:
        return ""
    text = io.StringIO()
    csv.writer(text, delimiter=" ").writerow(words)
    return text.getvalue().rstrip()


def _parse_edges(cell: str) -> tuple[Edge, ...]:
    if not cell.strip():
        return ()
    rows = csv.reader(io.StringIO(cell.strip(), newline=""), delimiter=" ", skipinitialspace=True)
    words = [word for row in rows for word in row if word]
    step = len(Edge._fields) + 1
    if (len(words) + 1) % step or set(words[step - 1 :: step]) - {_BAR}:
        raise InputError(
            f"'replaces' holds {cell!r}. Write edges as in: a is_a b | c is_a d, and quote an id that has a space."
        )
    return tuple(Edge(*words[start : start + step - 1]) for start in range(0, len(words), step))
