"""TextEnhanced and WordAligned: one contract over all of PyKEEN's models, and then what each promises."""

import numpy as np
import pandas as pd
import pytest
import torch
from pykeen.models import DistMult, ERModel, InductiveERModel, LiteralModel, MuRE, model_resolver
from pykeen.predict import predict_target
from pykeen.triples import TriplesFactory
from torch.nn import functional as F

import pykeen_ate
from pykeen_ate import InputError, TextEnhanced, WordAligned
from pykeen_ate.evaluation.ranking import queries_per_batch
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.word_vectors import WordVectors
from tests.toy import NAMES, all_scores, assert_scoring_methods_agree, run, toy_dataset

WORDS = [*NAMES[:40], "near", "kind"]
VECTORS = WordVectors(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 8)))
STOCK = sorted((cls for cls in model_resolver if cls.__module__.startswith("pykeen.")), key=lambda cls: cls.__name__)
BASES = [cls for cls in STOCK if issubclass(cls, ERModel) and not issubclass(cls, LiteralModel | InductiveERModel)]
SMALL = {
    "ConvE": {"output_channels": 2, "embedding_dim": 12},
    "ConvKB": {"num_filters": 2},
    "CP": {"rank": 2},
    "TuckER": {"relation_dim": 4},
    "TransR": {"relation_dim": 4},
}
BOTH = pytest.mark.parametrize("name", ["TextEnhanced", "WordAligned"])


def build(cls=TextEnhanced, dataset=None, **options):
    training = (dataset or toy_dataset(24)).training
    return cls(triples_factory=training, **{"encoder": VECTORS, "random_seed": 0, **options})


@BOTH
@pytest.mark.parametrize("base", BASES, ids=lambda cls: cls.__name__)
def test_every_base_trains_scores_saves_loads_and_takes_an_entity(name, base, tmp_path):
    dataset = toy_dataset(24, inverse=base.__name__ in ("CompGCN", "ConvE", "NodePiece"))
    base_kwargs = {"embedding_dim": 8} | SMALL.get(base.__name__, {})
    options = {"base": base.__name__, "base_kwargs": base_kwargs, "encoder": VECTORS}
    untrained = build(model_resolver.lookup(name), dataset, **options)
    result = run(dataset, name, model_kwargs=options, training_kwargs={"batch_size": 16})
    model = result.model
    maps = [(key, weight) for key, weight in model.named_parameters() if key.startswith("base.entity_rep")]
    maps = [(key, weight) for key, weight in maps if key.endswith(("0.weight", "0.map.weights.0"))]
    assert maps
    assert not any(weight.equal(untrained.get_parameter(key)) for key, weight in maps)
    assert_scoring_methods_agree(model)

    loaded = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run", dataset=dataset), device="cpu")
    before = all_scores(model)
    torch.testing.assert_close(all_scores(loaded.model), before)
    loaded.model.add_entities(TextTable([TextRecord("new", NAMES[30]), TextRecord("other", NAMES[31])]))
    after = all_scores(loaded.model)
    torch.testing.assert_close(after[:24, :, :24], before, rtol=1e-4, atol=1e-4)
    assert after.shape == (26, model.num_relations, 26)
    assert after.isfinite().all()
    assert not after[24, :, :24].equal(after[25, :, :24])


@BOTH
@pytest.mark.parametrize("base", [*(cls.__name__ for cls in STOCK if cls not in BASES), "AATE", "Nothing"])
def test_any_other_base_is_refused_with_the_reason(name, base):
    with pytest.raises(InputError, match=r"literals|second graph|no ERModel|reads no text|no base"):
        build(model_resolver.lookup(name), base=base)


class Halved(DistMult):
    def score_hrt(self, hrt_batch, **kwargs):
        return super().score_hrt(hrt_batch, **kwargs) / 2


def test_a_users_class_keeps_its_own_scoring():
    halved, plain = build(base=Halved).eval(), build(base=DistMult).eval()
    plain.load_state_dict(halved.state_dict())
    triples = toy_dataset(24).training.mapped_triples
    torch.testing.assert_close(2 * halved.score_hrt(triples), plain.score_hrt(triples))


