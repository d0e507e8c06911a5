"""Unit vectors of entities, dense or sparse."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from pykeen_ate.arrays import distinct, expand_ranges, pack, rank_in_groups, to_starts
from pykeen_ate.fusion.on_demand import MAX_BYTES, OnDemand

__all__ = [
    "Profiles",
    "Rows",
    "Terms",
    "TfIdf",
    "by_term",
    "heaviest_terms",
    "largest_products",
    "products_with",
    "profiles",
    "row_products",
    "unit_rows",
]

#: shape: ``(entities, dim)``; each row has length 1 or 0
Rows: TypeAlias = np.ndarray | sparse.csr_array

#: A row keeps so many terms, and a profile so many members, so that a hub costs no more than any other entity.
_MAX_TERMS, _MAX_MEMBERS = 64, 32
#: A term that more entities have does not help to find neighbours, and would make the search quadratic.
_MAX_BEARERS = 1000
_TINY = 1e-9
#: A product of sparse tables is formed for so many rows at a time, since each may have thousands of entries.
_ROWS_PER_PRODUCT = 128
#: The most cells of a dense table of a batch's terms.
_MAX_CELLS = 2**21
#: Among more entities, few profiles but those of the hubs are needed twice, so fewer are kept.
_MANY_ENTITIES = 50_000


def unit_rows(rows: Rows) -> Rows:
    """Scale each row to length 1. A row of zeros stays as it is."""
    if isinstance(rows, np.ndarray):
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _TINY)
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    lengths = np.sqrt(np.bincount(owners, rows.data**2, rows.shape[0])).astype(np.float32)
    return sparse.csr_array((rows.data / lengths[owners], rows.indices, rows.indptr), shape=rows.shape)


def heaviest_terms(rows: sparse.csr_array) -> sparse.csr_array:
    """Keep each row's heaviest terms, and of equal ones the first, at unit length. This changes the float32 rows."""
    rows.sort_indices()
    sizes = np.diff(rows.indptr)
    long = np.flatnonzero(sizes > _MAX_TERMS)
    owners, cells = expand_ranges(rows.indptr[long], rows.indptr[long + 1])
    # Positive floats sort as their bits do, and sorting plain integers is many times faster than a stable sort.
    keys = pack(owners, rows.data[cells].view(np.int32))
    cutoffs = np.sort(keys)[to_starts(sizes[long])[1:] - _MAX_TERMS][owners]
    room = _MAX_TERMS - np.bincount(owners[keys > cutoffs], minlength=len(long))
    tied = np.flatnonzero(keys == cutoffs)
    rows.data[cells[keys < cutoffs]] = 0
    rows.data[cells[tied[rank_in_groups(owners[tied]) >= room[owners[tied]]]]] = 0
    rows.eliminate_zeros()
    return unit_rows(rows)


class Terms(NamedTuple):
    """Each entity's terms. The sparse tables have shape ``(entities, terms)``."""

    #: Each term's share of the main name, by its rarity.
    shares: sparse.csr_array
    #: shape: ``(entities,)``; the summed rarity of the main name's terms
    weights: np.ndarray
    #: Ones for the terms of all names, and for those of all text.
    in_names: sparse.csr_array
    in_text: sparse.csr_array

    def extended(self, other: "Terms") -> "Terms":
        """Append further entities."""
        shares, in_names, in_text = (sparse.vstack([self[part], other[part]]) for part in (0, 2, 3))
        return Terms(shares, np.concatenate([self.weights, other.weights]), in_names, in_text)


class TfIdf:
    """Unit TF-IDF rows. Terms are hashed, and weighed by the first texts alone, so later texts change no row.

    :param weights: shape ``(terms,)``; each term's rarity
    :param analyzer: gives a text's terms; by default they are its runs of three and four letters
    """

    def __init__(self, weights: np.ndarray, analyzer: Callable[[str], list[str]] | None = None) -> None:
        self.weights, self.analyzer = weights, analyzer

    @classmethod
    def fit(
        cls, texts: Sequence[str], analyzer: Callable[[str], list[str]] | None = None
    ) -> tuple[Self, sparse.csr_array]:
        """Weigh the terms by some texts, and also give their rows, shape ``(texts, terms)``."""
        counts = cls(np.empty(0), analyzer)._count(texts)
        bearers = np.bincount(counts.indices, minlength=counts.shape[1])
        fitted = cls(np.log((2 + len(texts)) / (1 + bearers)).astype(np.float32), analyzer)
        return fitted, fitted._weigh(counts)

    def encode(self, texts: Sequence[str]) -> sparse.csr_array:
        """Give the rows of further texts."""
        return self._weigh(self._count(texts))

    def terms(self, labels: Sequence[str], names: Sequence[str], rows: sparse.csr_array) -> Terms:
        """Tabulate entities' terms from their main names, all their names, and their rows."""
        shares = self._count(labels)
        shares.data = self.weights[shares.indices]
        weights = shares.sum(axis=1)
        shares.data /= np.repeat(weights, np.diff(shares.indptr))
        in_names = self._count(names).sign()
        return Terms(shares, weights, in_names, (rows + in_names).sign())

    def _count(self, texts: Sequence[str]) -> sparse.csr_array:
        from sklearn.feature_extraction.text import HashingVectorizer

        letters = {"analyzer": "char_wb", "ngram_range": (3, 4)}
        options = letters if self.analyzer is None else {"analyzer": self.analyzer, "token_pattern": None}
        counter = HashingVectorizer(alternate_sign=False, norm=None, dtype=np.float32, **options)
        return sparse.csr_array(counter.transform(texts))

    def _weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return heaviest_terms(counts)


