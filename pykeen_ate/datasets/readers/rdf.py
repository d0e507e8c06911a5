"""RDF, SKOS and OWL statements to edges, text and declarations."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pykeen_ate.datasets.readers.ontology import (
    EQUIVALENT_TO,
    INSTANCE_OF,
    IS_A,
    build_graph,
    list_counts,
    make_record,
    to_curie,
)
from pykeen_ate.datasets.readers.rdf_dialects import restate_skos_xl, restate_wikidata
from pykeen_ate.datasets.readers.rdf_syntax import parse_rdf
from pykeen_ate.datasets.readers.rdf_terms import (
    ALIASES,
    ALTERNATIVE_ID,
    DESCRIPTIONS,
    NAMES,
    OBO_IN_OWL,
    OWL,
    RDFS,
    REPLACED_BY,
    SKOS,
    TEXT,
    TYPE,
    VOCABULARY,
    Literal,
    Statements,
    is_blank,
)
from pykeen_ate.datasets.readers.records import replacements
from pykeen_ate.datasets.readers.serialization import rdf_serialization
from pykeen_ate.datasets.readers.stated import StatedGraph
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord

__all__ = ["read_rdf"]

#: The most classes that one axiom may declare disjoint. They are kept as pairs.
MAX_DISJOINT_CLASSES = 1000

_RENAMED = {
    RDFS + "subClassOf": IS_A,
    TYPE: INSTANCE_OF,
    OWL + "equivalentClass": EQUIVALENT_TO,
    OWL + "sameAs": EQUIVALENT_TO,
}
#: The predicates that are read, or only restate something, and give no edge.
_NO_EDGES = {*TEXT, *REPLACED_BY, ALTERNATIVE_ID, OWL + "deprecated", OWL + "disjointWith", OBO_IN_OWL + "id"}
_NO_EDGES |= {SKOS + "inScheme", SKOS + "topConceptOf", SKOS + "hasTopConcept"}
_NOT_ENTITIES = {OWL + "Ontology", OWL + "Axiom", RDFS + "Datatype", SKOS + "ConceptScheme"}
_LEAST_COUNTS = [OWL + x for x in ("qualifiedCardinality", "minQualifiedCardinality", "cardinality", "minCardinality")]
_SKOS_INVERSES = [("broader", "narrower"), ("broaderTransitive", "narrowerTransitive"), ("broadMatch", "narrowMatch")]
_SKOS_INVERSES += [(name, name) for name in ("related", "relatedMatch", "exactMatch", "closeMatch")]
#: The language tags of text that holds in every language.
_ANY_LANGUAGE = ("", "mul", "und", "zxx")
_BETWEEN_CLASSES = (RDFS + "subClassOf", OWL + "equivalentClass")
_LEAD_TO_CLASSES = (OWL + "someValuesFrom", OWL + "onClass")

_Edge = tuple[str, str, str]


def read_rdf(path: Path, *, language: str, notes: list[str]) -> StatedGraph:
    """Read links and existential restrictions as edges, and labels, definitions and synonyms in one language."""
    rdf = _Ontology(parse_rdf(path), language.lower().replace("_", "-"))
    edges = [(head, *edge) for head in rdf.entities for edge in rdf.edges(head)]
    # A scheme is no entity of its own accord, but it has a name where an edge leads to it.
    described = dict.fromkeys([*rdf.entities, *(tail for _, _, tail in edges if tail in rdf.statements)])
    entities = [rdf.record(iri) for iri in described]
    other_languages = {tag: count for tag, count in rdf.languages.items() if rdf.rank(tag) is None}
    if other_languages and len(other_languages) == len(rdf.languages):
        tags = list_counts(other_languages, limit=20)
        raise InputError(f"{path} has no text in the language {language!r}. Choose one with --language: {tags}.")
    if other_languages:
        notes.append(f"{path}: read the text in {language!r}, not that in {list_counts(other_languages)}")
    schema = _schema(rdf, edges) | _classes_and_individuals(rdf, edges)
    if rdf.unused:
        notes.append(f"{path}: did not use the statements with {list_counts(rdf.unused)}")
    renamed = [(rdf.id(head), rdf.id(relation), rdf.id(tail)) for head, relation, tail in edges]
    graph = build_graph(str(path), renamed, entities, [rdf.record(iri) for iri in rdf.properties], schema, notes)
    return dataclasses.replace(graph, schema=graph.schema | rdf_serialization(rdf.statements, edges, rdf.id, graph))


class _Ontology:
    """Answers questions about statements, and counts those that it has no use for."""

    def __init__(self, statements: Statements, language: str) -> None:
        self.statements = statements
        self.language = language
        self.languages: collections.Counter[str] = collections.Counter()
        self.unused: collections.Counter[str] = collections.Counter()
        #: The relations that :meth:`edges` has found in a restriction.
        self.restricted: set[str] = set()
        restate_skos_xl(statements)
        restate_wikidata(statements, self.unused)

        used = {predicate for predicates in statements.values() for predicate in predicates}
        used |= {iri for node in statements for iri in statements.nodes(node, OWL + "onProperty")}
        self.entities: list[str] = []
        self.properties: dict[str, None] = {}
        for node, predicates in statements.items():
            types = statements.nodes(node, TYPE)
            declared = any(kind.startswith(VOCABULARY) and kind.endswith("Property") for kind in types)
            if is_blank(node):
                continue
            if declared or node in used or OWL + "inverseOf" in predicates or RDFS + "subPropertyOf" in predicates:
                self.properties[node] = None
            elif _NOT_ENTITIES.isdisjoint(types) and not node.startswith(VOCABULARY):
                self.entities.append(node)
            elif imports := len(statements.nodes(node, OWL + "imports")):
                self.unused["imports"] += imports
        self.annotations = set(self.typed(self.properties, OWL + "AnnotationProperty"))
        self.annotations |= {iri for iri in self.properties if self.is_flagged(iri, OBO_IN_OWL + "is_metadata_tag")}

    def id(self, iri: str) -> str:
        """Give an OBO term's id or shorthand, such as ``part_of`` for ``BFO_0000050``, or else the IRI."""
        shorthands = self.statements.literals(iri, OBO_IN_OWL + "shorthand") if iri in self.properties else []
        return _RENAMED.get(iri) or to_curie(shorthands[0].text if shorthands else iri)

    def typed(self, nodes: Iterable[str], kind: str) -> list[str]:
        return [node for node in nodes if kind in self.statements.nodes(node, TYPE)]

    def is_flagged(self, iri: str, predicate: str) -> bool:
        return any(value.text.lower() in ("true", "1") for value in self.statements.literals(iri, predicate))

    def is_deprecated(self, iri: str) -> bool:
        return self.is_flagged(iri, OWL + "deprecated") or OWL + "DeprecatedClass" in self.statements.nodes(iri, TYPE)

    def edges(self, head: str) -> Iterator[tuple[str, str]]:
        """Yield the predicate and the tail of each edge of this head."""
        for predicate, values in self.statements[head].items():
            for value in values if predicate not in _NO_EDGES else ():
                if isinstance(value, Literal):
                    edges = []
                elif is_blank(value):
                    edges = [*self._expression_edges(predicate, value)]
                elif value.startswith((*VOCABULARY, SKOS)):
                    continue
                else:
                    edges = [(predicate, value)] if self._is_relation(head, predicate) else []
                yield from edges
                if not edges:
                    blank = " to a blank node" if isinstance(value, str) and is_blank(value) else ""
                    self.unused[re.split("[/#]", predicate)[-1] + blank] += 1

    def _is_relation(self, head: str, predicate: str) -> bool:
        if predicate in self.annotations and predicate.startswith(SKOS):
            # OWL tools declare all of SKOS as annotations. A class's mappings are such, as they are in an OBO file.
            return not (predicate.endswith("Match") and self.typed([head], OWL + "Class"))
        return predicate in _RENAMED or not (predicate.startswith(VOCABULARY) or predicate in self.annotations)

    def _expression_edges(self, predicate: str, expression: str) -> Iterator[tuple[str, str]]:
        """Yield the edges that follow from being in a class expression: restrictions, and intersections of them."""
        if predicate not in _RENAMED:
            return
        nodes = self.statements.nodes
        pending, seen = collections.deque([expression]), set()
        while pending:
            if (node := pending.popleft()) in seen or node.startswith(VOCABULARY):
                continue
            seen.add(node)
            if not is_blank(node):
                yield TYPE if predicate == TYPE else RDFS + "subClassOf", node
                continue
            pending.extend(self.statements.members(node, OWL + "intersectionOf"))
            tails = nodes(node, OWL + "someValuesFrom") + nodes(node, OWL + "hasValue")
            if any(count.strip("0") for count in self.statements.texts(node, *_LEAST_COUNTS)):
                tails += nodes(node, OWL + "onClass")
            for relation in nodes(node, OWL + "onProperty"):
                self.restricted.add(relation)
                yield from ((relation, tail) for tail in tails if _are_named(relation, tail))

    def rank(self, tag: str) -> int | None:
        """Rank a language tag: the chosen one, another region's variety of it, any language. ``None`` for the rest."""
        matches = [tag == self.language, tag.split("-")[0] == self.language.split("-")[0], tag in _ANY_LANGUAGE]
        return matches.index(True) if any(matches) else None

    def record(self, iri: str) -> TextRecord:
        names, descriptions, aliases = (self._texts(iri, group) for group in (NAMES, DESCRIPTIONS, ALIASES))
        scoped = [(text, ALIASES[predicate]) for text, predicate in aliases]
        return make_record(self.id(iri), (text for text, _ in names), (text for text, _ in descriptions), scoped)

    def _texts(self, iri: str, predicates: Iterable[str]) -> list[tuple[str, str]]:
        """Give each text in our language with its predicate, the best first."""
        values = [(value, predicate) for predicate in predicates for value in self.statements.literals(iri, predicate)]
        self.languages.update(value.language for value, _ in values)
        ranked = [(rank, x.text, predicate) for x, predicate in values if (rank := self.rank(x.language)) is not None]
        return [(text, predicate) for _, text, predicate in sorted(ranked, key=lambda item: item[0])]


