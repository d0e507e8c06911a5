"""A graph that will not fit in memory is refused early."""

import pytest
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate.cli import main
from pykeen_ate.datasets import indexing, load_dataset, size
from pykeen_ate.datasets.readers import Reader
from pykeen_ate.datasets.size import GraphSize
from pykeen_ate.memory import MEMORY_VARIABLE, machine_memory
from pykeen_ate.models.footprint import check_fits, estimate_memory


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(size, "_WORTH_COUNTING", 0)
    (tmp_path / "graph").mkdir()
    (tmp_path / "graph/triples.tsv").write_text("".join(f"e{n}\tnext\te{n // 2}\n" for n in range(1, 401)))
    (tmp_path / "graph/entities.tsv").write_text("".join(f"e{n}\t{'word ' * 20}\n" for n in range(401)))
    return tmp_path / "graph"


def test_files_are_measured_about_as_their_dataset_is(folder):
    counted, dataset = GraphSize.of_files(folder), load_dataset(folder)
    assert (counted.entities, counted.triples) == (401, 400)
    assert 0.7 < counted.characters / GraphSize.of(dataset.entities, 400).characters <= 1
    assert GraphSize.of_files(folder / "triples.tsv", folder / "entities.tsv") == counted
    assert GraphSize.of_files("WordNetSample") == (0, 0, 0)


def test_a_graph_that_does_not_fit_is_refused_before_it_is_read(folder, tmp_path, monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, str(estimate_memory("TextFusion", GraphSize(200, 200, 0)) / 1e9))
    monkeypatch.setattr(Reader, "read_graph", None)
    with pytest.raises(pykeen_ate.InputError, match="for 401 entities, 400 triples"):
        pykeen_ate.train(folder)
    result = CliRunner().invoke(main, ["train", str(folder), "--out", str(tmp_path / "run")])
    assert result.exit_code
    assert "TextFusion needs about" in result.output


def test_the_refusal_offers_only_a_model_that_fits(monkeypatch):
    large = GraphSize(5_000_000, 20_000_000, 10**8)
    for spare, is_offered in ((1, True), (-1, False)):
        monkeypatch.setenv(MEMORY_VARIABLE, str(estimate_memory("FastComplEx", large) / 1e9 + spare))
        with pytest.raises(pykeen_ate.InputError, match=MEMORY_VARIABLE) as caught:
            check_fits("TextFusion", large)
        assert ("FastComplEx" in str(caught.value)) == is_offered
    monkeypatch.setenv(MEMORY_VARIABLE, str(caught.value).rpartition("=")[2].rstrip("."))
    check_fits("TextFusion", large)


def test_a_stated_memory_must_be_a_number(monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "plenty")
    with pytest.raises(pykeen_ate.InputError, match="number of gigabytes"):
        machine_memory()


def test_the_held_out_splits_of_a_large_graph_stop_growing(folder, monkeypatch):
    monkeypatch.setattr(indexing, "MAX_HELD_OUT", 25)
    assert [factory.num_triples for factory in load_dataset(folder).factory_dict.values()] == [350, 25, 25]
