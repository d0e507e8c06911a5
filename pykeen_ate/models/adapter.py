"""Any of PyKEEN's models with one vector for each entity, behind the interface of the Fast models."""

import inspect
from typing import Any

from pykeen.models import DistMult, ERModel, Model, RotatE, model_resolver
from pykeen.nn import Embedding
from pykeen.nn.modules import DistMultInteraction, RotatEInteraction
from pykeen.triples import KGInfo

from pykeen_ate.errors import InputError
from pykeen_ate.models.fast import FastModel
from pykeen_ate.nn.kernels import BroadcastInteraction, FastDistMultInteraction, FastRotatEInteraction

__all__ = ["FastAdapter", "as_fast", "check_has_vectors", "describe_model", "has_kernel"]

_KERNELS: dict[type, Any] = {DistMultInteraction: FastDistMultInteraction, RotatEInteraction: FastRotatEInteraction}


def has_kernel(model: Model) -> bool:
    """Say whether :func:`as_fast` makes a stock model faster. Its state dict then stays the same."""
    return type(model) in (DistMult, RotatE)


def describe_model(model: Any) -> tuple[str, dict[str, Any]]:
    """Give the name by which PyKEEN knows a model, and those of its options that can be read from it."""
    registered = [cls for cls in type(model).__mro__ if cls in model_resolver.lookup_dict.values()]
    if isinstance(model, FastAdapter):
        registered = [model_resolver.lookup(model.name)]
    parameters = {name for cls in registered for name in inspect.signature(cls).parameters}
    options = {}
    for option, kind in (("embedding_dim", "entity"), ("relation_dim", "relation")):
        representations = list(getattr(model, f"{kind}_representations", []))
        if option in parameters and representations:
            options[option] = representations[0].shape[0]
    for option, attribute in (("scoring_fct_norm", "p"), ("power_norm", "power_norm")):
        if option in parameters and hasattr(model.interaction, attribute):
            options[option] = getattr(model.interaction, attribute)
    if getattr(model, "softmax_scale", None):
        options["softmax_scale"] = model.softmax_scale
    return (registered[0] if registered else type(model)).__name__, options


def check_has_vectors(model: Any) -> None:
    """Refuse a model that does not give each entity one embedded vector, and each relation at least one."""
    entities, relations = (list(getattr(model, f"{kind}_representations", ())) for kind in ("entity", "relation"))
    are_embeddings = all(type(representation) is Embedding for representation in (*entities, *relations))
    are_vectors = len(entities) == 1 and relations and len(entities[0].shape) == len(relations[0].shape) == 1
    if not (are_embeddings and are_vectors):
        raise InputError(
            f"Text is mixed into one embedded vector for each entity and each relation, which {type(model).__name__} "
            "does not have. Choose a base such as TransE, ComplEx, DistMult or RotatE."
        )


class FastAdapter(FastModel):
    """Takes over a stock model's representations and interaction, and resets them. It scores as that model does."""

    def __init__(self, model: Any) -> None:
        check_has_vectors(model)
        kernel = _KERNELS.get(type(model.interaction))
        ERModel.__init__(
            self,
            triples_factory=KGInfo(model.num_entities, model.num_real_relations, model.use_inverse_triples),
            interaction=BroadcastInteraction(model.interaction) if kernel is None else kernel(),
            entity_representations=list(model.entity_representations),
            relation_representations=list(model.relation_representations),
            skip_checks=True,
            loss=model.loss,
            random_seed=model._random_seed,
        )
        self.weight_regularizers = model.weight_regularizers
        #: The name of the stock model.
        self.name = type(model).__name__


def as_fast(model: Model) -> FastModel:
    """Give an untrained model the interface of the Fast models, unless it has it."""
    return model if isinstance(model, FastModel) else FastAdapter(model)
