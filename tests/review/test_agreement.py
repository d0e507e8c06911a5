"""A stateful property test: whatever two tabs and a spreadsheet do to the decisions, all views of them agree."""

import collections
import copy
import csv
import html
import itertools
import json
import random
import re

import pytest

from pykeen_ate import InputError
from pykeen_ate.curation.common.proposals import Edge, Key, Proposal, proposal_table
from pykeen_ate.curation.common.tables import export_table
from pykeen_ate.review.session import QUEUES, Session
from pykeen_ate.review.views import create_app
from pykeen_ate.text.table import TextRecord
from tests.curation.round_trip import assert_no_new_cycle_or_orphan
from tests.review.conftest import IDS

#: So few terms that the rows get in each other's way.
NAMES = ["animal", "bird", "fish", "red bird", "green bird", "red fish", "blue fish"]
OLD = [TextRecord(IDS[name], name) for name in NAMES]
NEW = [TextRecord("new:pink_bird", "pink bird", "A pink bird."), TextRecord("new:rosy_bird", "rosy bird")]
ID_OF = {record.name: record.id for record in (*OLD, *NEW)}
IS_A, STEPS = TextRecord("is_a"), 50


def inputs(text, form):
    """Give the hidden fields of a page's first form that has some attribute."""
    own = text.partition(form)[2].partition("</form>")[0]
    return {name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(.*?)" value="(.*?)"', own)}


def decode(cell):
    return Proposal.from_cells(json.loads(cell))


class Tab:
    """Keeps the last page that it was shown, however old that is."""

    def __init__(self, session):
        self.client, self.page = create_app(session).test_client(), ""

    def get(self, view, **arguments):
        return self.client.get(view, query_string=arguments, follow_redirects=True)

    def submit(self, view, fields):
        reply = self.client.post(view, data=fields, follow_redirects=True)
        assert reply.status_code in {200, 409}
        self.page = reply.text if reply.status_code == 200 else self.page
        return reply.status_code == 200


class Review:
    """Random steps, beside a plain record of the decisions that were asked for."""

    def __init__(self, predictor, path, seed):
        self.predictor, self.path, self.chance = predictor, path, random.Random(seed)
        self.stated = self.graph = self.edges(predictor)
        export_table(proposal_table({row.key: row for row in self.proposals()}.values()), str(path))
        sessions = [Session(predictor, path, None) for _ in range(2)]
        for session in sessions:  # the queues hold the file's rows alone
            session.worker.ready.update(dict.fromkeys(QUEUES, session.worker.ready["requests"]))
        self.tabs, self.observer = [Tab(sessions[0]), Tab(sessions[seed % 2])], Tab(sessions[1])
        #: Each row's decision, as it was last asked for.
        self.asked = {}
        #: Counts how often each row's decision has changed on the page, and what that count was when a tab last looked.
        self.versions, self.seen = collections.Counter(), {}
        self.old_copy, self.done = None, collections.Counter()

    def proposals(self):
        for _ in range(14):
            head, tail = self.chance.sample(OLD, 2)
            yield Proposal.of("add", head, IS_A, tail, finding="missing link")
        for head, _, tail in sorted(self.stated):
            if head in ID_OF.values():
                terms = self.predictor.entities.select([head, tail])
                yield Proposal.of("remove", terms[0], IS_A, terms[1], finding="unlikely")
        for _ in range(4):
            head, tail = self.chance.sample(OLD, 2)
            yield Proposal.of("merge", head, None, tail, finding="duplicate")
        for request, other in itertools.product(NEW, self.chance.sample(OLD, 2) + NEW[:1]):
            fields = {"request": request.id, "new_ids": [record.id for record in NEW]}
            if request != other:
                yield Proposal.of("add", request, IS_A, other, finding="parent", **fields)
                yield Proposal.of("add", self.chance.choice(OLD[1:]), IS_A, request, finding="child", **fields)
                yield Proposal.of("merge", request, None, other, finding="duplicate", **fields)

    @staticmethod
    def edges(predictor):
        return set(predictor.knowledge.terms.edges(predictor.facts.triples))

    def shown(self, tab):
        self.seen[tab] = self.versions.copy()

    def record(self, key, decision, by_page):
        self.asked[key] = decision
        self.versions[key] += by_page

    # On the page

    def look(self, tab):
        tab.page = tab.get(self.chance.choice([*QUEUES, "decisions"])).text
        tab.address = html.unescape(self.chance.choice(re.findall(r'<li><a href="(.*?)"', tab.page) or ["decisions"]))
        tab.page = tab.client.get(tab.address).text
        self.shown(tab)

    def decide(self, tab, verb="accept", may_look=True):
        if may_look and (self.chance.random() < 0.7 or 'id="decide"' not in tab.page):
            self.look(tab)
        if not (fields := inputs(tab.page, 'id="decide"')):
            return
        is_fresh = tab.page == tab.client.get(f"/{fields['queue']}?at={self.anchor(tab)}").text
        row, promised, before = decode(fields["row"]), tab.page, self.graph
        if tab.submit("decide", fields | {"verb": verb}):
            assert self.asked.get(row.key, "") in {"", verb}
            if not self.asked.get(row.key):
                self.record(row.key, verb, by_page=True)
            self.shown(tab)
            self.done[row.action, verb] += 1
            if verb == "accept" and is_fresh and row.action != "merge":
                after = self.edges(self.decided())
                assert self.listed(promised, "del") == before - after - {row.edge}
                assert self.listed(promised, "ins") == after - before - {row.edge}
                assert (row.edge in after) == (row.action == "add") or 'id="waits"' in promised
                self.done["also removes"] += bool(self.listed(promised, "del"))
        else:
            assert not is_fresh or "This cannot be accepted" in promised or "these rows" in promised
            self.done["refused"] += 1

    @staticmethod
    def anchor(tab):
        return re.search(r'at=(\w+)" aria-current', tab.page)[1]

    def listed(self, page, tag):
        pairs = re.findall(rf'<{tag}>(.*?) <span class="relation">is a</span> (.*?)</{tag}>', page)
        return {Edge((IDS | ID_OF)[html.unescape(h)], "is_a", (IDS | ID_OF)[t]) for h, t in pairs}

    def reject(self, tab):
        self.decide(tab, "reject")

    def decide_in_both_tabs(self, _):
        one, other = self.tabs
        self.look(one)
        other.page = other.client.get(one.address).text
        self.shown(other)
        for tab in self.tabs:
            self.decide(tab, self.chance.choice(["accept", "reject"]), may_look=False)
            self.check()

    def choose_another_parent(self, tab):
        tab.page = tab.get("audit", finding="unlikely").text
        self.shown(tab)
        if fields := inputs(tab.page, 'id="decide"'):
            wrong = decode(fields["row"])
            parent = self.chance.choice([record for record in OLD if record.id not in (wrong.head, wrong.tail)])
            other = Proposal("add", wrong.head, "is_a", parent.id, finding="alternative", replaces=(wrong.edge,))
            for row in self.decided().open_proposals([other]):
                if tab.submit("decide", fields | {"instead": json.dumps(row.to_cells())}):
                    self.record(row.key, "accept", by_page=True)
                    self.shown(tab)
                    assert wrong.edge not in self.edges(self.decided())
                    self.done["alternative"] += 1

    def undo(self, tab):
        fields = inputs(tab.page, 'class="last"')
        if buttons := re.findall(r'<button name="row" value="(.*?)"', tab.page):
            fields = inputs(tab.page, 'action="/undo"') | {"row": html.unescape(self.chance.choice(buttons))}
        if "row" in fields:
            row = decode(fields["row"])
            is_current = self.asked[row.key] == row.decision and self.seen[tab][row.key] == self.versions[row.key]
            assert tab.submit("undo", fields) == is_current
            self.done["undo", is_current] += 1
            if is_current:
                self.record(row.key, "", by_page=True)
                self.shown(tab)

    # In a spreadsheet

    def cells(self):
        with self.path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file, delimiter="\t"))

    @staticmethod
    def key(cells):
        head, tail = (ID_OF.get(cells[end], cells[end]) for end in ("head", "tail"))
        return Key(cells["action"], head, cells["relation"], tail)

    def edit(self, _):
        """Change a row's decision, or type a row by names, and then answer the page's question about that."""
        rows, before = self.cells(), self.path.read_bytes()
        head, tail = self.chance.sample(NAMES, 2)
        action = self.chance.choice(["add", "merge"])
        typed = {"action": action, "head": head, "relation": "is_a" * (action == "add"), "tail": tail}
        rows += [typed] * (self.chance.random() < 0.5 and self.key(typed) not in map(self.key, rows))
        row = typed if typed in rows else self.chance.choice(rows)
        row["decision"] = self.chance.choice(["accept", "accept", "reject", ""])
        with self.path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="\t")
            writer.writeheader()
            writer.writerows(rows)
        if self.observer.get("decisions").status_code == 409:
            with pytest.raises(InputError, match="these rows"):
                self.decided()
            self.path.write_bytes(before)
            return
        self.record(self.key(row), row["decision"], by_page=False)
        self.old_copy = None
        self.done["edit"] += 1
        if fields := inputs(self.observer.get("decisions").text, 'id="lost"'):
            assert self.observer.submit("restore", fields | {"verb": "forget"})
            self.versions[self.key(row)] += 1

    def save_an_old_copy(self, _):
        if self.old_copy is None:
            self.old_copy = self.path.read_bytes()
            return
        self.path.write_bytes(self.old_copy)
        self.old_copy = None
        changed = {key for key, _ in self.in_file().items() ^ self.wanted().items()}
        fields = inputs(self.observer.get("decisions").text, 'id="lost"')
        assert len(fields.get("lost", "").split()) == len(changed)
        if changed & self.in_file().keys():
            with pytest.raises(InputError, match="Was an old copy of the file saved"):
                self.decided()
            assert self.observer.get("download/kgcl").status_code == 409
            self.done["superseded"] += 1
        if changed:
            assert self.observer.submit("restore", fields | {"verb": "restore"})
            self.versions.update(changed)
            self.done["restored"] += 1

    # What must hold

    def in_file(self):
        return {self.key(row): row["decision"] for row in self.cells() if row["decision"]}

    def wanted(self):
        return {key: decision for key, decision in self.asked.items() if decision}

    def decided(self):
        """Give a predictor as `--decisions` makes it."""
        predictor = copy.copy(self.predictor)
        predictor.set_decisions(self.path)
        return predictor

    def check(self):
        assert self.in_file() == self.wanted()
        predictor = self.decided()
        edges, terms = self.edges(predictor), predictor.entities.positions.keys() - predictor.knowledge.outcome.merged
        assert_no_new_cycle_or_orphan(self.stated, edges, terms)

        id_ = self.chance.choice(sorted(terms & set(ID_OF.values())))
        page = self.observer.get("term", id=id_).text.partition("<dt>This ")[2].partition("</dd>")[0]
        assert set(re.findall(r'id=(.*?)"', page)) == {edge.tail for edge in edges if edge.head == id_}

        commands = self.observer.get("download/kgcl").text
        assert commands == predictor.export(self.path, "kgcl").text
        created, deleted = (
            {Edge(head, "is_a", tail) for head, tail in re.findall(rf"{verb} edge (\S+) \S+ (\S+)", commands)}
            for verb in ("create", "delete")
        )
        assert self.stated - deleted | created == edges
        assert {*IDS.values(), *re.findall(r"create node (\S+)", commands)} - {
            *re.findall(r"obsolete (\S+)", commands)
        } == terms
        self.graph = edges

    def run(self):
        steps = [
            self.look,
            self.reject,
            self.decide_in_both_tabs,
            self.choose_another_parent,
            self.edit,
            self.save_an_old_copy,
        ]
        for _ in range(STEPS):
            self.chance.choice([*steps, *[self.decide, self.undo] * 3])(self.chance.choice(self.tabs))
            self.check()
        return self.done


def test_the_page_the_file_and_the_exports_agree_after_every_step(predictor, tmp_path):
    done = collections.Counter()
    for seed in range(4):
        done += Review(predictor, tmp_path / f"decisions{seed}.tsv", seed).run()
    expected = {(action, "accept") for action in ("add", "remove", "merge")} | {("undo", True), ("undo", False)}
    assert set(done) >= expected | {"also removes", "refused", "alternative", "edit", "superseded", "restored"}
