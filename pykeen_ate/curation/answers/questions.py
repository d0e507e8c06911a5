"""Triples, queries and decisions, in whichever form a caller has them."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pykeen_ate.curation.answers.knowledge import Knowledge
from pykeen_ate.datasets import read_triples
from pykeen_ate.datasets.readers import COLUMNS, Columns, TableSource, read_sheet
from pykeen_ate.datasets.readers.ontology import shorten
from pykeen_ate.errors import InputError
from pykeen_ate.graph.directions import Directed

__all__ = [
    "OPEN",
    "OneOrMore",
    "Questions",
    "as_list",
    "find_queries",
    "find_questions",
    "find_triples",
    "is_several",
    "to_queries",
    "unknown_entities",
]

logger = logging.getLogger(__name__)

Questions: TypeAlias = TableSource | Iterable[Sequence[Any] | Mapping[str, Any]]
OneOrMore: TypeAlias = str | Iterable[str]

_QUERY_HEADERS = {
    "head": "head subject source",
    "relation": "relation predicate property",
    "tail": "tail object target",
}
_OPEN_END = ("", "?")
_TWO_PARTS = "Give either a head or a tail with a relation, or both without one. The part left out is predicted."
#: Stands in a question for the part that is asked for.
OPEN = -1


def is_several(names: OneOrMore | None) -> bool:
    """Tell a list of ids or names from a single one, which may be a number."""
    return isinstance(names, Iterable) and not isinstance(names, str)


def as_list(names: Any) -> list[str]:
    """Give none, one or several ids or names as a list."""
    return [] if names is None else [str(name) for name in (names if is_several(names) else [names])]


def find_questions(
    knowledge: Knowledge,
    *,
    head: OneOrMore | None,
    relation: OneOrMore | None,
    tail: OneOrMore | None,
    questions: TableSource | None = None,
) -> np.ndarray:
    """Give questions as triples of shape ``(n, 3)``, each with :data:`OPEN` for the part that it asks for."""
    heads, relations, tails = map(as_list, (head, relation, tail))
    if questions is not None:
        if heads or tails:
            raise InputError("Give either a table of questions, or heads or tails.")
        return np.array([*_read_questions(knowledge, questions, relations)])
    if not relations and bool(heads) != bool(tails):
        raise InputError("Give the relation to ask about, or both a head and a tail.")
    choices: list[Sequence[str | None]] = [part if part else (None,) for part in (heads, tails, relations)]
    return np.array([_find_question(knowledge, h, r, t) for h, t, r in itertools.product(*choices)])


def to_queries(questions: np.ndarray) -> np.ndarray:
    """Give the anchors and directed relations of ``(n, 3)`` questions for a head or a tail, shape ``(n, 2)``."""
    edges = Directed.edges(questions)
    return np.where(questions[:, :1] == OPEN, Directed.reverse(edges), edges)[:, :2]


def find_queries(knowledge: Knowledge, *, head: str | None, relation: str, tail: str | None) -> np.ndarray:
    """Give the anchor and the directed relation of a question for a head or a tail, shape ``(1, 2)``."""
    if not relation:
        raise InputError("Give the relation to ask about.")
    return to_queries(find_questions(knowledge, head=head, relation=relation, tail=tail))


def _find_question(knowledge: Knowledge, head: str | None, relation: str | None, tail: str | None) -> list[int]:
    if [head, relation, tail].count(None) != 1:
        raise InputError(_TWO_PARTS)
    parts = (knowledge.names, head), (knowledge.relation_names, relation), (knowledge.names, tail)
    return [OPEN if text is None else names.find(text) for names, text in parts]


def _read_questions(knowledge: Knowledge, source: TableSource, relations: list[str]) -> Iterator[list[int]]:
    """Read a table of questions. A row with one end and no relation is asked with each of the given ones."""
    notes: list[str] = []
    sheet = read_sheet(source, _QUERY_HEADERS, notes=notes)
    for note in notes:
        logger.warning("%s", note)
    if not len(sheet) or not ("head" in sheet or "tail" in sheet):
        raise InputError(f"{sheet.attrs['name']} has no questions. It needs rows under a header with head or tail.")
    for line, *cells in sheet.reindex(columns=COLUMNS, fill_value="").itertuples():
        head, relation, tail = (None if cell in _OPEN_END else cell for cell in cells)
        try:
            lacks_relation = relation is None and (head is None) != (tail is None)
            if lacks_relation and not relations:
                raise InputError("The question has no relation.")
            for name in relations if lacks_relation else [relation]:
                yield _find_question(knowledge, head, name, tail)
        except InputError as error:
            raise InputError(f"{sheet.attrs['name']}, {sheet.index.name} {line}: {error}") from None


def find_triples(
    triples: Questions, knowledge: Knowledge, columns: Columns
) -> tuple[np.ndarray, pd.Series | None, list[str]]:
    """Give every row's ids, shape ``(n, 3)``; the rows' labels, if they have any; and each row's place for messages."""
    notes: list[str] = []
    given = _read_triples(triples, columns, notes)
    for note in notes:
        logger.warning("%s", note)
    source = triples if isinstance(triples, str | os.PathLike) else "The triples"
    found, places = [], [f"{source}, {given.index.name} {line}" for line in given.index]
    for place, row in zip(places, given[COLUMNS].itertuples(index=False), strict=True):
        try:
            found.append(knowledge.find(*row))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    labels = pd.Series([int(x) if x else None for x in given["label"]], dtype="Int64") if "label" in given else None
    return np.array(found, dtype=np.int64).reshape(-1, 3), labels, places


def unknown_entities(triples: Questions, knowledge: Knowledge, columns: Columns) -> list[str]:
    """List, once each, the heads and tails that stand for no entity, present or obsolete."""
    ends = dict.fromkeys(_read_triples(triples, columns, [])[COLUMNS[::2]].to_numpy().ravel())
    return [x for x in ends if not knowledge.names.matches(x) and shorten(x) not in knowledge.run.schema.obsolete]


def _read_triples(triples: Questions, columns: Columns, notes: list[str]) -> pd.DataFrame:
    """Give :func:`~pykeen_ate.datasets.read_triples`'s table. Every row of an input in memory is in it."""
    if isinstance(triples, str | os.PathLike):
        return read_triples(triples, columns=columns, notes=notes, as_facts=False)
    frame = triples if isinstance(triples, pd.DataFrame) else _to_frame(list(triples))
    if not len(frame):
        return pd.DataFrame(columns=COLUMNS)
    given = read_triples(frame, columns=columns, notes=notes, as_facts=False)
    # Callers join the verdicts to their rows by position.
    if skipped := set(range(1, len(frame) + 1)).difference(given.index):
        raise InputError(f"The triples, row {min(skipped)}: this is empty, a header or a comment. Remove it.")
    return given


def _to_frame(rows: list[Any]) -> pd.DataFrame:
    if all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(rows, dtype=object)
    is_row = (isinstance(row, Iterable) and not isinstance(row, str | Mapping) for row in rows)
    if not all(is_row) or {len(row) for row in rows} not in ({3}, {4}):
        raise InputError("Give the triples as a list of (head, relation, tail), or of (head, relation, tail, label).")
    return pd.DataFrame(map(list, rows), columns=[*COLUMNS, "label"][: len(rows[0])], dtype=object)
