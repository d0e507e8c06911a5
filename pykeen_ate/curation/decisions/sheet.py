"""The cells of a table of decisions, as a spreadsheet or an editor saved it.

In a workbook, every tab with the column ``decision`` counts. ``yes``, ``y``, ``accepted``, ``no``, ``n`` and
``rejected`` are decisions too. Without the column ``action``, every row adds an edge. Without the column
``may_orphan``, every accepted removal counts.
"""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

from pykeen_ate.curation.common.proposals import (
    ACCEPT,
    ADD,
    MERGE,
    PROPOSAL_COLUMNS,
    REJECT,
    REMOVE,
    Edge,
    Proposal,
)
from pykeen_ate.curation.common.tables import as_text
from pykeen_ate.datasets.readers import TableSource
from pykeen_ate.datasets.readers.columns import find_roles
from pykeen_ate.datasets.readers.sheet import MAX_TITLE_ROWS, Sheet
from pykeen_ate.errors import InputError
from pykeen_ate.tables.formats import read_tables
from pykeen_ate.tables.rows import Row, Table

__all__ = ["DecisionSheet", "read_sheets", "to_text_cells"]

_HEADINGS = {name: name.replace("_", "") for name in PROPOSAL_COLUMNS} | {"decision": "decision decisions"}
_REQUIRED = ("head", "relation", "tail", "decision")
_DECISIONS = {
    "": "",
    **dict.fromkeys((ACCEPT, "accepted", "yes", "y"), ACCEPT),
    **dict.fromkeys((REJECT, "rejected", "no", "n"), REJECT),
}
#: The apostrophe that keeps a spreadsheet from running a text as a formula.
_TEXT_MARK = re.compile(r"^'(?=\s*[-+=@＝＋－＠])")


@dataclasses.dataclass(frozen=True)
class DecisionSheet:
    """A table of proposals, with whatever title and further columns people have given it."""

    table: Table
    #: The rows above the header.
    title: list[Row]
    header: Row
    #: The position of each of our columns that it has.
    columns: Mapping[str, int]
    rows: list[Row]

    @classmethod
    def find(cls, table: Table) -> Self:
        """Find the header and the rows. An empty table has our header and no rows."""
        rows = table.rows if table.header is None else [Row(0, table.header), *table.rows]
        rows = rows or [Row(1, list(PROPOSAL_COLUMNS))]
        found = [find_roles(row.cells, _HEADINGS) for row in rows[:MAX_TITLE_ROWS]]
        start = max(range(len(found)), key=lambda position: sum(name in found[position] for name in _REQUIRED))
        below = [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
        sheet = cls(table, rows[:start], rows[start], {name: at[0] for name, at in found[start].items()}, below)
        if not sheet.missing:
            Sheet(table, rows[start].cells, below, found[start]).settle([], can_choose=False)
        return sheet

    @property
    def missing(self) -> list[str]:
        """The required columns that it lacks."""
        return [name for name in _REQUIRED if name not in self.columns]

    @cached_property
    def proposals(self) -> dict[str, Proposal]:
        """Each row by its place. A row that has no decision and is no proposal is taken for someone's note."""
        if self.missing:
            raise InputError(
                f"{self.table.name} has no column {', '.join(map(repr, self.missing))}. It must be a table from "
                "suggest, place or audit, with its header, and with accept or reject in the column 'decision'."
            )
        proposals = {}
        for row in self.rows:
            cells = {name: _TEXT_MARK.sub("", row.cell(position)) for name, position in self.columns.items()}
            try:
                proposals[self._place(row)] = _parse(cells)
            except InputError as error:
                if cells["decision"]:
                    raise self.table.error(row, str(error)) from None
        return proposals

    def edited(self, edits: Mapping[str, Mapping[str, str]], additions: Sequence[Mapping[str, str]]) -> list[list[str]]:
        """Give all rows as cells, the title and the header included, with some cells changed and some rows added.

        :param edits: the new cells of rows, by the row's place and the column's name
        """
        header, columns = list(self.header.cells), dict(self.columns)
        rows = {self._place(row): dict(enumerate(row.cells)) for row in self.rows}
        body = [*rows.values(), *({} for _ in additions)]
        written = [
            *((rows[place], cells) for place, cells in edits.items()),
            *zip(body[len(rows) :], additions, strict=True),
        ]
        needed = {name for _, cells in written for name, cell in cells.items() if cell}
        actions = [*(self.proposals[place].action for place in edits), *(cells["action"] for cells in additions)]
        if REMOVE in actions:
            needed.add("may_orphan")
        for name in (name for name in PROPOSAL_COLUMNS if name in needed and name not in columns):
            columns[name] = len(header)
            header.append(name)
            # The old rows keep the meaning that they had without the column.
            for place, proposal in self.proposals.items() if name in {"action", "may_orphan"} else ():
                rows[place][columns[name]] = to_text_cells(proposal)[name]
        for row, cells in written:
            row.update({columns[name]: cell for name, cell in cells.items() if name in columns})
        return [*(row.cells for row in self.title), header, *([x.get(n, "") for n in range(len(header))] for x in body)]

    def _place(self, row: Row) -> str:
        return f"{self.table.unit} {row.line}"


def read_sheets(source: TableSource) -> list[DecisionSheet]:
    """Read a source's only table, or each of a workbook's tabs that has the column ``decision``."""
    sheets = [DecisionSheet.find(table) for table in read_tables(source).values()]
    return [sheet for sheet in sheets if sheet.rows and "decision" in sheet.columns] or sheets[:1]


def to_text_cells(proposal: Proposal) -> dict[str, str]:
    """Give a row's cells as a file holds them."""
    probability = "" if math.isnan(proposal.probability) else f"{proposal.probability:.4f}"
    return {name: str(as_text(cell)) for name, cell in (proposal.to_cells() | {"probability": probability}).items()}


def _parse(cells: Mapping[str, str]) -> Proposal:
    action, decision = cells.get("action", ADD).casefold(), _DECISIONS.get(cells["decision"].casefold())
    if decision is None:
        raise InputError(f"the decision {cells['decision']!r} is unknown. Write accept or reject, or leave it empty.")
    if action not in {ADD, REMOVE, MERGE}:
        raise InputError(f"the action {action!r} is unknown. Write add, remove or merge.")
    for name in ("head", "tail") if action == MERGE else Edge._fields:
        if not cells[name]:
            raise InputError(f"the row has a decision and no {name}.")
    if action == MERGE and cells["head"] == cells["tail"]:
        raise InputError("a term cannot be merged into itself.")
    parsed = {
        "action": action,
        "relation": "" if action == MERGE else cells["relation"],
        "decision": decision,
        "probability": _probability(cells.get("probability", "")),
        # Tables were written without this column while every accepted removal counted.
        "may_orphan": cells.get("may_orphan", "yes" if (action, decision) == (REMOVE, ACCEPT) else ""),
    }
    proposal = Proposal.from_cells({**cells, **parsed})
    if action == ADD and proposal.edge in proposal.replaces:
        raise InputError("the row replaces the edge that it adds. Take that out of 'replaces'.")
    return proposal


def _probability(cell: str) -> float:
    """Read 0.85, 0,85 or 85%. No decision depends on it, so anything else is an unknown probability."""
    try:
        value = float(cell.replace(",", ".").removesuffix("%")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return math.nan
    return value if 0 <= value <= 1 else math.nan
