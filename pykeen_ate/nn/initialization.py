"""Our presets' starting values and constraints, and a guard for the starting values that a user gives."""

import torch
from pykeen.nn import Embedding
from pykeen.typing import Initializer
from torch import Tensor, nn

__all__ = ["complex_one_", "identity_", "near_one", "one_half_", "protect_initializers", "small_normal_"]


_RADIUS = 0.5


def identity_(tensor: Tensor) -> Tensor:
    """Start ``(relations, rows, columns)`` projections as the identity, so that TransR starts as TransE."""
    return torch.eye(*tensor.shape[1:], device=tensor.device).expand_as(tensor).clone()


def small_normal_(tensor: Tensor) -> Tensor:
    """Start near zero, so that an entity with few triples keeps no random direction."""
    return torch.nn.init.normal_(tensor, std=1e-3)


def one_half_(tensor: Tensor) -> Tensor:
    """Start all entities alike, so that one with few triples behaves as the average one does."""
    return tensor.fill_(0.5)


def complex_one_(tensor: Tensor) -> Tensor:
    """Start complex numbers, given as ``(..., 2)`` real ones, at 1: ComplEx's score is then the entities' product."""
    return tensor.copy_(tensor.new_tensor([1.0, 0.0]))


def near_one(x: Tensor) -> Tensor:
    """Constrain complex numbers to a disc around 1."""
    return 1 + (x - 1) * (_RADIUS / (x - 1).abs().clamp_min(_RADIUS))


class _Copying:
    """Gives a copy of what another initializer gives."""

    def __init__(self, initializer: Initializer) -> None:
        self.initializer = initializer

    def __call__(self, tensor: Tensor) -> Tensor:
        return self.initializer(tensor).detach().clone(memory_format=torch.contiguous_format)


def protect_initializers(module: nn.Module) -> None:
    """Keep a module's embeddings from sharing memory with a tensor that their initializer holds.

    PyKEEN makes a ``PretrainedInitializer``'s own tensor the weight, and its next reset fills that tensor with noise.
    Call this before a model's second reset; its constructor makes the first.
    """
    for embedding in module.modules():
        if isinstance(embedding, Embedding) and not isinstance(embedding.initializer, _Copying):
            embedding.initializer = _Copying(embedding.initializer)  # type: ignore[assignment]
            embedding._embeddings.weight.data = embedding._embeddings.weight.data.clone()
