"""TextFusion's base: the embedding model behind the source ``structure``. It may be any PyKEEN model."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from pykeen.models import Model, model_resolver
from pykeen.nn import Embedding, Representation
from pykeen.regularizers import Regularizer
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.errors import InputError
from pykeen_ate.models.adapter import as_fast, describe_model, has_kernel
from pykeen_ate.models.base_presets import BASES, base_preset
from pykeen_ate.models.schedules import Config, with_epochs
from pykeen_ate.models.staged import Splits, build_stage

__all__ = [
    "base_config",
    "base_settings",
    "build_base",
    "copy_trained",
    "fixed_representation",
    "stored_config",
    "unit_vectors",
]

#: Beside the other sources, a base gains little from more examples or negatives than these.
_EXAMPLES, _NEGATIVES = 1_800_000, 512
_FEWEST_EPOCHS = 5


def base_config(
    name: str, options: Mapping[str, Any], splits: Splits, epochs: int | None, regularizer: Regularizer | None
) -> Config:
    """Give the ``pipeline`` section that trains a base: its preset, shortened on a large graph.

    :param options: the base's own, which take precedence over the preset's
    :param epochs: in place of the preset's
    """
    enough = _EXAMPLES / max(1, 2 * len(splits.training))
    most = max(_FEWEST_EPOCHS, round(enough))
    config = base_preset(name, splits.factory(splits.training), epochs=most, validation=splits.validation)
    config = with_epochs(config, epochs)
    loop = config["training_loop_kwargs"]
    loop["num_negatives"] = min(loop["num_negatives"], _NEGATIVES)
    config["model_kwargs"] = {**config["model_kwargs"], **options}
    if regularizer is not None:
        stock = model_resolver.lookup(config["model"].removeprefix("Fast"))
        if "regularizer" not in inspect.signature(stock).parameters:
            raise InputError(f"The base {name} takes no regularizer. Leave it out, or choose another base.")
        config["model_kwargs"] |= {"regularizer": regularizer, "regularizer_kwargs": None}
    return config


def stored_config(name: str, options: Mapping[str, Any]) -> Config:
    """Give the ``pipeline`` section that builds a stored base, whose options are all known."""
    name = f"Fast{name}" if name in BASES else name
    return {"model": name, "model_kwargs": dict(options), "loss": "SampledSoftmax", "loss_kwargs": {}}


def build_base(config: Config, splits: Splits, inverse_triples: bool, seed: int | None) -> Model:
    """Build the untrained model of a ``pipeline`` section, with fast scoring where we have it."""
    model = build_stage(copy.deepcopy(config), splits.factory(splits.training, inverse_triples=inverse_triples), seed)
    return as_fast(model) if has_kernel(model) else model


def copy_trained(
    base: Model, options: Mapping[str, Any], splits: Splits, regularizer: Regularizer | None
) -> tuple[Model, Config]:
    """Give a copy of a model that the user has trained, and the name and options that would build it again."""
    theirs, ours = (base.num_entities, base.num_real_relations), (splits.num_entities, splits.num_relations)
    if theirs != ours:
        raise InputError(
            f"The base has (entities, relations) = {theirs}, but the dataset has {ours}. "
            "Train both on the same dataset."
        )
    if regularizer is not None:
        raise InputError("The regularizer is the base's, and a trained base is not trained again. Leave it out.")
    model = copy.deepcopy(base).cpu()
    model.predict_with_sigmoid = False
    name, known_options = describe_model(base)
    return model, {"model": name, "model_kwargs": {**options, **known_options}}


def base_settings(config: Config, base: Model) -> dict[str, Any]:
    """Give those of TextFusion's options that build its base again, ready for its weights."""
    options = {key: value for key, value in config["model_kwargs"].items() if not callable(value)}
    return {
        "embedding_dim": options.get("embedding_dim"),
        "base": config["model"].removeprefix("Fast"),
        "base_kwargs": options,
        "base_inverse_triples": base.use_inverse_triples,
    }


def unit_vectors(representations: Iterable[Representation], count: int, device: torch.device) -> Tensor:
    """Put representations side by side as real vectors of length 1, shape ``(count, width)``. There may be none."""
    parts = [torch.empty(count, 0, device=device)]
    for representation in representations:
        values = representation(indices=None)[:count]
        if values.is_complex() or values.is_floating_point():
            parts.append((torch.view_as_real(values) if values.is_complex() else values).reshape(count, -1))
    vectors = torch.cat(parts, dim=1)
    return F.normalize(vectors) if vectors.numel() else vectors


def fixed_representation(vectors: Tensor) -> Representation:
    """Wrap ``(n, dim)`` vectors. PyKEEN's embedding draws random ones first, and takes these only when it is reset."""
    with torch.random.fork_rng([]):
        embedding = Embedding.from_pretrained(vectors).to(vectors.device)
    embedding.reset_parameters()
    return embedding
