"""When ATE fits what, and that an option changes only what it names."""

import pytest
import torch
from pykeen.datasets import Nations
from pykeen.trackers import MultiResultTracker, PythonResultTracker, WANDBResultTracker

import pykeen_ate
from pykeen_ate.graph.directions import Directed
from pykeen_ate.models.ate.objective import ATEObjective
from pykeen_ate.text.table import TextRecord, TextTable
from tests.models.test_ate import SMALL, make
from tests.toy import all_scores, run, toy_dataset


def train(epochs=1, **options):
    options["model_kwargs"] = {"embedding_dim": 8, "word_dim": 8, "hidden_dim": 6, **options.get("model_kwargs", {})}
    return pykeen_ate.train(toy_dataset(24), "AATE", epochs=epochs, **options)


@pytest.mark.parametrize(("base", "recall"), [("TransE", 0.9), ("ComplEx", 0.78)])
@pytest.mark.parametrize("name", ["auto", "Learned"])
def test_a_filters_option_keeps_the_default_recall(base, recall, name, monkeypatch):
    monkeypatch.setattr("pykeen_ate.mentions.LearnedFilter._fit", lambda *_: {})  # only the settings matter

    def settings(**options):
        return make(
            base=base, reader="paper", relation_filter=name, relation_filter_kwargs=options
        ).mentions.relation_filter.settings()

    assert settings(min_pairs=4) == settings() | {"min_pairs": 4, "recall": recall}
    assert settings(recall=None)["recall"] is None


def test_an_option_keeps_the_presets_others_at_any_depth():
    options = {"model_kwargs": {"regularizer_kwargs": {"apply_only_once": False}}, "optimizer": "adagrad_adam"}
    results = [pykeen_ate.train(toy_dataset(24), "FastComplEx", epochs=1, **given) for given in ({}, options)]
    assert all_scores(results[0].model).equal(all_scores(results[1].model))


@pytest.mark.parametrize("name", ["auto", "learned", "none"])
def test_a_saved_run_keeps_its_relation_filter(name, tmp_path):
    result = train(model_kwargs={"relation_filter": name, "relation_filter_kwargs": {}})
    loaded = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model
    assert loaded.settings["relation_filter"] == name
    assert loaded.settings == result.model.settings


def test_a_fitted_model_never_trains(tmp_path, monkeypatch):
    result = train()
    path = pykeen_ate.save(result, tmp_path / "run")
    monkeypatch.setattr("pykeen.training.TrainingLoop.train", lambda *_, **__: pytest.fail("it trained"))
    monkeypatch.setattr("pykeen_ate.models.ate.alpha.search", lambda *_: pytest.fail("it chose α"))
    model = pykeen_ate.load(path).model
    assert all_scores(model).equal(all_scores(result.model))
    base = all_scores(model.base)
    assert all_scores(model.reset_parameters_()).equal(base)


def test_every_stage_is_tracked_with_all_its_epochs():
    tracker = PythonResultTracker()
    train(epochs=22, stopper=None, result_tracker=tracker)
    assert all("loss" in tracker.metrics[epoch] for epoch in range(1, 23))
    assert "base.loss" in tracker.metrics[1]
    assert any(key.startswith("base.validation.") for key in tracker.metrics[5])
    assert tracker.configuration["base.training_kwargs"]["num_epochs"] == 22
    assert any("calibration.alpha" in metrics for metrics in tracker.metrics.values())


def test_a_stage_does_not_advance_the_step_of_weights_and_biases():
    from pykeen_ate.training.tracker import StageTracker

    class Recording(WANDBResultTracker):
        def __init__(self):
            self.steps = []

        def log_metrics(self, metrics, step=None, prefix=None):
            self.steps.append(step)

    StageTracker(MultiResultTracker([tracker := Recording()]), "base").log_metrics({"loss": 1.0}, step=20)
    assert tracker.steps == [0]


@pytest.mark.parametrize("inverse", [False, True])
def test_a_bare_pipeline_trains_the_objective_on_each_training_triple(inverse, monkeypatch):
    seen, gradients, objective = [], [], ATEObjective.__call__

    def recording(self, positives, *args, **kwargs):
        seen.append(positives)
        loss = objective(self, positives, *args, **kwargs)
        loss.register_hook(gradients.append)
        return loss

    monkeypatch.setattr(ATEObjective, "__call__", recording)
    dataset = toy_dataset(24, inverse=inverse)
    run(dataset, "AATE", model_kwargs=SMALL, training_kwargs={"batch_size": 16})
    expected = dataset.training._add_inverse_triples_if_necessary(dataset.training.mapped_triples)
    assert torch.cat(seen).unique(dim=0).equal(expected.unique(dim=0))
    assert len(gradients) == len(seen)


@pytest.mark.parametrize("name", ["ATE", "AATE"])
def test_the_default_encoders_tell_the_entities_of_a_small_graph_apart(name):
    model = getattr(pykeen_ate, name)(triples_factory=Nations().training, random_seed=0).eval()
    inputs = model.interaction.text_side.inputs
    states = inputs.encoder.encode([record.passage for record in inputs.entities], "en")
    assert torch.pdist(torch.stack([own.float().mean(dim=0) for own in states])).min() > 1e-4


def test_our_loop_trains_on_the_mentioned_triples_only(monkeypatch):
    dataset = toy_dataset(24)
    records = [
        record if number % 2 else TextRecord(record.id, record.name) for number, record in enumerate(dataset.entities)
    ]
    seen, batch_loss = [], pykeen_ate.AATE.batch_loss

    def recording(self, batch, *args):
        seen.append(batch.positives)
        return batch_loss(self, batch, *args)

    monkeypatch.setattr(pykeen_ate.AATE, "batch_loss", recording)
    model = pykeen_ate.train(dataset.replace(entities=TextTable(records)), "AATE", epochs=1, model_kwargs=SMALL).model
    triples = Directed.both_ways(dataset.training.mapped_triples)
    mentioned = triples[model.mentions.select(triples.numpy(), 1)[0]]
    assert 0 < len(mentioned) < len(triples)
    assert torch.cat(seen).unique(dim=0).equal(mentioned.unique(dim=0))


@pytest.mark.parametrize("has_validation", [True, False])
def test_the_text_stage_stops_when_validation_does_and_keeps_the_best_weights(has_validation):
    dataset = toy_dataset(24)
    if not has_validation:
        dataset = pykeen_ate.TextDataset(dataset.training, dataset.testing)
    options = {"model_kwargs": SMALL, "optimizer_kwargs": {"dense_lr": 0.05}}
    result = pykeen_ate.train(dataset, "AATE", epochs=200, **options)
    assert result.stopper.stopped
    assert len(result.stopper.results) == result.stopper.best_epoch + 2 < 200
    assert result.model.validation_loss() == pytest.approx(result.stopper.best_metric)
    assert result.model.is_calibrated
