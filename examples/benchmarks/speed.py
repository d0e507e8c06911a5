"""Time our models beside stock PyKEEN: ranking, training, and how training grows with the graph.

    python examples/benchmarks/speed.py DATA [ranking] [bare] [training] [scaling]

DATA is one dataset's folder, such as WN18RR's. Every measurement has a process of its own, one after the other.
"""

import concurrent.futures
import logging
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable
from typing import Any

import click
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx, model_resolver
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

import pykeen_ate
from pykeen_ate.models.presets import base_preset
from pykeen_ate.models.staged import Splits, build_stage, train_stage

DIM = 200
MODELS: list[tuple[str, dict[str, int]]] = [
    ("ComplEx", {}),
    ("TransE", {"scoring_fct_norm": 2}),
    ("TransE", {"scoring_fct_norm": 1}),
    ("TransH", {}),
    ("TransR", {"relation_dim": DIM, "scoring_fct_norm": 2}),
    ("TransR", {"relation_dim": DIM, "scoring_fct_norm": 1}),
]


class BareProduct(ComplEx):
    """Multiplies the anchors' rows with the table of entities, in torch: the least that ranking with ComplEx takes."""

    def score_t(self, hr_batch: torch.Tensor, **_: Any) -> torch.Tensor:
        """Ignore the relation."""
        table: Any = self.entity_representations[0]._embeddings
        return table.weight[hr_batch[:, 0]] @ table.weight.T

    def score_h(self, rt_batch: torch.Tensor, **_: Any) -> torch.Tensor:
        """Do the same from the tail."""
        return self.score_t(rt_batch.flip(1))


def peak_megabytes() -> int:
    """Give this process's peak memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare) as pool:
        return pool.submit(function, *arguments).result()


def prepare() -> None:
    """Leave only the tables on the screen, and keep the imports behind torch's first optimizer out of the timings."""
    torch.optim.SGD([torch.zeros(1)])
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")


def milliseconds_per_triple(model: Any, dataset: Any, count: int | None) -> float:
    """Time PyKEEN's own evaluator, with its defaults, on the first test triples or on all."""
    triples = dataset.testing.mapped_triples[:count]
    known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    start = time.perf_counter()
    RankBasedEvaluator().evaluate(model, triples, additional_filter_triples=known, use_tqdm=False)
    return 1000 * (time.perf_counter() - start) / len(triples)


def rank(data: str, name: str, options: dict[str, int], stock_triples: int) -> str:
    """Time a fast model and then the stock one with the same weights, and compare their scores."""
    dataset = pykeen_ate.TextDataset.from_path(data)
    shared: dict[str, Any] = {"triples_factory": dataset.training, "embedding_dim": DIM, "random_seed": 0, **options}
    fast, stock = (model_resolver.make(prefix + name, **shared).eval() for prefix in ("Fast", ""))
    fast.load_state_dict(stock.state_dict())
    ours, our_peak = milliseconds_per_triple(fast, dataset, 10 * stock_triples), peak_megabytes()
    theirs = milliseconds_per_triple(stock, dataset, stock_triples)
    with torch.no_grad():
        queries = dataset.testing.mapped_triples[:4, :2]
        expected = stock.score_t(queries)
        error = (fast.score_t(queries) - expected).abs().max() / expected.abs().max()
    title = name + (f", L{options['scoring_fct_norm']}" if "scoring_fct_norm" in options else "")
    return f"{title} | {theirs:.1f} | {ours:.2f} | {theirs / ours:.1f} | {peak_megabytes()} | {our_peak} | {error:.0e}"


def against_bare_product(data: str, count: int) -> str:
    """Time FastComplEx, and a model that does nothing but its matrix product, three times each in turn."""
    dataset = pykeen_ate.TextDataset.from_path(data)
    fast, bare = (
        cls(triples_factory=dataset.training, embedding_dim=DIM, random_seed=0).eval()
        for cls in (pykeen_ate.FastComplEx, BareProduct)
    )
    times = [[milliseconds_per_triple(model, dataset, count) for model in (fast, bare)] for _ in range(3)]
    ours, theirs = map(min, zip(*times, strict=True))
    return f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.2f}"


