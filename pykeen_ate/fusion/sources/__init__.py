"""The sources of evidence, and the resolver that finds them by name."""

from class_resolver import ClassResolver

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

__all__ = [
    "COUNTED",
    "FOR_THE_RANKER",
    "LEARNED",
    "WITHOUT_TEXT",
    "Columns",
    "DescriptionSource",
    "MentionSource",
    "Source",
    "StructureSource",
    "View",
    "source_resolver",
]

_LEARNED = (StructureSource, DescriptionSource, MentionSource)
_OF_THE_GRAPH = (GraphSource, PathSource, NeighbourSource)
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

#: The names of the built-in sources that are trained, of those that only count, and of those that read no text.
LEARNED = tuple(cls.name for cls in _LEARNED)
COUNTED = tuple(cls.name for cls in (*_OF_THE_GRAPH, *_OF_THE_TEXT))
WITHOUT_TEXT = tuple(cls.name for cls in (StructureSource, *_OF_THE_GRAPH, AssociationSource))
#: These count too, but the pretrained gate does not read them.
FOR_THE_RANKER = (AssociationSource.name,)


class _SourceResolver(ClassResolver[Source]):
    def extract_name(self, element: type[Source]) -> str:
        return element.name


#: Finds a source by its ``name``. ``source_resolver.register(MySource)`` adds one.
source_resolver = _SourceResolver(_BUILT_IN, base=Source, suffix="")  # type: ignore[type-abstract]
