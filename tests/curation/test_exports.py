"""KGCL is held to OAK, SSSOM to its own parser, and the template to ROBOT's documentation."""

import csv
import dataclasses
import io
import re

import pytest

from pykeen_ate.curation import exports
from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import Proposal, proposal_table
from pykeen_ate.curation.decisions import apply_decisions, read_decisions
from pykeen_ate.datasets import read_triples
from pykeen_ate.datasets.readers.obo import read_obo
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord
from tests.curation.round_trip import apply_with_oak, graph_of, read_graph

TERMS = {
    "animal": [],
    "mammal": ["is_a: animal"],
    "cat": ["is_a: animal"],
    "feline": ["is_a: mammal", "relationship: has_part fur"],
    "tabby": ["is_a: feline"],
    "whale": ["is_a: mammal", "is_a: fur"],
    "fur": [],
}
ID = {name: f"ZOO:{number:07}" for number, name in enumerate(TERMS, start=1)}
OLD = {name: TextRecord(id_, name) for name, id_ in ID.items()}
IS_A, HAS_PART = TextRecord("is_a"), TextRecord("has_part", "has part")
TRICK = f"lynx' to 'x'\nobsolete {ID['cat']}"
LYNX = TextRecord("new:lynx", TRICK, "A wild cat, 5\\6 of a metre long.", ("bobcat", "lynx|cat"))
PUSS = TextRecord("new:puss", "puss")


def export(graph, table, format, **options):
    names = Names(graph.entities, "entity", graph.schema), Names(graph.relations, "relation")
    return exports.export(apply_decisions(graph, read_decisions(table, names)), format, **options)


def template(text):
    """Read a ROBOT template as opencsv does, to each row's cells by their template string."""
    headings, templates, *rows = csv.reader(io.StringIO(text), delimiter="\t", escapechar="\\")
    assert all(headings)
    return [{string: cell for string, cell in zip(templates, row, strict=True) if string and cell} for row in rows]


def accepted(action, head, relation, tail, **fields):
    fields = {"decision": "accept", "new_ids": {LYNX.id, PUSS.id}} | fields
    return Proposal.of(action, OLD.get(head, head), relation, OLD.get(tail, tail), **fields)


@pytest.fixture(scope="module")
def ontology(tmp_path_factory):
    text = "format-version: 1.4\nontology: zoo\n"
    for name, lines in TERMS.items():
        lines = [re.sub(r"\w+$", lambda match: ID[match[0]], line) for line in lines]
        text += "\n".join(["\n[Term]", f"id: {ID[name]}", f"name: {name}", *lines, ""])
    path = tmp_path_factory.mktemp("zoo") / "zoo.obo"
    path.write_text(text + "\n[Typedef]\nid: has_part\nname: has part\n")
    return path


@pytest.fixture(scope="module")
def graph(ontology):
    return read_graph(ontology)


@pytest.fixture(scope="module")
def decisions():
    rows = [
        accepted("add", "cat", IS_A, "mammal", replaces=[(OLD["cat"], IS_A, OLD["animal"])]),
        accepted("add", "mammal", HAS_PART, "fur"),
        accepted("remove", "whale", IS_A, "fur"),
        accepted("add", LYNX, IS_A, "feline"),
        accepted("merge", "feline", None, "cat"),
        accepted("merge", PUSS, None, "cat"),
        accepted("add", "whale", IS_A, "cat", decision="reject"),
        accepted("add", "fur", IS_A, "cat", decision=""),
    ]
    return proposal_table(rows)


def rows_of(notes):
    return sorted(int(match[1]) for note in notes if (match := re.search(r", row (\d+): left out", note)))


def test_oak_applies_the_kgcl(tmp_path, ontology, graph, decisions):
    result = export(graph, decisions, "kgcl", first_id="ZOO:0000007")
    apply_with_oak(ontology, result.text, tmp_path / "next.obo")
    after = read_obo(tmp_path / "next.obo", notes=[])

    names = {id_: name for name, id_ in ID.items()} | {"ZOO:0000008": "lynx"}
    assert {f"{names[h]} {r} {names[t]}" for h, r, t in after.splits["training"].to_numpy()} == {
        *("mammal is_a animal", "whale is_a mammal", "cat is_a mammal", "mammal has_part fur"),
        *("lynx is_a cat", "tabby is_a cat", "cat has_part fur"),
    }
    assert (after.schema.obsolete, after.schema.entity_ids) == ((ID["feline"],), {ID["feline"]: ID["cat"]})
    lynx, cat = after.entities.select(["ZOO:0000008", ID["cat"]])
    assert lynx.name == f"lynx’ to ’x’ obsolete {ID['cat']}"
    assert (lynx.description, set(lynx.aliases)) == (LYNX.description, {"bobcat", "lynx|cat"})
    assert set(cat.aliases) == {"feline", "puss"}
    assert [note.split(": ")[1][:7] for note in result.notes] == ["wrote ’"]


