import bz2
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from pykeen_ate.errors import InputError
from pykeen_ate.mentions import Caps, build_index
from pykeen_ate.text.table import TextRecord, TextTable


@pytest.fixture
def link(places, read_index, tmp_path):
    """Give each row as the two ids and the words that name them."""

    def link(corpus, entities=places, **options):
        index = build_index(entities, corpus, tmp_path / "index", workers=1, overwrite=True, **options)
        return [
            (head, found.head and found.text[slice(*found.head)], tail, found.text[slice(*found.tail)])
            for head, tail, found in read_index(index, entities)
        ]

    return link


@pytest.mark.parametrize(
    ("sentence", "found"),
    [
        ("Paris is in the French Republic.", ("france", "French Republic")),
        ("Paris has bridges.", ("bridge", "bridges")),
        ("Paris has actors.", ("actor", "actors")),
        ("Paris is not New York.", ("nyc", "New York")),
        ("Paris loved Up.", ("up", "Up")),
        ("Paris loved Heat.", ("heat", "Heat")),
        ("paris is in france", ("france", "france")),
        ("Paris is up in the heat.", None),
        ("paris is up", None),
        ("Up we went to Paris.", None),
        ("Paris is not Cambridge.", None),
        ("Paris is big. So is France.", None),
        ("Paris is Paris.", None),
    ],
)
def test_names(link, write_jsonl, sentence, found):
    assert [row[2:] for row in link(write_jsonl([sentence]))] == ([found] if found else [])


def test_accents_match_in_either_unicode_form(link, write_jsonl):
    entities = TextTable([TextRecord("z", "Z\u00fcrich"), TextRecord("g", "Gene\u0300ve")])
    assert link(write_jsonl(["From Zu\u0308rich to Gen\u00e8ve."]), entities) == [
        ("z", "Zu\u0308rich", "g", "Gen\u00e8ve")
    ]


def test_case_can_be_ignored(link, write_jsonl):
    assert link(write_jsonl(["Paris is up in the heat."]), match_case=False) == [("paris", "Paris", "heat", "heat")]


def test_a_pair_has_one_row_in_a_sentence_at_its_closest_places(places, write_jsonl, read_index, tmp_path):
    index = build_index(places, write_jsonl(["Paris, the big city, is Paris, France."]), tmp_path / "index")
    assert [(found.head, found.tail) for *_, found in read_index(index, places)] == [((24, 29), (31, 37))]


def test_ambiguous_names_and_long_lists_are_capped(link, write_jsonl):
    entities = TextTable(TextRecord(str(i), "Smith" if i < 11 else f"Name{i}") for i in range(30))
    rows = link(write_jsonl([", ".join(record.name for record in entities)]), entities, caps=Caps(0.2, 10, 4))
    assert {row[0] for row in rows} | {row[2] for row in rows} == {"11", "12", "13", "14"}


def test_a_document_is_about_its_entity(link, write_jsonl):
    records = [{"title": "Paris", "text": "It lies on the Seine."}, {"entity": "york", "text": "York is not France."}]
    assert link(write_jsonl(records)) == [("paris", None, "seine", "Seine"), ("york", "York", "france", "France")]


def test_given_spans_replace_names_and_are_never_cut(link, write_jsonl, caplog):
    text = "Ça va 😀. The city. Of light is in it, unlike York."
    words = {"city. Of light": "paris", "it,": "france", "York": "unknown"}
    spans = [{"start": text.rindex(w), "end": text.rindex(w) + len(w), "entity": id_} for w, id_ in words.items()]
    assert link(write_jsonl([{"text": text, "spans": spans}])) == [("paris", "city. Of light", "france", "it,")]
    assert "1 of the 3 entity ids" in caplog.text


def test_spans_of_another_graph_are_refused(link, write_jsonl):
    with pytest.raises(InputError, match="ids look like 'actor'"):
        link(write_jsonl([{"text": "Paris", "spans": [{"start": 0, "end": 5, "entity": "Q90"}]}]))


def page(title, text, namespace=0, redirect=""):
    redirect = f'<redirect title="{redirect}"/>' if redirect else ""
    revision = f"<revision><text>{escape(text)}</text></revision>"
    return f"<page><title>{title}</title><ns>{namespace}</ns>{redirect}{revision}</page>\n"


@pytest.fixture
def write_dump(tmp_path):
    def write(*pages):
        path = tmp_path / "wiki-pages-articles1.xml-p1p9.bz2"
        xml = f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">\n{"".join(pages)}</mediawiki>'
        path.write_bytes(bz2.compress(xml.encode()))
        return path

    return write


@pytest.mark.parametrize(
    ("markup", "found"),
    [
        ("It is in [[France]].", [("france", "France")]),
        ("It is in [[france#History|''the'' country]].", [("france", "the country")]),
        ("It is on the [[Seine_(river)|river]].", [("seine", "river")]),
        ("It is in [[Gaul]].", [("france", "Gaul")]),
        ("It is not [[Big Apple]].", [("nyc", "Big Apple")]),
        ("It has [[actor]]s &amp; more.", [("actor", "actors")]),
        ("It has a bridge.", [("bridge", "bridge")]),
        ("It is in France, and [[Heat]] is no [[bridge (game)|bridge]].", [("bridge", "bridge")]),
        ("It is.<ref>[[France]]</ref><!-- [[York]] -->{{box|a={{b|[[York]]}}}} [[File:a.png|[[York]]]]", []),
        ("{|\n| [[York]] {{a|}}\n|}\n== [[York]] ==\nIt is {{ in [[France]].", [("france", "France")]),
    ],
)
def test_links_in_a_dump(link, write_dump, markup, found):
    dump = write_dump(
        page("Paris", markup),
        page("Gaul", "#REDIRECT [[France]]", redirect="France"),
        page("New York City", "#REDIRECT [[Big Apple]]"),
        page("Talk:Paris", "[[York]] and [[France]]", namespace=1),
    )
    assert link(dump) == [("paris", None, *tail) for tail in found]


def test_an_articles_own_name_is_its_span(link, write_dump):
    assert link(write_dump(page("Paris", "'''Paris''' is in [[France]]."))) == [("paris", "Paris", "france", "France")]


@pytest.mark.parametrize("bracket", ["{{", "[[", "{|\n", "[http://a "])
def test_deep_markup_is_refused(link, write_dump, bracket):
    with pytest.raises(InputError, match=r"line 2: 'Paris' nests .* more than 100"):
        link(write_dump(page("Paris", bracket * 50_000)))


def test_unclosed_tags_are_text(link, write_dump):
    assert link(write_dump(page("Paris", "<a " * 10_000 + "\n[[France]]"))) == [("paris", None, "france", "France")]


def test_a_real_dump():
    from gensim.test.utils import datapath

    from pykeen_ate.mentions.formats.dumps import read_articles
    from pykeen_ate.mentions.formats.wikitext import strip_markup

    path = datapath("enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2")
    article = strip_markup(next(read_articles(Path(path))))
    assert article.text.strip().startswith("Anarchism is a political philosophy that advocates")
    assert article.text[slice(*article.spans[0][:2])] == article.spans[0].target == "political philosophy"
    assert not any(mark in article.text for mark in ("{{", "[[", "<ref", "=="))
