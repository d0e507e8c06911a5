"""Degrees, and the statistics by which a relation is known in place of its id."""

import copy
from collections.abc import Iterator

import numpy as np

from pykeen_ate.arrays import join, rank_in_groups, stable_order, unpack
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources.base import Columns, Source, View, log_share
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.missing_links import MissingLinks
from pykeen_ate.graph.splits import sorted_rows

__all__ = ["GraphSource"]

_ENDS = ("anchor", "candidate")
_ABOUT_AN_END = ("degree", "links", "has no link", "opposite links", "rate of missing links", "mean fit", "best fit")
_ABOUT_THE_RELATION = (
    *("relation's size", "answers of an anchor", "anchors of an answer", "share of anchors", "share of answers"),
    *("symmetry", "answers that are anchors", "share of loops"),
)
_COMMON_ANSWERS, _SAMPLED_TRIPLES = 48, 40_000


class GraphSource(Source):
    """How many links the two entities have, how well the relation suits them, and what kind of relation it is."""

    name = "graph"
    columns = (*(f"{end}: {column}" for end in _ENDS for column in _ABOUT_AN_END), *_ABOUT_THE_RELATION)

    def view(self, graph: Graph, text: Text) -> View:
        return _Counts(graph)


class _Counts(View):
    def __init__(self, graph: Graph) -> None:
        self.graph, self.missing = graph, MissingLinks(graph)
        sizes, anchors = self.missing.sizes, self.missing.num_anchors
        answers = anchors[Directed.opposite(np.arange(len(anchors)))]

        # An even sample of a large relation's triples stands for all.
        chosen, heads, tails = graph.sample_by_relation(_SAMPLED_TRIPLES)
        # Sorted, since searching a large graph in order is many times faster.
        ends, directed, starts = sorted_rows(Directed.both_ways(np.stack([heads, chosen, tails], axis=1))[:, ::-1]).T

        def share(is_counted: np.ndarray) -> np.ndarray:
            return np.bincount(directed, is_counted, len(sizes)) / (np.minimum(sizes, _SAMPLED_TRIPLES) + 1)

        statistics = (
            np.log1p(sizes),
            np.log((sizes + 1) / (anchors + 1)),
            np.log((sizes + 1) / (answers + 1)),
            log_share(anchors / max(1, self.missing.num_old)),
            log_share(answers / max(1, self.missing.num_old)),
            share(graph.contains(ends, directed, starts)),
            share(graph.count(ends, directed) > 0),
            log_share(share(starts == ends)),
        )
        self.statistics = dict(zip(_ABOUT_THE_RELATION, statistics, strict=True))

        entities, relations = unpack(graph.queries)
        counts = np.diff(graph.query_starts[:-1])
        order = stable_order(counts.max(initial=0) - counts)
        order = order[stable_order(Directed.opposite(relations[order]))]
        order = order[rank_in_groups(relations[order]) < _COMMON_ANSWERS]
        #: Each directed relation's most common answers, sorted by relation.
        self.common = Directed.opposite(relations[order]), entities[order], counts[order]

    def revised(self, revision: Revision) -> View | None:
        if not revision.keeps_statistics:
            return None
        other = copy.copy(self)
        other.graph, other.missing = revision.graph, self.missing.over(revision.graph)
        return other

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        relations, answers, counts = self.common
        owners, found = join(queries.relations, relations)
        yield Candidates(owners, answers[found], counts[found])

    def screen(self, pairs: Pairs) -> np.ndarray:
        return self.missing.log_rates(pairs.candidates, Directed.opposite(pairs.relations))

    def describe(self, pairs: Pairs) -> Columns:
        queries = pairs.queries
        columns = {name: values[pairs.relations] for name, values in self.statistics.items()}
        columns |= {f"anchor: {name}": x[pairs.owners] for name, x in self._end(queries.anchors, queries.relations)}
        backwards = Directed.opposite(pairs.relations)
        return columns | {f"candidate: {name}": x for name, x in self._end(pairs.candidates, backwards)}

    def _end(self, entities: np.ndarray, relations: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        links = self.graph.count(entities, relations)
        values = (
            np.log1p(self.graph.degrees[entities]),
            np.log1p(links),
            links == 0,
            np.log1p(self.graph.count(entities, Directed.opposite(relations))),
            self.missing.log_rates(entities, relations),
            *map(log_share, self.missing.fit(entities, relations)),
        )
        return zip(_ABOUT_AN_END, values, strict=True)
