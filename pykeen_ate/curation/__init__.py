"""The questions that a run answers: predictions, proposals, evidence and reports."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built

from pykeen_ate.curation.answers.explanation import Explanation
from pykeen_ate.curation.common.tables import export_table
from pykeen_ate.curation.predictor import BasePredictor
from pykeen_ate.curation.reporting.assessment import Assessment

__all__ = ["Assessment", "BasePredictor", "Explanation", "export_table"]
