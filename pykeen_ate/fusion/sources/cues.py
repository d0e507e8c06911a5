"""Mentions, counted: how often a mention's place and its neighbouring words go with a relation in this graph."""

from collections.abc import Iterator

import numpy as np

from pykeen_ate.arrays import distinct, look_up, pack
from pykeen_ate.fusion.pairs import Pairs, Proposal, Queries
from pykeen_ate.fusion.sources.base import Columns, Source, View, log_share
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.text_links import WORD_CUES, Place
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["CueSource"]

_PLACES = tuple(f"{who} names: {place.name.lower()}" for who in ("anchor", "candidate") for place in Place)
#: A cue that was seen so often counts as much as its place does.
_SMOOTHING = 4


class CueSource(Source):
    """Needs no training, so unlike the mention reader it can judge any edge with that edge hidden."""

    name = "cues"
    columns = (
        *("place", *WORD_CUES, "all cues", "behind the best mention", *_PLACES),
        *("unambiguous", "early", "share of the text", "name's length", "main name"),
        *("edges named by anchors", "edges named by answers", "anchor is described", "candidate is described"),
    )

    def view(self, graph: Graph, text: Text) -> View:
        return _Cues(graph, text)


class _Rates:
    """For each value of a cue, the share of its rows whose two entities a directed relation links."""

    def __init__(
        self, cues: np.ndarray, is_counted: np.ndarray, linked_rows: np.ndarray, relations: np.ndarray
    ) -> None:
        self.cues, self.totals = cues, np.bincount(cues, is_counted)
        self.keys, self.hits = np.unique(pack(self.cues[linked_rows], relations), return_counts=True)

    def __call__(self, rows: np.ndarray, relations: np.ndarray, prior: np.ndarray | float = 0.0) -> np.ndarray:
        hits = look_up(pack(self.cues[rows], relations), self.keys, self.hits, default=0)
        return (hits + _SMOOTHING * prior) / (self.totals[self.cues[rows]] + _SMOOTHING)


class _Cues(View):
    def __init__(self, graph: Graph, text: Text) -> None:
        self.graph, self.text, self.mentions, self.places = graph, text, text.mentions, text.places.places
        mentions = text.mentions
        edges, rows, swapped = mentions.find(graph.anchors, graph.targets)
        edges, rows = edges[~swapped], rows[~swapped]
        is_counted = ~graph.is_new[mentions.first] & ~graph.is_new[mentions.second]
        counts = is_counted, rows, graph.relations[edges]
        self.by_place, *self.by_words = (_Rates(cues, *counts) for cues in text.places.cues)

        num_directed = Directed.count(graph.num_relations)
        named, sizes = (
            np.bincount(x, minlength=num_directed) for x in (graph.relations[distinct(edges)], graph.relations)
        )
        self.named_share = named / (sizes + 1)

    def _read(self, queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """List the anchors' mentions: the query, the other entity, the row, whether it is swapped, and the rates."""
        owners, rows, swapped = self.text.places.of_entities(queries.anchors)
        others = np.where(swapped, self.mentions.first[rows], self.mentions.second[rows]).astype(np.int64)
        relations = Directed.opposite(queries.relations[owners], swapped)
        by_place = self.by_place(rows, relations)
        by_words = [rates(rows, relations, by_place) for rates in self.by_words]
        rates = np.stack([by_place, *by_words, np.sqrt(by_place * np.mean(by_words, axis=0))])
        return owners, others, rows, swapped, rates * (self.places[rows] != Place.NEGATED)

    def propose(self, queries: Queries) -> Iterator[Proposal]:
        owners, others, _, _, rates = queries.once(self._read)
        yield Proposal(owners, others, rates[-1], importance=2).select(rates[-1] > 0)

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
        supports = self.places[rows] != Place.NEGATED
        return {
            **columns,
            **dict(zip(_PLACES, flags, strict=True)),
            **{name: pairs.largest(positions, values * supports) for name, values in about_the_name.items()},
            "edges named by anchors": self.named_share[pairs.relations],
            "edges named by answers": self.named_share[Directed.opposite(pairs.relations)],
            "anchor is described": self.text.is_described[pairs.anchors],
            "candidate is described": self.text.is_described[pairs.candidates],
        }
