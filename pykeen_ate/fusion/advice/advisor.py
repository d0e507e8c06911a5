"""A curator's questions about one graph, in ids."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from more_itertools import flatten, sliced
from scipy.special import expit

from pykeen_ate.arrays import join, look_up, pack, spread
from pykeen_ate.fusion.advice.calibration import Calibrator, depends_on_damage
from pykeen_ate.fusion.advice.findings import Context, Findings
from pykeen_ate.fusion.advice.survey import Survey
from pykeen_ate.fusion.advice.weights import load_pretrained
from pykeen_ate.fusion.explaining import explain_tails
from pykeen_ate.fusion.features import QUERIES_PER_BATCH, SHORTLIST, FeatureExtractor
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Pairs
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.scores import classification_logits, score_entities
from pykeen_ate.fusion.sources.base import log_share
from pykeen_ate.fusion.sources.cues import CueView
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.splits import unique_rows
from pykeen_ate.models.protocols import Reasons
from pykeen_ate.text.table import TextTable

__all__ = ["Advisor", "Answers"]

_COLUMNS = ["head", "relation", "tail"]
#: A graph's damage is estimated from about so many edges of its hierarchy.
_SAMPLE_SIZE = 2500


class Answers(NamedTuple):
    """Candidates, sorted by query and then by id. All arrays have shape ``(n,)``."""

    #: The position of each one's query.
    owners: np.ndarray
    candidates: np.ndarray
    #: The probability that each is an answer which its query lacks.
    probabilities: np.ndarray


class Advisor:
    """Answers from the graph of a :class:`Logic`, which need not be the one that the reranker was fitted on.

    It never changes, and computes nothing before it is asked. Queries have directed relations, and triples do not.

    :param fusion: gives the sources and the fitted reranker when they are first needed
    :param origin: an advisor for a similar graph, whose work may be reused
    """

    #: Whether :meth:`classification_scores` looks at the graph, where it would find a stated triple.
    sees_facts = True

    def __init__(self, fusion: Callable[[], Fusion], text: Text, logic: Logic, origin: "Advisor | None" = None) -> None:
        graph, is_added = logic.graph.resized(len(text.entities)), np.arange(len(text.entities)) >= text.num_old
        if not np.array_equal(graph.is_added, is_added):
            graph = Graph(graph.triples, len(is_added), graph.num_relations, is_added)
        self._fusion, self._origin = fusion, origin
        self.text, self.logic, self.graph = text, logic.over(graph), graph
        #: The findings of the last search for missing links, by its number of queries.
        self._open: dict[int, Findings] = {}

    @property
    def fusion(self) -> Fusion:
        """The sources and the fitted reranker."""
        return self._fusion()

    def over(self, graph: Graph) -> "Advisor":
        """Give the advisor for another graph of the same entities."""
        return self if graph is self.graph else self._derive(self.text, graph)

    def with_entities(self, entities: TextTable, linked: Collection[str] = ()) -> "Advisor":
        """Give the advisor that also knows these entities, by their text. Those with ``linked`` ids need none."""
        return self._derive(self.text.extended(entities, linked), self.graph) if len(entities) else self

    def _derive(self, text: Text, graph: Graph) -> "Advisor":
        # The origin is always the first advisor and never the last, so the order of changes does not matter.
        return Advisor(self._fusion, text, self.logic.over(graph), self._origin or self)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        origin = self._origin
        if origin is not None and origin.text.original is None:
            revision = Revision(origin.graph, self.graph, self.text)
            if revision.is_small:
                return origin._extractor.revised(revision)
        return self.fusion.extractor(self.graph, self.text)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.fusion, self.context)

    @cached_property
    def context(self) -> Context:
        """Counts the graph and reads its text. This needs no reranker."""
        return Context(self.logic, self.text)

    # From findings to probabilities

    @cached_property
    def _is_sampled(self) -> np.ndarray:
        """Marks the edges to a parent that tell the damage. They lie in few folds, since each takes time."""
        edges = self._survey.parent_edges
        order = self._survey.folds(edges) + spread(edges[:, 0], _SAMPLE_SIZE + 1) / (_SAMPLE_SIZE + 1)
        return order <= np.sort(order)[:_SAMPLE_SIZE].max(initial=0)

    @cached_property
    def _sample(self) -> Findings:
        return self._survey.mask_and_ask(self._survey.parent_edges[self._is_sampled])

    @cached_property
    def damage(self) -> float:
        """How damaged the class hierarchy looks, from 0 to 1. An edit does not change this estimate."""
        return self._origin.damage if self._origin else load_pretrained(Calibrator).damage(self._sample)

    def _probabilities(self, found: Findings) -> np.ndarray:
        damage, depends = np.ones(len(found.edges)), depends_on_damage(found)
        if depends.any() and len(self._survey.parent_edges):
            # Only a hierarchy shows how well a graph is kept. That says less of a graph with many other edges.
            share = len(self._survey.parent_edges) / len(self.graph)
            weights = np.where(found.column("is in the hierarchy"), 1, share)
            damage[depends] -= (1 - self.damage) * weights[depends]
        return load_pretrained(Calibrator).probabilities(found, damage)

    # Single queries and triples

    def scores(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Score all entities for ``(batch,)`` queries, to shape ``(batch, entities)``."""
        return score_entities(self.fusion, self._extractor, anchors, relations).cpu().numpy()

    def classification_scores(self, triples: np.ndarray) -> np.ndarray:
        """Give a score for each of ``(n, 3)`` triples that the run's thresholds apply to."""
        return classification_logits(self.fusion, self._extractor, triples)

    def explain(self, triples: np.ndarray) -> list[Reasons]:
        """Explain the tail of each of ``(n, 3)`` triples."""
        batches = sliced(triples, QUERIES_PER_BATCH)
        return list(flatten(explain_tails(self.fusion, self._extractor, self.text, batch) for batch in batches))

    def has_cue(self, edges: np.ndarray, min_rates: np.ndarray) -> np.ndarray:
        """Mark the ``(n, 3)`` edges whose ends a sentence names in a way that goes with their relation at some rate."""
        return self._cues.describe(Pairs.of_edges(edges))["all cues"] >= log_share(min_rates)

    @cached_property
    def _cues(self) -> CueView:
        return CueView(self.graph, self.text)

    def answers(
        self, anchors: np.ndarray, relations: np.ndarray, extra: np.ndarray | None = None, top: int = SHORTLIST
    ) -> Answers:
        """List the best candidates for ``(batch,)`` queries with the whole graph in view, but none that it forbids.

        For a new entity's query, the probabilities are those of :meth:`judge`. For others, they only rank.

        :param extra: shape ``(batch,)``; one more candidate for each query, or -1
        :param top: how many old entities that are not entailed as answers
        """
        keys, wanted = pack(anchors, relations), None
        if extra is not None:
            wanted = unique_rows(np.stack([anchors, relations, extra], axis=1)[extra >= 0].astype(np.int64))
        found = self._survey.ask(self._extractor, np.unique(keys), wanted, top)
        owners, rows = join(keys, pack(found.edges[:, 0], found.edges[:, 1]))
        return Answers(owners, found.edges[rows, 2], expit(load_pretrained(Calibrator).logits(found))[rows])

    def judge(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the probability that each of ``(n, 3)`` triples is true, and the reranker's logit behind it.

        It is the probability of :meth:`gaps` and :meth:`doubts`: a stated triple is judged as if it were not stated.
        A triple that the graph forbids gets 0.
        """
        survey, edges = self._survey, self._survey.as_asked(triples)
        is_masked = survey.needs_masking(edges)
        parts, others = [survey.mask_and_ask(edges[is_masked], top=0)], unique_rows(edges[~is_masked])
        if len(others):
            parts.append(survey.ask(self._extractor, np.unique(pack(others[:, 0], others[:, 1])), others, top=0))
        found = Findings.concatenate(parts)
        rows = pd.MultiIndex.from_arrays(found.edges.T).get_indexer(pd.MultiIndex.from_arrays(edges.T))
        return np.append(self._probabilities(found), 0)[rows], np.append(found.column("logit"), -np.inf)[rows]

    # The whole graph

    @cached_property
    def _with_parents_masked(self) -> Findings:
        rest = self._survey.mask_and_ask(self._survey.parent_edges[~self._is_sampled])
        return Findings.concatenate([self._sample, rest])

    @cached_property
    def _with_others_masked(self) -> Findings:
        edges = self._survey.edges
        return self._survey.mask_and_ask(edges[~np.isin(edges[:, 1], self.logic.upward)])

    def gaps(self, max_queries: int, *, include_entailed: bool = False) -> pd.DataFrame:
        """List triples that the graph lacks and does not forbid: ``head``, ``relation``, ``tail``, ``probability``.

        :param max_queries: the most queries to ask, besides placing each term of the class hierarchy again
        :returns: the likeliest first. An entailed triple has the probability that the model gives it.
        """
        if max_queries not in self._open:
            keys = np.sort(self._survey.open_queries(max_queries))
            self._open = {max_queries: self._survey.ask(self._extractor, keys)}
        found = Findings.concatenate([self._with_parents_masked, self._open[max_queries]])
        is_wanted = ~found.is_stated if include_entailed else found.is_open
        table = _tabulate(found.edges[is_wanted], self._probabilities(found)[is_wanted])
        return table.sort_values(["probability", *_COLUMNS], ascending=[False, True, True, True], ignore_index=True)

    def doubts(self) -> pd.DataFrame:
        """Judge every stated triple as if it were not stated.

        :returns: the least believable first: ``head``, ``relation``, ``tail``, the ``probability`` that it is true,
            and the likeliest other answer as ``alternative_head``, ``alternative_tail`` (-1 if there is none) and
            ``alternative_probability``
        """
        found = Findings.concatenate([self._with_parents_masked, self._with_others_masked])
        probabilities, queries = self._probabilities(found), pack(found.edges[:, 0], found.edges[:, 1])
        others = np.flatnonzero(found.is_open)
        others = others[np.lexsort((-probabilities[others], queries[others]))]
        best = look_up(queries[found.is_stated], queries[others], others, default=-1)
        alternatives = np.where(best[:, None] >= 0, Directed.triples(found.edges[best]), -1)
        table = _tabulate(found.edges[found.is_stated], probabilities[found.is_stated])
        table["alternative_head"], table["alternative_tail"] = alternatives[:, 0], alternatives[:, 2]
        table["alternative_probability"] = np.where(best >= 0, probabilities[best], 0)
        return table.sort_values(["probability", *_COLUMNS], ignore_index=True)


def _tabulate(edges: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(Directed.triples(edges), columns=_COLUMNS).assign(probability=probabilities)
