"""SKOS-XL and Wikidata, restated in the plain RDF that the reader knows.

SKOS-XL's labels become their concepts' names and aliases. A Wikidata dump gives its items with their text and their
truthy claims about other items, and a merged item's id leads to its successor.
"""

import collections
import re

from pykeen_ate.datasets.readers.rdf_terms import (
    DESCRIPTIONS,
    OWL,
    RDF,
    RDFS,
    REPLACED_BY,
    SCHEMA,
    SKOS,
    TEXT,
    TYPE,
    Literal,
    Statements,
    Value,
)

__all__ = ["restate_skos_xl", "restate_wikidata"]

_XL = "http://www.w3.org/2008/05/skos-xl#"
#: The predicates whose text may sit on a node of its own, and the plain predicate for each.
_INDIRECT = {_XL + kind: SKOS + kind for kind in ("prefLabel", "altLabel", "hiddenLabel")}
_INDIRECT |= {predicate: predicate for predicate in DESCRIPTIONS}

_ENTITY = "http://www.wikidata.org/entity/"
_CLAIM = "http://www.wikidata.org/prop/direct/"
_ITEM = re.compile(re.escape(_ENTITY) + r"[QL]\d+")
_WIKIBASE = re.compile(r"https?://(www\.wikidata\.org|wikiba\.se)/")
#: Extracts seldom have the labels of their properties.
_PROPERTY_NAMES = {"P31": "instance of", "P279": "subclass of"}


def restate_skos_xl(statements: Statements) -> None:
    """Give each concept the text of its label and note nodes, and remove those."""
    holders = {node for node, said in statements.items() if _XL + "literalForm" in said}
    for node, said in statements.items():
        for indirect in [predicate for predicate in said if predicate in _INDIRECT]:
            pointed_at = statements.nodes(node, indirect)
            texts = [
                text
                for x in pointed_at
                for p in (_XL + "literalForm", RDF + "value")
                for text in statements.literals(x, p)
            ]
            if texts or indirect.startswith(_XL):
                holders.update(pointed_at)
                said[indirect] = [*statements.literals(node, indirect)]
                said.setdefault(_INDIRECT[indirect], []).extend(texts)
    for holder in holders:
        statements.pop(holder, None)


def restate_wikidata(statements: Statements, unused: collections.Counter[str]) -> None:
    """Keep Wikidata's items, their text and their claims about other items. Any other statements stay as they are."""
    claims = {predicate for said in statements.values() for predicate in said if predicate.startswith(_CLAIM)}
    if not claims:
        return
    labels = {claim: statements.get(_ENTITY + claim.removeprefix(_CLAIM), {}) for claim in sorted(claims)}
    for node in [*statements]:
        types = statements.nodes(node, TYPE)
        if _ITEM.fullmatch(node):
            _keep_claims(statements[node], unused)
        elif _WIKIBASE.match(node) or SCHEMA[0] + "Article" in types or any(map(_WIKIBASE.match, _classes(types))):
            unused["Wikidata's pages and metadata"] += sum(map(len, statements.pop(node).values()))
        elif not statements[node].keys() - {"http://wikiba.se/ontology#wikiGroup"}:
            del statements[node]
    for claim, said in labels.items():
        statements[claim] = {predicate: values for predicate, values in said.items() if predicate in TEXT}
        statements.add(claim, TYPE, RDF + "Property")
        if name := _PROPERTY_NAMES.get(claim.removeprefix(_CLAIM)):
            statements.add(claim, RDFS + "label", Literal(name))


def _classes(types: list[str]) -> list[str]:
    # A user's own thing may have an item as its class.
    return [iri for iri in types if not _ITEM.fullmatch(iri)]


def _keep_claims(said: dict[str, list[Value]], unused: collections.Counter[str]) -> None:
    for predicate, values in [*said.items()]:
        if predicate == TYPE:
            said[TYPE] = [x for x in values if isinstance(x, str) and (_ITEM.fullmatch(x) or not _WIKIBASE.match(x))]
        elif _WIKIBASE.match(predicate):
            is_claim = predicate.startswith(_CLAIM)
            said[predicate] = [x for x in values if is_claim and isinstance(x, str) and _ITEM.fullmatch(x)]
            if dropped := len(values) - len(said[predicate]):
                unused[predicate.removeprefix(_CLAIM) if is_claim else "Wikidata's full statements"] += dropped
    # Wikidata writes a merged item as nothing but the same as its successor.
    if said.keys() == {OWL + "sameAs"}:
        said |= {REPLACED_BY[0]: said.pop(OWL + "sameAs"), OWL + "deprecated": [Literal("true")]}
