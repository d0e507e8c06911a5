"""CSV, TSV and their like to rows."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

from pykeen_ate.errors import InputError
from pykeen_ate.text.decoding import split_lines

__all__ = ["delimited_rows"]

_SEPARATORS = "\t,;|"
_SAMPLE_ROWS = 200
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([\t,;|])"?\n', flags=re.IGNORECASE)
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')


def delimited_rows(
    pieces: collections.deque[str], name: str, suffix: str, spaces_separate: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line and cells. With ``spaces_separate``, spaces do where nothing else does.

    :param pieces: the file's text. Each piece is removed once it is read, which frees its memory.
    """
    start = pieces[0] if pieces else ""
    if declared := _EXCEL_SEPARATOR_LINE.match(start):
        separator = declared[1]
        pieces[0] = start[declared.end() - 1 :]  # a blank line remains, so that lines keep their numbers
    else:
        separator = _find_separator(start, suffix) or (" " if spaces_separate else "," if suffix == ".csv" else "\t")
    lines = split_lines(pieces.popleft() for _ in range(len(pieces)))
    if separator == "\t" and not _is_quoted_tsv(pieces):
        yield from enumerate((line.split("\t") for line in lines), start=1)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{name}, line {line}: a quoted cell is too long or not closed ({error}). Write a quote inside one as "".'
        ) from error


def _find_separator(text: str, suffix: str) -> str | None:
    """Choose the separator that cuts the first rows most evenly."""
    lines = itertools.islice((line for line in io.StringIO(text[: 2**17 - 1]) if line.strip()), _SAMPLE_ROWS)
    sample = list(lines)
    evenness = {}
    for separator in _SEPARATORS:
        quote = None if separator == "\t" and not _is_quoted_tsv(sample) else '"'
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True, quotechar=quote)
        widths = [len(cells) for cells in rows if len(cells) > 1 or not cells[0].startswith("#")]
        counts = collections.Counter(width for width in widths if width > 1)
        if not counts:
            continue
        # Prose is full of commas but has no tabs, so tabs count even where rows are ragged.
        if separator == "\t" and (suffix in {".tsv", ".tab"} or 2 * counts.total() >= len(widths)):
            return separator
        width, count = counts.most_common(1)[0]
        if 2 * counts.total() >= len(widths) or (separator == "," and suffix == ".csv"):
            evenness[separator] = (counts.total() / len(widths), count / len(widths), min(width, 3))
    return max(evenness, key=evenness.__getitem__, default=None)


def _is_quoted_tsv(pieces: Collection[str]) -> bool:
    """Tell the quoting that pandas and spreadsheets add to TSV from quotes that belong to the text."""
    if not any('"' in piece for piece in pieces):
        return False
    quoted, rows, is_open = [], 0, False
    for line in split_lines(pieces):
        if is_open or '"' in line:
            quoted.append(line)
        rows += "\t" in line.strip()
        is_open = is_open != line.count('"') % 2
    text = "".join(quoted)
    if '"' in _QUOTED_TSV_CELL.sub("", text):
        return False
    cells = _QUOTED_TSV_CELL.findall(text)
    if any("\t" in cell and "\n" in cell for cell in cells):  # two stray quotes with rows between them
        return False
    needed_quotes = any(re.search('["\t\n,;]', cell) for cell in cells)
    return needed_quotes or len(cells) >= rows
