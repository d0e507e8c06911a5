"""The sentences that mention two entities: corpus readers, entity linking, the index and the relation filter."""

from pykeen_ate.mentions.descriptions import link_descriptions, link_new_entities
from pykeen_ate.mentions.linker import Caps, Linker
from pykeen_ate.mentions.store import Evidence, Kind, Mentions

__all__ = ["Caps", "Evidence", "Kind", "Linker", "Mentions", "link_descriptions", "link_new_entities"]
