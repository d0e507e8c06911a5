"""A curator's additions and removals, checked and turned into :class:`Edits`."""

import dataclasses
import logging
import os

import pandas as pd
from pykeen.models import Model

from pykeen_ate.curation.answers.knowledge import Edits, KnowledgeBase, as_triples
from pykeen_ate.curation.answers.questions import Questions, find_triples, unknown_entities
from pykeen_ate.datasets import read_text_table
from pykeen_ate.datasets.readers import Columns, TextSource
from pykeen_ate.errors import InputError
from pykeen_ate.models.protocols import AddsEntities
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text_fusion import FusionModel

__all__ = ["with_edges", "with_new_entities"]

logger = logging.getLogger(__name__)

_MAX_LISTED = 8


def with_edges(base: KnowledgeBase, edits: Edits, triples: Questions, columns: Columns, *, are_facts: bool) -> Edits:
    """Add triples, or remove stated ones."""
    knowledge = base.know(edits)
    found, labels, places = find_triples(triples, knowledge, columns)
    if are_facts and labels is not None and (is_false := labels.eq(-1).fillna(False).to_numpy(bool)).any():
        raise InputError(f"{places[is_false.argmax()]}: this triple is labelled false, so it cannot be a fact.")
    if not are_facts and not (is_stated := knowledge.facts.has_triples(found)).all():
        raise InputError(f"{places[is_stated.argmin()]}: this triple is not stated, so it cannot be removed.")
    edges = dict.fromkeys(map(knowledge.edge, as_triples(found)), are_facts)
    return dataclasses.replace(edits, edges={**edits.edges, **edges})


def with_new_entities(
    model: Model,
    base: KnowledgeBase,
    edits: Edits,
    entities: TextSource | None,
    triples: Questions | None,
    columns: Columns,
) -> Edits:
    """Add the entities of a table, those that only some triples name, and those triples."""
    if not isinstance(model, AddsEntities):
        able = "TextFusion, TextEnhanced, WordAligned and NLTransE"
        raise InputError(f"{type(model).__name__} cannot score new entities. {able} can.")
    if entities is None and triples is None:
        raise InputError("Give the new entities' text, their triples, or both.")
    if triples is not None and not isinstance(model, FusionModel):
        raise InputError(f"{type(model).__name__} places an entity by its text alone. TextFusion takes triples too.")
    if entities is not None:
        table = _read_entities(entities, columns, taken=base.know(edits).entities)
        edits = dataclasses.replace(edits, entities=edits.entities + table)
    if triples is None:
        return edits

    if not isinstance(triples, str | os.PathLike | pd.DataFrame):
        triples = list(triples)  # they are read twice
    if ids := unknown_entities(triples, base.know(edits), columns):
        edits = dataclasses.replace(edits, entities=edits.entities + TextTable(map(TextRecord, ids)))
    edits = with_edges(base, edits, triples, columns, are_facts=True)
    if ids:  # a typing error in an old entity's id looks the same
        logger.warning("Added %d entities that only the triples name: %s", len(ids), _some(ids))
    ends = {id_ for edge, is_fact in edits.edges.items() if is_fact for id_ in (edge.head, edge.tail)}
    return dataclasses.replace(edits, linked=edits.linked | (ends & edits.entities.positions.keys()))


def _read_entities(source: TextSource, columns: Columns, *, taken: TextTable) -> TextTable:
    notes: list[str] = []
    table = read_text_table(source, columns=columns, notes=notes)
    for note in notes:
        logger.warning("%s", note)
    for position, record in enumerate(table):
        if record.id in taken.positions or table.positions[record.id] != position:
            raise InputError(f"There already is an entity with the id {record.id!r}. Give the new one another.")
    return table


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:_MAX_LISTED])) + (", ..." if len(ids) > _MAX_LISTED else "")
