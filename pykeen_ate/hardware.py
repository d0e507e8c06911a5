"""What this machine computes quickly."""

import torch

__all__ = ["has_fast_bfloat16", "has_fast_int8"]


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether a device gains from bfloat16. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_fast_int8(device: torch.device) -> bool:
    """Say whether PyTorch multiplies 8-bit integers natively on a device."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()
