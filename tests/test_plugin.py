"""Our names must resolve without an import of ours, whichever part of PyKEEN is imported first."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline_from_config

from pykeen_ate.models.presets import MODELS, get_preset
from tests.toy import toy_dataset

LOOK_UP = """
from pykeen.pipeline import pipeline
from pykeen import datasets, evaluation, losses, models, nn, regularizers, sampling, training
for resolver, names in {
    models.model_resolver: "ATE AATE NLTransE TextEnhanced WordAligned TextFusion FastTransE FastTransH FastTransR "
    "FastComplEx",
    nn.interaction_resolver: "ATE AATE",
    nn.representation_resolver: "Description TextEnhanced TextFused WordAligned Id",
    regularizers.regularizer_resolver: "WordAlignment N3",
    sampling.negative_sampler_resolver: "Shared Mention",
    training.training_loop_resolver: "SharedNegatives",
    losses.loss_resolver: "SampledSoftmax",
    evaluation.evaluator_resolver: "TripleClassification",
    datasets.dataset_resolver: "WordNetSample WN11Text FB13Text WN18Text WN18RRText FB15kText FB15k237Text",
}.items():
    for name in names.split():
        assert resolver.lookup(name).__module__.startswith("pykeen_ate"), name
assert datasets.dataset_resolver.lookup("WN18RR").__module__.startswith("pykeen.")
import sys
if "pytorch_lightning" not in sys.modules:  # whose metrics import transformers and NLTK themselves
    assert not {"transformers", "gensim", "sentence_transformers", "nltk", "dask"} & set(sys.modules)
"""


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "could not load" not in done.stderr.lower()


@pytest.mark.parametrize(
    "first",
    [
        *(f"pykeen.{name}" for name in ("pipeline", "models", "nn", "training", "evaluation", "datasets", "hpo")),
        "pykeen.contrib.lightning",
        *(
            f"pykeen_ate.{name}"
            for name in ("datasets", "nn", "models", "fusion", "text_fusion", "plugin", "api", "training.lightning")
        ),
    ],
)
def test_import_order(first):
    python(f"import {first}\n{LOOK_UP}")


def test_asking_pykeen_for_a_papers_model_loads_neither_fusion_nor_curating():
    python(
        "import sys; from pykeen.pipeline import pipeline\n"
        "pipeline(dataset='Nations', model='AATE', epochs=1, model_kwargs=dict(base_epochs=1, embedding_dim=4))\n"
        "parts = ('pykeen_ate.fusion', 'pykeen_ate.curation', 'pykeen_ate.runs', 'pykeen_ate.review')\n"
        "assert not [name for name in sys.modules if name.startswith(parts)]"
    )


def test_register_may_come_first():
    python(f"import pykeen_ate; pykeen_ate.register()\n{LOOK_UP}")


def test_pykeen_without_the_pipeline_loads_our_models_only_when_we_are_imported():
    python(
        "import sys, pykeen.models\n"
        "assert 'pykeen_ate.models' not in sys.modules\n"
        "import pykeen_ate\n"
        "pykeen.models.model_resolver.lookup('TextEnhanced')\n"
        "pykeen_ate.register()"
    )


def test_importing_us_first_loads_nothing_and_registers_our_names_all_the_same():
    python(
        "import sys, pykeen_ate, pykeen_ate.cli\n"
        "assert 'torch' not in sys.modules\n"
        "from pykeen.regularizers import regularizer_resolver\n"
        "regularizer_resolver.lookup('WordAlignment')\n"
        "from pykeen.models import model_resolver\n"
        "model_resolver.lookup('TextFusion')"
    )


@pytest.fixture(scope="module")
def pykeen_cli():
    from pykeen.cli import main

    def invoke(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return invoke


@pytest.mark.parametrize(
    "arguments",
    [
        "aate --base ComplEx --base-epochs 1",
        "textfusion --base-epochs 1 --encoder skipgram",
        "nltranse --word-vectors skipgram --alignment-weight 0.5 --pretraining-epochs 1",
        "textenhanced --base MuRE --encoder skipgram",
        "wordaligned --base DistMult --encoder skipgram --alignment-weight 0.1",
        "fasttransh",
    ],
)
def test_pykeen_train(pykeen_cli, arguments, tmp_path):
    pykeen_cli("train", *arguments.split(), "--dataset", "nations", "-n", 1, "--output-directory", tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["metrics"]["both"]["realistic"]["hits_at_10"] > 0.5


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("models", "AATE"),
        ("datasets", "WordNetSample"),
        ("regularizers", "WordAlignment"),
        ("losses", "SampledSoftmax"),
    ],
)
def test_pykeen_ls(pykeen_cli, kind, name):
    assert name in pykeen_cli("ls", kind, "-f", "github")


def test_a_preset_is_an_experiment_that_pykeen_runs(pykeen_cli, tmp_path):
    config = get_preset("AATE", toy_dataset(24).training, epochs=1)
    config["pipeline"] |= {"dataset": "nations", "random_seed": 0}
    (tmp_path / "aate.json").write_text(json.dumps(config))
    pykeen_cli("experiments", "run", tmp_path / "aate.json", "-d", tmp_path / "out", "--discard-replicates")
    (results,) = (tmp_path / "out").rglob("results.json")
    assert json.loads(results.read_text())["metrics"]["both"]["realistic"]["hits_at_10"] > 0.5


@pytest.mark.parametrize("model", ["TextEnhanced", "WordAligned"])
def test_a_general_models_preset_runs_from_its_configuration(model):
    config = json.loads(json.dumps(get_preset(model, toy_dataset(24).training, base="QuatE", epochs=1)))
    config["pipeline"]["model_kwargs"]["encoder"] = "skipgram"
    config["pipeline"]["dataset"] = "nations"
    assert pipeline_from_config(config, random_seed=0, use_tqdm=False).get_metric("hits@10") > 0.5


@pytest.mark.parametrize("model", MODELS)
def test_presets_are_json(model):
    config = get_preset(model.lower(), toy_dataset(24).training)
    assert json.loads(json.dumps(config)) == config


@pytest.mark.parametrize(
    ("model", "base"), [("AATE", "TransE"), ("ATE", "TransH"), ("AATE", "TransR"), ("ATE", "ComplEx")]
)
def test_the_papers_preset_runs(model, base):
    dataset = toy_dataset(24)
    config = get_preset(model, dataset.training, base=base, epochs=1, paper=True)
    config["pipeline"]["model_kwargs"]["relation_filter"] = "embedding"  # the lexical half needs WordNet
    del config["pipeline"]["dataset_kwargs"]
    model = pipeline_from_config(config, dataset=dataset, random_seed=0, use_tqdm=False).model
    assert model.interaction.text_side.descriptions.encoder.lstm.hidden_size == 100
    assert model.base.loss.margin == 1
    assert not list(model.interaction.text_side.descriptions.projection.parameters())


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("AATE", {"base_epochs": 1}),
        ("NLTransE", {"word_vectors": "skipgram"}),
        ("TextEnhanced", {"base": "RotatE", "encoder": "skipgram"}),
        ("WordAligned", {"base": "DistMult", "encoder": "skipgram"}),
        ("TextFusion", {"base_epochs": 1, "encoder": "skipgram"}),
    ],
)
def test_hpo(model, options, tmp_path):
    training = {"num_epochs": 1, "batch_size": 64, "use_tqdm": False}
    result = hpo_pipeline(
        dataset=toy_dataset(24), model=model, model_kwargs=options, n_trials=1, training_kwargs=training
    )
    assert "model.embedding_dim" in result.study.best_params
    assert 0 < result.study.best_value <= 1
