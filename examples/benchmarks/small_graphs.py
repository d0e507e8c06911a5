"""Filtered MRR on graphs of 50, 200 and 1,000 edges that are cut from ontologies.

    python examples/benchmarks/small_graphs.py cut DATA FOLDER
    python examples/benchmarks/small_graphs.py measure FOLDER [--model ZeroShotFusion]

`cut` writes a folder for each graph, with its splits, so `measure` can also be run with another version of the package.
"""

import collections
import logging
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch

import pykeen_ate
from pykeen_ate.datasets import load_dataset

SIZES = (50, 200, 1000)
#: A fifth of the edges is for testing, since a tenth of 50 would say little.
SHARES = {"valid": 0.1, "test": 0.2}


def grow(triples: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Collect edges breadth first from a random term, and go on from another if that one's run out."""
    edges_of, taken = collections.defaultdict(list), {}
    for row in rng.permutation(len(triples)):
        for entity in triples[row, ::2]:
            edges_of[entity].append(row)
    waiting: collections.deque[int] = collections.deque()
    while len(taken) < size:
        entity = waiting.popleft() if waiting else rng.choice(triples[:, 0])
        for row in edges_of.pop(entity, ()):
            taken[row] = None
            waiting.extend(triples[row, ::2])
    return triples[rng.permutation(list(taken)[:size])]


@click.group(help=__doc__)
def main() -> None:
    """Cut the graphs, or measure a model on them."""


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--graphs", default=1, show_default=True, help="Of each size, from each ontology.")
def cut(data: Path, folder: Path, graphs: int) -> None:
    """Cut graphs from the older release of each ontology in DATA/releases."""
    oldest = {path.name.rpartition("_")[0]: path for path in sorted((data / "releases").glob("*.obo*"), reverse=True)}
    for name, path in oldest.items():
        dataset, rng = load_dataset(path), np.random.default_rng(0)
        triples = torch.cat([factory.mapped_triples for factory in dataset.factory_dict.values()]).numpy()
        for size, number in ((size, number) for size in SIZES for number in range(graphs)):
            edges, out = grow(triples, size, rng), folder / f"{size}-{name}-{number}"
            out.mkdir(parents=True, exist_ok=True)
            rows = [(dataset.entities[h].id, dataset.relations[r].label, dataset.entities[t].id) for h, r, t in edges]
            parts = np.split(np.array(rows), np.cumsum([round(share * size) for share in SHARES.values()]))
            tables = {
                x: pd.DataFrame(part, columns=["head", "relation", "tail"])
                for x, part in zip([*SHARES, "train"], parts, strict=True)
            }
            records = (dataset.entities[entity] for entity in np.unique(edges[:, ::2]))
            texts = [(x.id, x.name, " ".join(x.description.split())) for x in records]
            tables["entities"] = pd.DataFrame(texts, columns=["id", "name", "description"])
            for title, table in tables.items():
                table.to_csv(out / f"{title}.csv", index=False)


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="TextFusion", show_default=True)
def measure(folder: Path, model: str) -> None:
    """Print each graph's MRR, and then the mean for each size and for all."""
    logging.disable(logging.WARNING)
    rows = []
    for path in sorted(folder.iterdir()):
        rows.append((int(path.name.partition("-")[0]), pykeen_ate.train(path, model, use_tqdm=False).get_metric("mrr")))
        click.echo(f"{path.name}\t{rows[-1][1]:.3f}")
    table = pd.DataFrame(rows, columns=["edges", "mrr"])
    click.echo(f"{table.groupby('edges').mean().round(3).to_string()}\nall\t{table['mrr'].mean():.3f}")


if __name__ == "__main__":
    main()
