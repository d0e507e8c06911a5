"""Ordinary PyKEEN calls, on our models and under our loop."""

import gc
import logging
import weakref

import pytest
import torch
from pykeen.hpo import hpo_pipeline
from pykeen.nn.init import PretrainedInitializer
from pykeen.training.callbacks import TrainingCallback

import pykeen_ate
from pykeen_ate.text.sentence_encoder import SentenceEncoder
from pykeen_ate.training import SharedNegativesTrainingLoop
from tests.toy import all_scores, run, toy_dataset

BILSTM = {"word_dim": 8, "hidden_dim": 8}
OPTIONS = {"AATE": BILSTM, "ATE": BILSTM, "NLTransE": {"word_vectors": "skipgram"}}
OPTIONS["TextFusion"] = {"encoder": "skipgram", "sources": "structure,descriptions"}


def train(model, model_kwargs=None, **options):
    model_kwargs = {"embedding_dim": 16, **OPTIONS.get(model, {}), **(model_kwargs or {})}
    return pykeen_ate.train(toy_dataset(24), model, model_kwargs=model_kwargs, **options)


def assert_survived(model, given, copy):
    assert given.equal(copy)
    vectors = model.entity_representations[0]()
    vectors = torch.view_as_real(vectors) if vectors.is_complex() else vectors
    assert torch.cosine_similarity(vectors.flatten(1), given.flatten(1)).min() > 0.8  # noise has about 0


@pytest.mark.parametrize("model", ["FastTransE", "FastTransH", "FastTransR", "FastComplEx", "NLTransE", "ATE", "AATE"])
def test_pretrained_vectors_survive_the_presets(model, tmp_path):
    torch.manual_seed(0)
    given = 3 * torch.randn(24, 16, *([2] if model == "FastComplEx" else []))
    copy, options = given.clone(), {"entity_initializer": PretrainedInitializer(given)}
    result = train(model, {"base_kwargs": options} if model.endswith("ATE") else options, epochs=1)
    assert_survived(result.model, given, copy)
    assert "0x" not in str(result.model)  # PyKEEN matches a checkpoint on this text
    pykeen_ate.save(result, tmp_path / "run")


@pytest.mark.parametrize(("model", "loop"), [("FastTransH", "sLCWA"), ("ERMLP", "SharedNegatives"), ("AATE", "sLCWA")])
def test_pretrained_vectors_survive_a_plain_pipeline(model, loop):
    torch.manual_seed(0)
    given = 3 * torch.randn(24, 16)
    copy, options = given.clone(), {"embedding_dim": 16, "entity_initializer": PretrainedInitializer(given)}
    options = {"base": "DistMult", "base_kwargs": options, "base_epochs": 1, **BILSTM} if model == "AATE" else options
    assert_survived(run(toy_dataset(24), model, model_kwargs=options, training_loop=loop).model, given, copy)


def test_adamw_trains_and_keeps_its_decay_apart_from_the_gradient():
    def weights(optimizer):
        result = train("FastComplEx", optimizer=optimizer, optimizer_kwargs={"lr": 0.05, "weight_decay": 0.1})
        assert result.losses[-1] < result.losses[0]
        return result.model.entity_representations[0]()

    assert not weights("adamw").equal(weights("adam"))
    assert len(run(toy_dataset(24), "DistMult", 2, optimizer="adamw", training_loop="SharedNegatives").losses) == 2


def test_hpo_searches_the_rates_of_our_optimizer():
    result = hpo_pipeline(
        dataset=toy_dataset(24),
        model="FastComplEx",
        training_loop="SharedNegatives",
        loss="SampledSoftmax",
        optimizer="AdagradAdam",
        epochs=1,
        n_trials=2,
    )
    assert len({trial.params["optimizer.lr"] for trial in result.study.trials if trial.value is not None}) == 2


