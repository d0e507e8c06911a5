"""The entities or relations that a user restricts a question's answers to."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pykeen_ate.curation.answers.knowledge import Knowledge
from pykeen_ate.curation.common.names import Names, fold
from pykeen_ate.datasets.readers import TableSource
from pykeen_ate.datasets.readers.columns import ENTITY_ROLES
from pykeen_ate.datasets.readers.sheet import Sheet, read_table
from pykeen_ate.errors import InputError

__all__ = ["Among", "listed", "of_types"]

logger = logging.getLogger(__name__)

#: A file or a DataFrame with one id or name in each row, or a list of them.
Among: TypeAlias = TableSource | Iterable[Any]
_ROLES = {role: ENTITY_ROLES[role] for role in ("id", "name")}
_MAX_LISTED = 10


def of_types(knowledge: Knowledge, types: Iterable[str]) -> np.ndarray:
    """Mark the entities that have one of these types, shape ``(entities,)``.

    A type is one that a table gives, with or without its prefix. Failing that it is a class, which holds the entities
    below it.
    """
    known = sorted({kind for record in knowledge.entities for kind in record.types})
    is_marked = np.zeros(len(knowledge.entities), dtype=bool)
    for name in types:
        if kinds := {kind for kind in known if fold(name) in (fold(kind), fold(kind.rpartition(":")[2]))}:
            is_marked |= [not kinds.isdisjoint(record.types) for record in knowledge.entities]
        elif len(knowledge.logic.upward) and (knowledge.names.matches(name) or not known):
            is_marked |= knowledge.logic.is_below(np.arange(len(is_marked)), knowledge.names.find(name))
        elif known:
            examples = ", ".join(known[:_MAX_LISTED]) + ", ..." * (len(known) > _MAX_LISTED)
            raise InputError(f"No entity has the type {name!r}. The run has the types {examples}.")
        else:
            raise InputError("The graph has neither types nor classes. Give the entities' table a column named type.")
    return is_marked


def listed(among: Among, names: Names) -> np.ndarray:
    """Mark the records of ``names`` that a list holds. An unknown or ambiguous one is an error."""
    if isinstance(among, str | os.PathLike | pd.DataFrame):
        items = _read_list(among, names)
    else:
        items = (("The candidates", str(item)) for item in among)
    is_marked = np.zeros(len(names.table), dtype=bool)
    for place, item in items:
        try:
            is_marked[names.find(item)] = True
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    if not is_marked.any():
        raise InputError("The list of candidates is empty.")
    return is_marked


def _read_list(source: Any, names: Names) -> Iterator[tuple[str, str]]:
    """Yield each row's place and its cell under ``id`` or ``name``, or else its first cell."""
    notes: list[str] = []
    sheet = Sheet.find(read_table(source, _ROLES, notes=notes), _ROLES, {}, width=1, notes=notes)
    for note in notes:
        logger.warning("%s", note)
    column = (sheet.columns.get("id") or sheet.columns.get("name") or [0])[0]
    for row in sheet.rows:
        # In a plain list, nobody quotes a name that holds a comma.
        lines = (separator.join(row.cells) for separator in ((", ", ",") if not sheet.header else ()))
        yield f"{sheet.table.name}, {sheet.table.unit} {row.line}", next(filter(names.matches, lines), row.cell(column))
