"""ATE and AATE in runs of formats 1 and 2."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pykeen_ate.mentions.filters.base import SETTINGS_FILE
from pykeen_ate.models.ate import ATE
from pykeen_ate.runs.folder import read_json

__all__ = ["migrate_ate_settings", "migrate_ate_weights"]


def migrate_ate_settings(settings: Mapping[str, Any], resources: Path, *, is_labelled: bool) -> dict[str, Any]:
    """Add what was not stored. The reader was the paper's, labels chose the task, and ``"auto"`` a learned filter."""
    name = read_json(resources / "filter" / SETTINGS_FILE)["name"]
    relation_filter = "auto" if name == "LearnedFilter" else name
    task = "classification" if is_labelled else "ranking"
    return {**settings, "reader": "paper", "relation_filter": relation_filter, "task": task}


def _new_key(key: str) -> str:
    key = key.replace("interaction.base.inner.", "interaction.base.")
    return re.sub(r"^interaction\.(?=descriptions\.|mention_encoder\.|pooling\.)", "interaction.text_side.", key)


def migrate_ate_weights(model: ATE, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Write the single α into the table, where -1 stood for it. Format 1 had no table."""
    migrated = {_new_key(key): value for key, value in weights.items()}
    single = migrated["single_alpha"] = migrated.pop("interaction.alpha")
    uniform = model.interaction.uniform_alphas(float(single))
    table = migrated.get("interaction.alphas", uniform)
    return migrated | {"interaction.alphas": torch.where(table < 0, uniform, table)}
