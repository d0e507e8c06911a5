"""TextFusion's structural model: any PyKEEN model, by name or trained."""

import copy
import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from pykeen.models import Model, model_resolver
from pykeen.nn import Representation
from pykeen.regularizers import Regularizer
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.errors import InputError
from pykeen_ate.models.adapter import as_fast, describe_model, has_kernel
from pykeen_ate.models.presets import base_preset
from pykeen_ate.models.staged import Splits, build_stage, train_stage

__all__ = ["DEFAULT_BASE", "BaseRecipe", "unit_vectors"]

logger = logging.getLogger(__name__)

DEFAULT_BASE = "ComplEx"
#: Beside the other sources, a base gains little from more examples than the larger of these two numbers.
_EXAMPLES, _EXAMPLES_PER_ENTITY, _FEWEST_EPOCHS = 2_700_000, 200, 5


class BaseRecipe:
    """Builds and trains the base that TextFusion's options describe."""

    def __init__(
        self,
        base: str | Model,
        options: Mapping[str, Any],
        splits: Splits,
        *,
        epochs: int | None,
        regularizer: Regularizer | None,
        inverse_triples: bool,
    ) -> None:
        self.splits, self.is_trained = splits, isinstance(base, Model)
        if isinstance(base, Model):
            _check_trained(base, splits, regularizer)
            self._trained, inverse_triples = copy.deepcopy(base).cpu(), base.use_inverse_triples
            self._trained.predict_with_sigmoid = False
            name, known_options = describe_model(base)
            options = {**options, **known_options}
        else:
            enough = max(_EXAMPLES, _EXAMPLES_PER_ENTITY * splits.num_entities) / max(1, 2 * len(splits.training))
            most = max(_FEWEST_EPOCHS, round(enough))
            epochs = most if epochs is None else min(epochs, most)
            self.config = base_preset(
                base, splits.factory(splits.training), epochs=epochs, validation=splits.validation
            )
            name = self.config["model"]
            self.config["model_kwargs"] = options = {**self.config["model_kwargs"], **options}
            if regularizer is not None:
                if "regularizer" not in inspect.signature(model_resolver.lookup(name.removeprefix("Fast"))).parameters:
                    raise InputError(f"The base {base} takes no regularizer. Leave it out, or choose another base.")
                self.config["model_kwargs"] = {**options, "regularizer": regularizer, "regularizer_kwargs": None}
        self.inverse_triples = inverse_triples
        #: TextFusion's options that rebuild the base, ready for its weights. That needs no initializer.
        self.settings: dict[str, Any] = {
            "base": name.removeprefix("Fast"),
            "base_kwargs": {key: value for key, value in options.items() if not callable(value)},
            "base_inverse_triples": inverse_triples,
        }

    def build(self, seed: int | None) -> Model:
        """Give a new base on the CPU: untrained, or the copy of the trained one."""
        if self.is_trained:
            return self._trained
        factory = self.splits.factory(self.splits.training, inverse_triples=self.inverse_triples)
        model = build_stage(copy.deepcopy(self.config), factory, seed)
        return as_fast(model) if has_kernel(model) else model

    def train(self, seed: int | None, device: torch.device, resume_directory: str | None) -> Model:
        """Give a trained base."""
        model = self.build(seed).to(device)
        if not self.is_trained:
            title = "Training the embeddings"
            train_stage(model, self.config, self.splits, title=title, resume_directory=resume_directory)
        return model


def _check_trained(base: Model, splits: Splits, regularizer: Regularizer | None) -> None:
    theirs, ours = (base.num_entities, base.num_real_relations), (splits.num_entities, splits.num_relations)
    if theirs != ours:
        raise InputError(
            f"The base has (entities, relations) = {theirs}, but the dataset has {ours}. "
            "Train both on the same dataset."
        )
    if regularizer is not None:
        raise InputError("The regularizer is the base's, and a trained base is not trained again. Leave it out.")
    if splits.is_own:
        logger.warning(
            "The gates are fitted on triples that the trained base has seen, and will trust it too much. Wrap the "
            "dataset in TextDataset.from_dataset, which gives the model its validation triples."
        )


def unit_vectors(representations: Iterable[Representation], count: int, device: torch.device) -> Tensor:
    """Put representations side by side as real vectors of length 1, shape ``(count, width)``. There may be none."""
    parts = [torch.empty(count, 0, device=device)]
    for representation in representations:
        values = representation(indices=None)[:count]
        if values.is_complex() or values.is_floating_point():
            parts.append((torch.view_as_real(values) if values.is_complex() else values).reshape(count, -1))
    vectors = torch.cat(parts, dim=1)
    return F.normalize(vectors) if vectors.numel() else vectors
