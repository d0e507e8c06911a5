"""WordAligned: any of PyKEEN's models under Chawla's penalty."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pykeen.constants import DEFAULT_EMBEDDING_HPO_EMBEDDING_DIM_RANGE
from pykeen.regularizers import Regularizer, regularizer_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.errors import InputError
from pykeen_ate.models.wrapper import WrapperModel
from pykeen_ate.nn.alignment import (
    WordAlignedRepresentation,
    WordAlignmentRegularizer,
    aligned_views,
    fit_aligned_words,
)
from pykeen_ate.nn.wrapping import real_width
from pykeen_ate.text.resolve import SKIPGRAM
from pykeen_ate.text.table import TextTable

__all__ = ["WordAligned"]


class WordAligned(WrapperModel):
    """Any ``ERModel`` whose entities are pulled towards their text's vectors, so that text can place a new one.

    The loss is the base's plus λ times a :class:`~pykeen_ate.nn.WordAlignmentRegularizer` for each entity that a step
    looks up (Chawla, equations 4 and 5). Text takes no part in a score, and with λ = 0 the model is exactly its base::

        result = pipeline(dataset="WordNetSample", model="WordAligned", model_kwargs=dict(base="DistMult"))

    Use it when the result must be the base's own embeddings. :class:`~pykeen_ate.TextEnhanced` usually ranks better.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": DEFAULT_EMBEDDING_HPO_EMBEDDING_DIM_RANGE,
        "alignment_weight": WordAlignmentRegularizer.hpo_default["weight"],
    }

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        base: str = "TransE",
        base_kwargs: Mapping[str, Any] | None = None,
        embedding_dim: int | None = None,
        text: str | None = None,
        encoder: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: str | None = None,
        alignment_weight: float = 1.0,
        alignment_form: str = "product",
        use_descriptions: bool = True,
        learn_map: bool = True,
        map_dim: int = 0,
        align_relations: bool = False,
        regularizer: Regularizer | None = None,
        regularizer_kwargs: Mapping[str, Any] | None = None,
        resources: Path | None = None,
        **kwargs,
    ) -> None:
        """Initialize the model.

        :param base: an ``ERModel`` by name or class, or an instance, whose weights are copied as the start
        :param base_kwargs: the base's own options
        :param embedding_dim: the base's width; by default its own
        :param text: a folder with ``entities.tsv``, or that table, in place of the dataset's own text
        :param encoder: a Hugging Face encoder, a file of word vectors or ``"skipgram"``; by default as suits the
            text's language. ``"none"`` reads no text, but only ``vectors``.
        :param encoder_kwargs: options of that encoder
        :param vectors: your own entity vectors, matched by id: a file as ``embed`` writes it, its table, or a mapping
        :param alignment_weight: λ
        :param alignment_form: ``"product"`` (equation 4) or ``"l2"`` (equation 5)
        :param use_descriptions: ``False`` to read names alone, as the paper does
        :param learn_map: ``False`` to align with the word vectors as they are, as the paper does. They must then be as
            wide as the embeddings, so the default encoder is ``"skipgram"`` at that width.
        :param map_dim: the width of a hidden layer in the learned map, or 0 for a linear one
        :param align_relations: whether relations are aligned with their labels too
        :param regularizer: the base's; but a ``WordAlignment`` one takes the place of λ and the form
        :param resources: the folder that :meth:`save_resources` wrote
        :param kwargs: the loss and the seed, as for any PyKEEN model
        """
        if regularizer is not None:
            regularizer = regularizer_resolver.make(regularizer, regularizer_kwargs)
        if isinstance(regularizer, WordAlignmentRegularizer):
            alignment_weight, alignment_form, regularizer = float(regularizer.weight), regularizer.form, None
        options: Any = {"embedding_dim": embedding_dim, "regularizer": regularizer, **kwargs}
        super().__init__(triples_factory=triples_factory, text=text, base=base, base_kwargs=base_kwargs, **options)
        views = aligned_views(use_descriptions, learn_map)
        width: dict[str, Any] = {} if learn_map else {"dim": real_width(self.entity_representations[0])}
        words = self._read_text(
            partial(fit_aligned_words, views=views, **width),
            with_relations=align_relations,
            resources=resources,
            views=views,
            encoder=SKIPGRAM if encoder is None and not learn_map else encoder,
            encoder_kwargs=encoder_kwargs,
            vectors=vectors,
        )
        wrapper = partial(
            WordAlignedRepresentation,
            triples_factory=triples_factory,
            learn_map=learn_map,
            hidden_dim=map_dim,
            alignment_kwargs={"weight": alignment_weight, "form": alignment_form},
        )
        for kind, encoded in words.items():
            self._wrap(kind, partial(wrapper, word_vectors=encoded))
        self.settings |= {
            "alignment_weight": alignment_weight,
            "alignment_form": alignment_form,
            "use_descriptions": use_descriptions,
            "learn_map": learn_map,
            "map_dim": map_dim,
            "align_relations": align_relations,
        }

    @property
    def entities(self) -> WordAlignedRepresentation:
        """The aligned entity vectors; of a base that has several for each entity, the first."""
        return self.entity_representations[0]

    def add_entities(self, entities: TextTable, triples: Tensor | None = None) -> None:
        """Append entities, in place. Each gets the vector of its text, and no old score changes."""
        if not self.settings["alignment_weight"]:
            raise InputError("With alignment_weight=0, text says nothing about the embeddings. Train with one above 0.")
        super().add_entities(entities, triples)
