"""What a table of relations declares about them, such as which are transitive.

- ``hierarchy``: the tail is a ``broader`` or ``narrower`` class, the head's class (``instance_of``), or ``equivalent``
  to the head. Usual names, such as ``is_a``, ``subClassOf`` and ``rdf:type``, need no declaration.
- ``inherited``: with ``yes``, an edge also holds for the head's subclasses and the tail's superclasses.
- ``transitive``, ``symmetric``, ``acyclic``, ``irreflexive``: with ``yes``, the relation has that property.
- ``inverse``: this relation is its inverse.
- ``head_type``, ``tail_type``: only entities of these types may stand there.
- ``alt_ids``, ``replaced_by``: these ids stand for one another. A table of entities may have them too.
- ``disjoint_with``, in a table of entities: these classes share no member with the entity.

An empty cell declares nothing, and ``no`` takes back what an ontology declares. ``dataset.schema`` shows the result.
"""

from collections.abc import Mapping
from typing import Any

from pykeen_ate.datasets.readers.columns import header_key
from pykeen_ate.datasets.readers.labels import to_label
from pykeen_ate.datasets.readers.sheet import Sheet
from pykeen_ate.graph.schema import HIERARCHY_FIELDS, Schema
from pykeen_ate.text.table import TextTable

__all__ = ["check_declarations", "note_unknown_types", "relation_schema"]

#: The columns that hold yes or no.
_FLAGS = ("symmetric", "transitive", "inherited", "acyclic", "irreflexive")
#: The schema's field for each value of the column ``hierarchy``.
_HIERARCHY = {"broader": "broader", "narrower": "narrower", "instanceof": "instance_of", "equivalent": "equivalent"}
_HIERARCHY |= dict.fromkeys(["no", "none", "false"], "not_hierarchical")


def check_declarations(sheet: Sheet) -> None:
    """Refuse a cell that declares something unknown, with its line."""
    for role in _FLAGS:
        wrong = {cell for cell in sheet.values(role) if cell and not to_label(cell)}
        sheet.reject(sheet.values(role), wrong, f"{role} is {{}}, not yes or no.")
    places = sheet.values("hierarchy")
    wrong = {cell for cell in places if cell and header_key(cell) not in _HIERARCHY}
    sheet.reject(places, wrong, "hierarchy is {}, not broader, narrower, instance_of, equivalent or no.")


def note_unknown_types(schema: Schema, entities: TextTable, notes: list[str]) -> None:
    """Say which of the types that relations declare for their heads and tails no entity has."""
    declared = {kind for _, kind in (*schema.head_types, *schema.tail_types)}
    in_use = {kind.casefold() for record in entities for kind in record.types} if declared else set()
    if unknown := sorted(kind for kind in declared if kind.casefold() not in in_use):
        notes.append(f"no entity has the type(s) {', '.join(unknown[:10])}, which head_type or tail_type names")


def relation_schema(rows: Mapping[str, Mapping[str, Any]]) -> Schema:
    """Collect the declarations from each relation's cells, by their roles."""

    def flagged(role: str, label: str = "1") -> tuple[str, ...]:
        return tuple(id_ for id_, row in rows.items() if to_label(row.get(role, "")) == label)

    def listed(role: str) -> tuple[tuple[str, str], ...]:
        return tuple((id_, item) for id_, row in rows.items() for item in row.get(role, ()))

    places = {id_: _HIERARCHY.get(header_key(row.get("hierarchy", ""))) for id_, row in rows.items()}
    hierarchy: dict[str, Any] = {x: tuple(id_ for id_ in rows if places[id_] == x) for x in HIERARCHY_FIELDS}
    inverses = [(id_, row["inverse"]) for id_, row in rows.items() if row.get("inverse")]
    inverses += [(id_, id_) for id_ in (*flagged("symmetric"), *hierarchy["equivalent"])]
    retracted: list[tuple[str, Any]] = [("inverses", (id_, id_)) for id_ in flagged("symmetric", "-1")]
    retracted += [(field, id_) for field in ("transitive", "acyclic", "irreflexive") for id_ in flagged(field, "-1")]
    retracted += [(field, id_) for field in HIERARCHY_FIELDS for id_ in rows if places[id_] not in (None, field)]
    return Schema(
        **hierarchy,
        transitive=flagged("transitive"),
        inverses=tuple(inverses),
        inherited=flagged("inherited"),
        not_inherited=flagged("inherited", "-1"),
        acyclic=flagged("acyclic"),
        irreflexive=flagged("irreflexive"),
        head_types=listed("head_types"),
        tail_types=listed("tail_types"),
        retracted=tuple(retracted),
    )
