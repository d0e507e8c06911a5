"""Patterns that a graph keeps to although nobody declared them, such as which types a relation joins."""

from pykeen_ate.fusion.pairs import Pairs
from pykeen_ate.fusion.sources.base import Columns, Source, View
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.regularities import Regularities

__all__ = ["RegularitySource"]


class RegularitySource(Source):
    """Whether an edge would close a cycle, link an entity to itself or join two types, as its relation seldom does."""

    name = "regularities"
    columns = Regularities.FEATURES

    def view(self, graph: Graph, text: Text) -> View:
        return _RegularityView(Regularities(graph, text.types))


class _RegularityView(View):
    def __init__(self, regularities: Regularities) -> None:
        self.regularities = regularities

    def describe(self, pairs: Pairs) -> Columns:
        return self.regularities.describe(Directed.triples(pairs.edges))
