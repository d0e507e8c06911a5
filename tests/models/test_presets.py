"""Presets adapt to the graph and to its validation split, and never to its test split."""

import pandas as pd
import pytest
import torch

import pykeen_ate
from pykeen_ate import TextDataset, get_preset
from pykeen_ate.evaluation import TripleClassificationEvaluator, classification_scores
from pykeen_ate.mentions.triple_mentions import GROUPS
from pykeen_ate.models.ate.alpha import ALPHAS, _Labels
from tests.toy import NAMES, toy_dataset

CHAIN = [(NAMES[number], "next", NAMES[number + 1]) for number in range(200)]
SKIPS = [(NAMES[number], "next", NAMES[number + 2]) for number in range(2, 42)]
REVERSED = [(tail, "next", head) for head, _, tail in CHAIN[:40]]


def frame(triples, labelled=False):
    table = pd.DataFrame(triples, columns=["head", "relation", "tail"])
    if not labelled:
        return table
    return pd.concat([table.assign(label="1"), table.assign(tail=NAMES[100 : 100 + len(table)], label="-1")])


def preset(model, training, validation, testing=SKIPS[:1], labelled=False):
    dataset = TextDataset.from_frames(frame(training), frame(validation, labelled), frame(testing, labelled))
    return get_preset(model, dataset.training)["pipeline"]


def labelled_toy():
    toy = toy_dataset(40)
    training, *others = (frame(factory.triples) for factory in (toy.training, toy.validation, toy.testing))
    others = (pd.concat([x.assign(label="1"), x.assign(tail=x["head"], label="-1")]) for x in others)
    return TextDataset.from_frames(training, *others, entities=toy.entities)


def test_complex_is_held_back_less_the_more_missing_links_have_a_twin():
    def penalty(twins, testing=SKIPS[:1]):
        validation = REVERSED[1 : 1 + twins] + SKIPS[1 + twins :]
        return preset("FastComplEx", CHAIN, validation, testing)["model_kwargs"]["regularizer_kwargs"]["weight"]

    penalties = [penalty(twins) for twins in (0, 15, 25, 32, 39)]
    assert penalties == sorted(set(penalties), reverse=True)
    assert penalties[-1] > 0
    assert penalty(0, REVERSED) == penalties[0]


def classification_data(training, true, false):
    rows = pd.concat([frame(true).assign(label="1"), frame(false).assign(label="-1")])
    return TextDataset.from_frames(frame(training), rows, rows)


def test_a_trial_gives_unit_vectors_where_nearness_tells_and_probabilities_where_popularity_does():
    state, far = torch.get_rng_state(), [(head, "next", NAMES[100 + n]) for n, (head, _, _) in enumerate(SKIPS)]
    options = get_preset("FastTransE", classification_data(CHAIN, SKIPS, far).training)["pipeline"]["model_kwargs"]
    assert (options["entity_constrainer"], options.get("softmax_scale")) == ("normalize", None)

    # Each head's rare answer is near it, through another relation. The true answer is the hub.
    heads, rare = NAMES[150:190], NAMES[200:240]
    training = [(name, "next", NAMES[0]) for name in NAMES[1:150]]
    training += [(head, relation, tail) for head, tail in zip(heads, rare, strict=True) for relation in ("by", "at")]
    training += [(tail, relation, head) for head, relation, tail in training[149:]]
    true, false = [(head, "next", NAMES[0]) for head in heads], list(zip(heads, ["next"] * 40, rare, strict=True))
    options = get_preset("FastTransE", classification_data(training, true, false).training)["pipeline"]["model_kwargs"]
    assert (options["entity_constrainer"], options.get("softmax_scale")) == (None, 1.0)
    assert torch.get_rng_state().equal(state)


def test_unlabelled_graphs_get_the_preset_for_ranking():
    options = preset("FastTransE", CHAIN, SKIPS[1:])["model_kwargs"]
    assert (options["entity_constrainer"], options.get("softmax_scale")) == (None, None)


@pytest.fixture(params=["nearness", "probability"])
def winner(request, monkeypatch):
    position = ["nearness", "probability"].index(request.param)
    monkeypatch.setattr("pykeen_ate.models.base_presets.most_accurate", lambda *_: position)
    return request.param


@pytest.mark.parametrize("base", ["TransH", "ComplEx"])
def test_the_presets_for_classification_keep_their_promises_in_a_saved_run(base, winner, tmp_path):
    dataset = labelled_toy()
    result = pykeen_ate.train(dataset, f"Fast{base}", epochs=2, use_tqdm=False)
    model, triples = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model, dataset.testing.mapped_triples
    if winner == "probability":
        expected = model.predict_t(triples[:, :2]).log_softmax(dim=1).gather(1, triples[:, 2:]).squeeze(1)
        torch.testing.assert_close(classification_scores(model, triples), expected)
        return
    lengths = model.entity_representations[0]().norm(dim=1)
    torch.testing.assert_close(lengths, torch.ones_like(lengths))
    if base == "ComplEx":
        assert (model.relation_representations[0]() - 1).abs().max().item() == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("rate", [0.0, 0.003])
def test_transr_starts_as_transe_and_its_matrices_have_their_own_rate(rate):
    options = {"optimizer_kwargs": {"matrix_lr": rate}, "training_kwargs": {"batch_size": 4096}}  # one step
    model = pykeen_ate.train(toy_dataset(24), "FastTransR", epochs=1, use_tqdm=False, **options).model
    moved = (model.relation_representations[1]() - torch.eye(100)).abs().max()
    assert moved.item() == pytest.approx(rate, abs=1e-5)


@pytest.mark.parametrize("base", ["TransE", "TransR", "ComplEx"])
def test_aate_on_labelled_data_shares_its_base_and_is_saved(base, winner, tmp_path):
    dataset, options = labelled_toy(), {"epochs": 2, "use_tqdm": False}
    alone = pykeen_ate.train(dataset, f"Fast{base}", **options).model
    sizes = {"word_dim": 8, "hidden_dim": 8}
    result = pykeen_ate.train(dataset, "AATE", base=base, model_kwargs=sizes, optimizer_kwargs={"lr": 0.0}, **options)
    torch.testing.assert_close(result.model.base.entity_representations[0](), alone.entity_representations[0]())
    loaded = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model
    assert loaded.alpha == result.model.alpha
    assert loaded.alphas().equals(result.model.alphas())


def test_alpha_is_chosen_by_the_accuracy_that_is_reported(winner):
    dataset = labelled_toy()
    model = pykeen_ate.train(dataset, "ATE", epochs=1, model_kwargs={"word_dim": 8, "hidden_dim": 8}).model
    evaluator, expected, reported = TripleClassificationEvaluator(dataset), [], []
    with torch.no_grad():
        validation = _Labels(model, torch.zeros_like(model.interaction.alphas), dataset.labelled["validation"])
    for seed in range(8):
        choice = torch.randint(len(ALPHAS), (2, len(GROUPS)), generator=torch.Generator().manual_seed(seed))
        model.interaction.alphas.copy_(torch.tensor(ALPHAS)[choice].repeat_interleave(2, dim=0))
        reported.append(evaluator.evaluate(model, dataset.validation.mapped_triples).get_metric("accuracy"))
        expected.append(validation.outcomes(choice).mean().item())
    assert len(set(reported)) > 1
    assert expected == pytest.approx(reported)
