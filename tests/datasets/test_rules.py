"""A triple is certain only by what a file's format means, or by what its user declared."""

import json

import pandas as pd
import pytest

from pykeen_ate.datasets import TextDataset
from pykeen_ate.datasets.readers import Reader
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic

OBO = """
[Term]
id: X:cell
disjoint_from: X:process
[Term]
id: X:nucleus
relationship: part_of X:cell
[Term]
id: X:karyon
equivalent_to: X:nucleus
[Term]
id: X:pronucleus
is_a: X:nucleus
[Term]
id: X:mitosis
is_a: X:process
[Term]
id: X:neuron
is_a: X:cell
relationship: has_part X:membrane
[Instance]
id: X:c1
instance_of: X:cell
[Instance]
id: X:n1
instance_of: X:nucleus
relationship: part_of X:c1
[Typedef]
id: has_part
inverse_of: part_of
is_asymmetric: true
domain: X:cell
"""
PREFIXES = """
@prefix : <http://purl.obolibrary.org/obo/> . @prefix x: <http://purl.obolibrary.org/obo/x#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
:x.owl a owl:Ontology .
"""
OWL = """
x:has_part a owl:IrreflexiveProperty ; owl:inverseOf x:part_of ; rdfs:domain :X_cell .
:X_cell owl:disjointWith :X_process . :X_mitosis rdfs:subClassOf :X_process .
:X_nucleus rdfs:subClassOf [ owl:onProperty x:part_of ; owl:someValuesFrom :X_cell ] .
:X_karyon owl:equivalentClass :X_nucleus . :X_pronucleus rdfs:subClassOf :X_nucleus .
:X_neuron rdfs:subClassOf :X_cell, [ owl:onProperty x:has_part ; owl:someValuesFrom :X_membrane ] .
:X_c1 a :X_cell . :X_n1 a :X_nucleus ; x:part_of :X_c1 .
"""
ANSWERS = {
    "cell has_part nucleus": "",
    "membrane part_of neuron": "",
    "c1 has_part n1": "entailed",
    "pronucleus part_of cell": "entailed",
    "karyon part_of cell": "entailed",
    "pronucleus is_a karyon": "entailed",
    "nucleus equivalent_to karyon": "entailed",
    "karyon is_a pronucleus": "forbidden",
    "cell part_of nucleus": "",
    "cell has_part cell": "",
    "c1 has_part c1": "forbidden",
    "mitosis has_part membrane": "forbidden",
    "membrane part_of mitosis": "forbidden",
    "nucleus has_part membrane": "",
}


def answers(graph, questions, spell=str):
    """Give the status of each question, which is three words."""
    rows = graph.splits["training"].to_numpy().tolist()
    entities = {id_: n for n, id_ in enumerate(sorted({id_ for row in rows for id_ in row[::2]}))}
    relations = {id_: n for n, id_ in enumerate(sorted({row[1] for row in rows}))}
    stated = Graph([(entities[h], relations[r], entities[t]) for h, r, t in rows], len(entities), len(relations))
    logic = Logic(stated, graph.schema, entities, relations)
    triples = [(entities[spell(h)], relations[r], entities[spell(t)]) for h, r, t in map(str.split, questions)]
    marks = zip(questions, logic.entails(triples), logic.forbids(triples), strict=True)
    return {question: "entailed" * bool(yes) + "forbidden" * bool(no) for question, yes, no in marks}


@pytest.mark.parametrize(("name", "text"), [("x.obo", OBO), ("x.ttl", PREFIXES + OWL)], ids=["obo", "owl"])
def test_an_ontologys_edges_are_inherited_and_only_those_of_individuals_reversed(write, name, text):
    assert answers(Reader().read_graph(write(name, text)), ANSWERS, "X:{}".format) == ANSWERS


def test_obo_graph_json_tells_classes_from_individuals(write):
    start = "http://purl.obolibrary.org/obo/"
    links = "X_b is_a X_a, X_a x#r X_c, X_d x#s X_c, X_i x#r X_j, x#r inverseOf x#s"
    edges = [
        {"sub": start + h, "pred": start * ("#" in r) + r, "obj": start + t}
        for h, r, t in map(str.split, links.split(","))
    ]
    nodes = [{"id": f"{start}X_{name}", "type": "INDIVIDUAL"} for name in "ij"]
    graph = Reader().read_graph(write("x.json", json.dumps({"graphs": [{"nodes": nodes, "edges": edges}]})))
    expected = {"b r c": "entailed", "c s a": "", "j s i": "entailed"}
    assert answers(graph, expected, "X:{}".format) == expected


@pytest.mark.parametrize("hierarchy", ["skos:broader", "rdfs:subClassOf"])
def test_a_plain_statement_in_rdf_is_reversed_and_not_inherited(write, hierarchy):
    text = f":X_b {hierarchy} :X_a . :X_a x:r :X_c . :X_d x:s :X_c . x:r owl:inverseOf x:s ."
    expected = {"b r c": "", "c s a": "entailed"}
    assert answers(Reader().read_graph(write("x.ttl", PREFIXES + text)), expected, "X:{}".format) == expected


def test_a_table_has_only_the_rules_that_it_declares(write):
    rows = "b,is_a,a\na,moves,c\nd,same,b\na,before,c\nc,before,d\na,knows,c"
    path = write("triples.csv", "head,relation,tail\n" + rows)
    expected = dict.fromkeys(["b moves c", "d is_a a", "c knows a"], "entailed")
    expected |= dict.fromkeys(["d before a", "a knows a"], "forbidden")
    assert answers(Reader().read_graph(path), expected) == dict.fromkeys(expected, "")
    rules = "id,inherited,hierarchy,Acyclic,irreflexive,symmetric\nmoves,yes\nsame,,equivalent\nbefore,,,TRUE"
    graph = Reader().read_graph(path, relations=write("rules.csv", rules + "\nknows,no,,no,yes,yes"))
    assert answers(graph, expected) == expected


def test_a_table_can_take_back_an_ontologys_inheritance(write):
    graph = Reader().read_graph(write("x.obo", OBO), relations=write("rules.csv", "id,inherited\npart_of,no"))
    assert answers(graph, ["pronucleus part_of cell"], "X:{}".format) == {"pronucleus part_of cell": ""}


def test_a_misspelt_type_is_named(write):
    reader, entities = Reader(), write("e.csv", "id,name,type\na,A,Gene\nb,B,Disease")
    reader.read_graph(write("t.csv", "a,r,b"), entities, write("r.csv", "id,head_type,tail_type\nr,gene,Desease"))
    assert "no entity has the type(s) Desease, which head_type or tail_type names" in reader.notes


def test_counted_inverses_are_not_declared():
    rows = [(f"a{n}", "up", f"b{n}") for n in range(60)]
    assert TextDataset.from_path(pd.DataFrame(rows + [(t, "down", h) for h, _, t in rows])).schema.inverses == ()
