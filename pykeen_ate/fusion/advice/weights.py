"""The small pretrained networks behind a curator's probabilities. They ship with the package, not in runs."""

import functools
import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from pykeen_ate.fusion.network import FeatureNetwork

__all__ = ["FOLDER", "load_network", "save_network"]

#: Holds ``NAME.safetensors`` for each network.
FOLDER = Path(__file__).parent


def save_network(network: FeatureNetwork, name: str, folder: Path) -> None:
    """Write a network into an existing folder."""
    description = json.dumps({"names": network.names, "hidden_dim": network.hidden_dim})
    save_file(network.state_dict(), folder / f"{name}.safetensors", {"description": description})


def load_network(name: str) -> FeatureNetwork:
    """Give a network of :data:`FOLDER`, on the CPU. All callers share it."""
    return _read(FOLDER / f"{name}.safetensors")


@functools.cache
def _read(path: Path) -> FeatureNetwork:
    with safe_open(path, "pt") as file, torch.random.fork_rng([]):
        network = FeatureNetwork(**json.loads(file.metadata()["description"]))
    network.load_state_dict(load_file(path))
    return network.requires_grad_(False)
