"""A dataset in a few lines, for the user to check before training."""

from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from pykeen_ate.datasets.dataset import TextDataset

__all__ = ["describe_dataset"]


def describe_dataset(dataset: "TextDataset") -> str:
    """Give counts, the share of entities with text, and notes on what was left out or looks wrong."""
    splits = {"training": dataset.training, "validation": dataset.validation, "testing": dataset.testing}
    triples = {split: factory.mapped_triples for split, factory in splits.items() if factory is not None}
    entities = dataset.entities
    shares = (
        f"{sum(bool(getattr(record, field)) for record in entities) / len(entities):.1%} {words}"
        for field, words in [("name", "a name"), ("description", "a description"), ("aliases", "aliases")]
    )
    lines = [
        f"Graph: {len(entities):,} entities, {len(dataset.relations):,} relations",
        "Triples: " + ", ".join(f"{len(rows):,} {split}" for split, rows in triples.items()),
        "Entities with text: " + ", ".join(shares),
    ]
    if dataset.labelled:
        counts = (f"{int((~rows.labels).sum()):,} {split}" for split, rows in dataset.labelled.items())
        lines.append("False triples, for classification only: " + ", ".join(counts))

    notes = list(dataset.notes)
    training = triples.pop("training")
    if untrained := len(entities) - len(training[:, ::2].unique()):
        notes.append(f"{untrained:,} of the entities are in no training triple")
    known = set(map(tuple, training[torch.isin(training[:, 0], torch.cat([*triples.values()])[:, 0])].tolist()))
    for split, rows in triples.items():
        if leaked := sum(tuple(row) in known for row in rows.tolist()):
            notes.append(f"{leaked:,} of the {split} triples are also training triples")
    return "\n".join([*lines, *(f"Note: {note}" for note in notes)])
