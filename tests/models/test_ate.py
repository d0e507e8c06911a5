import dataclasses
import itertools

import numpy as np
import pytest
import torch
from pykeen.models import DistMult, ERModel, MuRE, model_resolver
from pykeen.pipeline import pipeline
from pykeen.predict import predict_target, predict_triples
from pykeen.training.training_loop import CheckpointMismatchError
from pykeen.triples import TriplesFactory

import pykeen_ate
from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.errors import InputError
from pykeen_ate.models.ate.alpha import choose_alphas
from pykeen_ate.models.base_presets import base_name
from pykeen_ate.models.presets import BASES
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.word_vectors import WordVectors
from pykeen_ate.training import MentionNegativeSampler
from pykeen_ate.training.batches import SharedBatch
from tests.toy import all_scores, all_triples, assert_scoring_methods_agree, run, toy_dataset, words

SMALL = {"embedding_dim": 8, "word_dim": 8, "hidden_dim": 6, "base_epochs": 1}


def make(name="AATE", *, inverse=False, **options):
    options = {**SMALL, "base_epochs": 0, "alpha": 0.6, "relation_filter": "none", **options}
    factory = toy_dataset(24, inverse=inverse).training
    model = model_resolver.make(name, triples_factory=factory, random_seed=0, **options).eval()
    model.score_hrt(factory.mapped_triples)
    with torch.no_grad():  # ComplEx starts so near zero that its scores would all be within tolerance
        for name, weight in model.named_parameters():
            if name.endswith("_embeddings.weight"):
                weight.normal_(std=0.3)
            if ".to_entity." in name or ".to_relation." in name:  # the reader's start at zero
                weight.normal_(std=0.3)
        if options.get("base") == "RotatE":  # its rotations have modulus 1
            model.relation_representations[0].post_parameter_update()
    return model


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(
    ("name", "base"),
    [*itertools.product(["ATE", "AATE"], BASES), ("ATE", "DistMult"), ("AATE", "RotatE"), ("AATE", "MuRE")],
)
def test_all_scoring_methods_agree_with_the_plain_interaction(name, base, inverse):
    model = make(name, base=base, inverse=inverse, base_kwargs={"relation_dim": 5} if base == "TransR" else None)
    assert_scoring_methods_agree(model)
    triples = all_triples(model)
    scores = model.score_hrt(triples)
    torch.testing.assert_close(scores, ERModel.score_hrt(model, triples), rtol=1e-4, atol=1e-5)

    is_mentioned = torch.zeros(len(triples), dtype=torch.bool)
    is_mentioned[model.mentions.select(triples.numpy(), 1)[0]] = True
    differs = (scores != model.base.score_hrt(triples)).squeeze(1)
    assert is_mentioned.any()
    assert differs.equal(is_mentioned)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ATE", {"reader": "paper"}),
        ("AATE", {"reader": "paper"}),
        ("AATE", {"encoder": "BiLSTM"}),
        ("ATE", {"encoder": "none"}),
        ("ATE", {"word_vectors": None}),
    ],
)
def test_other_text_sides_score_consistently_and_are_saved(name, options, tmp_path):
    options = {**SMALL, "alpha": 0.5, "relation_filter": "none", **options}
    result = pykeen_ate.train(toy_dataset(24), name, epochs=1, model_kwargs=options)
    assert_scoring_methods_agree(result.model)
    assert all_scores(pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model).equal(all_scores(result.model))


def test_a_product_keeps_its_structure_and_the_reader_weighs_the_text():
    model = make(base="DistMult")
    triple = toy_dataset(24).training.mapped_triples[:1]
    (_,), text, _ = model.interaction.read(triple, model.interaction.alphas)
    h, t = model.entity_representations[0](triple[0, ::2])
    r = model.relation_representations[0](triple[0, 1])
    share = 0.4 * text.logits.sigmoid()
    product = (h + share * text.head) * (r + share * text.relation) * (t + share * text.tail)
    torch.testing.assert_close(model.score_hrt(triple)[0, 0], product.sum())


