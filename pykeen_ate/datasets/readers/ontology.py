"""What the readers of ontologies share, so that an ontology gives the same graph in every format.

=============  =================  ==========================================================================
becomes        OBO                RDF
=============  =================  ==========================================================================
is_a           is_a               rdfs:subClassOf
instance_of    instance_of        rdf:type with one of the file's classes
equivalent_to  equivalent_to      owl:equivalentClass, owl:sameAs
other edges    relationship,      links between IRIs; restrictions with owl:someValuesFrom, owl:hasValue or
               intersection_of    a cardinality of at least one, also inside owl:intersectionOf
name           name               skos:prefLabel, rdfs:label, schema:name, foaf:name, dc:title
description    def, else comment  obo:IAO_0000115, skos:definition, dc:description, schema:description,
                                  rdfs:comment, skos:scopeNote
aliases        synonym            skos:altLabel, skos:hiddenLabel, schema:alternateName, oboInOwl's synonyms
left out       is_obsolete        owl:deprecated
=============  =================  ==========================================================================

The first name and description count, and a further name is an alias. Text in the chosen ``language`` comes first, then
its regional varieties, and then text with no tag or with ``mul``. An edge to an obsolete term leads to its replacement,
if it has exactly one.

An edge says that every such thing has such a link. So these give no edge, and are counted: a cardinality that allows
none, ``all_only`` and ``owl:allValuesFrom``, a conditional axiom (``gci_relation``), other class expressions, and
metadata.

An OBO Foundry IRI becomes an id such as ``GO:0008150``, and a property with a shorthand gets that id, such as
``part_of``. ``obo/go#X`` becomes ``X`` unless another ontology's ``X`` is in the file. Other IRIs stay whole.

The declarations come from the axioms on transitive, inverse, symmetric, asymmetric, irreflexive and acyclic relations,
domains, ranges and disjoint classes, and from alternative and replaced ids. An OBO relationship without
``is_class_level`` is inherited, and so is an OWL restriction, but a plain RDF statement is not. OBO Graph JSON cannot
say what is transitive or disjoint.

RDF may be ``.ttl``, ``.nt``, ``.nq``, ``.trig``, ``.rdf``, ``.owl`` or JSON-LD, whose context must be in the file
itself. An XML entity may expand to 1,000 characters, and an ``owl:AllDisjointClasses`` of over 1,000 classes is noted
and not used.
"""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from pykeen_ate.datasets.readers.records import clean_description, clean_text, replacements, scope_aliases
from pykeen_ate.datasets.readers.stated import COLUMNS, StatedGraph
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.tables.rows import compose
from pykeen_ate.text.table import EXACT, TextRecord, TextTable

__all__ = [
    "EQUIVALENT_TO",
    "INSTANCE_OF",
    "IS_A",
    "build_graph",
    "list_counts",
    "make_record",
    "shorten",
    "to_curie",
]

IS_A = "is_a"
INSTANCE_OF = "instance_of"
EQUIVALENT_TO = "equivalent_to"
#: The readers collect these declarations in sets.
_UNORDERED_FIELDS = ("existential", "not_inherited", "individuals")

_OBO_TERM = re.compile(r"https?://purl\.obolibrary\.org/obo/([A-Za-z][A-Za-z0-9_]*)_([^/#_]+)")
#: An IRI in one ontology's own namespace, which an OBO file writes without any prefix.
_OBO_LOCAL = re.compile(r"https?://purl\.obolibrary\.org/obo/([^#]+)#([^/#]+)")
_OBO_RELEASE = re.compile(r"(?:.*/)?releases/([^/]+)/.*|http://purl\.obolibrary\.org/obo/[^/]+/([^/]+)/.*")
_OBO_ONTOLOGY = re.compile(r"(?:http://purl\.obolibrary\.org/obo/|(?!\w+:))(.*?)(?:\.owl|\.obo|\.json)*")


def shorten(iri: str) -> str:
    """Write an OBO Foundry IRI as OBO files do, ``GO:0008150`` or ``part_of``, and leave any other as it is."""
    local = _OBO_LOCAL.fullmatch(iri := to_curie(iri))
    return iri if local is None else local[2]


def to_curie(iri: str) -> str:
    """Write an OBO Foundry term's IRI as ``GO:0008150``. :func:`build_graph` shortens the other OBO IRIs."""
    match = _OBO_TERM.fullmatch(iri := compose(iri))
    return iri if match is None else f"{match[1]}:{match[2]}"


def make_record(
    id_: str, names: Iterable[str], descriptions: Iterable[str], aliases: Iterable[tuple[str, str]]
) -> TextRecord:
    """Take the first name and the first description. Further names become exact aliases.

    :param aliases: pairs of a text and its scope.
    """
    name, *other_names = [*filter(None, map(clean_text, names))] or [""]
    description = next(filter(None, map(clean_description, descriptions)), "")
    pairs = [(other, EXACT) for other in other_names] + [(clean_text(text), scope) for text, scope in aliases]
    return TextRecord(id_, name, description, **scope_aliases(pair for pair in pairs if pair[0] not in ("", name)))


