"""Several threads give what one gives, and leave the process as they found it."""

import threading

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import pykeen_ate
from pykeen_ate.fusion import neighbours
from pykeen_ate.fusion.advice import advisor, survey
from pykeen_ate.fusion.features import FeatureExtractor
from pykeen_ate.fusion.training import examples
from pykeen_ate.threads import count_workers, in_threads, one_thread
from tests.toy import all_scores, toy_dataset


@pytest.fixture
def two_threads():
    with threadpool_limits(2, user_api="blas"):
        torch.set_num_threads(2)
        yield
        torch.set_num_threads(1)


def settings():
    """PyTorch's threads here and in a new thread, and those of NumPy."""
    elsewhere = []
    thread = threading.Thread(target=lambda: elsewhere.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    blas = [x["num_threads"] for x in threadpool_info() if x["internal_api"] == "openblas"]
    return torch.get_num_threads(), elsewhere, blas


def test_workers_run_together_on_a_thread_each_and_results_come_in_order(two_threads):
    before, both = settings(), threading.Barrier(2, timeout=30)

    def work(number):
        both.wait()
        return number, torch.get_num_threads(), torch.is_grad_enabled()

    assert [*in_threads(work, range(20), count_workers())] == [(number, 1, False) for number in range(20)]
    assert settings() == before


def test_an_error_reaches_the_caller_and_ends_the_work(two_threads):
    before, started = settings(), []
    with pytest.raises(ZeroDivisionError):
        [*in_threads(lambda number: started.append(number) or 1 / (number - 3), range(1000), 2)]
    assert len(started) < 10
    with pytest.raises(ZeroDivisionError), one_thread():
        1 / (torch.get_num_threads() - 1)
    assert settings() == before


def test_training_and_advice_do_not_depend_on_how_many_batches_run_at_once(monkeypatch, tmp_path):
    for module in (advisor, examples, survey):
        monkeypatch.setattr(module, "QUERIES_PER_BATCH", 16)
    monkeypatch.setattr(neighbours, "_ROWS_PER_CHUNK", 16)
    results, threads, describe = [], set(), FeatureExtractor.describe
    monkeypatch.setattr(
        FeatureExtractor, "describe", lambda *args: threads.add(threading.get_ident()) or describe(*args)
    )
    for workers in (1, 3):
        for module in ("features", "neighbours"):
            monkeypatch.setattr(f"pykeen_ate.fusion.{module}.count_workers", lambda count=workers: count)
        result = pykeen_ate.train(toy_dataset(), epochs=1, model_kwargs={"encoder": "skipgram"})
        pykeen_ate.save(result, tmp_path / str(workers))
        predictor = pykeen_ate.load(tmp_path / str(workers))
        results.append((all_scores(result.model), predictor.suggest(20), predictor.audit(20)))
        assert (len(threads) > 1) == (workers > 1)
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-3)
    for one, other in zip(results[0][1:], results[1][1:], strict=True):
        pd.testing.assert_frame_equal(one, other, atol=1e-3)
