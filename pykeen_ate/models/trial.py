"""Short trainings that choose between settings on the validation triples."""

import copy
import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.evaluation import classification_scores, fit_thresholds, rank_triples
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.models.schedules import Config, with_epochs
from pykeen_ate.models.staged import Splits, build_stage, train_stage
from pykeen_ate.storage import atomic_file, cache_directory

__all__ = ["TRIAL_EPOCHS", "best_penalty", "most_accurate"]

logger = logging.getLogger(__name__)

TRIAL_EPOCHS = 4
#: A trial is judged on at most so many validation triples.
_MAX_TRIPLES = 3000
#: An epoch of a trial has at most so many examples.
_EPOCH_SIZE = 250_000
#: Each penalty that is tried is this share of the one before it.
_PENALTY_STEP, _MAX_PENALTIES = 1 / 3, 4


def most_accurate(presets: Sequence[Config], factory: CoreTriplesFactory, labelled: LabelledTriples) -> int:
    """Give the position of the preset that classifies the validation triples best."""
    rows = sample_rows(torch.arange(len(labelled)), _MAX_TRIPLES)
    triples, labels = labelled.triples[rows], labelled.labels[rows]
    splits = Splits(factory.mapped_triples, triples, factory.num_entities, factory.real_num_relations, is_own=False)

    def accuracy(model: Model) -> float:
        scores, relations = classification_scores(model, triples, use_tqdm=False), triples[:, 1]
        thresholds = fit_thresholds(scores, relations, labels, splits.num_relations)
        return float(((scores >= thresholds[relations]) == labels).float().mean())

    accuracies = [_try(preset, splits, accuracy, labels) for preset in presets]
    logger.info("Validation accuracy of the presets after a short training: %s", accuracies)
    return accuracies.index(max(accuracies))


def best_penalty(preset: Config, splits: Splits) -> float:
    """Lower the weight of a preset's regularizer for as long as that raises the validation MRR, and give the weight."""

    def mean_reciprocal_rank(model: Model) -> float:
        triples, known = sample_rows(splits.validation, _MAX_TRIPLES), [splits.training, splits.validation]
        ranks = rank_triples(model, triples, known, tqdm_kwargs={"disable": True})
        return float((1 / ranks["rank"]).mean())

    trial: Config = with_epochs(copy.deepcopy(preset), TRIAL_EPOCHS) | {"stopper": None, "stopper_kwargs": None}
    trial["model_kwargs"]["embedding_dim"] //= 2
    penalty, results = trial["model_kwargs"]["regularizer_kwargs"], dict[float, float]()
    for _ in range(_MAX_PENALTIES):
        results[penalty["weight"]] = result = _try(trial, splits, mean_reciprocal_rank)
        if result < max(results.values()):
            break
        penalty["weight"] = _rounded(penalty["weight"] * _PENALTY_STEP)
    logger.info("Validation MRR for each penalty after a short training: %s", results)
    return _peak(list(results), list(results.values()))


def _peak(weights: list[float], results: list[float]) -> float:
    """Give the best weight. If it lies between two others, give the top of their parabola, on a logarithmic scale."""
    best = results.index(max(results))
    if not 0 < best < len(results) - 1:
        return weights[best]
    around = slice(best - 1, best + 2)
    curvature, slope, _ = np.polyfit(np.log(weights[around]), results[around], deg=2)
    return _rounded(math.exp(-slope / (2 * curvature)))


def _rounded(weight: float) -> float:
    return float(f"{weight:.3g}")


def _try(preset: Config, splits: Splits, measure: Callable[[Model], float], *inputs: Tensor) -> float:
    """Train a preset and measure the model. The result is cached, and the random stream is left alone.

    :param inputs: what the measure depends on, besides the splits
    """
    digest = hashlib.sha256(repr([measure.__name__, preset, splits.num_entities]).encode())
    for tensor in (splits.training, splits.validation, *inputs):
        digest.update(tensor.cpu().contiguous().numpy().data)
    path = cache_directory("trials") / digest.hexdigest()[:32]
    if not path.is_file():
        preset = preset | {"training_loop_kwargs": {**preset["training_loop_kwargs"], "epoch_size": _EPOCH_SIZE}}
        unseeded: Any = NoRandomSeedNecessary
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            model = build_stage(preset, splits.factory(splits.training, inverse_triples=True), unseeded)
            train_stage(model, preset, splits, title="Trying a setting", resume_directory=None)
        with atomic_file(path) as draft:
            draft.write_text(str(round(measure(model), 4)), encoding="utf-8")
    return float(path.read_text(encoding="utf-8"))
