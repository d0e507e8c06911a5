"""Shared words and shared spelling, which a sentence vector blurs: two rare terms in common say a lot."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from pykeen_ate.arrays import rank_in_groups
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.tokens import stem, tokenize

__all__ = ["profiles", "row_products", "spelling_vectors", "stem_vectors"]

_MAX_TERMS, _MAX_MEMBERS = 64, 32


def _tf_idf(texts: Sequence[str], num_old: int, analyzer: str | Callable[[str], list[str]]) -> sparse.csr_array:
    """Give unit TF-IDF rows. Terms are hashed and weighed by the first ``num_old`` texts, so later ones change none."""
    from sklearn.feature_extraction.text import HashingVectorizer

    options = {"ngram_range": (3, 4)} if isinstance(analyzer, str) else {"token_pattern": None}
    counts = HashingVectorizer(analyzer=analyzer, alternate_sign=False, norm=None, dtype=np.float32, **options)
    rows = sparse.csr_array(counts.transform(texts))
    frequencies = np.bincount(rows.indices[: rows.indptr[num_old]], minlength=rows.shape[1])
    rows.data = ((1 + np.log(rows.data)) * np.log((2 + num_old) / (1 + frequencies[rows.indices]))).astype(np.float32)
    return _heaviest(rows)


def _heaviest(rows: sparse.csr_array) -> sparse.csr_array:
    """Keep each row's heaviest terms, at unit length, so that a hub costs no more than any other entity."""
    from sklearn.preprocessing import normalize

    rows.sort_indices()
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    long = np.flatnonzero(np.diff(rows.indptr)[owners] > _MAX_TERMS)
    order = long[np.lexsort((-rows.data[long], owners[long]))]
    rows.data[order[rank_in_groups(owners[order]) >= _MAX_TERMS]] = 0
    rows.eliminate_zeros()
    return sparse.csr_array(normalize(rows))


def stem_vectors(entities: TextTable, num_old: int) -> sparse.csr_array:
    """Describe each entity by the stems of its names and descriptions."""
    texts = [" ".join((record.passage, *record.names[1:])) for record in entities]
    return _tf_idf(texts, num_old, lambda text: stem([word for word in tokenize(text) if word[0].isalnum()]))


def spelling_vectors(entities: TextTable, num_old: int) -> sparse.csr_array:
    """Describe each entity by the runs of three and four letters in its names."""
    return _tf_idf([" ".join(record.names) for record in entities], num_old, "char_wb")


def profiles(vectors: sparse.csr_array, groups: np.ndarray, members: np.ndarray, count: int) -> sparse.csr_array:
    """Sum the rows of each of ``count`` groups' members. The groups are sorted, and a large one is sampled evenly."""
    strides = -(-np.bincount(groups, minlength=count)[groups] // _MAX_MEMBERS)
    kept = rank_in_groups(groups) % strides == 0
    entries = np.ones(kept.sum(), dtype=np.float32), (groups[kept], members[kept])
    return _heaviest(sparse.csr_array(entries, shape=(count, vectors.shape[0])) @ vectors)


def row_products(left: sparse.csr_array, rows: np.ndarray, right: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """Give the product of ``left[rows[i]]`` and ``right[columns[i]]`` for each ``i``."""
    return left[rows].multiply(right[columns]).sum(axis=1).astype(np.float32)
