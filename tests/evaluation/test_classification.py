import gc

import numpy as np
import pandas as pd
import pytest
import torch
from pykeen.hpo import hpo_pipeline
from pykeen.models import TransE
from pykeen.pipeline import pipeline

import pykeen_ate
from pykeen_ate.datasets import TextDataset, split_unseen_entities
from pykeen_ate.datasets.context import labelled_rows_of
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import (
    Calibration,
    RelationFrequency,
    TripleClassificationEvaluator,
    calibrate,
    classification_scores,
    evaluate_unseen,
    fit_thresholds,
    sample_negatives,
)


def make_frame(seed, count, labelled=False):
    generator = np.random.default_rng(seed)
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in generator.integers([30, 2, 30], size=(count, 3))]
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail"])
    return frame.assign(label=generator.choice(["1", "-1"], count)) if labelled else frame


def make_dataset(test_seed=2, labelled=False, **kwargs):
    frames = make_frame(0, 200), make_frame(1, 40, labelled), make_frame(test_seed, 40, labelled)
    return TextDataset.from_frames(*frames, **kwargs)


@pytest.mark.parametrize("seed", range(10))
def test_no_other_threshold_is_more_accurate(seed):
    torch.manual_seed(seed)
    scores, relations = torch.randn(80).round(decimals=1), torch.arange(80).clamp_max(75) // 25
    labels = torch.rand(80) < (scores - relations + 1).sigmoid()
    thresholds = fit_thresholds(scores, relations, labels, 5)
    for relation in range(5):
        rows = relations == relation
        if rows.sum() < 10 or len(labels[rows].unique()) == 1:
            rows = slice(None)
        correct = [((scores[rows] >= cut) == labels[rows]).sum() for cut in [thresholds[relation], *scores, 99]]
        assert correct[0] == max(correct)


def test_a_threshold_separates_neighbouring_floats():
    scores = torch.tensor([1.0, np.nextafter(np.float32(1), np.float32(2))])
    labels = torch.tensor([False, True])
    assert torch.equal(scores >= fit_thresholds(scores, torch.zeros(2).long(), labels, 1), labels)


def test_probabilities_recover_the_true_ones():
    torch.manual_seed(0)
    scores, relations = torch.randn(20_000), torch.zeros(20_000).long()
    labels = torch.rand(20_000) < (3 * scores).sigmoid()
    calibration = Calibration.fit(100 * scores - 7, relations, labels, 1)
    assert (calibration.probabilities(100 * scores - 7, relations) - (3 * scores).sigmoid()).abs().max() < 0.06
    rare = calibration.probabilities(calibration.thresholds, relations[:1], true_share=0.1)
    assert rare.item() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_negatives_are_false_typed_and_seeded(seed):
    torch.manual_seed(seed)
    facts = torch.stack([torch.randint(20, (90,)), torch.randint(2, (90,)), 20 + torch.randint(20, (90,))], dim=1)
    rows = sample_negatives(facts[:30], facts[30:], seed)
    negatives = rows.triples[~rows.labels]
    assert torch.equal(rows.triples[rows.labels], facts[:30])
    assert (negatives != facts[:30]).sum(dim=1).tolist() == [1] * 30
    assert not any(row in facts.tolist() for row in negatives.tolist())
    assert negatives[:, 0].max() < 20 <= negatives[:, 2].min()
    assert torch.equal(rows.triples, sample_negatives(facts[:30], facts[30:], seed).triples)


def test_negatives_in_saturated_and_empty_graphs():
    full = torch.cartesian_prod(torch.arange(3), torch.arange(1), torch.arange(3))
    assert sample_negatives(full[:2], full).labels.tolist() == [True, True]
    assert sample_negatives(full[:1], full[2:]).triples.tolist() == [[0, 0, 0], [0, 0, 1]]
    assert len(sample_negatives(full[:0], full)) == len(sample_negatives(full[:0], full[:0])) == 0


@pytest.mark.parametrize("give_dataset", [False, True])
def test_the_pipeline_classifies_every_labelled_row(give_dataset):
    dataset = make_dataset(labelled=True)
    options = {"evaluator": "TripleClassification", "evaluator_kwargs": {"dataset": dataset if give_dataset else None}}
    result = pipeline(dataset=dataset, model="TransE", epochs=1, random_seed=0, **options)
    rows, expected = result.metric_results.rows, dataset.labelled["testing"]
    assert rows["label"].tolist() == expected.labels.tolist()
    assert result.get_metric("accuracy") == (rows["label"] == (rows["probability"] >= 0.5)).mean()
    assert result.metric_results.per_relation["rows"].sum() == len(expected)
    thresholds = calibrate(result.model, dataset.labelled["validation"]).thresholds
    assert torch.equal(result.metric_results.calibration.thresholds, thresholds)


def test_labelled_rows_outlive_their_dataset_and_do_not_travel_with_the_training_triples():
    dataset = make_dataset(labelled=True)
    assert labelled_rows_of(dataset.training.mapped_triples) == (None, {})
    model, triples = TransE(triples_factory=dataset.training, random_seed=0), dataset.testing.mapped_triples
    expected = dataset.labelled["testing"].labels.tolist()
    del dataset
    gc.collect()
    assert TripleClassificationEvaluator().evaluate(model, triples).rows["label"].tolist() == expected


