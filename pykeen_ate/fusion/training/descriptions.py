"""The bi-encoder behind the source ``descriptions``, as a PyKEEN model that our training loop can train."""

import hashlib
from functools import cached_property
from typing import Any

import torch
from pykeen.losses import loss_resolver
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_TAIL, InductiveMode, Target
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.fusion.towers import Towers
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.models.schedules import Config, annealing, batch_size_for, clip, training
from pykeen_ate.models.scoring import QueryScoring
from pykeen_ate.models.staged import Splits, train_stage
from pykeen_ate.nn.precision import training_precision
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.training.batches import SharedBatch, ranking_loss

__all__ = ["DescriptionModel", "train_towers"]

_WIDTH_STEP = 32


class DescriptionModel(QueryScoring, Model):
    """Ranks entities by their text vectors alone, through :class:`~pykeen_ate.fusion.towers.Towers`.

    :param triples_factory: the training triples
    """

    def __init__(self, *, triples_factory: CoreTriplesFactory, text: FrozenText, **kwargs) -> None:  # type: ignore[no-untyped-def]
        super().__init__(triples_factory=triples_factory, **kwargs)
        self.text, self.towers = text, Towers(text.shape[0], Directed.count(self.num_real_relations))
        self._triples = triples_factory.mapped_triples

    @cached_property
    def known(self) -> Edges:
        """The training triples, ready for lookup."""
        return Edges(self._triples)

    def extra_repr(self) -> str:
        """Identify the text, which is not in the state dict, so that training on other text is not resumed."""
        return f"text={hashlib.sha256(self.text.vectors.cpu().contiguous().numpy().data).hexdigest()[:16]}"

    def _reset_parameters_(self) -> None:
        fresh = Towers(self.text.shape[0], Directed.count(self.num_real_relations))
        self.towers.load_state_dict(fresh.state_dict())

    def _get_entity_len(self, *, mode: InductiveMode | None) -> int:
        return self.num_entities

    def collect_regularization_term(self) -> Tensor:
        return torch.zeros((), device=self.device)

    def queries(self, anchors: Tensor, relations: Tensor) -> Tensor:
        """Give the vectors of queries with directed relations, shape ``(batch, dim)``."""
        return self.towers.queries(self.text(anchors), relations)

    def candidates(self, entities: Tensor | None = None) -> Tensor:
        """Give the vectors of some entities or of all, shape ``(candidates, dim)``."""
        return self.towers.candidates(self.text(entities))

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        relations = Directed.of_query(relations, target, inverse_triples=self.use_inverse_triples)
        return self.queries(anchors, relations) @ self.candidates(candidates).T

    def score_triples(self, triples: Tensor) -> Tensor:
        relations = Directed.of_query(triples[:, 1], LABEL_TAIL, inverse_triples=self.use_inverse_triples)
        return (self.queries(triples[:, 0], relations) * self.candidates(triples[:, 2])).sum(dim=1)

    def batch_loss(self, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
        """Rank each answer above the batch's other entities, which include the anchor: text matches itself too well."""
        edges = batch.positives if self.use_inverse_triples else Directed.both_ways(batch.positives)
        anchors, relations, answers = edges.T
        entities = torch.cat([anchors, answers, batch.negatives]).unique()
        # oneDNN compiles and keeps a routine for each shape, so only a few widths may occur.
        filled = F.pad(entities, (0, -len(entities) % _WIDTH_STEP))
        queries, candidates = self.queries(anchors, relations), self.candidates(filled)
        with training_precision(self, queries.device):
            scores = (queries @ candidates.T).float()
        owners, known = self.known.answers(anchors, relations)
        columns = torch.searchsorted(entities, known).clamp_max(len(entities) - 1)
        present = entities[columns] == known
        ignore = torch.zeros_like(scores, dtype=torch.bool)
        ignore[owners[present], columns[present]] = ignore[:, len(entities) :] = True
        positive = scores.gather(1, torch.searchsorted(entities, answers.contiguous()).unsqueeze(1))
        return ranking_loss(self.loss, positive, scores, ignore, num_entities=1, label_smoothing=label_smoothing)


def _preset(factory: CoreTriplesFactory, epochs: int | None) -> Config:
    batch_size = batch_size_for(factory.num_triples, steps=50, largest=512)
    # The fewer triples an entity has, the more its text has to say, and the more epochs it takes to be read as often.
    for_text = min(24 * factory.num_entities, 1e6) / factory.num_triples
    # After more than four epochs it remembers the old entities, and the reranker then trusts it too much on new ones.
    limit = clip(max(1200 * batch_size / factory.num_triples, for_text), 2, 4)
    epochs = limit if epochs is None else epochs
    return {
        "optimizer_kwargs": {"dense_lr": 2e-3, "weight_decay": 0.05},
        **training(epochs, batch_size, num_negatives=256, epoch_size=400_000),
        **annealing(epochs),
    }


def train_towers(
    towers: Towers, text: FrozenText, splits: Splits, *, epochs: int | None, seed: int | None, **options: Any
) -> None:
    """Train the towers afresh on the training triples, in place.

    :param epochs: by default two to four
    :param options: as for :func:`~pykeen_ate.models.staged.train_stage`
    """
    if epochs == 0:
        return
    factory, loss = splits.factory(splits.training), loss_resolver.make("SampledSoftmax")
    model = DescriptionModel(triples_factory=factory, text=text, loss=loss, random_seed=seed)
    model = model.to(towers.relations.device)
    train_stage(
        model, _preset(factory, epochs), splits, title="Training the description model", name="descriptions", **options
    )
    towers.load_state_dict(model.towers.state_dict())
