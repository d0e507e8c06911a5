"""What the page promises, on servers that the tests start."""

import errno
import html
import json
import os
import queue
import re
import socket
import time
import urllib.parse
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pandas as pd
import pytest

from pykeen_ate import InputError, Predictor
from pykeen_ate.curation.common.proposals import Proposal, proposal_table
from pykeen_ate.curation.decisions import read_decisions
from pykeen_ate.graph.schema import Schema
from pykeen_ate.review import ReviewServer, queues, views
from pykeen_ate.review.guard import MAX_REQUEST_BYTES
from pykeen_ate.review.search import SearchIndex
from pykeen_ate.text.table import TextRecord, TextTable
from tests.review.conftest import COLOURS, IDS, KINDS, MARKUP, PATIENCE_SECONDS

VIEWS = ["suggestions", "audit", "requests", "predictions", "decisions", "new", "search", "review.js", "download/kgcl"]


def decided(path):
    return [(row.decision, row.head_name, row.tail_name) for row in read_decisions(path)]


def test_the_queues_are_the_predictors_tables(page, predictor):
    findings = predictor.audit(500).query("finding != 'unlikely' or probability >= 0.01")
    for view, table in (("suggestions", predictor.suggest(500)), ("audit", findings)):
        listed = page.listed(view)
        assert len(listed) == min(40, len(table)) > 0
        for words, row in zip(listed, table.itertuples(), strict=False):
            assert row.head_name in words
            assert words.endswith(row.tail_name)


def test_filters(sheet, page):
    every, fish = page.listed("suggestions"), page.listed("suggestions", under="Fish", relation="is_a")
    assert "red fish is a fish" in fish
    assert all("fish" in words for words in fish)
    assert not all("fish" in words for words in every)
    assert every[:3] == ["red bird is a bird", "red fish is a fish", "green fish is a red fish"]
    assert page.listed("suggestions", least=50)[:2] == every[:2]
    assert every[1] not in page.listed("suggestions", least=51)
    assert "No proposal passes these filters" in page.get("suggestions", relation="part_of").text
    assert "Did you mean" in page.get("suggestions", under="fishh").text
    assert page.listed("audit", finding="redundant") == [f"remove · redundant {MARKUP} is a animal"]


def test_an_accepted_edge_counts_at_once_and_undo_takes_it_back(sheet, page, predictor, decisions, edge):
    row = edge("red fish", "green fish", replaces=["animal"])
    redundant, opposite = "red fish is a fish", "green fish is a red fish"
    assert {redundant, opposite} <= set(page.listed("suggestions", under="fish"))
    assert page.post("decide", row=row, verb="accept").status == 303
    assert decided(decisions) == [("accept", "red fish", "green fish")]
    assert {redundant, opposite}.isdisjoint(page.listed("suggestions", under="fish"))
    assert "red fish" in page.get("term", id=IDS["green fish"]).text.partition('class="edges"')[2].partition("</dl>")[0]
    assert predictor.explain("red fish", "is_a", "green fish").known == ""
    page.undo("suggestions")
    assert decided(decisions) == []
    assert {redundant, opposite} <= set(page.listed("suggestions", under="fish"))


def test_a_skipped_row_goes_last_and_is_not_written(page, decisions):
    first = page.shown("suggestions")
    page.post("decide", row=first, verb="skip")
    assert page.shown("suggestions").key != first.key
    page.undo("suggestions")
    assert page.shown("suggestions").key == first.key
    assert not decisions.exists()


def test_choosing_an_alternative_rejects_the_proposal_unless_that_follows(page, decisions, edge):
    assert 'name="instead"' in page.post("alternatives", row=edge("red bird", "fish")).text
    page.post("decide", row=edge("red bird", "fish"), instead=edge("red bird", "bird", replaces=["animal"]))
    better = edge("red fish", "green fish", replaces=["animal"])
    page.post("decide", row=edge("red fish", "fish"), instead=better)
    chosen = [("accept", "red bird", "bird"), ("reject", "red bird", "fish"), ("accept", "red fish", "green fish")]
    assert decided(decisions) == chosen
    page.undo("decisions", head_name="red bird", tail_name="bird")
    assert decided(decisions) == chosen[2:]


def test_a_merge_can_be_turned_around(page, decisions, predictor):
    row = Proposal("merge", IDS["red fish"], "", IDS["green fish"], finding="duplicate")
    page.post("decide", row=row, instead=predictor.alternatives(row)[0])
    assert predictor.outcome(decisions).merged == {IDS["green fish"]: IDS["red fish"]}
    assert len(decided(decisions)) == 1


