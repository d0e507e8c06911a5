"""What a corpus states, as the reader understands it."""

import copy
import logging
from collections.abc import Iterator
from typing import Self

import numpy as np
import safetensors.torch
import torch
from scipy.special import expit
from torch import Tensor, nn

from pykeen_ate.arrays import join, pack
from pykeen_ate.fusion.pairs import Candidates, Pairs, Queries
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources.base import Columns, Source, View
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.mentions import Kind
from pykeen_ate.nn.extraction import RelationExtractor, TooFewMentionsError
from pykeen_ate.nn.support import MIN_LOGIT, Support
from pykeen_ate.text.vectorizer import NoText, Vectorizer

__all__ = ["MentionSource"]

logger = logging.getLogger(__name__)

_SUPPORT = "support."


class MentionSource(Source, nn.Module):
    """Trains the reader on the corpus's sentences, and keeps the facts that they state.

    :param vectorizer: gives the words' states; by default no word is read
    """

    name = "mentions"
    columns = ("all sentences", "best sentence", "probability", "sentences", "behind the best")
    is_learned = True

    def __init__(self, vectorizer: Vectorizer | None = None) -> None:
        nn.Module.__init__(self)
        self.vectorizer = vectorizer or NoText()
        #: The trained reader, unless the corpus mentions too few facts.
        self.extractor: RelationExtractor | None = None
        #: What the corpus states. Its rows are those of the text's mentions.
        self.support = Support.empty()

    def fit(self, graph: Graph, text: Text) -> None:
        rows = np.flatnonzero(text.mentions.kinds[text.mentions.sentence] == Kind.CORPUS)
        extractor = RelationExtractor(self.vectorizer, graph.num_relations)
        try:
            support = extractor.fit(text.mentions.subset(rows), graph.triples, text.entities, seed=torch.initial_seed())
        except TooFewMentionsError as error:
            logger.warning("%s So the corpus's sentences are counted, but not read.", error)
        else:
            self.extractor, self.support = extractor, support._replace(rows=rows[support.rows])

    def view(self, graph: Graph, text: Text) -> View:
        return _Stated(graph, self.support)

    def renumbered(self, entities: np.ndarray, relations: np.ndarray, rows: np.ndarray, size: int) -> Self:
        """Give the source for another release of the graph, which has ``size`` relations.

        Each array has the new number of each old entity, relation or row of the mentions, or -1 if that is gone.
        """
        other = type(self)(self.vectorizer)
        heads, kinds, tails = self.support.triples.T
        triples = np.stack([entities[heads], relations[kinds], entities[tails]], axis=1)
        support = self.support._replace(triples=triples, rows=rows[self.support.rows])
        other.support, _ = Support.merge([support.select(triples.min(axis=1) >= 0)])
        if self.extractor is not None:
            sources = np.full(size, -1)
            sources[relations[relations >= 0]] = np.flatnonzero(relations >= 0)
            other.extractor = self.extractor.with_relations(sources)
        return other

    # The shapes are known only after fitting, so the state dict holds one safetensors file as bytes.

    def get_extra_state(self) -> Tensor:
        tensors = {_SUPPORT + name: torch.from_numpy(x.copy()) for name, x in self.support._asdict().items()}
        if self.extractor is not None:
            tensors |= self.extractor.state()
        return torch.frombuffer(bytearray(safetensors.torch.save(tensors)), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        tensors = safetensors.torch.load(state.cpu().numpy().tobytes())
        self.support = Support(*(tensors.pop(_SUPPORT + name).numpy() for name in Support._fields))
        self.extractor = RelationExtractor.from_state(self.vectorizer, tensors) if tensors else None


class _Stated(View):
    def __init__(self, graph: Graph, support: Support) -> None:
        self.graph, self.support = graph, support
        anchors, relations, answers = Directed.both_ways(support.triples).T
        keys = pack(anchors, relations)
        order = np.argsort(keys, kind="stable")
        #: For each supported fact from each end, sorted by query: the query, the answer, and the fact's position.
        self.keys, self.answers, self.facts = keys[order], answers[order], order % max(1, len(support.triples))

    def revised(self, revision: Revision) -> View:
        other = copy.copy(self)
        other.graph = revision.graph
        return other

    def _find(self, queries: Queries) -> tuple[np.ndarray, np.ndarray, Support]:
        owners, found = join(queries.keys, self.keys)
        return owners, self.answers[found], self.support.select(self.facts[found])

    def propose(self, queries: Queries) -> Iterator[Candidates]:
        owners, answers, support = queries.once(self._find)
        yield Candidates(owners, answers, support.logits, importance=2)

    def describe(self, pairs: Pairs) -> Columns:
        queries = pairs.queries
        owners, answers, support = queries.once(self._find)
        strength = support.logits - MIN_LOGIT
        is_open = ~self.graph.contains(queries.anchors[owners], queries.relations[owners], answers)
        best = np.zeros(len(queries))
        np.maximum.at(best, owners[is_open], strength[is_open])

        found, rows = pairs.find(owners, answers)
        values = strength, support.best - MIN_LOGIT, expit(support.logits), np.log1p(support.counts)
        columns = [pairs.largest(rows, own[found]) for own in values]
        return dict(zip(MentionSource.columns, [*columns, best[pairs.owners] - columns[0]], strict=True))
