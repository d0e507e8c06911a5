"""The stock models are the obvious scorers that the fast ones are held to."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pykeen.models import model_resolver
from pykeen.regularizers import PowerSumRegularizer
from pykeen.triples import CoreTriplesFactory

from pykeen_ate.nn.regularization import N3Regularizer
from pykeen_ate.training import SampledSoftmaxLoss
from pykeen_ate.training.batches import SharedBatch, batch_loss
from pykeen_ate.training.sampler import Draw
from tests.toy import LargestTensor, all_scores, all_triples, assert_scoring_methods_agree

VARIANTS = [
    ("ComplEx", {}),
    *(
        (name, {"scoring_fct_norm": p, "power_norm": power})
        for name in ("TransE", "TransH", "TransR")
        for p, power in ((1, False), (2, False), (2, True))
    ),
]


def make_pair(name, options, *, entities=20, dim=6, seed=0, inverse=False):
    factory = CoreTriplesFactory(torch.tensor([[0, 0, 1]]), entities, 3, inverse)
    shared = {"triples_factory": factory, "embedding_dim": dim, "loss": SampledSoftmaxLoss(), **options}
    stock = model_resolver.make(name, random_seed=seed, **shared)
    fast = model_resolver.make(f"Fast{name}", random_seed=seed + 1, **shared)
    fast.load_state_dict(stock.state_dict())
    return stock, fast


def entity_weights(model):
    return model.entity_representations[0]._embeddings.weight


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), dim=st.integers(1, 40), scale=st.sampled_from([0.01, 1.0, 5.0]))
def test_scores_equal_the_stock_models(name, options, seed, dim, scale):
    stock, fast = make_pair(name, options, dim=dim, seed=seed)
    with torch.no_grad():
        entity_weights(stock).mul_(scale)
    fast.load_state_dict(stock.state_dict())
    expected, queries = all_scores(stock), all_triples(stock)[:60, 1:]
    tolerance = {"rtol": 1e-4, "atol": 1e-5 * float(expected.abs().max())}
    torch.testing.assert_close(all_scores(fast), expected, **tolerance)
    torch.testing.assert_close(fast.score_h(queries), stock.score_h(queries), **tolerance)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_scoring_methods_agree(name, options):
    assert_scoring_methods_agree(make_pair(name, options)[1])


@pytest.mark.parametrize("name", ["TransE", "TransH", "TransR"])
def test_near_identical_vectors_keep_their_small_distances(name):
    stock, fast = make_pair(name, {"scoring_fct_norm": 2}, dim=200)
    with torch.no_grad():
        weights = entity_weights(stock)
        weights.copy_(weights[0] + 1e-5 * torch.randn_like(weights))
        stock.relation_representations[int(name == "TransH")]._embeddings.weight.zero_()
    fast.load_state_dict(stock.state_dict())
    assert all_scores(stock).abs().max() < 1e-3  # the expanded square alone would be off by about this much
    torch.testing.assert_close(all_scores(fast), all_scores(stock), rtol=0, atol=2e-6)


BATCH = SharedBatch(torch.tensor([[0, 2, 1], [3, 0, 3], [4, 2, 0], [5, 1, 9]]), torch.tensor([1, 7, 7, 3, 12]))
RICH_BATCH = BATCH._replace(
    log_weights=torch.tensor([0.0, 1.0, 1.0, 2.0, 0.5]),
    relations=Draw(torch.tensor([0, 2, 2]), torch.tensor([0.3, -0.5, -0.5])),
    relation_weight=0.5,
    self_negative=True,
)


@pytest.mark.parametrize(("batch", "inverse"), [(BATCH, False), (BATCH, True), (RICH_BATCH, False)])
@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_loss_and_gradients_equal_the_stock_models(name, options, batch, inverse):
    if name == "TransH":  # PyKEEN applies this penalty even in evaluation mode, to the whole matrices
        options = {**options, "relation_regularizer": "Orthogonality", "relation_regularizer_kwargs": {"weight": 0.0}}
    models = make_pair(name, options, inverse=inverse)
    losses = [batch_loss(model.eval(), batch).sum() for model in models]  # evaluation mode leaves penalties out
    torch.testing.assert_close(*losses)
    gradients = [torch.autograd.grad(x, entity_weights(model))[0] for x, model in zip(losses, models, strict=True)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_the_loss_is_the_weighted_softmax_over_entities_and_relations():
    model = make_pair("ComplEx", {}, inverse=True)[0].eval()
    model.loss.scale = 0.3

    def cross_entropy(triple, column, drawn, log_weights, own=()):
        counts = {triple[column]: 1.0} | dict.fromkeys(own, 1.0)
        weighted = [
            *counts.items(),
            *(x for x in zip(drawn.tolist(), log_weights.exp(), strict=True) if x[0] not in counts),
        ]
        triples = torch.tensor([[*triple[:column], candidate, *triple[column + 1 :]] for candidate, _ in weighted])
        terms = (0.3 * model.score_hrt(triples).squeeze(1)).exp() * torch.tensor([count for _, count in weighted])
        return -(terms[0] / terms.sum()).log()

    expected = sum(
        cross_entropy(triple, 2, RICH_BATCH.negatives, RICH_BATCH.log_weights, own=triple[:1])
        + 0.5 * cross_entropy(triple, 1, *RICH_BATCH.relations)
        for triple in BATCH.positives.tolist()
    ) / len(BATCH.positives)
    losses = batch_loss(model, RICH_BATCH).sum(), expected
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, entity_weights(model))[0] for loss in losses))


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_bfloat16_gives_nearly_the_exact_loss_and_gradients(name, options, monkeypatch):
    model, results = make_pair(name, options, dim=32, inverse=True)[1].train(), []
    for is_fast in (False, True):
        monkeypatch.setattr("pykeen_ate.nn.precision.has_fast_bfloat16", lambda _, is_fast=is_fast: is_fast)
        loss = batch_loss(model, RICH_BATCH).sum()
        results.append((loss, torch.autograd.grad(loss, entity_weights(model))[0]))
    (exact, gradient), (rough, rough_gradient) = results
    torch.testing.assert_close(rough, exact, rtol=0.02, atol=0)
    assert (rough_gradient - gradient).norm() < 0.05 * gradient.norm()


def test_n3_is_the_power_sum():
    x = torch.randn(5, 3, dtype=torch.complex64, generator=torch.Generator().manual_seed(0)).requires_grad_()
    values = N3Regularizer()(x), PowerSumRegularizer(p=3)(x)
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(value, x)[0] for value in values))


def test_cached_projections_expire():
    stock, fast = make_pair("TransR", {})
    before = all_scores(fast)
    with torch.no_grad():
        for model in (stock, fast):
            entity_weights(model)[3] *= -1
    assert not torch.allclose(all_scores(fast), before)
    torch.testing.assert_close(all_scores(fast), all_scores(stock))


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_ranking_builds_no_batch_by_entities_by_dim_tensor(name, options):
    _, fast = make_pair(name, options, entities=500, dim=30)
    with LargestTensor() as largest, torch.no_grad():
        fast.eval().score_t(torch.stack([torch.arange(64), torch.arange(64) % 3], dim=1))
    assert largest.size <= 2 * 64 * 500
