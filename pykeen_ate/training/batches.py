"""Batches of triples with shared negatives, and their loss."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from pykeen.losses import Loss, NSSALoss
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, Target
from torch import Tensor

from pykeen_ate.graph.directions import Directed
from pykeen_ate.training.loss import SampledSoftmaxLoss
from pykeen_ate.training.sampler import Draw, PopularitySampler, SharedNegativeSampler

__all__ = [
    "Corruption",
    "HasBatchLoss",
    "SharedBatch",
    "SharedBatches",
    "batch_loss",
    "corrupted_sides",
    "ranking_loss",
    "shared_loss",
    "takes_shared_scores",
    "training_triples",
]


def training_triples(factory: CoreTriplesFactory) -> Tensor:
    """Give a factory's triples with the relation ids that a model's ``score_*`` methods take."""
    return Directed.both_ways(factory.mapped_triples) if factory.create_inverse_triples else factory.mapped_triples


class SharedBatch(NamedTuple):
    """True triples, shape ``(batch, 3)``, and the entities that corrupt each of them, shape ``(negatives,)``."""

    positives: Tensor
    negatives: Tensor
    #: The logarithm of how many entities each negative stands for, unless they were drawn uniformly.
    log_weights: Tensor | None = None
    #: The relations that corrupt each triple, and the weight of that loss.
    relations: Draw | None = None
    relation_weight: float = 0.0
    #: Whether each query's known entity is one of its negatives.
    self_negative: bool = False

    def to(self, device: torch.device) -> "SharedBatch":
        """Move the tensors."""
        relations = self.relations and Draw(*(x.to(device) for x in self.relations))
        moved = {name: x.to(device) for name, x in self._asdict().items() if isinstance(x, Tensor)}
        return self._replace(relations=relations, **moved)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Corruption:
    """Which negatives a batch has, beyond uniformly drawn entities. The fields are options of the loop.

    :param popularity: above 0, an entity is drawn in proportion to its number of triples to this power
    :param relation_weight: above 0, the relation is corrupted too, and that loss has this weight (Chen et al. 2021)
    :param num_negative_relations: the relations drawn for each batch
    :param self_negative: whether each query's known entity is a negative. Under a symmetric relation it is the
        strongest wrong answer, and a draw seldom has it.
    """

    popularity: float = 0.0
    relation_weight: float = 0.0
    num_negative_relations: int = 128
    self_negative: bool = False


class SharedBatches(torch.utils.data.IterableDataset[SharedBatch]):
    """One shuffled pass over the training triples.

    :param relation_run: if given, triples come in runs of this many with one relation, which share its projection
    :param epoch_size: if given, a pass is a new random sample of at most so many triples
    :param corruption: further negatives
    :param choose: keeps those of ``(n, 3)`` triples that are to be trained on; negatives still come from all
    :param rank: with several ``processes`` that average their gradients, the one whose share of the triples this is
    """

    def __init__(
        self,
        factory: CoreTriplesFactory,
        *,
        batch_size: int,
        num_negatives: int,
        relation_run: int | None = None,
        epoch_size: int | None = None,
        drop_last: bool = False,
        corruption: Corruption | None = None,
        choose: Callable[[Tensor], Tensor] | None = None,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        triples = training_triples(factory)
        self.sampler = SharedNegativeSampler(mapped_triples=triples, num_negs_per_pos=num_negatives)
        self.corruption = corruption = corruption or Corruption()
        self.entities, self.relations = None, None
        if corruption.popularity:
            self.entities = PopularitySampler(triples[:, ::2], num_negatives, corruption.popularity)
        if corruption.relation_weight:
            self.relations = PopularitySampler(triples[:, 1], corruption.num_negative_relations, corruption.popularity)
        if choose is not None:
            triples = choose(triples)
        self.rank = rank
        # All processes must take the same number of steps, so the last share is filled up from the start.
        positions = torch.arange(math.ceil(len(triples) / processes)) * processes + self.rank
        self.triples = triples[positions % len(triples)]
        self.size = min(len(self.triples), math.ceil((epoch_size or len(triples)) / processes))
        self.batch_size, self.relation_run, self.drop_last = batch_size, relation_run, drop_last

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(self.size / self.batch_size)

    def __iter__(self) -> Iterator[SharedBatch]:
        triples = self.triples[torch.randperm(len(self.triples))[: self.size]]
        if self.relation_run:
            runs = triples[triples[:, 1].argsort(stable=True)].split(self.relation_run)
            triples = torch.cat([runs[position] for position in torch.randperm(len(runs))])
        for positives in triples.split(self.batch_size)[: len(self)]:
            # Processes share a seed. Each takes its own draw from the common stream.
            draws = [self._corrupt(positives) for _ in range(self.rank + 1)]
            yield draws[-1]

    def _corrupt(self, positives: Tensor) -> SharedBatch:
        negatives, log_weights = (self.sampler.draw(), None) if self.entities is None else self.entities.draw()
        relations, options = None if self.relations is None else self.relations.draw(), self.corruption
        return SharedBatch(positives, negatives, log_weights, relations, options.relation_weight, options.self_negative)


@runtime_checkable
class HasBatchLoss(Protocol):
    """A model with its own way from a batch to a loss: a faster one, or one with further negatives."""

    def batch_loss(self, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
        """Compute the loss without the regularization term."""


def corrupted_sides(model: Model) -> tuple[Target, ...]:
    """Say which sides training corrupts. With inverse triples, a head is the tail of the inverse."""
    return (LABEL_TAIL,) if model.use_inverse_triples else (LABEL_TAIL, LABEL_HEAD)


def ranking_loss(
    loss: Loss, positive: Tensor, negative: Tensor, ignore: Tensor, *, num_entities: int, label_smoothing: float = 0.0
) -> Tensor:
    """Apply a PyKEEN loss to scores of shape ``(batch, 1)`` and ``(batch, negatives)``.

    :param ignore: shape ``(batch, negatives)``, ``True`` where a negative is no negative, such as the answer itself
    """
    if isinstance(loss, SampledSoftmaxLoss) and not label_smoothing:
        negative, keep = negative.index_put((ignore,), negative.new_tensor(-math.inf)), None
    elif isinstance(loss, NSSALoss) and not loss.inverse_softmax_temperature:
        # PyKEEN would multiply a filtered score, minus infinity, by this zero.
        negative, keep = negative.masked_fill(ignore, torch.finfo(negative.dtype).min), None
    else:
        negative, keep = negative[~ignore], ~ignore
        if not len(negative):
            return positive.sum() * 0
    return loss.process_slcwa_scores(
        positive, negative, label_smoothing=label_smoothing, batch_filter=keep, num_entities=num_entities
    )


def takes_shared_scores(loss: Loss, label_smoothing: float) -> bool:
    """Say whether a loss has the fast path, which takes the negatives' scores in any precision."""
    return isinstance(loss, SampledSoftmaxLoss) and not label_smoothing


