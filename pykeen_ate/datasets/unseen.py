"""A split that holds out whole entities, to test predictions from text alone."""

import collections
import dataclasses

import numpy as np
import torch
from pykeen.triples import TriplesFactory

from pykeen_ate.datasets.context import make_context
from pykeen_ate.datasets.dataset import TextDataset
from pykeen_ate.errors import InputError
from pykeen_ate.graph.splits import hold_out, unique_rows
from pykeen_ate.text.table import TextTable

__all__ = ["UnseenSplit", "split_unseen_entities"]

#: The share of the triples among training entities that each of the inner dataset's validation and test splits gets.
INNER_SHARE = 0.03

_TRAINING, _VALIDATION, _TESTING = range(3)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class UnseenSplit:
    """A dataset to train on, and the entities and triples that it does not know.

    The ids of the validation entities follow those of the dataset, and the ids of the test entities follow theirs.
    """

    #: Knows only the training entities, so a held-out one can never be drawn as a negative.
    dataset: TextDataset
    validation_entities: TextTable
    testing_entities: TextTable
    #: shape: ``(n, 3)``; the triples with a validation entity and no test entity
    validation: torch.Tensor
    #: shape: ``(n, 3)``; the triples with a test entity
    testing: torch.Tensor

    def __repr__(self) -> str:
        counts = len(self.dataset.entities), len(self.validation_entities), len(self.testing_entities)
        return "UnseenSplit({} training, {} validation and {} test entities)".format(*counts)


def split_unseen_entities(
    dataset: TextDataset, *, validation: float = 0.1, testing: float = 0.1, seed: int = 0
) -> UnseenSplit:
    """Hold out entities with all their triples, as Daza et al. (2021) do.

    The true triples of all splits are pooled. An entity is held out only if each remaining entity and each relation
    keeps a training triple. Entities without any triple are left out.

    The inner dataset's own validation and test splits are 3% each. A corpus must be given as documents, which are
    indexed again for the training entities.

    :param dataset: the graph and its text
    :param validation: the share of the entities to hold out for validation
    :param testing: the share of the entities to hold out for testing
    :param seed: decides the split
    :raises InputError: if the graph cannot spare that many entities
    """
    if not (validation >= 0 and testing > 0 and validation + testing < 1):
        raise InputError(f"The shares must be positive and sum to less than 1, but {validation=} and {testing=}.")
    source = make_context(dataset.training).corpus_source
    if dataset.corpus is not None and dataset.corpus.path == source:
        raise InputError(f"The index {source} knows the held-out entities. Give the documents as the corpus instead.")
    triples = unique_rows(torch.cat([factory.mapped_triples for factory in dataset.factory_dict.values()]).numpy())
    linked = np.unique(triples[:, ::2])
    counts = [max(1, round(share * len(linked))) if share else 0 for share in (validation, testing)]
    held_out = _choose_entities(triples, sum(counts), seed)

    role = np.full(dataset.num_entities, _TRAINING)
    role[held_out] = np.random.default_rng(seed).permutation(np.repeat([_VALIDATION, _TESTING], counts))
    old_ids = [linked[role[linked] == kind] for kind in (_TRAINING, _VALIDATION, _TESTING)]
    tables = [TextTable(dataset.entities[id_] for id_ in ids) for ids in old_ids]
    new_id = np.zeros(dataset.num_entities, dtype=np.int64)
    new_id[np.concatenate(old_ids)] = np.arange(len(linked))
    triple_role = role[triples[:, ::2]].max(axis=1)
    triples[:, ::2] = new_id[triples[:, ::2]]
    if counts[0] and not (triple_role == _VALIDATION).any():
        raise InputError("Every validation entity is linked to test entities only. Try another seed or more triples.")

    # These parts only stop the training and choose settings. What is measured is the held-out entities' triples.
    parts = hold_out(triples[triple_role == _TRAINING], [INNER_SHARE] * 2, seed=seed, twins=(), keep_entities=True)
    if not all(map(len, parts)):
        raise InputError("Too few triples remain among the training entities to validate on. Hold out fewer entities.")
    training, inner_validation, inner_testing = (
        TriplesFactory(torch.tensor(part), tables[_TRAINING].positions, dataset.relations.positions) for part in parts
    )
    seen = TextDataset(
        training,
        inner_testing,
        inner_validation,
        entities=tables[_TRAINING],
        relations=dataset.relations,
        corpus=source,
        schema=dataset.schema,
        create_inverse_triples=dataset.create_inverse_triples,
        notes=[f"held out {counts[0]:,} validation and {counts[1]:,} test entities, with seed {seed}"],
        metadata=dataset.metadata,
    )
    return UnseenSplit(
        seen,
        tables[_VALIDATION],
        tables[_TESTING],
        torch.tensor(triples[triple_role == _VALIDATION]),
        torch.tensor(triples[triple_role == _TESTING]),
    )


def _choose_entities(triples: np.ndarray, count: int, seed: int) -> list[int]:
    """Remove random entities one by one, skipping those that another entity or a relation cannot do without."""
    edges = collections.defaultdict(list)
    for h, r, t in triples.tolist():
        edges[h].append((r, t))
        if h != t:
            edges[t].append((r, h))
    degrees = collections.Counter({entity: len(pairs) for entity, pairs in edges.items()})
    frequencies = collections.Counter(triples[:, 1].tolist())

    chosen: dict[int, None] = {}
    for entity in np.random.default_rng(seed).permutation(sorted(edges)).tolist():
        remaining = [(r, other) for r, other in edges[entity] if other not in chosen]
        relations = collections.Counter(r for r, _ in remaining)
        neighbours = collections.Counter(other for _, other in remaining if other != entity)
        if all(frequencies[r] > n for r, n in relations.items()) and all(degrees[e] > n for e, n in neighbours.items()):
            frequencies.subtract(relations)
            degrees.subtract(neighbours)
            chosen[entity] = None
            if len(chosen) == count:
                return list(chosen)
    raise InputError(
        f"Only {len(chosen):,} of the {count:,} entities wanted can be held out without isolating another entity or "
        "losing a relation. Choose smaller shares."
    )
