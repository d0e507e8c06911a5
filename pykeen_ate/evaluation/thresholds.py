"""From scores to verdicts and probabilities."""

import dataclasses
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pykeen_ate.errors import InputError

__all__ = ["Calibration", "fit_thresholds"]

MIN_EXAMPLES = 10


def fit_thresholds(
    scores: Tensor, relations: Tensor, labels: Tensor, num_relations: int, *, min_examples: int = MIN_EXAMPLES
) -> Tensor:
    """Choose each relation's most accurate threshold. A triple is called true if its score is at least that.

    :param scores: shape ``(n,)``
    :param relations: shape ``(n,)``
    :param labels: shape ``(n,)``; ``True`` for a fact
    :param min_examples: a relation with fewer examples, or with one label only, gets the best threshold for all
    :returns: shape ``(num_relations,)``, on the device of ``scores``
    """
    values, ids, truths = (x.detach().cpu().numpy() for x in (scores.float(), relations, labels.bool()))
    overall = _best_threshold(values, truths, near=float(np.median(values))) if len(values) else 0.0
    thresholds = np.full(num_relations, overall, dtype=np.float32)
    order = ids.argsort(kind="stable")
    for relation, rows in enumerate(np.split(order, ids[order].searchsorted(np.arange(1, num_relations)))):
        if len(rows) >= min_examples and 0 < truths[rows].sum() < len(rows):
            thresholds[relation] = _best_threshold(values[rows], truths[rows], near=overall)
    return torch.from_numpy(thresholds).to(scores.device)


def _best_threshold(scores: np.ndarray, labels: np.ndarray, near: float) -> float:
    """Try a cut in each gap between scores, and take the one closest to ``near`` among the most accurate."""
    values, groups = np.unique(scores, return_inverse=True)
    above = np.nextafter(values, np.float32(np.inf))
    # The midpoint of two neighbouring floats may round down to the lower one.
    cuts = np.concatenate([values[:1], np.maximum(values[:-1] / 2 + values[1:] / 2, above[:-1]), above[-1:]])
    gains = np.concatenate([[0], np.bincount(groups, weights=np.where(labels, -1, 1)).cumsum()])
    best = cuts[gains == gains.max()]
    return float(best[np.abs(best - near).argmin()])


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """A threshold for each relation, and Platt scaling of the distance from it.

    The sigmoid has no offset, so a triple is called true exactly when its probability is at least a half.
    """

    #: shape: ``(num_relations,)``
    thresholds: Tensor
    slope: float
    #: The share of true triples that the probabilities assume: that of the examples.
    true_share: float

    @classmethod
    def fit(cls, scores: Tensor, relations: Tensor, labels: Tensor, num_relations: int) -> Self:
        """Fit to validation examples, given as for :func:`fit_thresholds`."""
        from scipy.optimize import minimize_scalar

        if not len(scores):
            raise InputError("There are no validation triples to fit thresholds on.")
        scores, relations, labels = scores.detach().cpu().float(), relations.cpu(), labels.cpu().bool()
        thresholds = fit_thresholds(scores, relations, labels, num_relations)
        margins = (scores - thresholds[relations]).double().numpy()
        scale = float(np.abs(margins).mean()) or 1.0
        # Platt's soft targets keep the slope finite when the examples are separable.
        true, false = int(labels.sum()), int((~labels).sum())
        targets = np.where(labels.numpy(), (true + 1) / (true + 2), 1 / (false + 2))

        def loss(log_slope: float) -> float:
            logits = np.exp(log_slope) * margins / scale
            return float((np.logaddexp(0, logits) - targets * logits).mean())

        best = minimize_scalar(loss, bounds=(-8, 8), method="bounded")
        return cls(thresholds, float(np.exp(best.x)) / scale, true / len(labels))

    def predict(self, scores: Tensor, relations: Tensor) -> Tensor:
        """Say which triples are true. All shapes are ``(n,)``, and the result is on the CPU."""
        return scores.cpu() >= self.thresholds[relations.cpu()]

    def probabilities(self, scores: Tensor, relations: Tensor, *, true_share: float | None = None) -> Tensor:
        """Give the probability that each triple is true. All shapes are ``(n,)``, and the result is on the CPU.

        :param true_share: the share of true triples among those asked about, if it is not :attr:`true_share`
        """
        logits = self.slope * (scores.cpu() - self.thresholds[relations.cpu()]).double()
        if true_share is not None:
            if not 0 < true_share < 1:
                raise InputError(f"true_share must lie strictly between 0 and 1, but is {true_share}.")
            wanted, assumed = torch.tensor([true_share, self.true_share], dtype=torch.double).logit(eps=1e-12)
            logits = logits + wanted - assumed
        return logits.sigmoid()
