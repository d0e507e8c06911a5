"""What TextFusion and ZeroShotFusion share: PyKEEN's scoring methods on top of a :class:`Fusion`."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from class_resolver import HintOrType
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import LABEL_TAIL, TRAINING, InductiveMode, Target
from pykeen.utils import NoRandomSeedNecessary
from safetensors import SafetensorError
from torch import Tensor, nn

from pykeen_ate.datasets.context import CONTEXT_KEY, TextContext, make_context
from pykeen_ate.errors import InputError
from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.examples import QUERIES_PER_BATCH
from pykeen_ate.fusion.explaining import Reasons, explain_tails
from pykeen_ate.fusion.fusion import Fusion, Layouts
from pykeen_ate.fusion.prior import SHIPPED, Prior
from pykeen_ate.fusion.scores import classification_logits, score_entities
from pykeen_ate.fusion.sources import COUNTED, LEARNED, Source, source_resolver
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.memory import release_memory
from pykeen_ate.mentions import Mentions
from pykeen_ate.models.fusion.modes import ModalModel
from pykeen_ate.models.scoring import make_triples
from pykeen_ate.models.staged import Splits
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.progress import stage
from pykeen_ate.text.table import TextTable

__all__ = ["TEXT_DIM", "VIEWS", "FusionModel", "logic_of", "source_names"]

#: What is encoded of each entity, and how many principal components of that are kept.
VIEWS, TEXT_DIM = ("passage", "names"), 512
#: A path's three relations must fit into one 64-bit number.
MAX_RELATIONS = 20_000
_TRIPLES_PER_BATCH = 1024


def source_names(sources: str | Sequence[HintOrType[Source]]) -> list[str]:
    """Name the registered sources of a list, or of a text with commas."""
    names = []
    for source in sources.split(",") if isinstance(sources, str) else sources:
        name = source.strip() if isinstance(source, str) else getattr(source, "name", "")
        if source_resolver.normalize(name) not in source_resolver.lookup_dict:
            known = ", ".join(cls.name for cls in source_resolver)
            raise InputError(
                f"The sources must be among {known}, and {name!r} is not. Register it, or import its package."
            )
        names.append(source_resolver.lookup(name).name)
    return names


def logic_of(context: TextContext, graph: Graph) -> Logic:
    """Apply a dataset's declarations to a graph."""
    positions = context.entities.positions, context.relations.positions
    return Logic(graph, context.schema, *positions, relation_names=[record.label for record in context.relations])


