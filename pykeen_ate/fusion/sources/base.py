"""What a source of features is.

A *query* is an entity, called the *anchor*, and a relation in one direction. A *pair* is a query and a *candidate*
answer. A source computes a few numbers for each pair, its *columns*, which are features for the reranker.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np
from torch import Tensor

from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.graph import Graph

__all__ = ["PROPOSED", "Columns", "Source", "View", "log_share"]

#: Values of shape ``(pairs,)``, by name. Zero should mean that there is no evidence.
Columns = Mapping[str, np.ndarray]

#: So many of the best candidates in each of a source's rankings compete for the shortlist.
PROPOSED = 64
_SMALLEST_SHARE = 1e-3


def log_share(shares: np.ndarray) -> np.ndarray:
    """Turn shares into a column that is 0 for none, and grows with their logarithm."""
    return np.log1p(shares / _SMALLEST_SHARE)


class View(ABC):
    """A source applied to one graph. It holds what the source has counted there, and never changes its answers."""

    #: Whether several threads may ask it at once, each about a batch of its own.
    is_thread_safe: ClassVar[bool] = True

    @abstractmethod
    def describe(self, pairs: Pairs) -> Columns:
        """Give each of the source's columns. A pair's values must not depend on the other pairs."""

    def propose(self, queries: Queries) -> Iterable[Candidates]:
        """Put candidates forward for the shortlist."""
        return ()

    def screen(self, pairs: Pairs) -> np.ndarray | None:
        """Give a quick score for each pair, shape ``(pairs,)``. The views' sum helps to cut the shortlist."""
        return None

    def score_all(self, queries: Queries) -> Tensor | None:
        """Score all entities, to shape ``(batch, entities)``. The views' sum orders those outside the shortlist."""
        return None

    def revised(self, revision: Revision) -> "View | None":
        """Give the view after a small change, and leave this one as it is. ``None`` lets the source look afresh."""
        return None


class Source(ABC):
    """Describes pairs of a query and a candidate by a few named numbers, for any graph that it is shown.

    To add one, subclass this, register the class with :data:`source_resolver`, and name it in a model's ``sources``.
    If it is also a :class:`torch.nn.Module`, a run stores its weights.
    """

    name: ClassVar[str]
    #: Raise it when a column changes its meaning or scale. Stored runs then have their reranker fine-tuned again.
    version: ClassVar[int] = 1
    columns: ClassVar[tuple[str, ...]]
    #: A learned source remembers the edges that it was trained on, so it is left out where one of them is judged.
    is_learned: ClassVar[bool] = False

    def fit(self, graph: Graph, text: Text) -> None:  # noqa: B027
        """Learn from the training graph, without its masked edges. Only a learned source does anything here."""

    @abstractmethod
    def view(self, graph: Graph, text: Text) -> View:
        """Look at a graph, which may have other edges and more entities than the training graph."""
