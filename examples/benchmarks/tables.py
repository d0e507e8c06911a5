"""The papers' tables. Each asks for the results that it shows, and so defines the runs that it needs."""

import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from experiments import Run

Rows = Iterator[Sequence[str]]
MISSING = "not run"
BASES = ("TransE", "TransH", "TransR", "ComplEx")
SEEDS = (0, 1, 2)
#: The bound on each stage's epochs for FB15k and FB13, the largest graphs.
FREEBASE_EPOCHS = 4
#: The datasets and bases on which AATE also runs with its preset's longer text stage.
FULL_TEXT_STAGE = (("wn18", "ComplEx"), ("wn11", "TransE"))
PUBLISHED = json.loads(Path(__file__).with_name("published.json").read_text(encoding="utf-8"))


class Results:
    """Reads results, and notes which runs were asked for."""

    def __init__(self, folder: Path) -> None:
        """Read from the folder of JSON files."""
        self.folder, self.asked = folder, dict[Run, None]()

    def get(self, run: Run, *keys: str) -> Any:
        """Give a value of a run's result, or ``None`` if the run is missing."""
        self.asked[run] = None
        path = self.folder / f"{run.name}.json"
        value = json.loads(path.read_text()) if path.is_file() else None
        for key in keys:
            value = value and value.get(key)
        return value

    def show(self, run: Run, *keys: str, form: str = ".3f", times: float = 1) -> str:
        """Format a value."""
        return number(value * times, form) if (value := self.get(run, *keys)) is not None else MISSING

    def spread(self, runs: Sequence[Run], *keys: str, form: str = ".3f", times: float = 1) -> str:
        """Format the mean and standard deviation over seeds, saying so if some are missing."""
        values = [value * times for run in runs if (value := self.get(run, *keys)) is not None]
        if len(values) < 2:
            return f"{number(values[0], form)} (one seed)" if values else MISSING
        note = "" if len(values) == len(runs) else f" ({len(values)} seeds)"
        return f"{number(statistics.mean(values), form)} ± {number(statistics.stdev(values), form)}{note}"

    def ranks(self, run: Run, key: str = "test") -> list[str]:
        """Format MRR, Hits@1 and Hits@10."""
        return [self.show(run, key, metric) for metric in ("mrr", "hits@1", "hits@10")]

    def cost(self, run: Run) -> str:
        """Format a run's time and memory."""
        if not (cost := self.get(run, "cost")):
            return MISSING
        cores = "1 core" if cost["threads"] == 1 else f"{cost['threads']} cores"
        start = ", after shared stages" if cost["stages_reused"] else ", from cold" if cost.get("empty_cache") else ""
        return f"{cost['seconds'] / 60:.1f} min on {cores}{start}; {cost['peak_megabytes'] / 1000:.1f} GB"


def number(value: float, form: str) -> str:
    """Format a number as the field does, without a leading zero."""
    text = format(value, form)
    return text[1:] if text.startswith("0.") and form == ".3f" else text


def presets(results: Results) -> Rows:
    """The structural models."""
    yield "dataset", "model", "MRR", "Hits@1", "Hits@10", "cost"
    for run in (*(Run("wn18rr", f"Fast{base}") for base in BASES), Run("fb15k237", "FastComplEx")):
        yield run.dataset, run.model, *results.ranks(run), results.cost(run)


def aate(results: Results) -> Rows:
    """AATE on WN18RR beside its base and two controls."""
    yield "base", "model", "MRR", "Hits@1", "Hits@10", "α", "mentioned", "after the filter", "cost"
    for base in ("TransE", "ComplEx"):
        yield base, "tuned base", *results.ranks(Run("wn18rr", f"Fast{base}")), "", "", "", ""
        yield "", "flag control", *results.ranks(Run("wn18rr", f"Fast{base}", task="flag")), "", "", "", ""
        for title, text in (("AATE, shuffled text", "shuffled"), ("AATE", None)):
            run = Run("wn18rr", "AATE", base, text)
            coverage = (results.show(run, key, form=".1%") for key in ("mentioned", "mentioned_after_filter"))
            yield "", title, *results.ranks(run), results.show(run, "alpha", form=".2f"), *coverage, results.cost(run)


WORD_ROWS = ("relation", "head", "tail", "head from words", "tail from words")


def chawla(results: Results) -> Rows:
    """Chawla's Tables 1 to 5."""
    yield "table", "predicted", "published", "filtered", "raw"
    for alignment, (title, published) in PUBLISHED["chawla"].items():
        run = Run("fb15k", "NLTransE", task="words", alignment=alignment)
        for row in WORD_ROWS:
            ours = ([results.show(run, row, kind, f"hits@{k}") for k in (1, 5, 10)] for kind in ("filtered", "raw"))
            yield title if row == WORD_ROWS[0] else "", row, published.get(row, ""), *map(" / ".join, ours)


