"""What the approximate index of similar texts costs a large run, in filtered test MRR.

    python examples/benchmarks/approximation.py RUN

The run's test set is ranked again with the exact neighbours. Its reranker stays as it was fitted.
"""

import dataclasses

import click
import numpy as np

import pykeen_ate
from pykeen_ate.evaluation import rank_triples
from pykeen_ate.fusion import neighbours


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True))
def main(run: str) -> None:
    """Print both figures, and the share of the exact neighbours that the index found."""
    predictor = pykeen_ate.load(run)
    model, splits = predictor.model, predictor.graph.splits
    stored, approximate = predictor._run.ranks, model.text.meaning.neighbours
    neighbours.MAX_EXACT = model.num_entities
    model.text = dataclasses.replace(model.text, stored={k: v for k, v in model.text.stored.items() if k != "meaning"})
    model.free_memory()
    exact = rank_triples(model, splits["testing"], list(splits.values()))
    found = (model.text.meaning.neighbours[:, :, None] == approximate[:, None]).any(axis=2).mean()
    mrr = [np.mean(1 / ranks["rank"]) for ranks in (stored, exact)]
    click.echo(f"MRR: {mrr[0]:.4f} with the index, {mrr[1]:.4f} without. It found {found:.1%} of the neighbours.")


if __name__ == "__main__":
    main()
