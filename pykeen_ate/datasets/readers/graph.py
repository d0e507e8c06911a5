"""What every reader returns."""

import dataclasses
from collections.abc import Collection, Mapping

import pandas as pd

from pykeen_ate.text.table import TextTable

__all__ = ["COLUMNS", "Graph"]

COLUMNS = ["head", "relation", "tail"]


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Triples and text as a user's files state them, before ids are given and missing splits are made."""

    #: Rows by split: ``"training"``, and ``"validation"`` and ``"testing"`` if the files have them.
    splits: Mapping[str, pd.DataFrame]
    entities: TextTable = dataclasses.field(default_factory=TextTable)
    relations: TextTable = dataclasses.field(default_factory=TextTable)
    #: Pairs of relations declared to be each other's inverse. A symmetric relation is paired with itself.
    inverses: Collection[tuple[str, str]] = ()
