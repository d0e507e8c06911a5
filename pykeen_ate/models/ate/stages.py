"""The three stages in which ATE is fitted: the base, the text encoders, and α."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from pykeen.trackers import ResultTracker
from pykeen.typing import LABEL_TAIL, InductiveMode
from torch import Tensor

from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.models.ate.alpha import choose_alphas
from pykeen_ate.models.ate.base import PresetBase, TrainedBase, copy_weights
from pykeen_ate.models.ate.mixing import TextMixing
from pykeen_ate.models.ate.objective import ATEObjective
from pykeen_ate.models.staged import own_randomness
from pykeen_ate.training.batches import SharedBatch, training_triples
from pykeen_ate.training.optimizer import constrain_touched_rows
from pykeen_ate.training.tracker import StageTracker

__all__ = ["StagedATE"]

_VALIDATION_TRIPLES = 1000


class StagedATE(TextMixing):
    """The fitting half of ATE.

    1. :meth:`before_training` pretrains the base, once. A reset returns to those weights.
    2. The caller's training loop fits the text encoders, on :class:`ATEObjective`. Ours takes
       its triples from :meth:`choose_triples`, and the preset stops it by :meth:`validation_loss`.
    3. :meth:`after_training` chooses α on the validation triples, if the weights have changed since it last did.

    Our loop calls the first and the last. PyKEEN's own loops cannot, so :meth:`_before_scoring` does it for them.
    Once both have run, neither loading, resetting nor scoring fits anything.

    :param negatives: see :class:`ATEObjective`
    :param fixed_alpha: if given, α is not chosen
    :param per_relation: whether each relation and kind of sentence gets its own α
    :param reads_rejected: whether the sentences that the filter rejects may get an α below 1
    :param labelled: true and false validation triples, if α is chosen for classification
    """

    is_pretrained: Tensor
    is_calibrated: Tensor
    #: The α that would be best if all triples shared one. It is only reported: scores use ``interaction.alphas``.
    single_alpha: Tensor
    _base_weights: dict[str, Tensor] | None = None

    def __init__(
        self,
        *,
        source: PresetBase | TrainedBase,
        negatives: str,
        fixed_alpha: float | None,
        per_relation: bool,
        reads_rejected: bool,
        labelled: LabelledTriples | None,
        resume_directory: str | None,
        **kwargs: Any,
    ) -> None:
        #: The batches that :meth:`score_hrt` has seen since the last step.
        self._scored: list[Tensor] = []
        super().__init__(base=source.model, **kwargs)
        self._source, self.negatives, self.resume_directory = source, negatives, resume_directory
        self.fixed_alpha, self._per_relation = fixed_alpha, per_relation and fixed_alpha is None
        self._reads_rejected, self._labelled = reads_rejected, labelled
        self._held_out = Edges(self.splits.validation) if self.splits.is_own else None
        # Buffers, so that a checkpoint or a saved run brings them along with the weights.
        self.register_buffer("is_pretrained", torch.tensor(False))
        self.register_buffer("is_calibrated", torch.tensor(False))
        self.register_buffer("single_alpha", torch.tensor(1.0))
        self._reset_alphas()

    def fit(self) -> None:
        """Run the stages around the training loop that are due, and go into evaluation mode."""
        self.before_training()
        self.after_training()
        self.eval()

    def before_training(
        self, *, resume_directory: str | None = None, result_tracker: ResultTracker | None = None
    ) -> None:
        """Pretrain the base, unless that is done. Under ``torch.distributed``, the first process does it for all."""
        if self.is_pretrained:
            return
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        weights: list[Any] = [None]
        with own_randomness(self):
            if not is_distributed or torch.distributed.get_rank() == 0:
                directory = self.resume_directory or resume_directory
                weights = [self._source.trained_weights(self.device, directory, result_tracker)]
            if is_distributed:
                torch.distributed.broadcast_object_list(weights)
            self._base_weights = weights[0]
            self.base.load_state_dict(weights[0], strict=False)  # the base here has no weight regularizers
        self.is_pretrained.fill_(True)

    def after_training(
        self, *, resume_directory: str | None = None, result_tracker: ResultTracker | None = None
    ) -> None:
        """Choose α for the current weights, unless that is done."""
        if not self.is_calibrated and self.fixed_alpha is None:
            self.eval()
            with own_randomness(self), torch.no_grad():
                single, table = choose_alphas(self, self._labelled, reads_rejected=self._reads_rejected)
            self.single_alpha.fill_(single)
            self.interaction.alphas.copy_(table if self._per_relation else self.interaction.uniform_alphas(single))
        self.is_calibrated.fill_(True)
        if result_tracker is not None:
            StageTracker(result_tracker, "calibration").log_metrics({"alpha": float(self.single_alpha)})

    def _before_scoring(self, mode: InductiveMode | None) -> None:
        super()._before_scoring(mode)
        self.before_training()
        if not self.training:
            self.after_training()

    def reset_parameters_(self) -> Self:
        """Reset the text encoders and α. A pretrained base returns to its pretrained weights."""
        if not hasattr(self, "is_pretrained"):  # PyKEEN's constructor resets too
            return super().reset_parameters_()
        if self.is_pretrained and self._base_weights is None:  # a loaded model has only its fine-tuned ones
            self._base_weights = copy_weights(self.base)
        self.zero_grad()  # so that all rows are constrained
        super().reset_parameters_()
        if self._base_weights is not None:
            self.base.load_state_dict(self._base_weights, strict=False)
        self._reset_alphas()
        return self

    def _reset_alphas(self) -> None:
        """Use the given α, or else 1: untrained encoders have nothing to add, so there is nothing to choose."""
        alpha = 1.0 if self.fixed_alpha is None else self.fixed_alpha
        self.single_alpha.fill_(alpha)
        self.interaction.alphas.copy_(self.interaction.uniform_alphas(alpha))
        self.is_calibrated.fill_(True)

    def post_parameter_update(self) -> None:
        constrain_touched_rows(self)
        self._scored.clear()
        if hasattr(self, "is_calibrated"):
            self.is_calibrated.fill_(False)

    @cached_property
    def _objective(self) -> ATEObjective:
        return ATEObjective(self, self.negatives, self.splits.training)

    @cached_property
    def _validation_objective(self) -> ATEObjective:
        return ATEObjective(self, self.negatives, torch.cat([self.splits.training, self.splits.validation]))

    def choose_triples(self, triples: Tensor) -> Tensor:
        """Keep those of ``(n, 3)`` triples that have a mention, if any has. Only they can teach the text side.

        The paper trains on all triples, and so does ``negatives="paper"``.
        """
        mentioned = np.unique(self.mentions.select(triples.cpu().numpy(), 1)[0])
        return triples[mentioned] if len(mentioned) and self.negatives != "paper" else triples

    @torch.no_grad()
    def validation_loss(self) -> float:
        """Compute the objective on a fixed sample of the mentioned validation triples, with fixed negatives."""
        validation = self.splits.factory(self.splits.validation, inverse_triples=self.use_inverse_triples)
        triples = sample_rows(self.choose_triples(training_triples(validation)), _VALIDATION_TRIPLES)
        objective = self._validation_objective
        self.eval()
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)
            shared = objective.entities.draw().to(self.device)
            return float(objective(triples.to(self.device), shared, label_smoothing=0.0))

    def _is_held_out(self, triples: Tensor) -> Tensor:
        """Mark the model's own validation triples, which the caller's loop still offers as training triples."""
        if self._held_out is None:
            return torch.zeros_like(triples[:, 0], dtype=torch.bool)
        relations = Directed.of_query(triples[:, 1], LABEL_TAIL, inverse_triples=self.use_inverse_triples)
        return self._held_out.contains(triples[:, 0], relations, triples[:, 2])

    def batch_loss(self, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
        """Compute the objective for a batch of the ``SharedNegatives`` loop."""
        self.before_training()
        return self._objective(batch.positives[~self._is_held_out(batch.positives)], batch.negatives, label_smoothing)

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        scores = super().score_hrt(hrt_batch, mode=mode)
        if not (self.training and torch.is_grad_enabled()):
            return scores
        self._scored.append(hrt_batch)
        return torch.where(self._is_held_out(hrt_batch).unsqueeze(1), scores.detach(), scores)

    def collect_regularization_term(self) -> Tensor:
        """Add the objective of the training triples that :meth:`score_hrt` has seen in this step.

        PyKEEN's sLCWA loop corrupts only ids, and the paper also corrupts a triple's text. This term is the one that
        the loop lets a model add to the loss.
        """
        scored, self._scored = self._scored, []
        objective = self._objective.of_true_triples(torch.cat(scored)) if scored else 0.0
        return objective + super().collect_regularization_term()

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        """Score relations. If each has its own α, the base does it, since scores under different α do not compare."""
        if self.training or not self._per_relation:
            return super().score_r(ht_batch, mode=mode, relations=relations)
        self._before_scoring(mode)
        return self.base.score_r(ht_batch, relations=relations)
