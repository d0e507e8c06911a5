"""The first two steps of answering a query: choosing a shortlist of candidates, and computing their features."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries, ranks_among_old
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources import Source
from pykeen_ate.fusion.sources.base import PROPOSED
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.graph import Graph
from pykeen_ate.models.base_presets import DENSE
from pykeen_ate.threads import count_workers, in_threads

__all__ = ["QUERIES_PER_BATCH", "SHORTLIST", "FeatureExtractor", "feature_name", "feature_names", "shortlist_length"]

Batch = TypeVar("Batch")
Result = TypeVar("Result")

#: The usual length of a query's shortlist. Up to as many entities that were added after training come on top of that.
SHORTLIST = 64
QUERIES_PER_BATCH = 128
#: The constant of reciprocal rank fusion: a source gives a candidate ``importance / (_RANK_OFFSET + rank)`` points.
_RANK_OFFSET = 8
#: The importance of the ranking by the sources' summed quick scores.
_SCREENING_IMPORTANCE = 8.0
#: Up to so many of a view's scores of all entities are kept, for it to draw its candidates from.
_MAX_KEPT_SCORES = 2**24
#: The features that belong to no source. A *new* entity was added after training, and has no edge yet.
_STATUS = ("anchor is new", "candidate is new", "anchor is isolated", "candidate is isolated", "candidate is anchor")
_HAS_LEARNED = "learned sources are in use"


def shortlist_length(graph: Graph) -> int:
    """Say how many candidates a fitted model scores. A sparse graph gets more, as its sources say less on their own."""
    return SHORTLIST if len(graph) >= DENSE * np.count_nonzero(graph.degrees) else 2 * SHORTLIST


def feature_name(source: str, column: str) -> str:
    """Name a source's column among the features of all sources."""
    return f"{source} / {column}"


def feature_names(sources: Sequence[Source]) -> list[str]:
    """List the features that a :class:`FeatureExtractor` computes with these sources."""
    names = [*_STATUS, *(feature_name(source.name, column) for source in sources for column in source.columns)]
    return [*names, _HAS_LEARNED] if any(source.is_learned for source in sources) else names


def _best(owners: np.ndarray, weights: np.ndarray, is_new: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows of each query's ``k`` heaviest old pairs and of up to ``k`` new ones among those, with ranks."""
    ranks = ranks_among_old(owners, weights, is_new)
    is_kept = ranks < k
    if len(new := np.flatnonzero(is_kept & is_new)) > k:
        is_kept[new] = ranks_among_old(owners[new], weights[new], np.zeros(len(new), dtype=bool)) < k
    return np.flatnonzero(is_kept), ranks[is_kept]


class FeatureExtractor:
    """Holds each source's view of one graph. Adding an entity without edges changes no feature of the other ones."""

    @torch.no_grad()
    def __init__(self, sources: Iterable[Source], graph: Graph, text: Text) -> None:
        self.graph, self.sources = graph, list(sources)
        self.views = {source.name: source.view(graph, text) for source in self.sources}
        self._has_learned = any(source.is_learned for source in self.sources)

    @torch.no_grad()
    def revised(self, revision: Revision) -> Self:
        """Give the extractor for a slightly changed graph, reusing what the change leaves as it was.

        The result cannot be revised again.
        """
        other = copy.copy(self)
        other.graph, other.views = revision.graph, {}
        for source in self.sources:
            view = self.views[source.name].revised(revision)
            other.views[source.name] = view or source.view(revision.graph, revision.text)
        return other

    @property
    def workers(self) -> int:
        """How many batches may run at once."""
        return count_workers() if all(view.is_thread_safe for view in self.views.values()) else 1

    def map(self, function: Callable[[Batch], Result], batches: Sequence[Batch]) -> Iterator[Result]:
        """Apply a function that uses this extractor to several batches at once, and give the results in order."""
        return in_threads(function, batches, min(self.workers, len(batches)))

    @torch.no_grad()
    def shortlist(self, queries: Queries, length: int = SHORTLIST) -> tuple[Pairs, np.ndarray]:
        """Merge the sources' rankings of candidates by reciprocal rank fusion, and keep each query's best ``length``.

        Answers that the graph states are left out.

        :returns: the pairs, and each one's rank from 0, shape ``(pairs,)``
        """
        rankings = [self._points(queries, own) for view in self.views.values() for own in view.propose(queries)]
        owners, candidates, points, _ = Candidates.concatenate(rankings).summed()
        pool, is_new = Pairs(queries, owners, candidates), self.graph.is_new[candidates]
        if self._has_learned:
            quick_scores = [own for view in self.views.values() if (own := view.screen(pool)) is not None]
            if quick_scores:
                ranks = ranks_among_old(owners, np.sum(quick_scores, axis=0), is_new)
                points = points + _SCREENING_IMPORTANCE / (_RANK_OFFSET + ranks)
        rows, ranks = _best(owners, points, is_new, length)
        return pool.select(rows), ranks

    def _points(self, queries: Queries, ranking: Candidates) -> Candidates:
        """Leave out the answers that the graph states, and give the others points for their ranks."""
        owners, candidates, weights, importance = ranking.summed()
        is_open = ~self.graph.contains(queries.anchors[owners], queries.relations[owners], candidates)
        owners, candidates = owners[is_open], candidates[is_open]
        rows, ranks = _best(owners, weights[is_open], self.graph.is_new[candidates], PROPOSED)
        return Candidates(owners[rows], candidates[rows], importance / (_RANK_OFFSET + ranks))

    @torch.no_grad()
    def describe(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Give all features by name, each of shape ``(pairs,)``. A pair's features do not depend on the other pairs."""
        ends = pairs.anchors, pairs.candidates
        are_new = [self.graph.is_new[end] for end in ends]
        are_isolated = [(self.graph.degrees[end] == 0) & ~self.graph.is_new[end] for end in ends]
        features = dict(zip(_STATUS, [*are_new, *are_isolated, pairs.anchors == pairs.candidates], strict=True))
        features[_HAS_LEARNED] = np.full(len(pairs), self._has_learned)
        for source in self.sources:
            columns = self.views[source.name].describe(pairs)
            features |= {feature_name(source.name, name): np.asarray(columns[name]) for name in source.columns}
        return features

    @torch.no_grad()
    def score_all(self, queries: Queries, device: torch.device) -> Tensor:
        """Sum the views' scores of all entities, to a fresh tensor of shape ``(batch, entities)``."""
        total = torch.zeros(len(queries), self.graph.num_entities, device=device)
        for view in self.views.values():
            scores = queries.once(view.score_all) if total.numel() <= _MAX_KEPT_SCORES else view.score_all(queries)
            if scores is not None:
                total += scores.to(device)
        return total
