"""PyKEEN's common interactions, with a way to score many candidates at once.

Broadcasting a batch of queries against all entities builds a ``(batch, candidates, dim)`` tensor. These kernels get
the same ``(batch, candidates)`` scores from matrix products and distance kernels.

A query is an *anchor* (the known entity) and a relation. The *target* is the side that the candidates stand on.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from pykeen.nn.modules import (
    ComplExInteraction,
    DistMultInteraction,
    RotatEInteraction,
    TransEInteraction,
    TransHInteraction,
    TransRInteraction,
)
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, Target
from torch import Tensor

from pykeen_ate.hardware import linear

__all__ = [
    "FastComplExInteraction",
    "FastDistMultInteraction",
    "FastInteraction",
    "FastRotatEInteraction",
    "FastTransEInteraction",
    "FastTransHInteraction",
    "FastTransRInteraction",
]

# |q|² + |c|² - 2qc cancels for near vectors. Below this share of |q|² + |c|², we subtract the vectors instead.
_CANCELLATION = 1e-2
_EXACT_PAIRS_PER_CHUNK = 8192
#: Keeps the gradient of a distance finite at zero.
_MIN_SQUARED = 1e-30
#: The same in bfloat16, whose rounding would otherwise be all of a near pair's gradient.
_MIN_ROUGH_SQUARED = 1e-3


def _flatten(x: Tensor, normal: Tensor) -> Tensor:
    """Apply TransH's projection. A stock model's normal is not of length 1, so nothing here assumes it."""
    return x - (x * normal).sum(dim=-1, keepdim=True) * normal


def _in_two_parts(x: Tensor) -> Tensor:
    """Write ``(n, 1)`` numbers as ``(n, 2)`` in bfloat16, whose sum has twice its precision."""
    high = x.detach().bfloat16()
    return torch.cat([high, (x - high).bfloat16()], dim=1)


class _RoughRoot(torch.autograd.Function):
    """Minus the square root, with no gradient to speak of at zero."""

    @staticmethod
    def forward(ctx: Any, squared: Tensor) -> Tensor:
        squared = squared.clamp_min(_MIN_ROUGH_SQUARED)
        slopes = squared.rsqrt().neg_()
        ctx.save_for_backward(slopes)
        return squared.mul_(slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return (gradient * ctx.saved_tensors[0]).mul_(0.5)


def _rough_squared_distance(queries: Tensor, candidates: Tensor, normals: Tensor | None) -> Tensor:
    """Do as :func:`_squared_distance` in bfloat16. The lengths join the product, to cancel before rounding."""
    left = (-2 * (queries if normals is None else _flatten(queries, normals))).bfloat16()
    sizes = [_in_two_parts(x.square().sum(dim=1, keepdim=True)) for x in (queries, candidates)]
    candidates = candidates.bfloat16()
    squared = linear(
        torch.cat([left, sizes[0], torch.ones_like(sizes[0])], dim=1),
        torch.cat([candidates, torch.ones_like(sizes[1]), sizes[1]], dim=1),
    )
    if normals is None:
        return squared
    heights = linear(normals, candidates)
    return squared + heights * heights * (normals.square().sum(dim=-1, keepdim=True) - 2).bfloat16()


def _squared_distance(queries: Tensor, candidates: Tensor, normals: Tensor | None = None) -> Tensor:
    """Compute squared Euclidean distances, shape ``(batch, candidates)``.

    :param normals: shape ``(batch, dim)``. If given, each query sees the candidates after :func:`_flatten`.
    """
    size = queries.square().sum(dim=-1, keepdim=True) + torch.linalg.vector_norm(candidates, dim=-1).square()
    if normals is None:
        squared = linear(-2 * queries, candidates).add_(size)
    else:
        heights = linear(normals, candidates)
        squared = linear(-2 * _flatten(queries, normals), candidates).add_(size)
        squared = squared.addcmul_(heights.square(), normals.square().sum(dim=-1, keepdim=True) - 2)
    with torch.no_grad():
        slack = squared.sub(size, alpha=_CANCELLATION)
        if not slack.numel() or slack.amin() > 0:
            return squared
    for pairs in (slack <= 0).nonzero().split(_EXACT_PAIRS_PER_CHUNK):
        rows, columns = pairs.T
        near = candidates[columns] if normals is None else _flatten(candidates[columns], normals[rows])
        squared[rows, columns] = (queries[rows] - near).square().sum(dim=-1)
    return squared


def _negative_distance(
    queries: Tensor, candidates: Tensor, normals: Tensor | None = None, *, squared: bool = False
) -> Tensor:
    """Score by Euclidean distance: exactly, or in bfloat16 under ``torch.autocast``."""
    if torch.is_autocast_enabled(queries.device.type):
        rough = _rough_squared_distance(queries, candidates, normals)
        return -rough if squared else _RoughRoot.apply(rough)
    exact = _squared_distance(queries, candidates, normals)
    return -(exact if squared else exact.clamp_min(_MIN_SQUARED).sqrt())


class FastInteraction(ABC):
    """A mixin for an interaction that can score queries against shared candidates."""

    @property
    def projects(self) -> bool:
        """Whether candidates must pass :meth:`project`, so that queries are best grouped by relation."""
        return False

    def project(self, entities: Tensor, relation: Sequence[Tensor]) -> Tensor:
        """Bring ``(entities, dim)`` vectors into the space of one relation, whose tensors have shape ``(1, ...)``."""
        return entities

    @abstractmethod
    def score_candidates(
        self, anchors: Tensor, relation: Sequence[Tensor], candidates: Tensor, target: Target
    ) -> Tensor:
        """Score each query against each candidate.

        :param anchors: shape ``(batch, dim)``
        :param relation: each of shape ``(batch, ...)``, or ``(1, ...)`` if :attr:`projects`
        :param candidates: shape ``(candidates, dim)``, already projected if :attr:`projects`
        :returns: shape ``(batch, candidates)``
        """


class _FastTranslation(FastInteraction):
    p: int
    power_norm: bool
    #: The position of the translation among the relation's representations.
    translation_index = 0

    def score_candidates(
        self, anchors: Tensor, relation: Sequence[Tensor], candidates: Tensor, target: Target
    ) -> Tensor:
        anchors, translation = self.project(anchors, relation), relation[self.translation_index]
        queries = anchors + translation if target == LABEL_TAIL else anchors - translation
        return self._closeness(queries, candidates, self._normals(relation))

    def _closeness(self, queries: Tensor, candidates: Tensor, normals: Tensor | None = None) -> Tensor:
        if self.p != 2:
            distances = torch.cdist(queries, candidates, p=self.p)
            return -(distances**self.p if self.power_norm else distances)
        return _negative_distance(queries, candidates, normals, squared=self.power_norm)

    def _normals(self, relation: Sequence[Tensor]) -> Tensor | None:
        return None


class FastTransEInteraction(_FastTranslation, TransEInteraction):
    """TransE, ranked by a distance kernel."""

    def score_relations(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """Score ``(batch, dim)`` pairs against ``(relations, dim)`` relations, to shape ``(batch, relations)``."""
        return self._closeness(tails - heads, relations)


class FastTransHInteraction(_FastTranslation, TransHInteraction):
    """TransH. With the Euclidean norm, the candidates' projection folds into a second matrix product."""

    translation_index = 1

    @property
    def projects(self) -> bool:
        return self.p != 2

    def project(self, entities: Tensor, relation: Sequence[Tensor]) -> Tensor:
        return _flatten(entities, relation[0])

    def _normals(self, relation: Sequence[Tensor]) -> Tensor:
        return relation[0]


