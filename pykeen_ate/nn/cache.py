"""Caches for values that are computed from a module's weights."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

__all__ = ["RowMemo", "WeightCache"]


class WeightCache:
    """Keeps tensors until the weights they came from change. It is bypassed wherever gradients are recorded.

    :param max_bytes: once this much is held, further values are computed but not kept
    """

    def __init__(self, max_bytes: int = 2**30) -> None:
        self.max_bytes = max_bytes
        self.clear()

    def clear(self) -> None:
        """Forget everything. Needed only after writing to ``weight.data``, which leaves no trace on the weight."""
        self._values: dict[Hashable, Tensor] = {}
        self._fingerprint: list[tuple[int, int]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.max_bytes,)

    def get(self, module: nn.Module, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        """Give ``compute()``, a function of ``key`` and the parameters of ``module``. Do not write to the result."""
        if torch.is_grad_enabled():
            return compute()
        fingerprint = [(weight.data_ptr(), weight._version) for weight in module.parameters()]
        if fingerprint != self._fingerprint:
            self._values, self._fingerprint = {}, fingerprint
        if key in self._values:
            return self._values[key]
        value = compute()
        if sum(held.nbytes for held in self._values.values()) < self.max_bytes:
            self._values[key] = value
        return value


class RowMemo:
    """Keeps rows of some tensors by a whole number, until ``max_bytes`` are full. Later ones are computed each time.

    :param num_keys: the keys are below this
    """

    def __init__(self, num_keys: int, max_bytes: int = 2**29) -> None:
        self.max_bytes, self._used = max_bytes, 0
        self._slots = np.full(num_keys, -1)
        self._tables: list[Tensor] = []

    def get(self, keys: np.ndarray, compute: Callable[[np.ndarray], list[Tensor]]) -> list[Tensor]:
        """Give the rows of at least one key. ``compute`` gives those of some positions in ``keys``."""
        slots = self._slots[keys]
        missing = np.flatnonzero(slots < 0)
        if not len(missing):
            return [table[slots] for table in self._tables]
        new_keys, firsts, sources = np.unique(keys[missing], return_index=True, return_inverse=True)
        computed = compute(missing[firsts])
        if not self._tables:
            size = max(1, min(len(self._slots), self.max_bytes // sum(x[0].nbytes for x in computed)))
            with torch.inference_mode(False):  # so that they can be written in either mode
                self._tables = [torch.empty(size, *x.shape[1:], dtype=x.dtype, device=x.device) for x in computed]
        kept = min(len(new_keys), len(self._tables[0]) - self._used)
        self._slots[new_keys[:kept]] = self._used + np.arange(kept)
        results = []
        for table, values in zip(self._tables, computed, strict=True):
            table[self._used : self._used + kept] = values[:kept]
            results.append(table[slots])
            results[-1][missing] = values[sources]
        self._used += kept
        return results
