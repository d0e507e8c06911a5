"""How well `suggest`, `place`, `audit` and `update` serve the curators of four ontologies, with default settings.

    python examples/benchmarks/ontologies.py DATA --runs FOLDER --weights WORK [--only 'pato-*']

DATA has a folder `releases` with two releases of each ontology, such as `pato_2017-07-10.obo.gz`. Every run is trained
on the older one, and only terms with the ontology's own prefix are judged. The protocols:

\b
damage    suggestions and the audit, on a copy with planted gaps and wrong parents
place     the newer release's new terms as requests
release   suggestions and the audit on the older release, against what its curators did later
synonyms  exact synonyms, taken out of the ontology and filed as requests
seeds     how many suggestions two runs share that were split with other seeds
update    the time of `update` to the newer release, beside that of the training

The shipped probabilities were fitted on these ontologies. So give the work folder of examples/pretraining/advice.py as
WORK: each ontology is then judged with the weights that had no part of it. A run in FOLDER is used again. Times are
seconds of CPU.
"""  # noqa: D301

import fnmatch
import functools
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from obo_release import IS_A, Edge, Release, plant_damage, take_synonyms

import pykeen_ate
from pykeen_ate.fusion.advice import weights
from pykeen_ate.text.table import TextRecord, TextTable

PREFIXES = {"pato": "PATO", "eco": "ECO", "psi_ms": "MS", "envo": "ENVO"}
SUGGESTIONS, AUDIT_ROWS, SYNONYMS, HITS = 100, 120, 200, 5
#: Lists are asked for at this many times their judged length, as they also hold imported terms and other relations.
SURPLUS = 5
EVERYTHING = 10**6
WANTED_PRECISION, LIKELY = 0.9, 0.5
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, LIKELY, 0.7, 0.9)
Figures = dict[str, Any]


class Ontology:
    """Two releases, and the runs trained on the older one."""

    def __init__(self, name: str, data: Path, runs: Path, seed: int, model: str) -> None:
        """Read the releases from the data folder."""
        self.paths = sorted((data / "releases").glob(f"{name}_*.obo.gz"))
        if len(self.paths) != 2:
            raise click.ClickException(f"{data / 'releases'} must have two releases named {name}_DATE.obo.gz.")
        self.older, self.newer = (Release.read(path, PREFIXES[name]) for path in self.paths)
        self.folder, self.seed, self.model = runs / f"{name}-{model}", seed, model

    def run(
        self, title: str = "older", release: Release | None = None, *, seed: int | None = None, model: str = ""
    ) -> Path:
        """Give the folder of a run on the older release, or on a copy of it. It is trained if it is missing."""
        seed = self.seed if seed is None else seed
        run = self.folder / f"{title}-seed{seed}"
        if not run.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            run.with_suffix(".obo").write_text(str(release or self.older), encoding="utf-8")
            start = time.process_time()
            pykeen_ate.save(pykeen_ate.train(run.with_suffix(".obo"), model or self.model, seed=seed), run)
            run.with_suffix(".seconds").write_text(f"{time.process_time() - start:.1f}", encoding="utf-8")
        return run

    def own_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep the rows about the ontology's own terms."""
        return table[table["head"].map(self.older.owns).astype(bool)]

    def suggest(self, predictor: pykeen_ate.Predictor) -> pd.DataFrame:
        """Give the first suggestions about the ontology's own terms, however unlikely."""
        return self.own_rows(predictor.suggest(SURPLUS * SUGGESTIONS)).head(SUGGESTIONS)


def timed(question: Callable[[], Any]) -> tuple[Any, float]:
    """Give an answer with its time."""
    start = time.process_time()
    return question(), time.process_time() - start


def edges(table: pd.DataFrame) -> list[Edge]:
    """List a table's triples."""
    return list(table[["head", "relation", "tail"]].itertuples(index=False, name=None))


def damage(ontology: Ontology) -> Figures:
    """Count a suggestion as right if the original entails it and the damaged copy does not."""
    damaged, wrong = plant_damage(ontology.older, ontology.seed)
    predictor = pykeen_ate.load(ontology.run("damaged", damaged))
    table, suggest_seconds = timed(lambda: ontology.suggest(predictor))
    audit, audit_seconds = timed(lambda: predictor.audit(SURPLUS * AUDIT_ROWS))
    doubted = ontology.own_rows(audit[audit["relation"] == IS_A]).head(AUDIT_ROWS)
    first = ontology.own_rows(audit).head(SUGGESTIONS)
    return {
        "suggestions": len(table),
        "right": sum(ontology.older.entails(*edge) and not damaged.entails(*edge) for edge in edges(table)),
        "entailed": sum(damaged.entails(*edge) for edge in edges(table)),
        "mean probability": table["probability"].mean(),
        "wrong parents": len(wrong),
        "wrong parents found": len(set(wrong) & set(edges(doubted))),
        "right of the audit's first 100": len(set(wrong) & set(edges(first))),
        "their mean probability": first["probability"].mean(),
        "estimated damage": predictor.advisor.damage,
        "suggest seconds": suggest_seconds,
        "further seconds for audit": audit_seconds,
    }