def test_search_and_predictions(page, predictor):
    assert "7 terms match" in page.get("search", q="that BIRD").text
    assert page.get("search", q="fish").text.partition('class="rows"')[2].split("?id=")[1].startswith(IDS["fish"])
    found = [x.label for x in SearchIndex(TextTable(map(TextRecord, ["barred", "dark red", "Red"]))).find("red")]
    assert found == ["Red", "dark red", "barred"]
    assert "No term matches" in page.get("search", q="unicorn").text
    assert page.get("term", id="unicorn").status == 404
    page.post("predict", id=IDS["red bird"], relation="is_a", end="head")
    table = predictor.propose(head="red bird", relation="is_a", k=10)
    assert page.listed("predictions") == [f"red bird is a {name}" for name in table["tail_name"]] != []


def test_a_sheet_of_requests_with_a_bad_row(serve, tmp_path):
    requests = tmp_path / "requests.csv"
    requests.write_text("Label,Definition,Parent\npink bird,A pink bird.,bird\n,No name.,\n")
    page = serve(requests=requests)
    assert "add · suggested parent pink bird is a bird" in page.listed("requests")
    assert "line 3" in page.get("requests").text


def test_a_later_start_takes_its_queues_from_the_cache(serve, monkeypatch):
    first = serve().listed("suggestions")
    monkeypatch.setattr(Predictor, "suggest", lambda *_: pytest.fail("It was worked out again."))
    later = serve()
    assert 'id="decide"' in later.send(later.url.path + "suggestions").text
    assert later.listed("suggestions") == first


def test_a_slow_or_failing_queue_says_so_and_holds_up_no_decision(serve, decisions, edge, monkeypatch):
    def suggest(*_):
        may_end.wait(PATIENCE_SECONDS)
        raise InputError("This model cannot suggest.")

    may_end = Event()
    monkeypatch.setattr(queues, "QUEUE_LENGTH", 7)
    monkeypatch.setattr(Predictor, "suggest", suggest)
    page = serve()
    assert "Looking for missing links" in page.send(page.url.path + "suggestions").text
    page.post("decide", row=edge("red bird", "fish"), verb="reject")
    assert decided(decisions) == [("reject", "red bird", "fish")]
    may_end.set()
    assert "This model cannot suggest." in page.get("suggestions").text


# Nothing is lost.


def test_two_servers_and_two_tabs_on_each_lose_no_decision(serve, decisions, edge):
    def work(page, colour):
        return [page.post("decide", row=edge(f"{colour} {kind}", "red bird"), verb="reject").status for kind in KINDS]

    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(work, [serve(), serve()] * 2, COLOURS[1:5]))
    assert statuses == [[303] * len(KINDS)] * 4
    assert len(decided(decisions)) == 4 * len(KINDS)


def test_a_stale_tab_cannot_overwrite_or_contradict_a_decision(serve, decisions, edge):
    one, other = serve(), serve()
    one.post("decide", row=edge("red bird", "red fish", replaces=["animal"]), verb="accept")
    for row, verb, message in [
        (edge("red bird", "red fish"), "reject", "accepted meanwhile"),
        (edge("red fish", "red bird"), "accept", "contradict it"),
        (edge("red bird", "bird", replaces=["animal"]), "accept", "changed what this would replace"),
    ]:
        reply = other.post("decide", row=row, verb=verb)
        assert (reply.status, message in reply.text) == (409, True)
    assert decided(decisions) == [("accept", "red bird", "red fish")]


def test_an_edit_while_it_runs_counts_and_is_kept(page, decisions, edge):
    first = page.shown("suggestions")
    edited = f"ask Bo;{first.head};is_a;{first.tail};Reject"
    decisions.write_text(f"Note;Head;Relation;Tail;Decision\n{edited}\n")
    assert page.shown("suggestions").key != first.key
    page.post("decide", row=edge("red bird", "animal", "remove"), verb="reject")
    assert decisions.read_text().splitlines()[1].startswith(edited)
    assert len(decided(decisions)) == 2


def test_an_edit_that_breaks_the_file_is_shown_and_not_written_over(page, decisions, edge):
    decisions.write_text(broken := "head\trelation\ttail\tdecision\nred fish\tis_a\tfish\tperhaps\n")
    for reply in (page.get("suggestions"), page.post("decide", row=edge("red bird", "fish"), verb="reject")):
        assert (reply.status, "line 2: the decision" in reply.text) == (409, True)
    assert decisions.read_text() == broken


