"""The pretrained reranker and calibrator that ship with the package, and the file format for others like them."""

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
_NETWORKS = ("reranker", "calibrator")


class Pretrained(nn.Module):
    """Two networks that were trained on other graphs. They know no entity or relation by its id.

    :param reranker: scores a candidate from the features of the sources that need no training
    :param calibrator: turns the reranker's scores into probabilities; see :mod:`pykeen_ate.fusion.advice.calibration`
    :param versions: the version of each source that the reranker was trained on, by name
    """

    def __init__(self, reranker: FeatureNetwork, calibrator: FeatureNetwork, versions: Mapping[str, int]) -> None:
        super().__init__()
        self.reranker, self.calibrator, self.versions = reranker, calibrator, dict(versions)

    @property
    def is_current(self) -> bool:
        """Whether the sources still give the features that the reranker was trained on."""
        return are_current(self.versions)

    def save(self, path: Path) -> None:
        """Write a safetensors file."""
        networks = {name: getattr(self, name) for name in _NETWORKS}
        shapes = {name: {"names": own.names, "hidden_dim": own.hidden_dim} for name, own in networks.items()}
        description = json.dumps({**shapes, "versions": self.versions})
        save_file({key: value.cpu() for key, value in self.state_dict().items()}, path, {"description": description})

    @classmethod
    def load(cls, path: Path = SHIPPED) -> Self:
        """Read what :meth:`save` wrote."""
        try:
            with safe_open(path, "pt") as file, torch.random.fork_rng([]):
                description = json.loads(file.metadata()["description"])
                reranker, calibrator = (FeatureNetwork(**description[name]) for name in _NETWORKS)
            pretrained = cls(reranker, calibrator, description["versions"])
            pretrained.load_state_dict(load_file(path))
        except (OSError, SafetensorError, KeyError, RuntimeError, TypeError) as error:
            raise InputError(
                f"Cannot read pretrained weights from {path} ({error}). If an earlier release wrote the file, write "
                "it again with examples/pretraining/pretrain.py."
            ) from error
        return pretrained
