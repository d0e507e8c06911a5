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
TEXT_COLUMNS = ("read", "version")
#: Bounds on the epochs of the two slowest bases on the largest graph.
EPOCHS = {("fb15k", "TransH"): 5, ("fb15k", "TransR"): 5}
PUBLISHED = json.loads(Path(__file__).with_name("published.json").read_text(encoding="utf-8"))


class Results:
    """Reads results, and notes which runs were asked for."""

    def __init__(self, folder: Path) -> None:
        """Read from the folder of JSON files."""
        self.folder, self.asked = folder, dict[Run, None]()

    def get(self, run: Run, *keys: str) -> Any:
        """Give a value of a run's result, or ``None`` if the run is missing."""
        self.asked[run] = None
        return self.read(run.name, *keys)

    def read(self, name: str, *keys: str) -> Any:
        """Give a value of any result in the folder, also one that another script stored."""
        path = self.folder / f"{name}.json"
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

    def version(self, *runs: Run) -> str:
        """Name the versions that measured some runs."""
        return ", ".join(sorted({self.get(run, "version") or MISSING for run in runs}))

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
    yield "dataset", "model", "MRR", "Hits@1", "Hits@10", "version"
    runs = [Run("wn18rr", f"Fast{base}") for base in ("TransE", "TransR", "ComplEx")]
    for run in (*runs, Run("fb15k237", "FastComplEx"), Run("fb15k", "FastTransE"), Run("fb15k", "FastComplEx")):
        yield run.dataset, run.model, *results.ranks(run), results.version(run)


def aate(results: Results) -> Rows:
    """AATE on WN18RR beside its base and two controls."""
    yield "model", "MRR", "Hits@1", "Hits@10", *TEXT_COLUMNS
    for title, run in (
        ("ComplEx", Run("wn18rr", "FastComplEx")),
        ("flag control", Run("wn18rr", "FastComplEx", task="flag")),
        ("AATE on ComplEx, with shuffled text", Run("wn18rr", "AATE", "ComplEx", text="shuffled")),
        ("AATE on ComplEx", Run("wn18rr", "AATE", "ComplEx")),
    ):
        yield title, *results.ranks(run), *_use_of_text(results, run)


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


def reading(results: Results) -> Rows:
    """AATE on CoDEx-S with its articles, beside its base, two controls and ATE."""
    yield "model", "MRR", "Hits@1", "Hits@10", *TEXT_COLUMNS
    for title, run in (
        ("TransE", Run("codex_s", "FastTransE")),
        ("AATE, reading no word", Run("codex_s", "AATE", "TransE", corpus=True, control="constant")),
        ("AATE, with shuffled sentences", Run("codex_s", "AATE", "TransE", corpus=True, control="shuffled")),
        ("ATE", Run("codex_s", "ATE", "TransE", corpus=True)),
        ("AATE", Run("codex_s", "AATE", "TransE", corpus=True)),
    ):
        yield title, *results.ranks(run), *_use_of_text(results, run)


def paper(results: Results) -> Rows:
    """The paper's full settings, on a graph small enough for them."""
    run = Run("WordNetSample", "AATE", "TransE", paper=True)
    yield "model", "MRR", "Hits@1", "Hits@10", *TEXT_COLUMNS
    yield "TransE, as pretrained and fine-tuned", *results.ranks(run, "without_text"), "", results.version(run)
    yield "AATE", *results.ranks(run), *_use_of_text(results, run)


def attention(results: Results) -> Rows:
    """ATE against AATE on long sentences, with no filter to do the encoders' work."""
    yield "model", "entities: MRR", "Hits@1", "Hits@10", "relations: MRR", *TEXT_COLUMNS
    texts = (Run("redocred", model, "TransE", relation_filter="none") for model in ("ATE", "AATE"))
    for run in (Run("redocred", "FastTransE"), *texts):
        yield run.model, *results.ranks(run), results.show(run, "relations", "mrr"), *_use_of_text(results, run)


def _paper_runs(dataset: str, bases: Sequence[str] = BASES) -> Iterator[tuple[str, Run]]:
    for base in bases:
        epochs = EPOCHS.get((dataset, base))
        yield base, Run(dataset, f"Fast{base}", epochs=epochs)
        for model in ("ATE", "AATE"):
            yield f"{model}, {base}", Run(dataset, model, base, epochs=epochs)


