"""Parquet and JSON files that carry a format version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pykeen_ate.errors import DamagedError, InputError
from pykeen_ate.storage import atomic_file

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = [
    "FORMAT_VERSION",
    "read_arrow",
    "read_settings",
    "read_table",
    "write_arrow",
    "write_settings",
    "write_table",
]

#: Format 3 adds each sentence's place, and format 2 the language. Format 1 is English.
FORMAT_VERSION = 3
_VERSION_KEY = b"pykeen_ate.mentions.version"


def write_arrow(path: Path, table: "pa.Table") -> None:
    """Write a table as Parquet, all of it or nothing."""
    import pyarrow.parquet as pq

    table = table.replace_schema_metadata((table.schema.metadata or {}) | {_VERSION_KEY: str(FORMAT_VERSION)})
    with atomic_file(path) as draft:
        pq.write_table(table, draft, compression="zstd", write_page_checksum=True)


def read_arrow(path: Path, columns: list[str] | None = None) -> "pa.Table":
    """Read what :func:`write_arrow` wrote, or some of its columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(columns, use_threads=False)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise _damaged(path, error) from error
    _check_version(path, (table.schema.metadata or {}).get(_VERSION_KEY, b"none").decode())
    return table


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """Write columns, each an array of numbers or a list of strings."""
    import pyarrow as pa

    arrays = {
        name: pa.array(values, type=None if isinstance(values, np.ndarray) else pa.large_string())
        for name, values in columns.items()
    }
    write_arrow(path, pa.table(arrays))


def read_table(path: Path) -> dict[str, Any]:
    """Read what :func:`write_table` wrote."""
    import pyarrow as pa

    table = read_arrow(path)
    return {
        name: column.to_pylist() if pa.types.is_large_string(column.type) else np.array(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def write_settings(path: Path, settings: Mapping[str, Any]) -> None:
    """Write a JSON object, all of it or nothing."""
    with atomic_file(path) as draft:
        draft.write_text(json.dumps({"version": FORMAT_VERSION, **settings}, indent=1, default=str), encoding="utf-8")


def read_settings(path: Path) -> dict[str, Any]:
    """Read what :func:`write_settings` wrote."""
    try:
        settings = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error
    _check_version(path, str(settings.pop("version", "none")))
    return settings


def _damaged(path: Path, error: Exception) -> DamagedError:
    return DamagedError(f"{path} is missing or damaged, so it has to be made again ({str(error).splitlines()[0]}).")


def _check_version(path: Path, version: str) -> None:
    if not version.isdecimal():
        raise _damaged(path, ValueError("it has no format version"))
    if int(version) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, but this pykeen_ate reads up to {FORMAT_VERSION}.")
