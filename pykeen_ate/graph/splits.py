"""Seeded splits of triples whose held-out parts resemble the graph."""

import collections
from collections.abc import Collection, Sequence

import numpy as np
import torch

from pykeen_ate.arrays import distinct, first_of_groups
from pykeen_ate.errors import InputError
from pykeen_ate.graph.twins import Twins, find_twins, number_facts

__all__ = ["hold_out", "sample_rows", "sorted_rows", "unique_rows"]


def sample_rows(rows: torch.Tensor, limit: int) -> torch.Tensor:
    """Take up to ``limit`` rows, the same ones each time, without touching the global random state."""
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:limit].sort().values]


def sorted_rows(triples: np.ndarray, *, unique: bool = False) -> np.ndarray:
    """Sort triples of ids. Where each fits into one integer, that is many times faster than :func:`numpy.lexsort`."""
    columns = triples.T.astype(np.int64, copy=False)
    _, middle, low = bits = [int(column.max(initial=0)).bit_length() for column in columns]
    if sum(bits) > 63 or triples.min(initial=0) < 0:
        triples = triples[np.lexsort(columns[::-1])]
        return triples[np.r_[True, (triples[1:] != triples[:-1]).any(axis=1)][: len(triples)]] if unique else triples
    keys = (distinct if unique else np.sort)((columns[0] << middle | columns[1]) << low | columns[2])
    parts = keys >> (middle + low), keys >> low & ((1 << middle) - 1), keys & ((1 << low) - 1)
    return np.stack(parts, axis=1, dtype=triples.dtype, casting="unsafe")


def unique_rows(triples: np.ndarray) -> np.ndarray:
    """Sort triples and drop their repeats."""
    return sorted_rows(triples, unique=True)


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
