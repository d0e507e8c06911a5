"""Saved runs, and the questions that they answer: predictions, suggestions, evidence and reports."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built

from pykeen_ate.inference.assessment import Assessment
from pykeen_ate.inference.explanation import Explanation
from pykeen_ate.inference.export import export_table
from pykeen_ate.inference.predictor import Predictor
from pykeen_ate.inference.saving import load, save

__all__ = ["Assessment", "Explanation", "Predictor", "export_table", "load", "save"]
