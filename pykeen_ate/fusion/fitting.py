"""Fitting gates: to rank a query's candidates, or to say whether a triple is true."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import torch
from more_itertools import consume
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.fusion.examples import RankingExamples
from pykeen_ate.nn.gate import CrossFittedGate, Gate
from pykeen_ate.progress import progress
from pykeen_ate.threads import count_workers, in_threads

__all__ = ["Schedule", "cross_fit_ranking", "fit_ranking", "fit_truth", "sample_of", "score_examples"]

_SAMPLE_SIZE = 50_000
_SMALLEST_BATCH, _LARGEST_BATCH, _STEPS_PER_EPOCH = 32, 128, 50
_QUERIES_PER_CHUNK = 512


class Schedule(NamedTuple):
    """How a gate is trained. The rate falls to zero."""

    epochs: int
    rate: float
    weight_decay: float = 0.1


def sample_of(features: Tensor) -> Tensor:
    """Take evenly spaced rows, enough to standardise by."""
    return features[:: 1 + len(features) // _SAMPLE_SIZE].float()


def _plan(gate: Gate, rows: Tensor, loss: Callable[[Tensor], Tensor], schedule: Schedule) -> Callable[[], None]:
    """Shuffle rows into batches, and give what minimises their loss. That draws no random number."""
    epochs, rate, weight_decay = schedule
    batch_size = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, len(rows) // _STEPS_PER_EPOCH))
    batches = [x for _ in range(epochs if len(rows) else 0) for x in rows[torch.randperm(len(rows))].split(batch_size)]

    @torch.enable_grad()
    def descend() -> None:
        gate.requires_grad_(True)
        optimizer = torch.optim.AdamW(gate.parameters(), weight_decay=weight_decay, fused=True)
        for step, batch in enumerate(batches):
            optimizer.param_groups[0]["lr"] = rate * (1 - step / len(batches))
            loss(batch).backward()
            optimizer.step()
            optimizer.zero_grad()
        gate.requires_grad_(False)

    return descend


def _run(gate: Gate, examples: RankingExamples, rows: Tensor, columns: Tensor | slice = slice(None)) -> Tensor:
    features = F.embedding(examples.cells(rows)[0], examples.features)[..., columns]
    return gate(features.to(gate.mean), examples.relations[rows].to(gate.mean.device))


def score_examples(gate: Gate, examples: RankingExamples, columns: Tensor) -> Tensor:
    """Give a gate's logit for each pair, from some of the features."""
    chunks = torch.arange(len(examples)).split(_QUERIES_PER_CHUNK)
    return torch.cat([_run(gate, examples, rows, columns).cpu()[examples.cells(rows)[1]] for rows in chunks])


def _plan_ranking(
    gate: Gate, examples: RankingExamples, schedule: Schedule, start: Tensor | None = None, fold: int | None = None
) -> Callable[[], None]:
    def loss(rows: Tensor) -> Tensor:
        logits = _run(gate, examples, rows)
        if start is not None:
            logits = logits + start[examples.cells(rows)[0]].to(logits)
        return examples.loss(logits, rows, fold)

    usable = torch.arange(len(examples))
    return _plan(gate, usable if fold is None else usable[examples.folds != fold], loss, schedule)


def fit_ranking(gate: Gate, examples: RankingExamples, schedule: Schedule) -> None:
    """Go on from a gate's present weights."""
    if len(examples.features):
        _plan_ranking(gate, examples, schedule)()


def cross_fit_ranking(ranker: CrossFittedGate, examples: RankingExamples, schedule: Schedule, start: Tensor) -> None:
    """Fit each gate afresh, without every edge that answers a query of its fold, in either direction.

    :param start: shape ``(pairs,)``; logits to which the gates' are added
    """
    plans, sample = [], sample_of(examples.features)
    for fold, gate in enumerate(ranker.gates):
        assert isinstance(gate, Gate)
        gate.restart(sample)
        plans.append(_plan_ranking(gate, examples, schedule, start, fold))
    # All at once, so that no core waits for the last one.
    fitted = in_threads(operator.call, plans, len(plans) if count_workers() > 1 else 1)
    consume(progress(fitted, "Fitting the ranker", total=len(plans)))


def fit_truth(
    gate: Gate,
    features: Tensor,
    relations: Tensor,
    labels: Tensor,
    rows: Tensor,
    schedule: Schedule,
    *,
    weights: Tensor | None = None,
    start: Tensor | None = None,
) -> None:
    """Fit a logistic gate afresh, on some rows of features of shape ``(n, features)``.

    :param start: shape ``(n,)``; logits to which the gate's are added
    """
    features, relations, labels = features.to(gate.mean), relations.to(gate.mean.device), labels.to(gate.mean)

    def loss(batch: Tensor) -> Tensor:
        logits = gate(features[batch].unsqueeze(1), relations[batch]).squeeze(1)
        logits = logits if start is None else logits + start[batch]
        return F.binary_cross_entropy_with_logits(
            logits, labels[batch], None if weights is None else weights[batch].to(logits)
        )

    gate.restart(sample_of(features))
    _plan(gate, rows, loss, schedule)()
