"""What every relation filter offers."""

import abc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.store import Mentions
from pykeen_ate.mentions.tables import read_table, write_settings, write_table
from pykeen_ate.text.table import TextTable

__all__ = ["SETTINGS_FILE", "NoFilter", "RelationFilter", "WordLookup", "chunks"]

#: Takes ``n`` lowercased words or stems, and gives vectors of shape ``(n, dim)`` and True where a word has one.
WordLookup = Callable[[list[str]], tuple[np.ndarray, np.ndarray]]

SETTINGS_FILE = "filter.json"
_CHUNK_ROWS = 2**14


def chunks(length: int) -> Iterator[slice]:
    """Cut a range into pieces whose temporary arrays stay small."""
    return (slice(start, start + _CHUNK_ROWS) for start in range(0, length, _CHUNK_ROWS))


class RelationFilter(abc.ABC):
    """Decides whether a sentence about two entities expresses a relation (An et al., section 3.1).

    A subclass keeps all that it has fitted in :attr:`tables`, and gives its keywords in :meth:`settings`. With that and
    ``filter_resolver.register``, it can be saved and loaded.
    """

    def __init__(self) -> None:
        #: Tables of columns, by name; ``None`` until the filter is fitted.
        self.tables: dict[str, dict[str, np.ndarray]] | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.settings().items())})"

    def settings(self) -> dict[str, Any]:
        """Give the keywords that build this filter."""
        return {}

    def fit(
        self,
        mentions: Mentions,
        triples: np.ndarray,
        relations: TextTable,
        *,
        word_vectors: WordLookup | None = None,
        seed: int = 0,
    ) -> Self:
        """Fit the filter.

        :param mentions: The rows to learn from.
        :param triples: shape: ``(n, 3)``; training triples only.
        :param relations: The relations; a relation's id is its position.
        :param word_vectors: Needed by the embedding test.
        :param seed: Decides which examples are sampled.
        """
        triples = np.asarray(triples, dtype=np.int64).reshape(-1, 3)
        self._restore(self._fit(mentions, triples, relations, word_vectors, np.random.default_rng(seed)))
        return self

    def margin(self, mentions: Mentions, rows: np.ndarray, swapped: np.ndarray, relation_ids: np.ndarray) -> np.ndarray:
        """Score rows for a relation each. A row is kept if its margin is at least 0, and higher is better.

        :param mentions: Any mentions, with any ``words``.
        :param rows: shape: ``(n,)``
        :param swapped: shape: ``(n,)``; True where the head is the row's ``second``.
        :param relation_ids: shape: ``(n,)``
        :return: shape: ``(n,)``
        """
        self._fitted_tables()
        rows, swapped = np.asarray(rows, dtype=np.int64), np.asarray(swapped, dtype=bool)
        return self._margin(mentions, rows, swapped, np.asarray(relation_ids, dtype=np.int64))

    @abc.abstractmethod
    def best_margin(self, mentions: Mentions, rows: np.ndarray) -> np.ndarray:
        """Give each row's highest margin over all relations and both directions."""

    def save(self, folder: str | Path) -> None:
        """Write JSON and Parquet files that :func:`load_filter` reads, without WordNet or word vectors."""
        tables = self._fitted_tables()
        for name, columns in tables.items():
            write_table(Path(folder, f"filter_{name}.parquet"), columns)
        description = {"name": type(self).__name__, "settings": self.settings(), "tables": list(tables)}
        write_settings(Path(folder, SETTINGS_FILE), description)

    def load_tables(self, folder: str | Path, names: list[str]) -> Self:
        """Take over the fitted tables that :meth:`save` wrote."""
        if not all(name.isidentifier() for name in names):  # they become part of a path
            raise InputError(f"{Path(folder, SETTINGS_FILE)} is damaged: {names} are not the names of tables.")
        self._restore({name: read_table(Path(folder, f"filter_{name}.parquet")) for name in names})
        return self

    def _fitted_tables(self) -> dict[str, dict[str, np.ndarray]]:
        if self.tables is None:
            raise InputError(f"{self!r} is not fitted yet. Call fit(mentions, triples, relations) first.")
        return self.tables

    def _restore(self, tables: dict[str, dict[str, np.ndarray]]) -> None:
        """Take over fitted tables. A subclass may derive faster forms of them here."""
        self.tables = tables

    @abc.abstractmethod
    def _fit(
        self,
        mentions: Mentions,
        triples: np.ndarray,
        relations: TextTable,
        word_vectors: WordLookup | None,
        rng: np.random.Generator,
    ) -> dict[str, dict[str, np.ndarray]]:
        """Give the fitted tables."""

    @abc.abstractmethod
    def _margin(self, mentions: Mentions, rows: np.ndarray, swapped: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Do the work of :meth:`margin`."""


class NoFilter(RelationFilter):
    """Keeps every sentence for every relation."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = {}

    def best_margin(self, mentions: Mentions, rows: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows), dtype=np.float32)

    def _fit(self, *_: object, **__: object) -> dict[str, dict[str, np.ndarray]]:
        return {}

    def _margin(self, mentions: Mentions, rows: np.ndarray, swapped: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return self.best_margin(mentions, rows)
