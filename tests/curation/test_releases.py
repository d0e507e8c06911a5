"""An update keeps what its data does not mention."""

import pandas as pd
import pytest

import pykeen_ate
from pykeen_ate.runs.saving import read_run
from tests.toy import NAMES

LINKS = [(f"e{n}", "broader", f"e{n // 3}") for n in range(1, 40)] + [(f"e{n}", "r", f"e{n + 5}") for n in range(20)]
FALSE = [("e1", "r", "e2"), ("e2", "r", "e3")]
ENTITIES = pd.DataFrame(
    [(f"e{n}", NAMES[n], f"a kind of {NAMES[n // 3]}", f"alias {n}", "thing", f"old{n}") for n in range(41)],
    columns=["id", "name", "description", "aliases", "type", "alt_ids"],
)
RELATIONS = pd.DataFrame({"id": ["r", "broader"], "name": ["is near", ""], "transitive": ["yes", ""]})
RELATIONS["hierarchy"] = ["", "no"]


def write(path, rows, columns=("head", "relation", "tail")):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    rows = [(*x, 1) for x in LINKS] + [(*x, -1) for x in FALSE]
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail", "label"])
    dataset = pykeen_ate.TextDataset.from_path(frame, entities=ENTITIES, relations=RELATIONS)
    result = pykeen_ate.train(dataset, "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu")
    return pykeen_ate.load(pykeen_ate.save(result, tmp_path_factory.mktemp("releases") / "run"), device="cpu")


def by_id(table):
    return {record.id: record for record in table}


def test_links_alone_keep_text_declarations_and_labels(predictor, tmp_path):
    links = write(tmp_path / "links.csv", [*LINKS, ("old2", "r", "e3")])
    changes = predictor.update(links, tmp_path / "new")
    assert changes[["change", "id"]].to_numpy().tolist() == [["new edge", "e2"]]
    old, new = predictor.graph, read_run(tmp_path / "new").graph
    assert by_id(new.entities) == by_id(old.entities)  # e40 is in no triple
    assert by_id(new.relations) == by_id(old.relations)
    assert new.schema == old.schema
    assert [(new.entities[h].id, new.entities[t].id) for h, _, t in new.rejected.tolist()] == [("e1", "e2")]


def test_a_few_new_names_add_to_the_old_text(predictor, tmp_path):
    links = write(tmp_path / "links.csv", [*LINKS, ("e99", "r", "e3")])
    names = write(tmp_path / "names.csv", [("e99", NAMES[99]), ("e3", NAMES[98])], ["code", "title"])
    changes = predictor.update(links, tmp_path / "new", entities=names, columns="id=code,name=title")
    assert changes[["change", "id"]].to_numpy().tolist() == [
        ["changed term", "e3"],
        ["new term", "e99"],
        ["new edge", "e99"],
    ]
    renamed = by_id(read_run(tmp_path / "new").graph.entities)["e3"]
    assert (renamed.name, renamed.description, renamed.aliases) == (NAMES[98], f"a kind of {NAMES[1]}", ("alias 3",))


def test_what_is_mentioned_is_replaced(predictor, tmp_path):
    write(tmp_path / "data/triples.csv", LINKS)
    write(
        tmp_path / "data/relations.csv",
        [("r", "no", ""), ("broader", "", "broader")],
        ["id", "transitive", "hierarchy"],
    )
    entities = ENTITIES[:40].assign(aliases=ENTITIES["aliases"].where(ENTITIES["id"] != "e5", ""))
    write(tmp_path / "data/entities.csv", entities, entities.columns)
    changes = predictor.update(tmp_path / "data", tmp_path / "new")
    assert changes[["change", "id"]].to_numpy().tolist() == [["changed term", "e5"], ["removed term", "e40"]]
    new = read_run(tmp_path / "new").graph
    assert (new.schema.transitive, new.schema.broader, new.schema.not_hierarchical) == ((), ("broader",), ())
    assert by_id(new.relations)["r"].name == "is near"


def test_labelled_splits_are_kept(tmp_path):
    false = [(tail, relation, head, -1) for head, relation, tail in LINKS]
    frame = pd.DataFrame([(*x, 1) for x in LINKS] + false, columns=["head", "relation", "tail", "label"])
    dataset = pykeen_ate.TextDataset.from_path(frame, entities=ENTITIES[:40])
    result = pykeen_ate.train(dataset, "ZeroShotFusion", model_kwargs={"encoder": "skipgram"}, device="cpu")
    old = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "old"))
    old.update(write(tmp_path / "links.csv", LINKS), tmp_path / "new")
    new = read_run(tmp_path / "new").graph
    assert new.rejected.equal(old.graph.rejected)
    for split in ("validation", "testing"):
        assert new.labelled[split].triples.equal(old.graph.labelled[split].triples)
        assert new.labelled[split].labels.equal(old.graph.labelled[split].labels)


def test_a_corpus_without_text_is_refused(predictor, tmp_path):
    with pytest.raises(pykeen_ate.InputError, match="no column of text"):
        predictor.update(write(tmp_path / "links.csv", LINKS), tmp_path / "new", corpus=tmp_path / "links.csv")
    assert not (tmp_path / "new").exists()
