import copy

import numpy as np
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.triples import CoreTriplesFactory

import pykeen_ate
from pykeen_ate.errors import InputError
from pykeen_ate.fusion import Pairs, Queries, evidence, fusion
from pykeen_ate.fusion.examples import query_folds
from pykeen_ate.fusion.scores import score_entities
from pykeen_ate.fusion.sources import mentions
from pykeen_ate.graph.directions import Directed
from pykeen_ate.text.table import TextRecord, TextTable
from tests.toy import NAMES, all_scores, assert_scoring_methods_agree, run, toy_dataset

SMALL = {"embedding_dim": 8, "encoder": "skipgram"}


def train(dataset, model="TextFusion", **options):
    sizes = SMALL if model == "TextFusion" else {"embedding_dim": 8}
    return pykeen_ate.train(dataset, model, use_tqdm=False, model_kwargs=sizes, **options)


@pytest.fixture(scope="module")
def result():
    """More entities than the shortlist holds."""
    return train(toy_dataset(250))


@pytest.fixture(scope="module")
def structure_only():
    return train(toy_dataset(250), "FastComplEx").get_metric("mrr")


def test_it_learns_to_read(result, structure_only):
    assert result.get_metric("mrr") > max(0.85, structure_only + 0.2)


def test_useless_text_does_no_harm(structure_only):
    dataset = toy_dataset(250)
    assert train(dataset.replace(entities=dataset.entities.shuffled(0))).get_metric("mrr") > structure_only - 0.02


def test_scores_depend_on_no_batch_slice_or_subset(result):
    assert_scoring_methods_agree(result.model, heads=False, ranks_relations=False)
    queries = torch.tensor([[0, 3], [1, 7]])
    torch.testing.assert_close(result.model.score_h(queries[:1]), result.model.score_h(queries)[:1])


def test_scores_fall_in_three_bands_and_stay_ordered_below_the_shortlist(result):
    head, relation, tail = result.training.mapped_triples[0]
    scores = all_scores(result.model)[head, relation]
    listed, rest = scores[(scores <= 0) & (scores >= -50)], scores[scores < -50]
    assert scores[tail] > 0
    assert 0 < listed.exp().sum() <= 1
    assert len(rest) >= 250 - evidence.SHORTLIST - 9
    assert len(rest.unique()) > 0.9 * len(rest)


def test_the_seed_decides_the_run_and_the_test_split_does_not():
    first, second = (train(toy_dataset(40, test_seed=seed), epochs=2).model for seed in (1, 2))
    assert all_scores(first).equal(all_scores(second))


def test_a_mentions_rivals_add_up_alike_for_all_relations_at_once_and_for_one(result, monkeypatch):
    model, edges = result.model, Directed.both_ways(result.dataset.testing.mapped_triples.numpy())
    monkeypatch.setattr(mentions, "_MAX_RIVALS", 2)
    columns = []
    for limit in (0, 10**6):
        monkeypatch.setattr(mentions, "_MAX_TOTALS", limit)
        view = model.fusion.sources["mentions"].view(model.training_graph, model.text)
        columns.append(view.describe(Pairs.of_edges(edges)))
    assert np.ptp(columns[0]["candidate's total"]) > 1
    for name, values in columns[0].items():
        np.testing.assert_allclose(columns[1][name], values, atol=1e-4)


def test_what_is_cached_about_a_mention_does_not_depend_on_its_batch(result):
    read, rows = result.model.reader.reading(result.model.text), np.arange(100)
    assert read(rows).equal(torch.cat([read(part) for part in np.split(rows, [1, 3, 10])]))


def test_practice_trains_a_copy_and_leaves_the_prior(result):
    model = copy.deepcopy(result.model)
    prior = copy.deepcopy(model.fusion.prior.state_dict())
    model.fusion.practise(model.training_graph, model.text, model.splits.validation.numpy())
    torch.testing.assert_close(model.fusion.prior.state_dict(), prior, rtol=0, atol=0)
    moved = (model.fusion.apprentice.second - prior["gate.second"]).abs().max()
    assert 0 < moved < 0.1


def test_no_validation_triple_is_scored_by_a_gate_that_saw_it(result):
    """Damage one gate at a time: the queries whose scores move are those that it serves."""
    model, validation = result.model, result.dataset.validation.mapped_triples.numpy()
    edges = Directed.both_ways(validation)
    scores = score_entities(model.fusion, model.evidence, edges[:, 0], edges[:, 1])
    served = np.zeros(len(edges))
    for fold, gate in enumerate(copy.deepcopy(model.fusion).ranker.gates):
        damaged = copy.deepcopy(model.fusion)
        damaged.ranker.gates[fold].shared.copy_(gate.shared + 1)
        moved = (score_entities(damaged, model.evidence, edges[:, 0], edges[:, 1]) - scores).abs().amax(dim=1) > 1e-2
        served += moved.numpy()
        assert (query_folds(edges[moved, 0], edges[moved, 1]) == fold).all()
    assert (served == 1).all()


