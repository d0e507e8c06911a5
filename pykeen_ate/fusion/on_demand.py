"""Tables that are computed only as far, and as often, as they are needed."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from torch import nn

from pykeen_ate.arrays import distinct

__all__ = ["MAX_BYTES", "LastValue", "OnDemand"]

T = TypeVar("T")

MAX_BYTES = 2**26


class OnDemand:
    """Computes the rows of some tables when they are asked for, and keeps as many as fit into ``max_bytes``.

    :param size: the number of ids
    :param compute: gives each table's rows for some sorted ids. A row must not depend on the others.
    """

    def __init__(
        self, size: int, compute: Callable[[np.ndarray], Sequence[np.ndarray]], max_bytes: int = MAX_BYTES
    ) -> None:
        self._compute, self._max_bytes, self._lock = compute, max_bytes, threading.Lock()
        #: Each id's row, or -1.
        self._slots, self._used = np.full(size, -1, dtype=np.int32), 0
        self._tables: list[np.ndarray] = []

    def take(self, ids: np.ndarray) -> list[np.ndarray]:
        """Give each table's rows for these ids."""
        with self._lock:
            missing = distinct(ids[self._slots[ids] < 0])
            if self._tables and self._used + len(missing) > len(self._tables[0]):
                self._slots.fill(-1)
                self._tables, self._used, missing = [], 0, distinct(ids)
            if len(missing) or not self._tables:
                self._keep(missing, self._compute(missing))
            return [table.take(self._slots[ids], axis=0) for table in self._tables]

    def _keep(self, ids: np.ndarray, parts: Sequence[np.ndarray]) -> None:
        if not self._tables:  # a row takes no memory until it is written
            row_bytes = max(1, sum(part.itemsize * part.shape[1] for part in parts))
            capacity = max(len(ids), min(len(self._slots), self._max_bytes // row_bytes))
            self._tables = [np.empty((capacity, part.shape[1]), part.dtype) for part in parts]
        for table, part in zip(self._tables, parts, strict=True):
            table[self._used : self._used + len(ids)] = part
        self._slots[ids] = self._used + np.arange(len(ids))
        self._used += len(ids)


class LastValue:
    """Keeps what a module made of one input, so that the views of several graphs share it. A copy starts empty."""

    def __init__(self) -> None:
        self._kept: tuple[object, list[tuple[int, int]], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def get(self, module: nn.Module, source: object, compute: Callable[[], T]) -> T:
        """Give ``compute()``, a function of ``source`` and the module's parameters."""
        fingerprint, kept = [(weight.data_ptr(), weight._version) for weight in module.parameters()], self._kept
        if kept is None or kept[0] is not source or kept[1] != fingerprint:
            self._kept = kept = None  # so that the two values never take memory together
            self._kept = kept = source, fingerprint, compute()
        return kept[2]
