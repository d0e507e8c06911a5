import dataclasses
import math
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import PROPOSAL_COLUMNS, Edge, Proposal, proposal_table, table_proposals
from pykeen_ate.curation.common.tables import export_table
from pykeen_ate.curation.decisions import DecisionFile, read_decisions
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord, TextTable

IS_A, CAT, PET, ANIMAL = TextRecord("is_a"), TextRecord("cat", "=cat"), TextRecord("a pet"), TextRecord("007", "animal")
LYNX = TextRecord("new:lynx", "lynx", 'A "wild" cat; it has, like, tufts.', ("bobcat", "-cat", "a|b\\", "c"))
SCHEMA = Schema(entity_ids={"feline": "cat"}, obsolete=("feline", "beast"))
NAMES = Names(TextTable([CAT, PET, ANIMAL]), "entity", SCHEMA), Names(TextTable([IS_A]), "relation")
HEADER = "action,head,relation,tail,replaces,decision\n"


def row(head, tail="z", decision="accept", **fields):
    return Proposal("add", head, "is_a", tail, decision=decision, **fields)


def write(file, *rows):
    file.change(lambda _: rows)


def read(tmp_path, text):
    (path := tmp_path / "decisions.csv").write_text(text, encoding="utf-8")
    return read_decisions(path)


@pytest.fixture
def proposals():
    accepted = {"decision": "accept", "new_ids": {LYNX.id}}
    return [
        Proposal.of("add", CAT, IS_A, PET, probability=0.75, replaces=[(CAT, IS_A, ANIMAL)], **accepted),
        Proposal.of("add", LYNX, IS_A, CAT, probability=0.5, request=LYNX.id, **accepted),
        Proposal.of("merge", PET, None, ANIMAL, probability=0.25, decision="reject"),
    ]


def test_the_table_starts_with_the_documented_columns():
    names = "action head relation tail probability head_name relation_name tail_name evidence replaces request decision"
    assert list(proposal_table([]))[:12] == names.split()
    assert proposal_table([]).dtypes.equals(proposal_table([row("a")]).dtypes)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text("ab |\"',", min_size=1)] * 3), max_size=3))
def test_replaced_edges_survive_any_ids(edges):
    proposal = row("a", probability=0.5, replaces=tuple(Edge(*edge) for edge in edges))
    assert table_proposals(proposal_table([proposal])) == [proposal]


@pytest.mark.parametrize("separator", "\t,;")
def test_an_exported_table_reads_back(tmp_path, proposals, separator):
    table = proposal_table([*proposals, row("undecided", decision="")])
    export_table(table, str(path := tmp_path / "decisions.txt"), separator=separator)
    for source in (path, table):
        decisions = read_decisions(source)
        assert list(decisions) == proposals
        assert not any(row.corrects(LYNX, "aliases") for row in decisions if row.new_terms)
        assert list(decisions.new_terms) == [LYNX]


def test_a_sheet_as_people_save_it(tmp_path):
    text = (
        "\ufeffWeek 12\r\n\r\nHead;Relation;Tail;Probability;My note;Decision\r\na;is_a;b;0,5;x; Accepted \r\n;;;\r\n"
    )
    decisions = read(tmp_path, text + "a;is_a;c;25%;;NO\r\n")
    assert list(decisions) == [row("a", "b", probability=0.5), row("a", "c", "reject", probability=0.25)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("add,a,r,b,,maybe", "line 2: the decision 'maybe' is unknown"),
        ("move,a,r,b,,accept", "line 2: the action 'move' is unknown"),
        ("add,a,,b,,accept", "line 2: the row has a decision and no relation"),
        ("add,a,r,b,a r,accept", "line 2: 'replaces' holds 'a r'"),
        ("add,a,r,b,a r b,accept", "line 2: the row replaces the edge that it adds"),
        ("merge,a,,a,,accept", "line 2: a term cannot be merged into itself"),
        ("add,a,r,b,,accept\nadd,a,r,b,,reject", "line 2 and line 3: these rows accept and reject"),
        ("add,a,r,b,,accept\nremove,a,r,b,,accept", "line 2 and line 3: these rows add and remove"),
        ("add,a,r,b,a r c,accept\nadd,a,r,c,a r b,accept", "line 2 and line 3: these rows replace each other"),
        ("merge,a,,b,,accept\nmerge,a,,c,,accept", "line 2 and line 3: these rows merge one term into two"),
        ("merge,a,,b,,accept\nmerge,b,,a,,accept", "line 2 and line 3: these rows merge terms into each other"),
    ],
)
def test_bad_rows_are_refused_with_their_lines(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"decisions.csv, {message}"):
        read(tmp_path, HEADER + rows)


