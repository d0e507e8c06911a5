"""Rows of strings that know their line."""

import dataclasses
import datetime
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pykeen_ate.errors import InputError
from pykeen_ate.progress import progress

__all__ = ["Row", "Table", "compose", "tidy", "to_cell"]


class Row(NamedTuple):
    """A row's first line, and its cells without surrounding white space or trailing empty cells."""

    line: int
    cells: list[str]

    def cell(self, position: int) -> str:
        """Give a cell, which is empty if the row ends before it."""
        return self.cells[position] if position < len(self.cells) else ""


@dataclasses.dataclass(frozen=True)
class Table:
    """The rows of a table that are not blank."""

    name: str
    rows: list[Row]
    #: The column names, where the format keeps them apart from the rows.
    header: list[str] | None = None
    unit: str = "line"

    def error(self, row: Row, problem: str) -> InputError:
        """Make an error that points at a row."""
        return InputError(f"{self.name}, {self.unit} {row.line}: {problem}")


def compose(text: str) -> str:
    """Spell each accented letter as one character (NFC), where macOS and some exports write two."""
    return unicodedata.normalize("NFC", text)


def tidy(rows: Iterable[tuple[int, Iterable[str]]]) -> list[Row]:
    """Make rows of lines and their cells, without the blank ones."""
    kept: list[Row] = []
    share = {"": ""}.setdefault  # an id occurs in many rows, and is held once
    for line, raw in progress(rows, "Reading", unit=" rows", unit_scale=True):
        cells = [share(text := (cell if cell.isascii() else compose(cell)).strip(), text) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        # A table pasted from Markdown keeps its fences.
        if cells and not (len(cells) == 1 and cells[0].startswith("```")):
            kept.append(Row(line, cells))
    return kept


def to_cell(value: Any) -> str:
    """Write a typed value as a person would type it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):  # some tools write Parquet's text without marking it as such
        return value.decode()
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(to_cell, value))
    if pd.isna(value):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    # pandas turns a column of integers into floats as soon as one is missing.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
