"""How an ontology's file writes its edges. An export needs that to say which of them a tool can edit, and by what name.

The same edge may be a line of its own, a part of a logical definition, or written with a term's former id.
"""

import collections
import itertools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pykeen_ate.datasets.readers.ontology import IS_A, shorten
from pykeen_ate.datasets.readers.rdf_terms import OBO, Statements
from pykeen_ate.datasets.readers.stated import COLUMNS, StatedGraph
from pykeen_ate.graph.schema import OBO_SYNTAX, RDF_SYNTAX, Schema

__all__ = ["obo_serialization", "rdf_serialization"]

_Edge = tuple[str, str, str]
_EDGE_TAGS, _OTHER_AXIOM_TAGS = (
    (IS_A, "relationship", "intersection_of"),
    ("union_of", "disjoint_from", "domain", "range"),
)
_CLAUSE = re.compile(rf"^[ \t]*(id|idspace|{'|'.join(_EDGE_TAGS + _OTHER_AXIOM_TAGS)})[ \t]*:[ \t]*(.*)", re.M | re.I)
_END_OF_IDS = re.compile(r"(?<!\\)[{!]")
_GCI_FILLER = re.compile(r'gci_filler="?([^",}\s]+)')


class _Statement(NamedTuple):
    """One place where a file states an edge."""

    #: With the ids as they are written there.
    edge: _Edge
    #: Whether it says this and nothing else, so that it can be deleted alone.
    is_plain: bool


def obo_serialization(text: str, graph: StatedGraph, is_weakened: Callable[[str], object]) -> Schema:
    """Describe an OBO file, of which the graph has been read.

    :param is_weakened: says whether a clause's qualifiers make it say less than an edge does
    """
    prefixes: dict[str, str] = {}
    stanzas: set[str] = set()
    statements: list[_Statement] = []
    in_axioms: list[str] = []
    head = ""
    for tag, value in ((match[1].lower(), match[2].strip()) for match in _CLAUSE.finditer(text)):
        ids = _END_OF_IDS.split(value)[0].split()
        if not ids:
            continue
        if tag == "idspace":
            prefixes[ids[0]] = " ".join(ids[1:2])
        elif tag == "id":
            head = shorten(ids[0])
            stanzas.add(ids[0])
        elif tag in _EDGE_TAGS:
            relation, tail = ids[:2] if len(ids) > 1 and tag != IS_A else (IS_A, ids[0])
            # Tools that edit the file line by line cut a line at single spaces.
            is_plain = tag != "intersection_of" and value.split(" ")[: len(ids)] == ids and not is_weakened(value)
            statements.append(_Statement((head, shorten(relation), shorten(tail)), is_plain and shorten(tail) == tail))
            in_axioms += _GCI_FILLER.findall(value)
        else:
            in_axioms += [head, ids[0]]

    edges = set(graph.splits["training"][COLUMNS].itertuples(index=False, name=None))
    terms, present = graph.entities.positions, graph.schema.entity_ids
    for statement in statements:
        edge = _present(statement.edge, graph.schema)
        is_metadata = edge not in edges and edge[0] in terms and edge[2] in terms
        in_axioms += edge[::2] if is_metadata or not statement.is_plain else ()
    return _describe_edges(statements, graph.schema) | Schema(
        syntax=OBO_SYNTAX,
        prefixes={prefix: iri for prefix, iri in prefixes.items() if iri},
        imported=tuple(id_ for id_ in terms if id_ not in stanzas),
        terms_in_axioms=tuple(sorted({present.get(id_, id_) for id_ in map(shorten, in_axioms)} & terms.keys())),
    )


def rdf_serialization(
    said: Statements, edges: Iterable[_Edge], read_id: Callable[[str], str], graph: StatedGraph
) -> Schema:
    """Describe an RDF file, of which the graph has been read.

    :param edges: the IRIs of each edge, as often as the file states it
    :param read_id: gives the id that the reader makes of an IRI, before ``obo/go#part_of`` and its like are shortened
    """
    counts, schema = collections.Counter(edges), graph.schema
    in_use = {*graph.entities.positions, *graph.splits["training"]["relation"].unique()}
    ids = {iri: read_id(iri) for iri in dict.fromkeys(itertools.chain(*counts))}
    ids = {iri: id_ if id_ in in_use else shorten(id_) for iri, id_ in ids.items()}
    # Only a subclass axiom can be deleted from an RDF file. It is plain if nothing else gives the same edge.
    statements = (
        _Statement((ids[head], IS_A, ids[tail]), is_plain=said.nodes(head, relation).count(tail) == count)
        for (head, relation, tail), count in counts.items()
        if ids[relation] == IS_A
    )
    iris = {id_: iri for iri, id_ in ids.items() if iri not in (id_, OBO + id_.replace(":", "_"))}
    return _describe_edges(statements, schema) | Schema(syntax=RDF_SYNTAX, iris=iris)


def _describe_edges(statements: Iterable[_Statement], schema: Schema) -> Schema:
    """List the edges that cannot be deleted alone, and all spellings of those that are written with a former id."""
    in_axioms: set[_Edge] = set()
    spellings: dict[_Edge, set[_Edge]] = collections.defaultdict(set)
    for written, is_plain in statements:
        edge = _present(written, schema)
        if is_plain and written[1] == edge[1]:
            spellings[edge].add(written)
        else:
            in_axioms.add(edge)
    spelt = (written for edge, own in spellings.items() if own != {edge} for written in own)
    return Schema(edges_in_axioms=tuple(sorted(in_axioms)), spelt_edges=tuple(sorted(spelt)))


def _present(edge: _Edge, schema: Schema) -> _Edge:
    head, relation, tail = edge
    return head, schema.relation_ids.get(relation, relation), schema.entity_ids.get(tail, tail)
