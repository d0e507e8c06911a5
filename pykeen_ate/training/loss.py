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

#: A logit that counts for nothing. Unlike minus infinity, a whole row of it has a softmax.
_IGNORED = -1e30


class _LogSumExp(torch.autograd.Function):
    """``log Σ weight · exp(scale · score)`` over each row, in two passes forward and one backward."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, scale: float, log_weights: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        logits = torch.add(log_weights.to(scores.dtype), scores, alpha=scale)
        logits[rows, columns] = _IGNORED
        shares = logits.softmax(dim=1)
        ctx.save_for_backward(shares)
        ctx.scale = scale
        return logits.amax(dim=1, keepdim=True).float() - shares.amax(dim=1, keepdim=True).float().log()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (shares,) = ctx.saved_tensors
        return shares * (ctx.scale * gradient).to(shares.dtype), None, None, None, None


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

    def process_shared_scores(
        self, own: Tensor, shared: Tensor, log_weights: Tensor, ignored: tuple[Tensor, Tensor]
    ) -> Tensor:
        """Do as :meth:`process_slcwa_scores`, faster, for negatives that a batch shares.

        :param own: shape ``(batch, n)``: the true triple's score, and then those of negatives that count once
        :param shared: shape ``(batch, negatives)``, in any precision
        :param log_weights: shape ``(negatives,)``; the logarithm of how many candidates each stands for
        :param ignored: the rows and columns of ``shared`` that are no negatives
        """
        logits = torch.cat([own * self.scale, _LogSumExp.apply(shared, self.scale, log_weights, *ignored)], dim=1)
        return F.cross_entropy(logits, logits.new_zeros(len(logits), dtype=torch.long), reduction=self.reduction)

    def process_lcwa_scores(self, predictions: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return super().process_lcwa_scores(predictions * self.scale, *args, **kwargs)
