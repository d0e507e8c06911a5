"""The sentences that a model reads for a triple, by PyKEEN's ids."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from class_resolver import HintOrType
from torch import Tensor

from pykeen_ate.graph.directions import Directed
from pykeen_ate.mentions import Kind, MentionIndex, Mentions, RelationFilter, gather_mentions, load_filter
from pykeen_ate.mentions.filters import LearnedFilter, filter_resolver
from pykeen_ate.mentions.gather import select_or_best
from pykeen_ate.text.resolve import SKIPGRAM, VectorSource, make_word_vectors
from pykeen_ate.text.table import TextTable

__all__ = ["GROUPS", "RECALL", "Offers", "TripleMentions"]

#: A model weighs what it reads, so a sentence that the filter loses costs it more than an irrelevant one.
RECALL = 0.9
#: What a triple's best sentence can be: of each kind, one that passes the filter, and then one that fails it.
GROUPS = tuple(f"{kind.name.lower()}{suffix}" for suffix in ("", ", rejected") for kind in Kind)


class Offers(NamedTuple):
    """The sentences that some triples could read. All arrays have one entry for each sentence."""

    #: The triples' positions, sorted. A triple's best sentence comes first.
    positions: np.ndarray
    rows: np.ndarray
    #: Whether the triple's head is the row's second entity.
    swapped: np.ndarray
    #: The position in :data:`GROUPS` of the triple's best sentence.
    groups: np.ndarray

    def subset(self, kept: np.ndarray) -> "Offers":
        """Keep the entries that a mask marks."""
        return Offers(*(x[kept] for x in self))


class GraphText(Protocol):
    """A graph's text and corpus, as a training factory's context holds them."""

    @property
    def entities(self) -> TextTable: ...

    @property
    def relations(self) -> TextTable: ...

    @property
    def corpus(self) -> MentionIndex | None: ...


@dataclasses.dataclass(frozen=True)
class TripleMentions:
    """A graph's mentions, with the filter that says which of them express a relation.

    Mentions belong to entity pairs and are found without looking at any triple. Only the filter sees triples, and
    only those of the training split.
    """

    mentions: Mentions
    relation_filter: RelationFilter
    #: Whether relation ids are directed, as with ``create_inverse_triples``.
    inverse_triples: bool = False

    @classmethod
    def gather(
        cls,
        context: GraphText,
        training: Tensor,
        *,
        inverse_triples: bool = False,
        word_vectors: VectorSource | None = None,
        relation_filter: HintOrType[RelationFilter] = "learned",
        relation_filter_kwargs: Mapping[str, Any] | None = None,
        recall: float = RECALL,
        **options: Any,
    ) -> Self:
        """Link the descriptions, read the corpus if there is one, and fit the filter.

        :param training: shape ``(n, 3)``, without inverse triples
        :param word_vectors: those for the paper's embedding test, which are made only if the filter asks.
            The ``learned`` filter reads with them too, unless the options have a ``vectorizer``.
        :param recall: that of the ``learned`` filter, unless ``relation_filter_kwargs`` has one
        :param options: as for :func:`pykeen_ate.mentions.gather_mentions`
        """
        is_named = isinstance(relation_filter, str) and filter_resolver.normalize(relation_filter) == "learned"
        defaults = (
            {"recall": recall, "encoder": options.get("vectorizer") or word_vectors or SKIPGRAM}
            if is_named or relation_filter is LearnedFilter
            else {}
        )
        passages = [record.passage for record in context.entities]
        vectors = functools.cache(lambda: make_word_vectors(word_vectors or SKIPGRAM, passages))
        mentions, fitted = gather_mentions(
            context.entities,
            context.relations,
            training.cpu().numpy(),
            index=context.corpus,
            relation_filter=relation_filter,
            relation_filter_kwargs={**defaults, **(relation_filter_kwargs or {})},
            word_vectors=lambda words: vectors().look_up(words),
            **options,
        )
        return cls(mentions, fitted, inverse_triples)

    def select(self, triples: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Choose up to ``limit`` rows that pass the filter for each of ``(n, 3)`` triples.

        :returns: the triples' positions, sorted; the rows; and whether the triple's head is the row's second entity
        """
        offers = self.offers(triples, limit)
        return offers.subset(offers.groups < len(Kind))[:3]

    def offers(self, triples: np.ndarray, limit: int) -> Offers:
        """Do as :meth:`select`, but give a triple whose rows all fail the filter the best of them."""
        heads, relations, tails = triples[:, 0], triples[:, 1], triples[:, 2]
        flipped = Directed.is_backward(relations) & self.inverse_triples
        positions, rows, swapped, rejected = select_or_best(
            self.mentions,
            self.relation_filter,
            np.where(flipped, tails, heads),
            np.where(flipped, heads, tails),
            Directed.relation(relations) if self.inverse_triples else relations,
            limit,
        )
        groups = self.mentions.kinds[self.mentions.sentence[rows]].astype(np.int64) + len(Kind) * rejected
        return Offers(positions, rows, swapped != flipped[positions], groups[positions.searchsorted(positions)])

    def other_sentences(self) -> list[str]:
        """List the sentences that are not an entity's description."""
        kinds = self.mentions.kinds
        return [text for text, kind in zip(self.mentions.texts, kinds, strict=True) if kind != Kind.DESCRIPTION]

    def save(self, folder: Path) -> None:
        """Write into an existing folder."""
        self.mentions.save(folder / "mentions")
        self.relation_filter.save(folder / "filter")

    @classmethod
    def load(cls, folder: Path, *, inverse_triples: bool = False) -> Self:
        """Read what :meth:`save` wrote."""
        return cls(Mentions.load(folder / "mentions"), load_filter(folder / "filter"), inverse_triples)
