"""PyKEEN's inductive modes, for a model that was built on an inference graph."""

from abc import abstractmethod
from typing import Any, get_args

from pykeen.models import Model
from pykeen.typing import TRAINING, InductiveMode
from torch import Tensor

from pykeen_ate.datasets.context import INDUCTIVE_ADVICE, TextContext
from pykeen_ate.errors import InputError
from pykeen_ate.models.scoring import QueryScoring

__all__ = ["ModalModel"]


class ModalModel(QueryScoring):
    """With ``mode="training"``, ids are those of the training graph. With any other mode or none, they are its own."""

    context: TextContext

    def __init__(self, *, inference_factory: Any = None, **kwargs: Any) -> None:
        if inference_factory is not None:  # as PyKEEN's inductive models take it
            raise InputError(f"{type(self).__name__} takes its inference graph from the dataset. {INDUCTIVE_ADVICE}")
        super().__init__(**kwargs)

    @abstractmethod
    def _on_training_graph(self) -> Model:
        """Give the model that scores the training graph."""

    def _check_mode(self, mode: InductiveMode | None) -> None:
        if mode is not None and mode not in get_args(InductiveMode):
            raise InputError(f"The mode must be one of {', '.join(get_args(InductiveMode))} or None, not {mode!r}.")
        if mode is not None and self.context.training_graph is None:
            raise InputError(
                f"This {type(self).__name__} has one graph only, and so no inductive mode {mode!r}. {INDUCTIVE_ADVICE}"
            )

    def _before_scoring(self, mode: InductiveMode | None = None) -> None:
        self._check_mode(mode)

    def _get_entity_len(self, *, mode: InductiveMode | None) -> int:
        self._check_mode(mode)
        graph = self.context.training_graph
        return graph.num_entities if graph is not None and mode == TRAINING else self.num_entities

    def _score_in(self, mode: InductiveMode | None, method: str, batch: Tensor, **options: Any) -> Tensor:
        if mode != TRAINING:
            return getattr(super(), method)(batch, mode=mode, **options)
        self._before_scoring(mode)
        return getattr(self._on_training_graph().train(self.training), method)(batch, **options)

    def score_hrt(self, hrt_batch: Tensor, *, mode: InductiveMode | None = None) -> Tensor:
        return self._score_in(mode, "score_hrt", hrt_batch)

    def score_t(
        self,
        hr_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        tails: Tensor | None = None,
    ) -> Tensor:
        return self._score_in(mode, "score_t", hr_batch, tails=tails)

    def score_h(
        self,
        rt_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        heads: Tensor | None = None,
    ) -> Tensor:
        return self._score_in(mode, "score_h", rt_batch, heads=heads)

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        return self._score_in(mode, "score_r", ht_batch, relations=relations)
