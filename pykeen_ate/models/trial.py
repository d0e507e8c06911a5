"""A short training of rival presets, to learn which suits a graph."""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any

import torch
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary

from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.evaluation import classification_scores, fit_thresholds
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.models.schedules import Config
from pykeen_ate.models.staged import Splits, build_stage, train_stage
from pykeen_ate.storage import atomic_file, cache_directory

__all__ = ["TRIAL_EPOCHS", "most_accurate"]

logger = logging.getLogger(__name__)

TRIAL_EPOCHS = 4
_MAX_EXAMPLES = 3000
#: An epoch of a trial has at most so many examples.
_EPOCH_SIZE = 250_000


def most_accurate(presets: Sequence[Config], factory: CoreTriplesFactory, labelled: LabelledTriples) -> int:
    """Give the position of the preset that classifies the validation triples best.

    The accuracies are cached, since a run asks for its pipeline and for its base. The random stream is left alone.
    """
    data = hashlib.sha256(repr(factory.num_entities).encode())
    for tensor in (factory.mapped_triples, labelled.triples, labelled.labels):
        data.update(tensor.cpu().contiguous().numpy().data)
    accuracies = []
    for preset in presets:
        path = cache_directory("trials") / hashlib.sha256(data.digest() + repr(preset).encode()).hexdigest()[:32]
        if not path.is_file():
            with atomic_file(path) as draft:
                draft.write_text(str(_accuracy(preset, factory, labelled)), encoding="utf-8")
        accuracies.append(float(path.read_text(encoding="utf-8")))
    logger.info("Validation accuracy of the presets after a short training: %s", accuracies)
    return accuracies.index(max(accuracies))


def _accuracy(preset: Config, factory: CoreTriplesFactory, labelled: LabelledTriples) -> float:
    rows = sample_rows(torch.arange(len(labelled)), _MAX_EXAMPLES)
    triples, labels = labelled.triples[rows], labelled.labels[rows]
    splits = Splits(factory.mapped_triples, triples, factory.num_entities, factory.real_num_relations, is_own=False)
    preset = preset | {"training_loop_kwargs": {**preset["training_loop_kwargs"], "epoch_size": _EPOCH_SIZE}}
    unseeded: Any = NoRandomSeedNecessary
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        model = build_stage(preset, splits.factory(splits.training, inverse_triples=True), unseeded)
        train_stage(model, preset, splits, title="Trying a preset", resume_directory=None)
    scores, relations = classification_scores(model, triples, use_tqdm=False), triples[:, 1]
    thresholds = fit_thresholds(scores, relations, labels, splits.num_relations)
    return round(float(((scores >= thresholds[relations]) == labels).float().mean()), 4)
