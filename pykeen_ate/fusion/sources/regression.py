"""A linear guess at the answer's sentence vector from the anchor's, solved for each relation when it is first asked."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.retrieval import VectorTable, retrieve
from pykeen_ate.fusion.sources.base import PROPOSED, Columns, Source, View
from pykeen_ate.fusion.spaces import unit_rows
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["RegressionSource"]

_DIM, _MAX_EDGES, _PENALTY = 128, 4000, 1.0
_IMPORTANCE, _TINY = 1.5, 1e-9


class RegressionSource(Source):
    """Ridge regression from the anchor's vector to the answer's, and the mean of the relation's answers."""

    name = "regression"
    columns = ("like the guess", "like the mean answer", "anchor like the mean anchor")

    def view(self, graph: Graph, text: Text) -> View:
        return _Regression(graph, torch.from_numpy(text.vectors)[:, :_DIM])


class _Regression(View):
    def __init__(self, graph: Graph, vectors: Tensor) -> None:
        self.graph, self.dim = graph, vectors.shape[1]
        self.table = VectorTable(vectors, len(vectors), 1 / vectors.norm(dim=1).clamp_min(_TINY))
        self._relations, *self._ends = graph.sample_by_relation(_MAX_EDGES)
        self._solved: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _solve(self, directed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the mean anchor, the map from an anchor's difference to an answer's, and the mean answer."""
        if directed not in self._solved:
            relation = Directed.relation(directed)
            rows = slice(*self._relations.searchsorted([relation, relation + 1]))
            heads, tails = (self.table.rows(ends[rows]).numpy() for ends in self._ends)
            anchors, answers = (tails, heads) if Directed.is_backward(directed) else (heads, tails)
            mean_anchor, mean_answer = (x.sum(axis=0) / (len(x) + 1) for x in (anchors, answers))
            anchors = anchors - mean_anchor
            spread = anchors.T @ anchors + _PENALTY * np.eye(anchors.shape[1], dtype=np.float32)
            self._solved[directed] = (
                mean_anchor,
                np.linalg.solve(spread, anchors.T @ (answers - mean_answer)),
                mean_answer,
            )
        return self._solved[directed]

    def _guess(self, queries: Queries) -> tuple[np.ndarray, Tensor]:
        """Give each anchor's likeness to the mean one, and its unit guess and mean answer, as ``(batch, 2, dim)``."""
        tables = np.zeros((3, len(queries), self.dim), dtype=np.float32)
        anchors = self.table.rows(queries.anchors).numpy()
        for row, (anchor, relation) in enumerate(zip(anchors, queries.relations.tolist(), strict=True)):
            mean_anchor, matrix, mean_answer = self._solve(relation)
            tables[:, row] = mean_anchor, (anchor - mean_anchor) @ matrix + mean_answer, mean_answer
        return (tables[0] * anchors).sum(axis=1), torch.from_numpy(np.stack([unit_rows(tables[1]), tables[2]], axis=1))

    def score_all(self, queries: Queries) -> Tensor:
        return self.table.products(queries.once(self._guess)[1][:, 0])

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        if self.dim:
            options = PROPOSED, self.graph.is_new, self.graph.answers(queries.anchors, queries.relations)
            if queries.has(self.score_all):
                yield Candidates(*retrieve(queries.once(self.score_all).clone(), *options), importance=_IMPORTANCE)
            else:
                yield Candidates(*self.table.best(queries.once(self._guess)[1][:, 0], *options), importance=_IMPORTANCE)

    def describe(self, pairs: Pairs) -> Columns:
        usual_anchor, vectors = pairs.queries.once(self._guess)
        values = *self.table.pair_products(vectors, pairs.owners, pairs.candidates), usual_anchor[pairs.owners]
        return dict(zip(RegressionSource.columns, values, strict=True))
