"""Streaming the documents of text, JSONL and Parquet files.

A record's fields may be in upper or lower case, and unknown ones are ignored. A ``title`` that is an entity's
``wikipedia_title`` makes the document about that entity. Spans count characters, with two line breaks between
paragraphs and one space between sentences.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.documents import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    Document,
    Span,
    join_pieces,
    open_bytes,
    oversized,
)
from pykeen_ate.text.decoding import decode_pieces, split_lines

__all__ = ["read_jsonl", "read_parquet", "read_text"]

_TEXT_KEYS = ("text", "paragraphs", "sentences")
_KEYS = (*_TEXT_KEYS, "id", "title", "entity", "spans")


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


def read_text(path: Path, name: str) -> Iterator[Document]:
    """Read plain text, whose places are its lines."""
    return join_pieces(((line, f"line {number}") for number, line in _read_lines(path)), name)


def read_jsonl(path: Path, name: str) -> Iterator[Document]:
    """Read one document from each line."""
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


def read_parquet(path: Path, name: str) -> Iterator[Document]:
    """Read one document from each row."""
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
