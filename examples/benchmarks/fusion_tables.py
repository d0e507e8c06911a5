"""TextFusion's tables. Each asks for the results that it shows, and so defines the runs that it needs."""

from experiments import Run
from fusion_experiments import ABLATIONS
from tables import Results, Rows, Table

#: The models that are compared on WN18RR, with their text.
ON_WN18RR = [Run("wn18rr", "FastComplEx")]
ON_WN18RR += [Run("wn18rr", model, text="gloss") for model in ("TextEnhanced", "ZeroShotFusion", "TextFusion")]
#: The graphs on which the commands were timed, by the names of their files in `results/commands/`.
GRAPHS = {"WordNetSample": "WordNetSample", "attack": "ATT&CK", "wn18rr": "WN18RR"}


def fusion(results: Results) -> Rows:
    """TextFusion beside its base, and on WN18RR beside our other models."""
    yield "test", "model", "MRR", "Hits@1", "Hits@10"
    others = {"FB15k-237": "fb15k237", "CoDEx-S": "codex_s"}
    groups = {title: [Run(name, "FastComplEx"), Run(name, "TextFusion")] for title, name in others.items()}
    for title, runs in {"WN18RR, name and gloss": ON_WN18RR, **groups}.items():
        yield from ((title * (run is runs[0]), run.model, *results.ranks(run)) for run in runs)


def ablation(results: Results) -> Rows:
    """TextFusion on WordNetSample with some of its sources."""
    yield "sources", "MRR", "Hits@1", "Hits@10"
    for title in ABLATIONS:
        yield title, *results.ranks(Run("WordNetSample", "TextFusion", task="ablation"), title)


def small(results: Results) -> Rows:
    """The defaults on small graphs."""
    yield "dataset", "model", "MRR", "Hits@1", "Hits@10"
    for run in (
        Run(dataset, model)
        for dataset in ("WordNetSample", "umls")
        for model in ("FastComplEx", "ZeroShotFusion", "TextFusion")
    ):
        yield run.dataset, run.model, *results.ranks(run)


def unseen(results: Results) -> Rows:
    """Entities added after training, on WN18RR."""
    yield "model", "MRR", "Hits@1", "Hits@10"
    run = Run("wn18rr", "TextFusion", text="gloss", task="unseen")
    yield "relation frequency", *results.ranks(run, "frequency")
    yield "TextFusion, from the text alone", *results.ranks(run)
    yield "TextFusion, with the entities' other edges", *results.ranks(run, "with edges")


def commands(results: Results) -> Rows:
    """Each command's CPU time, that of its Python call, and its peak memory, as `commands.py` stored them."""
    graphs = [results.read(f"commands/{name}") or {} for name in GRAPHS]
    yield "", *GRAPHS.values()
    for step in dict.fromkeys(step for graph in graphs for step in graph):
        yield step, *(_cost(**graph[step]) if step in graph else "" for graph in graphs)


def _cost(command: float, call: float, gigabytes: float) -> str:
    return f"{command:.0f} s ({call:.{0 if call >= 10 else 1 if call >= 0.1 else 3}f}), {gigabytes:.1f} GB"


TABLES: dict[str, Table] = {table.__name__: table for table in (fusion, ablation, small, unseen, commands)}
