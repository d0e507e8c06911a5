"""Relation filters, by name: ``learned``, ``paper``, ``lexical``, ``embedding`` and ``none``."""

from pathlib import Path
from typing import Any

from class_resolver import ClassResolver, HintOrType

from pykeen_ate.errors import InputError
from pykeen_ate.mentions.filters.base import SETTINGS_FILE, NoFilter, RelationFilter, WordLookup
from pykeen_ate.mentions.filters.cues import EmbeddingFilter, LexicalFilter, PaperFilter
from pykeen_ate.mentions.filters.learned import LearnedFilter
from pykeen_ate.mentions.filters.stored import StoredRegressions
from pykeen_ate.mentions.tables import read_settings

__all__ = [
    "EmbeddingFilter",
    "LearnedFilter",
    "LexicalFilter",
    "NoFilter",
    "PaperFilter",
    "RelationFilter",
    "WordLookup",
    "filter_resolver",
    "load_filter",
    "make_filter",
]

filter_resolver: ClassResolver[RelationFilter] = ClassResolver(
    [LearnedFilter, PaperFilter, LexicalFilter, EmbeddingFilter, NoFilter],
    base=RelationFilter,  # type: ignore[type-abstract]
    default=LearnedFilter,
    suffix="filter",
    synonyms={"none": NoFilter},
)


def make_filter(hint: HintOrType[RelationFilter], kwargs: dict[str, Any] | None = None) -> RelationFilter:
    """Resolve a filter, with a short message for a wrong name or option."""
    try:
        return filter_resolver.make(hint, kwargs)
    except KeyError as error:
        names = ", ".join(sorted(filter_resolver.options - {"no"}))
        raise InputError(f"There is no relation filter {hint!r}. Choose from {names}.") from error
    except TypeError as error:
        raise InputError(f"The relation filter {hint!r} cannot be built from {kwargs}: {error}") from error


def load_filter(folder: str | Path) -> RelationFilter:
    """Read what :meth:`RelationFilter.save` wrote. The class is looked up among the registered ones."""
    saved = read_settings(Path(folder, SETTINGS_FILE))
    if saved["name"] in ("LearnedFilter", StoredRegressions.__name__) and "weights" in saved["tables"]:
        return StoredRegressions(**saved["settings"]).load_tables(folder, saved["tables"])
    return make_filter(saved["name"], saved["settings"]).load_tables(folder, saved["tables"])
