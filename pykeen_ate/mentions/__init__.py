"""The sentences that mention two entities: corpus readers, entity linking, the index and the relation filter."""

from pykeen_ate.mentions.build import build_index, open_corpus
from pykeen_ate.mentions.descriptions import link_descriptions, link_new_entities
from pykeen_ate.mentions.filters import (
    EmbeddingFilter,
    LearnedFilter,
    LexicalFilter,
    NoFilter,
    PaperFilter,
    RelationFilter,
    filter_resolver,
    load_filter,
)
from pykeen_ate.mentions.gather import gather_mentions, select
from pykeen_ate.mentions.index import MentionIndex
from pykeen_ate.mentions.linker import Caps, Linker
from pykeen_ate.mentions.store import Evidence, Kind, Mentions

__all__ = [
    "Caps",
    "EmbeddingFilter",
    "Evidence",
    "Kind",
    "LearnedFilter",
    "LexicalFilter",
    "Linker",
    "MentionIndex",
    "Mentions",
    "NoFilter",
    "PaperFilter",
    "RelationFilter",
    "build_index",
    "filter_resolver",
    "gather_mentions",
    "link_descriptions",
    "link_new_entities",
    "load_filter",
    "open_corpus",
    "select",
]
