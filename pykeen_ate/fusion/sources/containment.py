"""How much of one entity's name is found in the other's text, in any order and with other words between."""

from collections.abc import Iterator

import numpy as np

from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources.base import Columns, Source, View
from pykeen_ate.fusion.spaces import by_term, largest_products, row_products
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.graph import Graph

__all__ = ["ContainmentSource"]

_ABOUT_A_NAME = ("share in the names", "share in the text", "all in the names", "all in the text", "weight", "words")
_PROPOSED, _WHOLE = 32, 0.999
#: A candidate's weight is its share to this power, so that a whole short name beats most of a long one.
_SHARPNESS = 4


class ContainmentSource(Source):
    """Unlike likeness, this has a direction: "red oak tree" contains all of "red tree", which is thus the broader."""

    name = "containment"
    columns = tuple(f"{whose} name: {column}" for whose in ("candidate's", "anchor's") for column in _ABOUT_A_NAME)

    def view(self, graph: Graph, text: Text) -> View:
        return _Containment(text)


class _Containment(View):
    def __init__(self, text: Text) -> None:
        self.terms, old = text.terms, text.num_old
        #: The old names by their stems, and then the added ones, each with the id of its first entity.
        parts = (0, text.terms.shares[:old]), (old, text.terms.shares[old:])
        self.indexes = [(first, by_term(rows)) for first, rows in parts if rows.shape[0]]
        self.shares, self.weights = self.terms.shares, self.terms.weights

    def revised(self, revision: Revision) -> View | None:
        return None if len(revision.entities) else self

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        words, parts = self.terms.in_text[queries.anchors] + self.terms.in_names[queries.anchors], []
        # Searched apart, so that added entities push out no old one.
        for first, index in self.indexes:
            owners, found, shares = largest_products(words, index, _PROPOSED)
            parts.append((owners, first + found, shares))
        owners, candidates, shares = map(np.concatenate, zip(*parts, strict=True))
        yield Candidates(owners, candidates, shares**_SHARPNESS * self.weights[candidates])

    def _name_in_text(self, named: np.ndarray, others: np.ndarray) -> list[np.ndarray]:
        shares = [row_products(self.shares, named, rows, others) for rows in (self.terms.in_names, self.terms.in_text)]
        lengths = np.log1p(self.weights[named]), np.log1p(self.shares.indptr[named + 1] - self.shares.indptr[named])
        return [*shares, *(share > _WHOLE for share in shares), *lengths]

    def describe(self, pairs: Pairs) -> Columns:
        ends = pairs.candidates, pairs.anchors
        values = [*self._name_in_text(*ends), *self._name_in_text(*ends[::-1])]
        return dict(zip(ContainmentSource.columns, values, strict=True))
