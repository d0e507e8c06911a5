"""The N3 penalty."""

from typing import Any

import torch
from pykeen.regularizers import Regularizer
from torch import Tensor

__all__ = ["N3Regularizer"]

#: Keeps the reciprocal of a modulus finite.
_MIN_SQUARED = 1e-20


class _CubedModuli(torch.autograd.Function):
    """``Σ |x|³`` of a complex tensor, whose gradient is ``3 |x| x``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        squared = (x.real * x.real).addcmul_(x.imag, x.imag).add_(_MIN_SQUARED)
        moduli = squared.rsqrt().mul_(squared)  # several times as fast as `sqrt` or `abs`
        ctx.save_for_backward(x, moduli)
        return squared.mul_(moduli).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        x, moduli = ctx.saved_tensors
        return x * (moduli * (3 * gradient))


class N3Regularizer(Regularizer):
    """The sum of cubed moduli, averaged over the batch (Lacroix et al. 2018).

    It equals ``PowerSumRegularizer(p=3)``, without the slow modulus of a complex tensor.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Penalise vectors of shape ``(..., dim)``."""
        total = _CubedModuli.apply(x) if x.is_complex() else x.abs().pow(3).sum()
        return total / max(1, x.shape[:-1].numel())
