"""Changes as commands of the Knowledge Graph Change Language, one a line.

The commands are written for OAK's ``runoak apply``. It edits an OBO file line by line, and an RDF file with SPARQL
updates, so the same change needs other commands for each, and each has changes that it cannot make.

A merge gives the remaining term the duplicate's names as synonyms, and all its edges. The duplicate becomes obsolete. A
request that duplicates a term only adds synonyms. KGCL cannot escape a single quote, so each is written as ``’``, with
a warning. OAK adds ``{description="None"}`` to each edge that it creates in an OBO file.

These changes are left out, because OAK 0.7 would fail on them or damage the file:

- In any file: an equivalence; an id that is a full IRI, or has a space or a quote; the removal of an edge that a
  logical definition states.
- In OBO: a change to a term that has no stanza; the merge of a term that is used in ``intersection_of``, ``union_of``,
  ``disjoint_from``, a domain or range, a qualified axiom or a metadata relation.
- In RDF: a new term; the merge of an old term; an edge that is no subclass axiom or existential restriction; the
  removal of a restriction; any term or relation outside the OBO Foundry's namespace.

A run from version 0.2.0 does not know how its file is written, and gets the commands for a plain OBO file, with a
warning. ``pykeen-ate update`` with the same file gives a run that knows.
"""

import collections
import re

from pykeen_ate.curation.common.identifiers import iri_of, is_prefixed, is_url
from pykeen_ate.curation.common.proposals import ADD, MERGE, REMOVE, Edge
from pykeen_ate.curation.common.tables import printable
from pykeen_ate.curation.decisions import Outcome
from pykeen_ate.curation.decisions.draft import CREATE, Change
from pykeen_ate.curation.exports.patch import InexpressibleError, Patch
from pykeen_ate.datasets.readers.ontology import EQUIVALENT_TO, INSTANCE_OF
from pykeen_ate.datasets.readers.rdf_terms import OBO
from pykeen_ate.graph.schema import RDF_SYNTAX
from pykeen_ate.text.table import EXACT, TextRecord

__all__ = ["write_kgcl"]

_PLAIN_ID = re.compile(r"[^\s<>'\"]+")
_SUBCLASS_OF = "rdfs:subClassOf"
_AXIOM = "a logical definition or another axiom, which KGCL cannot edit."
_OLD_RUN = (
    "this run is from an older version, and does not know how the ontology's file states its edges, so OAK may refuse "
    "some commands. Use `pykeen-ate update` with the same file, and export from the new run."
)
_LOSSY_WRITER = (
    "when OAK writes an RDF file, it drops the language tag and the datatype of every literal. If yours has any, apply "
    "these commands with another tool, or use the ROBOT template."
)


def write_kgcl(patch: Patch) -> str:
    """Create the new terms, add and delete edges, and then make each duplicate obsolete.

    There are no comments or empty lines, which the language's own parser refuses.
    """
    commands = _RdfCommands(patch) if patch.schema.syntax == RDF_SYNTAX else _OboCommands(patch)
    outcome = patch.restrict(commands.check)
    lines = [line for term in outcome.new_terms for line in commands.create(term)]
    lines += [commands.add(edge) for edge in outcome.added]
    # The only equivalence that can go is one between a duplicate and the term that remains, which needs no command.
    lines += [line for edge in outcome.removed if edge.relation != EQUIVALENT_TO for line in commands.delete(edge)]
    synonyms = _inherited_synonyms(outcome)
    lines += [commands.synonym(kept, name, scope) for (kept, name), scope in synonyms.items()]
    # Only now that a duplicate has no edges left: OAK would hang its children on its own parents.
    old_terms = outcome.before.entities.positions
    lines += [commands.obsolete(gone, kept) for gone, kept in outcome.merged.items() if gone in old_terms]

    texts = [text for term in outcome.new_terms for text in (*term.names, term.description)]
    for text in (text for text in (*texts, *(name for _, name in synonyms)) if "'" in text):
        patch.remark(f"wrote ’ for each ' in “{text}”: KGCL has no way to escape a single quote.")
    if lines and not patch.schema.syntax and EQUIVALENT_TO in patch.schema.equivalent:
        patch.remark(_OLD_RUN)
    if lines and patch.schema.syntax == RDF_SYNTAX:
        patch.remark(_LOSSY_WRITER)
    return "".join(f"{line}\n" for line in lines)


def _inherited_synonyms(outcome: Outcome) -> dict[tuple[str, str], str]:
    """Give the scope of each name that a remaining term takes over from its duplicates."""
    synonyms = {}
    known = {kept: {name.casefold() for name in outcome.record(kept).names} for kept in outcome.merged.values()}
    for gone, kept in outcome.merged.items():
        record = outcome.record(gone)
        for name, scope in (record.scoped_aliases | {record.name: EXACT}).items():
            if name and name.casefold() not in known[kept]:
                known[kept].add(name.casefold())
                synonyms[kept, name] = scope
    return synonyms


