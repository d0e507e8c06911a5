"""An ontology gives the same edges and declarations in OBO, RDF and OBO Graph JSON, and so can tables."""

import dataclasses
import json

import pandas as pd
import pytest
from pykeen.triples import TriplesFactory

from pykeen_ate.datasets import TextDataset, get_context
from pykeen_ate.datasets.readers import Reader
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord

OBO = """
data-version: releases/2024-01-02/x.obo
ontology: x

[Term]
id: X:1
name: beetle
name: Coleoptera
def: "The first." []
def: "The second." []
synonym: "weevil" NARROW []
synonym: "bug" RELATED []
alt_id: X:11
is_a: X:9 {source="a, cardinality=0"} ! insect {all_only="true"}
is_a: X:2 {gci_relation="part_of", gci_filler="X:8"}
is_a: owl:Thing
relationship: has_part X:3 {cardinality="0"}
relationship: has_part X:4 {maxCardinality="0"}
relationship: has_part X:4 {maxCardinality="2", minCardinality="0"}
relationship: has_part X:7 {maxCardinality="6", minCardinality="2"}
relationship: part_of X:5 {all_only="true"}
relationship: BFO:0000050 X:6 {all_only="true", all_some="true"}
relationship: excluded_subClassOf X:8
disjoint_from: X:7

[Term]
id: X:2
is_a: X:12
intersection_of: X:9
intersection_of: has_part X:3 {cardinality="0"}

[Term]
id: X:12
is_obsolete: true
replaced_by: X:11
is_a: X:8

[Typedef]
id: excluded_subClassOf
is_metadata_tag: true

[Typedef]
id: part_of
xref: BFO:0000050
is_transitive: true
inverse_of: has_part

[Typedef]
id: part_of
name: part of
"""
TURTLE = """
@prefix : <http://purl.obolibrary.org/obo/> . @prefix x: <http://purl.obolibrary.org/obo/x#> .
@prefix oio: <http://www.geneontology.org/formats/oboInOwl#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
:x.owl a owl:Ontology ; owl:versionIRI <http://purl.obolibrary.org/obo/x/releases/2024-01-02/x.owl> .
x:excluded_subClassOf a owl:AnnotationProperty . skos:exactMatch a owl:AnnotationProperty .
:BFO_0000050 a owl:TransitiveProperty ; oio:shorthand "part_of" ; rdfs:label "part of" ; owl:inverseOf x:has_part .
:X_1 a owl:Class ; rdfs:label "beetle", "Coleoptera" ; :IAO_0000115 "The first.", "The second." ;
    oio:hasNarrowSynonym "weevil" ; oio:hasRelatedSynonym "bug" ; oio:hasAlternativeId "X:11" ;
    x:excluded_subClassOf :X_8 ; skos:exactMatch :Y_1 ;
    rdfs:subClassOf :X_9, owl:Thing,
        [ owl:onProperty x:has_part ; owl:qualifiedCardinality 0 ; owl:onClass :X_3 ],
        [ owl:onProperty x:has_part ; owl:maxQualifiedCardinality 2 ; owl:onClass :X_4 ],
        [ owl:onProperty x:has_part ; owl:minQualifiedCardinality 2 ; owl:onClass :X_7 ],
        [ owl:onProperty :BFO_0000050 ; owl:allValuesFrom :X_5 ],
        [ owl:onProperty :BFO_0000050 ; owl:someValuesFrom :X_6 ] .
[ owl:intersectionOf (:X_1 [ owl:onProperty :BFO_0000050 ; owl:someValuesFrom :X_8 ]) ] rdfs:subClassOf :X_2 .
[] a owl:AllDisjointClasses ; owl:members (:X_1 :X_7) .
:X_2 rdfs:subClassOf :X_12 ; owl:equivalentClass [ owl:intersectionOf (:X_9 [ owl:complementOf :X_3 ]) ] .
:X_12 owl:deprecated true ; :IAO_0100001 :X_11 ; rdfs:subClassOf :X_8 .
"""
P, OIO = "http://purl.obolibrary.org/obo/", "http://www.geneontology.org/formats/oboInOwl#"
BEETLE = {
    "definition": {"val": "The first."},
    "synonyms": [
        {"pred": f"has{scope}Synonym", "val": text}
        for scope, text in [("Exact", "Coleoptera"), ("Narrow", "weevil"), ("Related", "bug")]
    ],
    "basicPropertyValues": [{"pred": OIO + "hasAlternativeId", "val": "X:11"}],
}
OBSOLETE = {"deprecated": True, "basicPropertyValues": [{"pred": P + "IAO_0100001", "val": "X:11"}]}
SHORTHAND = {"basicPropertyValues": [{"pred": OIO + "shorthand", "val": "part_of"}]}
LINKS = "X_1 is_a X_9, X_1 x#has_part X_7, X_1 BFO_0000050 X_6, X_2 is_a X_12, BFO_0000050 inverseOf x#has_part"
GRAPH = {
    "id": P + "x.json",
    "meta": {"version": P + "x/releases/2024-01-02/x.json"},
    "nodes": [
        {"id": P + "X_1", "type": "CLASS", "lbl": "beetle", "meta": BEETLE},
        {"id": P + "X_12", "type": "CLASS", "meta": OBSOLETE},
        {"id": P + "BFO_0000050", "type": "PROPERTY", "lbl": "part of", "meta": SHORTHAND},
        {"id": P + "x#slim", "lbl": "A subset"},
    ],
    "edges": [
        {"sub": P + h, "pred": r if r in ("is_a", "inverseOf") else P + r, "obj": P + t}
        for h, r, t in map(str.split, LINKS.split(","))
    ],
    "logicalDefinitionAxioms": [{"definedClassId": P + "X_2", "genusIds": [P + "X_9"], "restrictions": [None]}],
}
EDGES = {
    ("X:1", "is_a", "X:9"),
    ("X:1", "has_part", "X:7"),
    ("X:1", "part_of", "X:6"),
    ("X:2", "is_a", "X:1"),
    ("X:2", "is_a", "X:9"),
}
SCHEMA = Schema(
    name="x",
    version="2024-01-02",
    broader=("is_a",),
    transitive=("part_of",),
    inverses=(("part_of", "has_part"), ("equivalent_to", "equivalent_to")),
    disjoint=(("X:1", "X:7"),),
    entity_ids={"X:11": "X:1", "X:12": "X:1"},
    relation_ids={"BFO:0000050": "part_of"},
    obsolete=("X:12",),
    equivalent=("equivalent_to",),
    existential=("has_part", "part_of"),
)