def test_the_sssom_parser_reads_the_merges(tmp_path, graph, decisions, caplog):
    from sssom.parsers import parse_sssom_table
    from sssom.validators import validate

    result = export(graph, decisions, "sssom")
    (path := tmp_path / "merges.sssom.tsv").write_text(result.text)
    mappings = parse_sssom_table(path)  # its strict mode refuses regular metadata, so its warnings are checked
    assert not [record for record in caplog.records if record.levelname in {"WARNING", "ERROR"}]
    validate(mappings, fail_on_error=True)
    assert mappings.df[["subject_id", "predicate_id", "object_id"]].to_numpy().tolist() == [
        [ID["feline"], "skos:exactMatch", ID["cat"]],
        ["new:puss", "skos:exactMatch", ID["cat"]],
    ]
    assert mappings.converter.expand(ID["cat"]) == "http://purl.obolibrary.org/obo/ZOO_0000003"
    assert rows_of(result.notes) == [1, 1, 2, 3, 4, 4]


def test_the_template_follows_robots_documentation(graph, decisions):
    result = export(graph, decisions, "robot", first_id="ZOO:0100000")
    assert template(result.text) == [
        {
            "ID": "ZOO:0100000",
            "TYPE": "owl:Class",
            "LABEL": TRICK.replace("\n", " "),
            "A IAO:0000115": LYNX.description,
            "A oboInOwl:hasExactSynonym SPLIT=¦": "bobcat¦lynx|cat",
            "SC % SPLIT=¦": ID["cat"],
        },
        {"ID": ID["cat"], "TYPE": "owl:Class", "SC % SPLIT=¦": ID["mammal"]},
        {"ID": ID["mammal"], "TYPE": "owl:Class", "SC 'has part' some % SPLIT=¦": ID["fur"]},
    ]
    assert rows_of(result.notes) == [1, 3, 5, 6]


def test_a_term_whose_text_a_spreadsheet_would_run_is_left_out_whole(graph):
    puss = dataclasses.replace(PUSS, aliases=("=1+1",))
    rows = [accepted("add", puss, IS_A, "cat"), accepted("add", "tabby", IS_A, puss)]
    result = export(graph, proposal_table(rows), "robot")
    assert (template(result.text), rows_of(result.notes)) == ([], [1, 1, 2])
    assert "would run its text “=1+1”" in result.notes[0]


def test_plain_triples_hold_only_what_is_added(tmp_path, graph, decisions):
    result = export(graph, decisions, "tsv")
    (path := tmp_path / "new.tsv").write_text(result.text)
    assert read_triples(path, notes=[]).to_numpy().tolist() == [
        [ID["cat"], "is_a", ID["mammal"]],
        [ID["mammal"], "has_part", ID["fur"]],
        ["new:lynx", "is_a", ID["cat"]],
    ]
    assert rows_of(result.notes) == [1, 3, 5, 6]
    assert "provisional id" in result.notes[-1]


def test_what_is_there_already_or_closes_a_cycle_is_reported(graph):
    rows = [accepted("add", "cat", IS_A, "animal"), accepted("add", "animal", IS_A, "tabby")]
    result = export(graph, proposal_table([*rows, accepted("remove", "cat", IS_A, "fur")]), "kgcl")
    assert (result.text, rows_of(result.notes)) == ("", [1, 2, 3])


def test_a_request_that_a_release_has_taken_in_is_not_created_again():
    lynx, puss = dataclasses.replace(LYNX, id="ZOO:0100000"), TextRecord("ZOO:0100001", "Puss", "Another.")
    graph = graph_of([OLD["cat"], lynx, puss], [IS_A], [(lynx.id, "is_a", ID["cat"])], Schema(broader=("is_a",)))
    result = export(graph, proposal_table(accepted("add", term, IS_A, "cat") for term in (LYNX, PUSS)), "kgcl")
    assert result.text == f"create node new:puss 'puss'\ncreate edge new:puss rdfs:subClassOf {ID['cat']}\n"
    assert "has the name of ZOO:0100001" in result.notes[1]


