"""Which column plays which role: by a known header, by another tool's convention, or by the user's choice."""

import datetime
import json
import re
import sys
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pytest

from pykeen_ate.datasets import TextDataset, load_dataset, read_text_table, read_triples
from pykeen_ate.datasets.readers import Reader, read_sheet
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextRecord

TRIPLES = [("dog", "is_a", "animal"), ("cat", "is_a", "animal"), ("dog", "chases", "cat"), ("owl", "is_a", "animal")]


def table(header, row):
    """Write the triples under a header, with ``{h}``, ``{r}``, ``{t}`` and the row's number ``{n}`` filled in."""
    return "\n".join([header, *(row.format(h=h, r=r, t=t, n=n) for n, (h, r, t) in enumerate(TRIPLES))])


def triples(graph):
    return list(graph.splits["training"].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("head,relation,tail,source,type", "{h},{r},{t},book,curated"),
        ("id,subject,predicate,object,relation,source", "{n},{h},{r},{t},RO:1,book"),
        ("Source,Target,Type,Id,Label,Weight", "{h},{t},Directed,{n},{r},1"),
        ("Source,Target,Type,Kind,Id,Label,timeset,Weight", "{h},{t},Directed,{r},{n},,,1"),
        ("source,target,type,weight", "{h},{t},{r},1"),
        (":START_ID,source,:END_ID,:TYPE,type:string", "{h},book,{t},{r},x"),
        ("subject_id,subject_label,predicate_id,object_id,object_label", "{h},A,{r},{t},B"),
        ("head,relation,tail,label", "{h},{r},{t},a caption"),
    ],
)
def test_known_headers(write, header, row):
    assert triples(Reader().read_graph(write("a.csv", table(header, row)))) == TRIPLES


@pytest.mark.parametrize(
    ("header", "row", "choice"),
    [
        ("from,type,to,source", "{h},{r},{t},book", "head=from"),
        ("subject,from,to,type", "greetings,{h},{t},{r}", "head=from"),
        ("head,head_id,relation,tail", "Name,{h},{r},{t}", "head=head_id"),
        ("source,target,type,label", "{h},{t},curated,{r}", "relation=label"),
        ("head,relation,predicate,tail", "{h},RO:1,{r},{t}", "relation=predicate"),
        ("head,relation,tail,tail", "{h},{r},x,{t}", "tail=4"),
        ("From node,Link,To node,End", "{h},{r},{t},1999", '"tail=To node"'),
    ],
)
def test_two_columns_for_one_role_are_refused_with_the_option_that_settles_it(write, header, row, choice):
    path = write("a.csv", table(header, row))
    with pytest.raises(InputError, match=re.escape(f"--columns {choice}")):
        Reader().read_graph(path)
    assert triples(Reader(choice.strip('"')).read_graph(path)) == TRIPLES


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("A title\nLower,Upper,How", "{h},{t},{r}", "head=lower, relation=How, tail=UPPER"),
        ('x,"how, exactly",y', "{h},{r},{t}", "head=x,relation=how, exactly,tail=y"),
        ("起点,关系,终点", "{h},{r},{t}", {"head": "起点", "relation": "关系", "tail": 3}),
        ("relation,shown,x_id,x_source,y_id", "{r},shown,{h},NCBI,{t}", "head=x_id,tail=y_id"),
        ("", "{n},{t},{h},{r},2020", {"head": 3, "relation": 4, "tail": 2}),
    ],
)
def test_unknown_headers_are_refused_and_read_through_columns(write, header, row, columns):
    path = write("a.csv", table(header, row))
    with pytest.raises(InputError, match=r"header.*--columns head=COLUMN,relation=COLUMN,tail=COLUMN"):
        Reader().read_graph(path)
    assert triples(Reader(columns).read_graph(path)) == TRIPLES


