"""Streaming the documents of text, JSONL and Parquet files, and of folders of them."""

import itertools
import json
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.documents import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    Document,
    Span,
    open_bytes,
    oversized,
    uncompressed_name,
)
from pykeen_ate.mentions.dumps import read_articles
from pykeen_ate.text.decoding import decode_pieces, split_lines

__all__ = ["Corpus"]

logger = logging.getLogger(__name__)

_FORMATS = "text (.txt, .md), JSONL (.jsonl), Parquet (.parquet) or a MediaWiki dump (.xml)"
_TEXT_KEYS = ("text", "paragraphs", "sentences")
_KEYS = (*_TEXT_KEYS, "id", "title", "entity", "spans")
# A text file is cut at the first blank line after this many characters, or at any line after twice as many.
_BLOCK_CHARACTERS = 100_000


class Corpus:
    """A corpus file, or all corpus files under a folder, in the order of their names."""

    def __init__(self, path: str | Path) -> None:
        self.path = path = Path(path).expanduser()
        if not path.is_dir() and not path.is_file():
            raise InputError(f"The corpus {path} does not exist. Give a file or folder of {_FORMATS}.")
        root = path if path.is_dir() else path.parent
        files = {file.relative_to(root).as_posix(): file for file in (path.rglob("*") if path.is_dir() else [path])}
        if path.is_dir():
            files = {name: file for name, file in files.items() if not _is_walked(file) and "/." not in f"/{name}"}
        self.files = {name: file for name, file in sorted(files.items()) if file.is_file() and _reader(file)}
        if not self.files:
            raise InputError(f"{path} has no corpus file. Give {_FORMATS}, as it is or as .gz, .bz2 or .xz.")
        if others := sorted(files.keys() - self.files.keys()):
            logger.warning(
                "Skipping %d files in %s that are not %s, such as %s.", len(others), path, _FORMATS, others[0]
            )

    def __iter__(self) -> Iterator[Document]:
        for name, file in self.files.items():
            if reader := _reader(file):
                yield from reader(file, name)

    @property
    def dumps(self) -> list[Path]:
        """The files that are MediaWiki dumps."""
        return [file for file in self.files.values() if _reader(file) is _read_dump]

    def fingerprint(self) -> list[tuple[str, int, int]]:
        """Give each file's path, size and time of change."""
        return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in self.files.values()]


def _is_walked(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _reader(path: Path) -> Callable[[Path, str], Iterator[Document]] | None:
    name = uncompressed_name(path)
    if name.endswith((".txt", ".text", ".md")):
        return _read_text
    if name.endswith((".jsonl", ".ndjson", ".json")):
        return _read_jsonl
    if path.suffix.lower() == ".parquet":
        return _read_parquet
    # Wikimedia names the parts of a dump like pages-articles1.xml-p1p41242.bz2.
    return _read_dump if re.search(r"\.xml(-p\d+p\d+.*)?$", name) else None


def _read_dump(path: Path, name: str) -> Iterator[Document]:
    return read_articles(path)


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    number = 1

    def read_chunks() -> Iterator[bytes]:
        with open_bytes(path, lambda: number) as file:
            while chunk := file.readline(MAX_RECORD_BYTES + 1):
                if len(chunk) > MAX_RECORD_BYTES:
                    raise oversized(f"{path}, line {number}")
                yield chunk

    for line in split_lines(decode_pieces(read_chunks(), path)):
        yield number, line
        number += 1


def _read_text(path: Path, name: str) -> Iterator[Document]:
    lines: list[str] = []
    offset = size = 0
    for _, line in _read_lines(path):
        lines.append(line)
        size += len(line)
        if size > (_BLOCK_CHARACTERS if line.isspace() else 2 * _BLOCK_CHARACTERS):
            yield Document("".join(lines), name, offset)
            lines, offset, size = [], offset + size, 0
    if lines:
        yield Document("".join(lines), name, offset)


def _read_jsonl(path: Path, name: str) -> Iterator[Document]:
    for number, line in _read_lines(path):
        if not line.strip():
            continue
        location = f"{path}, line {number}"
        try:
            record = json.loads(line)
            too_deep = line.count("[") + line.count("{") > MAX_NESTING and _depth(record) > MAX_NESTING
        except RecursionError:
            too_deep = True
        except ValueError as error:
            reason = f"{error.msg} at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{location}: expected one JSON object on each line ({reason}).") from error
        if too_deep:
            raise InputError(f"{location}: the record is nested more than {MAX_NESTING} levels deep.")
        yield _to_document(record, source=f"{name}:{number}", location=location)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _read_parquet(path: Path, name: str) -> Iterator[Document]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    number = 1
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            if not any(column.strip().lower() in _TEXT_KEYS for column in names):
                raise InputError(f"{path} needs a column called 'text', but has {', '.join(names)}.")
            columns = [column for column in names if column.strip().lower() in _KEYS]
            for batch in file.iter_batches(batch_size=64, columns=columns):
                for record in batch.to_pylist():
                    yield _to_document(record, source=f"{name}:{number}", location=f"{path}, row {number}")
                    number += 1
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path}, row {number}: the file is cut short, damaged or not Parquet ({reason}).") from error


def _lowercase_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items() if value is not None}


def _to_document(record: Any, *, source: str, location: str) -> Document:
    if not isinstance(record, dict):
        raise InputError(f'{location}: expected one object such as {{"text": "..."}}, not a {type(record).__name__}.')
    fields = _lowercase_keys(record)
    key = next((key for key in _TEXT_KEYS if key in fields), None)
    if key is None:
        raise InputError(f"{location}: the record has no 'text', 'paragraphs' or 'sentences', only {list(fields)}.")
    parts = [fields[key]] if isinstance(fields[key], str) else fields[key]
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        raise InputError(f"{location}: '{key}' must be a string or a list of strings.")
    text = (" " if key == "sentences" else "\n\n").join(parts)
    title, about = str(fields.get("title", "")), str(fields.get("entity", ""))
    source = title or str(fields.get("id", "")) or source
    try:
        if len((text + source).encode()) > MAX_RECORD_BYTES:
            raise oversized(location)
    except UnicodeEncodeError as error:
        raise InputError(f"{location}: the text has half of a surrogate pair, which is no character.") from error
    ends = tuple(itertools.accumulate(len(part) + 1 for part in parts)) if key == "sentences" else None
    spans = _to_spans(fields["spans"], text, location) if "spans" in fields else None
    return Document(text, source, title=title, about=about, spans=spans, sentence_ends=ends)


def _is_whole(number: Any) -> bool:
    return isinstance(number, int) or (isinstance(number, float) and number.is_integer())


def _to_spans(items: Any, text: str, location: str) -> tuple[Span, ...]:
    spans = []
    for item in items if isinstance(items, list) else [None]:
        fields = _lowercase_keys(item) if isinstance(item, dict) else {}
        start, end, entity = fields.get("start"), fields.get("end"), fields.get("entity", fields.get("id"))
        if not (_is_whole(start) and _is_whole(end) and isinstance(entity, str | int)):
            raise InputError(f"""{location}: 'spans' must be a list like [{{"start": 0, "end": 5, "entity": "id"}}].""")
        start, end = int(fields["start"]), int(fields["end"])
        if not 0 <= start < end <= len(text) or not text[start:end].replace("_", " ").strip():
            raise InputError(
                f"{location}: the span {start}:{end} marks no word of this text of {len(text)} characters."
            )
        spans.append(Span(start, end, str(entity)))
    return tuple(spans)
