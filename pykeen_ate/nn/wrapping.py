"""What the representations that add text to another representation have in common."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from class_resolver import HintOrType, OptionalKwargs
from pykeen.nn import Representation, representation_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.datasets import get_context
from pykeen_ate.datasets.readers import TextSource
from pykeen_ate.nn.cache import WeightCache
from pykeen_ate.nn.initialization import protect_initializers
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.text.table import TextTable

__all__ = ["TextWrapper", "count_ids_per_text", "real_width", "text_to_encode"]

_DEFAULT_SHAPE = 64


def count_ids_per_text(triples_factory: CoreTriplesFactory, for_entities: bool) -> int:
    """Say how many consecutive ids share a text. With inverse triples, ``2r`` and ``2r + 1`` have relation ``r``'s."""
    return 2 if triples_factory.create_inverse_triples and not for_entities else 1


def text_to_encode(
    triples_factory: CoreTriplesFactory, text: TextSource | None, for_entities: bool
) -> tuple[TextTable, list[str]]:
    """Give the entities' or the relations' table, and further sentences on which word vectors are to be trained."""
    context = get_context(triples_factory, text=text)
    if for_entities:
        return context.entities, []
    return context.relations, [record.passage for record in context.entities]


@torch.no_grad()
def real_width(representation: Representation) -> int:
    """Count the real numbers that a representation has for one id."""
    first = representation._plain_forward(torch.zeros(1, dtype=torch.long, device=representation.device))
    return first.numel() * (2 if first.is_complex() else 1)


class TextWrapper(Representation):
    """Stands in for a ``base`` representation of entities or relations, and has a text vector for each of them.

    The base may hold scalars, vectors or matrices, real or complex. A subclass sees each as one flat row of ``width``
    real numbers. The base's normalizer, regularizer and dropout apply to what the subclass makes of them.
    """

    #: One text vector for each entity, or for each relation without its inverse. A subclass sets it with :meth:`read`.
    words: FrozenText

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        max_id: int | None,
        shape: int | Sequence[int] | None,
        base: HintOrType[Representation],
        base_kwargs: OptionalKwargs,
        for_entities: bool,
        **kwargs: Any,
    ) -> None:
        count = triples_factory.num_entities if for_entities else triples_factory.num_relations
        sizes = {"max_id": max_id or count, "shape": _DEFAULT_SHAPE if shape is None else shape}
        base = representation_resolver.make(base, {**sizes, **(base_kwargs or {})})
        if base.max_id != count:
            kind = "entities" if for_entities else "relations"
            raise ValueError(f"There are {count} {kind} for {base.max_id} vectors. Check for_entities.")
        super().__init__(max_id=count, shape=base.shape, unique=False, **kwargs)
        protect_initializers(base)
        self.base = base
        self.ids_per_text = count_ids_per_text(triples_factory, for_entities)
        self.width = real_width(base)
        self.is_complex = self.width > math.prod(self.shape)
        self._is_flat = self.shape == (self.width,)
        self._cache = WeightCache(max_bytes=2**62)

    def read(self, words: FrozenText) -> None:
        """Take these text vectors. Any beyond the base's are new entities or relations, placed by their text alone."""
        self.words = words
        self.max_id = words.max_id * self.ids_per_text
        self._cache.clear()

    def extend(self, table: TextTable) -> None:
        """Append entities or relations, placed by their text alone."""
        self.read(self.words.extended(table))

    def post_parameter_update(self) -> None:
        self._cache.clear()

    @abstractmethod
    def _compute(self, indices: Tensor | None) -> Tensor:
        """Compute what :meth:`_plain_forward` gives. In evaluation that is done once, for all ids."""

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        if self.training or torch.is_grad_enabled():
            return self._compute(indices)
        table = self._cache.get(self, "all", lambda: self._compute(None))
        return table if indices is None else table[indices]

    def forward(self, indices: Tensor | None = None) -> Tensor:
        """Give the vectors of some ids or of all, shape ``(*indices.shape, *shape)``."""
        return self._finish(self._plain_forward(indices))

    def _finish(self, x: Tensor, penalised: Tensor | None = None) -> Tensor:
        """Apply the base's normalizer, regularizer and dropout, and then our own.

        :param penalised: what the regularizers see, if not ``x``
        """
        for owner in (self.base, self):
            if owner.normalizer is not None:
                x = owner.normalizer(x)
            if owner.regularizer is not None:
                owner.regularizer.update(x if penalised is None else penalised)
            if owner.dropout is not None:
                x = owner.dropout(x)
        return x

    def _ids(self, indices: Tensor | None) -> Tensor:
        device = self.words.vectors.device
        return torch.arange(self.max_id, device=device) if indices is None else indices.to(device)

    def flatten(self, x: Tensor) -> Tensor:
        """Write values of shape ``(..., *shape)`` as real rows of shape ``(..., width)``."""
        if self._is_flat:
            return x
        leading = x.shape[: x.ndim - len(self.shape)]
        return (torch.view_as_real(x) if self.is_complex else x).reshape(*leading, self.width)

    def unflatten(self, rows: Tensor) -> Tensor:
        """Undo :meth:`flatten`."""
        if self.is_complex:
            return torch.view_as_complex(rows.reshape(*rows.shape[:-1], *self.shape, 2))
        return rows if self._is_flat else rows.reshape(rows.shape[:-1] + self.shape)

    def _constrain(self, x: Tensor) -> Tensor:
        """Apply the base's constraint, such as TransE's unit length or the bounds of KG2E's variances."""
        constrainer = getattr(self.base, "constrainer", None)
        return x if constrainer is None else constrainer(x)
