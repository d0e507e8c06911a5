"""Goes through a whole graph for the links that it lacks, and for those that it should not have.

A stated edge is judged by masking it and asking its query. All of a term's parents are masked together, so the term is
placed anew: a likely parent that is not entailed is a missing link, and a stated one is in doubt if it is unlikely.
The other relations' missing links are found by asking queries with the whole graph in view.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from more_itertools import sliced

from pykeen_ate.arrays import join, pack, pair_keys, spread
from pykeen_ate.fusion.advice.calibration import Findings, describe_findings
from pykeen_ate.fusion.advice.open_queries import open_queries
from pykeen_ate.fusion.features import QUERIES_PER_BATCH, FeatureExtractor
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.missing_links import MissingLinks
from pykeen_ate.graph.splits import sorted_rows
from pykeen_ate.progress import progress

__all__ = ["Survey"]

#: One in so many terms' parents, and of the other edges, is masked at a time.
FOLDS = 8
#: So many of a query's best candidates are kept.
TOP = 5


class Survey:
    """Asks a fitted :class:`Fusion` about the graph of a :class:`Logic`."""

    def __init__(self, fusion: Fusion, logic: Logic, text: Text) -> None:
        self.fusion, self.logic, self.graph, self.text = fusion, logic, logic.graph, text
        self.missing = MissingLinks(self.graph)
        relations = np.arange(self.graph.num_relations)
        forward, backward = Directed.forward(relations), Directed.backward(relations)
        is_turned = self.missing.num_anchors[backward] > self.missing.num_anchors[forward]
        is_turned = np.where(logic.is_hierarchical(relations), np.isin(backward, logic.upward), is_turned)
        #: The one direction in which each relation is asked: upwards in the hierarchy, and otherwise from the end with
        #: fewer answers. A hub lacks some answer in every episode, so its best candidate would always look likely.
        self.directions = np.where(is_turned, backward, forward)

    def as_asked(self, triples: np.ndarray) -> np.ndarray:
        """Read ``(n, 3)`` triples as edges, in the :attr:`directions` of their relations."""
        edges = Directed.edges(triples)
        return np.where(Directed.is_backward(self.directions[triples[:, 1:2]]), Directed.reverse(edges), edges)

    def mask_and_ask(self, is_wanted: np.ndarray) -> Findings:
        """Mask the graph's triples, a fold at a time, and ask the queries of those that ``is_wanted`` marks.

        The learned sources are left out, since they were trained on these triples.
        """
        edges = self.as_asked(self.graph.triples)
        # A term's parents are masked together. So are the other edges between two entities, since one may be the
        # other's inverse and give the answer away.
        is_upward = np.isin(edges[:, 1], self.logic.upward)
        folds = spread(np.where(is_upward, edges[:, 0], pair_keys(edges[:, 0], edges[:, 2])), FOLDS)
        parts = []
        with progress(None, "Judging the stated edges", total=int(is_wanted.sum())) as bar:
            for fold in np.unique(folds[is_wanted]):
                masked, wanted = edges[folds == fold], edges[is_wanted & (folds == fold)]
                keys, counts = np.unique(pack(wanted[:, 0], wanted[:, 1]), return_counts=True)
                found = self._ask_masked(self.graph.select(folds != fold), sorted_rows(masked), keys)
                for part, own in zip(found, sliced(counts, QUERIES_PER_BATCH), strict=True):
                    parts.append(part)
                    bar.update(int(own.sum()))
        return Findings.concatenate(parts)

    def _ask_masked(self, graph: Graph, masked: np.ndarray, keys: np.ndarray) -> Iterator[Findings]:
        """Ask packed queries of a graph that lacks some sorted ``(n, 3)`` edges, and score those edges too."""
        extractor = self.fusion.extractor(graph, self.text, with_learned=False)
        find = functools.partial(self._find, extractor, extra=masked, were_masked=True, top=TOP)
        return extractor.map(find, [*sliced(keys, QUERIES_PER_BATCH)])

    def open_queries(self, limit: int) -> np.ndarray:
        """Choose up to ``limit`` packed queries that probably lack answers, but not for terms that have a parent."""
        return open_queries(self.missing, self.directions, self.logic.upward, self.text, limit)

    def ask(
        self, extractor: FeatureExtractor, keys: np.ndarray, extra: np.ndarray | None = None, top: int | None = TOP
    ) -> Findings:
        """Ask sorted, packed queries with the whole graph in view. The findings are sorted as their edges are.

        :param extra: shape ``(n, 3)`` and sorted; edges to score whether or not they are on their query's shortlist
        :param top: how many of each query's best candidates to keep; ``None`` for all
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
        return describe_findings(self.fusion.rank(extractor, queries, pairs), self.logic, self.missing, **options)
