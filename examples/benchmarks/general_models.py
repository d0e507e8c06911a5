"""Measure TextEnhanced and WordAligned beside their bases. Each part prints a table in Markdown.

bases      six bases on WordNetSample under PyKEEN's stock loop: alone, with text, and with shuffled text
aligned    three bases on WordNetSample with our presets: alone, under WordAligned and under TextEnhanced
presets    ComplEx with our preset on a benchmark: with text, with shuffled text, and alone
relations  FB15k's relations that training never saw, from their names and from shuffled names
cost       CPU time of a training step and of ranking, over the base's
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pykeen.models import Model, model_resolver
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

import pykeen_ate
from pykeen_ate.datasets import TextDataset, load_dataset
from pykeen_ate.evaluation import rank_triples
from pykeen_ate.models.adapter import as_fast, has_kernel
from pykeen_ate.models.schedules import Config, override
from pykeen_ate.models.staged import Splits, build_stage, train_stage

BASES = ("TransE", "DistMult", "ComplEx", "RotatE", "MuRE", "QuatE")
ALIGNED_BASES = ("TransE", "DistMult", "ComplEx")
#: The stock budget: PyKEEN's loop, margin loss, Adam and batch size, at this width and for so many epochs.
DIM, EPOCHS = 50, 25
HELD_OUT_SHARE, MAX_RANKED = 0.1, 5000
Row = dict[str, Any]


def mrr(model: Model, dataset: TextDataset, triples: torch.Tensor) -> float:
    """Give the filtered MRR of both sides, with realistic ties."""
    known = [factory.mapped_triples for factory in dataset.factory_dict.values()]
    return round(float((1 / rank_triples(model, triples, known)["rank"]).mean()), 3)


def shuffled(dataset: TextDataset) -> TextDataset:
    """Give each entity the text of another."""
    return dataset.replace(entities=dataset.entities.shuffled(0))


def stock_model(name: str | None, base: str, factory: CoreTriplesFactory) -> Model:
    """Build a base, or one of our models around it, as PyKEEN's pipeline would."""
    options: Any = {"triples_factory": factory, "embedding_dim": DIM, "loss": "MarginRanking", "random_seed": 0}
    if name is not None:
        return model_resolver.make(name, base=base, **options)
    model = model_resolver.make(base, **options)
    return as_fast(model) if has_kernel(model) else model  # the same kernels as under our models


def stock_training(model: Model, factory: CoreTriplesFactory, epochs: int) -> Model:
    """Train with PyKEEN's default loop, sampler, optimizer and batch size."""
    loop = SLCWATrainingLoop(model=model, triples_factory=factory, automatic_memory_optimization=False)
    gc.freeze()  # PyKEEN collects garbage after each epoch, which would take longer than the epoch
    loop.train(factory, num_epochs=epochs, batch_size=256, use_tqdm=False)
    return model


def bases(options: argparse.Namespace) -> Iterator[Row]:
    """Compare under the stock loop."""
    dataset = pykeen_ate.WordNetSample()
    asked = dataset.factory_dict[options.split].mapped_triples
    for base in options.only or BASES:
        row = {"base": base}
        variants = {"alone": (None, dataset), "TextEnhanced": ("TextEnhanced", dataset)}
        variants["shuffled"] = "TextEnhanced", shuffled(dataset)
        for column, (name, data) in variants.items():
            model = stock_training(stock_model(name, base, data.training), data.training, EPOCHS)
            row[column] = mrr(model, dataset, asked)
        yield row


def load(options: argparse.Namespace, name: str) -> TextDataset:
    """Read a benchmark. WN18RR's aliases are left out, so that its text is the name and the gloss."""
    dataset = load_dataset(options.data / name, create_inverse_triples=True)
    return dataset.replace(entities=dataset.entities.without("aliases")) if name == "wn18rr" else dataset


def without_text(preset: Config) -> Config:
    """Give the base of a general model's preset, with the same width, loop and epochs."""
    return preset | {"model": preset["model_kwargs"]["base"], "model_kwargs": preset["model_kwargs"]["base_kwargs"]}


def fit(preset: Config, dataset: TextDataset, model: Model | None = None) -> Model:
    """Train as a preset says, without the pipeline's evaluation."""
    model = model or build_stage(preset, dataset.training, 0)
    model = as_fast(model) if has_kernel(model) else model
    splits = Splits.make(dataset.training, pykeen_ate.datasets.get_context(dataset.training))
    train_stage(model, preset, splits, title="Training", resume_directory=None)
    return model


def aligned(options: argparse.Namespace) -> Iterator[Row]:
    """Compare under the presets. WordAligned's is its base's, with the penalty."""
    dataset = pykeen_ate.WordNetSample().replace(create_inverse_triples=True)
    asked = dataset.factory_dict[options.split].mapped_triples
    for base in options.only or ALIGNED_BASES:
        names = "WordAligned", "TextEnhanced"
        variants = {name: pykeen_ate.get_preset(name, dataset.training, base=base)["pipeline"] for name in names}
        variants = {"alone": without_text(variants["WordAligned"]), **variants}
        yield {"base": base} | {name: mrr(fit(preset, dataset), dataset, asked) for name, preset in variants.items()}


