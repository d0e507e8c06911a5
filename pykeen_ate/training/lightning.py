"""Training with shared negatives under Lightning, on any number of devices. It needs the ``lightning`` extra."""

from typing import Any

import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from torch.utils.data import DataLoader

from pykeen_ate.errors import require_extra
from pykeen_ate.training.batches import SharedBatch, SharedBatches, batch_loss
from pykeen_ate.training.loop import HasStages
from pykeen_ate.training.optimizer import mark_matrices, sparse_tables

require_extra("pytorch_lightning", extra="lightning")

from pykeen.contrib.lightning import LitModule, lit_module_resolver  # noqa: E402

__all__ = ["SharedNegativesLitModule"]


class SharedNegativesLitModule(LitModule):
    """:class:`~pykeen_ate.training.SharedNegativesTrainingLoop` as a Lightning module.

    Each process trains on its own share of the triples, with its own negatives.

    Fit it with ``Trainer(devices=2, strategy="ddp")``. ATE and AATE need ``"ddp_find_unused_parameters_true"``, since a
    batch may have no mention. The first process pretrains their base, and the others wait for it up to the strategy's
    ``timeout``, which is 30 minutes by default.

    :param num_negatives: the entities drawn for each batch
    :param kwargs: as for :class:`pykeen.contrib.lightning.LitModule`
    """

    def __init__(self, *, num_negatives: int = 1024, relation_run: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_negatives, self.relation_run = num_negatives, relation_run

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = super().configure_optimizers()
        mark_matrices(self.model, optimizer)
        return optimizer

    def setup(self, stage: str) -> None:
        # Lightning reads `sparse` when it wraps the model, before it asks for the optimizer.
        self._tables = sparse_tables(self.model, self.configure_optimizers())
        is_nccl = self.trainer.world_size > 1 and torch.distributed.get_backend() == "nccl"
        for table in self._tables:
            table.sparse = not is_nccl  # NCCL sums dense gradients only

    def on_fit_start(self) -> None:
        if isinstance(self.model, HasStages):
            self.model.before_training(resume_directory=None, result_tracker=None)

    def on_train_end(self) -> None:
        if isinstance(self.model, HasStages):
            self.model.after_training(resume_directory=None, result_tracker=None)

    def teardown(self, stage: str) -> None:
        for table in self._tables:
            table.sparse = False

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for table in self._tables:
            if table.weight.grad is not None and not table.weight.grad.is_sparse:
                table.weight.grad = table.weight.grad.to_sparse(1)

    def on_before_zero_grad(self, optimizer: torch.optim.Optimizer) -> None:
        """Do nothing. PyKEEN constrains here, between the forward and the backward pass, and misses the last step."""

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.model.post_parameter_update()

    def _step(self, batch: SharedBatch, prefix: str) -> Tensor:
        loss = batch_loss(self.model, batch, self.label_smoothing)
        self.log(f"{prefix}_loss", loss, batch_size=len(batch.positives), sync_dist=prefix != "train")
        return loss

    def _dataloader(self, triples_factory: CoreTriplesFactory, shuffle: bool = False) -> DataLoader[SharedBatch]:
        # A validation factory has no inverse triples of its own, but the model expects their relation ids.
        factory = self.dataset.training.clone_and_exchange_triples(triples_factory.mapped_triples)
        batches = SharedBatches(
            factory,
            batch_size=self.batch_size,
            num_negatives=self.num_negatives,
            relation_run=self.relation_run,
            rank=self.trainer.global_rank,
            processes=self.trainer.world_size,
        )
        return DataLoader(batches, batch_size=None)


lit_module_resolver.register(SharedNegativesLitModule)
