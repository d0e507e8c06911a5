"""Your own files and our models by name: in a configuration with a result tracker, and in a hyper-parameter study."""

from pathlib import Path

from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline_from_config
from pykeen.predict import predict_target
from pykeen.trackers import PythonResultTracker

files = {"path": str(Path(__file__).parent / "week" / "instruments.obo"), "create_inverse_triples": True}
names = {"dataset": "TextPathDataset", "dataset_kwargs": files, "model": "TextEnhanced"}
options = {"base": "QuatE", "encoder": "skipgram"}

tracker = PythonResultTracker()
config = {"metadata": {}, "pipeline": {**names, "model_kwargs": options, "training_kwargs": {"num_epochs": 3}}}
result = pipeline_from_config(config, result_tracker=tracker, random_seed=0)
print("Epochs in the tracker:", sum("loss" in metrics for metrics in tracker.metrics.values()))

head, _, tail = result.training.triples[0]
ranked = predict_target(result.model, head=head, tail=tail, triples_factory=result.training).df
print("Relations ranked:", len(ranked), "of", result.training.real_num_relations)

study = hpo_pipeline(**names, model_kwargs=options, epochs=1, n_trials=2).study
print("Searched:", *sorted(name for name in study.best_params if name.startswith("model.")))