def _are_named(*nodes: str) -> bool:
    return not any(is_blank(node) or node.startswith(VOCABULARY) for node in nodes)


def _schema(rdf: _Ontology, edges: Collection[_Edge]) -> Schema:
    said, relations = rdf.statements, {relation for _, relation, _ in edges}

    def typed(*kinds: str) -> tuple[str, ...]:
        return tuple(rdf.id(iri) for kind in kinds for iri in rdf.typed(rdf.properties, OWL + kind))

    def classes(predicate: str) -> tuple[tuple[str, str], ...]:
        pairs = ((iri, other) for iri in rdf.properties for other in said.nodes(iri, predicate))
        return tuple((rdf.id(iri), rdf.id(other)) for iri, other in pairs if _are_named(iri, other))

    inverses = [(iri, other) for iri in rdf.properties for other in said.nodes(iri, OWL + "inverseOf")]
    inverses += [(iri, iri) for iri in rdf.typed(rdf.properties, OWL + "SymmetricProperty")]
    inverses += [(SKOS + a, SKOS + b) for a, b in _SKOS_INVERSES if SKOS + a in relations or SKOS + b in relations]
    shorthands = ((to_curie(iri), rdf.id(iri)) for iri in rdf.properties if iri not in _RENAMED)
    return Schema(
        *_name_and_version(rdf),
        transitive=typed("TransitiveProperty"),
        irreflexive=typed("IrreflexiveProperty", "AsymmetricProperty"),
        acyclic=tuple(rdf.id(iri) for iri in rdf.properties if "false" in said.texts(iri, OBO_IN_OWL + "is_cyclic")),
        domains=classes(RDFS + "domain"),
        ranges=classes(RDFS + "range"),
        inverses=tuple((rdf.id(a), rdf.id(b)) for a, b in inverses if _are_named(a, b)),
        disjoint=tuple((rdf.id(a), rdf.id(b)) for a, b in _disjoint_pairs(rdf) if _are_named(a, b)),
        entity_ids=replacements(_former_ids(rdf, rdf.entities)),
        relation_ids=replacements([*shorthands, *_former_ids(rdf, rdf.properties)]),
        obsolete=tuple(rdf.id(iri) for iri in [*rdf.entities, *rdf.properties] if rdf.is_deprecated(iri)),
    )


