"""Triple classification: is this triple true? (Socher et al. 2013; section 4.3 of An et al. 2018)."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pandas as pd
import torch
from pykeen.datasets import Dataset, get_dataset
from pykeen.evaluation import Evaluator, MetricResults
from pykeen.models import Model
from torch import Tensor

from pykeen_ate.datasets import LabelledTriples, load_dataset
from pykeen_ate.datasets.context import labelled_rows_of
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation.negatives import sample_negatives
from pykeen_ate.evaluation.thresholds import Calibration
from pykeen_ate.graph.edges import Edges
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.progress import progress

__all__ = [
    "TripleClassificationEvaluator",
    "TripleClassificationResults",
    "calibrate",
    "classification_examples",
    "classification_scores",
]

logger = logging.getLogger(__name__)

_METRICS = ("accuracy", "f1", "precision", "recall", "roc_auc", "brier_score")
#: The most training triples that stand in for a missing validation split.
MAX_TRAINING_EXAMPLES = 10_000


@torch.no_grad()
def classification_scores(
    model: Model, triples: Tensor, *, batch_size: int | None = None, use_tqdm: bool = True
) -> Tensor:
    """Score ``(n, 3)`` triples, with the factory's relation ids, for classification: shape ``(n,)``, on the CPU.

    This is the model's own ``classification_scores`` if it has one, and otherwise its ``predict_hrt``. For a model
    with inverse triples, it is the mean of both directions. For one with a ``softmax_scale``, it is the log-probability
    of the tail.
    """
    model.eval()
    scores, size = [torch.empty(0)], batch_size or 1024
    for batch in progress(triples.split(size) if len(triples) else (), "Scoring", disable=None if use_tqdm else True):
        if hasattr(model, "classification_scores"):
            values = model.classification_scores(batch)  # type: ignore[operator]
        elif scale := getattr(model, "softmax_scale", None):
            edges = model._prepare_batch(batch, index_relation=1)
            values = scale * model.score_hrt(edges).squeeze(1) - model.log_partitions(edges)  # type: ignore[operator]
        else:
            values = model.predict_hrt(batch)
            if model.use_inverse_triples:
                inverse = model.score_hrt_inverse(model.relation_inverter.map(batch.to(model.device), index=1))
                values = (values + (inverse.sigmoid() if model.predict_with_sigmoid else inverse)) / 2
        scores.append(values.flatten().float().cpu())
    if any(values.isnan().any() for values in scores):
        raise InputError("The model's scores are NaN, so its training diverged. Lower the learning rate.")
    return torch.cat(scores)


def calibrate(model: Model, examples: LabelledTriples, **kwargs: Any) -> Calibration:
    """Fit thresholds and probabilities to validation examples. The options are :func:`classification_scores`'s."""
    scores = classification_scores(model, examples.triples, **kwargs)
    return Calibration.fit(scores, examples.triples[:, 1], examples.labels, model.num_real_relations)


def classification_examples(dataset: Dataset, split: str, seed: int = 0) -> LabelledTriples:
    """Give the labelled rows of ``"validation"`` or ``"testing"``, or else its triples with sampled negatives."""
    if split in (labelled := getattr(dataset, "labelled", {})):
        return labelled[split]
    if split not in (factories := dataset.factory_dict):
        raise InputError(f"The dataset has no {split} split, which triple classification needs.")
    # Filtering the validation negatives by test triples would let those reach the thresholds.
    known = [factory.mapped_triples for name, factory in factories.items() if name != "testing"]
    return sample_negatives(factories[split].mapped_triples, torch.cat(known), seed=seed)


def _check_dataset(dataset: Dataset, model: Model, known: Sequence[Tensor]) -> None:
    """Refuse other ids or another split, whose validation triples may be the model's test triples."""
    splits = [Edges(factory.mapped_triples) for factory in dataset.factory_dict.values()] if known else []
    # Entities may have been added to the model.
    fits = (
        model.num_real_relations == dataset.training.real_num_relations and model.num_entities >= dataset.num_entities
    )
    if not fits or (known and not any(split.has_triples(part).all() for part in known for split in splits)):
        raise InputError(
            "The evaluator's dataset has other ids or splits than the one that the model was trained on. Give it the "
            "pipeline's own, or none."
        )


class TripleClassificationKey(NamedTuple):
    """Names a metric."""

    metric: str


class TripleClassificationResults(MetricResults[TripleClassificationKey]):
    """``accuracy``, ``f1``, ``precision``, ``recall``, ``roc_auc`` and ``brier_score``, and the rows behind them."""

    metrics: ClassVar[Mapping[str, Any]] = {}
    #: ``head``, ``relation``, ``tail``, ``label``, ``score``, ``prediction`` and ``probability`` of each example.
    rows: pd.DataFrame
    #: Its ``true_share`` is the share of true triples that the probabilities assume.
    calibration: Calibration

    @classmethod
    def key_from_string(cls, s: str | None) -> TripleClassificationKey:
        """Parse a metric's name; the default is accuracy."""
        name = {"auc": "roc_auc"}.get(name := (s or "accuracy").lower(), name)
        if name not in _METRICS:
            raise InputError(f"Triple classification has no metric {s!r}. Choose among {', '.join(_METRICS)}.")
        return TripleClassificationKey(name)

    @classmethod
    def from_scores(
        cls, scores: Tensor, examples: LabelledTriples, calibration: Calibration
    ) -> "TripleClassificationResults":
        """Judge scores of shape ``(n,)``."""
        from sklearn import metrics

        triples, labels = examples.triples.cpu(), examples.labels.cpu().numpy()
        predictions = calibration.predict(scores, triples[:, 1]).numpy()
        probabilities = calibration.probabilities(scores, triples[:, 1]).numpy()
        margins = (scores.cpu() - calibration.thresholds[triples[:, 1]]).numpy()  # unlike probabilities, never saturate
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            labels, predictions, average="binary", zero_division=0
        )
        auc = metrics.roc_auc_score(labels, margins) if 0 < labels.sum() < len(labels) else float("nan")
        values = (labels == predictions).mean(), f1, precision, recall, auc, ((probabilities - labels) ** 2).mean()
        results = cls(dict(zip(_METRICS, map(float, values), strict=True)))
        results.calibration = calibration
        results.rows = pd.DataFrame(triples.numpy(), columns=["head", "relation", "tail"]).assign(
            label=labels, score=scores.cpu().numpy(), prediction=predictions, probability=probabilities
        )
        return results

    @property
    def per_relation(self) -> pd.DataFrame:
        """The number of ``rows`` and the ``accuracy``, by relation id."""
        groups = (self.rows["label"] == self.rows["prediction"]).groupby(self.rows["relation"])
        return pd.DataFrame({"rows": groups.size(), "accuracy": groups.mean()})