def stock_triples_per_second(data: str, name: str) -> float:
    """Time stock sLCWA with 64 negatives on a few thousand triples, over all the entities."""
    factory = pykeen_ate.TextDataset.from_path(data).training
    dim = base_preset(name, factory)["model_kwargs"]["embedding_dim"]
    factory = factory.clone_and_exchange_triples(factory.mapped_triples[:5120])
    model = model_resolver.make(name, triples_factory=factory, embedding_dim=dim, random_seed=0)
    options = {"negative_sampler_kwargs": {"num_negs_per_pos": 64}, "automatic_memory_optimization": False}
    loop = SLCWATrainingLoop(model=model, triples_factory=factory, **options)  # type: ignore[arg-type]
    start = time.perf_counter()
    loop.train(factory, batch_size=256, use_tqdm=False, pin_memory=False)
    return factory.num_triples / (time.perf_counter() - start)


def epoch(data: str, name: str, times: int) -> tuple[int, float, int]:
    """Time a preset's epoch: on the dataset if ``times`` is 0, or on a random graph so many times its size."""
    factory: CoreTriplesFactory = pykeen_ate.TextDataset.from_path(data).training
    triples, entities, relations = factory.mapped_triples, factory.num_entities, factory.num_relations
    if times:
        entities *= times
        generator = torch.Generator().manual_seed(0)
        columns = [
            torch.randint(n, (times * len(triples),), generator=generator) for n in (entities, relations, entities)
        ]
        triples = torch.stack(columns, dim=1)
    splits = Splits(triples, triples[:1], entities, relations, is_own=False)
    config: dict[str, Any] = {**base_preset(name, splits.factory(triples), epochs=1), "stopper": None}
    config["training_kwargs"]["use_tqdm"] = False
    model = build_stage(config, splits.factory(triples, inverse_triples=True), seed=0)
    start = time.perf_counter()
    train_stage(model, config, splits, title=name, resume_directory=None)
    return len(triples), time.perf_counter() - start, peak_megabytes()


def show(*cells: object) -> None:
    """Print a row of a Markdown table."""
    click.echo("| " + " | ".join(map(str, cells)) + " |")


def header(*cells: str) -> None:
    """Start a Markdown table."""
    click.echo()
    show(*cells)
    show(*["---"] * len(cells))


@click.command(help=__doc__)
@click.argument("data")
@click.argument("parts", nargs=-1, type=click.Choice(["ranking", "bare", "training", "scaling"]))
@click.option(
    "--stock-triples", default=64, show_default=True, help="Stock models rank so many, and ours ten times as many."
)
def main(data: str, parts: tuple[str, ...], stock_triples: int) -> None:
    """Print the tables."""
    parts = parts or ("ranking", "bare", "training", "scaling")
    if "ranking" in parts:
        header("model", "stock, ms a triple", "ours", "ratio", "stock, peak MB", "ours", "largest relative difference")
    for name, options in MODELS if "ranking" in parts else ():
        show(alone(rank, data, name, options, stock_triples))
    if "bare" in parts:
        header("FastComplEx, ms a triple", "bare matrix product", "ratio")
        show(alone(against_bare_product, data, 10 * stock_triples))
    if "training" in parts:
        header("model", "stock sLCWA, triples a second", "our preset", "ratio")
        for name in ("ComplEx", "TransE"):
            theirs, (triples, seconds, _) = alone(stock_triples_per_second, data, name), alone(epoch, data, name, 0)
            show(name, f"{theirs:,.0f}", f"{triples / seconds:,.0f}", f"{triples / seconds / theirs:.1f}")
    if "scaling" in parts:
        header("generated graph", "triples", "seconds an epoch", "peak MB")
        for times in (1, 10):
            triples, seconds, peak = alone(epoch, data, "ComplEx", times)
            show(f"{times} × the size", f"{triples:,}", f"{seconds:.1f}", peak)


if __name__ == "__main__":
    main()
