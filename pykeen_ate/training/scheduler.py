"""A learning rate that falls to zero by the last epoch, however many there are."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR

__all__ = ["CosineDecayLR"]


class CosineDecayLR(CosineAnnealingLR):
    """Lowers the rate along half a cosine. Unlike ``CosineAnnealingLR``, it never raises the rate again.

    :param T_max: the epoch at which the rate reaches ``eta_min``. The ``SharedNegatives`` loop sets it to its
        ``num_epochs``.
    """

    def __init__(self, optimizer: Optimizer, T_max: int = 1, eta_min: float = 0.0) -> None:  # noqa: N803
        super().__init__(optimizer, T_max=T_max, eta_min=eta_min)

    def get_lr(self) -> list:
        """Give the current rate of each parameter group."""
        return self._get_closed_form_lr()

    def _get_closed_form_lr(self) -> list:
        progress = min(1.0, self.last_epoch / self.T_max)
        return [self.eta_min + (rate - self.eta_min) * (1 + math.cos(math.pi * progress)) / 2 for rate in self.base_lrs]
