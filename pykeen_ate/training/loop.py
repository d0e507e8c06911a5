"""A training loop whose step does not depend on the number of entities."""

import contextlib
import gc
import hashlib
import logging
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.stoppers import EarlyStopper
from pykeen.trackers import ResultTracker
from pykeen.training import TrainingLoop
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from torch.utils.data import DataLoader

from pykeen_ate.nn.initialization import protect_initializers
from pykeen_ate.progress import is_watched, stage
from pykeen_ate.training.batches import Corruption, SharedBatch, SharedBatches, batch_loss
from pykeen_ate.training.optimizer import mark_matrices, sparse_gradients
from pykeen_ate.training.resuming import read_snapshot, snapshot_path, write_snapshot
from pykeen_ate.training.scheduler import CosineDecayLR

__all__ = ["HasStages", "SharedNegativesTrainingLoop"]

logger = logging.getLogger(__name__)

#: Python 3.12 starts with a few hundred frozen objects. With more than this, the caller has frozen the heap.
_FROZEN_AT_START = 5000


@contextlib.contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """Spare PyKEEN's garbage collection after each epoch the whole heap, which outlasts an epoch of a small graph."""
    if gc.get_freeze_count() > _FROZEN_AT_START:  # what we froze now could not be thawed alone, and so never be freed
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _drop_fixed_options(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Leave out what ``AdamW`` sets itself. PyKEEN rebuilds an optimizer from its state, and this is no argument."""
    for group in state["param_groups"]:
        group.pop("decoupled_weight_decay", None)


@runtime_checkable
class HasStages(Protocol):
    """A model that has something to fit before the loop's first epoch, or after its last."""

    def before_training(self, *, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Fit the earlier stages, unless that is done. PyKEEN resets the model next, and they must survive it."""

    def after_training(self, *, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Fit the later stages to the weights that the loop kept, unless that is done."""


class SharedNegativesTrainingLoop(TrainingLoop[SharedBatch]):
    """Scores each batch against one shared set of negatives, and updates only the embedding rows it touched.

    It trains any PyKEEN model. Updates are sparse with ``AdagradAdam``, ``Adagrad``, ``SparseAdam`` and plain
    ``SGD``. With an early stopper, the best validated weights are kept even when the epochs run out first.
    A model with a method ``choose_triples`` is trained only on the triples that it keeps.

    Beside a checkpoint, the best weights are in a file that ends in ``.best``. To rank relations, set
    ``relation_weight``.

    :param num_negatives: the entities drawn for each batch
    :param relation_run: see :class:`~pykeen_ate.training.batches.SharedBatches`
    :param epoch_size: likewise
    :param popularity: see :class:`~pykeen_ate.training.batches.Corruption`, as for the next three
    :param resume_directory: where to keep the state between epochs, without pickle. The same training, started
        again, goes on from there.
    :param resume_seconds: the least time between two writes of that state
    """

    def __init__(
        self,
        *,
        num_negatives: int = 1024,
        relation_run: int | None = None,
        epoch_size: int | None = None,
        popularity: float = 0.0,
        relation_weight: float = 0.0,
        num_negative_relations: int = 128,
        self_negative: bool = False,
        resume_directory: str | None = None,
        resume_seconds: float = 30.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.loss_weighter is not None or self.mode is not None:
            raise ValueError("The SharedNegatives loop supports neither loss weights nor PyKEEN's inductive modes.")
        self.num_negatives, self.relation_run, self.epoch_size = num_negatives, relation_run, epoch_size
        self.corruption = Corruption(popularity, relation_weight, num_negative_relations, self_negative)
        self.resume_directory, self.resume_seconds = resume_directory, resume_seconds
        self._snapshot: Path | None = None
        self._stopper: EarlyStopper | None = None
        self._first_optimizer = str(self.optimizer)

    @property
    def optimizer(self) -> Any:
        """The optimizer. PyKEEN replaces it with a new one whenever training starts."""
        return self._optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Any) -> None:
        self._optimizer = optimizer
        mark_matrices(self.model, optimizer)
        if isinstance(optimizer, torch.optim.AdamW):
            optimizer.register_state_dict_post_hook(_drop_fixed_options)

    @property
    def checksum(self) -> str:
        """Hash the model and the optimizer as PyKEEN does, but with the first rates, which a scheduler changes."""
        return hashlib.md5(f"{self.model}{self._first_optimizer}".encode(), usedforsecurity=False).hexdigest()

    def train(self, triples_factory: CoreTriplesFactory, *args: Any, **kwargs: Any) -> list[float] | None:
        stopper = kwargs.get("stopper")
        self._stopper = stopper if isinstance(stopper, EarlyStopper) else None
        self._snapshot, self._last_write = None, time.monotonic()
        if self._stopper is not None and kwargs.get("checkpoint_name"):
            # PyKEEN's checkpoint lacks the stopper's best weights, whose file is by default new in each process.
            folder = kwargs.get("checkpoint_directory") or PYKEEN_CHECKPOINTS
            self._stopper.best_model_path = Path(folder, f"{kwargs['checkpoint_name']}.best")
            self._stopper.clean_up_checkpoint = False
        if self.resume_directory is not None:
            self._snapshot = snapshot_path(self.resume_directory, *self._describe(triples_factory, args, kwargs))
            if (state := read_snapshot(self._snapshot)) is not None:
                if self._resume(state):
                    return self.losses_per_epochs
                kwargs["continue_training"] = True
        protect_initializers(self.model)
        # PyKEEN's own bars would also be written to a log.
        bar = {"desc": "Training", "disable": not is_watched(), **(kwargs.get("tqdm_kwargs") or {})}
        kwargs |= {"use_tqdm_batch": kwargs.get("use_tqdm_batch", True) and is_watched(), "tqdm_kwargs": bar}
        quiet = warnings.catch_warnings()
        with stage(bar["desc"]), _old_objects_frozen(), sparse_gradients(self.model, self.optimizer), quiet:
            warnings.filterwarnings("ignore", "The epoch parameter in `scheduler.step")  # PyKEEN passes it
            losses = super().train(triples_factory, *args, **kwargs)
        self.model.zero_grad()
        self._keep_best_weights()
        if isinstance(self.model, HasStages):
            self.model.after_training(resume_directory=self.resume_directory, result_tracker=self.result_tracker)
        if self._snapshot is not None:
            write_snapshot(self._progress(finished=True), self._snapshot)
        return losses

    def _train(self, *args: Any, **kwargs: Any) -> list[float] | None:
        # Here, a checkpoint has been read already.
        if isinstance(self.model, HasStages):
            self.model.before_training(resume_directory=self.resume_directory, result_tracker=self.result_tracker)
        if isinstance(self.lr_scheduler, CosineDecayLR) and not kwargs.get("only_size_probing"):
            self.lr_scheduler.T_max = max(1, kwargs["num_epochs"])
        if kwargs.get("continue_training"):
            # PyKEEN refuses an optimizer without state, such as a new one or plain SGD.
            self.optimizer.state.setdefault(self.optimizer.param_groups[0]["params"][0], {})
        return super()._train(*args, **kwargs)

    def _keep_best_weights(self) -> None:
        """Do what PyKEEN does only when its stopper fires."""
        stopper = self._stopper
        if stopper is None or stopper.stopped or stopper.best_epoch is None:
            return
        if not stopper.should_evaluate(self._epoch) and stopper.should_stop(self._epoch):
            return
        if stopper.best_model_path is not None and stopper.best_model_path.is_file():
            self.model.load_state_dict(torch.load(stopper.best_model_path, weights_only=True))
            if stopper.clean_up_checkpoint:
                stopper.best_model_path.unlink()

    def _describe(
        self, factory: CoreTriplesFactory, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], list[Tensor]]:
        """List the settings and tensors that decide the outcome, so that only the same training is resumed."""
        options = {key: kwargs.get(key) for key in ("num_epochs", "batch_size", "label_smoothing")}
        loss = {key: value for key, value in vars(self.loss).items() if isinstance(value, int | float | str)}
        settings: list[Any] = [self.checksum, self.model._random_seed, self.num_negatives, self.relation_run]
        settings += [args, options, loss]
        settings.append(self.lr_scheduler and self.lr_scheduler.state_dict())
        settings += [self.epoch_size, self.corruption]
        tensors = [factory.mapped_triples, *self.model.state_dict().values()]
        if self._stopper is not None:
            settings.append(self._stopper.get_summary_dict())
            tensors.append(self._stopper.evaluation_triples_factory.mapped_triples)
        return settings, tensors

    def _progress(self, *, finished: bool) -> dict[str, Any]:
        state = {
            "finished": finished,
            "epoch": self._epoch,
            "losses": self.losses_per_epochs,
            "model": self.model.state_dict(),
            "stopper": self._stopper and dict(self._stopper.get_summary_dict()),
        }
        if finished:
            return state
        best_path = self._stopper and self._stopper.best_model_path
        return {
            **state,
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.lr_scheduler and self.lr_scheduler.state_dict(),
            "random": torch.get_rng_state(),
            "best": torch.load(best_path, weights_only=True) if best_path and best_path.is_file() else None,
        }

    def _resume(self, state: dict[str, Any]) -> bool:
        """Take up a stored state, and say whether its training had finished."""
        logger.info("Resuming after epoch %d from %s", state["epoch"], self._snapshot)
        self._epoch, self.losses_per_epochs = state["epoch"], state["losses"]
        self.model.load_state_dict(state["model"])
        if self._stopper is not None:
            self._stopper._write_from_summary_dict(**state["stopper"])
        if state["finished"]:
            return True
        self.optimizer.load_state_dict(state["optimizer"])
        if self.lr_scheduler is not None:
            self.lr_scheduler.load_state_dict(state["scheduler"])
        if self._stopper is not None and self._stopper.best_model_path and state["best"] is not None:
            torch.save(state["best"], self._stopper.best_model_path)
        torch.set_rng_state(state["random"])
        return False

    def _train_epoch(self, *args: Any, **kwargs: Any) -> float:
        # Before an epoch, the stopper and the scheduler have seen the last one.
        if self._snapshot and self._epoch and time.monotonic() - self._last_write >= self.resume_seconds:
            write_snapshot(self._progress(finished=False), self._snapshot)
            self._last_write = time.monotonic()
        return super()._train_epoch(*args, **kwargs)

    def _create_training_data_loader(
        self, triples_factory: CoreTriplesFactory, *, sampler: str | None, batch_size: int, drop_last: bool, **_: Any
    ) -> DataLoader[SharedBatch]:
        if sampler is not None:
            raise ValueError(f"The SharedNegatives loop does not support sampler={sampler!r}.")
        batches = SharedBatches(
            triples_factory,
            batch_size=batch_size,
            num_negatives=self.num_negatives,
            relation_run=self.relation_run,
            epoch_size=self.epoch_size,
            drop_last=drop_last,
            corruption=self.corruption,
            choose=getattr(self.model, "choose_triples", None),
        )
        # A batch is a slice and one random draw: workers or pinned memory would only add to that.
        return DataLoader(batches, batch_size=None)

    @staticmethod
    def _get_batch_size(batch: SharedBatch) -> int:
        return len(batch.positives)

    def _process_batch(
        self, batch: SharedBatch, start: int, stop: int, label_smoothing: float = 0.0, slice_size: int | None = None
    ) -> Tensor:
        return batch_loss(self.model, batch._replace(positives=batch.positives[start:stop]), label_smoothing)

    def _slice_size_search(self, **_: Any) -> int:
        raise MemoryError("One triple and its negatives do not fit in memory. Lower num_negatives.")
