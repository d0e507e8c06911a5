import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pykeen_ate.datasets import read_text_table, read_triples
from pykeen_ate.datasets.readers import Reader
from pykeen_ate.errors import InputError
from pykeen_ate.tables import files
from pykeen_ate.tables.formats import read_tables
from pykeen_ate.text.table import TextRecord

ROWS = [["00260881", "likes", "NA"], ["null", "part of", "1e3"], ["00260881", "likes", "NA"]]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CSV = "head,relation,tail\n" + BODY
TSV = BODY.replace(",", "\t")


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", text)
    return buffer.getvalue()


FORMS = {
    "plain.tsv": TSV,
    "plain.csv": BODY,
    "header.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "powershell.tsv": ("\ufeff" + TSV).replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian.csv.gz": gzip.compress(("\ufeff" + CSV).encode("utf-16-be"), mtime=0),
    "utf-16.jsonl": "\n".join(map(json.dumps, ROWS)).encode("utf-16"),
    "joined-boms.csv": "\ufeff" + CSV.replace("null", "\ufeffhead,relation,tail\nnull"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": CSV.replace(",", ";"),
    "pipes.txt": CSV.replace(",", "|"),
    "commas.tsv": CSV,
    "tabs.csv": TSV,
    "excel.csv": "sep=;\n" + CSV.replace(",", ";"),
    "spaced.csv": CSV.replace(",", " , "),
    "blank.csv": "\n" + CSV.replace("\n", "\n\n,,\n"),
    "trailing.csv": CSV.replace("\n", ",,\n"),
    "title.csv": "My graph\nExported by Ann, on Monday, at noon\n\n" + CSV,
    "title.tsv": "My graph\n" + TSV,
    "fenced.csv": f"```csv\n{CSV}```\n",
    "comments.tsv": "# made by hand\n" + TSV + "# the end\n",
    "joined.csv": CSV.replace("null", "head,relation,tail\nnull"),
    "order.csv": " Object,SUBJECT,Predicate,Weight\n" + "".join(f"{t},{h},{r},2\n" for h, r, t in ROWS),
    "edges.csv": "Source,Label,Target\n" + BODY,
    "quoted.tsv": "".join("\t".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "a.CSV.gz": gzip.compress(CSV.encode(), mtime=0),
    "a.tsv.bz2": bz2.compress(TSV.encode()),
    "a.tsv.xz": lzma.compress(TSV.encode()),
    "a.csv.zip": zipped(CSV),
    "objects.jsonl": "".join(json.dumps({"Tail": t, "head": h, "relation": r}) + "\n\n" for h, r, t in ROWS),
    "lists.jsonl": "\n".join(map(json.dumps, ROWS)).replace('"1e3"', "1e3"),
    "array.json": json.dumps([{"s": h, "p": r, "o": t} for h, r, t in ROWS], indent=2),
    "a.parquet": pd.DataFrame(ROWS, columns=["head", "relation", "tail"]).to_parquet(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_triples(write, name):
    frame = read_triples(write(name, FORMS[name]))
    assert list(frame.columns) == ["head", "relation", "tail"]
    assert frame.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("columns", [None, ["head", "relation", "tail"]])
def test_frames(columns):
    assert read_triples(pd.DataFrame(ROWS, columns=columns)).to_numpy().tolist() == ROWS


def test_spaces_separate_where_nothing_else_does(write):
    assert read_triples(write("a.txt", "a  b c\nd e f \n")).to_numpy().tolist() == [list("abc"), list("def")]


def test_ids_may_start_with_a_hash(write):
    assert read_triples(write("a.tsv", "#1 Dads\tr\tb\n#\tr\tb\n"))["head"].tolist() == ["#1 Dads", "#"]


def test_labels_are_normalised(write):
    frame = read_triples(write("a.tsv", "a\tr\tb\t+1\na\tr\tc\t-1.0E+00\na\tr\td\t0\na\tr\te\tTRUE\n"))
    assert frame["label"].tolist() == ["1", "-1", "-1", "1"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "", "empty"),
        ("a.csv", "head,relation,tail\n", "empty"),
        ("a.jsonl", "\n", "empty"),
        ("a.tsv", TSV + "a\tb\n", "line 4: found 2 cell"),
        ("a.tsv", "a\tb\n" + TSV, "line 1: found 2 cell"),
        ("a.csv", CSV + "a,,c\n", "line 5: the relation is ''"),
        ("a.csv", CSV + "Paris, Texas,in,USA\n", "line 5: 4 cells"),
        ("a.csv", CSV + '"a,b,c\nd,e,f\n', "line 5: a quoted cell"),
        ("a.csv", CSV + '"a,b,c\nd",e,f\n', "line 5: the head is"),
        ("a.tsv", "a\tb\tc\t0.7\n", "no known header.*'0.7'.*--columns"),
        ("a.csv", "head,tail\na,b\n", "--relation NAME"),
        ("a.csv", "head,tail,weight\na,b,0.5\nb,c,2\n", "no known header for the relation"),
        ("a.csv", "\nhead,relation,tail,Tail\na,b,c,d\n", "--columns tail=tail or --columns tail=Tail"),
        ("a.csv", "drug,effect,disease\n" + "".join(f"d{n},treats,x\n" for n in range(12)), "may start with a header"),
        ("a.csv", (CSV + "café,b,c").encode("cp1252"), "line 5: this is not UTF-8.*Excel.*CSV UTF-8"),
        ("a.csv", CSV.encode("utf-16-le"), "line 1: this has NUL bytes.*CSV UTF-8"),
        ("a.csv", CSV.encode("utf-32"), "NUL bytes.*CSV UTF-8"),
        ("a.csv", CSV.encode("utf-16")[:-1], "line 4: this is not UTF-16"),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "Cannot read"),
        ("a.jsonl", '["a", "b", "c"]\n["a", "b"\n', "not valid JSON"),
        ("a.parquet", "text", "Parquet"),
        ("a.xlsx", "PK", "spreadsheet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_mistakes_get_one_line_that_names_file_and_cause(write, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        Reader().read_graph(write(name, content))
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_file_that_unpacks_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_triples(write("a.tsv.gz", gzip.compress(TSV.encode() * 100)))


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("size", [41, 47, 64])
def test_a_file_is_read_the_same_in_pieces_of_any_size(write, monkeypatch, separator, size):
    cells = ["café", 'a "b", c', "two\nor\nthree", "x" * 150]
    rows = [["id", "name"], *([f"e{n}", cells[n % 4] if n > 6 else "plain"] for n in range(30))]
    text = pd.DataFrame(rows).to_csv(sep=separator, header=False, index=False, lineterminator="\r\n")
    for encoding, piece in (("utf-16", 2 * size + 1), ("utf-8", size)):
        monkeypatch.setattr(files, "_PIECE", piece)
        assert [row.cells for row in read_tables(write("a.txt", text.encode(encoding)))[""].rows] == rows
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: this is not UTF-8"):
        read_tables(write("b.txt", text.encode() + b"\xe9"))


def test_what_is_not_read_is_noted(write):
    notes = []
    read_triples(write("a.csv", "A title\n" + FORMS["order.csv"]), notes=notes)
    assert "'A title'" in notes[0]
    assert "'Weight'" in notes[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "id\tname\tdescription\taliases\n01\tdog\ta\xa0pet, loyal\thound | cur|\nNA\tnan\n"),
        ("a.csv", 'Terms\n\nSynonyms;Definition;Label;ID\nhound|cur;"a pet, loyal";dog;01\n;;nan;NA\n;;nan;NA\n'),
        (
            "a.jsonl",
            '{"id": "01", "name": "dog", "description": "a pet, loyal", "aliases": ["hound", "cur"]}\n'
            '{"id": "NA", "name": "nan", "description": null}',
        ),
    ],
)
def test_text_tables(write, name, content):
    expected = [TextRecord("01", "dog", "a pet, loyal", ("hound", "cur")), TextRecord("NA", "nan")]
    assert list(read_text_table(write(name, content))) == expected


def test_text_without_a_header_or_without_ids(write):
    assert list(read_text_table(write("a.tsv", "title\tTitle\ta heading\n"))) == [
        TextRecord("title", "Title", "a heading")
    ]
    assert list(read_text_table(write("b.csv", "name,description\ndog,a pet\n"))) == [TextRecord("dog", "dog", "a pet")]


def test_text_from_a_frame_with_an_index_and_gaps():
    frame = pd.DataFrame({"id": [1.0, 2.0], "name": ["one", None], "aliases": [["I"], []]}).set_index("id")
    assert list(read_text_table(frame)) == [TextRecord("1", "one", aliases=("I",)), TextRecord("2")]


@pytest.mark.parametrize(
    "names", [['"Weird', "plain", 'Al"'], ['12" single', '"Heroes"', 'say "hi"'], ['"Heroes"', "b"]]
)
def test_stray_quotes_in_tsv_are_text(write, names):
    path = write("a.tsv", "id\tname\n" + "".join(f"{n}\t{name}\n" for n, name in enumerate(names)))
    assert [record.name for record in read_text_table(path)] == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,name\na,x\nb,y\na,z\n", "line 4: the id 'a' has other text in line 2"),
        ("id,name\n,x\n", "line 2: the id is ''"),
        ("sku,title,blurb\na,b,c\n", "--columns id=COLUMN"),
        ("id,foo\na,b\n", "--columns name=COLUMN"),
        ("a,b,c,d\n", "no known header for the id"),
        ("", "empty"),
    ],
)
def test_mistakes_in_text_tables(write, content, message):
    with pytest.raises(InputError, match=message):
        read_text_table(write("a.csv", content))


