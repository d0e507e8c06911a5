"""Asking for the relation, and choosing the candidates."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate import InputError
from pykeen_ate.cli import main
from tests.curation.conftest import KINDS, PLACES, make_zoo


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    triples, entities = make_zoo()
    triples = triples.drop(triples.index[triples["relation"] == "lives_in"][:12])  # so that there are gaps to suggest
    entities["type"] = ["zoo:Place" if id_ in PLACES else "zoo:Animal" for id_ in entities["id"]]
    entities.loc[entities["id"] == "a7", "name"] = "newt, red"
    dataset = pykeen_ate.TextDataset.from_path(triples, entities=entities)
    result = pykeen_ate.train(dataset, "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu")
    return pykeen_ate.save(result, tmp_path_factory.mktemp("typed") / "run")


@pytest.fixture(scope="module")
def typed(run):
    return pykeen_ate.load(run, device="cpu")


@pytest.mark.parametrize("name", ["TextFusion", "ZeroShotFusion", "AATE", "NLTransE", "FastComplEx", "DistMult"])
def test_a_head_and_a_tail_rank_the_relations(loaded, name):
    predictor = loaded(name)
    table = predictor.predict(head="a6", tail="bird", include_known=True)
    assert list(table) == list(predictor.predict(head="a6", relation="eats", include_known=True))
    assert sorted(table["id"]) == ["_is_a", "eats", "lives_in"]
    assert table["score"].is_monotonic_decreasing
    ids = predictor.entity_to_id
    triples = np.array([(ids["a6"], predictor.relation_to_id[x], ids["bird"]) for x in table["id"]])
    np.testing.assert_allclose(table["score"], predictor.advisor.classification_scores(triples), rtol=1e-4)
    new = predictor.predict(head="a6", tail="bird")
    assert (sorted(new["id"]), new.attrs["known"]) == (["eats", "lives_in"], ["is a"])


def test_questions_for_relations_mix_with_others(typed):
    questions = pd.DataFrame([("a6", "?", "cave"), ("a6", "eats", "")], columns=["head", "relation", "tail"])
    table = typed.predict(questions=questions, k=1, include_known=True)
    assert table["question"].tolist() == [1, 2]
    assert (table["relation"][0], table["tail"][0], table["tail"][1]) == (table["id"][0], "cave", table["id"][1])
    assert typed.predict(head="a6", tail="cave", among=["eats"])["id"].tolist() == ["eats"]
    with pytest.raises(InputError, match="asks for a relation"):
        typed.predict(head="a6", tail="cave", type="Place")


def test_a_type_or_a_class_chooses_the_candidates(typed):
    def answers(**options):
        return typed.predict(head="a6", relation="eats", include_known=True, **options)

    everything = answers(k=99)
    for name in ("zoo:Place", "place"):
        expected = everything[everything["id"].isin(PLACES)][:3].reset_index(drop=True)
        pd.testing.assert_frame_equal(answers(k=3, type=name), expected)
    assert set(answers(k=99, type="spider")["id"]) == {f"a{number}" for number in range(5, 48, 6)}
    with pytest.raises(InputError, match=r"No entity has the type 'plaice'.*zoo:Animal, zoo:Place"):
        answers(type="plaice")


@pytest.mark.parametrize(
    "text",
    ["cave\nnewt, red\n007\n", "\ufeffID,note\r\ncave,\r\na7,wet\r\n\r\n007,\r\n", 'Name\nCave\n"newt, red"\n007'],
)
def test_a_file_lists_the_candidates(typed, tmp_path, text):
    (path := tmp_path / "among.txt").write_bytes(text.encode())
    table = typed.predict(head="a6", relation="eats", among=path, include_known=True)
    assert sorted(table["id"]) == ["007", "a7", "cave"]


def test_an_unknown_candidate_is_named_with_its_line(typed, tmp_path):
    (path := tmp_path / "among.txt").write_text("cave\ncaev\n")
    with pytest.raises(InputError, match="line 2: There is no entity 'caev'"):
        typed.predict(head="a6", relation="eats", among=path)


def test_suggestions_of_one_type(typed):
    table = typed.suggest(10, type="Place")
    assert len(table) == 10
    assert table[["head", "tail"]].isin(PLACES).any(axis=1).all()


def test_the_commands(run, tmp_path):
    def ids(*arguments, column=0):
        result = CliRunner().invoke(main, [arguments[0], str(run), *map(str, arguments[1:])])
        assert result.exit_code == 0, result.output
        return {line.split("\t")[column] for line in result.stdout.splitlines()[1:]}

    (among := tmp_path / "among.txt").write_text("\n".join(KINDS[1:3] + PLACES[:1]))
    assert ids("predict", "--head", "a6", "--tail", "bird") == {"eats", "lives_in"}
    assert ids("predict", "--head", "a6", "--relation", "eats", "--type", "Animal", "--among", among) == {*KINDS[1:3]}
    assert ids("suggest", "--type", "Place", "--relation", "lives_in", "--top", 3, column=2) == {"lives_in"}
