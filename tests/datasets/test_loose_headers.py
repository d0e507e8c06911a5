"""A header of several meanings never takes a role silently from a column that could play it."""

import re
import shlex

import pytest

from pykeen_ate.datasets import read_text_table, read_triples
from pykeen_ate.datasets.readers import Reader
from pykeen_ate.datasets.readers.text import read_relation_table
from pykeen_ate.errors import InputError

#: The two ends share no entity in the first graph, and many in the second.
DRUGS = [(f"drug{n % 5}", ["treats", "causes"][n % 2], f"illness{n % 7}") for n in range(20)]
TREE = [(f"n{n}", ["is_a", "part_of"][n % 2], f"n{n // 2}") for n in range(1, 21)]


def table(header, row, triples):
    cells = [{"h": h, "r": r, "t": t, "n": n, "few": n % 3} for n, (h, r, t) in enumerate(triples)]
    return "\n".join([header, *(row.format(**values) for values in cells)])


def offered(error):
    return [shlex.split(choice)[0] for choice in re.findall(r'--columns ("[^"]+"|\S+)', str(error.value))]


def triples(graph):
    return list(graph.splits["training"].itertuples(index=False, name=None))


@pytest.mark.parametrize("facts", [DRUGS, TREE], ids=["two kinds", "one kind"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("gene,relation,target,source", "{h},{r},{t},screen {few}"),
        ("source,relation,target,gene", "literature,{r},{t},{h}"),
        ("id,relation,target,source", "{h},{r},{t},screen {few}"),
        ("ID,type,parent,source", "{h},{r},{t},screen {n}"),
        ("source_gene,relation,tail,source", "{h},{r},{t},screen {few}"),
        ("drug,relation,tail,start", "{h},{r},{t},199{few}"),
        ("head,relation,disease,end", "{h},{r},{t},199{few}"),
        ("writer,relation,tail,subject", "{h},{r},{t},topic {few}"),
        ("head,relation,partner,target", "{h},{r},{t},adults"),
        ("head,effect,tail,type", "{h},{r},{t},curated"),
        ("head,verb,tail,link", "{h},{r},{t},https://example.org/{n}"),
        ("head,verb,tail,label", "{h},{r},{t},caption {n}"),
    ],
)
def test_a_loose_header_is_refused_with_the_option_that_reads_the_table(write, header, row, facts):
    path = write("a.csv", table(header, row, facts))
    for read in (Reader().read_graph, read_triples):
        with pytest.raises(InputError, match="several columns that could be") as error:
            read(path)
    readings = [triples(Reader(choice).read_graph(path)) for choice in offered(error)]
    assert facts in readings


def test_naming_the_loose_column_or_its_rival_is_enough(write):
    path = write("a.csv", table("gene,relation,target,source", "{h},{r},{t},screen", DRUGS))
    assert triples(Reader("head=gene").read_graph(path)) == DRUGS
    assert set(read_triples(path, columns="head=source")["head"]) == {"screen"}
    with pytest.raises(InputError, match="head=gene"):
        Reader("tail=target").read_graph(path)


@pytest.mark.parametrize(
    ("header", "row", "facts"),
    [
        ("source,relation,target,lab", "{h},{r},{t},lab {few}", TREE),
        ("source,type,target,weight,evidence,PubMed IDs,year", "{h},{r},{t},{n},assay {few},,199{few}", DRUGS),
        ("source,type,target,strength,added,checked", "{h},{r},{t},0.{n}5,2020-01-0{few},yes", DRUGS),
        ("source,type,target,Remarks", "{h},{r},{t},checked", DRUGS),
        ("id,source,type,target", "{n},{h},{r},{t}", DRUGS),
        ("id,source,type,target", "e{n},{h},{r},{t}", DRUGS),
        ("source,source_type,type,target,target_name", "{h},drug,{r},{t},The {t}", DRUGS),
        ("source,type,target,why", "{h},{r},{t},it was seen in trial number {n}", DRUGS),
        ("subject,predicate,object,lab", "{h},{r},{t},lab {few}", DRUGS),
        ("head,relation,tail,lab", "{h},{r},{t},lab {few}", DRUGS),
    ],
)
def test_a_loose_header_without_a_rival_is_read(write, header, row, facts):
    assert triples(Reader().read_graph(write("a.csv", table(header, row, facts)))) == facts


def entities(header, row):
    return "\n".join([header, *(row.format(n=n, few=n % 2) for n in range(6))])


@pytest.mark.parametrize(
    ("header", "row", "choice"),
    [
        ("id,person,title", "e{n},Ann {n},Dr {n}", "name=person"),
        ("id,label,symbol", "e{n},class {few},Ann {n}", "name=symbol"),
        ("id,course,term", "e{n},Ann {n},spring", "name=course"),
        ("sku,name,code", "e{n},Ann {n},c{n}", "id=sku"),
        ("id,name,comment,function", "e{n},Ann {n},ok,it does the thing number {n}", "description=function"),
    ],
)
def test_a_loose_header_in_a_table_of_entities(write, header, row, choice):
    path = write("a.csv", entities(header, row))
    with pytest.raises(InputError, match="several columns that could be") as error:
        read_text_table(path)
    assert choice in offered(error)
    record = read_text_table(path, columns=choice)[3]
    assert (record.id, record.name, record.description != "ok") == ("e3", "Ann 3", True)
    with pytest.raises(InputError, match="Give the right one the header"):
        read_relation_table(path, notes=[])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,label,parent", "e{n},Ann {n},kind {few}"),
        ("id,title,director", "e{n},Ann {n},Bob {n}"),
        ("id,page,year,label", "e{n},https://example.org/{n},199{n},Ann {n}"),
        ("id,symbol,name,comment", "e{n},A{n},Ann {n},ok"),
    ],
)
def test_a_table_of_entities_without_a_rival_is_read(write, header, row):
    assert read_text_table(write("a.csv", entities(header, row)))[3].name == "Ann 3"
