"""Reading documents, on a pharmacy whose facts only the text can tell."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pykeen.pipeline import pipeline

import pykeen_ate
from pykeen_ate.cli import main
from pykeen_ate.curation.common.proposals import PROPOSAL_COLUMNS, Proposal
from pykeen_ate.curation.pages.highlights import mark_evidence
from pykeen_ate.errors import InputError
from tests.mentions.files import write_pdf, write_word
from tests.review.conftest import Client

DRUGS = [start + end for start in ("bar", "dol", "fen", "gup", "kor", "lum") for end in ("ak", "ex", "ix", "om", "ut")]
ILLS = [start + end for start in ("mir", "nav", "pel", "rud", "sot", "vim") for end in ("ad", "ip", "oz", "ul", "un")]
WORDINGS = {"causes": "{} causes {} in most patients.", "cures": "{} cures {} within a week."}
NO_FACT = "{} was sold where {} is common."
PAIRS = [(DRUGS[pair // 30], ILLS[pair % 30]) for pair in np.random.default_rng(0).permutation(900)]
FACTS = [(drug, [*WORDINGS][number % 2], ill) for number, (drug, ill) in enumerate(PAIRS[:212])]
#: In the graph; stated by the corpus alone; and stated by the new papers alone.
KNOWN, HELD_BACK, NEW = FACTS[:200], FACTS[200:208], FACTS[208:]


def says(fact):
    return WORDINGS[fact[1]].format(fact[0].title(), fact[2])


def facts_of(table):
    return [*table[["head", "relation", "tail"]].itertuples(index=False, name=None)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pharmacy")
    pd.DataFrame(KNOWN, columns=["head", "relation", "tail"]).to_csv(folder / "triples.csv", index=False)
    texts = [*map(says, KNOWN + HELD_BACK), *(NO_FACT.format(drug.title(), ill) for drug, ill in PAIRS[300:500])]
    order = np.random.default_rng(0).permutation(len(texts))
    (folder / "corpus.jsonl").write_text("".join(json.dumps({"text": texts[n]}) + "\n" for n in order))
    papers = folder / "papers"
    papers.mkdir()
    write_pdf(papers / "a.pdf", [[says(KNOWN[0]), NO_FACT.format(*PAIRS[600])], [says(NEW[0])]])
    write_word(papers / "b.docx", ["Results", says(NEW[1]), "{} never causes {}.".format(*PAIRS[601])])
    (papers / "c.md").write_text(f"{says(NEW[2])}\n\n{says(NEW[3])}\n\n{says(NEW[3])}")
    write_pdf(papers / "scan.pdf", [None])
    return folder


@pytest.fixture(scope="module")
def run(folder):
    @functools.cache
    def save(name, *, corpus=False):
        data = pykeen_ate.TextDataset.from_path(
            folder / "triples.csv", corpus=folder / "corpus.jsonl" if corpus else None
        )
        if name == "DistMult":
            result = pipeline(dataset=data, model=name, epochs=1, random_seed=0, device="cpu")
        else:
            options = {"encoder": "skipgram"} | ({"embedding_dim": 8} if name == "TextFusion" else {})
            result = pykeen_ate.train(data, name, epochs=1, device="cpu", model_kwargs=options)
        return pykeen_ate.save(result, folder / f"{name}-{corpus}", dataset=data)

    return save


@pytest.fixture(scope="module")
def predictor(run):
    return pykeen_ate.load(run("TextFusion", corpus=True), device="cpu")


@pytest.fixture(scope="module")
def table(predictor, folder):
    return predictor.read(folder / "papers")


def test_new_facts_are_listed_once_with_their_sentence_and_place(table):
    assert table.columns.tolist() == PROPOSAL_COLUMNS
    assert table["probability"].is_monotonic_decreasing
    likely = table[table["probability"] > 0.5]
    places = ["a.pdf, page 2", "b.docx, paragraph 2", "c.md, paragraph 1"]
    evidence = dict(zip(facts_of(likely), likely["evidence"], strict=True))
    assert sorted(facts_of(likely)) == sorted(NEW)
    assert [evidence[fact] for fact in NEW[:3]] == [f"{says(x)} ({at})." for x, at in zip(NEW, places, strict=False)]
    assert not table["evidence"].str.contains("never").any()
    (problem,) = table.attrs["problems"]
    assert "scan.pdf has no text to read: it is scanned" in problem


def test_documents_without_facts_give_an_empty_table(predictor, tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Nothing here is known.")
    assert predictor.read(tmp_path).empty
    assert "mentions two of the entities" in caplog.text
    (tmp_path / "a.txt").write_text(says(NEW[0]).replace(" ", "\xa0"), encoding="utf-8")
    assert facts_of(predictor.read(tmp_path, k=1)) == NEW[:1]


def test_many_shards_and_a_cluster_give_the_same_table(predictor, folder, table, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("pykeen_ate.mentions.build._READING_CHARACTERS", 1)
    pd.testing.assert_frame_equal(predictor.read(folder / "papers"), table, atol=1e-4)
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        found = predictor.read(folder / "papers", scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(found, table, atol=1e-4)


def test_the_command_feeds_decisions_and_export(run, folder, predictor, tmp_path):
    def call(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    path, out = run("TextFusion", corpus=True), tmp_path / "read.tsv"
    papers = sorted((folder / "papers").iterdir())
    assert "scan.pdf" in call("read", path, *papers, "--relation", "cures", "--top", 2, "--out", out).stderr
    found = pd.read_csv(out, sep="\t")
    assert sorted(facts_of(found)) == sorted(NEW[1::2])
    assert facts_of(predictor.classify(out)) == facts_of(found)
    found.assign(decision=["accept", "reject"]).to_csv(out, sep="\t", index=False)
    assert set(facts_of(predictor.read(papers, decisions=out))) & set(NEW) == set(NEW[::2])
    assert "\t".join(facts_of(found)[0]) in call("export", path, out, "--format", "tsv").stdout


def test_the_page_marks_both_entities(predictor, table, tmp_path):
    table.to_csv(tmp_path / "read.tsv", sep="\t", index=False)
    with predictor.review(tmp_path / "read.tsv") as server:
        page = Client(server.url).get("suggestions").text
    drug, _, ill = facts_of(table)[0]
    assert f'<mark class="head name">{drug.title()}</mark>' in page
    assert f'<mark class="tail name">{ill}</mark>' in page


@pytest.mark.parametrize(
    ("evidence", "head", "tail", "marked"),
    [
        ("IL-6 binds IL-6R, not XIL-6.", "IL-6", "IL-6R", "[IL-6] binds [IL-6R], not XIL-6."),
        ("New York lies in York (a+b).", "York", "New York", "[New York] lies in [York] (a+b)."),
        ("巴黎在法国。", "巴黎", "法国", "[巴黎]在[法国]。"),
        ("No sentence.", "", "", "No sentence."),
    ],
)
def test_which_words_are_marked(evidence, head, tail, marked):
    row = Proposal("add", "a", "r", "b", evidence=evidence, head_mention=head, tail_mention=tail)
    assert "".join(f"[{piece}]" if role else piece for piece, role in mark_evidence(row)) == marked


def test_a_run_without_a_corpus_learns_from_the_documents_or_says_why_not(run, folder):
    plain = pykeen_ate.load(run("DistMult"), device="cpu")
    found = plain.read([folder / "corpus.jsonl", folder / "papers"], k=12, encoder="skipgram")
    assert sorted(facts_of(found)) == sorted(HELD_BACK + NEW)
    with pytest.raises(InputError, match=r"no trained reader.* mention 1 of the graph's linked pairs.*--corpus"):
        plain.read(folder / "papers", encoder="skipgram")


def test_a_new_reader_learns_from_the_corpus_if_that_mentions_more(predictor, folder):
    assert sorted(facts_of(predictor.read(folder / "papers", k=4, encoder="skipgram"))) == sorted(NEW)


def test_suggest_starts_with_what_the_corpus_states(predictor):
    found = predictor.suggest(8)
    assert sorted(facts_of(found)) == sorted(HELD_BACK)
    assert all(text.startswith(says(fact)) for fact, text in zip(facts_of(found), found["evidence"], strict=True))


def test_an_update_adds_documents_once(predictor, folder, tmp_path):
    paper = folder / "papers" / "c.md"
    changes = predictor.update(folder / "triples.csv", tmp_path / "one", corpus=paper)
    assert changes[["change", "id"]].to_numpy().tolist() == [["new document", "c.md"]]
    one = pykeen_ate.load(tmp_path / "one", device="cpu")
    assert sorted(facts_of(one.suggest(10))) == sorted(HELD_BACK + NEW[2:])
    assert says(NEW[2]) in str(one.explain(*NEW[2]))
    assert one.update(folder / "triples.csv", tmp_path / "two", corpus=paper).empty


@pytest.mark.parametrize("name", ["TextFusion", "ZeroShotFusion"])
def test_an_update_gives_a_run_its_first_corpus(run, folder, tmp_path, name):
    arguments = ["update", run(name), folder / "triples.csv", "--out", tmp_path / "new"]
    result = CliRunner().invoke(main, [*map(str, [*arguments, "--corpus", folder / "corpus.jsonl"])])
    assert result.exit_code == 0, result.output
    updated = pykeen_ate.load(tmp_path / "new", device="cpu")
    assert sorted(facts_of(updated.suggest(8))) == sorted(HELD_BACK)
    assert says(HELD_BACK[0]) in str(updated.explain(*HELD_BACK[0]))
    assert sorted(facts_of(updated.read(folder / "papers", k=4))) == sorted(NEW)
