"""What the commands share: options, and opening a run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import pykeen_ate

if TYPE_CHECKING:
    from pykeen_ate.predictor import Predictor

PATH, COUNT = click.Path(path_type=Path), click.IntRange(min=1)
run_argument = click.argument("run", type=PATH)
device_option = click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
_new_entities = click.option("--new-entities", type=PATH, metavar="FILE", help="Entities to add first, by their text.")
_new_triples = click.option(
    "--new-triples", type=PATH, metavar="FILE", help="Facts to add first. An unknown head or tail is a new entity."
)
_columns = click.option(
    "--columns",
    metavar="ROLE=COLUMN,...",
    multiple=True,
    callback=lambda context, option, values: ",".join(values) or None,
    help="Which column plays which role in a table of triples or of new entities, as for train.",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what an earlier call wrote to --out.")
decisions_option = click.option(
    "--decisions", type=PATH, metavar="FILE", multiple=True, help="Count accepted rows as facts. May be repeated."
)
max_queries_option = click.option("--max-queries", type=COUNT, default=50_000, help="Fewer are faster; more find more.")


def new_entities_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--new-entities``, ``--new-triples``, and the ``--columns`` by which their tables are read."""
    return _new_entities(_new_triples(_columns(command)))


def open_run(
    run: Path,
    device: str | None,
    new_entities: Path | None = None,
    decisions: Sequence[Path] = (),
    columns: str | None = None,
    new_triples: Path | None = None,
) -> "Predictor":
    """Load a run, and add any new entities, triples and decisions to it."""
    predictor = pykeen_ate.load(run, device=device)
    if new_entities is not None or new_triples is not None:
        predictor.add_entities(new_entities, new_triples, columns=columns)
    if decisions:
        predictor.set_decisions(decisions)
    return predictor
