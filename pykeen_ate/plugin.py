"""The entry point: makes our names known to PyKEEN without costing its other users anything.

PyKEEN reads entry points for datasets only, and does so while its own packages may be half built. So this module
imports nothing but our datasets. It registers the rest when the pipeline is first asked for, or as soon as a program
has imported both ``pykeen_ate`` and a part of PyKEEN, in either order.
"""

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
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

    Importing ``pykeen.pipeline`` does this, and so does importing ``pykeen_ate`` beside any part of PyKEEN.
    """
    importlib.import_module("pykeen_ate.models")
    importlib.import_module("pykeen_ate.text_fusion")


def _is_importing() -> bool:
    """Say whether a module of PyKEEN's or ours is half built, so that importing our models could fail."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("pykeen")]
    specs = [getattr(module, "__spec__", None) for module in modules]
    return any(vars(spec).get("_initializing") for spec in specs if spec is not None)


class _RegisteringSpec(importlib.machinery.ModuleSpec):
    """The spec of a module whose import registers our names, once PyKEEN is there and whole.

    Python has no hook after an import, and runs no code when a module is imported again, as ``pykeen_ate`` is once
    PyKEEN has loaded its entry point. But on both occasions it touches the spec's ``_initializing``.
    """

    @property
    def _initializing(self) -> bool:
        self._register_if_ready()
        return vars(self).get("_initializing", False)

    @_initializing.setter
    def _initializing(self, value: bool) -> None:
        vars(self)["_initializing"] = value
        if not value:
            self._register_if_ready()

    def _register_if_ready(self) -> None:
        has_pykeen = any(name.startswith("pykeen.") for name in sys.modules.copy())
        if self.name in sys.modules and has_pykeen and not _is_importing():
            self.__class__ = importlib.machinery.ModuleSpec  # type: ignore[assignment]
            register()


class _RegisterOnImport(importlib.abc.MetaPathFinder):
    def find_spec(self, fullname: str, path: Sequence[str] | None, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if fullname in _FRONT_DOORS:
            register()
        elif fullname.rpartition(".")[0] == "pykeen" and not _is_importing():
            spec = importlib.machinery.PathFinder.find_spec(fullname, path)
            if spec is not None:
                spec.__class__ = _RegisteringSpec
            return spec
        return None


if any(name in sys.modules for name in _FRONT_DOORS):
    register()
else:
    sys.meta_path.insert(0, _RegisterOnImport())
    sys.modules["pykeen_ate"].__spec__.__class__ = _RegisteringSpec
