"""A run as one HTML page, with no script and nothing to fetch."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from pykeen_ate.curation.common.proposals import Proposal
from pykeen_ate.curation.decisions import Outcome
from pykeen_ate.curation.pages.rendering import render
from pykeen_ate.curation.pages.surroundings import Surroundings
from pykeen_ate.curation.reporting.assessment import Assessment, inline_intervals
from pykeen_ate.evaluation import hits_by_category, summarize_ranks, worst_ranked
from pykeen_ate.graph.graph import Graph
from pykeen_ate.runs.graph import RunGraph

__all__ = ["render_report"]

_BINS = 10
_HEADINGS = {
    **{"mrr": "MRR", "inverse_harmonic_mean_rank": "MRR", "f1": "F1", "roc_auc": "AUC"},
    **{name: f"Hits@{k}" for k in (1, 3, 5, 10) for name in (f"hits@{k}", f"hits_at_{k}")},
}


@dataclasses.dataclass(frozen=True)
class Chart:
    """A line through some points, between round ticks."""

    title: str
    x_label: str
    points: list[tuple[float, float]]
    x_ticks: list[float]
    y_ticks: list[float]
    diagonal: bool = False


def _ticks(values: Sequence[float], smallest_step: float = 0.0) -> list[float]:
    low, high = min(values), max(values)
    rough = (high - low or abs(high) or 1.0) / 4
    unit = 10 ** math.floor(math.log10(rough))
    step = max(smallest_step, next(factor * unit for factor in (1, 2, 5, 10, 20) if factor * unit >= rough))
    first = math.floor(low / step)
    return [step * index for index in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def _curve(title: str, values: Sequence[float], every: int = 1) -> list[Chart]:
    points = [(float(every * index), value) for index, value in enumerate(values, start=1) if math.isfinite(value)]
    if not points:
        return []
    epochs, finite = zip(*points, strict=True)
    return [Chart(title, "epoch", points, _ticks(epochs, smallest_step=1), _ticks(finite))]


def _calibration_chart(rows: pd.DataFrame) -> Chart:
    """Compare the mean probability with the share of true triples, in bins of equally many rows."""
    order = rows["probability"].rank(method="first").to_numpy() - 1
    bins = rows.groupby(order * min(_BINS, 1 + len(rows) // 10) // len(rows))[["probability", "label"]].mean()
    ticks = np.linspace(0, 1, 5).tolist()
    points = list(bins.itertuples(index=False, name=None))
    return Chart("Calibration: share of test rows that are true", "predicted probability", points, ticks, ticks, True)


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "–" if math.isnan(value) else f"{value:.3f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    return {
        "headings": [_HEADINGS.get(name, name[:1].upper() + name[1:].replace("_", " ")) for name in frame],
        "numeric": [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes],
        "rows": [[cell(value) for value in row] for row in frame.itertuples(index=False)],
    }


def _per_relation(assessment: Assessment) -> pd.DataFrame:
    own, *base = (summarize_ranks(ranks, "relation") for ranks in assessment.ranks.values())
    table = pd.DataFrame({"test triples": own["queries"] // 2, "mrr": own["mrr"]})
    if base:
        table["MRR of the base"] = base[0]["mrr"]
    table["hits@10"] = own["hits@10"]
    table["accuracy"] = next(iter(assessment.classified.values())).per_relation["accuracy"]
    table.insert(0, "relation", [assessment.graph.relations[relation].label for relation in table.index])
    return table.sort_values("test triples", ascending=False, kind="stable")


def _test_tables(assessment: Assessment) -> dict[str, pd.DataFrame]:
    graph, ranks = assessment.graph, next(iter(assessment.ranks.values()))
    training = graph.factory()
    worst = worst_ranked(ranks, training, k=5).astype({"rank": int})
    for column, table in (("head", graph.entities), ("relation", graph.relations), ("tail", graph.entities)):
        worst[column] = [table[position].label for position in worst[column]]
    categories = hits_by_category(ranks, training).reset_index()
    return {
        "link_prediction": inline_intervals(assessment.link_prediction),
        "classification": inline_intervals(assessment.classification),
        "relations": _per_relation(assessment),
        "categories": categories.rename(columns={"head": "heads", "tail": "tails", "triples": "test triples"}),
        "worst": worst,
    }


def _pipeline_table(model: str, metrics: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """Stand in for the test tables with what the pipeline reported, for a run that lacks its test triples."""
    values = metrics.get("both", {}).get("realistic", metrics)
    row = {name: values[name] for name in ("accuracy", *_HEADINGS) if name in values}
    return {"pipeline": pd.DataFrame([{"model": model, **row}])} if row else {}


def render_report(
    model: str,
    graph: RunGraph,
    results: Mapping[str, Any],
    assessment: Assessment | None,
    *,
    around: Surroundings,
    outcome: Outcome,
    suggestions: Sequence[Proposal],
    findings: Sequence[Proposal],
) -> str:
    """Give the page: first what a curator can act on, and then the metrics.

    :param results: the content of PyKEEN's ``results.json``
    :param around: the graph that the proposals are about
    :param outcome: how the curator's decisions have changed that graph since the run
    :param findings: the audit's rows
    """
    charts = _curve("Training loss", results["losses"])
    if stopper := results.get("stopper"):
        metric = str(stopper["metric"])
        charts += _curve(f"Validation {_HEADINGS.get(metric, metric)}", stopper["results"], stopper["frequency"])
    if assessment is None:
        tables = _pipeline_table(model, results["metrics"])
    else:
        tables = _test_tables(assessment)
        charts.append(_calibration_chart(next(iter(assessment.classified.values())).rows))
    return render(
        "report.html",
        model=model,
        graph=graph,
        num_edges=len(Graph(torch.cat([*graph.splits.values()]), len(graph.entities), len(graph.relations))),
        described=sum(bool(record.description) for record in graph.entities) / len(graph.entities),
        seconds=results["times"]["training"],
        true_share=None if assessment is None else assessment.calibration.true_share,
        tables={name: _table(frame) for name, frame in tables.items()},
        charts=charts,
        around=around,
        outcome=outcome,
        suggestions=suggestions,
        findings=findings,
    )
