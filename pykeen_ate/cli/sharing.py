"""The commands that take a run's proposals to other people and tools."""

import contextlib
import gc
from pathlib import Path
from typing import Any

import click

from pykeen_ate.cli.output import Output, out_option
from pykeen_ate.cli.shared import (
    COUNT,
    PATH,
    decisions_option,
    device_option,
    max_queries_option,
    open_run,
    overwrite_option,
    run_argument,
)

_FORMATS = click.Choice(["kgcl", "robot", "sssom", "tsv"], case_sensitive=False)
_PORT = click.IntRange(0, 65535)
#: At Python's default, a full garbage collection would hold up every few decisions for a third of a second.
_ALLOCATIONS_PER_COLLECTION = 20_000


@click.command()
@run_argument
@click.option("--out", type=PATH, required=True, metavar="PAGE", help="The HTML file to write.")
@click.option("--top", "k", type=COUNT, default=20, help="How many suggestions, and how many findings, to show.")
@decisions_option
@max_queries_option
@device_option
@overwrite_option
def report(run: Path, out: Path, decisions: tuple[Path, ...], device: str | None, **options: Any) -> None:
    """Write a page of suggestions, doubtful edges and metrics."""
    click.echo(f"Wrote {open_run(run, device, decisions=decisions).report(out, **options)}", err=True)


@click.command()
@run_argument
@click.argument("decisions", type=PATH, nargs=-1, required=True)
@click.option("--format", type=_FORMATS, required=True, help="KGCL holds the most kinds of change.")
@click.option("--first-id", metavar="ID", help="Number new terms that have no id from this one, such as PATO:0100000.")
@out_option
def export(run: Path, decisions: tuple[Path, ...], output: Output, **options: Any) -> None:
    """Print the accepted rows for an ontology's tools, and warn of any that the format cannot express.

    DECISIONS are one or more tables of proposals.
    """
    output.write_text(open_run(run, "cpu").export(list(decisions), **options).text)


@click.command()
@run_argument
@click.option("--decisions", type=PATH, required=True, metavar="FILE", help="The TSV or CSV file to keep them in.")
@click.option("--requests", type=PATH, metavar="FILE", help="New terms to place, as for the command place.")
@click.option("--port", type=_PORT, default=0, show_default="any that is free", help="The port on 127.0.0.1.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@device_option
def review(run: Path, decisions: Path, no_browser: bool, device: str | None, **options: Any) -> None:
    """Accept and reject proposals on a local page."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    with open_run(run, device).review(decisions, **options) as server, contextlib.suppress(KeyboardInterrupt):
        click.echo(server.url)
        click.echo(f"Each decision is saved to {decisions} at once. Stop with Ctrl-C.", err=True)
        if not no_browser:
            server.open_browser()
        server.wait()
