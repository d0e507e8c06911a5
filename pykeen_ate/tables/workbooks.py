"""Excel workbooks to rows. Importing this module needs the ``excel`` extra."""

import contextlib
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from pykeen_ate.errors import InputError
from pykeen_ate.tables.files import check_size, read_bytes
from pykeen_ate.tables.rows import Row, Table, tidy, to_cell

__all__ = ["read_workbook"]


class _EscapedReader(ExcelReader):
    """Leaves all escapes in the text, so that they can be undone in one pass.

    openpyxl undoes only the escape of an underscore. After that, a line break (``_x000A_``) looks like a cell in
    which someone typed those seven characters (``_x005F_x000A_``).
    """

    def read_strings(self) -> None:
        part = self.package.find(SHARED_STRINGS)
        if part is None:
            return
        with self.archive.open(part.PartName.removeprefix("/")) as file:
            for _, node in iterparse(file):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


def read_workbook(path: Path) -> dict[str, Table]:
    """Read the sheets that are visible and not empty, by their titles."""
    data = io.BytesIO(read_bytes(path))
    try:
        check_size(path, sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and validation rules, which we do not read
            rows = _read_visible_sheets(data)
    except InputError:
        raise
    except (zipfile.BadZipFile, OSError, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error!s:.100}). Save it again as .xlsx.") from error
    filled = [title for title in rows if rows[title]]
    names = {title: f"{path} (sheet {title!r})" if len(filled) > 1 else str(path) for title in filled}
    return {title: Table(names[title], rows[title], unit="row") for title in filled} or {"": Table(str(path), [])}


def _read_visible_sheets(data: io.BytesIO) -> dict[str, list[Row]]:
    reader = _EscapedReader(data, read_only=True, data_only=True)
    reader.read()
    rows = {}
    with contextlib.closing(reader.wb) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs state too few rows
                rows[sheet.title] = tidy(enumerate((map(_shown, row) for row in sheet.iter_rows()), start=1))
    return rows


def _shown(cell: Any) -> str:
    """Give a cell as Excel shows it. That includes the leading zeros of its format, since it may be an id."""
    text = to_cell(cell.value)
    if "_x" in text:
        # An escape is one UTF-16 unit, so an emoji takes two.
        text = unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.zfill(len(cell.number_format)) if text.isdecimal() and set(cell.number_format) == {"0"} else text
