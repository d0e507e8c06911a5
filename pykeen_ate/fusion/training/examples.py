"""The reranker's training examples, and its loss."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import torch
from more_itertools import sliced
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.arrays import join, pack, to_starts
from pykeen_ate.fusion.features import QUERIES_PER_BATCH, FeatureExtractor
from pykeen_ate.fusion.network import FeatureNetwork, to_matrix
from pykeen_ate.fusion.pairs import Queries
from pykeen_ate.fusion.training.masking import Episode
from pykeen_ate.graph.graph import Graph
from pykeen_ate.progress import progress

__all__ = ["RankingExamples", "gather_examples"]

#: Computing features takes most of the time. So the wrong candidates are a sample: the first ones of a shortlist, and
#: one in so many of the others, which then counts so many times.
_ALWAYS_KEPT, _STRIDE = 24, 3


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RankingExamples:
    """Queries with their candidates. The pairs of one query follow each other."""

    #: shape: ``(queries,)``; each query's directed relation, and its number of candidates
    relations: Tensor
    sizes: Tensor
    #: shape: ``(queries,)``; how often "none of these" is right: once for each masked answer that is not on the
    #: shortlist, or once if the query lacks no answer
    none_counts: Tensor
    #: shape: ``(pairs, features)``, in half precision
    features: Tensor
    #: shape: ``(pairs,)``; ``True`` for a masked answer
    is_answer: Tensor
    #: shape: ``(pairs,)``; the log of the number of wrong candidates that each one stands for
    log_weights: Tensor

    def __len__(self) -> int:
        return len(self.relations)

    @classmethod
    def concatenate(cls, parts: Iterable["RankingExamples"], width: int) -> Self:
        """Join examples that have ``width`` features. Those grow in place, so that they are never held twice."""
        dtypes = {"relations": torch.long, "sizes": torch.long, "none_counts": torch.float}
        dtypes |= {"is_answer": torch.bool, "log_weights": torch.float}
        columns, features = {name: [torch.empty(0, dtype=dtype)] for name, dtype in dtypes.items()}, bytearray()
        for part in parts:
            features += part.features.numpy().tobytes()
            for name, column in columns.items():
                column.append(getattr(part, name))
        joined = {name: torch.cat(column) for name, column in columns.items()}
        return cls(**joined, features=torch.from_numpy(np.frombuffer(features, np.float16).reshape(-1, width)))

    @cached_property
    def _starts(self) -> Tensor:
        return torch.from_numpy(to_starts(self.sizes.numpy()))

    def loss(self, reranker: FeatureNetwork, queries: Tensor, max_loss: float = torch.inf) -> Tensor:
        """Give the mean softmax cross-entropy of the queries at some positions, shape ``(batch,)``.

        Each masked answer competes with its query's wrong candidates, but not with its other answers. One more choice,
        "none of these", has the fixed logit 0. That anchors the logits, so that they compare across queries.

        :param max_loss: an answer whose loss is above this counts with so much, and has no gradient
        """
        offsets = torch.arange(max(1, int(self.sizes[queries].max())))
        is_real = offsets < self.sizes[queries, None]
        cells = (self._starts[queries, None] + offsets) * is_real

        device = reranker.mean.device
        logits = reranker(F.embedding(cells, self.features).to(device).float(), self.relations[queries].to(device))
        is_answer = (self.is_answer[cells] & is_real).to(device)
        is_wrong = (~self.is_answer[cells] & is_real).to(device)
        wrong_logits = (logits + self.log_weights[cells].to(device)).masked_fill(~is_wrong, -torch.inf)
        log_others = F.pad(wrong_logits, (1, 0)).logsumexp(dim=1)

        for_answers = F.softplus(log_others.unsqueeze(1) - logits).clamp(max=max_loss) * is_answer
        for_none = log_others * self.none_counts[queries].to(device)
        return (for_answers.sum() + for_none.sum()) / len(queries)


def gather_examples(extractor: FeatureExtractor, episode: Episode, names: Sequence[str]) -> Iterator[RankingExamples]:
    """Compute the named features of the shortlists of an episode's queries, a batch at a time.

    :param extractor: for the episode's graph
    """
    edges = episode.edges[np.lexsort(episode.edges.T[::-1])]
    keys = pack(edges[:, 0], edges[:, 1])
    batches = [*sliced(np.union1d(keys, episode.complete), QUERIES_PER_BATCH)]

    def gather(batch: np.ndarray) -> RankingExamples:
        owners, rows = join(batch, keys)
        return _examples(extractor, Queries.from_keys(batch), owners, edges[rows, 2], episode.truth, names)

    yield from progress(extractor.map(gather, batches), "Computing features", total=len(batches))


def _examples(
    extractor: FeatureExtractor,
    queries: Queries,
    owners: np.ndarray,
    answers: np.ndarray,
    truth: Graph,
    names: Sequence[str],
) -> RankingExamples:
    """Make the examples of one batch, whose masked ``answers`` belong to the queries at the positions ``owners``."""
    pairs, ranks = extractor.shortlist(queries)
    listed, rows = pairs.find(owners, answers)
    is_answer = np.zeros(len(pairs), dtype=bool)
    is_answer[rows] = True
    unlisted = np.bincount(np.delete(owners, listed), minlength=len(queries))
    lacks_nothing = np.bincount(owners, minlength=len(queries)) == 0

    is_sampled = (ranks < _ALWAYS_KEPT) | (ranks % _STRIDE == 0)
    is_kept = is_answer | (is_sampled & ~truth.contains(*pairs.edges.T))
    pairs = pairs.select(is_kept)
    arrays = (
        queries.relations,
        np.bincount(pairs.owners, minlength=len(queries)),
        (unlisted + lacks_nothing).astype(np.float32),
        to_matrix(extractor.describe(pairs), names, len(pairs)).astype(np.float16),
        is_answer[is_kept],
        np.where(ranks[is_kept] < _ALWAYS_KEPT, 0, np.log(_STRIDE)).astype(np.float32),
    )
    return RankingExamples(*(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))
