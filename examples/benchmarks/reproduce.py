"""Train the runs behind the docs' tables, store each result as JSON, and render the tables.

    python examples/benchmarks/reproduce.py DATA [TABLE ...]

A run that has a result is not repeated, and one that was interrupted goes on from its last epoch. Runs that have a
stage in common, such as a base and its ATE and AATE, train it once. To measure again, add --results NEW.
"""

import concurrent.futures
import fnmatch
import itertools
import json
import logging
import multiprocessing
import os
import resource
import time
import tomllib
from collections.abc import Iterable
from pathlib import Path

import click
import torch
from experiments import TASKS as PAPER_TASKS
from experiments import Run, inputs
from fusion_experiments import TASKS as FUSION_TASKS
from fusion_tables import TABLES as FUSION_TABLES
from tables import TABLES as PAPER_TABLES
from tables import render

from pykeen_ate.memory import reuse_freed_memory
from pykeen_ate.storage import atomic_file, cache_directory

HERE = Path(__file__).parent
VERSION = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
TASKS, TABLES = PAPER_TASKS | FUSION_TASKS, PAPER_TABLES | FUSION_TABLES


def execute(run: Run, data: Path, results: Path, stages: Path, threads: int) -> str:
    """Do one run in a process of its own, so that its time and peak memory are its own."""
    reuse_freed_memory()
    torch.set_num_threads(threads)
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    resumed: list[logging.LogRecord] = []
    loop_logger = logging.getLogger("pykeen_ate.training.loop")
    loop_logger.setLevel(logging.INFO)
    loop_logger.addFilter(lambda record: bool(resumed.append(record)))  # type: ignore[func-returns-value]

    start, is_cold = time.monotonic(), not any(cache_directory("sentences").iterdir())
    cpu_start = time.process_time()
    record = TASKS[run.task](run, data, stages)
    record["version"] = VERSION
    record["cost"] = {
        "seconds": round(time.monotonic() - start),
        "cpu_seconds": round(time.process_time() - cpu_start),
        "threads": threads,
        "empty_cache": is_cold,
        "stages_reused": len(resumed),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    with atomic_file(results / f"{run.name}.json") as draft:
        draft.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
    return f"{run.name}: {record.get('test') or record.get('classification') or ''} {record['cost']}"


def choose_runs(tables: Iterable[str], patterns: Iterable[str], results: Path) -> list[Run]:
    """List those of the tables' runs that match a pattern, in the patterns' order."""
    needed = {run.name: run for name in tables for run in render(TABLES[name], results)[1]}
    names = []
    for pattern in patterns:
        if not (matches := [name for name in needed if fnmatch.fnmatchcase(name.lower(), pattern.lower())]):
            raise click.ClickException(f"No run matches {pattern!r}. Their names are like {next(iter(needed))}.")
        names += matches
    return [needed[name] for name in dict.fromkeys(names)]


def train_all(runs: list[Run], data: Path, results: Path, stages: Path, jobs: int) -> bool:
    """Do the runs, so many at a time, and say whether all succeeded. Ctrl-C starts no further one."""
    threads = max(1, torch.get_num_threads() // jobs)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    context, waiting, succeeded = multiprocessing.get_context("spawn"), iter(runs), True
    running: dict[concurrent.futures.Future[str], Run] = {}
    with concurrent.futures.ProcessPoolExecutor(jobs, context, max_tasks_per_child=1) as pool:
        while True:
            for run in itertools.islice(waiting, jobs - len(running)):  # a queued run could not be cancelled
                running[pool.submit(execute, run, data, results, stages, threads)] = run
            if not running:
                return succeeded
            for future in concurrent.futures.wait(running, return_when="FIRST_COMPLETED").done:
                run, error = running.pop(future), future.exception()
                click.echo(f"{run.name} failed: {error!r}" if error else future.result(), err=True)
                succeeded &= error is None


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--only", multiple=True, help="Train only the runs whose names match one of these patterns, in order.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Runs at a time, which share the cores.")
@click.option("--results", type=click.Path(path_type=Path), help="For the JSON.  [default: the repository's]")
@click.option("--stages", type=click.Path(path_type=Path), default=Path("benchmark_stages"), show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="For the tables.  [default: --results, or the docs]")
def main(
    data: Path,
    tables: tuple[str, ...],
    only: tuple[str, ...],
    jobs: int,
    results: Path | None,
    stages: Path,
    out: Path | None,
) -> None:
    """Run what is missing, and render."""
    out = out or results or HERE.parents[1] / "docs" / "tables"
    results, tables = results or HERE / "results", tables or tuple(TABLES)
    runs = choose_runs(tables, only or ("*",), results)
    missing = [run for run in runs if not (results / f"{run.name}.json").is_file()]
    if absent := sorted({name for run in missing for name in inputs(run) if not (data / name).exists()}):
        raise click.ClickException(f"{data} lacks {', '.join(absent)}. See examples/data/download_benchmarks.py.")
    advice = "" if missing else " To measure again, add --results NEW."
    click.echo(f"{len(runs) - len(missing)} run(s) are stored in {results}; {len(missing)} to train.{advice}", err=True)
    succeeded = train_all(missing, data, results, stages, jobs)
    out.mkdir(parents=True, exist_ok=True)
    for name in tables:
        (out / f"{name}.md").write_text(table := render(TABLES[name], results)[0], encoding="utf-8")
        click.echo(f"\n{name}:\n{table}", nl=False)
    if not succeeded:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
