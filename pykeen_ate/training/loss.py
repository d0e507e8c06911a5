"""The softmax loss over a sample of the entities."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from docdata import parse_docdata
from pykeen.losses import CrossEntropyLoss, prepare_negative_scores_for_softmax
from torch import Tensor
from torch.nn import functional as F

__all__ = ["SampledSoftmaxLoss"]


@parse_docdata
class SampledSoftmaxLoss(CrossEntropyLoss):
    """Cross entropy in which each sampled negative stands for ``entities / negatives`` candidates.

    It estimates the softmax over all entities at a cost that does not depend on their number.

    ---
    name: Sampled softmax
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {"scale": {"type": float, "low": 1.0, "high": 32.0, "log": True}}

    def __init__(self, scale: float = 1.0, reduction: Any = "mean") -> None:
        """Initialize the loss.

        :param scale: multiplies the scores. Distances between unit vectors need one well above 1.
        """
        super().__init__(reduction=reduction)
        self.scale = scale

    def process_slcwa_scores(
        self,
        positive_scores: Tensor,
        negative_scores: Tensor,
        label_smoothing: float | None = None,
        batch_filter: Tensor | None = None,
        num_entities: int | None = None,
        pos_weights: Tensor | None = None,
        neg_weights: Tensor | None = None,
    ) -> Tensor:
        self._raise_on_weights(pos_weights)
        self._raise_on_weights(neg_weights)
        negative_scores = prepare_negative_scores_for_softmax(batch_filter, negative_scores, no_inf_rows=False)
        # Lowering the positive is the same as raising every negative, and cheaper.
        correction = math.log(max(1.0, (num_entities or 1) / negative_scores.shape[-1])) / self.scale
        logits = torch.cat([positive_scores - correction, negative_scores], dim=-1)
        return F.cross_entropy(
            logits if self.scale == 1 else logits * self.scale,
            logits.new_zeros(len(logits), dtype=torch.long),
            label_smoothing=label_smoothing or 0.0,
            reduction=self.reduction,
        )

    def process_lcwa_scores(self, predictions: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return super().process_lcwa_scores(predictions * self.scale, *args, **kwargs)
