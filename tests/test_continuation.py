"""`train --from`: going on from a run's weights, on a graph that has grown."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate import InputError, TextDataset
from pykeen_ate.cli import main
from pykeen_ate.mentions import Kind
from tests.toy import NAMES

OLD, NEW = NAMES[10:40], NAMES[:10]  # the new ids come first, so every old entity gets another number
BILSTM = {"word_dim": 8, "hidden_dim": 8}
OPTIONS = {
    "RotatE": {},
    "FastTransH": {},
    "TextEnhanced": {"encoder": "skipgram"},
    "WordAligned": {"encoder": "skipgram"},
    "NLTransE": {"word_vectors": "skipgram"},
    "ATE": BILSTM,
    "TextFusion": {"encoder": "skipgram"},
}


def write_graph(folder, names, relations):
    rows = []
    for name in names:
        rng = random.Random(name)
        rows += [(name, relation, tail) for relation in relations for tail in rng.sample(OLD, 3) if tail != name]
    folder.mkdir()
    pd.DataFrame(rows, columns=["head", "relation", "tail"]).to_csv(folder / "triples.csv", index=False)
    descriptions = [f"like {OLD[NAMES.index(name) % len(OLD)]}" if name in NEW else "a thing" for name in names]
    pd.DataFrame({"id": names, "name": names, "description": descriptions}).to_csv(folder / "entities.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    return write_graph(folder / "old", OLD, ["near"]), write_graph(folder / "new", NEW + OLD, ["near", "likes"])


def first_run(name, graphs, folder, **options):
    model_kwargs = {"embedding_dim": 8, **OPTIONS.get(name, {})}
    result = pykeen_ate.train(graphs[0], name, epochs=2, use_tqdm=False, model_kwargs=model_kwargs, **options)
    return result, pykeen_ate.save(result, folder / "old")


def facts(factory):
    return set(map(tuple, factory.triples))


@torch.no_grad()
def tables(result, kind):
    """The first embedding of the model, or of its base, by label."""
    model = getattr(result.model, "base", result.model)
    representation = getattr(model, f"{kind}_representations")[0]
    weight = getattr(representation, "base", representation)._embeddings.weight
    ids = getattr(result.training, f"{kind}_to_id")
    return {label: weight.view(len(ids), -1)[id_] for label, id_ in ids.items()}


@pytest.mark.parametrize("name", OPTIONS)
def test_old_entities_start_from_their_vectors_and_no_learned_triple_is_tested(name, graphs, tmp_path, monkeypatch):
    old, run = first_run(name, graphs, tmp_path)
    assert facts(old.dataset.training) & facts(TextDataset.from_path(graphs[1], seed=5).testing)
    monkeypatch.setattr("pykeen_ate.continuation._RATE_SHARE", 1e-6)
    options = {"model_kwargs": BILSTM} if name == "ATE" else {}
    new = pykeen_ate.train(graphs[1], from_run=run, epochs=1, seed=5, use_tqdm=False, **options)
    assert type(new.model) is type(old.model)
    assert (facts(old.dataset.training) | facts(old.dataset.validation)).isdisjoint(facts(new.dataset.testing))
    for kind in ("entity", "relation"):
        after = tables(new, kind)
        for label, vector in tables(old, kind).items():
            torch.testing.assert_close(after[label], vector, rtol=0, atol=2e-3)
    predictor = pykeen_ate.load(pykeen_ate.save(new, tmp_path / "new"), device="cpu")
    assert len(predictor.predict(head=NEW[0], relation="likes", k=3)) == 3

    vectors = tables(new, "entity")
    if name == "TextEnhanced":  # it is its text alone
        assert vectors[NEW[0]].abs().max() < 1e-3
    elif name in ("RotatE", "FastTransH"):  # its description names one old entity
        for new_name, old_name in zip(NEW, OLD, strict=False):
            assert min(OLD, key=lambda other: vectors[new_name].dist(vectors[other])) == old_name


def test_text_enhanced_keeps_its_map_and_reads_further_vectors(graphs, tmp_path, monkeypatch):
    vectors = dict(zip(NAMES[:40], np.random.default_rng(0).normal(size=(40, 4)), strict=True))
    old, run = first_run("TextEnhanced", graphs, tmp_path, vectors={name: vectors[name] for name in OLD})
    monkeypatch.setattr("pykeen_ate.continuation._RATE_SHARE", 1e-6)
    options = {"from_run": run, "epochs": 1, "use_tqdm": False, "optimizer_kwargs": {"dense_lr": 0.0}}
    given, plain = (pykeen_ate.train(graphs[1], vectors=x, **options) for x in ({NEW[0]: vectors[NEW[0]]}, None))
    before, after, without = (result.model.entity_representations[0] for result in (old, given, plain))
    assert after.weight.equal(before.weight)
    ids = [given.training.entity_to_id[name] for name in old.training.entity_to_id]
    torch.testing.assert_close(after.words()[ids], before.words(), rtol=0, atol=2e-3)
    differs = (after.words() - without.words()).abs().amax(dim=1) > 0.01
    assert differs.nonzero().flatten().tolist() == [given.training.entity_to_id[NEW[0]]]


def test_what_cannot_go_on_is_refused(graphs, tmp_path):
    _, run = first_run("TextEnhanced", graphs, tmp_path)
    for options in ({"model": "RotatE"}, {"base": "TransE"}):
        with pytest.raises(InputError, match="The run's model is TextEnhanced"):
            pykeen_ate.train(graphs[1], from_run=run, **options)
    with pytest.raises(InputError, match="encoder cannot change"):
        pykeen_ate.train(graphs[1], from_run=run, model_kwargs={"encoder": "skipgram"})


def test_the_command_line_trains_a_stock_model_and_goes_on_from_it(graphs, tmp_path):
    for data, options in ((graphs[0], ["--model", "DistMult"]), (graphs[1], ["--from", tmp_path / "old"])):
        command = ["train", data, "--epochs", 1, "--out", tmp_path / data.name, *options]
        done = CliRunner().invoke(main, list(map(str, command)))
        assert done.exit_code == 0, done.output
    model = pykeen_ate.load(tmp_path / "new").model
    assert (type(model).__name__, model.num_entities) == ("DistMult", 40)


def test_the_command_line_gives_a_continued_model_its_corpus(graphs, tmp_path):
    _, run = first_run("ATE", graphs, tmp_path)
    sentence = f"The {NEW[0]} lives near the {OLD[5]}."
    (tmp_path / "corpus.txt").write_text(sentence)
    command = ["train", graphs[1], "--from", run, "--corpus", tmp_path / "corpus.txt", "--epochs", 1]
    done = CliRunner().invoke(main, list(map(str, [*command, "--out", tmp_path / "new"])))
    assert done.exit_code == 0, done.output
    mentions = pykeen_ate.load(tmp_path / "new").model.mentions.mentions
    assert (mentions.kinds == Kind.CORPUS).any()
