"""Filtered and raw ranks of each triple, in one pass."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.evaluation import RankBasedEvaluator, RankBasedMetricResults
from pykeen.evaluation.rank_based_evaluator import RankPack
from pykeen.metrics.ranking import RankBasedMetric
from pykeen.models import Model
from pykeen.triples.triples_factory import restrict_triples
from pykeen.typing import LABEL_HEAD, LABEL_RELATION, LABEL_TAIL, SIDE_BOTH, InductiveMode, Target
from torch import Tensor

from pykeen_ate.errors import InputError
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.progress import progress
from pykeen_ate.threads import count_workers

__all__ = [
    "MIN_QUERIES_PER_BATCH",
    "DetailedRankEvaluator",
    "DetailedRankResults",
    "RankCounts",
    "count_ranks",
    "queries_per_batch",
    "rank_triples",
]

#: Each batch of our models reads the whole table of entities, which fewer queries would not repay.
MIN_QUERIES_PER_BATCH = 64
#: The columns that pose each kind of query, and the one that answers it.
_COLUMNS = {LABEL_HEAD: [2, 1, 0], LABEL_RELATION: [0, 2, 1], LABEL_TAIL: [0, 1, 2]}


class RankCounts(NamedTuple):
    """Each answer's best and worst place among ties, and its number of candidates: filtered, and then raw."""

    optimistic: Tensor
    pessimistic: Tensor
    candidates: Tensor
    raw_optimistic: Tensor
    raw_pessimistic: Tensor
    raw_candidates: Tensor


