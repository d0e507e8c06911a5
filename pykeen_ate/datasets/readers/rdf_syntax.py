"""An RDF file to its statements, parsed by pyoxigraph. Nothing is fetched: no import, context or XML entity."""

import re
from pathlib import Path
from xml.parsers import expat

from pykeen_ate.datasets.readers.obo_graph import parse_obo_graph
from pykeen_ate.datasets.readers.rdf_terms import Literal, Statements
from pykeen_ate.errors import InputError, require_extra
from pykeen_ate.progress import progress
from pykeen_ate.tables.files import decode, peek, read_bytes, split_name

__all__ = ["parse_rdf", "rdf_syntax"]

#: pyoxigraph's name for each file ending's syntax. An ``.owl`` or ``.rdf`` file may also hold Turtle.
_SYNTAXES = {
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
    ".jsonld": "JSON_LD",
    **dict.fromkeys([".ofn", ".omn", ".owx"], "NOT_RDF"),
}
#: What tells the ontologies that are named ``.json`` from tables.
_JSON_SYNTAXES = {"OBO_GRAPH": r'"graphs"\s*:\s*\[', "JSON_LD": r'"@(context|graph|id)"\s*:'}
#: The most characters that one XML entity may expand to. Ontologies use them for namespaces.
MAX_XML_ENTITY = 1000

# Resolves relative IRIs, and is cut off again so that they stay as typed.
_BASE = "relative:/"
_OTHER_OWL_START = re.compile(r"\s*(Prefix|Ontology)[(:]")
_XML_ENCODING = re.compile(r"""\A(\s*<\?xml[^>]*?)\s+encoding\s*=\s*["']([\w.-]+)["']""")
_XML_START = re.compile(r"<[?!]|<[\w:]+\s")


def rdf_syntax(path: Path) -> str | None:
    """Name the syntax of a file that holds statements, and give ``None`` for any other."""
    if (suffix := split_name(path)[1]) != ".json":
        return _SYNTAXES.get(suffix)
    start = peek(path)
    return next((syntax for syntax, sign in _JSON_SYNTAXES.items() if re.search(sign, start)), None)


def parse_rdf(path: Path) -> Statements:
    """Read the statements of all graphs of a file."""
    syntax, text = str(rdf_syntax(path)), _read_text(path)
    if syntax == "OBO_GRAPH":
        return parse_obo_graph(path, text)
    oxigraph = require_extra("pyoxigraph", extra="rdf")
    if syntax == "NOT_RDF" or _OTHER_OWL_START.match(text):
        raise InputError(f"{path} is OWL in a syntax that is not RDF. Save the ontology as RDF/XML, Turtle or OBO.")
    if syntax == "RDF_XML" and _XML_START.match(text.lstrip()):
        _check_xml(path, text := text.lstrip())
    elif syntax == "RDF_XML":
        syntax = "TURTLE"

    def name(node: object) -> str:
        return node.value.removeprefix(_BASE) if isinstance(node, oxigraph.NamedNode) else f"_:{node}"

    statements = Statements()
    try:
        quads = oxigraph.parse(text, getattr(oxigraph.RdfFormat, syntax), base_iri=_BASE)
        for subject, predicate, value, _ in progress(quads, "Reading", unit=" statements"):
            target = Literal(value.value, value.language or "") if isinstance(value, oxigraph.Literal) else name(value)
            statements.add(name(subject), name(predicate), target)
    except SyntaxError as error:
        if "LoadDocumentCallback" in error.msg:
            raise InputError(
                f"{path} refers to a JSON-LD context elsewhere, and nothing is fetched. Put the context itself into "
                "the file, or save the graph as Turtle."
            ) from error
        where = f"{path}, line {error.lineno}" if error.lineno else path
        raise InputError(f"{where}: this is not valid RDF ({' '.join(error.msg.split()):.200}).") from error
    return statements


def _read_text(path: Path) -> str:
    """Decode a file, by its XML declaration if it has one. That is then cut, since pyoxigraph accepts only UTF-8."""
    declared = _XML_ENCODING.match(peek(path))
    if declared is None or declared[2].lower().startswith("utf"):
        return _XML_ENCODING.sub(r"\1", decode(path))
    try:
        # An editor that saves the file as UTF-8 may leave the declaration as it is, but adds a byte-order mark.
        data = read_bytes(path)
        text = data.decode(declared[2]) if data.lstrip().startswith(b"<?") else decode(path)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} declares the encoding {declared[2]}, but cannot be read so: {error}.") from error
    return _XML_ENCODING.sub(r"\1", text)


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
