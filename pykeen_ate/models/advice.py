"""An :class:`~pykeen_ate.fusion.Advisor` for any model."""

import copy
import functools
from collections.abc import Callable, Collection
from typing import Self

import numpy as np
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_HEAD, LABEL_TAIL

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import classification_scores
from pykeen_ate.fusion import Advisor, Text, source_resolver
from pykeen_ate.fusion.explaining import Reasons
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.prior import Prior
from pykeen_ate.fusion.sources import COUNTED, StructureSource
from pykeen_ate.fusion.verdicts import fit_open_verdict
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.models.ate import ATE
from pykeen_ate.models.fusion import FusionModel
from pykeen_ate.models.protocols import AddsEntities, Explains
from pykeen_ate.models.staged import StagedModel
from pykeen_ate.progress import stage
from pykeen_ate.text.table import TextTable

__all__ = ["advisor_for"]

#: The most validation triples from which the gate learns how far to trust a model's scores.
_MAX_RANKED = 3000


def advisor_for(model: Model, factory: CoreTriplesFactory, graph: Graph, logic: Logic) -> Advisor:
    """Let a trained model answer from a graph.

    :param factory: the model's training triples, with their text and the validation triples
    :param graph: the facts to answer from, which may be more than the model was trained on
    """
    if isinstance(model, FusionModel):
        model.fit()
        return Advisor(model.fusion, model.text, logic.over(graph))
    mentions = model.mentions.mentions if isinstance(model, ATE) else None
    text = Text(get_context(factory).entities, mentions)
    fit = functools.cache(lambda: _fit_fusion(model, factory, text, logic))
    return _ModelAdvisor(model, fit, text, logic.over(graph))


def _fit_fusion(model: Model, factory: CoreTriplesFactory, text: Text, logic: Logic) -> Fusion:
    """Fit gates on the model's scores and the counted sources. The result is the same each time."""
    validation: torch.Tensor | None
    if isinstance(model, StagedModel):
        training, validation = model.splits.training, model.splits.validation
    else:
        training, validation = factory.mapped_triples, get_context(factory).validation
    graph = Graph(training.numpy(), factory.num_entities, factory.real_num_relations)
    sources = [StructureSource(model, graph.degrees > 0), *map(source_resolver.make, COUNTED)]
    with stage("Fitting the gates"), torch.inference_mode(False), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        prior = Prior.load(num_relations=Directed.count(graph.num_relations))
        fusion = Fusion(sources, graph.num_relations, prior, has_ranker=validation is not None)
        prior.adapt(fusion.counted_sources, logic.over(graph), text)
        if validation is None:  # nothing says how far to trust the model
            fusion.use(COUNTED)
        else:
            triples = sample_rows(validation[~graph.has_triples(validation.numpy())], _MAX_RANKED).numpy()
            fusion.practise(graph, text, triples)
            evidence = fusion.fit(graph, text, triples, graph.with_triples(validation.numpy()), None)
            fit_open_verdict(fusion, evidence, logic.over(graph), text, validation.numpy())
    return fusion


class _ModelAdvisor(Advisor):
    """Gives a model's own scores. For probabilities it fits gates, when the first is asked for."""

    def __init__(self, model: Model, fit: Callable[[], Fusion], text: Text, logic: Logic) -> None:
        super().__init__(fit, text, logic)
        self.model = model

    def with_entities(self, entities: TextTable, linked: Collection[str] = ()) -> Self:
        other = super().with_entities(entities, linked)
        if other is not self and isinstance(self.model, AddsEntities):
            # Adding replaces the tables that grow, so all tensors can be shared.
            shared = {id(tensor): tensor for tensor in (*self.model.parameters(), *self.model.buffers())}
            other.model = copy.deepcopy(self.model, shared)
            other.model.add_entities(entities)
        return other

    def _known(self, entities: np.ndarray) -> None:
        if entities.max(initial=0) >= self.model.num_entities:
            name = self.text.entities[int(entities.max())].label
            raise InputError(f"{type(self.model).__name__} cannot score {name!r}, which was added after training.")

    @torch.no_grad()
    def scores(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        self._known(anchors)
        scores = np.full((len(anchors), self.graph.num_entities), -np.inf, dtype=np.float32)
        triples = torch.as_tensor(np.stack([anchors, Directed.relation(relations), anchors], axis=1))
        for target in (LABEL_TAIL, LABEL_HEAD):
            if (rows := Directed.is_backward(relations) == (target == LABEL_HEAD)).any():
                scores[rows, : self.model.num_entities] = self.model.predict(triples[rows], target).cpu().numpy()
        return scores

    def classification_scores(self, triples: np.ndarray) -> np.ndarray:
        self._known(triples[:, ::2])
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
