import pickle

import pandas as pd
import pykeen.datasets
import pytest
import torch
from pykeen.datasets import Nations, get_dataset
from pykeen.triples import TriplesFactory
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pykeen_ate.datasets import TextDataset, WordNetSample, get_context, load_dataset
from pykeen_ate.datasets.context import labelled_rows_of
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord


def test_a_folder_keeps_every_entity_and_only_true_triples(dataset, facts):
    assert list(dataset.entity_to_id) == ["007", "NA", "false", "lonely", "new", "null"]
    assert [record.label for record in dataset.entities] == ["Bond", "sodium", "false", "hermit", "new", "zero"]
    assert [record.label for record in dataset.relations] == ["is acquainted with", "knows inverse"]
    assert ("null", "knows_inverse", "007") in facts(dataset.training)
    assert facts(dataset.validation) == {("NA", "knows", "007")}
    assert facts(dataset.testing) == {("new", "knows", "007")}
    assert dataset.labelled["validation"].triples.tolist() == [[1, 0, 0], [1, 0, 1], [1, 0, 0]]
    assert dataset.labelled["validation"].labels.tolist() == [True, False, True]


def test_describe(dataset):
    assert dataset.describe().splitlines() == [
        "Graph: 6 entities, 2 relations ('knows', 'knows_inverse')",
        "Triples: 4 training, 1 validation, 1 testing",
        "Entities with text: 66.7% a name, 33.3% a description, 0.0% aliases",
        "False triples, for classification only: 1 validation, 1 testing",
        "Check that these read right:",
        "  Bond --is acquainted with--> Bond",
        "  zero --knows inverse--> Bond",
        "  sodium --is acquainted with--> zero",
        "Note: merged 1 repeated validation triple(s)",
        "Note: 2 id(s) have no name, so check them for typing errors: 'false', 'new'",
        "Note: 3 of the entities are in no training triple (the only links of 1 are in the other splits)",
    ]


def test_a_missing_split_comes_out_of_training(folder, facts):
    (folder / "valid.tsv").rename(folder / "vaild.tsv")
    dataset = TextDataset.from_path(folder)
    assert (dataset.training.num_triples, dataset.validation.num_triples) == (3, 1)
    assert facts(dataset.testing) == {("new", "knows", "007")}
    assert "did not read vaild.tsv" in dataset.describe()


def test_false_triples_of_a_single_table_are_never_facts(facts):
    rows = [(f"e{h}", "r", f"e{t}", 1 if h < t else -1) for h in range(6) for t in range(6)]
    dataset = TextDataset.from_path(pd.DataFrame(rows))
    assert facts(dataset) == {row[:3] for row in rows if row[3] == 1}
    for labelled in dataset.labelled.values():
        assert torch.equal(labelled.labels, labelled.triples[:, 0] < labelled.triples[:, 2])
    assert "set aside 17 false triple(s)" in dataset.describe()


def test_from_frames_notes_a_leak():
    frame = pd.DataFrame([("a", "r", "b"), ("b", "r", "c")])
    dataset = TextDataset.from_frames(
        frame, frame[:1], frame[1:], entities=pd.DataFrame({"id": ["a"], "name": ["Ann"]})
    )
    assert dataset.entities[0].name == "Ann"
    assert "1 of the testing triples are also training triples" in dataset.describe()


def test_folder_mistakes(folder, write):
    write("graph/dev.csv", "a,b,c")
    with pytest.raises(InputError, match=r"both dev\.csv and valid\.tsv"):
        TextDataset.from_path(folder)
    with pytest.raises(InputError, match=r"no table named triples.*links\.csv"):
        TextDataset.from_path(write("other/links.csv", "a,b,c").parent)
    with pytest.raises(InputError, match="no file or folder"):
        TextDataset.from_path(folder / "absent")


def test_the_context_has_validation_but_no_test_triples(dataset):
    context = get_context(dataset.training)
    assert context.validation.tolist() == [[1, 0, 0]]
    assert context.labelled_validation is dataset.labelled["validation"]
    assert len(repr(dataset.training)) < 200
    other = TextDataset(
        dataset.training, dataset.training, dataset.validation, labelled={"validation": context.labelled_validation}
    )
    theirs = get_context(other.training)
    assert theirs.validation.equal(context.validation)
    assert labelled_rows_of(theirs.validation) == (None, {})
    assert vars(theirs) | {"validation": None} == vars(context) | {"validation": None}


def test_text_survives_new_splits_and_validation_does_not():
    names = pd.DataFrame({"id": list(Nations().entity_to_id)}).assign(name=lambda frame: frame["id"].str.upper())
    dataset = TextDataset.from_dataset(Nations(), text=names)
    training = dataset.training
    for factory in (
        training.split(0.9, random_state=0)[0],
        dataset.remix(random_state=0).training,
        training.clone_and_exchange_triples(training.mapped_triples[1:]),
        dataset.restrict(entities=["usa", "uk", "china"]).training,
    ):
        context = get_context(factory)
        assert [record.name for record in context.entities] == [label.upper() for label in factory.entity_to_id]
        assert context.validation is None
    reordered = training.clone_and_exchange_triples(training.mapped_triples.flip(0), create_inverse_triples=True)
    assert torch.equal(get_context(reordered).validation, dataset.validation.mapped_triples)
    assert len(get_context(reordered).relations) == reordered.real_num_relations