class _OboCommands:
    """The commands for an OBO file, and for a graph that came from no ontology."""

    def __init__(self, patch: Patch) -> None:
        self._patch, self._outcome, schema = patch, patch.outcome, patch.schema
        self._imported, self._terms_in_axioms = set(schema.imported), set(schema.terms_in_axioms)
        self._edges_in_axioms = set(schema.edges_in_axioms)
        self._spellings = collections.defaultdict(list)
        for head, relation, tail in schema.spelt_edges:
            self._spellings[head, relation, schema.entity_ids.get(tail, tail)].append(tail)

    def check(self, change: Change) -> None:
        """Raise :class:`InexpressibleError` unless all of a change can be written."""
        if change.action == CREATE:
            self.create(self._outcome.record(change.edge.head))
        elif change.action == ADD:
            self.add(change.edge)
        elif change.action == REMOVE:
            self.delete(change.edge)
        elif change.action == MERGE:
            self._check_merge(change.edge.head, change.edge.tail)

    def _check_merge(self, gone: str, kept: str) -> None:
        self._subject(kept)
        if gone not in self._outcome.before.entities.positions:
            return
        self.obsolete(gone, kept)
        if gone in self._terms_in_axioms:
            raise InexpressibleError(f"{gone} is used in {_AXIOM}")
        for edge in self._outcome.before.edges_of(gone):
            head, tail = (kept if id_ == gone else id_ for id_ in (edge.head, edge.tail))
            if edge.relation != EQUIVALENT_TO or head != tail:
                self.delete(edge)
                self.add(Edge(head, edge.relation, tail))

    def create(self, term: TextRecord) -> list[str]:
        id_ = self._subject(term.id)
        lines = [f"create node {id_} {_quoted(term.label, escaped='!{')}"]
        if term.description:
            definition = _quoted(term.description, escaped='"')
            lines.append(f"add definition {definition} to {id_}")
        return lines + [self.synonym(term.id, name, EXACT) for name in term.names[1:]]

    def synonym(self, id_: str, name: str, scope: str) -> str:
        # Here OAK escapes double quotes itself.
        return f"create {scope} synonym {_quoted(name, escaped='')} for {self._subject(id_)}"

    def add(self, edge: Edge) -> str:
        return f"create edge {self._edge(edge)}"

    def delete(self, edge: Edge) -> list[str]:
        if edge in self._edges_in_axioms:
            raise InexpressibleError(f"the edge is part of {_AXIOM}")
        tails = self._spellings.get(edge, [edge.tail])
        return [f"delete edge {self._edge(edge._replace(tail=tail))}" for tail in tails]

    def obsolete(self, gone: str, kept: str) -> str:
        return f"obsolete {self._subject(gone)} with replacement {self._id(kept)}"

    def _edge(self, edge: Edge) -> str:
        if subclass := self._patch.subclass(edge):
            return f"{self._subject(subclass[0])} {_SUBCLASS_OF} {self._id(subclass[1])}"
        if edge.relation == EQUIVALENT_TO:
            raise InexpressibleError("KGCL has no command for an equivalence.")
        return f"{self._subject(edge.head)} {self._relation(edge)} {self._id(edge.tail)}"

    def _relation(self, edge: Edge) -> str:
        schema = self._patch.schema
        if schema.syntax and edge.relation == INSTANCE_OF:
            raise InexpressibleError("OAK cannot change an individual's class.")
        is_type = not schema.syntax and edge.relation in schema.instance_of and not is_prefixed(edge.relation)
        return "rdf:type" if is_type else self._id(edge.relation)

    def _subject(self, id_: str) -> str:
        """Give the id of a term whose own stanza is edited."""
        if id_ in self._imported:
            raise InexpressibleError(f"the file has no stanza for {id_}. Change it in the ontology that defines it.")
        return self._id(id_)

    def _id(self, id_: str) -> str:
        id_ = self._patch.id(id_)
        if is_url(id_):
            raise InexpressibleError(f"OAK cannot apply a command with a full IRI, such as {id_}.")
        return _plain(id_)


class _RdfCommands(_OboCommands):
    """The commands for an RDF file. There OAK can only add edges and synonyms, and delete subclass axioms."""

    def __init__(self, patch: Patch) -> None:
        super().__init__(patch)
        self._individuals = set(patch.schema.individuals)

    def create(self, term: TextRecord) -> list[str]:
        raise InexpressibleError("OAK cannot create a term in an RDF file. A ROBOT template can.")

    def synonym(self, id_: str, name: str, scope: str) -> str:
        text = _quoted(name, escaped='"')
        return f"create {scope} synonym {text} for {self._id(id_)}"

    def delete(self, edge: Edge) -> list[str]:
        if not self._patch.subclass(edge):
            raise InexpressibleError("in an RDF file, OAK can only delete an edge of the class hierarchy.")
        return super().delete(edge)

    def obsolete(self, gone: str, kept: str) -> str:
        raise InexpressibleError("OAK's command to make a term obsolete damages all other terms of an RDF file.")

    def _relation(self, edge: Edge) -> str:
        if edge.relation not in self._patch.schema.existential or not self._individuals.isdisjoint(edge[::2]):
            raise InexpressibleError("in an RDF file, OAK can only add an edge that is a restriction on a class.")
        return self._id(edge.relation)

    def _id(self, id_: str) -> str:
        # OAK knows only a few prefixes here, and this one covers every OBO ontology.
        iri = iri_of(self._patch.id(id_), self._patch.schema) or id_
        if not re.fullmatch(rf"{re.escape(OBO)}\w+", iri, flags=re.ASCII):
            raise InexpressibleError(f"in an RDF file, OAK can only name the OBO Foundry's terms, and not {iri}.")
        return f"obo:{iri.removeprefix(OBO)}"


def _plain(id_: str) -> str:
    if not _PLAIN_ID.fullmatch(id_) or printable(id_) != id_:
        raise InexpressibleError(f"an id in KGCL has no spaces, quotes or angle brackets, and {id_!r} has.")
    return id_


def _quoted(text: str, *, escaped: str) -> str:
    """Quote a text. OAK copies it into the file as it is, so backslashes and some characters need the file's escapes.

    The language cannot escape a single quote, so that becomes a typographic apostrophe.
    """
    text = printable(text).replace("'", "’")
    text = "".join(f"\\{character}" if character in f"\\{escaped}" else character for character in text)
    # OAK takes a backslash at the end for the closing quote's escape.
    return f"'{text} '" if text.endswith("\\") else f"'{text}'"
