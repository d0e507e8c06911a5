import dataclasses
import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from pykeen.models import DistMult, TransE
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory

from pykeen_ate import InputError, load, save, train
from pykeen_ate.models.presets import MODELS


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_json(run, name, change):
    """Edit a file and mend its checksum, as someone who edits a run on purpose would."""
    content = json.loads((run / name).read_text())
    change(content)
    (run / name).write_text(json.dumps(content))
    if name != "run.json":
        checksum = hashlib.sha256((run / name).read_bytes()).hexdigest()
        edit_json(run, "run.json", lambda manifest: manifest["files"].update({name: checksum}))


@pytest.fixture
def run(saved, tmp_path):
    return Path(shutil.copytree(saved("FastTransE"), tmp_path / "run"))


@pytest.mark.parametrize("name", [*MODELS, "DistMult"])
def test_a_loaded_run_scores_exactly_as_before(name, dataset, trained, loaded, saved):
    before, predictor, triples = trained(name).model, loaded(name), dataset.testing.mapped_triples
    for target in ("head", "tail"):
        assert torch.equal(before.predict(triples, target), predictor.model.predict(triples, target))
    assert torch.equal(before.predict_hrt(triples), predictor.model.predict_hrt(triples))
    assert (predictor.entities, predictor.entity_to_id) == (dataset.entities, dataset.entity_to_id)
    assert {path.suffix for path in contents(saved(name))} == {".json", ".parquet", ".safetensors"}
    assert predictor.results["metrics"] == trained(name).metric_results.to_dict()


def test_a_tuned_transformer_is_saved(dataset, tiny_transformer, tmp_path):
    options = {"embedding_dim": 8, "alpha": 0.5, "encoder": tiny_transformer, "encoder_kwargs": {"trainable": True}}
    result, triples = train(dataset, "AATE", epochs=1, model_kwargs=options), dataset.testing.mapped_triples
    predictor = load(save(result, tmp_path / "run"))
    assert torch.equal(predictor.model.predict_hrt(triples), result.model.predict_hrt(triples))


def test_loading_leaves_the_random_stream_alone(run):
    state = torch.get_rng_state()
    load(run)
    assert torch.equal(state, torch.get_rng_state())


def test_only_a_run_is_replaced_and_only_if_asked(trained, run, tmp_path):
    (run / "notes.txt").write_text("mine")
    before = contents(run)
    with pytest.raises(InputError, match="already holds a run"):
        save(trained("FastComplEx"), run)
    for path in (tmp_path, run / "notes.txt"):
        with pytest.raises(InputError, match="not a run"):
            save(trained("FastComplEx"), path, overwrite=True)
    assert contents(run) == before
    save(trained("FastComplEx"), run, overwrite=True)
    assert type(load(run).model).__name__ == "FastComplEx"
    assert (run / "notes.txt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [run]


def test_a_failure_at_the_last_step_keeps_the_old_run(trained, run, tmp_path, monkeypatch):
    before, rename = contents(run), Path.rename

    def fail_for_the_draft(source, target):
        if source.name == "draft":
            raise OSError("disk full")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_for_the_draft)
    with pytest.raises(OSError, match="disk full"):
        save(trained("FastComplEx"), run, overwrite=True)
    assert (contents(run), list(tmp_path.iterdir())) == (before, [run])


def test_damage_to_any_file_is_noticed(run):
    for name, content in contents(run).items():
        (run / name).write_bytes(content[: len(content) // 2])
        with pytest.raises(InputError, match=f"damaged: '?{name}"):
            load(run)
        (run / name).unlink()
        with pytest.raises(InputError, match=str(name)):
            load(run)
        (run / name).write_bytes(content)


def test_a_link_is_not_followed(run, tmp_path):
    (run / "entities.parquet").rename(tmp_path / "outside")
    (run / "entities.parquet").symlink_to(tmp_path / "outside")
    with pytest.raises(InputError, match="is a link"):
        load(run)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("run.json", {"format_version": 1000}, "upgrade"),
        ("run.json", {"files": {"../outside": ""}}, "is missing"),
        ("model.json", {"name": "collections.Counter"}, "not registered"),
        ("model.json", {"settings": {"embedding_dim": 3}}, "damaged"),
        ("model.json", {"settings": {"resume_directory": "somewhere"}}, "may not have"),
        ("model.json", {"settings": {"encoder_kwargs": {"word_vectors": "vectors"}}}, "may not have"),
        ("model.json", {"settings": {"anything": ["../outside"]}}, "may not have"),
    ],
)
def test_an_edited_run_is_refused(run, name, change, message):
    edit_json(run, name, lambda content: content.update(change))
    with pytest.raises(InputError, match=message) as error:
        load(run)
    assert "\n" not in str(error.value)


def test_a_model_that_cannot_be_rebuilt_is_refused(trained, dataset, tmp_path):
    class Custom(DistMult):
        pass

    options = {"triples_factory": dataset.training, "random_seed": 0}
    for model, message in [
        (TransE(scoring_fct_norm=2, **options), "scores differently"),
        (Custom(**options), "regist"),
    ]:
        with pytest.raises(InputError, match=message):
            save(dataclasses.replace(trained("DistMult"), model=model, configuration={}), tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_dataset_must_be_the_one_trained_on(trained, dataset, tmp_path):
    assert "testing" in load(save(trained("DistMult"), tmp_path / "whole", dataset=dataset)).graph.splits
    with pytest.raises(InputError, match="not those that the model was trained on"):
        save(trained("DistMult"), tmp_path / "other", dataset=dataset.remix(random_state=0))


def test_a_run_without_validation_triples_says_so(dataset, tmp_path, caplog):
    training = TriplesFactory(dataset.training.mapped_triples, dataset.entity_to_id, dataset.relation_to_id)
    options = {"epochs": 1, "random_seed": 0, "evaluator": "DetailedRank"}
    result = pipeline(training=training, testing=dataset.testing, model="TransE", **options)
    predictor = load(save(result, tmp_path / "run"))
    assert len(predictor.classify([("007", "eats", "NA")])) == 1
    assert "no validation triples" in caplog.text
    assert predictor.suggest(5)["probability"].between(0, 1).sum() == 5
    assert f"{result.get_metric('mrr'):.3f}" in predictor.report(tmp_path / "page.html").read_text()
