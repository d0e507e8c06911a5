import collections
import itertools
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import MentionIndex, build_index, open_corpus
from pykeen_ate.mentions.corpus_linker import CorpusLinker
from pykeen_ate.mentions.shards import Shard
from pykeen_ate.text.table import TextRecord, TextTable

ENTITIES = TextTable(TextRecord(f"e{number}") for number in range(8))
SENTENCES = [" and ".join(f"e{e}" for e in row) for row in np.random.default_rng(0).integers(8, size=(60, 3))]
OPTIONS = {"shard_characters": 50, "max_per_pair": 5}

KILLED_RUN = """
import os, sys
from pykeen_ate.mentions import build_index, shards
from pykeen_ate.text.table import TextRecord, TextTable

save = shards.Shard.save
shards.Shard.save = lambda shard, path: os._exit(9) if path.stem == "000010" else save(shard, path)
entities = TextTable(TextRecord(f"e{number}") for number in range(8))
build_index(entities, *sys.argv[1:], workers=1, shard_characters=50, max_per_pair=5)
"""


@pytest.fixture
def corpus(write_jsonl):
    return write_jsonl(SENTENCES)


@pytest.fixture
def index(corpus, tmp_path):
    return build_index(ENTITIES, corpus, tmp_path / "index", workers=1, **OPTIONS)


def contents(index):
    return {path.relative_to(index.path): path.read_bytes() for path in index.path.rglob("*.*") if path.name != ".lock"}


def test_each_pair_keeps_its_first_sentences(index, read_index):
    expected, found = collections.defaultdict(list), collections.defaultdict(list)
    for line, sentence in enumerate(SENTENCES, start=1):
        for pair in itertools.combinations(set(sentence.split(" and ")), 2):
            expected[frozenset(pair)].append(f"corpus.jsonl:{line}")
    for *pair, evidence in read_index(index, ENTITIES):
        found[frozenset(pair)].append(evidence.source)
    assert found == {pair: sources[:5] for pair, sources in expected.items()} != expected
    assert (index.counts["pairs"], index.counts["rows"]) == (len(found), sum(map(len, found.values())))


def test_two_processes_give_the_same_files(index, corpus, tmp_path):
    assert contents(build_index(ENTITIES, corpus, tmp_path / "two", workers=2, **OPTIONS)) == contents(index)


def test_dask_gives_the_same_files_even_if_its_workers_are_lost(index, corpus, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    # By default the cluster gives up on a worker that takes 15 s to start again, as one does on a busy machine.
    with (
        pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "10m"}),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):
        first_workers, save = list(cluster.scheduler.workers), Shard.save

        def save_and_lose_the_workers(shard, path):
            save(shard, path)
            if path.stem == "000002":
                with distributed.Client(cluster, set_as_default=False) as client:
                    for process in client.run(os.getpid).values():
                        os.kill(process, signal.SIGTERM)  # its nanny starts another

        monkeypatch.setattr(Shard, "save", save_and_lose_the_workers)
        other = build_index(ENTITIES, corpus, tmp_path / "dask", scheduler=cluster.scheduler_address, **OPTIONS)
        assert set(first_workers).isdisjoint(cluster.scheduler.workers)
    assert contents(other) == contents(index)


def test_a_killed_run_resumes_from_its_finished_shards(index, corpus, tmp_path, monkeypatch):
    out = tmp_path / "killed"
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, corpus, out]).returncode == 9
    with pytest.raises(InputError, match="unfinished"):
        open_corpus(out, ENTITIES)
    calls, link = [], CorpusLinker.link
    monkeypatch.setattr(CorpusLinker, "link", lambda *arguments: calls.append(1) or link(*arguments))
    assert contents(build_index(ENTITIES, corpus, out, workers=1, **OPTIONS)) == contents(index)
    assert len(calls) == index.counts["shards"] - 10


def test_shards_of_a_file_that_was_mended_are_not_reused(index, write_jsonl, tmp_path):
    with pytest.raises(InputError, match="line 61"):
        build_index(ENTITIES, write_jsonl([*SENTENCES[::-1], {}]), tmp_path / "mended", workers=1, **OPTIONS)
    assert (
        build_index(ENTITIES, write_jsonl(SENTENCES), tmp_path / "mended", workers=1, **OPTIONS).digest == index.digest
    )


def test_entities_may_come_in_any_order(index, read_index):
    reverse = TextTable(list(ENTITIES)[::-1])
    assert read_index(pickle.loads(pickle.dumps(index)), reverse) == read_index(index, ENTITIES)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([*ENTITIES, TextRecord("new")], "lacks 1 of these entities, such as 'new'"),
        (list(ENTITIES)[1:], "has 1 more, such as 'e0'"),
        ([TextRecord(record.id, "other") for record in ENTITIES], "names, aliases or Wikipedia titles differ"),
    ],
)
def test_other_entities_are_noticed(index, records, message):
    with pytest.raises(InputError, match=message):
        open_corpus(index.path, TextTable(records))


def test_coverage(places, write_jsonl, tmp_path):
    index = build_index(places, write_jsonl(["Paris is in France."]), tmp_path / "index")
    assert index.coverage(places, np.array([[1, 0, 0], [0, 0, 2], [0, 1, 1]]))["coverage"].tolist() == [0.5, 1]


def test_an_index_is_replaced_only_on_request_and_by_a_whole_one(index, corpus, write_jsonl):
    before = index.digest
    assert build_index(ENTITIES, corpus, index.path, **OPTIONS).digest == before
    other = write_jsonl(["e1 or e2"], "other.jsonl")
    with pytest.raises(InputError, match="--overwrite"):
        build_index(ENTITIES, other, index.path)
    with pytest.raises(InputError, match="line 1"):
        build_index(ENTITIES, write_jsonl([{}], "bad.jsonl"), index.path, overwrite=True)
    assert MentionIndex(index.path).digest == before
    assert build_index(ENTITIES, other, index.path, overwrite=True).counts["rows"] == 1


def test_a_folder_with_other_files_is_never_written_to(corpus, tmp_path):
    with pytest.raises(InputError, match="is not a mention index"):
        build_index(ENTITIES, corpus, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="would become part of the corpus"):
        build_index(ENTITIES, tmp_path, tmp_path / "index")
    assert list(tmp_path.iterdir()) == [corpus]


def test_a_raw_corpus_is_cached_until_it_changes(corpus, write_jsonl):
    first = open_corpus(corpus, ENTITIES)
    assert open_corpus(corpus, TextTable(list(ENTITIES)[::-1])) == open_corpus(first.path, ENTITIES) == first
    assert open_corpus(write_jsonl(["e1 or e2"]), ENTITIES).counts["rows"] == 1


def test_importing_is_light():
    heavy = {"torch", "pykeen", "sklearn", "scipy", "pyarrow", "pandas", "distributed", "nltk", "mwparserfromhell"}
    script = "import sys, pykeen_ate.mentions; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
