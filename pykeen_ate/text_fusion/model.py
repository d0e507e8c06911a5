"""The TextFusion model: which parts it has, and in which order they are trained."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from pykeen.models import Model
from pykeen.nn import Representation
from pykeen.regularizers import Regularizer
from pykeen.trackers import ResultTracker
from pykeen.triples import CoreTriplesFactory
from safetensors.numpy import load_file, save_file
from torch.nn import functional as F

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.memory import release_memory
from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.models.base_presets import tune_penalty
from pykeen_ate.models.staged import Splits, train_stage
from pykeen_ate.progress import stage
from pykeen_ate.text_fusion.base import FusionModel

if TYPE_CHECKING:
    from pykeen_ate.fusion import Source
    from pykeen_ate.fusion.training.fine_tuning import Lesson
    from pykeen_ate.mentions import Mentions

__all__ = ["MASKED_FILE", "SENTENCES_PER_PAIR", "TextFusion"]

logger = logging.getLogger(__name__)

MASKED_FILE = "masked.safetensors"
_DEFAULT_BASE = "ComplEx"
#: This share of the training triples is masked, up to a limit: the learned sources lack them, and each costs time.
_MASKED_SHARE, _MAX_MASKED = 0.09, 20_000
#: On an inductive dataset, the training graph is used only to fill the inference graph's triples up to so many.
_ENOUGH_INFERENCE_TRIPLES = 2000
#: So many of a corpus's sentences are kept for each pair of entities.
SENTENCES_PER_PAIR = 16
#: The inference graph's episodes are then nearly all that the reranker learns from, so there are more of them.
_INFERENCE_EPISODES = 10


class TextFusion(FusionModel):
    """A reranker over features from embeddings, descriptions, mentions, and counts in the graph.

    It is the most accurate model here, works with whatever text there is, places new entities by their text, and says
    what it read. :meth:`fit` has three steps:

    1. Some training triples are masked, and the learned sources are trained on the rest.
    2. The pretrained reranker of :class:`ZeroShotFusion` is fine-tuned to predict masked triples.
    3. The masked triples go back into the graph that the sources look at.

    The validation triples only choose settings, such as the kind of triple to mask. The one exception is a
    ``base`` that is given already trained: see that option.

    On an :class:`~pykeen_ate.datasets.InductiveTextDataset` there are no learned sources, since the entities to score
    are not those of the training graph. The reranker is fine-tuned on the inference graph and, if that is small, on
    the training graph too.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {"embedding_dim": {"type": int, "low": 50, "high": 250, "q": 50}}

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        base: str = _DEFAULT_BASE,
        base_kwargs: Mapping[str, Any] | None = None,
        base_inverse_triples: bool = True,
        embedding_dim: int | None = None,
        base_epochs: int | None = None,
        description_epochs: int | None = None,
        text: str | None = None,
        corpus: str | None = None,
        encoder: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: str | None = None,
        relation_filter: str = "none",
        relation_filter_kwargs: Mapping[str, Any] | None = None,
        sources: str | None = None,
        gate: str | None = None,
        inductive: bool = False,
        regularizer: Regularizer | None = None,
        resume_directory: str | None = None,
        resources: Path | None = None,
        **kwargs,
    ) -> None:
        """Initialize the model.

        :param base: the embedding model: the name of any PyKEEN model, to be trained with its preset; or a trained
            one, which is copied. That has seen all training triples, so validation triples stand in for masked ones.
        :param base_kwargs: the base's own options, over those of its preset
        :param base_inverse_triples: whether a named base is trained with inverse triples, as its preset expects
        :param embedding_dim: the base's width; by default as its preset says
        :param base_epochs: the base's epochs, in place of its preset's
        :param description_epochs: the description model's epochs, likewise
        :param text: a folder with ``entities.tsv``, or that table, in place of the dataset's own text
        :param corpus: documents or a mention index, read along with the descriptions
        :param encoder: the name or folder of a Hugging Face sentence encoder; or, with no download, ``"skipgram"`` or
            a file of word vectors. By default it is an encoder that suits the text's language.
        :param encoder_kwargs: its options, such as ``max_tokens`` and ``device``
        :param vectors: your own entity vectors, matched by id: a file as ``embed`` writes it, its table, or a mapping.
            They stand beside the sentence vectors or, with ``encoder="none"``, in their place.
        :param relation_filter: drops sentences of a corpus before they are read; see :mod:`pykeen_ate.mentions`
        :param sources: names in :data:`~pykeen_ate.fusion.source_resolver`, with commas; by default all built-in ones
        :param gate: a file with another pretrained reranker, from ``examples/pretraining/pretrain.py``
        :param inductive: train no source, and only fine-tune the reranker. An inductive dataset implies it.
        :param regularizer: the base's regularizer
        :param resume_directory: where the learned sources keep their state, so that training can be resumed or shared
        :param resources: the folder that :meth:`save_resources` wrote
        """
        super().__init__(triples_factory=triples_factory, **kwargs)
        self.context = get_context(triples_factory, text=text, corpus=corpus)
        self._text_options = {"text": text, "encoder": encoder, "encoder_kwargs": encoder_kwargs, "vectors": vectors}
        self.is_inductive = inductive or self.context.training_graph is not None
        if self.is_inductive:
            given = {
                "base": base != _DEFAULT_BASE,
                "base_kwargs": base_kwargs,
                "embedding_dim": embedding_dim,
                "regularizer": regularizer,
                "corpus": self.context.corpus is not None,
            }
            if unused := [name for name, value in given.items() if value]:
                raise InputError(f"In the inductive setting TextFusion trains no source, so it takes no {unused[0]}.")
            self.settings["inductive"] = True
            self._set_up_counting(sources, gate, resources)
            return

        from pykeen_ate.fusion import Text
        from pykeen_ate.fusion.sources import BUILT_IN, MentionSource, source_names

        default = BUILT_IN if self.context.corpus is None else [*BUILT_IN, MentionSource.name]
        names = source_names(sources or default)
        self._description_epochs, self._resume_directory = description_epochs, resume_directory
        self._splits = self._mask(triples_factory, resources, has_trained_base=isinstance(base, Model))
        options = {**({"embedding_dim": embedding_dim} if embedding_dim else {}), **(base_kwargs or {})}
        self._set_up_base(base, options, base_inverse_triples, base_epochs, regularizer, is_stored=bool(resources))
        if resources is None:
            self.text = Text.read(self.context.entities, encoder, encoder_kwargs=encoder_kwargs, vectors=vectors)
            mentions = self._find_mentions(relation_filter, relation_filter_kwargs)
            self.text = dataclasses.replace(self.text, given_mentions=mentions)
            release_memory()
        else:
            self.text = Text.load(self.context.entities, Path(resources))
        self._set_up_fusion(self._build_sources(names), names, gate, resources)

    def _mask(self, factory: CoreTriplesFactory, resources: Path | None, *, has_trained_base: bool) -> Splits:
        """Choose the :attr:`masked` triples. Give those left for the learned sources, with validation triples."""
        from pykeen_ate.fusion.training.masking import mask_like

        splits = Splits.make(factory, self.context)
        validation = splits.validation.unique(dim=0)
        if resources is not None and Path(resources, MASKED_FILE).is_file():
            self.masked = load_file(Path(resources, MASKED_FILE))["triples"]
        elif resources is not None or has_trained_base:  # trained on every training triple
            self.masked = sample_rows(validation[~self.graph.has_triples(validation.numpy())], _MAX_MASKED).numpy()
        elif splits.is_own:  # there are no validation triples to resemble, so these are a random sample
            self.masked = validation.numpy()
        else:
            count = min(math.ceil(_MASKED_SHARE * len(self.graph)), _MAX_MASKED)
            self.masked = mask_like(self.graph, validation.numpy(), count, np.random.default_rng(0))
        if has_trained_base and not len(self.masked):
            logger.warning(
                "Without validation triples, nothing shows how far to trust the trained base, so it has no weight. "
                "Wrap the dataset in TextDataset.from_dataset, which gives the model its validation triples."
            )
        rest = torch.from_numpy(self.graph.without_triples(self.masked).triples)
        return Splits(rest, splits.validation, splits.num_entities, splits.num_relations, is_own=False)

    def _set_up_base(
        self,
        base: str | Model,
        options: Mapping[str, Any],
        inverse_triples: bool,
        epochs: int | None,
        regularizer: Regularizer | None,
        *,
        is_stored: bool,
    ) -> None:
        from pykeen_ate.fusion.training import embeddings

        self._trains_base = not isinstance(base, Model)
        self._tunes_penalty = regularizer is None and options.keys().isdisjoint({"regularizer", "regularizer_kwargs"})
        if isinstance(base, Model):
            self.base, self._base_config = embeddings.copy_trained(base, options, self._splits, regularizer)
        else:
            if is_stored:
                self._base_config = embeddings.stored_config(base, options)
            else:
                self._base_config = embeddings.base_config(base, options, self._splits, epochs, regularizer)
            self.base = embeddings.build_base(self._base_config, self._splits, inverse_triples, self._random_seed)
        self.settings |= embeddings.base_settings(self._base_config, self.base)

    def _find_mentions(self, relation_filter: str, options: Mapping[str, Any] | None) -> "Mentions":
        """Link the descriptions, and keep those of a corpus's sentences that pass the filter."""
        if self.context.corpus is None:
            relation_filter, options = "none", None
        assert self.text.encoded is not None
        with stage("Finding mentions"):
            return TripleMentions.gather(
                self.context,
                self._splits.training,
                relation_filter=relation_filter,
                relation_filter_kwargs=options,
                vectorizer=self.text.encoded.vectorizer,
                max_per_pair=SENTENCES_PER_PAIR,
            ).mentions

    def _build_sources(self, names: list[str]) -> list["Source"]:
        """Build all built-in sources, so that :meth:`use_sources` can choose any, and the further ones named."""
        from pykeen_ate.fusion.sources import (
            BUILT_IN,
            DescriptionSource,
            MentionSource,
            StructureSource,
            source_resolver,
        )
        from pykeen_ate.fusion.towers import Towers

        assert self.text.encoded is not None
        self.towers = Towers(self.text.encoded.shape[0], Directed.count(self.num_real_relations))
        has_vector = np.bincount(self._splits.training[:, ::2].flatten(), minlength=self.num_entities) > 0
        structure, mentions = StructureSource(self.base, has_vector), MentionSource(self.text.encoded.vectorizer)
        learned = {own.name: own for own in (structure, DescriptionSource(self.towers), mentions)}
        return [learned.get(name) or source_resolver.make(name) for name in dict.fromkeys([*BUILT_IN, *names])]

    def extra_repr(self) -> str:
        """Show all that decides the training, since PyKEEN matches a checkpoint on this text."""
        text = self.text.original or self.text
        inputs: list[Any] = [text.entities.digest, text.mentions.digest, self.settings]
        inputs.append(text.encoded and text.encoded.digest())
        if not self.is_inductive:
            inputs += [self._base_config.get("training_kwargs"), self._description_epochs]
        digest = hashlib.sha256(repr(inputs).encode())
        for weight in self.fusion.pretrained.parameters():
            digest.update(weight.detach().cpu().numpy().tobytes())
        return f"embedding_dim={self.settings.get('embedding_dim')}, inputs={digest.hexdigest()[:16]}"

    def save_resources(self, folder: Path) -> None:
        super().save_resources(folder)
        save_file({"triples": np.ascontiguousarray(self.masked)}, folder / MASKED_FILE)

    # Fitting

    def _train_sources(self, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        from pykeen_ate.fusion.training.descriptions import train_towers

        if self.is_inductive:
            return
        splits, seed = self._splits, self._random_seed
        options: Any = {"resume_directory": resume_directory or self._resume_directory}
        options["result_tracker"] = result_tracker
        if self._trains_base:
            self._train_base(**options)
        assert self.text.encoded is not None
        train_towers(self.towers, self.text.encoded, splits, epochs=self._description_epochs, seed=seed, **options)
        torch.manual_seed(seed or 0)  # whether those two were trained or resumed
        graph = Graph(splits.training.numpy(), splits.num_entities, splits.num_relations)
        for source in self.fusion.sources.values():
            source.fit(graph, self.text)

    def _train_base(self, **options: Any) -> None:
        from pykeen_ate.fusion.training.embeddings import build_base

        config = tune_penalty(self._base_config, self._splits) if self._tunes_penalty else self._base_config
        base = build_base(config, self._splits, self.base.use_inverse_triples, self._random_seed).to(self.device)
        train_stage(base, config, self._splits, title="Training the embeddings", name="base", **options)
        self.base.load_state_dict(base.state_dict())

    def _fine_tune(self, rng: np.random.Generator) -> list[float]:
        from pykeen_ate.fusion.training.fine_tuning import fine_tune, transductive_lessons

        if self.is_inductive:
            lessons = self._inductive_lessons(rng)
        else:
            lessons = transductive_lessons(self.logic, self.text, self.masked, rng)
        with stage("Fine-tuning the reranker"):
            return fine_tune(self.fusion, lessons)

    def _inductive_lessons(self, rng: np.random.Generator) -> Iterator["Lesson"]:
        from pykeen_ate.fusion.training.fine_tuning import ENOUGH_TRIPLES, Lesson, link_episodes

        for episode in link_episodes(self.graph, self.masked, ENOUGH_TRIPLES, rng, _INFERENCE_EPISODES):
            yield Lesson(episode, self.text)
        lacking = _ENOUGH_INFERENCE_TRIPLES - len(self.graph)
        if lacking > 0 and self.context.training_graph is not None:
            other = self._training_graph_model
            for episode in link_episodes(other.graph, other.masked, lacking, rng):
                yield Lesson(episode, other.text)

    @property
    def logic(self) -> Logic:
        """What the dataset's declarations mean for :attr:`graph`."""
        context = self.context
        return Logic(self.graph, context.schema, context.entities.positions, context.relations.positions)

    # Vectors

    @property
    @torch.no_grad()
    def entity_representations(self) -> list[Representation]:
        """A copy of each entity's vector: the embedding and the description model's vector, side by side.

        Each part has length 1. An entity that the base was not trained on, such as an added one, has zeros for the
        first.
        """
        from pykeen_ate.fusion.training.embeddings import fixed_representation, unit_vectors

        if self.is_inductive:
            return []
        assert self.text.encoded is not None
        self.eval()._before_scoring()
        has_vector: Any = self.fusion.source_weights["structure"].has_vector
        structure = unit_vectors(getattr(self.base, "entity_representations", ()), len(has_vector), self.device)
        structure = F.pad(structure * has_vector.unsqueeze(1), (0, 0, 0, self.num_entities - len(structure)))
        descriptions = self.towers.candidates(self.text.encoded().to(self.device))
        return [fixed_representation(torch.cat([structure, descriptions], dim=1))]

    @property
    @torch.no_grad()
    def relation_representations(self) -> list[Representation]:
        """A copy of each relation's vector: the embedding and the description model's weights, each of length 1."""
        from pykeen_ate.fusion.training.embeddings import fixed_representation, unit_vectors

        if self.is_inductive:
            return []
        self.eval()._before_scoring()
        directed = torch.arange(Directed.count(self.num_real_relations))
        directed = directed if self.use_inverse_triples else directed[~Directed.is_backward(directed)]
        representations = getattr(self.base, "relation_representations", ())
        structure = unit_vectors(representations, self.base.num_relations, self.device)
        structure = structure[directed if self.base.use_inverse_triples else Directed.relation(directed)]
        return [fixed_representation(torch.cat([structure, F.normalize(self.towers.relations)[directed]], dim=1))]
