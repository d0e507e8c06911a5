"""Mentions, counted: how often a mention's place and its neighbouring words go with a relation in this graph."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pykeen_ate.arrays import distinct, look_up, pack
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources.base import Columns, Source, View, log_share
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.text_links import WORD_CUES, Place
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["CueSource", "CueView"]

_PLACES = tuple(f"{who} names: {place.name.lower()}" for who in ("anchor", "candidate") for place in Place)
#: A cue that was seen so often counts as much as its place does.
_SMOOTHING = 4


class CueSource(Source):
    """Reads the sentences that name both entities, by their *cues*: where the name stands, and the words around it.

    If nine in ten names that follow "a kind of" are the parent of the term described, the next one probably is too.
    """

    name = "cues"
    columns = (
        *("place", *WORD_CUES, "all cues", "behind the best mention", *_PLACES),
        *("unambiguous", "early", "share of the text", "name's length", "main name"),
        *("edges named by anchors", "edges named by answers", "anchor is described", "candidate is described"),
    )

    def view(self, graph: Graph, text: Text) -> View:
        return CueView(graph, text)


class _Rates(NamedTuple):
    """For each value of a cue, the share of its rows whose two entities a directed relation links."""

    #: Each row's value, and each value's number of rows that count.
    cues: np.ndarray = np.empty(0, np.int32)
    totals: np.ndarray = np.empty(0)
    #: Tables that add up: sorted keys of a value and a relation, and how many rows it links.
    hits: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def with_rows(self, cues: np.ndarray, is_counted: np.ndarray) -> "_Rates":
        """Take the values of all rows, and count those of the further rows that a mask marks."""
        totals = np.bincount(cues[len(self.cues) :], is_counted, len(self.totals)).astype(float)
        totals[: len(self.totals)] += self.totals
        return _Rates(cues, totals, self.hits)

    def with_hits(self, rows: np.ndarray, relations: np.ndarray, sign: int) -> "_Rates":
        keys, counts = np.unique(pack(self.cues[rows], relations), return_counts=True)
        return self._replace(hits=(*self.hits, (keys, sign * counts)))

    def __call__(self, rows: np.ndarray, relations: np.ndarray, prior: np.ndarray | float = 0.0) -> np.ndarray:
        keys = pack(self.cues[rows], relations)
        hits = sum(look_up(keys, *table, default=0) for table in self.hits)
        return (hits + _SMOOTHING * prior) / (self.totals[self.cues[rows]] + _SMOOTHING)


class CueView(View):
    """The rate at which each cue goes with each directed relation in one graph."""

    def __init__(self, graph: Graph, text: Text) -> None:
        self.rates = [_Rates()] * (1 + len(WORD_CUES))
        #: Each directed relation's edges, and those of them whose anchor names their answer.
        self.sizes = self.named = np.zeros(Directed.count(graph.num_relations))
        self._look_at(graph, text)
        self._count(graph.anchors, graph.relations, graph.targets, sign=1)

    def _look_at(self, graph: Graph, text: Text) -> None:
        self.graph, self.text, self.mentions, self.places = graph, text, text.mentions, text.places.places
        if (known := len(self.rates[0].cues)) < len(self.mentions):
            is_counted = ~graph.is_new[self.mentions.first[known:]] & ~graph.is_new[self.mentions.second[known:]]
            self.rates = [x.with_rows(own, is_counted) for x, own in zip(self.rates, text.places.cues, strict=True)]

    def _count(self, anchors: np.ndarray, relations: np.ndarray, targets: np.ndarray, *, sign: int) -> None:
        edges, rows, swapped = self.mentions.find(anchors, targets)
        edges, rows = edges[~swapped], rows[~swapped]
        self.rates = [rates.with_hits(rows, relations[edges], sign) for rates in self.rates]
        self.sizes = self.sizes + sign * np.bincount(relations, minlength=len(self.sizes))
        self.named = self.named + sign * np.bincount(relations[distinct(edges)], minlength=len(self.sizes))

    def revised(self, revision: Revision) -> View:
        other = copy.copy(self)
        other._look_at(revision.graph, revision.text)
        other._count(*Directed.both_ways(revision.added).T, sign=1)
        other._count(*Directed.both_ways(revision.removed).T, sign=-1)
        return other

    def _read(self, queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """List the anchors' mentions: the query, the other entity, the row, whether it is swapped, and the rates."""
        owners, rows, swapped = self.text.places.of_entities(queries.anchors)
        others = np.where(swapped, self.mentions.first[rows], self.mentions.second[rows]).astype(np.int64)
        return owners, others, rows, swapped, self._rates(rows, Directed.opposite(queries.relations[owners], swapped))

    def _rates(self, rows: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Give each cue's rate for some mentions, and last their combined rate, shape ``(cues + 1, rows)``."""
        by_place = self.rates[0](rows, relations)
        by_words = [rates(rows, relations, by_place) for rates in self.rates[1:]]
        rates = np.stack([by_place, *by_words, np.sqrt(by_place * np.mean(by_words, axis=0))])
        return rates * (self.places[rows] != Place.NEGATED)

    def sentences(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List the mentions of ``(n, 3)`` edges' two ends, the most telling first, without negated ones.

        :returns: each one's edge, its row, and whether the edge's anchor is the row's second entity
        """
        positions, rows, swapped = self.mentions.find(edges[:, 0], edges[:, 2])
        rates = self._rates(rows, Directed.opposite(edges[positions, 1], swapped))[-1]
        order = np.lexsort((self.places[rows], swapped, -rates))
        order = order[self.places[rows[order]] != Place.NEGATED]
        return positions[order], rows[order], swapped[order]

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        owners, others, _, _, rates = queries.once(self._read)
        yield Candidates(owners, others, rates[-1], importance=2).select(rates[-1] > 0)

    def describe(self, pairs: Pairs) -> Columns:
        mentions, (owners, others, rows, swapped, rates) = self.mentions, pairs.queries.once(self._read)
        is_open = ~self.graph.is_new[others]
        is_open &= ~self.graph.contains(pairs.queries.anchors[owners], pairs.queries.relations[owners], others)
        best = np.zeros(len(pairs.queries))
        np.maximum.at(best, owners[is_open], rates[-1, is_open])

        found, positions = pairs.find(owners, others)
        rows, swapped = rows[found], swapped[found]
        names = ("place", *WORD_CUES, "all cues")
        columns = {name: log_share(pairs.largest(positions, x[found])) for name, x in zip(names, rates, strict=True)}
        columns["behind the best mention"] = log_share(best)[pairs.owners] - columns["all cues"]
        flags = np.zeros((len(_PLACES), len(pairs)), dtype=bool)
        flags[swapped * len(Place) + self.places[rows], positions] = True
        lengths = mentions.second_end[rows] - mentions.second_start[rows]
        about_the_name = {
            "unambiguous": 1 / mentions.senses[rows].clip(min=1),
            "early": 1 / np.sqrt(1 + mentions.second_start[rows]),
            "share of the text": lengths / self.text.places.lengths[rows],
            "name's length": np.log1p(lengths),
            "main name": mentions.name_rank[rows] == 0,
        }
        named_share = self.named / (self.sizes + 1)
        supports = self.places[rows] != Place.NEGATED
        return {
            **columns,
            **dict(zip(_PLACES, flags, strict=True)),
            **{name: pairs.largest(positions, values * supports) for name, values in about_the_name.items()},
            "edges named by anchors": named_share[pairs.relations],
            "edges named by answers": named_share[Directed.opposite(pairs.relations)],
            "anchor is described": self.text.is_described[pairs.anchors],
            "candidate is described": self.text.is_described[pairs.candidates],
        }
