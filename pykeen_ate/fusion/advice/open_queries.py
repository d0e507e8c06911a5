"""Which queries probably lack an answer, since a large graph allows far more than can be asked."""

import numpy as np
from scipy import sparse

from pykeen_ate.arrays import pack, unpack
from pykeen_ate.fusion.spaces import largest_products
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.missing_links import MissingLinks

__all__ = ["MAX_QUERIES", "open_queries"]

MAX_QUERIES = 50_000
#: A query that has answers is asked if it lacks more at this rate or a higher one.
_MIN_RATE = 0.02
#: An entity is asked about a relation that it lacks if about this share of the entities like it have it, or more.
_MIN_SHARE = 0.249999
_SIMILAR_ENTITIES = 8
#: An entity is expected to have at most so many relations more than an entity at this percentile has.
_FURTHER_RELATIONS, _PERCENTILE = 4, 90


def open_queries(missing: MissingLinks, asked: np.ndarray, upward: np.ndarray, text: Text, limit: int) -> np.ndarray:
    """Choose up to ``limit`` packed queries that should lack answers, the most promising first.

    :param asked: the directed relations to ask about
    :param upward: the directed relations that lead to a parent. Of the hierarchy, only orphans are asked here.
    """
    graph, has = missing.graph, missing.has_relation
    rates = np.exp(missing.log_rates(*unpack(graph.queries)))
    parts = [(graph.queries[rates >= _MIN_RATE], rates[rates >= _MIN_RATE])]

    entities, similar, _ = text.words.nearest(np.arange(graph.num_entities), _SIMILAR_ENTITIES)
    shares = np.full(len(entities), 1 / _SIMILAR_ENTITIES, dtype=np.float32)
    similar_texts = sparse.csr_array((shares, (entities, similar)), shape=(graph.num_entities,) * 2)
    parts.append(_expected(missing, similar_texts, has))
    own_relations = sparse.diags_array(1 / has.sum(axis=1).clip(min=1)) @ has
    parts.append(_expected(missing, own_relations, missing.goes_with.T))

    keys, weights = map(np.concatenate, zip(*parts, strict=True))
    keys = keys[np.argsort(-weights, kind="stable")]
    anchors, relations = unpack(keys)
    has_parent = np.isin(anchors, graph.anchors[np.isin(graph.relations, upward)])
    # A term that has a parent is placed again instead, with its parents masked.
    keys = keys[np.isin(relations, asked) & ~(np.isin(relations, upward) & has_parent)]
    first = np.sort(np.unique(keys, return_index=True)[1])
    return keys[first[:limit]]


def _expected(missing: MissingLinks, left: sparse.sparray, right: sparse.sparray) -> tuple[np.ndarray, np.ndarray]:
    """Give the queries without an answer that have a large share in a product of shape ``(entities, directed)``."""
    most = _FURTHER_RELATIONS + int(np.percentile(np.diff(missing.has_relation.indptr), _PERCENTILE))
    anchors, relations, shares = largest_products(sparse.csr_array(left), sparse.csr_array(right), most)
    is_lacking = (shares >= _MIN_SHARE) & (missing.graph.count(anchors, relations) == 0)
    return pack(anchors, relations)[is_lacking], shares[is_lacking]
