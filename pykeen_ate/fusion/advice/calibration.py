"""The calibration step: from the reranker's scores to the probability that an edge belongs in the graph.

The softmax over a shortlist is not that probability. A query may have several answers or none, and a term's parent
may be true though a more specific one scores higher. So a small pretrained network, the *calibrator*, reads an edge's
score together with its context: its query's other candidates, and where they lie in the class hierarchy.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from pykeen_ate.arrays import join
from pykeen_ate.fusion.fusion import Ranking
from pykeen_ate.fusion.network import FeatureNetwork, to_matrix
from pykeen_ate.fusion.pairs import Pairs, ranks_among_old
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.missing_links import MissingLinks

__all__ = ["FEATURES", "Findings", "describe_findings"]

#: What the calibrator reads. A *share* is a candidate's softmax probability, and a *mass* is a sum of shares.
FEATURES = (
    # The candidate's score
    *("logit", "log share", "log share of the unstated", "query's total", "rank"),
    # The kind of question
    *("is stated", "is in the hierarchy", "answers were masked", "anchor is new", "candidate is new"),
    # Counts in the graph
    *("stated answers", "rate of missing links", "anchor's children", "candidate's anchors", "answers of an anchor"),
    # The query's other candidates
    *("best rival", "best stated", "worst stated", "behind the best stated"),
    # Where those lie in the hierarchy
    *("mass below", "mass above", "mass of parents and siblings", "mass at or below the stated"),
    *("is below a stated", "is child of a stated", "is sibling of a stated"),
)
#: A candidate is compared with so many of its query's best ones, and with its stated answers.
_COMPARED = 10
#: How many parents of a candidate are looked at to tell whether it is another's sibling.
_MAX_PARENTS = 5
#: Logits and log shares are cut off here. A mass is never less than the root of that share.
_LOWEST = -15.0
_ROWS_PER_CHUNK = 2**16


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Edges that the reranker has scored, ready for the calibrator."""

    #: shape: ``(n, 3)``; each one's anchor, directed relation and answer
    edges: np.ndarray
    #: shape: ``(n, features)``, in the order of :data:`FEATURES`
    features: np.ndarray
    #: shape: ``(n,)``; whether the graph states the edge, and whether it only entails it
    is_stated: np.ndarray
    is_implied: np.ndarray

    @property
    def is_open(self) -> np.ndarray:
        """Mark the edges that the graph neither states nor entails."""
        return ~self.is_stated & ~self.is_implied

    @classmethod
    def concatenate(cls, parts: Sequence["Findings"]) -> Self:
        """Join findings."""
        empty = np.empty((0, 3), np.int64), np.empty((0, len(FEATURES)), np.float32), *np.empty((2, 0), bool)
        return cls(*map(np.concatenate, zip(empty, *(vars(part).values() for part in parts), strict=True)))

    @torch.no_grad()
    def probabilities(self, calibrator: FeatureNetwork) -> np.ndarray:
        """Give the probability that each edge belongs in the graph, shape ``(n,)``."""
        chunks = torch.as_tensor(self.features, device=calibrator.mean.device).split(_ROWS_PER_CHUNK)
        return torch.cat([calibrator(chunk.unsqueeze(0))[0] for chunk in chunks]).cpu().double().sigmoid().numpy()


class _Compared(NamedTuple):
    """The candidates that others are compared with. The arrays have shape ``(pairs,)``."""

    pairs: Pairs
    log_shares: np.ndarray
    is_stated: np.ndarray
    is_open: np.ndarray


def describe_findings(
    ranking: Ranking, logic: Logic, missing: MissingLinks, *, were_masked: bool, top: int | None = None
) -> Findings:
    """Compute the calibrator's features for a batch's candidates, but for those that the graph forbids.

    :param logic: over the whole graph, as is ``missing``
    :param were_masked: whether the ranking was made with the queries' stated answers masked
    :param top: keep only each query's stated answers, and so many of its best other candidates
    """
    is_stated = logic.graph.contains(*ranking.pairs.edges.T)
    is_allowed = is_stated | ~logic.forbids(Directed.triples(ranking.pairs.edges))
    pairs, logits, is_stated = ranking.pairs.select(is_allowed), ranking.logits[is_allowed], is_stated[is_allowed]
    competes = ranking.competes[is_allowed] | is_stated
    is_implied = logic.entails(Directed.triples(pairs.edges)) & ~is_stated
    is_open = ~is_stated & ~is_implied

    totals = pairs.log_total(logits, competes)[pairs.owners]
    unstated_totals = pairs.log_total(logits, competes & ~is_stated)[pairs.owners]
    # A candidate that does not compete gets the share that it would have if it alone joined in.
    log_shares = logits - np.where(competes, totals, np.logaddexp(totals, logits))
    ranks = ranks_among_old(pairs.owners, logits, ~competes)
    own = {
        "logit": logits.clip(min=_LOWEST),
        "log share": log_shares.clip(min=_LOWEST),
        "log share of the unstated": (logits - unstated_totals).clip(_LOWEST, -_LOWEST),
        "query's total": totals,
        "rank": np.log1p(ranks),
        "is stated": is_stated,
    }
    is_compared = is_stated | (competes & (ranks < _COMPARED))
    compared = _Compared(pairs.select(is_compared), *(x[is_compared] for x in (log_shares, is_stated, is_open)))

    is_kept = np.ones(len(pairs), dtype=bool)
    if top is not None:
        open_ranks = ranks_among_old(pairs.owners, logits, ~is_open)
        is_kept = is_stated | (np.where(is_implied, ranks, open_ranks) < top)
    kept = pairs.select(is_kept)
    features = {name: values[is_kept] for name, values in own.items()}
    features |= _counts(kept, logic, missing)
    features |= _comparisons(kept, compared, logic)
    if were_masked:
        features["answers were masked"] = np.ones(len(kept))
        features["behind the best stated"] = features["log share"] - features["best stated"]
    return Findings(kept.edges, to_matrix(features, FEATURES, len(kept)), is_stated[is_kept], is_implied[is_kept])


