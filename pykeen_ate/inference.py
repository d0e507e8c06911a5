"""The import path under which the manual shows :func:`export_table`, and the other parts of asking a run."""

from pykeen_ate.api import load, save
from pykeen_ate.curation import Assessment, Explanation, export_table
from pykeen_ate.predictor import Predictor

__all__ = ["Assessment", "Explanation", "Predictor", "export_table", "load", "save"]
