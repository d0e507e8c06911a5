"""The papers' equations, worked on small cases with NumPy or by arithmetic."""

import math

import numpy as np
import pytest
import torch
from pykeen.losses import MarginRankingLoss
from pykeen.regularizers import PowerSumRegularizer

from pykeen_ate.nn import BiLSTMTokenEncoder, N3Regularizer, WordAlignmentRegularizer
from pykeen_ate.nn.attention import MeanPooling, MutualAttention, TokenStates, mix
from pykeen_ate.text.vocabulary import Vocabulary
from pykeen_ate.training import SampledSoftmaxLoss
from pykeen_ate.training.batches import ranking_loss


def padded(states):
    """One text, followed by padding that would show if it were read."""
    states = torch.tensor(np.vstack([states, np.full((2, states.shape[1]), 50.0)]), dtype=torch.float)
    return TokenStates(states[None], (torch.arange(len(states)) < len(states) - 2)[None])


def softmax(values):
    return np.exp(values) / np.exp(values).sum()


@pytest.fixture
def texts():
    rng = np.random.default_rng(0)
    return [rng.normal(size=(length, 3)) for length in (2, 4, 3)]


def test_mutual_attention_equations_1_to_7(texts):
    head, mention, tail = texts
    attention = MutualAttention(3, torch.nn.Identity(), 3, 3)
    w_e, w_r = (layer.weight.detach().numpy() for layer in (attention.description_key, attention.mention_key))

    r_prime = mention.mean(axis=0)
    a_head, a_tail = (softmax([h_i @ w_e @ r_prime for h_i in text]) for text in (head, tail))  # 1, 2
    e_head, e_tail = np.tanh(a_head @ head), np.tanh(a_tail @ tail)  # 3
    a_mention = softmax([h_i @ w_r @ (e_head + e_tail) for h_i in mention])  # 4, 5, 6
    r_star = np.tanh(a_mention @ mention)  # 7

    vectors, weights = attention(*map(padded, texts))
    for actual, expected in zip(vectors, (e_head, r_star, e_tail), strict=True):
        np.testing.assert_allclose(actual[0].detach(), expected, atol=1e-6)
    for actual, expected in zip(weights, (a_head, a_mention, a_tail), strict=True):
        np.testing.assert_allclose(actual[0].detach(), [*expected, 0, 0], atol=1e-6)


def test_ate_pools_by_the_mean(texts):
    vectors, _ = MeanPooling(3, torch.nn.Identity(), 3, 3)(*map(padded, texts))
    for actual, text in zip(vectors, texts, strict=True):
        np.testing.assert_allclose(actual[0], np.tanh(text.mean(axis=0)), atol=1e-6)


@pytest.mark.parametrize(("pooling", "low", "high"), [(MutualAttention, 0.95, 1.0), (MeanPooling, 0.0, 0.35)])
def test_only_attention_finds_the_part_of_a_description_that_the_mention_asks_for(pooling, low, high):
    """A description pairs each of four keys with a value, and the mention is a key. All descriptions have one mean."""

    def accuracy_and_loss(size):
        values, asked = torch.rand(size, 4).argsort(dim=1), torch.randint(4, (size,))
        words = torch.cat([torch.eye(4).expand(size, 4, 4), torch.eye(4)[values]], dim=2)
        description = TokenStates(words, torch.ones(size, 4, dtype=torch.bool))
        mention = TokenStates(torch.eye(8)[asked].unsqueeze(1), torch.ones(size, 1, dtype=torch.bool))
        vectors, _ = layers["pooling"](description, mention, description)
        logits, answers = layers["output"](torch.cat(list(vectors), dim=1)), values[torch.arange(size), asked]
        return (logits.argmax(dim=1) == answers).float().mean(), torch.nn.functional.cross_entropy(logits, answers)

    torch.manual_seed(0)
    output = torch.nn.Sequential(torch.nn.Linear(24, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
    layers = torch.nn.ModuleDict({"pooling": pooling(8, torch.nn.Identity(), 8, 8), "output": output})
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.03)
    for _ in range(150):
        optimizer.zero_grad()
        accuracy_and_loss(64)[1].backward()
        optimizer.step()
    assert low <= accuracy_and_loss(1000)[0] <= high


def test_mixing_equations_8_to_10():
    text = torch.tensor([0.0, -1.0])
    assert mix(torch.tensor([4.0, 2.0]), text, 0.75).tolist() == [3.0, 1.25]
    assert mix(torch.tensor([4 + 7j, 2 - 1j]), text, 0.75).tolist() == [3 + 7j, 1.25 - 1j]


def test_margin_loss_equation_11():
    # Distances: the true tuple 1; corrupted ones 1.5, 3 and 0.25; and one that is left out.
    scores, ignore = -torch.tensor([[1.5, 3.0, 0.25, 0.0]]), torch.tensor([[False, False, False, True]])
    loss = ranking_loss(MarginRankingLoss(1.0, reduction="sum"), -torch.ones(1, 1), scores, ignore, num_entities=9)
    assert loss == (1 + 1 - 1.5) + 0 + (1 + 1 - 0.25)


@pytest.mark.parametrize(("form", "expected"), [("product", -0.6), ("l2", math.hypot(0.4, 0.8))])
def test_alignment_equations_4_and_5(form, expected):
    vectors, words = torch.tensor([[1.0, 0.0], [0.0, 1.0]]), torch.tensor([[0.6, 0.8], [0.0, 0.0]])
    regularizer = WordAlignmentRegularizer(weight=5, form=form)
    regularizer.update_aligned(vectors, words, torch.tensor([True, False]))
    assert regularizer.pop_regularization_term().item() == pytest.approx(5 * expected / 2)


def test_sampled_softmax_counts_each_negative_for_its_share_of_the_entities():
    loss = SampledSoftmaxLoss(scale=2).process_slcwa_scores(
        torch.ones(1, 1), torch.tensor([[0.0, 0.5]]), num_entities=10
    )
    assert loss.item() == pytest.approx(-math.log(math.e**2 / (math.e**2 + 5 * (1 + math.e))))


def test_n3_is_the_cubed_modulus():
    x = torch.randn(5, 4, dtype=torch.cfloat, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(N3Regularizer()(x), PowerSumRegularizer(p=3)(x))


def test_the_bilstm_reads_each_text_as_if_it_were_alone():
    texts = ["a b c d", "b", "c a", "d d"]
    vocabulary = Vocabulary.from_texts(texts)
    encoder = BiLSTMTokenEncoder(vocabulary=vocabulary, word_vectors=None, word_dim=4, hidden_dim=6, min_count=1)
    assert (encoder.lstm.num_layers, encoder.lstm.bidirectional) == (2, True)
    states = encoder(torch.from_numpy(vocabulary.encode(texts, max_tokens=9)))
    for row, text in zip(states, texts, strict=True):
        ids = torch.tensor([vocabulary.ids(text.split())])
        torch.testing.assert_close(row[: ids.shape[1]], encoder.lstm(encoder.words.weight[ids])[0][0])
        assert not row[ids.shape[1] :].any()
