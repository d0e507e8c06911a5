"""A table of triples, with or without a header and a column of labels."""

import collections
import re

import pandas as pd

from pykeen_ate.datasets.readers.columns import Columns, header_key
from pykeen_ate.datasets.readers.labels import read_labels, refuse_unnamed_labels
from pykeen_ate.datasets.readers.loose_headers import check_triple_headers
from pykeen_ate.datasets.readers.qualifiers import qualify_relations
from pykeen_ate.datasets.readers.records import clean_text
from pykeen_ate.datasets.readers.sheet import Sheet
from pykeen_ate.datasets.readers.stated import COLUMNS, StatedGraph
from pykeen_ate.datasets.readers.text import split_list
from pykeen_ate.datasets.readers.triple_columns import find_triple_columns
from pykeen_ate.graph.schema import Schema
from pykeen_ate.tables.formats import Tabular
from pykeen_ate.tables.rows import compose
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["read_edges", "read_triples"]


def read_triples(
    source: Tabular,
    *,
    columns: Columns = None,
    relation: str | None = None,
    notes: list[str] | None = None,
    as_facts: bool = True,
) -> pd.DataFrame:
    """Read every row of a table of triples, in order and with its duplicates.

    :param source: a TSV, CSV, ``.xlsx``, JSONL or Parquet file, compressed or not, or a DataFrame
    :param columns: which column plays which role, such as ``"head=from,relation=type,tail=to"``
    :param relation: the relation of every row, for a table that has no column of relations
    :param notes: a list that receives a line for each thing that was not read, such as an unknown column
    :param as_facts: refuse a column of another name that may be saying which rows are false, and an empty label.
        Otherwise the rows are questions, and the result's index is each one's line.
    :returns: string columns ``head``, ``relation``, ``tail`` and, if the table has it, ``label`` (``1`` or ``-1``)
    """
    notes = [] if notes is None else notes
    sheet = find_triple_columns(source, columns, relation, notes, whole_graph=False)
    sheet.settle(notes)
    check_triple_headers(sheet)
    return _to_frame(sheet, relation, as_facts)


def read_edges(
    source: Tabular, *, columns: Columns, relation: str | None, notes: list[str], whole_graph: bool, with_text: bool
) -> StatedGraph:
    """Read a table of facts as a graph, in which a relation whose edges are all undirected is symmetric.

    :param whole_graph: refuse a first row that has nothing in common with the others, as it is probably a header
    :param with_text: also read the names and types that stand beside the ids
    """
    sheet = find_triple_columns(source, columns, relation, notes, whole_graph=whole_graph)
    if with_text:
        _add_text_columns(sheet)
    sheet.settle(notes)
    check_triple_headers(sheet)
    _drop_negations_in_context(sheet, notes)
    frame = _to_frame(sheet, relation, as_facts=True)
    schema = Schema()
    if "direction" in sheet.columns:
        directions = pd.Series(sheet.values("direction")).str.lower()
        is_undirected = (directions == "undirected").groupby(frame["relation"]).all()
        schema = Schema(inverses=tuple((id_, id_) for id_ in is_undirected.index[is_undirected]))
    return StatedGraph({"training": frame}, _read_entities(sheet, frame), schema=schema)


def _to_frame(sheet: Sheet, relation: str | None, as_facts: bool) -> pd.DataFrame:
    if as_facts:
        refuse_unnamed_labels(sheet)
    cells = {role: sheet.ids(role) for role in COLUMNS if role in sheet.columns}
    if relation is not None:
        cells["relation"] = [compose(relation.strip())] * len(sheet.rows)
    if "qualifier" in sheet.columns:
        cells["relation"] = qualify_relations(sheet, cells["relation"])
    cells = {role: cells[role] for role in COLUMNS}
    if labels := read_labels(sheet, required=as_facts):
        cells["label"] = labels
    lines = None if as_facts else pd.Index([row.line for row in sheet.rows], name=sheet.table.unit)
    return pd.DataFrame(cells, lines, dtype=str)


def _drop_negations_in_context(sheet: Sheet, notes: list[str]) -> None:
    """Leave out the negated rows that have an unused qualifier: a triple that fails in one tissue is not false."""
    contexts = [n for n in sheet.unused if header_key(sheet.header[n]).endswith(("qualifier", "qualifiers"))]
    if not contexts or "negated" not in sheet.columns:
        return
    labelled = zip(sheet.rows, read_labels(sheet, required=True), strict=True)
    dropped = [row.line for row, label in labelled if label == "-1" and any(map(row.cell, contexts))]
    if dropped:
        lines = set(dropped)
        sheet.rows = [row for row in sheet.rows if row.line not in lines]
        notes.append(
            f"{sheet.table.name}: left out {len(dropped):,} row(s) that are negated only under a qualifier, from "
            f"{sheet.table.unit} {dropped[0]}. To keep them, name that column in --columns qualifier=COLUMN"
        )


def _add_text_columns(sheet: Sheet) -> None:
    """Find ``x_name`` and ``x_type`` beside the ids in ``x_id`` or ``x``, where both ends of the triples have them."""
    free = {header_key(sheet.header[position]): position for position in sheet.unused}
    stems = {side: re.sub("(id|index)$", "", header_key(sheet.header[sheet.columns[side][0]])) for side in COLUMNS[::2]}
    for ending, field in (("name", "name"), ("category", "type"), ("type", "type")):
        if all(stem and stem + ending in free for stem in stems.values()):
            for side, stem in stems.items():
                if f"{side}_{field}" not in sheet.chosen:
                    sheet.columns.setdefault(f"{side}_{field}", [free[stem + ending]])


def _read_entities(sheet: Sheet, frame: pd.DataFrame) -> TextTable:
    if sheet.columns.keys().isdisjoint(["head_name", "tail_name", "head_type", "tail_type"]):
        return TextTable()
    names: dict[str, str] = {}
    types = collections.defaultdict[str, dict[str, None]](dict)
    for side in COLUMNS[::2]:
        cells = frame[side].tolist(), map(clean_text, sheet.values(f"{side}_name")), sheet.values(f"{side}_type")
        for row, id_, name, kinds in zip(sheet.rows, *cells, strict=True):
            types[id_][kinds] = None
            if name and names.setdefault(id_, name).casefold() != name.casefold():
                raise sheet.table.error(
                    row,
                    f"the id {id_!r:.40} is named {name!r:.40}, and elsewhere {names[id_]!r:.40}. If these are two "
                    "entities, let --columns give the head and the tail columns whose ids are unique. If they are "
                    "one, give it one name, or read no names: --columns head_name=,tail_name=",
                )
    return TextTable(TextRecord(id_, names.get(id_, ""), types=split_list("|".join(types[id_]))) for id_ in types)
