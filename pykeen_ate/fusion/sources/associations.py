"""Rules with a constant at both ends: what has this one link tends to have that one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pykeen_ate.arrays import expand_ranges, first_of_groups, look_up, pack, sample_ranges, unpack
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.sources.base import Columns, Source, View, log_share
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["AssociationSource"]

#: Even samples of so many of an entity's links, of the entities that share one, and of their answers stand for all.
_MAX_LINKS, _MAX_PEERS, _MAX_ANSWERS = 48, 24, 8
_MAX_KNOWN = 32
#: A rule counts as if it had failed so many further times.
_SMOOTHING = 3
_MEASURES = ("best rule", "all rules", "mean rule", "support")


class AssociationSource(Source):
    """Those born in Lyon mostly speak French, so one more who was born there probably does.

    A path weighs all birthplaces alike. Here each link of the anchor, and each of the candidate, is a rule of its own.
    """

    name = "associations"
    columns = tuple(f"{end} links: {measure}" for end in ("anchor's", "candidate's") for measure in _MEASURES)

    def view(self, graph: Graph, text: Text) -> View:
        return _Associations(graph)


class _Rules(NamedTuple):
    """Each rule's query, what it names, how often it holds, and the cases in which it was seen to."""

    owners: np.ndarray
    named: np.ndarray
    confidence: np.ndarray
    support: np.ndarray


def _count(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the distinct keys, how often each occurs, and the sum of its weights."""
    order = np.argsort(keys)
    starts = np.flatnonzero(first_of_groups(keys[order]))
    return keys[order[starts]], np.diff(starts, append=len(keys)), np.add.reduceat(weights[order], starts)


class _Associations(View):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def _links(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List some entities' links, each as the query that the entity answers: its position, anchor and relation."""
        graph = self.graph
        owners, edges = sample_ranges(graph.starts[entities], graph.starts[entities + 1], _MAX_LINKS)
        return owners, graph.targets[edges], Directed.opposite(graph.relations[edges])

    def _from_anchors(self, queries: Queries) -> _Rules:
        """Ask the others that share each of the anchor's links for their answers. A rule names a candidate."""
        graph, (owners, ends, relations) = self.graph, self._links(queries.anchors)
        links, peers = graph.answers(ends, relations, _MAX_PEERS)
        counts = graph.count(peers, queries.relations[owners[links]]) * (peers != queries.anchors[owners[links]])
        links, peers, counts = links[counts > 0], peers[counts > 0], counts[counts > 0]
        rows, answers = graph.answers(peers, queries.relations[owners[links]], _MAX_ANSWERS)
        keys, support, hits = _count(pack(links[rows], answers), (counts / _MAX_ANSWERS).clip(min=1)[rows])
        rules, candidates = unpack(keys)
        cases = np.bincount(links, minlength=len(owners))[rules]
        return _Rules(owners[rules], candidates, np.minimum(hits, cases) / (cases + _SMOOTHING), support)

    def _from_answers(self, queries: Queries) -> _Rules:
        """See which links the known answers share. A rule names a link, by its position among the graph's queries."""
        graph = self.graph
        owners, answers = graph.answers(queries.anchors, queries.relations, _MAX_KNOWN)
        rows, *link = self._links(answers)
        weights = (graph.count(queries.anchors, queries.relations) / _MAX_KNOWN).clip(min=1)[owners]
        weights = weights * (graph.degrees[answers] / _MAX_LINKS).clip(min=1)
        keys, support, hits = _count(pack(owners[rows], graph.find_queries(*link)), weights[rows])
        owners, links = unpack(keys)
        cases = graph.query_starts[links + 1] - graph.query_starts[links]
        return _Rules(owners, links, np.minimum(hits, cases) / (cases + _SMOOTHING), support)

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        rules = queries.once(self._from_anchors)
        yield Candidates(rules.owners, rules.named, rules.confidence**2).select(rules.support > 1)

    def describe(self, pairs: Pairs) -> Columns:
        rules = pairs.queries.once(self._from_anchors)
        found, rows = pairs.find(rules.owners, rules.named)
        values = self._measures(pairs, rows, rules.confidence[found], rules.support[found], pairs.anchors)

        rules = pairs.queries.once(self._from_answers)
        entities, positions = np.unique(pairs.candidates, return_inverse=True)
        owners, *link = self._links(entities)
        starts = owners.searchsorted(np.arange(len(entities) + 1))
        rows, links = expand_ranges(starts[positions], starts[positions + 1])
        keys = pack(pairs.owners[rows], self.graph.find_queries(*link)[links])
        found = look_up(keys, pack(rules.owners, rules.named), np.arange(len(rules.owners)), default=-1)
        rows, found = rows[found >= 0], found[found >= 0]
        values += self._measures(pairs, rows, rules.confidence[found], rules.support[found], pairs.candidates)
        return dict(zip(AssociationSource.columns, values, strict=True))

    def _measures(
        self, pairs: Pairs, rows: np.ndarray, confidence: np.ndarray, support: np.ndarray, entities: np.ndarray
    ) -> list[np.ndarray]:
        mean = pairs.total(rows, confidence) / self.graph.degrees[entities].clip(1, _MAX_LINKS)
        shares = pairs.largest(rows, confidence), pairs.total(rows, confidence**2), mean
        return [*map(log_share, shares), np.log1p(pairs.largest(rows, support))]