@pytest.mark.parametrize("cls", [MuRE, DistMult])
def test_an_instance_is_copied_and_is_where_training_starts(cls, tmp_path):
    dataset = toy_dataset(24)
    base = cls(triples_factory=dataset.training, embedding_dim=6, random_seed=3)
    expected = all_scores(base)
    torch.testing.assert_close(all_scores(build(WordAligned, base=base).reset_parameters_()), expected)
    result = pykeen_ate.train(dataset, "TextEnhanced", base=base, epochs=1, model_kwargs={"encoder": VECTORS})
    assert all_scores(base).equal(expected)
    pykeen_ate.save(result, tmp_path / "run", dataset=dataset)
    with pytest.raises(InputError, match="same dataset"):
        build(dataset=toy_dataset(30), base=base)


@pytest.mark.parametrize("base", ["DistMult", "MuRE"])
def test_without_the_penalty_word_aligned_is_its_base(base):
    options = {"base": base, "embedding_dim": 8, "encoder": VECTORS, "alignment_weight": 0.0}
    aligned = run(toy_dataset(24), "WordAligned", epochs=2, model_kwargs=options)
    assert aligned.losses == pytest.approx(run(toy_dataset(24), base, 2, model_kwargs={"embedding_dim": 8}).losses)


@pytest.mark.parametrize("regularize_text", [False, True])
def test_the_bases_regularizer_sees_the_text_only_if_asked(regularize_text):
    options = {"base": "FastComplEx", "base_kwargs": {"regularizer": "N3", "regularizer_kwargs": {"weight": 1.0}}}
    options |= {"embedding_dim": 8, "encoder": "skipgram", "regularize_text": regularize_text}
    model = TextEnhanced(triples_factory=toy_dataset().training, random_seed=0, **options).train()
    (entities,) = model.entity_representations
    entities(torch.arange(5))
    (gradient,) = torch.autograd.grad(model.collect_regularization_term(), entities.weight, allow_unused=True)
    assert (gradient is not None) == regularize_text


@pytest.mark.parametrize("base", ["DistMult", "ComplEx"])
def test_the_regularizer_aligns_a_model_that_is_already_built(base):
    dataset = toy_dataset(24)
    model = model_resolver.make(base, triples_factory=dataset.training, embedding_dim=4, random_seed=0)
    (table,) = model.entity_representations[0].parameters()
    options = {"triples_factory": dataset.training, "encoder": VECTORS}
    model.append_weight_regularizer(table, "WordAlignment", options)
    regularizer = model.weight_regularizers[0]
    assert F.cosine_similarity(table, regularizer.maps[0](regularizer.words())).mean() < 0.3
    run(dataset, model, epochs=25, optimizer_kwargs={"lr": 0.1})
    assert F.cosine_similarity(table, regularizer.maps[0](regularizer.words())).mean() > 0.8
    with pytest.raises(InputError, match="text for 24 rows"):
        model.append_weight_regularizer(model.relation_representations[0].parameters(), "WordAlignment", options)
    with pytest.raises(InputError, match="triples_factory"):
        model.append_weight_regularizer(table, "WordAlignment", {"weight": 1.0})


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("few_relations", [0, 64])
@torch.no_grad()
def test_the_vectors_follow_the_formula(inverse, few_relations, monkeypatch):
    monkeypatch.setattr("pykeen_ate.nn.enhancement._FEW_RELATIONS", few_relations)
    dataset = toy_dataset(24, inverse=inverse)
    model, triples = build(dataset=dataset, base="DistMA", embedding_dim=3).eval(), dataset.training.mapped_triples
    for weight in model.parameters():
        weight.normal_()
    (entities,), (relations,) = model.entity_representations, model.relation_representations
    for fused, columns, directions in ((entities, [0, 2], 1), (relations, [1], 1 + inverse)):
        for id_ in range(fused.max_id):
            record, direction = divmod(id_, directions)
            count, rows = (triples[:, columns] == record).sum(), slice(3 * direction, 3 * direction + 3)
            text = fused.scale * (fused.weight[rows] @ fused.words()[record] + fused.bias[rows])
            expected = text + count / (count + fused.log_k.exp()) * fused.base()[id_]
            torch.testing.assert_close(fused()[id_], expected, rtol=1e-4, atol=1e-4)


def test_training_learns_the_weight_of_the_text_and_keeps_the_bases_constraint():
    options = {"base": "TransE", "embedding_dim": 8, "encoder": VECTORS}
    (entities,) = run(toy_dataset(24), "TextEnhanced", model_kwargs=options).model.eval().entity_representations
    assert entities.log_k != 0
    weights = entities.structure_weights(torch.arange(24)).flatten()[entities.log_degrees.flatten().argsort()]
    assert (weights.diff() >= 0).all()
    assert weights[0] < weights[-1]
    torch.testing.assert_close(entities().norm(dim=1), torch.ones(24))


