"""Run each example as a user would, and check what it prints."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.example


def output(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def numbers(text):
    return [float(number) for number in re.findall(r"(?<= )-?\d+(?:\.\d+)?", text)]


def test_pipeline():
    (hits,) = numbers(output("examples/pipeline.py"))
    assert hits > 0.3


def test_new_term():
    assert re.search(r"\b(dog|retriever|poodle)\.n", output("examples/new_term.py"))


def test_choose_candidates():
    relations, parts, ancestors = output("examples/choose_candidates.py").splitlines()
    assert relations.split()[1] == "is_a"
    assert parts.count(", ") == 2
    assert ancestors == "Ancestors: wind instrument, drum"


def test_read_documents():
    facts = {line.split(" | ")[1] for line in output("examples/read_documents.py").splitlines()}
    rivers = {"Danube flows through Bratislava", "Nile flows through Khartoum"}
    assert facts >= rivers | {"Riga capital of Latvia"}


def test_inductive():
    zero_shot, adapted = numbers(output("examples/inductive.py"))
    assert min(zero_shot, adapted) > 0.3


def test_own_source():
    assert output("examples/own_source.py").split() == ["Sources:", "graph", "paths", "cues", "length"]


def test_plain_ermodel():
    difference, changed = numbers(output("examples/plain_ermodel.py"))
    assert difference < 1e-4
    assert changed > 10


def test_any_model():
    scores, parents = output("examples/any_model.py").splitlines()
    without, with_text = numbers(scores)
    assert with_text > without + 0.1
    assert re.search(r"\b(dog|retriever|poodle)\.n", parents)


def test_align_distmult():
    _, unaligned, _, aligned, stock = numbers(output("examples/align_distmult.py"))
    assert abs(unaligned) < 0.1
    assert min(aligned, stock) > 0.6


def test_own_vectors():
    (mrr,) = numbers(output("examples/own_vectors.py"))
    assert mrr > 0.15


def test_growing_graph():
    from_run, anew = numbers(output("examples/growing_graph.py"))
    assert from_run > anew + 0.1


def test_configuration():
    printed = output("examples/configuration.py")
    epochs, ranked, relations = numbers(printed)
    assert (epochs, ranked) == (3, relations)
    assert "model.embedding_dim model.structure_dropout" in printed


def test_the_docs_tables_show_the_stored_results(tmp_path):
    output("examples/benchmarks/reproduce.py", tmp_path, "--out", tmp_path)
    rendered = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.glob("*.md")}
    assert rendered == {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs/tables").glob("*.md")}


def test_new_results_get_their_own_tables_and_are_reused(tmp_path):
    folders = "--results", tmp_path / "new", "--stages", tmp_path / "stages"
    command = "examples/benchmarks/reproduce.py", tmp_path, "small", *folders, "--only", "wordnetsample-Fast*"
    printed = output(*command)
    assert re.search(r"WordNetSample \| FastComplEx \| \.\d+", printed)
    assert (tmp_path / "new" / "small.md").read_text(encoding="utf-8") in printed
    written = [path.stat().st_mtime_ns for path in tmp_path.glob("new/*.json")]
    assert output(*command) == printed
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("new/*.json")] == written
    for pattern, message in (("umls*", "lacks umls"), ("nothing", "No run matches")):
        with pytest.raises(AssertionError, match=message):
            output(*command[:-1], pattern)
