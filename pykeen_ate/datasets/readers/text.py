"""A table of names and descriptions, for entities or relations, and what it declares about them.

If the first column is ``name``, the names serve as ids. A list may also be written as JSON or pandas write it. An id
with two different texts is an error. So is a table that shares less than half of its ids with the graph (or of the
graph's, if that is smaller), or that covers less than 1% of the graph.

Without a header, the order is id, name and description. Further columns are ``aliases``, ``type``, ``broad_aliases``,
``narrow_aliases``, ``related_aliases``, ``short_description`` and ``wikipedia_title``. In a column of lists without any
``|``, semicolons and line breaks separate the items. An entity that has no triple is kept.
"""

import ast
import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import pandas as pd

from pykeen_ate.datasets.readers.columns import (
    ENTITY_ROLES,
    LIST_ROLES,
    RELATION_ROLES,
    Columns,
    Roles,
    parse_columns,
)
from pykeen_ate.datasets.readers.declarations import check_declarations, relation_schema
from pykeen_ate.datasets.readers.loose_headers import check_text_headers
from pykeen_ate.datasets.readers.records import clean_description, clean_text, replacements, scope_aliases
from pykeen_ate.datasets.readers.sheet import Sheet, placeholders, read_table
from pykeen_ate.datasets.readers.stated import StatedGraph
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.tables.formats import Tabular
from pykeen_ate.tables.rows import Table
from pykeen_ate.text.table import EXACT, SCOPES, TextRecord, TextTable

__all__ = ["TextLookup", "TextSource", "read_entity_table", "read_relation_table", "read_text_table", "split_list"]


@runtime_checkable
class TextLookup(Protocol):
    """What looks up text by id, as PyKEEN's text caches do."""

    def get_texts(self, identifiers: Sequence[str]) -> Sequence[str | None]:
        """Give each id's name, or its name, a colon and its description."""


#: A table, or a mapping from each id to its name or to a mapping of its fields, or one of PyKEEN's text caches.
TextSource: TypeAlias = Tabular | TextTable | Mapping[Any, Any] | TextLookup

_Fields: TypeAlias = dict[str, Any]

_ALIAS_ROLES = {"aliases" if scope == EXACT else f"{scope}_aliases": scope for scope in SCOPES}
_ROBOT_LABELS = {"LABEL", "A rdfs:label"}
# A semicolon in brackets belongs to a name, as in t(9;22).
_SEMICOLON = re.compile(r";(?![^(\[;]*(?:;[^(\[;]*)?[)\]])|\n")


def read_text_table(source: TextSource, *, columns: Columns = None, notes: list[str] | None = None) -> TextTable:
    """Read a table with the columns ``id`` and any of ``name``, ``description`` and ``aliases``, in its order.

    :param source: a TSV, CSV, ``.xlsx``, JSONL or Parquet file, compressed or not, a DataFrame, or a mapping from
        each id to its name or to a mapping of its fields
    :param columns: which column plays which role, such as ``"id=sku,name=title,text=colour,text=brand"``
    :param notes: a list that receives a line for each thing that was not read, such as an unknown column
    """
    return read_entity_table(source, columns=columns, notes=[] if notes is None else notes).entities


def read_entity_table(
    source: TextSource, *, columns: Columns, notes: list[str], ids: Iterable[str] = ()
) -> StatedGraph:
    """Read the entities' text, their former ids, and which of them are disjoint.

    :param ids: those to look up, if the source is a text cache
    """
    if isinstance(source, TextLookup):
        source = _look_up(source, [*ids])
    if isinstance(source, TextTable):
        return StatedGraph(entities=source)
    rows = _read_fields(_find_sheet(source, ENTITY_ROLES, parse_columns(columns, ENTITY_ROLES), notes), notes)
    disjoint = tuple((id_, other) for id_, row in rows.items() for other in split_list(row.get("disjoint_with", "")))
    schema = Schema(disjoint=disjoint, entity_ids=_former_ids(rows))
    return StatedGraph(entities=TextTable(map(_to_record, rows.values())), schema=schema)


def read_relation_table(source: TextSource, *, notes: list[str]) -> StatedGraph:
    """Read the relations' text, their former ids, and the rules that are declared for them."""
    if isinstance(source, TextTable):
        return StatedGraph(relations=source)
    sheet = _find_sheet(source, RELATION_ROLES, {}, notes)
    check_declarations(sheet)
    rows = _read_fields(sheet, notes)
    schema = relation_schema(rows) | Schema(relation_ids=_former_ids(rows))
    return StatedGraph(relations=TextTable(map(_to_record, rows.values())), schema=schema)


def split_list(cell: str, *, semicolons: bool = True) -> tuple[str, ...]:
    """Give the items of a cell: a list as JSON or pandas writes it, or texts between bars, semicolons or lines."""
    items = cell.split("|") if "|" in cell or not semicolons else _SEMICOLON.split(cell)
    if cell.startswith(('["', "['", "[]")):
        with contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            items = [str(item) for item in ast.literal_eval(cell)]
    return tuple(dict.fromkeys(filter(None, map(clean_text, items))))


def _look_up(cache: TextLookup, ids: Sequence[str]) -> TextTable:
    if not ids:
        raise InputError("A text cache gives text only for the ids of a graph. Give new entities as a table.")
    texts = ((id_, *text.partition(": ")) for id_, text in zip(ids, cache.get_texts(ids), strict=True) if text)
    return TextTable(TextRecord(id_, clean_text(name), clean_text(description)) for id_, name, _, description in texts)


