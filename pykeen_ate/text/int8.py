"""Linear layers that multiply 8-bit integers."""

from functools import cached_property

import torch
from torch import Tensor, nn

from pykeen_ate.hardware import has_fast_int8, has_vnni

__all__ = ["to_int8"]

_LARGEST, _TINY = 127, 1e-8
#: The unsigned byte that stands for an input of zero.
_ZERO = 128


def _scales(rows: Tensor, largest: int) -> Tensor:
    """Give the step that brings each of ``(n, dim)`` rows within ``±largest``, shape ``(n, 1)``."""
    peaks = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))  # `abs` would copy the rows
    return peaks.clamp_min_(_TINY).div_(largest)


class _Int8Linear(nn.Module):
    """Scales each token on its own. The usual dynamic quantization scales a batch, on which a vector then depends."""

    weight: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        # Without VNNI, two products are summed in 16 bits, which full weights would overflow.
        scales = _scales(weight, _LARGEST if has_vnni() else _LARGEST // 2)
        self.register_buffer("weight", (weight / scales).round_().to(torch.int8))
        self.register_buffer("scales", scales[:, 0])
        self.register_buffer("bias", torch.zeros_like(self.scales) if layer.bias is None else layer.bias.detach())

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        """The weights in oneDNN's layout, their scales, and their zero points."""
        zeros = torch.zeros(len(self.scales), dtype=torch.long)
        return torch.ops.onednn.qlinear_prepack(self.weight, None), self.scales, zeros

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        scales = _scales(rows, _LARGEST)
        shifted = torch.addcdiv(rows.new_full(rows.shape[1:], _ZERO + 0.5), rows, scales)  # a scalar would be slower
        if has_fast_int8(x.device):
            integers = torch.from_numpy(shifted.detach().numpy().astype("uint8"))  # PyTorch takes four times as long
            plain_output: tuple[object, ...] = None, 1.0, 0, torch.float, "none", [], ""  # no bias or activation
            products = torch.ops.onednn.qlinear_pointwise(integers, 1.0, _ZERO, *self._packed, *plain_output)
        else:
            products = ((shifted.floor() - _ZERO) @ self.weight.T.float()).mul_(self.scales)
        return torch.addcmul(self.bias, products, scales, out=products).view(*x.shape[:-1], -1)


def to_int8(model: nn.Module) -> None:
    """Replace a float32 model's linear layers, in place."""
    for module in list(model.modules()):
        for name, layer in list(module.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(module, name, _Int8Linear(layer))
