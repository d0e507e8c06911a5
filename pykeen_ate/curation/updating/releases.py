"""The next release of a run's graph: the new data, with whatever it does not mention taken from the run.

- Facts are replaced by the data's.
- Names, descriptions, aliases and types are kept, unless the data gives new ones for that entity or relation.
- An entity in no triple is kept, unless the data has text for most of its entities and omits this one.
- Declarations and former ids are kept, unless a table says ``no``. An ontology states its own rules afresh.
- False labels are kept, unless the data states the triple. Sentences from a corpus are kept.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch

from pykeen_ate.datasets import LabelledTriples, TextDataset, load_dataset
from pykeen_ate.datasets.alignment import check_overlap, respell
from pykeen_ate.datasets.readers import Reader, StatedGraph
from pykeen_ate.datasets.readers.ontology import EQUIVALENT_TO
from pykeen_ate.errors import InputError
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.schema import HIERARCHY_FIELDS, Schema
from pykeen_ate.graph.splits import unique_rows
from pykeen_ate.graph.twins import find_twins, number_facts
from pykeen_ate.runs.graph import SPLITS, RunGraph
from pykeen_ate.runs.saving import Run
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["Release", "Renumbering", "read_release"]

#: Data that has a smaller share of the run's entities is another graph, and not a release of this one.
MIN_KEPT_SHARE = 0.25
#: The declarations that outlive an ontology's next release. It states all others afresh.
_NOT_IN_ONTOLOGIES = (*HIERARCHY_FIELDS, "inherited", "not_inherited", "acyclic", "head_types", "tail_types")
_FORMER_IDS = ("entity_ids", "relation_ids", "obsolete")


class Renumbering:
    """Leads from one graph's numbers to another's, by their ids. A merged term leads to the one that it went into."""

    def __init__(self, source: RunGraph | TextDataset, target: RunGraph) -> None:
        #: Each entity's and each relation's number in the target, or -1.
        self.entities = _numbers(source.entities, target.entities, target.schema.entity_ids)
        self.relations = _numbers(source.relations, target.relations, target.schema.relation_ids)

    def __call__(self, triples: np.ndarray | torch.Tensor) -> np.ndarray:
        """Translate ``(n, 3)`` triples. Whatever the target lacks is -1."""
        heads, relations, tails = np.asarray(triples).T
        return np.stack([self.entities[heads], self.relations[relations], self.entities[tails]], axis=1)

    def kept(self, triples: np.ndarray | torch.Tensor) -> np.ndarray:
        """Translate those of ``(n, 3)`` triples whose three parts the target has."""
        translated = self(triples)
        return translated[(translated >= 0).all(axis=1)]


@dataclasses.dataclass(frozen=True, eq=False)
class Release:
    """A new graph, and how it continues a run's."""

    graph: RunGraph
    #: The number that each of its entities and relations had in the run, or -1.
    entity_sources: np.ndarray
    relation_sources: np.ndarray


def read_release(run: Run, data: Any, **reading: Any) -> Release:
    """Read a release. Its facts replace the run's, while its text, declarations and labels add to the run's.

    Each fact that remains stays in its split.

    :param data: a :class:`TextDataset`, or what :func:`~pykeen_ate.datasets.load_dataset` reads with ``reading``
    """
    training, validation = run.graph.held_out(run.model)
    seen = {**run.graph.splits, "training": training, **({} if validation is None else {"validation": validation})}
    old = dataclasses.replace(run.graph, splits=seen)
    dataset, text = _read(data, reading)
    new = _with_text(old, dataset, text)
    new = dataclasses.replace(new, splits=_keep_splits(old, dataset, new))
    renumber = Renumbering(old, new)
    return Release(
        _with_labels(old, dataset, new),
        _sources(old.entities, new.entities, renumber.entities),
        _sources(old.relations, new.relations, renumber.relations),
    )


