"""The mention reader's opinion of the sentences that name both entities."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse, special

from pykeen_ate.arrays import Groups, distinct, expand_ranges, has_keys, pack, sample_ranges, unpack
from pykeen_ate.fusion.mention_reader import MentionReader
from pykeen_ate.fusion.on_demand import LastValue, OnDemand
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources.base import Columns, Source, View
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.text_links import Place
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.mentions import Kind

__all__ = ["MentionSource", "MentionView"]

#: The logit of a pair that has no mention.
NO_MENTION = -12.0
#: An entity's other mentions are estimated from an even sample of so many.
_MAX_RIVALS = 16
_SMALLEST_TOTAL, _SMALLEST_LOG_SHARE = 1e-3, -10
#: The reader's logits are far apart, so they count half in screening.
_SCREENING_WEIGHT = 0.5
_MAX_STATE_BYTES, _ROWS_PER_CHUNK, _ENTITIES_PER_CHUNK = 2**26, 2**15, 256
#: Where a graph allows at most so many queries, an entity's rivals are read once, for all relations.
_MAX_TOTALS = 2**24


class MentionSource(Source):
    """The reader's best sentence for the pair, and how it compares with the two entities' other mentions."""

    name = "mentions"
    columns = (
        *("best", *(f"best in {kind.name.lower()}" for kind in Kind), "count", "count by anchor"),
        *("anchor's total", "candidate's total", "share of the anchor's", "share of the candidate's"),
    )
    is_learned = True

    def __init__(self, reader: MentionReader) -> None:
        self.reader, self._cache = reader, LastValue()

    def fit(self, graph: Graph, text: Text) -> None:
        self.reader.fit(text, graph)

    def view(self, graph: Graph, text: Text) -> "MentionView":
        states = self._cache.get(self.reader, text, lambda: _states(self.reader, text))
        return MentionView(graph, text, self.reader, states, _all_rivals(graph, text))


def _states(reader: MentionReader, text: Text) -> OnDemand:
    read = reader.reading(text)
    return OnDemand(len(text.mentions), lambda rows: [read(rows).cpu().numpy()], _MAX_STATE_BYTES)


def _all_rivals(graph: Graph, text: Text) -> Groups:
    """List each entity's rows with the old entities that it is not linked to, and whether each is swapped."""
    mentions, places = text.mentions, text.places
    is_open = places.places != Place.NEGATED
    is_open[mentions.find(graph.triples[:, 0], graph.triples[:, 2])[1]] = False
    is_rival = np.concatenate([is_open & ~graph.is_new[x] for x in (mentions.second, mentions.first)])
    kept = np.flatnonzero(is_rival[places.by_entity])
    rows, starts = places.by_entity[kept], kept.searchsorted(places.starts)
    swapped = rows >= len(mentions)
    return Groups(starts[:-1], starts[1:], (rows - swapped * np.int32(len(mentions)), swapped))


def _some_rivals(graph: Graph, text: Text, entities: np.ndarray) -> Groups:
    """Do as :func:`_all_rivals` for some sorted entities only."""
    owners, rows, swapped = text.places.of_entities(entities)
    others = np.where(swapped, text.mentions.first[rows], text.mentions.second[rows])
    positions, edges = expand_ranges(graph.starts[entities], graph.starts[entities + 1])
    is_linked = has_keys(np.sort(pack(positions, graph.targets[edges])), pack(owners, others))
    kept = (text.places.places[rows] != Place.NEGATED) & ~is_linked & ~graph.is_new[others]
    return Groups.of(entities[owners[kept]], graph.num_entities, rows[kept], swapped[kept] == 1)