def list_counts(counts: Mapping[str, int], limit: int = 8) -> str:
    """Write the largest counts as ``xref (12), subset (3)``."""
    largest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    more = f" and {len(largest) - limit} more" if len(largest) > limit else ""
    return ", ".join(f"{key} ({count:,})" for key, count in largest[:limit]) + more


def build_graph(
    name: str,
    edges: Collection[tuple[str, str, str]],
    entities: Collection[TextRecord],
    relations: Collection[TextRecord],
    schema: Schema,
    notes: list[str],
) -> StatedGraph:
    """Put an ontology's parts together. An obsolete term is left out, and an edge to it leads to its replacement."""
    short = _local_names(edges, entities, relations, schema)
    if short:
        edges = [(short.get(h, h), short.get(r, r), short.get(t, t)) for h, r, t in edges]
        entities = [dataclasses.replace(record, id=short.get(record.id, record.id)) for record in entities]
        relations = [dataclasses.replace(record, id=short.get(record.id, record.id)) for record in relations]
        schema = schema.renamed(short)
    obsolete = set(schema.obsolete)
    terms = {record.id: record for record in entities if record.id not in obsolete}
    properties = [record for record in relations if record.id not in obsolete]
    schema = _complete(schema, terms, properties)
    entity_ids, relation_ids = schema.entity_ids, schema.relation_ids
    current: dict[tuple[str, str, str], None] = {}
    dropped = 0
    for head, relation, tail in dict.fromkeys(edges):
        edge = head, relation_ids.get(relation, relation), entity_ids.get(tail, tail)
        if obsolete.isdisjoint(edge) and (edge[2] != head or tail == head):
            current[edge] = None
        else:
            dropped += 1
    if obsolete:
        notes.append(f"{name}: left out {len(obsolete):,} obsolete term(s) and their {dropped:,} edge(s)")
    if not current:
        raise InputError(f"{name} has no edges between its terms, so there is nothing to learn from.")
    # An edge may point to a term that is defined in another ontology.
    table = TextTable(terms.values()).select(sorted({*terms, *(id_ for edge in current for id_ in edge[::2])}))
    return StatedGraph(
        {"training": pd.DataFrame([*current], columns=COLUMNS, dtype=str)}, table, TextTable(properties), schema
    )


def _local_names(
    edges: Collection[tuple[str, str, str]],
    entities: Iterable[TextRecord],
    relations: Iterable[TextRecord],
    schema: Schema,
) -> dict[str, str]:
    """Map each IRI such as ``obo/go#part_of`` to its last part, unless another ontology's id ends alike."""
    entity_ids = {*(record.id for record in entities), *(id_ for edge in edges for id_ in edge[::2])}
    relation_ids = {*(record.id for record in relations), *(edge[1] for edge in edges)}
    others = {*itertools.chain(*schema.inverses, *schema.entity_ids.items()), *schema.relation_ids.values()}
    matches = [*filter(None, map(_OBO_LOCAL.fullmatch, entity_ids | relation_ids | others))]
    ontologies = collections.defaultdict(set)
    for match in matches:
        ontologies[match[2]].add(_ontology_name(match[1]))
    for name in ontologies.keys() & entity_ids:  # a term without a prefix belongs to the file's own ontology
        ontologies[name].add(_ontology_name(schema.name))
    return {match[0]: match[2] for match in matches if len(ontologies[match[2]]) == 1}


def _ontology_name(name: str) -> str:
    match = _OBO_ONTOLOGY.fullmatch(name)
    return match[1] if match else name


def _complete(schema: Schema, terms: Collection[str], relations: Collection[TextRecord]) -> Schema:
    """Add what holds in every ontology, and spell its name and version alike whatever the format."""
    # One release calls a relation part_of, and the next calls it BFO:0000050 with the name "part of".
    by_name = (("_".join(record.name.split()), record.id) for record in relations if record.name and ":" in record.id)
    in_use = {IS_A, INSTANCE_OF, EQUIVALENT_TO, *(record.id for record in relations)}
    release = _OBO_RELEASE.fullmatch(schema.version)
    schema = dataclasses.replace(
        schema,
        name=_ontology_name(schema.name),
        version=release[1] or release[2] if release else schema.version.removeprefix("releases/"),
        inverses=(*schema.inverses, (EQUIVALENT_TO, EQUIVALENT_TO)),
        equivalent=(EQUIVALENT_TO,),
        entity_ids=replacements(schema.entity_ids.items(), terms),
        relation_ids={**replacements(by_name, in_use), **schema.relation_ids},
    ).with_present_ids()
    unordered: dict[str, Any] = {x: tuple(sorted(getattr(schema, x))) for x in _UNORDERED_FIELDS}
    return dataclasses.replace(schema, **unordered)
