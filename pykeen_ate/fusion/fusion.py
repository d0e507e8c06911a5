"""The sources and the reranker: fitted once, and then asked about any graph."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from more_itertools import sliced
from torch import nn

from pykeen_ate.errors import InputError
from pykeen_ate.fusion.features import FeatureExtractor, feature_names, shortlist_length
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.fusion.sources import Columns, Source, are_current
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph

__all__ = ["Fusion", "Ranking", "read_stored"]

_TRIPLES_PER_BATCH = 512
_PRETRAINED_FILE, _FEATURES_FILE = "pretrained.safetensors", "features.json"


class Ranking(NamedTuple):
    """The scored shortlists of a batch of queries. All arrays have shape ``(pairs,)``."""

    pairs: Pairs
    #: ``True`` for the candidates that share out a query's probability: those on its shortlist, unless they are new.
    #: So neither a new entity nor a candidate that the caller asked about changes another's probability.
    competes: np.ndarray
    features: Columns
    #: The log-odds of each candidate against "none of these is a missing answer", whose logit is 0.
    logits: np.ndarray

    @property
    def log_probabilities(self) -> np.ndarray:
        """The log-softmax of the logits. A candidate that does not compete is scored as if it alone joined in."""
        relative = self.logits - self.pairs.log_total(self.logits, self.competes)[self.pairs.owners]
        return np.where(self.competes, relative, -np.logaddexp(0, -relative))


class Fusion(nn.Module):
    """Ranks a query's candidates: the sources compute their features, and the reranker scores those.

    The reranker starts as the pretrained one. :mod:`pykeen_ate.fusion.training.fine_tuning` fits it to a graph.

    :param num_relations: without their directions
    :param names: the features of a stored reranker; by default all that the sources give
    """

    def __init__(
        self, sources: Sequence[Source], pretrained: Pretrained, num_relations: int, names: Sequence[str] | None = None
    ) -> None:
        super().__init__()
        if not pretrained.is_current:
            raise InputError("The reranker was pretrained on other features than the sources give. Pretrain it again.")
        self.sources = {source.name: source for source in sources}
        #: The names of the sources in use. The features of the others are zeros.
        self.active = tuple(self.sources)
        self.source_weights = nn.ModuleDict({own.name: own for own in sources if isinstance(own, nn.Module)})
        self.pretrained = pretrained
        self.reranker = pretrained.reranker.extended(names or feature_names(sources), Directed.count(num_relations))

    def add(self, source: Source) -> None:
        """Keep and use one more source. A reranker that is fitted already does not read its features."""
        self.sources[source.name] = source
        self.active += (source.name,)
        if isinstance(source, nn.Module):
            self.source_weights[source.name] = source

    def use(self, names: Iterable[str]) -> None:
        """Use only some of the sources. The reranker should then be fine-tuned again."""
        names = set(names)
        if unknown := names - self.sources.keys():
            raise InputError(f"The sources must be among {', '.join(self.sources)}, and {min(unknown)!r} is not.")
        self.active = tuple(name for name in self.sources if name in names)

    def extractor(self, graph: Graph, text: Text, *, with_learned: bool = True) -> FeatureExtractor:
        """Let the sources in use look at a graph.

        :param with_learned: ``False`` leaves out the learned sources. That is needed to predict an edge that they were
            trained on, since they would remember it.
        """
        sources = [self.sources[name] for name in self.active]
        return FeatureExtractor([source for source in sources if with_learned or not source.is_learned], graph, text)

    def logits(self, pairs: Pairs, features: Columns) -> np.ndarray:
        """Run the reranker, to shape ``(pairs,)``."""
        return self.reranker.logits(features, pairs.owners, pairs.queries.relations)

    def rank(
        self, extractor: FeatureExtractor, queries: Queries, extra: Pairs | None = None, length: int | None = None
    ) -> Ranking:
        """Choose each query's shortlist, compute its features, and score it.

        :param extra: further pairs to score, whether or not they are on the shortlist
        :param length: the shortlist's; by default :func:`~pykeen_ate.fusion.features.shortlist_length`
        """
        listed, _ = extractor.shortlist(queries, length or shortlist_length(extractor.graph))
        pairs = listed if extra is None else Pairs.union(queries, [listed, extra])
        competes = np.zeros(len(pairs), dtype=bool)
        _, rows = pairs.find(listed.owners, listed.candidates)
        competes[rows] = ~extractor.graph.is_new[pairs.candidates[rows]]
        features = extractor.describe(pairs)
        return Ranking(pairs, competes, features, self.logits(pairs, features))

    def classify(self, extractor: FeatureExtractor, triples: np.ndarray) -> np.ndarray:
        """Score each of ``(n, 3)`` triples by the mean of its tail's logit and its head's. No shortlist is needed."""

        def score(batch: np.ndarray) -> np.ndarray:
            pairs = Pairs.of_edges(Directed.both_ways(batch))
            return self.logits(pairs, extractor.describe(pairs)).reshape(2, -1).mean(axis=0)

        return np.concatenate([np.empty(0, np.float32), *extractor.map(score, [*sliced(triples, _TRIPLES_PER_BATCH)])])

    def save(self, folder: Path) -> None:
        """Write into an existing folder what :func:`read_stored` reads. The fitted weights are in the state dict."""
        self.pretrained.save(folder / _PRETRAINED_FILE)
        versions = {name: source.version for name, source in self.sources.items()}
        content = json.dumps({"names": self.reranker.names, "versions": versions}, indent=1)
        (folder / _FEATURES_FILE).write_text(content, encoding="utf-8")

    @property
    def device(self) -> torch.device:
        """Where the reranker is."""
        return self.reranker.mean.device


def read_stored(folder: Path) -> tuple[Pretrained, list[str] | None]:
    """Give the pretrained weights that a stored run started from, and the names of its reranker's features.

    The names are ``None`` if the run is older than some of the present features. Its reranker must then be fine-tuned
    again, from the shipped weights if its own pretrained ones are out of date too.
    """
    if not (folder / _FEATURES_FILE).is_file():
        return Pretrained.load(), None
    pretrained = Pretrained.load(folder / _PRETRAINED_FILE)
    if not pretrained.is_current:
        return Pretrained.load(), None
    stored = json.loads((folder / _FEATURES_FILE).read_text(encoding="utf-8"))
    return pretrained, stored["names"] if are_current(stored["versions"]) else None
