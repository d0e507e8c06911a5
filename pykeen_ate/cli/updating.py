"""The command that takes a run to the next release of its graph."""

from pathlib import Path
from typing import Any

import click

import pykeen_ate
from pykeen_ate.cli.output import Output, table_option
from pykeen_ate.cli.shared import PATH, device_option, run_argument
from pykeen_ate.cli.training import reading_options


@click.command()
@run_argument
@click.argument("data")
@click.option("--out", type=PATH, required=True, metavar="NEW", help="The folder to write. RUN is left as it is.")
@click.option("--corpus", type=PATH, metavar="DOCUMENTS", help="Documents to add to the run's, or their index.")
@table_option
@click.option("--overwrite", is_flag=True, help="Replace the file of --table. A run is never replaced.")
@reading_options
@device_option
def update(
    run: Path, data: str, out: Path, table: Path | None, overwrite: bool, device: str | None, **reading: Any
) -> None:
    """Take the graph's next release without training again.

    DATA is read as `train` reads it. The table lists the new, changed, merged and obsolete terms, the edges, and the
    new documents.
    """
    output = Output.checked(table, overwrite=overwrite)
    changes = pykeen_ate.load(run, device=device).update(data, out, **reading)
    output.write_table(changes)
    counts = ", ".join(f"{count:,} {change}(s)" for change, count in changes["change"].value_counts(sort=False).items())
    click.echo(f"Saved the run in {out}: {counts or 'nothing changed'}", err=True)
