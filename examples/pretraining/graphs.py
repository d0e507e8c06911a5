"""The graphs that the shipped weights learn from, by family. None holds a held-out triple of our benchmarks."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from pykeen_ate.datasets import InductiveTextDataset, TextDataset
from pykeen_ate.fusion import Text
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.text.table import TextTable

#: Each ontology's file, and the classes whose branches are taken as graphs. With none, it is taken whole.
ONTOLOGIES = {
    "go.obo.gz": ("GO:0005575", "GO:0032502", "GO:0005488", "GO:0050896"),
    "psi-mod.obo.gz": (),
    "XLMOD.obo.gz": (),
    "unit.obo.gz": (),
}
#: The ontologies of which the data folder has two releases. The reranker never sees them.
RELEASED = ("pato", "eco", "psi_ms", "envo")
#: The training graphs of Freebase's splits hold only training triples of FB15k-237.
GRAIL = {"Freebase": ("fb237_v1", "fb237_v2", "fb237_v3"), "NELL": ("nell_v1", "nell_v2", "nell_v3", "nell_v4")}


@dataclasses.dataclass(frozen=True)
class Sample:
    """A graph with its text."""

    name: str
    family: str
    entities: TextTable
    relations: TextTable
    logic: Logic


def _logic(dataset: TextDataset, entities: TextTable, triples: np.ndarray) -> Logic:
    graph = Graph(triples, len(entities), len(dataset.relations))
    return Logic(graph, dataset.schema, entities.positions, dataset.relations.positions)


def _cut(name: str, family: str, dataset: TextDataset, triples: np.ndarray) -> Sample:
    """Keep some triples and their entities."""
    entities, numbers = np.unique(triples[:, ::2], return_inverse=True)
    triples = triples.copy()
    triples[:, ::2] = numbers.reshape(-1, 2)
    table = TextTable(dataset.entities[entity] for entity in entities)
    return Sample(name, family, table, dataset.relations, _logic(dataset, table, triples))


def _branches(path: Path, roots: tuple[str, ...]) -> Iterator[Sample]:
    dataset = TextDataset.from_path(path)
    triples = torch.cat([factory.mapped_triples for factory in dataset.factory_dict.values()]).numpy()
    logic = _logic(dataset, dataset.entities, triples)
    for root in roots:
        is_inside = np.isin(triples[:, ::2], logic.branch(dataset.entities.positions[root])).all(axis=1)
        yield _cut(root, "ontologies", dataset, triples[is_inside])
    if not roots:
        yield _cut(path.name, "ontologies", dataset, triples)


def _training_split(folder: Path, family: str) -> Iterator[Sample]:
    dataset = TextDataset.from_path(folder)
    if isinstance(dataset, InductiveTextDataset):  # its `training` is the inference graph, which is tested on
        dataset = TextDataset(dataset.transductive_training, dataset.transductive_training)
    sample = _cut(folder.name, family, dataset, dataset.training.mapped_triples.numpy())
    if family == "NELL":  # its descriptions are its types, and no other graph has any
        typed = TextTable(dataclasses.replace(record, types=(record.description,)) for record in sample.entities)
        sample = dataclasses.replace(sample, entities=typed)
    yield sample


def readers(data: Path, ontologies: Path) -> Iterator[Callable[[], Iterator[Sample]]]:
    """Yield, for each file or folder, what reads its graphs."""
    for name, roots in ONTOLOGIES.items():
        yield functools.partial(_branches, ontologies / name, roots)
    yield functools.partial(_training_split, data / "taxonomies/mesh", "MeSH")
    for family, names in GRAIL.items():
        yield from (functools.partial(_training_split, data / "grail" / name, family) for name in names)


def releases(data: Path, name: str) -> tuple[Sample, Sample]:
    """Read the older and the newer release of one of :data:`RELEASED`."""
    older, newer = (next(_branches(path, ())) for path in sorted(data.glob(f"releases/{name}_*.obo.gz")))
    return older, newer


def with_twins(sample: Sample) -> Sample:
    """Give a copy with what the graphs have too little of: symmetric relations, and one that is another's inverse.

    One new relation joins similar names and some random pairs. A third of the graph's own become symmetric too.
    """
    rng, graph = np.random.default_rng(0), sample.logic.graph
    heads, tails, _ = Text(sample.entities).letters.nearest(np.arange(graph.num_entities), 3)
    tails = np.where(rng.random(len(tails)) < 0.3, rng.permutation(tails), tails)
    alike = np.stack([heads, np.full(len(heads), graph.num_relations), tails], axis=1)[rng.random(len(heads)) < 0.25]
    kinds = np.where(sample.logic.is_hierarchical(graph.triples[:, 1]), -1, graph.triples[:, 1] % 3)
    symmetric = np.concatenate([alike, graph.triples[kinds == 0]])
    inverse = graph.triples[kinds == 1][:, ::-1] + [0, graph.num_relations + 1, 0]
    twins = np.concatenate([symmetric[:, ::-1], inverse])
    triples = np.concatenate([graph.triples, alike, twins[rng.random(len(twins)) < 0.92]])
    logic = sample.logic.over(Graph(triples, graph.num_entities, 2 * graph.num_relations + 1))
    return dataclasses.replace(sample, name=f"{sample.name} with twins", logic=logic)
