"""Finding terms by a few typed words."""

import collections
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from pykeen_ate.curation.common.identifiers import iri_of
from pykeen_ate.datasets.readers.ontology import shorten
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord

__all__ = ["SearchIndex"]


def _fold(text: str) -> str:
    """Drop case, accents and uneven spacing."""
    if not text.isascii():
        text = "".join(x for x in unicodedata.normalize("NFKD", text.replace("’", "'")) if not unicodedata.combining(x))
    return " ".join(text.casefold().replace("_", " ").split())


class _Entry(NamedTuple):
    record: TextRecord
    #: Its present and former ids and its IRI; its label and synonyms; and those with its definition. All are folded.
    ids: list[str]
    names: list[str]
    text: str


class SearchIndex:
    """Finds the terms whose ids, names or definition hold all words of a query."""

    def __init__(self, records: Iterable[TextRecord], schema: Schema | None = None) -> None:
        schema = schema or Schema()
        former = collections.defaultdict(list)
        for old, present in schema.entity_ids.items():
            former[present].append(old)
        self._entries = []
        for record in records:
            ids = [_fold(id_) for id_ in (record.id, *former.get(record.id, ()))]
            names = [*map(_fold, record.names)]
            # Every IRI starts with the same words, so only a whole one matches.
            iris = [_fold(iri) for iri in [iri_of(record.id, schema)] if iri]
            self._entries.append(_Entry(record, ids + iris, names, " ".join([*ids, *names, _fold(record.description)])))

    def __add__(self, other: "SearchIndex") -> "SearchIndex":
        both = SearchIndex([])
        both._entries = self._entries + other._entries
        return both

    def find(self, query: str) -> list[TextRecord]:
        """List the matches: a whole id, name or synonym first, then their words, parts of those, and definitions."""
        query = _fold(shorten(query.strip().strip("<>")) if "://" in query else query)
        words, entries = query.split(), self._entries
        for word in words:
            entries = [entry for entry in entries if word in entry.text or query in entry.ids]

        def rank(entry: _Entry) -> tuple[object, ...]:
            has_all = [all(word in name for word in words) for name in (*entry.ids, *entry.names)]
            has_words = [set(words) <= set(name.split()) for name in entry.names]
            is_whole = query in (*entry.ids, *entry.names[:1]), query in entry.names
            matches = *is_whole, any(has_words[:1]), any(has_words), any(has_all)
            return *(not match for match in matches), len(entry.record.label), entry.record.label

        return [entry.record for entry in sorted(entries, key=rank)] if words else []
