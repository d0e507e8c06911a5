"""Scores of a base model whose vectors are mixed with the text of each triple that has a mention."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import torch
from pykeen.models import ERModel
from pykeen.typing import LABEL_TAIL, InductiveMode, Target
from torch import Tensor

from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.models.fast import FastModel
from pykeen_ate.models.scoring import make_triples
from pykeen_ate.models.staged import StagedModel
from pykeen_ate.nn import ATEInteraction
from pykeen_ate.nn.attention import TextVectors, mix
from pykeen_ate.nn.interactions import AS_ALPHA

__all__ = ["TextMixing"]

_TRIPLES_PER_CHUNK = 16_384


class TextMixing(StagedModel, ERModel):
    """The scoring half of ATE, which is all that its objective and the choice of α need to know."""

    interaction: ATEInteraction
    #: The weight of the structure during training.
    training_alpha: float
    #: The base shares its modules with this model. Outside a list it would double them in the state dict.
    _base: list[FastModel]

    @property
    def base(self) -> FastModel:
        """The structural model, with the weights as they are now: this model at α = 1."""
        return self._base[0].train(self.training)

    @property
    def mentions(self) -> TripleMentions:
        """The sentences that the model reads."""
        return self.interaction.mentions

    @property
    def alpha(self) -> float:
        """The weight of the structure in training; in evaluation, the one that was given or is best for all triples."""
        return self.training_alpha if self.training else round(float(self.interaction.alpha), 6)

    @property
    def softmax_scale(self) -> float | None:
        """The base's, which decides how triples are classified."""
        return self._base[0].softmax_scale

    def log_partitions(self, triples: Tensor) -> Tensor:
        """Give the base's, so that a triple without a mention is classified as the base does it."""
        return self._base[0].log_partitions(triples)

    def remembering(self) -> AbstractContextManager[None]:
        """Read each sentence only once for a while, in which the weights must not change."""
        return self.interaction.remembering()

    def score_mixed(
        self, heads: Tensor, relations: Tensor, tails: Tensor, text: TextVectors, alpha: float | Tensor
    ) -> Tensor:
        """Score triples, given as ``(batch, dim)`` vectors and relation ids, mixed with text (equations 8 to 10).

        :param alpha: one for all, or of shape ``(batch, 1)``
        """
        return self._base[0].score_vectors(
            mix(heads, text.head, alpha),
            relations,
            mix(tails, text.tail, alpha),
            edit=lambda x, rows: mix(x, text.relation[rows], alpha[rows] if isinstance(alpha, Tensor) else alpha),
        )

    def score_with_text(self, triples: Tensor, text: TextVectors, alpha: float | Tensor) -> Tensor:
        """Do as :meth:`score_mixed` for ``(batch, 3)`` triples of ids."""
        entities = self.entity_representations[0]
        return self.score_mixed(entities(triples[:, 0]), triples[:, 1], entities(triples[:, 2]), text, alpha)

    def _text_scores(self, triples: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the positions and the scores of those of ``(batch, 3)`` triples that read text, some at a time."""
        table = self.interaction.alpha_table(self.training_alpha if self.training else None)
        for start in range(0, len(triples), _TRIPLES_PER_CHUNK):
            chunk = triples[start : start + _TRIPLES_PER_CHUNK]
            mentioned, text, groups = self.interaction.read_with(chunk, table)
            if len(mentioned):
                alpha = table[chunk[mentioned, 1], groups].unsqueeze(1)
                yield start + mentioned, self.score_with_text(chunk[mentioned], text, alpha)

    def mentioned_candidates(self, anchors: Tensor, relations: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        """List the triples that put an anchor with each partner in the text: the query's position, and the triple."""
        owners, partners = (
            torch.as_tensor(ids, dtype=torch.long, device=anchors.device)
            for ids in self.mentions.mentions.partners(anchors.cpu().numpy())
        )
        return owners, make_triples(anchors[owners], relations[owners], partners, target)

    def score_triples(self, triples: Tensor) -> Tensor:
        scores = self._base[0].score_triples(triples)
        for rows, values in self._text_scores(triples):
            scores = scores.index_put((rows,), values)
        return scores

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        """Take the base's dense scores, and overwrite the few triples that have a mention."""
        scores = self._base[0].score_queries(anchors, relations, target, None)
        owners, triples = self.mentioned_candidates(anchors, relations, target)
        for rows, values in self._text_scores(triples):
            scores[owners[rows], triples[rows, 2 if target == LABEL_TAIL else 0]] = values
        return scores if candidates is None else scores[:, candidates]

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        """Score relations. If each has its own α, the base does it, since scores under different α do not compare."""
        self._before_scoring(mode)
        if self.training or (self.interaction.alphas == AS_ALPHA).all():
            return super().score_r(ht_batch, relations=relations)
        return self.base.score_r(ht_batch, relations=relations)
