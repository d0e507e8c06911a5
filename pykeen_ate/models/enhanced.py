"""TextEnhanced: any of PyKEEN's models on entity and relation vectors that read text."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pykeen.constants import DEFAULT_EMBEDDING_HPO_EMBEDDING_DIM_RANGE
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory

from pykeen_ate.errors import InputError
from pykeen_ate.models.wrapper import WrapperModel
from pykeen_ate.nn.enhancement import STRUCTURE_DROPOUT, TEXT_DIM, VIEWS, TextEnhancedRepresentation, fit_enhancing_text
from pykeen_ate.text.resolve import NO_TEXT
from pykeen_ate.text.table import TextTable

__all__ = ["TextEnhanced"]


class TextEnhanced(WrapperModel):
    """Any ``ERModel``, with text fused into its entity and relation representations.

    Each of the base's representations becomes a :class:`~pykeen_ate.nn.TextEnhancedRepresentation`. The text is
    encoded once, and the model then trains end to end, in any loop and with any loss. An entity or a relation that
    has no training triple is scored from its text alone::

        result = pipeline(dataset="WordNetSample", model="TextEnhanced", model_kwargs=dict(base="MuRE"))

    It suits a researcher who has a model and wants it to read. ``TextFusion`` ranks better, but has no embeddings of
    one space and no choice of interaction.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": DEFAULT_EMBEDDING_HPO_EMBEDDING_DIM_RANGE,
        "structure_dropout": {"type": float, "low": 0.0, "high": 0.6},
    }

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        base: str = "ComplEx",
        base_kwargs: Mapping[str, Any] | None = None,
        embedding_dim: int | None = None,
        text: str | None = None,
        encoder: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: str | None = None,
        text_dim: int = TEXT_DIM,
        text_scale: float | None = None,
        structure_dropout: float = STRUCTURE_DROPOUT,
        regularize_text: bool = False,
        enhance_relations: bool = True,
        regularizer: Regularizer | None = None,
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
        :param text_dim: how many principal components of the encoded text are kept
        :param text_scale: the norm of an entity's text vector when training starts, and a factor on the map's learning
            rate. By default it is twice the norm of the base's first vectors, and at least 2.
        :param structure_dropout: the chance that a training step sees an entity or a relation by its text alone
        :param regularize_text: whether the base's regularizer of entities, if it has one, also penalises their text
        :param enhance_relations: ``False`` to leave the relations as the base has them
        :param regularizer: the base's
        :param resources: the folder that :meth:`save_resources` wrote
        :param kwargs: the loss and the seed, as for any PyKEEN model
        """
        options: Any = {"embedding_dim": embedding_dim, "regularizer": regularizer, **kwargs}
        super().__init__(triples_factory=triples_factory, text=text, base=base, base_kwargs=base_kwargs, **options)
        enhance_relations = enhance_relations and encoder != NO_TEXT
        words = self._read_text(
            partial(fit_enhancing_text, text_dim=text_dim),
            with_relations=enhance_relations,
            resources=resources,
            views=VIEWS,
            encoder=encoder,
            encoder_kwargs=encoder_kwargs,
            vectors=vectors,
        )
        fusing: Any = {"text_scale": text_scale, "structure_dropout": structure_dropout}
        fusing["regularize_text"] = regularize_text
        wrapper = partial(TextEnhancedRepresentation, triples_factory=triples_factory, **fusing)
        for kind, encoded in words.items():
            self._wrap(kind, partial(wrapper, encoder=encoded))
        self.settings |= {"text_dim": text_dim, "enhance_relations": enhance_relations, **fusing}

    def add_relations(self, relations: TextTable) -> None:
        """Append relations, in place. Each is scored from its text alone, and no old score changes."""
        if not self._wrappers("relations"):
            raise InputError("This model's relations read no text, so it cannot score a new one.")
        self.num_relations = self.base.num_relations = self._extend("relations", relations)
