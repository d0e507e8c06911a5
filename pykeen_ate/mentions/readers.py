"""The files of a corpus, and the reader of each.

Text is UTF-8, or UTF-16 with a byte-order mark, and HTML may declare another encoding. Hidden files are passed over,
and files of other types are named in a warning. The limits are:

- PDF: 256 MiB and 5,000 pages.
- Word: 256 MiB, of which 32 MiB of XML.
- HTML and Markdown: 16 MiB. Plain text: 16 MiB a line.
- Tables: 256 MiB, and 131,072 characters in a CSV cell.
- Records and the pages of a dump: 16 MiB each, and 100 levels of nesting. A dump may have no ``DOCTYPE``.
"""

import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.documents import Document, uncompressed_name
from pykeen_ate.mentions.formats.dumps import read_articles
from pykeen_ate.mentions.formats.markup import read_html, read_markdown, read_word
from pykeen_ate.mentions.formats.pdf import read_pdf
from pykeen_ate.mentions.formats.records import read_jsonl, read_parquet, read_text
from pykeen_ate.mentions.formats.sheets import WORKBOOK_ENDINGS, NoTextColumnError, read_sheets

__all__ = ["Corpus"]

logger = logging.getLogger(__name__)

#: Takes a file and the name by which evidence cites it.
_Reader = Callable[[Path, str], Iterator[Document]]

_READERS: dict[tuple[str, ...], _Reader] = {
    (".txt", ".text"): read_text,
    (".md", ".markdown"): read_markdown,
    (".html", ".htm", ".xhtml"): read_html,
    (".pdf",): read_pdf,
    (".docx", ".docm"): read_word,
    (".csv", ".tsv", *WORKBOOK_ENDINGS): read_sheets,
    (".jsonl", ".ndjson", ".json"): read_jsonl,
    (".parquet",): read_parquet,
}
_FORMATS = ".pdf, .docx, .html, .md, .txt, .csv, .tsv, .xlsx, .jsonl, .parquet or a MediaWiki dump (.xml)"
_MAX_NAMED = 20


class Corpus:
    """Corpus files, and all corpus files under some folders, in the order of their names.

    Iterating gives their documents. After a file that cannot be read, it goes on to look at the other files, and then
    raises one error that names all such files.
    """

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        self.paths = [Path(path).expanduser() for path in paths]
        if not self.paths:
            raise InputError(f"No documents were given. Give files or folders of {_FORMATS}.")
        found: dict[Path, tuple[str, Path]] = {}
        for path in self.paths:
            for name, file in _list_files(path).items():
                # Two folders may have files of one name. A file that is given twice is read once.
                found.setdefault(file.resolve(), (name if len(paths) == 1 else file.as_posix(), file))
        #: Each file, by the name that evidence cites.
        self.files = dict(found.values())

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    def __iter__(self) -> Iterator[Document]:
        problems: list[str] = []
        for name, file in self.files.items():
            if problems and _reader(file) in (_read_dump, read_jsonl, read_parquet, read_text):
                continue  # these may take hours
            yield from (document for document in self._read(name, problems) if not problems)
        if problems:
            raise InputError(_listed(problems, " "))

    def readable(self, problems: list[str]) -> Iterator[Document]:
        """Yield the documents that can be read, and name each file that fails in a warning and in ``problems``.

        :raises InputError: if all files fail
        """
        failed: list[str] = []
        for name in self.files:
            yield from self._read(name, failed)
        if len(failed) == len(self.files):
            raise InputError(_listed(failed, " "))
        for problem in failed:
            logger.warning("Could not read a file: %s", problem)
        problems += failed

    def _read(self, name: str, problems: list[str]) -> Iterator[Document]:
        file = self.files[name]
        try:
            reader, has_text = _reader(file), False
            for document in reader(file, name) if reader else ():
                has_text = has_text or bool(document.text.strip())
                yield document
            if not has_text:
                logger.warning("%s has no text.", file)
        except InputError as error:
            if isinstance(error, NoTextColumnError) and file not in self.paths:
                logger.warning("Skipping a table: %s", error)
            else:
                problems.append(str(error))

    @property
    def dumps(self) -> list[Path]:
        """The files that are MediaWiki dumps."""
        return [file for file in self.files.values() if _reader(file) is _read_dump]

    def fingerprint(self) -> list[tuple[str, int, int]]:
        """Give each file's path, size and time of change."""
        return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in self.files.values()]


def _list_files(path: Path) -> dict[str, Path]:
    """Give the corpus files of a file or folder by their names in it, and name those of other types in a warning."""
    if not path.is_dir() and not path.is_file():
        raise InputError(f"The corpus {path} does not exist. Give a file or folder of {_FORMATS}.")
    files = {path.name: path}
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if not _is_walked(file)}
        # Office keeps a hidden ~$ file beside each one that is open.
        files = {name: file for name, file in files.items() if not re.search(r"(^|/)(\.|~\$)", name)}
    wanted = {name: file for name, file in sorted(files.items()) if file.is_file() and _reader(file)}
    if not wanted:
        raise InputError(f"{path} has no corpus file. Give {_FORMATS}, as it is or as .gz, .bz2 or .xz.")
    if others := sorted(files.keys() - wanted.keys()):
        logger.warning("Skipping the files in %s that are not %s: %s", path, _FORMATS, _listed(others, ", "))
    return wanted


def _listed(items: list[str], separator: str) -> str:
    more = f" (and {len(items) - _MAX_NAMED:,} more files)" if len(items) > _MAX_NAMED else ""
    return separator.join(items[:_MAX_NAMED]) + more


def _is_walked(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _reader(path: Path) -> _Reader | None:
    name = uncompressed_name(path)
    # Wikimedia names the parts of a dump like pages-articles1.xml-p1p41242.bz2.
    if re.search(r"\.xml(-p\d+p\d+.*)?$", name):
        return _read_dump
    return next((reader for endings, reader in _READERS.items() if name.endswith(endings)), None)


def _read_dump(path: Path, name: str) -> Iterator[Document]:
    return read_articles(path)
