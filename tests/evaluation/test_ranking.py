import pandas as pd
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import DistMult
from pykeen.triples import CoreTriplesFactory

from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import (
    DetailedRankEvaluator,
    RelationFrequency,
    hits_by_category,
    rank_triples,
    relation_categories,
    summarize_ranks,
    worst_ranked,
)

ENTITIES, RELATIONS = 12, 3
COLUMNS = {"head": 0, "relation": 1, "tail": 2}


def make_graph(seed, inverse=False):
    generator = torch.Generator().manual_seed(seed)
    triples = (torch.rand(120, 3, generator=generator) * torch.tensor([ENTITIES, RELATIONS, ENTITIES])).long()
    return CoreTriplesFactory(triples[:90], ENTITIES, RELATIONS, inverse), triples[90:]


def make_model(kind, factory):
    if kind == "ties":
        return RelationFrequency(factory)
    return DistMult(triples_factory=factory, embedding_dim=4, random_seed=0)


def slow_rank(model, triple, side, facts):
    column = COLUMNS[side]
    scores = model.predict(torch.tensor([triple]), target=side)[0].tolist()
    if side == "relation" and model.use_inverse_triples:
        options = [[triple[0], relation, triple[2]] for relation in range(RELATIONS)]
        scores = model.predict_hrt(torch.tensor(options)).flatten().tolist()
    own, rank = scores[triple[column]], 1.0
    for candidate, score in enumerate(scores):
        other = [*triple[:column], candidate, *triple[column + 1 :]]
        if other != triple and other not in facts:
            rank += (score > own) + (score == own) / 2
    return rank


@pytest.mark.parametrize(("kind", "inverse", "seed"), [("ties", True, 0), ("stock", False, 1), ("stock", True, 2)])
def test_ranks_match_counting_one_by_one(kind, inverse, seed):
    factory, testing = make_graph(seed, inverse)
    model, facts = make_model(kind, factory), [*factory.mapped_triples.tolist(), *testing.tolist()]
    ranks = rank_triples(model, testing, [factory.mapped_triples], targets=COLUMNS, batch_size=7)
    cases = [(triple, side) for side in COLUMNS for triple in testing.tolist()]
    assert ranks["rank"].tolist() == [slow_rank(model, *case, facts) for case in cases]
    assert ranks["raw_rank"].tolist() == [slow_rank(model, *case, []) for case in cases]


@pytest.mark.parametrize(
    ("kind", "options"), [("ties", {}), ("stock", {"restrict_entities_to": [*range(8)], "pre_filtered_triples": False})]
)
def test_metrics_match_pykeen(kind, options):
    factory, testing = make_graph(3, inverse=True)
    model, options = make_model(kind, factory), {"additional_filter_triples": factory.mapped_triples, **options}
    ours = DetailedRankEvaluator().evaluate(model, testing, **options)
    theirs = RankBasedEvaluator().evaluate(model, testing, **options)
    assert ours.to_flat_dict() == pytest.approx(theirs.to_flat_dict(), rel=1e-3, abs=1e-4)
    assert ours.raw.get_metric("mrr") == pytest.approx(summarize_ranks(ours.ranks, raw=True)["mrr"].item())


def test_relation_ranks_stay_out_of_both():
    factory, testing = make_graph(0)
    results = DetailedRankEvaluator().evaluate(make_model("stock", factory), testing, targets=COLUMNS)
    mrr = summarize_ranks(results.ranks, "side")["mrr"]
    assert results.get_metric("relation.mrr") == pytest.approx(mrr["relation"])
    assert results.get_metric("mrr") == pytest.approx((mrr["head"] + mrr["tail"]) / 2)


def test_a_diverged_model_ranks_last():
    factory, testing = make_graph(0)
    model = make_model("stock", factory)
    next(model.parameters()).data.fill_(torch.nan)
    assert set(rank_triples(model, testing)["raw_rank"]) == {ENTITIES}


def test_triples_outside_a_restriction_are_not_dropped_unasked():
    factory, testing = make_graph(0)
    with pytest.raises(InputError, match="outside the restriction"):
        DetailedRankEvaluator().evaluate(make_model("ties", factory), testing, restrict_relations_to=[0])


def test_categories_and_worst_ranks():
    rows = [[0, 0, 1], [0, 1, 1], [0, 1, 2], [1, 2, 0], [2, 2, 0], [0, 3, 2], [0, 3, 3], [1, 3, 2], [1, 3, 3]]
    factory = CoreTriplesFactory(torch.tensor(rows), 5, 5)
    assert relation_categories(factory).tolist() == ["1-to-1", "1-to-N", "N-to-1", "N-to-N", "untrained"]
    ranks = pd.DataFrame(
        [[0, 1, 3, "head", 1], [0, 1, 4, "head", 10], [0, 1, 3, "tail", 2], [0, 1, 4, "tail", 11]],
        columns=["head", "relation", "tail", "side", "rank"],
    )
    assert hits_by_category(ranks, factory).to_dict("index") == {"1-to-N": {"head": 1, "tail": 0.5, "triples": 2}}
    assert worst_ranked(ranks, factory, k=1).to_numpy().tolist() == [[0, 1, 4, "tail", 11, 7, 2, 0]]


def test_frequency_counts_answers_and_grows():
    model = RelationFrequency(CoreTriplesFactory(torch.tensor([[0, 0, 1], [2, 0, 1], [0, 0, 2]]), 3, 1, True))
    model.add_entities(["new"])
    assert model.predict_t(torch.tensor([[3, 0]])).tolist() == [[0, 2, 1, 0]]
    assert model.predict_h(torch.tensor([[0, 3]])).tolist() == [[2, 0, 1, 0]]
    assert model.predict_hrt(torch.tensor([[0, 0, 1]])).item() == 9
