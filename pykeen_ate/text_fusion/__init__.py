"""The PyKEEN models TextFusion and ZeroShotFusion. Importing this registers them.

PyKEEN must know these classes whichever model a user asks for. So they import :mod:`pykeen_ate.fusion`, which does
their work, only when one is built.
"""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built
from pykeen.models import model_resolver

from pykeen_ate.text_fusion.base import FusionModel
from pykeen_ate.text_fusion.model import TextFusion
from pykeen_ate.text_fusion.zero_shot import ZeroShotFusion

__all__ = ["FusionModel", "TextFusion", "ZeroShotFusion"]

model_resolver.register(TextFusion)
model_resolver.register(ZeroShotFusion)
