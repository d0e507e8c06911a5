"""Time and peak memory of the commands on one graph, each in a process of its own.

    python examples/benchmarks/scale.py DATA RUN [--no-suggest] [OPTIONS OF TRAIN]

A RUN that exists is not trained again. The questions are those of random test triples. A warm query is the median of
a hundred different ones, asked one at a time in one process. The time of a change is the median of five.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click

COMMAND = [sys.executable, "-c", "from pykeen_ate.cli import main; main()"]


def measure(*arguments: object) -> None:
    """Run a command, and print its cost."""
    start = time.monotonic()
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{arguments[0]} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    click.echo(f"{arguments[0]}: {time.monotonic() - start:.1f} s, {peak / 1e9:.2f} GB")


def questions(run: Path, count: int) -> list[dict[str, str]]:
    """Give the heads and relations of some test triples, from all over the split."""
    import pandas as pd

    test = pd.read_parquet(run / "testing.parquet").sample(count, random_state=0)
    entities, relations = (
        pd.read_parquet(run / f"{x}.parquet", columns=["id"])["id"] for x in ("entities", "relations")
    )
    return [{"head": entities[row.head], "relation": relations[row.relation]} for row in test.itertuples()]


def warm_queries(run: Path) -> None:
    """Print the time of a question once the run has answered others, and that of the first after a change."""
    import pandas as pd

    import pykeen_ate
    from pykeen_ate.memory import reuse_freed_memory

    reuse_freed_memory()
    predictor, asked = pykeen_ate.load(run), questions(run, 100)

    def seconds(question: dict[str, str], change: Callable[[], None] = lambda: None) -> float:
        start = time.perf_counter()
        change()
        predictor.predict(**question)
        return time.perf_counter() - start

    click.echo(f"warm query: {1000 * statistics.median(map(seconds, asked)):.0f} ms")

    def after_an_edge(number: int) -> float:
        edge = asked[number]["head"], asked[number]["relation"], asked[number + 1]["head"]
        return seconds(asked[number], lambda: predictor.add_triples([edge]))

    def after_an_entity(number: int) -> float:
        model = predictor.entities[predictor.entity_to_id[asked[number]["head"]]]
        table = pd.DataFrame([{"id": f"new {number}", "name": f"new {model.label}", "description": model.description}])
        return seconds({**asked[number], "head": f"new {number}"}, lambda: predictor.add_entities(table))

    for what, after in (("an edge", after_an_edge), ("an entity", after_an_entity)):
        first, *others = map(after, range(6))
        click.echo(f"adding {what}, and a query: {statistics.median(others):.1f} s; the first time {first:.1f} s")


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("data")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--suggest/--no-suggest", default=True)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def main(data: str, run: Path, suggest: bool, options: tuple[str, ...]) -> None:
    """Print a line for each command. Their own output goes to standard error."""
    if not run.exists():
        measure("train", data, "--out", run, *options)
    (question,) = questions(run, 1)
    measure("predict", run, "--head", question["head"], "--relation", question["relation"])
    if suggest:
        measure("suggest", run)
    warm_queries(run)


if __name__ == "__main__":
    main()
