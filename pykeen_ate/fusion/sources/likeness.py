"""Nearest-neighbour features: similar entities have similar links. Four sources measure similarity in four ways.

The entities most like a query's anchor *vote* for their own answers, each weighted by its similarity. Likewise the
anchor's known answers vote for the entities most like themselves.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pykeen_ate.fusion.neighbours import NEIGHBOURS, SearchedSpace, Space
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.sources.base import Columns, Source, View, log_share
from pykeen_ate.fusion.spaces import Profiles, heaviest_terms, products_with, row_products
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["MeaningSource", "NeighbourSource", "SpellingSource", "WordSource"]

#: A voter weighs its likeness to this power, so that a few very similar entities outvote many others.
_SHARPNESS = 4
#: How many answers of each voter count, how many of the anchor's own, and how many neighbours of each of those.
_MAX_VOTES, _MAX_ANSWERS, _LIKE_AN_ANSWER = 24, 16, 16
#: The second step of a vote is for hierarchies, in which a query has few answers.
_MAX_ONWARD = 2
_SAMPLED_EDGES, _TINY = 32, 1e-6

# "Likeness" is the cosine similarity. An entity's "crowding" is its mean likeness to its neighbours, and "turnout" is
# the weighted share of the anchor's neighbours that have the relation at all.
_VOTING = (
    *("likeness", "anchor's nearest", "candidate's crowding", "likeness along the relation"),
    *("turnout", "vote", "voters", "nearest voter", "vote one step on", "answers' vote", "nearest answer"),
)
_PROFILES = (
    "like the known answers",
    "like the known anchors",
    "like anchor's neighbours",
    "like candidate's neighbours",
)


class _Votes(NamedTuple):
    """Each vote's query and candidate, its share of the query's votes, and its voter's likeness."""

    owners: np.ndarray
    candidates: np.ndarray
    shares: np.ndarray
    likeness: np.ndarray