@pytest.mark.parametrize("reader", ["relational", "paper"])
def test_a_score_is_the_base_function_of_the_mixed_vectors(reader):
    model = make(base="TransE", reader=reader)
    triple = toy_dataset(24).training.mapped_triples[:1]
    (_,), text, _ = model.interaction.read(triple, model.interaction.alphas)
    h, t = model.entity_representations[0](triple[0, ::2])
    r = model.relation_representations[0](triple[0, 1])
    share = 0.4 if reader == "paper" else 0.4 * text.logits.sigmoid()
    distance = ((1 - share) * (h + r - t) + share * (text.head + text.relation - text.tail)).norm()
    torch.testing.assert_close(model.score_hrt(triple)[0, 0], -distance)


@pytest.mark.parametrize("base", [*BASES, "DistMult", "RotatE", "ERMLP", "QuatE"])
def test_alpha_one_is_the_base_that_the_user_passed(base):
    dataset = toy_dataset(24)
    trained = run(dataset, base, model_kwargs={"embedding_dim": 8}).model
    model = pykeen_ate.AATE(triples_factory=dataset.training, base=trained, alpha=1.0, word_dim=8, random_seed=1)
    model.reset_parameters_()
    torch.testing.assert_close(all_scores(model), all_scores(trained), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(ERModel.score_hrt(model, all_triples(model)), trained.score_hrt(all_triples(model)))


@pytest.mark.parametrize(
    ("name", "base"), [("ATE", "DistMult"), ("AATE", "rotate"), ("AATE", "TuckER"), ("ATE", "MuRE"), ("ATE", "RESCAL")]
)
def test_other_bases_train_by_name_and_are_saved(name, base, tmp_path):
    dataset, options = toy_dataset(24), {**SMALL, "alpha": 0.5}
    result = pykeen_ate.train(dataset, name, base=base, epochs=1, model_kwargs=options)
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run"))
    assert all_scores(predictor.model).equal(all_scores(result.model))
    table = predictor.assess().link_prediction
    assert table["model"][1].lower() == f"{base}, without text".lower()
    assert not all_scores(result.model).equal(all_scores(result.model.base))


class OwnScores(DistMult):
    def score_hrt(self, hrt_batch, **kwargs):
        return 2 * super().score_hrt(hrt_batch, **kwargs)


class Unregistered(ERModel):
    def __init__(self, *, embedding_dim=4, **kwargs):
        shapes = {f"{kind}_representations_kwargs": {"shape": embedding_dim} for kind in ("entity", "relation")}
        super().__init__(interaction="HolE", **shapes, **kwargs)


#: Several vectors, other ones for tails, matrices, quaternions, no relation at all, batch norm, and message passing.
SHAPES = ["SimplE", "CP", "RESCAL", "QuatE", "UM", "ConvE", "RGCN", "BoxE", MuRE, Unregistered]


@pytest.mark.parametrize("base", SHAPES, ids=base_name)
def test_any_ermodel_is_a_base(base):
    options = {**SMALL, "embedding_dim": 36 if base == "ConvE" else 8, "alpha": 0.5, "relation_filter": "none"}
    model = pykeen_ate.train(toy_dataset(24), "AATE", base=base, epochs=1, model_kwargs=options).model
    assert_scoring_methods_agree(model)
    triples = all_triples(model)
    with torch.no_grad():
        scores = model.score_hrt(triples)
        torch.testing.assert_close(scores, ERModel.score_hrt(model, triples), rtol=1e-4, atol=1e-5)
        changed = (scores != model.base.score_hrt(triples)).nonzero()[:, 0]
    assert changed.tolist() == model.mentions.select(triples.numpy(), 1)[0].tolist()


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("FixedModel", "must be an ERModel"),
        (OwnScores, "its own score_hrt"),
        ("AATE", "reads no text"),
        ("TranzE", "no base"),
    ],
)
def test_a_base_that_cannot_be_mixed_is_refused(base, message):
    with pytest.raises(InputError, match=message):
        make(base=base)