def test_a_tables_relations_keep_their_meaning():
    a, b, c, d, spaced = map(TextRecord, ["X:a", "X:b", "X:c", "X:d", "New York"])
    relations = [*map(TextRecord, ["hyponym", "skos:broader", "instance_of", "near"]), TextRecord("X:r", "100% of")]
    schema = Schema(broader=("skos:broader",), narrower=("hyponym",), instance_of=("instance_of",))
    graph = graph_of([a, b, c, d, spaced], relations, [("X:a", "near", "X:b")], schema)
    pairs = [(a, b), (b, c), (d, a), (a, spaced), (b, a)]
    table = proposal_table(accepted("add", h, r, t) for r, (h, t) in zip(relations, pairs, strict=True))
    kgcl, robot = export(graph, table, "kgcl"), export(graph, table, "robot")
    assert kgcl.text.splitlines() == [
        "create edge X:b rdfs:subClassOf X:a",
        "create edge X:b skos:broader X:c",
        "create edge X:d rdf:type X:a",
        "create edge X:b X:r X:a",
    ]
    assert robot.text.splitlines()[1].split("\t")[6:] == ["SC % SPLIT=|", "AI skos:broader SPLIT=|", "TI % SPLIT=|"]
    assert (rows_of(kgcl.notes), rows_of(robot.notes)) == ([4], [4, 5])


def exporter(tmp_path, name, text):
    """Give a function that exports rows such as ``add cat is_a mammal`` as changes to an ontology."""
    (path := tmp_path / name).write_text(text)
    graph = read_graph(path)
    entities = Names(graph.entities, "entity")

    def row(words):
        action, head, relation, tail = words.split()
        head, tail = (PUSS if x == "puss" else graph.entities[entities.find(x)] for x in (head, tail))
        return accepted(action, head, None if action == "merge" else TextRecord(relation), tail)

    return lambda format, *rows, **options: export(graph, proposal_table(map(row, rows)), format, **options)


OBO = """idspace: ZOO https://example.org/zoo/
ontology: zoo
[Term]\nid: ZOO:1\nname: animal\nalt_id: ZOO:11
[Term]\nid: ZOO:2\nname: cat\nis_a: ZOO:11\nis_a: EXT:1\nequivalent_to: ZOO:5
[Term]\nid: ZOO:3\nname: kitten\nis_a: ZOO:1\nintersection_of: ZOO:2\nintersection_of: part_of ZOO:4
[Term]\nid: ZOO:4\nname: litter\nis_a: ZOO:1
[Term]\nid: ZOO:5\nname: moggy\nis_a: ZOO:1
[Term]\nid: ZOO:6\nname: brood\nis_a: ZOO:1
"""
TURTLE = """@prefix : <http://purl.obolibrary.org/obo/> . @prefix x: <https://example.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix oio: <http://www.geneontology.org/formats/oboInOwl#> .
:BFO_0000050 a owl:ObjectProperty ; rdfs:label "in" ; oio:shorthand "part_of" .
x:knows a owl:ObjectProperty ; rdfs:label "knows" .
:ZOO_1 a owl:Class ; rdfs:label "animal" .
:ZOO_2 rdfs:label "cat" ; rdfs:subClassOf :ZOO_1 .
:ZOO_2 rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :BFO_0000050 ; owl:someValuesFrom :ZOO_3 ] .
:ZOO_3 rdfs:label "home" ; a owl:Class, :ZOO_1 ; rdfs:subClassOf :ZOO_1 .
x:dog rdfs:label "dog" ; rdfs:subClassOf :ZOO_1 .
x:tom rdfs:label "Tom" ; a :ZOO_2 ; x:knows x:rex .
x:rex rdfs:label "Rex" ; a owl:NamedIndividual .
"""
SKOS = """@prefix x: <https://example.org/> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
x:animal skos:prefLabel "animal" . x:cat skos:prefLabel "cat" ; skos:broader x:animal .
x:dog skos:prefLabel "dog" ; skos:broader x:animal .
"""


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("zoo.obo", "merge litter - brood", "used in a logical definition"),
        ("zoo.obo", "remove kitten is_a cat", "part of a logical definition"),
        ("zoo.obo", "add EXT:1 is_a animal", "has no stanza for EXT:1"),
        ("zoo.obo", "remove cat is_a animal", ["delete edge ZOO:2 rdfs:subClassOf ZOO:11"]),
        ("zoo.ttl", "add home part_of animal", ["create edge obo:ZOO_3 obo:BFO_0000050 obo:ZOO_1"]),
        ("zoo.ttl", "add dog is_a cat", "not https://example.org/dog"),
        ("zoo.ttl", "add home instance_of cat", "only add an edge that is a restriction"),
        ("zoo.ttl", "remove cat part_of home", "only delete an edge of the class hierarchy"),
        ("zoo.ttl", "merge home - cat", "damages all other terms"),
        ("zoo.ttl", "add puss is_a cat", "cannot create a term"),
    ],
)
def test_kgcl_holds_what_oak_can_apply_and_names_the_rest(tmp_path, name, row, expected):
    result = exporter(tmp_path, name, OBO if name == "zoo.obo" else TURTLE)("kgcl", row)
    if isinstance(expected, list):
        assert result.text.splitlines() == expected
        assert ["drops the language tag" in note for note in result.notes] == [True] * (name == "zoo.ttl")
    else:
        assert result.text == ""
        assert expected in result.notes[0]


