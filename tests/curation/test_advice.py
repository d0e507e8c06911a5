"""Probabilities that agree between commands and follow the text, and evidence that supports its row."""

import functools

import numpy as np
import pandas as pd
import pytest

import pykeen_ate
from pykeen_ate import TextDataset
from pykeen_ate.curation.answers.evidence import find_evidence
from pykeen_ate.curation.proposing.likeness import FEATURES, Likeness
from tests.curation.bakery import FAULTS, FLAVOURS, GOODS, bakery_obo

TRIPLE = ["head", "relation", "tail"]
MORE_TERMS = """
[Term]
id: BK:mock_pie
name: mock treat
def: "A baked good that is not a plum pie." []
is_a: BK:plum_pie

[Term]
id: BK:tray
name: tray
def: "An ingredient on which bakers put a cake." []
is_a: BK:ingredient
"""


def predictor_of(data, folder):
    result = pykeen_ate.train(data, "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu", seed=0)
    return pykeen_ate.load(pykeen_ate.save(result, folder / "run"), device="cpu")


@pytest.fixture(scope="module")
def bakery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bakery")
    (folder / "bakery.obo").write_text(bakery_obo() + MORE_TERMS)
    return predictor_of(folder / "bakery.obo", folder)


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """Each baker makes some goods. One of the bakers has the name of a good."""
    bakers = [f"{flavour} baker" for flavour in FLAVOURS]
    goods = [f"{flavour} {good}" for flavour in FLAVOURS for good in GOODS]
    triples = [(baker, "makes", good) for baker in bakers for good in goods if good[:3] == baker[:3]]
    entities = pd.DataFrame({"id": bakers + goods, "name": ["plum pie", *bakers[1:], *goods]})
    entities["type"] = ["baker"] * len(bakers) + ["good"] * len(goods)
    dataset = TextDataset.from_frames(pd.DataFrame(triples, columns=TRIPLE), entities=entities)
    return predictor_of(dataset, tmp_path_factory.mktemp("typed"))


def evidence(predictor, *triple):
    return find_evidence(predictor.knowledge, np.array([predictor.knowledge.find(*triple)]))[0]


def test_a_triple_has_one_probability(bakery):
    suggested = bakery.suggest(300).groupby("relation").head(8)
    assert suggested["relation"].nunique() == 2
    assert bakery.classify(suggested[TRIPLE])["probability"].tolist() == pytest.approx(
        suggested["probability"].tolist(), abs=1e-4
    )
    for row in suggested.groupby("relation").head(1).itertuples():
        for given, asked in (("head", "tail"), ("tail", "head")):
            table = bakery.propose(relation=row.relation, k=10, **{given: getattr(row, given)}).set_index(asked)
            assert table["probability"][getattr(row, asked)] == pytest.approx(row.probability, abs=1e-4)
    doubted = bakery.audit(20, finding="unlikely")
    verdicts = bakery.classify(doubted[TRIPLE]).query("logic == ''")  # a stated triple that breaks a rule has 1
    assert len(verdicts) > 15
    assert (verdicts["probability"] + doubted["probability"]).dropna().tolist() == pytest.approx(
        [1] * len(verdicts), abs=1e-4
    )


def test_a_known_share_of_true_triples_moves_only_the_probability(bakery):
    triple = [("iced plum pie", "is_a", "plum pie")]
    rare, usual = (bakery.classify(triple, true_share=share).iloc[0] for share in (0.01, 0.5))
    assert rare["probability"] < usual["probability"]
    assert rare["prediction"] == usual["prediction"] == bakery.classify(triple)["prediction"][0]


def test_a_stated_triple_is_scored_without_itself(bakery):
    wrong, right = bakery.classify([("iced honey cake", "is_a", "lemon biscuit"), ("plum cake", "is_a", "cake")])[
        "score"
    ]
    assert wrong < 0 < right


def test_lists_end_where_little_is_likely(bakery):
    for ask in (bakery.suggest, functools.partial(bakery.audit, finding="unlikely")):
        short, long = ask(), ask(100)
        assert 0 < len(short) < len(long) == 100
        pd.testing.assert_frame_equal(short, long[long["probability"] >= 0.05])


