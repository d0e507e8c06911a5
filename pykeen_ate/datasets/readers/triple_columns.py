"""Which columns of a table hold the head, the relation and the tail.

- In a KGX export, ``predicate`` is the relation, also beside ``relation``.
- In a Gephi export, ``Type`` holds directions, and ``Label`` or ``Kind`` is the relation. A relation whose edges are
  all ``Undirected`` is symmetric.
- Under ``child`` and ``parent``, the child is the head of ``is_a`` and its like. For any other ``--relation``,
  ``--columns`` must say which is the head.
"""

import collections
import itertools
from collections.abc import Iterable, Sequence

from pykeen_ate.datasets.readers.columns import TRIPLE_ROLES, Columns, find_roles, header_key, parse_columns
from pykeen_ate.datasets.readers.labels import holds_truth_values
from pykeen_ate.datasets.readers.sheet import MAX_TITLE_ROWS, Sheet, placeholders, read_table
from pykeen_ate.datasets.readers.stated import COLUMNS
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.tables.formats import Tabular
from pykeen_ate.tables.rows import Row

__all__ = ["find_triple_columns"]

#: KGX has further columns such as ``relation`` and ``source``, which these three outrank.
_KGX = {"head": "subject", "relation": "predicate", "tail": "object"}
#: What Gephi writes in the column ``Type``.
_DIRECTIONS = {"directed", "undirected", "mutual", "mixed"}


def find_triple_columns(
    source: Tabular, columns: Columns, relation: str | None, notes: list[str], *, whole_graph: bool
) -> Sheet:
    """Find the columns of the head, the relation and the tail, or raise an error that shows the ``--columns`` to pass.

    :param whole_graph: whether the table is large enough for its ids to repeat, unlike a test split. A first row
        that shares no id with the others is then refused, since it is probably an unknown header.
    """
    chosen = parse_columns(columns, TRIPLE_ROLES)
    if relation is not None and (chosen.get("relation") or not relation.strip()):
        raise InputError("--relation needs a name, and then --columns cannot give the relation a column.")
    table = read_table(source, TRIPLE_ROLES, notes=notes, spaces_separate=True)
    widths = collections.Counter(len(row.cells) for row in table.rows[:MAX_TITLE_ROWS] if len(row.cells) > 1)
    holds_pairs = 2 * widths[2] > widths.total()
    sheet = Sheet.find(table, TRIPLE_ROLES, chosen, width=2 if holds_pairs else 3, notes=notes)
    if not sheet.rows:
        raise InputError(f"{table.name} is empty: it has no triples.")

    needed = COLUMNS if relation is None else ["head", "tail"]
    if sheet.header:
        _prefer_kgx(sheet)
        _sort_type_and_label(sheet, needs_relation=relation is None)
    elif not any(chosen.values()):
        _assign_by_position(sheet, needed, whole_graph)
    elif whole_graph and _looks_like_header(sheet.rows, len(sheet.rows[0].cells)):
        notes.append(f"{table.name} was read without a header. {sheet.outline} If that is one, name its columns")
    _check_roles(sheet, needed)
    if not sheet.header:  # so that a further column is noted, and checked for labels
        sheet.header = [str(n + 1) for n in range(max(len(row.cells) for row in sheet.rows))]
    if relation is not None:
        _check_one_relation(sheet, relation)
    return sheet


def _prefer_kgx(sheet: Sheet) -> None:
    """Let ``subject``, ``predicate`` and ``object`` outrank other known headers, if the table has all three."""
    keys = [header_key(cell) for cell in sheet.header]
    if all(keys.count(key) == 1 for key in _KGX.values()) and "head" not in keys and "tail" not in keys:
        taken = {position for role in sheet.chosen for position in sheet.columns.get(role, ())}
        for role, key in _KGX.items():
            if role not in sheet.chosen and keys.index(key) not in taken:
                sheet.columns[role] = [keys.index(key)]


def _sort_type_and_label(sheet: Sheet, *, needs_relation: bool) -> None:
    """Tell by their cells what ``type`` and ``label`` mean. In Gephi, they are the direction and the relation."""

    def headed(role: str, *keys: str) -> list[int]:
        positions = () if role in sheet.chosen else sheet.columns.get(role, ())
        return [position for position in positions if header_key(sheet.header[position]) in keys]

    types, labels = headed("relation", "type", "kind"), headed("label", "label", "labels")
    is_open = "relation" not in sheet.chosen and types == sheet.columns.get("relation", [])
    directions = [n for n in types if _holds_directions(sheet.cells(n))]
    types = [n for n in types if n not in directions and any(sheet.cells(n))]
    # "positive" and "negative" are relations only if nothing else can be.
    verdicts = bool(types) or not (is_open and needs_relation)
    captions = [n for n in labels if not holds_truth_values(sheet.cells(n), verdicts=verdicts)]

    found = {"direction": directions[:1], "label": [n for n in sheet.columns.get("label", ()) if n not in captions]}
    if is_open:
        found["relation"] = types + [n for n in captions if any(sheet.cells(n))]
    sheet.columns = {role: positions for role, positions in (sheet.columns | found).items() if positions}


