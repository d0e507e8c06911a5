"""Aligning embeddings with the word vectors of their labels (Chawla, section 3)."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from class_resolver import HintOrType, OptionalKwargs
from docdata import parse_docdata
from pykeen.nn import Representation
from pykeen.regularizers import Regularizer, regularizer_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.datasets.readers import TextSource
from pykeen_ate.errors import InputError
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.nn.wrapping import TextWrapper, count_ids_per_text, text_to_encode
from pykeen_ate.text.entity_vectors import EntityVectorSource
from pykeen_ate.text.resolve import SKIPGRAM, VectorSource
from pykeen_ate.text.table import TextTable

__all__ = ["WordAlignedRepresentation", "WordAlignmentRegularizer", "aligned_views", "fit_aligned_words"]

logger = logging.getLogger(__name__)

_MAX_WORD_DIM = 384
#: Of a whole table, each step penalises a sample of at most so many rows.
_ROWS_PER_STEP = 4096


def aligned_views(use_descriptions: bool, learn_map: bool) -> tuple[str, ...]:
    """Name the texts that are encoded. With a learned map, the name gets its own vector beside the passage's."""
    if not use_descriptions:
        return ("label",)
    return ("passage", "label") if learn_map else ("passage",)


def fit_aligned_words(
    table: TextTable, source: VectorSource | None, *, views: Sequence[str], **options: Any
) -> FrozenText:
    """Encode the text that embeddings are aligned with. The options are those of :meth:`FrozenText.fit`."""
    words = FrozenText.fit(table, source, views=views, max_dim=_MAX_WORD_DIM if len(views) > 1 else None, **options)
    if unknown := int((~words.known).sum()):
        logger.warning("%d of %d labels have no known word and are not aligned.", unknown, words.max_id)
    return words


