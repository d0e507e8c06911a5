"""TextFusion: a learned gate over structure, descriptions, mentions and graph counts."""

from pykeen_ate.models.fusion.model import TextFusion

__all__ = ["TextFusion"]
