"""Finding a table's header, and what its columns mean."""

import re
from collections.abc import Mapping, Sequence

from pykeen_ate.datasets.readers.rows import Row, Table
from pykeen_ate.errors import InputError

__all__ = ["MAX_TITLE_ROWS", "find_columns", "rows_below", "skip_title"]

#: A header must be among a table's first so many rows.
MAX_TITLE_ROWS = 30


def find_columns(header: Sequence[str], names: Mapping[str, str]) -> dict[str, int]:
    """Give the position of each field that the header names. Of a field's spaced names, an earlier one wins."""
    keys = [re.sub(r"[\W_]+", "", cell).casefold() for cell in header]
    found = {field: [keys.index(name) for name in known.split() if name in keys] for field, known in names.items()}
    return {field: positions[0] for field, positions in found.items() if positions}


def skip_title(table: Table, count: int, notes: list[str]) -> list[Row]:
    """Give the rows after the first ``count``, which are a title."""
    if count:
        notes.append(f"{table.name}: skipped a title of {count} line(s), starting {table.rows[0].cells[0][:40]!r}")
    return table.rows[count:]


def rows_below(
    table: Table, header: Sequence[str], columns: Mapping[str, int], rows: Sequence[Row], notes: list[str]
) -> list[Row]:
    """Check the rows against their header, and drop the header's repeats, which joining files leaves behind."""
    header = list(header)
    folded = [cell.casefold() for cell in header]
    for position in columns.values():
        if folded.count(folded[position]) > 1:
            raise InputError(f"{table.name}: two columns are named {header[position]!r}. Rename or remove one.")
    if unused := [cell for position, cell in enumerate(header) if cell and position not in columns.values()]:
        notes.append(f"{table.name}: did not use the column(s) {', '.join(map(repr, unused))}")
    for row in rows:
        if len(row.cells) > len(header):
            raise table.error(
                row, f"{len(row.cells)} cells, but the header has {len(header)}. Quote cells that hold the separator."
            )
    return [row for row in rows if row.cells != header]