def _use_of_text(results: Results, run: Run) -> tuple[str, str]:
    """Format the share of true test triples that read text, if the model reads any, and the version."""
    if run.base is None:
        return "", results.version(run)
    share = results.show(run, "read", form=".1%")
    if share == MISSING and results.get(run, "mentioned") is not None:
        share = "at most " + results.show(run, "mentioned", form=".1%")
    return "nothing: the base's figures" if share == "0.0%" else share, results.version(run)


def an_table2(results: Results) -> Rows:
    """An et al.'s Table 2."""
    yield "dataset", "model", "published mean rank / Hits@10", "mean rank", "Hits@10", "MRR", *TEXT_COLUMNS
    for dataset in ("wn18", "fb15k"):
        for title, run in _paper_runs(dataset):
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
    yield "Hits@10", *(f"{side}, {category}" for side, category in columns), *TEXT_COLUMNS
    yield "count (published)", *published["count"].split(), "", ""
    counts = (results.show(runs["TransE"], "categories", category, "triples", form=",") for _, category in columns)
    yield "test triples", *counts, "", ""
    for title, run in runs.items():
        if title in published:
            yield f"{title} (published)", *published[title].split(), "", ""
        hits = (results.show(run, "categories", category, side, form=".1f", times=100) for side, category in columns)
        yield title, *hits, *_use_of_text(results, run)


def an_table5(results: Results) -> Rows:
    """An et al.'s Table 5."""
    yield "dataset", "model", "published accuracy", "accuracy", *TEXT_COLUMNS
    for dataset in ("wn11", "fb13"):
        control = "the tail's frequency", Run(dataset, "RelationFrequency", task="popularity")
        ours = [("TextFusion", Run(dataset, "TextFusion"))] if dataset == "wn11" else []
        for title, run in (control, *_paper_runs(dataset), *ours):
            accuracy = results.show(run, "classification", "accuracy", form=".1f", times=100)
            yield dataset, title, PUBLISHED[dataset].get(title, ""), accuracy, *_use_of_text(results, run)


def an_claims(results: Results) -> Rows:
    """The relation filters on WN11, for AATE on TransE."""
    yield "relation filter", "accuracy", *TEXT_COLUMNS
    for name in (None, "none", "paper"):
        run = Run("wn11", "AATE", "TransE", relation_filter=name)
        accuracy = results.show(run, "classification", "accuracy", form=".1f", times=100)
        yield name or "auto", accuracy, *_use_of_text(results, run)


def seeds(results: Results) -> Rows:
    """The spread between seeds, for the bases that fall short or that AATE falls below."""
    yield "dataset", "model", "accuracy", "Hits@10", "MRR", "version"
    percent: dict[str, Any] = {"form": ".1f", "times": 100}
    for dataset, base in (("wn11", "TransE"), ("wn11", "ComplEx"), ("fb13", "ComplEx")):
        runs = [Run(dataset, f"Fast{base}", seed=seed) for seed in SEEDS]
        accuracy = results.spread(runs, "classification", "accuracy", **percent)
        yield dataset, base, accuracy, "", "", results.version(*runs)
    for dataset, base in (("wn18", "ComplEx"), ("fb15k", "TransH")):
        runs = [Run(dataset, f"Fast{base}", epochs=EPOCHS.get((dataset, base)), seed=seed) for seed in SEEDS]
        ranks = results.spread(runs, "test", "hits@10", **percent), results.spread(runs, "test", "mrr")
        yield dataset, base, "", *ranks, results.version(*runs)
    runs = [Run("fb15k", "AATE", "ComplEx", seed=seed) for seed in (0, 1, 7)]
    ranks = results.spread(runs, "test", "hits@10", **percent), results.spread(runs, "test", "mrr")
    yield "fb15k", "AATE, ComplEx", "", *ranks, results.version(*runs)


Table = Callable[[Results], Rows]
TABLES: dict[str, Table] = {
    table.__name__: table
    for table in (
        *(presets, aate, chawla, nltranse, reading, paper, attention),
        *(an_table2, an_table3, an_table5, an_claims, seeds),
    )
}


def render(table: Table, folder: Path) -> tuple[str, list[Run]]:
    """Give a table as Markdown, and the runs that it needs."""
    results = Results(folder)
    header, *rows = table(results)
    lines = ("| " + " | ".join(row) + " |\n" for row in (header, ["---"] * len(header), *rows))
    return "".join(lines), list(results.asked)
