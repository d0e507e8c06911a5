"""A curator's questions about one graph, in ids."""

import copy
from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.examples import QUERIES_PER_BATCH
from pykeen_ate.fusion.explaining import Reasons, explain_tails
from pykeen_ate.fusion.findings import Findings
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.scores import classification_logits, score_entities
from pykeen_ate.fusion.survey import Survey
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.verdicts import judge_stated, open_logits, parent_logits
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.progress import progress
from pykeen_ate.text.table import TextTable

__all__ = ["Advisor", "Answers"]

_COLUMNS = ["head", "relation", "tail"]


class Answers(NamedTuple):
    """Candidates, sorted by query and then by id."""

    #: The position of each one's query.
    owners: np.ndarray
    candidates: np.ndarray
    #: That each is an answer which its query lacks.
    probabilities: np.ndarray


class Advisor:
    """Answers from the graph of a :class:`Logic`, which need not be the one that the gates were fitted on.

    It never changes, and computes nothing before it is asked. Queries have directed relations, and triples do not.

    :param fusion: fitted gates, or what gives them when they are first needed
    """

    def __init__(self, fusion: Fusion | Callable[[], Fusion], text: Text, logic: Logic) -> None:
        graph, is_added = logic.graph.resized(len(text.entities)), np.arange(len(text.entities)) >= text.num_old
        if not np.array_equal(graph.is_added, is_added):
            graph = Graph(graph.triples, len(is_added), graph.num_relations, is_added)
        self._fusion, self.text, self.logic, self.graph = fusion, text, logic.over(graph), graph
        self._open: dict[int, Findings] = {}
        #: The first advisor, from which this one was derived.
        self._origin: Advisor | None = None

    @property
    def fusion(self) -> Fusion:
        """The sources and the fitted gates."""
        return self._fusion if isinstance(self._fusion, Fusion) else self._fusion()

    def _derive(self, text: Text, graph: Graph) -> Self:
        other = copy.copy(self)
        for name in ("_evidence", "_survey", "_placed_again", "_others_asked_again"):
            vars(other).pop(name, None)
        Advisor.__init__(other, self._fusion, text, self.logic.over(graph))
        other._origin = self._origin or self
        return other

    def over(self, graph: Graph) -> Self:
        """Give the advisor for another graph of the same entities."""
        return self._derive(self.text, graph)

    def with_entities(self, entities: TextTable, linked: Collection[str] = ()) -> Self:
        """Give the advisor that also knows these entities, by their text. Those with ``linked`` ids need none."""
        return self._derive(self.text.extended(entities, linked), self.graph) if len(entities) else self

    @cached_property
    def _evidence(self) -> Evidence:
        """Derived from the first advisor's, and never from the last one's, so the order of changes does not matter."""
        if (origin := self._origin) is not None and origin.text.original is None:
            if self.graph is origin.graph:
                return origin._evidence
            revision = Revision(origin.graph, self.graph, self.text)
            if revision.is_small:
                return origin._evidence.revised(revision)
        return self.fusion.evidence(self.graph, self.text)

    def scores(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Score all entities for ``(batch,)`` queries, to shape ``(batch, entities)``."""
        return score_entities(self.fusion, self._evidence, anchors, relations).cpu().numpy()

    def classification_scores(self, triples: np.ndarray) -> np.ndarray:
        """Give a score for each of ``(n, 3)`` triples that the run's thresholds apply to."""
        return classification_logits(self.fusion, self._evidence, triples)

    def explain(self, triples: np.ndarray) -> list[Reasons]:
        """Explain the tail of each of ``(n, 3)`` triples."""
        batches = (triples[start : start + QUERIES_PER_BATCH] for start in range(0, len(triples), QUERIES_PER_BATCH))
        return [
            reasons for batch in batches for reasons in explain_tails(self.fusion, self._evidence, self.text, batch)
        ]

    def answers(self, anchors: np.ndarray, relations: np.ndarray, extra: np.ndarray | None = None) -> Answers:
        """List the shortlists of ``(batch,)`` queries, without what the graph forbids.

        :param extra: shape ``(batch,)``; one more candidate for each query, or -1
        """
        evidence, starts = self._evidence, range(0, len(anchors), QUERIES_PER_BATCH)

        def answer(start: int) -> Answers:
            rows = slice(start, start + QUERIES_PER_BATCH)
            queries = Queries(np.asarray(anchors[rows], np.int64), np.asarray(relations[rows], np.int64))
            wanted = (
                None if extra is None else Pairs(queries, np.arange(len(queries)), extra[rows]).select(extra[rows] >= 0)
            )
            ranking = self.fusion.rank(evidence, queries, wanted)
            allowed = ~self.logic.forbids(Directed.triples(ranking.pairs.edges))
            is_rival = allowed & ranking.is_rival
            ranking = ranking._replace(is_rival=is_rival, logits=ranking.shared_out(is_rival))
            pairs = ranking.pairs.select(allowed)
            return Answers(start + pairs.owners, pairs.candidates, np.exp(ranking.log_probabilities[allowed]))

        empty = Answers(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        parts = progress(evidence.map(answer, starts), "Asking", total=len(starts))
        return Answers(*map(np.concatenate, zip(empty, *parts, strict=True)))

    # The whole graph

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.fusion, self.logic, self.text)

    @cached_property
    def _placed_again(self) -> Findings:
        return self._survey.revisit(self.logic.is_hierarchical(self.graph.triples[:, 1]))

    @cached_property
    def _others_asked_again(self) -> Findings:
        return self._survey.revisit(~self.logic.is_hierarchical(self.graph.triples[:, 1]))

    def gaps(self, max_queries: int, *, include_entailed: bool = False) -> pd.DataFrame:
        """List triples that the graph lacks and does not forbid: ``head``, ``relation``, ``tail``, ``probability``.

        :param max_queries: the most queries to ask, besides placing each term of the class hierarchy again
        :returns: the likeliest first. An entailed triple has the probability that the gate gives it as an answer.
        """
        if max_queries not in self._open:
            self._open = {max_queries: self._survey.look(self._evidence, max_queries)}
        parents, others = self._placed_again, self._open[max_queries]
        is_orphan = np.isin(others.edges[:, 1], self.logic.upward)
        logits = np.where(
            is_orphan, self.fusion.prior.verdict_logits(others.features), open_logits(self.fusion, others)
        )
        tables = []
        for found, own in ((parents, parent_logits(self.fusion, parents)), (others, logits)):
            rows = ~found.is_stated & (~found.is_implied | include_entailed)
            triples = pd.DataFrame(Directed.triples(found.edges[rows]), columns=_COLUMNS)
            tables.append(triples.assign(probability=own[rows].astype(float)))
        # A triple that was found from both ends gets the mean of the two logits.
        table = pd.concat(tables).groupby(_COLUMNS, as_index=False).mean()
        table["probability"] = special.expit(table["probability"])
        return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)

    def doubts(self) -> pd.DataFrame:
        """Judge every stated triple as if it were hidden.

        :returns: the least believable first: ``head``, ``relation``, ``tail``, the ``probability`` that it is true,
            and the likeliest other answer as ``alternative_head``, ``alternative_tail`` (-1 if there is none) and
            ``alternative_probability``
        """
        found = Findings.concatenate([self._placed_again, self._others_asked_again])
        beliefs, rivals, rival_chances = judge_stated(self.fusion, found, self.logic)
        table = pd.DataFrame(Directed.triples(found.edges[found.is_stated]), columns=_COLUMNS).assign(
            probability=beliefs
        )
        alternatives = np.where(rivals[:, None] >= 0, Directed.triples(found.edges[rivals]), -1)
        table["alternative_head"], table["alternative_tail"] = alternatives[:, 0], alternatives[:, 2]
        table["alternative_probability"] = rival_chances
        return table.sort_values(["probability", *_COLUMNS], ignore_index=True)

    def believe(self, triples: np.ndarray) -> np.ndarray:
        """Give the probability of :meth:`doubts` for some of the stated triples, shape ``(n, 3)``."""
        wanted = Graph(triples, self.graph.num_entities, self.graph.num_relations)
        found = self._survey.revisit(wanted.has_triples(self.graph.triples))
        judged = pd.MultiIndex.from_arrays(Directed.triples(found.edges[found.is_stated]).T)
        rows = judged.get_indexer(pd.MultiIndex.from_arrays(np.asarray(triples).reshape(-1, 3).T))
        return judge_stated(self.fusion, found, self.logic)[0][rows]
