"""Pretrain the reranker and the calibrator that ship with the package.

    python examples/pretraining/pretrain.py DATA ONTOLOGIES --work FOLDER [--without FAMILY] [--out FILE]

DATA is the benchmarks' data folder, and ONTOLOGIES holds the files that graphs.py names. The features are kept in the
work folder, so a second run takes a minute. Empty that folder after changing a source.
"""

import functools
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from graphs import Sample, readers, with_twins
from torch.nn import functional as F

from pykeen_ate.arrays import pack, unpack
from pykeen_ate.fusion import Text, source_resolver
from pykeen_ate.fusion.advice.calibration import FEATURES, Findings
from pykeen_ate.fusion.advice.survey import Survey
from pykeen_ate.fusion.features import FeatureExtractor, feature_names
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.network import FeatureNetwork
from pykeen_ate.fusion.pretrained import SHIPPED, Pretrained
from pykeen_ate.fusion.sources import COUNTED, WITHOUT_TEXT
from pykeen_ate.fusion.training.examples import RankingExamples, gather_examples
from pykeen_ate.fusion.training.fine_tuning import Lesson, Schedule, curating_episodes, fine_tune, minimise
from pykeen_ate.fusion.training.masking import curating_episode, damage
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic
from pykeen_ate.memory import reuse_freed_memory

SOURCES = [source_resolver.make(name) for name in COUNTED]
NAMES = feature_names(SOURCES)
#: How many masked answers each graph gives with all its text, and with each kind of less.
ANSWERS, ANSWERS_WITH_LESS = 2800, 300
#: These graphs are also given symmetric and inverse relations.
WITH_TWINS = ("GO:0005488", "XLMOD.obo.gz", "psi-mod.obo.gz", "fb237_v1", "nell_v4")
#: The calibrator sees each graph as it is, and with so many times the usual damage.
SEVERITIES = (0.0, 1.0, 2.5)
#: A damaged graph is asked about all its damaged entities, and about so many other edges and open queries.
SURVEYED = 1000
#: So many queries about new terms and orphans are asked of each graph, and so many of their lower candidates kept.
PLACED, LOWER_SHARE = 400, 0.05
#: Those examples are few, so each counts so many times. Their features tell them apart, so that biases no probability.
PLACED_WEIGHT = 10
RERANKER = Schedule(epochs=6, batch_size=128, rate=5e-3, decay=0.7)
CALIBRATOR = Schedule(epochs=10, batch_size=1024, rate=1e-2, decay=0.01)


class Judged(NamedTuple):
    """The calibrator's examples: their features, whether each edge is right, and how many edges it stands for."""

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    """Give what an earlier call left in the work folder, or else compute it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def ranking_examples(sample: Sample) -> RankingExamples:
    """Gather a graph's examples: mostly with all its text, and some with only names, no vectors, or no text."""
    rng, text = np.random.default_rng(0), Text.read(sample.entities)
    names = Text.read(sample.entities.without("description", "short_description", "aliases"))
    kinds = [
        (SOURCES, text, ANSWERS),
        (SOURCES, names, ANSWERS_WITH_LESS),
        (SOURCES, Text(sample.entities, text.mentions), ANSWERS_WITH_LESS),
        ([source for source in SOURCES if source.name in WITHOUT_TEXT], text, ANSWERS_WITH_LESS),
    ]
    parts = (
        batch
        for sources, own_text, count in kinds
        for episode in curating_episodes(sample.logic, count, rng)
        for batch in gather_examples(FeatureExtractor(sources, episode.graph, own_text), episode, NAMES)
    )
    return RankingExamples.concatenate(parts, len(NAMES))


