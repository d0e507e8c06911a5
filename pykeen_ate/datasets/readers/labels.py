"""Cells that say whether a triple is true."""

import collections
import re
from collections.abc import Iterable

__all__ = ["NUMBER", "may_mark_false", "to_label"]

NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")

_TRUTH_VALUES = dict.fromkeys(("true", "t", "yes", "y", 1), "1") | dict.fromkeys(("false", "f", "no", "n", 0, -1), "-1")
# A spreadsheet exports truth values in its own language.
_TRUE = "positive pos correct valid right accepted wahr vrai verdadero verdadeiro vero waar"
_FALSE = "negative neg incorrect invalid wrong rejected not falsch faux falso onwaar"
_LABELS = _TRUTH_VALUES | dict.fromkeys(_TRUE.split(), "1") | dict.fromkeys(_FALSE.split(), "-1")
_NEGATING_HEADER = re.compile(r"negat|false|wrong|incorrect|invalid|reject", flags=re.IGNORECASE)


def to_label(cell: str, *, verdicts: bool = True) -> str:
    """Give ``"1"``, ``"-1"``, or ``""`` for a cell that is no label.

    :param verdicts: also read words such as "negative", which could be a relation's name
    """
    cell = cell.lower().replace("−", "-")
    return (_LABELS if verdicts else _TRUTH_VALUES).get(float(cell) if NUMBER.fullmatch(cell) else cell, "")


def may_mark_false(header: str, cells: Iterable[str]) -> set[str]:
    """Give those of a column's values that may be saying that their row is false, whatever the column's name."""
    counts = collections.Counter(cells)
    labels = {cell: to_label(cell) for cell in counts if cell}
    others = [cell for cell, label in labels.items() if not label]
    # Labels have a stray "?" or "NA" among them, whereas counts and confidences have many zeros and ones.
    least_share = 0.9 if any(map(NUMBER.fullmatch, others)) else 0.5
    if sum(counts[cell] for cell in others) >= (1 - least_share) * sum(counts[cell] for cell in labels):
        return set()
    false = {cell for cell, label in labels.items() if label == "-1"}
    # A flag that is off in every row says nothing, but -1 is not how a flag is off.
    is_flag = len(counts) == 1 and all(to_label(cell, verdicts=False) and cell[0] not in "-−" for cell in false)
    negated = {cell for cell, label in labels.items() if label == "1" and _NEGATING_HEADER.search(header)}
    return (set() if is_flag else false) or negated
