"""A zoo of 60 entities whose descriptions mention each other, and runs trained on it once."""

import functools

import numpy as np
import pandas as pd
import pytest
from pykeen.pipeline import pipeline

import pykeen_ate

KINDS = ["bird", "fish", "insect", "reptile", "mammal", "spider"]
PLACES = ["forest", "desert", "river", "meadow", "cave", "marsh"]
OPTIONS = {
    "ZeroShotFusion": {"encoder": "skipgram"},
    "TextFusion": {"encoder": "skipgram", "embedding_dim": 8},
    "AATE": {"embedding_dim": 8, "alpha": 0.5, "word_dim": 8, "hidden_dim": 8},
    "NLTransE": {"embedding_dim": 8, "word_vectors": "skipgram", "map_dim": 8},
}
OPTIONS["ATE"] = {**OPTIONS["AATE"], "base": "ComplEx"}


def make_zoo():
    generator = np.random.default_rng(0)
    starts, ends = ("bar", "dol", "fen", "gup", "kor", "lum"), ("ak", "el", "ix", "om", "ut", "ad", "ip", "oz")
    names = [start + end for start in starts for end in ends]
    names[:4] = ["<script>alert(1)</script>", "=1+1", "twin", "twin"]
    ids = ["007", "NA", "-1", *(f"a{number}" for number in range(3, 48))]
    entities = [(word, word, f"a kind of living thing or place called {word}", "") for word in KINDS + PLACES]
    triples = []
    for number, (id_, name) in enumerate(zip(ids, names, strict=True)):
        kind, place, prey = KINDS[number % 6], generator.choice(PLACES), (number + generator.integers(1, 47)) % 48
        description = f"a small {kind} that lives in the {place} and eats <b>{names[prey]}</b>"
        entities.append((id_, name, description, "old five" if number == 5 else ""))
        triples += [(id_, "_is_a", kind), (id_, "lives_in", place), (id_, "eats", ids[prey])]
    triples = pd.DataFrame(triples, columns=["head", "relation", "tail"]).sample(frac=1, random_state=0)
    return triples, pd.DataFrame(entities, columns=["id", "name", "description", "aliases"])


@pytest.fixture(scope="session")
def dataset():
    triples, entities = make_zoo()
    return pykeen_ate.TextDataset.from_frames(triples[:104], triples[104:124], triples[124:], entities=entities)


@pytest.fixture(scope="session")
def trained(dataset):
    @functools.cache
    def train(name):
        if name == "DistMult":
            options = {"model_kwargs": {"embedding_dim": 6}, "regularizer": "PowerSum", "evaluator": "DetailedRank"}
            return pipeline(dataset=dataset, model=name, epochs=1, random_seed=0, device="cpu", **options)
        options = {"model_kwargs": OPTIONS.get(name, {"embedding_dim": 8}), "evaluator": "DetailedRank"}
        return pykeen_ate.train(dataset, name, epochs=1, device="cpu", **options)

    return train


@pytest.fixture(scope="session")
def saved(trained, tmp_path_factory):
    return functools.cache(lambda name: pykeen_ate.save(trained(name), tmp_path_factory.mktemp("runs") / name))


@pytest.fixture(scope="session")
def loaded(saved):
    """Give a shared predictor, which tests must not change."""
    return functools.cache(lambda name: pykeen_ate.load(saved(name), device="cpu"))
