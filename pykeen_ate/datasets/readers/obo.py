"""OBO ontologies, parsed by fastobo and read as the OBO 1.4 specification translates them to OWL."""

import collections
import dataclasses
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pykeen_ate.datasets.readers.ontology import (
    EQUIVALENT_TO,
    INSTANCE_OF,
    IS_A,
    build_graph,
    list_counts,
    make_record,
    to_curie,
)
from pykeen_ate.datasets.readers.records import replacements
from pykeen_ate.datasets.readers.serialization import obo_serialization
from pykeen_ate.datasets.readers.stated import StatedGraph
from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.graph.schema import Schema
from pykeen_ate.progress import progress
from pykeen_ate.tables.files import decode
from pykeen_ate.text.table import TextRecord

__all__ = ["read_obo"]

_COMMON_TAGS = {"id", "name", "def", "comment", "synonym", "is_obsolete", "alt_id", "replaced_by"}
#: Releases put free text here too, which is no reason to refuse them.
_OTHER_ID_TAGS = {"alt_id", "replaced_by", "xref", "domain", "range"}
_AXIOM_TAGS = {IS_A, "relationship", "intersection_of", EQUIVALENT_TO, INSTANCE_OF, "disjoint_from"}
_FLAG_TAGS = {"is_symmetric", "is_asymmetric", "is_transitive", "is_cyclic", "is_class_level", "is_metadata_tag"}
_TAGS = {
    "[Term]": _COMMON_TAGS | _AXIOM_TAGS,
    "[Typedef]": _COMMON_TAGS | _FLAG_TAGS | {"xref", "inverse_of", "domain", "range"},
}
# fastobo crashes on an instance that has a relationship, so instances are read as terms.
_STANZAS = {"[term]": "[Term]", "[instance]": "[Term]", "[typedef]": "[Typedef]"}
# A line has a tag, its value, and perhaps {qualifiers} and a ! comment.
_CLAUSE = re.compile(r"([\w-]+)\s*:\s*(.*)")
_QUALIFIERS = re.compile(r'[^{!]*\{((?:[^"}]|"(?:[^"\\]|\\.)*+")*+)')
_QUALIFIER = re.compile(r'([^\s=,]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s,]*))')
# A quoted text ends at the quote that a scope, a synonym type, the references or the end of the line follows.
_QUOTED = re.compile(
    r'"((?:\\.|[^\\])*?)"\s*(?:((?i:EXACT|BROAD|NARROW|RELATED))\b|(?:[A-Z][\w:-]*\s*)?\[|[{!]|$)',
)
_AFTER_TEXT = re.compile(r'\s(\{[^\s={}]+="[^{]*\}\s*(!.*)?|!.*)$')
_TO_ESCAPE = re.compile(r'(\\.)|[\\{!"]')
_PLAIN_ID = re.compile(r"[\w.:/#-]+(?!\S)")
#: Before OBO 1.2, each scope had its own tag.
_OLD_SYNONYM = re.compile(r"(exact|broad|narrow|related)_synonym")
_END_OF_IDS = re.compile(r"(?<!\\)[{!]")

#: Each id's clauses, by tag.
_Stanzas = dict[str, dict[str, list[Any]]]


def read_obo(path: Path, *, notes: list[str]) -> StatedGraph:
    """Read terms with their names, definitions and synonyms, and ``is_a`` and other relationships as edges."""
    unused: collections.Counter[str] = collections.Counter()
    header: dict[str, str] = {}
    text = decode(path)
    terms, typedefs = _parse(path, "\n".join([*_wanted_lines(path, text, header, unused), ""]))
    schema = _schema(header, terms, typedefs)
    metadata = set(_flagged(typedefs, "is_metadata_tag"))
    edges = []
    for id_, clauses in terms.items():
        for relation, tail in _edges(clauses):
            if schema.relation_ids.get(relation, relation) in metadata:
                unused[f"the metadata relation {relation}"] += 1
            elif tail != "owl:Thing":
                edges.append((id_, relation, tail))
    if unused:
        notes.append(f"{path}: did not use {list_counts(unused)}")
    # The specification reads every relationship of a term as an existential restriction.
    schema = dataclasses.replace(
        schema,
        existential=tuple({relation for _, relation, _ in edges} - {IS_A, INSTANCE_OF, EQUIVALENT_TO}),
        individuals=tuple(head for head, relation, _ in edges if relation == INSTANCE_OF),
    )
    entities, relations = ([_record(*stanza) for stanza in stanzas.items()] for stanzas in (terms, typedefs))
    graph = build_graph(str(path), edges, entities, relations, schema, notes)
    return dataclasses.replace(graph, schema=graph.schema | obo_serialization(text, graph, _weakening_qualifier))


