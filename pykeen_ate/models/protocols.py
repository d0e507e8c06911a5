"""What a model can offer beyond PyKEEN's scoring methods."""

import dataclasses
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from torch import Tensor

from pykeen_ate import mentions
from pykeen_ate.text.table import TextTable

__all__ = ["AddsEntities", "Attention", "Explains", "HasResources", "Reasons"]


@dataclasses.dataclass(frozen=True)
class Attention:
    """How a text's words were weighed."""

    #: ``"head"``, ``"mention"`` or ``"tail"``
    role: str
    words: list[str]
    weights: list[float]


@dataclasses.dataclass(frozen=True)
class Reasons:
    """Why a triple scores as it does."""

    #: What each source of evidence adds to the score, or takes from it.
    contributions: dict[str, float]
    #: The sentences that were read, the most telling first.
    sentences: list[mentions.Evidence]
    attention: list[Attention] = dataclasses.field(default_factory=list)


@runtime_checkable
class HasResources(Protocol):
    """A model that ``cls(triples_factory=..., resources=folder, **settings)`` rebuilds, ready for its weights."""

    #: JSON values only.
    settings: dict[str, Any]

    def save_resources(self, folder: Path) -> None:
        """Write all that is neither a setting nor in the state dict into an existing folder."""


@runtime_checkable
class AddsEntities(Protocol):
    """A model that places entities without training."""

    def add_entities(self, entities: TextTable, triples: Tensor | None = None) -> None:
        """Append entities, in place. Unless ``(n, 3)`` triples come with them, no old score changes."""


@runtime_checkable
class Explains(Protocol):
    """A model that can say what it read."""

    def explain(self, triples: Tensor) -> list[Reasons]:
        """Explain the tail of each of ``(batch, 3)`` triples, given with the factory's relation ids."""
