"""Train the two networks that give a curator's probabilities: the calibrator, and the one that recognises duplicates.

    python examples/pretraining/advice.py DATA ONTOLOGIES --work FOLDER

DATA and ONTOLOGIES are as for pretrain.py, whose reranker this uses. The examples are kept in the work folder. That
also gets a folder such as `without_pato` for each ontology with two releases, with weights that had no part of it.
"""

import functools
from pathlib import Path

import click
import torch
from calibrator import Judged, fit_regression, planted_examples, release_examples, train_network
from duplicates import duplicate_examples, read_glossary, train_matcher
from graphs import RELEASED, readers, releases
from pretrain import kept

from pykeen_ate.fusion.advice.calibration import Calibrator
from pykeen_ate.fusion.advice.weights import FOLDER, save_pretrained
from pykeen_ate.memory import reuse_freed_memory

#: These graphs are left out, since each is much like one that is used.
SKIPPED = ("fb237_v1", "fb237_v3", "nell_v1", "nell_v3")
#: These give examples of duplicates, besides the ontologies with two releases.
WITH_SYNONYMS = ("GO:0005575", "GO:0050896", "XLMOD.obo.gz")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("ontologies", type=click.Path(exists=True, path_type=Path))
@click.option("--work", type=click.Path(path_type=Path), required=True)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=FOLDER)
def main(data: Path, ontologies: Path, work: Path, out: Path) -> None:
    """Gather each graph's examples, and train on all of them and without each released ontology."""
    reuse_freed_memory()
    samples = kept(work / "graphs", lambda: [sample for read in readers(data, ontologies) for sample in read()])
    pairs = {name: kept(work / "releases" / name, functools.partial(releases, data, name)) for name in RELEASED}
    graphs = {sample.name: sample for sample in samples if sample.name not in SKIPPED}
    graphs |= {name: older for name, (older, _) in pairs.items()}
    planted = {x: kept(work / "planted" / x, functools.partial(planted_examples, graphs[x])) for x in graphs}
    released = {x: kept(work / "released" / x, functools.partial(release_examples, *pairs[x])) for x in RELEASED}
    tables = {sample.name: sample.entities for sample in samples if sample.name in WITH_SYNONYMS}
    tables |= {name: older.entities for name, (older, _) in pairs.items()}
    glossary = kept(work / "glossary", functools.partial(read_glossary, data))
    compared = {
        name: kept(work / "duplicates" / name, functools.partial(duplicate_examples, table, glossary))
        for name, table in tables.items()
    }

    for left_out, folder in {None: out, **{name: work / f"without_{name}" for name in RELEASED}}.items():
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        calibrator = Calibrator()
        train_network(calibrator, Judged.concatenate([own for name, own in planted.items() if name != left_out]))
        fit_regression(calibrator, Judged.concatenate([own for name, own in released.items() if name != left_out]))
        save_pretrained(calibrator, folder)
        save_pretrained(train_matcher([own for name, own in compared.items() if name != left_out]), folder)
        click.echo(f"Wrote {folder}")


if __name__ == "__main__":
    main()
