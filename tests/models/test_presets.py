"""Presets adapt to the graph and to its validation split, and never to its test split."""

import pandas as pd
import pytest
import torch
from pykeen.datasets import Nations
from pykeen.predict import predict_target
from pykeen.training.callbacks import TrainingCallback

import pykeen_ate
from pykeen_ate import TextDataset, get_preset
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import TripleClassificationEvaluator, classification_scores
from pykeen_ate.mentions.triple_mentions import GROUPS
from pykeen_ate.models.ate.alpha import ALPHAS, _Labels
from tests.toy import NAMES, all_scores, toy_dataset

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


def options_for_classification(dataset):
    return get_preset("FastTransE", dataset.training, task="classification")["pipeline"]["model_kwargs"]


def test_a_trial_gives_unit_vectors_where_nearness_tells_and_probabilities_where_popularity_does():
    state, far = torch.get_rng_state(), [(head, "next", NAMES[100 + n]) for n, (head, _, _) in enumerate(SKIPS)]
    options = options_for_classification(classification_data(CHAIN, SKIPS, far))
    assert (options["entity_constrainer"], options.get("softmax_scale")) == ("normalize", None)

    # Each head's rare answer is near it, through another relation. The true answer is the hub.
    heads, rare = NAMES[150:190], NAMES[200:240]
    training = [(name, "next", NAMES[0]) for name in NAMES[1:150]]
    training += [(head, relation, tail) for head, tail in zip(heads, rare, strict=True) for relation in ("by", "at")]
    training += [(tail, relation, head) for head, relation, tail in training[149:]]
    true, false = [(head, "next", NAMES[0]) for head in heads], list(zip(heads, ["next"] * 40, rare, strict=True))
    options = options_for_classification(classification_data(training, true, false))
    assert (options["entity_constrainer"], options.get("softmax_scale")) == (None, 1.0)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("model", ["FastTransE", "ATE"])
def test_labels_on_the_validation_split_change_no_ranking(model):
    labelled = labelled_toy()
    plain = TextDataset(labelled.training, labelled.testing, labelled.validation)
    options = {"model_kwargs": {"word_dim": 8, "hidden_dim": 8}} if model == "ATE" else {}
    models = [pykeen_ate.train(dataset, model, epochs=1, **options).model for dataset in (labelled, plain)]
    assert all_scores(models[0]).equal(all_scores(models[1]))
    with pytest.raises(InputError, match="label the validation"):
        get_preset(model, plain.training, task="classification")


@pytest.mark.parametrize(
    ("results", "position"),
    [([0.3, 0.2], 0), ([0.3, 0.4, 0.3], 1), ([0.3, 0.4, 0.3999], 1.5), ([0.1, 0.2, 0.3, 0.4], 3)],
)
def test_a_small_dense_graph_gets_the_penalty_that_validation_prefers(results, position, monkeypatch):
    tried = []

    def trial(preset, *_):
        tried.append(preset["model_kwargs"]["regularizer_kwargs"]["weight"])
        return results[len(tried) - 1]

    monkeypatch.setattr("pykeen_ate.models.trial._try", trial)
    preset("FastComplEx", CHAIN, SKIPS)
    assert not tried  # a sparse graph is spared the time
    options = get_preset("FastComplEx", TextDataset.from_dataset(Nations()).training)["pipeline"]["model_kwargs"]
    assert len(tried) == len(results)
    assert tried == sorted(set(tried), reverse=True)
    assert options["regularizer_kwargs"] == {"weight": pytest.approx(tried[0] / 3**position, rel=0.01)}


@pytest.mark.parametrize("model", ["FastComplEx", "FastTransR", "NLTransE", "AATE"])
def test_epochs_can_be_more_than_the_presets(model):
    config = get_preset(model, toy_dataset(24).training, epochs=50)["pipeline"]
    assert config["training_kwargs"]["num_epochs"] == 50


class Rates(TrainingCallback):
    rates: tuple[float, ...] = ()

    def post_epoch(self, epoch, epoch_loss, **_):
        self.rates += (self.optimizer.param_groups[0]["lr"],)


@pytest.mark.parametrize("epochs", [3, 6, 9])
def test_the_rate_falls_over_however_many_epochs(epochs):
    options = {"num_epochs": epochs, "callbacks": (seen := Rates())}
    result = pykeen_ate.train(toy_dataset(24), "FastTransE", epochs=4, stopper=None, training_kwargs=options)
    assert list(seen.rates) == sorted(set(seen.rates), reverse=True)
    assert 0 < seen.rates[-1] < 0.3 * seen.rates[0]
    assert len(result.losses) == epochs


@pytest.mark.parametrize("model", ["FastComplEx", "FastTransR", "ATE"])
def test_predict_target_gives_the_users_own_relation_ids(model):
    dataset = toy_dataset(24)
    options = {"model_kwargs": {"word_dim": 8, "hidden_dim": 8, "alpha": 0.5}} if model == "ATE" else {}
    model = pykeen_ate.train(dataset, model, epochs=1, **options).model
    expected = model.predict_hrt(torch.tensor([[0, 0, 1], [0, 1, 1]])).flatten().tolist()
    for targets, ids in ((None, [0, 1]), (["near"], [1]), (["kind_of", "near"], [0, 1])):
        table = predict_target(model, head=0, tail=1, triples_factory=dataset.training, targets=targets).df.sort_index()
        assert table["relation_id"].tolist() == ids
        assert table["relation_label"].map(dataset.relation_to_id).tolist() == ids
        assert table["score"].tolist() == pytest.approx([expected[id_] for id_ in ids], abs=1e-4)


@pytest.fixture(params=["nearness", "probability"])
def winner(request, monkeypatch):
    position = ["nearness", "probability"].index(request.param)
    monkeypatch.setattr("pykeen_ate.models.base_presets.most_accurate", lambda *_: position)
    return request.param


@pytest.mark.parametrize("base", ["TransH", "ComplEx"])
def test_the_presets_for_classification_keep_their_promises_in_a_saved_run(base, winner, tmp_path):
    dataset = labelled_toy()
    result = pykeen_ate.train(dataset, f"Fast{base}", epochs=2, task="classification", use_tqdm=False)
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
    dataset, options = labelled_toy(), {"epochs": 2, "task": "classification", "use_tqdm": False}
    alone = pykeen_ate.train(dataset, f"Fast{base}", **options).model
    sizes = {"word_dim": 8, "hidden_dim": 8}
    result = pykeen_ate.train(dataset, "AATE", base=base, model_kwargs=sizes, optimizer_kwargs={"lr": 0.0}, **options)
    torch.testing.assert_close(result.model.base.entity_representations[0](), alone.entity_representations[0]())
    loaded = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model
    assert loaded.alpha == result.model.alpha
    assert loaded.alphas().equals(result.model.alphas())


def test_alpha_is_chosen_by_the_accuracy_that_is_reported(winner):
    dataset = labelled_toy()
    options = {"evaluator": "TripleClassification", "model_kwargs": {"word_dim": 8, "hidden_dim": 8}}
    model = pykeen_ate.train(dataset, "ATE", epochs=1, **options).model
    assert model.settings["task"] == "classification"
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
