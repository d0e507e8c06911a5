import json
import logging
import random
import shutil
import sqlite3
import threading

import numpy as np
import pytest
import torch

from pykeen_ate.datasets import WordNetSample
from pykeen_ate.errors import InputError
from pykeen_ate.text.resolve import load_vectorizer, make_vectorizer
from pykeen_ate.text.sentence_encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, SentenceEncoder
from tests.toy import words


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYKEEN_ATE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def random_texts(count):
    generator = random.Random(0)
    return [" ".join(generator.choices(words(), k=generator.randint(1, 9))) for _ in range(count)]


def assert_independent(encoder, texts, cache):
    together = encoder.encode(texts)[0]
    for rows in ([0], [5, 3], range(len(texts))[::-3]):
        shutil.rmtree(cache)
        np.testing.assert_array_equal(encoder.encode([texts[row] for row in rows])[0], together[rows])
    np.testing.assert_array_equal(encoder.encode(texts)[0], together)
    return together


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_a_vector_depends_on_neither_its_batch_nor_the_cache(tiny_transformer, cache, precision):
    assert_independent(SentenceEncoder(tiny_transformer, precision=precision), random_texts(300), cache)


@pytest.mark.example
def test_the_default_encoder_is_exact_and_loses_little_at_a_lower_precision(cache):
    texts = [record.passage for record in WordNetSample().entities][:24]
    exact = assert_independent(SentenceEncoder(precision="float32"), texts, cache)
    for precision, least in (("bfloat16", 0.9995), ("int8", 0.99)):
        rounded = assert_independent(SentenceEncoder(precision=precision), texts, cache)
        assert torch.cosine_similarity(torch.tensor(exact), torch.tensor(rounded)).min() > least


def test_int8_is_near_float32_and_the_same_where_it_is_emulated(tiny_transformer, cache, monkeypatch):
    texts, vectors = random_texts(20), []
    for is_native in (True, False):
        monkeypatch.setattr("pykeen_ate.text.int8.has_fast_int8", lambda device, answer=is_native: answer)
        vectors.append(SentenceEncoder(tiny_transformer, precision="int8").encode(texts)[0])
        shutil.rmtree(cache)
    np.testing.assert_array_equal(*vectors)
    assert 0 < np.abs(vectors[0] - SentenceEncoder(tiny_transformer).encode(texts)[0]).max() < 0.05


