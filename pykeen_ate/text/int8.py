"""Linear layers that multiply 8-bit integers."""

import torch
from torch import Tensor, nn

from pykeen_ate.hardware import has_fast_int8

__all__ = ["to_int8"]

_LARGEST, _TINY = 127, 1e-8


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Give ``(n, dim)`` rows as integers, and each row's scale, shape ``(n, 1)``."""
    scales = rows.abs().amax(dim=1, keepdim=True).clamp_min_(_TINY).div_(_LARGEST)
    return (rows / scales).round_().to(torch.int8), scales


class _Int8Linear(nn.Module):
    """Scales each token on its own. The usual dynamic quantization scales a batch, on which a vector then depends."""

    weight: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, scales = _quantize(layer.weight.detach())
        self.register_buffer("weight", weight)
        self.register_buffer("scales", scales[:, 0])
        self.register_buffer("bias", torch.zeros_like(self.scales) if layer.bias is None else layer.bias.detach())

    def forward(self, x: Tensor) -> Tensor:
        rows, scales = _quantize(x.reshape(-1, x.shape[-1]))
        if has_fast_int8(x.device):
            sums = torch._int_mm(rows, self.weight.T).float()
        else:
            sums = rows.float() @ self.weight.T.float()
        return torch.addcmul(self.bias, sums.mul_(scales), self.scales).view(*x.shape[:-1], -1)


def to_int8(model: nn.Module) -> None:
    """Replace a float32 model's linear layers, in place."""
    for module in list(model.modules()):
        for name, layer in list(module.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(module, name, _Int8Linear(layer))