def test_text_must_match_the_labels(folder):
    with pytest.raises(InputError, match=r"only 0 of the graph's 14 entities.*'brazil'.*'007'"):
        get_context(Nations().training, text=folder)


def test_text_finds_labels_that_the_cache_turned_into_numbers(tmp_path):
    factory = TriplesFactory(torch.tensor([[0, 0, 1]]), {"00260881": 0, "7": 1}, {"r": 0})
    damaged = TriplesFactory.from_path_binary(factory.to_path_binary(tmp_path))
    context = get_context(damaged, text=pd.DataFrame({"id": ["7", "00260881"], "name": ["seven", "reform"]}))
    assert list(context.entities) == [TextRecord("00260881", "reform"), TextRecord("7", "seven")]


def test_saving_keeps_labels_and_text(dataset, tmp_path):
    dataset.to_directory_binary(tmp_path / "saved")
    for loaded in (TextDataset.from_directory_binary(tmp_path / "saved"), pickle.loads(pickle.dumps(dataset))):
        assert loaded == dataset
        assert loaded.entity_to_id == loaded.testing.entity_to_id == dataset.entity_to_id
        assert loaded.entities == dataset.entities
        assert loaded.describe() == dataset.describe()


def test_the_cache_hides_no_edit(folder, write, tmp_path, monkeypatch):
    class Mine(TextDataset):
        def __init__(self):
            self._adopt(TextDataset.from_path(folder))

    monkeypatch.setitem(pykeen.datasets.dataset_resolver.lookup_dict, "mine", Mine)
    for module in ("pykeen.datasets.utils", "pykeen_ate.datasets.dataset"):
        monkeypatch.setattr(f"{module}.PYKEEN_DATASETS", tmp_path / "pykeen")
    assert get_dataset(dataset="Mine").entities[0].name == "Bond"
    write("graph/entities.tsv", "id\tname\n007\tJames\n")
    assert get_context(get_dataset(dataset="Mine").training).entities[0] == TextRecord("007", "James")


def test_replace(dataset):
    other = dataset.replace(entities=dataset.entities.without("description"), create_inverse_triples=True)
    assert other.training.num_relations == 4
    assert get_context(other.training).entities[0] == TextRecord("007", "Bond")
    assert get_context(other.training).labelled_validation is dataset.labelled["validation"]
    assert other.relations == dataset.relations
    assert get_context(dataset.training).entities[0].description == "a spy"


def test_a_corpus_follows_the_entities(folder, write, tmp_path, monkeypatch):
    monkeypatch.setenv("PYKEEN_ATE_HOME", str(tmp_path / "cache"))
    dataset = TextDataset.from_path(folder, corpus=write("documents.txt", "Bond threw the sodium away."))
    assert dataset.corpus.counts["pairs"] == 1
    assert get_context(dataset.training).corpus == dataset.replace(corpus=dataset.corpus).corpus == dataset.corpus
    assert dataset.replace(entities=dataset.entities.without("name")).corpus.counts["pairs"] == 0
    assert dataset.replace(corpus=None).corpus is None


def test_factories_must_share_their_ids(dataset):
    with pytest.raises(InputError, match="differ in entity_to_id"):
        TextDataset(dataset.training, Nations().testing)


def test_load_dataset(folder, dataset):
    assert load_dataset(str(folder)) == dataset
    nations = load_dataset("nations")
    assert nations == Nations()
    assert nations.entities[0].label == "brazil"
    with pytest.raises(InputError, match="Did you mean WordNetSample"):
        load_dataset("wordnetsampel")


def test_the_wordnet_sample(sample, facts):
    counts = {split: factory.num_triples for split, factory in sample.factory_dict.items()}
    counts |= {"entities": sample.num_entities, "relations": sample.num_relations, "triples": len(facts(sample))}
    assert counts == WordNetSample.docdata("statistics")
    assert ("dog.n.01", "hypernym", "canine.n.02") in facts(sample)
    assert all(record.name and record.description for record in sample.entities)
    assert not sample.notes
    heads, _, tails = sample.merged().mapped_triples.T.numpy()
    assert connected_components(coo_array((heads + 1, (heads, tails)), shape=(sample.num_entities,) * 2))[0] == 1


def test_the_summary_points_at_typing_errors(write):
    links = write("links.csv", "a,is_a,b\nb,is_a,c\nc,is_a,dd\na,Is a,c\na,is_a,d\n")
    summary = TextDataset.from_path(links, entities=write("terms.csv", "id,name\na,A\nb,B\nc,C\nd,D\n")).describe()
    assert "1 id(s) have no name, so check them for typing errors: 'dd'" in summary
    assert "differ only in case, spacing or a dot, and are kept apart: 'Is a', 'is_a'" in summary
