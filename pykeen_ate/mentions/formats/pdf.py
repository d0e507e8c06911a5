"""PDF to running text. A PDF has only lines, so paragraphs are told by their layout."""

import contextlib
import itertools
import logging
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import regex

from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.mentions.documents import MAX_FILE_BYTES, PARAGRAPH_END, Document, join_pieces, read_whole

__all__ = ["read_pdf"]

logger = logging.getLogger(__name__)

MAX_PAGES = 5000

# A paragraph ends where the type's size changes or the lines' distance grows by this factor, or at a short line.
_LAYOUT_FACTOR, _SHORT_LINE = 1.25, 0.6
# Running heads and page numbers stand in this share of a page's top and bottom.
_MARGIN = 0.1
# A scan may have a publisher's stamp of so many characters.
_STAMP_CHARACTERS = 200
# PDFium puts this in the place of a hyphen at a line's end.
_HYPHEN = "\x02"
_LINE = regex.compile(rf"[^\s{_HYPHEN}][^\r\n{_HYPHEN}]*{_HYPHEN}?")
_OPENING = regex.compile(r"[\p{Lu}\p{N}•]")
_DIVIDED_WORD = regex.compile(rf"(\w*){_HYPHEN}(\w*)")
_NO_CHARACTER = regex.compile(rf"(?![\s{_HYPHEN}])[\p{{Cc}}\p{{Co}}\p{{Cn}}\ufffd]")


class _Line(NamedTuple):
    text: str
    #: In points from the page's bottom.
    bottom: float
    height: float


def read_pdf(path: Path, name: str) -> Iterator[Document]:
    """Read a PDF's text, in which a sentence may go on over lines, columns and pages."""
    pdfium = require_extra("pypdfium2", extra="documents")
    try:
        with contextlib.closing(pdfium.PdfDocument(read_whole(path, MAX_FILE_BYTES))) as file:
            if len(file) > MAX_PAGES:
                raise InputError(f"{path} has more than {MAX_PAGES:,} pages. Split it up.")
            pieces = _read_pages(file, path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(f"{path} is encrypted. Save a copy without the password.") from error
        raise InputError(f"{path} is cut short, damaged or no PDF ({str(error).rstrip('.')}).") from error
    words = {word.lower() for text, _ in pieces for word in regex.findall(r"\w+", _DIVIDED_WORD.sub(" ", text))}
    return join_pieces(((_undivide(text, words), place) for text, place in pieces), name)


def _read_pages(file: Any, path: Path) -> list[tuple[str, str]]:
    """List each page's text with its place. Running heads come last, so that they interrupt no sentence."""
    pieces, heads, unreadable = [], [], []
    for number in range(1, len(file) + 1):
        with contextlib.closing(file[number - 1]) as page:
            lines = _read_lines(page)
            if _is_unreadable(page, "".join(line.text for line in lines)):
                unreadable.append(number)
                continue
            _, bottom, _, top = page.get_bbox()
        paragraphs = _group(lines)
        for end in (0, -1) if number > 1 else (-1,):  # a title is no running head
            if paragraphs and _is_running_head(paragraphs[end], bottom, top):
                heads.append((_join(paragraphs.pop(end)) + PARAGRAPH_END, f"page {number}"))
        if paragraphs:
            text = PARAGRAPH_END.join(map(_join, paragraphs))
            pieces.append((text + (PARAGRAPH_END if text.endswith(".") else " "), f"page {number}"))
    cause = "scanned, or in fonts that do not say which letters they show"
    if not pieces and not heads:
        raise InputError(f"{path} has no text to read: it is {cause}. Run it through OCR, as with ocrmypdf.")
    if unreadable:
        logger.warning("%s: did not read page(s) %s, which are %s.", path, ", ".join(map(str, unreadable)), cause)
    return [*pieces, (PARAGRAPH_END, ""), *heads]


def _read_lines(page: Any) -> list[_Line]:
    import pypdfium2.raw

    characters = page.get_textpage()
    # One by one, so that a position in the text is that of a character on the page.
    codes = (pypdfium2.raw.FPDFText_GetUnicode(characters, index) for index in range(characters.count_chars()))
    text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
    lines = []
    for line in _LINE.finditer(text):
        # Medians, since a line may start with a footnote's mark or a large initial.
        sample = [index for index in range(*line.span()) if not text[index].isspace()][:9]
        boxes = [characters.get_charbox(index, loose=True) for index in sample]
        bottom = statistics.median(box[1] for box in boxes)
        height = statistics.median(box[3] - box[1] for box in boxes)
        paired = line[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        lines.append(_Line(paired.strip(), bottom, height))
    return lines


def _is_unreadable(page: Any, text: str) -> bool:
    """Recognise a page that is a picture, and one whose fonts give no letters."""
    import pypdfium2.raw

    if len(text) > _STAMP_CHARACTERS:
        return 4 * len(_NO_CHARACTER.findall(text)) > len(text)
    pictures = (picture.get_bounds() for picture in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return covered > (page.get_width() * page.get_height() / 2 if text else 0)


def _group(lines: list[_Line]) -> list[list[_Line]]:
    """Group a page's lines into paragraphs."""
    if not lines:
        return []
    drops = [above.bottom - line.bottom for above, line in itertools.pairwise(lines)]
    usual_drop = statistics.median_low([drop for drop in drops if drop > 0] or [0])
    lengths = sorted(len(line.text) for line in lines)
    full_length = lengths[3 * len(lengths) // 4]
    paragraphs = [lines[:1]]
    for (above, line), drop in zip(itertools.pairwise(lines), drops, strict=True):
        smaller, larger = sorted([above.height, line.height])
        is_below = abs(drop) > larger / 2  # PDFium may also break a line at an index or exponent
        stands_apart = drop > _LAYOUT_FACTOR * min(usual_drop, 2 * larger)
        may_end = len(above.text) < _SHORT_LINE * full_length or larger > _LAYOUT_FACTOR * smaller
        starts_anew = may_end and _OPENING.match(line.text)
        if is_below and (stands_apart or starts_anew) and not above.text.endswith(_HYPHEN):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _is_running_head(paragraph: list[_Line], bottom: float, top: float) -> bool:
    level = (paragraph[0].bottom - bottom) / (top - bottom)
    return len(paragraph) == 1 and not _MARGIN < level < 1 - _MARGIN and not paragraph[0].text.endswith(".")


def _join(lines: list[_Line]) -> str:
    text = " ".join(line.text for line in lines).replace(f"{_HYPHEN} ", _HYPHEN)
    return _NO_CHARACTER.sub("", text)


def _undivide(text: str, words: set[str]) -> str:
    """Join "inhi-bits", and keep the hyphen of "IL-6" and "drug-induced". The document's own words tell them apart."""

    def join(divided: regex.Match[str]) -> str:
        left, right = divided.groups()
        is_plain = (left + right)[1:].islower() and (left + right).isalpha()
        is_compound = right.lower() in words or (len(left) > 3 and left.lower() in words)
        return left + right if (left + right).lower() in words or (is_plain and not is_compound) else f"{left}-{right}"

    return _DIVIDED_WORD.sub(join, text)
