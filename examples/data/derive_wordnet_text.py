"""Add WordNet 3.0's aliases to WN18 and WN18RR, and its glosses and aliases to WN11.

The benchmarks' ids cannot be joined with WordNet's, so an entity gets the synset that has its name and that fits
its gloss or, where it has none, its training triples. Validation and test triples are not used.

Usage: python examples/data/derive_wordnet_text.py WN11Text WORDNET_FOLDER entities.tsv
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from tqdm.auto import tqdm

from pykeen_ate.datasets import TextDataset, load_dataset
from pykeen_ate.errors import InputError
from pykeen_ate.storage import atomic_file
from pykeen_ate.text.lexicon import open_wordnet, readable_wordnet
from pykeen_ate.text.table import TextRecord

#: NLTK's methods for the links between synsets that WN11's relations stand for, in both directions.
POINTERS = """
    hypernyms hyponyms instance_hypernyms instance_hyponyms part_meronyms part_holonyms member_meronyms
    member_holonyms topic_domains in_topic_domains region_domains in_region_domains similar_tos
""".split()  # noqa: SIM905


def plain(text: str) -> str:
    """Keep only the lowercased letters and digits."""
    return re.sub(r"[\W_]+", "", text.lower())


def gloss(synset: Any) -> str:
    """Give the definition and the quoted examples."""
    return "; ".join([synset.definition(), *(f'"{example}"' for example in synset.examples())])


@functools.cache
def neighbours(synset: Any) -> frozenset[Any]:
    """Give the synsets that WordNet links to this one."""
    return frozenset(other for pointer in POINTERS for other in getattr(synset, pointer)())


def match_by_gloss(record: TextRecord, senses: Sequence[Any]) -> Any | None:
    """Choose the sense whose definition is in the description. That may join the glosses of several synsets."""
    matches = [sense for sense in senses if plain(sense.definition()) in plain(record.description)]
    return max(matches, key=lambda sense: len(sense.definition()), default=None)


def match_by_edges(dataset: TextDataset, senses: Sequence[Sequence[Any]]) -> list[Any | None]:
    """Choose the sense that WordNet links to most of the entity's training neighbours, or none in a tie."""
    linked: Mapping[int, set[int]] = collections.defaultdict(set)
    for head, _, tail in dataset.training.mapped_triples.tolist():
        linked[head].add(tail)
        linked[tail].add(head)

    def choose(entity: int) -> Any | None:
        if len(senses[entity]) < 2:
            return next(iter(senses[entity]), None)
        support = {
            sense: sum(not neighbours(sense).isdisjoint(senses[other]) for other in linked[entity])
            for sense in senses[entity]
        }
        best, second, *_ = sorted(support, key=support.__getitem__, reverse=True)
        return best if support[best] > support[second] else None

    return [choose(entity) for entity in tqdm(range(len(senses)), desc="Choosing senses", leave=False)]


def derive(dataset: TextDataset, wordnet: Any) -> list[TextRecord]:
    """Give the dataset's records with aliases, and with a gloss where they had none."""
    senses = [
        list(dict.fromkeys(lemma.synset() for lemma in wordnet.lemmas(record.label.replace(" ", "_"))))
        for record in tqdm(dataset.entities, desc="Looking up names", leave=False)
    ]
    if any(record.description for record in dataset.entities):
        synsets = list(map(match_by_gloss, dataset.entities, senses))
    else:
        synsets = match_by_edges(dataset, senses)
    return [
        record
        if synset is None
        else dataclasses.replace(
            record,
            description=record.description or gloss(synset),
            aliases=tuple(name.replace("_", " ") for name in synset.lemma_names()),
        )
        for record, synset in zip(dataset.entities, synsets, strict=True)
    ]


def write_derived_text(dataset: TextDataset, wordnet_folder: Path, out: Path) -> None:
    """Write an entity table to pass as ``entities=``."""
    with atomic_file(out) as draft, readable_wordnet(wordnet_folder):
        records = derive(dataset, open_wordnet(wordnet_folder))
        rows = [("id", "name", "description", "aliases")]
        rows += [(record.id, record.name, record.description, "|".join(record.aliases)) for record in records]
        draft.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8", newline="\n")
    click.echo(f"Matched {sum(bool(record.aliases) for record in records):,} of {len(records):,} entities.")


@click.command(help=__doc__)
@click.argument("data")
@click.argument("wordnet_folder", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
def main(data: str, wordnet_folder: Path, out: Path) -> None:
    """Derive the text of one dataset."""
    try:
        write_derived_text(load_dataset(data), wordnet_folder, out)
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