def test_to_be_saved_a_trained_base_needs_the_options_that_cannot_be_read_from_it(tmp_path):
    dataset = toy_dataset(24, inverse=True)
    trained = run(dataset, "ERMLP", model_kwargs={"embedding_dim": 8, "hidden_dim": 3}).model

    def save(**options):
        result = pykeen_ate.train(dataset, "ATE", base=trained, epochs=1, model_kwargs={"word_dim": 8, **options})
        return pykeen_ate.save(result, tmp_path / "run")

    with pytest.raises(InputError, match="cannot be rebuilt"):
        save()
    assert pykeen_ate.load(save(base_kwargs={"hidden_dim": 3})).model.base.interaction.hidden.out_features == 3


def test_a_base_from_another_dataset_is_refused():
    trained = pykeen_ate.FastTransE(triples_factory=toy_dataset(30).training, random_seed=0)
    with pytest.raises(InputError, match="same dataset"):
        pykeen_ate.ATE(triples_factory=toy_dataset(24).training, base=trained)


@pytest.mark.parametrize("reader", ["relational", "paper"])
def test_padding_changes_no_score(reader):
    tight, loose = (make(reader=reader, mention_tokens=size, description_tokens=size) for size in (16, 70))
    loose.load_state_dict(tight.state_dict())
    torch.testing.assert_close(all_scores(loose), all_scores(tight))


@pytest.mark.parametrize("reader", ["relational", "paper"])
def test_several_mentions_are_averaged_by_their_odds(reader, tmp_path):
    (tmp_path / "notes.txt").write_text("The bababak lives near the babadok. Unlike a babadok, a bababak is kind.")
    model = make(corpus=str(tmp_path), max_mentions=5, reader=reader)
    triple = torch.tensor([[0, 0, 1]])
    _, rows, swapped = model.mentions.select(triple.numpy(), 5)
    assert len(rows) >= 2
    side = model.interaction.text_side
    each = side(side.encode(rows, swapped), triple[:, 1].expand(len(rows)))
    joined = model.interaction.read(triple, model.interaction.alphas)[1]
    torch.testing.assert_close(joined.logits[0], each.logits.logsumexp(dim=0))
    for mean, vectors in zip(joined[:3], each[:3], strict=True):
        torch.testing.assert_close(mean[0], each.logits.softmax(dim=0) @ vectors)


def test_cached_description_states_expire():
    model = make(reader="paper")
    before = all_scores(model)
    with torch.no_grad():
        model.interaction.text_side.descriptions.encoder.lstm.bias_ih_l1.add_(1)
    assert not torch.allclose(all_scores(model), before)
    torch.testing.assert_close(all_scores(model).view(-1, 1), model.score_hrt(all_triples(model)), atol=1e-5, rtol=1e-4)


def test_pretrained_word_vectors_survive_the_pipeline():
    table = WordVectors(words(), np.random.default_rng(0).normal(size=(len(words()), 12)))
    model = run(toy_dataset(24), "AATE", model_kwargs={**SMALL, "reader": "paper", "word_vectors": table}).model
    descriptions = model.interaction.text_side.descriptions
    expected, known = table.look_up(descriptions.vocabulary.forms)
    assert known[descriptions.vocabulary.forms.index("lives")]  # found by its spelling, not by its stem "live"
    actual = descriptions.encoder.words.weight.detach().numpy()
    np.testing.assert_allclose(actual[known], expected[known], atol=0.01)
    assert (actual[known] != expected[known]).any()


