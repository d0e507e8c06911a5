"""The models and their presets. Importing this registers them, and their parts, with PyKEEN."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built
from pykeen.models import model_resolver

from pykeen_ate.models.aligned import WordAligned
from pykeen_ate.models.ate import AATE, ATE
from pykeen_ate.models.enhanced import TextEnhanced
from pykeen_ate.models.fast import FastComplEx, FastTransE, FastTransH, FastTransR
from pykeen_ate.models.nltranse import NLTransE
from pykeen_ate.models.presets import get_preset

__all__ = [
    "AATE",
    "ATE",
    "FastComplEx",
    "FastTransE",
    "FastTransH",
    "FastTransR",
    "NLTransE",
    "TextEnhanced",
    "WordAligned",
    "get_preset",
]

for _model in (AATE, ATE, FastComplEx, FastTransE, FastTransH, FastTransR, NLTransE, TextEnhanced, WordAligned):
    model_resolver.register(_model)
