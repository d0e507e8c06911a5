"""Neo4j's import files, which are known by their headers: their names are free, and there may be many.

The headers are ``:START_ID``, ``:END_ID``, ``:TYPE`` and ``:ID``, and ``:LABEL`` is a type. Id spaces stay apart: ``1``
under ``:ID(Person)`` becomes ``Person:1``. ``roles_header.csv`` heads ``roles.csv`` or ``roles-part1.csv``.
"""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from pykeen_ate.errors import InputError
from pykeen_ate.tables.files import peek, split_name
from pykeen_ate.tables.formats import read_tables
from pykeen_ate.tables.rows import Table

__all__ = ["find_neo4j_files"]

_HEADERS = {"training": r".*:START_ID\b", "entities": r"(?!.*:START_ID\b).*:ID\b"}
_HEADER_FILE = re.compile(r"(.*?)[-_.]?header")


def find_neo4j_files(files: Mapping[str, Path], role: str) -> dict[str, Path | Table | None]:
    """Give, by their names, the files of relationships (``"training"``) or of nodes (``"entities"``).

    A header in a file of its own, ``roles_header.csv``, goes on top of ``roles.csv`` or ``roles-part1.csv``, and its
    own entry is ``None``.
    """
    found: dict[str, Path | Table | None] = {}
    for name, path in files.items():
        if role not in _HEADERS or not re.match(_HEADERS[role], start := peek(path)):
            continue
        found[name] = path
        if "\n" not in start.strip() and (subject := _HEADER_FILE.fullmatch(split_name(path)[0])):
            pattern = re.escape(subject[1]) + r"([-_.]?(part|data)?\d*)"
            bodies = {name: body for name, body in files.items() if re.fullmatch(pattern, split_name(body)[0])}
            if not bodies:
                raise InputError(f"{path} holds only a header, and no file named {subject[1]}.* has its rows.")
            header = read_tables(path)[""].rows[0].cells
            found[name] = None
            found |= {name: dataclasses.replace(read_tables(body)[""], header=header) for name, body in bodies.items()}
    return found
