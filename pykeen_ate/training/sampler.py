"""Negatives that a whole batch shares."""

from typing import Any, NamedTuple

import torch
from pykeen.sampling import NegativeSampler
from torch import Tensor

__all__ = ["Draw", "PopularitySampler", "SharedNegativeSampler"]


class Draw(NamedTuple):
    """Drawn ids, and the logarithm of how many candidates each stands for. Both have shape ``(drawn,)``."""

    ids: Tensor
    log_weights: Tensor


class PopularitySampler:
    """Draws ids with a chance that grows with how often they occur, and weighs them so that sums stay unbiased.

    Popular candidates hold most of a softmax, so few of them estimate it better than many uniform ones.

    :param occurrences: ids of any shape, with repeats
    :param size: the ids in a draw. With no more distinct ids than that, a draw has each once.
    :param power: the chance is in proportion to the count to this power
    """

    def __init__(self, occurrences: Tensor, size: int, power: float) -> None:
        self.ids, counts = occurrences.unique(return_counts=True)
        chances = counts.double() ** power
        chances /= chances.sum()
        self.size, self.bounds, self.log_weights = size, chances.cumsum(0)[:-1], -(size * chances).log().float()

    def draw(self) -> Draw:
        """Draw one id from each of ``size`` equally likely stretches."""
        if len(self.ids) <= self.size:
            return Draw(self.ids, torch.zeros(len(self.ids)))
        points = (torch.arange(self.size) + torch.rand(self.size, dtype=torch.double)) / self.size
        positions = torch.searchsorted(self.bounds, points)
        return Draw(self.ids[positions], self.log_weights[positions])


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
