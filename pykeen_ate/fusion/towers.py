"""Two small networks that match a query's text with a candidate's."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.hardware import linear
from pykeen_ate.nn.precision import training_precision

__all__ = ["Towers"]


class _Tower(nn.Module):
    """A linear path that starts as the leading principal components, plus a hidden layer that starts silent."""

    def __init__(self, text_dim: int, hidden_dim: int, dim: int) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.eye(dim, text_dim))
        self.hidden, self.output = nn.Linear(text_dim, hidden_dim), nn.Linear(hidden_dim, dim)
        nn.init.normal_(self.hidden.weight, std=0.5)  # the inputs have about unit length
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def begin(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Apply the layers that come before the modulation."""
        with training_precision(self, x.device):
            return linear(x, self.hidden.weight, self.hidden.bias), linear(x, self.linear)

    def finish(self, hidden: Tensor, direct: Tensor, modulation: Sequence[Tensor] = ()) -> Tensor:
        with training_precision(self, hidden.device):
            if modulation:
                hidden_scale, hidden_shift, scale, shift = modulation
                hidden = torch.addcmul(hidden_shift, hidden, hidden_scale)
                direct = torch.addcmul(shift, direct, scale)
            output = linear(F.gelu(hidden), self.output.weight, self.output.bias)
            return F.normalize(torch.add(direct, output, alpha=0.2).float(), dim=-1)


class Towers(nn.Module):
    """Scores a candidate by the cosine between its vector and the query's, times a temperature for the relation.

    The relation scales and shifts the query tower's layers. Nothing here belongs to one entity, so it scores unseen
    entities as well as any other.

    :param text_dim: the width of the text vectors, whose strongest principal components come first
    :param num_relations: counting each direction
    """

    def __init__(self, text_dim: int, num_relations: int, *, hidden_dim: int = 512, dim: int = 256) -> None:
        super().__init__()
        self.dim, self._widths = dim, [hidden_dim, hidden_dim, dim, dim, 1]
        self.query_tower, self.candidate_tower = _Tower(text_dim, hidden_dim, dim), _Tower(text_dim, hidden_dim, dim)
        self.relations = nn.Parameter(torch.zeros(num_relations, sum(self._widths)))

    def queries(self, anchors: Tensor, relations: Tensor) -> Tensor:
        """Map text vectors, shape ``(batch, text_dim)``, and directed relations to vectors ``(batch, dim)``."""
        return self._finish_queries(*self.query_tower.begin(anchors), relations)

    def prepare(self, anchors: Tensor) -> Tensor:
        """Do the part of :meth:`queries` that needs no relation, to shape ``(batch, hidden_dim + dim)``."""
        return torch.cat(self.query_tower.begin(anchors), dim=1)

    def prepared_queries(self, prepared: Tensor, relations: Tensor) -> Tensor:
        """Do the rest of :meth:`queries`, on what :meth:`prepare` gave."""
        return self._finish_queries(prepared[:, : -self.dim], prepared[:, -self.dim :], relations)

    def _finish_queries(self, hidden: Tensor, direct: Tensor, relations: Tensor) -> Tensor:
        # Each relation is in few batches, so its parameters take larger steps than the shared ones.
        asked, positions = relations.unique(return_inverse=True)
        hidden_scale, hidden_shift, scale, shift, temperature = (5 * self.relations[asked]).split(self._widths, dim=1)
        tables = 1 + hidden_scale, hidden_shift, 1 + scale, 0.1 * shift, (math.log(15) + temperature).exp()
        *modulation, sharpness = (F.embedding(positions, table) for table in tables)
        return self.query_tower.finish(hidden, direct, modulation) * sharpness

    def candidates(self, entities: Tensor) -> Tensor:
        """Map text vectors, shape ``(candidates, text_dim)``, to unit vectors ``(candidates, dim)``."""
        return self.candidate_tower.finish(*self.candidate_tower.begin(entities))