def test_an_old_copy_saved_over_the_file_loses_no_decision(serve, decisions, edge):
    page = serve()
    page.post("decide", row=edge("red bird", "fish"), verb="reject")
    old_copy = decisions.read_bytes()
    page.post("decide", row=edge("red fish", "bird"), verb="reject")
    decisions.write_bytes(old_copy)
    later = serve()
    text = later.get("suggestions").text
    assert "1 decision made on this page is no longer in decisions.tsv" in text
    later.post("restore", verb="restore", lost=text.partition('name="lost" value="')[2].partition('"')[0])
    assert decided(decisions) == [("reject", "red bird", "fish"), ("reject", "red fish", "bird")]
    assert 'id="lost"' not in page.get("suggestions").text


def test_a_write_that_fails_is_shown_as_failed(page, decisions, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    row = page.shown("suggestions")
    monkeypatch.setattr(os, "fsync", full)
    reply = page.post("decide", row=row, verb="accept")
    assert (reply.status, "Not saved" in reply.text, "No space left" in reply.text) == (500, True, True)
    assert not decisions.exists()
    assert page.shown("suggestions").key == row.key


def test_undo_in_an_old_tab_erases_no_newer_decision(serve, decisions, edge):
    old, new = serve(), serve()
    old.post("decide", row=edge("red bird", "fish"), verb="reject")
    form = old.undo_form("suggestions")
    new.undo("decisions")
    new.post("decide", row=edge("red bird", "fish"), verb="reject")
    assert old.post("undo", **form).status == 409
    assert decided(decisions) == [("reject", "red bird", "fish")]


def test_a_row_that_was_typed_by_names_can_be_decided_on_the_page(page, decisions, edge):
    decisions.write_text(typed := "head\trelation\ttail\tdecision\nred bird\tis a\tBird\taccept\n")
    reply = page.post("decide", row=edge("red bird", "bird"), verb="reject")
    assert (reply.status, "accepted meanwhile" in reply.text, decisions.read_text()) == (409, True, typed)
    page.undo("decisions")
    assert page.post("decide", row=edge("red bird", "bird"), verb="reject").status == 303
    assert decisions.read_text() == typed.replace("accept", "reject")


def test_an_old_copy_cannot_turn_a_rejection_into_an_acceptance(page, predictor, decisions, edge):
    page.post("decide", row=edge("red bird", "green bird", replaces=["animal"]), verb="accept")
    old_copy = decisions.read_bytes()
    page.undo("decisions")
    page.post("decide", row=edge("red bird", "green bird"), verb="reject")
    decisions.write_bytes(old_copy)
    with pytest.raises(InputError, match="you rejected it on the review page"):
        predictor.export(decisions, "kgcl")
    text = page.get("decisions").text
    assert ("where the file now says accept" in text, "Download KGCL" in text) == (True, False)
    page.post("restore", verb="restore", lost=text.partition('name="lost" value="')[2].partition('"')[0])
    assert decided(decisions) == [("reject", "red bird", "green bird")]


# What is shown is what is exported.


def test_also_removes_leaves_out_an_edge_that_is_to_stay(sheet, page, predictor, decisions, edge):
    assert "Also removes" in page.get("suggestions").text
    page.post("decide", row=edge("red bird", "animal", "remove"), verb="reject")
    assert page.shown("suggestions").tail_name == "bird"
    assert "Also removes" not in page.get("suggestions").text
    assert predictor.suggest(decisions=decisions).query("head_name == 'red bird'")["replaces"].tolist()[:1] == [""]


def test_the_page_says_what_returns_and_what_waits(page, decisions, edge):
    rows = [edge(MARKUP, "snail", "remove"), edge("blue fish", "bird", "remove")]
    proposal_table(rows).to_csv(decisions, sep="\t", index=False)
    page.post("decide", row=page.shown("audit", finding="redundant"), verb="accept")
    assert re.search("Also adds</b>.*is a</span> animal</ins>", page.get("audit").text, flags=re.DOTALL)
    page.post("decide", row=rows[0], verb="accept")
    assert "blue fish would have no parent left" in page.get("audit").text
    page.post("decide", row=rows[1], verb="accept")
    assert page.get("download/kgcl").text == f"delete edge {IDS[MARKUP]} rdfs:subClassOf {IDS['snail']}\n"
    assert "It holds every accepted change" not in page.get("decisions").text


def test_a_merge_that_makes_a_cycle_or_an_orphan_is_not_offered(page, predictor):
    cycle, orphan, sound = (
        Proposal("merge", IDS[gone], "", IDS[kept])
        for gone, kept in [("green bird", "animal"), ("animal", "bird"), ("bird", "animal")]
    )
    assert predictor.open_proposals([cycle, orphan, sound]) == [sound]
    assert predictor.alternatives(sound) == []
    assert page.post("decide", row=cycle, verb="accept").status == 409


PINK = {"name": "pink bird", "definition": "A bird.", "parent": "bird"}


def accept_parent(page, parent):
    row = next(row for row in page.rows("requests") if (row.action, row.tail_name) == ("add", parent))
    assert page.post("decide", row=row, verb="accept").status == 303
    return row


@pytest.mark.parametrize("first", ["A bird.", ""])
@pytest.mark.parametrize("is_undone", [True, False])
def test_a_retyped_term_is_exported_with_its_new_text(page, first, is_undone):
    page.post("new", **PINK | {"definition": first, "synonyms": "rosy bird"})
    accept_parent(page, "bird")
    if is_undone:
        page.undo("requests")
    page.post("new", **PINK | {"definition": "A bird that is pink.", "synonyms": "rosy bird" * is_undone})
    if is_undone:
        accept_parent(page, "bird")
    assert page.get("download/kgcl").text.splitlines()[1:3] == [
        "add definition 'A bird that is pink.' to new:pink_bird",
        "create exact synonym 'rosy bird' for new:pink_bird",
    ]


def test_place_says_that_the_decisions_text_counts(page, predictor, decisions):
    page.post("new", **PINK)
    accept_parent(page, "bird")
    table = predictor.place(pd.DataFrame([PINK | {"definition": "Another."}]), decisions=decisions)
    assert "the decisions have another definition" in table.attrs["problems"][0]


def test_a_request_is_found_and_leaves_its_queue_once_it_is_placed(page):
    page.post("new", **PINK)
    assert "request</span>" in page.get("search", q="pink").text
    assert "This is a request" in page.get("term", id="new:pink_bird").text
    assert sum(row.finding.endswith("parent") for row in page.rows("requests")) > 1
    accept_parent(page, "bird")
    assert {row.finding for row in page.rows("requests")} <= {"child", "relation"}


def test_a_suggested_parent_never_vanishes(page):
    page.post("new", name="green birds", definition="A bird that is green.", parent="green bird")
    rows = {row.finding: row for row in reversed(page.rows("requests"))}
    assert (rows["duplicate"].tail_name, rows["duplicate"].probability > 0.5) == ("green bird", True)
    assert rows["suggested parent"].evidence.startswith("The suggested parent may be the same term")
    page.post("new", **PINK | {"parent": "brid"})
    assert "pink bird: its suggested parent was not judged" in page.get("requests").text


def test_a_merged_term_looks_merged(page):
    page.post("decide", row=Proposal("merge", IDS["red fish"], "", IDS["green fish"]), verb="accept")
    gone, kept = (page.get("term", id=IDS[name]).text for name in ("red fish", "green fish"))
    assert ("Merged into <a" in gone, "Predict what it lacks" in gone, "Merged into it" in kept) == (True, False, True)
    assert "merged into green fish" in page.get("search", q="red fish").text


@pytest.mark.parametrize("query", ["X:9", "https://example.org/x/1", "<http://purl.obolibrary.org/obo/GO_0000002>"])
def test_search_knows_former_ids_and_iris(query):
    schema = Schema(name="x", entity_ids={"X:9": "X:1", "GO:0000002": "X:1"}, prefixes={"X": "https://example.org/x/"})
    assert SearchIndex([TextRecord("X:1"), TextRecord("X:2")], schema).find(query) == [TextRecord("X:1")]


def test_a_terms_page_says_what_it_does_not_show(page, monkeypatch):
    monkeypatch.setattr(views, "_PAGE_ROWS", 2)
    short, whole = (page.get("term", id=IDS["bird"], **options).text for options in ({}, {"all": 1}))
    assert (short.count(" more</a>"), whole.count(" more</a>")) == (2, 0)
    assert all(f">{colour} bird</a>" in whole for colour in COLOURS[1:])


def test_the_download_tells_of_a_row_about_an_unknown_term(page, decisions):
    rows = ["red bird\tis_a\tbird\taccept", "unicorn\tis_a\tbird\treject"]
    decisions.write_text("\n".join(["head\trelation\ttail\tdecision", *rows]))
    text = page.get("decisions").text
    assert "It holds every accepted change" not in text
    assert "line 3: left out the decision to add unicorn is_a bird" in text


# It is private.


def test_it_listens_on_loopback_only(page):
    assert page.url.hostname == page.server._server.socket.getsockname()[0] == "127.0.0.1"


def test_everything_needs_the_token(serve, decisions, edge):
    page, other = serve(), serve()
    assert len(page.url.path) > 32
    for start in ("/", other.url.path, page.url.path[:-2] + "/", "/%C3%A9/"):
        for view in ("", *VIEWS):
            reply = page.send(start + view)
            assert (reply.status, page.url.path in reply.text) == (403, False)
    assert page.send("/decide", body="verb=accept").status == 403
    assert not decisions.exists()


def test_the_address_on_the_browsers_command_line_works_once(page, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    page.server.open_browser()
    path = urllib.parse.urlsplit(opened.get(timeout=PATIENCE_SECONDS)).path
    assert path != page.url.path
    assert page.send(path).headers["Location"] == page.url.geturl()
    assert page.send(path).status == 403


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "localhost:{port}", 303),
        ("Origin", "http://127.0.0.1:{port}", 303),
        ("Host", "example.org:{port}", 403),
        ("Host", "127.0.0.1", 403),
        ("Origin", "http://example.org", 403),
        ("Origin", "http://127.0.0.1", 403),
        ("Origin", "null", 403),
    ],
)
def test_another_host_or_origin_is_refused(page, decisions, edge, header, value, status):
    body = urllib.parse.urlencode({"verb": "reject", "row": json.dumps(edge("red bird", "fish").to_cells())})
    assert page.send(page.url.path + "decide", body, {header: value.format(port=page.url.port)}).status == status
    assert decisions.exists() == (status == 303)