def _holds_directions(cells: Sequence[str]) -> bool:
    return 2 * sum(cell.lower() in _DIRECTIONS for cell in cells) > len(cells)


def _check_roles(sheet: Sheet, needed: Sequence[str]) -> None:
    if missing := [role for role in needed if role not in sheet.columns]:
        problem = f"has no known header for the {' or the '.join(missing)}. {sheet.outline}"
        if "relation" in missing:
            problem += " If all rows have one relation, name it with --relation NAME (relation= in Python)."
        if missing == ["relation"] and all(len(row.cells) == 2 for row in sheet.rows):
            raise InputError(f"{sheet.table.name} {problem}")
        raise sheet.refusal(problem, placeholders(missing))
    for first, second in itertools.combinations(needed, 2):
        if sheet.columns[first] == sheet.columns[second]:
            raise InputError(f"--columns makes one column of {sheet.table.name} both the {first} and the {second}.")


def _check_one_relation(sheet: Sheet, relation: str) -> None:
    if "relation" in sheet.columns:
        problem = f"has relations in the column {sheet.name(sheet.columns['relation'][0])!r}, so leave out --relation"
        raise sheet.refusal(f"{problem}, unless that column means something else", "relation=")
    head, tail = (sheet.name(sheet.columns[side][0]) for side in ("head", "tail"))
    usual = Schema().with_usual_hierarchy({relation: ""})
    is_settled = "head" in sheet.chosen or usual.broader or usual.instance_of
    if not is_settled and header_key(tail).startswith("parent"):
        problem = f"does not say whether {relation!r} leads from the child to the parent, or the other way"
        raise sheet.refusal(problem, f"head={head},tail={tail}", f"head={tail},tail={head}")


def _assign_by_position(sheet: Sheet, needed: Sequence[str], whole_graph: bool) -> None:
    """Take the columns of a table without a header in their usual order, unless that looks wrong."""
    first, width = sheet.rows[0], len(sheet.rows[0].cells)
    if width > len(needed) + 1:
        return
    if whole_graph and width >= len(needed) and _looks_like_header(sheet.rows, len(needed)):
        raise sheet.refusal(
            f"may start with a header that is not known here, or with a triple. {sheet.outline} Give numbers "
            "only if that row is a triple",
            placeholders(needed),
            ",".join(f"{role}={n + 1}" for n, role in enumerate(needed)),
        )
    if ragged := next((row for row in sheet.rows if len(row.cells) != width), None):
        row, other = (first, ragged) if width < len(needed) else (ragged, first)
        found = f"found {len(row.cells)} cell(s), {row.cells[:5]!s:.100}"
        raise sheet.table.error(row, f"{found}, but {sheet.table.unit} {other.line} has {len(other.cells)}.")
    if whole_graph and width >= len(needed) == 3 and (place := _misplaced_relations(sheet.rows)):
        problem = f"seems to have its relations in the {place} column, not the second. {sheet.outline}"
        raise sheet.refusal(problem, placeholders(needed))

    roles: Iterable[str] = ()
    if width == 2:
        roles = ["head", "tail"]
    elif width >= len(needed) and (width == len(needed) or "label" in sheet.chosen):
        roles = needed
    elif width > len(needed) and holds_truth_values(sheet.cells(width - 1)):
        roles = [*needed, "label"]
    sheet.columns = {role: [position] for position, role in enumerate(roles)}


def _looks_like_header(rows: Sequence[Row], width: int) -> bool:
    """Tell whether the first row shares no id with the others, although it has a known header or their ids repeat."""
    first, *others = rows
    cells = set(first.cells[:width])
    if any(not cells.isdisjoint(row.cells) for row in others) or holds_truth_values(first.cells[width:]):
        return False
    named = any(len(first.cells[n]) > 1 for found in find_roles(first.cells, TRIPLE_ROLES).values() for n in found)
    return named or len({cell for row in others for cell in row.cells[:width]}) < width * len(others)


def _misplaced_relations(rows: Sequence[Row]) -> str | None:
    """Say ``"first"`` or ``"third"`` if that column seems to hold the relations, and not the second.

    Relations are few and occur in no other column, whereas the columns of heads and tails share many ids.
    """
    first, second, third = ({row.cells[column] for row in rows} for column in range(3))
    for place, own, other in (("first", first, third), ("third", third, first)):
        is_apart = len(own) < len(second) and own.isdisjoint(second) and own.isdisjoint(other)
        if is_apart and len(second & other) >= max(2, min(len(second), len(other)) / 4):
            return place
    return None
