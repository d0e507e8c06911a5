"""Link prediction for entities that the model was not trained on (Daza et al. 2021)."""

import copy
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from pykeen.models import Model
from torch import Tensor

from pykeen_ate.datasets import UnseenSplit
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation.ranking import DetailedRankEvaluator, DetailedRankResults
from pykeen_ate.text.table import TextTable

__all__ = ["evaluate_unseen"]

#: With edges, a held-out entity's triples are dealt into so many parts.
_PARTS = 5


def evaluate_unseen(
    model: Model,
    split: UnseenSplit,
    part: Literal["testing", "validation"] = "testing",
    *,
    with_edges: bool = False,
    **kwargs: Any,
) -> DetailedRankResults:
    """Add the held-out entities to a copy of the model, and rank their triples. The model itself is not changed.

    All entities are candidates, and all true triples are filtered. For ``"validation"``, the test entities and their
    triples do not exist.

    :param model: trained on ``split.dataset``, and with a method ``add_entities``
    :param with_edges: deal each entity's triples into five parts, and rank each part with the other four added
    :param kwargs: passed to :meth:`DetailedRankEvaluator.evaluate`
    """
    if part not in ("testing", "validation"):
        raise InputError(f"part must be 'testing' or 'validation', not {part!r}.")
    if not hasattr(model, "add_entities"):
        raise InputError(
            f"{type(model).__name__} cannot place new entities. TextFusion, TextEnhanced, WordAligned and NLTransE can."
        )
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
    evaluator = DetailedRankEvaluator()
    if not with_edges:
        return evaluator.evaluate(grown, triples, additional_filter_triples=known, **kwargs)
    parts, tables = _deal(triples), []
    for number in parts.unique():
        linked = copy.deepcopy(grown)
        linked.add_entities(TextTable(), triples[parts != number])
        asked = triples[parts == number]
        tables.append(evaluator.evaluate(linked, asked, additional_filter_triples=[*known, triples], **kwargs).ranks)
    return DetailedRankResults.from_table(pd.concat(tables, ignore_index=True), evaluator.metrics)


def _deal(triples: Tensor) -> Tensor:
    """Give each of ``(n, 3)`` triples a part, in turn for each held-out entity. One with two belongs to the later."""
    owners = triples[:, ::2].amax(dim=1).numpy()
    order = np.lexsort((np.random.default_rng(0).random(len(owners)), owners))
    return torch.from_numpy(order.argsort() % _PARTS)
