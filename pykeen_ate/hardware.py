"""What this machine computes quickly."""

import torch
from torch import Tensor
from torch.nn import functional as F

__all__ = ["has_fast_bfloat16", "has_fast_int8", "linear"]

#: oneDNN compiles a routine for each shape, so batches are filled up to a multiple of this. Smaller ones gain nothing.
_ROW_STEP = 32


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether a device gains from bfloat16. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_fast_int8(device: torch.device) -> bool:
    """Say whether PyTorch multiplies 8-bit integers natively on a device."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Do as :func:`torch.nn.functional.linear`, through oneDNN where it can, which is twice as fast on AMD."""
    is_plain = x.device.type == "cpu" and x.dtype == torch.float and x.ndim == 2 and not torch.is_grad_enabled()
    if not is_plain or len(x) < _ROW_STEP or not weight.numel() or not _has_wide_vectors():
        return F.linear(x, weight, bias)
    filled = F.pad(x, (0, 0, 0, -len(x) % _ROW_STEP)).to_mkldnn()
    return F.linear(filled, weight.contiguous(), bias).to_dense()[: len(x)]


def _has_wide_vectors() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
