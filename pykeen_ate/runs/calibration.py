"""The thresholds and probabilities that a run stores for classification."""

import logging

from pykeen.models import Model

from pykeen_ate.evaluation import Calibration, calibrate
from pykeen_ate.evaluation.classification import MAX_TRAINING_EXAMPLES
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.runs.graph import RunGraph
from pykeen_ate.text_fusion import FusionModel

__all__ = ["fit_calibration"]

logger = logging.getLogger(__name__)


def fit_calibration(model: Model, graph: RunGraph) -> Calibration:
    """Fit thresholds and probabilities on the validation triples, or else on masked or plain training triples."""
    training, validation = graph.held_out(model)
    if validation is None and isinstance(model, FusionModel):
        model, validation = model.without_masked()
    elif validation is None:
        logger.warning("With no validation triples, thresholds come from training triples. Pass dataset= to save.")
        validation = sample_rows(training, MAX_TRAINING_EXAMPLES)
    return calibrate(model, graph.examples("validation", validation))