class MentionView(View):
    """Reads every row but the negated ones, such as "non-X"."""

    def __init__(self, graph: Graph, text: Text, reader: MentionReader, states: OnDemand, rivals: Groups) -> None:
        self.reader, self.mentions, self.places, self.states = reader, text.mentions, text.places, states
        self.is_read, self._rivals = text.places.places != Place.NEGATED, rivals
        #: Zero where they are not read yet, so that only the rows that are take memory.
        self._totals = None
        if graph.num_entities * Directed.count(graph.num_relations) <= _MAX_TOTALS:
            self._totals = np.zeros((graph.num_entities, Directed.count(graph.num_relations)), np.float32)

    def revised(self, revision: Revision) -> View:
        graph, text, further = revision.graph, revision.text, slice(len(self.mentions), None)
        touched = distinct(np.concatenate([revision.ends, text.mentions.first[further], text.mentions.second[further]]))
        states = _states(self.reader, text) if len(revision.entities) else self.states
        rivals = self._rivals.replaced(touched, _some_rivals(graph, text, touched))
        return MentionView(graph, text, self.reader, states, rivals)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.reader.words.device)

    def _logits(self, rows: np.ndarray, relations: np.ndarray, swapped: np.ndarray) -> np.ndarray:
        logits, relations = np.empty(len(rows), np.float32), Directed.opposite(relations, swapped)
        for start in range(0, len(rows), _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            inputs = *self.states.take(rows[chunk]), relations[chunk]
            logits[chunk] = self.reader.logits(*map(self._tensor, inputs)).cpu().numpy()
        return logits

    def read(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Score each sentence of ``(n, 3)`` edges: the edge's position, the row, whether it is swapped, the logit."""
        found = self.mentions.find(edges[:, 0], edges[:, 2])
        positions, rows, swapped = (column[self.is_read[found[1]]] for column in found)
        return positions, rows, swapped, self._logits(rows, edges[positions, 1], swapped)

    def _best(self, queries: Queries) -> Candidates:
        owners, rows, swapped = self.places.of_entities(queries.anchors)
        others = np.where(swapped, self.mentions.first[rows], self.mentions.second[rows])
        keys, positions = np.unique(pack(owners, others), return_inverse=True)
        pairs = Pairs(queries, *unpack(keys))
        logits = np.where(self.is_read[rows], self._logits(rows, queries.relations[owners], swapped), NO_MENTION)
        return Candidates(pairs.owners, pairs.candidates, pairs.largest(positions, logits, NO_MENTION), importance=2)

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        yield queries.once(self._best)

    def screen(self, pairs: Pairs) -> np.ndarray:
        best = pairs.queries.once(self._best)
        found, rows = pairs.find(best.owners, best.candidates)
        return _SCREENING_WEIGHT * pairs.largest(rows, best.weights[found], NO_MENTION)

    def _sample_rivals(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """List rivals: each one's entity's position, its row, whether it is swapped, and how many it stands for."""
        starts, ends = self._rivals.starts[entities], self._rivals.ends[entities]
        owners, found = sample_ranges(starts, ends, _MAX_RIVALS)
        rows, swapped = self._rivals.take(found)
        return owners, rows, swapped, np.maximum((ends - starts) / _MAX_RIVALS, 1)[owners]

    def _totals_of_all_relations(self, entities: np.ndarray) -> np.ndarray:
        owners, rows, swapped, weights = self._sample_rivals(entities)
        chances = self.reader.chances(self._tensor(*self.states.take(rows))).cpu().numpy()
        groups = weights, (2 * owners + swapped, np.arange(len(rows)))
        totals = sparse.csr_array(groups, shape=(2 * len(entities), len(rows))) @ chances
        return totals[::2] + totals[1::2, Directed.opposite(np.arange(totals.shape[1]))]

    def _log_totals(self, entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Give the log of the number of answers that each query's rivals are expected to hold."""
        if self._totals is None:
            keys, positions = np.unique(pack(entities, relations), return_inverse=True)
            entities, relations = unpack(keys)
            owners, rows, swapped, weights = self._sample_rivals(entities)
            chances = special.expit(self._logits(rows, relations[owners], swapped))
            return np.log(np.bincount(owners, weights * chances, len(keys)) + _SMALLEST_TOTAL)[positions]
        unread = distinct(entities[self._totals[entities, relations] == 0])
        for start in range(0, len(unread), _ENTITIES_PER_CHUNK):
            chunk = unread[start : start + _ENTITIES_PER_CHUNK]
            self._totals[chunk] = self._totals_of_all_relations(chunk) + _SMALLEST_TOTAL
        return np.log(self._totals[entities, relations])

    def describe(self, pairs: Pairs) -> Columns:
        positions, rows, swapped, logits = self.read(pairs.edges)
        kinds = self.mentions.kinds[self.mentions.sentence[rows]]
        by_kind = [pairs.largest(positions[kinds == kind], logits[kinds == kind], NO_MENTION) for kind in Kind]
        best = np.max(by_kind, axis=0)
        counts = [np.log1p(pairs.total(x)) for x in (positions, positions[~swapped])]
        both_ways = np.concatenate([pairs.edges, Directed.reverse(pairs.edges)])
        totals = np.split(self._log_totals(both_ways[:, 0], both_ways[:, 1]), 2)
        shares = [(special.log_expit(best) - total).clip(_SMALLEST_LOG_SHARE, 0) for total in totals]
        return dict(zip(MentionSource.columns, (best, *by_kind, *counts, *totals, *shares), strict=True))
