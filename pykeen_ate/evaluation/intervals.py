"""How far a metric on a test split may lie from its value on the whole graph."""

import pandas as pd
from scipy.special import betaincinv

from pykeen_ate.arrays import pair_keys
from pykeen_ate.evaluation.breakdown import summarize_ranks

__all__ = ["count_independent", "mean_interval", "rank_intervals"]

CONFIDENCE = 0.95
RANK_METRICS = ("mrr", "hits@1", "hits@3", "hits@10")


def mean_interval(mean: float, count: int) -> tuple[float, float]:
    """Give the 95% interval of a mean of ``count`` independent values between 0 and 1: Clopper and Pearson's.

    It assumes the widest spread that such values can have. A bootstrap takes the spread from the sample, and so gives
    no width to one value, or to a few equal ones.
    """
    hits, tail = mean * count, (1 - CONFIDENCE) / 2
    low = betaincinv(hits, count - hits + 1, tail) if hits > 0 else 0.0
    high = betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1.0
    return float(low), float(high)


def count_independent(rows: pd.DataFrame) -> int:
    """Count the pairs of entities in a table's ``head`` and ``tail``. A triple's two ranks, and its twins, are one."""
    return len(pd.unique(pair_keys(rows["head"].to_numpy(), rows["tail"].to_numpy())))


def rank_intervals(ranks: pd.DataFrame) -> pd.DataFrame:
    """Give MRR and Hits@1, 3 and 10 as rows: the ``value``, and the ``low`` and ``high`` end of its 95% interval.

    Each pair of entities in the test split counts as one trial, whatever its number of triples and sides.

    :param ranks: as :func:`rank_triples` gives them
    """
    values, count = summarize_ranks(ranks).iloc[0], count_independent(ranks)
    rows = {metric: (values[metric], *mean_interval(values[metric], count)) for metric in RANK_METRICS}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "low", "high"])
