"""The ``pykeen-ate`` command. Everything heavy is imported inside a command, so that ``--help`` is instant."""

import contextlib
import logging
import os
import shutil
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pykeen_ate
from pykeen_ate.errors import InputError
from pykeen_ate.memory import reuse_freed_memory

if TYPE_CHECKING:
    import pandas as pd

    from pykeen_ate.datasets import TextDataset
    from pykeen_ate.inference import Predictor

__all__ = ["main"]

_MAX_RELATIONS = 30
_PATH, _COUNT = click.Path(path_type=Path), click.IntRange(min=1)
_run = click.argument("run", type=_PATH)
_device = click.option("--device", help="cpu, cuda or cuda:N.  [default: a GPU if there is one]")
_entities = click.option("--entities", type=_PATH, metavar="FILE", help="Names and descriptions, in place of DATA's.")
_language = click.option("--language", default="en", help="Which of an RDF file's languages to read.")
_new_entities = click.option("--new-entities", type=_PATH, metavar="FILE", help="Entities to add first, by their text.")
_overwrite = click.option("--overwrite", is_flag=True, help="Replace what an earlier call wrote to --out.")
_max_queries = click.option("--max-queries", type=_COUNT, default=50_000, help="Fewer are faster; more find more.")


def _advise(error: click.UsageError) -> str:
    if isinstance(error, click.NoSuchOption) and error.option_name == "--out":
        return "This command has no --out, and prints its table. To keep that, add > FILE."
    if error.ctx is not None and error.ctx.info_name == "train" and "extra argument" in error.message:
        return f"{error.message}. Give a table of names and descriptions with --entities."
    return error.format_message()


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
        raise
    except click.UsageError as error:  # without a context, click prints no usage text
        raise click.UsageError(" ".join(_advise(error).split())) from error
    except (InputError, OSError) as error:
        raise click.ClickException(" ".join(str(error).splitlines())) from error


@contextlib.contextmanager
def _own_warnings_only() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    handler.addFilter(lambda record: record.name.startswith("pykeen_ate") or record.levelno >= logging.ERROR)
    for variable in ("TRANSFORMERS_VERBOSITY", "HF_HUB_VERBOSITY"):
        os.environ.setdefault(variable, "error")
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action=None if sys.warnoptions else "ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors(), _own_warnings_only():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="pykeen_ate")
def main() -> None:
    """Find a knowledge graph's missing links from its structure and its text.

    Entities and relations are given by id or by name. Tables go to standard output, as TSV unless it is a terminal.
    """
    reuse_freed_memory()


@main.command()
@click.argument("data")
@click.option("--out", type=_PATH, required=True, metavar="RUN", help="The folder to write.")
@click.option("--model", default="TextFusion", help="TextFusion, AATE, ATE, NLTransE, or Fast and a base's name.")
@click.option("--base", help="For ATE and AATE: TransE (the default), TransH, TransR or ComplEx.")
@click.option("--corpus", type=_PATH, help="Documents that mention the entities, or their index.")
@_entities
@_language
@click.option("--encoder", help="A Hugging Face encoder, a file of word vectors, or skipgram (no download).")
@click.option("--paper", is_flag=True, help="For ATE and AATE: the paper's full settings.")
@click.option("--epochs", type=_COUNT, help="The most epochs of each stage.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Decides the training and any split.")
@_device
@_overwrite
def train(
    data: str,
    out: Path,
    model: str,
    corpus: Path | None,
    entities: Path | None,
    language: str,
    encoder: str | None,
    seed: int,
    device: str | None,
    overwrite: bool,
    **preset: Any,
) -> None:
    """Train a model and save it as a run.

    DATA is a table of triples, an OBO or RDF file, a folder, or a registered dataset such as WordNetSample. If the
    training is interrupted, the same command resumes it.
    """
    from pykeen_ate.datasets import load_dataset
    from pykeen_ate.inference.folder import check_destination
    from pykeen_ate.inference.saving import choose_device

    out, device = check_destination(out, overwrite=overwrite), str(choose_device(device))
    dataset = load_dataset(data, entities=entities, seed=seed, language=language)
    model = pykeen_ate.get_preset(model, dataset.training, **preset)["pipeline"]["model"]
    options = {**preset, "model_kwargs": _encoder_options(model, encoder)}
    if corpus is not None:
        if model not in ("TextFusion", "AATE", "ATE"):
            raise InputError(f"{model} reads no corpus. TextFusion, AATE and ATE do.")
        dataset = dataset.replace(corpus=corpus)
    click.echo(f"{dataset.describe()}\n{_describe_coverage(dataset)}")

    resume = out.with_name(f".{out.name}.resume")
    try:
        result = pykeen_ate.train(dataset, model, seed=seed, device=device, resume_directory=resume, **options)
        pykeen_ate.save(result, out, overwrite=overwrite)
    except KeyboardInterrupt:
        raise click.ClickException("Interrupted. Run the same command again to resume.") from None
    shutil.rmtree(resume, ignore_errors=True)
    del result
    _print_results(pykeen_ate.load(out, device=device))
    click.echo(f"\nSaved the run in {out}")


