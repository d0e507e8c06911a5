"""Where a model does well and where it fails: tables made from the ranks of :func:`rank_triples`."""

import numpy as np
import pandas as pd
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_RELATION

__all__ = ["hits_by_category", "relation_categories", "summarize_ranks", "worst_ranked"]

CATEGORIES = ("1-to-1", "1-to-N", "N-to-1", "N-to-N")
MANY = 1.5


def summarize_ranks(ranks: pd.DataFrame, by: str | None = None, *, raw: bool = False) -> pd.DataFrame:
    """Give the number of queries, MRR, mean rank and Hits@1, 3, 5 and 10, overall or for each value of a column."""
    values = ranks["raw_rank" if raw else "rank"]
    columns = {"mrr": 1 / values, "mean_rank": values, **{f"hits@{k}": values <= k for k in (1, 3, 5, 10)}}
    groups = pd.DataFrame(columns).groupby(np.full(len(ranks), "all") if by is None else ranks[by])
    return pd.concat([groups.size().rename("queries"), groups.mean()], axis=1)


def relation_categories(training: CoreTriplesFactory) -> pd.Series:
    """Give each relation id's category. A side is "N" if it has 1.5 answers or more on average (Bordes et al. 2013)."""
    groups = pd.DataFrame(training.mapped_triples.unique(dim=0).cpu().numpy()).groupby(1)
    many_heads, many_tails = (groups.size() / groups[other].nunique() >= MANY for other in (2, 0))
    categories = (2 * many_heads + many_tails).map(dict(enumerate(CATEGORIES)))
    return categories.reindex(pd.RangeIndex(training.real_num_relations, name="relation"), fill_value="untrained")


def hits_by_category(
    ranks: pd.DataFrame, training: CoreTriplesFactory, k: int = 10, *, raw: bool = False
) -> pd.DataFrame:
    """Give Hits@k with a row for each relation category, a column for each side, and the number of ``triples``."""
    categories = ranks["relation"].map(relation_categories(training)).rename("category")
    groups = (ranks["raw_rank" if raw else "rank"] <= k).groupby([categories, ranks["side"]])
    table = groups.mean().unstack().assign(triples=groups.size().unstack().max(axis=1))
    return table.rename_axis(columns=None)


def worst_ranked(ranks: pd.DataFrame, training: CoreTriplesFactory, k: int = 10) -> pd.DataFrame:
    """List the ``k`` worst head and tail ranks, with how often each part of the triple occurs in training."""
    worst = ranks[ranks["side"] != LABEL_RELATION].nlargest(k, "rank")[["head", "relation", "tail", "side", "rank"]]
    triples = training.mapped_triples.cpu().numpy()
    for column, ids in (("head", triples[:, ::2]), ("relation", triples[:, 1]), ("tail", triples[:, ::2])):
        worst[f"{column}_count"] = worst[column].map(pd.Series(ids.ravel()).value_counts()).fillna(0).astype(int)
    return worst.reset_index(drop=True)
