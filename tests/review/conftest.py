"""A small ontology with known gaps and faults, a run trained on it, and clients for its review page."""

import html
import http.client
import json
import re
import time
import urllib.parse
from typing import NamedTuple

import pytest

import pykeen_ate
from pykeen_ate.curation.common.proposals import Edge, Proposal, proposal_table
from pykeen_ate.curation.common.tables import export_table
from pykeen_ate.review import ReviewServer

KINDS = ["bird", "fish", "insect", "reptile", "spider", "snail"]
COLOURS = ["red", "green", "blue", "yellow", "black", "white", "grey"]
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PATIENCE_SECONDS = 120


def zoo_terms():
    """Give each term's name, definition and parents. The red ones hang too high, and one fish is filed as a bird."""
    terms = [("animal", "A living thing that moves.", [])]
    terms += [(kind, f"An animal of the {kind} kind.", ["animal"]) for kind in KINDS]
    for kind in KINDS:
        for colour in COLOURS:
            parent = "animal" if colour == "red" else "bird" if (colour, kind) == ("blue", "fish") else kind
            terms.append((f"{colour} {kind}", f"A {kind} that is {colour}.", [parent]))
    return [*terms, (MARKUP, f"A snail that is {MARKUP}.", ["snail", "animal"])]


IDS = {name: f"ZOO:{number:07}" for number, (name, *_) in enumerate(zoo_terms(), start=1)}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    text = "format-version: 1.4\nontology: zoo\ndata-version: 2024-05-01\n"
    for name, definition, parents in zoo_terms():
        text += f"\n[Term]\nid: {IDS[name]}\nname: {name}\ndef: {json.dumps(definition)} []\n"
        text += "".join(f"is_a: {IDS[parent]}\n" for parent in parents)
    folder = tmp_path_factory.mktemp("zoo")
    (folder / "zoo.obo").write_text(text)
    options = {"model": "ZeroShotFusion", "model_kwargs": {"encoder": "skipgram"}, "device": "cpu"}
    return pykeen_ate.save(pykeen_ate.train(folder / "zoo.obo", **options), folder / "run")


@pytest.fixture(scope="session")
def predictor(run):
    return pykeen_ate.load(run, device="cpu")


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Client:
    """Uses a server as one tab does, without a browser."""

    def __init__(self, url):
        self.url = urllib.parse.urlsplit(url)

    def send(self, path, body=None, headers=(), method=None):
        connection = http.client.HTTPConnection(self.url.netloc, timeout=PATIENCE_SECONDS)
        headers = {"Content-Type": "application/x-www-form-urlencoded", **dict(headers)}
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, view, **arguments):
        """Give a view, once its queues are ready."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while " data-poll" in (reply := self.send(f"{self.url.path}{view}?{urllib.parse.urlencode(arguments)}")).text:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return reply

    def post(self, view, **fields):
        cells = {name: json.dumps(x.to_cells()) if isinstance(x, Proposal) else x for name, x in fields.items()}
        return self.send(self.url.path + view, urllib.parse.urlencode(cells))

    def shown(self, view, **arguments):
        """Give the proposal that a queue shows."""
        form = self.get(view, **arguments).text.partition('id="decide"')[2]
        return Proposal.from_cells(json.loads(html.unescape(re.search('name="row" value="(.*?)"', form)[1])))

    def rows(self, view):
        """Give the proposals of a queue's list."""
        anchors = re.findall(r'<li><a href=".*?at=(\w+)"', self.get(view).text)
        return [self.shown(view, at=anchor) for anchor in anchors]

    def undo_form(self, view, **cells):
        """Give the fields that a view's first button Undo sends, or the first for a row with these cells."""
        form = self.get(view).text.partition('/undo"')[2].partition("</form>")[0]
        fields = [(name, html.unescape(value)) for name, value in re.findall(r'name="(.*?)" value="(.*?)"', form)]
        row = next(value for name, value in fields if name == "row" and cells.items() <= json.loads(value).items())
        return dict(fields) | {"row": row}

    def undo(self, view, **cells):
        assert self.post("undo", **self.undo_form(view, **cells)).status == 303

    def listed(self, view, **arguments):
        """Give the rows of a queue's list, as words."""
        items = re.findall(r"<li><a .*?<span>(.*?)<small class=", self.get(view, **arguments).text, flags=re.DOTALL)
        return [" ".join(html.unescape(re.sub("<.*?>", " ", item)).split()) for item in items]


@pytest.fixture
def decisions(tmp_path):
    return tmp_path / "decisions.tsv"


@pytest.fixture
def serve(predictor, decisions):
    """Give a function that starts a server, and gives a client for it."""
    servers = []

    def start(**options):
        servers.append(ReviewServer(predictor, decisions, **options))
        client = Client(servers[-1].url)
        client.server = servers[-1]
        return client

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def page(serve):
    return serve()


@pytest.fixture(scope="session")
def edge():
    """Give a function that makes a row about an ``is_a`` edge between two names."""

    def make(head, tail, action="add", replaces=(), probability=0.5):
        replaced = tuple(Edge(IDS[head], "is_a", IDS[parent]) for parent in replaces)
        return Proposal(action, IDS[head], "is_a", IDS[tail], probability, head, "is_a", tail, replaces=replaced)

    return make


@pytest.fixture
def sheet(decisions, edge):
    """Start the file with undecided rows, so that the suggestions open with these whatever the model thinks."""
    rows = [
        edge("red bird", "bird", probability=0.99),
        edge("red fish", "fish"),
        edge("green fish", "red fish", probability=0.1),
    ]
    export_table(proposal_table(rows), str(decisions))