cells = st.text('ab0 ,;|"\n#é', max_size=8).map(str.strip)


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_saves_is_read_back(write, texts, separator, quoting):
    rows = [(f"0{n}", *text) for n, text in enumerate(texts)]
    writer = csv.writer(buffer := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("id", "name", "description"), *rows])
    assert list(read_text_table(write("a.csv", buffer.getvalue()))) == [TextRecord(*row) for row in rows]


TREE = [(f"n{n}", "part_of" if n % 3 else "is_a", f"n{n // 2}") for n in range(1, 40)]


@pytest.mark.parametrize("header", ["Child,Parent,Kind", "Term,Parent,Link", "Child ID,Parent ID,Link type"])
def test_a_sheet_of_children_and_parents(write, header):
    path = write("a.csv", "\n".join([header, *(f"{h},{t},{r}" for h, r, t in TREE)]))
    assert list(Reader().read_graph(path).splits["training"].itertuples(index=False, name=None)) == TREE


@pytest.mark.parametrize(
    ("top", "row", "message"),
    [
        ("", "{0},{2},{1}", "relations in the third column"),
        ("", "{1},{0},{2}", "relations in the first column"),
        ("Lower,Upper,How", "{0},{2},{1}", "may start with a header"),
        ("", "{0},{2}", "--relation NAME"),
    ],
)
def test_columns_in_an_unknown_order_are_refused(write, top, row, message):
    with pytest.raises(InputError, match=message):
        Reader().read_graph(write("a.csv", "\n".join([top, *(row.format(*triple) for triple in TREE)])))