def _with_text(old: RunGraph, dataset: TextDataset, text: StatedGraph) -> RunGraph:
    """Give the release's entities, relations and declarations, with no triples yet."""
    given = _overlay(dataset.entities + _lacking(text.entities, dataset.entities.positions), text.entities)
    given_relations = _overlay(dataset.relations, text.relations)
    schema = _joined_schema(old.schema, dataset.schema | text.schema, given, given_relations)
    entities = _overlay(_present(given, schema.entity_ids), old.entities, is_fallback=True)
    relations = _overlay(_present(given_relations, schema.relation_ids), old.relations, is_fallback=True)
    if (kept := (_numbers(old.entities, entities, schema.entity_ids) >= 0).sum()) < MIN_KEPT_SHARE * len(old.entities):
        problem = f"The data has only {kept:,} of the run's {len(old.entities):,} entities."
        raise InputError(f"{problem} Give the whole graph, or train a new run on it.")
    if 2 * sum(map(_has_text, given)) < len(given):  # the data does not list its entities, so it removes none
        gone = {*entities.positions, *schema.entity_ids, *schema.obsolete}
        entities += TextTable(filter(_has_text, _lacking(old.entities, gone)))
    return RunGraph(entities, relations, {}, {}, old.rejected[:0], schema, frozenset(dataset.given_splits))


def _read(data: Any, reading: Mapping[str, Any]) -> tuple[TextDataset, StatedGraph]:
    """Give the data, and apart from it the text of ``entities=``, which may describe only a few of them."""
    is_dataset = isinstance(data, TextDataset)
    if is_dataset and reading:
        raise InputError(f"{min(reading)}= says how to read files, but this dataset has been read. Leave it out.")
    if reading.get("entities") is None:
        return data if is_dataset else load_dataset(data, **reading), StatedGraph()
    dataset = load_dataset(data, **{**reading, "entities": TextTable()})
    ids = list(dataset.entities.positions)
    text = Reader(reading.get("columns"), language=reading.get("language", "en")).read_text(reading["entities"], ids)
    entities = respell(text.entities, ids, text.schema.entity_ids)
    if entities.positions.keys().isdisjoint(ids):
        check_overlap(entities, ids)
    return dataset, dataclasses.replace(text, entities=entities)


def _numbers(source: TextTable, target: TextTable, present_ids: Mapping[str, str]) -> np.ndarray:
    ids = (id_ if id_ in target.positions else present_ids.get(id_, id_) for id_ in source.positions)
    return np.array([target.positions.get(id_, -1) for id_ in ids], dtype=np.int64)


def _sources(old: TextTable, new: TextTable, numbers: np.ndarray) -> np.ndarray:
    """Give each new record's old number, or -1. Its own id counts before one that was merged into it."""
    sources = np.full(len(new), -1)
    sources[numbers[numbers >= 0]] = np.flatnonzero(numbers >= 0)
    return np.array([old.positions.get(x.id, source) for x, source in zip(new, sources, strict=True)], dtype=np.int64)


def _has_text(record: TextRecord) -> bool:
    return record != TextRecord(record.id)


def _lacking(table: TextTable, ids: Collection[str]) -> TextTable:
    """Give the records whose ids are not among these."""
    return TextTable(record for record in table if record.id not in ids)


def _present(table: TextTable, present_ids: Mapping[str, str]) -> TextTable:
    """Put the present id in the place of each former one."""
    return table.select(dict.fromkeys(present_ids.get(id_, id_) for id_ in table.positions))


def _overlay(table: TextTable, other: TextTable, *, is_fallback: bool = False) -> TextTable:
    """Join each record of a table with the other table's record of that id.

    The newer table, which is the other one unless that ``is_fallback``, replaces the fields that it has for any
    record. A record that it leaves empty replaces nothing.
    """
    aligned = other.select(table.positions)
    older, newer = (aligned, table) if is_fallback else (table, aligned)
    fields = {field for field in TextRecord.__slots__ if any(getattr(record, field) for record in newer)}
    fields |= {"alias_scopes"} if "aliases" in fields else set()
    return TextTable(
        dataclasses.replace(before, **{field: getattr(now, field) for field in fields}) if _has_text(now) else before
        for before, now in zip(older, newer, strict=True)
    )


