"""From what an older version stored to what this one reads. The user's folder is never changed."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from pykeen.models import Model
from torch import Tensor

from pykeen_ate.models.ate import ATE
from pykeen_ate.models.fusion import FusionModel

__all__ = ["has_outdated_gates", "held_out_in_format_1", "migrate_settings", "migrate_weights"]

logger = logging.getLogger(__name__)

#: The sources that now give what each of format 1's four sources did, and more of its kind.
_SOURCES_OF_FORMAT_1 = {
    "structure": "structure",
    "descriptions": "descriptions,meaning,words,spelling,containment,regression",
    "mentions": "mentions,cues",
    "graph": "graph,paths,neighbours",
}
#: The entries of the state dict that fitting the gates makes anew. The first two are format 1's.
_GATES = (
    "ranker.",
    "classifier.",
    "fusion.prior",
    "fusion.apprentice.",
    "fusion.open_",
    "fusion.ranker.",
    "fusion.classifier.",
    "is_calibrated",
    "is_adapted",
)


def migrate_settings(name: str, settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Give a model's settings as this version takes them."""
    if version == 1 and settings.get("encoder") == "Transformer":  # ATE read E5 without its prefix
        return settings | {"encoder_kwargs": {"prefix": "", **settings["encoder_kwargs"]}}
    if version > 1 or name != "TextFusion":
        return settings
    old = settings["sources"].split(",")
    sources = [_SOURCES_OF_FORMAT_1[source] for source in old]
    return settings | {"sources": ",".join(sources + ["analogies"] * (len(old) == len(_SOURCES_OF_FORMAT_1)))}


def held_out_in_format_1(training: Tensor) -> Tensor:
    """Give the triples that a model without validation triples held out for itself. Format 1 did not store them."""
    triples = training.unique(dim=0)
    order = torch.randperm(len(triples), generator=torch.Generator().manual_seed(0))
    return triples[order[: min(5000, max(1, round(0.05 * len(triples))))]]


def has_outdated_gates(model: Model) -> bool:
    """Say whether a rebuilt model's stored gates read other columns than its sources give now."""
    return isinstance(model, FusionModel) and model.has_outdated_gates


def migrate_weights(model: Model, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give the weights for a rebuilt model. Outdated gates are left out, so that the model fits them again."""
    if isinstance(model, ATE):  # format 1 has a single α, which a new table of them refers to
        return {"interaction.alphas": model.interaction.alphas} | dict(weights)
    if not has_outdated_gates(model):
        return dict(weights)
    logger.warning(
        "This run's gates were fitted on older evidence, so they are fitted again from what the run holds. "
        "To keep the result, write a new run with `pykeen-ate update`."
    )
    fresh = {key: x for key, x in model.state_dict().items() if key.startswith(_GATES) or key.endswith("has_vector")}
    return fresh | {key: value for key, value in weights.items() if not key.startswith(_GATES)}
