"""Finding a table's header, and the column that plays each role, such as the head or the name."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

import pandas as pd

from pykeen_ate.datasets.readers.columns import LIST_ROLES, Roles, find_roles, header_key, id_space
from pykeen_ate.errors import InputError
from pykeen_ate.tables.formats import Tabular, read_tables
from pykeen_ate.tables.rows import Row, Table

__all__ = ["MAX_TITLE_ROWS", "Sheet", "placeholders", "read_sheet", "read_table"]

#: A header must be among a table's first so many rows.
MAX_TITLE_ROWS = 30
#: How many lines of a title may be as wide as the table.
_WIDE_TITLE_ROWS = 2
_MAX_LISTED = 20


@dataclasses.dataclass
class Sheet:
    """A :class:`~pykeen_ate.tables.rows.Table` without its title and comments, whose columns have roles."""

    table: Table
    header: list[str]
    rows: list[Row]
    #: The columns that could play each role. After :meth:`settle`, only a role of ``LIST_ROLES`` has several.
    columns: dict[str, list[int]]
    #: What the user gave in ``--columns``. A role may have been given no column.
    chosen: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.header and (wide := next((row for row in self.rows if len(row.cells) > len(self.header)), None)):
            raise _too_wide(self.table, wide, self.header)

    @classmethod
    def find(
        cls,
        table: Table,
        roles: Roles,
        chosen: Mapping[str, Sequence[str]],
        *,
        width: int,
        notes: list[str],
        problems: list[str] | None = None,
    ) -> Self:
        """Find the header and assign the roles: first those that the user chose, and then the rest by their headers.

        :param width: how many filled cells tell a row of the table from a title or a comment
        :param problems: a list that receives a line for each row with too many cells, which is otherwise refused
        """
        header, rows = table.header or [], table.rows
        if table.header is None:
            start, has_header = _find_start(rows[:MAX_TITLE_ROWS], roles, chosen, width)
            if start:
                notes.append(f"{table.name}: skipped a title of {start} line(s), starting {rows[0].cells[0][:40]!r}")
            header, rows = rows[start].cells if has_header else [], rows[start + has_header :]
        # Joining files leaves the header's repeats behind.
        data = [row for row in rows if row.cells != header]
        rows = [row for row in data if not _is_comment(row, width)]
        if comments := len(data) - len(rows):
            notes.append(f"{table.name}: skipped {comments:,} comment line(s)")
        if header and problems is not None:
            problems += [str(_too_wide(table, row, header)) for row in rows if len(row.cells) > len(header)]
            rows = [row for row in rows if len(row.cells) <= len(header)]

        sheet = cls(table, header, rows, {}, chosen)
        given = {role: [sheet._locate(role, column) for column in named] for role, named in chosen.items() if named}
        taken = set(itertools.chain(*given.values()))
        free = ["" if position in taken else cell for position, cell in enumerate(header)]
        sheet.columns = find_roles(free, {role: roles[role] for role in roles if role not in chosen}) | given
        return sheet

    def _locate(self, role: str, column: str) -> int:
        for spell in (str, str.casefold, header_key):
            matches = [n for n, cell in enumerate(self.header) if spell(cell) == spell(column) != ""]
            if len(matches) > 1:
                raise self.refusal(
                    f"has two columns named {column!r}", f"{role}={matches[0] + 1}", f"{role}={matches[1] + 1}"
                )
            if matches:
                return matches[0]
        if column.isdecimal() and 1 <= int(column) <= max([len(self.header), *(len(row.cells) for row in self.rows)]):
            return int(column) - 1
        raise InputError(
            f"{self.table.name} has no column {column!r:.60}, which --columns gives {role}. {self.outline}"
        )

    @property
    def outline(self) -> str:
        """A sentence that shows the columns, for a message."""
        cells = self.header or (self.rows[0].cells if self.rows else [])
        listed = ", ".join(f"{cell!r:.40}" for cell in cells[:_MAX_LISTED]) + ", ..." * (len(cells) > _MAX_LISTED)
        return f"Its {'header' if self.header else 'first row'} has {listed}."

    @property
    def unused(self) -> list[int]:
        """The columns that have a header and no role."""
        used = set(itertools.chain(*self.columns.values()))
        return [position for position, cell in enumerate(self.header) if cell and position not in used]

    def name(self, position: int) -> str:
        """Give what ``--columns`` can call a column: its header if that is unique, and otherwise its number."""
        cell = self.header[position] if self.header else ""
        return cell if cell and self.header.count(cell) == 1 else str(position + 1)

    def option(self, choice: str) -> str:
        """Write the ``--columns`` that adds a choice, such as ``head=from``, to the user's earlier ones."""
        earlier = {role: named or [""] for role, named in self.chosen.items() if f",{role}=" not in f",{choice}"}
        value = ",".join([*(f"{role}={column}" for role, named in earlier.items() for column in named), choice])
        return f'--columns "{value}"' if set(value) & set(" ()<>&;|*?'") else f"--columns {value}"

    def refusal(self, problem: str, *choices: str) -> InputError:
        """Make an error that shows each ``--columns`` that would settle a problem."""
        options = " or ".join(map(self.option, choices))
        legend = ", where COLUMN is a header or, in a table that has none, a number" * ("=COLUMN" in options)
        return InputError(f"{self.table.name} {problem.rstrip('.')}. Pass {options} (columns= in Python){legend}.")

    def describe_rivals(self, role: str, positions: Sequence[int]) -> str:
        """Say that several columns could play a role, with a cell of each, for a message."""
        shown = (f"{self.header[n]!r} (such as {next(filter(None, self.cells(n)), '')!r:.40})" for n in positions)
        return f"has several columns that could be the {role}: {' and '.join(shown)}"

    def settle(self, notes: list[str], *, can_choose: bool = True) -> None:
        """Refuse a role that two columns could play, and note the columns that play none.

        :param can_choose: whether ``--columns`` applies to this table
        """
        for role, positions in self.columns.items():
            if len(positions) > 1 and role not in LIST_ROLES:
                problem = self.describe_rivals(role, positions)
                if not can_choose:
                    raise InputError(f"{self.table.name} {problem}. Rename or remove the wrong one.")
                raise self.refusal(problem, *(f"{role}={self.name(position)}" for position in positions))
        if unused := [repr(self.header[position]) for position in self.unused]:
            notes.append(f"{self.table.name}: did not use the column(s) {', '.join(unused)}")

    def cells(self, position: int) -> list[str]:
        """Give a column's cells."""
        return [row.cell(position) for row in self.rows]

    def values(self, role: str) -> list[str]:
        """Give the cells of a role's column, which are all empty if there is none."""
        return self.cells(self.columns[role][0]) if role in self.columns else [""] * len(self.rows)

    def ids(self, role: str) -> list[str]:
        """Give the cells of a column of ids."""
        values = self.values(role)
        wrong = {value for value in set(values) if not value or "\n" in value or "\t" in value}
        self.reject(values, wrong, f"the {role} is {{}}, but an id cannot be empty or hold a tab or a line break.")
        space = id_space(self.header[self.columns[role][0]]) if self.header else ""
        return [space + value for value in values] if space else values

    def reject(self, values: Sequence[str], wrong: Collection[str], problem: str) -> None:
        """Raise an error at the first row whose value is wrong, if any is. The value goes where ``problem`` has {}."""
        if wrong:
            row, value = next((row, value) for row, value in zip(self.rows, values, strict=True) if value in wrong)
            raise self.table.error(row, problem.replace("{}", f"{value!r:.60}", 1))