def test_a_frames_unknown_headers_are_not_taken_in_order():
    frame = pd.DataFrame(TRIPLES, columns=["drug", "effect", "disease"])
    with pytest.raises(InputError, match="columns= in Python"):
        TextDataset.from_path(frame)
    dataset = TextDataset.from_frames(frame, frame, frame, columns={"head": "drug", "relation": 2, "tail": "disease"})
    assert set(map(tuple, dataset.testing.triples.tolist())) == set(TRIPLES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "haed=head"}, "no role 'haed'.*head"),
        ({"columns": "head"}, "takes pairs"),
        ({"columns": "head=form"}, "no column 'form'.*'head', 'relation', 'tail'"),
        ({"columns": "head=9"}, "no column '9'"),
        ({"columns": "head=1,head=3"}, "two columns"),
        ({"columns": "head=tail,tail=tail"}, "both the head and the tail"),
        ({"columns": "name=head"}, "no table of entities"),
        ({"relation": "is_a"}, "has relations in the column 'relation'"),
    ],
)
def test_options_that_do_not_fit_are_refused(write, options, message):
    with pytest.raises(InputError, match=message):
        TextDataset.from_path(write("a.csv", table("head,relation,tail", "{h},{r},{t}")), **options)


def test_options_for_tables_are_refused_elsewhere(write):
    with pytest.raises(InputError, match="is an ontology"):
        load_dataset(write("a.obo", "[Term]\nid: a\nis_a: b"), relation="is_a")
    with pytest.raises(InputError, match="registered dataset"):
        load_dataset("WordNetSample", columns="head=a")


def test_a_label_is_not_overlooked_when_columns_are_numbered(write):
    with pytest.raises(InputError, match="label=4"):
        read_triples(write("a.csv", "a,b,r,1\na,c,r,-1"), columns="head=1,relation=3,tail=2")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("parent,child", "{t},{h}"),
        ("My list\nSource;Target", "{h};{t}"),
        ("", "{h} {t}"),
        ("Term,Parent,n", "{h},{t},7"),
    ],
)
def test_two_columns_with_one_relation(write, header, row):
    path = write("a.csv", table(header, row))
    with pytest.raises(InputError, match="--relation NAME"):
        Reader().read_graph(path)
    assert triples(Reader(relation="is_a").read_graph(path)) == [(h, "is_a", t) for h, _, t in TRIPLES]


def test_two_columns_whose_direction_or_header_is_unknown(write):
    with pytest.raises(InputError, match="head=child,tail=parent or --columns head=parent,tail=child"):
        Reader(relation="has_part").read_graph(write("a.csv", table("parent,child", "{t},{h}")))
    with pytest.raises(InputError, match="may start with a header"):
        Reader(relation="is_a").read_graph(write("a.csv", table("lower,upper", "{h},{t}")))


def test_kgx_negation_and_files(write):
    rows = table("subject\tpredicate\tobject\tnegated", "{h}\t{r}\t{t}\tFalse")
    write("kg/my_edges.tsv", rows + "\nowl\tchases\tcat\t\ncat\tchases\tdog\tTrue")
    nodes = write("kg/my_nodes.tsv", "id\tcategory\tname\ttype\ndog\tbiolink:Pet|biolink:Thing\tDog\tSO:1\ncat\t\tCat")
    dataset = TextDataset.from_path(nodes.parent)
    assert sum(factory.num_triples for factory in dataset.factory_dict.values()) == 5
    assert dataset.training.label_triples(dataset.rejected).tolist() == [["cat", "chases", "dog"]]
    assert dataset.entities.select(["dog"])[0] == TextRecord("dog", "Dog", types=("biolink:Pet", "biolink:Thing"))


QUALIFIED = """subject,predicate,object,object_aspect_qualifier,qualified_predicate,object_direction_qualifier
a,biolink:affects,b,activity,biolink:causes,increased
a,biolink:affects,b,Activity.,biolink:causes,DECREASED
a,biolink:affects,c,,,
a,biolink:regulates,c,,,upregulated
"""