def test_a_table_without_decisions_is_refused(tmp_path):
    with pytest.raises(InputError, match="no column 'decision'"):
        read(tmp_path, "head,relation,tail\na,r,b\n")


def test_every_tab_of_a_workbook_counts(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "decisions.xlsx") as book:
        proposal_table([row("a")]).to_excel(book, sheet_name="suggestions", index=False)
        pd.DataFrame({"note": ["ask Bo"]}).to_excel(book, sheet_name="notes", index=False)
        proposal_table([row("b")])[["head", "relation", "tail", "decision"]].to_excel(book, sheet_name="mine")
    assert [x.head for x in read_decisions(path)] == ["a", "b"]


def test_decisions_follow_names_and_a_later_release(tmp_path):
    rows = ["add,feline,is a,Animal,feline is_a beast,accept", "merge,feline,,cat,,accept"]
    rows += ["add,cat,is_a,beast,,accept", "add,cat,is_a,gone,,reject"]
    resolved = read(tmp_path, HEADER + "\n".join(rows)).resolved(*NAMES)
    assert [(x.key, x.replaces) for x in resolved] == [(("add", "cat", "is_a", "007"), ())]
    assert [note.split(", ")[1][:16] for note in resolved.notes] == ["line 4: left out", "line 5: left out"]
    with pytest.raises(InputError, match="line 2: There is no entity '7'"):
        read(tmp_path, HEADER + "add,cat,is_a,7,,accept").resolved(*NAMES)


def test_a_new_file_holds_the_table_and_no_formula(tmp_path, proposals):
    file = DecisionFile(tmp_path / "new" / "decisions.tsv")
    assert not file.read()
    write(file, *proposals)
    table = pd.read_csv(file.path, sep="\t")
    assert list(table) == PROPOSAL_COLUMNS
    assert table["head_name"][0] == "'=cat"
    assert list(read_decisions(file.path)) == proposals
    write(file, dataclasses.replace(proposals[0], decision=""))
    assert list(read_decisions(file.path)) == proposals[1:]
    assert file.lost() == []


def test_writing_keeps_what_people_put_there(tmp_path):
    path = tmp_path / "decisions.csv"
    start = '\ufeffWeek 12\r\nNote;Head;Relation;Tail;Decision\r\n"ask; Bo";a;is_a;z;\r\n=1+1;;;;\r\n'
    path.write_bytes(start.encode())
    path.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(path)
    write(DecisionFile(link), row("a"), Proposal("remove", "b", "is_a", "z", decision="reject"))
    assert path.read_bytes().decode().split("\r\n") == [
        "\ufeffWeek 12",
        "Note;Head;Relation;Tail;Decision;action;may_orphan",
        '"ask; Bo";a;is_a;z;accept;add;',
        "=1+1;;;;;;",
        ";b;is_a;z;reject;remove;",
        "",
    ]
    assert path.stat().st_mode & 0o777 == 0o640


def test_writers_side_by_side_lose_nothing(tmp_path):
    def work(name):
        file = DecisionFile(tmp_path / "decisions.tsv")
        for number in range(8):
            write(file, row(f"{name}{number}"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "abc"))
    assert len(read_decisions(tmp_path / "decisions.tsv")) == 24


def test_an_edit_during_a_write_is_kept(tmp_path, monkeypatch):
    (path := tmp_path / "decisions.csv").write_text(HEADER)
    edits, fsync = [HEADER + "add,edited,is_a,z,,reject\n"], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: path.write_text(edits.pop()) if edits else fsync(fd))
    write(DecisionFile(path), row("a"))
    assert [x.head for x in read_decisions(path)] == ["edited", "a"]