def _to_table(source: TextSource) -> Tabular:
    if isinstance(source, str | os.PathLike | pd.DataFrame | Table):
        return source
    if isinstance(source, Mapping) and all(isinstance(text, str | Mapping | None) for text in source.values()):
        rows = [{**(x if isinstance(x, Mapping) else {"name": x}), "id": id_} for id_, x in source.items()]
        return pd.DataFrame(rows, dtype=object)
    raise InputError(
        f"Cannot read text from this {type(source).__name__}. Give a path, a DataFrame, one of PyKEEN's text caches, "
        "or a mapping from each id to its name or to a mapping of its fields."
    )


def _find_sheet(source: TextSource, roles: Roles, chosen: Mapping[str, Sequence[str]], notes: list[str]) -> Sheet:
    """Find the columns of the id and the text, or raise an error that shows the ``--columns`` to pass."""
    sheet = Sheet.find(read_table(_to_table(source), roles, notes=notes), roles, chosen, width=2, notes=notes)
    table, columns, can_choose = sheet.table, sheet.columns, roles is ENTITY_ROLES
    if not sheet.rows:
        raise InputError(f"{table.name} is empty: it has no ids.")
    if not sheet.header and not any(chosen.values()) and max(len(row.cells) for row in sheet.rows) <= 3:
        columns |= {"id": [0], "name": [1], "description": [2]}
    if "id" not in columns and "id" not in chosen and columns.get("name") == [0]:  # a graph whose ids are its names
        columns["id"] = [0]
    has_text = "name" in chosen or columns.keys() - {"id", "type"} or not sheet.unused
    if missing := ["id"] * ("id" not in columns) + ["name"] * (not has_text):
        problem = f"has no known header for the {' or the '.join(missing)}. {sheet.outline}"
        if not can_choose:
            raise InputError(f"{table.name} {problem} Name its columns id, name and description.")
        raise sheet.refusal(
            f"{problem} Further roles are description, aliases, type and text, and name= alone says "
            "that there are no names",
            placeholders(missing),
        )
    sheet.settle(notes, can_choose=can_choose)
    check_text_headers(sheet, can_choose=can_choose)
    if sheet.values("id")[0] == "ID" and not _ROBOT_LABELS.isdisjoint(sheet.rows[0].cells):
        notes.append(f"{table.name}: skipped {table.unit} {sheet.rows.pop(0).line}, a ROBOT template's instructions")
    if len(sheet.header) > 1 and (bare := [row for row in sheet.rows if len(row.cells) == 1]):
        notes.append(f"{table.name}: {len(bare):,} row(s) hold only an id, such as {bare[-1].cells[0]!r:.60}")
    return sheet


def _read_fields(sheet: Sheet, notes: list[str]) -> dict[str, _Fields]:
    """Give each id's cells by their roles, with a tuple for a role that takes a list."""
    cells: dict[str, Sequence[Any]] = {"id": sheet.ids("id")}
    for role in sheet.columns.keys() - {"id"}:
        cells[role] = _read_lists(sheet, role, notes) if role in LIST_ROLES else sheet.values(role)
    rows: dict[str, _Fields] = {}
    lines: dict[str, int] = {}
    for row, *values in zip(sheet.rows, *cells.values(), strict=True):
        fields = dict(zip(cells, values, strict=True))
        line = lines.setdefault(id_ := fields["id"], row.line)
        if rows.setdefault(id_, fields) != fields:
            raise sheet.table.error(
                row,
                f"the id {id_!r} has other text in {sheet.table.unit} {line}. If the rows are about one thing, merge "
                "them. If not, give each its own id, also in the triples.",
            )
    return rows


def _read_lists(sheet: Sheet, role: str, notes: list[str]) -> list[tuple[str, ...]]:
    columns = []
    for position in sheet.columns[role]:
        cells = sheet.cells(position)
        # Where bars separate, a semicolon is text.
        semicolons = not any("|" in cell for cell in cells)
        lists = [(cell,) if role == "text" else split_list(cell, semicolons=semicolons) for cell in cells]
        if role != "text" and max(map(len, lists)) == 1 and 2 * sum(", " in x for x in cells) > sum(map(bool, cells)):
            notes.append(f"{sheet.table.name}: commas do not separate the items of {sheet.name(position)!r}; | or ; do")
        columns.append(lists)
    return [tuple(item for items in row for item in items if item) for row in zip(*columns, strict=True)]


def _former_ids(rows: Mapping[str, _Fields]) -> dict[str, str]:
    replaced = [(id_, new) for id_, row in rows.items() for new in split_list(row.get("replaced_by", ""))]
    alternative = [(other, id_) for id_, row in rows.items() for other in row.get("alt_ids", ())]
    return replacements(replaced + alternative, in_use=rows.keys() - dict(replaced))


def _to_record(fields: _Fields) -> TextRecord:
    aliases = [(alias, scope) for role, scope in _ALIAS_ROLES.items() for alias in fields.get(role, ())]
    descriptions = map(clean_description, [fields.get("description", ""), *fields.get("text", ())])
    return TextRecord(
        fields["id"],
        name=clean_text(fields.get("name", "")),
        description="; ".join(filter(None, descriptions)),
        types=tuple(dict.fromkeys(fields.get("type", ()))),
        short_description=clean_description(fields.get("short_description", "")),
        wikipedia_title=clean_text(fields.get("wikipedia_title", "")),
        **scope_aliases(aliases),
    )
