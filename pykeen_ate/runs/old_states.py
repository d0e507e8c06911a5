"""Interrupted trainings of versions 0.1 and 0.2. Importing this lets the training loop find them."""

from typing import Any

from pykeen_ate.training.batches import Corruption
from pykeen_ate.training.resuming import FORMER_DESCRIPTIONS


def _without_default_corruption(description: list[Any]) -> list[Any]:
    """Leave out the options for further negatives unless they are used, as those versions did."""
    return [item for item in description if not (isinstance(item, Corruption) and item == Corruption())]


FORMER_DESCRIPTIONS.append(_without_default_corruption)
