import pytest
import torch
from pykeen.datasets import Nations
from pykeen.losses import NSSALoss
from pykeen.trackers import PythonResultTracker
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory

import pykeen_ate
from pykeen_ate.evaluation import DetailedRankResults
from pykeen_ate.models.presets import BASES
from pykeen_ate.training import AdagradAdam, SharedNegativeSampler, SharedNegativesTrainingLoop
from pykeen_ate.training.batches import SharedBatches, ranking_loss, training_triples
from pykeen_ate.training.sampler import PopularitySampler
from tests.toy import LargestTensor, all_scores, run, toy_dataset

OURS = {"training_loop": "SharedNegatives", "optimizer": "AdagradAdam", "loss": "SampledSoftmax"}


@pytest.mark.parametrize("model", ["DistMult", "RotatE", *(f"Fast{base}" for base in BASES)])
@pytest.mark.parametrize("options", [OURS, {"training_loop": "SharedNegatives"}], ids=["sparse", "dense"])
def test_it_trains_any_model(model, options):
    losses = run(toy_dataset(24), model, epochs=6, model_kwargs={"embedding_dim": 8}, **options).losses
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("base", BASES)
def test_each_preset_learns_a_symmetric_relation(base):
    result = pykeen_ate.train(toy_dataset(150), f"Fast{base}", use_tqdm=False)
    ranks = result.metric_results.ranks
    assert (
        ranks[ranks["relation"] == result.training.relation_to_id["near"]]["rank"] <= 10
    ).mean() > 0.25  # chance is 0.07


def test_the_optimizer_is_adagrad_on_sparse_gradients_and_adamw_on_dense_ones():
    torch.manual_seed(0)
    table, dense = torch.randn(6, 3), torch.randn(3)
    ours, theirs = ([x.clone().requires_grad_() for x in (table, dense)] for _ in range(2))
    optimizers = [
        AdagradAdam(ours, lr=0.3, dense_lr=0.01, weight_decay=0.1),
        torch.optim.Adagrad(theirs[:1], lr=0.3),
        torch.optim.AdamW(theirs[1:], lr=0.01, weight_decay=0.1, betas=(0.9, 0.99)),
    ]
    for rows in torch.randint(5, (4, 7)):
        for (weight, vector), sparse in ((ours, True), (theirs, False)):
            (torch.nn.functional.embedding(rows, weight, sparse=sparse) @ vector).square().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(ours, theirs)


class Watch(TrainingCallback):
    """Records the largest tensor made during the third step."""

    steps = 0

    def pre_batch(self, **_):
        self.steps += 1
        if self.steps == 3:
            self.largest = LargestTensor().__enter__()
        elif self.steps == 4:
            self.largest.__exit__(None, None, None)


@pytest.mark.parametrize("base", BASES)
def test_a_step_touches_no_whole_table(base):
    triples = torch.randint(50_000, (80, 3), generator=torch.Generator().manual_seed(0)) % torch.tensor(
        [50_000, 2, 50_000]
    )
    factory = CoreTriplesFactory(triples, 50_000, 2)
    model = getattr(pykeen_ate, f"Fast{base}")(triples_factory=factory, embedding_dim=4, random_seed=0)
    loop = SharedNegativesTrainingLoop(
        model=model, triples_factory=factory, optimizer="AdagradAdam", automatic_memory_optimization=False
    )
    loop.train(factory, batch_size=16, callbacks=(watch := Watch()), use_tqdm=False)
    assert 0 < watch.largest.size < 50_000


def test_constraints_hold_after_sparse_steps():
    model = run(toy_dataset(24), "FastTransE", epochs=3, **OURS).model
    torch.testing.assert_close(model.entity_representations[0]().norm(dim=1), torch.ones(24))


def test_transh_keeps_its_normals_at_unit_length_and_leaves_its_translations_free():
    model = run(toy_dataset(24), "FastTransH", epochs=3, **OURS).model
    normals, translations = (representation().norm(dim=1) for representation in model.relation_representations)
    torch.testing.assert_close(normals, torch.ones(2))
    assert (translations - 1).abs().min() > 1e-3


def test_entities_without_training_triples_are_never_negatives():
    triples = torch.tensor([[0, 0, 2], [2, 0, 4], [6, 0, 0]])
    for count in (3, 50):
        sampler = SharedNegativeSampler(mapped_triples=triples, num_entities=9, num_negs_per_pos=count)
        negatives = sampler.corrupt_batch(triples)
        assert negatives.shape == (3, count, 3)
        assert ((negatives != triples[:, None]).sum(dim=2) <= 1).all()
        assert {*sampler.draw().tolist(), *negatives[..., ::2].flatten().tolist()} <= {0, 2, 4, 6}


def test_popular_ids_are_drawn_more_and_weigh_less():
    torch.manual_seed(0)
    sampler = PopularitySampler(torch.tensor([2] * 64 + [5] * 4 + [7, 8, 9]), size=3, power=0.5)
    ids, log_weights = map(torch.cat, zip(*(sampler.draw() for _ in range(2000)), strict=True))
    assert (ids == 2).float().mean() == pytest.approx(8 / 13, abs=0.01)
    assert (ids.bincount(log_weights.exp()) / 2000).tolist() == pytest.approx([0, 0, 1, 0, 0, 1, 0, 1, 1, 1], abs=0.1)


