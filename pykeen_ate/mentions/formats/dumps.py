"""Streaming the pages of a MediaWiki XML dump, and finding the entity that a page title stands for."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.parsers import expat

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.documents import MAX_NESTING, MAX_RECORD_BYTES, Document, open_bytes, oversized
from pykeen_ate.progress import progress
from pykeen_ate.text.table import TextTable

__all__ = ["entity_titles", "follow_redirects", "normalize_title", "read_articles"]

_REDIRECT = re.compile(r"\s*#REDIRECT\s*:?\s*\[\[([^\]|]+)", flags=re.IGNORECASE)
_SECTION_LINK = re.compile(r"[^\[]*\[\[[^\]|]*#")


def normalize_title(title: str) -> str:
    """Spell a link's target as MediaWiki spells the page: no section, no underscores, and a capital first letter."""
    title = " ".join(unquote(title).partition("#")[0].replace("_", " ").split()).lstrip(": ")
    return unicodedata.normalize("NFC", title[:1].upper() + title[1:])


def entity_titles(entities: TextTable) -> dict[str, list[int]]:
    """Give the entities of each title. One without a ``wikipedia_title`` goes by its name, if no other does."""
    titles: dict[str, list[int]] = {}
    names: dict[str, list[int]] = {}
    for position, record in enumerate(entities):
        if record.wikipedia_title:
            titles.setdefault(normalize_title(record.wikipedia_title), []).append(position)
        else:
            names.setdefault(normalize_title(record.label), []).append(position)
    return {name: bearers for name, bearers in names.items() if name and len(bearers) == 1} | titles


def follow_redirects(titles: dict[str, list[int]], dumps: Iterable[Path]) -> dict[str, list[int]]:
    """Add the titles that redirect to an entity's page, and the pages that entities' titles have moved to."""
    added: dict[str, list[int]] = {}
    pages = (page for path in dumps for page in _read_pages(path))
    for page in progress(pages, "Reading redirects", unit=" pages"):
        source, target = normalize_title(page.title), normalize_title(page.redirect)
        if target in titles:
            added[source] = titles[target]
        elif target and source in titles and not _SECTION_LINK.match(page.text):
            added.setdefault(target, titles[source])
    return added | titles


def read_articles(path: Path) -> Iterator[Document]:
    """Yield the last revision of each article, still as wiki markup."""
    for page in _read_pages(path):
        if not page.redirect:
            yield Document(page.text, page.title, title=page.title, page_location=f"{path}, line {page.line}")


@dataclasses.dataclass
class _Page:
    line: int
    title: str = ""
    ns: str = "0"
    text: str = ""
    redirect: str = ""


class _PageParser:
    """Collects the pages of the main namespace from expat's events."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pages: list[_Page] = []
        self.page = _Page(line=1)
        self.depth = 0
        self.characters: list[str] = []
        self.record_start = 0
        self.expat = expat.ParserCreate(namespace_separator=" ")
        self.expat.buffer_text = True
        self.expat.StartElementHandler = self._start
        self.expat.EndElementHandler = self._end
        self.expat.CharacterDataHandler = self.characters.append
        self.expat.StartDoctypeDeclHandler = self._refuse_doctype

    @property
    def location(self) -> str:
        return f"{self.path}, line {self.expat.CurrentLineNumber}"

    def _refuse_doctype(self, *_: object) -> None:
        raise InputError(f"{self.location}: a dump has no DOCTYPE, and XML entity declarations are not expanded.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(" ")[2]
        self.depth += 1
        self.characters.clear()
        if self.depth == 1 and name != "mediawiki":
            raise InputError(f"{self.location}: a MediaWiki dump starts with <mediawiki>, not <{name}>.")
        if self.depth > MAX_NESTING:
            raise InputError(f"{self.location}: elements are nested more than {MAX_NESTING} levels deep.")
        if name == "page":
            self.page = _Page(line=self.expat.CurrentLineNumber)
        elif name == "redirect":
            self.page.redirect = attributes.get("title", "")

    def _end(self, name: str) -> None:
        name = name.rpartition(" ")[2]
        self.depth -= 1
        if name in ("title", "ns", "text"):
            setattr(self.page, name, "".join(self.characters))
        elif name in ("revision", "page"):
            self.record_start = self.expat.CurrentByteIndex
        if name == "page" and self.page.ns.strip() == "0":
            if not self.page.title.strip():
                raise InputError(f"{self.path}, line {self.page.line}: the page has no title.")
            if not self.page.redirect and (match := _REDIRECT.match(self.page.text)):
                self.page.redirect = match[1]
            self.pages.append(self.page)


def _read_pages(path: Path) -> Iterator[_Page]:
    parser = _PageParser(path)
    with open_bytes(path, lambda: parser.expat.CurrentLineNumber) as file:
        while True:
            chunk = file.read(2**16)
            try:
                parser.expat.Parse(chunk, not chunk)
            except expat.ExpatError as error:
                reason = expat.ErrorString(error.code)
                raise InputError(f"{parser.location}: the XML is cut short or malformed ({reason}).") from error
            if file.tell() - parser.record_start > MAX_RECORD_BYTES:
                raise oversized(f"{path}, line {parser.page.line}")
            yield from parser.pages
            parser.pages.clear()
            if not chunk:
                return
