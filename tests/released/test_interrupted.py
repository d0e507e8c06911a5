"""A training that a released version left unfinished goes on, and ends as it would have then."""

import logging
import shutil

import pytest
import torch
from pykeen.training.callbacks import TrainingCallback

import pykeen_ate
from tests.released.archives import assert_close

MODEL = {
    "embedding_dim": 4,
    "entity_initializer": "uniform",
    "relation_initializer": "uniform",
    "regularizer_kwargs": {"weight": 0.11},
}
#: A state is known by its settings, and these are each release's preset. `answers/resume_preset.json` has all of 2's.
SETTINGS = {
    1: {"training_loop_kwargs": {"num_negatives": 1024, "self_negative": False}, "lr_scheduler": None},
    2: {"training_loop_kwargs": {"num_negatives": 512, "self_negative": True}, "optimizer_kwargs": {"lr": 0.3}},
}


@pytest.fixture(autouse=True)
def _float32(monkeypatch):
    """The archives were trained in float32."""
    monkeypatch.setattr("pykeen_ate.nn.precision.has_fast_bfloat16", lambda _: False)


def finish(released, **options):
    graph = released.predictor("RotatE").graph
    training = graph.factory()
    others = (training.clone_and_exchange_triples(graph.splits[split]) for split in ("testing", "validation"))
    dataset = pykeen_ate.TextDataset(training, *others)
    options |= {"model_kwargs": MODEL, **SETTINGS[released.version]}
    result = pykeen_ate.train(dataset, "FastComplEx", epochs=4, device="cpu", **options)
    return {**result.model.state_dict(), "losses": torch.tensor(result.losses)}


@pytest.mark.parametrize("version", [1, 2])
def test_an_interrupted_training_resumes(released, tmp_path, caplog):
    state = shutil.copytree(released / "resume", tmp_path / "resume")
    with caplog.at_level(logging.INFO, "pykeen_ate"):
        outcome = finish(released, resume_directory=state)
    assert "Resuming after epoch 2" in caplog.text
    assert_close(outcome, released.answers("resume"))


@pytest.mark.parametrize("version", [2])
def test_pykeens_checkpoint_resumes(released, tmp_path):
    epochs = []

    class NoteEpochs(TrainingCallback):
        def post_epoch(self, epoch, epoch_loss, **kwargs):
            epochs.append(epoch)

    folder = shutil.copytree(released / "checkpoints", tmp_path / "checkpoints")
    saving = {"checkpoint_name": "interrupted.pt", "checkpoint_directory": folder, "checkpoint_frequency": 0}
    outcome = finish(released, training_kwargs={**saving, "callbacks": [NoteEpochs()]})
    assert epochs == [3, 4]
    assert_close(outcome, released.answers("checkpoint"))
