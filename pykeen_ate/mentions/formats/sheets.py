"""CSV files and workbooks, whose rows are documents.

A row's title is read, and every column whose header ends in ``text``, ``abstract``, ``body``, ``content``,
``sentence``, ``paragraph``, ``passage``, ``summary``, ``description``, ``note`` or ``comment``. Evidence cites the
row's ``id``, ``pmid``, ``doi`` or title.
"""

import dataclasses
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.documents import (
    MAX_FILE_BYTES,
    PARAGRAPH_END,
    Document,
    check_office_file,
    join_pieces,
    read_whole,
    uncompressed_name,
)
from pykeen_ate.text.tokens import split_camel_case

if TYPE_CHECKING:
    from pykeen_ate.tables.rows import Row, Table

__all__ = ["WORKBOOK_ENDINGS", "NoTextColumnError", "read_sheets"]

logger = logging.getLogger(__name__)

WORKBOOK_ENDINGS = (".xlsx", ".xlsm")

_TEXT_WORDS = "text|fulltext|abstract|body|content|sentence|paragraph|passage|summary|description|note|comment"
#: A column's role, by its header's words. A header such as "Article Title" or "Full text" goes by its last word.
_ROLES = {
    "text": re.compile(rf"(\w+ ){{0,2}}({_TEXT_WORDS})s?"),
    "title": re.compile(r"((article|document|paper) )?title"),
    "id": re.compile(r"((doc|document) )?id|pmid|doi"),
    "entity": re.compile(r"entity"),
}
#: The header is among a table's first so many rows.
_MAX_TITLE_ROWS = 30


class NoTextColumnError(InputError):
    """A table holds something else than documents."""


def read_sheets(path: Path, name: str) -> Iterator[Document]:
    """Read each row's title and text columns, on every sheet that has some."""
    from pykeen_ate.tables.formats import read_tables

    _check_limits(path)
    tables = read_tables(path)
    headers = {title: header for title, table in tables.items() if (header := _find_header(table))}
    if not headers:
        cells = next((table.rows[0].cells for table in tables.values() if table.rows), [])
        raise NoTextColumnError(
            f"{path} has no column of text, as its first row is {cells!r:.100}. Call that column 'text' or 'abstract'."
        )
    for title, table in tables.items():
        if title in headers:
            yield from _read_rows(table, headers[title], f"{name}, sheet {title}" if len(tables) > 1 else name)
        else:
            logger.warning("Skipping %s, which has no column called 'text' or 'abstract'.", table.name)


def _check_limits(path: Path) -> None:
    data = read_whole(path, MAX_FILE_BYTES)
    if uncompressed_name(path).endswith(WORKBOOK_ENDINGS):
        check_office_file(path, data, MAX_FILE_BYTES)


def _find_roles(row: "Row") -> dict[str, list[int]]:
    keys = [" ".join(re.findall(r"[^\W_]+", split_camel_case(cell[:100]).lower())) for cell in row.cells]
    return {role: [n for n, key in enumerate(keys) if pattern.fullmatch(key)] for role, pattern in _ROLES.items()}


def _find_header(table: "Table") -> "Row | None":
    """Choose among the first rows that name a text column the one with the most cells, since a title has few."""
    rows = [row for row in table.rows[:_MAX_TITLE_ROWS] if _find_roles(row)["text"]]
    return max(rows, key=lambda row: len(row.cells), default=None)


def _read_rows(table: "Table", header: "Row", name: str) -> Iterator[Document]:
    roles, width = _find_roles(header), len(header.cells)
    for row in table.rows:
        if row.line <= header.line or row.cells == header.cells:
            continue
        if len(row.cells) > width > 1:
            raise table.error(
                row, f"{len(row.cells)} cells, but the header has {width}. Quote cells that hold the separator."
            )
        title, id_, about = (next(filter(None, map(row.cell, roles[role])), "") for role in ("title", "id", "entity"))
        # A lone column has no separator, so its commas need no quotes.
        row = row._replace(cells=[", ".join(row.cells)]) if width == 1 else row
        columns = filter(row.cell, [*roles["title"], *roles["text"]])
        pieces = ((row.cell(n) + PARAGRAPH_END, f"column {header.cells[n]}") for n in columns)
        source = f"{name}, {table.unit} {row.line}" + (f" ({id_ or title})" if id_ or title else "")
        for document in join_pieces(pieces, source):
            yield dataclasses.replace(document, title=title, about=about)