def _cells(wanted: Tensor, drawn: Tensor) -> tuple[Tensor, Tensor]:
    """Give ``(wanted[:, None] == drawn).nonzero(as_tuple=True)``, without comparing all pairs."""
    drawn, order = drawn.sort()
    starts, ends = (torch.searchsorted(drawn, wanted.contiguous(), right=right) for right in (False, True))
    rows = torch.repeat_interleave(ends - starts)
    return rows, order[torch.arange(len(rows), device=rows.device) + (ends - (ends - starts).cumsum(0))[rows]]


def shared_loss(
    loss: Loss,
    own: Tensor,
    shared: Tensor,
    own_ids: Tensor,
    drawn: tuple[Tensor, Tensor | None],
    *,
    population: int,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Apply a PyKEEN loss to the scores of each query's own candidates, and of those that the batch shares.

    :param own: shape ``(batch, n)``: the answer's score, and then those of the query's own negatives
    :param shared: shape ``(batch, negatives)``
    :param own_ids: the candidates of ``own``. Each counts once, also if it was drawn or is the answer.
    :param drawn: the candidates of ``shared``, and their ``log_weights`` unless they are uniform
    :param population: the number of all candidates
    """
    ids, log_weights = drawn
    repeats = own_ids == own_ids[:, :1]
    repeats[:, 0] = False
    if not takes_shared_scores(loss, label_smoothing):
        ignore = torch.cat([repeats[:, 1:], (own_ids.unsqueeze(2) == ids).any(dim=1)], dim=1)
        negative = torch.cat([own[:, 1:], shared], dim=1)
        return ranking_loss(
            loss, own[:, :1], negative, ignore, num_entities=population, label_smoothing=label_smoothing
        )
    if log_weights is None:
        log_weights = own.new_full(ids.shape, math.log(max(1.0, population / len(ids))))
    cells, columns = _cells(own_ids.flatten(), ids)
    ignored = cells // own_ids.shape[1], columns
    return loss.process_shared_scores(own.masked_fill(repeats, -math.inf), shared, log_weights, ignored)  # type: ignore[operator]


def batch_loss(model: Model, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
    """Compute any PyKEEN model's loss on a batch, with its regularization term."""
    batch = batch.to(model.device)
    if isinstance(model, HasBatchLoss):
        return model.batch_loss(batch, label_smoothing) + model.collect_regularization_term()
    positives, true = batch.positives, model.score_hrt(batch.positives)
    own, shared, own_ids = [], [], []
    for side in corrupted_sides(model):
        answer, anchor = (2, 0) if side == LABEL_TAIL else (0, 2)
        if side == LABEL_TAIL:
            shared.append(model.score_t(positives[:, :2], tails=batch.negatives))
        else:
            shared.append(model.score_h(positives[:, 1:], heads=batch.negatives))
        further = [model.score_hrt(positives[:, [anchor, 1, anchor]])] if batch.self_negative else []
        own.append(torch.cat([true, *further], dim=1))
        own_ids.append(positives[:, [answer, anchor][: 1 + batch.self_negative]])
    own_scores, shared_scores, ids = map(torch.cat, (own, shared, own_ids))
    drawn, options = (batch.negatives, batch.log_weights), {"label_smoothing": label_smoothing}
    loss = shared_loss(model.loss, own_scores, shared_scores, ids, drawn, population=model.num_entities, **options)
    if batch.relations is not None:
        scores = model.score_r(positives[:, ::2], relations=batch.relations.ids)
        loss = loss + batch.relation_weight * shared_loss(
            model.loss, true, scores, positives[:, 1:2], batch.relations, population=model.num_relations, **options
        )
    return loss + model.collect_regularization_term()
