"""A PyKEEN plugin that makes knowledge graph embeddings read text.

Names load when first used, so that importing this package, and ``pykeen-ate --help``, are instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pykeen_ate import plugin  # noqa: F401  # arranges for our names to be registered, and loads nothing yet

if TYPE_CHECKING:
    from pykeen_ate.api import *  # noqa: F403
    from pykeen_ate.datasets import *  # noqa: F403
    from pykeen_ate.errors import *  # noqa: F403
    from pykeen_ate.mentions import *  # noqa: F403
    from pykeen_ate.models import *  # noqa: F403
    from pykeen_ate.nn import *  # noqa: F403
    from pykeen_ate.plugin import *  # noqa: F403
    from pykeen_ate.predictor import *  # noqa: F403
    from pykeen_ate.text_fusion import *  # noqa: F403

_EXPORTS = {
    "api": ("load", "save", "train"),
    "datasets": ("InductiveTextDataset", "TextDataset", "TextPathDataset", "WordNetSample"),
    "errors": ("InputError",),
    "mentions": ("build_index",),
    "models": (
        *("AATE", "ATE", "NLTransE", "TextEnhanced", "WordAligned", "get_preset"),
        *("FastComplEx", "FastTransE", "FastTransH", "FastTransR"),
    ),
    "nn": (
        *("AATEInteraction", "ATEInteraction", "DescriptionRepresentation", "TextFusedRepresentation"),
        *("TextEnhancedRepresentation", "WordAlignedRepresentation", "WordAlignmentRegularizer"),
    ),
    "predictor": ("Predictor",),
    "plugin": ("register",),
    "text_fusion": ("TextFusion", "ZeroShotFusion"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
