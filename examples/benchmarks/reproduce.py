"""Train the runs behind the docs' tables, store each result as JSON, and render the tables.

    python examples/benchmarks/reproduce.py DATA [TABLE ...]

A run that has a result is not repeated, and one that was interrupted goes on from its last epoch. Runs that have a
stage in common, such as a base and its ATE and AATE, train it once. To start afresh, name empty folders.
"""

import concurrent.futures
import json
import logging
import multiprocessing
import os
import resource
import time
from pathlib import Path

import click
from experiments import TASKS, Run
from tables import TABLES, render

from pykeen_ate.memory import reuse_freed_memory
from pykeen_ate.storage import cache_directory

HERE = Path(__file__).parent


def execute(run: Run, data: Path, results: Path, stages: Path, threads: int) -> str:
    """Do one run in a process of its own, so that its time and peak memory are its own."""
    import torch

    reuse_freed_memory()
    torch.set_num_threads(threads)
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    resumed: list[logging.LogRecord] = []
    loop_logger = logging.getLogger("pykeen_ate.training.loop")
    loop_logger.setLevel(logging.INFO)
    loop_logger.addFilter(lambda record: bool(resumed.append(record)))  # type: ignore[func-returns-value]

    start, is_cold = time.monotonic(), not any(cache_directory("sentences").iterdir())
    record = TASKS[run.task](run, data, stages)
    record["cost"] = {
        "seconds": round(time.monotonic() - start),
        "threads": threads,
        "empty_cache": is_cold,
        "stages_reused": len(resumed),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    (results / f"{run.name}.json").write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
    return f"{run.name}: {record.get('test') or record.get('classification') or ''} {record['cost']}"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--only", multiple=True, help="Train only the runs whose names match one of these patterns, in order.")
@click.option("--jobs", default=1, show_default=True, help="Runs at a time, which share the cores.")
@click.option("--results", type=click.Path(path_type=Path), default=HERE / "results")
@click.option("--stages", type=click.Path(path_type=Path), default=Path("benchmark_stages"), show_default=True)
@click.option("--out", type=click.Path(path_type=Path), default=HERE.parents[1] / "docs" / "tables")
def main(
    data: Path, tables: tuple[str, ...], only: tuple[str, ...], jobs: int, results: Path, stages: Path, out: Path
) -> None:
    """Run what is missing, and render."""
    results.mkdir(parents=True, exist_ok=True)
    needed = {run.name: run for name in tables or TABLES for run in render(name, results)[1]}
    names = dict.fromkeys(name for pattern in only or ("*",) for name in needed if Path(name).match(pattern))
    missing = [needed[name] for name in names if not (results / f"{name}.json").is_file()]
    threads = max(1, len(os.sched_getaffinity(0)) // jobs)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(jobs, context, max_tasks_per_child=1) as pool:
        futures = {pool.submit(execute, run, data, results, stages, threads): run for run in missing}
        for future in concurrent.futures.as_completed(futures):
            click.echo(
                f"{futures[future].name} failed: {future.exception()!r}" if future.exception() else future.result()
            )
    out.mkdir(parents=True, exist_ok=True)
    for name in tables or TABLES:
        (out / f"{name}.md").write_text(render(name, results)[0], encoding="utf-8")
    if any(future.exception() for future in futures):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
