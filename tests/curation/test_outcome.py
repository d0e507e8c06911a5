"""What decisions do to a graph."""

import dataclasses

import pytest

from pykeen_ate.curation.common.proposals import Key, Proposal
from pykeen_ate.curation.decisions import apply_decisions
from pykeen_ate.curation.decisions.outcome import can_merge
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord
from tests.curation.round_trip import decide, edges_of, graph_of

IS_A = TextRecord("is_a")
#: Each pair of letters is a child and its parent.
STATED = {"ar", "br", "ca", "cr", "da", "db", "ec", "fb"}
GRAPH = graph_of(map(TextRecord, "rabcdef"), [IS_A], [(x, "is_a", y) for x, y in STATED], Schema(broader=("is_a",)))


def row(text, replaces="", **fields):
    """Make an accepted row of words such as ``add ab``. A capital letter is a new term."""
    action, (head, tail) = text.split()
    edges = [(TextRecord(x), IS_A, TextRecord(y)) for x, y in replaces.split()]
    ends = TextRecord(head, head), None if action == "merge" else IS_A, TextRecord(tail, tail)
    return Proposal.of(action, *ends, replaces=edges, new_ids="NM", **{"decision": "accept"} | fields)


def proposed(text, replaces):
    return row(text, replaces, finding="missing link")


def redundant(pair):
    return row(f"remove {pair}", finding="redundant")


def summary(*rows):
    """Give the edges that come and go, and the rows of which something is left out."""
    outcome = apply_decisions(GRAPH, decide(*rows))
    after = {head + tail for head, _, tail in edges_of(outcome.after)}
    changes = [*(f"+{x}" for x in sorted(after - STATED)), *(f"-{x}" for x in sorted(STATED - after))]
    return " ".join([*changes, *dict.fromkeys(f"!{change.row.head}{change.row.tail}" for change in outcome.left_out)])


CASES = {
    "a replaced edge goes": ([proposed("add fd", "fb")], "+fd -fb"),
    "even if another row added it": ([row("add fa"), proposed("add fc", "fa")], "+fc"),
    "unless its removal was rejected": ([proposed("add fd", "fb"), row("remove fb", decision="reject")], "+fd"),
    "even if a merge brought it": ([row("merge ba"), proposed("add fc", "fa")], "+fc -br -db -fb"),
    "a removal before a merge takes only its own edge": ([row("remove db"), row("merge ba")], "+fa -br -db -fb"),
    "a redundant edge goes": ([redundant("cr")], "-cr"),
    "and returns when its proof goes": ([redundant("cr"), row("remove ca")], "-ca !cr"),
    "also one that a row replaced": ([proposed("add fd", "fb"), row("remove db")], "+fd -db !fd"),
    "also one that was typed": ([row("add fd", "fb"), row("remove db")], "+fd -db !fd"),
    "also when its proof is undone": ([proposed("add fe", "fb"), row("add eb", decision="")], "+fe !fe"),
    "a typed edge that never followed is wrong": ([row("add fa", "fb")], "+fa -fb"),
    "so is the edge that an alternative replaces": (
        [row("add fd", "fb", finding="alternative"), row("remove db")],
        "+fd -db -fb",
    ),
    "the later edge of a cycle is left out, with what it replaces": (
        [row("add fe"), row("add cf", "ca")],
        "+fe !cf",
    ),
    "an edge can be turned around": ([row("add ce"), row("remove ec"), row("add er")], "+ce +er -ec"),
    "no term is its own parent": ([row("add aa")], "!aa"),
    "a merge makes no cycle": ([row("merge ea")], "!ea"),
    "nor takes a last parent": ([row("merge bf"), row("remove br", may_orphan=True)], "-br !bf"),
    "a last parent stays": ([row("remove fb")], "!fb"),
    "until there is another": ([row("remove fb"), row("add fa")], "+fa -fb"),
    "of two, the later removal waits": ([row("remove db"), row("remove da")], "-db !da"),
    "unless the row says otherwise": ([row("remove fb", may_orphan=True)], "-fb"),
    "a request waits for a parent": ([row("add fN"), row("add MN")], "!fN !MN"),
    "and then brings its children": ([row("add fN"), row("add MN"), row("add Na")], "+MN +Na +fN"),
    "a merged request's edges go to the term": ([row("add fN"), row("merge Na")], "+fa"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_rows_come_to(case):
    rows, expected = CASES[case]
    assert summary(*rows) == expected


def test_notes_name_the_line_and_the_reason():
    rows = [row("remove fb"), row("add eN"), row("merge ea"), row("remove ec", may_orphan=True)]
    assert apply_decisions(GRAPH, decide(*rows[:3])).notes() == [
        "decisions.tsv, line 2: left out the removal of f -[is a]-> b: f would have no parent left. It waits until "
        "another parent is accepted.",
        "decisions.tsv, line 3: left out the new term N: it waits until a parent is accepted for it.",
        "decisions.tsv, line 3: left out e -[is a]-> N: it names a new term that is left out.",
        "decisions.tsv, line 4: left out the merge of e into a: with the other changes, it would close a cycle.",
    ]
    assert "leaves that term without a parent" in apply_decisions(GRAPH, decide(rows[3])).notes()[0]


def test_a_new_term_needs_no_parent_where_few_terms_have_one():
    graph = graph_of(map(TextRecord, "abcd"), [IS_A], [("a", "is_a", "b")], Schema(broader=("is_a",)))
    assert apply_decisions(graph, decide(row("add cN"))).added == [("c", "is_a", "N")]


@pytest.mark.parametrize(("pair", "is_possible"), [("ab", True), ("ec", True), ("ea", False), ("ra", False)])
def test_which_merges_can_be_offered(pair, is_possible):
    assert can_merge(GRAPH, row(f"merge {pair}")) == is_possible


def test_what_is_not_proposed_again():
    rows = [proposed("add fd", "fb"), row("merge ec"), row("merge ca"), row("merge ab", decision="reject")]
    outcome = apply_decisions(GRAPH, decide(*rows))
    assert outcome.merged == {"e": "a", "c": "a"}
    for key in ("add f is_a b", "remove f is_a d", "merge b  a", "add e is_a b"):
        assert outcome.settles(Key(*key.split(" ")))
    assert not outcome.settles(Key("add", "f", "is_a", "a"))


LYNX = TextRecord("N", "lynx", "A cat.", ("bobcat", "lucern"))


def lynx_row(tail, decision="accept", **edits):
    proposal = Proposal.of("add", LYNX, IS_A, TextRecord(tail), new_ids="N", decision=decision)
    return dataclasses.replace(proposal, **edits)


@pytest.mark.parametrize("decision", ["accept", "reject", ""])
@pytest.mark.parametrize("step", [1, -1])
def test_a_correction_counts_in_any_row(decision, step):
    rows = [lynx_row("a", head_synonyms=("bobcat",)), lynx_row("b", decision, head_definition="A wild cat.")]
    outcome = apply_decisions(GRAPH, decide(*rows[::step]))
    assert (list(outcome.new_terms), outcome.notes()) == ([TextRecord("N", "lynx", "A wild cat.", ("bobcat",))], [])


@pytest.mark.parametrize("edits", [{}, {"checksums": ()}])
def test_two_corrections_of_one_text_are_pointed_out(edits):
    rows = [lynx_row("a", head_definition="One.", **edits), lynx_row("b", head_definition="Two.", **edits)]
    outcome = apply_decisions(GRAPH, decide(*rows))
    assert outcome.new_terms[0].description == "One."
    assert "different names or definitions, and the first counts" in outcome.notes()[0]
