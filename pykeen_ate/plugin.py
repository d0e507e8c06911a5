"""The entry point: makes our names known to PyKEEN without costing its other users anything.

PyKEEN reads entry points for datasets only, and does so while its own packages may be half built. So this module
imports nothing but our datasets, and registers the rest when the pipeline is first asked for.
"""

import importlib
import importlib.abc
import sys
from typing import Any

__all__ = ["register"]

# Both import PyKEEN's datasets before its models, so if either is being imported now, the models are safe to load.
_FRONT_DOORS = ("pykeen.pipeline", "pykeen.contrib.lightning")


def __getattr__(name: str) -> Any:
    """Give the entry points their datasets. Imported at the top, these would ask for this module before it is whole."""
    if name == "WordNetSample" or name.endswith("Text"):
        module = "wordnet_sample" if name == "WordNetSample" else "named"
        return getattr(importlib.import_module(f"pykeen_ate.datasets.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def register() -> None:
    """Register our models and parts with PyKEEN's resolvers. Calling it again does nothing.

    Importing ``pykeen.pipeline`` does this. Call it yourself only to use a resolver before that.
    """
    importlib.import_module("pykeen_ate.models")
    importlib.import_module("pykeen_ate.text_fusion")


class _RegisterOnImport(importlib.abc.MetaPathFinder):
    def find_spec(self, fullname: str, *_: Any, **__: Any) -> None:
        if fullname in _FRONT_DOORS:
            register()


if any(name in sys.modules for name in _FRONT_DOORS):
    register()
else:
    sys.meta_path.insert(0, _RegisterOnImport())
