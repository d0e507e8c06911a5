"""The triples, text and declarations that a reader found, still in the ids of the user's files."""

import dataclasses
import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import pandas as pd

from pykeen_ate.datasets.readers.declarations import note_unknown_types
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["COLUMNS", "StatedGraph"]

COLUMNS = ["head", "relation", "tail"]


@dataclasses.dataclass(frozen=True, eq=False)
class StatedGraph:
    """Triples and text as a user's files state them, before ids are given and missing splits are made."""

    #: Rows by split: ``"training"``, and ``"validation"`` and ``"testing"`` if the files have them.
    splits: Mapping[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    entities: TextTable = dataclasses.field(default_factory=TextTable)
    relations: TextTable = dataclasses.field(default_factory=TextTable)
    schema: Schema = dataclasses.field(default_factory=Schema)

    @classmethod
    def join(cls, graphs: Sequence[Self]) -> Self:
        """Merge the graphs of several files. If an id has text in more than one, the first file's is kept."""
        if len(graphs) == 1:
            return graphs[0]
        splits = {}
        for split in dict.fromkeys(split for graph in graphs for split in graph.splits):
            frames = [graph.splits[split] for graph in graphs if split in graph.splits]
            splits[split] = pd.concat(frames, ignore_index=True).fillna({"label": "1"})
        entities, relations = _first_texts(x.entities for x in graphs), _first_texts(x.relations for x in graphs)
        return cls(splits, entities, relations, functools.reduce(operator.or_, (x.schema for x in graphs), Schema()))

    def linked_ids(self) -> Iterator[str]:
        """Yield the id of each entity that is in a triple, once."""
        yield from dict.fromkeys(id_ for rows in self.splits.values() for x in COLUMNS[::2] for id_ in rows[x].unique())

    def with_text(self, other: "StatedGraph") -> Self:
        """Replace the entities' and the relations' table with those of ``other``, if it has them, and merge schemas."""
        entities, relations = other.entities or self.entities, other.relations or self.relations
        return type(self)(self.splits, entities, relations, self.schema | other.schema)

    def completed(self, notes: list[str]) -> Self:
        """Put the present id in the place of each alternative or replaced one, and add the usual hierarchy."""
        schema = self.schema.with_present_ids()
        entity_ids, relation_ids = schema.entity_ids, schema.relation_ids
        splits = {}
        for split, frame in self.splits.items():
            splits[split] = frame = frame.copy()
            for column, present in zip(COLUMNS, (entity_ids, relation_ids, entity_ids), strict=True):
                if present and len(old := frame[column][is_old := frame[column].isin(present.keys())]):
                    frame.loc[is_old, column] = [present[id_] for id_ in old]
                    example = f"{old.iloc[0]!r} as {present[old.iloc[0]]!r}"
                    notes.append(f"read {len(old):,} {split} {column}(s) by their present id, such as {example}")
        entities, relations = _renamed(self.entities, entity_ids, notes), _renamed(self.relations, relation_ids, notes)
        note_unknown_types(schema, entities, notes)
        used = relations.select(sorted({id_ for frame in splits.values() for id_ in frame["relation"].unique()}))
        return type(self)(splits, entities, relations, schema.with_usual_hierarchy(used.names_by_id))


def _first_texts(tables: Iterable[TextTable]) -> TextTable:
    records: dict[str, TextRecord] = {}
    for record in (record for table in tables for record in table):
        if record.id not in records or records[record.id] == TextRecord(record.id):
            records[record.id] = record
    return TextTable(records.values())


def _renamed(table: TextTable, present: Mapping[str, str], notes: list[str]) -> TextTable:
    records = {record.id: record for record in table if record.id not in present}
    old = [record for record in table if record.id in present]
    for record in old:
        records.setdefault(present[record.id], dataclasses.replace(record, id=present[record.id]))
    if unused := len(table) - len(records):
        notes.append(f"did not use the text of {unused:,} former id(s), since the present id has its own")
    return TextTable(records.values()) if old else table