def _classes_and_individuals(rdf: _Ontology, edges: Collection[_Edge]) -> Schema:
    """Declare which relations come from restrictions on classes, and which entities are no classes."""
    said, relations = rdf.statements, {relation for _, relation, _ in edges}
    existential = rdf.restricted & relations
    if not existential and OWL + "sameAs" not in relations:  # then no rule asks what an entity is
        return Schema()
    classes = {*rdf.typed(rdf.entities, OWL + "Class"), *rdf.typed(rdf.entities, RDFS + "Class")}
    for node in said:
        classes.update(other for predicate in _LEAD_TO_CLASSES for other in said.nodes(node, predicate))
        if not said[node].keys().isdisjoint(_BETWEEN_CLASSES):
            classes.add(node)
    classes.update(tail for _, relation, tail in edges if relation in (TYPE, *_BETWEEN_CLASSES))
    # A plain statement about a class is about the class itself, and not about each of its members.
    about_classes = {
        relation
        for head, relation, tail in edges
        if relation in existential and not classes.isdisjoint((head, tail)) and tail in said.nodes(head, relation)
    }
    about_classes.update(iri for iri in existential if rdf.is_flagged(iri, OBO_IN_OWL + "is_class_level"))
    return Schema(
        existential=tuple(map(rdf.id, existential)),
        not_inherited=tuple(map(rdf.id, about_classes)),
        individuals=tuple(map(rdf.id, {end for edge in edges for end in edge[::2]} - classes)),
    )


