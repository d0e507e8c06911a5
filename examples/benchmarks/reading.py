"""What the reader adds: new facts from new abstracts on ChemDisGene, and TextFusion's MRR with a corpus.

python examples/benchmarks/reading.py facts DATA/chemdisgene
python examples/benchmarks/reading.py fusion DATA/codex_s
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

import pykeen_ate
from pykeen_ate.mentions import Mentions, build_index
from pykeen_ate.nn.extraction import RelationExtractor
from pykeen_ate.nn.support import FactScorer
from pykeen_ate.text.sentence_encoder import SentenceEncoder
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import NoText

FOLDER = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
SEED = click.option("--seed", default=0, show_default=True)


def link(entities: TextTable, corpus: Path) -> Mentions:
    """Give all of a corpus's mentions."""
    with tempfile.TemporaryDirectory() as folder:
        return Mentions.concatenate(list(build_index(entities, corpus, Path(folder, "index")).batches(entities)))


def measure(scores: np.ndarray, is_right: np.ndarray, num_answers: int) -> dict[str, float]:
    """Give the average precision over all answers, found or not, and how many of the first 100 facts are right."""
    hits = is_right[np.argsort(-scores, kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return {"AP": precision[hits].sum() / num_answers, "first 100": hits[:100].sum()}


@click.group(help=__doc__)
def main() -> None:
    """Choose a benchmark."""


@main.command()
@FOLDER
@SEED
def facts(folder: Path, seed: int) -> None:
    """Learn from the graph and `abstracts`, read `curated`, and rank the facts that the graph lacks."""
    dataset = pykeen_ate.TextDataset.from_path(folder, seed=seed)
    entities, ids = dataset.entities, dataset.entity_to_id
    known = np.concatenate([factory.mapped_triples.numpy() for factory in dataset.factory_dict.values()])
    old, new = (link(entities, folder / "documents" / f"{name}.jsonl.gz") for name in ("abstracts", "curated"))
    curated = pd.read_csv(folder / "documents" / "curated_facts.tsv", sep="\t")[["head", "relation", "tail"]]
    approved = {(ids[head], dataset.relation_to_id[relation], ids[tail]) for head, relation, tail in curated.to_numpy()}
    answers = np.array(sorted(approved - set(map(tuple, known.tolist()))))
    table = {}
    for name, vectorizer in {"reader": SentenceEncoder(), "blind": NoText()}.items():
        extractor = RelationExtractor(vectorizer, len(dataset.relations))
        held_out = extractor.fit(old, dataset.training.mapped_triples.numpy(), entities, seed=seed)
        support = extractor.read(new, entities)
        support = support.select(~support.is_among(known))
        probabilities = FactScorer.fit(held_out, known).probabilities(support, known)
        table[name, "documents alone"] = measure(support.logits, support.is_among(answers), len(answers))
        table[name, "with the graph"] = measure(probabilities, support.is_among(answers), len(answers))
    click.echo(f"{len(answers):,} answers")
    click.echo(pd.DataFrame.from_dict(table, orient="index").round(3).to_string())


@main.command()
@FOLDER
@SEED
@click.option("--work", default="reading_stages", show_default=True, help="Where both runs share their embeddings.")
def fusion(folder: Path, seed: int, work: str) -> None:
    """Train TextFusion with the folder's `documents` and without them."""
    for name, corpus in {"with": folder / "documents", "without": None}.items():
        dataset = pykeen_ate.TextDataset.from_path(folder, corpus=corpus, seed=seed)
        result = pykeen_ate.train(dataset, seed=seed, resume_directory=work)
        click.echo(
            f"{name} the documents: MRR {result.get_metric('mrr'):.4f}, Hits@1 {result.get_metric('hits@1'):.4f}"
        )


if __name__ == "__main__":
    main()
