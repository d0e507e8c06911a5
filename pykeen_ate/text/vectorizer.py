"""The interface of everything that turns a short text into one vector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    import torch

__all__ = ["NoText", "Vectorizer"]


class Vectorizer(ABC):
    """A frozen map from texts to vectors: the mean of word vectors, or a sentence encoder."""

    @property
    @abstractmethod
    def dim(self) -> int:
        """The width of the vectors."""

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Encode texts, each independently of the others.

        :returns: the vectors, shape ``(texts, dim)``, and a mask of shape ``(texts,)`` that is ``True`` where a text
            has a known word. The other vectors are zero.
        """

    def to(self, device: "str | torch.device") -> Self:
        """Compute on this device from now on, if any computing is done with PyTorch."""
        return self

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what :func:`~pykeen_ate.text.resolve.load_vectorizer` needs into an existing folder."""


class NoText(Vectorizer):
    """Reads nothing, so that a user's own entity vectors stand in the text's place."""

    FILE = "no_text.json"

    def __repr__(self) -> str:
        return "NoText()"

    @property
    def dim(self) -> int:
        return 0

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        return np.empty((len(texts), 0), dtype=np.float32), np.zeros(len(texts), dtype=bool)

    def save(self, folder: Path) -> None:
        (folder / self.FILE).write_text("{}", encoding="utf-8")
