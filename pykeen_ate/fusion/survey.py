"""Looks over a whole graph for the links that it lacks, and for those that it should not have.

A stated edge is judged by hiding it and asking its query again. A term's parents are hidden all at once, and the term
is placed anew: a likely parent that is not entailed is then a gap, and a stated one is in doubt if neither it nor
anything below it is likely. The other relations' gaps are found by asking with the whole graph in view.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from more_itertools import sliced

from pykeen_ate.arrays import join, pack, pair_keys, spread, unpack
from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.examples import QUERIES_PER_BATCH
from pykeen_ate.fusion.findings import JUDGED, Findings, describe_findings
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.open_queries import open_queries
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.fusion.prior import VERDICT_COLUMNS
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.missing_links import MissingLinks
from pykeen_ate.progress import progress

__all__ = ["Survey"]

#: One in so many terms' parents, and of the other edges, is hidden at a time.
FOLDS = 8
#: A query with so many stated answers is a hub.
_HUB = 16


class Survey:
    """Asks a fitted :class:`Fusion` about the graph of a :class:`Logic`."""

    def __init__(self, fusion: Fusion, logic: Logic, text: Text) -> None:
        self.fusion, self.logic, self.graph, self.text = fusion, logic, logic.graph, text
        self.missing = MissingLinks(self.graph)

    def as_asked(self, triples: np.ndarray) -> np.ndarray:
        """Read ``(n, 3)`` triples as edges: upwards in the hierarchy, and otherwise from the end with fewer answers."""
        edges, anchors = self.logic.upward_edges(triples), self.missing.num_anchors
        is_turned = (anchors[Directed.opposite(edges[:, 1])] > anchors[edges[:, 1]]) & ~self._is_upward(edges[:, 1])
        return np.where(is_turned[:, None], Directed.reverse(edges), edges)

    def _is_upward(self, relations: np.ndarray) -> np.ndarray:
        return np.isin(relations, self.logic.upward)

    def revisit(self, is_wanted: np.ndarray) -> Findings:
        """Hide the graph's triples, a fold at a time, and ask again for those that a mask marks.

        Only the counted sources are heard, since the learned ones remember the edges.
        """
        edges = self.as_asked(self.graph.triples)
        # The edges between two entities are hidden together, or a twin would give the answer away.
        is_upward = self._is_upward(edges[:, 1])
        folds = spread(np.where(is_upward, edges[:, 0], pair_keys(edges[:, 0], edges[:, 2])), FOLDS)
        parts = []
        with progress(None, "Judging the stated edges", total=int(is_wanted.sum())) as bar:
            for fold in np.unique(folds[is_wanted]):
                hidden, wanted = edges[folds == fold], edges[is_wanted & (folds == fold)]
                keys, counts = np.unique(pack(wanted[:, 0], wanted[:, 1]), return_counts=True)
                found = self._ask_again(self.graph.select(folds != fold), hidden[np.lexsort(hidden.T[::-1])], keys)
                for part, own in zip(found, sliced(counts, QUERIES_PER_BATCH), strict=True):
                    parts.append(part)
                    bar.update(int(own.sum()))
        return Findings.concatenate(parts)

    def _ask_again(self, graph: Graph, hidden: np.ndarray, keys: np.ndarray) -> Iterator[Findings]:
        """Ask packed queries of a graph that lacks some sorted ``(n, 3)`` edges, a batch at a time."""
        evidence, asked = self.fusion.evidence(graph, self.text, counted_only=True), pack(hidden[:, 0], hidden[:, 1])

        def find(batch: np.ndarray) -> Findings:
            queries, (owners, rows) = Queries.from_keys(batch), join(batch, asked)
            ranking = self.fusion.rank(evidence, queries, Pairs(queries, owners, hidden[rows, 2]), prior_only=True)
            return describe_findings(ranking, self.logic, self.missing, were_hidden=True)

        return evidence.map(find, [*sliced(keys, QUERIES_PER_BATCH)])

    def ask(self, evidence: Evidence, keys: np.ndarray) -> Findings:
        """Ask packed queries with the whole graph in view."""
        details, batches = self.fusion.detail_columns, [*sliced(np.sort(keys), QUERIES_PER_BATCH)]

        def find(batch: np.ndarray) -> Findings:
            ranking = self.fusion.rank(evidence, Queries.from_keys(batch))
            return describe_findings(ranking, self.logic, self.missing, were_hidden=False, details=details)

        parts = progress(evidence.map(find, batches), "Looking for missing links", total=len(batches))
        return Findings.concatenate([*parts], len(details))

    def look(self, evidence: Evidence, limit: int) -> Findings:
        """Ask up to ``limit`` queries that should lack answers. Each lead is judged from its other end."""
        keys = self.open_queries(limit)
        room = min(limit // 2, JUDGED * int((self.graph.count(*unpack(keys)) >= _HUB).sum()))
        found = self.ask(evidence, keys := keys[: limit - room])
        is_lead = self.is_lead(found.edges)
        leads = found.select(is_lead & found.is_open)
        turned = Directed.reverse(leads.edges[np.argsort(-leads.features[:, VERDICT_COLUMNS.index("logit")])])
        further = pd.unique(pack(turned[:, 0], turned[:, 1]))
        followed = self.ask(evidence, further[~np.isin(further, keys)][: limit - len(keys)])
        parts = found.select(~is_lead), followed.select(~self.is_lead(followed.edges))
        return Findings.concatenate(parts, found.details.shape[1])

    def is_lead(self, edges: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` edges that start at a hub and end at less of one.

        A hub lacks answers in every split. So a verdict learns to trust its best candidates, also where none is left.
        """
        own, other = self.graph.count(*edges[:, :2].T), self.graph.count(edges[:, 2], Directed.opposite(edges[:, 1]))
        return (own >= _HUB) & (own > other)

    def open_queries(self, limit: int) -> np.ndarray:
        """Choose up to ``limit`` packed queries that should lack answers, but none that :meth:`revisit` covers."""
        return open_queries(self.missing, self.logic.upward, self.text, limit)