def edges(graph, split="training"):
    return set(graph.splits[split].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("name", "text", "schema"),
    [
        ("x.obo", OBO, SCHEMA),
        ("x.ttl", TURTLE, SCHEMA),
        ("x.json", json.dumps({"graphs": [GRAPH]}), dataclasses.replace(SCHEMA, transitive=(), disjoint=())),
    ],
    ids=["obo", "rdf", "json"],
)
def test_every_format_gives_the_same_graph(write, name, text, schema):
    graph = Reader().read_graph(write(name, text))
    assert edges(graph) == EDGES
    # Only how the file is written depends on the format.
    writing = ("syntax", "iris", "imported", "terms_in_axioms", "edges_in_axioms", "spelt_edges")
    assert dataclasses.replace(graph.schema, **{field: getattr(Schema(), field) for field in writing}) == schema
    assert list(graph.entities.positions) == ["X:1", "X:2", "X:6", "X:7", "X:9"]
    beetle = graph.entities[0]
    assert (beetle.name, beetle.description) == ("beetle", "The first.")
    assert beetle.scoped_aliases == {"Coleoptera": "exact", "weevil": "narrow", "bug": "related"}


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("N-{2-oxo}amide", "N-{2-oxo}amide"),
        ("Yahoo! search ! a comment", "Yahoo! search"),
        ('a \\{set\\} {source="b"} ! a comment', "a {set}"),
    ],
)
def test_braces_and_marks_in_obo_names(write, value, name):
    assert Reader().read_graph(write("a.obo", f"[Term]\nid: a\nname: {value}\nis_a: b")).entities[0].name == name


def test_a_relation_that_has_only_its_number_answers_to_its_name(write):
    text = "[Term]\nid: a\nrelationship: BFO:0000050 b\n[Typedef]\nid: BFO:0000050\nname: part of"
    assert Reader().read_graph(write("a.obo", text)).schema.relation_ids == {"part_of": "BFO:0000050"}


def test_former_ids_work_in_splits_and_text(write):
    write("graph/test.tsv", "X:2\tBFO:0000050\tX:12")
    write("graph/entities.csv", "id,name\nX:11,Käfer\nX:2,Zwei")
    graph = Reader().read_graph(write("graph/x.obo", OBO).parent)
    assert edges(graph, "testing") == {("X:2", "part_of", "X:1")}
    assert graph.entities.names_by_id == {"X:1": "Käfer", "X:2": "Zwei"}


def test_a_plain_factory_with_former_ids_gets_their_text(write):
    factory = TriplesFactory.from_labeled_triples(pd.DataFrame([("X:11", "BFO:0000050", "X:2")]).to_numpy(str))
    context = get_context(factory, text=write("x.obo", OBO))
    assert (context.entities[0].id, context.entities[0].name, context.relations[0].name) == (
        "X:11",
        "beetle",
        "part of",
    )


