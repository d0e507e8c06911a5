"""Refusing a table in which a header of several meanings has a role that an unused column might have.

In ``gene,relation,target,source``, the header ``source`` suggests the head, but it names where the fact comes from.
Such a *loose* header keeps its role if no unused column could play that role, or if the cells bear the header out.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from pykeen_ate.datasets.readers.columns import TRIPLE_ROLES, find_roles, header_key
from pykeen_ate.datasets.readers.labels import NUMBER, holds_truth_values
from pykeen_ate.datasets.readers.sheet import Sheet
from pykeen_ate.errors import InputError

__all__ = ["check_text_headers", "check_triple_headers"]

#: The headers that have one meaning in a table of triples. Any other that has one of these roles is loose.
_FIRM = re.compile(r":.*|(head|tail)(id|entity|node)?|(relation|predicate|relationship)(id|type)?")
#: The loose headers in a table of entities or relations.
_LOOSE = {
    "id": {"key", "code"},
    "name": {"label", "title", "term"},
    "description": {"abstract", "comment", "summary", "text"},
}
#: The endings of headers that tell something about a row, such as how sure it is, and never hold its parts.
_ABOUT_THE_ROW = re.compile(
    r"(weight|score|confidence|probability|pvalue|count|date|time|timestamp|timeset|year|source|provenance|evidence"
    r"|reference|citation|publication|pmid|doi|url|xref|sentence|note|comment|curator|status|split|direction|directed"
    r"|qualifier|remark|reviewer|createdby|addedby|method|database|dataset)s?(id)?$"
)
_ROW_IDS = {"id", "edgeid", "rowid", "row", "index", "no", "key", "unnamed0"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_IDENTIFIER = re.compile(r"\S+:\S+")
#: Two columns hold the same kind of thing if they share this much of the smaller one's distinct values.
_MIN_SHARED = 0.2
#: A column that could play a role is filled in at least this share of the rows.
_MIN_FILLED = 0.5
#: Text of so many words on average is a description, and no id or name.
_PROSE_WORDS = 5


def check_triple_headers(sheet: Sheet) -> None:
    """Refuse a loose header of the head, the relation or the tail, where an unused column could be meant."""
    keys = {role: _key(sheet, role) for role in ("head", "tail", "relation") if role in sheet.columns}
    loose = [role for role, key in keys.items() if role not in sheet.chosen and not _FIRM.fullmatch(key)]
    if keys["head"].startswith("subject") and keys["tail"].startswith("object"):
        loose = [role for role in loose if role == "relation"]
    if not loose:
        return
    # Columns such as source_name and target_type describe an end.
    stems = "|".join(re.escape(re.sub("(id|index)$", "", keys[end])) for end in ("head", "tail"))
    describing = re.compile(f"({stems})(name|label|type|category|kind)")
    candidates = [n for n in _candidates(sheet) if not describing.fullmatch(header_key(sheet.header[n]))]
    tests = {"head": _could_be_an_end, "tail": _could_be_an_end, "relation": _could_be_the_relation}
    _refuse(sheet, {role: [n for n in candidates if tests[role](sheet, role, n)] for role in loose}, can_choose=True)


def check_text_headers(sheet: Sheet, *, can_choose: bool) -> None:
    """Refuse a loose header of the id, the name or the description, where an unused column could be meant.

    :param can_choose: whether ``--columns`` applies to this table
    """
    found = [role for role in _LOOSE if role in sheet.columns and role not in sheet.chosen]
    loose = [role for role in found if sheet.header and _key(sheet, role) in _LOOSE[role]]
    if not loose:
        return
    tests = {"id": _could_be_the_id, "name": _could_be_the_name, "description": _could_be_the_description}
    candidates = _candidates(sheet)
    rivals = {role: [n for n in candidates if tests[role](sheet, role, n)] for role in loose}
    _refuse(sheet, rivals, can_choose=can_choose)


def _key(sheet: Sheet, role: str) -> str:
    return header_key(sheet.header[sheet.columns[role][0]])


def _candidates(sheet: Sheet) -> list[int]:
    """List the unused columns that are filled, and not with measurements, dates or truth values."""
    positions = []
    for position in sheet.unused:
        if _ABOUT_THE_ROW.search(header_key(sheet.header[position])):
            continue
        cells = _filled(sheet.cells(position))
        if len(cells) < _MIN_FILLED * len(sheet.rows):
            continue
        if not _mostly(_is_measurement, cells) and not holds_truth_values(cells, verdicts=False):
            positions.append(position)
    return positions


def _could_be_an_end(sheet: Sheet, role: str, position: int) -> bool:
    """Tell whether a column could be the head or tail. Both ends hold entities, so they tend to share values."""
    cells = sheet.cells(position)
    if _is_prose(cells) or (role == "tail" and position == 0):
        return False
    other_role = "tail" if role == "head" else "head"
    own, other_end = set(sheet.values(role)), set(sheet.values(other_role))
    is_borne_out = len(other_end & own) >= _MIN_SHARED * min(len(own), len(other_end))
    shares_more = len(other_end.intersection(cells)) > len(other_end & own)
    if header_key(sheet.header[position]) not in _ROW_IDS or len(set(cells)) < len(cells):
        return shares_more or not is_borne_out
    # This may be each edge's own id. If it is a number, it shares values with numbered entities by chance.
    is_in_order = sheet.columns["head"] < sheet.columns["tail"]
    return not is_borne_out and (shares_more or not is_in_order)


def _could_be_the_relation(sheet: Sheet, role: str, position: int) -> bool:
    """Tell whether a column holds a few words, each in many rows, and its header does not name an end."""
    cells = sheet.cells(position)
    if find_roles([sheet.header[position]], TRIPLE_ROLES).keys() & {"head", "tail"}:
        return False
    most = max(len(cells) / 2, len(set(sheet.values(role))))
    return len(set(cells)) <= most and not _is_prose(cells) and not _mostly(NUMBER.fullmatch, cells)


def _could_be_the_id(sheet: Sheet, role: str, position: int) -> bool:
    """Tell whether a column stands first and differs in every row, without just numbering the rows."""
    cells = sheet.cells(position)
    if header_key(sheet.header[position]) in _ROW_IDS:
        return False
    return position < sheet.columns[role][0] and len(set(cells)) == len(cells) and not _is_prose(cells)


def _could_be_the_name(sheet: Sheet, role: str, position: int) -> bool:
    """Tell whether a column of short texts tells the rows apart better, or as well and stands first."""
    cells = sheet.cells(position)
    if _is_prose(cells) or _mostly(NUMBER.fullmatch, cells) or _mostly(_IDENTIFIER.fullmatch, cells):
        return False
    variety, own_variety = len(set(_filled(cells))), len(set(_filled(sheet.values(role))))
    return variety > own_variety or (variety == own_variety and position < sheet.columns[role][0])


def _could_be_the_description(sheet: Sheet, role: str, position: int) -> bool:
    """Tell whether a column of prose has more text, or stands first."""
    cells = sheet.cells(position)
    has_more = sum(map(len, cells)) > sum(map(len, sheet.values(role)))
    return _is_prose(cells) and (has_more or position < sheet.columns[role][0])


def _refuse(sheet: Sheet, rivals: Mapping[str, Sequence[int]], *, can_choose: bool) -> None:
    """Raise an error about the first role that has rivals. Each choice that it shows also settles the other roles."""
    doubted = [role for role in rivals if rivals[role]]
    if not doubted:
        return
    role, *others = doubted
    positions = sorted([*rivals[role], *sheet.columns[role]])
    problem = sheet.describe_rivals(role, positions)
    if not can_choose:
        raise InputError(f"{sheet.table.name} {problem}. Give the right one the header {role!r}.")
    rest = "".join(f",{other}={sheet.name(sheet.columns[other][0])}" for other in others)
    raise sheet.refusal(problem, *(f"{role}={sheet.name(position)}{rest}" for position in positions))


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    distinct = set(_filled(cells))
    return 2 * sum(bool(test(cell)) for cell in distinct) > len(distinct)


def _is_measurement(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell) or NUMBER.fullmatch(cell.replace(",", "."))) and not cell.isdecimal()


def _is_prose(cells: Sequence[str]) -> bool:
    filled = _filled(cells)
    return sum(cell.count(" ") + 1 for cell in filled) >= _PROSE_WORDS * len(filled)