def _encoder_options(model: str, encoder: str | None) -> dict[str, Any]:
    if encoder is None:
        return {}
    if model.startswith("Fast"):
        raise InputError(f"{model} reads no text, so it takes no --encoder.")
    if model == "TextFusion":
        return {"encoder": encoder}
    if model == "NLTransE" or encoder == "skipgram" or Path(encoder).is_file():
        return {"word_vectors": encoder}
    return {"encoder": encoder}


def _describe_coverage(dataset: "TextDataset") -> str:
    from pykeen_ate.mentions import link_descriptions

    triples = dataset.training.mapped_triples.numpy()
    tables = {"names and descriptions": link_descriptions(dataset.entities).coverage(triples)}
    if dataset.corpus is not None:
        tables["the corpus"] = dataset.corpus.coverage(dataset.entities, triples)
    shares = (f"{table['covered'].sum() / len(triples):.1%} in {source}" for source, table in tables.items())
    return f"Mention coverage of the training triples: {', '.join(shares)}"


def _print_results(predictor: "Predictor") -> None:
    from pykeen_ate.inference.export import format_table

    assessment = predictor.assess()
    tables = {"Link prediction on the test split (filtered)": assessment.link_prediction}
    if "testing" in predictor.graph.labelled:
        tables["Triple classification on the labelled test rows"] = assessment.classification
        relations = assessment.accuracy_by_relation
        which = "each relation" if len(relations) <= _MAX_RELATIONS else "the most frequent relations (report has all)"
        tables[f"Accuracy for {which}"] = relations.head(_MAX_RELATIONS)
    tables["Some test triples, and the model's best new tail"] = assessment.examples()
    for title, table in tables.items():
        click.echo(f"\n{title}:\n{format_table(table)}")


def _open(run: Path, device: str | None, new_entities: Path | None = None) -> "Predictor":
    predictor = pykeen_ate.load(run, device=device)
    if new_entities is not None:
        predictor.add_entities(new_entities)
    return predictor


def _print_table(table: "pd.DataFrame") -> None:
    from pykeen_ate.inference.export import export_table, format_table

    if sys.stdout.isatty():
        click.echo(format_table(table))
    else:
        export_table(table, sys.stdout)


@main.command()
@_run
@click.option("--head", metavar="ID", help="Predict this entity's tails.")
@click.option("--tail", metavar="ID", help="Predict this entity's heads.")
@click.option("--relation", metavar="ID", required=True)
@click.option("--top", "k", type=_COUNT, default=10, help="How many answers to list.")
@click.option("--include-known", is_flag=True, help="List known facts too.")
@_new_entities
@_device
def predict(run: Path, device: str | None, new_entities: Path | None, **query: Any) -> None:
    """Rank the tails of a head, or the heads of a tail."""
    if (query["head"] is None) == (query["tail"] is None):
        raise click.UsageError("Give either --head or --tail, and the other one is predicted.")
    table = _open(run, device, new_entities).predict(**query)
    _print_table(table)
    if known := table.attrs.get("known"):
        from pykeen_ate.inference.export import printable

        names = printable(", ".join(known[:5])) + (" and more" if len(known) > 5 else "")
        click.echo(f"Left out {len(known):,} known answer(s): {names}", err=True)


