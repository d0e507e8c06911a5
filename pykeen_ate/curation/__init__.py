"""The questions that a run answers: predictions, proposals, evidence and reports."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built

from pykeen_ate.curation.assessment import Assessment
from pykeen_ate.curation.explanation import Explanation
from pykeen_ate.curation.predictor import BasePredictor
from pykeen_ate.curation.tables import export_table

__all__ = ["Assessment", "BasePredictor", "Explanation", "export_table"]
