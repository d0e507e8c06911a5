"""The commands that read a user's data."""

import gc
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pykeen_ate
from pykeen_ate.cli.output import Output, table_option
from pykeen_ate.cli.shared import COUNT, PATH, device_option, overwrite_option
from pykeen_ate.errors import InputError

if TYPE_CHECKING:
    from pykeen_ate.datasets import TextDataset
    from pykeen_ate.predictor import Predictor

_MAX_RELATIONS = 30
_entities = click.option("--entities", type=PATH, metavar="FILE", help="Names and descriptions, in place of DATA's.")
_columns = click.option(
    "--columns",
    metavar="ROLE=COLUMN,...",
    multiple=True,
    callback=lambda context, option, values: ",".join(values) or None,
    help="Which column, by header or number, plays which role: head, relation, tail, label, negated or qualifier in "
    "the triples; id, name, description, aliases, type or text in the entities' table.",
)
_relation = click.option("--relation", metavar="NAME", help="The relation of every row, for a table of two columns.")
_language = click.option("--language", default="en", help="Which of an RDF file's languages to read.")


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how its DATA is read."""
    return _entities(_columns(_relation(_language(command))))


@click.command()
@click.argument("data")
@click.option("--out", type=PATH, required=True, metavar="RUN", help="The folder to write.")
@click.option(
    "--model",
    help="TextFusion, ZeroShotFusion, TextEnhanced, WordAligned, AATE, ATE, NLTransE, or any of PyKEEN's models.  "
    "[default: TextFusion]",
)
@click.option(
    "--base",
    help="For TextFusion, TextEnhanced, WordAligned, ATE and AATE: a PyKEEN model, such as TransE, ComplEx or MuRE.",
)
@click.option(
    "--from", "from_run", type=PATH, metavar="RUN", help="Go on training this run's model. DATA may have grown since."
)
@click.option("--corpus", type=PATH, help="Documents that mention the entities, or their index.")
@reading_options
@click.option(
    "--encoder",
    help="A Hugging Face encoder, a file of word vectors, skipgram (no download), or none (only --vectors).  "
    "[default: one that suits the text's language]",
)
@click.option(
    "--vectors", type=PATH, metavar="FILE", help="Your own entity vectors, by id, in any format that embed writes."
)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers encode the text.")
@click.option("--paper", is_flag=True, help="For ATE and AATE: the paper's full settings.")
@click.option(
    "--task",
    type=click.Choice(["ranking", "classification"]),
    default="ranking",
    help="What ATE, AATE and the Fast models are trained for. Classification needs labelled validation rows.",
)
@click.option("--epochs", type=COUNT, help="The epochs of each stage, unless it stops early.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Decides the training and any split.")
@device_option
@overwrite_option
def train(
    data: str,
    out: Path,
    model: str | None,
    from_run: Path | None,
    corpus: Path | None,
    entities: Path | None,
    columns: str | None,
    relation: str | None,
    language: str,
    encoder: str | None,
    vectors: Path | None,
    scheduler: str | None,
    seed: int,
    device: str | None,
    overwrite: bool,
    **preset: Any,
) -> None:
    """Train a model and save it as a run.

    DATA is a table of triples, an ontology, a folder, or a registered dataset such as WordNetSample. If the
    training is interrupted, the same command resumes it.
    """
    import pyarrow

    from pykeen_ate.api import model_options
    from pykeen_ate.continuation import Continuation
    from pykeen_ate.datasets import load_dataset
    from pykeen_ate.datasets.size import GraphSize
    from pykeen_ate.models.footprint import check_fits
    from pykeen_ate.runs.folder import check_destination
    from pykeen_ate.runs.saving import choose_device

    out, device = check_destination(out, overwrite=overwrite), str(choose_device(device))
    check_fits(model or "TextFusion", GraphSize.of_files(data, entities))
    dataset = load_dataset(data, entities=entities, seed=seed, language=language, columns=columns, relation=relation)
    start = None if from_run is None else Continuation(from_run, dataset)
    if start is not None:
        start.check_names(model, preset["base"])
        dataset, model = start.dataset, start.model
    model = pykeen_ate.get_preset(model or "TextFusion", dataset.training, **preset)["pipeline"]["model"]
    check_fits(model, GraphSize.of(dataset.entities, dataset.training.num_triples))
    options = {**preset, "vectors": vectors, "from_run": start, "model_kwargs": _encoder_options(model, encoder)}
    if scheduler is not None:
        if "vectors" not in model_options(model):
            raise InputError(f"{model} makes no sentence vectors, so it takes no --scheduler.")
        options["model_kwargs"]["encoder_kwargs"] = {"scheduler": scheduler}
    if corpus is not None:
        if model not in ("TextFusion", "AATE", "ATE"):
            raise InputError(f"{model} reads no corpus. TextFusion, AATE and ATE do.")
        dataset = dataset.replace(corpus=corpus)
    click.echo(f"{dataset.describe()}\n{_describe_coverage(dataset)}")

    pyarrow.default_memory_pool().release_unused()  # what the tables took while they were read
    resume = out.with_name(f".{out.name}.resume")
    try:
        result = pykeen_ate.train(dataset, model, seed=seed, device=device, resume_directory=resume, **options)
        pykeen_ate.save(result, out, overwrite=overwrite)
    except KeyboardInterrupt:
        raise click.ClickException("Interrupted. Run the same command again to resume.") from None
    shutil.rmtree(resume, ignore_errors=True)
    del result, dataset, start, options
    gc.collect()  # a model refers to itself, and must be gone before the run is read again
    _print_results(pykeen_ate.load(out, device=device))
    click.echo(f"\nSaved the run in {out}")


def _encoder_options(model: str, encoder: str | None) -> dict[str, Any]:
    """Give ``--encoder`` under the model's name for it. ATE has one for word vectors and one for a transformer."""
    from pykeen_ate.api import model_options

    if encoder is None:
        return {}
    names = model_options(model)
    if "text" not in names:
        raise InputError(f"{model} reads no text, so it takes no --encoder. Use it as the --base of TextEnhanced.")
    is_word_vectors = encoder == "skipgram" or Path(encoder).is_file()
    if "word_vectors" in names and (is_word_vectors or "encoder" not in names):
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
    from pykeen_ate.curation.common.tables import format_table
    from pykeen_ate.curation.reporting.assessment import inline_intervals

    assessment = predictor.assess()
    tables = {
        "Link prediction on the test split (filtered, with 95% intervals)": inline_intervals(assessment.link_prediction)
    }
    if "testing" in predictor.graph.labelled:
        tables["Triple classification on the labelled test rows"] = inline_intervals(assessment.classification)
        relations = assessment.accuracy_by_relation
        which = "each relation" if len(relations) <= _MAX_RELATIONS else "the most frequent relations (report has all)"
        tables[f"Accuracy for {which}"] = relations.head(_MAX_RELATIONS)
    tables["Some test triples, and the model's best new tail"] = assessment.examples()
    for title, table in tables.items():
        click.echo(f"\n{title}:\n{format_table(table)}")


