"""The state of a training, in one safetensors file that is named after all that decides the outcome."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from pykeen_ate.storage import atomic_file

__all__ = ["FORMER_DESCRIPTIONS", "read_snapshot", "snapshot_path", "write_snapshot"]

logger = logging.getLogger(__name__)

FORMAT_VERSION = "1"
#: Migrations add to this. Each gives the description under which an earlier version stored the same training.
FORMER_DESCRIPTIONS: list[Callable[[list[Any]], list[Any]]] = []


def snapshot_path(directory: str, description: list[Any], tensors: Sequence[Tensor]) -> Path:
    """Give the file for a training's state, which may exist already.

    :param description: the training's settings, with a ``repr`` that is the same in every process
    :param tensors: its data and its first weights
    """

    def path_of(settings: list[Any]) -> Path:
        digest = hashlib.sha256(repr(settings).encode())
        for tensor in tensors:
            digest.update(np.ascontiguousarray(tensor.cpu().numpy()).data)
        return Path(directory, f"{digest.hexdigest()[:32]}.safetensors")

    paths = [path_of(description), *(path_of(former(description)) for former in FORMER_DESCRIPTIONS)]
    return next((path for path in paths if path.is_file()), paths[0])


def write_snapshot(state: Any, path: Path) -> None:
    """Write dictionaries, lists and tuples of tensors and JSON values."""
    tensors: dict[str, Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().cpu().contiguous().clone()
            return {"tensor": name}
        if isinstance(value, dict):  # as pairs, since an optimizer's keys are integers
            return {"dict": [[key, pack(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"tuple" if isinstance(value, tuple) else "list": [pack(item) for item in value]}
        return {"value": value}

    layout = json.dumps(pack(state))
    with atomic_file(path) as draft:
        save_file(tensors, draft, metadata={"format_version": FORMAT_VERSION, "layout": layout})


def read_snapshot(path: Path) -> Any:
    """Read what :func:`write_snapshot` wrote, or give ``None`` if the file is absent or of no use."""

    def unpack(packed: dict[str, Any]) -> Any:
        ((kind, content),) = packed.items()
        if kind == "tensor":
            return file.get_tensor(content)
        if kind == "dict":
            return {key: unpack(item) for key, item in content}
        return content if kind == "value" else {"tuple": tuple, "list": list}[kind](map(unpack, content))

    if not path.is_file():
        return None
    try:
        with safe_open(path, framework="pt") as file:
            if file.metadata()["format_version"] == FORMAT_VERSION:
                return unpack(json.loads(file.metadata()["layout"]))
        problem = "from another version of pykeen_ate"
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
        problem = "damaged"
    logger.warning("%s is %s, so this stage trains from the start.", path, problem)
    return None
