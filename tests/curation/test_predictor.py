import copy
import html.parser
import io

import pandas as pd
import pytest
import torch

import pykeen_ate
from pykeen_ate import InputError, load
from pykeen_ate.curation import export_table
from pykeen_ate.evaluation import TripleClassificationEvaluator, rank_triples

SCRIPT = "<script>alert(1)</script>"
NEW = pd.DataFrame({"id": ["new"], "name": ["newt"], "description": ["a small reptile that lives in the marsh"]})


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ["FastComplEx", "TextFusion"])
@pytest.mark.parametrize(("side", "column"), [("head", 0), ("tail", 2)])
def test_predictions_are_the_models_best_unknown_answers(name, side, column, dataset, loaded):
    predictor, (triple, *_) = loaded(name), dataset.testing.triples
    query = {side: triple[column], "relation": triple[1]}
    ids = dataset.testing.mapped_triples[:1]
    with torch.no_grad():  # as the predictor scores, or the last digit may differ
        scores = predictor.model.predict(ids, "tail" if side == "head" else "head")[0]
    as_evaluated = copy.copy(predictor)
    as_evaluated.remove_triples([*dataset.validation.triples, *dataset.testing.triples])
    listed = as_evaluated.predict(**query, k=1000, include_known=True).set_index("id")
    assert listed["score"].to_dict() == {id_: scores[i].item() for id_, i in dataset.entity_to_id.items()}
    known = {
        fact[2 - column]: split
        for split, factory in dataset.factory_dict.items()
        for fact in factory.triples
        if (fact[column], fact[1]) == (triple[column], triple[1])
    }
    everything = predictor.predict(**query, k=1000, include_known=True).set_index("id")
    assert everything["score"].is_monotonic_decreasing
    assert everything["known"][everything["known"] != ""].to_dict() == known
    new = predictor.predict(**query, k=1000)
    assert new["id"].tolist() == [x for x in everything.index if x not in {*known, triple[column]}]
    assert new.attrs["known"] == everything["name"][everything["known"] != ""].tolist()


def test_an_explanation_gives_the_place_that_predict_does(loaded):
    predictor = loaded("TextFusion")
    tails = predictor.predict(head="a5", relation="eats", k=3)["id"]
    assert [predictor.explain("a5", "eats", tail).rank for tail in tails] == [1, 2, 3]


def test_an_exported_name_is_found_again(loaded):
    assert loaded("FastTransE").explain("'=1+1", "eats", "a5").head.id == "NA"


def test_names_and_aliases_stand_for_ids(loaded):
    predictor = loaded("FastTransE")
    by_id = predictor.predict(head="a5", relation="_is_a")
    for name in (" BARAD ", "old five"):
        assert predictor.predict(head=name, relation="is a").equals(by_id)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"head": "twin"}, "ambiguous.*'-1'.*'a3'"),
        ({"head": "reptil"}, "Did you mean 'reptile'"),
        ({"head": "bird", "relation": "qqq"}, "no relation 'qqq'.*eats"),
        ({"head": "bird", "tail": "fish"}, "either a head or a tail"),
        ({"head": "bird", "k": 0}, "at least 1"),
    ],
)
def test_a_wrong_query_says_the_way_out(loaded, query, message):
    with pytest.raises(InputError, match=message):
        loaded("FastTransE").predict(**{"relation": "eats", **query})


@pytest.mark.parametrize("name", ["FastComplEx", "TextFusion"])
def test_classify_keeps_the_rows_and_agrees_with_the_evaluator(name, dataset, loaded):
    predictor, triples = loaded(name), dataset.testing.triples.tolist()
    predictor = copy.copy(predictor)
    predictor.remove_triples(dataset.validation.triples)  # which the evaluated model does not see
    table = predictor.classify([*triples, triples[0]], true_share=predictor.calibration.true_share)
    assert table[["head", "relation", "tail"]].to_numpy().tolist() == [*triples, triples[0]]
    expected = TripleClassificationEvaluator(dataset).evaluate(predictor.model, dataset.testing.mapped_triples)
    is_scored = table["logic"][:-1] == ""
    rows, table = expected.rows.head(len(triples))[is_scored], table[:-1][is_scored]
    assert len(rows) > 10
    assert table["prediction"].tolist() == [1 if true else -1 for true in rows["prediction"]]
    assert table["probability"].tolist() == pytest.approx(rows["probability"].tolist(), abs=1e-4)
    assert predictor.assess().classification["accuracy"][0] == expected.get_metric("accuracy")


def test_classify_takes_rows_in_any_form(loaded, dataset):
    predictor, triples = loaded("FastComplEx"), dataset.testing.triples[:2].tolist()
    plain = predictor.classify(triples)
    assert plain["known"].tolist() == ["testing"] * 2
    dictionaries = (dict(zip(("tail", "relation", "head"), row[::-1], strict=True)) for row in triples)
    for rows in (dictionaries, dataset.testing.triples[:2]):
        pd.testing.assert_frame_equal(predictor.classify(rows), plain)
    labelled = predictor.classify([(*triples[0], False), (*triples[1], None)])
    assert labelled["label"].tolist() == [-1, pd.NA]
    assert predictor.classify([]).columns.tolist() == plain.columns.tolist()


