"""A fitted model for the next release of its graph, in which entities and relations have other numbers."""

import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pykeen.models import Model
from pykeen.nn import Embedding
from pykeen.triples import CoreTriplesFactory
from safetensors.numpy import save_file
from torch import Tensor

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.mentions import Kind, Mentions, link_descriptions
from pykeen_ate.text.table import TextTable
from pykeen_ate.text_fusion.base import FusionModel
from pykeen_ate.text_fusion.model import MASKED_FILE

__all__ = ["transfer"]

#: The weights that have a row for each entity, and those with a row for each directed relation.
_BY_ENTITY = re.compile(r"base\.entity_representations\.\d+\._embeddings\.weight|.*\.has_vector")
_BY_DIRECTED = re.compile(r"(towers|fusion\.reranker)\.relations")
#: These have a row for each directed relation if the base has inverse triples, and otherwise for each relation.
_BY_BASE_RELATION = re.compile(r"base\.relation_representations\.\d+\._embeddings\.weight")


def transfer(
    model: FusionModel, factory: CoreTriplesFactory, entities: np.ndarray, relations: np.ndarray
) -> FusionModel:
    """Give a model for other training triples that keeps all weights. Only new and changed text is encoded.

    :param entities: shape ``(entities,)``; the old number of each of the factory's entities, or -1
    :param relations: the same for its relations
    """
    base = getattr(model, "base", None)
    if base is not None:
        _check_has_tables(base)
    table, old = get_context(factory).entities, model.text
    entity_numbers = _new_numbers(entities, len(old.entities))
    relation_numbers = _new_numbers(relations, model.num_real_relations)
    assert old.encoded is not None
    with tempfile.TemporaryDirectory() as name, torch.random.fork_rng([]):
        folder = Path(name)
        old.encoded.revised(old.entities, table, entities).save(folder / "text")
        mentions, row_numbers = _mentions(old.mentions, table, entity_numbers)
        mentions.save(folder / "mentions")
        model.fusion.save(folder)
        masked = _renumber(model.masked, entity_numbers, relation_numbers, factory)
        save_file({"triples": masked}, folder / MASKED_FILE)
        new = type(model)(triples_factory=factory, resources=folder, random_seed=model._random_seed, **model.settings)

    directed = np.stack([Directed.forward(relations), Directed.backward(relations)], axis=1)
    directed = np.where(relations[:, None] >= 0, directed, -1).ravel()
    numberings = {_BY_ENTITY: entities, _BY_DIRECTED: directed}
    numberings[_BY_BASE_RELATION] = directed if base is not None and base.use_inverse_triples else relations
    weights = {key: value.cpu() for key, value in model.state_dict().items()}
    for pattern, sources in numberings.items():
        weights |= {key: _take(rows, sources) for key, rows in weights.items() if pattern.fullmatch(key)}
    if "mentions" in model.fusion.sources:
        source: Any = model.fusion.source_weights["mentions"]
        renumbered = source.renumbered(entity_numbers, relation_numbers, row_numbers, len(relations))
        weights |= renumbered.state_dict(prefix="fusion.source_weights.mentions.")
    new.load_state_dict(weights)
    return new.to(model.device).eval()


def _check_has_tables(base: Model) -> None:
    parts = [*getattr(base, "entity_representations", [None]), *getattr(base, "relation_representations", ())]
    if not all(type(part) is Embedding for part in parts):
        raise InputError(
            f"The base, {type(base).__name__}, has weights that are no plain table of entities or relations, so they "
            "cannot be carried over to another release. Train again."
        )


def _new_numbers(sources: np.ndarray, num_old: int) -> np.ndarray:
    """Turn each new item's old number into each old item's new number, or -1 if it is gone."""
    numbers = np.full(num_old, -1)
    numbers[sources[sources >= 0]] = np.flatnonzero(sources >= 0)
    return numbers


def _renumber(
    triples: np.ndarray, entities: np.ndarray, relations: np.ndarray, factory: CoreTriplesFactory
) -> np.ndarray:
    """Give ``(n, 3)`` triples in the new numbers, without those that are no training or validation triples now."""
    triples = np.stack([entities[triples[:, 0]], relations[triples[:, 1]], entities[triples[:, 2]]], axis=1)
    triples = triples[(triples >= 0).all(axis=1)]
    splits = [factory.mapped_triples, get_context(factory).validation]
    facts = torch.cat([split for split in splits if split is not None])
    return triples[Graph(facts, factory.num_entities, factory.real_num_relations).has_triples(triples)]


def _take(rows: Tensor, sources: np.ndarray) -> Tensor:
    """Reorder rows, with zeros for those that are new."""
    taken = rows[sources]
    taken[torch.from_numpy(sources < 0)] = 0
    return taken


def _mentions(old: Mentions, table: TextTable, numbers: np.ndarray) -> tuple[Mentions, np.ndarray]:
    """Link the new text, and keep the corpus's sentences about entities that remain. Give each old row's number too."""
    is_kept = (old.kinds[old.sentence] == Kind.CORPUS) & (numbers[old.first] >= 0) & (numbers[old.second] >= 0)
    described = link_descriptions(table)
    rows = np.where(is_kept, len(described) + is_kept.cumsum() - 1, -1)
    if not is_kept.any():
        return described, rows
    corpus = old.subset(np.flatnonzero(is_kept)).without_unused_words()
    corpus = dataclasses.replace(corpus, first=numbers[corpus.first], second=numbers[corpus.second])
    return Mentions.concatenate([described, corpus]), rows
