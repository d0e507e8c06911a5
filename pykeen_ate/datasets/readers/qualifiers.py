"""Columns that change what an edge states, such as Biolink's qualifiers, as a part of its relation.

``biolink:affects`` with the qualified predicate ``biolink:causes``, the object's direction ``increased`` and its
aspect ``activity`` becomes the relation ``biolink:affects/causes_increased_activity``.

The qualifiers that count are ``qualified_predicate``, ``causal_mechanism_qualifier``, and the subject's and the
object's ``direction``, ``aspect``, ``form_or_variant``, ``part`` and ``derivative``. Those of context, such as a
tissue, are not used, since the triple holds without them. A row that is negated in such a context is left out and
counted. ``--columns qualifier=COLUMN``, once for each column, chooses others, and ``--columns qualifier=`` reads none.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence

from pykeen_ate.datasets.readers.columns import QUALIFIERS, header_key
from pykeen_ate.datasets.readers.sheet import Sheet

__all__ = ["qualify_relations"]


def qualify_relations(sheet: Sheet, relations: Sequence[str]) -> list[str]:
    """Give each row's relation with its qualifiers, in an order that does not depend on that of the columns."""
    positions = sorted(sheet.columns["qualifier"], key=lambda position: _place(sheet.header[position]))
    places = [_place(sheet.header[position])[0] for position in positions]
    verb = QUALIFIERS.index("qualifiedpredicate")

    @functools.cache
    def qualify(relation: str, *cells: str) -> str:
        if not any(cells):
            return relation
        words = [(place, _to_word(cell)) for place, cell in zip(places, cells, strict=True) if cell]
        # Without a verb between them, the subject's qualifiers could not be told from the object's.
        if words[0][0] < verb and all(place != verb for place, _ in words):
            words.append((verb, _to_word(relation)))
        words.sort(key=lambda pair: pair[0])
        return f"{relation}/{'_'.join(word for _, word in words)}"

    return [qualify(*row) for row in zip(relations, *map(sheet.cells, positions), strict=True)]


def _place(header: str) -> tuple[int, str]:
    """Say where a column's word stands in the phrase. Columns that are not Biolink's come last, by their headers."""
    key = header_key(header).removeprefix("biolink")
    key = re.sub("^qualified((?:subject|object).+)", r"\1qualifier", key)
    return (QUALIFIERS.index(key) if key in QUALIFIERS else len(QUALIFIERS)), key


def _to_word(cell: str) -> str:
    """Write a qualifier as a part of an id. Its values are a fixed vocabulary, so case and a final dot mean nothing."""
    word = unicodedata.normalize("NFKC", cell).casefold().removeprefix("biolink:").removesuffix(".")
    return re.sub(r"[\s|/:]+", "_", word)
