"""From an entity table and an index to the sentences that a model reads."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from class_resolver import HintOrType

from pykeen_ate.arrays import pair_keys, rank_in_groups
from pykeen_ate.errors import InputError
from pykeen_ate.mentions.descriptions import link_descriptions
from pykeen_ate.mentions.filters import NoFilter, RelationFilter, WordLookup, make_filter
from pykeen_ate.mentions.index import MentionIndex
from pykeen_ate.mentions.linker import table_language
from pykeen_ate.mentions.store import Mentions
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import Vectorizer

__all__ = ["gather_mentions", "select", "select_or_best"]

logger = logging.getLogger(__name__)

# The filter is fitted on this many rows of each training pair, and on about so many rows of other pairs.
_FIT_ROWS_PER_PAIR = 8
_FIT_OTHER_ROWS = 100_000
_MIN_ROWS_TO_MERGE = 500_000


def gather_mentions(
    entities: TextTable,
    relations: TextTable,
    triples: np.ndarray,
    *,
    index: MentionIndex | None = None,
    relation_filter: HintOrType[RelationFilter] = "learned",
    relation_filter_kwargs: dict[str, Any] | None = None,
    word_vectors: WordLookup | None = None,
    vectorizer: Vectorizer | None = None,
    max_per_pair: int = 3,
    seed: int = 0,
) -> tuple[Mentions, RelationFilter]:
    """Fit a relation filter, and collect the rows that a model may read.

    These are all rows of :func:`link_descriptions`, and then the index's rows that the filter keeps for some relation.
    Being a training pair gives no row an advantage, beyond what the filter has learnt.

    :param entities: The entities; an entity's id is its position.
    :param relations: The relations, likewise.
    :param triples: shape: ``(n, 3)``; training triples only.
    :param index: A corpus, which is read one shard at a time.
    :param relation_filter: A name in ``filter_resolver``, a class, or an instance, which is fitted anew.
    :param relation_filter_kwargs: The filter's options.
    :param word_vectors: Needed by the ``embedding`` and ``paper`` filters.
    :param vectorizer: Tells which entity an ambiguous name in the corpus stands for. Without it, each bearer does.
    :param max_per_pair: A pair keeps this many of the index's rows: those with the best margins.
    :param seed: Decides which examples the filter is fitted on.
    """
    if max_per_pair < 1:
        raise InputError(f"max_per_pair must be at least 1, not {max_per_pair}.")
    relation_filter, triples = make_filter(relation_filter, relation_filter_kwargs), np.asarray(triples)
    language = table_language(entities)
    if index is not None and index.language != language:
        logger.warning(
            "The text is in %r, but is stemmed in %r as the index %s is. Build the index again to match more names.",
            *(language, index.language, index.path),
        )
        language = index.language
    described = examples = link_descriptions(entities, language=language)
    if index is not None and not isinstance(relation_filter, NoFilter):
        batches = index.batches(entities, vectorizer=vectorizer, description="Sampling mentions")
        sampled = _sample(batches, index.counts["rows"], triples, np.random.default_rng(seed))
        sample = _keep_best(sampled, _FIT_ROWS_PER_PAIR)
        examples = Mentions.concatenate([described, sample])
    relation_filter.fit(examples, triples, relations, word_vectors=word_vectors, seed=seed)
    if index is None:
        return described, relation_filter
    batches = index.batches(entities, vectorizer=vectorizer, description="Filtering mentions")
    scored = ((batch, relation_filter.best_margin(batch, np.arange(len(batch)))) for batch in batches)
    return Mentions.concatenate([described, _keep_best(scored, max_per_pair).without_unused_words()]), relation_filter


def select(
    mentions: Mentions,
    relation_filter: RelationFilter,
    heads: np.ndarray,
    tails: np.ndarray,
    relations: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each triple's best ``limit`` rows among those that pass the filter.

    :param mentions: The rows to choose from.
    :param relation_filter: A fitted filter.
    :param heads: shape: ``(n,)``
    :param tails: shape: ``(n,)``
    :param relations: shape: ``(n,)``
    :param limit: The most rows for one triple.
    :return: Positions in ``heads``, rows and ``swapped``, sorted by position, then best first, then by row.
    """
    positions, rows, swapped, failed = select_or_best(mentions, relation_filter, heads, tails, relations, limit)
    return positions[~failed], rows[~failed], swapped[~failed]


def select_or_best(
    mentions: Mentions,
    relation_filter: RelationFilter,
    heads: np.ndarray,
    tails: np.ndarray,
    relations: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Do as :func:`select`, but give a triple whose rows all fail the filter its best one. A fourth array marks it."""
    positions, rows, swapped = mentions.find(heads, tails)
    margins = relation_filter.margin(mentions, rows, swapped, np.asarray(relations)[positions])
    order = np.lexsort((-margins, positions))
    best = order[rank_in_groups(positions[order]) < np.where(margins[order] >= 0, limit, 1)]
    return positions[best], rows[best], swapped[best], margins[best] < 0


def _best(groups: np.ndarray, margins: np.ndarray, limit: int) -> np.ndarray:
    """Give the positions of each group's highest margins that are at least 0."""
    order = np.flatnonzero(margins >= 0)
    order = order[np.lexsort((-margins[order], groups[order]))]
    return order[rank_in_groups(groups[order]) < limit]


def _sample(
    batches: Iterable[Mentions], num_rows: int, triples: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[Mentions, np.ndarray]]:
    """Give random margins, which are at least 0 for all rows of training pairs and for a share of the others."""
    training_pairs = np.unique(pair_keys(triples[:, 0], triples[:, 2]))
    share = _FIT_OTHER_ROWS / max(num_rows, 1)
    for batch in batches:
        is_wanted = np.isin(pair_keys(batch.first, batch.second), training_pairs) | (rng.random(len(batch)) < share)
        yield batch, np.where(is_wanted, rng.random(len(batch)), -1)


def _keep_best(batches: Iterable[tuple[Mentions, np.ndarray]], limit: int) -> Mentions:
    """Keep each pair's best rows in a stream, in their order, never holding much more than twice the result."""

    def reduce(mentions: Mentions, margins: np.ndarray) -> tuple[Mentions, np.ndarray]:
        rows = np.sort(_best(pair_keys(mentions.first, mentions.second), margins, limit))
        return mentions.subset(rows), margins[rows]

    def merge() -> tuple[Mentions, np.ndarray]:
        mentions, margins = zip(*parts, strict=True)
        return reduce(Mentions.concatenate(mentions), np.concatenate(margins))

    parts = [(Mentions.concatenate([]), np.empty(0, dtype=np.float32))]
    for batch in batches:
        parts.append(reduce(*batch))
        if sum(len(margins) for _, margins in parts[1:]) > max(len(parts[0][1]), _MIN_ROWS_TO_MERGE):
            parts = [merge()]
    return merge()[0]
