"""Lower precision for training text networks, on hardware that multiplies bfloat16 natively."""

import torch

__all__ = ["has_fast_bfloat16", "training_precision"]


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether a device gains from bfloat16. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def training_precision(module: torch.nn.Module, device: torch.device) -> torch.autocast:
    """Give the context for a module's products. Evaluation stays in float32, so that ranks have no false ties."""
    enabled = module.training and has_fast_bfloat16(device)
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", dtype=torch.bfloat16, enabled=enabled)
