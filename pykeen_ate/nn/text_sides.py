"""How ATE and AATE turn a mention and two descriptions into text vectors (An et al., section 3.2)."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pykeen_ate.graph.directions import Directed
from pykeen_ate.mentions.store import Mentions
from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.nn.attention import MeanPooling, MutualAttention, TextVectors, TokenStates
from pykeen_ate.nn.reader import Reader
from pykeen_ate.nn.reader_inputs import ReaderInputs
from pykeen_ate.nn.representations import DescriptionRepresentation
from pykeen_ate.text.tokens import token_offsets
from pykeen_ate.text.vocabulary import HEAD_TAG, PADDING, TAIL_TAG

__all__ = ["PaperTextSide", "ReaderTextSide", "TextSide", "TripleText"]

#: Some words, and the weight of each.
WeighedWords = tuple[list[str], list[float]]
#: A logit whose sigmoid is 1 in single precision.
_CERTAIN = 30.0


class TripleText(NamedTuple):
    """What some triples' texts add to their structure."""

    #: The starred vectors of equations 8 to 10, each of shape ``(batch, width)``.
    head: Tensor
    relation: Tensor
    tail: Tensor
    #: shape: ``(batch,)``; the log-odds that the mention states the triple's relation
    logits: Tensor

    def select(self, rows: Tensor | slice) -> "TripleText":
        """Keep some rows of each tensor."""
        return TripleText(*(x[rows] for x in self))


class TextSide(nn.Module, ABC):
    """Reads mentions in two steps. The costly one does not depend on the relation, so its results can be kept.

    A mention is a row of :class:`~pykeen_ate.mentions.Mentions`. Where ``swapped`` is ``True``, the triple's head is
    the row's second entity. Both arrays have shape ``(batch,)``.
    """

    #: Whether it learns which relation a mention states. Otherwise it takes each to state the triple's.
    judges_mentions: ClassVar[bool] = False
    #: The numbers in a relation's text vector.
    relation_dim: int

    @abstractmethod
    def encode(self, rows: np.ndarray, swapped: np.ndarray) -> list[Tensor]:
        """Read mentions with their entities' descriptions. Each tensor has a row for each mention."""

    @abstractmethod
    def forward(self, encoded: list[Tensor], relations: Tensor) -> TripleText:
        """Give the text of encoded mentions for a relation each, shape ``(batch,)``."""

    @abstractmethod
    def weigh_words(self, row: int, swapped: bool) -> list[WeighedWords]:
        """Show how the head's description, the mention and the tail's description were pooled."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what the text side needs besides its weights into an existing folder."""


def _ends(mentions: Mentions, rows: np.ndarray, swapped: np.ndarray) -> np.ndarray:
    """Give the rows' heads and tails, shape ``(2, batch)``."""
    ends = np.stack([mentions.first[rows], mentions.second[rows]]).astype(np.int64)
    return np.where(swapped, ends[::-1], ends)


class PaperTextSide(TextSide):
    """The text side as printed: two trainable encoders, and tags in place of the two names.

    It is not told the relation, and takes every mention that passes the relation filter to state it.

    :param descriptions: reads the descriptions. The mentions get a second encoder of its kind.
    :param attention: whether to pool by mutual attention, or by the mean
    :param max_tokens: how much of a mention is read, around its two tags
    """

    def __init__(
        self,
        mentions: Mentions,
        descriptions: DescriptionRepresentation,
        *,
        relation_dim: int,
        attention: bool,
        max_tokens: int,
    ) -> None:
        super().__init__()
        self.mentions, self.relation_dim, self.max_tokens = mentions, relation_dim, max_tokens
        self.descriptions = descriptions
        self.mention_encoder = descriptions.encoder.sibling()
        pooling = MutualAttention if attention else MeanPooling
        self.pooling = pooling(descriptions.encoder.dim, descriptions.projection, descriptions.shape[0], relation_dim)
        # The last entry is where padding, -1, lands.
        self._token_ids = np.array([*descriptions.vocabulary.ids(mentions.words), HEAD_TAG, TAIL_TAG, PADDING])

    def _inputs(self, rows: np.ndarray, swapped: np.ndarray) -> tuple[Tensor, Tensor]:
        """Give the heads and tails, shape ``(2, batch)``, and the tagged sentences, shape ``(batch, tokens)``."""
        device = self.descriptions.tokens.device
        tokens, _ = self.mentions.tagged(rows, swapped, self.max_tokens)
        ends = torch.as_tensor(_ends(self.mentions, rows, swapped), device=device)
        return ends, torch.as_tensor(self._token_ids[tokens], device=device)

    def _pool(self, ends: Tensor, tokens: Tensor) -> tuple[TextVectors, TextVectors]:
        distinct, positions = tokens.unique(dim=0, return_inverse=True)
        mention = TokenStates(self.mention_encoder(distinct).index_select(0, positions), tokens != PADDING)
        states, mask = self.descriptions.states(ends.flatten())
        head, tail = map(TokenStates, states.chunk(2), mask.chunk(2))
        return self.pooling(head, mention, tail)

    def encode(self, rows: np.ndarray, swapped: np.ndarray) -> list[Tensor]:
        vectors, _ = self._pool(*self._inputs(rows, swapped))
        return list(vectors)

    def forward(self, encoded: list[Tensor], relations: Tensor) -> TripleText:
        head, relation, tail = encoded
        return TripleText(head, relation, tail, head.new_full(relations.shape, _CERTAIN))

    def weigh_words(self, row: int, swapped: bool) -> list[WeighedWords]:
        ends, mention = self._inputs(np.array([row]), np.array([swapped]))
        head, tail = self.descriptions.tokens[ends]
        _, weights = self._pool(ends, mention)
        forms = self.descriptions.vocabulary.forms
        return [
            ([forms[token] for token in tokens[tokens != PADDING].tolist()], own[tokens != PADDING].tolist())
            for tokens, own in zip((head, mention, tail), weights, strict=True)
        ]

    def save(self, folder: Path) -> None:
        self.descriptions.vocabulary.save(folder)