@click.command()
@click.argument("data")
@click.argument("corpus", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="INDEX", help="The folder to write.")
@table_option
@reading_options
@click.option("--workers", type=COUNT, help="How many processes to use.  [default: all cores]")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers do the linking.")
@overwrite_option
def mentions(
    data: str,
    corpus: Path,
    out: Path,
    table: Path | None,
    entities: Path | None,
    columns: str | None,
    relation: str | None,
    language: str,
    **options: Any,
) -> None:
    """Index the sentences that mention two entities.

    CORPUS is a text, JSONL or Parquet file, a MediaWiki dump, or a folder of them. If the work is interrupted, the
    same command resumes it. The table gives the share of each relation's training triples that have a sentence.
    """
    from pykeen_ate.datasets import load_dataset

    output = Output.checked(table, overwrite=options["overwrite"])
    dataset = load_dataset(data, entities=entities, language=language, columns=columns, relation=relation)
    index = pykeen_ate.build_index(dataset.entities, corpus, out, **options)
    coverage = index.coverage(dataset.entities, dataset.training.mapped_triples.numpy())
    output.write_table(coverage.assign(relation=[dataset.relations[number].id for number in coverage["relation"]]))
    click.echo(f"Indexed {index.counts['pairs']:,} pairs from {index.counts['words']:,} words in {out}", err=True)
