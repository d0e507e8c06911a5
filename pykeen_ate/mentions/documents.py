"""What every corpus reader yields, and how it opens a file."""

import bisect
import contextlib
import dataclasses
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from pykeen_ate.errors import InputError
from pykeen_ate.storage import DECOMPRESSORS

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_NESTING",
    "MAX_RECORD_BYTES",
    "PARAGRAPH_END",
    "Document",
    "Span",
    "check_office_file",
    "join_pieces",
    "open_bytes",
    "oversized",
    "read_whole",
    "uncompressed_name",
]

#: The largest line, record or page. MediaWiki itself allows pages of 2 MiB.
MAX_RECORD_BYTES = 16 * 2**20
#: The deepest nesting of JSON values, XML elements, or wiki templates and links.
MAX_NESTING = 100
#: The largest PDF, Word file or table. These cannot be streamed.
MAX_FILE_BYTES = 256 * 2**20
#: No sentence goes on after this.
PARAGRAPH_END = "\n\n"

# A long file is cut at the first end of a paragraph after this many characters, or anywhere after twice as many.
_BLOCK_CHARACTERS = 100_000
# Office keeps an encrypted file in the container of its old formats, which starts so.
_OLD_OFFICE_START = bytes.fromhex("d0cf11e0")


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
    #: Where a person finds the text, such as ``"page 3"``, from which of its characters on. Sorted.
    places: tuple[tuple[int, str], ...] = ()

    def place(self, character: int) -> str:
        """Name the place of a character of the text, if the format has places."""
        begun = bisect.bisect_right(self.places, character, key=lambda place: place[0])
        return self.places[begun - 1][1] if begun else ""


def join_pieces(pieces: Iterable[tuple[str, str]], source: str) -> Iterator[Document]:
    """Join the pieces of a file's text, each with its place, into documents of a bounded size."""
    texts: list[str] = []
    places: list[tuple[int, str]] = []
    offset = size = 0
    for text, place in pieces:
        texts.append(text)
        places.append((size, place))
        size += len(text)
        ends_paragraph = text.isspace() or text.endswith(PARAGRAPH_END)
        if size > (_BLOCK_CHARACTERS if ends_paragraph else 2 * _BLOCK_CHARACTERS):
            yield Document("".join(texts), source, offset, places=tuple(places))
            texts, places = [], []
            offset, size = offset + size, 0
    if texts:
        yield Document("".join(texts), source, offset, places=tuple(places))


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


def read_whole(path: Path, limit: int) -> bytes:
    """Read and unpack a file that has at most ``limit`` bytes."""
    if path.stat().st_size <= limit:
        with open_bytes(path, lambda: 1) as file:
            data = file.read(limit + 1)
        if len(data) <= limit:
            return data
    raise InputError(f"{path} is larger than {limit // 2**20} MiB, the limit for its format. Split it up.")


def check_office_file(path: Path, data: bytes, limit: int) -> None:
    """Refuse a Word or Excel file that is encrypted or broken, or whose XML unpacks to more than ``limit`` bytes."""
    if data.startswith(_OLD_OFFICE_START):
        raise InputError(f"{path} is encrypted, or in Office's old format. Save it again without a password.")
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path} is cut short, damaged or no Office file ({error}).") from error
    if sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))) > limit:
        raise InputError(f"{path} unpacks to more than {limit // 2**20} MiB, the limit for its format. Split it up.")


def oversized(location: str) -> InputError:
    """Make the error for a record above the limit."""
    return InputError(f"{location}: the record is larger than {MAX_RECORD_BYTES // 2**20} MiB. Split it up.")
