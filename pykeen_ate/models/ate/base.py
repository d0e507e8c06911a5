"""ATE's structural model: how it is built, and where its trained weights come from."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from pykeen.models import Model
from pykeen.regularizers import Regularizer
from pykeen.trackers import ResultTracker
from torch import Tensor

from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.errors import InputError
from pykeen_ate.models.adapter import BroadcastAdapter, as_fast, describe_model, has_kernel
from pykeen_ate.models.base_presets import USUAL_RATE, base_name, base_preset, paper_base_preset, tune_penalty
from pykeen_ate.models.fast import FastModel
from pykeen_ate.models.schedules import override, with_epochs
from pykeen_ate.models.staged import Splits, build_stage, train_stage

__all__ = ["Base", "PresetBase", "TrainedBase", "copy_weights"]

Base = FastModel | BroadcastAdapter


def copy_weights(model: Model) -> dict[str, Tensor]:
    """Give a copy of a model's state dict, on the CPU."""
    return {key: value.detach().cpu().clone() for key, value in model.state_dict().items()}


def _digest(description: Any, weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(repr(description).encode())
    for weight in weights.values():
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


class PresetBase:
    """A base that is given by name or class, and is pretrained with its preset.

    :param options: the model's options, over those of the preset
    :param paper: whether the preset is the paper's
    :param labelled: true and false validation triples, for a preset that classifies
    """

    def __init__(
        self,
        base: str | type[Model],
        options: Mapping[str, Any],
        splits: Splits,
        *,
        inverse_triples: bool,
        seed: int | None,
        epochs: int | None,
        paper: bool,
        labelled: LabelledTriples | None,
        regularizer: Regularizer | None,
    ) -> None:
        self._splits, self._seed = splits, seed
        self._factory = splits.factory(splits.training, inverse_triples=inverse_triples)
        graph = splits.factory(splits.training)
        if paper:
            config = paper_base_preset(base, graph)
        else:
            config = base_preset(base, graph, validation=splits.validation, labelled=labelled)
        config = with_epochs(override(config, {"model_kwargs": options}), epochs)
        #: The name and the options that rebuild the model, ready for its weights. That needs no initializer.
        self.name = base_name(config["model"])
        self.options = {key: value for key, value in config["model_kwargs"].items() if not callable(value)}
        has_own_vectors = any(key.endswith("initializer") and callable(value) for key, value in options.items())
        if has_own_vectors:  # a higher rate would wash them out
            config = override(config, {"optimizer_kwargs": {"lr": min(config["optimizer_kwargs"]["lr"], USUAL_RATE)}})
        if regularizer is not None:
            config = override(config, {"model_kwargs": {"regularizer": regularizer}})
        self._config = config
        self._tunes_penalty = not paper and regularizer is None and not any("regularizer" in key for key in options)
        #: The untrained model.
        self.model = as_fast(build_stage(copy.deepcopy(config), self._factory, seed))
        #: Identifies what decides the trained weights, besides the name, the options and the seed.
        self.digest = _digest(config["training_kwargs"], copy_weights(self.model) if has_own_vectors else {})

    def trained_weights(
        self, device: torch.device, resume_directory: str | None, result_tracker: ResultTracker | None
    ) -> dict[str, Tensor]:
        """Train a second model, exactly as it would be trained alone, and give its state dict."""
        config, splits = self._config, self._splits
        epochs = config["training_kwargs"]["num_epochs"]
        if epochs and self._tunes_penalty:
            config = tune_penalty(config, splits)
        model = build_stage(copy.deepcopy(config), self._factory, self._seed)
        model = (as_fast(model) if has_kernel(model) else model).to(device)
        if epochs:
            options: dict[str, Any] = {"resume_directory": resume_directory, "result_tracker": result_tracker}
            train_stage(model, config, splits, title="Training the base", **options)
        return copy_weights(model)


class TrainedBase:
    """A base that the user has trained. It is copied, and has the attributes of a :class:`PresetBase`.

    :param options: those that it was built with, where they cannot be read from it. Only a saved run needs them.
    """

    def __init__(self, base: Model, options: Mapping[str, Any], splits: Splits, *, inverse_triples: bool) -> None:
        theirs = base.num_entities, base.num_real_relations, base.use_inverse_triples
        ours = splits.num_entities, splits.num_relations, inverse_triples
        if theirs != ours:
            raise InputError(
                f"The base has (entities, relations, inverse triples) = {theirs}, but the dataset has {ours}. "
                "Train both on the same dataset."
            )
        self._weights = copy_weights(base)
        self.model = as_fast(copy.deepcopy(base).cpu())
        self.model.predict_with_sigmoid = False
        name, known_options = describe_model(base)
        self.name, self.options = base_name(name), {**options, **known_options}
        self.digest = _digest(None, self._weights)

    def trained_weights(self, *_: object) -> dict[str, Tensor]:
        """Give the state dict of the user's model."""
        return self._weights
