"""How large a graph is, from its dataset or, long before that is read, from its files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from pykeen_ate.datasets.readers.layout import find_files
from pykeen_ate.tables.files import read_pieces, split_name
from pykeen_ate.text.table import TextTable

__all__ = ["GraphSize"]

_ROW_A_LINE = {"", ".tsv", ".tab", ".csv", ".txt"}
#: Smaller files are read within seconds.
_WORTH_COUNTING = 2**24
#: So much of a line in a table of entities is taken to be ids and other columns than text.
_OTHER_CHARACTERS = 30


class GraphSize(NamedTuple):
    """The numbers from which the memory for training is estimated."""

    entities: int
    triples: int
    #: Of the entities' names and descriptions.
    characters: int

    @classmethod
    def of(cls, entities: TextTable, triples: int) -> Self:
        """Measure a graph that has been read."""
        return cls(len(entities), triples, sum(len(record.passage) for record in entities))

    @classmethod
    def of_files(cls, data: str | os.PathLike[str], entities: str | os.PathLike[str] | None = None) -> Self:
        """Count the lines of a graph's large text files. What other files hold counts as nothing."""
        files = find_files(data)
        tables = files.get("entities", []) if entities is None else [Path(entities).expanduser()]
        (triples, _), (rows, characters) = _count(files.get("training", [])), _count(tables)
        return cls(rows, triples, max(0, characters - _OTHER_CHARACTERS * rows))


def _count(paths: Iterable[Path]) -> tuple[int, int]:
    lines = characters = 0
    for path in paths:
        if path.is_file() and split_name(path)[1] in _ROW_A_LINE and path.stat().st_size > _WORTH_COUNTING:
            for piece in read_pieces(path):
                lines, characters = lines + piece.count("\n"), characters + len(piece)
    return lines, characters
