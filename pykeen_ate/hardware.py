"""What this machine computes quickly."""

import torch
from torch import Tensor
from torch.nn import functional as F

__all__ = ["has_fast_bfloat16", "has_fast_int8", "has_vnni", "linear"]


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether a device gains from bfloat16. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_fast_int8(device: torch.device) -> bool:
    """Say whether PyTorch multiplies 8-bit integers natively on a device."""
    return device.type == "cpu" and torch.cpu._is_avx2_supported() and torch.backends.mkldnn.is_available()


def has_vnni() -> bool:
    """Say whether the processor sums products of 8-bit integers in 32 bits."""
    return torch.cpu._is_vnni_supported()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Do as :func:`torch.nn.functional.linear`, on a single thread through NumPy, which is faster on AMD."""
    is_plain = x.device.type == "cpu" and x.dtype == weight.dtype and x.dtype in (torch.float, torch.double)
    # With several threads, the two libraries' idle threads spin and take the cores from each other.
    if not is_plain or torch.get_num_threads() > 1 or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    product = torch.from_numpy(x.detach().flatten(end_dim=-2).numpy() @ weight.detach().numpy().T)
    product = product.view(*x.shape[:-1], len(weight))
    return product if bias is None else product.add_(bias)
