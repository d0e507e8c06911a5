"""Write the stored data of format 2 that every later version must open, and the answers that it gave.

This script is a record. It runs only with the code of commit 439325a, and its archive is never made again:

    git worktree add ../released 439325a
    PYTHONPATH=../released python tests/released/make_format2.py tests/released/format2.zip

The archive has all that `make.py` put into that of format 1, under the same names, and some more.
"""

import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
from pathlib import Path

import make
import pandas as pd
import torch
from pykeen.datasets.inductive.base import EagerInductiveDataset
from pykeen.triples import TriplesFactory
from safetensors.torch import save_file

import pykeen_ate
from pykeen_ate.curation.decision_file import DecisionFile
from pykeen_ate.curation.proposals import Proposal, table_proposals
from pykeen_ate.evaluation import DetailedRankEvaluator
from pykeen_ate.text.word_vectors import train_word_vectors

WEEK = Path(pykeen_ate.__file__).parents[1] / "examples/week"
MORE_STANZAS = """inverse_of: part_of
xref: BFO:0000051

[Typedef]
id: part_of
name: part of

[Typedef]
id: sounds_like
name: sounds like
is_symmetric: true

[Term]
id: MUS:0080
name: violoncello
def: "A bowed string instrument that rests on the floor." []
alt_id: MUS:0081
is_a: MUS:0003
equivalent_to: MUS:0007
relationship: sounds_like MUS:0006

[Term]
id: MUS:0082
name: obsolete fiddle
is_obsolete: true
replaced_by: MUS:0004

[Term]
id: MUS:0083
name: scroll
def: "An instrument part that is a carved spiral." []
is_a: MUS:0064
relationship: part_of MUS:0004
"""
THESAURUS = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix : <http://example.org/zoo/> .
:bird skos:prefLabel "bird" ; skos:broader :animal ; skos:related :flight .
:fish skos:prefLabel "fish" ; skos:broader :animal ; skos:related :water .
:animal skos:prefLabel "animal" .
:flight skos:prefLabel "flight" .
:water skos:prefLabel "water" .
""" + "".join(f':{name} skos:prefLabel "{name}" ; skos:broader :bird .\n' for name in ["penguin", *make.STARTS])
#: The first two names differ only in punctuation, so their provisional ids depend on their order.
REQUESTS = """ID,Label,Definition,Synonyms
,C clarinet,A clarinet that is pitched in C.,
,C# clarinet,A clarinet that is pitched in C sharp.,D flat clarinet
,baritone saxophone,A large saxophone with a low range.,bari sax|bari
,kettle drum,,
MUS:0090,hand drum,A drum that is played with the hands.,
,Flûte d'amour,A flute that sounds a third lower.,
"""


def make_compressible(model):
    """Round the networks' weights, which are most of the archive. The gates are fitted to the rounded sources."""
    for weight in [*model.descriptions.towers.parameters(), *model.reader.parameters()]:
        weight.data = weight.data.to(torch.float8_e5m2).float()
    model.post_parameter_update()
    model.fit()
    for weight in [*model.fusion.ranker.parameters(), *model.fusion.classifier.parameters()]:
        weight.data = weight.data.to(torch.float8_e4m3fn).float()
    model.forget_evidence()


def skipgram(dataset):
    return train_word_vectors([record.passage for record in dataset.entities], dim=16, min_count=1)


def write_run(name, dataset, model, **options):
    result = pykeen_ate.train(dataset, model, model_kwargs=options, device="cpu")
    if hasattr(result.model, "descriptions"):
        make_compressible(result.model)
        known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
        result.metric_results = DetailedRankEvaluator().evaluate(
            result.model, dataset.testing.mapped_triples, additional_filter_triples=known
        )
    pykeen_ate.save(result, Path("runs", name))
    make.write_answers(Path("runs", name), f"answers/{name}.safetensors")
    description = {**make.describe_data(dataset), "schema": dataclasses.asdict(dataset.schema)}
    make.write_json(description, f"answers/{name}.json")


def inductive_zoo(triples, entities):
    """Cut the animals into two graphs, which share only the kinds and the places."""
    first = set(entities["id"][:50])
    seen, unseen = (triples[triples["head"].isin(first) == side] for side in (True, False))
    seen, unseen = (TriplesFactory.from_labeled_triples(x[x["relation"] != "eats"].to_numpy()) for x in (seen, unseen))
    inference, validation, testing = unseen.split([0.6, 0.15, 0.25], random_state=0)
    inductive = EagerInductiveDataset(seen, inference, testing, validation)
    return pykeen_ate.TextDataset.from_dataset(inductive, text=entities)


