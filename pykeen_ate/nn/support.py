"""What documents say about each fact over all their sentences, and its probability given the graph."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from pykeen_ate.arrays import first_of_groups, look_up, pack, pair_keys
from pykeen_ate.mentions.store import Mentions

__all__ = ["FactScorer", "Plausibility", "Support"]

#: Scores triples of shape ``(n, 3)``, to shape ``(n,)``. Higher is likelier, on any scale.
Plausibility = Callable[[np.ndarray], np.ndarray]

#: A sentence with a lower logit is no support at all.
MIN_LOGIT = -5.0
#: The scorer needs so many true facts and so many false ones, and is fitted on at most so many in all.
_MIN_EXAMPLES, _MAX_EXAMPLES = 30, 100_000
_SCORER_FILE = "scorer.json"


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
        return pd.MultiIndex.from_arrays(self.triples.T).isin(pd.MultiIndex.from_arrays(triples.T))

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

    The graph speaks through a model's score, and through counts: how many other facts link the two entities, and how
    often each takes the relation. Unfitted, it gives the probability of the pooled logit.
    """

    #: Those of the pooled logit, the best one, the sentences' number, the three counts and the model's score.
    weights: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    bias: float = 0.0

    @classmethod
    def fit(
        cls,
        support: Support,
        known: np.ndarray,
        unseen: np.ndarray | None = None,
        plausibility: Plausibility | None = None,
    ) -> Self:
        """Learn to tell the graph's facts from the others that some documents support.

        :param support: from :meth:`~pykeen_ate.nn.extraction.RelationExtractor.fit`, so held out from the reader
        :param known: shape ``(n, 3)``; all of the graph's facts
        :param unseen: those of them that the model was not trained on. It remembers the others, so only these show
            what its score is worth. If too few of them have support, the score is not used.
        :param plausibility: the model's score, which must not rest on these same sentences
        """
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        is_known = support.is_among(known)
        is_unseen = support.is_among(known[:0] if unseen is None else unseen)
        weights = np.ones(len(is_known))
        if plausibility is None or is_unseen.sum() < _MIN_EXAMPLES:
            plausibility = None
        else:
            weights[is_known] = is_unseen[is_known] * is_known.sum() / is_unseen.sum()
        if min(is_known.sum(), (~is_known).sum()) < _MIN_EXAMPLES:
            return cls()
        kept = np.flatnonzero(weights)
        kept = kept[:: 1 + len(kept) // _MAX_EXAMPLES]
        features = _features(support.select(kept), known, plausibility)
        scaler = StandardScaler().fit(features)
        model = LogisticRegression().fit(scaler.transform(features), is_known[kept], weights[kept])
        slopes = model.coef_[0] / scaler.scale_
        return cls(tuple(slopes.tolist()), float(model.intercept_[0] - slopes @ scaler.mean_))

    def probabilities(
        self, support: Support, known: np.ndarray, plausibility: Plausibility | None = None
    ) -> np.ndarray:
        """Give each supported fact's probability, with the graph and the model's score as in :meth:`fit`."""
        features = _features(support, known, plausibility if self.weights[-1] else None)
        return expit(features @ self.weights + self.bias)

    def save(self, folder: Path) -> None:
        """Write into an existing folder."""
        (folder / _SCORER_FILE).write_text(json.dumps(dataclasses.asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what :meth:`save` wrote."""
        content = json.loads((folder / _SCORER_FILE).read_text(encoding="utf-8"))
        return cls(tuple(content["weights"]), content["bias"])


def _features(support: Support, known: np.ndarray, plausibility: Plausibility | None) -> np.ndarray:
    """Describe each fact as if the graph lacked it, shape ``(facts, features)``."""

    def keys(triples: np.ndarray) -> list[np.ndarray]:
        heads, relations, tails = triples.T
        return [pair_keys(heads, tails), pack(heads, relations), pack(tails, relations)]

    is_known = support.is_among(known)
    counts = [
        look_up(own, *np.unique(graph, return_counts=True), default=0) - is_known
        for own, graph in zip(keys(support.triples), keys(np.unique(known, axis=0)), strict=True)
    ]
    scores = plausibility(support.triples) if plausibility and len(is_known) else np.zeros(len(is_known))
    return np.column_stack([support.logits, support.best, np.log(support.counts), *np.log1p(counts), scores])