def test_a_row_about_an_obsolete_term_is_named(tmp_path):
    (path := tmp_path / "zoo.obo").write_text(OBO + "[Term]\nid: ZOO:7\nis_obsolete: true\n")
    table = proposal_table([Proposal("add", "ZOO:7", "is_a", "ZOO:1", decision="accept")])
    for format in exports.FORMATS:
        assert "row 1: left out the decision to add ZOO:7" in export(read_graph(path), table, format).notes[0]


def test_equivalent_terms_can_be_merged(tmp_path):
    write = exporter(tmp_path, "zoo.obo", OBO)
    result = write("kgcl", "remove cat equivalent_to moggy", "merge moggy - cat")
    assert (result.text.splitlines()[-1], rows_of(result.notes)) == ("obsolete ZOO:5 with replacement ZOO:2", [1])
    assert write("kgcl", "remove cat equivalent_to moggy", "merge cat - moggy").text == ""


def test_two_equivalences_are_not_intersected_and_the_idspace_counts(tmp_path):
    write = exporter(tmp_path, "zoo.obo", OBO)
    rows = template(write("robot", "add brood equivalent_to litter", "add brood equivalent_to moggy").text)
    zoo = "https://example.org/zoo/"
    assert [(row["ID"], row["EC %"]) for row in rows] == [(f"{zoo}6", f"<{zoo}4>"), (f"{zoo}6", f"<{zoo}5>")]
    assert f'"ZOO": "{zoo}"' in write("sssom", "merge brood - litter").text
    with pytest.raises(InputError, match="must have a prefix"):
        write("robot", "add puss is_a cat", first_id="100")


def test_individuals_stay_individuals_and_classes_classes(tmp_path):
    rows = ["add Rex knows Tom", "add Rex instance_of dog", "add home is_a dog", "add Tom part_of home"]
    rex, home, tom = template(exporter(tmp_path, "zoo.ttl", TURTLE)("robot", *rows).text)
    assert rex == {
        "ID": "https://example.org/rex",
        "TYPE": "owl:NamedIndividual",
        "I knows SPLIT=|": "https://example.org/tom",
        "TI % SPLIT=|": "<https://example.org/dog>",
    }
    assert home == {"ID": "ZOO:3", "TYPE": "owl:Class", "SC % SPLIT=|": "<https://example.org/dog>"}
    assert (tom["TYPE"], tom["TI 'in' some % SPLIT=|"]) == ("owl:NamedIndividual", "ZOO:3")


def test_a_concept_is_no_class(tmp_path):
    broader = "http://www.w3.org/2004/02/skos/core#broader"
    write = exporter(tmp_path, "zoo.ttl", SKOS)
    result = write("robot", f"add puss {broader} cat", f"add dog {broader} cat", first_id="https://example.org/c1")
    parent = {"AI skos:broader SPLIT=|": "https://example.org/cat"}
    assert template(result.text) == [
        {"ID": "https://example.org/c1", "TYPE": "skos:Concept", "A skos:prefLabel": "puss", **parent},
        {"ID": "https://example.org/dog", "TYPE": "owl:NamedIndividual", **parent},
    ]


def test_what_depends_on_a_change_that_is_left_out_is_left_out_too(tmp_path):
    write = exporter(tmp_path, "zoo.obo", OBO)
    turned = ["remove kitten is_a cat", "add cat is_a kitten"]
    assert [rows_of(write(format, *turned).notes) for format in ("kgcl", "robot")] == [[1, 2], [1, 2]]


@pytest.mark.parametrize("format", exports.FORMATS)
def test_an_export_of_nothing_says_so(graph, format):
    assert "nothing to export" in export(graph, proposal_table([]), format).notes[0]


def test_bad_options_are_refused(graph, decisions):
    with pytest.raises(InputError, match="no format 'owl'"):
        export(graph, decisions, "owl")
    with pytest.raises(InputError, match="must end in a number"):
        export(graph, decisions, "kgcl", first_id="ZOO:")
