"""OAK applies our KGCL to generated ontologies that state their edges in every way that it stumbles over."""

import collections
import random

import pytest

from tests.curation.round_trip import check_round_trip, random_decisions, read_graph

SIZE = 14
PREFIXES = """@prefix obo: <http://purl.obolibrary.org/obo/> .
@prefix oio: <http://www.geneontology.org/formats/oboInOwl#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
obo:BFO_0000050 a owl:ObjectProperty, owl:TransitiveProperty ; rdfs:label "part of" ; oio:shorthand "part_of" .
obo:RO_0002470 a owl:ObjectProperty ; rdfs:label "eats" .
<https://example.org/zoo/near> a owl:ObjectProperty ; rdfs:label "near" .
"""
TYPEDEFS = """
[Typedef]
id: part_of
name: part of
xref: BFO:0000050
is_transitive: true

[Typedef]
id: RO:0002470
name: eats

[Typedef]
id: see_also
is_metadata_tag: true
"""


def make_obo(chance):
    ids = ["https://example.org/zoo/odd" if number == SIZE - 1 else f"ZOO:{number:07}" for number in range(SIZE)]
    text = "format-version: 1.4\nontology: zoo\n"
    for number, id_ in enumerate(ids):
        text += (
            f'\n[Term]\nid: {id_}\nname: term {number}\nalt_id: OLD:{number}\nsynonym: "like \\"{number}\\"" BROAD []\n'
        )
        if number == 0:
            continue
        parent, other = chance.randrange(number), chance.randrange(number)
        text += chance.choice([f"is_a: {ids[parent]} ! term {parent}\n"] * 3 + [f"is_a: OLD:{parent}\n"])
        text += chance.choice(
            [
                *[f"is_a: {ids[other]}\n", f"relationship: part_of {ids[other]}\n"] * 2,
                f"relationship: RO:0002470 OLD:{other}\nrelationship: RO:0002470 {ids[other]}\n",
                f"relationship: RO:0002470 CHEBI:{other}\n",
                f"relationship: BFO:0000050 {ids[other]}\n",
                f"relationship: see_also {ids[other]}\n",
                f'relationship: part_of {ids[other]} {{gci_relation="part_of", gci_filler="CHEBI:1"}}\n',
                f"intersection_of: {ids[parent]}\nintersection_of: part_of {ids[other]}\n",
                f"equivalent_to: {ids[other]}\n",
                "is_a: ZOO:0000099\n",
            ]
        )
    obsolete = f"\n[Term]\nid: ZOO:0000099\nname: obsolete term\nis_obsolete: true\nreplaced_by: {ids[0]}\n"
    return text + obsolete + TYPEDEFS


def make_turtle(chance):
    iris = ["<https://example.org/zoo/odd>" if n == SIZE - 1 else f"obo:ZOO_{n:07}" for n in range(SIZE)]
    text = PREFIXES + f"obo:ZOO_0000099 a owl:Class ; owl:deprecated true ; obo:IAO_0100001 {iris[0]} .\n"
    for number, iri in enumerate(iris):
        text += f'{iri} a owl:Class ; rdfs:label "term {number}"@en .\n'
        if number == 0:
            continue
        parent, other = chance.choices(iris[:number], k=2)

        def some(relation, tail=other):
            return f"[ a owl:Restriction ; owl:onProperty {relation} ; owl:someValuesFrom {tail} ]"

        further = [
            *[f"rdfs:subClassOf {other}", f"rdfs:subClassOf {some('obo:BFO_0000050')}"] * 2,
            f"rdfs:subClassOf {some('obo:RO_0002470', 'obo:CHEBI_1')}",
            f"rdfs:subClassOf {some('<https://example.org/zoo/near>')}",
            f"owl:equivalentClass [ owl:intersectionOf ( {parent} {some('obo:BFO_0000050')} ) ]",
            f"obo:RO_0002470 {other}",
            "rdfs:subClassOf obo:ZOO_0000099",
        ]
        text += f"{iri} rdfs:subClassOf {parent} ; {chance.choice(further)} .\n"
    return text + f'obo:ZOO_0000100 a {iris[1]} ; rdfs:label "Rex" ; obo:BFO_0000050 obo:ZOO_0000101 .\n'


@pytest.mark.parametrize(
    ("make", "ending", "seeds", "rare"),
    [(make_obo, ".obo", 25, ("create", False)), (make_turtle, ".ttl", 8, ("create", True))],
)
def test_oak_gives_the_pages_graph_less_what_is_named(tmp_path, make, ending, seeds, rare):
    counts = collections.Counter()
    for seed in range(seeds):
        chance = random.Random(seed)
        (path := tmp_path / f"zoo{seed}{ending}").write_text(make(chance), encoding="utf-8")
        counts += check_round_trip(path, random_decisions(read_graph(path), chance, 12), tmp_path)
    kinds = {(action, is_made) for action in ("create", "add", "remove", "merge") for is_made in (True, False)}
    assert set(counts) >= kinds - {rare}
