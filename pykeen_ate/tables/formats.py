"""Any table (delimited text, a workbook, JSON, Parquet, a DataFrame) to rows."""

import collections
import io
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import pandas as pd

from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.tables.delimited import delimited_rows
from pykeen_ate.tables.files import read_bytes, read_pieces, split_name
from pykeen_ate.tables.rows import Table, tidy, to_cell

__all__ = ["SPREADSHEET_FORMATS", "TABLE_FORMATS", "TableSource", "Tabular", "read_tables"]

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
#: A user's table, or one that has been read from a workbook or a JSON file already.
Tabular: TypeAlias = TableSource | Table

_JSON_FORMATS = {".json", ".jsonl", ".ndjson"}
_PARQUET_FORMATS = {".parquet", ".pq"}
_WORKBOOK_FORMATS = {".xlsx", ".xlsm"}
SPREADSHEET_FORMATS = {*_WORKBOOK_FORMATS, ".xls", ".ods", ".numbers"}
TABLE_FORMATS = {"", ".tsv", ".tab", ".csv", ".txt", *_JSON_FORMATS, *_PARQUET_FORMATS, *SPREADSHEET_FORMATS}

_ONTOLOGY_LINE = re.compile(r"^(\[Term\]\s*\nid:|format-version: |@prefix \w*: *<|<rdf:RDF\b)", flags=re.MULTILINE)


def read_tables(source: Tabular, *, spaces_separate: bool = False) -> dict[str, Table]:
    """Read the tables of a source, by their titles. Only a workbook or a JSON file can have several.

    :param spaces_separate: split a file that has no other separator at spaces
    """
    if isinstance(source, Table):
        return {"": source}
    if isinstance(source, pd.DataFrame):
        return {"": _from_frame(source, name="The DataFrame")}
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A table must be given as a path or a DataFrame, not as {type(source).__name__}.")
    path = Path(source).expanduser()
    _, suffix = split_name(path)
    if suffix in _WORKBOOK_FORMATS:
        require_extra("openpyxl", extra="excel")
        from pykeen_ate.tables.workbooks import read_workbook

        return read_workbook(path)
    if suffix in SPREADSHEET_FORMATS:
        raise InputError(f"{path} is a kind of spreadsheet that is not read here: save it as .xlsx or CSV UTF-8.")
    if suffix in _PARQUET_FORMATS:
        return {"": _from_parquet(path)}
    pieces = collections.deque(read_pieces(path))
    if pieces and _ONTOLOGY_LINE.search(pieces[0], endpos=2**16):
        raise InputError(
            f"{path} holds an ontology, and was read as a table. A graph in OBO or RDF must be named .obo, .ttl or "
            ".owl; new entities and triples to classify must be in a table."
        )
    if suffix in _JSON_FORMATS:
        return _from_json("".join(pieces), name=str(path))
    return {"": Table(str(path), tidy(delimited_rows(pieces, str(path), suffix, spaces_separate)))}


def _from_json(text: str, name: str) -> dict[str, Table]:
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

    whole = values[0][1] if len(values) == 1 else None
    if _is_table(whole):
        return {"": _from_json_rows([*enumerate(whole, start=1)], name, "item")}
    # One object with lists of rows, as KGX and NetworkX write nodes and edges.
    parts = {key: rows for key, rows in whole.items() if rows and _is_table(rows)} if isinstance(whole, dict) else {}
    tables = {
        key: _from_json_rows([*enumerate(rows, start=1)], f"{name} ({key})", "item") for key, rows in parts.items()
    }
    return tables or {"": _from_json_rows(values, name, "line")}


def _is_table(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and all(isinstance(row, dict | list) for row in value)


def _from_json_rows(values: Sequence[tuple[int, Any]], name: str, unit: str) -> Table:
    kind = dict if values and isinstance(values[0][1], dict) else list
    for line, value in values:
        if not isinstance(value, kind):
            raise InputError(f"{name}, {unit} {line}: every row must be a JSON object, or every row a list.")
    if kind is list:
        return Table(name, tidy((line, map(to_cell, value)) for line, value in values), unit=unit)
    header = list(dict.fromkeys(key for _, value in values for key in value))
    if len(header) > 1000:
        raise InputError(f"{name} has more than 1,000 different keys: write one object a row, with the same keys.")
    rows = tidy((line, (to_cell(value.get(key)) for key in header)) for line, value in values)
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
    cells = (map(to_cell, row) for row in frame.itertuples(index=False, name=None))
    try:
        return Table(name, tidy(enumerate(cells, start=1)), header, unit="row")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} has a cell that is not UTF-8 text: {error.object!r:.60}.") from error
