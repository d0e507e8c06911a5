"""Write a made-up graph of any size, with short texts and word vectors, to measure time and memory.

    python examples/benchmarks/generate_graph.py FOLDER [--entities 1000000]

Each entity has a kind and a region. A relation joins two kinds, mostly within a region, and a few entities of each
collect most links. A description names the entity's kind, its region and one of its neighbours.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

KINDS, ENTITIES_PER_REGION, WORDS, DIM = 50, 2000, 60_000, 100
#: The share of the links that leave their region.
FAR_SHARE = 0.2


def make_words(count: int, rng: np.random.Generator) -> np.ndarray:
    """Make distinct words of three syllables."""
    syllables = [first + vowel + last for first in "bdfgklmnprtvz" for vowel in "aiou" for last in ("", "n", "r")]
    digits = np.unravel_index(rng.choice(len(syllables) ** 3, count, replace=False), (len(syllables),) * 3)
    return np.array(syllables, dtype=object)[np.stack(digits)].sum(axis=0)


def skewed(limit: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw numbers below a limit, each about as often as one divided by it."""
    return ((limit + 1) ** rng.random(count)).astype(np.int64) - 1


def make_triples(entities: int, triples: int, relations: int, rng: np.random.Generator) -> np.ndarray:
    """Give distinct triples, shape ``(triples, 3)``. Entity ``n`` is of kind ``n % KINDS``, and regions are ranges."""
    drawn, regions = 2 * triples, entities // ENTITIES_PER_REGION
    heads = rng.integers(entities, size=drawn)
    # Each kind is the domain of as many relations, some of them rare.
    chosen = skewed(relations // KINDS, drawn, rng) * KINDS + heads % KINDS
    region = np.where(rng.random(drawn) < FAR_SHARE, skewed(regions, drawn, rng), heads // ENTITIES_PER_REGION)
    member = skewed(ENTITIES_PER_REGION // KINDS, drawn, rng) * KINDS + rng.integers(KINDS, size=relations)[chosen]
    rows = pd.DataFrame({"head": heads, "relation": chosen, "tail": region * ENTITIES_PER_REGION + member})
    return rows[rows["head"] != rows["tail"]].drop_duplicates().to_numpy()[:triples]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--entities", default=1_000_000, show_default=True, help=f"A multiple of {ENTITIES_PER_REGION:,}.")
@click.option("--triples-per-entity", default=5, show_default=True)
@click.option("--relations", default=800, show_default=True, help=f"A multiple of {KINDS}.")
def main(folder: Path, entities: int, triples_per_entity: int, relations: int) -> None:
    """Write triples.tsv, entities.tsv and words.vec."""
    if entities % ENTITIES_PER_REGION or relations % KINDS:
        raise click.UsageError(f"Give a multiple of {ENTITIES_PER_REGION:,} entities, and of {KINDS} relations.")
    rng = np.random.default_rng(0)
    words, numbers = make_words(WORDS, rng), np.arange(entities)
    heads, chosen, tails = make_triples(entities, triples_per_entity * entities, relations, rng).T
    ids = np.array([f"Q{number}" for number in numbers], dtype=object)
    names = words[skewed(WORDS, entities, rng)] + " " + words[rng.integers(WORDS, size=entities)]
    neighbours = rng.integers(entities, size=entities)
    neighbours[heads] = tails
    kinds, regions = words[numbers % KINDS], words[-1 - numbers // ENTITIES_PER_REGION]
    descriptions = "a " + kinds + " of " + regions + " that is known for " + names[neighbours]

    folder.mkdir(parents=True, exist_ok=True)
    tables = {
        "triples": {"head": ids[heads], "relation": "has_" + words[KINDS + chosen], "tail": ids[tails]},
        "entities": {"id": ids, "name": names, "description": descriptions},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    vectors = pd.DataFrame(rng.normal(size=(WORDS, DIM)), index=words)
    vectors.to_csv(folder / "words.vec", sep=" ", header=False, float_format="%.3f")


if __name__ == "__main__":
    main()
