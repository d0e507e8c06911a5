"""One run of one model on one benchmark, and all that the docs' tables take from it."""

import dataclasses
import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pykeen.models import Model
from pykeen.training import TrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.typing import Target
from redocred import load_redocred
from torch import Tensor

import pykeen_ate
from pykeen_ate.datasets import TextDataset, load_dataset
from pykeen_ate.evaluation import (
    Calibration,
    RelationFrequency,
    TripleClassificationEvaluator,
    hits_by_category,
    rank_triples,
    summarize_ranks,
)
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.splits import hold_out
from pykeen_ate.mentions import link_descriptions
from pykeen_ate.mentions.store import ROW_COLUMNS
from pykeen_ate.text.word_vectors import train_word_vectors

CORPUS = "wikipedia_schools/articles.jsonl.gz"
FLAG_FACTORS = (1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)
FLAG_BONUSES = (0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
LONG_SENTENCE_TOKENS = 48


@dataclasses.dataclass(frozen=True)
class Run:
    """What to run. All else is the model's preset."""

    dataset: str
    model: str
    base: str | None = None
    #: "gloss" drops the aliases, "names" the descriptions too, and "shuffled" gives each entity another's text.
    text: str | None = None
    #: The dataset's own documents or, if it has none, Wikipedia.
    corpus: bool = False
    relation_filter: str | None = None
    #: For ATE and AATE: "constant" reads no word, and "shuffled" gives each mention another's sentence.
    control: str | None = None
    #: "flag", "popularity" or "words": the functions of these names below. ``fusion_experiments`` has further ones.
    task: str | None = None
    #: For "words": the paper's form and λ, such as "product5".
    alignment: str | None = None
    #: Those of the model or, for ATE and AATE, of the base.
    epochs: int | None = None
    #: For ATE and AATE: the paper's full settings.
    paper: bool = False
    seed: int = 0

    @property
    def name(self) -> str:
        """The name of the result's file."""
        labels: list[Any] = [
            self.dataset,
            self.model,
            self.base,
            self.text,
            self.corpus and "corpus",
            self.relation_filter,
            self.control,
        ]
        labels += [self.task, self.alignment, self.epochs and f"epochs{self.epochs}"]
        labels += [self.paper and "paper_preset", f"seed{self.seed}"]
        return "-".join(str(label) for label in labels if label)


def inputs(run: Run) -> list[str]:
    """Name what a run cannot do without in the data folder."""
    needs_corpus = (run.corpus and run.dataset != "codex_s") or run.alignment not in (None, "off")
    return [run.dataset] * (run.dataset != "WordNetSample") + [CORPUS] * needs_corpus


def load(run: Run, data: Path) -> TextDataset:
    """Read the run's dataset, with the text that it asks for."""
    if run.dataset == "redocred":
        return load_redocred(data / run.dataset)
    dataset = load_dataset(run.dataset if run.dataset == "WordNetSample" else data / run.dataset)
    if run.text == "shuffled":
        dataset = dataset.replace(entities=dataset.entities.shuffled(run.seed))
    elif run.text is not None:
        dropped = ("aliases",) if run.text == "gloss" else ("aliases", "description", "short_description")
        dataset = dataset.replace(entities=dataset.entities.without(*dropped))
    if not run.corpus:
        return dataset
    documents = data / run.dataset / "documents"
    return dataset.replace(corpus=documents if documents.is_dir() else data / CORPUS)


def classifies(run: Run, dataset: TextDataset) -> bool:
    """Say whether a run is measured by triple classification. CoDEx-S has labels too, but is known for its ranks."""
    return bool(dataset.labelled) and run.dataset != "codex_s"


class ShuffleSentences(TrainingCallback):
    """Gives each of a model's mentions the sentence of another. The same pairs stay mentioned."""

    def register_training_loop(self, training_loop: TrainingLoop) -> None:
        """Shuffle before the first step. The same rows always get the same sentences."""
        super().register_training_loop(training_loop)
        model: Any = training_loop.model
        mentions = model.mentions.mentions
        order = np.random.default_rng(0).permutation(len(mentions))
        moved = {name: getattr(mentions, name)[order] for name in ROW_COLUMNS if name not in ("first", "second")}
        model.interaction.text_side.inputs.mentions = dataclasses.replace(mentions, **moved)


def train(run: Run, dataset: TextDataset, stages: Path | None, **options: Any) -> Any:
    """Train with the preset."""
    own = options.setdefault("model_kwargs", {})
    if run.relation_filter is not None:
        own["relation_filter"] = run.relation_filter
    if run.dataset == "redocred" and run.base:
        own["mention_tokens"] = own["description_tokens"] = LONG_SENTENCE_TOKENS
    if run.control == "constant":
        own["encoder"] = "none"
    if run.control == "shuffled":
        options["training_kwargs"] = {"callbacks": ShuffleSentences()}
        # A stored state does not show the shuffling, so only the base is shared with other runs.
        own["resume_directory"], stages = stages and str(stages), None
    if classifies(run, dataset):
        options["use_testing_data"] = False  # `links` classifies the test rows
        options["evaluator"] = TripleClassificationEvaluator(dataset)
    if run.paper:
        options["paper"] = True
    epochs = run.epochs
    if run.model in ("ATE", "AATE"):  # the text stage stops by itself
        own["base_epochs"], epochs = run.epochs, None
    return pykeen_ate.train(
        dataset, run.model, base=run.base, epochs=epochs, seed=run.seed, resume_directory=stages, **options
    )


def summary(ranks: Any, **options: Any) -> dict[str, float]:
    """Give MRR, mean rank and hits of some ranks."""
    return summarize_ranks(ranks, **options).iloc[0].round(5).to_dict()


def rank_test_set(model: Model, dataset: TextDataset, **options: Any) -> Any:
    """Rank the whole test set, filtered by all splits."""
    known = [factory.mapped_triples for factory in dataset.factory_dict.values()]
    return rank_triples(model, dataset.testing.mapped_triples, known, **options)


def links(run: Run, data: Path, stages: Path | None) -> dict[str, Any]:
    """Measure link prediction or, where the dataset is labelled, triple classification."""
    dataset = load(run, data)
    result = train(run, dataset, stages)
    model, test = result.model, dataset.testing.mapped_triples.numpy()
    record: dict[str, Any] = {"epochs": len(result.losses), "alpha": getattr(model, "alpha", None)}
    record |= {"training_seconds": result.train_seconds, "evaluation_seconds": result.evaluate_seconds}
    if hasattr(model, "mentions"):
        mentions = model.mentions
        record["mentioned"] = len(np.unique(mentions.mentions.find(test[:, 0], test[:, 2])[0])) / len(test)
        triples = model._prepare_batch(dataset.testing.mapped_triples, index_relation=1).cpu().numpy()
        record["mentioned_after_filter"] = len(mentions.select(triples, 1)[0]) / len(test)
    if hasattr(model, "alphas"):
        offers = model.interaction.offers(torch.as_tensor(triples), model.interaction.alphas)
        record["read"] = len(np.unique(offers.positions)) / len(test)
        if run.paper:
            record["without_text"] = summary(rank_test_set(model.base, dataset))
    if classifies(run, dataset):
        tested = TripleClassificationEvaluator(dataset).evaluate(model, dataset.testing.mapped_triples)
        record |= {"validation": result.metric_results.to_flat_dict(), "classification": tested.to_flat_dict()}
        return record
    ranks = result.metric_results.ranks
    record["test"] = summary(ranks)
    record["categories"] = hits_by_category(ranks, dataset.training).round(5).to_dict("index")
    if run.dataset == "redocred":
        record["relations"] = summary(rank_test_set(model, dataset, targets=["relation"]))
    return record


def flag(run: Run, data: Path, stages: Path | None) -> dict[str, Any]:
    """Read no text, but favour every mentioned pair by an amount chosen on validation.

    A distance is multiplied by a factor. ComplEx's scores have either sign, so they get a bonus instead.
    """
    dataset = load(run, data)
    model, mentions = train(run, dataset, stages).model, link_descriptions(dataset.entities)
    is_distance, plain = run.model != "FastComplEx", model.score_queries

    def favour(amount: float) -> Model:
        def score_queries(anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
            scores, cells = plain(anchors, relations, target, candidates), mentions.partners(anchors.cpu().numpy())
            scores[cells] = scores[cells] * amount if is_distance else scores[cells] + amount
            return scores

        model.score_queries = score_queries
        return model

    assert dataset.validation is not None
    validation, known = dataset.validation.mapped_triples, [dataset.training.mapped_triples]
    amounts = FLAG_FACTORS if is_distance else FLAG_BONUSES
    quality = {amount: summary(rank_triples(favour(amount), validation, known))["mrr"] for amount in amounts}
    best = max(quality, key=quality.__getitem__)
    return {"amount": best, "validation_mrr": quality[best], "test": summary(rank_test_set(favour(best), dataset))}


def popularity(run: Run, data: Path, stages: Path | None) -> dict[str, Any]:
    """Read no head, but classify by a threshold on how often the tail has the relation in training."""
    dataset = load(run, data)
    counts = RelationFrequency(dataset.training).counts
    validation, test = dataset.labelled["validation"], dataset.labelled["testing"]

    def scores(rows: Any) -> tuple[Tensor, Tensor]:
        _, relations, tails = rows.triples.numpy().T
        return torch.as_tensor(counts[Directed.forward(relations), tails]), rows.triples[:, 1]

    calibration = Calibration.fit(*scores(validation), validation.labels, dataset.training.real_num_relations)
    return {"classification": {"accuracy": float((calibration.predict(*scores(test)) == test.labels).double().mean())}}


def words(run: Run, data: Path, stages: Path | None) -> dict[str, Any]:
    """Give the five rows of Chawla's tables, on a 70:30 split of all triples with validation taken from the 70."""
    dataset = split_70_30(load(run, data))
    options: dict[str, Any] = {}
    if run.alignment == "off":
        options = {"alignment_weight": 0.0}
    elif run.alignment is not None:
        form = "l2" if run.alignment.startswith("l2") else "product"
        options = {"alignment_form": form, "alignment_weight": float(run.alignment.removeprefix(form).lstrip("_"))}
        with gzip.open(data / CORPUS, "rt", encoding="utf-8") as file:
            texts = [paragraph for line in file for paragraph in json.loads(line)["paragraphs"]]
        vectors = train_word_vectors([*texts, *(record.passage for record in dataset.entities)], dim=100, epochs=2)
        options |= {"word_vectors": vectors, "use_descriptions": False, "learn_map": False}
    result = train(run, dataset, stages, model_kwargs=options)
    model, ranks = result.model, result.metric_results.ranks
    groups = {
        "": ranks,
        "relation": rank_test_set(model, dataset, targets=["relation"]),
        " from words": rank_test_set(model.with_word_anchors(), dataset),
    }
    if run.alignment is None:
        groups[" by frequency"] = rank_test_set(RelationFrequency(dataset.training), dataset)
    return {
        side if suffix == side else side + suffix: {"filtered": summary(rows), "raw": summary(rows, raw=True)}
        for suffix, table in groups.items()
        for side, rows in table.groupby("side")
    }


def split_70_30(dataset: TextDataset) -> TextDataset:
    """Pool all triples, test on 30% of them, and validate on 2%. As in the paper, twins may be split."""
    triples = torch.cat([factory.mapped_triples for factory in dataset.factory_dict.values()]).numpy()
    parts = hold_out(triples, [0.02, 0.3], seed=0, twins=(), keep_entities=True)
    training, validation, testing = (dataset.training.clone_and_exchange_triples(torch.tensor(x)) for x in parts)
    return TextDataset(training, testing, validation)


TASKS = {None: links, "flag": flag, "popularity": popularity, "words": words}
