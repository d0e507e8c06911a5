"""Pretrain the reranker that ships with the package.

    python examples/pretraining/pretrain.py DATA ONTOLOGIES --work FOLDER [--without FAMILY] [--out FILE]

DATA is the benchmarks' data folder, and ONTOLOGIES holds the files that graphs.py names. The features are kept in the
work folder, so a second run takes a minute. Empty that folder after changing a source.
"""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from graphs import Sample, readers, with_twins

from pykeen_ate.fusion import Text, source_resolver
from pykeen_ate.fusion.features import FeatureExtractor, feature_names
from pykeen_ate.fusion.network import FeatureNetwork
from pykeen_ate.fusion.pretrained import SHIPPED, Pretrained
from pykeen_ate.fusion.sources import COUNTED, WITHOUT_TEXT
from pykeen_ate.fusion.training.examples import RankingExamples, gather_examples
from pykeen_ate.fusion.training.fine_tuning import Schedule, curating_episodes, minimise
from pykeen_ate.memory import reuse_freed_memory

SOURCES = [source_resolver.make(name) for name in COUNTED]
NAMES = feature_names(SOURCES)
#: How many masked answers each graph gives with all its text, and with each kind of less.
ANSWERS, ANSWERS_WITH_LESS = 2800, 300
#: These graphs are also given symmetric and inverse relations.
WITH_TWINS = ("GO:0005488", "XLMOD.obo.gz", "psi-mod.obo.gz", "fb237_v1", "nell_v4")
RERANKER = Schedule(epochs=6, batch_size=128, rate=5e-3, decay=0.7)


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


def train_reranker(examples: RankingExamples) -> FeatureNetwork:
    """Train a reranker from random weights."""
    torch.manual_seed(0)
    reranker = FeatureNetwork(NAMES, hidden_dim=96)
    reranker.standardise(examples.features)
    minimise(reranker, lambda batch: examples.loss(reranker, batch), len(examples), RERANKER)
    return reranker


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("ontologies", type=click.Path(exists=True, path_type=Path))
@click.option("--work", type=click.Path(path_type=Path), required=True)
@click.option("--without", multiple=True, help="A family to leave out: ontologies, MeSH, Freebase or NELL.")
@click.option("--out", type=click.Path(path_type=Path), default=SHIPPED)
def main(data: Path, ontologies: Path, work: Path, without: tuple[str, ...], out: Path) -> None:
    """Train the reranker on episodes of all graphs."""
    reuse_freed_memory()
    samples = [sample for read in readers(data, ontologies) for sample in read() if sample.family not in without]
    parts = []
    for sample in [*samples, *(with_twins(sample) for sample in samples if sample.name in WITH_TWINS)]:
        parts.append(kept(work / "reranker" / sample.name, functools.partial(ranking_examples, sample)))
        click.echo(f"{sample.name}: {sample.logic.graph}, {len(parts[-1]):,} queries")
    reranker = train_reranker(RankingExamples.concatenate(parts, len(NAMES)))
    Pretrained(reranker, {source.name: source.version for source in SOURCES}).save(out)


if __name__ == "__main__":
    main()
