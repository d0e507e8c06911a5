"""What TextFusion and ZeroShotFusion share: PyKEEN's methods on top of a :class:`~pykeen_ate.fusion.fusion.Fusion`."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from more_itertools import flatten, sliced
from pykeen.models import Model
from pykeen.trackers import ResultTracker
from pykeen.typing import LABEL_TAIL, TRAINING, InductiveMode, Target
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor, nn

from pykeen_ate.datasets.context import CONTEXT_KEY, make_context
from pykeen_ate.errors import InputError
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.memory import release_memory
from pykeen_ate.models.protocols import Reasons
from pykeen_ate.models.scoring import make_triples
from pykeen_ate.models.staged import own_randomness
from pykeen_ate.text.table import TextTable
from pykeen_ate.text_fusion.modes import ModalModel
from pykeen_ate.training.tracker import StageTracker

if TYPE_CHECKING:
    from pykeen_ate.fusion import Source, Text
    from pykeen_ate.fusion.features import FeatureExtractor
    from pykeen_ate.fusion.fusion import Fusion

__all__ = ["FusionModel"]

#: A path's three relations must fit into one 64-bit number.
MAX_RELATIONS = 20_000
#: A query's scores of all entities are computed for so many queries at a time.
_QUERIES_PER_CHUNK = 128
#: So many of the training triples stand in for validation triples, where there are none.
_STAND_IN_SHARE, _MAX_STAND_INS = 0.05, 5000


class FusionModel(ModalModel):
    """Answers a query by reranking a shortlist of candidates, from its training graph and the entities' text.

    A query's scores fall in three bands. Its answers in the training graph score above 0. Its shortlist gets the
    log-probability of being a missing answer. All other entities score below -50.

    All training happens in :meth:`fit`. PyKEEN's training loops may run on the model, but have nothing to train.
    """

    #: The options that build the model again; JSON values only.
    settings: dict[str, Any]
    #: The options that say how the text is read.
    _text_options: dict[str, Any]
    text: "Text"
    fusion: "Fusion"
    #: The triples that answers are drawn from: all training triples, and those that came with added entities.
    graph: Graph
    #: shape: ``(n, 3)``; true triples that no learned source was trained on
    masked: np.ndarray
    #: A buffer, so that a checkpoint or a saved run brings it along with the weights.
    is_fitted: Tensor

    def __init__(self, *, triples_factory: Any, **kwargs: Any) -> None:
        super().__init__(triples_factory=triples_factory, **kwargs)
        if self.num_real_relations > MAX_RELATIONS:
            raise InputError(
                f"{type(self).__name__} takes at most {MAX_RELATIONS:,} relations, and this graph has "
                f"{self.num_real_relations:,}. Use NLTransE or FastComplEx."
            )
        self.graph = Graph(triples_factory.mapped_triples.cpu().numpy(), self.num_entities, self.num_real_relations)
        self.masked = self.graph.triples[:0]
        self.settings = {}
        self._extractor: FeatureExtractor | None = None
        self.register_buffer("is_fitted", torch.tensor(False))
        self.register_load_state_dict_post_hook(_free_memory)
        #: PyKEEN's training loops need a parameter. It is every score in training mode, and nothing else reads it.
        self.placeholder = nn.Parameter(torch.zeros(()))

    def _set_up_counting(self, sources: str | None, gate: str | None, resources: Path | None) -> None:
        """Set up a model that has only the sources on which the reranker was pretrained."""
        from pykeen_ate.fusion import Text
        from pykeen_ate.fusion.sources import COUNTED, LEARNED, MentionSource, source_names, source_resolver

        names = source_names(sources or COUNTED)
        has_documents = resources is not None and MentionSource.name in names  # which `update` has added
        allowed = {*COUNTED, MentionSource.name} if has_documents else set(COUNTED)
        if unknown := sorted(set(names) - allowed):
            kind = "needs training" if unknown[0] in LEARNED else "is not among the pretrained reranker's"
            raise InputError(f"The source {unknown[0]!r} {kind}. Use TextFusion on a transductive dataset for it.")
        if resources is None:
            options = {name: value for name, value in self._text_options.items() if name != "text"}
            self.text = Text.read(self.context.entities, **options)
        else:
            self.text = Text.load(self.context.entities, Path(resources))
        built = [source_resolver.make(name) for name in COUNTED]
        if has_documents and self.text.encoded is not None:
            built.append(MentionSource(self.text.encoded.vectorizer))
        self._set_up_fusion(built, names, gate, resources)

    def _set_up_fusion(
        self, built: Sequence["Source"], names: Sequence[str], gate: str | None, resources: Path | None
    ) -> None:
        """Put the sources under the pretrained reranker, or under the one that a run stored.

        :param built: all sources that the model has, of which it uses those with the ``names``
        """
        from pykeen_ate.fusion.fusion import Fusion, read_stored
        from pykeen_ate.fusion.pretrained import SHIPPED, Pretrained

        if resources is None:
            pretrained, features = Pretrained.load(Path(gate or SHIPPED).expanduser()), None
        else:
            pretrained, features = read_stored(Path(resources))
        #: Whether this is a stored run whose reranker read other features, and so must be fine-tuned again.
        self.is_outdated = resources is not None and features is None
        self.fusion = Fusion(built, pretrained, self.num_real_relations, features)
        self.fusion.use(names)
        self.settings["sources"] = ",".join(self.fusion.active)

    # Fitting

    def fit(self, *, resume_directory: str | None = None, result_tracker: ResultTracker | None = None) -> None:
        """Train the learned sources and fine-tune the reranker, unless that is done. Then go into evaluation mode.

        :param resume_directory: where the learned sources keep their state between epochs
        :param result_tracker: gets each stage's losses
        """
        if not self.is_fitted:
            with own_randomness(self):
                self._train_sources(resume_directory, result_tracker)
            for epoch, loss in enumerate(self.fine_tune(), start=1):
                StageTracker(result_tracker, "reranker").log_metrics({"loss": loss}, step=epoch)
            self.is_fitted.fill_(True)
        self.eval()

    def fine_tune(self) -> list[float]:
        """Fine-tune the reranker afresh from its pretrained weights, and give each epoch's loss. No source trains."""
        self.free_memory()
        with own_randomness(self):
            return self.eval()._fine_tune(np.random.default_rng(self._random_seed or 0))

    def use_sources(self, sources: str | Sequence[Any]) -> None:
        """Use only some sources, given as a list or with commas. A fitted model fine-tunes its reranker again."""
        from pykeen_ate.fusion.sources import source_names

        self.fusion.use(source_names(sources))
        self.settings["sources"] = ",".join(self.fusion.active)
        if self.is_fitted:
            self.fine_tune()

    def _train_sources(self, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Train the learned sources, if the model has any."""

    def _fine_tune(self, rng: np.random.Generator) -> list[float]:
        """Fine-tune the reranker, if the model does."""
        return []

    # PyKEEN's pipeline has no step that calls `fit`. Our training loop has these two hooks. Under a stock loop, the
    # pipeline's evaluation is the first to need the fitted model.

    def before_training(self, *, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Call :meth:`fit`."""
        self.fit(resume_directory=resume_directory, result_tracker=result_tracker)

    def after_training(self, *, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Do nothing, since the loop has changed nothing."""

    def _before_scoring(self, mode: InductiveMode | None = None) -> None:
        super()._before_scoring(mode)
        if not self.training and not self.is_fitted:
            self.fit()

    def _reset_parameters_(self) -> None:
        """Keep what is fitted. PyKEEN resets a model before each of its training loops, which train nothing here."""

    def collect_regularization_term(self) -> Tensor:
        return torch.zeros((), device=self.device)

    # Scoring

    @property
    def extractor(self) -> "FeatureExtractor":
        """The sources' views of :attr:`graph`. They are computed when first needed."""
        if self._extractor is None:
            with torch.inference_mode(False):
                self._extractor = self.fusion.extractor(self.graph, self.text)
        return self._extractor

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        from pykeen_ate.fusion.scores import score_entities

        if self.training:
            return self.placeholder.repeat(len(anchors), self.num_entities if candidates is None else len(candidates))
        relations = Directed.of_query(relations, target, inverse_triples=self.use_inverse_triples)
        scores = score_entities(self.fusion, self.extractor, anchors.cpu().numpy(), relations.cpu().numpy())
        return scores if candidates is None else scores[:, candidates]

    def score_own_candidates(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor) -> Tensor:
        chunks = zip(*(x.split(_QUERIES_PER_CHUNK) for x in (anchors, relations, candidates)), strict=True)
        return torch.cat([self.score_queries(a, r, target, None).gather(1, columns) for a, r, columns in chunks])

    def score_triples(self, triples: Tensor) -> Tensor:
        if self.training:
            return self.placeholder.repeat(len(triples))
        scores = torch.empty(len(triples), device=triples.device)
        queries, owners = triples[:, :2].unique(dim=0, return_inverse=True)
        owners, order = owners.sort()
        for start in range(0, len(queries), _QUERIES_PER_CHUNK):
            anchors, relations = queries[start : start + _QUERIES_PER_CHUNK].T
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
        return self.classification_scores(distinct)[positions].view(triples.shape[:-1])

    def classification_scores(self, triples: Tensor) -> Tensor:
        """Score ``(batch, 3)`` triples, with the factory's relation ids, to shape ``(batch,)``.

        Unlike the ranking scores, these can be compared across queries, and need no pass over all entities.
        """
        from pykeen_ate.fusion.scores import classification_logits

        self.eval()._before_scoring()
        logits = classification_logits(self.fusion, self.extractor, triples.cpu().numpy())
        return torch.as_tensor(logits, dtype=torch.float, device=self.device)

    def explain(self, triples: Tensor) -> list[Reasons]:
        """Say for ``(batch, 3)`` triples how far each source lifts the tail above its shortlist, and what was read."""
        from pykeen_ate.fusion.explaining import explain_tails

        self.eval()._before_scoring()
        chunks = sliced(triples.cpu().numpy(), _QUERIES_PER_CHUNK)
        return list(flatten(explain_tails(self.fusion, self.extractor, self.text, chunk) for chunk in chunks))

    # Other graphs

    def add_entities(self, entities: TextTable, triples: Tensor | None = None) -> None:
        """Append entities, in place. Nothing is trained, and without triples no old score changes.

        :param entities: their ids follow the present ones. An entity that is in a triple needs no text.
        :param triples: shape ``(n, 3)``, with the factory's relation ids; facts about added entities, which are
            evidence from now on
        """
        self.eval()._before_scoring()
        rows = self.graph.triples[:0] if triples is None else torch.as_tensor(triples).cpu().numpy()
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
        self.num_entities = len(self.text.entities)
        self.graph = self.graph.resized(self.num_entities).with_triples(rows)
        self._extractor = None

    def without_masked(self) -> tuple[Self, Tensor]:
        """Give a model with the same weights whose graph lacks some training triples, and those, shape ``(n, 3)``.

        It has to predict them, so they can stand in for validation triples.
        """
        self.eval()._before_scoring()
        masked = torch.from_numpy(self.masked if len(self.masked) else self.graph.triples)
        masked = sample_rows(masked, min(_MAX_STAND_INS, math.ceil(_STAND_IN_SHARE * len(self.graph))))
        other = copy.copy(self)
        other.graph = self.graph.without_triples(masked.numpy())
        return other, masked

    def _on_training_graph(self) -> Model:
        model = self._training_graph_model.to(self.device)
        if model.fusion is not self.fusion or model.settings != self.settings:
            model.fusion, model.settings, model._extractor = self.fusion, dict(self.settings), None
        return model

    @cached_property
    def _training_graph_model(self) -> "FusionModel":
        """A model of an inductive dataset's training graph. That graph's text is encoded only if it is asked for."""
        from pykeen_ate.text_fusion.zero_shot import ZeroShotFusion

        factory = copy.copy(self.context.training_graph)
        assert factory is not None
        factory.metadata = {CONTEXT_KEY: dataclasses.replace(make_context(factory), is_training_graph=False)}
        with own_randomness(self):
            model = ZeroShotFusion(triples_factory=factory, random_seed=NoRandomSeedNecessary, **self._text_options)
        model._random_seed = self._random_seed  # as an argument, it would seed the caller's generators again
        return model

    # Storing and moving

    def save_resources(self, folder: Path) -> None:
        """Write all that is neither a setting nor in the state dict into an existing folder."""
        self.text.save(folder)
        self.fusion.save(folder)

    def free_memory(self) -> None:
        """Drop the sources' views of the graph. They are computed again when they are needed."""
        self._extractor = None
        release_memory()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_extractor": None}

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        device = self.device
        super()._apply(*args, **kwargs)
        if self.device != device:  # the views hold tensors
            self._extractor = None
        return self


def _free_memory(model: FusionModel, _: Any) -> None:
    model.free_memory()
