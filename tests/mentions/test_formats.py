import gzip
import sys
import zipfile

import pytest

from pykeen_ate.datasets.readers import read_text_table
from pykeen_ate.errors import InputError
from pykeen_ate.mentions import Mentions, build_index
from pykeen_ate.mentions.documents import MAX_FILE_BYTES, MAX_RECORD_BYTES
from pykeen_ate.mentions.readers import Corpus
from pykeen_ate.mentions.sentences import split_sentences
from tests.mentions.files import write_pdf, write_word, write_workbook

FACT = "Paris is in France, café and all."
HTML = """<html><head><meta charset="windows-1252"><style>p {}</style><script>York = Paris</script><body>
<nav>York Paris</nav><h1>Places</h1><!-- York Paris --><p><b>Par</b>is<sup><a href="#1">[1]</a></sup> is in<br>
<a href="york.html">Fra&shy;nce</a>, café and&nbsp;all.<p>"""
MARKDOWN = "# Places\n\n**Paris** is in\n[France](https://example.org/York_(city)), `café` and _all_.<!-- York -->\n"


def sentences(*paths):
    return [(x.text, document.place(x.start)) for document in Corpus(*paths) for x in split_sentences(document)]


WRITERS = {
    "a.pdf, page 2": lambda path: write_pdf(path, [["Places."], [FACT]]),
    "locked.pdf, page 1": lambda path: write_pdf(path, [["Places", FACT]], password=""),  # only against editing
    "a.docx, paragraph 2": lambda path: write_word(path, ["Places", "", FACT]),
    "a.html, paragraph 2": lambda path: path.write_bytes(HTML.encode("cp1252")),
    "a.HTM, paragraph 2": lambda path: path.write_bytes(f"<div>Places</div>{FACT}".encode()),
    "a.md, paragraph 2": lambda path: path.write_bytes(MARKDOWN.encode("utf-16")),
    "a.md.gz, paragraph 2": lambda path: path.write_bytes(gzip.compress(MARKDOWN.encode())),
    "a.txt, line 3": lambda path: path.write_bytes(f"Places\n\n{FACT}".encode()),
    "a.csv, line 2, column Text": lambda path: path.write_bytes(f"Text\n{FACT}\n".encode()),
    "a.csv, line 4 (17), column Abstract": lambda path: path.write_bytes(
        f"My notes\nPMID;Year;Abstract\n;;\n17;1990;{FACT}".encode()
    ),
    "a.xlsx, row 2 (Places), column Full text": lambda path: write_workbook(
        path, one=[["Title", "Full text"], ["Places", FACT]]
    ),
    "a.xlsx, sheet two, row 2, column text": lambda path: write_workbook(
        path, one=[["n"], [1]], two=[["text"], [FACT]]
    ),
}


@pytest.mark.parametrize("citation", WRITERS)
def test_each_format_gives_the_sentence_with_its_place(places, read_index, tmp_path, citation):
    path = tmp_path / citation.partition(",")[0]
    WRITERS[citation](path)
    index = build_index(places, path, tmp_path / "index", workers=1)
    ((head, tail, found),) = read_index(index, places)
    assert (head, tail, found.text, found.citation) == ("paris", "france", FACT, citation)
    (batch,) = index.batches(places)
    Mentions.concatenate([batch, batch]).subset([1]).save(tmp_path / "stored")
    assert Mentions.load(tmp_path / "stored").evidence(0, False) == found


def test_a_sentence_of_a_pdf_goes_on_over_lines_and_pages(tmp_path):
    first = "The river that the Romans knew well flows, as everyone in the city who has eyes can see, through"
    divided = "The well-\nknown Ro-\nmans had IL-\n6 and a for-\ntress."
    path = write_pdf(tmp_path / "a.pdf", [["1 Rivers", first], ["Paris. It is long."], [divided]])
    assert sentences(path)[:4] == [
        ("1 Rivers", "page 1"),
        (f"{first} Paris.", "page 1"),
        ("It is long.", "page 2"),
        ("The well-known Romans had IL-6 and a fortress.", "page 3"),
    ]
    assert ("Journal of Places", "page 3") in sentences(path)


def test_scanned_pages_among_others_are_named(tmp_path, caplog):
    assert (FACT, "page 2") in sentences(write_pdf(tmp_path / "a.pdf", [None, [FACT], [], None]))
    assert "a.pdf: did not read page(s) 1, 4, which are scanned" in caplog.text