def _counts(pairs: Pairs, logic: Logic, missing: MissingLinks) -> dict[str, np.ndarray]:
    graph, backwards = logic.graph, Directed.opposite(pairs.relations)
    return {
        "is in the hierarchy": np.isin(pairs.relations, logic.upward),
        "anchor is new": graph.is_new[pairs.anchors],
        "candidate is new": graph.is_new[pairs.candidates],
        "stated answers": np.log1p(graph.count(pairs.anchors, pairs.relations)),
        "rate of missing links": missing.log_rates(pairs.anchors, pairs.relations),
        "anchor's children": np.log1p(graph.count(pairs.anchors, backwards)),
        "candidate's anchors": np.log1p(graph.count(pairs.candidates, backwards)),
        "answers of an anchor": np.log((missing.sizes + 1) / (missing.num_anchors + 1))[pairs.relations],
    }


def _log_mass(masses: np.ndarray) -> np.ndarray:
    return np.log(masses + np.exp(_LOWEST / 2))


def _comparisons(pairs: Pairs, compared: _Compared, logic: Logic) -> dict[str, np.ndarray]:
    """Compare each candidate with the other good answers to its query, by score and by place in the hierarchy."""
    # One row for each candidate and each other answer.
    rows, found = join(pairs.owners, compared.pairs.owners)
    is_other = pairs.candidates[rows] != compared.pairs.candidates[found]
    rows, found = rows[is_other], found[is_other]
    own, other, relations = pairs.candidates[rows], compared.pairs.candidates[found], pairs.relations[rows]
    log_shares, is_stated = compared.log_shares[found].clip(min=_LOWEST), compared.is_stated[found]
    shares = np.exp(log_shares)

    other_is_above, other_is_below = logic.is_below(own, other), logic.is_below(other, own)
    is_upward = np.isin(relations, logic.upward)
    is_child = is_upward & logic.graph.contains(own, relations, other)
    positions, parents = logic.graph.answers(own, relations, _MAX_PARENTS)
    shares_parent = logic.graph.contains(other[positions], relations[positions], parents)
    is_sibling = is_upward & (np.bincount(positions, shares_parent, len(rows)) > 0)
    # An answer below this one only says the same more precisely.
    is_rival = compared.is_open[found] & ~other_is_below

    has_stated = pairs.total(rows, is_stated) > 0
    return {
        "best rival": _log_mass(pairs.largest(rows, shares * is_rival)),
        "best stated": pairs.largest(rows[is_stated], log_shares[is_stated], _LOWEST) * has_stated,
        "worst stated": -pairs.largest(rows[is_stated], -log_shares[is_stated]),
        "mass below": _log_mass(pairs.total(rows, shares * other_is_below)),
        "mass above": _log_mass(pairs.total(rows, shares * other_is_above)),
        "mass of parents and siblings": _log_mass(pairs.total(rows, shares * (is_child | is_sibling))),
        "mass at or below the stated": _log_mass(_support(compared, logic)[pairs.owners]),
        "is below a stated": pairs.total(rows, other_is_above & is_stated) > 0,
        "is child of a stated": pairs.total(rows, is_child & is_stated) > 0,
        "is sibling of a stated": pairs.total(rows, is_sibling & is_stated) > 0,
    }


def _support(compared: _Compared, logic: Logic) -> np.ndarray:
    """Give each query's mass at or below its stated answers, shape ``(batch,)``."""
    pairs, stated = compared.pairs, compared.pairs.select(compared.is_stated)
    rows, found = join(pairs.owners, stated.owners)
    supports = compared.is_stated[rows] | logic.is_below(pairs.candidates[rows], stated.candidates[found])
    rows = np.unique(rows[supports])
    return np.bincount(pairs.owners[rows], np.exp(compared.log_shares[rows]), len(pairs.queries))
