"""Choosing ATE's α on the validation triples. The text is read once, and only the mixing is repeated.

A *choice* is a table of positions in :data:`ALPHAS`, shape ``(relations, groups)``. The groups are the kinds of
sentence in :data:`~pykeen_ate.mentions.triple_mentions.GROUPS`. For ranking, an inverse relation has a row of its own.
"""

import logging
from abc import ABC, abstractmethod

import torch
from pykeen.typing import LABEL_HEAD, LABEL_TAIL, Target
from torch import Tensor

from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.evaluation import fit_thresholds
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.mentions import Kind
from pykeen_ate.mentions.triple_mentions import GROUPS
from pykeen_ate.models.ate.mixing import TextMixing
from pykeen_ate.models.scoring import make_triples
from pykeen_ate.nn.text_sides import ReaderTextSide
from pykeen_ate.progress import progress

__all__ = ["choose_alphas"]

logger = logging.getLogger(__name__)

#: From 1 downwards, so that a tie goes to the structure.
ALPHAS = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.25)
#: Ranking stops at so many validation triples, or once so many candidates with a mention were scored.
MAX_TRIPLES, _MAX_CANDIDATES, _TRIPLES_PER_BATCH = 3000, 300_000, 64
#: A group leaves α = 1, and a relation its group's α, only for a gain of so many standard errors.
_GROUP_EVIDENCE, _RELATION_EVIDENCE = 1.0, 2.0
_HITS_AT = 10
#: The reader's priors that classification tries. Under the last, being mentioned is enough, whatever the words.
_PRIORS = (0.0, 3.0, 8.0)


class Validation(ABC):
    """Validation examples, with their scores at each α."""

    #: Each example's row in a choice, shape ``(examples,)``.
    relations: Tensor
    num_relations: int

    @abstractmethod
    def outcomes(self, choice: Tensor) -> Tensor:
        """Say how well each example does under a choice, shape ``(examples,)``."""


