"""Negatives that the text mentions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pykeen.sampling import BernoulliNegativeSampler
from torch import Tensor

from pykeen_ate.arrays import rank_in_groups
from pykeen_ate.graph.edges import Edges
from pykeen_ate.mentions.triple_mentions import TripleMentions

__all__ = ["MentionNegativeSampler"]

# Filtering all partners of a much-mentioned entity would cost more than the step.
_MAX_PARTNERS = 96


class MentionNegativeSampler(BernoulliNegativeSampler):
    """Corrupts a triple into one that has a mention but is no training triple; at random where there is none.

    A text model that sees only random negatives learns that any mention means true.

    :param mentions: a text model's ``mentions``
    """

    def __init__(self, *, mapped_triples: Tensor, mentions: TripleMentions, **kwargs: Any) -> None:
        super().__init__(mapped_triples=mapped_triples, **kwargs)
        self.mentions, self._known = mentions, Edges(mapped_triples)

    def choose_sides(self, positives: Tensor) -> Tensor:
        """Choose the column to corrupt, 0 or 2, by Bernoulli sampling. With inverse triples it is the tail's."""
        chance = self.corrupt_head_probability.to(positives.device)[positives[:, 1]]
        return 2 * ((torch.rand_like(chance) >= chance) | self.mentions.inverse_triples)

    def mentioned_negatives(
        self, positives: Tensor, sides: Tensor, score: Callable[[Tensor], Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Corrupt the given column of ``(batch, 3)`` triples.

        :param score: if given, negatives are drawn by the softmax of its scores for ``(n, 3)`` triples. Most entities
            that share a sentence are of the wrong type, and teach nothing.
        :returns: triples of shape ``(batch, negatives, 3)``, and a mask that is ``True`` where one was found
        """
        batch, columns = positives.cpu().numpy(), sides.cpu().numpy()
        owners, partners = self.mentions.mentions.partners(batch[np.arange(len(batch)), 2 - columns])
        order = np.argsort(owners + torch.rand(len(owners), dtype=torch.double).numpy())
        order = order[rank_in_groups(owners) < _MAX_PARTNERS]
        owners, triples = owners[order], batch[owners[order]]
        triples[np.arange(len(triples)), columns[owners]] = partners[order]

        kept = self.mentions.select(triples, 1)[0]
        kept = kept[~self._known.has_triples(torch.from_numpy(triples[kept])).numpy()]
        if score is not None and len(kept):
            with torch.no_grad():
                scores = score(torch.as_tensor(triples[kept], device=positives.device)).cpu()
            gumbel = -torch.empty_like(scores).exponential_().log()
            kept = kept[np.lexsort((-(scores + gumbel).numpy(), owners[kept]))]
        kept = kept[rank_in_groups(owners[kept]) < self.num_negs_per_pos]
        slots = owners[kept], rank_in_groups(owners[kept])

        negatives = np.repeat(batch[:, None], self.num_negs_per_pos, axis=1)
        found = np.zeros(negatives.shape[:2], dtype=bool)
        negatives[slots], found[slots] = triples[kept], True
        return torch.as_tensor(negatives).to(positives.device), torch.as_tensor(found).to(positives.device)

    def corrupt_batch(self, positive_batch: Tensor) -> Tensor:
        positives = positive_batch.view(-1, 3)
        negatives, found = self.mentioned_negatives(positives, self.choose_sides(positives))
        negatives = torch.where(found.unsqueeze(-1), negatives, super().corrupt_batch(positives))
        return negatives.view(*positive_batch.shape[:-1], -1, 3)
