"""The small network that turns named features into a logit. The reranker is one, and so is the calibrator."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.hardware import linear

__all__ = ["FeatureNetwork", "to_matrix"]

#: A relation's own weights see fewer examples than the shared ones, so they move this much slower.
_RELATION_SCALE = 0.3
#: A rare flag must not become a huge number when it is standardised.
_MIN_SCALE = 0.1
_SAMPLE_SIZE = 50_000


def to_matrix(features: Mapping[str, np.ndarray], names: Sequence[str], length: int) -> np.ndarray:
    """Stack the named features, to shape ``(length, names)``. A feature that is absent is zero."""
    matrix = np.zeros((len(names), length), dtype=np.float32)
    for row, name in zip(matrix, names, strict=True):
        if name in features:
            row[:] = features[name]
    return matrix.T


class FeatureNetwork(nn.Module):
    """Two hidden layers over standardised features, plus a linear path from the features to the output.

    :param names: the features, in order
    :param num_relations: each of so many directed relations gets its own offsets to the first layer's bias and to the
        output layer. With 0, the network knows no ids and works on any graph.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, names: Sequence[str], hidden_dim: int, num_relations: int = 0) -> None:
        super().__init__()
        self.names, self.hidden_dim = tuple(names), hidden_dim
        self.register_buffer("mean", torch.zeros(len(names)))
        self.register_buffer("scale", torch.ones(len(names)))
        self.first = nn.Linear(len(names), hidden_dim)
        self.second = nn.Linear(hidden_dim, hidden_dim // 2)
        # The output layer reads the features, the second hidden layer, and a constant 1.
        self.output = nn.Parameter(torch.zeros(len(names) + hidden_dim // 2 + 1))
        self.relations = nn.Parameter(torch.zeros(num_relations, hidden_dim + len(self.output)))

    @torch.no_grad()
    def extended(self, names: Sequence[str], num_relations: int) -> Self:
        """Give a copy that also reads further features and knows relations by id. Its logits are the same at first."""
        added = [name for name in names if name not in self.names]
        with torch.random.fork_rng([]):
            other = type(self)([*self.names, *added], self.hidden_dim, num_relations).to(self.mean.device)
        size = len(self.names)
        other.mean[:size], other.scale[:size] = self.mean, self.scale
        other.first.weight.copy_(F.pad(self.first.weight, (0, len(added))))
        other.first.bias.copy_(self.first.bias)
        other.second.load_state_dict(self.second.state_dict())
        other.output[:size] = self.output[:size]
        other.output[size + len(added) :] = self.output[size:]
        return other

    @torch.no_grad()
    def standardise(self, features: Tensor, start: int = 0) -> None:
        """Measure the mean and the spread of the features from position ``start`` on, in ``(n, features)`` examples."""
        sample = features[:: 1 + len(features) // _SAMPLE_SIZE, start:].float()
        if len(sample) > 1 and sample.shape[1]:
            self.mean[start:] = sample.mean(dim=0)
            self.scale[start:] = sample.std(dim=0).clamp_min(_MIN_SCALE)

    def forward(self, features: Tensor, relations: Tensor | None = None) -> Tensor:
        """Score features of shape ``(batch, candidates, features)`` under ``(batch,)`` directed relations.

        :returns: logits, shape ``(batch, candidates)``
        """
        bias = self.first.bias.expand(len(features), -1)
        output = self.output.expand(len(features), -1)
        if relations is not None and len(self.relations):
            offsets = _RELATION_SCALE * F.embedding(relations, self.relations)
            bias = bias + offsets[:, : self.hidden_dim]
            output = output + offsets[:, self.hidden_dim :]
        direct, deep, constant = output.unsqueeze(1).split([len(self.names), self.second.out_features, 1], dim=2)

        features = (features - self.mean).div_(self.scale)
        hidden = linear(features, self.first.weight).add_(bias.unsqueeze(1)).relu_()
        hidden = linear(hidden, self.second.weight, self.second.bias).relu_()
        return (direct @ features.mT + deep @ hidden.mT + constant).squeeze(1)

    @torch.no_grad()
    def logits(self, features: Mapping[str, np.ndarray], owners: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Score the candidates of a batch of queries, to shape ``(pairs,)``.

        :param features: each of shape ``(pairs,)``
        :param owners: shape ``(pairs,)`` and sorted; the position of each candidate's query
        :param relations: shape ``(batch,)``; each query's directed relation
        """
        sizes = np.bincount(owners, minlength=len(relations))
        is_real = np.arange(max(1, sizes.max(initial=0))) < sizes[:, None]
        padded = np.zeros((*is_real.shape, len(self.names)), dtype=np.float32)
        padded[is_real] = to_matrix(features, self.names, len(owners))
        inputs = (torch.as_tensor(array, device=self.mean.device) for array in (padded, relations))
        return self(*inputs).cpu().numpy()[is_real]