def test_no_file_is_served_by_path(page, decisions):
    decisions.touch()
    for path in (decisions.name, str(decisions), "static/review.js", "../views.py", "layout.html", "download/..%2Fx"):
        assert page.send(page.url.path + path).status == 404


def test_an_oversized_request_is_refused_before_it_is_read(page):
    reply = page.send(page.url.path + "new", headers={"Content-Length": str(MAX_REQUEST_BYTES + 1)}, method="POST")
    assert reply.status == 413
    assert "needs a name" in page.send(page.url.path + "new", "id=".ljust(MAX_REQUEST_BYTES, "x")).text


@pytest.mark.parametrize(
    "row", ["", "[]", '{"action": "add"}', '{"action": "add", "head": 1, "relation": 2, "tail": 3}']
)
def test_a_damaged_form_is_refused(page, decisions, row):
    assert page.post("decide", row=row, verb="reject").status == 400
    assert not decisions.exists()


def test_text_stays_text_under_a_strict_policy(page, edge):
    page.post("decide", row=edge(MARKUP, "fish"), verb="reject")
    replies = [page.get("term", id=IDS[MARKUP]), page.get("audit", finding="redundant"), page.get("decisions")]
    replies += [page.get("search", q=MARKUP), page.get("term", id=MARKUP), page.get("suggestions", under=MARKUP + "?")]
    for reply in replies:
        assert "<img" not in reply.text
        assert "<img src=x" in html.unescape(reply.text)
    for reply in (*replies, *map(page.get, VIEWS), page.send("/")):
        policy = dict(part.split(maxsplit=1) for part in reply.headers["Content-Security-Policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) <= {"'none'", "'self'", "data:"}
        assert reply.headers["Referrer-Policy"] == "same-origin"


def test_bad_arguments_are_refused_at_the_start(predictor, decisions, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="Cannot listen on port"):
        ReviewServer(predictor, decisions, port=taken.getsockname()[1])
    with pytest.raises(InputError, match=r"missing\.csv"):
        ReviewServer(predictor, decisions, requests=tmp_path / "missing.csv")
    decisions.write_text("head\trelation\ttail\nred fish\tis_a\tfish\n")
    with pytest.raises(InputError, match="no column 'decision'"):
        ReviewServer(predictor, decisions)


def test_closing_survives_a_loop_that_wakes_early(serve):
    server = serve().server
    trigger = server._server.trigger
    signal = trigger._physical_pull

    def signal_late():
        signal()  # as a request's thread may have done just before
        time.sleep(0.2)
        signal()

    trigger._physical_pull = signal_late
    server.close()
    assert not server._thread.is_alive()
