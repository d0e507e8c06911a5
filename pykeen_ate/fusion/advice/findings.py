"""Edges that the reranker has scored, each with the context that says how far to believe that score.

The softmax over a shortlist is not the probability that an edge belongs in the graph. A query may have several answers
or none, and a term's parent may be true though a more specific one scores higher. So an edge is also described by its
query's other candidates, by where those lie in the class hierarchy, and by what its anchor's definition says.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from pykeen_ate.arrays import has_keys, join, pack
from pykeen_ate.fusion.advice.definitions import Definitions
from pykeen_ate.fusion.fusion import Ranking
from pykeen_ate.fusion.network import to_matrix
from pykeen_ate.fusion.pairs import Pairs, ranks_among_old
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.missing_links import MissingLinks
from pykeen_ate.graph.regularities import Regularities

__all__ = ["FEATURES", "Context", "Findings"]

#: A *share* is a candidate's softmax probability, and a *mass* is a sum of shares.
FEATURES = (
    # The candidate's score
    *("logit", "log share", "log share of the unstated", "query's total", "rank"),
    # The kind of question
    *("is stated", "is in the hierarchy", "answers were masked", "anchor is new", "candidate is new"),
    # Counts in the graph
    *("stated answers", "rate of missing links", "anchor's children", "candidate's anchors", "answers of an anchor"),
    "candidate's depth",
    # The query's other candidates
    *("best rival", "best stated", "worst stated", "behind the best stated"),
    # Where those lie in the hierarchy
    *("mass below", "mass above", "mass of parents and siblings", "mass at or below the stated"),
    *("is below a stated", "is child of a stated", "is sibling of a stated"),
    # The anchor's text. Its *genus* is what its definition says that it is a kind of.
    *("anchor is defined", "is named", "opens the definition", "is the genus"),
    *("anchor has a genus", "is below the genus", "is above the genus"),
    # The definition denies the edge, or the relation never joins such entities.
    "is opposed",
)
#: So many of a query's best candidates share out its probability, together with its stated answers.
_COMPARED = 12
#: How many parents of a candidate are looked at to tell whether it is another's sibling.
_MAX_PARENTS = 5
#: Logits and log shares are cut off here. A mass is never less than the root of that share.
_LOWEST = -15.0
#: So many edges of each relation show whether it is one like "lacks part", whose answers the definitions deny.
_SAMPLED_EDGES = 64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Scored edges with their features."""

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

    def column(self, name: str) -> np.ndarray:
        """Give one feature, shape ``(n,)``."""
        return self.features[:, FEATURES.index(name)]

    def select(self, rows: np.ndarray) -> Self:
        """Keep some rows."""
        return type(self)(*(values[rows] for values in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: Sequence["Findings"]) -> Self:
        """Join findings."""
        empty = np.empty((0, 3), np.int64), np.empty((0, len(FEATURES)), np.float32), *np.empty((2, 0), bool)
        return cls(*map(np.concatenate, zip(empty, *(vars(part).values() for part in parts), strict=True)))


class _Compared(NamedTuple):
    """The candidates that others are compared with. The arrays have shape ``(pairs,)``."""

    pairs: Pairs
    log_shares: np.ndarray
    is_stated: np.ndarray
    is_open: np.ndarray


class Context:
    """Describes candidates by a whole graph and its text, whatever was masked when they were ranked."""

    def __init__(self, logic: Logic, text: Text) -> None:
        self.logic, self.graph, self.text = logic, logic.graph, text
        self.missing, self.definitions = MissingLinks(self.graph), Definitions(text)
        self.regularities = Regularities(self.graph, text.types)

    def describe(self, ranking: Ranking, *, were_masked: bool, top: int, wanted: Pairs | None = None) -> Findings:
        """Describe each query's stated answers and its best other candidates, but none that the graph forbids.

        An edge's features do not depend on which others are described.

        :param were_masked: whether the ranking was made with the queries' stated answers masked
        :param top: how many of the best that are not entailed
        :param wanted: pairs to describe however low they rank
        """
        pairs, logic = ranking.pairs, self.logic
        is_stated = self.graph.contains(*pairs.edges.T)
        ranks = ranks_among_old(pairs.owners, ranking.logits, ~(ranking.competes | is_stated))
        is_wanted = is_stated.copy()
        if wanted is not None:
            is_wanted |= has_keys(pack(wanted.owners, wanted.candidates), pack(pairs.owners, pairs.candidates))
        # Logic takes time, so it is asked about the best candidates alone.
        rows = np.flatnonzero(is_wanted | (ranks < _COMPARED + top))
        rows = rows[is_stated[rows] | ~logic.forbids(Directed.triples(pairs.select(rows).edges))]
        competes = is_stated | (ranking.competes & (ranks < _COMPARED))
        pairs = pairs.select(rows)
        logits, ranks, competes, is_stated, is_wanted = (
            values[rows] for values in (ranking.logits, ranks, competes, is_stated, is_wanted)
        )
        is_implied = logic.entails(Directed.triples(pairs.edges)) & ~is_stated
        is_open = ~is_stated & ~is_implied

        totals = pairs.log_total(logits, competes)[pairs.owners]
        unstated_totals = pairs.log_total(logits, competes & ~is_stated)[pairs.owners]
        # A candidate that does not compete gets the share that it would have if it alone joined in.
        log_shares = logits - np.where(competes, totals, np.logaddexp(totals, logits))
        own = {
            "logit": logits.clip(min=_LOWEST),
            "log share": log_shares.clip(min=_LOWEST),
            "log share of the unstated": (logits - unstated_totals).clip(_LOWEST, -_LOWEST),
            "query's total": totals,
            "rank": np.log1p(ranks),
            "is stated": is_stated,
        }
        compared = _Compared(pairs.select(competes), *(x[competes] for x in (log_shares, is_stated, is_open)))

        open_ranks = ranks_among_old(pairs.owners, logits, ~is_open | self.graph.is_new[pairs.candidates])
        is_kept = is_wanted | (np.where(is_implied, ranks, open_ranks) < top)
        kept = pairs.select(is_kept)
        features = {name: values[is_kept] for name, values in own.items()}
        features |= self._counts(kept) | _comparisons(kept, compared, logic) | self._readings(kept)
        if were_masked:
            features["answers were masked"] = np.ones(len(kept))
            features["behind the best stated"] = features["log share"] - features["best stated"]
        return Findings(kept.edges, to_matrix(features, FEATURES, len(kept)), is_stated[is_kept], is_implied[is_kept])

    def _counts(self, pairs: Pairs) -> dict[str, np.ndarray]:
        graph, missing, backwards = self.graph, self.missing, Directed.opposite(pairs.relations)
        return {
            "is in the hierarchy": np.isin(pairs.relations, self.logic.upward),
            "anchor is new": graph.is_new[pairs.anchors],
            "candidate is new": graph.is_new[pairs.candidates],
            "stated answers": np.log1p(graph.count(pairs.anchors, pairs.relations)),
            "rate of missing links": missing.log_rates(pairs.anchors, pairs.relations),
            "anchor's children": np.log1p(graph.count(pairs.anchors, backwards)),
            "candidate's anchors": np.log1p(graph.count(pairs.candidates, backwards)),
            "answers of an anchor": np.log((missing.sizes + 1) / (missing.num_anchors + 1))[pairs.relations],
            "candidate's depth": self._depths[pairs.candidates],
        }

    @cached_property
    def _depths(self) -> np.ndarray:
        """The log of each entity's distance from a root, less its mean. It is 0 outside the hierarchy."""
        graph, is_upward = self.graph, np.isin(self.graph.relations, self.logic.upward)
        lower, upper = graph.anchors[is_upward].astype(np.int32), graph.targets[is_upward].astype(np.int32)
        if not len(roots := np.setdiff1d(upper, lower)):
            return np.zeros(graph.num_entities)
        downward = sparse.csr_array((np.ones(len(lower)), (upper, lower)), shape=(graph.num_entities,) * 2)
        depths = np.log1p(sparse.csgraph.dijkstra(downward, indices=roots, unweighted=True, min_only=True))
        return np.where(np.isfinite(depths), depths - depths[np.isfinite(depths)].mean(), 0)

    def _readings(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Say what each anchor's own text says of the candidate, and of the terms above and below that."""
        mentions, definitions = self.text.mentions, self.definitions
        owners, rows = definitions.of_entities(pairs.queries.anchors)
        named = mentions.second[rows].astype(np.int64)
        found, positions = pairs.find(owners, named)
        opens, is_genus, is_denied = definitions.opens(rows), definitions.names_genus(rows), definitions.denies(rows)

        def relate(is_chosen: np.ndarray) -> list[np.ndarray]:
            """Mark the pairs whose anchor has a chosen name, and those whose candidate is below and above one."""
            own, others = join(pairs.owners, owners[is_chosen])
            ends = pairs.candidates[own], named[is_chosen][others]
            masks = None, self.logic.is_below(*ends), self.logic.is_below(*ends[::-1])
            return [pairs.total(own, mask) > 0 for mask in masks]

        # An added entity must change nothing for the others.
        has_genus, is_below_genus, is_above_genus = relate(is_genus & ~self.graph.is_new[named])
        # What is not a cake is no plum cake either.
        is_opposed = relate(is_denied)[1] & np.isin(pairs.relations, self.logic.upward)
        is_opposed |= (pairs.total(positions, is_denied[found]) > 0) & ~self.is_denial[pairs.relations]
        return {
            "anchor is defined": self.text.is_described[pairs.anchors],
            "is named": pairs.total(positions, ~definitions.is_negated(rows[found])) > 0,
            "opens the definition": pairs.total(positions, opens[found]) > 0,
            "is the genus": pairs.total(positions, is_genus[found]) > 0,
            "anchor has a genus": has_genus,
            "is below the genus": is_below_genus,
            "is above the genus": is_above_genus,
            "is opposed": is_opposed | self.regularities.are_unprecedented(Directed.triples(pairs.edges)),
        }

    @cached_property
    def is_denial(self) -> np.ndarray:
        """Mark the directed relations in which a denied name is the rule, where an edge's ends name each other."""
        relations, heads, tails = self.graph.sample_by_relation(_SAMPLED_EDGES)
        edges, rows, _ = self.text.mentions.find(heads, tails)
        named, denied = (
            np.bincount(relations[np.unique(edges[mask])], minlength=self.graph.num_relations)
            for mask in (self.definitions.is_own_text(rows), self.definitions.denies(rows))
        )
        return (2 * denied > named)[Directed.relation(np.arange(Directed.count(self.graph.num_relations)))]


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
