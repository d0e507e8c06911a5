"""Seeded splits of triples whose held-out parts resemble the graph."""

import collections
import math
from collections.abc import Collection, Sequence

import numpy as np
import torch

from pykeen_ate.arrays import distinct, first_of_groups
from pykeen_ate.errors import InputError
from pykeen_ate.graph.twins import Twins, find_twins, number_facts

__all__ = ["hold_out", "sample_rows", "unique_rows"]


def sample_rows(rows: torch.Tensor, limit: int) -> torch.Tensor:
    """Take up to ``limit`` rows, the same ones each time, without touching the global random state."""
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:limit].sort().values]


def unique_rows(triples: np.ndarray) -> np.ndarray:
    """Sort triples and drop their repeats, several times faster than :func:`numpy.unique`."""
    shape = tuple(int(column.max(initial=0)) + 1 for column in triples.T)
    if math.prod(shape) < 2**63 and triples.min(initial=0) >= 0:
        keys = distinct(np.ravel_multi_index(tuple(triples.T), shape))
        return np.stack(np.unravel_index(keys, shape), axis=1).astype(triples.dtype, copy=False)
    triples = triples[np.lexsort(triples.T[::-1])]
    return triples[np.r_[True, (triples[1:] != triples[:-1]).any(axis=1)][: len(triples)]]


def hold_out(
    triples: np.ndarray,
    shares: Sequence[float],
    *,
    seed: int,
    twins: Collection[Twins] | None = None,
    keep_entities: bool = False,
) -> list[np.ndarray]:
    """Split distinct triples into training triples and one part for each share.

    Facts are drawn uniformly, so a leaf's only edge is as likely to be held out as any other. Twins stay together, and
    every relation keeps a training triple.

    :param triples: shape: ``(n, 3)``
    :param shares: the share of the triples for each held-out part. A part gets at least one triple.
    :param seed: decides the split
    :param twins: the relations that state the same facts; by default those that the triples show
    :param keep_entities: make the parts smaller, or empty, rather than take an entity's last training triple
    """
    numbers = number_facts(triples, find_twins(triples) if twins is None else twins)
    order = np.argsort(numbers, kind="stable")
    starts = np.append(np.flatnonzero(first_of_groups(numbers[order])), len(order))
    entity_counts = collections.Counter(triples[:, ::2].ravel().tolist() if keep_entities else ())
    relation_counts = collections.Counter(triples[:, 1].tolist())
    part_of = np.zeros(len(triples), dtype=int)
    wanted = [max(1, round(share * len(triples))) for share in shares]
    sizes = [0] * len(shares)

    for position in np.random.default_rng(seed).permutation(len(starts) - 1):
        part = min(range(len(shares)), key=lambda n: sizes[n] / wanted[n])
        if sizes[part] >= wanted[part]:
            break
        fact = order[starts[position] : starts[position + 1]]
        entities = collections.Counter(triples[fact, ::2].ravel().tolist() if keep_entities else ())
        relations = collections.Counter(triples[fact, 1].tolist())
        if _exhausts(relations, relation_counts) or _exhausts(entities, entity_counts):
            continue
        entity_counts.subtract(entities)
        relation_counts.subtract(relations)
        part_of[fact] = part + 1
        sizes[part] += len(fact)
    if not all(sizes) and not keep_entities:
        raise InputError(
            f"{len(starts) - 1} distinct fact(s) of {len(relation_counts)} relation(s) are too few to split: each "
            "relation needs one for training, and validation and testing need one each. Add more triples."
        )
    return [triples[part_of == part] for part in range(len(shares) + 1)]


def _exhausts(taken: collections.Counter[int], available: collections.Counter[int]) -> bool:
    return any(available[key] <= count for key, count in taken.items())
