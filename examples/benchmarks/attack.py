"""How many suggestions for MITRE ATT&CK 14.1 are facts of 18.1, beside those of a ranking by degree.

    python examples/benchmarks/attack.py DATA --run FOLDER

The run is trained with the defaults if the folder is missing. No shipped weights have seen ATT&CK.
"""

from pathlib import Path

import click
import pandas as pd

import pykeen_ate

SUGGESTIONS = 200
COLUMNS = ["head", "relation", "tail"]


def by_degree(facts: pd.DataFrame) -> pd.DataFrame:
    """Rank the triples that are not stated by the product of their ends' numbers of edges in the relation."""
    heads, tails = (facts.value_counts([end, "relation"]).rename(f"{end}s").reset_index() for end in ("head", "tail"))
    pairs = heads.merge(tails, on="relation").query("head != tail").merge(facts, how="left", indicator=True)
    pairs = pairs[pairs["_merge"] == "left_only"]
    return pairs.assign(score=pairs["heads"] * pairs["tails"]).nlargest(SUGGESTIONS, "score")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--run", required=True, type=click.Path(path_type=Path))
def main(data: Path, run: Path) -> None:
    """Print the figures."""
    folders = data / "attack" / "v14.1", data / "attack" / "v18.1"
    older, newer = (pd.read_csv(folder / "triples.tsv", sep="\t", names=COLUMNS) for folder in folders)
    if not run.exists():
        pykeen_ate.save(pykeen_ate.train(folders[0], seed=0), run)
    suggestions = pykeen_ate.load(run).suggest(SUGGESTIONS)
    for name, table in {"suggestions": suggestions, "by degree": by_degree(older)}.items():
        click.echo(f"{name}: {len(table[COLUMNS].merge(newer))} of {len(table)} are confirmed")
    click.echo(f"mean probability: {suggestions['probability'].mean():.2f}")


if __name__ == "__main__":
    main()
