"""Early stopping that stays cheap on a large validation split."""

import dataclasses
from typing import Any

import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.stoppers import EarlyStopper

from pykeen_ate.graph.splits import sample_rows

__all__ = ["LossEarlyStopper", "SampledEarlyStopper"]


@dataclasses.dataclass
class SampledEarlyStopper(EarlyStopper):
    """PyKEEN's early stopper on a fixed sample of the validation triples."""

    #: The size of the sample.
    max_triples: int = 1000
    #: Later weights replace the best ones unless their result is worse by more than this share.
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        factory = self.evaluation_triples_factory
        sample = sample_rows(factory.mapped_triples, self.max_triples)
        self.evaluation_triples_factory = factory.clone_and_exchange_triples(sample)
        if isinstance(self.evaluator, RankBasedEvaluator) and len(sample) < factory.num_triples:
            # PyKEEN filters ranks by this factory. The validation triples outside the sample are no wrong answers.
            known = torch.cat([self.training_triples_factory.mapped_triples, factory.mapped_triples])
            self.training_triples_factory = self.training_triples_factory.clone_and_exchange_triples(known)

    def should_stop(self, epoch: int) -> bool:
        """Evaluate as PyKEEN does, against a best result that is worsened by the tolerance."""
        best = self.best_metric
        self._stopper.best_metric = best * (1 - self.tolerance if self.larger_is_better else 1 + self.tolerance)
        stops = super().should_stop(epoch)
        if self.best_epoch != epoch:
            self._stopper.best_metric = best
        return stops


@dataclasses.dataclass
class _Loss:
    """Stands in for an evaluator and its results, as far as a stopper uses them."""

    value: float = 0.0
    batch_size: None = None
    slice_size: None = None

    def evaluate(self, model: Any, **_: Any) -> "_Loss":
        return _Loss(model.validation_loss())

    def get_metric(self, name: str) -> float:
        return self.value

    def to_flat_dict(self) -> dict[str, float]:
        return {"loss": self.value}


@dataclasses.dataclass
class LossEarlyStopper(EarlyStopper):
    """PyKEEN's early stopper on a model's own ``validation_loss()``, such as ATE's. That is far cheaper than ranks."""

    frequency: int = 1
    metric: str = "loss"
    larger_is_better: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.evaluator = _Loss()  # type: ignore[assignment]
        # The model has its own validation triples, even where the dataset has none.
        self.evaluation_triples_factory = self.evaluation_triples_factory or self.training_triples_factory
