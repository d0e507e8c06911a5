"""Negatives that a whole batch shares."""

from typing import Any

import torch
from pykeen.sampling import NegativeSampler
from torch import Tensor

__all__ = ["SharedNegativeSampler"]


class SharedNegativeSampler(NegativeSampler):
    """Draws one set of entities for a whole batch, from those that occur in a training triple.

    An entity that has an id but is held out is therefore never a negative.
    """

    def __init__(self, *, mapped_triples: Tensor, **kwargs: Any) -> None:
        super().__init__(mapped_triples=mapped_triples, **kwargs)
        self.entities = mapped_triples[:, ::2].unique()

    def draw(self) -> Tensor:
        """Draw entity ids, shape ``(negatives,)``. A graph with no more entities than that gives each once."""
        if len(self.entities) <= self.num_negs_per_pos:
            return self.entities
        return self.entities[torch.randint(len(self.entities), (self.num_negs_per_pos,))]

    def corrupt_batch(self, positive_batch: Tensor) -> Tensor:
        """Put the drawn entities in a random side of each ``(..., 3)`` triple, to shape ``(..., negatives, 3)``."""
        drawn = self.entities[torch.randint(len(self.entities), (self.num_negs_per_pos,))]
        negatives = positive_batch.unsqueeze(-2).repeat_interleave(self.num_negs_per_pos, dim=-2)
        sides = 2 * torch.randint(2, (*negatives.shape[:-1], 1), device=negatives.device)
        return negatives.scatter_(-1, sides, drawn.to(negatives.device).unsqueeze(-1).expand_as(sides))