def presets(options: argparse.Namespace) -> Iterator[Row]:
    """Compare under TextEnhanced's preset."""
    dataset = load(options, options.dataset)
    preset = pykeen_ate.get_preset("TextEnhanced", dataset.training, epochs=options.epochs)["pipeline"]
    variants = {"TextEnhanced": (preset, dataset), "shuffled": (preset, shuffled(dataset))}
    variants["alone"] = without_text(preset), dataset
    for name in options.only or variants:
        start = time.process_time()
        model = fit(*variants[name])
        seconds = round(time.process_time() - start)
        score = mrr(model, dataset, dataset.factory_dict[options.split].mapped_triples)
        yield {"dataset": options.dataset, "model": name, "MRR": score, "CPU seconds": seconds}


def relations(options: argparse.Namespace) -> Iterator[Row]:
    """Hold a tenth of the relations out of training and of validation, and rank a sample of their triples."""
    whole = load(options, "fb15k")
    rng = np.random.default_rng(0)
    held_out = torch.from_numpy(rng.random(len(whole.relations)) < HELD_OUT_SHARE)
    training, validation = (
        factory.clone_and_exchange_triples(factory.mapped_triples[~held_out[factory.mapped_triples[:, 1]]])
        for factory in (whole.training, whole.validation)
    )
    asked = whole.factory_dict[options.split].mapped_triples
    asked = asked[held_out[asked[:, 1]]]
    asked = asked[rng.permutation(len(asked))[:MAX_RANKED]]
    for name, table in {"their names": whole.relations, "shuffled names": whole.relations.shuffled(0)}.items():
        dataset = TextDataset(training, whole.testing, validation, entities=whole.entities, relations=table)
        preset = pykeen_ate.get_preset("TextEnhanced", dataset.training, epochs=options.epochs)["pipeline"]
        preset = override(preset, {"stopper": None, "training_loop_kwargs": {"epoch_size": 100_000}})
        score = mrr(fit(preset, dataset), whole, asked)
        yield {"relations from": name, "held out": int(held_out.sum()), "triples": len(asked), "MRR": score}


def fastest(*jobs: Callable[[], Any], repeats: int = 3) -> list[float]:
    """Run jobs in turn, and give each one's least CPU time."""
    times = np.empty((repeats, len(jobs)))
    for repeat, position in np.ndindex(times.shape):
        start = time.process_time()
        jobs[position]()
        times[repeat, position] = time.process_time() - start
    return times.min(axis=0).tolist()


def compare_cost(name: str, models: list[Model], train: Callable[[Model], Any], asked: torch.Tensor) -> Row:
    """Time a base and then TextEnhanced. Ranking includes computing the fused vectors, once."""

    def rank(model: Model) -> None:
        model.post_parameter_update()
        rank_triples(model, asked, [asked])

    steps = fastest(*(partial(train, model) for model in models))
    ranking = fastest(*(partial(rank, model) for model in models), repeats=2)
    return {"setting": name, "training": round(steps[1] / steps[0], 2), "ranking": round(ranking[1] / ranking[0], 2)}


def cost(options: argparse.Namespace) -> Iterator[Row]:
    """Time the stock loop on WordNetSample, and the preset on WN18RR."""
    sample = pykeen_ate.WordNetSample()
    for base in options.only or BASES:
        models = [stock_model(name, base, sample.training) for name in (None, "TextEnhanced")]
        train = partial(stock_training, factory=sample.training, epochs=2)
        yield compare_cost(f"{base}, stock loop", models, train, sample.testing.mapped_triples)
    if options.only:
        return
    dataset = load(options, "wn18rr")
    preset = pykeen_ate.get_preset("TextEnhanced", dataset.training, epochs=1)["pipeline"]
    preset = override(preset, {"stopper": None, "training_loop_kwargs": {"epoch_size": 30_000}})
    models = [build_stage(config, dataset.training, 0) for config in (without_text(preset), preset)]
    yield compare_cost(
        "ComplEx, preset on WN18RR", models, partial(fit, preset, dataset), dataset.testing.mapped_triples
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bases, aligned, presets, relations, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the benchmarks")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--dataset", default="wn18rr", help="for presets")
    parser.add_argument("--only", nargs="+", help="some of the bases, or for presets of the rows")
    parser.add_argument("--epochs", type=int, help="in place of the preset's")
    parser.add_argument("--split", choices=["testing", "validation"], default="testing")
    arguments = parser.parse_args()
    rows = []
    for row in parts[arguments.part](arguments):
        print(row, flush=True)
        rows.append(row)
    print(pd.DataFrame(rows).to_markdown(index=False))