def placeholders(roles: Iterable[str]) -> str:
    """Write ``head=COLUMN,tail=COLUMN`` for a message. It names no column, since users might copy a wrong guess."""
    return ",".join(f"{role}=COLUMN" for role in roles)


def _too_wide(table: Table, row: Row, header: Sequence[str]) -> InputError:
    counts = f"{len(row.cells)} cells, but the header has {len(header)}"
    return table.error(row, f"{counts}. Quote cells that hold the separator.")


def _is_comment(row: Row, width: int) -> bool:
    # An id may start with a hash too.
    return row.cells[0].startswith("#" if len(row.cells) < width else "# ")


def _find_start(top: Sequence[Row], roles: Roles, chosen: Mapping[str, Sequence[str]], width: int) -> tuple[int, bool]:
    """Give the position of the first row after any title, and whether it is a header.

    A header is a row that has all the columns that the user named, or enough known headers. It may stand a little
    below the first row with ``width`` filled cells, since a title can hold separators too.

    :param top: the table's first rows
    """
    wide = (n for n, row in enumerate(top) if sum(map(bool, row.cells)) >= width and not _is_comment(row, width))
    first = next(wide, 0)
    named = {header_key(column) for columns in chosen.values() for column in columns if not column.isdecimal()}
    for position, row in enumerate(top):
        keys = [header_key(cell) for cell in row.cells]
        known = {keys[n] for n in itertools.chain(*find_roles(row.cells, roles).values())} | named.intersection(keys)
        # A single letter is as likely an id as a header, unless the whole row consists of such.
        words = sum(len(key) > 1 for key in known)
        if named and named <= set(keys) and len(keys) >= min(width, len(top[first].cells)):
            return position, True
        if position <= first and len(keys) >= width and (words >= 2 or len(known) >= width):
            return position, True
        is_widest = all(len(above.cells) < len(keys) for above in top[:position])
        if words >= width and (position <= first + _WIDE_TITLE_ROWS or is_widest):
            return position, True
    keys = [header_key(cell) for cell in top[first].cells] if top else []
    # Triples have ids such as "type". Other tables need only one known word, unless it is an id repeated as its name.
    if "head" not in roles and keys and keys[0] not in keys[1:] and find_roles(top[first].cells, roles):
        return first, True
    # Without a header, only a lone phrase is safely a title: other rows may be data that lacks a cell.
    titles = itertools.takewhile(lambda row: len(row.cells) == 1 or _is_comment(row, width), top[:first])
    return len([*itertools.takewhile(lambda row: width > 2 or " " in row.cells[0], titles)]), False