def profiles(rows: Rows, members: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Rows:
    """Give the unit sum of the rows of each range of ``members``. A long range is sampled evenly."""
    strides = -(-(ends - starts) // _MAX_MEMBERS)
    sizes = -(-(ends - starts) // strides.clip(min=1))
    groups, ranks = expand_ranges(np.zeros_like(sizes), sizes)
    chosen, offsets = members[starts[groups] + ranks * strides[groups]], to_starts(sizes)
    if isinstance(rows, np.ndarray):
        entries = np.ones(len(chosen), dtype=np.float32), chosen, offsets
        return unit_rows(sparse.csr_array(entries, shape=(len(starts), len(rows))) @ rows)
    # A product would set up a workspace as wide as the rows at each call.
    parts = rows[chosen]
    sums = sparse.csr_array((parts.data, parts.indices, parts.indptr[offsets]), shape=(len(starts), rows.shape[1]))
    sums.sum_duplicates()
    return heaviest_terms(sums)


class Profiles:
    """The :func:`profiles` of consecutive ranges of ``members``, each computed when it is first needed."""

    def __init__(self, rows: Rows, members: np.ndarray, starts: np.ndarray) -> None:
        def compute(groups: np.ndarray) -> list[np.ndarray]:
            sums = profiles(rows, members, starts[groups], starts[groups + 1])
            if isinstance(sums, np.ndarray):
                return [sums]
            is_used = np.arange(_MAX_TERMS) < np.diff(sums.indptr)[:, None]
            values, terms = (np.zeros(is_used.shape, dtype) for dtype in (np.float32, np.int32))
            values[is_used], terms[is_used] = sums.data, sums.indices
            return [values, terms]

        max_bytes = MAX_BYTES if rows.shape[0] <= _MANY_ENTITIES else MAX_BYTES // 4
        self.rows, self._sums = rows, OnDemand(len(starts) - 1, compute, max_bytes)

    def take(self, groups: np.ndarray) -> Rows:
        """Give some ranges' profiles. A sparse one may hold explicit zeros."""
        if isinstance(self.rows, np.ndarray):
            return self._sums.take(groups)[0]
        values, terms = self._sums.take(groups)
        entries = values.ravel(), terms.ravel(), np.arange(len(groups) + 1, dtype=np.int32) * _MAX_TERMS
        return sparse.csr_array(entries, shape=(len(groups), self.rows.shape[1]))


def products_with(few: Rows, owners: np.ndarray) -> Callable[[Rows], np.ndarray]:
    """Give what multiplies row ``i`` of a table with ``few[owners[i]]``, for each ``i``."""
    if isinstance(few, np.ndarray):
        return lambda rows: np.einsum("ij,ij->i", few[owners], rows)
    if few.shape[0] * few.nnz > _MAX_CELLS:
        return lambda rows: _without_zeros(few[owners]).multiply(_without_zeros(rows)).sum(axis=1).astype(np.float32)
    # The few rows have few terms, so they fit into a dense table. Its first column stands for all other terms.
    terms, columns = distinct(few.indices), np.zeros(few.shape[1], dtype=np.uint16)
    columns[terms] = 1 + np.arange(len(terms))
    table = np.zeros((few.shape[0], 1 + len(terms)), dtype=np.float32)
    np.add.at(table, (np.repeat(np.arange(len(table)), np.diff(few.indptr)), columns[few.indices]), few.data)

    def multiply(rows: sparse.csr_array) -> np.ndarray:
        cells = np.repeat((owners * table.shape[1]).astype(np.int32), np.diff(rows.indptr)) + columns.take(rows.indices)
        return sparse.csr_array((rows.data, cells, rows.indptr), shape=(len(owners), table.size)) @ table.ravel()

    return multiply


def _without_zeros(rows: sparse.csr_array) -> sparse.csr_array:
    rows.eliminate_zeros()
    return rows


def row_products(left: Rows, rows: np.ndarray, right: Rows, others: np.ndarray) -> np.ndarray:
    """Give the product of ``left[rows[i]]`` and ``right[others[i]]`` for each ``i``."""
    if isinstance(left, np.ndarray):
        return np.einsum("ij,ij->i", left[rows], right[others])
    return left[rows].multiply(right[others]).sum(axis=1).astype(np.float32)


def by_term(rows: sparse.csr_array) -> sparse.csr_array:
    """Index rows for a search, to shape ``(terms, rows)``. The commonest terms are left out."""
    index = sparse.csr_array(rows.T.tocsr())
    bearers = np.diff(index.indptr)
    index.data[np.repeat(bearers > _MAX_BEARERS, bearers)] = 0
    index.eliminate_zeros()
    return index


def largest_products(
    rows: sparse.csr_array, index: sparse.csr_array, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the ``k`` largest entries in each row of ``rows @ index``: each one's row, its column and its value."""
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    for first in range(0, rows.shape[0], _ROWS_PER_PRODUCT):
        products = rows[first : first + _ROWS_PER_PRODUCT] @ index
        cells = [
            start + products.data[start:end].argpartition(-k)[-k:] if end - start > k else np.arange(start, end)
            for start, end in itertools.pairwise(products.indptr.tolist())
        ]
        owners, kept = np.repeat(np.arange(len(cells)), [len(own) for own in cells]), np.concatenate(cells)
        parts.append((first + owners, products.indices[kept], products.data[kept]))
    owners, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return owners, columns, values
