"""A user's files, by name, in PyKEEN's pipeline, configurations and studies."""

import json
import subprocess
import sys

import pytest
from pykeen.datasets import get_dataset
from pykeen.datasets.utils import iter_dataset_classes
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline_from_config

from pykeen_ate.datasets import TextDataset, TextPathDataset, get_context, load_dataset
from pykeen_ate.errors import InputError

QUICK = {"model": "TransE", "model_kwargs": {"embedding_dim": 4}, "training_kwargs": {"num_epochs": 1}, "device": "cpu"}


@pytest.fixture
def options(write):
    links = write("links.csv", "lower,upper\n" + "".join(f"{n:03},{n // 2:03}\n" for n in range(1, 40)))
    terms = write("terms.csv", "id,name\n" + "".join(f"{n:03},term {n}\n" for n in range(40)))
    return {"path": str(links), "entities": str(terms), "columns": "head=lower,tail=upper", "relation": "is_a"}


def test_an_edit_of_the_files_takes_effect_at_once(options, write, facts):
    first = get_dataset(dataset="TextPathDataset", dataset_kwargs=options)
    assert isinstance(first, TextPathDataset)
    write("links.csv", "lower,upper\n" + "".join(f"{n:03},{n // 3:03}\n" for n in range(1, 40)))
    write("terms.csv", "id,name\n" + "".join(f"{n:03},word {n}\n" for n in range(40)))
    second = get_dataset(dataset=TextPathDataset, dataset_kwargs=options | {"create_inverse_triples": True})
    assert ("009", "is_a", "004") in facts(first) - facts(second)
    assert (first.entities[7].name, second.entities[7].name) == ("term 7", "word 7")
    assert (first.training.create_inverse_triples, second.training.create_inverse_triples) == (False, True)


def test_a_configuration_names_the_files(options):
    config = {"metadata": {}, "pipeline": {"dataset": "TextPathDataset", "dataset_kwargs": options, **QUICK}}
    context = get_context(pipeline_from_config(json.loads(json.dumps(config))).training)
    expected = TextDataset.from_path(options.pop("path"), **options)
    assert context.entities == expected.entities
    assert context.validation.equal(expected.validation.mapped_triples)


def test_a_study_names_the_files(options):
    result = hpo_pipeline(n_trials=2, dataset="TextPathDataset", dataset_kwargs=options, **QUICK)
    assert [trial.state.name for trial in result.study.trials] == ["COMPLETE"] * 2


def test_an_inductive_folder_keeps_its_training_graph(write):
    write("graph/train.tsv", "".join(f"a{n}\tis_a\ta{n // 2}\n" for n in range(1, 30)))
    folder = write("graph/inference.tsv", "".join(f"b{n}\tis_a\tb{n // 2}\n" for n in range(1, 20))).parent
    dataset = TextPathDataset(folder)
    for own in (dataset, TextDataset.from_dataset(dataset).replace(create_inverse_triples=True)):
        assert (own.num_entities, get_context(own.training).training_graph.num_triples) == (20, 29)


def test_the_name_needs_no_import_of_ours():
    code = "from pykeen.datasets import has_dataset; assert has_dataset('TextPathDataset')"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_it_stays_out_of_the_way_of_those_who_give_no_path():
    assert TextPathDataset not in dict(iter_dataset_classes(max_triples=10**9, use_tqdm=False)).values()
    assert TextPathDataset in dict(iter_dataset_classes(use_tqdm=False)).values()
    with pytest.raises(InputError, match="neither a file"):
        load_dataset("TextPathDataset")