class TripleClassificationEvaluator(Evaluator[TripleClassificationKey]):
    """Classify triples with a threshold for each relation, chosen for accuracy on the validation split.

    ::

        pipeline(dataset=dataset, ..., evaluator="TripleClassification")

    A split of a :class:`~pykeen_ate.TextDataset` brings its labelled rows along. Where there are none it samples
    negatives, and takes the validation split from ``dataset``, or else from the last of the pipeline's filter triples.

    Without any validation split, it fits on training triples and warns. AUC is computed on the distance from the
    threshold, over all relations together.
    """

    metric_result_cls = TripleClassificationResults

    def __init__(
        self,
        dataset: Dataset | type[Dataset] | str | os.PathLike[str] | None = None,
        seed: int = 0,
        batch_size: int | None = None,
    ) -> None:
        """Initialize the evaluator.

        :param dataset: the model's dataset, or its name or path. It gives the validation split.
        :param seed: decides the negatives, where they are sampled
        """
        super().__init__(filtered=True, batch_size=batch_size)
        if isinstance(dataset, str | os.PathLike):
            dataset = load_dataset(dataset)
        self.dataset, self.seed = None if dataset is None else get_dataset(dataset=dataset), seed

    def evaluate(  # type: ignore[override]
        self,
        model: Model,
        mapped_triples: Tensor,
        batch_size: int | None = None,
        *,
        use_tqdm: bool = True,
        additional_filter_triples: Tensor | Sequence[Tensor] | None = None,
        **kwargs: Any,
    ) -> TripleClassificationResults:
        """Classify ``(n, 3)`` true triples and as many false ones; for a labelled split, all of its rows.

        Options that concern ranking only are ignored.
        """
        if restrictions := [key for key, value in kwargs.items() if key.startswith("restrict") and value is not None]:
            raise InputError(f"Triple classification does not take {restrictions[0]}. Pass only the triples you want.")
        given = additional_filter_triples
        known = [part.cpu() for part in ([given] if isinstance(given, Tensor) else given or [])]
        if self.dataset is None:
            split, labelled = labelled_rows_of(mapped_triples)
            validation = labelled.get("validation") or self._sample_validation(model, mapped_triples.cpu(), known)
            examples = labelled.get(split or "") or sample_negatives(
                mapped_triples, torch.cat([mapped_triples.cpu(), *known]), self.seed
            )
        else:
            _check_dataset(self.dataset, model, known)
            validation = classification_examples(self.dataset, "validation", self.seed)
            examples = self._select(self.dataset, mapped_triples.cpu(), known)
        options: dict[str, Any] = {"batch_size": batch_size or self.batch_size, "use_tqdm": use_tqdm}
        scores = classification_scores(model, examples.triples, **options)
        return TripleClassificationResults.from_scores(scores, examples, calibrate(model, validation, **options))

    def _select(self, dataset: Dataset, triples: Tensor, known: list[Tensor]) -> LabelledTriples:
        for split, factory in reversed(list(dataset.factory_dict.items())):
            if torch.equal(factory.mapped_triples, triples):
                return classification_examples(dataset, split, self.seed)
        if getattr(dataset, "labelled", None):
            logger.warning("These triples are not a whole split, so negatives are sampled, not the labelled ones.")
        known = [*known, *(factory.mapped_triples for factory in dataset.factory_dict.values())]
        return sample_negatives(triples, torch.cat(known), self.seed)

    def _sample_validation(self, model: Model, triples: Tensor, known: list[Tensor]) -> LabelledTriples:
        if not known:
            raise InputError("Thresholds need other triples: give the evaluator a dataset with a validation split.")
        if getattr(getattr(model, "context", None), "labelled_validation", None) is not None:
            logger.warning("These triples are not a whole split, so negatives are sampled, not the labelled ones.")
        positives = known[-1]
        if len(known) == 1:
            logger.warning("The evaluator has no validation triples, so it fits its thresholds on training triples.")
            positives = sample_rows(positives, MAX_TRAINING_EXAMPLES)
        elif Edges(positives).has_triples(triples).all():
            raise InputError("The last filter triples hold those to classify. Give the evaluator the dataset instead.")
        return sample_negatives(positives, torch.cat(known), self.seed)

    def process_scores_(self, *args: Any, **kwargs: Any) -> None:
        """Refuse scores of all candidates: :meth:`evaluate` scores single triples."""
        raise NotImplementedError("Triple classification scores single triples. Call evaluate().")

    def finalize(self) -> TripleClassificationResults:
        """Refuse, since nothing is accumulated: :meth:`evaluate` gives the results."""
        raise NotImplementedError("Triple classification keeps no state. Call evaluate().")

    def clear(self) -> None:
        """Do nothing, since nothing is accumulated."""
