"""ATE and AATE as PyKEEN interactions (An et al. 2018, sections 3.2 and 3.3)."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from class_resolver import HintOrType, OptionalKwargs
from docdata import parse_docdata
from pykeen.nn import Interaction, Representation, interaction_resolver, representation_resolver
from pykeen.nn.modules import NormBasedInteraction, TransHInteraction
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.arrays import first_of_groups
from pykeen_ate.datasets import get_context
from pykeen_ate.datasets.readers import TextSource
from pykeen_ate.mentions import Kind
from pykeen_ate.mentions.triple_mentions import GROUPS, Offers, TripleMentions
from pykeen_ate.nn.attention import mix
from pykeen_ate.nn.cache import RowMemo
from pykeen_ate.nn.representations import TEXTS_PER_CHUNK, DescriptionRepresentation
from pykeen_ate.nn.text_sides import PaperTextSide, TextSide, TripleText

__all__ = ["AATEInteraction", "ATEInteraction", "mixed_relation_index"]


def mixed_relation_index(base: Interaction) -> int:
    """Say which of a relation's representations takes the text: the first, but TransH's translation is its second."""
    return 1 if isinstance(base, TransHInteraction) else 0


def _join(text: TripleText, owners: Tensor, count: int) -> TripleText:
    """Join the mentions of each of ``count`` triples. Their odds add up, and weigh the mean of their vectors.

    :param owners: each mention's triple, shape ``(mentions,)``
    """
    peaks = text.logits.new_zeros(count).scatter_reduce(0, owners, text.logits.detach(), "amax", include_self=False)
    odds = (text.logits - peaks[owners]).exp()
    totals = odds.new_zeros(count).index_add(0, owners, odds)
    shares = (odds / totals[owners]).unsqueeze(1)
    head, relation, tail = (x.new_zeros(count, x.shape[1]).index_add(0, owners, shares * x) for x in text[:3])
    return TripleText(head, relation, tail, peaks + totals.log())


def _unpack(parts: Sequence[Tensor]) -> Any:
    """Give representations as PyKEEN passes them to an interaction: a single one without its sequence."""
    return parts[0] if len(parts) == 1 else parts


@parse_docdata
class ATEInteraction(Interaction):
    r"""A base interaction on vectors that are mixed with text wherever the triple has a mention.

    .. math::

        f(\alpha h + (1 - \alpha) e^*_h,\ \alpha r + (1 - \alpha) r^*,\ \alpha t + (1 - \alpha) e^*_t)

    (equations 8 to 10), where the starred vectors pool the two descriptions and the mention. A triple without a
    mention has :math:`\alpha = 1`. Where the text side judges mentions, :math:`1 - \alpha` is multiplied by the
    probability that this one states the relation, and unless the base is a distance, each starred vector is added to
    the structural one that it stands for. Scores are higher-is-better: the negative of the paper's :math:`f`.

    It takes the base's representations and then ``"Id"``, for entities and for relations. Where the base has several,
    the text goes into the first. That may have any shape, such as a matrix or a vector of quaternions.

    ---
    citation:
        author: An
        year: 2018
        link: https://aclanthology.org/N18-1068/
    """

    #: Whether texts are pooled by mutual attention, or by the mean.
    attention: ClassVar[bool] = False
    #: α in evaluation, shape ``(relations, groups)``, for the ``GROUPS`` of sentences. At 1, a sentence is not read.
    alphas: Tensor
    _memo: RowMemo | None = None

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        text: TextSource | None = None,
        base: HintOrType[Interaction] = "DistMult",
        base_kwargs: OptionalKwargs = None,
        text_side: TextSide | None = None,
        descriptions: HintOrType[Representation] = DescriptionRepresentation,
        descriptions_kwargs: OptionalKwargs = None,
        mentions: TripleMentions | None = None,
        relation_dim: int | None = None,
        alpha: float = 0.5,
        max_mentions: int = 1,
        max_tokens: int = 20,
    ) -> None:
        """Initialize the interaction.

        :param triples_factory: the training factory, whose text is read unless ``text`` gives other
        :param base: the interaction that scores the mixed vectors
        :param text_side: reads ``mentions``. By default it is the paper's, and is made from ``descriptions``,
            ``relation_dim`` and ``max_tokens``.
        :param descriptions: a :class:`DescriptionRepresentation` with as many numbers as an entity's first
            representation. The mentions get a second encoder of its kind.
        :param mentions: by default, those of the factory's descriptions and corpus under the default filter
        :param relation_dim: the numbers in the relation's representation, if the entity's has another count
        :param alpha: the weight of the structure, from 0 to 1: in training, and until :attr:`alphas` is changed
        :param max_mentions: the text vectors of a triple's best mentions, up to so many, are averaged by their odds
        :param max_tokens: how much of a mention is read, around its two tags
        """
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must lie between 0 and 1, but is {alpha}.")
        super().__init__()
        self.base = interaction_resolver.make(base, base_kwargs)
        self.entity_shape, self.relation_shape = (*self.base.entity_shape, "i"), (*self.base.relation_shape, "i")
        self._head_indices = (*self.base.head_indices, len(self.base.entity_shape))
        self._tail_indices = (*self.base.tail_indices, len(self.base.entity_shape))
        self.mentions = mentions or TripleMentions.gather(
            get_context(triples_factory, text=text),
            triples_factory.mapped_triples,
            inverse_triples=triples_factory.create_inverse_triples,
        )
        if text_side is None:
            made: Any = representation_resolver.make(
                descriptions,
                descriptions_kwargs,
                triples_factory=triples_factory,
                text=text,
                sentences=self.mentions.other_sentences(),
                language=self.mentions.mentions.language,
            )
            text_side = PaperTextSide(
                self.mentions.mentions,
                made,
                relation_dim=relation_dim or made.shape[0],
                attention=self.attention,
                max_tokens=max_tokens,
            )
        self.text_side, self.training_alpha, self.max_mentions = text_side, alpha, max_mentions
        # Shrinking the structure by α brings a distance's triple nearer, but lowers a product's score.
        self._keeps_structure = text_side.judges_mentions and not isinstance(self.base, NormBasedInteraction)
        self.register_buffer("alphas", torch.ones(triples_factory.num_relations, len(GROUPS)))
        self.alphas = self.uniform_alphas(alpha)

    def reset_parameters(self) -> None:
        """Do nothing. The model resets each layer; the inherited second pass would wipe pretrained weights."""

    def uniform_alphas(self, alpha: float) -> Tensor:
        """Give a table like :attr:`alphas`, with one α for the sentences that pass the filter and 1 for the others."""
        table = torch.ones_like(self.alphas)
        table[:, : len(Kind)] = alpha
        return table

    def current_alphas(self) -> Tensor:
        """Give the table of α for the current mode, training or evaluation."""
        return self.uniform_alphas(self.training_alpha) if self.training else self.alphas

    def offers(self, triples: Tensor, table: Tensor) -> Offers:
        """Find the sentences that ``(batch, 3)`` triples read: those whose α in a table is below 1."""
        ids, is_read = triples.cpu().numpy(), (table < 1).cpu().numpy()
        wanted = np.flatnonzero((table < 1).any(dim=1).cpu().numpy()[ids[:, 1]])
        offers = self.mentions.offers(ids[wanted], self.max_mentions)
        offers = offers._replace(positions=wanted[offers.positions])
        return offers.subset(is_read[ids[offers.positions, 1], offers.groups])

    def read(self, triples: Tensor, table: Tensor) -> tuple[Tensor, TripleText, Tensor]:
        """Encode the text of those of ``(batch, 3)`` triples that have a sentence whose α in a table is below 1.

        :returns: the positions of these triples, their text, and the group of each one's best sentence
        """
        offers = self.offers(triples, table)
        groups = torch.as_tensor(offers.groups[first_of_groups(offers.positions)], device=triples.device)
        return *self._encode(triples, *offers[:3]), groups

    @contextlib.contextmanager
    def remembering(self) -> Iterator[None]:
        """Read each sentence only once for a while, in which the weights must not change."""
        before, self._memo = self._memo, RowMemo(2 * len(self.mentions.mentions))
        try:
            yield
        finally:
            self._memo = before

    def _encode(
        self, triples: Tensor, positions: np.ndarray, rows: np.ndarray, swapped: np.ndarray
    ) -> tuple[Tensor, TripleText]:
        owners = torch.as_tensor(positions, device=triples.device)
        if not len(owners):
            empty = torch.zeros(0, 1, device=triples.device)
            return owners, TripleText(empty, empty, empty, empty[:, 0])

        def compute(part: np.ndarray) -> list[Tensor]:
            # Training keeps every activation anyway, and gains from encoding repeated texts once.
            step = len(part) if self.training else TEXTS_PER_CHUNK
            chunks = np.split(part, range(step, len(part), step))
            encoded = [self.text_side.encode(rows[chunk], swapped[chunk]) for chunk in chunks]
            return [torch.cat(tensors) for tensors in zip(*encoded, strict=True)]

        if self._memo is None or torch.is_grad_enabled():
            encoded = compute(np.arange(len(rows)))
        else:
            encoded = self._memo.get(2 * rows + swapped, compute)
        text = self.text_side(encoded, triples[owners, 1])
        mentioned, members = owners.unique_consecutive(return_inverse=True)
        return mentioned, text if len(mentioned) == len(owners) else _join(text, members, len(mentioned))

    def score_structure(self, h: Sequence[Tensor], r: Sequence[Tensor], t: Sequence[Tensor]) -> Tensor:
        """Apply the base interaction to broadcastable representations."""
        return self.base(_unpack(h), _unpack(r), _unpack(t))

    def _mix_into(self, parts: Sequence[Tensor], index: int, text: Tensor, alpha: Tensor) -> list[Tensor]:
        """Mix ``(batch, width)`` text vectors into one of some representations, whose shape they take."""
        parts = list(parts)
        if parts:  # a relation may have none
            structure = parts[index]
            text = text.view(-1, *structure.shape[1:])
            if self._keeps_structure:
                text = text + structure.real
            parts[index] = mix(structure, text, alpha.view(-1, *[1] * (text.ndim - 1)))
        return parts

    def score_mixed(
        self, h: Sequence[Tensor], r: Sequence[Tensor], t: Sequence[Tensor], text: TripleText, alpha: Tensor
    ) -> Tensor:
        """Mix a batch's representations with its text, and score them (equations 8 to 10).

        :param h: the base's representations, each of shape ``(batch, ...)``, as are ``r`` and ``t``
        :param alpha: shape ``(batch,)``
        """
        alpha = 1 - (1 - alpha) * text.logits.sigmoid()
        r = self._mix_into(r, mixed_relation_index(self.base), text.relation, alpha)
        h = self._mix_into(h, 0, text.head, alpha)
        t = self._mix_into(t, 0, text.tail, alpha)
        return self.score_structure(h, r, t)

    def forward(self, h: Sequence[Tensor], r: Sequence[Tensor], t: Sequence[Tensor]) -> Tensor:
        """Score broadcastable representations, each ending in its ids."""
        r = (r,) if isinstance(r, Tensor) else r  # the ids come alone if the base has no relation representation
        (*heads, head_ids), (*relation, relation_ids), (*tails, tail_ids) = h, r, t
        triples = torch.cat(torch.broadcast_tensors(head_ids, relation_ids, tail_ids), dim=-1)
        scores = self.score_structure(heads, relation, tails).expand(triples.shape[:-1])
        triples, table = triples.reshape(-1, 3), self.current_alphas()
        mentioned, text, groups = self.read(triples, table)
        if not len(mentioned):
            return scores
        where = torch.unravel_index(mentioned, scores.shape)

        def pick(parts: Sequence[Tensor], ids: Tensor) -> list[Tensor]:
            return [x.expand(*scores.shape, *x.shape[ids.ndim - 1 :])[where] for x in parts]

        vectors = pick(heads, head_ids), pick(relation, relation_ids), pick(tails, tail_ids)
        return scores.index_put(where, self.score_mixed(*vectors, text, table[triples[mentioned, 1], groups]))


@parse_docdata
class AATEInteraction(ATEInteraction):
    """:class:`ATEInteraction` with mutual attention between the mention and the descriptions (equations 1 to 7).

    ---
    citation:
        author: An
        year: 2018
        link: https://aclanthology.org/N18-1068/
    """

    attention = True
