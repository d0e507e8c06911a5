"""A corpus that states facts which neither the graph nor the descriptions give away."""

import logging

import numpy as np
import pandas as pd
import pytest
import torch

import pykeen_ate
from pykeen_ate.runs.saving import read_run
from tests.toy import NAMES, all_scores

SIZE = 150
ENTITIES = pd.DataFrame({"id": NAMES[:SIZE], "name": NAMES[:SIZE]})
#: For each entity: what it causes, what it cures, what it merely met, and what it does not cause.
OTHERS = [np.random.default_rng(i).choice(NAMES[:i] + NAMES[i + 1 : SIZE], 4, replace=False) for i in range(SIZE)]
FACTS = pd.DataFrame(
    [
        (NAMES[i], relation, OTHERS[i][column])
        for i in range(SIZE)
        for column, relation in enumerate(["causes", "cures"])
    ],
    columns=["head", "relation", "tail"],
)


def train(folder, size=SIZE):
    wordings = ["{} causes {}.", "{} cures {}.", "{} met {}.", "{} never causes {}."]
    lines = [text.format(NAMES[i], other) for i in range(size) for text, other in zip(wordings, OTHERS[i], strict=True)]
    (folder / "corpus.txt").write_text("\n\n".join(lines), encoding="utf-8")
    dataset = pykeen_ate.TextDataset.from_frames(
        FACTS[40:], FACTS[20:40], FACTS[:20], entities=ENTITIES, corpus=folder / "corpus.txt"
    )
    options = {"encoder": "skipgram", "embedding_dim": 8, "base": "DistMult", "sources": "graph,mentions"}
    return pykeen_ate.train(dataset, model_kwargs=options, epochs=1, device="cpu", use_tqdm=False)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return train(tmp_path_factory.mktemp("corpus"))


def stated(model):
    support, graph = model.fusion.sources["mentions"].support, model.context
    support = support.select(support.logits > -1)
    return {
        (graph.entities[h].id, graph.relations[r].id, graph.entities[t].id): model.text.mentions.evidence(row, 0).text
        for (h, r, t), row in zip(support.triples.tolist(), support.rows, strict=True)
    }


def test_stated_test_facts_are_ranked_first(result):
    assert result.get_metric("hits@1") > 0.8
    assert stated(result.model) == {(h, r, t): f"{h} {r} {t}." for h, r, t in FACTS.to_numpy()}


def test_a_run_keeps_the_reader_and_carries_it_to_the_next_release(result, tmp_path):
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run"), device="cpu")
    torch.testing.assert_close(all_scores(predictor.model), all_scores(result.model))
    pd.concat([FACTS, pd.DataFrame([("aaa", "affects", NAMES[0])], columns=FACTS.columns)]).to_csv(
        tmp_path / "links.csv", index=False
    )
    predictor.update(tmp_path / "links.csv", tmp_path / "new")
    new = read_run(tmp_path / "new").model
    assert stated(new) == stated(result.model)
    assert new.fusion.sources["mentions"].extractor.num_relations == 3


def test_a_corpus_that_mentions_too_few_facts_is_not_read(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        model = train(tmp_path, size=3).model
    assert "too little to learn how a fact is worded" in caplog.text
    assert not stated(model)
