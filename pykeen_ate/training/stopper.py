"""Early stopping that stays cheap on a large validation split."""

import dataclasses

import torch
from pykeen.stoppers import EarlyStopper

__all__ = ["SampledEarlyStopper", "sample_rows"]


def sample_rows(rows: torch.Tensor, limit: int) -> torch.Tensor:
    """Take up to ``limit`` rows, the same ones each time, without touching the global random state."""
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:limit].sort().values]


@dataclasses.dataclass
class SampledEarlyStopper(EarlyStopper):
    """PyKEEN's early stopper on a fixed sample of the validation triples."""

    #: The size of the sample.
    max_triples: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        factory = self.evaluation_triples_factory
        self.evaluation_triples_factory = factory.clone_and_exchange_triples(
            sample_rows(factory.mapped_triples, self.max_triples)
        )
