"""Goes through a whole graph for the links that it lacks, and for those that it should not have.

A stated edge is judged by masking it and asking its query. All of a term's parents are masked together, so the term is
placed anew: a likely parent that is not entailed is a missing link, and a stated one is in doubt if it is unlikely.
The other relations' missing links are found by asking queries with the whole graph in view.
"""

import functools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from more_itertools import sliced

from pykeen_ate.arrays import join, look_up, pack, pair_keys, spread
from pykeen_ate.fusion.advice.findings import Context, Findings
from pykeen_ate.fusion.advice.open_queries import open_queries
from pykeen_ate.fusion.features import QUERIES_PER_BATCH, FeatureExtractor
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.splits import unique_rows
from pykeen_ate.progress import progress

__all__ = ["Survey"]

#: One in so many terms' parents, and of the other edges, is masked at a time.
FOLDS = 8
#: So many of a query's best candidates are kept.
TOP = 5
#: A proposal is one of its query's very best candidates, so a shorter shortlist than the ranking's will do.
_SHORTLIST = 40


class Survey:
    """Asks a fitted :class:`Fusion` about the graph of a :class:`Context`."""

    def __init__(self, fusion: Fusion, context: Context) -> None:
        self.fusion, self.context, self.text, self.missing = fusion, context, context.text, context.missing
        self.logic = logic = context.logic
        self.graph = logic.graph
        relations = np.arange(self.graph.num_relations)
        forward, backward = Directed.forward(relations), Directed.backward(relations)
        is_turned = self.missing.num_anchors[backward] > self.missing.num_anchors[forward]
        is_turned = np.where(logic.is_hierarchical(relations), np.isin(backward, logic.upward), is_turned)
        #: The one direction in which each relation is asked: upwards in the hierarchy, and otherwise from the end with
        #: fewer answers. A hub lacks some answer in every episode, so its best candidate would always look likely.
        self.directions = np.where(is_turned, backward, forward)

    def as_asked(self, triples: np.ndarray) -> np.ndarray:
        """Read ``(n, 3)`` triples as edges: from a new end, or else in the :attr:`directions` of their relations."""
        edges = Directed.edges(triples)
        head_is_new, tail_is_new = self.graph.is_new[triples[:, ::2]].T
        is_turned = np.where(
            head_is_new != tail_is_new, tail_is_new, Directed.is_backward(self.directions[triples[:, 1]])
        )
        return np.where(is_turned[:, None], Directed.reverse(edges), edges)

    @cached_property
    def edges(self) -> np.ndarray:
        """The graph's triples as they are asked, shape ``(n, 3)``."""
        return self.as_asked(self.graph.triples)

    @cached_property
    def parent_edges(self) -> np.ndarray:
        """Those of :attr:`edges` that lead to a parent."""
        return self.edges[np.isin(self.edges[:, 1], self.logic.upward)]

    def needs_masking(self, edges: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` edges that are stated, or would give a further parent to a term."""
        has_parent = np.isin(edges[:, 1], self.logic.upward) & np.isin(edges[:, 0], self.parent_edges[:, 0])
        return has_parent | self.graph.contains(*edges.T)

    def folds(self, edges: np.ndarray) -> np.ndarray:
        """Give the fold in which each of ``(n, 3)`` edges is judged.

        A term's parents are masked together. So are all edges between two entities, since one may be another's inverse
        and give the answer away.
        """
        keys, pairs = pair_keys(edges[:, 0], edges[:, 2]), pair_keys(self.parent_edges[:, 0], self.parent_edges[:, 2])
        children = look_up(keys, np.sort(pairs), self.parent_edges[np.argsort(pairs), 0], default=-1)
        children = np.where(np.isin(edges[:, 1], self.logic.upward), edges[:, 0], children)
        return spread(np.where(children >= 0, children, keys), FOLDS)

    def mask_and_ask(self, edges: np.ndarray, top: int = TOP) -> Findings:
        """Mask the graph's triples, a fold at a time, and ask the queries of ``(n, 3)`` edges in their folds.

        The learned sources are left out, since they were trained on these triples.
        """
        stated_folds, folds, parts = self.folds(self.edges), self.folds(edges), []
        with progress(None, "Judging the stated edges", total=len(edges)) as bar:
            for fold in np.unique(folds):
                wanted = edges[folds == fold]
                keys, counts = np.unique(pack(wanted[:, 0], wanted[:, 1]), return_counts=True)
                extra = unique_rows(np.concatenate([self.edges[stated_folds == fold], wanted]))
                found = self._ask_masked(self.graph.select(stated_folds != fold), extra, keys, top)
                for part, own in zip(found, sliced(counts, QUERIES_PER_BATCH), strict=True):
                    parts.append(part)
                    bar.update(int(own.sum()))
        return Findings.concatenate(parts)

    def _ask_masked(self, graph: Graph, extra: np.ndarray, keys: np.ndarray, top: int) -> Iterator[Findings]:
        """Ask packed queries of a masked graph, and score those of some sorted ``(n, 3)`` edges that answer them."""
        extractor = self.fusion.extractor(graph, self.text, with_learned=False)
        find = functools.partial(self._find, extractor, extra=extra, were_masked=True, top=top)
        return extractor.map(find, [*sliced(keys, QUERIES_PER_BATCH)])

    def open_queries(self, limit: int) -> np.ndarray:
        """Choose up to ``limit`` packed queries that probably lack answers, but not for terms that have a parent."""
        return open_queries(self.missing, self.directions, self.logic.upward, self.text, limit)

    def ask(
        self, extractor: FeatureExtractor, keys: np.ndarray, extra: np.ndarray | None = None, top: int = TOP
    ) -> Findings:
        """Ask sorted, packed queries with the whole graph in view. The findings are sorted as their edges are.

        :param extra: shape ``(n, 3)`` and sorted; edges to score whether or not they are on their query's shortlist
        :param top: how many of each query's best candidates to keep
        """
        batches = [*sliced(keys, QUERIES_PER_BATCH)]
        parts = extractor.map(lambda batch: self._find(extractor, batch, extra, were_masked=False, top=top), batches)
        return Findings.concatenate([*progress(parts, "Looking for missing links", total=len(batches))])

    def _find(
        self, extractor: FeatureExtractor, keys: np.ndarray, extra: np.ndarray | None, **options: Any
    ) -> Findings:
        queries, pairs = Queries.from_keys(keys), None
        if extra is not None:
            owners, rows = join(keys, pack(extra[:, 0], extra[:, 1]))
            pairs = Pairs(queries, owners, extra[rows, 2])
        return self.context.describe(self.fusion.rank(extractor, queries, pairs, _SHORTLIST), wanted=pairs, **options)
