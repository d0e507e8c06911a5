"""PyKEEN's TransE, TransH, TransR and ComplEx with the same arguments, weights and scores, but fast."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from pykeen.models import ComplEx, ERModel, TransE, TransH, TransR
from pykeen.typing import LABEL_TAIL, Constrainer, Hint, InductiveMode, Target
from pykeen.utils import upgrade_to_sequence
from torch import Tensor

from pykeen_ate.evaluation.ranking import MIN_QUERIES_PER_BATCH
from pykeen_ate.models.scoring import SCORES_PER_CHUNK, QueryScoring
from pykeen_ate.nn.cache import WeightCache
from pykeen_ate.nn.initialization import protect_initializers
from pykeen_ate.nn.kernels import (
    FastComplExInteraction,
    FastInteraction,
    FastTransEInteraction,
    FastTransHInteraction,
    FastTransRInteraction,
)
from pykeen_ate.nn.precision import training_precision
from pykeen_ate.training.batches import SharedBatch, corrupted_sides, shared_loss, takes_shared_scores
from pykeen_ate.training.optimizer import constrain_touched_rows

__all__ = ["FastComplEx", "FastModel", "FastTransE", "FastTransH", "FastTransR"]


class FastModel(QueryScoring, ERModel):
    """Routes a stock model's scoring through a :class:`~pykeen_ate.nn.kernels.FastInteraction`."""

    interaction: Any
    fast_interaction: ClassVar[Callable[..., Any]]
    #: See :class:`_Options`.
    softmax_scale: float | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # Swapping the interaction as the stock constructor sets it lets us inherit that constructor, with the
        # signature from which `pykeen train` makes its options.
        if name == "interaction":
            self._projections = WeightCache()
            if not isinstance(value, FastInteraction):
                settings = {key: item for key, item in vars(value).items() if key in {"p", "power_norm"}}
                value = type(self).fast_interaction(**settings)
        super().__setattr__(name, value)

    def post_parameter_update(self) -> None:
        self._projections.clear()
        constrain_touched_rows(self)

    def _reset_parameters_(self) -> None:
        self.zero_grad()  # so that all rows are constrained
        protect_initializers(self)
        super()._reset_parameters_()

    def _relation_groups(self, relations: Tensor) -> Iterator[tuple[Tensor | slice, list[Tensor]]]:
        """Yield rows of the batch and their relation's tensors: all rows at once, or those that share a projection."""
        if not self.interaction.projects or not len(relations):
            yield slice(None), [representation(relations) for representation in self.relation_representations]
            return
        for relation in relations.unique().split(1):
            rows = (relations == relation).nonzero().squeeze(1)
            yield rows, [representation(relation) for representation in self.relation_representations]

    @staticmethod
    def _ungroup(groups: Sequence[tuple[Tensor | slice, Tensor]]) -> Tensor:
        if len(groups) == 1:
            return groups[0][1]
        rows, scores = zip(*groups, strict=True)
        return torch.cat(scores)[torch.cat(rows).argsort()]

    def by_relation(self, relations: Tensor, score: Callable[[Any, list[Tensor]], Tensor]) -> Tensor:
        """Score a batch in groups of rows that share a projection, so that no matrix is copied for each row.

        :param relations: ids, shape ``(batch,)``
        :param score: takes a group's rows and its relations' representations, and gives the rows' scores
        :returns: the scores, in the order of the batch
        """
        return self._ungroup([(rows, score(rows, relation)) for rows, relation in self._relation_groups(relations)])

    def _interact(self, heads: Tensor, relation: Sequence[Tensor], tails: Tensor) -> Tensor:
        return self.interaction(heads, relation if len(relation) > 1 else relation[0], tails)

    def rank_vectors(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        """Score queries whose anchors are given as vectors.

        :param anchors: shape ``(batch, dim)``
        :param relations: ids, shape ``(batch,)``
        :param candidates: ids, shape ``(candidates,)``; all entities if ``None``
        :returns: shape ``(batch, candidates)``
        """
        vectors = self.entity_representations[0](candidates)
        groups = []
        for rows, relation in self._relation_groups(relations):
            projected = vectors
            if self.interaction.projects and candidates is None:
                key = int(relations[rows][0])
                projected = self._projections.get(self, key, lambda: self.interaction.project(vectors, relation))  # noqa: B023
            elif self.interaction.projects:
                projected = self.interaction.project(vectors, relation)
            groups.append((rows, self.interaction.score_candidates(anchors[rows], relation, projected, target)))
        return self._ungroup(groups)

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        return self.rank_vectors(self.entity_representations[0](anchors), relations, target, candidates)

    def score_triples(self, triples: Tensor) -> Tensor:
        chunks = triples.split(SCORES_PER_CHUNK // self.entity_representations[0].shape[0])
        return torch.cat([self._score_chunk(chunk) for chunk in chunks])

    def _score_chunk(self, triples: Tensor) -> Tensor:
        heads, tails = map(self.entity_representations[0], (triples[:, 0], triples[:, 2]))
        return self.by_relation(
            triples[:, 1], lambda rows, relation: self._interact(heads[rows], relation, tails[rows])
        )

    def log_partitions(self, triples: Tensor) -> Tensor:
        """Give ``log Σ exp(softmax_scale · score)`` over all tails for each of ``(batch, 3)`` triples."""
        queries, positions = triples[:, :2].unique(dim=0, return_inverse=True)
        sums = []
        for chunk in queries.split(MIN_QUERIES_PER_BATCH):
            logits = self.score_t(chunk).mul_(self.softmax_scale or 1.0)
            sums.append(logits.amax(dim=1) - logits.softmax(dim=1).amax(dim=1).log())  # faster than `logsumexp`
        return torch.cat(sums)[positions]

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        if self.training and not self.interaction.projects:
            return ERModel.score_hrt(self, hrt_batch, mode=mode)  # regularizers count calls, so make just the one
        return super().score_hrt(hrt_batch, mode=mode)

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        if not hasattr(self.interaction, "score_relations") or (relations is not None and relations.ndim > 1):
            return super().score_r(ht_batch, mode=mode, relations=relations)
        self._before_scoring(mode)
        heads, tails = map(self.entity_representations[0], ht_batch.T)
        return self.interaction.score_relations(heads, self.relation_representations[0](relations), tails)

    def batch_loss(self, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
        """Compute the loss with one lookup of each row. Only the true triples' rows are regularized."""
        entities, interaction, positives = self.entity_representations[0], self.interaction, batch.positives
        heads, tails = entities(positives[:, 0]), entities(positives[:, 2])
        negatives = entities._plain_forward(batch.negatives)
        # Groups of one relation come in ever new sizes, and bfloat16's kernels are compiled for each.
        is_rough = takes_shared_scores(self.loss, label_smoothing) and not interaction.projects
        precision = partial(training_precision, self, positives.device) if is_rough else contextlib.nullcontext
        true, own, shared, own_ids = [], [], [], []
        for rows, relation in self._relation_groups(positives[:, 1]):
            # Even a slice of all rows costs two passes in the backward step.
            ends = {0: heads[rows], 2: tails[rows]} if interaction.projects else {0: heads, 2: tails}
            self._regularize_rows(ends[0], relation, ends[2])
            true.append((rows, scores := self._interact(ends[0], relation, ends[2])))
            candidates = interaction.project(negatives, relation) if interaction.projects else negatives
            for side in corrupted_sides(self):
                answer, anchor = (2, 0) if side == LABEL_TAIL else (0, 2)
                further = [self._interact(ends[anchor], relation, ends[anchor])] if batch.self_negative else []
                own.append(torch.stack([scores, *further], dim=1))
                own_ids.append(positives[rows][:, [answer, anchor][: 1 + batch.self_negative]])
                with precision():
                    shared.append(interaction.score_candidates(ends[anchor], relation, candidates, side))
        apply_loss = partial(shared_loss, self.loss, label_smoothing=label_smoothing)
        drawn, scores = (batch.negatives, batch.log_weights), torch.cat(shared) if len(shared) > 1 else shared[0]
        loss = apply_loss(torch.cat(own), scores, torch.cat(own_ids), drawn, population=self.num_entities)
        if batch.relations is None:
            return loss
        if hasattr(interaction, "score_relations"):
            others = self.relation_representations[0]._plain_forward(batch.relations.ids)
            with precision():
                scores = interaction.score_relations(heads, others, tails)
        else:
            scores = self.score_r(positives[:, ::2], relations=batch.relations.ids)
        return loss + batch.relation_weight * apply_loss(
            self._ungroup(true).unsqueeze(1), scores, positives[:, 1:2], batch.relations, population=self.num_relations
        )

    def _regularize_rows(self, heads: Tensor, relation: Sequence[Tensor], tails: Tensor) -> None:
        """Stand in for any penalty on whole matrices, whose cost would grow with the graph."""


class _Options(ERModel):
    """Takes our own options from what a stock constructor passes on.

    :param softmax_scale: if given, a triple is classified by the log-probability of its tail, under the softmax of all
        tails' scores times this. A softmax loss leaves each query's scores free to shift, so no threshold fits them.
    :param entity_constrainer: for the stock models that take none, as is ``relation_constrainer``
    """

    def __init__(
        self,
        *,
        softmax_scale: float | None = None,
        entity_constrainer: Hint[Constrainer] = None,
        relation_constrainer: Hint[Constrainer] = None,
        **kwargs: Any,
    ) -> None:
        for kind, constrainer in (("entity", entity_constrainer), ("relation", relation_constrainer)):
            if constrainer is not None:
                key = f"{kind}_representations_kwargs"
                first, *others = upgrade_to_sequence(kwargs[key])
                kwargs[key] = [{**first, "constrainer": constrainer}, *others]
        super().__init__(**kwargs)
        self.softmax_scale = softmax_scale


class FastTransE(FastModel, TransE, _Options):
    """:class:`pykeen.models.TransE`, scored by distance kernels."""

    fast_interaction = FastTransEInteraction


class FastTransH(FastModel, TransH, _Options):
    """:class:`pykeen.models.TransH`, scored by distance kernels.

    Training keeps the hyperplane's normal at length 1, as TransH requires. PyKEEN constrains the translation instead.
    """

    fast_interaction = FastTransHInteraction

    def _reset_parameters_(self) -> None:
        normal, translation = self.relation_representations
        if translation.constrainer is not None:
            normal.constrainer, translation.constrainer = translation.constrainer, None  # type: ignore[assignment]
        super()._reset_parameters_()

    def _regularize_rows(self, heads: Tensor, relation: Sequence[Tensor], tails: Tensor) -> None:
        # Both apply only once a step, so PyKEEN's later update with the whole matrices is skipped.
        self.weight_regularizers[0].update(heads, tails)
        self.weight_regularizers[1].update(*relation)


class FastTransR(FastModel, TransR, _Options):
    """:class:`pykeen.models.TransR`, with one projection of the entities for all of a relation's queries."""

    fast_interaction = FastTransRInteraction


class FastComplEx(FastModel, ComplEx, _Options):
    """:class:`pykeen.models.ComplEx`, scored by one matrix product."""

    fast_interaction = FastComplExInteraction