def read_table(source: Tabular, roles: Roles, *, notes: list[str], spaces_separate: bool = False) -> Table:
    """Read a source's only table or, of a workbook's several, the one whose header names the most roles."""
    tables = [*read_tables(source, spaces_separate=spaces_separate).values()]
    if len(tables) == 1:
        return tables[0]
    counts = []
    for table in tables:
        headers = [table.header] if table.header else [row.cells for row in table.rows[:MAX_TITLE_ROWS]]
        counts.append(max((len(find_roles(header, roles)) for header in headers), default=0))
    if len(best := [table for table, count in zip(tables, counts, strict=True) if count == max(counts)]) > 1:
        raise InputError(f"Cannot tell whether to read {best[0].name} or {best[1].name}. Save the one in its own file.")
    notes.append(f"did not read {', '.join(table.name for table in tables if table is not best[0])}")
    return best[0]


def read_sheet(
    source: Tabular,
    roles: Roles,
    *,
    required: Collection[str] = (),
    notes: list[str] | None = None,
    problems: list[str] | None = None,
) -> pd.DataFrame:
    """Read any table that has a header, in any format and as people save it, to a DataFrame of strings.

    :param roles: each field's headers, in lower case without punctuation and separated by spaces
    :param required: the fields that must have a column
    :param notes: a list that receives a line for each title or comment that was skipped
    :param problems: as for :meth:`Sheet.find`
    :returns: a field's column under the field's name, and any other under its header. The index is each row's line,
        and ``attrs["name"]`` names the source.
    """
    notes = [] if notes is None else notes
    sheet = Sheet.find(read_table(source, roles, notes=notes), roles, {}, width=2, notes=notes, problems=problems)
    if missing := [role for role in required if role not in sheet.columns]:
        raise InputError(f"{sheet.table.name} has no column named {' or '.join(missing)}. {sheet.outline}")
    sheet.settle([], can_choose=False)
    cells = {role: list(map("|".join, zip(*map(sheet.cells, n), strict=True))) for role, n in sheet.columns.items()}
    cells |= {sheet.name(position): sheet.cells(position) for position in sheet.unused}
    frame = pd.DataFrame(cells, pd.Index([row.line for row in sheet.rows], name=sheet.table.unit), dtype=str)
    frame.attrs["name"] = sheet.table.name
    return frame
