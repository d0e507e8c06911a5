import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from pykeen_ate.curation.reporting.assessment import inline_intervals
from pykeen_ate.evaluation import mean_interval, rank_intervals


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (1, 1), (3, 10), (500, 1000)])
def test_a_share_gets_the_exact_binomial_interval(hits, count):
    assert mean_interval(hits / count, count) == pytest.approx(binomtest(hits, count).proportion_ci())


def test_one_perfect_fact_proves_little_however_often_it_is_ranked():
    ranks = pd.DataFrame({"head": [0, 1, 0, 1], "tail": [1, 0, 1, 0], "rank": 1.0})
    assert rank_intervals(ranks).loc["mrr"].tolist() == pytest.approx([1, 0.025, 1])


@pytest.mark.parametrize("count", [1, 5, 100])
def test_the_interval_covers_the_true_mrr(count):
    generator = np.random.default_rng(0)
    reciprocals = 1 / generator.zipf(1.3, size=100_000)
    intervals = [mean_interval(generator.choice(reciprocals, count).mean(), count) for _ in range(300)]
    assert np.mean([low <= reciprocals.mean() <= high for low, high in intervals]) >= 0.95


def test_intervals_are_shown_beside_their_metrics():
    table = pd.DataFrame({"model": ["m"], "mrr": [0.45], "f1": [0.5], "mrr_low": [0.32], "mrr_high": [0.58]})
    assert inline_intervals(table).to_dict("records") == [{"model": "m", "mrr": "0.450 (0.32-0.58)", "f1": 0.5}]
