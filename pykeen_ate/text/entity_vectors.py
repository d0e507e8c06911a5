"""A user's own entity vectors, such as embeddings of proteins, matched to a graph by id."""

import collections
import json
import logging
import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from pykeen_ate.errors import InputError
from pykeen_ate.progress import progress
from pykeen_ate.storage import is_storage_fault
from pykeen_ate.text.decoding import decode_pieces, split_lines

__all__ = ["EntityVectorSource", "EntityVectors", "read_entity_vectors", "word2vec_key"]

logger = logging.getLogger(__name__)


def word2vec_key(id_: str) -> str:
    """Spell an id as word2vec's formats need it, with underscores in place of spaces."""
    return re.sub(r"\s", "_", id_)


class EntityVectors:
    """Vectors by entity id. They may lack some of a graph's entities, and hold others that are added to it later.

    :param vectors: shape ``(ids, dim)``, as the user gave them
    :param mean: shape ``(dim,)``. :meth:`look_up` subtracts it, and then divides by ``spread``.
    """

    FILE = "entity_vectors.safetensors"

    def __init__(
        self, ids: Sequence[str], vectors: np.ndarray, mean: np.ndarray | None = None, spread: float = 1.0
    ) -> None:
        self.ids, self.vectors, self.spread = list(ids), vectors, spread
        self.mean = np.zeros_like(vectors[0]) if mean is None else mean
        self._rows = {id_: row for row, id_ in enumerate(self.ids)}

    def look_up(self, ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give vectors of shape ``(ids, dim)``, and a mask that is ``True`` where an id has one. The rest are zero."""
        rows = np.array([self._rows.get(id_, self._rows.get(word2vec_key(id_), -1)) for id_ in ids], dtype=np.int64)
        found = rows >= 0
        return (self.vectors[rows] - self.mean) / self.spread * found[:, None], found

    def standardized(self, ids: Sequence[str]) -> "EntityVectors":
        """Shift and scale all vectors alike, so that those of a graph's ids have mean 0 and mean squared length 1.

        They then weigh as much as one sentence vector does. The ids without a vector are counted in the log.
        """
        vectors, found = EntityVectors(self.ids, self.vectors).look_up(ids)
        if not found.any():
            raise InputError(
                f"None of the vectors' ids, such as {self.ids[0]!r}, is one of the graph's, such as {ids[0]!r}."
            )
        message = f"{found.sum():,} of {len(ids):,} entities have a vector of your own."
        if found.all():
            logger.info("%s", message)
        else:
            logger.warning("%s The other %d, such as %r, have none.", message, (~found).sum(), ids[int(found.argmin())])
        vectors = vectors[found]
        spread = math.sqrt(vectors.var(axis=0, dtype=np.float64).sum()) or 1.0
        return EntityVectors(self.ids, self.vectors, vectors.mean(axis=0), spread)

    def updated(self, other: "EntityVectors") -> "EntityVectors":
        """Add another table's vectors, which replace those of the same ids. The shift and the scale stay."""
        if (theirs := len(other.mean)) != (ours := len(self.mean)):
            raise InputError(f"The new vectors have {theirs} numbers each, but the model was trained with {ours}.")
        kept = [row for row, id_ in enumerate(self.ids) if id_ not in other._rows]
        ids = [*(self.ids[row] for row in kept), *other.ids]
        return EntityVectors(ids, np.concatenate([self.vectors[kept], other.vectors]), self.mean, self.spread)

    def save(self, folder: Path) -> None:
        """Write into an existing folder."""
        ids = np.frombuffer(json.dumps(self.ids).encode(), dtype=np.uint8)
        tensors = {"ids": ids, "vectors": self.vectors, "mean": self.mean, "spread": np.array([self.spread])}
        save_file(tensors, folder / self.FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what :meth:`save` wrote."""
        tensors = load_file(folder / cls.FILE)
        return cls(json.loads(tensors["ids"].tobytes()), tensors["vectors"], tensors["mean"], tensors["spread"].item())


EntityVectorSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | EntityVectors


def read_entity_vectors(source: EntityVectorSource) -> EntityVectors:
    """Read vectors in any form that ``embed`` gives them, or from a mapping.

    :param source: a ``.parquet`` file or a DataFrame with the columns ``id`` and ``vector``; an ``.npz`` file with the
        arrays ``ids`` and ``vectors``; word2vec's ``.txt``, ``.vec`` or ``.bin``; or a mapping from ids to vectors
    :raises InputError: if an id is repeated, the vectors differ in length, or a number is NaN or infinite
    """
    if isinstance(source, EntityVectors):
        return source
    rows: Iterator[tuple[str, Any, Any]]
    if isinstance(source, Mapping):
        name, rows = "vectors", (("", id_, vector) for id_, vector in source.items())
    elif isinstance(source, pd.DataFrame):
        name, rows = "vectors", _table_rows(source)
    else:
        name, rows = str(source), _file_rows(Path(source).expanduser())
    try:
        return _collect(rows)
    except (EOFError, OSError, ValueError, zipfile.BadZipFile) as error:
        if isinstance(error, InputError) or is_storage_fault(error):
            raise
        raise InputError(f"Cannot read {name}: {error}") from error


#: Where a vector stands in its source, for messages; its id; and its numbers.
_Row: TypeAlias = tuple[str, Any, Any]


def _collect(rows: Iterator[_Row]) -> EntityVectors:
    ids: list[str] = []
    vectors: list[np.ndarray] = []
    for place, id_, numbers in rows:
        ids.append(id_.decode() if isinstance(id_, bytes) else str(id_))
        subject = f"the vector of {ids[-1]!r}{place}"
        try:
            vector = np.asarray(numbers, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{subject} is not a list of numbers ({error}).") from error
        if vector.ndim != 1 or not len(vector):
            raise ValueError(f"{subject} must be a flat list of numbers, but has the shape {vector.shape}.")
        if vectors and len(vector) != len(vectors[0]):
            raise ValueError(f"{subject} has {len(vector)} numbers, but that of {ids[0]!r} has {len(vectors[0])}.")
        if not np.isfinite(vector).all():
            raise ValueError(f"{subject} holds NaN or infinity. Leave out an entity that has no vector.")
        vectors.append(vector)
    if not ids:
        raise ValueError("there are no vectors.")
    id_, count = collections.Counter(ids).most_common(1)[0]
    if count > 1:
        raise ValueError(f"the id {id_!r} has {count} vectors.")
    return EntityVectors(ids, np.stack(vectors))


def _file_rows(path: Path) -> Iterator[_Row]:
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"the name must end in one of {', '.join(_READERS)}, which says the format.")
    if not path.is_file():
        raise ValueError("there is no such file.")
    yield from _READERS[path.suffix.lower()](path)


def _table_rows(table: pd.DataFrame) -> Iterator[_Row]:
    if not {"id", "vector"} <= set(table.columns):
        raise ValueError(f"the table needs the columns 'id' and 'vector', and has {list(table.columns)[:8]}.")
    for number, (id_, vector) in enumerate(zip(table["id"], table["vector"], strict=True), start=1):
        yield f" in row {number}", id_, vector


def _npz_rows(path: Path) -> Iterator[_Row]:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an archive that numpy.savez wrote.")
    with np.load(path, allow_pickle=False) as arrays:
        if not {"ids", "vectors"} <= set(arrays):
            raise ValueError(f"it needs the arrays 'ids' and 'vectors', and has {list(arrays)[:8]}.")
        try:
            ids, vectors = arrays["ids"], arrays["vectors"]
        except ValueError as error:
            raise ValueError("it holds Python objects. Save the ids as numpy.array(ids, dtype=str).") from error
    if ids.ndim != 1 or vectors.ndim != 2 or len(ids) != len(vectors):
        raise ValueError(f"'ids' and 'vectors' need the shapes (n,) and (n, dim), not {ids.shape} and {vectors.shape}.")
    for id_, vector in zip(ids.tolist(), vectors, strict=True):
        yield "", id_, vector


def _text_rows(path: Path) -> Iterator[_Row]:
    """Read word2vec's text format, whose first line, with the two sizes, may be missing as in GloVe's."""
    announced, count = None, 0
    with path.open("rb") as file:
        lines = split_lines(decode_pieces(file, path))
        for number, line in enumerate(progress(lines, "Reading vectors", unit_scale=True), start=1):
            fields = line.split()
            if announced is None and not count and len(fields) == 2 and all(map(str.isdigit, fields)):
                announced = int(fields[0])
            elif fields:
                count += 1
                yield f" on line {number}", fields[0], fields[1:]
    if announced not in (None, count):
        raise ValueError(f"its first line announces {announced} vectors, but it has {count}.")


def _binary_rows(path: Path) -> Iterator[_Row]:
    from gensim.models import KeyedVectors

    table = KeyedVectors.load_word2vec_format(str(path.resolve()), binary=True)
    if None in table.index_to_key:  # what gensim leaves in a repeated id's place
        raise ValueError("an id has several vectors.")
    for id_, vector in zip(table.index_to_key, table.vectors, strict=True):
        yield "", id_, vector


_READERS = {
    ".parquet": lambda path: _table_rows(pd.read_parquet(path)),
    ".npz": _npz_rows,
    ".txt": _text_rows,
    ".vec": _text_rows,
    ".bin": _binary_rows,
}
