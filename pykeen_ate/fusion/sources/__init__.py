"""The sources of features, and the resolver that finds them by name."""

from collections.abc import Mapping, Sequence

from class_resolver import ClassResolver, HintOrType

from pykeen_ate.errors import InputError
from pykeen_ate.fusion.sources.associations import AssociationSource
from pykeen_ate.fusion.sources.base import Columns, Source, View
from pykeen_ate.fusion.sources.containment import ContainmentSource
from pykeen_ate.fusion.sources.counts import GraphSource
from pykeen_ate.fusion.sources.cues import CueSource
from pykeen_ate.fusion.sources.learned import DescriptionSource, StructureSource
from pykeen_ate.fusion.sources.likeness import MeaningSource, NeighbourSource, SpellingSource, WordSource
from pykeen_ate.fusion.sources.mentions import MentionSource
from pykeen_ate.fusion.sources.paths import AnalogySource, PathSource
from pykeen_ate.fusion.sources.regression import RegressionSource
from pykeen_ate.fusion.sources.regularities import RegularitySource

__all__ = [
    "BUILT_IN",
    "COUNTED",
    "LEARNED",
    "WITHOUT_TEXT",
    "Columns",
    "DescriptionSource",
    "MentionSource",
    "Source",
    "StructureSource",
    "View",
    "are_current",
    "source_names",
    "source_resolver",
]

_LEARNED = (StructureSource, DescriptionSource)
_OF_THE_GRAPH = (GraphSource, PathSource, NeighbourSource, RegularitySource)
_OF_THE_TEXT = (
    MeaningSource,
    WordSource,
    SpellingSource,
    ContainmentSource,
    RegressionSource,
    CueSource,
    AnalogySource,
)
_BUILT_IN = (*_LEARNED, *_OF_THE_GRAPH, *_OF_THE_TEXT, AssociationSource)

#: The names of the built-in sources that are trained on the graph.
LEARNED = tuple(cls.name for cls in _LEARNED)
#: Those that only count, and on which the reranker was pretrained.
COUNTED = tuple(cls.name for cls in (*_OF_THE_GRAPH, *_OF_THE_TEXT))
#: Those that read no text.
WITHOUT_TEXT = tuple(cls.name for cls in (StructureSource, *_OF_THE_GRAPH, AssociationSource))
#: All but `mentions`, which needs a corpus. The reranker meets `associations` only in fine-tuning, so it is in
#: neither of the first two groups.
BUILT_IN = tuple(cls.name for cls in _BUILT_IN)


class _SourceResolver(ClassResolver[Source]):
    def extract_name(self, element: type[Source]) -> str:
        return element.name


#: Finds a source by its ``name``. ``source_resolver.register(MySource)`` adds one.
source_resolver = _SourceResolver([*_BUILT_IN, MentionSource], base=Source, suffix="")  # type: ignore[type-abstract]


def source_names(sources: str | Sequence[HintOrType[Source]]) -> list[str]:
    """Name the registered sources of a list, or of a text with commas."""
    names = []
    for source in sources.split(",") if isinstance(sources, str) else sources:
        name = source.strip() if isinstance(source, str) else getattr(source, "name", "")
        if source_resolver.normalize(name) not in source_resolver.lookup_dict:
            known = ", ".join(cls.name for cls in source_resolver)
            raise InputError(
                f"The sources must be among {known}, and {name!r} is not. Leave it out, or register it first."
            )
        names.append(source_resolver.lookup(name).name)
    return names


def are_current(versions: Mapping[str, int]) -> bool:
    """Say whether some sources, by name, are all registered and still have these versions."""
    current = {cls.name: cls.version for cls in source_resolver}
    return versions.items() <= current.items()
