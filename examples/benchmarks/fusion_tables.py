"""TextFusion's tables. Each asks for the results that it shows, and so defines the runs that it needs."""

from experiments import Run
from fusion_experiments import ABLATIONS
from tables import Results, Rows, Table

#: TextFusion's main settings: a title, the dataset and its text.
SETTINGS = (("WN18RR, name and gloss", "wn18rr", "gloss"), ("FB15k-237", "fb15k237", None))


def fusion(results: Results) -> Rows:
    """TextFusion beside its structural part."""
    yield "test", "FastComplEx MRR", "MRR", "Hits@1", "Hits@10"
    for title, dataset, text in SETTINGS:
        run = Run(dataset, "TextFusion", text=text)
        yield title, results.show(Run(dataset, "FastComplEx"), "test", "mrr"), *results.ranks(run)
    yield "CoDEx-S", "", *results.ranks(Run("codex_s", "TextFusion"))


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
    """Entities added after training."""
    yield "test", "model", "MRR", "Hits@1", "Hits@10"
    for title, dataset, text in SETTINGS:
        runs = [Run(dataset, model, text=text, task="unseen") for model in ("NLTransE", "TextFusion")]
        yield title, "relation frequency", *results.ranks(runs[0], "frequency")
        yield from (("", run.model, *results.ranks(run)) for run in runs)
        yield "", "TextFusion, with the entities' other edges", *results.ranks(runs[-1], "with edges")


TABLES: dict[str, Table] = {table.__name__: table for table in (fusion, ablation, small, unseen)}
