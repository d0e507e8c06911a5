"""A dataset in a few lines, for the user to check before training."""

import collections
import re
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from pykeen_ate.datasets.dataset import TextDataset

__all__ = ["describe_dataset"]


def _some(ids: list[str], limit: int) -> str:
    return ", ".join(f"{id_!r:.50}" for id_ in ids[:limit]) + (", ..." if len(ids) > limit else "")


def describe_dataset(dataset: "TextDataset") -> str:
    """Give counts, the share of entities with text, and notes on what was left out or looks wrong."""
    splits = {"training": dataset.training, "validation": dataset.validation, "testing": dataset.testing}
    triples = {split: factory.mapped_triples for split, factory in splits.items() if factory is not None}
    entities, relations = dataset.entities, list(dataset.relations.positions)
    shares = (
        f"{sum(bool(getattr(record, field)) for record in entities) / len(entities):.1%} {words}"
        for field, words in [("name", "a name"), ("description", "a description"), ("aliases", "aliases")]
    )
    lines = [
        f"Graph: {len(entities):,} entities, {len(relations):,} relations ({_some(relations, 8)})",
        "Triples: " + ", ".join(f"{len(rows):,} {split}" for split, rows in triples.items()),
        "Entities with text: " + ", ".join(shares),
    ]
    if dataset.labelled:
        counts = (f"{int((~rows.labels).sum()):,} {split}" for split, rows in dataset.labelled.items())
        lines.append("False triples, for classification only: " + ", ".join(counts))

    notes = list(dataset.notes)
    if 0 < len(nameless := [record.id for record in entities if not record.name]) < len(entities):
        notes.append(f"{len(nameless):,} id(s) have no name, so check them for typing errors: {_some(nameless, 5)}")
    spellings = collections.defaultdict(list)
    for relation in relations:
        spellings[re.sub(r"[\s_]|-(?!\d)", "", relation).casefold()].append(relation)
    if alike := [relation for group in spellings.values() if len(group) > 1 for relation in group]:
        notes.append(f"these relations differ only in case or spacing, and are kept apart: {_some(alike, 8)}")
    training = triples.pop("training")
    if untrained := len(entities) - len(training[:, ::2].unique()):
        notes.append(f"{untrained:,} of the entities are in no training triple")
    known = set(map(tuple, training[torch.isin(training[:, 0], torch.cat([*triples.values()])[:, 0])].tolist()))
    for split, rows in triples.items():
        if leaked := sum(tuple(row) in known for row in rows.tolist()):
            notes.append(f"{leaked:,} of the {split} triples are also training triples")
    false = torch.cat([dataset.rejected, *(rows.triples[~rows.labels] for rows in dataset.labelled.values())])
    facts = torch.cat([training, *triples.values()])
    known = set(map(tuple, facts[torch.isin(facts[:, 0], false[:, 0])].tolist()))
    if contradicted := sum(tuple(row) in known for row in false.tolist()):
        notes.append(f"{contradicted:,} of the false rows are also facts, in the same split or another")
    return "\n".join([*lines, *(f"Note: {note}" for note in notes)])
