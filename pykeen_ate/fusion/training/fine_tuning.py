"""Training the reranker: on episodes of many graphs to pretrain it, and on those of one graph to fine-tune it."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.training.examples import RankingExamples, gather_examples
from pykeen_ate.fusion.training.masking import Episode, curating_episode, link_episode, mask_like, new_entity_episode
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.memory import release_memory
from pykeen_ate.models.schedules import clip
from pykeen_ate.progress import progress

__all__ = ["Lesson", "Schedule", "curating_episodes", "fine_tune", "link_episodes", "minimise", "transductive_lessons"]

#: How many answers the reranker is asked for with new entities, and in the copies that are like a curator's graph.
NEW_ENTITY_ANSWERS, CURATING_ANSWERS = 5000, 5000
#: A graph with few masked triples gets further episodes without the learned sources, to have so many in all.
ENOUGH_TRIPLES = 6000
#: Each of those episodes masks this share of the graph, so that the rest is still like the whole.
EPISODE_SHARE = 0.1
#: Each episode costs a new look at the graph, so there are at most so many of a kind.
MAX_EPISODES = 4


class Schedule(NamedTuple):
    """The settings of :func:`minimise`."""

    epochs: int
    batch_size: int
    rate: float
    #: How strongly the weights are drawn back to where they started.
    decay: float


FINE_TUNING = Schedule(epochs=3, batch_size=128, rate=2e-3, decay=1.0)
#: A small graph gets smaller batches, so that an epoch has about so many steps.
_STEPS_PER_EPOCH, _SMALLEST_BATCH = 64, 32
#: An answer with a higher loss, so a probability below 1 in 3,000, is not learned from. It may be one of the graph's
#: own wrong edges, which the audit would then pass.
_MAX_LOSS = 8.0


class Lesson(NamedTuple):
    """An episode with its graph's text."""

    episode: Episode
    text: Text
    #: Whether the learned sources take part. They may only if they were not trained on the episode's answers.
    with_learned: bool = False


@torch.enable_grad()
def minimise(network: nn.Module, loss: Callable[[Tensor], Tensor], size: int, schedule: Schedule) -> list[float]:
    """Train a network by Adam, at a rate that falls linearly to zero, and give each epoch's mean loss.

    :param loss: gives the loss of a batch from its positions among ``size`` examples
    """
    weights = list(network.parameters())
    starts = [weight.detach().clone() for weight in weights]
    optimizer = torch.optim.Adam(weights, fused=True)
    batches = [x for _ in range(schedule.epochs) for x in torch.randperm(size).split(schedule.batch_size)]
    losses = torch.zeros(len(batches), device=weights[0].device)
    for step, batch in enumerate(progress(batches, "Training the network")):
        optimizer.param_groups[0]["lr"] = rate = schedule.rate * (1 - step / len(batches))
        value = loss(batch)
        value.backward()
        losses[step] = value.detach()
        optimizer.step()
        optimizer.zero_grad()
        for weight, start in zip(weights, starts, strict=True):
            weight.detach().lerp_(start, rate * schedule.decay)
    return losses.view(schedule.epochs, -1).mean(dim=1).tolist()


def fine_tune(fusion: Fusion, lessons: Iterable[Lesson]) -> list[float]:
    """Train the reranker afresh from its pretrained weights, on some lessons shuffled together. Give the losses."""
    reranker = fusion.pretrained.reranker.extended(fusion.reranker.names, len(fusion.reranker.relations))

    def batches() -> Iterator[RankingExamples]:
        for episode, text, with_learned in lessons:
            extractor = fusion.extractor(episode.graph, text, with_learned=with_learned)
            yield from gather_examples(extractor, episode, reranker.names)
            del extractor  # so that two never take memory together
            release_memory()

    examples = RankingExamples.concatenate(batches(), len(reranker.names))
    losses = []
    if len(examples.features):
        reranker.standardise(examples.features, start=len(fusion.pretrained.reranker.names))
        batch_size = clip(len(examples) / _STEPS_PER_EPOCH, _SMALLEST_BATCH, FINE_TUNING.batch_size)
        schedule = FINE_TUNING._replace(batch_size=batch_size)
        losses = minimise(reranker, lambda batch: examples.loss(reranker, batch, _MAX_LOSS), len(examples), schedule)
    fusion.reranker.load_state_dict(reranker.state_dict())
    return losses


def transductive_lessons(logic: Logic, text: Text, masked: np.ndarray, rng: np.random.Generator) -> Iterator[Lesson]:
    """Give what a reranker with learned sources is fine-tuned on.

    :param logic: over the training graph
    :param masked: shape ``(n, 3)``; true triples that the learned sources were not trained on
    """
    links = link_episode(logic.graph, masked, rng)
    yield Lesson(links, text, with_learned=True)
    yield Lesson(new_entity_episode(links, NEW_ENTITY_ANSWERS, rng), text, with_learned=True)
    for episode in link_episodes(links.graph, masked, ENOUGH_TRIPLES - len(masked), rng):
        yield Lesson(episode, text)
    for episode in curating_episodes(logic, CURATING_ANSWERS, rng):
        yield Lesson(episode, text)


def link_episodes(
    graph: Graph, missing: np.ndarray, count: int, rng: np.random.Generator, limit: int = MAX_EPISODES
) -> Iterator[Episode]:
    """Yield up to ``limit`` episodes that mask about ``count`` triples in all, like the ``(n, 3)`` missing ones."""
    for _ in range(limit):
        if count > 0 and len(graph):
            masked = mask_like(graph, missing, min(count, math.ceil(EPISODE_SHARE * len(graph))), rng)
            yield link_episode(graph, masked, rng)
            count -= len(masked)


def curating_episodes(logic: Logic, count: int, rng: np.random.Generator) -> Iterator[Episode]:
    """Yield episodes with new terms, orphans and wrong edges, which ask for up to ``count`` answers in all."""
    for _ in range(MAX_EPISODES):
        if count > 0:
            episode = curating_episode(logic, count, rng)
            yield episode
            count -= len(episode.edges)
