"""New terms and edges as a template for ``robot template``.

- The hierarchy becomes ``SC %``, and another relation ``SC 'part of' some %``. Individuals get ``TI`` and ``I``
  columns. A SKOS concept gets SKOS's labels and ``AI`` columns.
- Each equivalence has a row of its own, since ROBOT intersects those in one row.
- Values are separated by ``|``, or by another character if a value has one.
- Every id must be an IRI or have a prefix. One whose prefix is from the ontology's ``idspace`` is written in full.
- A new term is left out if one of its texts starts with ``=``, ``+``, ``-`` or ``@``, because a spreadsheet would run
  that as a formula.
"""

import csv
import io
import itertools
import re
from functools import cached_property
from typing import NamedTuple

from pykeen_ate.curation.common.identifiers import iri_of, is_prefixed, is_url, split_curie
from pykeen_ate.curation.common.proposals import ADD, Edge
from pykeen_ate.curation.common.tables import as_text, printable
from pykeen_ate.curation.decisions.draft import CREATE, Change
from pykeen_ate.curation.exports.patch import InexpressibleError, Patch
from pykeen_ate.datasets.readers.ontology import EQUIVALENT_TO
from pykeen_ate.datasets.readers.rdf_terms import SKOS
from pykeen_ate.graph.schema import RDF_SYNTAX
from pykeen_ate.text.table import TextRecord

__all__ = ["write_robot"]

_CLASS, _INDIVIDUAL, _CONCEPT = "owl:Class", "owl:NamedIndividual", "skos:Concept"
_ID, _TYPE, _EQUIVALENT = "ID", "TYPE", "EC %"
#: A column without a template string is for people only.
_NAME = ""
#: The template strings for a term's label, definition and synonyms.
_OBO_TEXTS = ("LABEL", "A IAO:0000115", "A oboInOwl:hasExactSynonym")
_SKOS_TEXTS = ("A skos:prefLabel", "A skos:definition", "A skos:altLabel")
_TEXT_HEADINGS = ("Label", "Definition", "Synonyms")
_ONE_VALUE = {_ID, _TYPE, _NAME, _EQUIVALENT, *_OBO_TEXTS[:2], *_SKOS_TEXTS[:2]}
#: These would end a quoted label, or be taken for the cell's place, in a template string.
_BREAKS_A_TEMPLATE = re.compile(r"['\"%\\]|SPLIT=")


class _Cell(NamedTuple):
    """One statement about a term."""

    term: str
    #: The row's type. ROBOT ignores a class's columns in an individual's row, and the other way round.
    type: str
    template: str
    heading: str
    value: str


def write_robot(patch: Patch) -> str:
    """Give a row for each term that is new or gains an edge, and a column for each relation."""
    axioms = _Axioms(patch)
    outcome = patch.restrict(axioms.check)
    cells = [cell for term in outcome.new_terms for cell in axioms.of_term(term)]
    cells += map(axioms.of_edge, outcome.added)

    headings = {_ID: "ID", _NAME: "Name", _TYPE: "Type"}
    headings |= zip(_OBO_TEXTS, _TEXT_HEADINGS, strict=True)
    rows: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for cell in cells:
        headings.setdefault(cell.template, cell.heading)
        # ROBOT would take several equivalent classes in one row for their intersection.
        key = cell.term, cell.type, cell.value if cell.template == _EQUIVALENT else ""
        name = str(as_text(outcome.record(cell.term).label))
        row = rows.setdefault(key, {_ID: [axioms.id(cell.term)], _NAME: [name], _TYPE: [cell.type]})
        row.setdefault(cell.template, []).append(cell.value)

    used = set("".join(cell.value for cell in cells if cell.template not in _ONE_VALUE))
    separator = next(x for x in itertools.chain("|¦", map(chr, itertools.count(ord("│")))) if x not in used)
    templates = [x if x in _ONE_VALUE else f"{x} SPLIT={separator}" for x in headings]
    body = ([separator.join(row.get(template, [])) for template in headings] for row in rows.values())
    # ROBOT reads tables with opencsv, for which a backslash escapes the next character.
    escaped = ([printable(x).replace("\\", "\\\\") for x in row] for row in (headings.values(), templates, *body))
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(escaped)
    return text.getvalue()


