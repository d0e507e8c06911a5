"""What the OBO and RDF readers share, so that an ontology gives the same graph in either format."""

import re
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from pykeen_ate.datasets.readers.graph import COLUMNS, Graph
from pykeen_ate.datasets.readers.text import clean_text
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["EQUIVALENT_TO", "INSTANCE_OF", "IS_A", "build_graph", "list_counts", "make_record", "shorten"]

IS_A = "is_a"
INSTANCE_OF = "instance_of"
EQUIVALENT_TO = "equivalent_to"

_OBO_IRI = re.compile(r"https?://purl\.obolibrary\.org/obo/(?:([A-Za-z][A-Za-z0-9_]*)_([^/#_]+)|[^#]+#([^/#]+))")


def shorten(iri: str) -> str:
    """Write an OBO Foundry IRI as OBO files do, ``GO:0008150`` or ``part_of``, and leave any other as it is."""
    match = _OBO_IRI.fullmatch(iri)
    return iri if match is None else match[3] or f"{match[1]}:{match[2]}"


def make_record(id_: str, names: Iterable[str], descriptions: Iterable[str], aliases: Iterable[str]) -> TextRecord:
    """Take the first name and the first description. Further names become aliases."""
    name, *other_names = [*filter(None, map(clean_text, names))] or [""]
    description = next(filter(None, map(clean_text, descriptions)), "")
    others = dict.fromkeys(map(clean_text, [*other_names, *aliases]))
    return TextRecord(id_, name, description, tuple(alias for alias in others if alias not in ("", name)))


def list_counts(counts: Mapping[str, int], limit: int = 8) -> str:
    """Write the largest counts as ``xref (12), subset (3)``."""
    largest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    more = f" and {len(largest) - limit} more" if len(largest) > limit else ""
    return ", ".join(f"{key} ({count:,})" for key, count in largest[:limit]) + more


def build_graph(
    name: str,
    edges: Iterable[tuple[str, str, str]],
    entities: Iterable[TextRecord],
    relations: Iterable[TextRecord],
    inverses: Collection[tuple[str, str]],
    obsolete: Collection[str],
    notes: list[str],
) -> Graph:
    """Put an ontology's parts together, without its obsolete terms and their edges."""
    distinct = dict.fromkeys(edges)
    current = [edge for edge in distinct if not any(id_ in obsolete for id_ in edge)]
    if obsolete:
        notes.append(
            f"{name}: left out {len(obsolete):,} obsolete term(s) and their {len(distinct) - len(current):,} edge(s)"
        )
    if not current:
        raise InputError(f"{name} has no edges between its terms, so there is nothing to learn from.")
    records = {record.id: record for record in entities if record.id not in obsolete}
    # An edge may point to a term that is defined in another ontology.
    table = TextTable(records.values()).select(sorted({*records, *(id_ for edge in current for id_ in edge[::2])}))
    frame = pd.DataFrame(current, columns=COLUMNS, dtype=str)
    return Graph({"training": frame}, table, TextTable(relations), [*inverses, (EQUIVALENT_TO, EQUIVALENT_TO)])