@pytest.mark.parametrize("trainable", [False, True])
def test_transformer_weights_survive_the_pipeline(tiny_transformer, trainable):
    from transformers import AutoModel

    options = {**SMALL, "encoder": tiny_transformer, "encoder_kwargs": {"trainable": trainable}, "alpha": 0.5}
    options |= {} if trainable else {"reader": "paper"}  # only that one can be tuned
    model = run(toy_dataset(24), "AATE", model_kwargs=options).model
    expected = AutoModel.from_pretrained(tiny_transformer).state_dict()
    for encoder in (model.interaction.text_side.descriptions.encoder, model.interaction.text_side.mention_encoder):
        actual = (encoder.tuned if trainable else encoder._pretrained[0]).state_dict()
        torch.testing.assert_close(actual, expected, rtol=0, atol=0.005 if trainable else 0)
        assert any(not actual[key].equal(expected[key]) for key in expected) == trainable
    assert any("embeddings.word_embeddings" in key for key in model.state_dict()) == trainable
    assert_scoring_methods_agree(model)


def test_the_reader_takes_a_frozen_transformer(tiny_transformer, tmp_path):
    options = {**SMALL, "encoder": tiny_transformer, "alpha": 0.5}
    result = pykeen_ate.train(toy_dataset(24), "AATE", epochs=1, model_kwargs=options)
    assert not any("word_embeddings" in key for key in result.model.state_dict())
    loaded = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model
    torch.testing.assert_close(all_scores(loaded), all_scores(result.model), rtol=1e-3, atol=1e-3)


def train(dataset, **options):
    return pykeen_ate.train(dataset, "AATE", epochs=2, use_tqdm=False, model_kwargs={**SMALL, "alpha": 0.5}, **options)


def test_the_seed_decides_the_run_and_the_test_split_does_not():
    scores = all_scores(train(toy_dataset(24)).model)
    assert scores.equal(all_scores(train(toy_dataset(24, test_seed=1)).model))
    assert not scores.equal(all_scores(train(toy_dataset(24), seed=1).model))


def test_text_beats_the_base_where_text_states_the_facts():
    dataset = toy_dataset(150)
    options = {"embedding_dim": 16, "word_dim": 16, "hidden_dim": 16, "relation_filter": "none"}
    faster = {"training_kwargs": {"num_epochs": 8}, "optimizer_kwargs": {"dense_lr": 0.02}, "lr_scheduler": None}
    result = pykeen_ate.train(dataset, "AATE", model_kwargs=options, use_tqdm=False, **faster)
    base = pykeen_ate.train(dataset, "FastTransE", model_kwargs={"embedding_dim": 16}, use_tqdm=False)
    assert result.model.alpha < 1
    assert result.get_metric("hits@10") > base.get_metric("hits@10") + 0.2

    # Each description names three entities, so only the wording tells which relation a pair has.
    model, true = result.model, dataset.testing.mapped_triples
    other = torch.stack([true[:, 0], 1 - true[:, 1], true[:, 2]], dim=1)
    table = model.interaction.uniform_alphas(0.0)
    stated, unstated = (model.interaction.read(model._prepare_batch(x, 1), table)[1].logits for x in (true, other))
    assert (stated > unstated).float().mean() > 0.9


def test_the_papers_negatives_are_one_corrupted_entity_and_one_corrupted_text(monkeypatch):
    model = make(base="TransE", reader="paper", negatives="paper").train()
    calls = []
    score = model.score_vectors
    monkeypatch.setattr(model, "score_vectors", lambda *args: calls.append(args) or score(*args))
    positives = toy_dataset(24).training.mapped_triples[:12]
    model.batch_loss(SharedBatch(positives, torch.arange(24)))

    (((heads,), relations, (tails,), text, _),) = calls
    table = model.entity_representations[0]()
    ids = [torch.cdist(x, table).argmin(dim=1) for x in (heads, tails)]
    own = torch.cat(list(model.interaction.read(positives, model.interaction.alphas)[1][:3]), dim=1)
    distances, sources = torch.cdist(torch.cat(text[:3], dim=1), own, p=1).min(dim=1)
    assert distances.max() < 1e-4  # every tuple has a true triple's text
    triples = torch.stack([ids[0], relations, ids[1]], dim=1)
    changed = (triples != positives[sources]).sum(dim=1)
    is_true = (triples[:, None] == positives).all(dim=2).any(dim=1)
    assert (changed == 0).sum() == 12
    assert (changed[~is_true] == 1).all()
    assert (~is_true).any()
    assert (is_true & (changed > 0)).any()


