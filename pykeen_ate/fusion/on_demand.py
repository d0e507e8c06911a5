"""Tables that are computed only as far, and as often, as they are needed."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from torch import nn

__all__ = ["LastValue", "OnDemand"]

T = TypeVar("T")

#: Once this share of a table's rows has been computed and thrown away, the whole of it is probably worth keeping.
_PATIENCE = 0.25
_MAX_BYTES = 2**27


class OnDemand(Generic[T]):
    """Computes the rows that are asked for, until that has cost so much that it computes and keeps them all.

    :param compute: gives the rows of some sorted ids. A row must not depend on which others are computed with it.
    :param row_bytes: about what a row takes. A table of more than ``max_bytes`` is never kept.
    """

    def __init__(
        self, size: int, compute: Callable[[np.ndarray], T], *, row_bytes: int, max_bytes: int = _MAX_BYTES
    ) -> None:
        self._size, self._compute, self._may_keep = size, compute, size * row_bytes <= max_bytes
        self._spent = 0
        self._whole: T | None = None

    def take(self, ids: np.ndarray) -> tuple[T, np.ndarray]:
        """Give a table, and each id's row in it."""
        if self._whole is None:
            distinct, rows = np.unique(ids, return_inverse=True)
            self._spent += len(distinct)
            if not self._may_keep or self._spent < _PATIENCE * self._size:
                return self._compute(distinct), rows
            self._whole = self._compute(np.arange(self._size))
        return self._whole, ids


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
