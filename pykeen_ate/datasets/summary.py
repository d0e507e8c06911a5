"""A dataset in a few lines, for the user to check before training."""

import collections
import re
import unicodedata
from typing import TYPE_CHECKING

import torch

from pykeen_ate.datasets.alignment import describe_missing_text

if TYPE_CHECKING:
    from pykeen_ate.datasets.dataset import TextDataset

__all__ = ["describe_dataset"]

_EXAMPLES = 3
_NUMBER = r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?%?"
_DATE = r"\d{1,4}[-/]\d\d?([-/]\d{1,4})?([T ]\d[\d:.+Z-]+)?"
#: A number or a date, perhaps quoted and with a datatype, as in RDF.
_VALUE = re.compile(rf'"?({_NUMBER}|{_DATE})("\^\^.+|")?')


def _some(ids: list[str], limit: int) -> str:
    return ", ".join(f"{id_!r:.50}" for id_ in ids[:limit]) + (", ..." if len(ids) > limit else "")


def describe_dataset(dataset: "TextDataset") -> str:
    """Give counts, a few triples in words, and what was left out or looks wrong."""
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
    if dataset.schema.name:
        lines.insert(0, f"Ontology: {dataset.schema.name} {dataset.schema.version}".strip())
    if types := collections.Counter(kind for record in entities for kind in record.types):
        lines.append(f"Types: {_some([kind for kind, _ in types.most_common()], 8)}")
    for direction in ("broader", "narrower"):
        if hierarchy := [id_ for id_ in getattr(dataset.schema, direction) if id_ in dataset.relations.positions]:
            lines.append(f"Class hierarchy: the tail is {direction} under {_some(hierarchy, 8)}")
    if dataset.labelled:
        counts = (f"{int((~rows.labels).sum()):,} {split}" for split, rows in dataset.labelled.items())
        lines.append("False triples, for classification only: " + ", ".join(counts))

    lines += ["Check that these read right:", *_examples(dataset)]
    return "\n".join([*lines, *(f"Note: {note}" for note in [*dataset.notes, *_doubts(dataset, triples)])])


def _examples(dataset: "TextDataset") -> list[str]:
    """Write a few training triples in words, taking the most frequent relations in turn."""
    triples = dataset.training.mapped_triples
    relations = triples[:, 1].bincount().argsort(descending=True, stable=True)[:_EXAMPLES]
    groups = [rows for relation in relations if len(rows := triples[triples[:, 1] == relation])]
    chosen = (groups[n % len(groups)] for n in range(_EXAMPLES))
    lines = []
    for n, rows in enumerate(chosen, start=1):
        head, relation, tail = rows[n * len(rows) // (_EXAMPLES + 1)].tolist()
        records = dataset.entities[head], dataset.relations[relation], dataset.entities[tail]
        lines.append("  {:.60} --{:.60}--> {:.60}".format(*(" ".join(record.label.split()) for record in records)))
    return [*dict.fromkeys(lines)]


def _relations_to_values(dataset: "TextDataset", facts: torch.Tensor) -> list[str]:
    """Give the relations whose tails are mostly numbers or dates that have no name and no triples of their own."""
    is_value = torch.tensor([not x.name and bool(_VALUE.fullmatch(x.id)) for x in dataset.entities])
    # Where the heads are whole numbers too, whole numbers are ids.
    is_whole = torch.tensor([x.id.isdecimal() for x in dataset.entities])
    heads, relations, tails = facts.T
    is_value[heads] = False
    counts = relations.bincount(weights=is_value[tails] & ~(is_whole[heads] & is_whole[tails]))
    return [
        dataset.relations[relation].id for relation in (2 * counts > relations.bincount()).nonzero().flatten().tolist()
    ]


def _spelt_alike(ids: list[str]) -> list[str]:
    spellings = collections.defaultdict(list)
    for id_ in ids:
        plain = unicodedata.normalize("NFKC", id_).casefold()
        spellings[re.sub(r"[\s_]|-(?!\d)|\.0?$", "", plain)].append(id_)
    return [id_ for group in spellings.values() if len(group) > 1 for id_ in group]


def _doubts(dataset: "TextDataset", triples: dict[str, torch.Tensor]) -> list[str]:
    """List likely mistakes: missing text, attributes read as entities, typing errors, and leaks between splits."""
    entities, relations = dataset.entities, list(dataset.relations.positions)
    facts = torch.cat([*triples.values()])
    notes = [problem] if (problem := describe_missing_text(entities)) else []
    if valued := _relations_to_values(dataset, facts):
        notes.append(
            f"the tails of {_some(valued, 20)} are numbers or dates, and each became an entity. If they are "
            "attributes, move them to columns of the entities' table"
        )
    if 0 < len(nameless := [record.id for record in entities if not record.name]) < len(entities):
        notes.append(f"{len(nameless):,} id(s) have no name, so check them for typing errors: {_some(nameless, 5)}")
    for kind, ids in (("relations", relations), ("ids", [record.id for record in entities if not record.name])):
        if alike := _spelt_alike(ids):
            notes.append(f"these {kind} differ only in case, spacing or a dot, and are kept apart: {_some(alike, 8)}")
    training = triples.pop("training")
    if untrained := len(entities) - len(training[:, ::2].unique()):
        held_out = len(facts[:, ::2].unique()) + untrained - len(entities)
        reason = f" (the only links of {held_out:,} are in the other splits)" if held_out else ""
        notes.append(f"{untrained:,} of the entities are in no training triple{reason}")
    known = set(map(tuple, training[torch.isin(training[:, 0], torch.cat([*triples.values()])[:, 0])].tolist()))
    for split, rows in triples.items():
        if leaked := sum(tuple(row) in known for row in rows.tolist()):
            notes.append(f"{leaked:,} of the {split} triples are also training triples")
    false = torch.cat([dataset.rejected, *(rows.triples[~rows.labels] for rows in dataset.labelled.values())])
    known = set(map(tuple, facts[torch.isin(facts[:, 0], false[:, 0])].tolist()))
    if contradicted := sum(tuple(row) in known for row in false.tolist()):
        notes.append(f"{contradicted:,} of the false rows are also facts, in the same split or another")
    return notes
