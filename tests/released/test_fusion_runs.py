"""A migration may refit a fusion model's reranker, so its runs are held to their base and their accuracy."""

import pytest
import torch

from tests.released.archives import assert_close, ranks_of, stored

#: On the 100 queries of most of these runs, this is as much as three first ranks. A smaller run may lose one.
MRR_TOLERANCE = 0.03


@pytest.mark.parametrize(("version", "name"), stored("TextFusion", "Ontology"))
@torch.no_grad()
def test_text_fusion_keeps_its_base(name, released):
    predictor = released.predictor(name)
    test = predictor.graph.splits["testing"]
    assert_close(predictor.model.base.predict(test[:8], "tail"), released.answers(name)["base_tails"])


@pytest.mark.parametrize(("version", "name"), stored("TextFusion", "ZeroShotFusion", "Inductive", "Ontology"))
@torch.no_grad()
def test_a_fusion_model_keeps_its_accuracy(name, released):
    now, then = ranks_of(released.predictor(name)), released.answers(name)["ranks"]
    assert now.reciprocal().mean() >= then.reciprocal().mean() - max(MRR_TOLERANCE, 1 / len(then))
