"""From what an older version stored to what this one reads. The user's folder is never changed."""

from collections.abc import Mapping
from typing import Any

import torch
from pykeen.models import Model
from torch import Tensor

from pykeen_ate.models import ATE, NLTransE
from pykeen_ate.runs.old_ate import migrate_ate_weights
from pykeen_ate.runs.old_fusion import migrate_fusion_settings, migrate_fusion_weights
from pykeen_ate.text_fusion import FusionModel

__all__ = ["held_out_in_format_1", "migrate_settings", "migrate_weights"]


def migrate_settings(name: str, settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Give a model's settings as this version takes them."""
    if version == 1 and settings.get("encoder") == "Transformer":  # ATE read E5 without its prefix
        return settings | {"encoder_kwargs": {"prefix": "", **settings["encoder_kwargs"]}}
    if version < 3 and name in ("TextFusion", "ZeroShotFusion"):
        return migrate_fusion_settings(settings, version)
    return settings


def held_out_in_format_1(training: Tensor) -> Tensor:
    """Give the triples that a model without validation triples held out for itself. Format 1 did not store them."""
    triples = training.unique(dim=0)
    order = torch.randperm(len(triples), generator=torch.Generator().manual_seed(0))
    return triples[order[: min(5000, max(1, round(0.05 * len(triples))))]]


def migrate_weights(model: Model, weights: Mapping[str, Tensor], version: int) -> dict[str, Tensor]:
    """Give the weights for a rebuilt model."""
    if version < 3 and isinstance(model, ATE):
        return migrate_ate_weights(model, weights)
    if isinstance(model, NLTransE) and "is_pretrained" not in weights:  # before format 3 it was a TransE, and held none
        return {f"base.{key}": weight for key, weight in weights.items()} | {"is_pretrained": torch.tensor(True)}
    if isinstance(model, FusionModel) and model.is_outdated:
        return migrate_fusion_weights(model, weights)
    return dict(weights)
