import copy

import numpy as np
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.triples import CoreTriplesFactory

import pykeen_ate
from pykeen_ate.errors import InputError
from pykeen_ate.fusion import Pairs, Queries, features
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.fusion.training import fine_tuning
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.models import staged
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
    assert len(rest) >= 250 - 2 * features.SHORTLIST - 9
    assert len(rest.unique()) > 0.9 * len(rest)


def test_the_seed_decides_the_run_and_the_test_split_does_not():
    first, second = (train(toy_dataset(40, test_seed=seed), epochs=2).model for seed in (1, 2))
    assert all_scores(first).equal(all_scores(second))


def test_no_validation_or_masked_triple_reaches_what_must_not_learn_from_it(monkeypatch):
    dataset, lessons, stages = toy_dataset(60), [], []
    gather, train_stage = fine_tuning.gather_examples, staged.train_stage
    monkeypatch.setattr(fine_tuning, "gather_examples", lambda *args: lessons.append(args[:2]) or gather(*args))
    for module in ("text_fusion.model", "fusion.training.descriptions"):
        monkeypatch.setattr(
            f"pykeen_ate.{module}.train_stage",
            lambda *args, **more: stages.append(args[2]) or train_stage(*args, **more),
        )
    model = train(dataset, epochs=1).model
    masked, validation = Graph(model.masked, 60, 2), Graph(dataset.validation.mapped_triples, 60, 2)
    assert len(stages) == 2
    assert not any(masked.has_triples(splits.training).any() for splits in stages)
    for extractor, episode in lessons:
        asked = Directed.triples(episode.edges)
        assert not validation.has_triples(np.concatenate([asked, episode.truth.triples])).any()
        assert "structure" not in extractor.views or masked.has_triples(asked).all()
    assert sum("structure" in extractor.views for extractor, _ in lessons) == 2
    assert model.extractor.graph.has_triples(dataset.training.mapped_triples).all()


def test_a_fitted_model_never_trains_again_when_it_is_reset_scored_or_loaded(result, monkeypatch, tmp_path):
    model, expected = copy.deepcopy(result.model), all_scores(result.model)
    monkeypatch.setattr(torch.optim.Optimizer, "add_param_group", None)
    model.reset_parameters_().post_parameter_update()
    assert all_scores(model).equal(expected)
    assert all_scores(pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model).equal(expected)


def test_fine_tuning_leaves_the_pretrained_weights(result):
    fusion, shipped = result.model.fusion, Pretrained.load()
    torch.testing.assert_close(fusion.pretrained.state_dict(), shipped.state_dict(), rtol=0, atol=0)
    assert not fusion.reranker.second.weight.equal(shipped.reranker.second.weight)


def test_without_validation_triples_masked_ones_set_the_thresholds(tmp_path):
    dataset = toy_dataset(120)
    result = train(pykeen_ate.TextDataset(dataset.training, dataset.testing), epochs=2)
    assert pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).assess().classification["accuracy"][0] > 0.8


def test_a_source_that_is_gone_is_refused_with_what_to_do():
    with pytest.raises(InputError, match=r"'rumours' is not\. Leave it out"):
        pykeen_ate.TextFusion(triples_factory=toy_dataset().training, sources="graph,rumours", random_seed=0)


def test_too_many_relations_are_refused_at_once():
    factory = CoreTriplesFactory(torch.tensor([[0, 0, 1]]), num_entities=2, num_relations=20_001)
    with pytest.raises(InputError, match="this graph has 20,001"):
        pykeen_ate.TextFusion(triples_factory=factory, random_seed=0)


def test_classifying_needs_no_pass_over_the_entities(result, monkeypatch):
    for view in result.model.extractor.views.values():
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


def test_a_shortlist_stays_short_however_many_entities_are_added(result):
    model, queries = copy.deepcopy(result.model), Queries(np.array([7]), np.array([1]))
    before, _ = model.extractor.shortlist(queries, 10)
    model.add_entities(TextTable(TextRecord(f"new {n}", NAMES[300], f"a kind of {NAMES[7]}.") for n in range(200)))
    after, _ = model.extractor.shortlist(queries, 10)
    assert after.candidates[after.candidates < 250].tolist() == before.candidates.tolist()
    assert len(after) == 20


def test_explanations_credit_the_sentence(result):
    triples = result.dataset.testing.mapped_triples
    triple = triples[triples[:, 1] == result.training.relation_to_id["kind_of"]][:1]
    (reasons,) = result.model.explain(triple)
    assert max(reasons.contributions, key=reasons.contributions.get) == "cues"
    sentence = reasons.sentences[0]
    assert sentence.text[slice(*sentence.tail)] == result.dataset.entities[triple[0, 2]].name


def test_an_ablation_fine_tunes_only_the_reranker(result):
    model = copy.deepcopy(result.model)
    model.use_sources("structure, graph")
    known = [result.training.mapped_triples, result.dataset.validation.mapped_triples]
    test = result.dataset.testing.mapped_triples
    metrics = RankBasedEvaluator().evaluate(model, test, additional_filter_triples=known, use_tqdm=False)
    assert metrics.get_metric("mrr") < result.get_metric("mrr") - 0.15
    torch.testing.assert_close(model.towers.state_dict(), result.model.towers.state_dict(), rtol=0, atol=0)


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
    assert result.model.graph.has_triples(result.model.masked).all()
    assert result.get_metric("mrr") > 0.55


def test_a_listed_candidate_is_described_as_it_would_be_alone(result):
    extractor = result.model.extractor
    pairs, _ = extractor.shortlist(Queries(np.array([3, 5]), np.array([0, 3])))
    together, alone = extractor.describe(pairs), extractor.describe(Pairs.of_edges(pairs.edges))
    for name, values in together.items():
        np.testing.assert_allclose(values, alone[name], atol=1e-4, rtol=1e-4, err_msg=name)
