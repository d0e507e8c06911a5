"""OBO Graph JSON to the statements of the OWL file that it was made from."""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pykeen_ate.datasets.readers.rdf_terms import (
    DEFINITION,
    OBO_IN_OWL,
    OWL,
    RDFS,
    SKOS,
    TYPE,
    VOCABULARY,
    Literal,
    Statements,
    Value,
)
from pykeen_ate.errors import InputError

__all__ = ["parse_obo_graph"]

_PREDICATES = {
    "is_a": RDFS + "subClassOf",
    "subClassOf": RDFS + "subClassOf",
    "type": TYPE,
    "subPropertyOf": RDFS + "subPropertyOf",
    "inverseOf": OWL + "inverseOf",
}
_TYPES = {"CLASS": OWL + "Class", "INDIVIDUAL": OWL + "NamedIndividual", "PROPERTY": OWL + "ObjectProperty"}
_ANNOTATION = OWL + "AnnotationProperty"

_Statement = tuple[str, str, Value]


def parse_obo_graph(path: Path, text: str) -> Statements:
    """Read all graphs of a file."""
    statements = Statements()
    try:
        for graph in json.loads(text)["graphs"]:
            for subject, predicate, value in _graph(graph):
                if not all(
                    isinstance(x, str)
                    for x in (subject, predicate, *(value if isinstance(value, Literal) else [value]))
                ):
                    raise TypeError(f"{subject!r:.60} has a value that is no string")
                statements.add(subject, predicate, value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).") from error
    except KeyError as error:
        raise InputError(f"{path} is not valid OBO Graph JSON: an object lacks {error}.") from error
    except (AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not valid OBO Graph JSON: {error}.") from error
    return statements


def _graph(graph: Mapping[str, Any]) -> Iterator[_Statement]:
    if ontology := graph.get("id"):
        yield ontology, TYPE, OWL + "Ontology"
        yield from _meta(ontology, graph.get("meta") or {})
    types = {}
    for node in graph.get("nodes") or ():
        types[node["id"]] = _type(node)
        yield from _node(node)
    for edge in graph.get("edges") or ():
        qualifiers = (edge.get("meta") or {}).get("basicPropertyValues") or ()
        if not any(qualifier["pred"].endswith("gci_filler") for qualifier in qualifiers):
            yield from _edge(edge["sub"], edge["pred"], edge["obj"], types)
    for axiom in graph.get("logicalDefinitionAxioms") or ():
        yield from ((axiom["definedClassId"], RDFS + "subClassOf", genus) for genus in axiom.get("genusIds") or ())
        for restriction in filter(None, axiom.get("restrictions") or ()):
            if restriction.get("propertyId") and restriction.get("fillerId"):
                yield from _edge(axiom["definedClassId"], restriction["propertyId"], restriction["fillerId"], types)
    for axiom in graph.get("domainRangeAxioms") or ():
        for end in ("domain", "range"):
            yield from ((axiom["predicateId"], RDFS + end, class_) for class_ in axiom.get(f"{end}ClassIds") or ())
    for group in graph.get("equivalentNodesSets") or ():
        yield from ((a, OWL + "equivalentClass", b) for a, b in itertools.pairwise(group["nodeIds"]))


def _edge(head: str, predicate: str, tail: str, types: Mapping[str, str]) -> Iterator[_Statement]:
    """Restate an edge. From a class, an object property stands for an existential restriction."""
    is_built_in = predicate in _PREDICATES or predicate.startswith((*VOCABULARY, SKOS))
    if is_built_in or types.get(predicate) == _ANNOTATION or types.get(head, _TYPES["CLASS"]) != _TYPES["CLASS"]:
        yield head, _PREDICATES.get(predicate, predicate), tail
        return
    restriction = f"_:{head} {predicate} {tail}"
    yield head, RDFS + "subClassOf", restriction
    yield restriction, OWL + "onProperty", predicate
    yield restriction, OWL + ("hasValue" if types.get(tail) == _TYPES["INDIVIDUAL"] else "someValuesFrom"), tail


def _type(node: Mapping[str, Any]) -> str:
    # Subsets and synonym types have no type, and an IRI in their ontology's own namespace.
    is_local = "type" not in node and "#" in node["id"] and "/obo/" in node["id"]
    if is_local or node.get("propertyType") == "ANNOTATION":
        return _ANNOTATION
    return _TYPES.get(node.get("type", ""), _TYPES["CLASS"])


def _node(node: Mapping[str, Any]) -> Iterator[_Statement]:
    id_ = node["id"]
    yield id_, TYPE, _type(node)
    if node.get("lbl"):
        yield id_, RDFS + "label", Literal(node["lbl"])
    yield from _meta(id_, node.get("meta") or {})


def _meta(id_: str, meta: Mapping[str, Any]) -> Iterator[_Statement]:
    values = [(DEFINITION, (meta.get("definition") or {}).get("val")), (OWL + "versionIRI", meta.get("version"))]
    values += [(OWL + "deprecated", "true" if meta.get("deprecated") else None)]
    values += [(RDFS + "comment", comment) for comment in meta.get("comments") or ()]
    values += [
        (OBO_IN_OWL + (x.get("pred") or "hasSynonym").rpartition("#")[2], x.get("val"))
        for x in meta.get("synonyms") or ()
    ]
    values += [(x["pred"], x.get("val")) for x in meta.get("basicPropertyValues") or ()]
    yield from ((id_, predicate, Literal(text)) for predicate, text in values if text)
