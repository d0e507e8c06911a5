"""All that the sources read about the entities, whatever the graph."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pykeen_ate.fusion.indexes import load_indexes, save_indexes
from pykeen_ate.fusion.neighbours import ListedSpace
from pykeen_ate.fusion.spaces import Rows, Terms, TfIdf, unit_rows
from pykeen_ate.fusion.text_links import MentionPlaces
from pykeen_ate.mentions import Mentions, link_descriptions, link_new_entities
from pykeen_ate.mentions.linker import Linker
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.progress import stage
from pykeen_ate.text.resolve import VectorSource
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.tokens import stem, tokenize

__all__ = ["Text"]

#: Likeness of meaning is measured in so many of the text vectors' principal components.
MEANING_DIM = 192
#: What is encoded of each entity, and how many principal components of that are kept.
_VIEWS, _DIM = ("passage", "names"), 512


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Text:
    """The entities' text, vectors and mentions. What follows from them is computed when it is first needed.

    The *old* entities are those that the model was trained with. Any others were *added* later, and follow them.
    """

    entities: TextTable
    #: The mentions, if they are more than those in the entities' own text.
    given_mentions: Mentions | None = None
    #: Sentence vectors, if the model has any.
    encoded: FrozenText | None = None
    #: The text as it was before any entity was added.
    original: "Text | None" = None
    #: The tables that a run stored.
    stored: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(
        cls, entities: TextTable, encoder: VectorSource | None = None, mentions: Mentions | None = None, **options: Any
    ) -> Self:
        """Encode the entities' text. The options are those of :meth:`FrozenText.fit`."""
        with stage("Encoding the text"):
            return cls(entities, mentions, FrozenText.fit(entities, encoder, views=_VIEWS, max_dim=_DIM, **options))

    @property
    def num_old(self) -> int:
        """The entities from this id on were added after training."""
        return len((self.original or self).entities)

    def extended(self, entities: TextTable, linked: Collection[str] = ()) -> "Text":
        """Give the text with further entities. Nothing about the old ones changes.

        :param linked: the ids of those that have triples, and so need no readable text
        """
        encoded = None if self.encoded is None else self.encoded.extended(entities, linked)
        return Text(self.entities + entities, None, encoded, self.original or self)

    @cached_property
    def mentions(self) -> Mentions:
        """The sentences in which two entities meet."""
        if self.original is None:
            return link_descriptions(self.entities) if self.given_mentions is None else self.given_mentions
        # The rows of all added entities are linked together, so that those added earlier meet the later ones.
        old, added = self.original, TextTable(self._own_records)
        return old.mentions.extended(link_new_entities(old.entities, added, known=old._linker))

    @cached_property
    def _linker(self) -> Linker:
        return Linker(self.entities, language=self.mentions.language)

    @cached_property
    def _cue_words(self) -> list[np.ndarray]:
        return self.places.cue_words(self.mentions)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Give unit vectors of any texts, shape ``(texts, dim)``. They compare with each other, and with no others."""
        if self.encoded is None:
            return np.zeros((len(texts), 0), dtype=np.float32)
        return unit_rows(self.encoded.vectorizer.encode(texts)[0])

    @cached_property
    def vectors(self) -> np.ndarray:
        """Unit sentence vectors, shape ``(entities, dim)``, where ``dim`` is 0 if there are none."""
        if self.encoded is None:
            return np.zeros((len(self.entities), 0), dtype=np.float32)
        vectors = self.encoded.vectors[:, :MEANING_DIM].to("cpu", torch.float, copy=True)
        return torch.nn.functional.normalize(vectors, out=vectors).numpy()

    @property
    def stems(self) -> sparse.csr_array:
        """Unit TF-IDF rows of the stems in each entity's names and descriptions."""
        return self._stems[1]

    @property
    def spelling(self) -> sparse.csr_array:
        """Unit TF-IDF rows of the runs of letters in each entity's names."""
        return self._letters[1]

    @cached_property
    def meaning(self) -> ListedSpace:
        """The space of :attr:`vectors`."""
        return self._space("meaning", self.vectors)

    @cached_property
    def words(self) -> ListedSpace:
        """The space of :attr:`stems`."""
        return self._space("words", self.stems)

    @cached_property
    def letters(self) -> ListedSpace:
        """The space of :attr:`spelling`."""
        return self._space("letters", self.spelling)

    @cached_property
    def terms(self) -> Terms:
        """The stems of each entity's names and text."""
        if "terms" in self.stored:
            return Terms(*self.stored["terms"])
        labels, names = ([read(record) for record in self._own_records] for read in (_label, _names))
        own = self._stems[0].terms(labels, names, self.stems[len(self.entities) - len(labels) :])
        return own if self.original is None else self.original.terms.extended(own)

    @cached_property
    def places(self) -> MentionPlaces:
        """Where each mention stands in its text."""
        if "places" in self.stored:
            return MentionPlaces(*self.stored["places"])
        if (old := self.original) is not None:
            return old.places.extended(self.mentions, len(self.entities), old._cue_words)
        return MentionPlaces.find(self.mentions, self.num_old, len(self.entities))

    @cached_property
    def is_described(self) -> np.ndarray:
        """Mark the entities that have a description."""
        own = np.array([bool(record.description) for record in self._own_records], dtype=bool)
        return own if self.original is None else np.concatenate([self.original.is_described, own])

    @cached_property
    def types(self) -> np.ndarray:
        """A number for each entity's set of types, or -1 if it has none."""
        sets = [frozenset(map(str.casefold, record.types)) or None for record in self.entities]
        return pd.factorize(pd.Series(sets, dtype=object))[0]

    @property
    def _own_records(self) -> Sequence[TextRecord]:
        """The added entities, or all if none was added."""
        if self.original is None:
            return self.entities
        return [self.entities[position] for position in range(self.num_old, len(self.entities))]

    @cached_property
    def _stems(self) -> tuple[TfIdf, sparse.csr_array]:
        return self._weigh("_stems", _passage, functools.partial(_stems_of, language=self.mentions.language))

    @cached_property
    def _letters(self) -> tuple[TfIdf, sparse.csr_array]:
        return self._weigh("_letters", _names, None)

    def _weigh(
        self, name: str, read: Callable[[TextRecord], str], analyzer: Callable[[str], list[str]] | None
    ) -> tuple[TfIdf, sparse.csr_array]:
        if name in self.stored:
            return TfIdf(self.stored[name][0], analyzer), self.stored[name][1]
        texts = [read(record) for record in self._own_records]
        if self.original is None:
            return TfIdf.fit(texts, analyzer)
        weigher, old = getattr(self.original, name)
        return weigher, sparse.vstack([old, weigher.encode(texts)])

    def _space(self, name: str, rows: Rows) -> ListedSpace:
        if self.original is not None:
            return getattr(self.original, name).extended(rows)
        return ListedSpace(rows, *self.stored[name]) if name in self.stored else ListedSpace.index(rows)

    def save(self, folder: Path) -> None:
        """Write the vectors, the mentions and the tables that take long to compute into an existing folder."""
        assert self.encoded is not None
        self.encoded.save(folder / "text")
        self.mentions.save(folder / "mentions")
        spaces = {"meaning": self.meaning, "words": self.words, "letters": self.letters}
        groups: dict[str, Sequence[Any]] = {name: (x.neighbours, x.likeness) for name, x in spaces.items()}
        for name, (weigher, rows) in {"_stems": self._stems, "_letters": self._letters}.items():
            groups[name] = weigher.weights, rows
        save_indexes({**groups, "terms": self.terms, "places": self.places}, folder)

    @classmethod
    def load(cls, entities: TextTable, folder: Path) -> Self:
        """Read what :meth:`save` wrote. Mentions and tables that the folder lacks are computed when needed."""
        mentions = Mentions.load(folder / "mentions") if (folder / "mentions").is_dir() else None
        return cls(entities, mentions, FrozenText.load(folder / "text", views=_VIEWS), stored=load_indexes(folder))


def _label(record: TextRecord) -> str:
    return record.label


def _names(record: TextRecord) -> str:
    return " ".join(record.names)


def _passage(record: TextRecord) -> str:
    return " ".join((record.passage, *record.names[1:]))


def _stems_of(text: str, language: str) -> list[str]:
    return stem([word for word in tokenize(text, language) if word[0].isalnum()], language)
