"""PyKEEN's four scoring methods, from two."""

from abc import abstractmethod
from typing import Any

import torch
from pykeen.inverse import DefaultRelationInverter, RelationInverter
from pykeen.models import Model
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, InductiveMode, Target
from torch import Tensor

from pykeen_ate.evaluation.ranking import MIN_QUERIES_PER_BATCH
from pykeen_ate.graph.directions import Directed

__all__ = ["SCORES_PER_CHUNK", "HidesInverseRelations", "QueryScoring", "make_triples"]

#: The most numbers in one temporary tensor. Larger ones cost more in page faults than they save in calls.
SCORES_PER_CHUNK = 2**22


def make_triples(anchors: Tensor, relations: Tensor, candidates: Tensor, target: Target) -> Tensor:
    """Stack broadcastable ids into triples, shape ``(..., 3)``, with the candidates on the target's side."""
    columns = (anchors, relations, candidates) if target == LABEL_TAIL else (candidates, relations, anchors)
    return torch.stack(torch.broadcast_tensors(*columns), dim=-1)


class _NothingToDrop(DefaultRelationInverter):
    """PyKEEN's numbering of inverse relations. Only ``predict_target`` asks which columns of ``predict_r`` are such."""

    def is_inverse(self, ids: Tensor) -> Tensor:
        return torch.zeros_like(ids, dtype=torch.bool)


class HidesInverseRelations(Model):
    """Makes ``predict_r`` take and give the factory's relation ids, as the other ``predict_*`` methods do.

    With inverse triples, a stock model's ``predict_r`` has a column for each direction of each relation. So
    ``predict_target`` gives doubled ids, and with ``targets=`` it scores other relations than it was asked for.
    """

    @property
    def relation_inverter(self) -> RelationInverter:
        """Maps the factory's relation ids to those that the ``score_*`` methods take."""
        return _NothingToDrop()

    @relation_inverter.setter
    def relation_inverter(self, _: RelationInverter) -> None:
        """Ignore the default, which PyKEEN's constructor sets."""

    def predict_r(self, ht_batch: Tensor, *, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        """Score ``(batch, 2)`` pairs against the given relations, or all of the factory's."""
        if self.use_inverse_triples:
            relations = torch.arange(self.num_real_relations) if relations is None else relations
            relations = Directed.forward(relations).to(self.device)
        return super().predict_r(ht_batch, relations=relations, **kwargs)


class QueryScoring(HidesInverseRelations):
    """Gives a model ``score_hrt``, ``score_t``, ``score_h`` and ``score_r``.

    Work is cut into chunks here, so ``slice_size`` is not needed and memory is bounded whatever the batch size.
    """

    @abstractmethod
    def score_triples(self, triples: Tensor) -> Tensor:
        """Score triples of shape ``(batch, 3)``, to shape ``(batch,)``."""

    @abstractmethod
    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        """Score queries against shared candidates, to a fresh tensor of shape ``(batch, candidates)``.

        :param anchors: the known entities, shape ``(batch,)``, as are ``relations``
        :param target: the side that the candidates stand on
        :param candidates: shape ``(candidates,)``; all entities if ``None``
        """

    def score_own_candidates(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor) -> Tensor:
        """Score queries that each have their own candidates, shape ``(batch, candidates)``."""
        triples = make_triples(anchors.unsqueeze(1), relations.unsqueeze(1), candidates, target)
        return self.score_triples(triples.view(-1, 3)).view(triples.shape[:-1])

    def _before_scoring(self, mode: InductiveMode | None) -> None:
        if mode is not None:
            raise ValueError(f"{type(self).__name__} has no inductive mode {mode!r}. See add_entities instead.")

    def _rank(
        self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None, mode: InductiveMode | None
    ) -> Tensor:
        self._before_scoring(mode)
        candidates = None if candidates is None else candidates.to(anchors.device)
        if candidates is not None and candidates.ndim > 1:
            return self.score_own_candidates(anchors, relations, target, candidates)
        step = max(MIN_QUERIES_PER_BATCH, SCORES_PER_CHUNK // self.num_entities)
        if 0 < len(anchors) <= step:
            return self.score_queries(anchors, relations, target, candidates)
        width = self.num_entities if candidates is None else len(candidates)
        scores = torch.empty(len(anchors), width, device=anchors.device)
        for start in range(0, len(anchors), step):
            rows = slice(start, start + step)
            scores[rows] = self.score_queries(anchors[rows], relations[rows], target, candidates)
        return scores

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        self._before_scoring(mode)
        return self.score_triples(hrt_batch).unsqueeze(1)

    def score_t(
        self,
        hr_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        tails: Tensor | None = None,
    ) -> Tensor:
        return self._rank(hr_batch[:, 0], hr_batch[:, 1], LABEL_TAIL, tails, mode)

    def score_h(
        self,
        rt_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        heads: Tensor | None = None,
    ) -> Tensor:
        return self._rank(rt_batch[:, 1], rt_batch[:, 0], LABEL_HEAD, heads, mode)

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        self._before_scoring(mode)
        relations = torch.arange(self.num_relations) if relations is None else relations
        triples = make_triples(ht_batch[:, :1], relations.to(ht_batch.device), ht_batch[:, 1:], LABEL_TAIL)
        return self.score_triples(triples.view(-1, 3)).view(triples.shape[:-1])