def test_biolinks_qualifiers_are_a_part_of_the_relation(write):
    expected = [
        "biolink:affects/causes_increased_activity",
        "biolink:affects/causes_decreased_activity",
        "biolink:affects",
        "biolink:regulates/upregulated",
    ]
    path = write("a.csv", QUALIFIED)
    assert Reader().read_graph(path).splits["training"]["relation"].tolist() == expected
    assert TextRecord(expected[0]).label == "affects causes increased activity"
    other_tool = pd.read_csv(path).iloc[:, ::-1].rename(columns={"object_aspect_qualifier": "qualified_object_aspect"})
    assert read_triples(other_tool, as_facts=False)["relation"].tolist() == expected
    assert set(read_triples(path, columns="qualifier=")["relation"]) == {"biolink:affects", "biolink:regulates"}


def test_the_subjects_qualifiers_differ_from_the_objects(write):
    header = "subject,predicate,object,subject_direction_qualifier,object_direction_qualifier,effect"
    path = write("a.csv", f"{header}\na,affects,b,increased,,mild\na,affects,b,,increased,")
    assert read_triples(path)["relation"].tolist() == ["affects/increased_affects", "affects/increased"]
    assert read_triples(path, columns="qualifier=effect")["relation"].tolist() == ["affects/mild", "affects"]


def test_a_negation_in_one_context_is_no_false_triple(write):
    rows = "subject,predicate,object,negated,sex_qualifier\na,has,b,,male\na,has,b,True,female\na,has,c,True,"
    reader = Reader()
    assert triples(reader.read_graph(write("a.csv", rows))) == [("a", "has", "b", "1"), ("a", "has", "c", "-1")]
    assert "left out 1 row(s) that are negated only under a qualifier, from line 3" in reader.notes[-1]


def test_kgx_json(write):
    edges = [{"subject": h, "predicate": r, "object": t} for h, r, t in TRIPLES]
    graph = Reader().read_graph(write("a.json", json.dumps({"nodes": [{"id": "dog", "name": "Dog"}], "edges": edges})))
    assert (triples(graph), list(graph.entities)) == (TRIPLES, [TextRecord("dog", "Dog")])


def test_gephis_direction_is_no_relation(write):
    path = write("a.csv", table("Source,Target,Type,Id,Label,Weight", "{h},{t},Undirected,{n},,1"))
    with pytest.raises(InputError, match="--relation NAME"):
        Reader().read_graph(path)
    assert Reader(relation="knows").read_graph(path).schema.inverses == (("knows", "knows"),)


def test_neo4j_id_spaces_stay_apart(write):
    write("db/people.csv", "personId:ID(Person),name:string,:LABEL\n1,Ann,Person;Actor\n2,Bob,Person")
    write("db/films.csv", ":ID(Film),title,year:int,:LABEL\n1,Dawn,1999,Film")
    write("db/friends.csv", ":START_ID(Person),:END_ID(Person),:TYPE\n1,2,KNOWS")
    folder = write("db/roles.csv", ":START_ID(Person),role,:END_ID(Film),:TYPE\n1,Eve,1,ACTED_IN").parent
    graph = Reader().read_graph(folder)
    assert triples(graph) == [("Person:1", "KNOWS", "Person:2"), ("Person:1", "ACTED_IN", "Film:1")]
    assert [(record.id, record.name, record.types) for record in graph.entities] == [
        ("Film:1", "Dawn", ("Film",)),
        ("Person:1", "Ann", ("Person", "Actor")),
        ("Person:2", "Bob", ("Person",)),
    ]
    write("db/people.csv", ":ID,name\n1,Ann")
    write("db/films.csv", ":ID,name\n1,Dawn")
    with pytest.raises(InputError, match="own id space"):
        Reader().read_graph(folder)


