"""The examples from which the calibrator learns, and the training on them.

Its network learns from copies of graphs with planted faults and with terms taken out. Its regression learns from what
the curators of some ontologies changed by a later release.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from graphs import Sample
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F

from pykeen_ate.arrays import pack, unpack
from pykeen_ate.fusion import Text, source_resolver
from pykeen_ate.fusion.advice.calibration import Calibrator, depends_on_damage
from pykeen_ate.fusion.advice.findings import Context, Findings
from pykeen_ate.fusion.advice.survey import Survey
from pykeen_ate.fusion.features import SHORTLIST
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.fusion.sources import COUNTED
from pykeen_ate.fusion.training.fine_tuning import Lesson, Schedule, curating_episodes, fine_tune, minimise
from pykeen_ate.fusion.training.masking import curating_episode, damage
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic

#: The reranker is fine-tuned on so many answers of each graph.
ANSWERS = 1400
#: The damaged copies have so many times the faults of those that the reranker is fine-tuned on.
SEVERITY = 2.0
#: A damaged copy is asked about all its damaged entities, and about so many other edges and open queries.
SURVEYED = 1500
#: So many queries about new terms and orphans are asked of each graph. They are few, so each counts several times.
PLACED, PLACED_WEIGHT = 700, 4
#: Most findings leave no doubt. This share of those is kept, with a weight that makes up for the rest.
EASY_SHARE = 0.1
NETWORK = Schedule(epochs=8, batch_size=512, rate=1e-2, decay=0.2)
#: The inverse strength of the regression's penalty.
REGRESSION_C = 0.01


class Judged(NamedTuple):
    """Findings, whether each one's edge is true, and how many edges it stands for."""

    found: Findings
    labels: np.ndarray
    weights: np.ndarray

    def select(self, rows: np.ndarray) -> "Judged":
        """Keep some rows."""
        return Judged(self.found.select(rows), self.labels[rows], self.weights[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["Judged"]) -> "Judged":
        """Join examples."""
        found, labels, weights = zip(*parts, strict=True)
        return cls(Findings.concatenate(found), np.concatenate(labels), np.concatenate(weights))


def fine_tuned(sample: Sample, rng: np.random.Generator) -> tuple[Fusion, Text]:
    """Fine-tune the shipped reranker on a graph, as TextFusion does."""
    text, sources = Text.read(sample.entities), [source_resolver.make(name) for name in COUNTED]
    torch.manual_seed(0)
    fusion = Fusion(sources, Pretrained.load(), sample.logic.graph.num_relations)
    fine_tune(fusion, (Lesson(episode, text) for episode in curating_episodes(sample.logic, ANSWERS, rng)))
    return fusion, text


def planted_examples(sample: Sample) -> Judged:
    """Ask a curator's questions about a damaged copy of a graph, and about one that lacks some terms."""
    rng, truth = np.random.default_rng(0), sample.logic
    fusion, text = fine_tuned(sample, rng)
    damaged = Survey(fusion, Context(truth.over(damage(truth, rng, SEVERITY)), text))
    unplaced = Survey(fusion, Context(truth.over(curating_episode(truth, 0, rng).graph), text))
    judged = Judged.concatenate([*audit(damaged, truth, rng), place(unplaced, truth, rng)])
    found, labels, weights = judged = judged.select(~judged.found.is_implied)
    is_easy = np.where(found.is_stated, found.column("log share of the unstated") > 1, found.column("log share") < -4)
    is_easy &= labels == found.is_stated
    judged = judged._replace(weights=np.where(is_easy, weights / EASY_SHARE, weights))
    return judged.select(~is_easy | (rng.random(len(labels)) < EASY_SHARE))


def audit(survey: Survey, truth: Logic, rng: np.random.Generator) -> Iterator[Judged]:
    """Survey a damaged graph: first its stated edges, and then its open queries."""
    graph = survey.graph
    lost, wrong = (x.triples[~y.has_triples(x.triples)] for x, y in [(truth.graph, graph), (graph, truth.graph)])
    is_damaged = np.isin(np.arange(graph.num_entities), survey.as_asked(np.concatenate([lost, wrong]))[:, 0])
    draws = np.where(is_damaged, 0, rng.random(graph.num_entities))

    def judge(found: Findings, share: float) -> Judged:
        weights = np.where(is_damaged[found.edges[:, 0]], 1, 1 / share)
        return Judged(found, truth.entails(Directed.triples(found.edges)), weights)

    share = min(1, SURVEYED / len(graph))
    yield judge(survey.mask_and_ask(survey.edges[draws[survey.edges[:, 0]] < share]), share)

    keys = np.sort(survey.open_queries(10 * SURVEYED))
    share = min(1, SURVEYED / max(1, len(keys)))
    extractor = survey.fusion.extractor(graph, survey.text)
    yield judge(survey.ask(extractor, keys[draws[unpack(keys)[0]] < share]), share)


def place(survey: Survey, truth: Logic, rng: np.random.Generator) -> Judged:
    """Ask for the edges of new terms, and for the parents of orphans. Only an edge that was stated is right."""
    graph, (anchors, relations) = survey.graph, unpack(truth.graph.queries)
    is_orphan = np.isin(relations, truth.upward) & (graph.count(anchors, relations) == 0)
    is_asked = graph.is_new[anchors] | is_orphan
    # A new term is also asked for its children, though most have none.
    downward = Directed.opposite(relations[is_orphan & graph.is_new[anchors]])
    keys = np.union1d(truth.graph.queries[is_asked], pack(anchors[is_orphan & graph.is_new[anchors]], downward))
    keys = np.sort(rng.permutation(keys)[:PLACED])
    found = survey.ask(survey.fusion.extractor(graph, survey.text), keys, top=SHORTLIST // 2)
    labels = truth.graph.has_triples(Directed.triples(found.edges))
    return Judged(found, labels, np.full(len(labels), PLACED_WEIGHT))


def release_examples(older: Sample, newer: Sample) -> Judged:
    """Survey an ontology as it was. An edge between terms that remain is true if a later release entails it."""
    fusion, text = fine_tuned(older, np.random.default_rng(0))
    survey = Survey(fusion, Context(older.logic, text))
    missing = survey.ask(fusion.extractor(survey.graph, text), np.sort(survey.open_queries(SURVEYED)))
    found = Findings.concatenate([survey.mask_and_ask(survey.parent_edges), missing])

    entities = np.array([newer.entities.positions.get(record.id, -1) for record in older.entities])
    relations = np.array([newer.relations.positions.get(record.id, -1) for record in older.relations])
    heads, links, tails = Directed.triples(found.edges).T
    triples = np.stack([entities[heads], relations[links], entities[tails]], axis=1)
    prefixes = np.array([record.id.partition(":")[0] for record in older.entities])
    is_own = prefixes == collections.Counter(prefixes).most_common(1)[0][0]  # the others are imported
    rows = is_own[heads] & (triples >= 0).all(axis=1) & ~found.is_implied & depends_on_damage(found)
    # Each ontology counts the same, whatever its size.
    return Judged(found.select(rows), newer.logic.entails(triples[rows]), np.full(rows.sum(), 1 / rows.sum()))


def train_network(calibrator: Calibrator, planted: Judged) -> None:
    """Minimise the weighted logistic loss."""
    features, network = calibrator.network_inputs(planted.found), calibrator.network
    labels, weights = torch.tensor(planted.labels).float(), torch.tensor(planted.weights / planted.weights.mean())

    def loss(batch: torch.Tensor) -> torch.Tensor:
        return F.binary_cross_entropy_with_logits(network(features[None, batch])[0], labels[batch], weights[batch])

    network.standardise(features)
    minimise(network, loss, len(labels), NETWORK)


@torch.no_grad()
def fit_regression(calibrator: Calibrator, released: Judged) -> None:
    """Fit each of the regression's two outputs, on top of the trained network."""
    for output, is_stated in enumerate((False, True)):
        found, labels, weights = released.select(released.found.is_stated == is_stated)
        features = calibrator.regression_inputs(found, calibrator.logits(found))
        scaler = StandardScaler().fit(features)
        model = LogisticRegression(C=REGRESSION_C).fit(scaler.transform(features), labels, weights / weights.mean())
        slopes = model.coef_[0] / scaler.scale_
        calibrator.regression.weight[output] = torch.tensor(slopes)
        calibrator.regression.bias[output] = model.intercept_[0] - slopes @ scaler.mean_