def _cut_short(path):
    path.write_bytes(path.read_bytes()[:300])


def _sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size + 1)


def _zip(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", content)


BAD_FILES = {
    "scan.pdf has no text to read: it is scanned": lambda path: write_pdf(path, [None, None]),
    "secret.pdf is encrypted": lambda path: write_pdf(path, [[FACT]], password="secret"),
    "cut.pdf is cut short": lambda path: _cut_short(write_pdf(path, [[FACT]])),
    "empty.pdf is cut short": lambda path: path.touch(),
    "secret.docx is encrypted": lambda path: path.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)),
    "secret.xlsx is encrypted": lambda path: path.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)),
    "cut.docx is cut short": lambda path: _cut_short(write_word(path, [FACT])),
    "other.docx is damaged or no Word document": lambda path: _zip(path, "<w:document"),
    "pictures.docx has no text": lambda path: write_word(path, []),
    "script.html has no text": lambda path: path.write_text("<script>show()</script>"),
    "empty.html has no text": lambda path: path.touch(),
    "ansi.md, line 1: this is not UTF-8": lambda path: path.write_bytes(FACT.encode("cp1252")),
    "wide.csv, line 2: 3 cells": lambda path: path.write_bytes(f"id,text\n1,{FACT}".encode()),
    "large.docx unpacks to more than 32 MiB": lambda path: _zip(path, bytes(2**25 + 1)),
    "large.pdf is larger than 256 MiB": lambda path: _sparse(path, MAX_FILE_BYTES),
    "large.csv is larger than 256 MiB": lambda path: _sparse(path, MAX_FILE_BYTES),
    "large.html is larger than 16 MiB": lambda path: _sparse(path, MAX_RECORD_BYTES),
}


def test_every_bad_file_is_named_with_its_cause(tmp_path):
    for message, write in BAD_FILES.items():
        write(tmp_path / message.split()[0].rstrip(","))
    with pytest.raises(InputError, match="is encrypted"):
        list(Corpus(tmp_path).readable([]))

    write_word(tmp_path / "good.docx", [FACT])
    (tmp_path / "~$good.docx").touch()
    with pytest.raises(InputError) as caught:
        list(Corpus(tmp_path))
    assert [message for message in BAD_FILES if message not in str(caught.value)] == []
    assert "\n" not in str(caught.value)

    problems = []
    assert [document.source for document in Corpus(tmp_path).readable(problems)] == ["good.docx"]
    assert " ".join(problems) == str(caught.value)


def test_a_pdf_of_too_many_pages_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pykeen_ate.mentions.formats.pdf.MAX_PAGES", 1)
    with pytest.raises(InputError, match="more than 1 pages"):
        sentences(write_pdf(tmp_path / "a.pdf", [[FACT], [FACT]]))


def test_a_table_without_text_is_an_error_unless_it_lies_in_a_folder(tmp_path, caplog):
    (tmp_path / "facts.tsv").write_text("head\trelation\ttail\n")
    (tmp_path / "a.txt").write_text("Paris.")
    (tmp_path / "empty.md").touch()
    assert sentences(tmp_path) == [("Paris.", "line 1")]
    assert "empty.md has no text" in caplog.text
    assert "facts.tsv has no column of text" in caplog.text
    with pytest.raises(InputError, match=r"no column of text, as its first row is \['head'"):
        sentences(tmp_path / "facts.tsv")


def test_several_paths_keep_files_of_one_name_apart(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.txt").write_text(folder)
    corpus = Corpus(tmp_path / "a", tmp_path / "b", tmp_path / "a" / "x.txt")
    assert [(x.text, x.source[-7:]) for x in corpus] == [("a", "a/x.txt"), ("b", "b/x.txt")]


@pytest.mark.parametrize(("name", "module"), [("a.pdf", "pypdfium2"), ("a.docx", "mammoth")])
def test_a_format_names_its_extra(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"\[documents\]"):
        sentences(tmp_path)


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ("Uses [Empire](https://example.org/S1) and [at](/at.html 'At').", "Uses Empire and at."),
        ("A [river [old]](https://example.org/Seine_(river)) (long).", "A river [old] (long)."),
        ("Has [Fe(CN)6](3-) and a*b*c.", "Has [Fe(CN)6](3-) and a*b*c."),
    ],
)
def test_a_link_in_a_description_is_read_as_its_words(description, words):
    assert read_text_table({"a": {"name": "a", "description": description}})[0].description == words