def choose_alphas(model: TextMixing, labelled: LabelledTriples | None, *, reads_rejected: bool) -> tuple[float, Tensor]:
    """Choose for accuracy on labelled validation triples if they are given (section 4.3), or else for MRR plus Hits@10.

    :param reads_rejected: whether the sentences that the filter rejects may get an α below 1
    :returns: the best single α for all sentences that pass the filter, and the table of shape ``(relations, groups)``
    """
    groups = len(GROUPS) if reads_rejected else len(Kind)
    readable = torch.ones_like(model.interaction.alphas)
    readable[:, :groups] = 0
    with model.remembering():
        validation = _Ranks(model, readable) if labelled is None else _choose_prior(model, readable, labelled, groups)
    single, choice = search(validation, groups)
    table = torch.tensor(ALPHAS)[choice].repeat_interleave(model.num_relations // validation.num_relations, dim=0)
    logger.info("The best single α is %s. Each relation and kind of text has its own: see `alphas()`.", single)
    return single, table


def _choose_prior(model: TextMixing, readable: Tensor, labelled: LabelledTriples, groups: int) -> Validation:
    """Give the reader the prior under which it classifies best, and give the examples as it then scores them."""
    side = model.interaction.text_side
    if not isinstance(side, ReaderTextSide):
        return _Labels(model, readable, labelled)
    tried = {}
    for prior in _PRIORS:
        side.prior.fill_(prior)
        tried[prior] = _Labels(model, readable, labelled)
    best = max(tried, key=lambda prior: float(tried[prior].outcomes(search(tried[prior], groups)[1]).mean()))
    side.prior.fill_(best)
    return tried[best]


def search(validation: Validation, groups: int) -> tuple[float, Tensor]:
    """Give the best single α, and a choice that starts at α = 1 and moves only as far as the evidence takes it."""
    choice = torch.zeros(validation.num_relations, len(GROUPS), dtype=torch.long)

    def gains(columns: int | slice, owners: Tensor, count: int, evidence: float) -> Tensor:
        """Give each owner's gain from each α in some columns, less its standard errors: shape ``(alphas, count)``."""
        before, rows = validation.outcomes(choice), []
        for position in range(len(ALPHAS)):
            tried = choice.clone()
            tried[:, columns] = position
            changes = validation.outcomes(tried) - before
            gain, variance = (owners.bincount(x, minlength=count) for x in (changes, changes.square()))
            rows.append(gain - evidence * variance.sqrt())
        return torch.stack(rows)

    def improve(columns: int | slice, owners: Tensor, count: int, evidence: float) -> None:
        gain, best = gains(columns, owners, count, evidence).max(dim=0)
        moved = (gain > 0).expand(len(choice))
        choice.T[columns, moved] = best.expand(len(choice))[moved]

    everyone, passing = torch.zeros_like(validation.relations), slice(len(Kind))
    single = ALPHAS[int(gains(passing, everyone, 1, 0.0).argmax())]
    improve(passing, everyone, 1, _GROUP_EVIDENCE)
    for group in range(groups):
        improve(group, everyone, 1, _GROUP_EVIDENCE)
    for group in range(groups):
        improve(group, validation.relations, validation.num_relations, _RELATION_EVIDENCE)
    return single, choice


def _score_at_each_alpha(model: TextMixing, triples: Tensor, plain: Tensor, readable: Tensor) -> tuple[Tensor, Tensor]:
    """Give the scores of ``(n, 3)`` triples, shape ``(n, alphas)``, and their groups. ``plain`` are those at α = 1."""
    scores, groups = plain.unsqueeze(1).repeat(1, len(ALPHAS)), torch.zeros_like(triples[:, 0])
    for rows in torch.arange(len(triples), device=triples.device).split(model.triples_per_chunk):
        mentioned, text, groups_read = model.interaction.read(triples[rows], readable)
        groups[rows[mentioned]] = groups_read
        # By relation, for the bases that project, and in pieces that stay in the processor's cache.
        for part in triples[rows[mentioned], 1].argsort().split(256) if len(mentioned) else ():
            own, vectors = rows[mentioned[part]], text.select(part)
            heads, tails = model.entity_vectors(triples[own])
            mixed = [model.score_vectors(heads, triples[own, 1], tails, vectors, alpha) for alpha in ALPHAS[1:]]
            scores[own, 1:] = torch.stack(mixed, dim=1)
    return scores.cpu(), groups.cpu()


def _pick(scores: Tensor, positions: Tensor) -> Tensor:
    return scores.gather(1, positions.unsqueeze(1)).squeeze(1)


class _Labels(Validation):
    """An outcome is 1 if the example is classified rightly, as ``TripleClassificationEvaluator`` does it."""

    def __init__(self, model: TextMixing, readable: Tensor, labelled: LabelledTriples) -> None:
        self.relations, self.num_relations, self.labels = (
            labelled.triples[:, 1],
            model.num_real_relations,
            labelled.labels,
        )
        triples = model._prepare_batch(labelled.triples, index_relation=1)
        if model.use_inverse_triples and not model.softmax_scale:  # the mean of both directions
            triples = torch.cat([triples, model._prepare_inverse_batch(triples.clone(), index_relation=1)])
        self.scores, self.groups = _score_at_each_alpha(model, triples, model.base.score_triples(triples), readable)
        if model.softmax_scale:
            self.scores = model.softmax_scale * self.scores - model.log_partitions(triples).cpu().unsqueeze(1)

    def outcomes(self, choice: Tensor) -> Tensor:
        relations = self.relations.repeat(len(self.groups) // len(self.relations))
        scores = _pick(self.scores, choice[relations, self.groups]).view(-1, len(self.relations)).mean(dim=0)
        thresholds = fit_thresholds(scores, self.relations, self.labels, self.num_relations)
        return ((scores >= thresholds[self.relations]) == self.labels).double()


class _Ranks(Validation):
    """An outcome is a query's reciprocal rank, plus 1 if it is among the first ten. A tie counts as a loss."""

    def __init__(self, model: TextMixing, readable: Tensor) -> None:
        splits, self.num_relations = model.splits, model.num_relations
        self._model, self._readable = model, readable
        self._known = Edges(torch.cat([splits.training, splits.validation]))
        order = torch.randperm(len(splits.validation), generator=torch.Generator().manual_seed(0))[:MAX_TRIPLES]
        triples = model._prepare_batch(splits.validation[order], index_relation=1)
        parts, self._num_queries, self._num_scored = [], 0, 0
        for batch in progress(triples.split(_TRIPLES_PER_BATCH), "Choosing α", unit="batch"):
            heads, relations, tails = batch.T
            backward = (
                (Directed.opposite(relations), LABEL_TAIL) if model.use_inverse_triples else (relations, LABEL_HEAD)
            )
            parts += [self._score(heads, relations, LABEL_TAIL, tails), self._score(tails, *backward, heads)]
            if self._num_scored > _MAX_CANDIDATES:
                break
        columns = [torch.cat(column) for column in zip(*parts, strict=True)]
        # For each query: its answer at each α, and how many candidates without a mention are then no worse.
        self.relations, self.answer_scores, self.answer_groups, self.plain_rivals = columns[:4]
        # For each candidate with a mention: its query, its scores and its group.
        self.owners, self.scores, self.groups = columns[4:]

    def _score(self, anchors: Tensor, relations: Tensor, target: Target, answers: Tensor) -> tuple[Tensor, ...]:
        model, queries = self._model, torch.arange(len(anchors), device=anchors.device)
        plain = model.base.score_queries(anchors, relations, target, None)
        true = plain[queries, answers]
        directed = Directed.of_query(relations, target, inverse_triples=model.use_inverse_triples)
        plain[self._known.answers(anchors, directed)] = -torch.inf
        owners, rivals = model.mentioned_candidates(anchors, relations, target)
        cells = owners, rivals[:, 2 if target == LABEL_TAIL else 0]
        is_rival = plain[cells] > -torch.inf
        triples = torch.cat([make_triples(anchors, relations, answers, target), rivals[is_rival]])
        scores, groups = _score_at_each_alpha(model, triples, torch.cat([true, plain[cells][is_rival]]), self._readable)
        plain[cells] = -torch.inf
        count, owners = len(queries), owners[is_rival].cpu()
        # Few candidates are above the answer's lowest score, and only those can change its rank.
        bars = scores[:count].to(plain.device)
        rows, columns = (plain >= bars.amin(dim=1, keepdim=True)).nonzero().T
        beaten = (plain[rows, columns].unsqueeze(1) >= bars[rows]).float()
        plain_rivals = torch.zeros_like(bars).index_add_(0, rows, beaten).cpu()
        kept = scores[count:].amax(dim=1) >= scores[:count].amin(dim=1)[owners]
        first, self._num_queries = self._num_queries, self._num_queries + count
        self._num_scored += len(triples)
        own = relations.cpu(), scores[:count], groups[:count], plain_rivals
        return *own, first + owners[kept], scores[count:][kept], groups[count:][kept]

    def ranks(self, choice: Tensor) -> Tensor:
        """Give each query's filtered rank under a choice."""
        positions = choice[self.relations, self.answer_groups]
        rivals = _pick(self.scores, choice[self.relations[self.owners], self.groups])
        is_ahead = rivals >= _pick(self.answer_scores, positions)[self.owners]
        return 1 + _pick(self.plain_rivals, positions) + self.owners[is_ahead].bincount(minlength=len(self.relations))

    def outcomes(self, choice: Tensor) -> Tensor:
        ranks = self.ranks(choice).double()
        return ranks.reciprocal() + (ranks <= _HITS_AT)
