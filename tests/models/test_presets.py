"""Presets adapt to the graph and to its validation split, and never to its test split."""

import pandas as pd
import pytest
import torch

import pykeen_ate
from pykeen_ate import TextDataset, get_preset
from pykeen_ate.evaluation import TripleClassificationEvaluator
from pykeen_ate.models.ate.alpha import ALPHAS, _accuracies
from tests.toy import NAMES, toy_dataset

CHAIN = [(NAMES[number], "next", NAMES[number + 1]) for number in range(200)]
STAR = [(name, "next", NAMES[number % 2]) for number, name in enumerate(NAMES[2:202])]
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


@pytest.mark.parametrize(
    ("training", "labelled", "constrainer"), [(CHAIN, True, "normalize"), (CHAIN, False, None), (STAR, True, None)]
)
def test_only_labelled_graphs_without_hubs_get_unit_vectors(training, labelled, constrainer):
    options = preset("FastTransE", training, SKIPS[1:], labelled=labelled)["model_kwargs"]
    assert options["entity_constrainer"] == constrainer


def test_transh_keeps_unit_entities_on_labelled_data():
    model = pykeen_ate.train(labelled_toy(), "FastTransH", epochs=2, use_tqdm=False).model
    lengths = model.entity_representations[0]().norm(dim=1)
    torch.testing.assert_close(lengths, torch.ones_like(lengths))


@pytest.mark.parametrize("rate", [0.0, 0.003])
def test_transr_starts_as_transe_and_its_matrices_have_their_own_rate(rate):
    options = {"optimizer_kwargs": {"matrix_lr": rate}, "training_kwargs": {"batch_size": 4096}}  # one step
    model = pykeen_ate.train(toy_dataset(24), "FastTransR", epochs=1, use_tqdm=False, **options).model
    moved = (model.relation_representations[1]() - torch.eye(100)).abs().max()
    assert moved.item() == pytest.approx(rate, abs=1e-5)


@pytest.mark.parametrize("base", ["TransE", "TransH", "TransR"])
def test_aate_on_labelled_data_shares_its_base_and_is_saved(base, tmp_path):
    dataset, options = labelled_toy(), {"epochs": 2, "use_tqdm": False}
    alone = pykeen_ate.train(dataset, f"Fast{base}", **options).model
    sizes = {"word_dim": 8, "hidden_dim": 8}
    result = pykeen_ate.train(dataset, "AATE", base=base, model_kwargs=sizes, optimizer_kwargs={"lr": 0.0}, **options)
    torch.testing.assert_close(result.model.base.entity_representations[0](), alone.entity_representations[0]())
    assert pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model.alpha == result.model.alpha


def test_alpha_is_chosen_by_the_accuracy_that_is_reported():
    dataset = labelled_toy()
    model = pykeen_ate.train(dataset, "ATE", epochs=1, model_kwargs={"word_dim": 8, "hidden_dim": 8}).model
    evaluator, reported = TripleClassificationEvaluator(dataset), []
    with torch.no_grad():
        accuracies = _accuracies(model, dataset.labelled["validation"])
    for alpha in ALPHAS:
        model.interaction.alpha.fill_(alpha)
        reported.append(evaluator.evaluate(model, dataset.validation.mapped_triples).get_metric("accuracy"))
    assert len(set(reported)) > 1
    assert accuracies.tolist() == pytest.approx(reported)