def _wanted_lines(path: Path, text: str, header: dict[str, str], unused: collections.Counter[str]) -> Iterator[str]:
    """Blank the lines that we do not use, so that a flaw in a date or a cross-reference does not stop the parser."""
    stanza = None
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        clause = _CLAUSE.fullmatch(line)
        tag, value = (clause[1].lower(), clause[2]) if clause else ("", "")
        if (old := _OLD_SYNONYM.fullmatch(tag)) and (quoted := _QUOTED.match(value)):
            tag, value = "synonym", f'"{quoted[1]}" {old[1]}'
        if line.startswith("[") and (opening := line.partition("!")[0].strip().lower()) in _STANZAS:
            yield (stanza := _STANZAS[opening])
        elif stanza is None:
            if tag == "id":
                raise InputError(f"{path}, line {number}: an id must follow a line [Term] or [Typedef].")
            if tag == "import":
                unused[tag] += 1
            header.setdefault(tag, value.partition(" !")[0].strip())
            yield ""
        elif not clause:
            yield "" if line.startswith(("!", "#")) else line
        elif tag not in _TAGS[stanza] or not value or (tag in _OTHER_ID_TAGS and not _PLAIN_ID.match(value)):
            unused[tag if stanza == "[Term]" else f"a typedef's {tag}"] += 1
            yield ""
        elif tag in _AXIOM_TAGS and (qualifier := _weakening_qualifier(value)):
            unused[f"{tag} with {qualifier}"] += 1
            yield ""
        else:
            yield _simplify(tag, value)


def _weakening_qualifier(value: str) -> str | None:
    """Name the qualifier, if any, under which a clause does not say that every such thing has such a link.

    See sections 5.2 and 5.3 of the specification. fastobo does not hand on qualifiers.
    """
    if not (qualifiers := _QUALIFIERS.match(value)):
        return None
    given = {key: quoted or bare for key, quoted, bare in _QUALIFIER.findall(qualifiers[1])}
    if "gci_relation" in given or "gci_filler" in given:
        return "gci_relation"
    for key in ("cardinality", "minCardinality"):
        if key in given:
            return None if given[key].strip("0 ") else f"{key}=0"
    if "maxCardinality" in given:
        return "maxCardinality"
    return "all_only" if given.get("all_only") == "true" and given.get("all_some") != "true" else None


def _simplify(tag: str, value: str) -> str:
    """Write a clause without the parts that we do not use."""
    if tag in ("def", "synonym") and (quoted := _QUOTED.match(value)):
        scope = f"{(quoted[2] or 'related').upper()} " if tag == "synonym" else ""
        return f'{tag}: "{_escape(quoted[1])}" {scope}[]'
    if tag in ("name", "comment"):
        return f"{tag}: {_escape(_AFTER_TEXT.sub('', value))}"
    value = _END_OF_IDS.split(value)[0].strip()
    if tag in _OTHER_ID_TAGS:
        value = value.split()[0]
    elif tag.startswith("is_") and tag != IS_A:
        value = value.lower()
    return f"relationship: {INSTANCE_OF} {value}" if tag == INSTANCE_OF else f"{tag}: {value}"


def _escape(text: str) -> str:
    """Escape what releases often leave bare, such as the braces in the name of a chemical."""
    return _TO_ESCAPE.sub(lambda match: match[1] or f"\\{match[0]}", text)


