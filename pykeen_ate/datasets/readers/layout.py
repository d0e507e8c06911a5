"""Which of a user's files hold what, and which reader reads them.

Letter case in a file's name does not matter. The triples may also be in ``relationships.*``, ``*_edges.*`` or a
folder's only ontology, and the entities in ``*_nodes.*``. Of a workbook whose sheets have other names, the one with the
best-known header is read.

Cells of a CSV file may be quoted. In TSV, quotes are text, unless the whole file is quoted as pandas and spreadsheets
do it. The white space around an id is dropped, and the composed and decomposed spellings of a letter give one id.

A table may be compressed as ``.gz``, ``.bz2``, ``.xz`` or a ``.zip`` of one file. Text is UTF-8, or UTF-16 with a
byte-order mark. The separator is a tab, comma, semicolon or ``|``, and in triples also a space. Blank rows, ``#``
comments and a title of up to 29 rows are skipped. Ids such as ``00260881`` and ``NA`` stay as they were typed.

The limits are 4 GiB for an unpacked file, 131,072 characters for a cell of a CSV or quoted TSV file, and 1,000
different keys in a JSON table.
"""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeGuard

from pykeen_ate.datasets.readers.columns import ENTITY_ROLES, TRIPLE_ROLES, Columns, parse_columns
from pykeen_ate.datasets.readers.kgbert import KGBERT_FILES, has_kgbert_text, read_kgbert_text
from pykeen_ate.datasets.readers.neo4j import find_neo4j_files
from pykeen_ate.datasets.readers.obo import read_obo
from pykeen_ate.datasets.readers.rdf import read_rdf
from pykeen_ate.datasets.readers.rdf_syntax import rdf_syntax
from pykeen_ate.datasets.readers.stated import StatedGraph
from pykeen_ate.datasets.readers.text import TextSource, read_entity_table, read_relation_table
from pykeen_ate.datasets.readers.triples import read_edges
from pykeen_ate.errors import InputError
from pykeen_ate.tables.files import split_name
from pykeen_ate.tables.formats import SPREADSHEET_FORMATS, TABLE_FORMATS, Tabular, read_tables
from pykeen_ate.tables.rows import Table
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["INFERENCE_SPLITS", "Reader", "find_files"]

#: A file of a folder, or a sheet of a workbook.
_Part: TypeAlias = Path | Table

