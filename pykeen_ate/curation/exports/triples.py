"""New edges as plain triples, to put beside a graph's own."""

import io

import pandas as pd

from pykeen_ate.curation.common.proposals import MERGE, REMOVE, Edge
from pykeen_ate.curation.common.tables import export_table
from pykeen_ate.curation.decisions.draft import Change
from pykeen_ate.curation.exports.patch import InexpressibleError, Patch

__all__ = ["write_triples"]

_ONLY_EDGES = "plain triples can only add edges."


def write_triples(patch: Patch) -> str:
    """Give a header and a row for each edge. A removal is never written, since a reader would take it for a fact."""
    outcome = patch.restrict(_check)
    for term in outcome.new_terms:
        patch.remark(f"left out the text of the new term {term.label}: {_ONLY_EDGES}")
    rows = [(patch.id(head), relation, patch.id(tail)) for head, relation, tail in outcome.added]
    text = io.StringIO()
    export_table(pd.DataFrame(rows, columns=Edge._fields), text)
    return text.getvalue()


def _check(change: Change) -> None:
    if change.action in {REMOVE, MERGE}:
        raise InexpressibleError(_ONLY_EDGES)
