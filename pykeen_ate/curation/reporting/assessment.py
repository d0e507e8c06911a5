"""How good a run is on its test split, beside its base model alone."""

import dataclasses
from functools import cached_property

import pandas as pd
import torch
from pykeen.models import Model

from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import (
    Calibration,
    TripleClassificationResults,
    classification_scores,
    mean_interval,
    rank_intervals,
    rank_triples,
)
from pykeen_ate.evaluation.intervals import RANK_METRICS, count_independent
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.models.wrapper import WrapperModel
from pykeen_ate.runs.calibration import fit_calibration
from pykeen_ate.runs.graph import RunGraph
from pykeen_ate.text_fusion import FusionModel

__all__ = ["Assessment", "inline_intervals"]

_ENDS = ("low", "high")


@dataclasses.dataclass(eq=False, repr=False)
class Assessment:
    """Test results for a model and, if it has one, for its structural base. Each is computed when first read."""

    model: Model
    graph: RunGraph
    calibration: Calibration
    #: The model's own ranks, if the pipeline has computed them.
    saved_ranks: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        if "testing" not in self.graph.splits:
            raise InputError("The run has no test triples. Save it with dataset=.")

    @property
    def models(self) -> dict[str, Model]:
        """The model, and then its base if that was trained without text, by title."""
        name, base = type(self.model).__name__, getattr(self.model, "base", None)
        if not isinstance(base, Model) or isinstance(self.model, WrapperModel):  # a wrapper's base holds the text
            return {name: self.model}
        base_name = getattr(base, "name", type(base).__name__)
        if isinstance(self.model, FusionModel):  # it also reads paths and counts, so its gain is not that of text alone
            return {f"{name}, with text and graph features": self.model, f"{base_name}, embeddings alone": base}
        return {f"{name}, with text": self.model, f"{base_name}, without text": base}

    @cached_property
    def ranks(self) -> dict[str, pd.DataFrame]:
        """The tables of :func:`~pykeen_ate.evaluation.rank_triples`, by title. Added entities are not candidates."""
        splits, trained = self.graph.splits, len(self.graph.entities)
        entities = range(trained) if self.model.num_entities > trained else None
        return {
            title: self.saved_ranks
            if model is self.model and self.saved_ranks is not None
            else rank_triples(model, splits["testing"], [*splits.values()], entities=entities)
            for title, model in self.models.items()
        }

    @cached_property
    def classified(self) -> dict[str, TripleClassificationResults]:
        """The verdicts on the labelled test rows, or else on the test triples and sampled negatives, by title."""
        examples = self.graph.examples("testing", self.graph.splits["testing"])
        return {
            title: TripleClassificationResults.from_scores(
                classification_scores(model, examples.triples),
                examples,
                self.calibration if model is self.model else fit_calibration(model, self.graph),
            )
            for title, model in self.models.items()
        }

    @property
    def link_prediction(self) -> pd.DataFrame:
        """Filtered MRR and Hits over heads and tails, with a row for each model, and the 95% interval of each.

        The ends of an interval are in columns such as ``mrr_low`` and ``mrr_high``.
        """
        rows = {}
        for title, ranks in self.ranks.items():
            table = rank_intervals(ranks)
            ends = {f"{metric}_{end}": table.at[metric, end] for metric in RANK_METRICS for end in _ENDS}
            rows[title] = {**table["value"], **ends}
        return _by_model(rows)

    @property
    def classification(self) -> pd.DataFrame:
        """Accuracy, F1 and AUC, with a row for each model, and the 95% interval of the accuracy."""
        rows = {}
        for title, results in self.classified.items():
            row = {metric: results.get_metric(metric) for metric in ("accuracy", "f1", "roc_auc")}
            low, high = mean_interval(row["accuracy"], count_independent(results.rows))
            rows[title] = row | {"accuracy_low": low, "accuracy_high": high}
        return _by_model(rows)

    @property
    def accuracy_by_relation(self) -> pd.DataFrame:
        """The ``rows`` and ``accuracy`` of triple classification for each ``relation``, the most frequent first."""
        table = next(iter(self.classified.values())).per_relation.sort_values("rows", ascending=False, kind="stable")
        return table.rename(lambda relation: self.graph.relations[relation].label).reset_index()

    @torch.no_grad()
    def examples(self, count: int = 5) -> pd.DataFrame:
        """Name a few random test triples, each with the best tail that is neither a training nor a validation fact."""
        graph, triples = self.graph, sample_rows(self.graph.splits["testing"], count)
        scores = self.model.predict_t(triples[:, :2]).cpu()[:, : len(graph.entities)]
        graph.mask_old_tails(scores, triples, graph.splits.keys() - {"testing"})
        rows = [
            (graph.entities[h].label, graph.relations[r].label, graph.entities[t].label, graph.entities[best].label)
            for (h, r, t), best in zip(triples.tolist(), scores.argmax(dim=1).tolist(), strict=True)
        ]
        return pd.DataFrame(rows, columns=["head", "relation", "tail", "predicted"])


def inline_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Make a table of metrics one to read: each interval moves into its metric's cell, as ``0.450 (0.32-0.58)``."""
    table = table.copy()
    for metric in [column for column in table.columns if f"{column}_low" in table]:
        cells = zip(table[metric], *(table.pop(f"{metric}_{end}") for end in _ENDS), strict=True)
        table[metric] = [f"{value:.3f} ({low:.2f}-{high:.2f})" for value, low, high in cells]
    return table


def _by_model(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model").reset_index()
