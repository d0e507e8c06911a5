"""Which of a user's files hold what, and which reader reads them."""

import dataclasses
import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from pykeen_ate.datasets.readers.files import split_name
from pykeen_ate.datasets.readers.graph import Graph
from pykeen_ate.datasets.readers.rows import TABLE_FORMATS, TableSource
from pykeen_ate.datasets.readers.text import TextSource, read_relation_table, read_text_table
from pykeen_ate.datasets.readers.triples import read_triples
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextTable

__all__ = ["read_graph", "read_text"]

_SPLIT_STEMS = {
    "training": {"train", "training", "triples", "edges"},
    "validation": {"valid", "validation", "val", "dev"},
    "testing": {"test", "testing"},
}


def read_graph(source: TableSource, *, language: str = "en", notes: list[str]) -> Graph:
    """Read a DataFrame, a file or a folder, and add a line to ``notes`` for each thing that is left out."""
    if isinstance(source, pd.DataFrame):
        return Graph({"training": read_triples(source, notes=notes, whole_graph=True)})
    path = _existing(source)
    if path.is_dir():
        return _read_folder(path, notes)
    return Graph({"training": read_triples(path, notes=notes, whole_graph=True)})


def read_text(source: TextSource) -> tuple[TextTable, TextTable]:
    """Read the text of entities and of relations from a folder, or that of entities from a table."""
    if isinstance(source, pd.DataFrame | TextTable) or not (path := _existing(source)).is_dir():
        return read_text_table(source), TextTable()
    graph = _read_folder_text(path, notes=[])
    if not graph.entities:
        raise InputError(f"{path} has no table of entities, such as entities.tsv.")
    return graph.entities, graph.relations


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    return path


def _find(folder: Path, stems: Collection[str]) -> Path | None:
    names = {path: split_name(path) for path in sorted(folder.iterdir()) if path.is_file()}
    paths = [path for path, (stem, suffix) in names.items() if stem in stems and suffix in TABLE_FORMATS]
    if len(paths) > 1:
        raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}: keep only one of them there.")
    return paths[0] if paths else None


def _read_folder(folder: Path, notes: list[str]) -> Graph:
    paths = {split: path for split, stems in _SPLIT_STEMS.items() if (path := _find(folder, stems))}
    if "training" not in paths:
        raise InputError(f"{folder} has no table of triples named triples.* or train.*, such as triples.csv.")
    splits = {split: read_triples(path, notes=notes, whole_graph=split == "training") for split, path in paths.items()}
    return dataclasses.replace(_read_folder_text(folder, notes), splits=splits)


def _read_folder_text(folder: Path, notes: list[str]) -> Graph:
    entities, relations = _find(folder, {"entities", "nodes"}), _find(folder, {"relations"})
    return Graph(
        {},
        read_text_table(entities or TextTable(), notes=notes),
        *read_relation_table(relations or TextTable(), notes=notes),
    )
