"""Link prediction on GraIL's twelve inductive splits, with default settings.

    python examples/benchmarks/grail.py DATA --pretrained FOLDER [--only 'wn18rr*']

DATA/grail has a folder for each split, such as `fb237_v1`. At test time `inference` is the only graph. As for ULTRA,
`inference_valid` and `inference_test` together are the test set, and all of that graph's entities are candidates.
Ranks are filtered, and ties get their mean rank.

No reranker has seen the family of graphs that it is tested on. The shipped one has seen no WordNet. For the others,
FOLDER has the files that `examples/pretraining/pretrain.py --without FAMILY --out FOLDER/without_FAMILY.safetensors`
wrote, for Freebase and NELL. The seconds are CPU time for building the model, fine-tuning it and ranking, once the
inference graph's text is encoded.
"""

import fnmatch
import json
import time
from pathlib import Path
from typing import Any

import click
import pandas as pd
import torch

import pykeen_ate
from pykeen_ate.datasets.context import make_context
from pykeen_ate.fusion import Text
from pykeen_ate.fusion.sources import COUNTED, WITHOUT_TEXT

#: Each family's pretrained weights, where the shipped ones will not do.
WEIGHTS = {"wn18rr": None, "fb237": "without_Freebase.safetensors", "nell": "without_NELL.safetensors"}
SPLITS = [f"{family}_v{version}" for version in range(1, 5) for family in WEIGHTS]
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "ZeroShotFusion without text": ("ZeroShotFusion", {"sources": ",".join(x for x in COUNTED if x in WITHOUT_TEXT)}),
    "ZeroShotFusion": ("ZeroShotFusion", {}),
    "TextFusion": ("TextFusion", {}),
}
METRICS = ("mrr", "hits@1", "hits@10")


def read_split(folder: Path) -> pykeen_ate.InductiveTextDataset:
    """Read a split, with its validation triples among the test triples, and encode the inference graph's text."""
    read: Any = pykeen_ate.TextDataset.from_path(folder)
    testing = torch.cat([read.validation.mapped_triples, read.testing.mapped_triples])
    testing = read.testing.clone_and_exchange_triples(testing)
    Text.read(make_context(read.training).entities)
    return pykeen_ate.InductiveTextDataset(read.transductive_training, read.inductive_inference, testing)


def measure(folder: Path, weights: Path | None, seed: int) -> dict[str, Any]:
    """Give one split's sizes, and each model's figures."""
    dataset = read_split(folder)
    figures: dict[str, Any] = {"seed": seed, "pretrained": weights.name if weights else "shipped"}
    figures |= {"entities": dataset.num_entities, "inference triples": dataset.training.num_triples}
    figures |= {"test triples": dataset.testing.num_triples}
    for title, (model, options) in MODELS.items():
        start, options = time.process_time(), {**options, "gate": weights and str(weights)}
        result = pykeen_ate.train(dataset, model, seed=seed, model_kwargs=options)
        figures[title] = {metric: round(result.get_metric(metric), 4) for metric in METRICS}
        figures[title]["seconds"] = round(time.process_time() - start, 1)
    return figures


def summarize(results: Path) -> pd.DataFrame:
    """Give the stored splits' mean MRR for each family and for all, and the slowest split's seconds."""
    paths = [path for name in SPLITS if (path := results / f"{name}.json").exists()]
    stored = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in paths}
    mrr, seconds = (
        pd.DataFrame({name: {title: own[title][key] for title in MODELS} for name, own in stored.items()})
        for key in ("mrr", "seconds")
    )
    families = mrr.T.groupby(lambda name: name.partition("_")[0], sort=False).mean().T
    return families.assign(**{f"mean of {len(stored)}": mrr.mean(axis=1), "most seconds": seconds.max(axis=1)}).round(3)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--pretrained", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The pretrained weights."
)
@click.option("--results", type=click.Path(path_type=Path), default=Path(__file__).parent / "results" / "grail")
@click.option("--only", multiple=True, default=["*"], help="A pattern such as 'wn18rr*'. May be repeated.")
@click.option("--seed", default=0)
def main(data: Path, pretrained: Path | None, results: Path, only: tuple[str, ...], seed: int) -> None:
    """Print and store each split's figures, and then their means."""
    names = [name for name in SPLITS if any(fnmatch.fnmatch(name, pattern) for pattern in only)]
    if not names:
        raise click.ClickException(f"Nothing matches --only. The names are {', '.join(SPLITS)}.")
    files = {name: WEIGHTS[name.partition("_")[0]] for name in names}
    if missing := {file for file in files.values() if file and not (pretrained and (pretrained / file).is_file())}:
        raise click.ClickException(f"Give --pretrained a folder with {' and '.join(sorted(missing))}.")
    results.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        figures = measure(data / "grail" / name, pretrained / file if pretrained and file else None, seed)
        (results / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")
        print(name, json.dumps(figures), flush=True)
    print(summarize(results).to_string())


if __name__ == "__main__":
    main()