def test_a_dataset_of_the_same_factories_inherits_no_labelled_rows():
    first = make_dataset(labelled=True)
    swapped = TextDataset(first.training, testing=first.validation, validation=first.testing)
    model = TransE(triples_factory=first.training, random_seed=0)

    def rows(dataset, given):
        known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
        evaluator = TripleClassificationEvaluator(given)
        return evaluator.evaluate(model, dataset.testing.mapped_triples, additional_filter_triples=known).rows

    for dataset in (swapped, first):
        pd.testing.assert_frame_equal(rows(dataset, None), rows(dataset, dataset))


def test_a_search_on_labelled_data_can_be_saved(tmp_path):
    options = {"evaluator": "TripleClassification", "metric": "accuracy", "n_trials": 1, "epochs": 1}
    hpo_pipeline(dataset=make_dataset(labelled=True), model="TransE", **options).save_to_directory(tmp_path)
    assert (tmp_path / "best_pipeline" / "pipeline_config.json").is_file()


@pytest.mark.parametrize("difference", ["split", "ids", "graph"])
def test_another_dataset_than_the_models_is_refused(difference):
    frame = make_frame(0, 300)
    dataset = TextDataset.from_path(frame)
    other = {
        "split": lambda: TextDataset.from_path(frame, seed=1),
        "ids": lambda: TextDataset.from_path(pd.concat([frame, frame[:1].assign(head="a")])),
        "graph": lambda: "Nations",
    }[difference]()
    with pytest.raises(InputError, match="other ids or splits"):
        TripleClassificationEvaluator(other).evaluate(
            TransE(triples_factory=dataset.training, random_seed=0),
            dataset.testing.mapped_triples,
            additional_filter_triples=[dataset.training.mapped_triples, dataset.validation.mapped_triples],
        )


def test_a_diverged_model_gets_no_accuracy():
    dataset = make_dataset(labelled=True)
    model = TransE(triples_factory=dataset.training, random_seed=0)
    torch.nn.init.constant_(model.relation_representations[0]._embeddings.weight, torch.nan)
    with pytest.raises(InputError, match="diverged"):
        TripleClassificationEvaluator().evaluate(model, dataset.testing.mapped_triples)


def test_the_seed_splits_a_file_as_on_the_command_line(tmp_path):
    make_frame(0, 200).to_csv(path := tmp_path / "triples.csv", index=False)
    result = pykeen_ate.train(path, "FastComplEx", epochs=1, seed=1, use_tqdm=False)
    assert result.dataset.testing == TextDataset.from_path(path, seed=1).testing != TextDataset.from_path(path).testing


@pytest.mark.parametrize("give_dataset", [False, True])
def test_test_triples_do_not_reach_the_thresholds(give_dataset):
    calibrations = []
    for dataset in (make_dataset(2), make_dataset(3)):
        results = TripleClassificationEvaluator(dataset if give_dataset else None).evaluate(
            TransE(triples_factory=dataset.training, random_seed=0),
            dataset.testing.mapped_triples,
            additional_filter_triples=[dataset.training.mapped_triples, dataset.validation.mapped_triples],
        )
        calibrations.append((results.calibration.thresholds.tolist(), results.calibration.slope))
    assert calibrations[0] == calibrations[1]


def test_both_directions_are_averaged():
    model = TransE(triples_factory=make_dataset(create_inverse_triples=True).training, random_seed=0)
    expected = model.score_hrt(torch.tensor([[3, 2, 5], [5, 3, 3]])).mean()
    assert classification_scores(model, torch.tensor([[3, 1, 5]])).item() == pytest.approx(expected.item())


def test_unseen_entities_are_candidates_of_a_copy():
    split = split_unseen_entities(make_dataset())
    model = RelationFrequency(split.dataset.training)
    for part, candidates in (("validation", 27), ("testing", 30)):
        ranks = evaluate_unseen(model, split, part).ranks
        assert len(ranks) == 2 * len(getattr(split, part))
        assert set(ranks["raw_candidates"]) == {candidates}
    assert model.num_entities == 24
    with pytest.raises(InputError, match="cannot place new entities"):
        evaluate_unseen(TransE(triples_factory=split.dataset.training, random_seed=0), split)


def test_train_hands_the_evaluator_its_dataset():
    dataset = make_dataset(labelled=True)
    result = pykeen_ate.train(dataset, "FastComplEx", epochs=5, evaluator="TripleClassification", use_tqdm=False)
    assert result.metric_results.rows["label"].tolist() == dataset.labelled["testing"].labels.tolist()


def test_the_evaluator_takes_a_datasets_name():
    options = {"evaluator": "TripleClassification", "evaluator_kwargs": {"dataset": "Nations"}}
    result = pipeline(dataset="Nations", model="DistMult", epochs=1, random_seed=0, use_tqdm=False, **options)
    assert result.metric_results.rows["label"].sum() == 201
