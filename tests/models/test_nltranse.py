import logging

import numpy as np
import pytest
import torch
from pykeen.models import ERModel
from torch.nn import functional as F

import pykeen_ate
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.word_vectors import WordVectors
from tests.toy import NAMES, all_scores, assert_scoring_methods_agree, run, toy_dataset

# The first two entities' names are unknown.
VECTORS = WordVectors([*NAMES[2:40], "near", "kind"], np.random.default_rng(0).normal(size=(40, 8)))
PAPER = {"embedding_dim": 8, "word_vectors": VECTORS, "use_descriptions": False, "learn_map": False}
PAPER |= {"scoring_fct_norm": 1, "alignment_weight": 1.0, "pretraining_epochs": 0}
FAST = {"epochs": 25, "optimizer_kwargs": {"lr": 0.1}}


def agreement(representation):
    labels = representation.words.known.nonzero().squeeze(1)
    vectors = representation.base(labels * representation.ids_per_text)
    vectors = torch.view_as_real(vectors).flatten(1) if vectors.is_complex() else vectors
    return F.cosine_similarity(vectors, representation.from_words(labels)).mean()


def test_lambda_zero_is_exactly_transe():
    options = {**PAPER, "alignment_weight": 0.0, "learn_map": True}
    aligned = run(toy_dataset(24), "NLTransE", epochs=3, model_kwargs=options)
    plain = run(toy_dataset(24), "TransE", epochs=3, model_kwargs={"embedding_dim": 8})
    assert aligned.losses == plain.losses
    assert aligned.model.entities().equal(plain.model.entity_representations[0]())


@pytest.mark.parametrize("form", ["product", "l2"])
def test_entities_and_relations_move_towards_their_words(form):
    options = {"regularizer": "WordAlignment", "regularizer_kwargs": {"weight": 5.0, "form": form}}
    dataset = toy_dataset(24, inverse=True)
    model = run(dataset, "NLTransE", model_kwargs={**PAPER, "align_relations": True}, **options, **FAST).model
    assert model.settings["alignment_form"] == form
    assert agreement(model.entities) > 0.8
    assert agreement(model.relation_representations[0]) > 0.8
    assert_scoring_methods_agree(model)


def test_an_entity_without_a_known_word_is_counted_and_left_alone(caplog):
    with caplog.at_level(logging.WARNING):
        model = pykeen_ate.NLTransE(triples_factory=toy_dataset(24).training, random_seed=0, **PAPER)
    assert "2 of 24 labels have no known word" in caplog.text
    model.entities(torch.arange(4))
    model.collect_regularization_term().backward()
    assert model.entities.base._embeddings.weight.grad[:4].any(dim=1).tolist() == [False, False, True, True]


@pytest.mark.parametrize("interaction", ["DistMult", "ComplEx", "RotatE"])
def test_other_models_are_aligned_by_name_at_another_width(interaction):
    dataset, dtype = toy_dataset(24), torch.float if interaction == "DistMult" else torch.cfloat
    model = ERModel(
        triples_factory=dataset.training,
        interaction=interaction,
        entity_representations="WordAligned",
        entity_representations_kwargs={
            "triples_factory": dataset.training,
            "word_vectors": VECTORS,
            "use_descriptions": False,
            "base_kwargs": {"shape": 5, "dtype": dtype},
        },
        relation_representations_kwargs={"shape": 5, "dtype": dtype},
        random_seed=0,
    )
    assert agreement(model.entity_representations[0]) < 0.3
    assert agreement(run(dataset, model, **FAST).model.entity_representations[0]) > 0.8


def test_a_stock_model_refuses_the_regularizer_and_says_what_to_do():
    with pytest.raises(InputError, match="model='WordAligned'"):
        run(toy_dataset(24), "DistMult", regularizer="WordAlignment")


def test_a_new_entity_stands_at_its_words_and_changes_no_old_score():
    model = run(toy_dataset(24), "NLTransE", model_kwargs=PAPER).model
    before = all_scores(model)
    with pytest.raises(InputError, match="'odd', has no word"):
        model.add_entities(TextTable([TextRecord("fine", NAMES[30]), TextRecord("odd", "qqq")]))
    model.add_entities(TextTable([TextRecord("twin", NAMES[5]), TextRecord("http://x.example/a#NearKind")]))
    assert all_scores(model).shape == (26, 2, 26)
    assert all_scores(model)[:24, :, :24].equal(before)
    torch.testing.assert_close(model.entities(torch.tensor(24)), model.entities.from_words(torch.tensor(5)))


def test_word_anchors_score_as_a_new_entity_with_the_same_name():
    model = run(toy_dataset(24), "NLTransE", model_kwargs=PAPER).model
    from_words, ordinary = all_scores(model.with_word_anchors())[5], all_scores(model)[5]
    model.add_entities(TextTable([TextRecord("twin", NAMES[5])]))
    torch.testing.assert_close(all_scores(model)[24, :, :24], from_words)
    assert not torch.allclose(from_words, ordinary)


def test_an_encoder_supplies_the_vectors_and_they_survive_the_pipeline(tiny_transformer):
    options = {"embedding_dim": 8, "word_vectors": tiny_transformer, "pretraining_epochs": 0}
    fresh = pykeen_ate.NLTransE(triples_factory=toy_dataset(24).training, random_seed=0, **options)
    trained = run(toy_dataset(24), "NLTransE", model_kwargs=options).model
    assert trained.entities.words.shape == (2 * 16,)
    assert trained.entities.words().equal(fresh.entities.words())


def test_a_plain_pipeline_pretrains_with_the_preset_whatever_lambda_is():
    def near_hits(**options):
        options = {"model_kwargs": {"word_vectors": "skipgram", **options}, "evaluator": "DetailedRank"}
        result = run(toy_dataset(150), "NLTransE", **options)
        ranks = result.metric_results.ranks
        return (ranks[ranks["relation"] == result.training.relation_to_id["near"]]["rank"] <= 10).mean()

    assert min(near_hits(), near_hits(alignment_weight=1.0)) > 0.14 > near_hits(pretraining_epochs=0)  # chance is 0.07


@pytest.mark.parametrize(
    ("option", "value"),
    [("alignment_weight", 1.0), ("alignment_form", "l2"), ("map_dim", 0), ("use_descriptions", False)],
)
def test_an_option_changes_nothing_but_itself(option, value):
    def build(**options):
        return pykeen_ate.NLTransE(triples_factory=toy_dataset(24).training, word_vectors=VECTORS, **options)

    assert build(**{option: value}).settings == build().settings | {option: value}


def test_the_regularizer_changes_only_lambda_and_the_form():
    options = {"triples_factory": toy_dataset(24).training, "word_vectors": VECTORS}
    given = pykeen_ate.NLTransE(regularizer="WordAlignment", regularizer_kwargs={"weight": 2, "form": "l2"}, **options)
    assert given.settings == pykeen_ate.NLTransE(**options).settings | {"alignment_weight": 2, "alignment_form": "l2"}


def test_resetting_and_evaluating_never_train(monkeypatch):
    monkeypatch.setattr("pykeen_ate.models.nltranse.train_stage", lambda *_, **__: pytest.fail("it trained"))
    model = pykeen_ate.NLTransE(triples_factory=toy_dataset(24).training, word_vectors=VECTORS, random_seed=0)
    assert all_scores(model.reset_parameters_()).isfinite().all()