@pytest.mark.parametrize("inverse", [False, True])
def test_mentioned_negatives_are_mentioned_and_false(inverse):
    model = make(inverse=inverse)
    sampler, positives = model._objective.sampler, toy_dataset(24).training.mapped_triples
    positives = model._prepare_batch(positives, index_relation=1)
    negatives, found = sampler.mentioned_negatives(positives, sampler.choose_sides(positives))
    assert found.float().mean() > 0.5
    assert len(model.mentions.select(negatives[found].numpy(), 1)[0]) == found.sum()
    assert not (negatives[found][:, None] == positives).all(dim=2).any()
    assert ((negatives != positives[:, None]).sum(dim=2) == found).all()


def test_the_mention_sampler_works_in_the_stock_loop():
    sampler = {"negative_sampler": "Mention", "negative_sampler_kwargs": {"mentions": make().mentions}}
    result = run(toy_dataset(24), "AATE", model_kwargs=SMALL, **sampler)
    assert result.training_loop.negative_sampler is MentionNegativeSampler
    assert np.isfinite(result.losses).all()


@pytest.mark.parametrize("loop", ["sLCWA", "LCWA"])
def test_stock_loops_early_stopping_prediction_and_pickling(loop, tmp_path):
    dataset = toy_dataset(24, inverse=True)
    stopping = {"stopper": "early", "stopper_kwargs": {"frequency": 1, "patience": 1}}
    result = run(dataset, "AATE", epochs=2, model_kwargs=SMALL, training_loop=loop, **stopping)
    assert result.stopper.results
    frame = predict_target(result.model, head="bababak", relation="near", triples_factory=dataset.training).df
    scored = predict_triples(result.model, triples=torch.tensor([[0, 1, frame.tail_id.iloc[0]]]))
    assert scored.scores.item() == pytest.approx(frame.score.iloc[0], abs=1e-5)
    result.save_to_directory(tmp_path)
    assert all_scores(torch.load(tmp_path / "trained_model.pkl", weights_only=False)).equal(all_scores(result.model))


def test_checkpoints_resume_and_notice_other_text(tmp_path):
    dataset = toy_dataset(24)

    def resume(dataset, epochs):
        saving = {"checkpoint_name": "a.pt", "checkpoint_directory": tmp_path, "checkpoint_frequency": 0}
        return run(dataset, "AATE", epochs=epochs, model_kwargs={**SMALL, "alpha": 0.5}, training_kwargs=saving)

    resume(dataset, 1)
    whole = run(dataset, "AATE", epochs=2, model_kwargs={**SMALL, "alpha": 0.5})
    torch.testing.assert_close(all_scores(resume(dataset, 2).model), all_scores(whole.model))
    with pytest.raises(CheckpointMismatchError):
        resume(dataset.replace(entities=dataset.entities.shuffled(0)), 3)


def test_without_validation_triples_the_model_holds_out_its_own_and_never_learns_them():
    training = toy_dataset(24).training
    training = training.clone_and_exchange_triples(training.mapped_triples[1:])
    model = pykeen_ate.AATE(triples_factory=training, random_seed=0, **SMALL)
    assert len(model.splits.validation) + len(model.splits.training) == training.num_triples
    model.train().score_hrt(model.splits.validation).sum().backward()
    assert not any(weight.grad.any() for weight in model.parameters() if weight.grad is not None)


