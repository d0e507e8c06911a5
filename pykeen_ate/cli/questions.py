"""The commands that ask a run."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pykeen_ate.cli.output import Output, out_option
from pykeen_ate.cli.shared import (
    COUNT,
    PATH,
    decisions_option,
    device_option,
    max_queries_option,
    new_entities_option,
    open_run,
    run_argument,
)

if TYPE_CHECKING:
    import pandas as pd

    from pykeen_ate.predictor import Predictor

#: The columns of a table of proposals that fit on a terminal.
_FOR_READING = ["head_name", "relation_name", "tail_name", "probability", "evidence"]


def _open(options: dict[str, Any]) -> "Predictor":
    """Open the run, and take the options that were used for it out of the dictionary."""
    names = ("run", "device", "new_entities", "new_triples", "decisions", "columns")
    return open_run(**{name: options.pop(name) for name in names})


def _asks_a_run(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say what is known and where to write, and call it with the predictor."""

    @out_option
    @decisions_option
    @new_entities_option
    @device_option
    @functools.wraps(command)
    def call(**options: Any) -> None:
        command(_open(options), **options)

    return call


def _write_proposals(output: Output, table: "pd.DataFrame", *first_columns: str) -> None:
    output.write_table(table[[*first_columns, *_FOR_READING]] if output.is_terminal else table)
    if not len(table):
        click.echo("There is nothing to propose.", err=True)


def _say_what_to_expect(table: "pd.DataFrame") -> None:
    if len(table):
        likely, expected = (table["probability"] >= 0.5).sum(), table["probability"].sum()
        words = f"Expect to accept about {expected:.0f} of {len(table):,} row(s)."
        click.echo(f"{words} Rows with a probability of .5 or more: {likely or 'none'}.", err=True)


@click.command()
@run_argument
@click.option("--head", metavar="ID", multiple=True, help="Predict this entity's tails. May be repeated.")
@click.option("--tail", metavar="ID", multiple=True, help="Predict this entity's heads. May be repeated.")
@click.option("--relation", metavar="ID", multiple=True, help="May be repeated.")
@click.option("--questions", type=PATH, metavar="FILE", help="A table of head, relation and tail with one part empty.")
@click.option("--type", metavar="TYPE", multiple=True, help="List entities of this type or class only.")
@click.option("--among", type=PATH, metavar="FILE", help="List only these candidates: one id or name in each row.")
@click.option("--top", "k", type=COUNT, default=10, help="How many answers to list for each question.")
@click.option("--include-known", is_flag=True, help="List known facts too.")
@out_option
@decisions_option
@new_entities_option
@device_option
def predict(output: Output, **query: Any) -> None:
    """Rank the tails of a head, the heads of a tail, or the relations between both."""
    num_ends = bool(query["head"]) + bool(query["tail"])
    if bool(num_ends) == bool(query["questions"]) or (num_ends == 2 and query["relation"]):
        raise click.UsageError("Give either --head or --tail with --relation, or both without it, or --questions.")
    if num_ends == 1 and not query["relation"]:
        raise click.UsageError("Missing option '--relation'.")
    for name in ("head", "relation", "tail"):
        query[name] = query[name][0] if len(query[name]) == 1 else query[name] or None
    table = _open(query).predict(**query)
    if "question" in table and output.is_terminal:
        table = table.drop(columns=["head", "relation", "tail", "name", "description"])
    output.write_table(table)
    if "question" not in table and (known := table.attrs.get("known")):
        from pykeen_ate.curation.common.tables import printable

        names = printable(", ".join(known[:5])) + (" and more" if len(known) > 5 else "")
        click.echo(f"Left out {len(known):,} known answer(s): {names}", err=True)


@click.command()
@run_argument
@click.argument("triples", type=PATH)
@click.option("--true-share", type=float, help="The share of true triples in the table, if you know it.")
@_asks_a_run
def classify(predictor: "Predictor", output: Output, triples: Path, true_share: float | None) -> None:
    """Say whether each triple of a table is true."""
    table = predictor.classify(triples, true_share=true_share, columns=click.get_current_context().params["columns"])
    output.write_table(table)
    if (share := table.attrs["true_share"]) is not None:
        click.echo(f"The probabilities assume that {100 * share:.3g}% of the triples are true.", err=True)
    if "label" in table and len(right := (table["label"] == table["prediction"]).dropna()):
        click.echo(f"Accuracy: {right.mean():.3f}, on {len(right):,} labelled row(s)", err=True)


