"""HTML, Markdown and Word to their paragraphs. The last two are read as the HTML that a library makes of them."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.mentions.documents import (
    MAX_FILE_BYTES,
    MAX_NESTING,
    MAX_RECORD_BYTES,
    PARAGRAPH_END,
    Document,
    check_office_file,
    join_pieces,
    read_whole,
)
from pykeen_ate.text.decoding import decode_pieces

__all__ = ["read_html", "read_markdown", "read_word"]

#: The most XML in a Word file, which takes about 40 times that in memory.
MAX_WORD_BYTES = 32 * 2**20

_BLOCKS = """address article aside blockquote body button caption dd details div dl dt figcaption figure footer form h1
h2 h3 h4 h5 h6 header hr label li main ol option p pre section summary table td th title tr ul"""
_NOT_PROSE = ["nav", "noscript", "script", "style", "svg", "template"]
# Unicode's separator of paragraphs.
_BREAK = "\u2029"


def read_html(path: Path, name: str) -> Iterator[Document]:
    """Read a page in the encoding that it declares, without its scripts and menus."""
    return _read_paragraphs(read_whole(path, MAX_RECORD_BYTES), path, name)


def read_markdown(path: Path, name: str) -> Iterator[Document]:
    """Read CommonMark with tables. A link is read as its words."""
    from markdown_it import MarkdownIt

    data = read_whole(path, MAX_RECORD_BYTES)
    text = "".join(decode_pieces([data] if data else [], path))
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable(["table", "strikethrough"])
    return _read_paragraphs(parser.render(text), path, name) if text.strip() else iter(())


def read_word(path: Path, name: str) -> Iterator[Document]:
    """Read a ``.docx`` file with its tables, text boxes and notes, as if its tracked changes were accepted."""
    mammoth = require_extra("mammoth", extra="documents")
    data = read_whole(path, MAX_FILE_BYTES)
    check_office_file(path, data, MAX_WORD_BYTES)
    try:
        html = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda _: [], include_embedded_style_map=False)
    except Exception as error:  # mammoth passes on whatever the archive and the XML parser raise
        raise InputError(f"{path} is damaged or no Word document ({error!s:.100}).") from error
    return _read_paragraphs(html.value, path, name)


def _read_paragraphs(html: str | bytes, path: Path, name: str) -> Iterator[Document]:
    import bs4

    try:
        with warnings.catch_warnings(action="ignore", category=bs4.UnusualUsageWarning):
            page = bs4.BeautifulSoup(html, "html.parser")
    except bs4.ParserRejectedMarkup as error:
        raise InputError(f"{path} is damaged: its markup cannot be read.") from error
    _mark_breaks(page)
    text = page.get_text().replace("\xad", "")  # soft hyphens
    if "\0" in text or (html and page.contains_replacement_characters):
        raise InputError(f"{path} is damaged, or not in the encoding that it declares. Save it as UTF-8.")
    paragraphs = [" ".join(paragraph.split()) for paragraph in text.split(_BREAK) if paragraph.strip()]
    if not paragraphs:
        raise InputError(f"{path} has no text. Pictures are not read, and nor is what a script would show.")
    pieces = ((text + PARAGRAPH_END, f"paragraph {number}") for number, text in enumerate(paragraphs, start=1))
    return join_pieces(pieces, name)


def _mark_breaks(page: Any) -> None:
    """Empty what is no prose, and put into the text the breaks that a browser would show."""
    blocks = set(_BLOCKS.split())
    for tag in page.find_all(True):
        if tag.name in _NOT_PROSE or _is_footnote_mark(tag):
            tag.clear()
        elif tag.name in blocks:
            tag.insert(0, _BREAK)
            tag.append(_BREAK)
        elif tag.name == "br" or (tag.name == "sup" and tag.get_text()[:1].isdigit() and tag.get_text()[-1].isdigit()):
            tag.insert(0, " ")  # a citation's number is no part of the name before it


def _is_footnote_mark(tag: Any) -> bool:
    return tag.name == "sup" and (tag.a is not None or getattr(tag.parent, "name", "") == "a")
