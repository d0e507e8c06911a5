"""Matching text to a graph's labels, also after PyKEEN's binary format has damaged them."""

import collections
import contextlib
import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pykeen_ate.errors import InputError
from pykeen_ate.tables.rows import compose
from pykeen_ate.text.table import TextTable

__all__ = ["check_overlap", "describe_missing_text", "respell", "restore_labels"]

logger = logging.getLogger(__name__)

#: Text is refused when it matches less than this share of the smaller side, the graph's labels or the table's ids.
MIN_OVERLAP = 0.5
#: And when it covers less than this share of the graph, since a large table matches a few labels by chance.
MIN_COVERAGE = 0.01
#: Labels are opaque when at least this share has a digit, and their words tell at most that share of them apart.
MIN_NUMBERED, MAX_WORDED = 0.9, 0.2

_WORD = re.compile(r"(?<![^\W_])[^\W\d_]+(?![^\W_])")


def restore_labels(label_to_id: Mapping[Any, int] | None, count: int, known: TextTable) -> list[str]:
    """List the labels by id.

    PyKEEN's cache reads ``00260881`` back as a number and ``NA`` as NaN. A number is mended from the ``known`` ids.
    """
    id_to_label = {id_: label for label, id_ in (label_to_id or {}).items()}
    labels = [id_to_label.get(id_) for id_ in range(count)]
    if label_to_id is None:
        return [str(id_) for id_ in range(count)]
    if all(isinstance(label, str) for label in labels):
        return labels  # type: ignore[return-value]

    spellings = collections.defaultdict(list)
    for record in known:
        with contextlib.suppress(ValueError):
            spellings[int(record.id) if record.id.isdecimal() else float(record.id)].append(record.id)
    restored = []
    lost = 0
    for id_, label in enumerate(labels):
        if label is None or label != label:
            restored.append(f"<unknown {id_}>")
            lost += 1
        else:
            restored.append(spellings[label][0] if len(spellings[label]) == 1 else str(label))
    if lost:
        logger.warning(
            "PyKEEN's dataset cache lost %d label(s), such as NA or null, which therefore get no text. "
            "Pass dataset_kwargs=dict(force=True) to read the dataset afresh.",
            lost,
        )
    return restored


def check_overlap(table: TextTable, labels: Sequence[str]) -> None:
    """Refuse text whose ids are not those of the graph."""
    unmatched = [label for label in labels if label not in table.positions]
    matched = len(labels) - len(unmatched)
    if matched >= max(1, MIN_OVERLAP * min(len(labels), len(table)), MIN_COVERAGE * len(labels)):
        return
    in_graph = set(labels)
    unused = [record.id for record in table if record.id not in in_graph] or list(table.positions)
    raise InputError(
        f"The text matches only {matched:,} of the graph's {len(labels):,} entities. The graph has ids such as "
        f"{unmatched[:3]}, and the text has ids such as {unused[:3]}. Use the same ids in both."
    )


def respell(table: TextTable, labels: Sequence[str], present: Mapping[str, str]) -> TextTable:
    """Rename records to the graph's labels, where the two differ only in Unicode form or one is a former id.

    :param present: from each former id to the present one
    """
    missing = {_present_id(label, present): label for label in labels if label not in table.positions}
    if not missing:
        return table
    in_graph = set(labels)
    new_ids = {
        x.id: label for x in table if x.id not in in_graph and (label := missing.get(_present_id(x.id, present)))
    }
    return (
        TextTable(dataclasses.replace(x, id=new_ids[x.id]) if x.id in new_ids else x for x in table)
        if new_ids
        else table
    )


def _present_id(id_: str, present: Mapping[str, str]) -> str:
    return present.get(id_ := compose(id_), id_)


def describe_missing_text(entities: TextTable) -> str | None:
    """Say how to give text, if no entity has any and the ids, such as ``Q1007``, cannot be read as words either."""
    if not entities or any(x.name or x.description or x.aliases or x.short_description for x in entities):
        return None
    if sum(any(map(str.isdigit, x.id)) for x in entities) < MIN_NUMBERED * len(entities):
        return None
    if len({tuple(_WORD.findall(x.id)) for x in entities}) > max(1, MAX_WORDED * len(entities)):
        return None
    return (
        f"no entity has text, and ids such as {entities[0].id!r:.60} are not words, so a model has nothing to read. "
        "Give a table of id, name and description: with --entities FILE, with entities= for a TextDataset, or with "
        "model_kwargs=dict(text=FILE) in a pipeline"
    )
