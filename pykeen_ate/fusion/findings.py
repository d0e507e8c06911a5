"""A query's best candidates and its stated answers, described for a verdict on each."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pykeen_ate.arrays import join, pack
from pykeen_ate.fusion.fusion import Ranking
from pykeen_ate.fusion.layout import to_matrix
from pykeen_ate.fusion.pairs import Pairs, ranks_among_old
from pykeen_ate.fusion.prior import VERDICT_COLUMNS
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.missing_links import MissingLinks

__all__ = ["JUDGED", "Findings", "describe_findings"]

#: So many of a query's best open candidates get a verdict. They are compared with so many of its best candidates.
JUDGED, _LIKELY = 5, 10
#: How many parents of a candidate are looked at to tell whether it is another's sibling.
_MAX_PARENTS = 5
#: The lowest logit and the lowest log share that are told apart, and the smallest mass.
_LOWEST = -15.0
_SMALLEST_MASS = np.exp(_LOWEST / 2)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Edges, each seen from the anchor that was asked."""

    #: shape: ``(n, 3)``
    edges: np.ndarray
    #: shape: ``(n, columns)``, as in :data:`~pykeen_ate.fusion.prior.VERDICT_COLUMNS`
    features: np.ndarray
    #: shape: ``(n,)``; whether the graph states the edge, and whether it only entails it
    is_stated: np.ndarray
    is_implied: np.ndarray
    #: shape: ``(n, columns)``; the evidence for an answer to an open query, as in :attr:`Fusion.detail_columns`
    details: np.ndarray

    @property
    def is_open(self) -> np.ndarray:
        """Mark the edges that the graph neither states nor entails."""
        return ~self.is_stated & ~self.is_implied

    @property
    def num_queries(self) -> int:
        """How many queries these edges answer."""
        return len(np.unique(pack(self.edges[:, 0], self.edges[:, 1])))

    def select(self, rows: np.ndarray) -> "Findings":
        """Keep some edges."""
        return Findings(*(column[rows] for column in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: Sequence["Findings"], num_details: int = 0) -> Self:
        """Join findings that have so many details."""
        tables = [np.empty((0, width), np.float16) for width in (len(VERDICT_COLUMNS), num_details)]
        empty = np.empty((0, 3), np.int64), tables[0], *np.empty((2, 0), bool), tables[1]
        return cls(*map(np.concatenate, zip(empty, *(vars(part).values() for part in parts), strict=True)))


class _Likely(NamedTuple):
    """The queries' likeliest and stated answers."""

    pairs: Pairs
    #: shape: ``(pairs,)``; the log of each one's share of its query's probability
    log_shares: np.ndarray
    is_stated: np.ndarray


def describe_findings(
    ranking: Ranking, logic: Logic, missing: MissingLinks, *, were_hidden: bool, details: Sequence[str] = ()
) -> Findings:
    """Describe each query's stated answers, and its best other candidates that are not forbidden.

    :param logic: over the whole graph, as is ``missing``
    :param were_hidden: whether the ranking was made with the queries' answers hidden
    :param details: the ranking's columns to keep
    """
    is_stated = logic.graph.contains(*ranking.pairs.edges.T)
    is_allowed = is_stated | ~logic.forbids(Directed.triples(ranking.pairs.edges))
    is_counted = is_allowed & (ranking.is_rival | is_stated)
    logits = ranking.shared_out(is_counted)[is_allowed]
    pairs, is_stated, is_counted = ranking.pairs.select(is_allowed), is_stated[is_allowed], is_counted[is_allowed]
    is_implied = logic.entails(Directed.triples(pairs.edges)) & ~is_stated

    totals = pairs.log_total(logits, is_counted)[pairs.owners]
    unstated_totals = pairs.log_total(logits, is_counted & ~is_stated)[pairs.owners]
    log_shares = np.minimum(logits - totals, 0)
    ranks = ranks_among_old(pairs.owners, logits, ~is_counted)
    own = {
        "logit": logits.clip(min=_LOWEST),
        "log share": log_shares.clip(min=_LOWEST),
        "log share of the unstated": (logits - unstated_totals).clip(_LOWEST, -_LOWEST),
        "query's total": totals,
        "rank": np.log1p(ranks),
        "is stated": is_stated,
    }

    open_ranks = ranks_among_old(pairs.owners, logits, is_stated | is_implied)
    is_judged = is_stated | (np.where(is_implied, ranks, open_ranks) < JUDGED)
    is_likely = is_stated | (ranks < _LIKELY)
    judged = pairs.select(is_judged)
    columns = {name: values[is_judged] for name, values in own.items()}
    columns |= _counts(judged, logic, missing)
    columns |= _places(judged, _Likely(pairs.select(is_likely), log_shares[is_likely], is_stated[is_likely]), logic)
    if were_hidden:
        columns["answers were hidden"] = np.ones(len(judged))
        columns["behind the best stated"] = columns["log share"] - columns["best stated"]

    rows = np.flatnonzero(is_allowed)[is_judged]
    evidence = {**ranking.columns, "logit": ranking.logits, "log probability": ranking.log_probabilities}
    kept = to_matrix({name: evidence[name][rows] for name in evidence.keys() & details}, details, len(rows))
    features = to_matrix(columns, VERDICT_COLUMNS, len(judged))
    return Findings(judged.edges, features, is_stated[is_judged], is_implied[is_judged], kept.astype(np.float16))


def _counts(pairs: Pairs, logic: Logic, missing: MissingLinks) -> dict[str, np.ndarray]:
    graph, backwards = logic.graph, Directed.opposite(pairs.relations)
    return {
        "is in the hierarchy": np.isin(pairs.relations, logic.upward),
        "stated answers": np.log1p(graph.count(pairs.anchors, pairs.relations)),
        "rate of missing links": missing.log_rates(pairs.anchors, pairs.relations),
        "anchor's children": np.log1p(graph.count(pairs.anchors, backwards)),
        "candidate's anchors": np.log1p(graph.count(pairs.candidates, backwards)),
        "answers of an anchor": np.log((missing.sizes + 1) / (missing.num_anchors + 1))[pairs.relations],
    }


def _log_mass(masses: np.ndarray) -> np.ndarray:
    return np.log(masses + _SMALLEST_MASS)


def _places(pairs: Pairs, likely: _Likely, logic: Logic) -> dict[str, np.ndarray]:
    """Say where each candidate lies in the hierarchy, beside its query's other likely answers.

    The *mass* of some answers is their summed share of the query's probability.
    """
    # One row for each candidate and each other likely answer to its query.
    rows, found = join(pairs.owners, likely.pairs.owners)
    is_other = pairs.candidates[rows] != likely.pairs.candidates[found]
    rows, found = rows[is_other], found[is_other]
    own, other, relations = pairs.candidates[rows], likely.pairs.candidates[found], pairs.relations[rows]
    mass, is_stated = np.exp(likely.log_shares[found]), likely.is_stated[found]

    is_below, is_above = logic.is_below(own, other), logic.is_below(other, own)
    is_upward = np.isin(relations, logic.upward)
    is_child = is_upward & logic.graph.contains(own, relations, other)
    positions, parents = logic.graph.answers(own, relations, _MAX_PARENTS)
    shares_parent = logic.graph.contains(other[positions], relations[positions], parents)
    is_sibling = is_upward & (np.bincount(positions, shares_parent, len(rows)) > 0)

    stated_rows, stated_shares = rows[is_stated], likely.log_shares[found[is_stated]].clip(min=_LOWEST)
    return {
        "mass below": _log_mass(pairs.total(rows, mass * is_above)),
        "mass above": _log_mass(pairs.total(rows, mass * is_below)),
        "mass of parents and siblings": _log_mass(pairs.total(rows, mass * (is_child | is_sibling))),
        "mass at or below the stated": _log_mass(_support(likely, logic)[pairs.owners]),
        "best stated": pairs.largest(stated_rows, stated_shares, _LOWEST) * (pairs.total(stated_rows) > 0),
        "worst stated": -pairs.largest(stated_rows, -stated_shares),
        "is below a stated": pairs.total(rows, is_below & is_stated) > 0,
        "is child of a stated": pairs.total(rows, is_child & is_stated) > 0,
        "is sibling of a stated": pairs.total(rows, is_sibling & is_stated) > 0,
    }


def _support(likely: _Likely, logic: Logic) -> np.ndarray:
    """Give each query's mass at or below its stated answers, shape ``(batch,)``."""
    pairs, stated = likely.pairs, likely.pairs.select(likely.is_stated)
    rows, found = join(pairs.owners, stated.owners)
    supports = likely.is_stated[rows] | logic.is_below(pairs.candidates[rows], stated.candidates[found])
    rows = np.unique(rows[supports])
    return np.bincount(pairs.owners[rows], np.exp(likely.log_shares[rows]), len(pairs.queries))