def test_what_training_never_saw_is_scored_from_its_text():
    """Entities come in four kinds, and a relation's name says which kind its tails have."""
    kinds, names = NAMES[:4], NAMES[4:44]
    relations = {f"{kind} {verb}": kind for kind in kinds for verb in ("one", "two")}
    text = {name: f"{name} {kinds[number % 4]}" for number, name in enumerate(names)}
    rows = [(h, r, t) for h in names[:8] for r, kind in relations.items() for t in names[:36] if kind in text[t]]
    unseen = f"{kinds[0]} two"
    factory = TriplesFactory.from_labeled_triples(
        np.array([row for row in rows if row[1] != unseen]),
        create_inverse_triples=True,
        entity_to_id={name: id_ for id_, name in enumerate(names)},
        relation_to_id={name: id_ for id_, name in enumerate(relations)},
    )
    encoder = WordVectors([*kinds, "one", "two", "three"], np.eye(7))
    options = {"base": "TransE", "embedding_dim": 8, "text": text, "encoder": encoder, "structure_dropout": 0.5}
    training = {"training": factory, "testing": factory, "optimizer_kwargs": {"lr": 0.03}}
    training |= {"training_loop": "LCWA", "loss": "CrossEntropy", "training_kwargs": {"batch_size": 16}}
    model = run(None, "TextEnhanced", epochs=10, model_kwargs=options, **training).model
    model.add_relations(TextTable([TextRecord(f"{kinds[1]} three")]))
    scores = model.predict_t(torch.tensor([[0, factory.relation_to_id[unseen]], [0, len(relations)]]))
    # The last four entities have no triple either.
    assert scores[:, 36:].argmax(dim=1).tolist() == [0, 1]


@BOTH
def test_the_preset_keeps_inverse_relations_inside_and_the_predictor_answers(name, tmp_path):
    dataset = toy_dataset(24)
    result = pykeen_ate.train(dataset, name, epochs=1, use_tqdm=False, model_kwargs={"encoder": VECTORS})
    ranked = predict_target(result.model, head=NAMES[0], tail=NAMES[1], triples_factory=result.training).df
    assert sorted(ranked["relation_label"]) == ["kind_of", "near"]
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run"), device="cpu")
    predictor.add_entities(pd.DataFrame({"id": ["new"], "name": [NAMES[30]]}))
    assert len(predictor.predict(head="new", relation="near", k=3)) == 3
    assert len(predictor.embed()) == 25
    assert len(predictor.embed(kind="relations")) == 2


@pytest.mark.parametrize("name", ["RotatE", "transe", "MuRE", "ConvE", "RGCN", "NodePiece"])
def test_train_takes_a_stock_model(name, tmp_path):
    result = pykeen_ate.train(toy_dataset(60), name, epochs=1, use_tqdm=False, model_kwargs={"embedding_dim": 12})
    assert isinstance(result.model, model_resolver.lookup(name))
    if name != "NodePiece":  # which is built on inverse triples
        assert result.model.predict_r(torch.tensor([[0, 1]])).shape == (1, 2)
    pykeen_ate.save(result, tmp_path / "run")


@pytest.mark.parametrize("name", ["TextEnhanced", "WordAligned"])
def test_a_base_gets_its_preset_however_it_is_named_and_no_row_of_its_own(name, tmp_path):
    options = {"embedding_dim": 8, "encoder": "skipgram"}
    given = pykeen_ate.train(toy_dataset(24), name, base="DistMult", epochs=1, model_kwargs=options)
    nested = pykeen_ate.train(toy_dataset(24), name, epochs=1, model_kwargs=options | {"base": "DistMult"})
    assert nested.losses == given.losses
    assert pykeen_ate.load(pykeen_ate.save(given, tmp_path / "run")).assess().link_prediction["model"].tolist() == [
        name
    ]


def test_train_refuses_a_stock_model_that_needs_more_than_triples():
    with pytest.raises(InputError, match="numeric literals"):
        pykeen_ate.train(toy_dataset(24), "DistMultLiteral")


@pytest.mark.parametrize(("base", "is_batched"), [("ComplEx", True), ("MuRE", False)])
def test_a_large_graph_is_ranked_in_batches_as_large_as_the_bases(base, is_batched):
    model = build(base=base)
    model.num_entities = model.base.num_entities = 40_000
    assert queries_per_batch(model) == queries_per_batch(model.base)
    assert (queries_per_batch(model) >= 64) == is_batched