class Interrupt(TrainingCallback):
    def __init__(self, epoch):
        super().__init__()
        self.epoch = epoch

    def post_epoch(self, epoch, epoch_loss, **_):
        if epoch == self.epoch:
            raise KeyboardInterrupt


def falling():
    """Give a stopper for which the first epoch is the best, and which fires after the fifth."""
    return {"metric": "inverse_harmonic_mean_rank", "frequency": 1, "patience": 4, "relative_delta": 100.0}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("AATE", {}),
        ("FastTransE", {"stopper_kwargs": falling()}),
        ("FastTransE", {"optimizer": "SGD", "epochs": 4}),
    ],
    ids=["scheduler", "stopper", "stateless optimizer"],
)
def test_pykeens_checkpoints_resume_a_preset(model, options, tmp_path):
    saving = {"checkpoint_name": "a.pt", "checkpoint_directory": tmp_path, "checkpoint_frequency": 0}
    whole = train(model, **options)
    with pytest.raises(KeyboardInterrupt):
        train(model, training_kwargs={**saving, "callbacks": Interrupt(3)}, **options)
    resumed = train(model, training_kwargs={**saving, "callbacks": Interrupt(1)}, **options)
    assert resumed.losses == whole.losses
    assert all_scores(resumed.model).equal(all_scores(whole.model))


@pytest.mark.parametrize("heap_is_frozen", [False, True])
def test_a_deleted_model_is_freed(heap_is_frozen, monkeypatch):
    if not heap_is_frozen:  # as Python 3.12 starts
        gc.unfreeze()
        count = gc.get_freeze_count
        monkeypatch.setattr(gc, "get_freeze_count", lambda: count() + 375)
    factory = toy_dataset(24).training
    model = pykeen_ate.FastTransE(triples_factory=factory, random_seed=0)
    model.cycle = [model]
    SharedNegativesTrainingLoop(model=model, triples_factory=factory).train(factory)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_log_gets_a_line_for_each_stage_and_no_bar(capfd, caplog):
    with caplog.at_level(logging.INFO, "pykeen_ate"):
        train("AATE", epochs=1)
    assert "\r" not in capfd.readouterr().err
    assert "Training the base: " in caplog.text
    assert "Training: " in caplog.text


@pytest.mark.parametrize("through", ["preset", "pipeline"])
def test_zero_shot_fusion_answers_untrained_and_is_saved(through, tmp_path):
    dataset, options = toy_dataset(60), {"model_kwargs": {"encoder": "skipgram"}}
    options |= {"resume_directory": tmp_path / "state"} if through == "preset" else {}
    result = (pykeen_ate.train if through == "preset" else run)(dataset, "ZeroShotFusion", **options)
    assert result.get_metric("mrr") > 0.3  # chance is 0.08
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run", dataset=dataset))
    assert all_scores(predictor.model).equal(all_scores(result.model))


def test_the_encoder_is_given_the_device(tiny_transformer, monkeypatch):
    devices, encode = [], SentenceEncoder.encode
    monkeypatch.setattr(
        SentenceEncoder, "encode", lambda self, texts: devices.append(self.device) or encode(self, texts)
    )

    def device(**options):
        devices.clear()
        train("NLTransE", {"word_vectors": tiny_transformer}, epochs=1, **options)
        return devices[0]

    assert device(device="cpu:0") == torch.device("cpu:0") != device()


@pytest.mark.parametrize(("model", "option"), [("NLTransE", "word_vectors"), ("ZeroShotFusion", "encoder")])
def test_a_run_that_is_loaded_on_the_cpu_encodes_there(model, option, tiny_transformer, tmp_path, monkeypatch):
    result = pykeen_ate.train(toy_dataset(24), model, epochs=1, model_kwargs={option: tiny_transformer})
    path = pykeen_ate.save(result, tmp_path / "run")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    loaded = pykeen_ate.load(path, device="cpu").model
    text = loaded.entities.words if model == "NLTransE" else loaded.text.encoded
    assert text.vectorizer.device.type == "cpu"