class WordAlignmentRegularizer(Regularizer):
    """Pulls each embedding towards the vector of its text, with weight λ.

    The ``"product"`` form is equation 4 with its sign corrected, ``−x · w``: as printed it would push the two apart.
    The ``"l2"`` form is equation 5, ``‖x − w‖``. Both vectors are taken at length 1, as TransE's are, so that no
    embedding lowers the penalty by growing.

    The penalty must know whose vector it sees. In the model :class:`~pykeen_ate.WordAligned` it is told. On a model
    that is already built, give it the triples factory and the whole table of embeddings::

        model.append_weight_regularizer(
            model.entity_representations[0].parameters(),
            regularizer="WordAlignment",
            regularizer_kwargs=dict(triples_factory=dataset.training, weight=1.0),
        )
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {"weight": {"type": float, "low": 0.1, "high": 10.0, "log": True}}

    def __init__(
        self,
        *,
        weight: float = 1.0,
        form: str = "product",
        triples_factory: CoreTriplesFactory | None = None,
        text: TextSource | None = None,
        for_entities: bool = True,
        encoder: VectorSource | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: EntityVectorSource | None = None,
        parameters: Iterable[nn.Parameter] | None = None,
        **kwargs: Any,
    ) -> None:
        """Initialize the regularizer. The options after ``form`` are for a model that is already built.

        :param weight: λ
        :param form: ``"product"`` (equation 4) or ``"l2"`` (equation 5)
        :param triples_factory: the training factory, whose text is read unless ``text`` gives other
        :param for_entities: ``False`` if the table holds relations
        :param encoder: a Hugging Face encoder, a file of word vectors or ``"skipgram"``; by default as suits the text
        :param vectors: your own entity vectors, beside the text or, with ``encoder="none"``, in its place
        :param parameters: the tables to align, as for any PyKEEN regularizer. Each gets a learned linear map.
        """
        if form.lower() not in ("product", "l2") or weight < 0:
            raise InputError(
                f"The form must be 'product' or 'l2' and the weight at least 0, not {form!r} and {weight}."
            )
        super().__init__(weight=float(weight), **kwargs)
        self.form, self.maps = form.lower(), nn.ModuleList()
        self.words, self._ids_per_text = None, 1
        if triples_factory is not None:
            table, sentences = text_to_encode(triples_factory, text, for_entities)
            options: Any = {"sentences": sentences, "encoder_kwargs": encoder_kwargs, "vectors": vectors}
            views = aligned_views(use_descriptions=True, learn_map=True)
            self.words = fit_aligned_words(table, encoder, views=views, **options)
            self._ids_per_text = count_ids_per_text(triples_factory, for_entities)
        for parameter in parameters or ():
            self.add_parameter(parameter)

    def extra_repr(self) -> str:
        text = "" if self.words is None else f", text={self.words.digest()}"
        return f"weight={float(self.weight)}, form={self.form}{text}"

    def add_parameter(self, parameter: nn.Parameter) -> None:
        """Align a table of shape ``(entities, width)`` from now on."""
        if self.words is None:
            raise InputError("WordAlignment needs the text. Pass regularizer_kwargs=dict(triples_factory=training).")
        count = self.words.max_id * self._ids_per_text
        if parameter.ndim != 2 or len(parameter) != count:
            raise InputError(
                f"There is text for {count} rows, but the parameter has the shape {tuple(parameter.shape)}. Give the "
                "table of the entities' embeddings, or that of the relations' with for_entities=False."
            )
        super().add_parameter(parameter)
        self.maps.append(_WordMap(self.words.shape[0], 0, parameter.shape[1]))
        self.to(parameter.device)

    def forward(self, x: Tensor) -> Tensor:
        """Give the penalty of a table that :meth:`add_parameter` was given."""
        maps = [map_ for table, map_ in zip(self.tracked_parameters, self.maps, strict=True) if table is x]
        if self.words is None or not maps:
            raise InputError(
                "As a model's regularizer, WordAlignment cannot tell which entity a vector belongs to. Use "
                "model='WordAligned' with model_kwargs=dict(base=...), or the model's append_weight_regularizer."
            )
        ids = torch.randperm(len(x), device=x.device)[:_ROWS_PER_STEP]
        return self.penalty(F.embedding(ids, x), *_targets(self.words, maps[0], ids, self._ids_per_text))

    def penalty(self, vectors: Tensor, words: Tensor, known: Tensor) -> Tensor:
        """Average the penalty over real ``(..., dim)`` vectors. Those not ``known``, shape ``(...)``, add nothing."""
        vectors, words = F.normalize(vectors[known], dim=-1), F.normalize(words[known], dim=-1)
        total = -(vectors * words).sum() if self.form == "product" else (vectors - words).norm(dim=-1).sum()
        return total / max(1, known.numel())

    def update_aligned(self, vectors: Tensor, words: Tensor, known: Tensor) -> None:
        """Add the :meth:`penalty` to the term that the model collects."""
        self.regularization_term = self.regularization_term + self.penalty(vectors, words, known)
        self.updated = True


def _targets(words: FrozenText, map_: nn.Module, ids: Tensor, ids_per_text: int) -> tuple[Tensor, Tensor]:
    """Give the mapped text vectors of ids, and a mask of those to align: with a known word, and no inverse relation."""
    texts = ids // ids_per_text
    distinct, positions = texts.unique(return_inverse=True)
    return F.embedding(positions, map_(words(distinct))), words.known[texts] & (ids % ids_per_text == 0)


class _WordMap(nn.Module):
    """A learned map from word vectors to the embeddings' space: linear, plus a hidden layer if asked for."""

    def __init__(self, word_dim: int, hidden_dim: int, dim: int) -> None:
        super().__init__()
        shapes = [(word_dim, dim), (word_dim, hidden_dim), (hidden_dim, dim)]
        self.weights = nn.ParameterList(torch.empty(shape) for shape in shapes[: 3 if hidden_dim else 1])
        self.bias = nn.Parameter(torch.empty(dim))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        # A generator of its own leaves the model's random stream as it is without alignment.
        generator = torch.Generator().manual_seed(0)
        for weight in self.weights:
            weight.copy_(torch.randn(weight.shape, generator=generator) / math.sqrt(len(weight)))
        self.bias.zero_()

    def forward(self, words: Tensor) -> Tensor:
        words = F.normalize(words, dim=-1) * math.sqrt(words.shape[-1])
        linear, *hidden = self.weights
        return words @ linear + self.bias + (F.gelu(words @ hidden[0]) @ hidden[1] if hidden else 0)


