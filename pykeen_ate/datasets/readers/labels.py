"""Cells that say whether a triple is true.

A triple is false if its ``label`` says so, or if its ``negated`` is true. A column of another name that holds mostly
truth values is refused until ``--columns`` says what it means. False triples are kept in these places:

- ``dataset.labelled["testing"]`` has every row of a test file with false ones.
- ``dataset.labelled["validation"]`` has every row of a validation file in which at least a quarter are false.
  Thresholds fitted on fewer would call nearly everything true, so false triples are then sampled.
- A split that is held out of the training file gets its share of that file's false triples, if they make such a
  quarter.
- ``dataset.rejected`` has all others.

A label is ``1``, ``true`` or ``yes``, or else ``-1``, ``0``, ``false`` or ``no``. Without a header, it is the fourth
column.
"""

import collections
import re
from collections.abc import Callable, Iterable

from pykeen_ate.datasets.readers.sheet import Sheet

__all__ = ["NUMBER", "holds_truth_values", "read_labels", "refuse_unnamed_labels", "to_label"]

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


def holds_truth_values(cells: Iterable[str], *, verdicts: bool = True) -> bool:
    """Tell whether most of a column's filled cells are labels."""
    counts = collections.Counter(filter(None, cells))
    return 2 * sum(count for cell, count in counts.items() if to_label(cell, verdicts=verdicts)) >= counts.total() > 0


def read_labels(sheet: Sheet, *, required: bool) -> list[str]:
    """Give each row's label from the columns ``label`` and ``negated``, or nothing if the table has neither.

    :param required: refuse an empty cell under ``label``
    """
    if sheet.columns.keys().isdisjoint(["label", "negated"]):
        return []
    stated = ["1"] * len(sheet.rows)
    if "label" in sheet.columns:
        stated = _read_column(sheet, "label", to_label, "1 or -1", may_be_empty=not required)
    negated = _read_column(sheet, "negated", _to_flag, "true or false", may_be_empty=True)
    if both := [row for row, a, b in zip(sheet.rows, stated, negated, strict=True) if (a, b) == ("-1", "1")]:
        raise sheet.table.error(both[0], "the row is both negated and labelled false. Say it in one of the two ways.")
    return ["-1" if flag == "1" else label for label, flag in zip(stated, negated, strict=True)]


def _to_flag(cell: str) -> str:
    # Gene annotations negate with NOT, which as a label would mean the opposite.
    return "1" if cell.lower() in ("not", "negated", "x") else to_label(cell, verdicts=False)


def _read_column(
    sheet: Sheet, role: str, read: Callable[[str], str], expected: str, *, may_be_empty: bool
) -> list[str]:
    cells = sheet.values(role)
    meanings = {cell: read(cell) for cell in set(cells)}
    wrong = {cell for cell, meaning in meanings.items() if not meaning and (cell or not may_be_empty)}
    advice = f"Mend the cell or, if the column says nothing about truth, pass {sheet.option(f'{role}=')}"
    sheet.reject(cells, wrong, f"the {role} is {{}}, not {expected}. {advice}")
    return [meanings[cell] for cell in cells]


def refuse_unnamed_labels(sheet: Sheet) -> None:
    """Refuse a column without a role that may be saying which rows are false, unless ``--columns`` settles it."""
    if "label" in sheet.columns or not {"label", "negated"}.isdisjoint(sheet.chosen):
        return
    for position in sheet.unused:
        name, cells = sheet.name(position), sheet.cells(position)
        sheet.reject(
            cells,
            _may_mark_false(name, cells),
            f"the column {name!r} holds truth values, and here {{}}. If true marks a fact, pass "
            f"{sheet.option(f'label={name}')}. If true or NOT marks a false triple, pass "
            f"{sheet.option(f'negated={name}')}. If the column says nothing about truth, pass {sheet.option('label=')}",
        )


def _may_mark_false(header: str, cells: Iterable[str]) -> set[str]:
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