def place(ontology: Ontology) -> Figures:
    """Take the parents that the curators gave their new terms as the answer."""
    older, newer, run = ontology.older, ontology.newer, ontology.run()
    parents = {id_: set(newer.parents(id_)) & older.terms.keys() for id_ in newer.own if id_ not in older.used_ids}
    parents = {id_: own for id_, own in parents.items() if own}
    records = [TextRecord(id_, newer.terms[id_].name, newer.terms[id_].definition) for id_ in parents]
    requests = pd.DataFrame([(x.id, x.name, x.description) for x in records], columns=["id", "name", "definition"])
    figures: Figures = {"new terms": len(requests)}
    for title, columns in (("", ["id", "name", "definition"]), ("names alone: ", ["id", "name"])):
        predictor = pykeen_ate.load(run)
        table, seconds = timed(functools.partial(predictor.place, requests[columns], k=2 * HITS))
        judged = {**judge_places(table, parents, older), "seconds for 200": 200 * seconds / len(requests)}
        figures |= {title + name: value for name, value in judged.items()}
    return figures | baselines(predictor, records, parents, older)


def release(ontology: Ontology) -> Figures:
    """Take the curators' later work as the answer to the advice on the older release."""
    older, newer, predictor = ontology.older, ontology.newer, pykeen_ate.load(ontology.run())
    suggestions = ontology.suggest(predictor)
    audit = ontology.own_rows(predictor.audit(finding=["unlikely", "duplicate"]))
    audit = audit[audit["probability"] >= LIKELY]
    is_confirmed = [
        not {head, tail} <= newer.terms.keys() if action == "merge" else not newer.entails(head, relation, tail)
        for action, (head, relation, tail) in zip(audit["action"], edges(audit), strict=True)
    ]
    figures = {
        "estimated damage": predictor.advisor.damage,
        "suggestions confirmed": sum(newer.entails(*x) and not older.entails(*x) for x in edges(suggestions)),
        "suggestions entailed": sum(older.entails(*edge) for edge in edges(suggestions)),
        "their mean probability": suggestions["probability"].mean(),
        "likely audit rows": len(audit),
        "likely audit rows confirmed": sum(is_confirmed),
    }
    return figures | rank_removed_edges(predictor, older, newer) | rank_merges(predictor, older, newer)


def judge_places(table: pd.DataFrame, parents: dict[str, set[str]], older: Release) -> Figures:
    """Judge the old terms that are offered as parents, and count the requests that are called duplicates."""
    is_about_old = (table["head"] == table["request"]) & table["tail"].isin(older.terms)
    offers = table[is_about_old & (table["action"] == "add") & (table["relation"] == IS_A)]
    offers = offers.assign(right=[tail in parents[head] for head, _, tail in edges(offers)])
    first = offers.groupby("request").head(1).sort_values("probability", ascending=False)
    counts = np.arange(1, len(first) + 1)
    duplicates = table[is_about_old & (table["action"] == "merge")].groupby("request")["probability"].max()
    return {
        "first parent": first["right"].sum() / len(parents),
        f"hits@{HITS}": offers.groupby("request").head(HITS).groupby("request")["right"].any().sum() / len(parents),
        "mean probability": first["probability"].mean(),
        "accepted at 90%": counts[first["right"].cumsum() >= WANTED_PRECISION * counts].max(initial=0) / len(parents),
        "called duplicates": {str(least): (duplicates >= least).sum() / len(parents) for least in THRESHOLDS},
    }


def baselines(
    predictor: pykeen_ate.Predictor, records: list[TextRecord], parents: dict[str, set[str]], older: Release
) -> Figures:
    """Offer the old term whose sentence vector is nearest, or that term's first parent."""
    vectors = np.asarray(predictor.advisor.with_entities(TextTable(records)).text.vectors)
    old = [id_ for id_ in older.terms if id_ in predictor.entity_to_id]
    likeness = vectors[-len(records) :] @ vectors[[predictor.entity_to_id[id_] for id_ in old]].T
    pairs = [(old[best], parents[record.id]) for best, record in zip(likeness.argmax(axis=1), records, strict=True)]
    return {
        "nearest term": np.mean([term in right for term, right in pairs]),
        "nearest term's parent": np.mean([not right.isdisjoint(older.parents(term)[:1]) for term, right in pairs]),
    }


