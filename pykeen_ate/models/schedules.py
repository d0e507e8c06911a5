"""The parts of a ``pipeline`` section that all presets share."""

import math
from collections.abc import Mapping
from typing import Any

from class_resolver import normalize_string

__all__ = ["Config", "annealing", "batch_size_for", "clip", "override", "training", "with_epochs"]

Config = dict[str, Any]


def clip(value: float, low: int, high: int) -> int:
    """Round to a whole number within bounds."""
    return max(low, min(high, round(value)))


def batch_size_for(examples: int, *, steps: int, largest: int) -> int:
    """Give the power of two that cuts an epoch into about so many steps."""
    return clip(2 ** round(math.log2(max(1, examples / steps))), 64, largest)


def override(config: Mapping[str, Any], options: Mapping[str, Any]) -> Config:
    """Lay the user's options over a preset's, at any depth, so that each changes only what it names.

    An option that names another component, such as ``optimizer``, also drops the old one's ``optimizer_kwargs``.
    """
    replaced = {f"{key}_kwargs" for key, value in options.items() if not _is_same_name(value, config.get(key))}
    merged = {key: value for key, value in config.items() if key not in replaced}
    for key, value in options.items():
        is_nested = key.endswith("_kwargs") and isinstance(value, Mapping)
        merged[key] = override(merged.get(key) or {}, value) if is_nested else value
    return merged


def _is_same_name(first: Any, second: Any) -> bool:
    return isinstance(first, str) and isinstance(second, str) and normalize_string(first) == normalize_string(second)


def training(epochs: int, batch_size: int, **loop_kwargs: Any) -> Config:
    """Choose our loop and our optimizer."""
    return {
        "optimizer": "AdagradAdam",
        "training_loop": "SharedNegatives",
        "training_loop_kwargs": {"automatic_memory_optimization": False, **loop_kwargs},
        "training_kwargs": {"num_epochs": epochs, "batch_size": batch_size, "use_tqdm_batch": epochs < 5},
    }


def annealing(epochs: int) -> Config:
    """Lower the rates to zero along half a cosine."""
    return {"lr_scheduler": "CosineDecay", "lr_scheduler_kwargs": {"T_max": max(1, epochs)}}


def with_epochs(config: Config, epochs: int | None) -> Config:
    """Give a ``pipeline`` section that trains for so many epochs, or for its own number if that is ``None``."""
    if epochs is None:
        return config
    training_kwargs = {**config["training_kwargs"], "num_epochs": epochs, "use_tqdm_batch": epochs < 5}
    return {**config, "training_kwargs": training_kwargs, **(annealing(epochs) if "lr_scheduler" in config else {})}
