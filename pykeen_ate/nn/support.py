"""What documents say about each fact over all their sentences, and its probability given the graph."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from pykeen_ate.arrays import first_of_groups, look_up, pack
from pykeen_ate.mentions.store import Mentions

__all__ = ["FactScorer", "Support"]

#: A sentence with a lower logit is no support at all.
MIN_LOGIT = -5.0
#: The scorer needs so many true facts and so many false ones, and is fitted on at most so many in all.
_MIN_EXAMPLES, _MAX_EXAMPLES = 30, 100_000


class Support(NamedTuple):
    """The facts that some sentence supports, sorted. All arrays have one entry for each fact."""

    #: shape: ``(facts, 3)``
    triples: np.ndarray
    #: The log-sum-exp of the sentences' logits, and their number.
    logits: np.ndarray
    counts: np.ndarray
    #: The best sentence's logit, its row of the mentions, and whether the head is that row's second entity.
    best: np.ndarray
    rows: np.ndarray
    swapped: np.ndarray

    def select(self, kept: np.ndarray) -> "Support":
        """Keep the facts of a mask or of some positions."""
        return Support(*(column[kept] for column in self))

    def is_among(self, triples: np.ndarray) -> np.ndarray:
        """Mark the facts that are among some triples, shape ``(n, 3)``."""
        return _rows(self.triples).isin(_rows(triples))

    @classmethod
    def empty(cls) -> "Support":
        """Give the support of no sentence."""
        ids, values = np.empty(0, np.int64), np.empty(0, np.float32)
        return cls(ids.reshape(0, 3), values, ids, values, ids, np.empty(0, bool))

    @classmethod
    def of(cls, mentions: Mentions, logits: np.ndarray, rows: np.ndarray | None = None) -> "Support":
        """Pool logits of shape ``(rows, 2, relations)``, which belong to all rows of the mentions or to some."""
        positions, swapped, relations = np.nonzero(logits > MIN_LOGIT)
        values = logits[positions, swapped, relations]
        rows = positions if rows is None else rows[positions]
        ends = np.stack([mentions.first[rows], mentions.second[rows]])
        heads, tails = np.where(swapped, ends[::-1], ends)
        triples = np.stack([heads, relations, tails], axis=1)
        return cls.merge([cls(triples, values, np.ones(len(rows), np.int64), values, rows, swapped == 1)])[0]

    @classmethod
    def merge(cls, parts: Sequence["Support"]) -> tuple["Support", np.ndarray]:
        """Pool the support of different sentences.

        :returns: the result, and for each fact the position of its best entry among the parts' entries, end to end
        """
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((-joined.best, *joined.triples.T[::-1]))
        joined = joined.select(order)
        firsts = np.flatnonzero(np.any([first_of_groups(column) for column in joined.triples.T], axis=0))
        pooled = {
            "logits": np.logaddexp.reduceat(joined.logits, firsts),
            "counts": np.add.reduceat(joined.counts, firsts),
        }
        return joined.select(firsts)._replace(**pooled), order[firsts]


@dataclasses.dataclass(frozen=True)
class FactScorer:
    """A logistic regression from a fact's support, and from what the graph makes plausible, to its probability.

    The graph says whether the head takes this relation in some other fact, and whether the tail does. How often they
    do, or whether they are linked already, would say how likely a fact is to be known, and ranks new facts worse.
    Unfitted, the scorer gives the probability of the pooled logit.
    """

    #: Those of the pooled logit, the best one, the log of the sentences' number, the head's fit and the tail's.
    weights: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0)
    bias: float = 0.0

    @classmethod
    def fit(cls, support: Support, known: np.ndarray) -> Self:
        """Learn to tell the graph's facts from the others that some documents support.

        :param support: from :meth:`~pykeen_ate.nn.extraction.RelationExtractor.fit`, so held out from the reader
        :param known: shape ``(n, 3)``; all of the graph's facts
        """
        from sklearn.linear_model import LogisticRegression

        # A document brings several facts about one entity. They must not vouch for each other, since a new
        # document's facts will all be missing.
        others = known[~_rows(known).isin(_rows(support.triples))]
        support = support.select(np.arange(0, len(support.triples), 1 + len(support.triples) // _MAX_EXAMPLES))
        is_known = support.is_among(known)
        if min(is_known.sum(), (~is_known).sum()) < _MIN_EXAMPLES:
            return cls()
        model = LogisticRegression(max_iter=1000).fit(_features(support, others), is_known)
        return cls(tuple(model.coef_[0].tolist()), float(model.intercept_[0]))

    def probabilities(self, support: Support, known: np.ndarray) -> np.ndarray:
        """Give each supported fact's probability, beside the graph's facts of shape ``(n, 3)``."""
        return expit(_features(support, known) @ self.weights + self.bias)


def _rows(triples: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(triples.T)


def _features(support: Support, known: np.ndarray) -> np.ndarray:
    """Describe each fact as if the graph lacked it, shape ``(facts, features)``."""
    known, is_known = np.unique(known, axis=0), support.is_among(known)
    fits = []
    for end in (0, 2):
        keys, counts = np.unique(pack(known[:, end], known[:, 1]), return_counts=True)
        fits.append(look_up(pack(support.triples[:, end], support.triples[:, 1]), keys, counts, default=0) > is_known)
    return np.column_stack([support.logits, support.best, np.log(support.counts), *fits])
