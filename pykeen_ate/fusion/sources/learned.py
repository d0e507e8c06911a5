"""The learned sources: the scores of a graph embedding, and of a bi-encoder over the entities' text."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from pykeen.models import ComplEx, Model
from pykeen.typing import LABEL_HEAD, LABEL_TAIL
from torch import Tensor, nn
from torch.nn import functional as F

from pykeen_ate.arrays import expand_ranges, pack, unpack
from pykeen_ate.fusion.on_demand import LastValue
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.retrieval import VectorTable, retrieve
from pykeen_ate.fusion.sources.base import PROPOSED, Columns, Source, View
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.towers import Towers
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.nn.text_vectors import FrozenText

__all__ = ["DescriptionSource", "StructureSource"]

_TINY = 1e-6
_ROWS_PER_CHUNK, _QUERIES_PER_CHUNK = 4096, 256
_BY_KNOWN_ANSWERS = tuple(f"{how} the known {end}" for end in ("answers", "anchors") for how in ("like", "ahead of"))
#: An even sample of so many of a query's answers stands for all.
_MAX_KNOWN = 32
#: Up to so many entities are each a candidate so often that it pays to keep the query tower's first layers.
_MAX_PREPARED = 50_000


class _Retrieving(View):
    """Proposes the entities with the highest scores."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.graph, self.device = graph, device

    def _tensor(self, ids: np.ndarray) -> Tensor:
        return torch.as_tensor(ids, device=self.device)

    def _best(
        self, queries: Queries, known: tuple[np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores: Any = queries.once(self.score_all)
        return retrieve(scores.clone(), PROPOSED, self.graph.is_new, known)

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        known = self.graph.answers(queries.anchors, queries.relations)
        best = Candidates(*self._best(queries, known), importance=2)
        yield best.select(best.weights != 0)  # the score of an entity without a vector


class _Multiplying(_Retrieving):
    """Scores by the product of a query's vector and a candidate's."""

    table: VectorTable

    @abstractmethod
    def _queries(self, queries: Queries) -> Tensor:
        """Give the vectors whose products with a candidate's are the columns, shape ``(batch, columns, dim)``."""

    def _best(
        self, queries: Queries, known: tuple[np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if queries.has(self.score_all):
            return super()._best(queries, known)
        return self.table.best(queries.once(self._queries)[:, 0], PROPOSED, self.graph.is_new, known)

    def score_all(self, queries: Queries) -> Tensor:
        return self.table.products(queries.once(self._queries)[:, 0])

    def screen(self, pairs: Pairs) -> np.ndarray:
        return self.table.pair_products(pairs.queries.once(self._queries)[:, :1], pairs.owners, pairs.candidates)[0]


class StructureSource(Source, nn.Module):
    """The scores of any PyKEEN model, from both ends. An entity without edges gets zeros.

    :param has_vector: shape ``(entities,)``; ``True`` for those that had a training triple
    """

    name = "structure"
    columns = ("score", "score backwards", "cosine", *_BY_KNOWN_ANSWERS)
    is_learned = True
    has_vector: Tensor

    def __init__(self, model: Model, has_vector: np.ndarray) -> None:
        super().__init__()
        self._model = (model,)  # not a submodule, since its owner stores its weights
        self.register_buffer("has_vector", torch.from_numpy(has_vector))

    def view(self, graph: Graph, text: Text) -> View:
        (model,), has_vector = self._model, self.has_vector.cpu().numpy()
        has_vector = np.pad(has_vector, (0, graph.num_entities - len(has_vector))) & (graph.degrees > 0)
        is_bilinear = isinstance(model, ComplEx) and model.use_inverse_triples
        return (_ComplExView if is_bilinear else _ModelView)(graph, model.eval(), has_vector)


class _ModelView(_Retrieving):
    """Asks a model through PyKEEN's methods."""

    is_thread_safe = False  # some models cache their representations

    def __init__(self, graph: Graph, model: Any, has_vector: np.ndarray) -> None:
        super().__init__(graph, model.device)
        self.model, self.has_vector = model, has_vector

    def score_all(self, queries: Queries) -> Tensor:
        scores = torch.zeros(len(queries), len(self.has_vector), device=self.device)
        triples = np.stack([queries.anchors, Directed.relation(queries.relations), queries.anchors], axis=1)
        width = min(len(self.has_vector), self.model.num_entities)
        for target in (LABEL_TAIL, LABEL_HEAD):
            rows = self.has_vector[queries.anchors] & (
                Directed.is_backward(queries.relations) == (target == LABEL_HEAD)
            )
            if rows.any():
                scores[self._tensor(rows), :width] = self.model.predict(self._tensor(triples[rows]), target)[:, :width]
        # A distance is never above 0, so an entity without a vector gets the row's worst score and not 0.
        return torch.where(self._tensor(self.has_vector), scores, scores.amin(dim=1, keepdim=True))

    def _score(self, edges: np.ndarray) -> np.ndarray:
        scores, rows = np.zeros(len(edges), np.float32), self.has_vector[edges[:, ::2]].all(axis=1)
        if rows.any():
            batch = edges[rows] if self.model.use_inverse_triples else Directed.triples(edges[rows])
            scores[rows] = self.model.score_hrt(self._tensor(batch)).flatten().cpu().numpy()
        return scores

    def describe(self, pairs: Pairs) -> Columns:
        forwards = self._score(pairs.edges)
        backwards = self._score(Directed.reverse(pairs.edges)) if self.model.use_inverse_triples else forwards
        silent = dict.fromkeys(StructureSource.columns, np.zeros(len(pairs)))
        return silent | {"score": forwards, "score backwards": backwards}


class _ComplExView(_Multiplying):
    """Gives the same scores by products of real vectors. An entity without any edge has the zero vector."""

    def __init__(self, graph: Graph, model: Any, has_vector: np.ndarray) -> None:
        super().__init__(graph, model.device)
        self.relations, self.has_vector = model.relation_representations[0](), has_vector
        real = torch.view_as_real(model.entity_representations[0]()).flatten(1)[: graph.num_entities]
        self.table = VectorTable(real, graph.num_entities, self._tensor(has_vector[: len(real)]).float())
        self.lengths = np.pad(real.norm(dim=1).cpu().numpy(), (0, graph.num_entities - len(real))) * has_vector
        self._fill_in(has_vector)
        self.lengths = self.lengths.clip(min=_TINY)

    def _vectors(self, entities: np.ndarray) -> Tensor:
        return torch.view_as_complex(self.table.rows(entities).unflatten(1, (-1, 2)))

    def _fill_in(self, has_vector: np.ndarray) -> None:
        """Give an entity whose edges all came after training the mean of the queries that it answers."""
        graph, late = self.graph, np.flatnonzero(~has_vector)
        owners, edges = expand_ranges(graph.starts[late], graph.starts[late + 1])
        owners, edges = (x[has_vector[graph.targets[edges]]] for x in (owners, edges))
        if len(edges):
            entities, owners = np.unique(late[owners], return_inverse=True)
            relations = self.relations[self._tensor(Directed.opposite(graph.relations[edges]))]
            queries = torch.view_as_real(self._vectors(graph.targets[edges]) * relations).flatten(1)
            sums = queries.new_zeros(len(entities), queries.shape[1]).index_add_(0, self._tensor(owners), queries)
            self.lengths[entities] = length = float(np.median(self.lengths[has_vector]))
            self.table = dataclasses.replace(self.table, others=(entities, length * F.normalize(sums, eps=_TINY)))

    def _queries(self, queries: Queries) -> Tensor:
        anchors, relations = self._vectors(queries.anchors), self._tensor(queries.relations)
        forwards, backwards = self.relations[relations], self.relations[Directed.opposite(relations)].conj()
        return torch.view_as_real(torch.stack([anchors * forwards, anchors * backwards, anchors], dim=1)).flatten(2)

    def describe(self, pairs: Pairs) -> Columns:
        vectors = pairs.queries.once(self._queries)
        forwards, backwards, product = self.table.pair_products(vectors, pairs.owners, pairs.candidates)
        cosine = product / self.lengths[pairs.anchors] / self.lengths[pairs.candidates]
        ahead = pairs.anchors, pairs.relations, pairs.candidates, forwards
        back = pairs.candidates, Directed.opposite(pairs.relations), pairs.anchors, backwards
        values = forwards, backwards, cosine, *self._beside_known(*ahead), *self._beside_known(*back)
        return dict(zip(StructureSource.columns, values, strict=True))

    def _beside_known(
        self, anchors: np.ndarray, relations: np.ndarray, candidates: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compare edges with the mean known answer of their queries: the cosine, and how much higher they score."""
        keys, positions = np.unique(pack(anchors, relations), return_inverse=True)
        anchors, relations = unpack(keys)
        owners, answers = self.graph.answers(anchors, relations, _MAX_KNOWN)
        owners, answers = (x[self.has_vector[answers]] for x in (owners, answers))
        offsets = self._tensor(owners.searchsorted(np.arange(len(keys))))
        means = F.embedding_bag(self._tensor(answers), self.table.shared, offsets, mode="mean")
        asked = torch.view_as_real(self._vectors(anchors) * self.relations[self._tensor(relations)]).flatten(1)
        usual, lengths = (x.cpu().numpy()[positions] for x in (torch.linalg.vecdot(asked, means), means.norm(dim=1)))
        products = torch.linalg.vecdot(means[self._tensor(positions)], self.table.rows(candidates)).cpu().numpy()
        return products / lengths.clip(min=_TINY) / self.lengths[candidates], (scores - usual) * (lengths > 0)


class DescriptionSource(Source):
    """The score of two small networks that match the query's text with the candidate's, from both ends."""

    name = "descriptions"
    columns = ("score", "score backwards")
    is_learned = True

    def __init__(self, towers: Towers) -> None:
        self.towers, self._cache = towers, LastValue()

    def view(self, graph: Graph, text: Text) -> View:
        assert text.encoded is not None
        self.towers.eval()
        old, added = text.encoded.vectors[: text.num_old], np.arange(text.num_old, len(text.entities))
        shared, prepared = self._cache.get(self.towers, text.original or text, lambda: self._tables(old))
        others = added, self._map(self.towers.candidates, text.encoded.vectors[text.num_old :], torch.float)
        return _TowerView(
            graph, self.towers, text.encoded, VectorTable(shared, len(text.entities), others=others), prepared
        )

    def _tables(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        kept = vectors if len(vectors) <= _MAX_PREPARED else vectors[:0]
        prepared = self._map(self.towers.prepare, kept, torch.half)
        return self._map(self.towers.candidates, vectors, torch.half), prepared

    def _map(self, function: Callable[[Tensor], Tensor], vectors: Tensor, dtype: torch.dtype) -> Tensor:
        weights = self.towers.relations
        table = weights.new_empty(len(vectors), function(vectors[:0].to(weights)).shape[1], dtype=dtype)
        for rows, chunk in zip(table.split(_ROWS_PER_CHUNK), vectors.split(_ROWS_PER_CHUNK), strict=True):
            rows.copy_(function(chunk.to(weights)))
        return table


class _TowerView(_Multiplying):
    def __init__(self, graph: Graph, towers: Towers, text: FrozenText, table: VectorTable, prepared: Tensor) -> None:
        super().__init__(graph, table.shared.device)
        self.towers, self.text, self.table = towers, text, table
        #: What :meth:`Towers.prepare` gives for the old entities, or for none.
        self.prepared = prepared

    def _queries(self, queries: Queries) -> Tensor:
        anchors, relations = self._tensor(queries.anchors), self._tensor(queries.relations)
        if (is_late := anchors >= len(self.prepared)).all():
            return self.towers.queries(self._vectors(anchors), relations).unsqueeze(1)
        prepared = self.prepared.index_select(0, anchors * ~is_late).float()
        if is_late.any():
            prepared[is_late] = self.towers.prepare(self._vectors(anchors[is_late]))
        return self.towers.prepared_queries(prepared, relations).unsqueeze(1)

    def _vectors(self, entities: Tensor) -> Tensor:
        return self.text.vectors.index_select(0, entities.to(self.text.vectors.device)).to(self.towers.relations)

    def describe(self, pairs: Pairs) -> Columns:
        keys, positions = np.unique(pack(pairs.candidates, Directed.opposite(pairs.relations)), return_inverse=True)
        chunks = np.split(keys, range(_QUERIES_PER_CHUNK, len(keys), _QUERIES_PER_CHUNK))
        turned = torch.cat([self._queries(Queries.from_keys(chunk))[:, 0] for chunk in chunks])
        backwards = torch.linalg.vecdot(turned[self._tensor(positions)], self.table.rows(pairs.anchors))
        return {"score": self.screen(pairs), "score backwards": backwards.cpu().numpy()}