@pytest.mark.parametrize(
    "top",
    [
        "Term ID,Term name,Def,Exact synonyms",
        "Class ID,Preferred Label,Definitions,Synonyms",
        "ID,Label,Textual definition,Alternative term\nID,LABEL,A IAO:0000115,A IAO:0000118",
    ],
)
def test_the_headers_of_ontology_tools(write, top):
    table = read_text_table(write("a.csv", f"{top}\nA:1,rib,A bone.,costa\n"))
    assert list(table) == [TextRecord("A:1", "rib", "A bone.", ("costa",))]


@pytest.mark.parametrize(
    "text", ["[Term]\nid: A:1\nname: rib\n", "@prefix a: <http://example.org/> .\na:b a:c a:d .\n"]
)
@pytest.mark.parametrize("read", [read_text_table, read_triples])
def test_an_ontology_is_never_read_as_a_table(write, text, read):
    with pytest.raises(InputError, match="holds an ontology"):
        read(write("new.obo.txt", text))


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet.gzip"])
def test_parquet_text_that_is_stored_as_bytes(tmp_path, name):
    pd.DataFrame({"head": ["é".encode()], "relation": [b"r"], "tail": [b"007"]}).to_parquet(tmp_path / name)
    assert read_triples(tmp_path / name).to_numpy().tolist() == [["é", "r", "007"]]
    with pytest.raises(InputError, match="not UTF-8"):
        read_triples(pd.DataFrame([(b"\xff", "r", "b")]))
