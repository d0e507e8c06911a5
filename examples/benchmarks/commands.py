"""Time and peak memory of every command on one graph, and the time of the Python call inside it.

    python examples/benchmarks/commands.py GRAPH --work FOLDER [--only 'train*'] [-- OPTIONS OF TRAIN]

Each step has a process of its own. The questions are put to TextFusion's run, which stays in FOLDER with the cache of
vectors. So in a new folder, the first step is a first run. Times are seconds of CPU, summed over the threads.

To compare with another version of the package, put that on PYTHONPATH and give another folder.
"""

import concurrent.futures
import contextlib
import fnmatch
import functools
import json
import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import pandas as pd

MODELS = ("TextFusion", "ZeroShotFusion", "TextEnhanced", "WordAligned", "AATE", "FastComplEx")
#: How many test triples are ranked, classified, and asked about one at a time.
RANKED, CLASSIFIED, ASKED = 2000, 1000, 100
#: The documents that are made up are the start of so many entities' descriptions.
DOCUMENTS, CHARACTERS = 2000, 200
COLUMNS = ["head", "relation", "tail"]
#: A step gives the seconds of its Python call.
Step = Callable[[], float]


def seconds(call: Callable[[], Any]) -> float:
    """Time a call."""
    start = time.process_time()
    call()
    return time.process_time() - start


def command(name: str, *arguments: object) -> float:
    """Run a command, and give the time that it spent in the Python call of the same name."""
    import pykeen_ate
    from pykeen_ate.cli import main

    owner = pykeen_ate if name == "train" else pykeen_ate.Predictor
    call, spent = getattr(owner, name), []

    def timed(*args: Any, **kwargs: Any) -> Any:
        start, result = time.process_time(), call(*args, **kwargs)
        spent.append(time.process_time() - start)
        return result

    setattr(owner, name, timed)
    main([name, *map(str, arguments)], standalone_mode=False)
    return sum(spent)


def evaluate(run: Path, name: str, limit: int | None = None) -> float:
    """Rank the test triples, or the first so many, with the named evaluator."""
    from pykeen.evaluation import evaluator_resolver

    import pykeen_ate

    predictor = pykeen_ate.load(run)
    splits, evaluator = predictor.graph.splits, evaluator_resolver.make(name)
    asked, known = splits["testing"][:limit], list(splits.values())
    return seconds(lambda: evaluator.evaluate(predictor.model, asked, additional_filter_triples=known, batch_size=256))


def warm_query(run: Path, triples: Path) -> float:
    """Give the median time of a question, in a process that answers many."""
    import pykeen_ate

    predictor, asked = pykeen_ate.load(run), pd.read_csv(triples, dtype=str).head(ASKED)
    questions = asked[["head", "relation"]].to_dict("records")
    return statistics.median(seconds(functools.partial(predictor.predict, **question)) for question in questions)


def first_queue(run: Path, decisions: Path) -> float:
    """Start the review page, and ask for it until it shows a proposal."""
    import pykeen_ate

    def is_busy(url: str) -> bool:
        with urllib.request.urlopen(url) as page:
            return b'<h1 class="busy">' in page.read()

    shutil.rmtree(Path(os.environ["PYKEEN_ATE_HOME"], "queues"), ignore_errors=True)
    predictor, start = pykeen_ate.load(run), time.process_time()
    with predictor.review(decisions) as server:
        while is_busy(server.url):
            time.sleep(0.2)
        return time.process_time() - start