@click.command()
@run_argument
@click.option("--relation", metavar="ID", multiple=True, help="Suggest triples of this relation only.")
@click.option("--under", metavar="ID", multiple=True, help="Suggest triples about this term's branch only.")
@click.option("--type", metavar="TYPE", multiple=True, help="Suggest only triples with an end of this type or class.")
@click.option(
    "--top", "k", type=COUNT, help="How many triples to list. By default up to 100 that are not too unlikely."
)
@click.option("--include-entailed", is_flag=True, help="Also list triples that follow from the stated ones.")
@click.option("--exclude-test/--include-test", default=True, help="Include test facts to measure precision.")
@max_queries_option
@_asks_a_run
def suggest(predictor: "Predictor", output: Output, **options: Any) -> None:
    """List the likeliest missing triples, with evidence."""
    table = predictor.suggest(**options)
    _write_proposals(output, table)
    _say_what_to_expect(table)


@click.command()
@run_argument
@click.argument("documents", type=PATH, nargs=-1, required=True)
@click.option("--top", "k", type=COUNT, default=100, help="How many facts to list.")
@click.option("--relation", metavar="ID", multiple=True, help="List facts of this relation only. May be repeated.")
@click.option("--encoder", metavar="NAME", help="Learn a new reader on this encoder; skipgram needs no download.")
@click.option("--scheduler", metavar="ADDRESS", help="Read on this Dask cluster.")
@_asks_a_run
def read(predictor: "Predictor", output: Output, **options: Any) -> None:
    """List the facts that documents state and the graph lacks.

    DOCUMENTS are files or folders of PDF, Word, HTML, Markdown, text, CSV, Excel, JSONL or Parquet.
    """
    _write_proposals(output, predictor.read(**options))


@click.command()
@run_argument
@click.argument("requests", type=PATH)
@click.option("--top", "k", type=COUNT, default=5, help="How many rows of each kind to list for a request.")
@_asks_a_run
def place(predictor: "Predictor", output: Output, requests: Path, k: int) -> None:
    """Find duplicates, parents and children of requested terms.

    REQUESTS is a table with a name, and perhaps an id, a definition, synonyms and a suggested parent.
    """
    table = predictor.place(requests, k)
    if not len(table) and table.attrs["problems"]:
        raise click.ClickException(f"No request of {requests} could be placed.")
    _write_proposals(output, table, "finding")
    if count := table.query("finding == 'duplicate' and probability >= 0.2")["request"].nunique():
        click.echo(f"{count:,} request(s) may duplicate a term: see the rows with the finding duplicate.", err=True)


@click.command()
@run_argument
@click.option(
    "--top", "k", type=COUNT, help="How many findings to list. By default up to 200 that are not too unlikely."
)
@click.option(
    "--finding",
    type=click.Choice(["cycle", "disjoint", "conflict", "unlikely", "duplicate", "redundant"], case_sensitive=False),
    multiple=True,
    help="List findings of this kind only.",
)
@_asks_a_run
def audit(predictor: "Predictor", output: Output, **options: Any) -> None:
    """List edges that may be wrong, and likely duplicates."""
    table = predictor.audit(**options)
    _write_proposals(output, table, "finding")
    _say_what_to_expect(table[table["finding"] != "redundant"])
    for finding, count in table.attrs["found"].items():
        if (listed := (table["finding"] == finding).sum()) < count and finding in (options["finding"] or [finding]):
            click.echo(
                f"Listed {listed:,} of {count:,} findings of the kind {finding}. See --finding and --top.", err=True
            )


@click.command()
@run_argument
@click.argument("head")
@click.argument("relation")
@click.argument("tail")
@_asks_a_run
def explain(predictor: "Predictor", output: Output, **triple: str) -> None:
    """Show why a triple scores as it does."""
    explanation = predictor.explain(**triple)
    if output.is_terminal:
        click.echo(explanation)
    else:
        output.write_table(explanation.to_frame())