@main.command()
@_run
@click.argument("triples", type=_PATH)
@click.option("--true-share", type=float, help="The share of true triples that the probabilities assume.")
@_new_entities
@_device
def classify(run: Path, triples: Path, true_share: float | None, device: str | None, new_entities: Path | None) -> None:
    """Say whether each triple of a table is true."""
    predictor = _open(run, device, new_entities)
    table = predictor.classify(triples, true_share=true_share)
    _print_table(table)
    share = true_share or predictor.calibration.true_share
    click.echo(f"The probabilities assume that {100 * share:.3g}% of the triples are true.", err=True)
    if "label" in table and len(right := (table["label"] == table["prediction"]).dropna()):
        click.echo(f"Accuracy: {right.mean():.3f}, on {len(right):,} labelled row(s)", err=True)


@main.command()
@_run
@click.option("--relation", metavar="ID", help="Suggest triples of this relation only.")
@click.option("--top", "k", type=_COUNT, default=100, help="How many triples to list.")
@click.option("--exclude-test/--include-test", default=True, help="Include test facts to measure precision.")
@_max_queries
@_new_entities
@_device
def suggest(run: Path, device: str | None, new_entities: Path | None, **options: Any) -> None:
    """List the likeliest missing triples, with evidence."""
    table = _open(run, device, new_entities).suggest(**options)
    for_reading = ["head_name", "relation_name", "tail_name", "probability", "evidence"]
    _print_table(table[for_reading] if sys.stdout.isatty() else table)


@main.command()
@_run
@click.argument("head")
@click.argument("relation")
@click.argument("tail")
@_new_entities
@_device
def explain(run: Path, device: str | None, new_entities: Path | None, **triple: str) -> None:
    """Show why a triple scores as it does."""
    explanation = _open(run, device, new_entities).explain(**triple)
    if sys.stdout.isatty():
        click.echo(explanation)
    else:
        _print_table(explanation.to_frame())


@main.command()
@_run
@click.option("--out", type=_PATH, required=True, metavar="PAGE", help="The HTML file to write.")
@click.option("--top", "k", type=_COUNT, default=20, help="How many suggestions to show.")
@_max_queries
@_device
@_overwrite
def report(run: Path, out: Path, device: str | None, **options: Any) -> None:
    """Write a page of metrics and suggestions."""
    click.echo(f"Wrote {_open(run, device).report(out, **options)}", err=True)


@main.command()
@click.argument("data")
@click.argument("corpus", type=_PATH)
@click.option("--out", type=_PATH, required=True, metavar="INDEX", help="The folder to write.")
@_entities
@_language
@click.option("--workers", type=_COUNT, help="How many processes to use.  [default: all cores]")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers do the linking.")
@_overwrite
def mentions(data: str, corpus: Path, out: Path, entities: Path | None, language: str, **options: Any) -> None:
    """Index the sentences that mention two entities.

    CORPUS is a text, JSONL or Parquet file, a MediaWiki dump, or a folder of them. If the work is interrupted, the
    same command resumes it. The table gives the share of each relation's training triples that have a sentence.
    """
    from pykeen_ate.datasets import load_dataset

    dataset = load_dataset(data, entities=entities, language=language)
    index = pykeen_ate.build_index(dataset.entities, corpus, out, **options)
    table = index.coverage(dataset.entities, dataset.training.mapped_triples.numpy())
    _print_table(table.assign(relation=[dataset.relations[relation].id for relation in table["relation"]]))
    click.echo(f"Indexed {index.counts['pairs']:,} pairs from {index.counts['words']:,} words in {out}", err=True)