@pytest.mark.parametrize("relation_run", [None, 4])
def test_an_epoch_has_each_triple_once(relation_run):
    factory = toy_dataset(24, inverse=True).training
    batches = SharedBatches(factory, batch_size=16, num_negatives=5, relation_run=relation_run)
    seen = torch.cat([batch.positives for batch in batches])
    assert sorted(seen.tolist()) == sorted(training_triples(factory).tolist())
    assert sorted(seen.tolist()) == sorted(factory._add_inverse_triples_if_necessary(factory.mapped_triples).tolist())


class Spoil(TrainingCallback):
    def post_epoch(self, epoch, epoch_loss, **_):
        if epoch == 9:
            self.model.entity_representations[0].reset_parameters()


def test_the_best_validated_weights_are_kept_when_the_epochs_run_out():
    tracker = PythonResultTracker()
    result = run(
        toy_dataset(60),
        "FastComplEx",
        epochs=9,
        model_kwargs={"entity_initializer": "small_normal", "embedding_dim": 32},
        training_kwargs={"callbacks": Spoil()},
        stopper="SampledEarly",
        stopper_kwargs={"frequency": 4, "patience": 9, "metric": "mrr"},
        use_testing_data=False,
        result_tracker=tracker,
        **OURS,
    )
    assert len(result.stopper.results) == 3  # epochs 4, 8 and the last
    assert result.get_metric("mrr") == pytest.approx(max(result.stopper.results))
    assert result.get_metric("mrr") > result.stopper.results[-1]
    assert tracker.metrics[9]["loss"] == result.losses[-1]


@pytest.mark.parametrize(("tolerance", "best_epoch"), [(0.0, 1), (0.02, 2)])
def test_later_weights_are_kept_unless_they_are_worse_beyond_the_tolerance(tolerance, best_epoch, monkeypatch):
    results = iter([0.5, 0.495, 0.4])
    monkeypatch.setattr(DetailedRankResults, "get_metric", lambda *_: next(results))
    options = {"frequency": 1, "tolerance": tolerance, "max_triples": 3}
    dataset = toy_dataset(24)
    stopper = run(
        dataset, "FastTransE", 3, evaluator="DetailedRank", stopper="SampledEarly", stopper_kwargs=options
    ).stopper
    assert stopper.best_epoch == best_epoch
    # The validation triples outside the sample are filtered too.
    assert stopper.training_triples_factory.num_triples == dataset.training.num_triples + dataset.validation.num_triples


def test_the_preset_for_a_small_dense_graph_trains():
    assert pykeen_ate.train(Nations(), "FastComplEx", use_tqdm=False).get_metric("mrr") > 0.65  # chance is about 0.4


class Record(TrainingCallback):
    epochs: tuple[int, ...] = ()

    def post_epoch(self, epoch, epoch_loss, **_):
        self.epochs += (epoch,)


class Interrupt(TrainingCallback):
    def post_epoch(self, epoch, epoch_loss, **_):
        if epoch == 3:
            raise KeyboardInterrupt


def test_an_interrupted_text_fusion_keeps_the_stages_that_it_finished(tmp_path, monkeypatch):
    def train(directory):
        options = {"embedding_dim": 8, "encoder": "skipgram"}
        return pykeen_ate.train(toy_dataset(24), epochs=3, resume_directory=directory, model_kwargs=options).model

    def interrupt(*_):
        raise KeyboardInterrupt

    whole = train(None)
    with monkeypatch.context() as patch:
        patch.setattr(pykeen_ate.TextFusion, "_fine_tune", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path)
    monkeypatch.setattr("pykeen_ate.training.loop.batch_loss", None)  # no source may train again
    assert all_scores(train(tmp_path)).equal(all_scores(whole))


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, caplog):
    def train(directory, seed=0, **training_kwargs):
        return pykeen_ate.train(
            toy_dataset(24),
            "FastComplEx",
            seed=seed,
            resume_directory=directory,
            use_tqdm=False,
            model_kwargs={"embedding_dim": 8},
            training_loop_kwargs={"resume_seconds": 0},
            training_kwargs=training_kwargs,
        )

    whole = train(None)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, callbacks=Interrupt())
    assert {path.suffix for path in tmp_path.iterdir()} == {".safetensors"}
    resumed = train(tmp_path, callbacks=(record := Record()))
    assert record.epochs[0] == 3
    assert resumed.losses == whole.losses
    assert all_scores(resumed.model).equal(all_scores(whole.model))

    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert train(tmp_path, seed=1).losses != whole.losses
    assert train(tmp_path).losses == whole.losses
    assert "damaged" in caplog.text


def test_pykeens_checkpoints_work(tmp_path):
    saving = {"checkpoint_name": "a.pt", "checkpoint_directory": tmp_path, "checkpoint_frequency": 0}
    run(toy_dataset(24), "FastTransE", epochs=2, training_kwargs=dict(saving), **OURS)
    resumed = run(toy_dataset(24), "FastTransE", epochs=4, training_kwargs=dict(saving), **OURS)
    assert resumed.losses == run(toy_dataset(24), "FastTransE", epochs=4, **OURS).losses


def test_uniformly_weighted_negatives_give_a_finite_loss():
    loss = NSSALoss(margin=1.0, adversarial_temperature=0.0)
    positive, negative = torch.tensor([[0.5]]), torch.tensor([[9.0, -2.0]], requires_grad=True)
    value = ranking_loss(loss, positive, negative, torch.tensor([[True, False]]), num_entities=5)
    value.backward()
    assert value.isfinite()
    assert negative.grad[0, 0] == 0 < negative.grad[0, 1]
