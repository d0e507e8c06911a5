"""A cache for values that are computed from a module's weights."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

__all__ = ["WeightCache"]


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