def test_tables_declare_the_same(write):
    write("graph/triples.csv", "old,broader,b\nb,BFO:1,c\nc,under,gone\nc,near,b\nb,has_part,a\na,near,c\na,near,b")
    write("graph/entities.csv", "id,name,alt_ids,replaced_by,disjoint_with\na,A,old|b,,b;c\nb,B\ngone,G,,a\nc,C")
    relations = "id,Transitive,Inverse,Symmetric,Hierarchy,Alt ids\npart_of,yes,has_part,,,BFO:1\nnear,no,,TRUE"
    dataset = TextDataset.from_path(
        write("graph/relations.csv", relations + "\nbroader,,,,no\nunder,,,,Broader").parent, seed=0
    )
    assert dataset.schema == Schema(
        broader=("under",),
        not_hierarchical=("broader",),
        transitive=("part_of",),
        inverses=(("part_of", "has_part"), ("near", "near")),
        disjoint=(("a", "b"), ("a", "c")),
        entity_ids={"old": "a", "gone": "a"},
        relation_ids={"BFO:1": "part_of"},
    )
    assert dataset.entities.names_by_id == {"a": "A", "b": "B", "c": "C"}
    assert get_context(dataset.replace(corpus=None).training).schema.broader == ("under",)


@pytest.mark.parametrize(("column", "message"), [("hierarchy", "not broader"), ("transitive", "not yes or no")])
def test_an_unknown_declaration_is_refused(write, column, message):
    with pytest.raises(InputError, match=f"line 2: {column} is 'up', {message}"):
        Reader().read_graph(write("a.csv", "a,r,b"), relations=write("r.csv", f"id,{column}\nr,up"))


def test_skos_xl(write):
    text = """
        @prefix : <http://e.org/> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
        @prefix xl: <http://www.w3.org/2008/05/skos-xl#> . @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
        :dog skos:broader :pet ; xl:prefLabel :l1, :l2 ; xl:altLabel [ xl:literalForm "hound"@en ] .
        :dog skos:definition :d .
        :l1 xl:literalForm "Hund"@de . :l2 a xl:Label ; xl:literalForm "dog"@en ; :translates :l1 .
        :d rdf:value "It barks."@en ; :source :book .
    """
    graph = Reader().read_graph(write("a.ttl", text))
    assert len(edges(graph)) == 1
    assert list(graph.entities) == [
        TextRecord("http://e.org/dog", "dog", "It barks.", ("hound",)),
        TextRecord("http://e.org/pet"),
    ]


def test_wikidata(write):
    item, claim = "http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/direct/"
    text = f"""
        @prefix wd: <{item}> . @prefix wdt: <{claim}> . @prefix wb: <http://wikiba.se/ontology#> .
        @prefix s: <http://schema.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
        <https://www.wikidata.org/wiki/Special:EntityData/Q1> a s:Dataset ; s:about wd:Q1 .
        <https://en.wikipedia.org/wiki/Dog> a s:Article ; s:about wd:Q1 ; s:name "Dog"@en .
        wd:Q1 a wb:Item ; s:name "dog"@mul, "Hund"@de ; wdt:P279 wd:Q2 ; wdt:P7 wd:Q3 ; wdt:P18 <http://e.org/a.jpg> ;
            <http://www.wikidata.org/prop/P279> <{item}statement/Q1-a> ; wdt:P9 "7" .
        <{item}statement/Q1-a> a wb:Statement ; wb:rank wb:NormalRank .
        wd:Q2 s:name "Animalia"@mul, "animal"@en . wd:Q3 owl:sameAs wd:Q2 .
        wd:P7 a wb:Property ; s:name "eats"@en ; wb:directClaim wdt:P7 ; wdt:P31 wd:Q9 .
    """
    graph = Reader().read_graph(write("a.ttl", text))
    assert edges(graph) == {(item + "Q1", claim + "P279", item + "Q2"), (item + "Q1", claim + "P7", item + "Q2")}
    assert [record.name for record in graph.entities] == ["dog", "animal"]
    assert graph.relations.names_by_id[claim + "P7"] == "eats"
    assert graph.schema.broader == (claim + "P279",)


def test_the_flaws_of_published_obo_files(write):
    text = """
        [Term]
        id: a
        def: "The "best" one! {so far}" [PMID:1 "a "title"] {source="x"}
        exact_synonym: "first" []
        narrow_synonym: "second" []
        synonym: "third" broad ABBREVIATION [X:1]
        synonym: "fourth" INN []
        alt_id: (none)
        is_a: b
        is_obsolete: False
        [Typedef]
        id: RO:1
        xref: RO:2
        [Typedef]
        id: near
        xref: Wikipedia:Near "see there"
        xref: RO:3
    """
    graph = Reader().read_graph(write("a.obo", text))
    assert graph.entities[0].description == 'The "best" one! {so far}'
    assert graph.entities[0].scoped_aliases == {
        "first": "exact",
        "second": "narrow",
        "third": "broad",
        "fourth": "related",
    }
    assert graph.schema.relation_ids == {"RO:3": "near"}