def rank_removed_edges(predictor: pykeen_ate.Predictor, older: Release, newer: Release) -> Figures:
    """Find the ``is_a`` edges that the newer release no longer entails among all, the least believable first."""
    kept = [x for x in older.edges if x[1] == IS_A and older.owns(x[0]) and {x[0], x[2]} <= newer.terms.keys()]
    places = predictor.classify(kept)["probability"].rank(pct=True)[[not newer.entails(*edge) for edge in kept]]
    return {
        "removed edges": len(places),
        "their median place": places.median(),
        "their share in the first tenth": (places <= 0.1).mean(),
    }


def rank_merges(predictor: pykeen_ate.Predictor, older: Release, newer: Release) -> Figures:
    """Find the pairs of terms that were merged among the audit's duplicates. One that it does not list has no rank."""
    gone = set(older.own) - newer.terms.keys()
    pairs = [(x.id, other) for x in newer.stanzas for tag in ("alt_id", "replaced_by") for other in x.words(tag)]
    merged = {
        frozenset(pair) for pair in pairs if set(pair) <= older.terms.keys() and len(gone.intersection(pair)) == 1
    }
    listed = edges(predictor.audit(EVERYTHING, finding="duplicate")) if merged else []
    ranks = [rank for rank, edge in enumerate(listed, start=1) if frozenset(edge[::2]) in merged]
    return {"merges": len(merged), "their ranks": ranks, "listed pairs": len(listed)}


def synonyms(ontology: Ontology) -> Figures:
    """Count a request as found if the term whose synonym it was is its first duplicate."""
    stripped, taken = take_synonyms(ontology.older, ontology.seed, SYNONYMS)
    requests = pd.DataFrame(taken, columns=["term", "name"]).assign(id=[f"REQUEST:{n}" for n in range(len(taken))])
    # Duplicates are found from the text alone, so the model that trains nothing will do.
    table = pykeen_ate.load(ontology.run("stripped", stripped, model="ZeroShotFusion")).place(requests[["id", "name"]])
    first = table[(table["action"] == "merge") & table["tail"].isin(stripped.terms)].groupby("request").head(1)
    found = first[first["tail"] == first["request"].map(requests.set_index("id")["term"])]["probability"]
    return {
        "synonyms": len(taken),
        "first duplicate": len(found) / len(taken),
        "with a probability of": {str(least): (found >= least).sum() / len(taken) for least in THRESHOLDS},
    }


def seeds(ontology: Ontology) -> Figures:
    """Compare the suggestions of two runs."""
    predictors = (pykeen_ate.load(ontology.run(seed=ontology.seed + step)) for step in (0, 1))
    one, other = (set(edges(ontology.suggest(predictor))) for predictor in predictors)
    return {"suggestions": len(one), "shared": len(one & other)}


def update(ontology: Ontology) -> Figures:
    """Time an update. Both times depend on how much of the text the cache of vectors holds."""
    run = ontology.run()
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = timed(lambda: pykeen_ate.load(run).update(ontology.paths[1], Path(folder) / "newer"))
    return {"seconds": seconds, "training seconds": float(run.with_suffix(".seconds").read_text(encoding="utf-8"))}


def rounded(value: Any) -> Any:
    """Make figures short, and fit for JSON."""
    if isinstance(value, dict):
        return {name: rounded(part) for name, part in value.items()}
    if isinstance(value, list):
        return [*map(rounded, value)]
    return int(value) if isinstance(value, int | np.integer) else None if np.isnan(value) else round(float(value), 3)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", required=True, type=click.Path(path_type=Path), help="Where the trained runs are kept.")
@click.option("--weights", "work", type=click.Path(exists=True, path_type=Path), help="By default the shipped ones.")
@click.option("--results", type=click.Path(path_type=Path), help="For the JSON.  [default: --runs]")
@click.option("--only", multiple=True, default=["*"], help="A pattern such as 'pato-*' or '*-damage'. May be repeated.")
@click.option("--model", default="TextFusion", show_default=True)
@click.option("--seed", default=0, show_default=True, help="Decides the damage, the split and the training.")
def main(
    data: Path, runs: Path, work: Path | None, results: Path | None, only: tuple[str, ...], model: str, seed: int
) -> None:
    """Print and store the figures of each ontology and protocol."""
    protocols = damage, place, release, synonyms, seeds, update
    jobs = {f"{name}-{protocol.__name__}": (name, protocol) for name in PREFIXES for protocol in protocols}
    jobs = {title: job for title, job in jobs.items() if any(fnmatch.fnmatch(title, pattern) for pattern in only)}
    if not jobs:
        raise click.ClickException("Nothing matches --only. Names are such as pato-damage and psi_ms-release.")
    results = results or runs
    results.mkdir(parents=True, exist_ok=True)
    open_ontology = functools.cache(lambda name: Ontology(name, data, runs, seed, model))
    for title, (name, protocol) in jobs.items():
        if work is not None:
            weights.FOLDER = work / f"without_{name}"
        figures = rounded(protocol(open_ontology(name)))
        path = results / f"{title}-{model}-seed{seed}.json"
        path.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")
        print(title, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