def test_a_dask_cluster_gives_the_same_vectors_and_a_saved_encoder_needs_none(tiny_transformer, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    texts, workers, compute = random_texts(90), set(), SentenceEncoder._compute
    expected = SentenceEncoder(tiny_transformer).encode(texts)[0]
    with monkeypatch.context() as patch:
        patch.setattr("pykeen_ate.text.sentence_encoder._TEXTS_PER_SHARD", 16)
        patch.setattr(SentenceEncoder, "_compute", lambda *x: workers.add(distributed.get_worker().name) or compute(*x))
        options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
        with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
            encoder = make_vectorizer(tiny_transformer, [], encoder_kwargs={"scheduler": cluster.scheduler_address})
            np.testing.assert_array_equal(encoder.encode(texts)[0], expected)
    assert workers
    encoder.save(tmp_path)
    assert load_vectorizer(tmp_path).encode([f"{text} too" for text in texts])[0].any()


def test_a_worker_that_is_lost_in_a_shard_costs_only_that_shard(tiny_transformer, monkeypatch):
    distributed = pytest.importorskip("distributed")
    texts, compute = random_texts(90), SentenceEncoder._compute
    expected, started, is_lost = SentenceEncoder(tiny_transformer).encode(texts)[0], [], threading.Event()

    def lose_the_third(encoder, shard):
        started.append(shard[0])
        if len(started) == 3:
            worker = distributed.get_worker()
            cluster.sync(cluster.scheduler.remove_worker, worker.address, stimulus_id="lost")
            is_lost.set()
        return compute(encoder, shard)

    monkeypatch.setattr("pykeen_ate.text.sentence_encoder._TEXTS_PER_SHARD", 16)
    monkeypatch.setattr(SentenceEncoder, "_compute", lose_the_third)
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        vectors = SentenceEncoder(tiny_transformer, scheduler=cluster.scheduler_address).encode(texts)[0]
        assert is_lost.is_set()
        assert len(cluster.scheduler.workers) == 1
    np.testing.assert_array_equal(vectors, expected)
    assert started.count(started[2]) == 2
    assert len(started) < 2 * len(set(started))


def test_a_batch_has_a_shape_that_its_length_decides(tiny_transformer):
    encoder, shapes = SentenceEncoder(tiny_transformer), set()

    def record(module, inputs):
        assert inputs[0]["attention_mask"].all()
        shapes.add(tuple(inputs[0]["input_ids"].shape))

    encoder._load()[0].register_forward_pre_hook(record)
    encoder.encode(random_texts(3))
    encoder.encode(random_texts(900))
    assert sorted(length for _, length in shapes) == list(range(3, 12))


@pytest.mark.parametrize(
    ("native", "english", "multilingual"),
    [("", "float32", "float32"), ("int8", "int8", "float32"), ("int8 bfloat16", "int8", "bfloat16")],
)
def test_the_default_precision_is_native_and_known_to_be_harmless(
    tiny_transformer, monkeypatch, native, english, multilingual
):
    for kind in ("bfloat16", "int8"):
        monkeypatch.setattr(f"pykeen_ate.text.sentence_encoder.has_fast_{kind}", lambda _, x=kind: x in native)
    assert SentenceEncoder(DEFAULT_ENCODER, revision="abc").precision == english
    assert SentenceEncoder(MULTILINGUAL_ENCODER, revision="abc").precision == multilingual
    assert SentenceEncoder(tiny_transformer).precision == "float32"


def test_precisions_do_not_mix_and_a_saved_encoder_keeps_its_own(tiny_transformer, tmp_path, cache):
    texts = random_texts(5)
    exact = SentenceEncoder(tiny_transformer).encode(texts)[0]
    encoder = SentenceEncoder(tiny_transformer, precision="bfloat16")
    rounded = encoder.encode(texts)[0]
    assert 0 < np.abs(exact - rounded).max() < 0.05
    encoder.save(tmp_path)
    shutil.rmtree(cache)
    np.testing.assert_array_equal(load_vectorizer(tmp_path).encode(texts)[0], rounded)


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, "intfloat/e5-small-v2"])
def test_an_encoder_of_format_1_goes_on_in_float32_without_a_prefix(tmp_path, monkeypatch, name):
    monkeypatch.setattr("pykeen_ate.text.sentence_encoder.has_fast_bfloat16", lambda device: True)
    settings = {"name": name, "revision": "abc", "max_tokens": 128}
    (tmp_path / "encoder.json").write_text(json.dumps(settings))
    assert load_vectorizer(tmp_path).settings == settings | {"precision": "float32", "prefix": ""}
    (tmp_path / "encoder.json").write_text(json.dumps(settings | {"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        load_vectorizer(tmp_path)


def test_loading_prints_nothing(tiny_transformer, capfd):
    SentenceEncoder(tiny_transformer).encode(["a kind of"])
    assert capfd.readouterr() == ("", "")


def change_a_vector(path):
    with sqlite3.connect(path) as database:
        database.execute("UPDATE vectors SET vector = zeroblob(length(vector)) WHERE rowid = 2")
        database.execute("UPDATE vectors SET vector = CAST(vector AS TEXT) WHERE rowid = 3")
    database.close()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 99),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff")),
        lambda path: path.write_bytes(b""),
        change_a_vector,
    ],
)
def test_a_damaged_cache_is_rebuilt(tiny_transformer, cache, damage, caplog):
    encoder, texts = SentenceEncoder(tiny_transformer), random_texts(200)
    expected = encoder.encode(texts)[0]
    damage(*cache.rglob("*.sqlite"))
    np.testing.assert_array_equal(encoder.encode(texts)[0], expected)
    caplog.clear()
    with caplog.at_level(logging.INFO):
        again = SentenceEncoder(tiny_transformer)
        again.encode(texts)
    assert again._model is None
    assert not caplog.text


def test_encoder_kwargs_reach_the_encoder_and_a_misspelt_one_is_refused(tiny_transformer):
    encoder = make_vectorizer(tiny_transformer, [], encoder_kwargs={"max_tokens": 4}, min_count=1)
    vectors = encoder.encode(["a kind of", "a kind"])[0]
    np.testing.assert_array_equal(vectors[0], vectors[1])
    assert make_vectorizer("skipgram", ["a b"], encoder_kwargs={"dim": 8}, dim=4, min_count=1).dim == 8
    with pytest.raises(InputError, match=r"'max_length'.*max_tokens"):
        make_vectorizer(tiny_transformer, [], encoder_kwargs={"max_length": 4})


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_an_encoder_uses_its_own_pooling_and_is_cached_by_text(tiny_transformer, tmp_path, pooling, monkeypatch):
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModel, AutoTokenizer

    model = SentenceTransformer(tiny_transformer)
    model[1] = type(model[1])(16, pooling_mode=pooling)
    model.save(str(tmp_path / "model"), create_model_card=False)
    with torch.no_grad():
        inputs = AutoTokenizer.from_pretrained(tiny_transformer)("a kind of", return_tensors="pt")
        states = AutoModel.from_pretrained(tiny_transformer)(**inputs).last_hidden_state[0]

    encoder = SentenceEncoder(str(tmp_path / "model"))
    vectors, known = encoder.encode(["that lives near the bababak", "a kind of", "?!"])
    np.testing.assert_allclose(vectors[1], states.mean(dim=0) if pooling == "mean" else states[0], atol=1e-5)
    assert known.tolist() == [True, True, False]

    encoder.save(tmp_path)
    (tmp_path / "model" / "config.json").write_text(json.dumps({}))
    np.testing.assert_array_equal(load_vectorizer(tmp_path).encode(["a kind of"])[0], vectors[1:2])
    with pytest.raises(InputError, match="has changed"):
        load_vectorizer(tmp_path).encode(["another text"])