def test_a_graph_with_faults_looks_more_damaged_than_one_without(bakery, tmp_path, monkeypatch):
    for name in [*FAULTS]:
        monkeypatch.delitem(FAULTS, name)
    (tmp_path / "clean.obo").write_text(bakery_obo())
    assert predictor_of(tmp_path / "clean.obo", tmp_path).advisor.damage < bakery.advisor.damage


def test_a_definition_that_denies_an_edge_speaks_against_it(bakery):
    row = bakery.audit(finding="unlikely").set_index("head_name").loc["mock treat"]
    assert row["probability"] > 0.5
    assert row["evidence"].startswith("Its text denies it. The definition of mock treat: A baked good that is not")
    requests = pd.DataFrame({"name": ["flan"], "definition": ["A baked good with plum, but not a cake."]})
    parents = bakery.place(requests).query("finding == 'parent'")
    assert not parents["tail_name"][parents["probability"] > 0.05].str.endswith("cake").any()


def test_a_sentence_is_quoted_only_if_it_supports_the_row(bakery):
    assert evidence(bakery, "tray", "is_a", "ingredient").startswith("An ingredient on which bakers put a cake.")
    assert evidence(bakery, "tray", "is_a", "cake").startswith("There is no reason but likeness")
    assert "not a plum pie" not in evidence(bakery, "mock treat", "is_a", "plum pie")


def test_a_like_case_does_not_argue_against_the_row(bakery):
    # "iced lemon pie" lies under "lemon pie" for its lemon, which this term lacks.
    assert "like case" not in evidence(bakery, "iced cherry pie", "is_a", "lemon pie")


def test_explain_names_its_sources_in_plain_words(bakery):
    explanation = bakery.explain("iced plum pie", "is_a", "plum pie")
    assert "sentences that name both" in str(explanation)
    assert {words for words, _, _ in explanation.reasons}.isdisjoint(explanation.contributions)


def test_a_request_that_names_another_is_placed_after_it(bakery, monkeypatch):
    names = {"fig cake": "A cake that has fig in it.", "iced fig cake": "A fig cake with icing."}
    seen, answers = [], type(bakery.advisor).answers

    def recording(advisor, anchors, relations, *more, **options):
        seen.append((anchors.tolist(), advisor.graph.degrees[-2:].tolist()))
        return answers(advisor, anchors, relations, *more, **options)

    monkeypatch.setattr(type(bakery.advisor), "answers", recording)
    table = bakery.place(pd.DataFrame(names.items(), columns=["name", "definition"]))
    first = len(bakery.entities)
    assert seen[:2] == [([first], [0, 0]), ([first + 1], [1, 0])]
    assert table.query("finding == 'parent'").groupby("head_name")["tail_name"].first().tolist() == ["cake", "fig cake"]


def test_terms_of_different_types_are_no_duplicates(typed):
    merges = typed.audit(1000, finding="duplicate")
    assert {"almond baker", "plum pie"} not in [{*pair} for pair in merges[["head", "tail"]].to_numpy()]
    table = typed.place(pd.DataFrame({"name": ["plum pie", "Plum pies"], "type": ["good", "baker"]}))
    assert table.query("action == 'merge'").groupby("request", sort=False)["tail"].first().tolist() == [
        "plum pie",
        "almond baker",
    ]


def test_a_proposal_fits_the_types_that_its_relation_joins(typed):
    table = typed.place(pd.DataFrame({"name": ["lemon baker's son"], "type": ["baker"]})).query("action == 'add'")
    likely = table[table["probability"] >= 0.05]
    assert len(likely)
    assert not likely["tail"].str.contains("baker").any()


def test_the_features_of_duplicates_are_finite(bakery):
    likeness = Likeness(bakery.advisor.text)
    features = likeness.describe(likeness.shortlist(np.arange(len(bakery.entities)), 2)).features
    assert tuple(features) == FEATURES
    assert np.isfinite(features.to_numpy()).all()