class _ToWidth(nn.Linear):
    """Brings a vector to the width of the structure (equations 3 and 7). It starts at zero, and so adds no noise."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).tanh()


class ReaderTextSide(TextSide):
    """The :class:`~pykeen_ate.nn.reader.Reader` over frozen word states, which also judges what a mention states.

    :param inputs: makes the reader's batches of ``mentions``
    :param num_relations: without the inverse ones
    :param attention: whether to pool by mutual attention, or by the mean
    :param dim: the width of a word's trained state
    :param context: the reader's layer over the frozen states
    """

    judges_mentions = True
    #: Is added to each logit in evaluation. Training shows more false triples with a mention than a task may have.
    prior: Tensor

    def __init__(
        self,
        mentions: TripleMentions,
        inputs: ReaderInputs,
        *,
        num_relations: int,
        entity_dim: int,
        relation_dim: int,
        attention: bool,
        dim: int,
        context: str,
    ) -> None:
        super().__init__()
        self.inputs, self.inverse_triples, self.relation_dim = inputs, mentions.inverse_triples, relation_dim
        pooling = "attention" if attention else "mean"
        self.reader = Reader(inputs.encoder.dim, num_relations, dim=dim, context=context, pooling=pooling)
        self.to_entity = _ToWidth(dim, entity_dim)
        self.to_relation = _ToWidth(self.reader.output.in_features, relation_dim)
        self.register_buffer("prior", torch.zeros(()))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start at even odds, since the true triples are a large share of those that training shows."""
        nn.init.zeros_(self.reader.output.bias)
        self.prior.zero_()

    def encode(self, rows: np.ndarray, swapped: np.ndarray) -> list[Tensor]:
        reading = self.reader.read(self.inputs.batch(rows, swapped, self.to_entity.weight.device))
        return [reading.vectors.head, reading.vectors.tail, reading.joined, reading.reverse]

    def forward(self, encoded: list[Tensor], relations: Tensor) -> TripleText:
        head, tail, joined, reverse = encoded
        statement = joined
        if self.inverse_triples:  # a relation and its inverse are stated in the same words
            statement = torch.where(Directed.is_backward(relations).unsqueeze(1), reverse, joined)
            relations = Directed.relation(relations)
        output = self.reader.output
        logits = (self.reader.dropout(statement) * output.weight[relations]).sum(dim=1) + output.bias[relations]
        logits = logits if self.training else logits + self.prior
        return TripleText(self.to_entity(head), self.to_relation(joined), self.to_entity(tail), logits)

    def weigh_words(self, row: int, swapped: bool) -> list[WeighedWords]:
        mentions, entities = self.inputs.mentions, self.inputs.entities
        assert entities is not None
        rows, is_swapped = np.array([row]), np.array([swapped])
        batch = self.inputs.batch(rows, is_swapped, self.to_entity.weight.device)
        ends = (entities[entity].passage for entity in _ends(mentions, rows, is_swapped)[:, 0].tolist())
        head, tail, sentence = (
            [text[start:end] for start, end in token_offsets(text, mentions.language)]
            for text in (*ends, mentions.texts[mentions.sentence[row]])
        )
        # The sentence's states come first in the batch, so their positions are the words' places.
        texts = head or ["?"], [sentence[place] for place in batch.words.relation[0].tolist()], tail or ["?"]
        weights = [own[0].tolist() for own in self.reader.read(batch).weights]
        return [(words[: len(own)], own) for words, own in zip(texts, weights, strict=True)]

    def save(self, folder: Path) -> None:
        self.inputs.encoder.vectorizer.save(folder)
