"""An ontology's ids and text stay what its file says."""

import pytest

from pykeen_ate.datasets.readers import Reader
from pykeen_ate.errors import InputError

OBO = "http://purl.obolibrary.org/obo/"
XML = """<?xml version="1.0" encoding="{}"?>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#">
<rdf:Description rdf:about="http://e.org/a"><rdfs:label>Käfer</rdfs:label>
<rdfs:subClassOf rdf:resource="http://e.org/b"/></rdf:Description></rdf:RDF>"""


@pytest.mark.parametrize("ending", [".owl", ""])
@pytest.mark.parametrize("suffix", [".obo", ".ttl"])
def test_two_ontologies_local_ids_stay_apart(write, suffix, ending):
    one, other, parent = (f"{OBO}{name}{ending}#{local}" for name, local in (("go", "X"), ("cl", "X"), ("cl", "Y")))
    statement = {
        ".obo": "[Term]\nid: {}\nis_a: {}\n",
        ".ttl": "<{}> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <{}> .\n",
    }[suffix]
    graph = Reader().read_graph(write("a" + suffix, statement.format(one, other) + statement.format(other, parent)))
    assert graph.splits["training"].to_numpy().tolist() == [[one, "is_a", other], [other, "is_a", "Y"]]


def test_a_bare_id_is_of_the_files_own_ontology(write):
    text = f"ontology: go\n[Term]\nid: X\nis_a: {OBO}cl#X\n[Term]\nid: Y\nis_a: {OBO}go#Z\n[Term]\nid: Z"
    assert set(Reader().read_graph(write("a.obo", text)).entities.positions) == {"X", f"{OBO}cl#X", "Y", "Z"}


@pytest.mark.parametrize(
    ("declared", "actual"),
    [("ISO-8859-1", "latin-1"), ("windows-1252", "cp1252"), ("UTF-16", "utf-16"), ("ISO-8859-1", "utf-8-sig")],
)
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, declared, actual):
    (path := tmp_path / "a.rdf").write_bytes(XML.format(declared).encode(actual))
    assert Reader().read_graph(path).entities[0].name == "Käfer"


@pytest.mark.parametrize("declared", ["US-ASCII", "no-such"])
def test_a_wrong_declaration_is_named(tmp_path, declared):
    (path := tmp_path / "a.rdf").write_bytes(XML.format(declared).encode())
    with pytest.raises(InputError, match=f"declares the encoding {declared}"):
        Reader().read_graph(path)
