"""An :class:`Advisor` for a model that has no reranker of its own, such as AATE or one of PyKEEN's."""

import copy
import functools
from collections.abc import Callable, Collection

import numpy as np
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_HEAD, LABEL_TAIL

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import classification_scores
from pykeen_ate.fusion.advice.advisor import Advisor
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.fusion.sources import COUNTED, StructureSource, source_resolver
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.training.fine_tuning import fine_tune, transductive_lessons
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.models.ate import ATE
from pykeen_ate.models.protocols import AddsEntities, Explains, Reasons
from pykeen_ate.progress import stage
from pykeen_ate.text.table import TextTable

__all__ = ["advisor_for"]

#: The most validation triples from which the reranker learns how far to trust another model's scores.
_MAX_VALIDATION = 3000


def advisor_for(model: Model, factory: CoreTriplesFactory, graph: Graph, logic: Logic) -> Advisor:
    """Let a trained model answer from a graph.

    :param factory: the model's training triples, with their text and the validation triples
    :param graph: the facts to answer from, which may be more than the model was trained on
    """
    if isinstance(fusion := getattr(model, "fusion", None), Fusion):
        model.fit()  # type: ignore[operator]
        return Advisor(lambda: fusion, model.text, logic.over(graph))  # type: ignore[arg-type]
    mentions = model.mentions.mentions if isinstance(model, ATE) else None
    text = Text(get_context(factory).entities, mentions)
    fit = functools.cache(lambda: _fit_fusion(model, factory, text, logic))
    return _ModelAdvisor(model, fit, text, logic.over(graph))


def _fit_fusion(model: Model, factory: CoreTriplesFactory, text: Text, logic: Logic) -> Fusion:
    """Fine-tune a reranker, with the model as the source ``structure``. The result is the same each time.

    The model has seen every training triple, so only validation triples can show how far to trust it.
    """
    training, validation = factory.mapped_triples, get_context(factory).validation
    if splits := getattr(model, "splits", None):  # it may have held out validation triples of its own
        training, validation = splits.training, splits.validation
    graph = Graph(training.numpy(), factory.num_entities, factory.real_num_relations)
    unseen = training[:0] if validation is None else validation[~graph.has_triples(validation.numpy())]
    sources = [source_resolver.make(name) for name in COUNTED]
    if len(unseen):
        sources.append(StructureSource(model, graph.degrees > 0))
    with stage("Fine-tuning the reranker"), torch.inference_mode(False), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        fusion = Fusion(sources, Pretrained.load(), graph.num_relations)
        masked = sample_rows(unseen, _MAX_VALIDATION).numpy()
        fine_tune(fusion, transductive_lessons(logic.over(graph), text, masked, np.random.default_rng(0)))
    return fusion


class _ModelAdvisor(Advisor):
    """Gives a model's own scores. A reranker is fine-tuned only when a probability is first asked for."""

    sees_facts = False

    def __init__(
        self, model: Model, fusion: Callable[[], Fusion], text: Text, logic: Logic, origin: Advisor | None = None
    ) -> None:
        super().__init__(fusion, text, logic, origin)
        self.model = model

    def _derive(self, text: Text, graph: Graph) -> "_ModelAdvisor":
        return _ModelAdvisor(self.model, self._fusion, text, self.logic.over(graph), self._origin or self)

    def with_entities(self, entities: TextTable, linked: Collection[str] = ()) -> Advisor:
        if not len(entities):
            return self
        other = self._derive(self.text.extended(entities, linked), self.graph)
        if isinstance(self.model, AddsEntities):
            # Adding replaces the tables that grow, so all tensors can be shared.
            shared = {id(tensor): tensor for tensor in (*self.model.parameters(), *self.model.buffers())}
            other.model = copy.deepcopy(self.model, shared)
            other.model.add_entities(entities)
        return other

    def _check_known(self, entities: np.ndarray) -> None:
        if entities.max(initial=0) >= self.model.num_entities:
            name = self.text.entities[int(entities.max())].label
            raise InputError(f"{type(self.model).__name__} cannot score {name!r}, which was added after training.")

    @torch.no_grad()
    def scores(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        self._check_known(anchors)
        scores = np.full((len(anchors), self.graph.num_entities), -np.inf, dtype=np.float32)
        triples = torch.as_tensor(np.stack([anchors, Directed.relation(relations), anchors], axis=1))
        for target in (LABEL_TAIL, LABEL_HEAD):
            if (rows := Directed.is_backward(relations) == (target == LABEL_HEAD)).any():
                scores[rows, : self.model.num_entities] = self.model.predict(triples[rows], target).cpu().numpy()
        return scores

    def classification_scores(self, triples: np.ndarray) -> np.ndarray:
        self._check_known(triples[:, ::2])
        return classification_scores(self.model, torch.as_tensor(triples)).numpy()

    @torch.no_grad()
    def explain(self, triples: np.ndarray) -> list[Reasons]:
        is_known = triples[:, ::2].max(axis=1) < self.model.num_entities
        known = torch.as_tensor(triples[is_known])
        if isinstance(self.model, Explains):
            reasons = iter(self.model.explain(known))
        else:
            scores = self.model.predict_hrt(known).flatten().tolist() if len(known) else []
            reasons = (Reasons({"embeddings": score}, []) for score in scores)
        return [next(reasons) if can_score else Reasons({}, []) for can_score in is_known]