def write_further_runs():
    triples, entities, relations, _ = make.make_zoo()
    splits = triples[:170], triples[170:220], triples[220:]
    plain = pykeen_ate.TextDataset.from_frames(*splits, entities=entities, relations=relations)
    write_run("ZeroShotFusion", plain, "ZeroShotFusion", encoder=skipgram(plain))
    write_run("Inductive", inductive_zoo(triples, entities), "TextFusion", encoder=skipgram(plain))

    declarations = {"hierarchy": ["broader", "", ""], "transitive": ["", "yes", ""], "inverse": ["", "", "eaten_by"]}
    eaten = triples[triples["relation"] == "eats"][:10].rename(columns={"head": "tail", "tail": "head"})
    both = pd.concat([triples, eaten.assign(relation="eaten_by")])
    declared = pykeen_ate.TextDataset.from_frames(both, entities=entities, relations=relations.assign(**declarations))
    write_run("Declared", declared, "FastComplEx", embedding_dim=4)

    Path("inputs").mkdir()
    Path("inputs/thesaurus.ttl").write_text(THESAURUS, encoding="utf-8")
    write_run("Thesaurus", pykeen_ate.TextDataset.from_path("inputs/thesaurus.ttl"), "FastComplEx", embedding_dim=4)
    stanzas = (WEEK / "instruments.obo").read_text(encoding="utf-8") + MORE_STANZAS
    Path("inputs/instruments.obo").write_text(stanzas, encoding="utf-8")
    ontology = pykeen_ate.TextDataset.from_path("inputs/instruments.obo")
    write_run("Ontology", ontology, "TextFusion", encoder=skipgram(ontology), embedding_dim=8)
    return plain


def labelled_facts(predictor):
    entities, relations = predictor.entities, predictor.graph.relations
    return {(entities[h].id, relations[r].id, entities[t].id) for h, r, t in predictor.facts.triples.tolist()}


def write_decisions():
    """Decide some proposals of each kind on the ontology's run, and write them as the review page does."""
    Path("inputs/requests.csv").write_text(REQUESTS, encoding="utf-8")
    predictor = pykeen_ate.load("runs/Ontology", device="cpu")
    placed = table_proposals(predictor.place("inputs/requests.csv"))
    terms, relations = predictor.entities, predictor.graph.relations

    requests = {record.name: record for row in placed for record in row.new_terms}
    is_a = relations[relations.positions["is_a"]]

    def term(id_):
        return terms[terms.positions[id_]]

    def placing(name, action, tail):
        request, relation = requests[name], None if action == "merge" else is_a
        return Proposal.of(action, request, relation, term(tail), new_ids=[request.id], request=request.id)

    def editing(action, head, tail, replaces=()):
        relation, edges = None if action == "merge" else is_a, [(term(head), is_a, term(old)) for old in replaces]
        return Proposal.of(action, term(head), relation, term(tail), replaces=edges, probability=0.5)

    accepted = [
        placing("C clarinet", "add", "MUS:0033"),
        placing("C# clarinet", "add", "MUS:0033"),
        placing("baritone saxophone", "add", "MUS:0036"),
        placing("kettle drum", "merge", "MUS:0055"),
        placing("hand drum", "add", "MUS:0001"),
        editing("add", "MUS:0035", "MUS:0033", replaces=["MUS:0027"]),
        editing("remove", "MUS:0045", "MUS:0043"),
        editing("merge", "MUS:0080", "MUS:0007"),
    ]
    rejected = [
        placing("Flûte d'amour", "add", "MUS:0033"),
        editing("add", "MUS:0044", "MUS:0029"),
        editing("remove", "MUS:0005", "MUS:0004"),
        editing("merge", "MUS:0006", "MUS:0004"),
    ]
    undone = editing("add", "MUS:0006", "MUS:0004")
    file = DecisionFile("decisions.tsv")
    file.decide([dataclasses.replace(row, decision="accept") for row in [*accepted, undone]])
    file.decide([dataclasses.replace(row, decision="reject") for row in rejected])
    file.undo([undone.key])
    shutil.copyfile(file._journal, "journal.jsonl")
    Path(".decisions.tsv.lock").unlink(missing_ok=True)

    before = labelled_facts(predictor)
    predictor.set_decisions("decisions.tsv")
    after = labelled_facts(predictor)
    formats = ("kgcl", "robot", "sssom", "tsv")
    answers = {
        "request_ids": {name: record.id for name, record in requests.items()},
        "new_terms": [dataclasses.asdict(record) for record in list(predictor.entities)[len(terms) :]],
        "added": sorted(after - before),
        "removed": sorted(before - after),
        "exports": {x: predictor.export("decisions.tsv", x, first_id="MUS:0100").text for x in formats},
    }
    make.write_json(answers, "answers/decisions.json")


def write_checkpoint(dataset):
    """Interrupt the training of `make.write_resumable_state` once more, under PyKEEN's own checkpoints."""
    saving = {"checkpoint_name": "interrupted.pt", "checkpoint_directory": "checkpoints", "checkpoint_frequency": 0}
    with contextlib.suppress(KeyboardInterrupt):
        training = {**saving, "callbacks": [make.Interrupt()]}
        pykeen_ate.train(dataset, training_kwargs=training, device="cpu", **make.RESUMED)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree("checkpoints", Path(folder, "checkpoints"))
        training = saving | {"checkpoint_directory": copy}
        result = pykeen_ate.train(dataset, training_kwargs=training, device="cpu", **make.RESUMED)
    save_file({**result.model.state_dict(), "losses": torch.tensor(result.losses)}, "answers/checkpoint.safetensors")
    preset = pykeen_ate.get_preset("FastComplEx", dataset.training, epochs=make.RESUMED["epochs"])
    make.write_json(preset["pipeline"], "answers/resume_preset.json")


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve().with_suffix("")
    make.make_compressible = make_compressible
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["PYKEEN_ATE_HOME"] = cache
        make.write_all()
        write_checkpoint(write_further_runs())
        write_decisions()
        shutil.make_archive(str(archive), "zip")
