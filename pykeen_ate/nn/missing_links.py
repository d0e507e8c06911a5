"""How likely an entity is to lack a link, given how many of that relation it has."""

import torch
from torch import Tensor

__all__ = ["MissingLinkRates"]

_BUCKETS, _SMOOTHING = 32, 0.5


def _bucket(counts: Tensor) -> Tensor:
    """Group counts by their number of binary digits: 0, 1, 2 to 3, 4 to 7 and so on."""
    return torch.frexp(counts).exponent.long()


class MissingLinkRates:
    """The Good-Turing estimate: hide each link in turn, and see how many others its entity is left with.

    Where entities have one parent each, those without one get a high rate and the others a low one. Where a few
    entities collect most links, the rate grows with the count.

    :param counts: shape ``(relations, entities)``; each entity's links of each directed relation
    :param is_new: shape ``(entities,)``. These lack all their links, so they get the mean, and change no other's rate.
    """

    def __init__(self, counts: Tensor, is_new: Tensor) -> None:
        self.counts, self.is_new, tables, means = counts, is_new, [], []
        for row in counts:
            old = row[~is_new]
            hidden = old.new_full((_BUCKETS,), _SMOOTHING).index_add_(0, _bucket((old - 1).clamp_min(0)), old)
            tables.append(hidden / (torch.bincount(_bucket(old), minlength=_BUCKETS) + _SMOOTHING))
            means.append((old.sum() + _SMOOTHING) / (len(old) + _SMOOTHING))
        self.tables, self.means = torch.stack(tables).log(), torch.stack(means).log()

    def __call__(self, relations: Tensor) -> Tensor:
        """Give the log rates under ``(batch,)`` directed relations, shape ``(batch, entities)``."""
        rates = self.tables[relations].gather(1, _bucket(self.counts[relations]))
        return torch.where(self.is_new, self.means[relations].unsqueeze(1), rates)
