"""The weights of the small networks behind a curator's probabilities. They ship with the package, not in runs."""

import functools
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import nn

__all__ = ["FOLDER", "load_pretrained", "save_pretrained"]

Module = TypeVar("Module", bound=nn.Module)

#: Holds a safetensors file for each class of network.
FOLDER = Path(__file__).parent


def _path(cls: type, folder: Path) -> Path:
    return folder / f"{cls.__name__.lower()}.safetensors"


def save_pretrained(module: nn.Module, folder: Path) -> None:
    """Write a network's weights into an existing folder."""
    save_file(module.state_dict(), _path(type(module), folder))


def load_pretrained(cls: type[Module]) -> Module:
    """Give a network with its weights from :data:`FOLDER`, on the CPU. All callers share it."""
    return _read(cls, _path(cls, FOLDER))  # type: ignore[arg-type]  # mypy takes the class for unhashable


@functools.cache
def _read(cls: type[Module], path: Path) -> Module:
    with torch.random.fork_rng([]):
        module = cls()
    module.load_state_dict(load_file(path))
    return module.requires_grad_(False)
