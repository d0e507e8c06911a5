import errno
import operator
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import build, build_index, open_corpus
from pykeen_ate.mentions.tables import write_table
from pykeen_ate.runs.folder import check_destination, check_run, new_run
from pykeen_ate.storage import atomic_file
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.vector_cache import VectorCache
from pykeen_ate.text.word_vectors import WordVectors, train_word_vectors

ENTITIES = TextTable(TextRecord(name) for name in ("cat", "dog", "mouse"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYKEEN_ATE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def killed(code, path):
    """Run code that ends at `die()` as a killed process does, without any clean-up."""
    prelude = "import os, sys, pathlib; path = pathlib.Path(sys.argv[1]); die = lambda *_: os._exit(9)\n"
    assert subprocess.run([sys.executable, "-c", prelude + code, path]).returncode == 9


def test_a_killed_write_is_cleared_by_the_next_one(tmp_path):
    path = tmp_path / "table [1].tsv"
    (tmp_path / ".table [1].tsv.notes").write_text("the user's")
    killed("from pykeen_ate.storage import *\nwith atomic_file(path) as draft: draft.write_text('half'); die()", path)
    assert (len(list(tmp_path.iterdir())), path.exists()) == (2, False)
    with atomic_file(path) as draft:
        draft.write_text("whole")
    assert sorted(entry.name for entry in tmp_path.iterdir()) == [".table [1].tsv.notes", path.name]


def test_a_write_in_progress_is_left_alone(tmp_path):
    with atomic_file(tmp_path / "file") as slow:
        slow.write_text("slow")
        with atomic_file(tmp_path / "file") as quick:
            quick.write_text("quick")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["slow"]


@pytest.mark.parametrize(
    ("moment", "next_step"),
    [("while writing", "write"), ("between the renames", "write"), ("between the renames", "read")],
)
def test_a_killed_save_loses_no_run_and_leaves_nothing(tmp_path, moment, next_step):
    with new_run(tmp_path / "run") as folder:
        (folder / "weights").write_text("old")
    (tmp_path / "run" / "notes.txt").write_text("the user's")
    last_step = {
        "while writing": "die()",
        "between the renames": "pathlib.Path.rename = lambda a, b: die() if a.name == 'draft' else os.rename(a, b)",
    }[moment]
    code = f"from pykeen_ate.runs.folder import *\nwith new_run(path, overwrite=True) as folder: {last_step}"
    # The package's own __init__ would import PyKEEN, which takes seconds.
    light = "import types, pykeen_ate; runs = sys.modules['pykeen_ate.runs'] = types.ModuleType('runs')\n"
    killed(light + "runs.__path__ = [pykeen_ate.__path__[0] + '/runs']\n" + code, tmp_path / "run")
    if next_step == "read":
        check_run(tmp_path / "run")
    else:
        with pytest.raises(InputError, match="already holds a run"):
            check_destination(tmp_path / "run")
    assert [entry.name for entry in tmp_path.iterdir()] == ["run"]
    assert check_run(tmp_path / "run")[1] == {"weights"}
    assert (tmp_path / "run" / "notes.txt").read_text() == "the user's"


@pytest.mark.parametrize("kind", ["parquet", "safetensors", "sqlite", "run"])
def test_a_full_disk_is_an_oserror_that_names_the_file(tmp_path, cache, kind):
    resource = pytest.importorskip("resource")
    numbers = np.random.default_rng(0).random((1, 2**19), dtype=np.float32)

    def write_run():
        with new_run(tmp_path / "run") as folder:
            WordVectors(["a"], numbers).save(folder)

    write = {
        "parquet": lambda: write_table(tmp_path / "table", {"x": numbers[0]}),
        "safetensors": lambda: WordVectors(["a"], numbers).save(tmp_path),
        "sqlite": lambda: VectorCache({}).write({"a": numbers}),
        "run": write_run,
    }[kind]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match=tmp_path.name) as caught:
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == (errno.EIO if kind == "sqlite" else errno.EFBIG)
    assert ".unfinished" not in str(caught.value)
    assert set(os.listdir(tmp_path)) <= {"cache"}


DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "changed": lambda path: path.write_bytes(path.read_bytes()[:-12] + b"\x7f" * 12),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_word_vectors_are_trained_again(cache, damage):
    expected = train_word_vectors(["dogs bark"], min_count=1).vectors
    DAMAGES[damage](*cache.rglob("*.safetensors"))
    np.testing.assert_array_equal(train_word_vectors(["dogs bark"], min_count=1).vectors, expected)
    np.testing.assert_array_equal(WordVectors.load(*cache.glob("words/*")).vectors, expected)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if path.name != ".lock"}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["mention_index.json", "entities.parquet", "full_pairs.parquet", "shards/*"])
def test_a_damaged_index_in_the_cache_is_built_again(tmp_path, cache, name, damage):
    (tmp_path / "corpus.txt").write_text("The cat saw a mouse. The dog saw the cat.")
    folder = open_corpus(tmp_path / "corpus.txt", ENTITIES).path
    whole = contents(folder)
    DAMAGES[damage](*folder.glob(name))
    open_corpus(tmp_path / "corpus.txt", ENTITIES)
    assert contents(folder) == whole


@pytest.mark.parametrize("step", ["_summarize", "write_settings", "shutil.rmtree"])
def test_an_index_that_was_stopped_late_is_whole_after_the_next_call(tmp_path, monkeypatch, step):
    (tmp_path / "corpus.txt").write_text("The cat saw a mouse. The dog saw the cat.")
    out = tmp_path / "index"
    whole = contents(build_index(ENTITIES, tmp_path / "corpus.txt", out).path)
    original = operator.attrgetter(step)(build)

    def stop(path, *args, **options):
        if step == "_summarize" or os.path.basename(path) in ("mention_index.json", "unfinished_mention_index"):
            raise KeyboardInterrupt
        return original(path, *args, **options)

    shutil.rmtree(out)
    with monkeypatch.context() as patch:
        patch.setattr(f"pykeen_ate.mentions.build.{step}", stop)
        with pytest.raises(KeyboardInterrupt):
            build_index(ENTITIES, tmp_path / "corpus.txt", out)
    for path in out.glob("unfinished_mention_index/**/*.*"):
        DAMAGES["cut short"](path)
    build_index(ENTITIES, tmp_path / "corpus.txt", out)
    assert contents(out) == whole