#: Patterns for the names, without their endings, that the parts may have. The second counts if no part has the first.
_NAMES = {
    "inference": ("inference",),
    "inference validation": ("inference[-_ ](valid|validation|val|dev)",),
    "inference testing": ("inference[-_ ](test|testing)",),
    "validation": ("valid|validation|val|dev",),
    "testing": ("test|testing",),
    "training": ("train|training|triples|edges", "relationships|.*[-_. ]edges"),
    "entities": ("entities|nodes", ".*[-_. ]nodes"),
    "relations": ("relations",),
}
#: The splits of an inductive dataset's second graph, and the part that each plays in that graph.
INFERENCE_SPLITS = {"inference": "training", "inference validation": "validation", "inference testing": "testing"}
_SPLITS = ("training", "validation", "testing", *INFERENCE_SPLITS)
_NOT_DATA = {"readme", "license", "licence"}


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads a user's files with the options of :meth:`~pykeen_ate.datasets.TextDataset.from_path`."""

    columns: Columns = None
    relation: str | None = None
    language: str = "en"
    #: Receives a line for each thing that is left out.
    notes: list[str] = dataclasses.field(default_factory=list)

    def read_graph(
        self, data: Tabular, entities: TextSource | None = None, relations: TextSource | None = None
    ) -> StatedGraph:
        """Read a DataFrame, a file or a folder, with any tables of text that replace those in it."""
        parts = self._list_parts(data)
        roles, unread = _assign(parts)
        if "training" not in roles:
            if not _is_folder(data):
                return self.read_splits({"training": _only(parts, data)}, entities, relations)
            raise InputError(
                f"{data} has no table named triples.* or train.* among {[*parts][:10]}. "
                "Rename the table of triples, or give its own path."
            )
        if unread:
            self.notes.append(f"{data}: did not read {', '.join(unread[:10])}{' and more' * (len(unread) > 10)}")
        if entities is not None:
            roles.pop("entities", None)
        has_table = entities is not None or "entities" in roles
        graph = self._read_triples({split: roles[split] for split in _SPLITS if split in roles}, has_table)
        return self._finish(self._add_text(graph, data, roles), entities, relations)

    def read_splits(
        self, sources: Mapping[str, Tabular], entities: TextSource | None, relations: TextSource | None
    ) -> StatedGraph:
        """Read one table or ontology for each split, and their text."""
        graph = self._read_triples({split: [source] for split, source in sources.items()}, entities is not None)
        return self._finish(graph, entities, relations)

    def read_text(self, source: TextSource, ids: Iterable[str] = ()) -> StatedGraph:
        """Read the text and declarations of a folder, an ontology or a table of entities.

        :param ids: those to look up, if the source is a text cache
        """
        if not isinstance(source, str | os.PathLike):
            return read_entity_table(source, columns=self.columns, notes=self.notes, ids=ids)
        path = _existing(source)
        if _is_ontology(path):
            return self._read_ontology(path)
        parts = self._list_parts(path, spaces_separate=False)
        graph = self._add_text(StatedGraph(), path, _assign(parts)[0])
        if not graph.entities and path.is_dir():
            raise InputError(f"{path} has no table of entities, such as entities.tsv.")
        return (
            graph if graph.entities else read_entity_table(_only(parts, path), columns=self.columns, notes=self.notes)
        )

    def _list_parts(self, data: Tabular, *, spaces_separate: bool = True) -> dict[str, _Part]:
        """Give a folder's files, or a file's tables, by name."""
        if isinstance(data, str | os.PathLike):
            if (path := _existing(data)).is_dir():
                files = (file for file in sorted(path.iterdir()) if file.is_file() and file.name[0] not in ".~")
                return {f.name: f for f in files if split_name(f)[1] in TABLE_FORMATS or _is_ontology(f)}
            if _is_ontology(path):
                return {"": path}
        tables = read_tables(data, spaces_separate=spaces_separate)
        return {title if len(tables) > 1 else "": table for title, table in tables.items()}

    def _read_ontology(self, path: Path) -> StatedGraph:
        if split_name(path)[1] == ".obo":
            return read_obo(path, notes=self.notes)
        return read_rdf(path, language=self.language, notes=self.notes)

    def _read_triples(self, sources: Mapping[str, Sequence[Tabular]], has_entity_table: bool) -> StatedGraph:
        """Read each split's files. Names that stand beside the triples count only if there is no table of entities."""
        if not has_entity_table and (roles := parse_columns(self.columns, ENTITY_ROLES)):
            raise InputError(
                f"--columns gives {' and '.join(roles)}, but there is no table of entities. Give one with --entities. "
                "For names and types beside the triples, the roles are head_name, tail_name, head_type and tail_type."
            )
        graphs = []
        for split, source in [(name, part) for name, parts in sources.items() for part in parts]:
            if not _is_ontology(source):
                graph = read_edges(
                    source,
                    columns=self.columns,
                    relation=self.relation,
                    notes=self.notes,
                    whole_graph=split in ("training", "inference"),
                    with_text=not has_entity_table,
                )
            elif self.relation is None and not parse_columns(self.columns, TRIPLE_ROLES):
                graph = self._read_ontology(Path(source).expanduser())
            else:
                raise InputError(f"{source} is an ontology, and --relation and --columns apply to tables only.")
            graphs.append(dataclasses.replace(graph, splits={split: graph.splits["training"]}))
        return StatedGraph.join(graphs)

    def _add_text(self, graph: StatedGraph, data: Tabular, roles: Mapping[str, Sequence[_Part]]) -> StatedGraph:
        if isinstance(data, str | os.PathLike) and has_kgbert_text(folder := Path(data).expanduser()):
            entities, relations = read_kgbert_text(folder, notes=self.notes)
            # FB15k-237 shares its text with the larger FB15k, so here the triples alone say which entities exist.
            linked = set(graph.linked_ids())
            kept = TextTable(record for record in entities if record.id in linked) or entities
            if len(kept) < len(entities):
                self.notes.append(f"{folder}: left out the text of {len(entities) - len(kept):,} id(s) in no triple")
            graph = dataclasses.replace(graph, entities=kept, relations=relations)
        tables = [read_entity_table(part, columns=self.columns, notes=self.notes) for part in roles.get("entities", ())]
        _refuse_shared_ids(tables)
        tables += [read_relation_table(part, notes=self.notes) for part in roles.get("relations", ())]
        return graph.with_text(StatedGraph.join(tables))

    def _finish(self, graph: StatedGraph, entities: TextSource | None, relations: TextSource | None) -> StatedGraph:
        if entities is not None:
            graph = graph.with_text(self.read_text(entities, graph.linked_ids()))
        if relations is not None:
            graph = graph.with_text(read_relation_table(relations, notes=self.notes))
        return graph.completed(self.notes)


