"""The sentences that mention two entities: corpus readers, entity linking, the index and the relation filter."""

from pykeen_ate.mentions.build import build_index, open_corpus
from pykeen_ate.mentions.descriptions import link_descriptions, link_new_entities
from pykeen_ate.mentions.index import MentionIndex
from pykeen_ate.mentions.linker import Caps, Linker
from pykeen_ate.mentions.store import Evidence, Kind, Mentions

__all__ = [
    "Caps",
    "Evidence",
    "Kind",
    "Linker",
    "MentionIndex",
    "Mentions",
    "build_index",
    "link_descriptions",
    "link_new_entities",
    "open_corpus",
]
