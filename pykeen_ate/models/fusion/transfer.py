"""A trained model for the next release of its graph, in which entities and relations have other numbers."""

import dataclasses
import re
import tempfile
from pathlib import Path

import numpy as np
import torch
from pykeen.models import Model
from pykeen.nn import Embedding
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.graph.directions import Directed
from pykeen_ate.mentions import Kind, Mentions, link_descriptions
from pykeen_ate.mentions.filters import NoFilter
from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.models.fusion.base import FusionModel
from pykeen_ate.models.fusion.model import TextFusion
from pykeen_ate.text.table import TextTable

__all__ = ["transfer"]

#: The weights that have a row for each entity, for each directed relation, and for each relation.
_BY_ENTITY = re.compile(r"base\.entity_representations\.\d+\._embeddings\.weight|.*\.has_vector")
_BY_DIRECTED = re.compile(r"reader\.output\..*|(descriptions|fusion\.(?!classifier)).*\.relations")
_BY_RELATION = re.compile(r"fusion\.classifier\..*\.relations")
#: These have a row for each directed relation if the base has inverse triples.
_BY_BASE_RELATION = re.compile(r"base\.relation_representations\.\d+\._embeddings\.weight")


def transfer(
    model: FusionModel, factory: CoreTriplesFactory, entities: np.ndarray, relations: np.ndarray
) -> FusionModel:
    """Give a model for other training triples that keeps all weights. Only new and changed text is encoded.

    :param entities: shape ``(entities,)``; the old number of each of the factory's entities, or -1
    :param relations: the same for its relations
    """
    trained = model if isinstance(model, TextFusion) and not model.is_inductive else None
    has_inverses = trained is None or trained.base.use_inverse_triples
    if trained is not None:
        _check_has_tables(trained.base)
    table, old = get_context(factory).entities, model.text
    assert old.encoded is not None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        old.encoded.revised(old.entities, table, entities).save(folder / "text")
        model.fusion.layouts.save(folder)
        if trained is not None:
            TripleMentions(_mentions(old.mentions, len(old.entities), table, entities), NoFilter()).save(folder)
        with torch.random.fork_rng([]):
            new = type(model)(  # type: ignore[call-arg]
                triples_factory=factory, resources=folder, random_seed=model._random_seed, **model.settings
            )

    directed = np.stack([Directed.forward(relations), Directed.backward(relations)], axis=1)
    directed = np.where(relations[:, None] >= 0, directed, -1).ravel()
    weights = {key: value.cpu() for key, value in model.state_dict().items()}
    numberings = {_BY_ENTITY: entities, _BY_DIRECTED: directed, _BY_RELATION: relations}
    numberings[_BY_BASE_RELATION] = directed if has_inverses else relations
    for pattern, sources in numberings.items():
        weights |= {key: _take(rows, sources) for key, rows in weights.items() if pattern.fullmatch(key) and len(rows)}
    if trained is not None and isinstance(new, TextFusion):
        # The reader has never seen a new relation, and must not take every mention for one.
        weights["reader.output.bias"][directed < 0] = trained.reader.output.bias.min().cpu()
        words = new.reader.find_words(new.text.mentions, trained.reader, old.mentions)
        weights["reader.words"] = weights["reader.words"][words]
    new.load_state_dict(weights)
    return new.to(model.device).eval()


def _check_has_tables(base: Model) -> None:
    parts = [*getattr(base, "entity_representations", [None]), *getattr(base, "relation_representations", ())]
    if not all(type(part) is Embedding for part in parts):
        raise InputError(
            f"The base, {type(base).__name__}, has weights that are no plain table of entities or relations, so they "
            "cannot be carried over to another release. Train again."
        )


def _take(rows: Tensor, sources: np.ndarray) -> Tensor:
    """Reorder rows, with zeros for those that are new."""
    taken = rows[sources]
    taken[torch.from_numpy(sources < 0)] = 0
    return taken


def _mentions(old: Mentions, num_old: int, table: TextTable, entities: np.ndarray) -> Mentions:
    """Link the new text, and keep the corpus's sentences about entities that remain."""
    numbers = np.full(num_old, -1)
    numbers[entities[entities >= 0]] = np.flatnonzero(entities >= 0)
    is_kept = (old.kinds[old.sentence] == Kind.CORPUS) & (numbers[old.first] >= 0) & (numbers[old.second] >= 0)
    if not is_kept.any():
        return link_descriptions(table)
    corpus = old.subset(np.flatnonzero(is_kept)).without_unused_words()
    corpus = dataclasses.replace(corpus, first=numbers[corpus.first], second=numbers[corpus.second])
    return Mentions.concatenate([link_descriptions(table), corpus])
