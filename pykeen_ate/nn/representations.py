"""Entity representations that read descriptions."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from class_resolver import HintOrType, OptionalKwargs
from docdata import parse_docdata
from pykeen.nn import Representation, representation_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.datasets import get_context
from pykeen_ate.datasets.readers import TextSource
from pykeen_ate.nn.attention import TokenStates, mix, projection
from pykeen_ate.nn.cache import WeightCache
from pykeen_ate.nn.encoders import TokenEncoder, token_encoder_resolver
from pykeen_ate.nn.initialization import protect_initializers
from pykeen_ate.text.vocabulary import PADDING, Vocabulary

__all__ = ["TEXTS_PER_CHUNK", "DescriptionRepresentation", "IdRepresentation", "TextFusedRepresentation"]

TEXTS_PER_CHUNK = 1024


@parse_docdata
class IdRepresentation(Representation):
    """Gives each id as a vector of length one, so that an interaction can look text up.

    ---
    name: Id
    """

    ids: Tensor

    def __init__(self, max_id: int, shape: Any = (1,), **kwargs: Any) -> None:
        super().__init__(max_id=max_id, shape=(1,), unique=False, **kwargs)
        self.register_buffer("ids", torch.arange(max_id).unsqueeze(1), persistent=False)

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        return self.ids if indices is None else self.ids[indices]


@parse_docdata
class DescriptionRepresentation(Representation):
    """An entity's name and description as one vector: ``tanh`` of the mean token state (An et al., equation 3).

    Use it alone with any real-valued interaction, in :class:`TextFusedRepresentation`, or in
    :class:`~pykeen_ate.nn.ATEInteraction`, which pools the :meth:`states` itself.

    ---
    name: Description
    """

    tokens: Tensor

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        text: TextSource | None = None,
        max_id: int | None = None,
        shape: int | Sequence[int] = 64,
        encoder: HintOrType[TokenEncoder] = None,
        encoder_kwargs: OptionalKwargs = None,
        max_tokens: int = 32,
        sentences: Sequence[str] = (),
        vocabulary: Vocabulary | None = None,
        language: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Initialize the representation.

        :param triples_factory: the training factory, whose text is read unless ``text`` gives other
        :param shape: the width of the vectors
        :param encoder: ``"BiLSTM"`` (the default), or the name or folder of a Hugging Face encoder
        :param max_tokens: how much of "name, description" is read
        :param sentences: further text to count the vocabulary and train word vectors on
        :param vocabulary: one that was counted before
        :param language: the one that words are stemmed in; by default that of the text
        """
        entities = get_context(triples_factory, text=text).entities
        if max_id not in (None, len(entities)):
            raise ValueError(
                f"{max_id=}, but the factory has {len(entities)} entities. Only entities have descriptions."
            )
        super().__init__(max_id=len(entities), shape=shape, **kwargs)
        passages = [record.passage for record in entities]
        texts = [*passages, *sentences]
        self.vocabulary = vocabulary or Vocabulary.from_texts(texts, language)
        if isinstance(encoder, str) and token_encoder_resolver.normalize(encoder) not in token_encoder_resolver.options:
            encoder, encoder_kwargs = "Transformer", {"name": encoder, **(encoder_kwargs or {})}
        self.encoder = token_encoder_resolver.make(encoder, encoder_kwargs, vocabulary=self.vocabulary, texts=texts)
        self.projection = projection(self.encoder.dim, *self.shape)
        self.register_buffer("tokens", torch.from_numpy(self.vocabulary.encode(passages, max_tokens)), persistent=False)
        self._cache = WeightCache(max_bytes=2**62)

    def post_parameter_update(self) -> None:
        self._cache.clear()

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._cache.clear()  # a frozen encoder has no weights whose move to another device the cache would notice
        return super()._apply(*args, **kwargs)

    def states(self, entities: Tensor) -> TokenStates:
        """Give the token states of entities, shape ``(batch,)``. In evaluation, each is encoded only once."""
        mask = self.tokens[entities] != PADDING
        if self.training or torch.is_grad_enabled():
            distinct, positions = entities.unique(return_inverse=True)
            return TokenStates(self.encoder(self.tokens[distinct]).index_select(0, positions), mask)
        flat = self._cache.get(self.encoder, "states", self._encode_all)
        starts = self._cache.get(self.encoder, "starts", self._starts)
        # Padding points at the text's first state; the mask gives it no weight.
        positions = starts[entities].unsqueeze(1) + torch.arange(mask.shape[1], device=mask.device) * mask
        return TokenStates(flat.index_select(0, positions.flatten()).view(*mask.shape, flat.shape[1]), mask)

    def _starts(self) -> Tensor:
        lengths = (self.tokens != PADDING).sum(dim=1)
        return lengths.cumsum(dim=0) - lengths

    def _encode_all(self) -> Tensor:
        """Give all entities' states end to end, without padding."""
        chunks = self.tokens.split(4 * TEXTS_PER_CHUNK)
        return torch.cat([self.encoder(chunk)[chunk != PADDING] for chunk in chunks])

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        indices = torch.arange(self.max_id, device=self.tokens.device) if indices is None else indices
        chunks = map(self.states, indices.flatten().split(TEXTS_PER_CHUNK))
        means = torch.cat([states.pool(states.uniform()) for states in chunks])
        return self.projection(means).tanh().view(*indices.shape, *self.shape)


@parse_docdata
class TextFusedRepresentation(Representation):
    """``α · structure + (1 − α) · description`` (An et al., equation 9), for any interaction and every triple.

    Unlike ATE it needs no mentions, and an entity's vector is the same in all its triples.

    ---
    name: Text-fused
    """

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        text: TextSource | None = None,
        max_id: int | None = None,
        shape: int | Sequence[int] | None = None,
        base: HintOrType[Representation] = None,
        base_kwargs: Mapping[str, Any] | None = None,
        description_kwargs: Mapping[str, Any] | None = None,
        alpha: float = 0.5,
        **kwargs: Any,
    ) -> None:
        """Initialize the representation.

        :param base: the structural vectors, by default an embedding. Of complex ones, the real part is mixed.
        :param description_kwargs: options of the :class:`DescriptionRepresentation`
        :param alpha: the weight of the structure, from 0 to 1
        """
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must lie between 0 and 1, but is {alpha}.")
        sizes = {"max_id": max_id or triples_factory.num_entities, "shape": shape or 64}
        base = representation_resolver.make(base, {**sizes, **(base_kwargs or {})})
        super().__init__(max_id=base.max_id, shape=base.shape, **kwargs)
        protect_initializers(base)
        self.base, self.alpha = base, alpha
        self.description = DescriptionRepresentation(
            triples_factory=triples_factory, text=text, max_id=base.max_id, shape=base.shape, **description_kwargs or {}
        )

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        return mix(self.base(indices), self.description(indices), self.alpha)
