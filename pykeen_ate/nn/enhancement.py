"""Entity and relation vectors that are the sum of an embedding and of a learned map of encoded text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from class_resolver import HintOrType, OptionalKwargs
from docdata import parse_docdata
from pykeen.nn import Representation
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.datasets.readers import TextSource
from pykeen_ate.errors import InputError
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.nn.wrapping import TextWrapper, text_to_encode
from pykeen_ate.text.entity_vectors import EntityVectorSource
from pykeen_ate.text.resolve import VectorSource
from pykeen_ate.text.table import TextTable

__all__ = ["STRUCTURE_DROPOUT", "TEXT_DIM", "VIEWS", "TextEnhancedRepresentation", "fit_enhancing_text"]

VIEWS = ("passage", "names")
TEXT_DIM = 256
STRUCTURE_DROPOUT = 0.1
#: By default, an entity's text starts so many times as long as the base's vectors, which start as noise.
_TEXT_OVER_NOISE = 2.0
#: A relation's text starts so long, as a share of the scale. RotatE could not normalise a zero.
_RELATION_START = 0.01
#: Mapping so many relations is quicker than finding those that a batch has.
_FEW_RELATIONS = 64


def fit_enhancing_text(table: TextTable, source: VectorSource | None, *, text_dim: int, **options: Any) -> FrozenText:
    """Encode the text that is fused into embeddings. The options are those of :meth:`FrozenText.fit`."""
    return FrozenText.fit(table, source, views=VIEWS, max_dim=min(text_dim, len(table)), **options)


@parse_docdata
class TextEnhancedRepresentation(TextWrapper):
    """Adds a learned linear map of the encoded text to any representation of entities or relations.

    With ``t`` the frozen text vector, ``s`` the base's vector and ``n`` the number of training triples, it gives::

        scale · (W t + b)  +  n / (n + k) · s

    ``W``, ``b`` and ``k`` are learned. So the fewer triples an entity or a relation has, the more it leans on its text,
    and without any it is its text alone. An inverse relation has a map of its own. The base's constraint, such as
    TransE's unit length, applies to the sum.

    By default the base's regularizer sees only the second term of an entity, since a penalty that suits embeddings
    would silence the text. A dense graph needs ``regularize_text``: there the model would escape the penalty by moving
    what it has learned into the first term.

    ---
    name: Text-enhanced
    """

    #: Shape ``(max_id, 1)``: the logarithm of ``n``.
    log_degrees: Tensor
    scale: Tensor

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
        encoder: VectorSource | FrozenText | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: EntityVectorSource | None = None,
        text_dim: int = TEXT_DIM,
        text_scale: float | None = None,
        structure_dropout: float = STRUCTURE_DROPOUT,
        regularize_text: bool = False,
        **kwargs: Any,
    ) -> None:
        """Initialize the representation. The options of the text are those of :class:`~pykeen_ate.TextEnhanced`.

        :param triples_factory: the training factory, whose text is read unless ``text`` gives other
        :param base: the structural vectors, by default an embedding of the given ``shape``
        :param for_entities: ``False`` for relations
        """
        if not 0 <= structure_dropout <= 1:
            raise InputError(f"structure_dropout must lie between 0 and 1, but is {structure_dropout}.")
        sizes: Any = {"max_id": max_id, "shape": shape, "base": base, "base_kwargs": base_kwargs}
        super().__init__(triples_factory=triples_factory, for_entities=for_entities, **sizes, **kwargs)
        self.for_entities, self.text_scale, self.structure_dropout = for_entities, text_scale, structure_dropout
        self.regularize_text = regularize_text
        if not isinstance(encoder, FrozenText):
            table, sentences = text_to_encode(triples_factory, text, for_entities)
            options: Any = {"sentences": sentences, "encoder_kwargs": encoder_kwargs, "vectors": vectors}
            encoder = fit_enhancing_text(table, encoder, text_dim=text_dim, **options)

        triples = triples_factory.mapped_triples
        ids = triples[:, ::2].flatten() if for_entities else triples[:, 1]
        degrees = ids.bincount(minlength=encoder.max_id).repeat_interleave(self.ids_per_text)
        self.register_buffer("log_degrees", degrees.float().log().unsqueeze(1), persistent=False)
        self.register_buffer("scale", torch.ones(()))
        self.weight = nn.Parameter(torch.empty(self.ids_per_text * self.width, *encoder.shape))
        self.bias = nn.Parameter(torch.empty(self.ids_per_text * self.width))
        self.log_k = nn.Parameter(torch.empty(()))
        self.read(encoder)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start entities as their text's leading principal components, so that like texts are near from the start."""
        if self.text_scale is None:
            length = self.flatten(self.base._plain_forward()).norm(dim=1).mean()
            self.scale.copy_(_TEXT_OVER_NOISE * length.clamp_min(1))
        else:
            self.scale.fill_(self.text_scale)
        if self.for_entities:
            nn.init.eye_(self.weight)
        else:
            noise = torch.randn(self.weight.shape, generator=torch.Generator().manual_seed(0))
            self.weight.copy_(noise * _RELATION_START / math.sqrt(self.width))
        self.bias.zero_()
        self.log_k.zero_()

    def read(self, words: FrozenText) -> None:
        super().read(words)
        self.log_degrees = F.pad(self.log_degrees, (0, 0, 0, self.max_id - len(self.log_degrees)), value=-math.inf)

    def structure_weights(self, ids: Tensor) -> Tensor:
        """Give ``n / (n + k)``, shape ``(*ids.shape, 1)``. In training, structure dropout sets some to 0."""
        log_degrees = F.embedding(ids, self.log_degrees)
        if self.training and self.structure_dropout:
            log_degrees.masked_fill_(torch.rand_like(log_degrees) < self.structure_dropout, -math.inf)
        return torch.sigmoid(log_degrees - self.log_k)

    def _map_text(self, records: Tensor | None) -> Tensor:
        """Map the text of ``(n,)`` entities or relations, or of all, to shape ``(n, ids_per_text · width)``."""
        scale = float(self.scale)
        return torch.addmm(self.bias, self.words._plain_forward(records), self.weight.T, beta=scale, alpha=scale)

    def _from_text(self, ids: Tensor) -> Tensor:
        """Give the first term, shape ``(*ids.shape, width)``."""
        if self.for_entities:
            rows = self._map_text(ids.flatten())
            return rows if ids.ndim == 1 else rows.view(*ids.shape, self.width)
        # A batch repeats few relations, so each is mapped once.
        if self.words.max_id <= _FEW_RELATIONS:
            return F.embedding(ids, self._map_text(None).view(-1, self.width))
        relations, positions = (ids // self.ids_per_text).unique(return_inverse=True)
        rows = self._map_text(relations).view(-1, self.width)
        return F.embedding(positions * self.ids_per_text + ids % self.ids_per_text, rows)

    def _from_base(self, ids: Tensor) -> Tensor:
        """Give ``s``, shape ``(*ids.shape, width)``. An added id has no row, but its weight is 0, so any will do."""
        rows = ids if self.max_id == self.base.max_id else ids.clamp_max(self.base.max_id - 1)
        return self.flatten(self.base._plain_forward(rows))

    def _compute(self, indices: Tensor | None) -> Tensor:
        ids = self._ids(indices)
        rows = torch.addcmul(self._from_text(ids), self.structure_weights(ids), self._from_base(ids))
        return self._constrain(self.unflatten(rows))

    def forward(self, indices: Tensor | None = None) -> Tensor:
        """Give the vectors of some ids or of all, shape ``(*indices.shape, *shape)``."""
        if self.regularize_text or not (self.training and self.for_entities and self.base.regularizer is not None):
            return super().forward(indices)
        ids = self._ids(indices)
        structure = self.structure_weights(ids) * self._from_base(ids)
        x = self._constrain(self.unflatten(self._from_text(ids) + structure))
        return self._finish(x, penalised=self.unflatten(structure))