@parse_docdata
class WordAlignedRepresentation(TextWrapper):
    """An embedding that training pulls towards the word vectors of its labels, so that text alone can place a new one.

    It stands in for any representation of entities or relations. A scalar, such as MuRE's bias, has no direction to
    align, and a new entity gets the mean. The model :class:`~pykeen_ate.WordAligned` does the wiring for you.

    ---
    name: Word-aligned
    """

    #: The vectors of the entities that were added after training, shape ``(added, *shape)``.
    added: Tensor | None

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        text: TextSource | None = None,
        max_id: int | None = None,
        shape: int | Sequence[int] | None = None,
        base: HintOrType[Representation] = None,
        base_kwargs: OptionalKwargs = None,
        for_entities: bool = True,
        word_vectors: VectorSource | FrozenText = SKIPGRAM,
        use_descriptions: bool = True,
        learn_map: bool = True,
        hidden_dim: int = 0,
        alignment: HintOrType[Regularizer] = WordAlignmentRegularizer,
        alignment_kwargs: OptionalKwargs = None,
        **kwargs: Any,
    ) -> None:
        """Initialize the representation.

        :param triples_factory: the training factory, whose text is read unless ``text`` gives other
        :param base: the vectors to align, by default an embedding of the given ``shape``
        :param for_entities: ``False`` to align relations, but not their inverses, with their labels
        :param word_vectors: ``"skipgram"`` to train them on the text, a file of them, or a Hugging Face encoder
        :param use_descriptions: ``False`` to read the name alone, as the paper does
        :param learn_map: ``False`` to align with the word vectors as they are, as the paper does. The two widths must
            then be equal.
        :param hidden_dim: the width of a hidden layer in the learned map, or 0 for a linear one
        :param alignment: a :class:`WordAlignmentRegularizer`
        """
        sizes: Any = {"max_id": max_id, "shape": shape, "base": base, "base_kwargs": base_kwargs}
        super().__init__(triples_factory=triples_factory, for_entities=for_entities, **sizes, **kwargs)
        self.alignment: Any = regularizer_resolver.make(alignment, alignment_kwargs)
        if not isinstance(word_vectors, FrozenText):
            table, sentences = text_to_encode(triples_factory, text, for_entities)
            views = aligned_views(use_descriptions, learn_map)
            word_vectors = fit_aligned_words(table, word_vectors, views=views, sentences=sentences, dim=self.width)
        (word_dim,) = word_vectors.shape
        if not learn_map and self.width not in (1, word_dim):
            raise InputError(
                f"The word vectors have {word_dim} dimensions and the embeddings {self.width}. Set embedding_dim to "
                "match, or learn_map=True."
            )
        self.map = _WordMap(word_dim, hidden_dim, self.width) if learn_map and self.width > 1 else nn.Identity()
        self.register_buffer("added", None, persistent=False)
        self.read(word_vectors)

    def reset_parameters(self) -> None:
        """Reset the map."""
        if isinstance(self.map, _WordMap):
            self.map.reset_parameters()

    @torch.no_grad()
    def read(self, words: FrozenText) -> None:
        super().read(words)
        if self.max_id > self.base.max_id:
            ids = self._ids(None)[self.base.max_id :]
            self.added = self._constrain(self.unflatten(self.from_words(ids // self.ids_per_text)))

    def _compute(self, indices: Tensor | None) -> Tensor:
        if self.added is None:
            return self.base._plain_forward(indices)
        table = torch.cat([self.base._plain_forward(), self.added])
        return table if indices is None else table[indices]

    def forward(self, indices: Tensor | None = None) -> Tensor:
        """Look vectors up, and in training add their penalty."""
        x = self._plain_forward(indices)
        if self.training and torch.is_grad_enabled() and self.alignment.weight > 0 and self.width > 1:
            targets = _targets(self.words, self.map, self._ids(indices), self.ids_per_text)
            self.alignment.update_aligned(self.flatten(x), *targets)
        return self._finish(x)

    def from_words(self, labels: Tensor) -> Tensor:
        """Place entities by their text alone, at the embeddings' mean length, as real vectors ``(..., width)``."""
        rows = self.flatten(self.base._plain_forward())
        if self.width == 1:
            return rows.mean().expand(*labels.shape, 1)
        return F.normalize(self.map(self.words(labels)), dim=-1) * rows.norm(dim=-1).mean()
