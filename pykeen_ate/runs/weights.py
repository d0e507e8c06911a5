"""A model as a registered name, plain settings and tensors."""

import contextlib
import dataclasses
import inspect
import json
import random
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pykeen.losses import Loss
from pykeen.models import Model, model_resolver
from pykeen.regularizers import Regularizer
from pykeen.triples import TriplesFactory
from safetensors.torch import load_file, save_file
from torch import Tensor

from pykeen_ate.errors import InputError
from pykeen_ate.graph.edges import Edges
from pykeen_ate.models import ATE
from pykeen_ate.models.protocols import HasResources
from pykeen_ate.runs import old_ate
from pykeen_ate.runs.folder import read_json, write_json
from pykeen_ate.runs.graph import RunGraph
from pykeen_ate.runs.migrations import held_out_in_format_1, migrate_settings, migrate_weights
from pykeen_ate.text_fusion import TextFusion

__all__ = ["load_model", "save_model"]

SETTINGS, WEIGHTS, RESOURCES = "model.json", "weights.safetensors", "resources"
#: The validation triples that a model took out of its training triples, if it was given none.
HELD_OUT = "held_out.safetensors"

#: Options that change no score once the weights are loaded.
_FOR_TRAINING = re.compile("loss|regularizer|initializer|constrainer|random_seed")
#: Options through which a model, or a part of one, opens a file or an address.
_OPENS_FILES = re.compile(
    "text|corpus|resource|vector|filter|factory|representation|tokenizer|loader|path|file|dir|folder|cache|url"
)
_PLAIN_NAME = re.compile(r"[\w,-]*")
#: The encoder's name, and two settings that are never opened: the words before each text, and the filter's name.
_FREE_TEXT = {("encoder_kwargs", "name"), ("encoder_kwargs", "prefix"), ("relation_filter",)}


def save_model(model: Model, folder: Path, *, options: Mapping[str, Any], saw_validation: bool) -> None:
    """Write a model into an existing folder.

    :param options: what the model was built with, unless it keeps its own settings
    :param saw_validation: whether its training factory carried validation triples
    """
    name = type(model).__name__
    if _look_up(name) is not type(model):
        raise InputError(
            f"A run is rebuilt from registered names, and the class {name} is not registered. Give it a name of its "
            "own and call pykeen.models.model_resolver.register, or use PyKEEN's save_to_directory."
        )
    if isinstance(model, HasResources):
        settings = _plain(model.settings)
        (folder / RESOURCES).mkdir()
        model.save_resources(folder / RESOURCES)
    else:
        settings = _plain({key: value for key, value in options.items() if not _FOR_TRAINING.search(key)})
    description = {
        "name": name,
        "settings": settings | ({"predict_with_sigmoid": True} if model.predict_with_sigmoid else {}),
        "random_seed": getattr(model, "_random_seed", None),
        "inverse_triples": model.use_inverse_triples,
        "saw_validation": saw_validation,
    }
    if isinstance(model, ATE) and model.splits.is_own:
        description["holds_out"] = True
        save_file({"triples": model.splits.validation.contiguous()}, folder / HELD_OUT)
    write_json(folder / SETTINGS, description)
    save_file(_unshared(_weights(model)), folder / WEIGHTS)


def _unshared(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copy the tensors that share memory with an earlier one, which safetensors refuses."""
    tensors, storages = {}, set()
    for key, weight in weights.items():
        tensor = weight.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        tensors[key] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    return tensors


def load_model(folder: Path, graph: RunGraph, version: int) -> Model:
    """Rebuild what :func:`save_model` wrote, on the CPU and in evaluation mode.

    :param version: the format in which the run was written
    """
    description = read_json(folder / SETTINGS)
    cls = _look_up(description["name"])
    settings = migrate_settings(description["name"], dict(description["settings"]), version)
    if cls is None:
        raise InputError(f"The run's model {description['name']!r} is not registered. Import its package first.")
    if version < 3 and issubclass(cls, ATE):
        is_labelled = "validation" in graph.labelled
        settings = old_ate.migrate_ate_settings(settings, folder / RESOURCES, is_labelled=is_labelled)
    _check_settings(settings)
    if hasattr(cls, "save_resources"):
        settings["resources"] = folder / RESOURCES
        if "word_vectors" in inspect.signature(cls).parameters:
            settings["word_vectors"] = None  # the default would train them, and write them to the cache
    settings["random_seed"] = description["random_seed"] or 0
    held_out = load_file(folder / HELD_OUT)["triples"].clone() if description.get("holds_out") else None
    saw_validation = description["saw_validation"] and "validation" in graph.splits
    if version == 1 and not saw_validation and issubclass(cls, ATE | TextFusion):
        held_out = held_out_in_format_1(graph.splits["training"])
    settings["triples_factory"] = _factory(graph, held_out, description["inverse_triples"], saw_validation)
    with _keep_random_state():
        model = cls(**settings)
    weights = migrate_weights(model, load_file(folder / WEIGHTS), version)
    if different := sorted(weights.keys() ^ _weights(model).keys()):
        raise ValueError(f"the weights do not fit the model, for instance in {different[0]}")
    model.load_state_dict(weights, strict=False)
    # It would train itself at the first question.
    if not (getattr(model, "is_pretrained", True) and getattr(model, "is_fitted", True)):
        raise ValueError("the model is not trained")
    return model.eval()


def _factory(graph: RunGraph, held_out: Tensor | None, inverse_triples: bool, saw_validation: bool) -> TriplesFactory:
    """Give the triples as the model saw them, so that it does not hold out others than it did in training."""
    if held_out is not None:
        training = graph.splits["training"].unique(dim=0)
        splits = {"training": training[~Edges(held_out).has_triples(training)], "validation": held_out}
        graph, saw_validation = dataclasses.replace(graph, splits=splits, labelled={}), True
    return graph.factory(inverse_triples=inverse_triples, with_validation=saw_validation)


def _look_up(name: str) -> type[Model] | None:
    return model_resolver.lookup_dict.get(model_resolver.normalize(name))


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the JSON values. The others are mostly defaults, and saving checks that no score depends on them."""
    kept = {}
    for key, value in options.items():
        with contextlib.suppress(TypeError, ValueError):
            kept[key] = json.loads(json.dumps(_plain(value) if isinstance(value, Mapping) else value, default=_number))
    return kept


def _number(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(value)
    return value.item()


def _check_settings(value: Any, keys: tuple[str, ...] = ()) -> None:
    """Allow numbers and plain names, so that a run from a stranger can name no file but its encoder."""
    if isinstance(value, dict):
        for key, item in value.items():
            _check_settings(item, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            _check_settings(item, keys)
    elif isinstance(value, str) and keys not in _FREE_TEXT:
        name = ".".join(keys)
        if _OPENS_FILES.search(name) or not _PLAIN_NAME.fullmatch(value):
            raise InputError(f"A run may not have the setting {name!r} = {value!r:.60}, which could open a file.")


def _weights(model: Model) -> dict[str, Tensor]:
    """Give the state dict without the loss and the regularizers, which are not rebuilt."""
    modules = model.named_modules(remove_duplicate=False)
    unused = tuple(f"{name}." for name, module in modules if isinstance(module, Loss | Regularizer))
    return {key: value for key, value in model.state_dict().items() if not key.startswith(unused)}


@contextlib.contextmanager
def _keep_random_state() -> Iterator[None]:
    """Undo the seeding of all global generators, which PyKEEN's models do when they are built."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