class FusionModel(ModalModel):
    """Scores with the evidence about its training graph and any added entities.

    In evaluation, a query's scores fall in three bands. Its answers in the training graph score above 0. Its shortlist
    gets the log-probability of being a missing answer. The rest score below -50. Relations are ranked by the
    classifier.
    """

    #: JSON values only.
    settings: dict[str, Any]
    text: Text
    #: The file of the pretrained gate, if it is not the shipped one. A run stores the weights, and not this name.
    _gate: str | None
    fusion: Fusion
    #: The triples that came with added entities, shape ``(n, 3)``.
    added_triples = np.empty((0, 3), dtype=np.int64)

    def _check_size(self) -> None:
        if self.num_real_relations > MAX_RELATIONS:
            raise InputError(
                f"{type(self).__name__} takes at most {MAX_RELATIONS:,} relations, and this graph has "
                f"{self.num_real_relations:,}. Use NLTransE or FastComplEx."
            )

    def _load_prior(self, num_relations: int = 0) -> Prior:
        """Read the pretrained gate, with weights for so many relations of its own."""
        path = SHIPPED if self._gate is None else Path(self._gate).expanduser()
        try:
            return Prior.load(path, Directed.count(num_relations))
        except (OSError, SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read a pretrained gate from {path}: {error}") from error

    def _set_up_counting(
        self,
        factory: CoreTriplesFactory,
        sources: list[str],
        prior: Prior,
        resources: Path | None,
        reading: Mapping[str, Any],
    ) -> None:
        """Set up a model that has the counted sources and the prior, and nothing else.

        :param reading: the options ``text``, ``encoder`` and ``encoder_kwargs``
        """
        if unknown := sorted({*sources} - {*COUNTED}):
            kind = "needs training" if unknown[0] in LEARNED else "is not among the pretrained gate's"
            raise InputError(f"The source {unknown[0]!r} {kind}. Use TextFusion on a transductive dataset for it.")
        training, sizes = factory.mapped_triples, (self.num_entities, self.num_real_relations)
        validation = training[:0] if self.context.validation is None else self.context.validation
        self._set_up_stages(Splits(training, validation, *sizes, is_own=False), None)
        self._reading, entities = reading, self.context.entities
        if resources is None:
            with stage("Encoding the text"):
                options: Any = {"views": VIEWS, "max_dim": TEXT_DIM, "encoder_kwargs": reading["encoder_kwargs"]}
                self.text = Text(entities, encoded=FrozenText.fit(entities, reading["encoder"], **options))
        else:
            vectors = FrozenText.load(Path(resources, "text"), views=VIEWS)
            mentions = Mentions.load(folder) if (folder := Path(resources, "mentions")).is_dir() else None
            self.text = Text(entities, mentions, vectors).with_saved_indexes(Path(resources))
        self._set_up_fusion([], sources, prior, resources, has_ranker=False)
        #: PyKEEN's training loops need a parameter. It is every score in training mode, and nothing else reads it.
        self.placeholder = nn.Parameter(torch.zeros(()))

    def _set_up_fusion(
        self, learned: Sequence[Source], sources: list[str], prior: Prior, resources: Path | None, *, has_ranker: bool
    ) -> None:
        """Build the gates, for the columns that a run stored if the sources still give them."""
        stored = None if resources is None else Layouts.load(Path(resources))
        #: Whether stored gates do not fit the sources any more, and must be fitted again.
        self.has_outdated_gates = resources is not None and not (stored and stored.is_current)
        if stored is not None and stored.is_current:
            prior, names = Prior(stored.prior, len(prior.gate.relations)), list(stored.gates.sources)
        else:
            stored, names = None, [*(source.name for source in learned), *COUNTED, *sources]
        built = {source.name: source for source in learned}
        everything = [built.get(name) or source_resolver.make(name) for name in dict.fromkeys(names)]
        self.fusion = Fusion(everything, self.num_real_relations, prior, stored, has_ranker=has_ranker)
        self._evidence: Evidence | None = None
        self.use_sources(sources)
        self.register_load_state_dict_post_hook(_forget_evidence)

    def use_sources(self, sources: str | Sequence[HintOrType[Source]]) -> None:
        """Restrict the gates to some sources, separated by commas. They are refitted, and nothing else is retrained."""
        self.fusion.use(source_names(sources))
        self.settings["sources"] = ",".join(self.fusion.active)
        self.is_calibrated.fill_(False)
        self._evidence = None

    def save_resources(self, folder: Path) -> None:
        """Write the text's vectors, mentions and indexes, and the gates' columns into an existing folder."""
        assert self.text.encoded is not None
        self.text.encoded.save(folder / "text")
        self.text.mentions.save(folder / "mentions")
        self.text.save_indexes(folder)
        self.fusion.layouts.save(folder)

    def _reset_parameters_(self) -> None:
        self.is_pretrained.fill_(False)  # the next scoring puts all pretrained weights back

    def collect_regularization_term(self) -> Tensor:
        return torch.zeros((), device=self.device)

    @cached_property
    def _training_graph_model(self) -> "FusionModel":
        """A model of an inductive dataset's training graph. That graph's text is encoded only if it is asked for."""
        from pykeen_ate.models.fusion.zero_shot import ZeroShotFusion

        factory = copy.copy(self.context.training_graph)
        assert factory is not None
        factory.metadata = {CONTEXT_KEY: dataclasses.replace(make_context(factory), is_training_graph=False)}
        with self._stage():
            model = ZeroShotFusion(triples_factory=factory, random_seed=NoRandomSeedNecessary, **self._reading)
        model._random_seed = self._random_seed  # as an argument, it would seed the caller's generators again
        return model

    def _on_training_graph(self) -> Model:
        model = self._training_graph_model.to(self.device)
        if model.fusion is not self.fusion or model.settings != self.settings:
            model.fusion, model.settings, model._evidence = self.fusion, dict(self.settings), None
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_evidence": None}

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        device = self.device
        super()._apply(*args, **kwargs)
        if self.device != device:  # the views hold tensors
            self._evidence = None
        return self

    @cached_property
    def training_graph(self) -> Graph:
        """The triples that the model learns from."""
        return Graph(self.splits.training.numpy(), self.splits.num_entities, self.splits.num_relations)

    @property
    def evidence(self) -> Evidence:
        """What the sources say about the training graph and any added entities."""
        if self._evidence is None:
            with torch.inference_mode(False):
                self._evidence = self.fusion.evidence(self._evidence_graph(), self.text)
        return self._evidence

    def _evidence_graph(self) -> Graph:
        graph = self.training_graph.resized(self.num_entities)
        return graph.with_triples(self.added_triples) if len(self.added_triples) else graph

    def forget_evidence(self) -> None:
        """Free what was computed for scoring. It is computed again when it is needed."""
        self._evidence = None
        vars(self).pop("training_graph", None)
        release_memory()

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        if self.training:
            return self.placeholder.repeat(len(anchors), self.num_entities if candidates is None else len(candidates))
        relations = Directed.of_query(relations, target, inverse_triples=self.use_inverse_triples)
        scores = score_entities(self.fusion, self.evidence, anchors.cpu().numpy(), relations.cpu().numpy())
        return scores if candidates is None else scores[:, candidates]

    def score_own_candidates(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor) -> Tensor:
        chunks = zip(*(x.split(QUERIES_PER_BATCH) for x in (anchors, relations, candidates)), strict=True)
        return torch.cat([self.score_queries(a, r, target, None).gather(1, columns) for a, r, columns in chunks])

    def score_triples(self, triples: Tensor) -> Tensor:
        if self.training:
            return self.placeholder.repeat(len(triples))
        scores = torch.empty(len(triples), device=triples.device)
        queries, owners = triples[:, :2].unique(dim=0, return_inverse=True)
        owners, order = owners.sort()
        for start in range(0, len(queries), QUERIES_PER_BATCH):
            anchors, relations = queries[start : start + QUERIES_PER_BATCH].T
            rows = slice(*torch.searchsorted(owners, owners.new_tensor([start, start + len(anchors)])).tolist())
            dense = self.score_queries(anchors, relations, LABEL_TAIL, None)
            scores[order[rows]] = dense[owners[rows] - start, triples[order[rows], 2]]
        return scores

    def score_r(
        self,
        ht_batch: Tensor,
        *,
        slice_size: int | None = None,
        mode: InductiveMode | None = None,
        relations: Tensor | None = None,
    ) -> Tensor:
        """Score relations by :meth:`classification_scores`. Each is another query, so ranking scores do not compare."""
        if self.training or mode == TRAINING:
            return super().score_r(ht_batch, mode=mode, relations=relations)
        self._before_scoring(mode)
        relations = torch.arange(self.num_relations) if relations is None else relations
        triples = make_triples(ht_batch[:, :1], relations.to(ht_batch.device), ht_batch[:, 1:], LABEL_TAIL)
        rows = Directed.triples(triples.view(-1, 3)) if self.use_inverse_triples else triples.view(-1, 3)
        distinct, positions = rows.unique(dim=0, return_inverse=True)
        scores = torch.cat([self.classification_scores(chunk) for chunk in distinct.split(_TRIPLES_PER_BATCH)])
        return scores[positions].view(triples.shape[:-1])

    def classification_scores(self, triples: Tensor) -> Tensor:
        """Give the logit that each of ``(batch, 3)`` triples is true, without a pass over all entities.

        Relations have the factory's ids. Unlike the ranking scores, these can be compared across queries.
        """
        self.fit()
        logits = classification_logits(self.fusion, self.evidence, triples.cpu().numpy())
        return torch.as_tensor(logits, dtype=torch.float, device=self.device)

    def explain(self, triples: Tensor) -> list[Reasons]:
        """Say how far each source lifts a triple above its query's average listed candidate, and what was read."""
        self.fit()
        chunks = np.split(triples.cpu().numpy(), range(QUERIES_PER_BATCH, len(triples), QUERIES_PER_BATCH))
        return [
            x for chunk in chunks if len(chunk) for x in explain_tails(self.fusion, self.evidence, self.text, chunk)
        ]

    def add_entities(self, entities: TextTable, triples: Tensor | None = None) -> None:
        """Append entities, in place. Nothing is trained, and without triples no old score changes.

        :param entities: their ids follow the present ones. An entity that is in a triple needs no text.
        :param triples: shape ``(n, 3)``, with the factory's relation ids; facts about added entities, which are
            evidence from now on
        """
        self.fit()
        rows = self.added_triples[:0] if triples is None else torch.as_tensor(triples).cpu().numpy()
        sizes = [self.num_entities + len(entities), self.num_real_relations]
        if rows.shape[1:] != (3,) or rows.dtype.kind not in "iu":
            raise InputError(f"The triples must be ids of shape (n, 3), not {rows.dtype} of shape {rows.shape}.")
        if (is_wrong := ((rows < 0) | (rows >= [*sizes, sizes[0]])).any(axis=1)).any():
            raise InputError(f"The triple {rows[is_wrong][0].tolist()} does not fit (entities, relations) = {sizes}.")
        if (is_old := rows[:, ::2].max(axis=1) < self.text.num_old).any():
            raise InputError(f"The triple {rows[is_old][0].tolist()} has no added entity, whose ids follow the old.")
        linked = {entities[x - self.num_entities].id for x in np.unique(rows[:, ::2]) if x >= self.num_entities}
        if len(entities):
            self.text = self.text.extended(entities, linked)
        self.added_triples = np.concatenate([self.added_triples, rows])
        self.num_entities, self._evidence = len(self.text.entities), None


def _forget_evidence(model: FusionModel, _: Any) -> None:
    model._evidence = None