def queries_per_batch(model: Model) -> int:
    """Say how many queries a model can score against all entities in moderate memory."""
    # PyKEEN's own models broadcast a (batch, entities, dim) tensor; ours multiply matrices. A wrapper's base scores.
    if not any(hasattr(scorer, "score_queries") for scorer in (model, getattr(model, "base", None))):
        return min(128, max(1, 2**18 // model.num_entities))
    return max(MIN_QUERIES_PER_BATCH, count_workers() * min(128, 2**22 // model.num_entities))


@torch.inference_mode()
def rank_triples(
    model: Model,
    triples: Tensor,
    known: Sequence[Tensor] = (),
    *,
    targets: Iterable[Target] = (LABEL_HEAD, LABEL_TAIL),
    entities: Collection[int] | None = None,
    batch_size: int | None = None,
    slice_size: int | None = None,
    mode: InductiveMode | None = None,
    tqdm_kwargs: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Rank each triple's head, tail or relation among all candidates.

    A triple whose score is NaN ranks last; PyKEEN would rank it first.

    :param triples: shape ``(n, 3)``, with the factory's relation ids
    :param known: further facts, each of shape ``(m, 3)``. A filtered rank ignores these and ``triples``.
    :param entities: the candidate heads and tails, if not all
    :returns: a row for each target and triple, in order: ``head``, ``relation``, ``tail``, ``side``, ``rank`` (the mean
        of ``optimistic`` and ``pessimistic``, which differ under ties), ``candidates``, and these four with ``raw_``
    """
    triples, targets = triples.cpu(), list(targets)
    facts = torch.cat([triples, *(part.cpu() for part in known)])
    size, frames = batch_size or queries_per_batch(model), []
    allowed = None if entities is None else torch.isin(torch.arange(model.num_entities), torch.tensor([*entities]))
    options: dict[str, Any] = {
        "unit": "query",
        "unit_scale": True,
        **(tqdm_kwargs or {}),
        "total": len(targets) * len(triples),
    }
    remembering = getattr(model, "remembering", contextlib.nullcontext)  # for work that the batches share
    with progress(None, options.pop("desc", "Ranking"), **options) as bar, remembering():
        for target in targets:
            # With its columns reordered, every query asks for a tail.
            edges, posed = Edges(facts[:, _COLUMNS[target]]), triples[:, _COLUMNS[target]]
            counts = torch.zeros(len(triples), len(RankCounts._fields), dtype=torch.long)
            order = torch.from_numpy(np.lexsort(posed[:, :2].T.numpy()))
            for rows in order.split(size) if len(order) else ():
                _, owners, repeats = posed[rows, :2].unique_consecutive(dim=0, return_inverse=True, return_counts=True)
                distinct = triples[rows[repeats.cumsum(0) - 1]]
                scores = model.predict(distinct, target=target, slice_size=slice_size, mode=mode)
                if target == LABEL_RELATION and scores.shape[1] > model.num_real_relations:  # a stock model's inverses
                    scores = scores[:, Directed.forward(torch.arange(model.num_real_relations))]
                candidates = None if target == LABEL_RELATION else allowed
                anchors, relations, answers = posed[rows].T
                others = edges.answers(anchors, Directed.forward(relations))
                found = count_ranks(scores[owners.to(scores.device)], answers, others, allowed=candidates)
                counts[rows] = torch.stack(found, dim=1)
                bar.update(len(rows))
            frame = pd.DataFrame(
                torch.cat([triples, counts], 1).numpy(), columns=["head", "relation", "tail", *RankCounts._fields]
            )
            frames.append(frame.assign(side=target))
    ranks = pd.concat(frames, ignore_index=True)
    for kind in ("", "raw_"):
        ranks[f"{kind}rank"] = (ranks[f"{kind}optimistic"] + ranks[f"{kind}pessimistic"]) / 2
    return ranks[["head", "relation", "tail", "side", "rank", "raw_rank", *RankCounts._fields]]


def count_ranks(
    scores: Tensor, answers: Tensor, known: tuple[Tensor, Tensor], *, allowed: Tensor | None = None
) -> RankCounts:
    """Rank one answer for each query. An answer whose score is NaN ranks last.

    :param scores: shape ``(batch, candidates)``
    :param answers: shape ``(batch,)``
    :param known: the rows and the columns of the cells that a filtered rank ignores, each cell once. The answers
        themselves may be among them.
    :param allowed: shape ``(candidates,)``; ``True`` for the candidates that count, if not all do
    :returns: tensors of shape ``(batch,)``, on the CPU
    """
    answers, owners, others = (ids.to(scores.device) for ids in (answers, *known))
    true = scores.gather(1, answers.unsqueeze(1))
    is_rival, total = others != answers[owners], scores.shape[1]
    if allowed is not None:
        allowed = allowed.to(scores.device)
        scores, is_rival, total = (
            scores.masked_fill(~allowed, torch.nan),
            is_rival & allowed[others],
            int(allowed.sum()),
        )
    better, no_worse = ((compare(scores, true)).sum(dim=1, dtype=torch.int32) for compare in (torch.gt, torch.ge))
    raw = torch.stack([better + 1, no_worse, torch.full_like(better, total)], dim=1).long()
    # The few known answers are subtracted, which saves a second pass over all scores.
    owners, others = owners[is_rival], others[is_rival]
    rivals, own = scores[owners, others], true[owners, 0]
    ignored = torch.stack([rivals > own, rivals >= own, torch.ones_like(owners, dtype=torch.bool)], dim=1).long()
    counts = torch.stack([raw.index_add(0, owners, -ignored), raw], dim=1)
    return RankCounts(*torch.where(true.isnan().unsqueeze(2), counts[:, :, 2:], counts).flatten(1).cpu().T)


def _packs(ranks: pd.DataFrame, prefix: str) -> Iterable[RankPack]:
    sides: dict[Any, pd.DataFrame] = dict(list(ranks.groupby("side")))
    if len(of_entities := ranks[ranks["side"] != LABEL_RELATION]):
        sides[SIDE_BOTH] = of_entities
    columns: dict[Any, str] = {"optimistic": "optimistic", "realistic": "rank", "pessimistic": "pessimistic"}
    for side, rows in sides.items():
        for rank_type, column in columns.items():
            values, candidates = rows[prefix + column].to_numpy(float), rows[f"{prefix}candidates"].to_numpy()
            yield RankPack(side, rank_type, values, candidates, None)


class DetailedRankResults(RankBasedMetricResults):
    """PyKEEN's rank-based metrics, and the ranks behind them. ``both`` covers heads and tails, never relations."""

    #: As :func:`rank_triples` gives them.
    ranks: pd.DataFrame
    _metrics: Sequence[RankBasedMetric]

    @classmethod
    def from_table(
        cls, ranks: pd.DataFrame, metrics: Sequence[RankBasedMetric], *, filtered: bool = True
    ) -> "DetailedRankResults":
        """Compute metrics from the table of :func:`rank_triples`."""
        results = cls(cls.from_ranks(metrics, _packs(ranks, "" if filtered else "raw_")).data)  # type: ignore[arg-type]
        results.ranks, results._metrics = ranks, metrics
        return results

    @classmethod
    def key_from_string(cls, s: str | None) -> Any:
        """Parse a metric's name as PyKEEN does, and know the side ``relation`` too."""
        if s is not None and s.startswith(prefix := f"{LABEL_RELATION}."):
            return super().key_from_string(s.removeprefix(prefix))._replace(side=LABEL_RELATION)
        return super().key_from_string(s)

    @cached_property
    def raw(self) -> "DetailedRankResults":
        """The same metrics without filtering."""
        return self.from_table(self.ranks, self._metrics, filtered=False)


class DetailedRankEvaluator(RankBasedEvaluator):
    """PyKEEN's rank-based evaluator, with raw ranks, relation ranks and each triple's rank, and a faster filter.

    ::

        results = pipeline(..., evaluator="DetailedRank").metric_results
        results.get_metric("hits@10"), results.raw.get_metric("hits@10"), results.ranks
    """

    metric_result_cls = DetailedRankResults

    def evaluate(  # type: ignore[override]
        self,
        model: Model,
        mapped_triples: Tensor,
        batch_size: int | None = None,
        slice_size: int | None = None,
        device: torch.device | None = None,
        use_tqdm: bool = True,
        tqdm_kwargs: Mapping[str, Any] | None = None,
        restrict_entities_to: Collection[int] | None = None,
        restrict_relations_to: Collection[int] | None = None,
        do_time_consuming_checks: bool = True,
        additional_filter_triples: Tensor | list[Tensor] | None = None,
        pre_filtered_triples: bool = True,
        targets: Collection[Target] = (LABEL_HEAD, LABEL_TAIL),
    ) -> DetailedRankResults:
        """Evaluate as :meth:`pykeen.evaluation.Evaluator.evaluate` does; ``targets`` may include ``"relation"``."""
        triples = restrict_triples(mapped_triples, entities=restrict_entities_to, relations=restrict_relations_to)
        if pre_filtered_triples and len(triples) < len(mapped_triples):
            raise InputError("Some triples lie outside the restriction. Pass pre_filtered_triples=False to skip them.")
        if not len(triples):
            raise InputError("There are no triples to evaluate.")
        known = [additional_filter_triples] if isinstance(additional_filter_triples, Tensor) else None
        ranks = rank_triples(
            model if device is None else model.to(device),
            triples,
            known or list(additional_filter_triples or []),
            targets=targets,
            entities=restrict_entities_to,
            batch_size=batch_size or self.batch_size,
            slice_size=slice_size or self.slice_size,
            mode=self.mode,
            tqdm_kwargs={**(tqdm_kwargs or {}), **({} if use_tqdm else {"disable": True})},
        )
        if not self.clear_on_finalize:  # for PyKEEN's bootstrap, `finalize_with_confidence`
            self.ranks, self.num_candidates = defaultdict(list), defaultdict(list)
            for pack in _packs(ranks, "" if self.filtered else "raw_"):
                if pack.target in (LABEL_HEAD, LABEL_TAIL):
                    self.ranks[pack.target, pack.rank_type] = [pack.ranks]
                    self.num_candidates[pack.target] = [pack.num_candidates]
        return DetailedRankResults.from_table(ranks, self.metrics, filtered=self.filtered)
