"""Link prediction for entities that the model was not trained on (Daza et al. 2021)."""

import copy
from typing import Any, Literal

from pykeen.models import Model

from pykeen_ate.datasets import UnseenSplit
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation.ranking import DetailedRankEvaluator, DetailedRankResults

__all__ = ["evaluate_unseen"]


def evaluate_unseen(
    model: Model, split: UnseenSplit, part: Literal["testing", "validation"] = "testing", **kwargs: Any
) -> DetailedRankResults:
    """Add the held-out entities to a copy of the model, and rank their triples. The model itself is not changed.

    All entities are candidates, and all true triples are filtered. For ``"validation"``, the test entities and their
    triples do not exist.

    :param model: trained on ``split.dataset``, and with a method ``add_entities``
    :param kwargs: passed to :meth:`DetailedRankEvaluator.evaluate`
    """
    if part not in ("testing", "validation"):
        raise InputError(f"part must be 'testing' or 'validation', not {part!r}.")
    if not hasattr(model, "add_entities"):
        raise InputError(f"{type(model).__name__} cannot place new entities. TextFusion and NLTransE can.")
    if model.num_entities != split.dataset.num_entities:
        raise InputError(
            f"The model has {model.num_entities:,} entities, but the split trains on {split.dataset.num_entities:,}. "
            "Train on split.dataset, and add no entities."
        )
    entities, triples = split.validation_entities, split.validation
    known = [factory.mapped_triples for factory in split.dataset.factory_dict.values()]
    if part == "testing":
        entities, triples, known = entities + split.testing_entities, split.testing, [*known, split.validation]
    grown: Any = copy.deepcopy(model)
    grown.add_entities(entities)
    return DetailedRankEvaluator().evaluate(grown, triples, additional_filter_triples=known, **kwargs)
