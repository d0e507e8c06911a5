"""What some sources say about one graph, and the shortlist that the gates re-rank."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pykeen_ate.fusion.layout import COMPARISONS, STATUS, qualify
from pykeen_ate.fusion.pairs import Pairs, Proposal, Queries, ranks_among_old
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources import Source
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.graph import Graph
from pykeen_ate.threads import count_workers, in_threads

__all__ = ["SHORTLIST", "Evidence"]

Batch = TypeVar("Batch")
Result = TypeVar("Result")

#: The most old entities on a query's shortlist.
SHORTLIST = 112
#: A proposal's candidate earns its importance, divided by this plus its rank.
_RANK_OFFSET = 8
_SCREENED_IMPORTANCE = 8.0
#: Further behind than this, a score says no more.
_COMPARISON_RANGE = -25, 5
#: Up to so many of a view's scores are kept, for it to draw its proposals from.
_MAX_KEPT_SCORES = 2**24


class Evidence:
    """The views of some sources on one graph. An added entity changes nothing that they say about the old ones."""

    @torch.no_grad()
    def __init__(self, sources: Iterable[Source], graph: Graph, text: Text) -> None:
        self.graph, self.sources = graph, list(sources)
        self.views = {source.name: source.view(graph, text) for source in self.sources}

    @torch.no_grad()
    def revised(self, revision: Revision) -> Self:
        """Give the evidence after a small change, which cannot be revised again. Views keep what it has not touched."""
        other = copy.copy(self)
        other.graph, other.views = revision.graph, {}
        for source in self.sources:
            view = self.views[source.name].revised(revision)
            other.views[source.name] = view or source.view(revision.graph, revision.text)
        return other

    @property
    def workers(self) -> int:
        """How many batches may be asked at once."""
        return count_workers() if all(view.is_thread_safe for view in self.views.values()) else 1

    def map(self, ask: Callable[[Batch], Result], batches: Sequence[Batch]) -> Iterator[Result]:
        """Apply a function that asks this evidence to several batches at once, and give the results in order."""
        return in_threads(ask, batches, min(self.workers, len(batches)))

    def _ranked(self, queries: Queries, proposal: Proposal) -> Proposal:
        """Leave out the answers that the graph has, and weigh the others by their rank."""
        owners, candidates, weights, importance = proposal.summed()
        is_open = ~self.graph.contains(queries.anchors[owners], queries.relations[owners], candidates)
        owners, candidates = owners[is_open], candidates[is_open]
        ranks = ranks_among_old(owners, weights[is_open], self.graph.is_new[candidates])
        return Proposal(owners, candidates, importance / (_RANK_OFFSET + ranks))

    @torch.no_grad()
    def shortlist(self, queries: Queries) -> tuple[Pairs, np.ndarray]:
        """Choose each query's candidates by their ranks in all proposals, from the query and the graph alone.

        :returns: the pairs, and each one's rank from 0
        """
        proposals = [self._ranked(queries, x) for view in self.views.values() for x in view.propose(queries)]
        owners, candidates, weights, _ = Proposal.concatenate(proposals).summed()
        pool, is_new = Pairs(queries, owners, candidates), self.graph.is_new[candidates]
        if any(source.is_learned for source in self.sources):
            guesses = [guess for view in self.views.values() if (guess := view.screen(pool)) is not None]
            if len(guesses) > 1:
                ranks = ranks_among_old(owners, np.sum(guesses, axis=0), is_new)
                weights = weights + _SCREENED_IMPORTANCE / (_RANK_OFFSET + ranks)
        ranks = ranks_among_old(owners, weights, is_new)
        return pool.select(ranks < SHORTLIST), ranks[ranks < SHORTLIST]

    @torch.no_grad()
    def describe(self, pairs: Pairs, is_listed: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Give all columns, each of shape ``(pairs,)``.

        :param is_listed: marks the pairs of the shortlist. If it is given, scores are also compared with theirs.
        """
        is_new = self.graph.is_new
        ends = pairs.anchors, pairs.candidates
        status = [*(is_new[x] for x in ends), *((self.graph.degrees[x] == 0) & ~is_new[x] for x in ends)]
        columns = dict(zip(STATUS, [*status, pairs.anchors == pairs.candidates], strict=True))
        for source in self.sources:
            own = self.views[source.name].describe(pairs)
            columns |= {qualify(source.name, name): np.asarray(own[name]) for name in source.columns}
            for name in source.scores if is_listed is not None else ():
                compared = _compare(pairs, own[name], is_listed & ~is_new[pairs.candidates])
                columns |= {qualify(source.name, name, how): x for how, x in zip(COMPARISONS, compared, strict=True)}
        return columns

    @torch.no_grad()
    def score_all(self, queries: Queries, device: torch.device) -> Tensor:
        """Sum the views' scores of all entities, to a fresh tensor of shape ``(batch, entities)``."""
        total = torch.zeros(len(queries), self.graph.num_entities, device=device)
        for view in self.views.values():
            scores = queries.once(view.score_all) if total.numel() <= _MAX_KEPT_SCORES else view.score_all(queries)
            if scores is not None:
                total += scores.to(device)
        return total


def _compare(pairs: Pairs, scores: np.ndarray, is_rival: np.ndarray) -> list[np.ndarray]:
    best = np.full(len(pairs.queries), -np.inf, dtype=scores.dtype)
    np.maximum.at(best, pairs.owners[is_rival], scores[is_rival])
    references = best, pairs.log_total(scores, is_rival, with_none=False)
    return [(scores - reference[pairs.owners]).clip(*_COMPARISON_RANGE) for reference in references]
