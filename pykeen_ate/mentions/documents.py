"""What every corpus reader yields, and how it opens a file."""

import contextlib
import dataclasses
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from pykeen_ate.errors import InputError
from pykeen_ate.storage import DECOMPRESSORS

__all__ = ["MAX_NESTING", "MAX_RECORD_BYTES", "Document", "Span", "open_bytes", "oversized", "uncompressed_name"]

#: The largest line, record or page. MediaWiki itself allows pages of 2 MiB.
MAX_RECORD_BYTES = 16 * 2**20
#: The deepest nesting of JSON values, XML elements, or wiki templates and links.
MAX_NESTING = 100


class Span(NamedTuple):
    """The characters ``start:end`` of a text name ``target``: an entity's id or, in an article, a page title."""

    start: int
    end: int
    target: str


@dataclasses.dataclass(frozen=True, slots=True)
class Document:
    """One text of a corpus."""

    text: str
    #: What evidence cites: a title, an id, or a file and line.
    source: str
    #: The character of ``source`` at which ``text`` starts.
    offset: int = 0
    #: The Wikipedia title of the entity that the text is about.
    title: str = ""
    #: The id of the entity that the text is about.
    about: str = ""
    #: Links from the user's own linker. With ``None``, names are matched instead.
    spans: tuple[Span, ...] | None = None
    #: Where each sentence ends, if the text came split.
    sentence_ends: tuple[int, ...] | None = None
    #: For a page of a dump, whose text is still wiki markup: its file and line.
    page_location: str = ""


def uncompressed_name(path: Path) -> str:
    """Give a file's lowercased name without ``.gz``, ``.bz2`` or ``.xz``."""
    return (path.stem if path.suffix.lower() in DECOMPRESSORS else path.name).lower()


@contextlib.contextmanager
def open_bytes(path: Path, line: Callable[[], int]) -> Iterator[IO[bytes]]:
    """Open a file, compressed or not. If reading fails, ``line`` says how far it came."""
    try:
        with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}, line {line()}: the file is cut short, damaged or unreadable ({error}).") from error


def oversized(location: str) -> InputError:
    """Make the error for a record above the limit."""
    return InputError(f"{location}: the record is larger than {MAX_RECORD_BYTES // 2**20} MiB. Split it up.")
