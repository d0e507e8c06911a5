"""Examples for a filter from the training triples alone, and the thresholds that they suggest."""

import dataclasses

import numpy as np

from pykeen_ate.arrays import first_of_groups, pack, rank_in_groups
from pykeen_ate.mentions.store import Mentions

__all__ = ["ExampleSampler", "Examples", "best_f1_threshold"]

_MAX_POSITIVE_PAIRS = 15_000
_MAX_ROWS_PER_PAIR = 8
_NEGATIVES_PER_POSITIVE = 15
_NEGATIVES = (2_000, 50_000)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Rows in one direction each. A row is positive if that direction is a training triple of the relation."""

    rows: np.ndarray
    swapped: np.ndarray
    is_positive: np.ndarray
    #: How many rows of its kind each one was sampled from.
    weight: np.ndarray


class ExampleSampler:
    """Samples a relation's examples among some rows.

    Most negatives are the other pairs of the positives' heads and tails, which a model has to tell from them. The rest
    are any other pairs.
    """

    def __init__(self, mentions: Mentions, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.rng = rng
        self.rows = np.concatenate([rows, rows])
        self.heads = np.concatenate([mentions.first[rows], mentions.second[rows]])
        self.tails = np.concatenate([mentions.second[rows], mentions.first[rows]])

    def sample(self, triples: np.ndarray) -> Examples:
        """Give the examples for these triples of one relation."""
        has_head = np.isin(self.heads, triples[:, 0], kind="table")
        has_tail = np.isin(self.tails, triples[:, 2], kind="table")
        both = np.flatnonzero(has_head & has_tail)
        positives = both[np.isin(pack(self.heads[both], self.tails[both]), pack(triples[:, 0], triples[:, 2]))]
        is_near = has_head | has_tail
        far = np.flatnonzero(~is_near)
        is_near[positives] = False
        near = np.flatnonzero(is_near)

        chosen = self._choose_positives(positives)
        size = int(np.clip(_NEGATIVES_PER_POSITIVE * len(chosen), *_NEGATIVES))
        chosen_near = self._choose(near, size * 2 // 3)
        chosen_far = self._choose(far, size - len(chosen_near))
        samples = [(chosen, positives), (chosen_near, near), (chosen_far, far)]
        picks = np.concatenate([sample for sample, _ in samples])
        return Examples(
            rows=self.rows[picks],
            swapped=picks >= len(self.rows) // 2,
            is_positive=np.arange(len(picks)) < len(chosen),
            weight=np.concatenate([np.full(len(part), len(whole) / max(len(part), 1)) for part, whole in samples]),
        )

    def _choose(self, candidates: np.ndarray, size: int) -> np.ndarray:
        return candidates if len(candidates) <= size else self.rng.choice(candidates, size, replace=False)

    def _choose_positives(self, positives: np.ndarray) -> np.ndarray:
        positives = self.rng.permutation(positives)
        pairs = pack(self.heads[positives], self.tails[positives])
        order = np.argsort(pairs, kind="stable")
        positives, pairs = positives[order], pairs[order]
        chosen = self._choose(pairs[first_of_groups(pairs)], _MAX_POSITIVE_PAIRS)
        return positives[np.isin(pairs, chosen) & (rank_in_groups(pairs) < _MAX_ROWS_PER_PAIR)]


def best_f1_threshold(scores: np.ndarray, is_positive: np.ndarray, weight: np.ndarray) -> float:
    """Give the threshold of the best F1, halfway between the last score that it keeps and the next."""
    order = np.argsort(-scores, kind="stable")
    scores, found, kept = scores[order], np.cumsum((weight * is_positive)[order]), np.cumsum(weight[order])
    ends = np.flatnonzero(np.append(first_of_groups(scores)[1:], True))
    last = ends[np.argmax(found[ends] / (kept[ends] + found[-1]))]
    return float(scores[last : last + 2].mean())