def find_files(data: object) -> dict[str, list[Path]]:
    """Name the files that hold each split and the entities, without reading them."""
    if not isinstance(data, str | os.PathLike):
        return {}
    if not _is_folder(data):
        return {"training": [Path(data).expanduser()]}
    roles = _assign(Reader()._list_parts(data))[0]
    return {role: [part for part in parts if isinstance(part, Path)] for role, parts in roles.items()}


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    return path


def _is_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()


def _is_ontology(source: object) -> TypeGuard[str | os.PathLike[str]]:
    if not isinstance(source, str | os.PathLike) or not (path := Path(source).expanduser()).is_file():
        return False
    return split_name(path)[1] == ".obo" or rdf_syntax(path) is not None


def _stem(name: str) -> str:
    return split_name(Path(name))[0].strip()


def _only(parts: Mapping[str, _Part], source: Tabular) -> Tabular:
    """Give a source's only table. A workbook of several is passed on whole, to be chosen from by the headers."""
    return next(iter(parts.values())) if len(parts) == 1 else source


def _assign(parts: Mapping[str, _Part]) -> tuple[dict[str, list[_Part]], list[str]]:
    """Find the parts that hold each split, the entities and the relations, and name the others."""
    files = {name: part for name, part in parts.items() if isinstance(part, Path)}
    is_kgbert = any(has_kgbert_text(folder) for folder in {path.parent for path in files.values()})
    left = {name: part for name, part in parts.items() if not (is_kgbert and name in KGBERT_FILES)}
    roles = {}
    for role, patterns in _NAMES.items():
        found = find_neo4j_files({name: files[name] for name in left if name in files}, role)
        if not found:
            matches = ([name for name in left if re.fullmatch(pattern, _stem(name))] for pattern in patterns)
            names: list[str] = next(filter(None, matches), [])
            # A spreadsheet is often kept beside its export.
            names = [name for name in names if split_name(Path(name))[1] not in SPREADSHEET_FORMATS] or names
            if len(names) > 1:
                raise InputError(f"The {role} table could be in both {names[0]} and {names[1]}: keep only one there.")
            if role == "training" and not names and len(ontologies := [x for x in left if _is_ontology(left[x])]) == 1:
                names = ontologies
            found = {name: left[name] for name in names}
        if found:
            roles[role] = [part for part in found.values() if part is not None]
            left = {name: part for name, part in left.items() if name not in found}
    return roles, [name for name in left if _stem(name) not in _NOT_DATA]


def _refuse_shared_ids(tables: Sequence[StatedGraph]) -> None:
    records: dict[str, TextRecord] = {}
    for record in (record for table in tables for record in table.entities):
        if records.setdefault(record.id, record) != record:
            raise InputError(
                f"The id {record.id!r} has other text in two files. If these are two entities, give each file its own "
                "id space, as in personId:ID(Person) and :START_ID(Person)."
            )
