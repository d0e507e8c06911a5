"""TextFusion's machinery: sources of features, a shortlist of candidates, one reranker, and its calibration."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built

from pykeen_ate.fusion.advice.advisor import Advisor
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.sources import Source, View, source_resolver
from pykeen_ate.fusion.text import Text

__all__ = ["Advisor", "Candidates", "Pairs", "Queries", "Source", "Text", "View", "source_resolver"]
