"""Migrates a stored fusion model whose reranker read other features than the sources give now.

Its text, its mentions and its learned sources stay as they are. Its reranker is fine-tuned again.
"""

import logging
from collections.abc import Mapping
from typing import Any

from pykeen.models import Model
from torch import Tensor

from pykeen_ate.text_fusion import FusionModel

__all__ = ["migrate_fusion_settings", "migrate_fusion_weights", "refit_if_outdated"]

logger = logging.getLogger(__name__)

#: For each format, the sources that now give what one of its sources did. Any other source has kept its name.
_SUCCESSORS = {
    1: {
        "descriptions": "descriptions,meaning,words,spelling,containment,regression,analogies",
        "mentions": "cues",
        "graph": "graph,paths,neighbours,regularities",
    },
    2: {"mentions": "cues", "graph": "graph,regularities"},
}
#: The starts of the keys of the weights that are kept, as they were stored and as they are named now.
_KEPT = {
    "base.": "base.",
    "towers.": "towers.",
    "descriptions.towers.": "towers.",
    "fusion.source_weights.": "fusion.source_weights.",
    "fusion.modules_of_sources.": "fusion.source_weights.",
}


def migrate_fusion_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Give the settings of a run in format 1 or 2 as this version takes them."""
    successors = _SUCCESSORS[version]
    return settings | {"sources": ",".join(successors.get(name, name) for name in settings["sources"].split(","))}


def migrate_fusion_weights(model: FusionModel, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give the state dict of a rebuilt model: the learned sources' stored weights, and the pretrained reranker."""
    weights = {key: value for key, value in model.state_dict().items() if not key.startswith(("base.", "towers."))}
    weights["is_fitted"] = weights["is_fitted"].new_tensor(True)
    for old, new in _KEPT.items():
        weights |= {new + key.removeprefix(old): value for key, value in stored.items() if key.startswith(old)}
    return weights


def refit_if_outdated(model: Model) -> bool:
    """Fine-tune a loaded model's reranker if it is out of date, and say whether it was."""
    if not (isinstance(model, FusionModel) and model.is_outdated):
        return False
    logger.warning(
        "This run is from before the present reranker, so that is fitted again from what the run holds. "
        "To keep the result, write a new run with `pykeen-ate update`."
    )
    model.fine_tune()
    model.is_outdated = False
    return True