@pytest.mark.parametrize(("twins_kept", "are_together"), [(200, True), (150, False)])
def test_its_own_hold_out_splits_twins_only_where_the_graph_lacks_many(twins_kept, are_together, tmp_path):
    rows = [(f"e{n}", "up", f"e{n // 3}") for n in range(1, 201)]
    rows += [(t, "down", h) for h, _, t in rows[:twins_kept]]
    factory = TriplesFactory.from_labeled_triples(np.array(rows))
    options = {"model_kwargs": {**SMALL, "base_epochs": 0, "alpha": 1.0}, "epochs": 0, "random_seed": 0}
    result = pipeline(training=factory, testing=factory, model="ATE", **options)
    splits = result.model.splits
    pairs = [{frozenset(pair) for pair in x[:, ::2].tolist()} for x in (splits.training, splits.validation)]
    assert pairs[0].isdisjoint(pairs[1]) == are_together
    loaded = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model.splits
    assert loaded.training.equal(splits.training)
    assert loaded.validation.equal(splits.validation)


@pytest.mark.parametrize("reader", ["relational", "paper"])
def test_explanations_add_up_and_show_the_attention(reader):
    model, triple = make(reader=reader), toy_dataset(24).training.mapped_triples[:1]
    (reasons,) = model.explain(triple)
    assert sum(reasons.contributions.values()) == pytest.approx(model.predict_hrt(triple).item(), abs=1e-5)
    assert model.context.entities[triple[0, 2]].name in reasons.sentences[0].text + reasons.sentences[0].source
    assert [sum(attention.weights) for attention in reasons.attention] == pytest.approx([1, 1, 1], abs=1e-5)
    head, tail = (model.context.entities[entity].name for entity in triple[0, ::2])
    assert [reasons.attention[role].words[0] for role in (0, 2)] == [head, tail]
    shown = set(reasons.attention[1].words)
    assert {"[head]", "[tail]"} <= shown if reader == "paper" else {head, tail} & shown


def test_for_classification_a_mention_counts_if_the_false_triples_have_none():
    dataset = toy_dataset()
    model = pykeen_ate.AATE(triples_factory=dataset.training, random_seed=0, **SMALL)
    model.before_training()
    side, true = model.interaction.text_side, dataset.validation.mapped_triples
    side.reader.output.bias.data.fill_(-6)  # so it takes no sentence to state its relation
    false = all_triples(model).view(-1, 3)
    false = false[np.setdiff1d(np.arange(len(false)), model.mentions.select(false.numpy(), 1)[0])]
    false = false[torch.randperm(len(false), generator=torch.Generator().manual_seed(0))[: len(true)]]
    labelled = LabelledTriples(torch.cat([true, false]), torch.arange(2 * len(true)) < len(true))
    with torch.no_grad():
        alpha, _ = choose_alphas(model.eval(), labelled, reads_rejected=False)
    assert alpha < 1
    assert side.prior == 8


def test_attention_shows_words_in_their_own_spelling():
    dataset = toy_dataset(24)
    records = (dataclasses.replace(x, name=x.name.upper(), description=x.description.upper()) for x in dataset.entities)
    dataset = dataset.replace(entities=TextTable(records))
    model = pykeen_ate.AATE(triples_factory=dataset.training, base_epochs=1, embedding_dim=8, word_dim=8, random_seed=0)
    (reasons,) = model.explain(dataset.training.mapped_triples[:1])
    assert [" ".join(attention.words).isupper() for attention in reasons.attention] == [True] * 3


@pytest.mark.parametrize("representation", ["Description", "TextFused"])
def test_the_representations_train_in_a_plain_model(representation):
    # Skip-gram vectors from so little text would all be alike.
    dataset, options = toy_dataset(24), {"encoder_kwargs": {"word_vectors": None, "min_count": 1, "hidden_dim": 16}}
    options = options if representation == "Description" else {"description_kwargs": options}
    model = ERModel(
        triples_factory=dataset.training,
        interaction="DistMult",
        entity_representations=representation,
        entity_representations_kwargs={"triples_factory": dataset.training, "shape": 8, **options},
        relation_representations_kwargs={"shape": 8},
        random_seed=0,
    )
    losses = run(dataset, model, epochs=20, optimizer_kwargs={"lr": 0.01}, training_kwargs={"batch_size": 16}).losses
    assert min(losses[-5:]) < 0.9 * losses[0]
    assert_scoring_methods_agree(model)
