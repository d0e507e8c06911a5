"""The report, and the parts that it shares with the page."""

import copy
import html
import re

import pytest
from click.testing import CliRunner

from pykeen_ate.cli import main
from pykeen_ate.curation.common.identifiers import page_of
from pykeen_ate.curation.common.proposals import Proposal, proposal_table
from pykeen_ate.curation.pages.highlights import highlight
from pykeen_ate.curation.pages.surroundings import Surroundings
from pykeen_ate.graph.schema import Schema
from pykeen_ate.text.table import TextRecord
from tests.review.conftest import IDS, MARKUP


def around(predictor):
    return Surroundings(predictor.facts, predictor.entities, predictor.graph.relations, predictor.schema, "en")


def lines(nodes, names, above=""):
    """Give each drawn edge of some terms as words."""
    own = {f"{node.term.label} < {above} {node.change}".strip() for node in nodes if node.term.label in names}
    return own.union(*(lines(node.children, names, node.term.label) for node in nodes))


def test_the_report_opens_with_what_a_curator_can_act_on(predictor, tmp_path):
    source = predictor.report(tmp_path / "report.html", k=5).read_text(encoding="utf-8")
    assert "<h1>zoo, release 2024-05-01</h1>" in source
    _, suggestions, audit, results, *_ = source.split("<h2")
    for section, table in ((suggestions, predictor.suggest(5)), (audit, predictor.audit(5))):
        cards = [html.unescape(re.sub("<.*?>", "", card)) for card in section.split("<article>")[1:]]
        assert len(cards) == len(table) == 5
        for card, row in zip(cards, table.itertuples(), strict=True):
            assert row.evidence in card
            assert "Present parents: " in card
            assert f'href="http://purl.obolibrary.org/obo/{row.head.replace(":", "_")}"' in section
    assert "MRR" in results
    assert MARKUP in html.unescape(audit)
    assert not re.search("<(script|img|link)", source)


def test_the_report_counts_the_release_and_the_decisions_apart(predictor, edge, tmp_path):
    decided = copy.copy(predictor)
    decided.set_decisions(proposal_table([edge("red bird", "green fish")]).assign(decision="accept"))
    source = decided.report(tmp_path / "report.html", k=1).read_text(encoding="utf-8")
    assert f"and {len(predictor.facts)} edges of 1 relation" in source
    assert "not part of this release. They add 0 term(s) and 1 edge(s), remove 0 edge(s)" in source


def test_the_export_command_prints_the_file_and_warns_of_the_rest(run, decisions, edge):
    rows = [edge("red bird", "bird", replaces=["animal"])]
    proposal_table(rows).assign(decision="accept").to_csv(decisions, sep="\t", index=False)
    result = CliRunner().invoke(main, ["export", str(run), str(decisions), "--format", "TSV"])
    assert result.stdout == f"head\trelation\ttail\n{IDS['red bird']}\tis_a\t{IDS['bird']}\n"
    assert "line 2: left out the removal of red bird -[is a]-> animal" in result.stderr


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("Coding RNAs, or mRNA.", [("Coding RNAs", "name"), ("mRNA", "name")]),
        ("A gene that is coding.", [("coding", "word")]),
        ("A non-coding RNA", []),
        ("", []),
    ],
)
def test_highlights(text, marked):
    pieces = highlight(text, TextRecord("x", "coding RNA", aliases=("mRNA",)), "en")
    assert "".join(piece for piece, _ in pieces) == text
    assert [piece for piece in pieces if piece[1]] == marked


def test_highlights_follow_the_language():
    assert ("Häusern", "name") in highlight("Ein Teil von Häusern.", TextRecord("x", "Haus"), "de")


def test_pictures_show_a_move_and_a_merge(predictor, edge):
    now, afterwards = around(predictor).pictures(edge("red bird", "bird", replaces=["animal"]))
    assert lines(now, {"red bird", "bird"}) == {"red bird < animal removed", "bird < animal"}
    assert lines(afterwards, {"red bird", "bird"}) == {"red bird < bird added", "bird < animal"}
    now, afterwards = around(predictor).pictures(Proposal("merge", IDS["fish"], "", IDS["bird"]))
    assert lines(now, {"fish", "green fish"}) == {"fish < animal", "green fish < fish"}
    assert lines(afterwards, {"fish", "green fish"}) == {"green fish < bird added"}


def test_removing_an_only_parent_is_pointed_out(predictor, edge):
    assert around(predictor).orphan(edge("blue fish", "bird", "remove")).label == "blue fish"
    assert around(predictor).orphan(edge(MARKUP, "animal", "remove")) is None


def test_a_cycle_can_be_drawn(predictor, edge):
    predictor = copy.copy(predictor)
    predictor.add_triples([("animal", "is_a", "green bird")])
    now, _ = around(predictor).pictures(edge("animal", "green bird", "remove"))
    assert {"animal < green bird removed", "green bird < bird", "bird < animal"} <= lines(now, IDS)


@pytest.mark.parametrize(
    ("id_", "address"),
    [
        ("GO:0008150", "http://purl.obolibrary.org/obo/GO_0008150"),
        ("https://example.org/a#b", "https://example.org/a#b"),
        *((id_, None) for id_ in ("javascript:alert(1)", "new:term", "P:1", "cat")),
    ],
)
def test_only_ids_that_tell_their_page_are_linked(id_, address):
    assert page_of(id_, Schema()) == address