class _Axioms:
    """Says which template string makes each term and edge what its neighbours in the ontology are."""

    def __init__(self, patch: Patch) -> None:
        self._patch, self._schema, self._graph = patch, patch.schema, patch.outcome.after
        self._outcome = patch.outcome

    def check(self, change: Change) -> None:
        """Raise :class:`InexpressibleError` unless all of a change can be written."""
        if change.action == CREATE:
            self.of_term(self._outcome.record(change.edge.head))
        elif change.action == ADD:
            self.of_edge(change.edge)
        else:
            raise InexpressibleError("a ROBOT template can only add.")

    def id(self, id_: str) -> str:
        """Give a term's id, in full where ROBOT cannot know the prefix."""
        id_ = self._patch.id(id_)
        if not is_prefixed(id_):
            raise InexpressibleError(f"ROBOT needs an IRI or an id with a prefix, and {id_!r} is neither.")
        curie = split_curie(id_)
        is_own = id_ in self._schema.iris or (curie is not None and curie[0] in self._schema.prefixes)
        return (is_own and iri_of(id_, self._schema)) or id_

    def of_term(self, term: TextRecord) -> list[_Cell]:
        self.id(term.id)
        columns = zip(_SKOS_TEXTS if term.id in self._concepts else _OBO_TEXTS, _TEXT_HEADINGS, strict=True)
        label, definition, synonyms = columns
        texts = [(label, term.label), (definition, term.description), *((synonyms, x) for x in term.names[1:])]
        for _, text in texts:
            # The usual apostrophe in front would end up in the ontology.
            if as_text(text) != printable(text):
                raise InexpressibleError(f"a spreadsheet would run its text “{text}” as a formula.")
        return [_Cell(term.id, self._type(term.id), *column, text) for column, text in texts]

    def of_edge(self, edge: Edge) -> _Cell:
        head, tail = self._patch.subclass(edge) or (edge.head, edge.tail)
        self.id(head)
        type_, template = self._template(edge)
        value = self.id(tail)
        if is_url(value) and template.endswith(" %") and not template.startswith("SI"):  # in a class expression
            value = f"<{value}>"
        heading = str(as_text(self._relation(edge).label))
        return _Cell(head, type_, template, heading, value)

    def _template(self, edge: Edge) -> tuple[str, str]:
        """Give the row's type and the template string."""
        head, relation, tail = edge
        type_, is_individual = self._type(head), self._type(head) != _CLASS
        if self._patch.subclass(edge):
            return _CLASS, "SC %"
        if relation in self._schema.instance_of:
            return type_ if is_individual else _INDIVIDUAL, "TI %"
        if relation == EQUIVALENT_TO:
            return type_, "SI %" if is_individual else _EQUIVALENT
        if name := _skos_name(relation):
            return type_, f"AI skos:{name}"
        name = self._relation(edge).name
        is_plain = self._schema.syntax == RDF_SYNTAX and relation not in self._schema.existential
        if is_plain and not (name and is_individual and self._type(tail) != _CLASS):
            return type_, f"AI {iri_of(relation, self._schema) or relation}"
        # Within a class expression, ROBOT finds a property by its label only.
        name = name or ("" if self._schema.syntax else relation)
        if not name or _BREAKS_A_TEMPLATE.search(name):
            raise InexpressibleError("ROBOT finds a relation by its label, and this one has none that it can quote.")
        if self._type(tail) == _CLASS:
            return type_, f"{'TI' if is_individual else 'SC'} '{name}' some %"
        return type_, f"I {name}" if is_individual else f"SC '{name}' value %"

    def _relation(self, edge: Edge) -> TextRecord:
        return self._graph.relations[self._graph.relations.positions[edge.relation]]

    def _type(self, id_: str) -> str:
        if id_ in self._classes:
            return _CLASS
        if id_ in self._concepts:
            return _CONCEPT if id_ in self._outcome.new_terms.positions else _INDIVIDUAL
        is_plain_rdf = self._schema.syntax == RDF_SYNTAX and not self._schema.existential
        return _INDIVIDUAL if is_plain_rdf or id_ in self._individuals else _CLASS

    @cached_property
    def _edges(self) -> list[Edge]:
        return self._graph.edges(self._graph.logic.graph.triples)

    @cached_property
    def _classes(self) -> set[str]:
        """The terms that are classes for certain."""
        memberships = (edge.tail for edge in self._edges if edge.relation in self._schema.instance_of)
        return {*memberships, *itertools.chain(*filter(None, map(self._patch.subclass, self._edges)))}

    @cached_property
    def _concepts(self) -> set[str]:
        """The terms in a SKOS hierarchy, unless they are classes too."""
        hierarchy = {id_ for id_ in (*self._schema.broader, *self._schema.narrower) if _skos_name(id_)}
        return {id_ for edge in self._edges if edge.relation in hierarchy for id_ in edge[::2]} - self._classes

    @cached_property
    def _individuals(self) -> set[str]:
        members = (edge.head for edge in self._edges if edge.relation in self._schema.instance_of)
        return {*members, *self._schema.individuals}


def _skos_name(relation: str) -> str | None:
    match = re.fullmatch(rf"(?:{re.escape(SKOS)}|skos:)([A-Za-z]+)", relation)
    return match[1] if match else None
