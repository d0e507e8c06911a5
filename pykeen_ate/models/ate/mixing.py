"""ATE's scores: the base's for all candidates at once, overwritten for the few triples that have a mention."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import torch
from pykeen.models import ERModel
from pykeen.typing import LABEL_TAIL, Target
from torch import Tensor

from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.models.ate.base import Base
from pykeen_ate.models.scoring import SCORES_PER_CHUNK, QueryScoring, make_triples
from pykeen_ate.models.staged import Splits
from pykeen_ate.nn import ATEInteraction
from pykeen_ate.nn.text_sides import TripleText

__all__ = ["TextMixing"]

_MAX_TRIPLES_PER_CHUNK = 16_384


class TextMixing(QueryScoring, ERModel):
    """The scoring half of ATE, which is all that its objective and the choice of α need to know.

    Its representations are the base's and then ``Id``, and its interaction wraps the base's.
    """

    interaction: ATEInteraction

    def __init__(self, *, base: Base, splits: Splits, **kwargs: Any) -> None:
        # The base shares its modules with this model. Outside a list it would double them in the state dict.
        self._base, self.splits = [base], splits
        super().__init__(
            entity_representations=[*base.entity_representations, "Id"],
            relation_representations=[*base.relation_representations, "Id"],
            skip_checks=True,
            **kwargs,
        )
        base.weight_regularizers = self.weight_regularizers  # none: fine-tuning barely moves the base
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.base.training = mode
        self.interaction.base.eval()  # a step may have one mentioned triple, too few for batch normalisation
        return self

    @property
    def base(self) -> Base:
        """The structural model, with the weights as they are now: this model at α = 1."""
        return self._base[0]

    @property
    def mentions(self) -> TripleMentions:
        """The sentences that the model reads."""
        return self.interaction.mentions

    @property
    def softmax_scale(self) -> float | None:
        """The base's, which decides how triples are classified."""
        return self.base.softmax_scale

    @property
    def triples_per_chunk(self) -> int:
        """How many triples are read at once. A relation's text vector may fill a whole matrix."""
        return min(_MAX_TRIPLES_PER_CHUNK, max(1, 4 * SCORES_PER_CHUNK // self.interaction.text_side.relation_dim))

    def log_partitions(self, triples: Tensor) -> Tensor:
        """Give the base's, so that a triple without a mention is classified as the base does it."""
        return self.base.log_partitions(triples)  # type: ignore[operator]

    def remembering(self) -> AbstractContextManager[None]:
        """Read each sentence only once for a while, in which the weights must not change."""
        return self.interaction.remembering()

    def entity_vectors(self, triples: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Give the base's representations of the heads and of the tails of ``(batch, 3)`` triples."""
        representations, interaction = self.base.entity_representations, self.interaction.base
        heads = [representations[index](triples[:, 0]) for index in interaction.head_indices]
        tails = [representations[index](triples[:, 2]) for index in interaction.tail_indices]
        return heads, tails

    def score_vectors(
        self,
        heads: Sequence[Tensor],
        relations: Tensor,
        tails: Sequence[Tensor],
        text: TripleText | None = None,
        alpha: float | Tensor = 1.0,
    ) -> Tensor:
        """Score triples, to shape ``(batch,)``. Without ``text``, these are the base's scores.

        :param heads: as :meth:`entity_vectors` gives them, like ``tails``
        :param relations: ids, shape ``(batch,)``
        :param alpha: one for all triples, or of shape ``(batch,)``
        """
        alphas = torch.as_tensor(alpha, device=relations.device).expand(len(relations))

        def score(rows: Any, relation: list[Tensor]) -> Tensor:
            vectors = [x[rows] for x in heads], relation, [x[rows] for x in tails]
            if text is None:
                return self.interaction.score_structure(*vectors)
            return self.interaction.score_mixed(*vectors, text.select(rows), alphas[rows])

        return self.base.by_relation(relations, score)

    def mentioned_candidates(self, anchors: Tensor, relations: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        """List the triples whose candidate shares a sentence with the query's entity.

        :returns: each triple's query, as a position of shape ``(n,)``, and the triples, shape ``(n, 3)``
        """
        owners, partners = (
            torch.as_tensor(ids, dtype=torch.long, device=anchors.device)
            for ids in self.mentions.mentions.partners(anchors.cpu().numpy())
        )
        return owners, make_triples(anchors[owners], relations[owners], partners, target)

    def _text_scores(self, triples: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the positions and the scores of those of ``(batch, 3)`` triples that read text, some at a time."""
        table = self.interaction.current_alphas()
        for start in range(0, len(triples), self.triples_per_chunk):
            chunk = triples[start : start + self.triples_per_chunk]
            mentioned, text, groups = self.interaction.read(chunk, table)
            if len(mentioned):
                (heads, tails), relations = self.entity_vectors(chunk[mentioned]), chunk[mentioned, 1]
                yield start + mentioned, self.score_vectors(heads, relations, tails, text, table[relations, groups])

    def score_triples(self, triples: Tensor) -> Tensor:
        scores = self.base.score_triples(triples)
        for rows, values in self._text_scores(triples):
            scores = scores.index_put((rows,), values)
        return scores

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        scores = self.base.score_queries(anchors, relations, target, None)
        owners, triples = self.mentioned_candidates(anchors, relations, target)
        for rows, values in self._text_scores(triples):
            scores[owners[rows], triples[rows, 2 if target == LABEL_TAIL else 0]] = values
        return scores if candidates is None else scores[:, candidates]
