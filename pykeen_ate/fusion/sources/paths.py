"""Paths from the anchor to the candidate: through the graph alone, and with the text's links as further edges."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from pykeen_ate.arrays import first_of_groups
from pykeen_ate.fusion.pairs import Pairs, Proposal, Queries
from pykeen_ate.fusion.sources.base import Columns, Source, View, log_share
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.text_links import Place
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.paths import PathRules, Paths, Steps, Walker

__all__ = ["AnalogySource", "PathSource"]

_MEASURES = ("paths", "best rule", "all rules")
#: A path whose rule holds less often than this puts no candidate forward.
_MIN_CONFIDENCE = 0.005


def _columns(shapes: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{shape}: {measure}" for shape in shapes for measure in _MEASURES)


class _RuleView(View):
    """Counts the paths of each shape, and weighs them by the rules that are mined from the graph."""

    def __init__(self, graph: Graph, walk: Callable[[np.ndarray], Iterable[Paths]], shapes: Sequence[str]) -> None:
        self.walk, self.rules, self.shapes = walk, PathRules(graph, walk), shapes

    def _paths(self, queries: Queries) -> list[Paths]:
        return list(self.walk(queries.anchors))

    def propose(self, queries: Queries) -> Iterator[Proposal]:
        paths = Paths(*map(np.concatenate, zip(*queries.once(self._paths), strict=True)))
        confidence = self.rules.confidence(paths.patterns, queries.relations[paths.owners])
        # Squared, so that one good rule outweighs many poor ones.
        yield Proposal(paths.owners, paths.ends, confidence**2, importance=2).select(confidence >= _MIN_CONFIDENCE)

    def describe(self, pairs: Pairs) -> Columns:
        values = []
        for paths in pairs.queries.once(self._paths):
            found, rows = pairs.find(paths.owners, paths.ends)
            counts, patterns = pairs.total(rows), paths.patterns[found]
            # Many paths of one pattern are one reason, not many.
            order = np.lexsort((patterns, rows))
            distinct = order[first_of_groups(patterns[order]) | first_of_groups(rows[order])]
            rows = rows[distinct]
            confidence = self.rules.confidence(patterns[distinct], pairs.relations[rows])
            values += [np.log1p(counts), *(log_share(x(rows, confidence)) for x in (pairs.largest, pairs.total))]
        return dict(zip(_columns(self.shapes), values, strict=True))


class PathSource(Source):
    """Paths of up to three edges, weighed by how often such a path goes with the relation."""

    _SHAPES = ("one edge", "two edges", "three edges")
    name = "paths"
    columns = _columns(_SHAPES)

    def view(self, graph: Graph, text: Text) -> View:
        return _RuleView(graph, Walker(graph).walk, self._SHAPES)


class AnalogySource(Source):
    """Paths that also follow links in the text: one name in another, a name in a description, or a similar text.

    They find the parent of the nearest text, and that "X development" is a "Y development" because X is a Y.
    """

    _SHAPES = ("link", "link, edge", "edge, link", "link, link", "link, edge, link")
    name = "analogies"
    columns = _columns(_SHAPES)

    def view(self, graph: Graph, text: Text) -> View:
        return _RuleView(graph, _TextWalker(graph, text).walk, self._SHAPES)


class _TextWalker:
    #: The mentions that count as links. Each place is a relation of its own.
    PLACES = tuple(place for place in Place if place <= Place.EARLY_IN_DESCRIPTION)
    MAX_SENSES, SIMILAR_TEXTS = 6, 3
    #: A path follows no query that has more answers than this, in the graph or among the links.
    MAX_ANSWERS = 12
    MAX_STEPS = 32

    def __init__(self, graph: Graph, text: Text) -> None:
        self.is_new = graph.is_new
        links, first_label = self._links(text), Directed.count(graph.num_relations)
        is_naming = Directed.relation(links.relations) < len(self.PLACES)

        def steps(edges: Graph, offset: int, is_wanted: np.ndarray | bool = True) -> Steps:
            queries = edges.query_of_edge
            old_answers = np.bincount(queries, ~self.is_new[edges.targets])[queries]
            kept = (old_answers <= self.MAX_ANSWERS) & is_wanted
            columns = (
                edges.anchors[kept],
                (offset + edges.relations[kept]).astype(np.int32),
                edges.targets[kept].astype(np.int32),
            )
            return Steps(*columns, graph.num_entities, first_label + Directed.count(links.num_relations))

        self.edges, self.links = steps(graph, 0), steps(links, first_label)
        self.naming = steps(links, first_label, is_naming)

    def _links(self, text: Text) -> Graph:
        mentions, places = text.mentions, text.places.places
        is_link = np.isin(places, self.PLACES) & (mentions.senses <= self.MAX_SENSES)
        parts = [np.stack([mentions.first, places, mentions.second], axis=1)[is_link]]
        kinds = len(self.PLACES)
        for space in (text.meaning, text.letters):
            entities, others, _ = space.nearest(np.arange(len(text.entities)), self.SIMILAR_TEXTS)
            is_nearest = first_of_groups(entities)
            parts.append(np.stack([entities, kinds + is_nearest, others], axis=1))
            kinds += 2
        return Graph(np.concatenate(parts), len(text.entities), kinds)

    def _extend(self, steps: Steps, paths: Paths, anchors: np.ndarray) -> Paths:
        """Go on from any entity but a new one, whose links must not change the evidence about the old ones."""
        limit = self.MAX_STEPS if steps is self.edges else None
        paths = steps.extend(paths.select(~self.is_new[paths.ends]), limit)[1]
        return paths.select(paths.ends != anchors[paths.owners])

    def walk(self, anchors: np.ndarray) -> Iterator[Paths]:
        start = Paths.at(anchors)
        link, name = self.links.extend(start)[1], self.naming.extend(start)[1]
        yield link
        yield self._extend(self.edges, link, anchors)
        yield self._extend(self.links, self.edges.extend(start, self.MAX_STEPS)[1], anchors)
        yield self._extend(self.naming, name, anchors)
        yield self._extend(self.naming, self._extend(self.edges, name, anchors), anchors)
