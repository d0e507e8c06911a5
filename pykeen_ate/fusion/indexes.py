"""The tables that follow from a run's text, in one file. They only save time: without them they are computed again."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file
from scipy import sparse

from pykeen_ate.storage import map_tensors

__all__ = ["load_indexes", "save_indexes"]

_FILE = "indexes.safetensors"
#: Raise it when a table changes its meaning. A file of another version is not read.
_VERSION = "1"
_SPARSE_PARTS = ("data", "indices", "indptr")


def save_indexes(groups: Mapping[str, Sequence[np.ndarray | sparse.csr_array]], folder: Path) -> None:
    """Write named groups of dense and sparse tables into an existing folder."""
    arrays: dict[str, np.ndarray] = {}
    for name, tables in groups.items():
        for n, table in enumerate(tables):
            parts = {"dense": table} if isinstance(table, np.ndarray) else {x: getattr(table, x) for x in _SPARSE_PARTS}
            arrays |= {f"{name}.{n}.{part}": np.ascontiguousarray(array) for part, array in parts.items()}
    shapes = {name: [table.shape for table in tables] for name, tables in groups.items()}
    save_file(arrays, folder / _FILE, metadata={"version": _VERSION, "shapes": json.dumps(shapes)})


def load_indexes(folder: Path) -> dict[str, list[Any]]:
    """Read what :func:`save_indexes` wrote, if it wrote there."""
    if not (folder / _FILE).is_file():
        return {}
    with safe_open(folder / _FILE, "np") as file:
        metadata = file.metadata()
    if metadata["version"] != _VERSION:
        return {}
    arrays = {key: tensor.numpy() for key, tensor in map_tensors(folder / _FILE).items()}

    def read(key: str, shape: list[int]) -> np.ndarray | sparse.csr_array:
        if f"{key}.dense" in arrays:
            return arrays[f"{key}.dense"]
        table = sparse.csr_array(tuple(arrays[f"{key}.{part}"] for part in _SPARSE_PARTS), shape=shape)
        table.check_format()  # SciPy's routines trust the indices
        return table

    groups = json.loads(metadata["shapes"])
    return {name: [read(f"{name}.{n}", shape) for n, shape in enumerate(shapes)] for name, shapes in groups.items()}