def _parse(path: Path, text: str) -> tuple[_Stanzas, _Stanzas]:
    """Give the terms and the typedefs. The format allows several stanzas for one id."""
    fastobo = require_extra("fastobo", extra="obo")
    terms: _Stanzas = {}
    typedefs: _Stanzas = {}
    try:
        for frame in progress(fastobo.iter(io.BytesIO(text.encode()), threads=1), "Reading", unit=" terms"):
            stanzas = typedefs if isinstance(frame, fastobo.typedef.TypedefFrame) else terms
            clauses = stanzas.setdefault(_id(frame.id), collections.defaultdict(list))
            for clause in frame:
                clauses[clause.raw_tag()].append(clause)
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: this is not valid OBO ({error.msg}): {(error.text or '').strip()!r:.100}"
        ) from error
    return terms, typedefs


def _id(identifier: Any) -> str:
    if hasattr(identifier, "prefix"):
        return to_curie(f"{identifier.prefix}:{identifier.local}")
    return to_curie(getattr(identifier, "unescaped", None) or str(identifier))


def _flagged(stanzas: _Stanzas, tag: str, value: str = "true") -> list[str]:
    return [id_ for id_, clauses in stanzas.items() if any(clause.raw_value() == value for clause in clauses[tag])]


def _pairs(stanzas: _Stanzas, tag: str, attribute: str) -> list[tuple[str, str]]:
    return [(id_, _id(getattr(clause, attribute))) for id_, clauses in stanzas.items() for clause in clauses[tag]]


def _former_ids(stanzas: _Stanzas, attribute: str) -> dict[str, str]:
    obsolete = set(_flagged(stanzas, "is_obsolete"))
    replaced = [pair for pair in _pairs(stanzas, "replaced_by", attribute) if pair[0] in obsolete]
    return replacements([*replaced, *((other, id_) for id_, other in _pairs(stanzas, "alt_id", "alt_id"))])


def _full_ids(typedefs: _Stanzas) -> Iterator[tuple[str, str]]:
    """Pair ``BFO:0000050`` with ``part_of``: the xref of an id without a prefix is its full id (section 5.9.3)."""
    for id_, clauses in typedefs.items():
        if ":" not in id_ and (xrefs := [_id(clause.xref.id) for clause in clauses["xref"]]):
            yield min(xrefs, key=lambda xref: (not xref.startswith("BFO:"), not xref.startswith("RO:"))), id_


def _schema(header: Mapping[str, str], terms: _Stanzas, typedefs: _Stanzas) -> Schema:
    return Schema(
        name=header.get("ontology", ""),
        version=header.get("data-version", ""),
        transitive=tuple(_flagged(typedefs, "is_transitive")),
        inverses=(
            *_pairs(typedefs, "inverse_of", "typedef"),
            *((id_, id_) for id_ in _flagged(typedefs, "is_symmetric")),
        ),
        not_inherited=tuple(_flagged(typedefs, "is_class_level")),
        acyclic=tuple(_flagged(typedefs, "is_cyclic", "false")),
        irreflexive=tuple(_flagged(typedefs, "is_asymmetric")),
        domains=tuple(_pairs(typedefs, "domain", "domain")),
        ranges=tuple(_pairs(typedefs, "range", "range")),
        disjoint=tuple(_pairs(terms, "disjoint_from", "term")),
        entity_ids=_former_ids(terms, "term"),
        relation_ids=_former_ids(typedefs, "typedef") | replacements(_full_ids(typedefs)),
        obsolete=tuple(_flagged(terms | typedefs, "is_obsolete")),
    )


def _edges(clauses: Mapping[str, Sequence[Any]]) -> Iterator[tuple[str, str]]:
    for tag in (IS_A, EQUIVALENT_TO):
        yield from ((tag, _id(clause.term)) for clause in clauses[tag])
    for clause in [*clauses["relationship"], *clauses["intersection_of"]]:
        yield IS_A if clause.typedef is None else _id(clause.typedef), _id(clause.term)


def _record(id_: str, clauses: Mapping[str, Sequence[Any]]) -> TextRecord:
    descriptions = [clause.definition for clause in clauses["def"]] + [clause.comment for clause in clauses["comment"]]
    aliases = ((clause.synonym.desc, clause.synonym.scope.lower()) for clause in clauses["synonym"])
    return make_record(id_, (clause.name for clause in clauses["name"]), descriptions, aliases)