def test_a_refused_change_leaves_the_file_alone(tmp_path):
    file = DecisionFile(tmp_path / "decisions.tsv")
    write(file, row("a"))
    before = file.path.read_bytes()
    with pytest.raises(InputError, match=r"decisions.tsv, line 2 and line 3: these rows add and remove"):
        write(file, dataclasses.replace(row("a"), action="remove"), row("b"))
    assert file.path.read_bytes() == before
    with pytest.raises(InputError, match=r"\.tsv or \.csv"):
        DecisionFile(tmp_path / "decisions.xlsx")


def test_decisions_that_an_old_copy_overwrote_can_be_restored(tmp_path):
    file = DecisionFile(tmp_path / "decisions.tsv")
    write(file, row("a"))
    old_copy = file.path.read_bytes()
    write(file, row("b"), row("c"))
    file.path.write_bytes(old_copy)
    assert "2 decision(s) made on the review page are no longer in it" in read_decisions(file.path).notes[0]
    later = DecisionFile(file.path)
    b, c = later.lost()
    assert (b.head, c.head, math.isnan(b.probability)) == ("b", "c", True)
    write(later, b)
    later.forget([c])
    assert [x.head for x in file.read()] == ["a", "b"]
    assert file.lost() == []


@pytest.mark.parametrize("later", ["reject", ""])
def test_an_old_copy_cannot_bring_an_old_decision_back(tmp_path, later):
    file = DecisionFile(tmp_path / "decisions.tsv")
    write(file, row("a"))
    old_copy = file.path.read_bytes()
    write(file, row("a", decision=later))
    file.path.write_bytes(old_copy)
    assert (tmp_path / ".decisions.tsv.journal").exists()
    with pytest.raises(InputError, match=r"line 2: this row says accept, but you (rejected it|undid that) on the"):
        read_decisions(file.path)
    assert [x.decision for x in file.lost()] == [later]
    file.forget(file.lost())
    assert [x.decision for x in read_decisions(file.path)] == ["accept"]


def test_a_decision_that_is_changed_by_hand_counts_without_a_question(tmp_path):
    file = DecisionFile(tmp_path / "decisions.tsv")
    write(file, row("a"))
    file.path.write_text(file.path.read_text().replace("accept", "reject"))
    assert (file.lost(), [x.decision for x in read_decisions(file.path)]) == ([], ["reject"])


def test_a_row_that_is_typed_by_names_is_the_row_that_is_written(tmp_path):
    (path := tmp_path / "decisions.csv").write_text(HEADER + "add,feline,is a,Animal,,\n")
    write(DecisionFile(path, NAMES), row("cat", "007", "reject"))
    assert path.read_text() == HEADER + "add,feline,is a,Animal,,reject\n"
    with pytest.raises(InputError, match="There is no entity 'unicorn'"):
        write(DecisionFile(path, NAMES), row("cat", "unicorn"))
    assert "unicorn" not in path.read_text()


def test_old_removals_still_count_once_the_page_has_written(tmp_path):
    (path := tmp_path / "decisions.csv").write_text(HEADER + "remove,a,is_a,z,,accept\nremove,b,is_a,z,,\n")
    write(DecisionFile(path), dataclasses.replace(row("b"), action="remove"))
    assert [(x.head, x.may_orphan) for x in read_decisions(path)] == [("a", True), ("b", False)]


def test_a_file_that_powershell_wrote_can_be_written(tmp_path):
    text = (HEADER + "add,é,is_a,z,,\n").replace("\n", "\r\n")
    (path := tmp_path / "decisions.txt").write_bytes(text.encode("utf-16"))
    write(DecisionFile(path), row("é"))
    assert path.read_bytes().decode("utf-8-sig") == text.replace(",,", ",,accept")


def test_a_row_that_was_undone_in_one_file_can_be_accepted_in_another(tmp_path):
    file = DecisionFile(tmp_path / "page.tsv")
    write(file, row("a"))
    write(file, row("a", decision=""))
    assert len(read_decisions([file.path, proposal_table([row("a")])])) == 1
