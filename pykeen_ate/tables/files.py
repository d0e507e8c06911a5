"""A file's content and format, whether or not it is compressed."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import webencodings

from pykeen_ate.errors import InputError
from pykeen_ate.storage import DECOMPRESSORS
from pykeen_ate.text.decoding import decode_pieces

__all__ = ["MAX_BYTES", "check_size", "decode", "peek", "read_bytes", "read_pieces", "split_name"]

#: The most that one file may hold once it is unpacked.
MAX_BYTES = 2**32
_PEEK_BYTES, _PIECE = 2**16, 2**22
_UNREADABLE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


def _open_zip(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files: unpack it and give the folder.")
        return archive.open(names[0])


_OPENERS = DECOMPRESSORS | {".zip": _open_zip}
#: Endings that only name the compression inside a Parquet file.
_PARQUET_CODECS = {".gzip", ".snappy", ".zstd"}


def _open(path: Path) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def split_name(path: Path) -> tuple[str, str]:
    """Give the lowercased stem and format: ``("train", ".tsv")`` for ``Train.TSV.gz``."""
    name = Path(path.name.lower())
    if name.suffix in _OPENERS or (Path(name.stem).suffix == ".parquet" and name.suffix in _PARQUET_CODECS):
        name = Path(name.stem)
    return name.stem, name.suffix


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        check_size(path, path.stat().st_size)
        with _open(path) as file:
            yield file
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _read_chunks(path: Path) -> Iterator[bytes]:
    size = 0
    with _reading(path) as file:
        while chunk := file.read(_PIECE):
            size += len(chunk)
            check_size(path, size)
            yield chunk


def read_bytes(path: Path) -> bytes:
    """Read and unpack a whole file."""
    return b"".join(_read_chunks(path))


def read_pieces(path: Path) -> Iterator[str]:
    r"""Yield a file's text in pieces, with every line ending in ``\n``."""
    return decode_pieces(_read_chunks(path), path)


def check_size(path: Path, size: int) -> None:
    """Refuse a file that unpacks to more than the limit."""
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes: train on a part of it.")


def peek(path: Path) -> str:
    """Give the start of a file as text, to tell what it holds. A file that cannot be read gives nothing."""
    with contextlib.suppress(*_UNREADABLE, InputError), _open(path) as file:
        return webencodings.decode(file.read(_PEEK_BYTES), webencodings.UTF8)[0]
    return ""


def decode(path: Path) -> str:
    r"""Read a file's text, with every line ending in ``\n``."""
    return "".join(read_pieces(path))