def _name_and_version(rdf: _Ontology) -> tuple[str, str]:
    said, schemes = rdf.statements, rdf.typed(rdf.statements, SKOS + "ConceptScheme")
    for iri in rdf.typed(said, OWL + "Ontology") or schemes[: len(schemes) == 1]:
        return "" if is_blank(iri) else iri, [*said.texts(iri, OWL + "versionIRI", OWL + "versionInfo"), ""][0]
    return "", ""


def _disjoint_pairs(rdf: _Ontology) -> Iterator[tuple[str, str]]:
    said = rdf.statements
    yield from ((iri, other) for iri in rdf.entities for other in said.nodes(iri, OWL + "disjointWith"))
    groups = [said.members(node, OWL + "members") for node in rdf.typed(said, OWL + "AllDisjointClasses")]
    for group in groups + [said.members(iri, OWL + "disjointUnionOf") for iri in rdf.entities]:
        if len(group) > MAX_DISJOINT_CLASSES:
            rdf.unused[f"more than {MAX_DISJOINT_CLASSES:,} disjoint classes"] += 1
        else:
            yield from itertools.combinations(group, 2)


def _former_ids(rdf: _Ontology, iris: Iterable[str]) -> Iterator[tuple[str, str]]:
    for iri in iris:
        yield from ((to_curie(other), rdf.id(iri)) for other in rdf.statements.texts(iri, ALTERNATIVE_ID))
        if rdf.is_deprecated(iri):
            yield from ((rdf.id(iri), rdf.id(other)) for other in rdf.statements.texts(iri, *REPLACED_BY))