def _joined_schema(old: Schema, new: Schema, entities: TextTable, relations: TextTable) -> Schema:
    """Keep the run's declarations, unless the data takes them back.

    :param entities: as the data gives them, and so are ``relations``
    """
    if EQUIVALENT_TO in new.equivalent and (new.existential or new.name):  # an ontology
        old = Schema(**{field: getattr(old, field) for field in (*_NOT_IN_ONTOLOGIES, *_FORMER_IDS)})
    # A former id that the data describes is a term of its own again.
    entity_ids, relation_ids = ({x.id for x in table if _has_text(x)} for table in (entities, relations))
    old = dataclasses.replace(
        old | Schema(retracted=new.retracted),
        entity_ids={id_: present for id_, present in old.entity_ids.items() if id_ not in entity_ids},
        relation_ids={id_: present for id_, present in old.relation_ids.items() if id_ not in relation_ids},
        obsolete=tuple(id_ for id_ in old.obsolete if id_ not in entity_ids),
    )
    # The data's hierarchy may only be what its names usually mean, which must not undo the user's declaration.
    hierarchy = Schema(**{field: getattr(old, field) for field in HIERARCHY_FIELDS})
    return (old | new | hierarchy).with_present_ids()


def _as_graph(triples: np.ndarray, numbering: RunGraph) -> Graph:
    return Graph(triples, len(numbering.entities), len(numbering.relations))


def _keep_splits(old: RunGraph, dataset: TextDataset, new: RunGraph) -> dict[str, torch.Tensor]:
    """Leave each fact that remains in its split, so that nothing which the model learned from becomes a test."""
    from_old, from_data = Renumbering(old, new), Renumbering(dataset, new)
    parts = {SPLITS.index(name): from_data(factory.mapped_triples) for name, factory in dataset.factory_dict.items()}
    triples = np.concatenate(list(parts.values()))
    drawn = np.concatenate([np.full(len(part), split) for split, part in parts.items()])
    earlier = np.full(len(triples), len(SPLITS))
    for split, name in reversed(list(enumerate(SPLITS))):
        if name in old.splits:
            earlier[_as_graph(from_old.kept(old.splits[name]), new).has_triples(triples)] = split
    if "testing" in dataset.given_splits:
        splits = np.minimum(earlier, drawn)
    else:
        facts = number_facts(triples, find_twins(unique_rows(triples)))
        of_fact = np.full(len(triples), len(SPLITS))
        np.minimum.at(of_fact, facts, earlier)  # a new twin of an old fact goes with it
        splits = np.where(of_fact[facts] < len(SPLITS), of_fact[facts], drawn[facts])
    found = {name: unique_rows(triples[splits == split]) for split, name in enumerate(SPLITS)}
    return {name: torch.from_numpy(own) for name, own in found.items() if len(own)}


def _with_labels(old: RunGraph, dataset: TextDataset, new: RunGraph) -> RunGraph:
    """Add the data's labelled rows, and those of the run that the data neither replaces nor states as facts."""
    facts = _as_graph(torch.cat([*new.splits.values()]).numpy(), new)
    labelled: dict[str, LabelledTriples] = {}
    false = []
    for source in (dataset, old):
        renumber = Renumbering(source, new)
        false.append(renumber.kept(source.rejected))
        for name, rows in source.labelled.items():
            false.append(renumber.kept(rows.triples[~rows.labels]))
            if name in labelled or name not in new.splits:
                continue
            triples, labels = renumber(rows.triples), rows.labels.numpy()
            is_kept = triples.min(axis=1) >= 0
            in_split = _as_graph(new.splits[name].numpy(), new).has_triples(triples[is_kept])
            is_outdated = facts.has_triples(triples[is_kept]) & (source is old)
            is_kept[is_kept] = np.where(labels[is_kept], in_split, ~is_outdated)
            if len(set(labels[is_kept])) == 2:
                labelled[name] = LabelledTriples(torch.from_numpy(triples[is_kept]), torch.from_numpy(labels[is_kept]))
    placed = facts.with_triples(np.concatenate([facts.triples[:0], *(rows.triples for rows in labelled.values())]))
    rejected = unique_rows(np.concatenate(false))
    return dataclasses.replace(
        new, labelled=labelled, rejected=torch.from_numpy(rejected[~placed.has_triples(rejected)])
    )
