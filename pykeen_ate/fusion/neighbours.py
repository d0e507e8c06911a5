"""Each entity's nearest neighbours among some vectors."""

import functools
import itertools
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
import torch
from more_itertools import consume

from pykeen_ate.arrays import join
from pykeen_ate.fusion.on_demand import OnDemand
from pykeen_ate.fusion.pairs import ranks_among_old
from pykeen_ate.fusion.retrieval import VectorTable
from pykeen_ate.fusion.spaces import Rows, by_term, largest_products
from pykeen_ate.progress import progress
from pykeen_ate.threads import count_workers, in_threads

__all__ = ["MAX_EXACT", "NEIGHBOURS", "ListedSpace", "SearchedSpace", "Space"]

NEIGHBOURS = 32
#: Up to so many dense vectors, all pairs are compared. The neighbours of more come from a USearch index. On all of
#: WordNet that finds 94% of the exact ones, and the MRR is the same.
MAX_EXACT = 100_000
_SCORES_PER_CHUNK, _ROWS_PER_CHUNK = 2**23, 4096
#: How many candidates the index keeps in view while it adds a vector, and while it searches.
_BREADTH = 48

#: Neighbours and their likeness, both of shape ``(entities, NEIGHBOURS)``: the nearest first, and then zeros.
Lists: TypeAlias = tuple[np.ndarray, np.ndarray]
#: Gives, for some rows, each near row's query, its id and its likeness.
_Search: TypeAlias = Callable[[Rows], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Space:
    """Rows, and the old entities that are most like each entity. Added entities change no old one's neighbours."""

    def __init__(self, rows: Rows, num_old: int) -> None:
        self.rows, self.num_old = rows, num_old

    def lists(self, entities: np.ndarray) -> Lists:
        """Give some entities' neighbours, and their likeness."""
        raise NotImplementedError

    def nearest(self, entities: np.ndarray, k: int = NEIGHBOURS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List up to ``k`` neighbours of each entity: its position, the neighbour, and their likeness."""
        neighbours, likeness = self.lists(entities)
        cells = likeness[:, :k].nonzero()
        return cells[0], neighbours[cells].astype(np.int64), likeness[cells]

    def nearest_added(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List likewise the added entities that have each entity as a neighbour."""
        old, added, likeness = self._added_by_neighbour
        positions, found = join(entities, old)
        return positions, added[found], likeness[found]

    @cached_property
    def _added_by_neighbour(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        positions, old, likeness = self.nearest(np.arange(self.num_old, self.rows.shape[0]))
        order = np.argsort(old, kind="stable")
        return old[order], self.num_old + positions[order], likeness[order]


class ListedSpace(Space):
    """Holds all lists, as a run stores them."""

    def __init__(self, rows: Rows, neighbours: np.ndarray, likeness: np.ndarray, num_old: int | None = None) -> None:
        super().__init__(rows, rows.shape[0] if num_old is None else num_old)
        self.neighbours, self.likeness = neighbours, likeness

    @classmethod
    def index(cls, rows: Rows) -> "ListedSpace":
        """Find all neighbours."""
        entities = np.arange(rows.shape[0])
        if isinstance(rows, np.ndarray) and len(rows) > MAX_EXACT:
            return cls(rows, *_find(_approximate(rows), rows, entities))  # the index has threads of its own
        return cls(rows, *_find(_exact(rows), rows, entities, count_workers()))

    def extended(self, rows: Rows) -> "ListedSpace":
        """Give the space with further rows, which are ``rows`` from :attr:`num_old` on."""
        lists = _find(self._search, rows, np.arange(self.num_old, rows.shape[0]))
        tables = (np.vstack(parts) for parts in zip((self.neighbours, self.likeness), lists, strict=True))
        return ListedSpace(rows, next(tables), next(tables), self.num_old)

    @cached_property
    def _search(self) -> _Search:
        return _exact(self.rows)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_search"}

    def lists(self, entities: np.ndarray) -> Lists:
        return self.neighbours[entities], self.likeness[entities]


class SearchedSpace(Space):
    """Finds an entity's neighbours when they are asked for, which suits rows that change with the graph."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, rows.shape[0])
        search = _exact(rows)
        self._lists = OnDemand(rows.shape[0], lambda entities: _find(search, rows, entities))

    def lists(self, entities: np.ndarray) -> Lists:
        neighbours, likeness = self._lists.take(entities)
        return neighbours, likeness


def _find(search: _Search, rows: Rows, entities: np.ndarray, workers: int = 1) -> Lists:
    """List the neighbours of some entities, without themselves. Of equally near ones, the lower id comes first."""
    neighbours, likeness = (np.zeros((len(entities), NEIGHBOURS), dtype) for dtype in (np.int32, np.float32))
    starts = range(0, len(entities) if rows.shape[1] else 0, _ROWS_PER_CHUNK)

    def fill(start: int) -> None:
        chunk = entities[start : start + _ROWS_PER_CHUNK]
        owners, found, values = search(rows[chunk])
        kept = np.flatnonzero((values > 0) & (chunk[owners] != found))
        kept = kept[np.argsort(owners[kept] * rows.shape[0] + found[kept])]
        ranks = ranks_among_old(owners[kept], values[kept], np.zeros(len(kept), dtype=bool))
        kept, ranks = kept[ranks < NEIGHBOURS], ranks[ranks < NEIGHBOURS]
        neighbours[start + owners[kept], ranks], likeness[start + owners[kept], ranks] = found[kept], values[kept]

    filled = in_threads(fill, starts, min(workers, len(starts)))
    consume(progress(filled, "Finding similar entities", total=len(starts)) if len(starts) > 1 else filled)
    return neighbours, likeness


def _exact(rows: Rows) -> _Search:
    if not isinstance(rows, np.ndarray):
        return functools.partial(largest_products, index=by_term(rows), k=NEIGHBOURS + 1)

    table, is_new, nothing = (
        VectorTable(torch.from_numpy(rows), len(rows)),
        np.zeros(len(rows), bool),
        np.empty(0, np.int64),
    )
    size = max(64, _SCORES_PER_CHUNK // len(rows))

    def search_all(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = []
        for start, chunk in zip(itertools.count(0, size), torch.from_numpy(queries).split(size)):
            owners, found, values = table.best(chunk, NEIGHBOURS + 1, is_new, (nothing, nothing))
            parts.append((start + owners, found, values))
        owners, found, values = map(np.concatenate, zip(*parts, strict=True))
        return owners, found, values

    return search_all


def _approximate(rows: np.ndarray) -> _Search:
    """Index the rows in eight bits a number. What the index finds is compared again exactly."""
    from usearch.index import Index

    table, entities = VectorTable(torch.from_numpy(rows), len(rows)), np.flatnonzero(rows.any(axis=1))
    if not len(entities):
        return _exact(rows)
    index = Index(ndim=rows.shape[1], metric="cos", dtype="i8", expansion_add=_BREADTH, expansion_search=_BREADTH)
    for start in progress(range(0, len(entities), _ROWS_PER_CHUNK), "Indexing the vectors"):
        chunk = entities[start : start + _ROWS_PER_CHUNK]
        index.add(chunk, rows[chunk], threads=1)  # with more threads, the index would depend on their timing

    def search_index(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # A single query would give another type of result.
        matches = index.search(np.vstack([queries, queries[:1]]), _BREADTH, threads=torch.get_num_threads())
        owners, ranks = (np.arange(_BREADTH) < matches.counts[:-1, None]).nonzero()  # type: ignore[union-attr]
        found = matches.keys[owners, ranks].astype(np.int64)
        return owners, found, table.pair_products(torch.from_numpy(queries).unsqueeze(1), owners, found)[0]

    return search_index
