"""A user's own entity vectors: the formats, the errors, and the models that read them."""

import logging

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate import InputError
from pykeen_ate.cli import main
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.text.entity_vectors import read_entity_vectors
from pykeen_ate.text.table import TextRecord, TextTable
from tests.toy import NAMES, toy_dataset

OWN = dict(zip(NAMES[:30], np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32), strict=True))


@pytest.mark.parametrize("suffix", [".parquet", ".npz", ".txt", ".vec", ".bin", None])
def test_whatever_embed_writes_is_read_back(suffix, tmp_path):
    from pykeen_ate.curation.vectors import embed

    ids = ["007", "NA", "Two words", "two", "ünï"]
    table, factory = TextTable(map(TextRecord, ids)), toy_dataset(24).training
    model = pykeen_ate.FastTransE(triples_factory=factory, embedding_dim=3, random_seed=0)
    path = suffix and tmp_path / f"vectors{suffix}"
    written = embed(model, table, table, path)
    vectors, found = read_entity_vectors(path or written).look_up([*reversed(ids), "Two"])
    assert found.tolist() == [True] * 5 + [False]
    np.testing.assert_allclose(vectors[:5], np.stack(written["vector"])[::-1], rtol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_may_be_saved_as_people_do(encoding, tmp_path):
    (tmp_path / "v.txt").write_bytes("é\t1  2 \r\n\r\nb 3 4".encode(encoding))
    assert read_entity_vectors(tmp_path / "v.txt").look_up(["b", "é"])[0].tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1 2 3", "'b' on line 2 has 3 numbers, but that of 'a' has 2"),
        ("a 1 2\nb 1 nan", "'b' on line 2 holds NaN"),
        ("a 1 2\nb 1,5 2", "'b' on line 2 is not a list of numbers"),
        ("a 1 2\na 3 4", "'a' has 2 vectors"),
        ("3 2\na 1 2", "announces 3 vectors, but it has 1"),
        ("", "no vectors"),
        ({"a": [[1, 2]]}, r"shape \(1, 2\)"),
        (pd.DataFrame({"id": ["a"], "x": [1.0]}), "columns 'id' and 'vector'"),
        (pd.DataFrame({"id": ["a", "b"], "vector": [[1.0], None]}), "'b' in row 2"),
    ],
)
def test_bad_vectors_are_named(content, message, tmp_path):
    if isinstance(content, str):
        (tmp_path / "v.txt").write_text(content)
        content = tmp_path / "v.txt"
    with pytest.raises(InputError, match=message):
        read_entity_vectors(content)


def test_bad_files_are_named(tmp_path):
    np.savez(tmp_path / "short.npz", ids=["a"], vectors=np.ones((2, 3)))
    np.savez(tmp_path / "objects.npz", ids=np.array(["a"], dtype=object), vectors=np.ones((1, 3)))
    for name in ("junk.npz", "junk.parquet", "junk.bin", "v.csv"):
        (tmp_path / name).write_text("junk")
    for name in [*(path.name for path in tmp_path.iterdir()), "missing.npz"]:
        with pytest.raises(InputError, match=f"Cannot read .*{name}"):
            read_entity_vectors(tmp_path / name)


def test_missing_ids_are_counted_and_the_vectors_keep_their_geometry(caplog):
    table = TextTable(map(TextRecord, NAMES[20:40]))
    with caplog.at_level(logging.WARNING):
        encoded = FrozenText.fit(table, "none", views=["passage"], vectors={id_: 9 + 50 * x for id_, x in OWN.items()})
    assert "10 of 20 entities have a vector" in caplog.text
    assert encoded.known.tolist() == [True] * 10 + [False] * 10
    given = torch.from_numpy(np.stack([OWN[name] for name in NAMES[20:30]]))
    ratios = torch.pdist(encoded()[:10]) / torch.pdist(given)
    assert ratios.max() < 1.001 * ratios.min()
    with pytest.raises(InputError, match="None of the vectors' ids"):
        FrozenText.fit(table, "none", views=["passage"], vectors={"other": [1.0]})
    with pytest.raises(InputError, match="needs your own vectors"):
        FrozenText.fit(table, "none", views=["passage"])


@pytest.mark.parametrize("encoder", ["none", "skipgram"])
@pytest.mark.parametrize("name", ["TextEnhanced", "WordAligned", "TextFusion"])
def test_a_run_reads_them_also_for_an_entity_that_is_added_later(name, encoder, tmp_path):
    # The new entity's name is no known word, so only its vector can place it.
    vectors = OWN | {"twin": OWN[NAMES[0]], "other": OWN[NAMES[1]]}
    options = {"epochs": 1, "use_tqdm": False, "model_kwargs": {"encoder": encoder, "embedding_dim": 8}}
    result = pykeen_ate.train(toy_dataset(24), name, vectors=vectors, **options)
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run"), device="cpu")
    predictor.add_entities(pd.DataFrame({"id": ["twin", "other"], "name": ["qqq", "qqq "]}))
    twin, other = predictor.embed()["vector"][24:]
    assert not np.allclose(twin, other)
    assert len(predictor.predict(head="twin", relation="near", k=3)) == 3


def test_vectors_that_know_the_answer_give_it():
    """Each entity is linked to the others of its group, which only the vectors tell for the test's entities."""
    names, groups = NAMES[:80], np.arange(80) % 8
    rows = [(names[a], "with", names[b]) for a in range(80) for b in range(8) if a != b and groups[a] == groups[b]]
    frames = [pd.DataFrame(part, columns=["head", "relation", "tail"]) for part in (rows[:56], rows[56:64], rows[64:])]
    dataset = pykeen_ate.TextDataset.from_frames(*frames, entities=dict.fromkeys(names, "a thing"))
    options = {"use_tqdm": False, "model_kwargs": {"encoder": "none", "embedding_dim": 16}, "stopper": None}

    def mrr(groups):
        vectors = dict(zip(names, np.eye(8)[groups], strict=True))
        result = pykeen_ate.train(dataset, "TextEnhanced", vectors=vectors, epochs=30, **options)
        return result.get_metric("tail.realistic.mrr")

    assert mrr(groups) > 0.5 + mrr(np.random.default_rng(0).permutation(groups))


def test_the_command_line_passes_them_on(tmp_path):
    rows = toy_dataset(24).training.triples
    pd.DataFrame(rows, columns=["head", "relation", "tail"]).to_csv(tmp_path / "links.csv", index=False)
    np.savez(tmp_path / "own.npz", ids=list(OWN), vectors=np.stack(list(OWN.values())))
    command = [
        "train",
        tmp_path / "links.csv",
        "--vectors",
        tmp_path / "own.npz",
        "--epochs",
        1,
        "--out",
        tmp_path / "r",
    ]
    refused = CliRunner().invoke(main, list(map(str, [*command, "--model", "RotatE"])))
    assert "RotatE takes no vectors" in refused.output
    done = CliRunner().invoke(main, list(map(str, [*command, "--model", "TextEnhanced", "--encoder", "none"])))
    assert done.exit_code == 0, done.output
    assert pykeen_ate.load(tmp_path / "r").model.entity_representations[0].words.shape == (5,)
