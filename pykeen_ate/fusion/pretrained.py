"""The pretrained reranker that ships with the package, and the file format for others like it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from pykeen_ate.errors import InputError
from pykeen_ate.fusion.network import FeatureNetwork
from pykeen_ate.fusion.sources import are_current

__all__ = ["SHIPPED", "Pretrained"]

SHIPPED = Path(__file__).with_name("pretrained.safetensors")


class Pretrained(nn.Module):
    """A reranker that was trained on other graphs. It knows no entity or relation by its id.

    :param reranker: scores a candidate from the features of the sources that need no training
    :param versions: the version of each source that the reranker was trained on, by name
    """

    def __init__(self, reranker: FeatureNetwork, versions: Mapping[str, int]) -> None:
        super().__init__()
        self.reranker, self.versions = reranker, dict(versions)

    @property
    def is_current(self) -> bool:
        """Whether the sources still give the features that the reranker was trained on."""
        return are_current(self.versions)

    def save(self, path: Path) -> None:
        """Write a safetensors file."""
        shape = {"names": self.reranker.names, "hidden_dim": self.reranker.hidden_dim}
        description = json.dumps({"reranker": shape, "versions": self.versions})
        save_file({key: value.cpu() for key, value in self.state_dict().items()}, path, {"description": description})

    @classmethod
    def load(cls, path: Path = SHIPPED) -> Self:
        """Read what :meth:`save` wrote."""
        try:
            with safe_open(path, "pt") as file, torch.random.fork_rng([]):
                description = json.loads(file.metadata()["description"])
                reranker = FeatureNetwork(**description["reranker"])
            pretrained = cls(reranker, description["versions"])
            pretrained.load_state_dict(load_file(path))
        except (OSError, SafetensorError, KeyError, RuntimeError, TypeError) as error:
            raise InputError(
                f"Cannot read pretrained weights from {path} ({error}). If an earlier release wrote the file, write "
                "it again with examples/pretraining/pretrain.py."
            ) from error
        return pretrained
