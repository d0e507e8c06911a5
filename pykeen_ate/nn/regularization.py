"""The N3 penalty, and the starting values that our presets use."""

import torch
from pykeen.regularizers import Regularizer
from torch import Tensor

__all__ = ["N3Regularizer", "identity_", "small_normal_"]


class N3Regularizer(Regularizer):
    """The sum of cubed moduli, averaged over the batch (Lacroix et al. 2018).

    It equals ``PowerSumRegularizer(p=3)``, without the slow modulus of a complex tensor.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Penalise vectors of shape ``(..., dim)``."""
        squared = x.real.square() + x.imag.square() if x.is_complex() else x.square()
        return (squared * squared.clamp_min(1e-20).sqrt()).sum(dim=-1).mean()


def identity_(tensor: Tensor) -> Tensor:
    """Start ``(relations, rows, columns)`` projections as the identity, so that TransR starts as TransE."""
    return torch.eye(*tensor.shape[1:], device=tensor.device).expand_as(tensor).clone()


def small_normal_(tensor: Tensor) -> Tensor:
    """Start near zero, so that an entity with few triples keeps no random direction."""
    return torch.nn.init.normal_(tensor, std=1e-3)
