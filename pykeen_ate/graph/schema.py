"""What a graph's source declares about it, beyond its triples."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

__all__ = ["HIERARCHY_FIELDS", "OBO_SYNTAX", "RDF_SYNTAX", "Schema"]

OBO_SYNTAX, RDF_SYNTAX = "obo", "rdf"
#: The fields that give a relation's place in the class hierarchy. A relation is in at most one of them.
HIERARCHY_FIELDS = ("broader", "narrower", "instance_of", "equivalent", "not_hierarchical")
#: The fields of which a relation is in at most one. When two schemas are joined, the second one decides which.
_CHOICES = (HIERARCHY_FIELDS, ("inherited", "not_inherited"))
#: What the ids in each field are: ``r`` for a relation, ``e`` for an entity, ``t`` for a type. Two letters are a pair.
_KINDS_OF_IDS = {
    **dict.fromkeys([*HIERARCHY_FIELDS, "transitive", "acyclic", "irreflexive"], "r"),
    **dict.fromkeys(["existential", "inherited", "not_inherited"], "r"),
    **dict.fromkeys(["domains", "ranges"], "re"),
    **dict.fromkeys(["head_types", "tail_types"], "rt"),
    "inverses": "rr",
    "disjoint": "ee",
    "individuals": "e",
}

# Without case, spaces, punctuation and namespace. "parent" and "subclass" are absent: they are used in both directions.
_USUAL_NAMES = {
    "broader": "isa subclassof issubclassof isasubclassof subtypeof issubtypeof kindof isakindof isatypeof "
    "hassuperclass broader broadertransitive broaderterm broaderconcept hasbroader narrowerthan "
    "hypernym hypernyms hashypernym hyponymof ishyponymof p279",
    "narrower": "superclassof issuperclassof supertypeof hassubclass hassubtype inverseisa narrower narrowertransitive "
    "narrowerterm narrowerconcept hasnarrower broaderthan hyponym hyponyms hashyponym hypernymof ishypernymof",
    "instance_of": "instanceof isinstanceof isaninstanceof instancehypernym instancehypernyms rdftype p31",
}
_USUAL_FIELDS = {name: field for field, names in _USUAL_NAMES.items() for name in names.split()}
_RDF_TYPE = re.compile(r"(rdf:|rdf-syntax-ns#)type>?$", flags=re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Schema:
    """What a graph's format means and what its user declared. Proofs use nothing else.

    Declarations use the ids of the user's files, so that they outlive any numbering. They may name unused ids.
    """

    #: The ontology's name and release.
    name: str = ""
    version: str = ""
    #: The relations that lead from a class to a broader one, such as ``is_a``.
    broader: tuple[str, ...] = ()
    #: The relations that lead from a class to a narrower one, such as ``hyponym``.
    narrower: tuple[str, ...] = ()
    #: The relations that lead from an individual to its class.
    instance_of: tuple[str, ...] = ()
    #: The relations that have no place in the hierarchy, whatever their names suggest.
    not_hierarchical: tuple[str, ...] = ()
    #: Further transitive relations, such as ``part_of``.
    transitive: tuple[str, ...] = ()
    #: Pairs of relations that are each other's inverse. A symmetric relation is paired with itself.
    inverses: tuple[tuple[str, str], ...] = ()
    #: Pairs of classes that share no member.
    disjoint: tuple[tuple[str, str], ...] = ()
    #: From an entity's alternative or replaced id to its present one.
    entity_ids: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: From a relation's other id, such as ``BFO:0000050``, to the one in use, such as ``part_of``.
    relation_ids: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: The ids of obsolete terms, replaced or not.
    obsolete: tuple[str, ...] = ()
    #: The relations that say that two entities are the same class or individual, such as ``equivalent_to``.
    equivalent: tuple[str, ...] = ()
    #: The relations whose edges between classes mean "every A has some B", as in OBO and OWL. Such an edge is
    #: inherited, and cannot be reversed: every nucleus is part of a cell, but not every cell has a nucleus.
    existential: tuple[str, ...] = ()
    #: The entities of an ontology that are no classes. An edge between two of them can be reversed.
    individuals: tuple[str, ...] = ()
    #: Further relations whose edges hold for a head's subclasses and a tail's superclasses, and those that do not.
    inherited: tuple[str, ...] = ()
    not_inherited: tuple[str, ...] = ()
    #: The relations that have no cycle, and those that link no individual to itself.
    acyclic: tuple[str, ...] = ()
    irreflexive: tuple[str, ...] = ()
    #: Pairs of a relation and a class that holds all of its heads, or tails. As in OWL, this only excludes entities
    #: that lie in a disjoint class.
    domains: tuple[tuple[str, str], ...] = ()
    ranges: tuple[tuple[str, str], ...] = ()
    #: Pairs of a relation and a type that its heads, or tails, may have. This excludes entities of only other types.
    head_types: tuple[tuple[str, str], ...] = ()
    tail_types: tuple[tuple[str, str], ...] = ()
    #: Pairs of a field and an item that a table says "no" to. Joining takes it out of the earlier schema.
    retracted: tuple[tuple[str, Any], ...] = dataclasses.field(default=(), compare=False)

    # How an ontology's file is written. Only exports need this: see ``datasets/readers/serialization.py``.

    #: ``"obo"`` or ``"rdf"``. It is empty for a table, and in a run from before it was recorded.
    syntax: str = ""
    #: What the prefixes of an OBO file's ``idspace`` lines stand for.
    prefixes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: The IRI of each id in an RDF file that does not tell its own, such as ``part_of``.
    iris: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: The terms that an OBO file links to, and has no stanza for.
    imported: tuple[str, ...] = ()
    #: The terms that an OBO file names in other axioms than plain edges, such as logical definitions.
    terms_in_axioms: tuple[str, ...] = ()
    #: The edges that the file states within such an axiom, or in another form that cannot be deleted alone.
    edges_in_axioms: tuple[tuple[str, str, str], ...] = ()
    #: Each spelling of the edges that the file writes with a former id of their tail.
    spelt_edges: tuple[tuple[str, str, str], ...] = ()

    def __or__(self, other: "Schema") -> Self:
        """Join two sources' declarations. Where they differ, the second holds."""
        overridden = {(field, id_) for choice in _CHOICES for id_ in other._relations_in(choice) for field in choice}
        overridden.update(other.retracted)
        merged: dict[str, Any] = {}
        for field, ours in vars(self).items():
            theirs = getattr(other, field)
            if isinstance(ours, str):
                merged[field] = theirs or ours
            elif isinstance(ours, Mapping):
                merged[field] = {**ours, **theirs}
            else:
                kept = [item for item in ours if (field, item) not in overridden]
                merged[field] = tuple(dict.fromkeys([*kept, *theirs]))
        return type(self)(**merged)

    def _relations_in(self, fields: Iterable[str]) -> set[str]:
        return {id_ for field in fields for id_ in getattr(self, field)}

    def with_usual_hierarchy(self, names: Mapping[str, str]) -> Self:
        """Give each relation whose place in the hierarchy is not declared the one that its id or name usually means.

        :param names: each relation's name, which may be empty, by its id
        """
        placed = self._relations_in(HIERARCHY_FIELDS)
        usual = {id_: _usual_field(id_) or _usual_field(name) for id_, name in names.items() if id_ not in placed}
        fields: dict[str, Any] = {field: tuple(id_ for id_ in usual if usual[id_] == field) for field in _USUAL_NAMES}
        return self | Schema(**fields)

    def with_present_ids(self) -> Self:
        """Follow chains of replacements to their ends, and restate every declaration in the ids in use."""
        entity_ids, relation_ids = _follow(self.entity_ids), _follow(self.relation_ids)
        fields: dict[str, Any] = {"entity_ids": entity_ids, "relation_ids": relation_ids}
        present = {"e": entity_ids, "r": relation_ids, "t": {}}

        def restate(item: Any, kinds: str) -> Any:
            return present[kinds].get(item, item) if len(kinds) == 1 else tuple(map(restate, item, kinds))

        for field, kinds in _KINDS_OF_IDS.items():
            fields[field] = tuple(dict.fromkeys(restate(item, kinds) for item in getattr(self, field)))
        return dataclasses.replace(self, **fields)

    def renamed(self, ids: Mapping[str, str]) -> Self:
        """Spell some ids in another way, wherever they stand."""

        def rename(value: Any) -> Any:
            if isinstance(value, Mapping):
                return dict(map(rename, value.items()))
            return ids.get(value, value) if isinstance(value, str) else tuple(map(rename, value))

        fields = {field: rename(value) for field, value in vars(self).items() if not isinstance(value, str)}
        return dataclasses.replace(self, **fields)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        """Rebuild a schema from its fields as JSON gives them back, with lists for tuples."""
        return cls(**{field: _to_tuples(value) for field, value in content.items()})


def _usual_field(text: str) -> str | None:
    local_name = "rdftype" if _RDF_TYPE.search(text) else re.split("[:/#]", text)[-1]
    return _USUAL_FIELDS.get(re.sub(r"[\W_]+", "", local_name).casefold())


def _follow(replacements: Mapping[str, str]) -> dict[str, str]:
    """Map each id to the end of its chain. An id whose chain runs in a circle is left out."""
    ends: dict[str, str | None] = {}
    for start in replacements:
        chain, id_ = [], start
        while id_ in replacements and id_ not in ends:
            chain.append(id_)
            ends[id_] = None
            id_ = replacements[id_]
        ends.update(dict.fromkeys(chain, ends.get(id_, id_)))
    return {id_: end for id_, end in ends.items() if end is not None}


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value
