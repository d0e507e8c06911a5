"""The small networks that weigh the evidence for a triple."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.hardware import linear

__all__ = ["CrossFittedGate", "Gate"]

#: A relation's own weights move this much slower than the shared ones, since they see fewer examples.
_RELATION_SCALE = 0.3
#: A rare flag must not become a huge number when it is standardised.
_MIN_SPREAD = 0.1


class Gate(nn.Module):
    """A linear layer plus a network with two hidden layers. Each relation may shift the weights. It starts at zero.

    Its weights are bare and frozen parameters, so that neither PyKEEN's resets nor its training loops touch them.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, num_features: int, num_relations: int = 0, hidden_dim: int = 48) -> None:
        super().__init__()
        self._widths = [hidden_dim, num_features + hidden_dim // 2, 1]
        self.register_buffer("mean", torch.zeros(num_features))
        self.register_buffer("spread", torch.ones(num_features))
        self.first = nn.Parameter(torch.zeros(num_features, hidden_dim))
        self.second = nn.Parameter(torch.zeros(hidden_dim, hidden_dim // 2))
        self.second_bias = nn.Parameter(torch.zeros(hidden_dim // 2))
        #: The first layer's bias, the output's weights for the features and for the second layer, and its bias.
        self.shared = nn.Parameter(torch.zeros(sum(self._widths)))
        self.relations = nn.Parameter(torch.zeros(num_relations, sum(self._widths)))
        self.requires_grad_(False)

    @torch.no_grad()
    def restart(self, sample: Tensor) -> None:
        """Forget the last fit, and learn to standardise features like those of a sample, shape ``(n, features)``."""
        for parameter in self.parameters():
            parameter.zero_()
        for weights in (self.first, self.second):
            weights.normal_(std=1 / math.sqrt(2 * len(weights)))
        if len(sample) > 1:
            self.mean.copy_(sample.mean(dim=0))
            self.spread.copy_(sample.std(dim=0).clamp_min(_MIN_SPREAD))

    @torch.no_grad()
    def take_over(self, other: "Gate", names: Sequence[str], others: Sequence[str], sample: Tensor) -> None:
        """Score as a gate with the same layers and relations does. Features that only this one has get no weight.

        :param names: this gate's features; ``others`` are the other's
        :param sample: as for :meth:`restart`
        """
        self.restart(sample)
        common = [(column, others.index(name)) for column, name in enumerate(names) if name in others]
        own, theirs = torch.tensor(common, dtype=torch.long).view(-1, 2).T
        self.first.zero_()
        for name in ("mean", "spread", "first"):
            getattr(self, name)[own] = getattr(other, name)[theirs]
        self.second.copy_(other.second)
        self.second_bias.copy_(other.second_bias)
        hidden_dim = self._widths[0]
        for target, source in ((self.shared, other.shared), (self.relations, other.relations)):
            target[..., :hidden_dim] = source[..., :hidden_dim]
            target[..., hidden_dim + own] = source[..., hidden_dim + theirs]
            target[..., hidden_dim + len(names) :] = source[..., hidden_dim + len(others) :]

    def forward(self, features: Tensor, relations: Tensor) -> Tensor:
        """Score features of shape ``(batch, candidates, features)`` under ``(batch,)`` relations."""
        own = self.shared.expand(len(features), -1)
        if len(self.relations):
            own = own + _RELATION_SCALE * F.embedding(relations, self.relations)
        shift, weights, bias = own.unsqueeze(1).split(self._widths, dim=2)
        direct, deep = weights.split([len(self.mean), len(self.second_bias)], dim=2)
        # Standardising the weights is the same as standardising the features, which are far more.
        first, direct = self.first / self.spread.unsqueeze(1), direct / self.spread
        hidden = linear(features, first.T).add_(shift - self.mean @ first).relu_()
        hidden = linear(hidden, self.second.T, self.second_bias).relu_()
        return (direct @ features.mT + deep @ hidden.mT + (bias - (direct @ self.mean).unsqueeze(2))).squeeze(1)


class CrossFittedGate(nn.Module):
    """One :class:`Gate` for each fold, fitted without that fold's examples.

    What was among the examples is scored by the gate of its fold alone, and all else by the mean of the gates. So a
    validation score is as honest as a test score.
    """

    FOLDS = 5

    def __init__(self, num_features: int, num_relations: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(Gate(num_features, num_relations) for _ in range(self.FOLDS))

    def forward(self, features: Tensor, relations: Tensor, folds: Tensor) -> Tensor:
        """Score features of shape ``(batch, candidates, features)``.

        :param folds: shape ``(batch,)``; the fold of a row that was among the examples, or else -1
        """
        scores = features.new_zeros(features.shape[:2])
        for fold, gate in enumerate(self.gates):
            is_asked = (folds < 0) | (folds == fold)
            rows = slice(None) if is_asked.all() else is_asked.nonzero().squeeze(1)
            scores[rows] += gate(features[rows], relations[rows])
        return scores / torch.where(folds < 0, self.FOLDS, 1).unsqueeze(1)
