import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate.cli import main
from pykeen_ate.curation.updating.update import update
from pykeen_ate.runs.saving import read_run
from pykeen_ate.text.word_vectors import WordVectors
from tests.toy import NAMES, toy_dataset

SIZE = 60


def term(number, parent, text="a kind of {}", extra=""):
    lines = f'[Term]\nid: T:{number}\nname: {NAMES[number]}\ndef: "{text.format(NAMES[parent])}" []\n'
    return lines + (f"is_a: T:{parent}\n" if number else "") + extra


def release(path, later=False):
    terms = {number: term(number, max(0, number - 1) // 3) for number in range(SIZE)}
    if later:
        terms[100] = term(100, 7, extra="relationship: near T:3\n")  # its id sorts into the middle
        terms[50] = term(50, 16, "a kind of {} that lives near the " + NAMES[2], "alt_id: T:51\n")
        terms[52] = term(52, 0, extra="is_obsolete: true\n")
        del terms[51], terms[53]
    path.write_text("format-version: 1.4\n\n" + "\n".join(terms.values()))
    return path


@pytest.fixture(scope="module", params=["TextFusion", "ZeroShotFusion"])
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("update")
    options = {"encoder": "skipgram"} | ({"embedding_dim": 8} if request.param == "TextFusion" else {})
    result = pykeen_ate.train(release(folder / "old.obo"), request.param, epochs=2, model_kwargs=options)
    return pykeen_ate.save(result, folder / "run")


def facts(run, split):
    entities, relations = run.graph.entities, run.graph.relations
    return {(entities[h].id, relations[r].id, entities[t].id) for h, r, t in run.graph.splits[split].tolist()}


def test_the_same_release_gives_the_same_scores(old, tmp_path):
    assert update(read_run(old), old.with_name("old.obo"), tmp_path / "new", seed=5).empty
    before, after = read_run(old), read_run(tmp_path / "new")
    triples = before.graph.splits["testing"]
    torch.testing.assert_close(after.graph.splits, before.graph.splits)
    torch.testing.assert_close(after.model.predict(triples, "head"), before.model.predict(triples, "head"))


def test_the_next_release(old, tmp_path, monkeypatch):
    files = {path: path.read_bytes() for path in old.rglob("*") if path.is_file()}
    encoded, encode = set(), WordVectors.encode
    monkeypatch.setattr(WordVectors, "encode", lambda self, texts: encoded.update(texts) or encode(self, texts))
    monkeypatch.setattr(torch.Tensor, "backward", None)
    changes = update(read_run(old), release(tmp_path / "new.obo", later=True), tmp_path / "new")
    terms = changes[changes["change"].str.endswith("term")]
    assert dict(zip(terms["id"], terms["change"], strict=True)) == {
        "T:100": "new term",
        "T:50": "changed term",
        "T:51": "merged term",
        "T:52": "obsolete term",
        "T:53": "removed term",
    }
    assert changes["change"].value_counts()[["new edge", "removed edge"]].tolist() == [2, 2]
    assert {text.split(",")[0] for text in encoded} == {NAMES[100], NAMES[50]}
    assert files == {path: path.read_bytes() for path in files}

    before, after = read_run(old), read_run(tmp_path / "new")
    assert not facts(before, "training") & (facts(after, "validation") | facts(after, "testing"))
    assert not facts(before, "testing") & facts(after, "training")
    rows = [[run.graph.entities.positions[f"T:{n}"] for n in range(50)] for run in (before, after)]
    np.testing.assert_allclose(after.model.text.vectors[rows[1]], before.model.text.vectors[rows[0]])
    if isinstance(after.model, pykeen_ate.TextFusion):
        vectors = (run.model.base.entity_representations[0]()[x] for run, x in zip((before, after), rows, strict=True))
        torch.testing.assert_close(*vectors)
    predictor = pykeen_ate.load(tmp_path / "new")
    assert len(predictor.predict(head="T:100", relation="near")) == 10
    pd.testing.assert_frame_equal(*(predictor.predict(head=id_, relation="is_a") for id_ in ("T:50", "T:51")))


def test_the_command_says_what_changed(old, tmp_path):
    arguments = ["update", str(old), str(release(tmp_path / "new.obo", later=True)), "--out"]
    result = CliRunner().invoke(main, [*arguments, str(tmp_path / "new")])
    assert "1 merged term(s)" in result.stderr
    assert result.stdout.startswith("change\tid\tname\tdetail\n")
    assert "already holds a run" in CliRunner().invoke(main, [*arguments, str(old)]).stderr


def test_another_graph_is_refused(old, tmp_path):
    with pytest.raises(pykeen_ate.InputError, match="only 0 of the run's 60 entities"):
        update(read_run(old), toy_dataset(20), tmp_path / "new")