@pytest.mark.parametrize(
    "row", [("", "", ""), (None,) * 3, ("head", "relation", "tail"), ("# a", "eats", "NA"), ("nobody", "eats", "NA")]
)
def test_classify_names_a_row_that_it_cannot_judge(loaded, row):
    with pytest.raises(InputError, match="row 2: "):
        loaded("FastComplEx").classify([("007", "eats", "NA"), row, ("NA", "eats", "007")])


@pytest.mark.parametrize("split", ["training", "validation"])
def test_a_false_triple_is_no_answer(dataset, tmp_path, split):
    frames = {
        name: pd.DataFrame(factory.triples, columns=["head", "relation", "tail"]).assign(label=1)
        for name, factory in dataset.factory_dict.items()
    }
    false = [f"a{number}" for number in range(3, 13)]
    lies = pd.DataFrame({"head": "bird", "relation": "eats", "tail": false, "label": -1})
    frames[split] = pd.concat([frames[split], lies])
    result = pykeen_ate.train(pykeen_ate.TextDataset.from_frames(**frames), "FastComplEx", epochs=1, device="cpu")
    predictor, query = load(pykeen_ate.save(result, tmp_path / "run")), {"head": "bird", "relation": "eats", "k": 99}
    answers = predictor.predict(**query)
    assert (len(answers), answers["id"].isin(false).sum(), answers.attrs["known"]) == (49, 0, [])
    assert set(predictor.predict(**query, include_known=True).query("known == 'false'")["id"]) == set(false)
    assert predictor.explain("bird", "eats", answers["id"].iloc[-1]).rank == 49
    assert "labelled false" in str(predictor.explain("bird", "eats", "a3"))


@pytest.mark.parametrize("name", ["NLTransE", "TextFusion"])
def test_added_entities_are_queries_and_candidates(name, saved):
    predictor = load(saved(name))

    def scores():
        return predictor.predict(tail="reptile", relation="is a", k=99).set_index("id")["score"].to_dict()

    before = scores()
    with pytest.raises(InputError, match="no word"):
        predictor.add_entities(pd.concat([NEW, pd.DataFrame({"id": ["qq"], "name": ["zzz"], "description": [""]})]))
    assert (scores(), "new" in predictor.entity_to_id) == (before, False)
    predictor.add_entities(NEW)
    after = scores()
    assert after == pytest.approx({**before, "new": after["new"]}, abs=1e-4)
    assert len(predictor.predict(head="newt", relation="is a", k=99, include_known=True)) == 61
    assert "new" in predictor.suggest(5000)["head"].tolist()
    with pytest.raises(InputError, match="already is an entity"):
        predictor.add_entities(NEW)


def test_a_model_that_cannot_add_entities_names_those_that_can(loaded):
    with pytest.raises(InputError, match="TextFusion, TextEnhanced, WordAligned and NLTransE"):
        loaded("AATE").add_entities(NEW)


@pytest.mark.parametrize("name", ["AATE", "TextFusion"])
def test_explanations_quote_the_text_as_text(name, dataset, loaded):
    predictor = loaded(name)
    explanations = [predictor.explain(*triple) for triple in dataset.training.triples if triple[1] == "_is_a"]
    explanation = next(explanation for explanation in explanations if explanation.sentences)
    sentence = explanation.sentences[0]
    assert sentence.text[slice(*sentence.tail)] == explanation.tail.label
    assert (sentence.source, explanation.known) == (explanation.head.id, "training")
    assert sum(map(abs, explanation.shares.values())) == pytest.approx(1)
    assert bool(explanation.attention) == (name == "AATE")
    assert sentence.text in str(explanation)
    assert sentence.text in Page(explanation._repr_html_()).text
    page = Page(predictor.explain(SCRIPT, "eats", "=1+1")._repr_html_())
    assert SCRIPT in page.text
    assert "script" not in page.tags


def test_the_report_is_self_contained_and_escaped(dataset, trained, loaded, tmp_path):
    predictor, path = loaded("TextFusion"), tmp_path / "report.html"
    predictor.report(path, k=60)
    page, known = Page(path.read_text()), [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    without_text = (1 / rank_triples(predictor.model.base, dataset.testing.mapped_triples, known)["rank"]).mean()
    assert f"with text and graph features{trained('TextFusion').get_metric('mrr'):.3f}" in page.text
    assert f"embeddings alone{without_text:.3f}" in page.text
    assert SCRIPT in page.text
    assert page.tags.isdisjoint({"script", "link", "img"})
    assert "src" not in page.attributes
    with pytest.raises(InputError, match="exists already"):
        predictor.report(path)


def test_exported_text_is_no_formula_and_numbers_stay():
    cells = {"=1+1": "'=1+1", "-1": "-1", "-1+1": "'-1+1", "@x": "'@x", "\t=1": "' =1", "a\n=1": "a =1", '"=1"': '"=1"'}
    file = io.StringIO()
    export_table(pd.DataFrame({"text": list(cells), "score": -0.5, "prediction": -1}), file)
    table = pd.read_csv(io.StringIO(file.getvalue()), sep="\t", dtype=str)
    assert table.to_numpy().tolist() == [[cell, "-0.5", "-1"] for cell in cells.values()]
