"""A curator's questions, on a small ontology with planted faults."""

import copy
import io
import re

import pandas as pd
import pytest
from click.testing import CliRunner

import pykeen_ate
from pykeen_ate import InputError
from pykeen_ate.cli import main
from pykeen_ate.curation.common.proposals import PROPOSAL_COLUMNS, table_proposals
from tests.curation.bakery import bakery_obo, id_of

SHEET = """Term requests, week 12

Label;Definition;Synonyms;Suggested parent;Requested by
iced walnut cake;A walnut cake with icing.;;cake;Ann
Lemon Pies;;;;Ann
;A row without a name.;;;Bob
fig cake;A cake that has fig in it.;;BK:cake ! cake;Bob
iced fig cake;A fig cake with icing.;;fig kake;Bob
afternoon bun;;teacake;;Bob
fig pie;A pie; with figs.;;pie;Bob
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bakery")
    (folder / "bakery.obo").write_text(bakery_obo())
    options = {"model_kwargs": {"encoder": "skipgram", "embedding_dim": 8}, "epochs": 1, "device": "cpu"}
    return pykeen_ate.save(pykeen_ate.train(folder / "bakery.obo", **options), folder / "run")


@pytest.fixture(scope="module")
def shared(run):
    return pykeen_ate.load(run, device="cpu")


@pytest.fixture
def predictor(shared):
    return copy.copy(shared)


@pytest.fixture(scope="module")
def sheet(run):
    (path := run.parent / "requests.csv").write_text(SHEET)
    return path


@pytest.fixture(scope="module")
def placed(shared, sheet):
    return shared.place(sheet)


def rows(table):
    return list(table[["head_name", "relation", "tail_name"]].itertuples(index=False, name=None))


def find(table, head, tail):
    (row,) = table[(table["head_name"] == head) & (table["tail_name"] == tail)].itertuples()
    return row


def decide(table, decision, *pairs):
    return table.loc[[find(table, *pair).Index for pair in pairs]].assign(decision=decision)


@pytest.mark.parametrize(
    ("triple", "prediction", "reason"),
    [
        (("iced plum cake", "is_a", "food"), 1, "-> plum cake -[is a]-> cake -[is a]-> baked good -[is a]-> food"),
        (("iced plum cake", "has part", "fruit"), 1, "plum cake -[has part]-> plum -[is a]-> fruit"),
        (("iced lemon cake", "is_a", "cake"), 1, "follows from: iced lemon cake -[is a]-> lemon cake"),
        (("cake", "is_a", "iced plum cake"), -1, "cycle: iced plum cake -[is a]-> plum cake -[is a]-> cake"),
        (("plum cake", "is_a", "plum"), -1, "under both baked good and ingredient, which are disjoint"),
        (("plum", "is_a", "plum"), -1, "links no entity to itself"),
    ],
)
def test_classify_follows_the_logic_and_says_why(predictor, triple, prediction, reason):
    (row,) = predictor.classify([triple]).itertuples()
    assert (row.prediction, row.probability) == (prediction, max(prediction, 0))
    assert reason in row.reason
    assert predictor.explain(*triple).reason == row.reason


def test_predict_marks_what_is_entailed_or_forbidden(predictor):
    marks = predictor.predict(head="plum cake", relation="is_a", k=999).set_index("name")["logic"]
    assert marks[["food", "iced plum cake", "plum", "pie"]].tolist() == ["entailed", "forbidden", "forbidden", ""]


def test_predict_takes_many_questions(predictor, run, tmp_path):
    (path := tmp_path / "questions.csv").write_text("Head,Relation,Tail\nscone,is_a,?\n\n,has part,plum\n")
    table = predictor.predict(questions=path, k=3)
    single = [
        predictor.predict(head="scone", relation="is_a", k=3),
        predictor.predict(tail="plum", relation="has part", k=3),
    ]
    assert table["question"].tolist() == [1, 1, 1, 2, 2, 2]
    assert [*table["tail"][:3], *table["head"][3:]] == pd.concat(single)["id"].tolist()
    printed = CliRunner().invoke(main, ["predict", str(run), "--head", "scone", "--head", "pie", "--relation", "is_a"])
    assert set(pd.read_csv(io.StringIO(printed.stdout), sep="\t")["head_name"]) == {"scone", "pie"}
    path.write_text("head,relation,tail\nscone,is_a,\nscone,is_a,pie\n")
    with pytest.raises(InputError, match="line 3: Give either"):
        predictor.predict(questions=path)


def test_old_ids_work_and_obsolete_ones_say_so(predictor):
    assert predictor.explain("BK:old_scone", "is_a", "pie").head.id == "BK:scone"
    with pytest.raises(InputError, match="obsolete"):
        predictor.predict(head="BK:gone", relation="is_a")


def test_suggestions_can_be_accepted_as_a_whole(predictor):
    table = predictor.suggest(40)
    assert (table.columns.tolist(), len(table)) == (PROPOSAL_COLUMNS, 40)
    assert "CHEBI:15377" not in {*table["head"], *table["tail"]}
    assert rows(predictor.suggest(10)) == rows(table)[:10]
    predictor.add_triples(table[["head", "relation", "tail"]])
    for triple in table[["head", "relation", "tail"]].itertuples(index=False):
        others = copy.copy(predictor)
        others.remove_triples([triple])
        ids = [
            [others.entity_to_id[triple.head], others.relation_to_id[triple.relation], others.entity_to_id[triple.tail]]
        ]
        assert not others.advisor.logic.entails(ids).any()
        assert not others.advisor.logic.forbids(ids).any()


def test_a_suggestion_has_its_definition_its_parents_and_what_it_replaces(predictor):
    row = find(predictor.suggest(5), "iced plum pie", "plum pie")
    assert row.evidence == "A plum pie with icing. (the description of iced plum pie). Now under: pie."
    assert row.replaces == "BK:iced_plum_pie is_a BK:pie"


def test_a_negated_name_is_no_evidence(predictor):
    assert "non-cake that" not in predictor.explain("non-cake", "is_a", "cake").evidence
    assert "the name of" not in predictor.explain("non-cake", "is_a", "cake").evidence


def test_suggest_keeps_to_a_branch_and_lists_the_entailed_on_request(predictor):
    heads = predictor.suggest(20, under="pie")["head_name"]
    assert len(heads) > 5
    assert heads.str.endswith("pie").all()
    table = predictor.suggest(100, include_entailed=True)
    is_entailed = predictor.classify(table[["head", "relation", "tail"]])["logic"] == "entailed"
    assert is_entailed.any()
    assert is_entailed.equals(table["finding"] == "entailed")


def test_paths_keep_their_directions(predictor):
    assert predictor.explain("plum", "is_a", "cake").paths == ["plum <-[has part]- plum cake -[is a]-> cake"]
    assert predictor.explain("cake", "is_a", "plum cake").paths == ["cake <-[is a]- plum cake"]


def test_changed_triples_count_at_once_and_only_in_this_predictor(predictor, shared):
    question, edge = [("iced plum pie", "has part", "plum")], [("iced plum pie", "is_a", "plum pie")]
    predictor.add_triples(edge)
    assert predictor.classify(question + edge)[["logic", "known"]].to_numpy().tolist() == [
        ["entailed", ""],
        ["", "added"],
    ]
    assert edge[0] not in rows(predictor.suggest())
    assert shared.classify(question)["logic"][0] == ""
    with pytest.raises(InputError, match="row 2: this triple is not stated"):
        predictor.remove_triples(edge + question)
    with pytest.raises(InputError, match="labelled false"):
        predictor.add_triples([(*question[0], False)])
    predictor.remove_triples(edge)
    pd.testing.assert_frame_equal(predictor.suggest(), shared.suggest())


def test_classify_reads_a_test_split_only_if_it_was_not_supplied(predictor, dataset, loaded):
    ours = predictor.graph.splits["testing"].tolist()
    names = [(predictor.entities[h].id, predictor.graph.relations[r].id, predictor.entities[t].id) for h, r, t in ours]
    assert predictor.classify(names)["reason"].str.len().all()
    assert not loaded("TextFusion").classify(dataset.testing.triples)["reason"].str.contains("is stated").any()


def test_the_audit_finds_each_planted_fault(predictor):
    table = predictor.audit(30)
    assert len(table) == 30
    assert table["probability"].is_monotonic_decreasing
    assert table.attrs["found"]["cycle"] == 2
    findings = {
        ("iced honey cake", "lemon biscuit"): "unlikely",
        ("iced cherry pie", "cherry"): "disjoint",
        ("iced lemon cake", "cake"): "redundant",
        ("loaf", "tin"): "cycle",
    }
    assert {pair: find(table, *pair).finding for pair in findings} == findings
    assert [{*row[::2]} for row in rows(table[table["action"] == "merge"])] == [{"scone", "tea cake"}]
    wrong = find(table, "iced honey cake", "lemon biscuit")
    # Both "cake" and "honey cake" are true.
    pattern = r"(.*): iced honey cake -\[is a\]-> (?:honey )?cake \(\S+ ([\d.]+)\)"
    word, chance = re.match(pattern, wrong.evidence).groups()
    assert word == ("Likelier" if float(chance) > 1 - wrong.probability else "Next best")
    verdict = predictor.classify([(wrong.head, "is_a", wrong.tail), ("iced plum cake", "is_a", "plum cake")])
    assert wrong.probability == table.query("finding == 'unlikely'")["probability"].max()
    assert verdict["probability"][0] < 0.5 < 0.95 < verdict["probability"][1]
    assert verdict["prediction"].tolist() == [-1, 1]
    assert verdict["probability"][0] == pytest.approx(1 - wrong.probability, abs=1e-3)
    better, *_ = predictor.alternatives(table_proposals(table)[wrong.Index])
    assert (better.tail_name, better.replaces) == ("honey cake", ((wrong.head, "is_a", wrong.tail),))


def test_place_answers_every_good_row_and_reports_the_others(placed, shared):
    assert placed["request"].nunique() == 5
    assert placed.groupby("request")["probability"].is_monotonic_decreasing.all()
    ragged, nameless, misspelt = placed.attrs["problems"]
    assert "line 10: 6 cells" in ragged
    assert "line 6: the request has no name" in nameless
    assert "line 8: its suggested parent" in misspelt
    assert "Did you mean 'new:fig_cake'" in misspelt
    assert len(shared.entities) == len(shared.graph.entities)


def test_place_finds_parents_among_terms_and_requests(placed):
    first = placed[placed["finding"].str.endswith("parent")].groupby("head_name")["tail_name"].first()
    assert first[["iced walnut cake", "fig cake", "iced fig cake"]].tolist() == ["walnut cake", "cake", "fig cake"]
    assert "may be too general: walnut cake" in find(placed, "iced walnut cake", "cake").evidence
    assert "is the likeliest" in find(placed, "fig cake", "cake").evidence


def test_a_duplicate_is_offered_as_nothing_else(placed):
    likely = placed[(placed["action"] == "merge") & (placed["probability"] > 0.5)]
    assert likely["head_name"].unique().tolist() == ["Lemon Pies", "afternoon bun"]
    assert find(placed, "Lemon Pies", "lemon pie").action == "merge"
    offered = {frozenset(row[::2]) for row in rows(placed[placed["action"] == "add"])}
    assert offered.isdisjoint(frozenset(row[::2]) for row in rows(likely))


def test_a_child_hangs_on_the_new_terms_parent_now(predictor):
    table = predictor.place(pd.DataFrame({"name": ["quince cake"], "definition": ["A cake that has quince in it."]}))
    assert find(table[table["action"] == "add"], "quince cake", "cake").finding == "parent"
    row = find(table[table["action"] == "add"], "iced quince cake", "quince cake")
    assert (row.finding, row.replaces) == ("child", "BK:iced_quince_cake is_a BK:cake")


def test_a_request_may_duplicate_an_earlier_one(predictor):
    requests = pd.DataFrame({"name": ["plum dessert"], "definition": ["A pie that has plum in it."]})
    table = predictor.place(pd.concat([requests, requests]))
    assert find(table[table["request"] == "new:plum_dessert-2"], "plum dessert", "plum dessert").action == "merge"


def test_a_suggested_parent_that_gets_no_row_is_reported(predictor):
    parents = ["CHEBI:15377", "iced cherry pie", "fig pie"]
    table = predictor.place(pd.DataFrame({"name": ["fig cake", "fig bread", "fig pie"], "parent": parents}))
    assert table["request"].nunique() == 3
    own, textless, forbidden = table.attrs["problems"]
    assert "row 3: it is its own" in own
    assert "row 1: its suggested parent 'CHEBI:15377' was not judged" in textless
    assert "row 2: its suggested parent 'iced cherry pie' is ruled out. It would put fig bread under both" in forbidden


def test_an_abbreviation_finds_its_term(predictor):
    requests = pd.DataFrame({"name": ["IGPU", "IA biscuit"], "definition": ["with icing", ""]})
    table = predictor.place(requests).query("action == 'merge'")
    assert table.groupby("request", sort=False)["tail_name"].first().tolist() == [
        "iced ginger pudding",
        "iced almond biscuit",
    ]


def test_a_duplicate_request_is_no_parent(predictor):
    requests = pd.DataFrame(
        {"name": ["walnut cakes", "iced walnut cake"], "definition": ["", "A walnut cake with icing."]}
    )
    table = predictor.place(requests).query("head_name == 'iced walnut cake' and finding == 'parent'")
    assert table["tail"].iloc[0] == "BK:walnut_cake"
    assert "new:walnut_cakes" not in set(table["tail"])


def test_requests_without_a_header_say_what_to_add(predictor, tmp_path):
    for text in ("fig pie\nfig cake\n", ""):
        (tmp_path / "names.txt").write_text(text)
        with pytest.raises(InputError, match="Start it with a header"):
            predictor.place(tmp_path / "names.txt")


def test_ids_that_are_taken_are_reported(predictor):
    ids = ["BK:pie", "BK:gone", "N:1", "N:1", "BK:cake"]
    table = predictor.place(pd.DataFrame({"id": ids, "name": ["fig pie", "bun", "fig bread", "fig pudding", "cake"]}))
    assert set(table["request"]) == {"N:1"}
    assert [problem.split(":")[0][-1] for problem in table.attrs["problems"]] == ["1", "2", "4", "5"]


@pytest.mark.parametrize("name", ["FastComplEx", "NLTransE"])
def test_any_model_places_terms(name, loaded):
    request = pd.DataFrame({"name": ["newt", "barad"], "definition": ["a small reptile that lives in the marsh", ""]})
    table = loaded(name).place(request)
    assert table.query("request == 'new:newt' and finding == 'parent'")["tail"].iloc[0] == "reptile"
    assert table.query("request == 'new:barad' and action == 'merge'")["tail"].iloc[0] == "a5"


def test_a_graph_without_a_hierarchy_gets_duplicates_and_links(dataset, tmp_path):
    triples = pd.DataFrame(dataset.training.triples, columns=["head", "relation", "tail"]).query("relation != '_is_a'")
    flat = pykeen_ate.TextDataset.from_frames(triples, entities=dataset.entities)
    result = pykeen_ate.train(flat, "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu")
    predictor = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run"), device="cpu")
    request = pd.DataFrame({"name": ["newt", "barad"], "definition": ["a small reptile that lives in the marsh", ""]})
    table = predictor.place(request)
    assert set(table["finding"]) == {"duplicate", "relation"}
    assert ("newt", "lives_in", "marsh") in rows(table)[:3]
    with pytest.raises(InputError, match="no class hierarchy"):
        predictor.suggest(under="marsh")


def test_decisions_count_at_once_and_rows_do_not_return(predictor, shared, placed, sheet):
    audit, suggestions = predictor.audit(30), predictor.suggest(10)
    rejected = suggestions[suggestions["head_name"] != "iced plum pie"][:3].assign(decision="reject")
    decisions = pd.concat(
        [
            rejected,
            decide(suggestions, "accept", ("iced plum pie", "plum pie")),
            decide(placed, "accept", ("fig cake", "cake"), ("Lemon Pies", "lemon pie")),
            decide(audit, "accept", ("loaf", "tin")),
            decide(audit, "reject", ("iced lemon cake", "cake")),
            audit[audit["action"] == "merge"].assign(decision="accept"),
        ]
    )
    predictor.set_decisions(decisions)
    verdicts = predictor.classify([("fig cake", "has part", "batter"), ("iced plum pie", "is_a", "pie")])
    assert verdicts[["logic", "known"]].to_numpy().tolist() == [["entailed", ""]] * 2
    assert predictor.explain("scone", "is_a", "pie").head == predictor.explain("tea cake", "is_a", "pie").head
    assert (
        "CHEBI:15377"
        in predictor.predict(head="scone", relation="has part", k=999, include_known=True)
        .query("known != ''")["id"]
        .tolist()
    )
    again = pd.concat([predictor.suggest(), predictor.audit(), predictor.place(sheet)])
    assert set(rows(again)).isdisjoint(rows(decisions))
    assert "cycle" not in set(again["finding"])
    assert "new:lemon_pies" not in set(again["request"])
    assert shared.suggest(decisions=decisions).equals(predictor.suggest())
    predictor.set_decisions(None)
    assert predictor.suggest(10).equals(suggestions)


def test_a_decision_closes_the_rows_that_it_settles(predictor, placed):
    queue = table_proposals(placed)
    assert [row.key for row in predictor.open_proposals(queue)] == [row.key for row in queue]
    predictor.set_decisions(decide(placed, "accept", ("iced walnut cake", "walnut cake")))
    assert {"walnut cake", "cake"}.isdisjoint(
        x.tail_name for x in predictor.open_proposals(queue) if x.head_name == "iced walnut cake"
    )
    predictor.set_decisions(decide(placed, "accept", ("iced walnut cake", "cake")))
    (row,) = (
        x for x in predictor.open_proposals(queue) if (x.head_name, x.tail_name) == ("iced walnut cake", "walnut cake")
    )
    assert row.replaces == (("new:iced_walnut_cake", "is_a", id_of("cake")),)


def test_the_commands_read_the_tables_that_they_wrote(run, sheet, tmp_path):
    decisions = []
    for command in (["place", str(run), str(sheet)], ["audit", str(run)], ["suggest", str(run), "--under", "pie"]):
        tables = []
        for _ in range(2):
            result = CliRunner().invoke(main, [*command, *decisions])
            assert result.exit_code == 0, result.output
            tables.append(pd.read_csv(io.StringIO(result.stdout), sep="\t"))
            if len(tables) == 1:
                tables[0][:1].assign(decision="Reject").to_csv(tmp_path / f"{command[0]}.csv", index=False)
                decisions += ["--decisions", str(tmp_path / f"{command[0]}.csv")]
        assert rows(tables[0])[0] not in rows(tables[1])


def test_the_commands_point_out_duplicates_and_export_several_tables(run, sheet, tmp_path):
    assert "may duplicate a term" in CliRunner().invoke(main, ["place", str(run), str(sheet)]).stderr
    files = [tmp_path / "one.tsv", tmp_path / "two.tsv"]
    for file, edge in zip(files, [("plum pie", "has_part", "honey"), ("honey", "has_part", "plum")], strict=True):
        file.write_text("head\trelation\ttail\tdecision\n" + "\t".join([*edge, "accept"]))
    printed = CliRunner().invoke(main, ["export", str(run), *map(str, files), "--format", "tsv"]).stdout
    assert {"BK:plum_pie\thas_part\tBK:honey", "BK:honey\thas_part\tBK:plum"} <= set(printed.splitlines())
