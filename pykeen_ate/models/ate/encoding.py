"""From ATE's options to its text side."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pykeen.triples import CoreTriplesFactory

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.nn.encoders import TransformerTokenEncoder
from pykeen_ate.nn.reader_inputs import ReaderInputs
from pykeen_ate.nn.representations import DescriptionRepresentation
from pykeen_ate.nn.text_sides import PaperTextSide, ReaderTextSide, TextSide
from pykeen_ate.text.resolve import NO_TEXT, VectorSource, load_vectorizer, make_vectorizer
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import Vectorizer
from pykeen_ate.text.vocabulary import Vocabulary
from pykeen_ate.text.word_states import WordEncoder
from pykeen_ate.text.word_vectors import WordVectors

__all__ = ["Encoding", "Sizes"]


class Sizes(NamedTuple):
    """The widths of the text vectors, and how many tokens are read."""

    entity_dim: int
    relation_dim: int
    mention_tokens: int
    description_tokens: int


@dataclasses.dataclass(frozen=True)
class Encoding:
    """ATE's options of these names. Each method gives a text side, and the options that rebuild it from resources."""

    encoder: str | None
    encoder_kwargs: Mapping[str, Any]
    word_vectors: VectorSource | None
    word_dim: int
    hidden_dim: int
    resources: Path | None

    @property
    def _name(self) -> str | None:
        return None if self.encoder is None else str(self.encoder).lower()

    def paper_side(
        self,
        factory: CoreTriplesFactory,
        entities: TextTable,
        mentions: TripleMentions,
        sizes: Sizes,
        *,
        attention: bool,
    ) -> tuple[TextSide, dict[str, Any]]:
        """Build the paper's text side."""
        if self._name in ("convolution", NO_TEXT):
            raise InputError(
                f"The paper's reader takes 'BiLSTM' or a transformer as its encoder, not {self.encoder!r}."
            )
        options = dict(self.encoder_kwargs)
        if self._name in (None, "bilstm"):
            sizes_of_words = {"word_dim": self.word_dim, "hidden_dim": self.hidden_dim}
            options = {"word_vectors": self.word_vectors, **sizes_of_words, **options}
        descriptions = DescriptionRepresentation(
            triples_factory=factory,
            text=entities,
            shape=sizes.entity_dim,
            encoder=self.encoder,
            encoder_kwargs=options,
            max_tokens=sizes.description_tokens,
            sentences=mentions.other_sentences(),
            vocabulary=None if self.resources is None else Vocabulary.load(Path(self.resources)),
            language=mentions.mentions.language,
        )
        side = PaperTextSide(
            mentions.mentions,
            descriptions,
            relation_dim=sizes.relation_dim,
            attention=attention,
            max_tokens=sizes.mention_tokens,
        )
        name = "Transformer" if isinstance(descriptions.encoder, TransformerTokenEncoder) else "BiLSTM"
        return side, {"encoder": name, "encoder_kwargs": descriptions.encoder.settings}

    def reader_side(
        self,
        factory: CoreTriplesFactory,
        entities: TextTable,
        mentions: TripleMentions,
        sizes: Sizes,
        *,
        attention: bool,
    ) -> tuple[TextSide, dict[str, Any]]:
        """Build the reader, over word vectors or a frozen transformer."""
        inputs = ReaderInputs(
            WordEncoder(self._vectorizer(entities, mentions)),
            mentions.mentions,
            entities,
            mention_words=sizes.mention_tokens,
            description_words=sizes.description_tokens,
        )
        context = "bilstm" if self._name == "bilstm" else "convolution"
        side = ReaderTextSide(
            mentions,
            inputs,
            num_relations=factory.real_num_relations,
            entity_dim=sizes.entity_dim,
            relation_dim=sizes.relation_dim,
            attention=attention,
            dim=self.hidden_dim,
            context=context,
        )
        return side, {"encoder": context, "hidden_dim": self.hidden_dim}

    def _vectorizer(self, entities: TextTable, mentions: TripleMentions) -> Vectorizer:
        if self.resources is not None:
            return load_vectorizer(Path(self.resources))
        texts = [*(record.passage for record in entities), *mentions.other_sentences()]
        options = {key: value for key, value in self.encoder_kwargs.items() if key != "trainable"}
        if self._name in (None, "convolution", "bilstm"):
            if self.word_vectors is None:  # each word then has only its random code
                return WordVectors([], np.zeros((0, self.word_dim)))
            skipgram: dict[str, Any] = {"dim": self.word_dim, "language": mentions.mentions.language}
            return make_vectorizer(self.word_vectors, texts, encoder_kwargs=options, **skipgram)
        name = options.pop("name", None) if self._name == "transformer" else self.encoder
        return make_vectorizer(name, texts, encoder_kwargs=options)