class FastTransRInteraction(_FastTranslation, TransRInteraction):
    """TransR, with the candidates projected once per relation."""

    @property
    def projects(self) -> bool:
        return True

    def project(self, entities: Tensor, relation: Sequence[Tensor]) -> Tensor:
        projected = entities @ relation[1][0]
        norms = torch.linalg.vector_norm(projected, ord=self.p, dim=-1, keepdim=True)
        return projected * (self.max_projection_norm / norms.clamp_min(self.max_projection_norm))


class FastComplExInteraction(FastInteraction, ComplExInteraction):
    """ComplEx, ranked by one real matrix product."""

    def forward(self, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
        return (torch.view_as_real(h * r).flatten(-2) * torch.view_as_real(t).flatten(-2)).sum(dim=-1)

    def score_candidates(
        self, anchors: Tensor, relation: Sequence[Tensor], candidates: Tensor, target: Target
    ) -> Tensor:
        queries = anchors * (relation[0] if target == LABEL_TAIL else relation[0].conj())
        return linear(torch.view_as_real(queries).flatten(1), torch.view_as_real(candidates).flatten(1))

    def score_relations(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """Score ``(batch, dim)`` pairs against ``(relations, dim)`` relations, to shape ``(batch, relations)``."""
        return self.score_candidates(tails, [heads], relations, LABEL_HEAD)


class FastDistMultInteraction(FastInteraction, DistMultInteraction):
    """DistMult, ranked by one matrix product."""

    def score_candidates(
        self, anchors: Tensor, relation: Sequence[Tensor], candidates: Tensor, target: Target
    ) -> Tensor:
        return linear(anchors * relation[0], candidates)


class FastRotatEInteraction(FastInteraction, RotatEInteraction):
    """RotatE, ranked by a distance kernel."""

    def forward(self, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
        # PyKEEN rotates whichever side is cheaper, which is the same only until text is mixed into the rotation.
        return -torch.linalg.vector_norm(torch.view_as_real(h * r - t), dim=(-2, -1))

    def score_candidates(
        self, anchors: Tensor, relation: Sequence[Tensor], candidates: Tensor, target: Target
    ) -> Tensor:
        queries = anchors * (relation[0] if target == LABEL_TAIL else relation[0].conj())
        return _negative_distance(*(torch.view_as_real(x).flatten(1) for x in (queries, candidates)))
