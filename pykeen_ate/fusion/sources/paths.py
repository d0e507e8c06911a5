"""Paths from the anchor to the candidate: through the graph alone, and with the text's links as further edges."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from pykeen_ate.arrays import Groups, first_of_groups
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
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

    def __init__(self, walker: "Walker | _TextWalker", rules: PathRules, shapes: Sequence[str]) -> None:
        self.walker, self.rules, self.shapes = walker, rules, shapes

    def revised(self, revision: Revision) -> View:
        walker = self.walker.revised(revision) if isinstance(self.walker, _TextWalker) else Walker(revision.graph)
        rules = self.rules if revision.keeps_statistics else PathRules(revision.graph, walker.walk)
        return _RuleView(walker, rules, self.shapes)

    def _paths(self, queries: Queries) -> list[Paths]:
        return list(self.walker.walk(queries.anchors))

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        paths = Paths(*map(np.concatenate, zip(*queries.once(self._paths), strict=True)))
        confidence = self.rules.confidence(paths.patterns, queries.relations[paths.owners])
        # Squared, so that one good rule outweighs many poor ones.
        yield Candidates(paths.owners, paths.ends, confidence**2, importance=2).select(confidence >= _MIN_CONFIDENCE)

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
        walker = Walker(graph)
        return _RuleView(walker, PathRules(graph, walker.walk), self._SHAPES)


class AnalogySource(Source):
    """Paths that also follow links in the text: one name in another, a name in a description, or a similar text.

    They find the parent of the nearest text, and that "X development" is a "Y development" because X is a Y.
    """

    _SHAPES = ("link", "link, edge", "edge, link", "link, link", "link, edge, link")
    name = "analogies"
    columns = _columns(_SHAPES)

    def view(self, graph: Graph, text: Text) -> View:
        walker = _TextWalker(graph, text)
        return _RuleView(walker, PathRules(graph, walker.walk), self._SHAPES)


class _TextWalker:
    #: The mentions that count as links. Each place is a relation of its own.
    PLACES = tuple(place for place in Place if place <= Place.EARLY_IN_DESCRIPTION)
    MAX_SENSES, SIMILAR_TEXTS = 6, 3
    #: A path follows no query that has more answers than this, in the graph or among the links.
    MAX_ANSWERS = 12
    MAX_STEPS = 32

    def __init__(self, graph: Graph, text: Text) -> None:
        self.is_new, self._first_label = graph.is_new, Directed.count(graph.num_relations)
        links = self._links(text)
        self._num_labels = self._first_label + Directed.count(links.num_relations)
        self.edges, (self.links, self.naming) = self._steps(graph, 0), self._link_steps(links)

    def revised(self, revision: Revision) -> "_TextWalker":
        """Find the links again only of the added entities, and of those that they are linked to."""
        other = copy.copy(self)
        other.is_new = revision.graph.is_new
        other.edges = other._steps(revision.graph, 0)
        if len(revision.entities):
            touched = np.union1d(revision.entities, self._links(revision.text, revision.entities).targets)
            pairs = zip((self.links, self.naming), other._link_steps(self._links(revision.text, touched)), strict=True)
            other.links, other.naming = (x._replace(groups=x.groups.replaced(touched, y.groups)) for x, y in pairs)
        return other

    def _steps(self, edges: Graph, offset: int, is_wanted: np.ndarray | bool = True) -> Steps:
        queries = edges.query_of_edge
        old_answers = np.bincount(queries, ~self.is_new[edges.targets])[queries]
        kept = (old_answers <= self.MAX_ANSWERS) & is_wanted
        columns = (offset + edges.relations[kept]).astype(np.int32), edges.targets[kept].astype(np.int32)
        return Steps(Groups.of(edges.anchors[kept], len(self.is_new), *columns), self._num_labels)

    def _link_steps(self, links: Graph) -> tuple[Steps, Steps]:
        """Give the steps along all links, and those along the mentions."""
        is_naming = Directed.relation(links.relations) < len(self.PLACES)
        return self._steps(links, self._first_label), self._steps(links, self._first_label, is_naming)

    def _links(self, text: Text, wanted: np.ndarray | None = None) -> Graph:
        """Give all links, or those with an end among the wanted entities."""
        mentions, size, kinds = text.mentions, len(text.entities), len(self.PLACES)
        rows = slice(None) if wanted is None else text.places.of_entities(wanted)[1]
        columns = mentions.first[rows], text.places.places[rows], mentions.second[rows]
        is_link = np.isin(columns[1], self.PLACES) & (mentions.senses[rows] <= self.MAX_SENSES)
        parts = [np.stack([column[is_link] for column in columns], axis=1)]
        is_wanted = np.ones(size, dtype=bool) if wanted is None else np.bincount(wanted, minlength=size) > 0
        for space in (text.meaning, text.letters):
            near = np.flatnonzero(is_wanted | is_wanted[space.neighbours[:, : self.SIMILAR_TEXTS]].any(axis=1))
            owners, others, _ = space.nearest(near, self.SIMILAR_TEXTS)
            links = np.stack([near[owners], kinds + first_of_groups(owners), others], axis=1)
            parts.append(links[is_wanted[links[:, ::2]].any(axis=1)])
            kinds += 2
        return Graph(np.concatenate(parts), size, kinds)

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
