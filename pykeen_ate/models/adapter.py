"""Any ``ERModel`` behind the scoring interface of the Fast models."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from pykeen.models import ComplEx, DistMult, ERModel, Model, RotatE, TransE, TransH, TransR, model_resolver
from pykeen.triples import KGInfo
from pykeen.typing import LABEL_TAIL, Target
from torch import Tensor

from pykeen_ate.errors import InputError
from pykeen_ate.models.fast import FastModel
from pykeen_ate.models.scoring import SCORES_PER_CHUNK, QueryScoring
from pykeen_ate.nn import kernels

__all__ = ["BroadcastAdapter", "FastAdapter", "as_fast", "describe_model", "has_kernel"]

_KERNELS: dict[type, Any] = {
    ComplEx: kernels.FastComplExInteraction,
    DistMult: kernels.FastDistMultInteraction,
    RotatE: kernels.FastRotatEInteraction,
    TransE: kernels.FastTransEInteraction,
    TransH: kernels.FastTransHInteraction,
    TransR: kernels.FastTransRInteraction,
}
#: An adapter scores by a model's representations and interaction, and would bypass these if the model had its own.
_SCORING_METHODS = ("score_hrt", "score_t", "score_h", "_get_representations")


def has_kernel(model: Model) -> bool:
    """Say whether :func:`as_fast` makes a stock model faster."""
    return type(model) in _KERNELS


def describe_model(model: Any) -> tuple[str, dict[str, Any]]:
    """Give the name by which PyKEEN knows a model, and those of its options that can be read from it."""
    cls = getattr(model, "adapted_class", type(model))
    registered = [parent for parent in cls.__mro__ if parent in model_resolver.lookup_dict.values()]
    parameters = {name for parent in registered for name in inspect.signature(parent).parameters}
    options = {}
    for option, kind in (("embedding_dim", "entity"), ("relation_dim", "relation")):
        representations = list(getattr(model, f"{kind}_representations", []))
        if option in parameters and representations:
            options[option] = representations[0].shape[0]
    for option, attribute in (("scoring_fct_norm", "p"), ("p", "p"), ("power_norm", "power_norm")):
        if option in parameters and hasattr(model.interaction, attribute):
            options[option] = getattr(model.interaction, attribute)
    if getattr(model, "softmax_scale", None):
        options["softmax_scale"] = model.softmax_scale
    return (registered[0] if registered else cls).__name__, options


def _take_over(adapter: Any, model: Any, interaction: Any) -> None:
    """Initialize an adapter with a model's own modules. PyKEEN's constructor resets them."""
    ERModel.__init__(
        adapter,
        triples_factory=KGInfo(model.num_entities, model.num_real_relations, model.use_inverse_triples),
        interaction=interaction,
        entity_representations=list(model.entity_representations),
        relation_representations=list(model.relation_representations),
        skip_checks=True,
        loss=model.loss,
        random_seed=model._random_seed,
    )
    adapter.weight_regularizers = model.weight_regularizers
    adapter.adapted_class, adapter.name = type(model), type(model).__name__


class FastAdapter(FastModel):
    """A stock model that :func:`has_kernel`, scored by that kernel."""

    def __init__(self, model: Any) -> None:
        kernel = _KERNELS[type(model)]
        options = {key: x for key, x in vars(model.interaction).items() if key in inspect.signature(kernel).parameters}
        _take_over(self, model, kernel(**options))


class BroadcastAdapter(QueryScoring, ERModel):
    """Any other ``ERModel``, scored by its own interaction on a few triples or candidates at a time."""

    softmax_scale = None

    def __init__(self, model: Any) -> None:
        _take_over(self, model, model.interaction)

    def by_relation(self, relations: Tensor, score: Callable[[Any, list[Tensor]], Tensor]) -> Tensor:
        """Do as :meth:`FastModel.by_relation`, with all rows at once."""
        return score(slice(None), [representation(relations) for representation in self.relation_representations])

    def score_triples(self, triples: Tensor) -> Tensor:
        chunks = triples.split(max(1, SCORES_PER_CHUNK // self._widest()))
        return torch.cat([ERModel.score_hrt(self, chunk).squeeze(1) for chunk in chunks])

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        if candidates is None:
            candidates = torch.arange(self.num_entities, device=anchors.device)
        chunks = candidates.split(max(1, SCORES_PER_CHUNK // max(1, len(anchors) * self._widest())))
        if target == LABEL_TAIL:
            queries = torch.stack([anchors, relations], dim=1)
            return torch.cat([ERModel.score_t(self, queries, tails=chunk) for chunk in chunks], dim=1)
        queries = torch.stack([relations, anchors], dim=1)
        return torch.cat([ERModel.score_h(self, queries, heads=chunk) for chunk in chunks], dim=1)

    def _widest(self) -> int:
        representations = (*self.entity_representations, *self.relation_representations)
        return max(math.prod(representation.shape) for representation in representations)


def as_fast(model: Model) -> FastModel | BroadcastAdapter:
    """Give a model the scoring interface of the Fast models, with the same state dict.

    An adapter shares the model's modules and resets them, so adapt a model before it is trained.
    """
    if isinstance(model, FastModel | BroadcastAdapter):
        return model
    if has_kernel(model):
        return FastAdapter(model)
    if not isinstance(model, ERModel) or not model.entity_representations:
        raise InputError(f"The base must be an ERModel with entity representations, and {type(model).__name__} is not.")
    for method in _SCORING_METHODS:
        if getattr(type(model), method) is not getattr(ERModel, method):
            raise InputError(
                f"The base must score by its interaction, but {type(model).__name__} has its own {method}."
            )
    return BroadcastAdapter(model)