def test_neo4js_label_is_never_a_name(write):
    path = write("a.csv", ":ID,:LABEL,calledBy\n0,Animal,dog")
    with pytest.raises(InputError, match="--columns name=COLUMN"):
        read_text_table(path)
    assert list(read_text_table(path, columns="name=calledBy")) == [TextRecord("0", "dog", types=("Animal",))]
    assert read_text_table(write("b.tsv", "rdfs:label\thas the name"))[0] == TextRecord("rdfs:label", "has the name")


def test_names_and_types_beside_the_triples(write):
    text = "relation,x_index,x_id,x_type,x_name,y_index,y_id,y_type,y_name\ntreats,0,9,drug,aspirin,1,9,disease,pain"
    path = write("a.csv", text)
    assert list(Reader("head=x_index,tail=y_index").read_graph(path).entities) == [
        TextRecord("0", "aspirin", types=("drug",)),
        TextRecord("1", "pain", types=("disease",)),
    ]
    with pytest.raises(InputError, match="line 2: the id '9' is named 'pain', and elsewhere 'aspirin'"):
        Reader("head=x_id,tail=y_id").read_graph(path)
    provenance = write("b.csv", table("source,relation,target,source_name", "{h},{r},{t},Book {n}"))
    assert not Reader().read_graph(provenance).entities


def test_further_columns_as_text(write):
    path = write("a.csv", "sku,heading,description,colour,brand,category\n1,Mug,For tea.,red,Acme,cup\n2,Jug,,,Acme,")
    assert list(read_text_table(path, columns="id=sku,name=heading,text=colour,text=brand")) == [
        TextRecord("1", "Mug", "For tea.; red; Acme", types=("cup",)),
        TextRecord("2", "Jug", "Acme"),
    ]
    with pytest.raises(InputError, match="--columns name=label or --columns name=title"):
        read_text_table(write("b.csv", "id,label,title\n1,positive,Mug"))


@pytest.mark.parametrize(
    ("cell", "aliases"),
    [
        ("doggy; dogkin", ("doggy", "dogkin")),
        ("doggy;dogkin;", ("doggy", "dogkin")),
        ("doggy\ndogkin", ("doggy", "dogkin")),
        ("['doggy', 'dog; kin']", ("doggy", "dog; kin")),
        ("t(9;22); inv(1;2;3)", ("t(9;22)", "inv(1;2;3)")),
        ("a; b|c", ("a; b", "c")),
        ("[3H]water, heavy", ("[3H]water, heavy",)),
    ],
)
def test_lists_of_aliases(cell, aliases):
    assert read_text_table(pd.DataFrame({"id": ["a"], "synonyms": [cell]}))[0].aliases == aliases


def test_composed_and_decomposed_accents_are_one_id(write):
    decomposed = unicodedata.normalize("NFD", "café")
    data = write("a.csv", f"head,relation,tail\ncafé,in,x\n{decomposed},in,y\nz,in,y")
    dataset = TextDataset.from_path(data, entities={decomposed: "Coffee house"})
    assert [(record.id, record.name) for record in dataset.entities][:2] == [("café", "Coffee house"), ("x", "")]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A3"].number_format = "000"
    book.save(path)
    return path


