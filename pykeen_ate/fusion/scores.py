"""A ranking as PyKEEN wants it: a score for every entity."""

import contextlib
import math

import numpy as np
import torch
from torch import Tensor

from pykeen_ate.fusion.features import QUERIES_PER_BATCH, FeatureExtractor
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pairs import Queries
from pykeen_ate.threads import one_thread

__all__ = ["FLOOR", "classification_logits", "score_entities"]

#: Listed candidates score from here to 0, and the others below.
FLOOR = -50.0
#: How far below the floor the best of the others lies. An added entity may score higher, up to just below the floor.
_GAP = 20.0
#: Softens the scores of known answers, which are squeezed between 1 and 2.
_KNOWN_TEMPERATURE = 10.0
#: The least logit of a triple that the graph states.
_KNOWN_LOGIT = 10.0
#: A smaller batch is not worth a second thread, of its own or of PyTorch.
_FEWEST_QUERIES = 24


@torch.no_grad()
def score_entities(fusion: Fusion, extractor: FeatureExtractor, anchors: np.ndarray, relations: np.ndarray) -> Tensor:
    """Score all entities for queries with directed relations, to shape ``(batch, entities)``.

    Answers that the graph has score between 1 and 2, and the shortlist gets its log-probabilities. All others score
    below :data:`FLOOR`, in the order of the sources' summed scores.
    """
    keys, positions = np.unique(Queries(anchors, relations).keys, return_inverse=True)
    count = max(1, math.ceil(len(keys) / QUERIES_PER_BATCH), min(extractor.workers, len(keys) // _FEWEST_QUERIES))
    batches = np.array_split(keys, count) if len(keys) else []
    with one_thread() if len(keys) < _FEWEST_QUERIES else contextlib.nullcontext():
        parts = [*extractor.map(lambda batch: _score_batch(fusion, extractor, Queries.from_keys(batch)), batches)]
    empty = torch.empty(0, extractor.graph.num_entities, device=fusion.device)
    scores = parts[0] if len(parts) == 1 else torch.cat([empty, *parts])
    is_in_order = np.array_equal(positions, np.arange(len(keys)))
    return scores if is_in_order else scores[torch.as_tensor(positions, device=fusion.device)]


def _score_batch(fusion: Fusion, extractor: FeatureExtractor, queries: Queries) -> Tensor:
    device = fusion.device
    scores = extractor.score_all(queries, device)  # first, so that the views reuse them to propose candidates
    graph, ranking = extractor.graph, fusion.rank(extractor, queries)
    num_old = graph.num_entities - int(graph.is_added.sum())
    scores -= scores[:, :num_old].amax(dim=1, keepdim=True)
    known = tuple(torch.as_tensor(ids, device=device) for ids in graph.answers(queries.anchors, queries.relations))
    known_scores = 1 + (scores[known] / _KNOWN_TEMPERATURE).sigmoid()
    scores.add_(FLOOR - _GAP).clamp_max_(FLOOR - 1)
    listed = tuple(torch.as_tensor(ids, device=device) for ids in (ranking.pairs.owners, ranking.pairs.candidates))
    scores[listed] = torch.as_tensor(ranking.log_probabilities.clip(min=FLOOR)).to(scores)
    return scores.index_put_(known, known_scores)


def classification_logits(fusion: Fusion, extractor: FeatureExtractor, triples: np.ndarray) -> np.ndarray:
    """Give the logit that each of ``(n, 3)`` triples is true. One that the graph states is as good as certain."""
    logits = fusion.classify(extractor, triples)
    return np.where(extractor.graph.has_triples(triples), logits.clip(min=0) + _KNOWN_LOGIT, logits)
