"""The runs that only TextFusion's tables need."""

from pathlib import Path
from typing import Any

from experiments import Run, load, rank_test_set, summary, train

from pykeen_ate.datasets import split_unseen_entities
from pykeen_ate.evaluation import RelationFrequency, evaluate_unseen
from pykeen_ate.fusion.sources import COUNTED, LEARNED, WITHOUT_TEXT

ABLATIONS = {"counted sources": COUNTED, "learned sources and `graph`": (*LEARNED, "graph"), "no text": WITHOUT_TEXT}


def ablation(run: Run, data: Path, stages: Path | None) -> dict[str, Any]:
    """Fine-tune TextFusion's reranker on each group of sources."""
    dataset = load(run, data)
    model, record = train(run, dataset, stages, model_kwargs={"sources": ",".join(WITHOUT_TEXT)}).model, {}
    for title, sources in ABLATIONS.items():
        model.use_sources(",".join(sources))
        record[title] = summary(rank_test_set(model, dataset))
    return record


def unseen(run: Run, data: Path, stages: Path | None) -> dict[str, Any]:
    """Hold out a tenth of the entities for validation and a tenth for testing, and add them after training."""
    split = split_unseen_entities(load(run, data), seed=0)
    model = train(run, split.dataset, stages).model
    frequency = RelationFrequency(split.dataset.training)
    record = {
        "test": summary(evaluate_unseen(model, split).ranks),
        "frequency": summary(evaluate_unseen(frequency, split).ranks),
    }
    if run.model.endswith("Fusion"):
        record["with edges"] = summary(evaluate_unseen(model, split, with_edges=True).ranks)
    return record


TASKS = {"ablation": ablation, "unseen": unseen}
