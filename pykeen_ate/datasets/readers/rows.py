"""Any table (delimited text, JSON, Parquet, a DataFrame) to rows of strings that know their line."""

import collections
import csv
import dataclasses
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from pykeen_ate.datasets.readers.files import decode, read_bytes, split_name
from pykeen_ate.errors import InputError

__all__ = ["TABLE_FORMATS", "Row", "Table", "TableSource", "read_table"]

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_JSON_FORMATS = {".json", ".jsonl", ".ndjson"}
_PARQUET_FORMATS = {".parquet", ".pq"}
_SPREADSHEET_FORMATS = {".xlsx", ".xls", ".ods", ".numbers"}
TABLE_FORMATS = {"", ".tsv", ".tab", ".csv", ".txt", *_JSON_FORMATS, *_PARQUET_FORMATS, *_SPREADSHEET_FORMATS}

_SEPARATORS = "\t,;|"
_SAMPLE_ROWS = 200
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([\t,;|])"?\n', flags=re.IGNORECASE)
_ONTOLOGY_LINE = re.compile(r"^(\[Term\]\s*\nid:|format-version: |@prefix \w*: *<|<rdf:RDF\b)", flags=re.MULTILINE)
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')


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


def read_table(source: TableSource, *, spaces_separate: bool = False) -> Table:
    """Read a table. With ``spaces_separate``, a file without any other separator is split at spaces."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, name="The DataFrame")
    path = Path(source).expanduser()
    _, suffix = split_name(path)
    if suffix in _SPREADSHEET_FORMATS:
        raise InputError(f"{path} is a spreadsheet: save it as CSV (UTF-8).")
    if suffix in _PARQUET_FORMATS:
        return _from_parquet(path)
    text = decode(path)
    if _ONTOLOGY_LINE.search(text, endpos=2**16):
        raise InputError(
            f"{path} holds an ontology, and was read as a table. A graph in OBO or RDF must be named .obo, .ttl or "
            ".owl; new entities and triples to classify must be in a table."
        )
    if suffix in _JSON_FORMATS:
        return _from_json(text, name=str(path))
    return Table(str(path), _tidy(_delimited_rows(text, str(path), suffix, spaces_separate)))


def _tidy(rows: Iterable[tuple[int, Iterable[str]]]) -> list[Row]:
    kept = []
    for line, raw in tqdm(rows, desc="Reading", unit=" rows", unit_scale=True, delay=3, leave=False):
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        # A table pasted from Markdown keeps its fences.
        if cells and not (len(cells) == 1 and cells[0].startswith("```")):
            kept.append(Row(line, cells))
    return kept


def _delimited_rows(text: str, name: str, suffix: str, spaces_separate: bool) -> Iterator[tuple[int, list[str]]]:
    if declared := _EXCEL_SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = _find_separator(text, suffix) or (" " if spaces_separate else "," if suffix == ".csv" else "\t")
    if separator == "\t" and not _is_quoted_tsv(text):
        yield from enumerate((line.split("\t") for line in text.split("\n")), start=1)
        return
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{name}, line {line}: a quoted cell is too long or not closed ({error}). Write a quote inside one as "".'
        ) from error


def _find_separator(text: str, suffix: str) -> str | None:
    """Choose the separator that cuts the first rows most evenly."""
    lines = itertools.islice((line for line in io.StringIO(text[: 2**17 - 1]) if line.strip()), _SAMPLE_ROWS)
    sample = list(lines)
    evenness = {}
    for separator in _SEPARATORS:
        quote = None if separator == "\t" and not _is_quoted_tsv("".join(sample)) else '"'
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True, quotechar=quote)
        widths = [len(cells) for cells in rows if len(cells) > 1 or not cells[0].startswith("#")]
        counts = collections.Counter(width for width in widths if width > 1)
        if not counts:
            continue
        # Prose is full of commas but has no tabs, so tabs count even where rows are ragged.
        if separator == "\t" and (suffix in {".tsv", ".tab"} or 2 * counts.total() >= len(widths)):
            return separator
        width, count = counts.most_common(1)[0]
        if 2 * counts.total() >= len(widths) or (separator == "," and suffix == ".csv"):
            evenness[separator] = (counts.total() / len(widths), count / len(widths), min(width, 3))
    return max(evenness, key=evenness.__getitem__, default=None)


def _is_quoted_tsv(text: str) -> bool:
    """Tell the quoting that pandas and spreadsheets add to TSV from quotes that belong to the text."""
    if '"' not in text or '"' in _QUOTED_TSV_CELL.sub("", text):
        return False
    cells = _QUOTED_TSV_CELL.findall(text)
    if any("\t" in cell and "\n" in cell for cell in cells):  # two stray quotes with rows between them
        return False
    needed_quotes = any(re.search('["\t\n,;]', cell) for cell in cells)
    return needed_quotes or len(cells) >= sum("\t" in line.strip() for line in text.split("\n"))


def _from_json(text: str, name: str) -> Table:
    # Numbers stay as typed, since they may be ids.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    space = re.compile(r"\s*")
    values: list[tuple[int, Any]] = []
    start = end = 0
    line = 1
    while (blank := space.match(text, end)) and blank.end() < len(text):
        line += text.count("\n", start, blank.end())
        start = blank.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}).") from error
        except RecursionError as error:
            raise InputError(f"{name}, line {line}: the JSON is nested too deeply to be a table.") from error
        values.append((line, value))

    unit = "line"
    if len(values) == 1 and isinstance(whole := values[0][1], list) and all(isinstance(v, dict | list) for v in whole):
        values, unit = list(enumerate(whole, start=1)), "item"
    kind = dict if values and isinstance(values[0][1], dict) else list
    for line, value in values:
        if not isinstance(value, kind):
            raise InputError(f"{name}, {unit} {line}: every row must be a JSON object, or every row a list.")
    if kind is list:
        return Table(name, _tidy((line, map(_to_cell, value)) for line, value in values), unit=unit)
    header = list(dict.fromkeys(key for _, value in values for key in value))
    if len(header) > 1000:
        raise InputError(f"{name} has more than 1,000 different keys: write one object a row, with the same keys.")
    rows = _tidy((line, (_to_cell(value.get(key)) for key in header)) for line, value in values)
    return Table(name, rows, header, unit)


def _from_parquet(path: Path) -> Table:
    data = read_bytes(path)
    try:
        frame = pd.read_parquet(io.BytesIO(data), dtype_backend="pyarrow")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {str(error).splitlines()[0]}") from error
    return _from_frame(frame, name=str(path))


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    if all(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    header = [str(column) for column in frame.columns] if any(isinstance(c, str) for c in frame.columns) else None
    cells = (map(_to_cell, row) for row in frame.itertuples(index=False, name=None))
    try:
        return Table(name, _tidy(enumerate(cells, start=1)), header, unit="row")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} has a cell that is not UTF-8 text: {error.object!r:.60}.") from error


def _to_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):  # some tools write Parquet's text without marking it as such
        return value.decode()
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(_to_cell, value))
    if pd.isna(value):
        return ""
    # pandas turns a column of integers into floats as soon as one is missing.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