def write_inputs(run: Path, work: Path, sizes: tuple[int, ...]) -> None:
    """Make up triples, decisions, documents and requests from a run's own test triples and text."""
    entities, relations = (pd.read_parquet(run / f"{name}.parquet") for name in ("entities", "relations"))
    test = pd.read_parquet(run / "testing.parquet")[COLUMNS].sample(frac=1, random_state=0).head(CLASSIFIED)
    tables = dict(zip(COLUMNS, (entities, relations, entities), strict=True))
    triples = pd.DataFrame({name: table["id"].to_numpy()[test[name]] for name, table in tables.items()})
    triples.to_csv(work / "triples.csv", index=False)
    triples.assign(action="remove", decision="accept").head(ASKED).to_csv(work / "decisions.tsv", sep="\t", index=False)
    texts = (entities["name"] + ": " + entities["description"].str[:CHARACTERS]).head(DOCUMENTS)
    texts.to_frame("text").to_json(work / "documents.jsonl", orient="records", lines=True)
    for size in sizes:
        kinds, others = (entities.sample(size, replace=True, random_state=seed).reset_index() for seed in (1, 2))
        words = others["name"].str.split().str[0]
        definitions = (
            "A " + kinds["name"] + " for " + others["name"] + ". " + kinds["description"].str[: CHARACTERS // 2]
        )
        requests = pd.DataFrame({"name": words + " " + kinds["name"], "definition": definitions})
        requests.assign(id=[f"NEW:{n}" for n in range(size)]).to_csv(work / f"requests{size}.csv", index=False)


def steps(graph: str, work: Path, sizes: tuple[int, ...], documents: Path, options: tuple[str, ...]) -> Iterator[Any]:
    """Yield each step's title and function. The inputs of the questions are made once the run is there."""

    def step(*arguments: object) -> Step:
        return functools.partial(command, *arguments)  # type: ignore[arg-type]

    for model in MODELS:
        yield f"train {model}", step("train", graph, "--model", model, "--out", work / model, "--overwrite", *options)
    run, triples = work / MODELS[0], work / "triples.csv"
    if not run.exists():
        return
    write_inputs(run, work, sizes)
    head, relation, tail = pd.read_csv(triples, dtype=str).iloc[0]
    yield "PyKEEN's evaluation", functools.partial(evaluate, run, "RankBased", RANKED)
    yield "ranking the test set", functools.partial(evaluate, run, "DetailedRank")
    yield "predict", step("predict", run, "--head", head, "--relation", relation)
    yield "predict, warm", functools.partial(warm_query, run, triples)
    yield "explain", step("explain", run, head, relation, tail)
    yield "classify", step("classify", run, triples)
    yield "suggest", step("suggest", run)
    yield "audit", step("audit", run)
    yield from ((f"place {size:,}", step("place", run, work / f"requests{size}.csv")) for size in sizes)
    yield "read", step("read", run, documents)
    shutil.rmtree(work / "updated", ignore_errors=True)
    yield "update", step("update", run, graph, "--out", work / "updated")
    yield "export", step("export", run, work / "decisions.tsv", "--format", "tsv")
    yield "report", step("report", run, "--out", work / "report.html", "--overwrite")
    yield "review, first queue", functools.partial(first_queue, run, work / "reviewed.tsv")


def measure(step: Step) -> dict[str, float]:
    """Give the cost of the present process after a step."""
    from pykeen_ate.memory import reuse_freed_memory

    reuse_freed_memory()
    with contextlib.redirect_stdout(sys.stderr):
        call = step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"command": round(time.process_time(), 1), "call": round(call, 3), "gigabytes": round(peak / 1e9, 2)}


@click.command(help=__doc__)
@click.argument("graph")
@click.argument("options", nargs=-1)
@click.option("--work", type=click.Path(path_type=Path), required=True)
@click.option("--only", multiple=True, default=["*"], help="A pattern for the steps' titles. May be repeated.")
@click.option("--requests", "sizes", multiple=True, default=[200], help="How many to place. May be repeated.")
@click.option("--documents", type=click.Path(exists=True, path_type=Path), help="By default the descriptions.")
@click.option("--results", type=click.Path(path_type=Path), help="The JSON file to add the figures to.")
def main(graph: str, options: tuple[str, ...], work: Path, only: tuple[str, ...], **given: Any) -> None:
    """Print a line for each step. The commands' own output goes to standard error."""
    work.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("PYKEEN_ATE_HOME", str(work / "cache"))
    results, documents = given["results"] or work / "results.json", given["documents"] or work / "documents.jsonl"
    figures = json.loads(results.read_text(encoding="utf-8")) if results.exists() else {}
    for title, step in steps(graph, work, given["sizes"], documents, options):
        if not any(fnmatch.fnmatch(title, pattern) for pattern in only):
            continue
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                figures[title] = pool.submit(measure, step).result()
            except click.ClickException as error:
                click.echo(f"{title}: refused. {error.message}")
                continue
        click.echo("{}: {command} s, of which {call} s in the call; {gigabytes} GB".format(title, **figures[title]))
        results.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
