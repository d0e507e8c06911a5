"""Columns to Parquet and back, with a format version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pykeen_ate.errors import InputError
from pykeen_ate.storage import atomic_file

__all__ = ["FORMAT_VERSION", "read_table", "write_table"]

FORMAT_VERSION = 1
_VERSION_KEY = b"pykeen_ate.mentions.version"


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """Write columns, each an array of numbers or a list of strings."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrays = {
        name: pa.array(values, type=None if isinstance(values, np.ndarray) else pa.large_string())
        for name, values in columns.items()
    }
    with atomic_file(path) as draft:
        pq.write_table(pa.table(arrays, metadata={_VERSION_KEY: str(FORMAT_VERSION)}), draft, compression="zstd")


def read_table(path: Path, columns: list[str] | None = None) -> dict[str, Any]:
    """Read what :func:`write_table` wrote, or some of its columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            table = file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{path} is missing or damaged, so it has to be made again: {error}") from error
    version = (table.schema.metadata or {}).get(_VERSION_KEY, b"none").decode()
    if version != str(FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}, but this pykeen_ate reads version {FORMAT_VERSION}.")
    return {
        name: column.to_pylist() if pa.types.is_large_string(column.type) else np.array(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
