"""The training objective of ATE and AATE (An et al., section 3.4)."""

import numpy as np
import torch
from pykeen.typing import LABEL_HEAD, LABEL_TAIL
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.arrays import look_up, pair_keys
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.models.ate.mixing import TextMixing
from pykeen_ate.nn.text_sides import TripleText
from pykeen_ate.training.batches import ranking_loss, training_triples
from pykeen_ate.training.mention_sampler import MentionNegativeSampler
from pykeen_ate.training.sampler import SharedNegativeSampler

__all__ = ["ATEObjective"]

MENTIONED_NEGATIVES, HARD_NEGATIVES, SWAPPED_SHARE = 3, 3, 0.7
#: The random entities of a step, where the training loop draws none for it.
_RANDOM_ENTITIES = 1024


def _detach_rows(x: Tensor, rows: Tensor) -> Tensor:
    return torch.where(rows.view(-1, *[1] * (x.ndim - 1)), x.detach(), x)


class ATEObjective:
    """Ranks each true triple above its corruptions (equation 11).

    With ``negatives="paper"`` there are two: a random entity under the true triple's text, and the true triple under
    another triple's text. Neither is a false triple with a mention of its own, which ranking must reject.
    ``negatives="mentioned"`` therefore adds:

    - *mentioned negatives*: false triples with their own text;
    - *hard negatives*: the base's best candidates among the step's random entities, which a good mention must outscore;
    - *entity swapping*: the pretrained base already ranks its training triples first, so the text would get almost no
      gradient. In most mentioned triples, the query's entity therefore gets the structural vector of another row's, and
      only the text can tell the answer. Pairs with a second edge, as under a symmetric relation, are not swapped: there
      the base predicts unseen triples well, and the text must not override it.

    A text side that judges mentions also learns, by cross entropy, to tell the true triples' from the false ones'.
    With ``"mentioned"`` it does without the paper's two corruptions, which hold a true mention against it.

    :param known: the triples that are no negatives, shape ``(n, 3)``
    """

    def __init__(self, model: TextMixing, negatives: str, known: Tensor) -> None:
        self.model, self.negatives, splits = model, negatives, model.splits
        self._judges = model.interaction.text_side.judges_mentions
        self.known = Edges(known)
        self.pairs, self.links = np.unique(pair_keys(*splits.training[:, ::2].T.numpy()), return_counts=True)
        self.entities = SharedNegativeSampler(mapped_triples=splits.training, num_negs_per_pos=_RANDOM_ENTITIES)
        self.sampler = MentionNegativeSampler(
            mapped_triples=training_triples(splits.factory(known, inverse_triples=model.use_inverse_triples)),
            mentions=model.mentions,
            num_entities=model.num_entities,
            num_relations=model.num_relations,
            num_negs_per_pos=MENTIONED_NEGATIVES,
        )

    def of_true_triples(self, triples: Tensor) -> Tensor:
        """Compute the loss of the training triples among ``(n, 3)`` true and corrupted ones."""
        triples = triples.unique(dim=0)
        relations = Directed.of_query(triples[:, 1], LABEL_TAIL, inverse_triples=self.model.use_inverse_triples)
        positives = triples[self.known.contains(triples[:, 0], relations, triples[:, 2])]
        return self(positives, self.entities.draw().to(triples.device), label_smoothing=0.0)

    def __call__(self, positives: Tensor, shared: Tensor, label_smoothing: float) -> Tensor:
        """Compute the loss of ``(batch, 3)`` true triples, with ``(negatives,)`` random entities."""
        model, count = self.model, len(positives)
        if not count:
            return 0 * next(model.interaction.parameters()).sum()
        positives = positives[positives[:, 1].argsort(stable=True)]  # so that neighbouring rows share a relation
        sides, rows = self.sampler.choose_sides(positives), torch.arange(count, device=positives.device)
        corrupted = positives.index_put((rows, sides), shared[torch.randint_like(rows, len(shared))])

        # Columns: the true triple, the paper's two corruptions, and the mentioned negatives.
        triples = torch.stack([positives, corrupted, positives], dim=1)
        usable = torch.stack([rows >= 0, corrupted[rows, sides] != positives[rows, sides], rows < 0], dim=1)
        if self.negatives == "mentioned":
            negatives, found = self.sampler.mentioned_negatives(positives, sides, model.base.score_triples)
            triples, usable = torch.cat([triples, negatives], dim=1), torch.cat([usable, found], dim=1)
        text_rows, text = self._read(triples, usable)
        has_text = text_rows[:, 0] >= 0
        judging = self._judging_loss(text_rows, text)
        text_rows[:, 1] = text_rows[:, 0]
        own = text_rows[has_text, 0]
        text_rows[has_text, 2] = own[torch.randperm(len(own), device=own.device)]
        usable[:, 2] = text_rows[:, 2] != text_rows[:, 0]

        if self.negatives == "paper":
            scores = self._score(triples, usable, text_rows, text, frozen=rows < 0)
        else:
            is_lone = look_up(pair_keys(*positives[:, ::2].T.cpu().numpy()), self.pairs, self.links, default=1) == 1
            swapped = has_text & torch.as_tensor(is_lone).to(rows.device)
            swapped &= torch.rand(count, device=rows.device) < SWAPPED_SHARE
            anchors = positives[rows, 2 - sides]
            anchors = torch.where(swapped, anchors.roll(1), anchors)
            triples[rows, :, 2 - sides] = anchors.unsqueeze(1)
            usable[:, 1:3] &= ~(has_text if self._judges else swapped).unsqueeze(1)
            scores = self._score(triples, usable, text_rows, text, frozen=swapped)
            hard = self._hard_negatives(anchors, positives[:, 1], sides, shared)
            scores = torch.cat([scores, hard], dim=1)
            usable = torch.cat([usable, hard.isfinite() & has_text.unsqueeze(1)], dim=1)
        negative = scores[:, 1:]
        return judging + ranking_loss(
            model.loss,
            scores[:, :1],
            negative,
            ~usable[:, 1:],
            num_entities=negative.shape[1],
            label_smoothing=label_smoothing,
        )

    def _judging_loss(self, text_rows: Tensor, text: TripleText) -> Tensor:
        """Compute the cross entropy of the mentions' logits. Only the first column's triples are true."""
        if not (self._judges and len(text.logits)):
            return text.logits.new_zeros(())
        rows, columns = (text_rows >= 0).nonzero(as_tuple=True)
        return F.binary_cross_entropy_with_logits(text.logits[text_rows[rows, columns]], (columns == 0).float())

    def _read(self, triples: Tensor, usable: Tensor) -> tuple[Tensor, TripleText]:
        """Read the true triples and the mentioned negatives. Give each cell's row of the text vectors, or -1."""
        wanted = usable.clone()
        wanted[:, 1:3] = False
        cells = wanted.nonzero()
        interaction = self.model.interaction
        mentioned, text, _ = interaction.read(triples[wanted], interaction.uniform_alphas(0.0))
        text_rows = torch.full_like(triples[..., 0], -1)
        text_rows[tuple(cells[mentioned].T)] = torch.arange(len(mentioned), device=triples.device)
        return text_rows, text

    def _score(self, triples: Tensor, usable: Tensor, text_rows: Tensor, text: TripleText, frozen: Tensor) -> Tensor:
        """Score the usable cells. The entity vectors of ``frozen`` rows get no gradient."""
        model, scores = self.model, torch.zeros(usable.shape, device=usable.device)
        for with_text in (False, True):
            cells = (usable & ((text_rows >= 0) == with_text)).nonzero(as_tuple=True)
            if not len(cells[0]):
                continue
            heads, tails = model.entity_vectors(triples[cells])
            heads, tails = ([_detach_rows(x, frozen[cells[0]]) for x in parts] for parts in (heads, tails))
            vectors = text.select(text_rows[cells]) if with_text else None
            values = model.score_vectors(heads, triples[cells][:, 1], tails, vectors, model.interaction.training_alpha)
            scores = scores.index_put(cells, values)
        return scores

    @torch.no_grad()
    def _hard_negatives(self, anchors: Tensor, relations: Tensor, sides: Tensor, shared: Tensor) -> Tensor:
        """Give the base's best scores among the shared entities that are no known answer, shape ``(batch, hard)``."""
        model, shared = self.model, shared.unique()
        scores = torch.empty(len(anchors), len(shared), device=anchors.device)
        for side, target in ((0, LABEL_HEAD), (2, LABEL_TAIL)):
            if not len(rows := (sides == side).nonzero().squeeze(1)):
                continue
            scores[rows] = model.base.score_queries(anchors[rows], relations[rows], target, shared)
            queries = Directed.of_query(relations[rows], target, inverse_triples=model.use_inverse_triples)
            owners, answers = self.known.answers(anchors[rows], queries)
            columns = torch.searchsorted(shared, answers).clamp_max(len(shared) - 1)
            drawn = shared[columns] == answers
            scores[rows[owners[drawn]], columns[drawn]] = -torch.inf
        return scores.topk(min(HARD_NEGATIVES, len(shared)), dim=1).values