def nltranse(results: Results) -> Rows:
    """The default preset on Chawla's split, with its controls."""
    preset, off = (Run("fb15k", "NLTransE", task="words", alignment=x) for x in (None, "off"))
    yield "filtered Hits@10", "preset", "preset with λ = 0", "relation frequency"
    for row in WORD_ROWS:
        frequency = "" if row == "relation" else results.show(preset, f"{row[:4]} by frequency", "filtered", "hits@10")
        yield row, *(results.show(run, row, "filtered", "hits@10") for run in (preset, off)), frequency


def corpus(results: Results) -> Rows:
    """What an outside corpus adds on FB15k-237."""
    yield "model", "text", "MRR", "Hits@10", "MRR where covered", "Hits@10 where covered", "mentioned"
    for has_corpus in (False, True):
        run = Run("fb15k237", "AATE", "ComplEx", corpus=has_corpus, short=True)
        metrics = (results.show(run, key, x) for key in ("test", "test_in_corpus") for x in ("mrr", "hits@10"))
        text = "with the corpus" if has_corpus else "descriptions"
        yield run.model, text, *metrics, results.show(run, "mentioned", form=".1%")


def _paper_runs(dataset: str, bases: Sequence[str]) -> Iterator[tuple[str, Run]]:
    epochs = FREEBASE_EPOCHS if dataset.startswith("fb") else None
    for base in bases:
        yield base, Run(dataset, f"Fast{base}", epochs=epochs)
        for model in ("ATE", "AATE"):
            yield f"{model}, {base}", Run(dataset, model, base, epochs=epochs, short=True)
        if (dataset, base) in FULL_TEXT_STAGE:
            yield f"AATE, {base}, whole preset", Run(dataset, "AATE", base)


def _use_of_text(results: Results, run: Run) -> tuple[str, str]:
    """Format α and the mention coverage, where the model has them."""
    if run.base is not None:
        return results.show(run, "alpha", form=".2f"), results.show(run, "mentioned_after_filter", form=".1%")
    return "", ""


def an_table2(results: Results) -> Rows:
    """An et al.'s Table 2."""
    yield "dataset", "model", "published mean rank / Hits@10", "mean rank", "Hits@10", "MRR", "α", "mentioned"
    for dataset, bases in (("wn18", BASES), ("fb15k", BASES[::3])):
        for title, run in _paper_runs(dataset, bases):
            ours = (
                results.show(run, "test", "mean_rank", form=".0f"),
                results.show(run, "test", "hits@10", form=".1f", times=100),
                results.show(run, "test", "mrr"),
            )
            yield dataset, title, PUBLISHED[dataset].get(title, ""), *ours, *_use_of_text(results, run)


def an_table3(results: Results) -> Rows:
    """An et al.'s Table 3."""
    columns = [(side, category) for side in ("head", "tail") for category in ("1-to-N", "N-to-1", "N-to-N")]
    runs, published = dict(_paper_runs("fb15k", BASES[::3])), PUBLISHED["fb15k categories"]
    yield "Hits@10", *(f"{side}, {category}" for side, category in columns), "mentioned"
    yield "count (published)", *published["count"].split(), ""
    counts = (results.show(runs["TransE"], "categories", category, "triples", form=",") for _, category in columns)
    yield "test triples", *counts, ""
    for title, run in runs.items():
        if title in published:
            yield f"{title} (published)", *published[title].split(), ""
        hits = (results.show(run, "categories", category, side, form=".1f", times=100) for side, category in columns)
        yield title, *hits, _use_of_text(results, run)[1]


def an_table5(results: Results) -> Rows:
    """An et al.'s Table 5."""
    yield "dataset", "model", "published accuracy", "accuracy", "α", "mentioned"
    for dataset, bases in (("wn11", BASES), ("fb13", BASES[::3])):
        ours = [("TextFusion", Run(dataset, "TextFusion"))] if dataset == "wn11" else []
        for title, run in (*_paper_runs(dataset, bases), *ours):
            accuracy = results.show(run, "classification", "accuracy", form=".1f", times=100)
            yield dataset, title, PUBLISHED[dataset].get(title, ""), accuracy, *_use_of_text(results, run)


def an_claims(results: Results) -> Rows:
    """The paper's claims on WN11 with TransE, over three seeds."""
    yield "model", "relation filter", "accuracy"
    variants = [("FastTransE", None), ("ATE", None), ("AATE", None), ("AATE", "none"), ("AATE", "paper")]
    for model, name in variants:
        base = None if model == "FastTransE" else "TransE"
        runs = [Run("wn11", model, base, relation_filter=name, short=bool(base), seed=seed) for seed in SEEDS]
        accuracy = results.spread(runs, "classification", "accuracy", form=".1f", times=100)
        yield model, name or ("learned" if base else ""), accuracy


Table = Callable[[Results], Rows]
TABLES: dict[str, Table] = {
    table.__name__: table
    for table in (
        *(presets, aate, chawla, nltranse, corpus),
        *(an_table2, an_table3, an_table5, an_claims),
    )
}


def render(table: Table, folder: Path) -> tuple[str, list[Run]]:
    """Give a table as Markdown, and the runs that it needs."""
    results = Results(folder)
    header, *rows = table(results)
    lines = ("| " + " | ".join(row) + " |\n" for row in (header, ["---"] * len(header), *rows))
    return "".join(lines), list(results.asked)
