"""Training one stage of a model, such as its base, inside PyKEEN's one call to ``train``."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from pykeen.losses import loss_resolver
from pykeen.models import Model, model_resolver
from pykeen.stoppers import stopper_resolver
from pykeen.trackers import ResultTracker
from pykeen.training import training_loop_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.datasets import TextContext
from pykeen_ate.evaluation import DetailedRankEvaluator
from pykeen_ate.graph.splits import hold_out, unique_rows
from pykeen_ate.graph.twins import EXACT_SHARE, Twins, find_twins
from pykeen_ate.nn.initialization import protect_initializers
from pykeen_ate.training.tracker import StageTracker

__all__ = ["Splits", "build_stage", "own_randomness", "train_stage"]

logger = logging.getLogger(__name__)

HELD_OUT_SHARE, MAX_HELD_OUT = 0.05, 5000


@dataclasses.dataclass(frozen=True)
class Splits:
    """The triples that a model learns from, and those on which it chooses its settings. Both have shape ``(n, 3)``."""

    training: Tensor
    validation: Tensor
    num_entities: int
    num_relations: int
    #: Whether the validation triples were taken out of the training factory, for want of others.
    is_own: bool

    @classmethod
    def make(cls, factory: CoreTriplesFactory, context: TextContext) -> "Splits":
        """Use the context's validation triples, or else hold out a fixed twentieth of the training triples."""
        sizes = factory.num_entities, factory.real_num_relations
        if context.validation is not None and len(context.validation):
            return cls(factory.mapped_triples, context.validation, *sizes, is_own=False)
        triples = unique_rows(factory.mapped_triples.cpu().numpy())
        share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(triples))
        parts = hold_out(triples, [share], seed=0, twins=_complete_twins(triples, context))
        logger.info("The training factory carries no validation triples, so %d of its own are held out.", len(parts[1]))
        return cls(torch.from_numpy(parts[0]), torch.from_numpy(parts[1]), *sizes, is_own=True)

    def factory(self, triples: Tensor, *, inverse_triples: bool = False) -> CoreTriplesFactory:
        """Wrap one of the splits."""
        return CoreTriplesFactory(triples, self.num_entities, self.num_relations, inverse_triples)


def _complete_twins(triples: np.ndarray, context: TextContext) -> list[Twins]:
    """List the inverse relations (twins) whose triples are held out together: declared or nearly complete ones.

    If many training triples lack their inverse, as after PyKEEN's splitter, then such inverses are among the links to
    predict. The validation triples must include them too, so those relations are left out of the list.
    """
    ids = context.relations.positions
    declared = [Twins(ids[a], ids[b]) for a, b in context.schema.inverses if a in ids and b in ids]
    return declared + [twins for twins in find_twins(triples) if min(twins.shares) >= EXACT_SHARE]


@contextlib.contextmanager
def own_randomness(model: Model) -> Iterator[None]:
    """Draw from a model's seed and not from the caller's stream, and allow gradients even within an evaluation."""
    devices = [model.device] if model.device.type == "cuda" else []
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices):
        torch.manual_seed(model._random_seed or 0)
        yield


def build_stage(config: Mapping[str, Any], factory: CoreTriplesFactory, seed: int | None) -> Any:
    """Build the model of a preset's ``pipeline`` section."""
    loss = loss_resolver.make(config["loss"], config["loss_kwargs"])
    model = model_resolver.make(
        config["model"], config["model_kwargs"], triples_factory=factory, loss=loss, random_seed=seed
    )
    protect_initializers(model)
    return model


def train_stage(
    model: Model,
    config: Mapping[str, Any],
    splits: Splits,
    *,
    title: str,
    resume_directory: str | None,
    result_tracker: ResultTracker | None = None,
    name: str = "base",
) -> None:
    """Train a model as a preset's ``pipeline`` section says, without the pipeline's final evaluation.

    :param title: what the progress bar and the log call this stage
    :param result_tracker: the user's tracker. It gets the settings, losses and validation metrics under ``name``.
    """
    tracker = StageTracker(result_tracker, name)
    tracker.log_params(config)
    training = splits.factory(splits.training, inverse_triples=model.use_inverse_triples)
    optimization = {key: value for key, value in config.items() if key.startswith(("optimizer", "lr_scheduler"))}
    loop = training_loop_resolver.make(
        config["training_loop"],
        {**config["training_loop_kwargs"], "resume_directory": resume_directory},
        model=model,
        triples_factory=training,
        result_tracker=tracker,
        **optimization,
    )
    stopper = stopper_resolver.make(
        config.get("stopper"),
        config.get("stopper_kwargs"),
        model=model,
        evaluator=DetailedRankEvaluator(),
        training_triples_factory=training,
        evaluation_triples_factory=splits.factory(splits.validation),
        result_tracker=tracker,
    )
    loop.train(training, stopper=stopper, tqdm_kwargs={"desc": title}, **config["training_kwargs"])
