"""On a small graph nearly every word is rare, and entities must be told apart all the same."""

import pytest
import torch
from pykeen.datasets import UMLS, Nations
from pykeen.nn import representation_resolver

import pykeen_ate
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.text.table import TextRecord, TextTable


def count_distinct(vectors):
    return int((~(torch.cdist(vectors.double(), vectors.double()) < 1e-6).tril(-1).any(dim=1)).sum())


@pytest.mark.parametrize("dataset", [Nations, UMLS])
@pytest.mark.parametrize("part", ["Description", "TextFused", "ATE", "AATE", "WordAligned", "TextEnhanced"])
@torch.no_grad()
def test_entities_with_different_text_get_different_vectors(dataset, part):
    training = dataset().training
    if part in ("ATE", "AATE"):
        model = getattr(pykeen_ate, part)(triples_factory=training, reader="paper", random_seed=0)
        text = model.interaction.text_side.descriptions
    elif part == "TextEnhanced":
        text = representation_resolver.make(part, triples_factory=training, encoder="skipgram").words
    else:
        made = representation_resolver.make(part, triples_factory=training)
        text = getattr(made, "description", None) or getattr(made, "words", made)
    assert count_distinct(text.eval()()) == training.num_entities


def test_names_that_differ_in_a_sign_get_different_vectors():
    table = TextTable(TextRecord(name, name) for name in ["C", "C#", "C++", "CD4", "CD4+", "CD4-"])
    assert count_distinct(FrozenText.fit(table, "skipgram", views=["passage"])()) == len(table)
