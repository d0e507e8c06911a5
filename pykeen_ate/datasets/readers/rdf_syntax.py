"""An RDF file to its statements, parsed by pyoxigraph. Nothing is fetched: no import, context or XML entity."""

import collections
import re
from pathlib import Path
from typing import NamedTuple, TypeAlias
from xml.parsers import expat

from tqdm.auto import tqdm

from pykeen_ate.datasets.readers.files import decode, split_name
from pykeen_ate.errors import InputError, require_extra

__all__ = ["RDF_FORMATS", "Literal", "Statements", "parse_rdf"]

#: pyoxigraph's name for each file ending's syntax. An ``.owl`` or ``.rdf`` file may also hold Turtle.
RDF_FORMATS = {
    ".ttl": "TURTLE",
    ".turtle": "TURTLE",
    ".n3": "TURTLE",
    ".nt": "TURTLE",
    ".nq": "N_QUADS",
    ".trig": "TRIG",
    ".rdf": "RDF_XML",
    ".rdfs": "RDF_XML",
    ".owl": "RDF_XML",
    ".xml": "RDF_XML",
}
#: The most characters that one XML entity may expand to. Ontologies use them for namespaces.
MAX_XML_ENTITY = 1000

# Resolves relative IRIs, and is cut off again so that they stay as typed.
_BASE = "relative:/"
_OTHER_OWL_START = re.compile(r"\s*(Prefix|Ontology)[(:]")
_XML_START = re.compile(r"<[?!]|<[\w:]+\s")


class Literal(NamedTuple):
    """A value and its language tag, which is empty if it has none."""

    text: str
    language: str


#: Objects by subject and predicate. An IRI is a string, and so is a blank node, which starts with ``_:``.
Statements: TypeAlias = dict[str, dict[str, list[str | Literal]]]


def parse_rdf(path: Path) -> Statements:
    """Read the statements of all graphs of a file."""
    oxigraph = require_extra("pyoxigraph", extra="rdf")
    text = decode(path)
    if _OTHER_OWL_START.match(text):
        raise InputError(f"{path} is OWL in a syntax that is not RDF. Save the ontology as RDF/XML, Turtle or OBO.")
    syntax = RDF_FORMATS[split_name(path)[1]]
    if syntax == "RDF_XML" and _XML_START.match(text.lstrip()):
        _check_xml(path, text := text.lstrip())
    elif syntax == "RDF_XML":
        syntax = "TURTLE"

    def name(node: object) -> str:
        return node.value.removeprefix(_BASE) if isinstance(node, oxigraph.NamedNode) else f"_:{node}"

    statements: Statements = collections.defaultdict(dict)
    try:
        quads = oxigraph.parse(text, getattr(oxigraph.RdfFormat, syntax), base_iri=_BASE)
        for subject, predicate, value, _ in tqdm(quads, desc="Reading", unit=" statements", delay=3, leave=False):
            target = Literal(value.value, value.language or "") if isinstance(value, oxigraph.Literal) else name(value)
            statements[name(subject)].setdefault(name(predicate), []).append(target)
    except SyntaxError as error:
        where = f"{path}, line {error.lineno}" if error.lineno else path
        raise InputError(f"{where}: this is not valid RDF ({' '.join(error.msg.split()):.200}).") from error
    return dict(statements)


def _check_xml(path: Path, text: str) -> None:
    """Catch what pyoxigraph lets through: a file that is cut off, and entities that expand without bound."""
    parser = expat.ParserCreate()
    sizes = dict.fromkeys(["amp", "lt", "gt", "quot", "apos"], 1)

    def check_entity(entity: str, _: object, value: str | None, *rest: object) -> None:
        used = re.findall(r"&([^&;]+);", value or "")
        sizes[entity] = len(value or "") + sum(sizes.get(other, MAX_XML_ENTITY) for other in used)
        if value is None or sizes[entity] > MAX_XML_ENTITY:
            raise InputError(
                f"{path}, line {parser.CurrentLineNumber}: the XML entity {entity!r} is external or expands to more "
                f"than {MAX_XML_ENTITY:,} characters. Write its text in place."
            )

    def check_root(tag: str, attributes: object) -> None:
        if tag == "Ontology":
            raise InputError(f"{path} is OWL/XML, which is not RDF. Save the ontology as RDF/XML, Turtle or OBO.")
        parser.StartElementHandler = None

    parser.EntityDeclHandler = check_entity
    parser.StartElementHandler = check_root
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        raise InputError(f"{path}, line {error.lineno}: this is not well-formed XML ({problem}).") from error
