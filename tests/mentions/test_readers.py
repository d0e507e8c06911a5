import bz2
import gzip
import json
import lzma
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import MentionIndex, build_index
from pykeen_ate.mentions.documents import MAX_RECORD_BYTES, Document
from pykeen_ate.mentions.readers import Corpus
from pykeen_ate.mentions.sentences import split_sentences

TEXT = "Café one.\n\nParis is in France.\n"
LINE = json.dumps({"text": TEXT}).encode() + b"\n"
PAGE = b"<page><title>A</title><revision><text>Paris</text></revision></page>\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TEXT.encode()),
        ("a.TXT", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.txt", TEXT.replace("\n", "\r\n").encode("utf-16")),
        ("a.jsonl", LINE.decode().encode("utf-16")),
        ("a.txt.gz", gzip.compress(TEXT.encode())),
        ("a.jsonl.bz2", bz2.compress(LINE)),
        ("a.jsonl.xz", lzma.compress(LINE)),
        ("a.jsonl", b"\xef\xbb\xbf\r\n" + LINE.replace(b"text", b"Text").replace(b"\n", b"\r\n\r\n")),
        ("a.jsonl", json.dumps({"paragraphs": TEXT.split("\n\n"), "spans": None}).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert [document.text for document in Corpus(tmp_path)] == [TEXT]


def test_a_dump_names_its_extra(places, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mwparserfromhell", None)
    (tmp_path / "a.xml").write_bytes(b"<mediawiki>" + PAGE + b"</mediawiki>")
    with pytest.raises(InputError, match=r"\[wikipedia\]"):
        build_index(places, tmp_path / "a.xml", tmp_path / "index", workers=1)


def test_parquet(tmp_path):
    spans = [[{"start": 0, "end": 4, "entity": "cafe"}], None]
    pq.write_table(pa.table({"Text": [TEXT, "More."], "id": [7, None], "spans": spans}), tmp_path / "a.parquet")
    assert list(Corpus(tmp_path)) == [Document(TEXT, "7", spans=((0, 4, "cafe"),)), Document("More.", "a.parquet:2")]
    pq.write_table(pa.table({"body": [TEXT]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="needs a column called 'text', but has body"):
        list(Corpus(tmp_path))


def test_a_folder_is_read_in_order_and_says_what_it_skips(tmp_path, caplog):
    (tmp_path / "a").mkdir()
    for name in ("b.txt", "a/c.txt", ".hidden.txt", "d.odt"):
        (tmp_path / name).write_text(TEXT, encoding="utf-8")
    assert [document.source for document in Corpus(tmp_path)] == ["a/c.txt", "b.txt"]
    assert "d.odt" in caplog.text


def test_offsets_point_into_a_long_file(places, read_index, tmp_path, monkeypatch):
    monkeypatch.setattr("pykeen_ate.mentions.documents._BLOCK_CHARACTERS", 40)
    (tmp_path / "a.txt").write_text(TEXT * 9, encoding="utf-8")
    rows = read_index(build_index(places, tmp_path / "a.txt", tmp_path / "index"), places)
    assert len({found.offset for *_, found in rows}) == 9
    assert all((TEXT * 9).startswith(found.text, found.offset) for *_, found in rows)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["Mr", "É😀", "ok", ".", "?", "。", " ", "\n", "\r\n", '"', "(", "\u2028"])).map("".join)
)
def test_sentences_lose_no_text(text):
    sentences = list(split_sentences(Document(text, "")))
    assert all(text.startswith(sentence.text, sentence.start) for sentence in sentences)
    assert "".join("".join(sentence.text for sentence in sentences).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINE + LINE[:-9], "line 2: expected one JSON object"),
        ("a.jsonl", LINE + b"[1]", "line 2: expected one object"),
        ("a.jsonl", b'{"body": "x"}', "line 1: the record has no 'text'"),
        ("a.jsonl", b'{"text": 5}', "line 1: 'text' must be a string"),
        ("a.jsonl", rb'{"text": "\ud800"}', "line 1: the text has half of a surrogate"),
        ("a.jsonl", b'{"text": "x", "spans": [[0, 1]]}', "line 1: 'spans' must be a list like"),
        ("a.jsonl", b'{"text": "x", "spans": [{"start": 0, "end": 9, "entity": "a"}]}', "line 1: the span 0:9"),
        ("a.jsonl", b"[" * 100_000, "line 1: the record is nested more than 100"),
        ("a.jsonl", b'{"text": "x", "y": ' + b"[" * 101 + b"]" * 101 + b"}", "line 1: the record is nested"),
        ("a.jsonl.gz", gzip.compress(LINE * 3)[:-6], "line 4: the file is cut short"),
        ("a.txt.gz", b"plain", "line 1: the file is cut short, damaged"),
        ("a.txt.gz", gzip.compress(b"x" * (MAX_RECORD_BYTES + 1), 1), "line 1: the record is larger than 16 MiB"),
        ("a.txt", b"ok\n" + TEXT.encode("cp1252"), "line 2: this is not UTF-8"),
        ("a.txt", "Paris".encode("utf-16-le"), "line 1: this has NUL bytes"),
        ("a.parquet", b"PAR1 cut", "row 1: the file is cut short"),
        ("a.xml", b"<mediawiki>\n" + PAGE, "line 3: the XML is cut short"),
        ("a.xml.bz2", bz2.compress(b"<mediawiki>" + PAGE)[:-9], "line 1: the file is cut short"),
        ("a.xml", b"<html/>", "line 1: a MediaWiki dump starts with"),
        ("a.xml", b'<!DOCTYPE m [<!ENTITY a "aa">]><mediawiki>&a;</mediawiki>', "line 1: a dump has no DOCTYPE"),
        ("a.xml", b"<mediawiki>" + b"<a>" * 200, "line 1: elements are nested more than 100"),
        (
            "a.xml.gz",
            gzip.compress(b"<mediawiki>\n<page>" + b"x" * MAX_RECORD_BYTES, 1),
            "line 2: the record is larger",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_position_and_leaves_no_index(places, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}, {message}") as caught:
        build_index(places, tmp_path / name, tmp_path / "index", workers=1)
    assert "\n" not in str(caught.value)
    with pytest.raises(InputError, match="unfinished"):
        MentionIndex(tmp_path / "index")


@pytest.mark.parametrize(
    ("name", "message"), [("no.txt", "does not exist"), ("a.odt", "no corpus"), ("a.txt", "no text")]
)
def test_no_corpus(places, tmp_path, name, message):
    for empty in ("a.odt", "a.txt"):
        (tmp_path / empty).touch()
    with pytest.raises(InputError, match=message):
        build_index(places, tmp_path / name, tmp_path / "index")
