"""The evidence about an episode's queries, ready for a gate to learn from."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.arrays import join, pack, spread, to_starts
from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.layout import to_matrix
from pykeen_ate.fusion.pairs import Pairs, Queries
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.episodes import Episode
from pykeen_ate.graph.graph import Graph
from pykeen_ate.nn.gate import CrossFittedGate
from pykeen_ate.progress import progress

__all__ = ["QUERIES_PER_BATCH", "RankingExamples", "query_folds"]

QUERIES_PER_BATCH = 128
#: A gate learns from a shortlist's first candidates and from one in so many of the others, which saves half the time.
_ALWAYS_KEPT, _STRIDE = 32, 4
_FOLDS, _NO_ANSWER = CrossFittedGate.FOLDS, -1


def query_folds(anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """Give each query the fold of a cross-fitted gate."""
    return spread(pack(anchors, relations), _FOLDS)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RankingExamples:
    """Queries with their candidates. An answer has the fold of the query that asks for it from its other end."""

    #: shape: ``(queries,)``, as are ``folds`` and ``sizes``, the number of each query's candidates
    relations: Tensor
    folds: Tensor
    sizes: Tensor
    #: shape: ``(queries, folds + 1)``; the answers that are not on the shortlist. The last column marks an idle query.
    unlisted: Tensor
    #: shape: ``(pairs, features)``
    features: Tensor
    #: shape: ``(pairs,)``; an answer's fold, or -1 for a wrong candidate
    answer_folds: Tensor
    #: shape: ``(pairs,)``; the log of the number of wrong candidates that each one stands for
    log_weights: Tensor

    def __len__(self) -> int:
        return len(self.relations)

    @classmethod
    def gather(cls, evidence: Evidence, episode: Episode, names: Sequence[str]) -> Self:
        """Describe the shortlists of an episode's queries by the named columns."""
        return cls.concatenate(cls.batches(evidence, episode, names))

    @classmethod
    def batches(cls, evidence: Evidence, episode: Episode, names: Sequence[str]) -> Iterator[Self]:
        """Do as :meth:`gather`, a batch at a time."""
        wanted = episode.edges[np.lexsort(episode.edges.T[::-1])]
        asked = pack(wanted[:, 0], wanted[:, 1])
        keys = np.union1d(asked, episode.idle)
        batches = np.split(keys, range(QUERIES_PER_BATCH, len(keys), QUERIES_PER_BATCH))

        def describe(batch: np.ndarray) -> Any:
            return cls._of_batch(
                evidence, Queries.from_keys(batch), wanted[join(batch, asked)[1]], episode.truth, names
            )

        yield from progress(evidence.map(describe, batches), "Gathering evidence", total=len(batches))

    @classmethod
    def _of_batch(
        cls, evidence: Evidence, queries: Queries, edges: np.ndarray, truth: Graph, names: Sequence[str]
    ) -> Self:
        pairs, ranks = evidence.shortlist(queries)
        owners = queries.keys.searchsorted(pack(edges[:, 0], edges[:, 1]))
        folds = query_folds(edges[:, 2], Directed.opposite(edges[:, 1]))
        found, rows = pairs.find(owners, edges[:, 2])
        answer_folds = np.full(len(pairs), _NO_ANSWER)
        answer_folds[rows] = folds[found]
        unlisted = np.zeros((len(queries), _FOLDS + 1), dtype=np.float32)
        np.add.at(unlisted, (np.delete(owners, found), np.delete(folds, found)), 1)
        unlisted[:, -1] = np.bincount(owners, minlength=len(queries)) == 0

        is_sampled = (ranks < _ALWAYS_KEPT) | (ranks % _STRIDE == 0)
        is_described = is_sampled | (answer_folds != _NO_ANSWER)
        described: Pairs = pairs.select(is_described)
        features = to_matrix(evidence.describe(described, is_sampled[is_described]), names, len(described))
        answer_folds, ranks = answer_folds[is_described], ranks[is_described]
        kept = (answer_folds != _NO_ANSWER) | ~truth.contains(*described.edges.T)
        arrays = (
            queries.relations,
            query_folds(queries.anchors, queries.relations),
            np.bincount(described.owners[kept], minlength=len(queries)),
            unlisted,
            features[kept].astype(np.float16),
            answer_folds[kept].astype(np.int8),
            np.where(ranks[kept] < _ALWAYS_KEPT, 0, np.log(_STRIDE)).astype(np.float32),
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))

    @classmethod
    def concatenate(cls, parts: Iterable["RankingExamples"]) -> Self:
        """Join examples with the same columns. The features grow in place, so that they are never held twice."""
        names = [field.name for field in dataclasses.fields(cls) if field.name != "features"]
        columns, features, width = [], bytearray(), 0
        for part in parts:
            columns.append([getattr(part, name) for name in names])
            features += part.features.numpy().tobytes()
            width = part.features.shape[1]
        joined = dict(zip(names, map(torch.cat, zip(*columns, strict=True)), strict=True))
        return cls(**joined, features=torch.from_numpy(np.frombuffer(features, np.float16).reshape(-1, width)))

    @cached_property
    def _starts(self) -> Tensor:
        return torch.from_numpy(to_starts(self.sizes.numpy()))

    def cells(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Give the positions of some queries' pairs, shape ``(batch, candidates)``, and ``True`` for the real ones."""
        offsets = torch.arange(max(1, int(self.sizes[rows].max())))
        is_real = offsets < self.sizes[rows, None]
        return (self._starts[rows, None] + offsets) * is_real, is_real

    def loss(self, logits: Tensor, rows: Tensor, without_fold: int | None = None) -> Tensor:
        """Rank each answer above the query's wrong candidates and one more choice, scored 0: that it is not listed.

        :param logits: shape ``(batch, candidates)``, for the :meth:`cells` of the queries ``rows``
        :param without_fold: the answers of this fold are left out
        """
        cells, is_real = self.cells(rows)
        tables = self.answer_folds[cells], self.log_weights[cells], self.unlisted[rows], is_real
        folds, log_weights, unlisted, is_real = (table.to(logits.device) for table in tables)
        wrong = (logits + log_weights).masked_fill(~is_real | (folds != _NO_ANSWER), -torch.inf)
        rivals = F.pad(wrong, (1, 0)).logsumexp(dim=1, keepdim=True)
        is_answer = is_real & (folds != _NO_ANSWER)
        if without_fold is not None:
            is_answer, unlisted[:, without_fold] = is_answer & (folds != without_fold), 0
        return ((F.softplus(rivals - logits) * is_answer).sum() + (unlisted * rivals).sum()) / len(rows)
