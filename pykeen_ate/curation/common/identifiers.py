"""What an id says about itself: its kind, and the address of its page."""

import hashlib
import re
import unicodedata

from pykeen_ate.curation.common.names import fold
from pykeen_ate.graph.schema import Schema

__all__ = [
    "PROVISIONAL_PREFIX",
    "iri_of",
    "is_prefixed",
    "is_provisional",
    "is_url",
    "page_of",
    "prefix_url",
    "provisional_id",
    "spelling",
    "split_curie",
]

#: Starts the id that a request gets if it came without one.
PROVISIONAL_PREFIX = "new:"
_URL = re.compile(r"https?://[^\s<>\"{}|\\^`]+")
_CURIE = re.compile(r"([A-Za-z_][A-Za-z0-9_.-]*):([\w.%:/#~+-]+)")
#: As the OBO Foundry numbers its terms.
_OBO_ID = re.compile(r"[A-Za-z][A-Za-z_]*:[0-9]{7,}")


def spelling(name: str) -> str:
    """Spell a name so that spacing, the kind of apostrophe and the case of a word's first letter do not matter."""
    words = unicodedata.normalize("NFC", name).replace("\u2019", "'").split()
    return " ".join(word[0].lower() + word[1:] for word in words)


def provisional_id(name: str, *, with_hash: bool = False) -> str:
    """Make an id from a name alone: ``new:alto_flute``. Different spellings get different ids.

    The id shows only letters and digits, in lower case. If the name has more, as ``C#`` and ``CD4+`` do, or if
    ``with_hash`` is set, a hash of the name follows.
    """
    words = re.sub(r"\W+", "_", fold(name)).strip("_")
    if words.replace("_", " ") == spelling(name) and not with_hash:
        return PROVISIONAL_PREFIX + words
    return f"{PROVISIONAL_PREFIX}{words}-{hashlib.sha256(spelling(name).encode()).hexdigest()[:8]}"


def is_provisional(id_: str) -> bool:
    """Say whether an id was made up for a request."""
    return id_.startswith(PROVISIONAL_PREFIX)


def is_url(id_: str) -> bool:
    """Say whether an id is a web address."""
    return bool(_URL.fullmatch(id_))


def split_curie(id_: str) -> tuple[str, str] | None:
    """Give the prefix and the rest of an id such as ``GO:0008150``."""
    match = None if is_url(id_) else _CURIE.fullmatch(id_)
    return (match[1], match[2]) if match else None


def is_prefixed(id_: str) -> bool:
    """Say whether an id is a web address or has a prefix, and so means something outside its file."""
    return is_url(id_) or split_curie(id_) is not None


def prefix_url(id_: str, schema: Schema) -> str | None:
    """Give what an id's prefix stands for, if the ontology declares that, is an OBO one, or is numbered like one."""
    curie = split_curie(id_)
    if curie is None or is_provisional(id_):
        return None
    if curie[0] in schema.prefixes:
        return schema.prefixes[curie[0]]
    is_obo = schema.name or schema.syntax or _OBO_ID.fullmatch(id_)
    return f"http://purl.obolibrary.org/obo/{curie[0]}_" if is_obo else None


def iri_of(id_: str, schema: Schema) -> str | None:
    """Give the IRI that an id stands for, if that is known."""
    if is_url(id_) or id_ in schema.iris:
        return schema.iris.get(id_, id_)
    start = prefix_url(id_, schema)
    return start and start + id_.partition(":")[2]


def page_of(id_: str, schema: Schema) -> str | None:
    """Give the address of a term's page, if its id tells it. It always starts with ``http://`` or ``https://``."""
    iri = iri_of(id_, schema)
    return iri if iri and is_url(iri) else None
