"""Tables for terminals and spreadsheets, in which users' text stays text."""

import re
from typing import TextIO

import pandas as pd

__all__ = ["as_text", "export_table", "format_table", "printable"]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
_MAX_WIDTH = 70


def printable(text: str) -> str:
    """Turn tabs, line breaks and a terminal's control characters into spaces."""
    return _CONTROL.sub(" ", text)


def as_text(cell: object) -> object:
    """Put a cell on one line, and mark text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    cell = printable(cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def export_table(table: pd.DataFrame, file: str | TextIO, *, separator: str = "\t") -> None:
    """Write a table with a header. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Numbers are written as they are, also negative ones and ids such as ``-1``.
    """
    text = {name: table[name].map(as_text) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    table.assign(**text).to_csv(file, sep=separator, index=False, lineterminator="\n")


def format_table(table: pd.DataFrame) -> str:
    """Align a table for a terminal: text to the left and cut short, numbers to the right and rounded."""
    columns = []
    for name, values in table.items():
        cells = [f"{x:.3f}" if isinstance(x, float) else printable(str(x)) for x in (name, *values)]
        cells = [cell if len(cell) <= _MAX_WIDTH else cell[: _MAX_WIDTH - 3] + "..." for cell in cells]
        align = str.rjust if pd.api.types.is_numeric_dtype(values) else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
