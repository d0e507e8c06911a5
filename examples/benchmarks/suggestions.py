"""Time, peak memory and precision at 100 of ``suggest``, for saved runs.

    python examples/benchmarks/suggestions.py RUN...

Only training and validation facts are left out, and a suggestion counts as right if it is a test triple. Each run
gets a process of its own, so that the peak is its own. The time includes loading the run.
"""

import concurrent.futures
import multiprocessing
import resource
import sys
import time
from typing import Any

import click


def measure(run: str, k: int, max_queries: int) -> dict[str, Any]:
    """Load a run, and judge its ``k`` best suggestions."""
    from pykeen_ate import load

    start = time.perf_counter()
    predictor = load(run)
    if "testing" not in predictor.graph.splits:
        raise SystemExit(f"{run} has no test triples.")
    table = predictor.suggest(k, exclude_test=False, max_queries=max_queries)
    seconds = time.perf_counter() - start

    entities, relations = predictor.entity_to_id, predictor.relation_to_id
    facts = set(map(tuple, predictor.graph.splits["testing"].tolist()))
    right = sum(
        (entities[row.head], relations[row.relation], entities[row.tail]) in facts for row in table.itertuples()
    )
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "run": run,
        "model": type(predictor.model).__name__,
        "seconds": round(seconds),
        "peak GB": round(peak_bytes / 1e9, 2),
        f"precision@{k}": round(right / k, 3),
        "mean probability": round(table["probability"].mean(), 3),
        "relations": table["relation"].nunique(),
    }


@click.command()
@click.argument("runs", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--top", default=100, show_default=True)
@click.option("--max-queries", default=50_000, show_default=True)
def main(runs: tuple[str, ...], top: int, max_queries: int) -> None:
    """Print a line of TSV for each run."""
    context = multiprocessing.get_context("spawn")
    for number, run in enumerate(runs):
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            row = pool.submit(measure, run, top, max_queries).result()
        if not number:
            print(*row, sep="\t")
        print(*row.values(), sep="\t", flush=True)


if __name__ == "__main__":
    main()