def calibrating_examples(sample: Sample, pretrained: Pretrained) -> list[Judged]:
    """Fine-tune the reranker on a graph, as TextFusion does, and ask a curator's questions about copies of it."""
    rng, truth, text = np.random.default_rng(0), sample.logic, Text.read(sample.entities)
    fusion = Fusion(SOURCES, pretrained, truth.graph.num_relations)
    fine_tune(fusion, (Lesson(episode, text) for episode in curating_episodes(truth, ANSWERS // 2, rng)))
    # A graph without a hierarchy is far from complete, so a link that it lacks is not known to be false.
    severities = SEVERITIES if len(truth.upward) else SEVERITIES[-1:]
    surveys = (Survey(fusion, truth.over(damage(truth, rng, severity)), text) for severity in severities)
    unplaced = Survey(fusion, truth.over(curating_episode(truth, 0, rng).graph), text)
    return [*(part for survey in surveys for part in audit(survey, truth, rng)), place(unplaced, truth, rng)]


def judge(found: Findings, truth: Logic, weights: np.ndarray) -> Judged:
    """Call a stated edge right if it is true, and any other edge if the original graph states it."""
    triples = Directed.triples(found.edges)
    labels = np.where(found.is_stated, truth.entails(triples), truth.graph.has_triples(triples))
    is_kept = ~found.is_implied & (weights > 0)
    return Judged(found.features[is_kept], labels[is_kept], weights[is_kept])


def audit(survey: Survey, truth: Logic, rng: np.random.Generator) -> Iterator[Judged]:
    """Survey a damaged graph: first its stated edges, and then its open queries."""
    graph = survey.graph
    lost, wrong = (x.triples[~y.has_triples(x.triples)] for x, y in [(truth.graph, graph), (graph, truth.graph)])
    is_damaged = np.isin(np.arange(graph.num_entities), survey.as_asked(np.concatenate([lost, wrong]))[:, 0])
    draws = np.where(is_damaged, 0, rng.random(graph.num_entities))

    share = min(1, SURVEYED / len(graph))
    found = survey.mask_and_ask(draws[survey.as_asked(graph.triples)[:, 0]] < share)
    yield judge(found, truth, np.where(is_damaged[found.edges[:, 0]], 1, 1 / share))

    keys = np.sort(survey.open_queries(10 * SURVEYED))
    share = min(1, SURVEYED / max(1, len(keys)))
    found = survey.ask(survey.fusion.extractor(graph, survey.text), keys[draws[unpack(keys)[0]] < share])
    yield judge(found, truth, np.where(is_damaged[found.edges[:, 0]], 1, 1 / share))


def place(survey: Survey, truth: Logic, rng: np.random.Generator) -> Judged:
    """Ask for the edges of new terms, and for the parents of orphans."""
    graph, (anchors, relations) = survey.graph, unpack(truth.graph.queries)
    is_orphan = np.isin(relations, truth.upward) & (graph.count(anchors, relations) == 0)
    is_asked = graph.is_new[anchors] | is_orphan
    # A new term is also asked for its children, though most have none.
    downward = Directed.opposite(relations[is_orphan & graph.is_new[anchors]])
    keys = np.union1d(truth.graph.queries[is_asked], pack(anchors[is_orphan & graph.is_new[anchors]], downward))
    keys = np.sort(rng.permutation(keys)[:PLACED])
    found = survey.ask(survey.fusion.extractor(graph, survey.text), keys, top=None)
    is_high = found.features[:, FEATURES.index("rank")] < np.log1p(10)
    weights = np.where(is_high, 1, (rng.random(len(is_high)) < LOWER_SHARE) / LOWER_SHARE)
    return judge(found, truth, PLACED_WEIGHT * weights)


def train_reranker(examples: RankingExamples) -> FeatureNetwork:
    """Train a reranker from random weights."""
    torch.manual_seed(0)
    reranker = FeatureNetwork(NAMES, hidden_dim=96)
    reranker.standardise(examples.features)
    minimise(reranker, lambda batch: examples.loss(reranker, batch), len(examples), RERANKER)
    return reranker


def train_calibrator(calibrator: FeatureNetwork, parts: list[Judged]) -> None:
    """Minimise the weighted logistic loss."""
    features, labels, weights = (torch.from_numpy(np.concatenate(x)).float() for x in zip(*parts, strict=True))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        logits = calibrator(features[None, batch])[0]
        return F.binary_cross_entropy_with_logits(logits, labels[batch], weights[batch])

    calibrator.standardise(features)
    minimise(calibrator, loss, len(labels), CALIBRATOR)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("ontologies", type=click.Path(exists=True, path_type=Path))
@click.option("--work", type=click.Path(path_type=Path), required=True)
@click.option("--without", multiple=True, help="A family to leave out: ontologies, MeSH, Freebase or NELL.")
@click.option("--out", type=click.Path(path_type=Path), default=SHIPPED)
@click.option("--calibrate/--no-calibrate", default=True, help="Ranking needs no calibrator.")
def main(data: Path, ontologies: Path, work: Path, without: tuple[str, ...], out: Path, calibrate: bool) -> None:
    """Train the reranker on episodes of all graphs, and then the calibrator on damaged copies of them."""
    reuse_freed_memory()
    samples = [sample for read in readers(data, ontologies) for sample in read() if sample.family not in without]
    parts = []
    for sample in [*samples, *(with_twins(sample) for sample in samples if sample.name in WITH_TWINS)]:
        parts.append(kept(work / "reranker" / sample.name, functools.partial(ranking_examples, sample)))
        click.echo(f"{sample.name}: {sample.logic.graph}, {len(parts[-1]):,} queries")
    reranker = train_reranker(RankingExamples.concatenate(parts, len(NAMES)))
    del parts
    pretrained = Pretrained(reranker, FeatureNetwork(FEATURES, hidden_dim=64), {x.name: x.version for x in SOURCES})
    pretrained.save(out)
    if calibrate:
        judged = []
        for sample in samples:
            judged += kept(
                work / "calibrator" / sample.name, functools.partial(calibrating_examples, sample, pretrained)
            )
            click.echo(f"{sample.name}: surveyed")
        train_calibrator(pretrained.calibrator, judged)
        pretrained.save(out)


if __name__ == "__main__":
    main()
