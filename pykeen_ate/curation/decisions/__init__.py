"""A curator's decisions, from the table that holds them to the graph that results.

``sheet.py`` reads the table's cells, ``table.py`` checks its rows against each other, and ``outcome.py`` applies them
to a graph. ``file.py`` and ``journal.py`` keep the table on disk while people and the review page both edit it.
"""

from pykeen_ate.curation.decisions.file import DecisionFile, DecisionSource, DecisionSources, read_decisions
from pykeen_ate.curation.decisions.outcome import Outcome, apply_decisions
from pykeen_ate.curation.decisions.table import Decisions
from pykeen_ate.curation.decisions.term_graph import TermGraph

__all__ = [
    "DecisionFile",
    "DecisionSource",
    "DecisionSources",
    "Decisions",
    "Outcome",
    "TermGraph",
    "apply_decisions",
    "read_decisions",
]