def test_a_workbook(tmp_path):
    rows = [["Links"], ["Head", "Relation", "Tail"], [7, "born", datetime.date(2020, 1, 2)], [], ["a", "r", 2.0]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Ask Ann"]], Data=rows)
    assert read_triples(path).to_numpy().tolist() == [["007", "born", "2020-01-02"], ["a", "r", "2"]]
    with pytest.raises(InputError, match=r"a.xlsx, row 6: the relation is ''"):
        read_triples(workbook(path, Data=[*rows, ["a", None, "b"]]))
    with pytest.raises(InputError, match=r"sheet 'Old'.*sheet 'New'"):
        read_triples(workbook(path, Old=rows, New=rows))


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared strings", "inline strings"])
@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("one_x000A_two", "one\ntwo"),
        ("one_x000d__x000a_two_x000D_three", "one\ntwo\nthree"),
        ("a_x0009_b _xD83D__xDE00_", "a\tb 😀"),
        ("tile_x005F_x000A_ and x005F_", "tile_x000A_ and x005F_"),
    ],
)
def test_a_workbooks_escapes_are_undone_once(tmp_path, stored, shown, is_shared):
    with zipfile.ZipFile(workbook(tmp_path / "a.xlsx", Terms=[["id", "name"], ["a", "TEXT"]])) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    if not is_shared:
        sheet = parts["xl/worksheets/sheet2.xml"]
        inline = '<c r="B2" t="inlineStr"><is><t>TEXT</t></is></c>'
        parts["xl/worksheets/sheet2.xml"] = re.sub(r'<c r="B2".*?</c>', inline, sheet)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace("TEXT", stored))
    assert read_text_table(tmp_path / "a.xlsx")[0].name == shown


def test_a_workbook_names_its_extra(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", Edges=TRIPLES)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"\[excel\]"):
        read_triples(path)


def test_a_workbooks_sheets_are_read_like_a_folders_files(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Edges=TRIPLES, Nodes=[["id", "name"], ["dog", "Dog"]])
    graph = Reader().read_graph(path)
    assert (triples(graph), list(graph.entities)) == (TRIPLES, [TextRecord("dog", "Dog")])


def test_any_sheet(write):
    roles = {"name": "name term", "parent": "parent"}
    frame = read_sheet(write("a.csv", "Requests\n\nWho;TERM\nAnn;dog\n\nBob;cat"), roles, required=["name"])
    assert frame.to_dict("index") == {4: {"name": "dog", "Who": "Ann"}, 6: {"name": "cat", "Who": "Bob"}}
    with pytest.raises(InputError, match="no column named parent"):
        read_sheet(write("a.csv", "term\ndog"), roles, required=["parent"])
    with pytest.raises(InputError, match="Rename or remove"):
        read_sheet(write("a.csv", "term,name\ndog,Ann"), roles)


def test_neo4j_headers_in_files_of_their_own(write):
    write("db/people_header.csv", ":ID,name\n")
    write("db/people.csv", "1,Ann\n2,Bob")
    write("db/knows-header.csv", ":START_ID,:END_ID,:TYPE")
    write("db/knows-part000.csv", "1,2,KNOWS")
    write("db/test.csv", ":START_ID,:END_ID,:TYPE\n2,2,KNOWS")
    reader = Reader()
    graph = reader.read_graph(write("db/knows-part001.csv", "2,1,KNOWS").parent)
    assert triples(graph) == [("1", "KNOWS", "2"), ("2", "KNOWS", "1")]
    assert (graph.entities.names_by_id, len(graph.splits["testing"]), reader.notes) == ({"1": "Ann", "2": "Bob"}, 1, [])


def test_names_beside_the_triples_come_from_every_split_and_yield_to_a_table(write):
    write("graph/test.csv", "head,relation,tail,head_name,tail_name\n1,r,3,one,three")
    folder = write("graph/train.csv", "head,relation,tail,head_name,tail_name\n1,r,2,one,two").parent
    assert Reader().read_graph(folder).entities.names_by_id == {"1": "one", "2": "two", "3": "three"}
    write("graph/train.csv", "head,relation,tail,head_name,tail_name\n1,r,1,one,uno")
    assert Reader().read_graph(folder, {"1": "eins"}).entities.names_by_id == {"1": "eins"}


def test_a_header_that_numbered_columns_turn_into_a_triple_is_noted(write):
    reader = Reader("head=1,relation=3,tail=2")
    reader.read_graph(write("a.csv", table("Lower,Upper,How", "{h},{t},{r}")))
    assert "without a header. Its first row has 'Lower'" in reader.notes[0]
