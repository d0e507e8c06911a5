"""Models with several training stages, inside PyKEEN's one call to ``train``."""

import contextlib
import dataclasses
import logging
from abc import abstractmethod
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
from pykeen.typing import LABEL_TAIL, InductiveMode
from torch import Tensor

from pykeen_ate.datasets import TextContext
from pykeen_ate.evaluation import DetailedRankEvaluator
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.graph.splits import hold_out, unique_rows
from pykeen_ate.graph.twins import EXACT_SHARE, Twins, find_twins
from pykeen_ate.models.scoring import QueryScoring
from pykeen_ate.nn.initialization import protect_initializers
from pykeen_ate.training.optimizer import constrain_touched_rows
from pykeen_ate.training.tracker import StageTracker

__all__ = ["Splits", "StagedModel", "build_stage", "train_stage"]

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
    """List the twins that a model's own hold-out keeps together: the declared ones, and those that are rarely missing.

    Where training triples often lack their twin, as after PyKEEN's splitter, the missing triples are such twins. The
    validation triples must then be like them, or the model learns to ignore its best evidence.
    """
    ids = context.relations.positions
    declared = [Twins(ids[a], ids[b]) for a, b in context.schema.inverses if a in ids and b in ids]
    return declared + [twins for twins in find_twins(triples) if min(twins.shares) >= EXACT_SHARE]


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


class StagedModel(QueryScoring):
    """A model with a stage before the caller's training loop, and one after it.

    *Pretraining* runs once, at the first scoring, when the model is on its device. Its result is put back after each
    of PyKEEN's resets. *Calibration* runs at the first scoring in evaluation mode after the weights changed.
    """

    is_pretrained: Tensor
    is_calibrated: Tensor

    def _set_up_stages(self, splits: Splits, resume_directory: str | None) -> None:
        self.splits, self.resume_directory = splits, resume_directory
        self._held_out = Edges(splits.validation) if splits.is_own else None
        self._pretrained_state: dict[str, Tensor] | None = None
        # Buffers, so that a checkpoint or a saved run brings them along with the weights.
        self.register_buffer("is_pretrained", torch.tensor(False))
        self.register_buffer("is_calibrated", torch.tensor(False))

    @abstractmethod
    def _pretrain(self) -> dict[str, Tensor]:
        """Train the earlier stages, and give their entries of the state dict."""

    @abstractmethod
    def _calibrate(self) -> None:
        """Fit what must be fitted on the validation triples."""

    def _reset_parameters_(self) -> None:
        self.zero_grad()
        super()._reset_parameters_()  # type: ignore[safe-super]
        if hasattr(self, "is_pretrained"):  # the constructor resets before the stages are set up
            self.is_pretrained.fill_(False)

    def post_parameter_update(self) -> None:
        constrain_touched_rows(self)
        if hasattr(self, "is_calibrated"):
            self.is_calibrated.fill_(False)

    @contextlib.contextmanager
    def _stage(self) -> Iterator[None]:
        """Allow gradients even within an evaluation, and leave the caller's random stream as it was."""
        devices = [self.device] if self.device.type == "cuda" else []
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices):
            torch.manual_seed(self._random_seed or 0)
            yield

    def fit(self) -> None:
        """Run the stages that are due, and go into evaluation mode.

        PyKEEN's loops have no hook before or after training, so the scoring methods call the stages too.
        """
        self.eval()._before_scoring()

    def _before_scoring(self, mode: InductiveMode | None = None) -> None:
        super()._before_scoring(mode)
        if not self.is_pretrained:
            with self._stage():
                if self._pretrained_state is None:
                    state = self._pretrain()
                    self._pretrained_state = {key: value.detach().cpu().clone() for key, value in state.items()}
                self.load_state_dict(self._pretrained_state, strict=False)
            self.is_pretrained.fill_(True)
            self.is_calibrated.fill_(False)
        if not self.training and not self.is_calibrated:
            with self._stage(), torch.no_grad():
                self._calibrate()
            self.is_calibrated.fill_(True)

    def _is_held_out(self, triples: Tensor) -> Tensor:
        """Mark the model's own validation triples, which the caller's loop still offers as training triples."""
        if self._held_out is None:
            return torch.zeros_like(triples[:, 0], dtype=torch.bool)
        relations = Directed.of_query(triples[:, 1], LABEL_TAIL, inverse_triples=self.use_inverse_triples)
        return self._held_out.contains(triples[:, 0], relations, triples[:, 2])

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        scores = super().score_hrt(hrt_batch, mode=mode)
        if self.training and self._held_out is not None:
            return torch.where(self._is_held_out(hrt_batch).unsqueeze(1), scores.detach(), scores)
        return scores
