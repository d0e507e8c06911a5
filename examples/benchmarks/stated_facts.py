"""How high `suggest` lists the facts that a corpus states, before and after `update --corpus`.

    python examples/benchmarks/stated_facts.py codex_s/ codex_s/documents/

The test split is held back from the graph. One of its facts counts as mentioned if a sentence names both entities.
"""

import tempfile
from pathlib import Path

import click
import pandas as pd

import pykeen_ate


def count_found(predictor: pykeen_ate.Predictor, facts: pd.DataFrame, sizes: tuple[int, ...]) -> str:
    """Count the held-back facts, and the mentioned ones, among the first so many suggestions."""
    found = predictor.suggest(max(sizes), exclude_test=False).merge(facts, how="left")["is_mentioned"]
    return "  ".join(f"first {k}: {found[:k].count()} held back, {int(found[:k].sum())} mentioned" for k in sizes)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="ZeroShotFusion", show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="Keep the two runs in this folder.")
def main(data: Path, corpus: Path, model: str, out: Path | None) -> None:
    """Print one line without the corpus, and one with it."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        before = pykeen_ate.load(pykeen_ate.save(pykeen_ate.train(data, model=model), folder / "before"))
        before.update(data, folder / "after", corpus=corpus)
        after = pykeen_ate.load(folder / "after")
    held_back = after.graph.splits["testing"].numpy()
    mentioned, _, _ = after.model.text.mentions.of_corpus().find(held_back[:, 0], held_back[:, 2])
    facts = after.knowledge.tabulate(held_back)[["head", "relation", "tail"]]
    facts["is_mentioned"] = facts.index.isin(mentioned)
    click.echo(f"{len(facts)} facts are held back, and {facts['is_mentioned'].sum()} of them are mentioned")
    for name, predictor in (("without the corpus", before), ("with it", after)):
        click.echo(f"{name:20}{count_found(predictor, facts, (100, 500))}")


if __name__ == "__main__":
    main()