def test_a_gate_learns_from_no_edge_of_its_fold_in_either_direction(result, monkeypatch):
    # In batches of other queries, rounding may swap two candidates that are nearly tied.
    monkeypatch.setattr("pykeen_ate.fusion.examples.QUERIES_PER_BATCH", 1)
    model, validation = result.model, result.dataset.validation.mapped_triples.numpy()
    truth = model.training_graph.with_triples(validation)
    edges = Directed.both_ways(validation)
    folds = [query_folds(x[:, 0], x[:, 1]) for x in (edges, Directed.reverse(edges))]
    names, weights = model.fusion.layouts.gates.ranking_columns, []
    for wanted in (edges, edges[(folds[0] != 0) & (folds[1] != 0)]):
        examples = fusion.RankingExamples.gather(
            model.evidence, fusion.Episode(model.training_graph, wanted, truth), names
        )
        rows = (examples.folds != 0).nonzero().squeeze(1)
        logits = examples.features[examples.cells(rows)[0]].float().sum(dim=2) / 50
        weights.append(examples.loss(logits, rows, without_fold=0) * len(rows))
    torch.testing.assert_close(*weights)


def test_too_many_relations_are_refused_at_once():
    factory = CoreTriplesFactory(torch.tensor([[0, 0, 1]]), num_entities=2, num_relations=20_001)
    with pytest.raises(InputError, match="this graph has 20,001"):
        pykeen_ate.TextFusion(triples_factory=factory, random_seed=0)


def test_the_folds_are_balanced():
    assert np.bincount(query_folds(np.arange(5000), np.zeros(5000, dtype=int))).min() > 900


def test_classifying_needs_no_pass_over_the_entities(result, monkeypatch):
    for view in result.model.evidence.views.values():
        monkeypatch.setattr(view, "score_all", None)
        monkeypatch.setattr(view, "propose", None)
    true = result.dataset.testing.mapped_triples
    false = torch.stack([true[:, 0], true[:, 1], true[:, 2].roll(1)], dim=1)
    scores = result.model.classification_scores(torch.cat([true, false]))
    assert ((scores > 0) == (torch.arange(len(scores)) < len(true))).float().mean() > 0.9
    torch.testing.assert_close(result.model.classification_scores(true[:1]), scores[:1], atol=1e-4, rtol=1e-4)


def test_a_new_entity_is_placed_by_its_mentions_and_changes_no_old_score(result):
    model, ids = copy.deepcopy(result.model), result.training.entity_to_id
    before = all_scores(model)
    text = f"a kind of {NAMES[7]} that lives near {NAMES[8]}, unlike the {NAMES[9]}."
    model.add_entities(TextTable([TextRecord("new", NAMES[300], text)]))
    once = all_scores(model)
    model.add_entities(
        TextTable(
            [
                TextRecord(
                    "newer", NAMES[301], f"a kind of {NAMES[300]} that lives near {NAMES[7]}, unlike the {NAMES[2]}."
                )
            ]
        )
    )
    twice = all_scores(model)
    torch.testing.assert_close(once[:250, :, :250], before, atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(twice[:251, :, :251], once, atol=1e-4, rtol=1e-5)

    kind_of = result.training.relation_to_id["kind_of"]
    assert twice[250, kind_of].argmax() == ids[NAMES[7]]
    assert twice[251, kind_of].argmax() == 250
    children = model.score_h(torch.tensor([[kind_of, ids[NAMES[7]]]]))[0]
    assert 250 in children.masked_fill(children > 0, -100).topk(3).indices


def test_explanations_credit_the_sentence(result):
    triples = result.dataset.testing.mapped_triples
    triple = triples[triples[:, 1] == result.training.relation_to_id["kind_of"]][:1]
    (reasons,) = result.model.explain(triple)
    assert max(reasons.contributions, key=reasons.contributions.get) in ("mentions", "cues")
    sentence = reasons.sentences[0]
    assert sentence.text[slice(*sentence.tail)] == result.dataset.entities[triple[0, 2]].name


def test_an_ablation_refits_only_the_gate(result):
    model = copy.deepcopy(result.model)
    model.use_sources("structure, graph")
    known = [result.training.mapped_triples, result.dataset.validation.mapped_triples]
    test = result.dataset.testing.mapped_triples
    metrics = RankBasedEvaluator().evaluate(model, test, additional_filter_triples=known, use_tqdm=False)
    assert metrics.get_metric("mrr") < result.get_metric("mrr") - 0.15
    torch.testing.assert_close(model.descriptions.state_dict(), result.model.descriptions.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("inverse", [False, True])
def test_the_bare_call_with_an_encoder_and_early_stopping(inverse, tiny_transformer, tmp_path):
    options = {"embedding_dim": 8, "encoder": tiny_transformer, "base_epochs": 2, "description_epochs": 1}
    stopping = {"stopper": "early", "stopper_kwargs": {"frequency": 1}}
    result = run(toy_dataset(40, inverse=inverse), "TextFusion", model_kwargs=options, **stopping)
    assert result.get_metric("hits@10") > 0.6
    assert_scoring_methods_agree(result.model, heads=False, ranks_relations=False)
    result.save_to_directory(tmp_path)
    assert all_scores(torch.load(tmp_path / "trained_model.pkl", weights_only=False)).equal(all_scores(result.model))


def test_a_stock_dataset_without_text_or_validation_triples():
    result = run("Nations", "TextFusion", model_kwargs=SMALL)
    assert result.model.splits.is_own
    assert result.get_metric("mrr") > 0.55


def test_a_listed_candidate_is_described_as_it_would_be_alone(result):
    evidence = result.model.evidence
    pairs, _ = evidence.shortlist(Queries(np.array([3, 5]), np.array([0, 3])))
    together, alone = evidence.describe(pairs), evidence.describe(Pairs.of_edges(pairs.edges))
    for name, values in together.items():
        np.testing.assert_allclose(values, alone[name], atol=1e-4, rtol=1e-4, err_msg=name)