class _Voting(View):
    """Anchors like this one vote for their answers, and this anchor's answers vote for entities like themselves."""

    def __init__(self, graph: Graph, space: Space) -> None:
        self.graph, self.space = graph, space

    def _similar(self, entities: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = self.space.nearest(entities, k), self.space.nearest_added(entities)
        positions, others, likeness = map(np.concatenate, zip(*parts, strict=True))
        return positions, others, likeness

    def _anchors_vote(self, queries: Queries) -> tuple[_Votes, np.ndarray]:
        """Give the votes, and each query's turnout: the weighted share of similar anchors that have the relation."""
        owners, voters, likeness = self.space.nearest(queries.anchors)
        weights = likeness**_SHARPNESS * ~self.graph.is_new[voters]
        has_relation = self.graph.count(voters, queries.relations[owners]) > 0
        cast, possible = (np.bincount(owners, x, len(queries)) + _TINY for x in (weights * has_relation, weights))
        rows, answers = self.graph.answers(voters, queries.relations[owners], _MAX_VOTES)
        votes = _Votes(owners[rows], answers, (weights / cast[owners])[rows], likeness[rows])
        return votes, (cast - _TINY) / possible

    def _answers_vote(self, queries: Queries) -> _Votes:
        owners, answers = self.graph.answers(queries.anchors, queries.relations, _MAX_ANSWERS)
        rows, candidates, likeness = self._similar(answers, _LIKE_AN_ANSWER)
        totals = np.bincount(owners, (self.space.lists(answers)[1][:, :_LIKE_AN_ANSWER] ** _SHARPNESS).sum(axis=1))
        return _Votes(owners[rows], candidates, likeness**_SHARPNESS / (totals[owners[rows]] + _TINY), likeness)

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        yield Candidates(*self._similar(queries.anchors, NEIGHBOURS), importance=0.7)
        yield Candidates(*queries.once(self._anchors_vote)[0][:3])
        yield Candidates(*queries.once(self._answers_vote)[:3], importance=0.7)

    @cached_property
    def _along_relations(self) -> np.ndarray:
        """The mean likeness of the two ends of each relation's edges, from an even sample of them."""
        owners, heads, tails = self.graph.sample_by_relation(_SAMPLED_EDGES)
        totals = np.bincount(
            owners, row_products(self.space.rows, heads, self.space.rows, tails), self.graph.num_relations
        )
        return totals / np.bincount(owners, minlength=len(totals)).clip(min=1)

    def describe(self, pairs: Pairs) -> Columns:
        rows = self.space.rows
        return self._describe_votes(
            pairs, products_with(rows[pairs.queries.anchors], pairs.owners)(rows[pairs.candidates])
        )

    def _describe_votes(self, pairs: Pairs, likeness: np.ndarray) -> dict[str, np.ndarray]:
        space, (votes, turnout) = self.space, pairs.queries.once(self._anchors_vote)
        found, rows = pairs.find(votes.owners, votes.candidates)
        is_short = self.graph.count(votes.candidates, pairs.queries.relations[votes.owners]) <= _MAX_ONWARD
        short = _Votes(*(column[is_short] for column in votes))
        sources, onward = self.graph.answers(short.candidates, pairs.queries.relations[short.owners])
        onward_found, onward_rows = pairs.find(short.owners[sources], onward)
        answers = pairs.queries.once(self._answers_vote)
        answers_found, answers_rows = pairs.find(answers.owners, answers.candidates)
        return {
            "likeness": likeness,
            "anchor's nearest": space.lists(pairs.queries.anchors)[1][pairs.owners, 0],
            "candidate's crowding": space.lists(pairs.candidates)[1].mean(axis=1),
            "likeness along the relation": self._along_relations[Directed.relation(pairs.relations)],
            "turnout": turnout[pairs.owners],
            "vote": log_share(pairs.total(rows, votes.shares[found])),
            "voters": np.log1p(pairs.total(rows)),
            "nearest voter": pairs.largest(rows, votes.likeness[found]),
            "vote one step on": log_share(pairs.total(onward_rows, short.shares[sources[onward_found]])),
            "answers' vote": log_share(pairs.total(answers_rows, answers.shares[answers_found])),
            "nearest answer": pairs.largest(answers_rows, answers.likeness[answers_found]),
        }


class _TextVoting(_Voting):
    """Also compares each end's text with the summed text of the other end's answers, and of all its neighbours."""

    def __init__(self, graph: Graph, space: Space) -> None:
        super().__init__(graph, space)
        #: A row for each of the graph's queries, and a last one of zeros for those without an answer.
        self._answers = Profiles(space.rows, graph.targets, graph.query_starts)
        self._neighbours = Profiles(space.rows, graph.targets, graph.starts)

    def describe(self, pairs: Pairs) -> Columns:
        queries, rows = pairs.queries, self.space.rows
        forwards = self.graph.find_queries(queries.anchors, queries.relations)
        backwards = self.graph.find_queries(pairs.candidates, Directed.opposite(pairs.relations))
        candidates, with_anchor = rows[pairs.candidates], products_with(rows[queries.anchors], pairs.owners)
        values = (
            products_with(self._answers.take(forwards), pairs.owners)(candidates),
            with_anchor(self._answers.take(backwards)),
            products_with(self._neighbours.take(queries.anchors), pairs.owners)(candidates),
            with_anchor(self._neighbours.take(pairs.candidates)),
        )
        return self._describe_votes(pairs, with_anchor(candidates)) | dict(zip(_PROFILES, values, strict=True))


class _TextLikeness(Source):
    columns = (*_VOTING, *_PROFILES)

    @abstractmethod
    def space(self, text: Text) -> Space:
        """Choose the vectors."""

    def view(self, graph: Graph, text: Text) -> View:
        return _TextVoting(graph, self.space(text))


class MeaningSource(_TextLikeness):
    """Likeness of the sentence vectors."""

    name = "meaning"

    def space(self, text: Text) -> Space:
        return text.meaning


class WordSource(_TextLikeness):
    """Shared stems, which a sentence vector blurs: two rare terms in common say a lot."""

    name = "words"

    def space(self, text: Text) -> Space:
        return text.words


class SpellingSource(_TextLikeness):
    """Shared runs of letters in the names."""

    name = "spelling"

    def space(self, text: Text) -> Space:
        return text.letters


class NeighbourSource(Source):
    """Shared links: two entities are alike if they answer the same queries, above all the rare ones."""

    name = "neighbours"
    columns = _VOTING

    def view(self, graph: Graph, text: Text) -> View:
        sizes, shape = np.diff(graph.query_starts), (graph.num_entities, len(graph.queries) + 1)
        weights = np.log1p((~graph.is_new).sum() / sizes.clip(min=1)).astype(np.float32)
        entries = np.repeat(weights, sizes), graph.targets.astype(np.int32), graph.query_starts.astype(np.int32)
        rows = sparse.csc_array(entries, shape=shape).tocsr()
        return _Voting(graph, SearchedSpace(heaviest_terms(rows)))
