"""The TextFusion model: which parts it has, and in which order they are trained."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pykeen.losses import loss_resolver
from pykeen.nn import Embedding, Representation
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory
from pykeen.typing import Target
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import sample_negatives
from pykeen_ate.fusion.mention_reader import MentionReader
from pykeen_ate.fusion.sources import (
    COUNTED,
    FOR_THE_RANKER,
    LEARNED,
    DescriptionSource,
    MentionSource,
    StructureSource,
)
from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.verdicts import fit_open_verdict
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.memory import release_memory
from pykeen_ate.mentions.filters import NoFilter
from pykeen_ate.mentions.triple_mentions import TripleMentions
from pykeen_ate.models.fusion.adaptation import adapt_gate
from pykeen_ate.models.fusion.base import TEXT_DIM, VIEWS, FusionModel, logic_of, source_names
from pykeen_ate.models.fusion.descriptions import DescriptionModel
from pykeen_ate.models.fusion.structure import DEFAULT_BASE, BaseRecipe, unit_vectors
from pykeen_ate.models.presets import towers_preset
from pykeen_ate.models.staged import Splits, train_stage
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.progress import stage
from pykeen_ate.text.table import TextTable
from pykeen_ate.training.batches import SharedBatch

__all__ = ["TextFusion"]

#: The most validation triples that the ranker is fitted on, and the most that get sampled negatives for the classifier.
MAX_RANKED, MAX_CLASSIFIED = 20_000, 4000
_ALL_SOURCES = ",".join((*LEARNED, *COUNTED, *FOR_THE_RANKER))


class TextFusion(FusionModel):
    """Learned gates weigh the evidence for each triple: embeddings, descriptions, mentions, and counts in the graph.

    It is the most accurate model here, works with whatever text there is, places new entities by their text, and says
    what it read. It starts from :class:`ZeroShotFusion`'s gate, which it adapts to episodes of the training graph. A
    second gate adds the trained sources. That one is fitted on the validation triples, because those sources have
    memorised the training triples.

    In training, the scores are the description model's, so that is what the caller's loop trains.

    On an :class:`~pykeen_ate.datasets.InductiveTextDataset` it has no trained sources, since the entities to score
    are not those of the training graph. It adapts the gate to edges that it hides from the inference graph and, if
    that is small, from the training graph. It reads no validation triple, and the caller's loop has nothing to train.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {"embedding_dim": {"type": int, "low": 50, "high": 250, "q": 50}}
    is_adapted: Tensor

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        base: str = DEFAULT_BASE,
        base_kwargs: Mapping[str, Any] | None = None,
        base_inverse_triples: bool = True,
        embedding_dim: int | None = None,
        base_epochs: int | None = None,
        description_epochs: int | None = None,
        text: str | None = None,
        corpus: str | None = None,
        encoder: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        relation_filter: str = "learned",
        relation_filter_kwargs: Mapping[str, Any] | None = None,
        sources: str = _ALL_SOURCES,
        gate: str | None = None,
        inductive: bool = False,
        regularizer: Regularizer | None = None,
        resume_directory: str | None = None,
        resources: Path | None = None,
        **kwargs,
    ) -> None:
        """Initialize the model.

        :param base: the structural model: the name of any PyKEEN model, to be trained with its preset; or a trained
            one, which is copied
        :param base_kwargs: the base's own options, over those of its preset
        :param base_inverse_triples: whether a named base is trained with inverse triples, as its preset expects
        :param embedding_dim: the base's width; by default as its preset says
        :param base_epochs: an upper bound on the epochs of the base's preset
        :param description_epochs: the most epochs for the description model, before the caller's loop goes on with it
        :param text: a folder with ``entities.tsv``, or that table, in place of the dataset's own text
        :param corpus: documents or a mention index, read along with the descriptions
        :param encoder: the name or folder of a Hugging Face sentence encoder; or, with no download, ``"skipgram"`` or
            a file of word vectors. By default it is an encoder that suits the text's language.
        :param encoder_kwargs: its options, such as ``max_tokens`` and ``device``
        :param relation_filter: which of the corpus's sentences are kept; see :mod:`pykeen_ate.mentions`
        :param sources: the names in :data:`~pykeen_ate.fusion.source_resolver` that the gates use, separated by commas
        :param gate: a file that ``examples/pretraining/pretrain.py`` wrote, in place of the shipped gate
        :param inductive: only adapt the gate, and train no source. An inductive dataset implies it.
        :param regularizer: the base's regularizer
        :param resume_directory: where pretraining keeps its state, so that it can be resumed or shared
        :param resources: the folder that :meth:`save_resources` wrote
        """
        super().__init__(triples_factory=triples_factory, **kwargs)
        self._check_size()
        names = source_names(sources)
        self.context = context = get_context(triples_factory, text=text, corpus=corpus)
        self._gate, self.is_inductive = gate, inductive or context.training_graph is not None
        self.register_buffer("is_adapted", torch.tensor(False))
        if self.is_inductive:
            unused = {"base": base != DEFAULT_BASE, "base_kwargs": base_kwargs, "embedding_dim": embedding_dim}
            for name, value in (unused | {"regularizer": regularizer, "corpus": context.corpus is not None}).items():
                if value:
                    raise InputError(f"In the inductive setting TextFusion trains no source, so it takes no {name}.")
            self.settings = {"inductive": True}
            self._inputs: list[Any] = [gate]
            names = list(COUNTED) if sources == _ALL_SOURCES else names
            reading: Any = {"text": text, "encoder": encoder, "encoder_kwargs": encoder_kwargs}
            self._set_up_counting(triples_factory, names, self._load_prior(self.num_real_relations), resources, reading)
            return
        self._set_up_stages(splits := Splits.make(triples_factory, context), resume_directory)
        factory = splits.factory(splits.training, inverse_triples=self.use_inverse_triples)
        base_kwargs = {**({"embedding_dim": embedding_dim} if embedding_dim else {}), **(base_kwargs or {})}
        self._recipe = BaseRecipe(
            base, base_kwargs, splits, epochs=base_epochs, regularizer=regularizer, inverse_triples=base_inverse_triples
        )
        self._towers_config = towers_preset(factory, epochs=description_epochs)
        self.settings = {"embedding_dim": self._recipe.settings["base_kwargs"].get("embedding_dim")}
        self.settings |= self._recipe.settings

        if resources is None:
            # The reader weighs the descriptions' mentions itself, so only a corpus needs the filter.
            options: Any = {"relation_filter": relation_filter, "relation_filter_kwargs": relation_filter_kwargs}
            options = options if context.corpus is not None else {"relation_filter": "none"}
            with stage("Finding mentions"):
                mentions = TripleMentions.gather(context, splits.training, **options)
            with stage("Encoding the text"):
                reading = {"views": VIEWS, "max_dim": TEXT_DIM, "encoder_kwargs": encoder_kwargs}
                vectors = FrozenText.fit(context.entities, encoder, **reading)
            release_memory()
        else:
            mentions = TripleMentions.load(Path(resources))
            vectors = FrozenText.load(Path(resources, "text"), views=VIEWS)
        self._relation_filter, self.text = mentions.relation_filter, Text(context.entities, mentions.mentions, vectors)
        if resources is not None:
            self.text = self.text.with_saved_indexes(Path(resources))

        self.base: Any = self._recipe.build(self._random_seed).requires_grad_(False)
        self.descriptions = DescriptionModel(
            triples_factory=factory, text=vectors, loss=self.loss, random_seed=NoRandomSeedNecessary
        )
        self.reader = MentionReader(mentions.mentions, Directed.count(splits.num_relations))
        learned = [
            StructureSource(self.base, self.training_graph.degrees > 0),
            DescriptionSource(self.descriptions.towers),
            MentionSource(self.reader),
        ]
        self._set_up_fusion(learned, names, self._load_prior(splits.num_relations), resources, has_ranker=True)
        self.fusion.note_validation(self._gate_triples)
        self._inputs = [vectors.vectorizer, base_epochs, description_epochs, *([gate] if gate else [])]
        if base != DEFAULT_BASE or base_kwargs.keys() - {"embedding_dim"}:
            self._inputs += [self._recipe.settings, _digest(self.base)]
        self.reset_parameters_()

    def extra_repr(self) -> str:
        """Show all that decides the training, since PyKEEN matches a checkpoint on this text."""
        text = self.text.original or self.text
        digests = [text.entities.digest[:16], *([] if self.is_inductive else [text.mentions.digest[:16]])]
        return f"embedding_dim={self.settings.get('embedding_dim')}, inputs={[*digests, *self._inputs]}"

    @property
    def mentions(self) -> TripleMentions:
        """The sentences that the model reads."""
        return TripleMentions(self.text.mentions, NoFilter() if self.is_inductive else self._relation_filter)

    def save_resources(self, folder: Path) -> None:
        """Write all that is not a weight into an existing folder."""
        super().save_resources(folder)
        if not self.is_inductive:
            self._relation_filter.save(folder / "filter")

    def use_sources(self, sources: Any) -> None:
        """Restrict the gates to some sources, separated by commas. They are refitted, and nothing else is retrained."""
        super().use_sources(sources)
        self.is_adapted.fill_(False)

    @property
    @torch.no_grad()
    def entity_representations(self) -> list[Representation]:
        """A copy of each entity's vector: the embedding and the description model's vector, side by side.

        Each part has length 1. An entity without a training triple, such as an added one, has zeros for the first.
        """
        if self.is_inductive:
            return []
        self.fit()
        has_vector: Any = self.fusion.modules_of_sources[StructureSource.name].has_vector
        structure = unit_vectors(getattr(self.base, "entity_representations", ()), len(has_vector), self.device)
        structure = F.pad(structure * has_vector.unsqueeze(1), (0, 0, 0, self.num_entities - len(structure)))
        return [_fixed(torch.cat([structure, self.descriptions.candidates()], dim=1))]

    @property
    @torch.no_grad()
    def relation_representations(self) -> list[Representation]:
        """A copy of each relation's vector: the embedding and the description model's weights, each of length 1."""
        if self.is_inductive:
            return []
        self.fit()
        directed = torch.arange(Directed.count(self.num_real_relations))
        directed = directed if self.use_inverse_triples else directed[~Directed.is_backward(directed)]
        structure = unit_vectors(
            getattr(self.base, "relation_representations", ()), self.base.num_relations, self.device
        )
        structure = structure[directed if self.base.use_inverse_triples else Directed.relation(directed)]
        return [_fixed(torch.cat([structure, F.normalize(self.descriptions.towers.relations)[directed]], dim=1))]

    # Training

    def post_parameter_update(self) -> None:
        self.is_calibrated.fill_(False)

    def _pretrain(self) -> dict[str, Tensor]:
        if self.is_inductive:
            return {}
        base = self._recipe.train(self._random_seed, self.device, self.resume_directory)
        self.base.load_state_dict(base.state_dict())
        del base
        torch.manual_seed(self._random_seed or 0)  # whether the base was trained or resumed
        with stage("Training the sources"):
            for source in self.fusion.sources.values():
                source.fit(self.training_graph, self.text)
        if self._towers_config["training_kwargs"]["num_epochs"]:
            model = DescriptionModel(
                triples_factory=self.splits.factory(self.splits.training),
                text=self.descriptions.text,
                loss=loss_resolver.make(self._towers_config["loss"]),
                random_seed=self._random_seed,
            ).to(self.device)
            title = "Training the description model"
            train_stage(model, self._towers_config, self.splits, title=title, resume_directory=self.resume_directory)
            self.descriptions.load_state_dict(model.state_dict())
        # Only these weights are moved by the caller's loop, and no reset touches the others.
        return self.descriptions.state_dict(prefix="descriptions.")

    def batch_loss(self, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
        """Compute the description model's loss."""
        self._before_scoring()
        if self.is_inductive:
            return 0 * self.placeholder
        positives = batch.positives[~self._is_held_out(batch.positives)]
        if not len(positives):
            return 0 * self.descriptions.towers.relations.sum()
        return self.descriptions.batch_loss(batch._replace(positives=positives), label_smoothing)

    @cached_property
    def _gate_triples(self) -> np.ndarray:
        """The validation triples that the gates are fitted on. A repeat of a training triple has nothing to teach."""
        triples = self.splits.validation.unique(dim=0)
        return sample_rows(triples[~self.training_graph.has_triples(triples.numpy())], MAX_RANKED).numpy()

    def _calibrate(self) -> None:
        self._evidence, graph = None, self.training_graph.resized(self.num_entities)
        if not self.is_inductive:
            vars(self.descriptions).pop("known", None)  # only training reads it
        if not self.is_adapted:
            with stage("Adapting the gate"), self._stage():
                self.fusion.prior = self._load_prior(graph.num_relations).to(self.device)
                if self.is_inductive:
                    adapt_gate(self.fusion, self._graphs())
                else:
                    self.fusion.prior.adapt(self.fusion.counted_sources, logic_of(self.context, graph), self.text)
                    self.fusion.practise(graph, self.text, self._gate_triples)
            self.is_adapted.fill_(True)
        if self.is_inductive:
            return
        release_memory()
        truth, labelled = graph.with_triples(self.splits.validation.numpy()), self.context.labelled_validation
        if labelled is None:
            positives = sample_rows(torch.from_numpy(self._gate_triples), MAX_CLASSIFIED)
            labelled = sample_negatives(positives, torch.from_numpy(truth.triples), seed=0)
        with stage("Fitting the gates"):
            self._evidence = self.fusion.fit(self._evidence_graph(), self.text, self._gate_triples, truth, labelled)
            del truth
            logic = logic_of(self.context, self.evidence.graph)
            fit_open_verdict(self.fusion, self.evidence, logic, self.text, self.splits.validation.numpy())

    def _graphs(self) -> Iterator[tuple[Graph, Text]]:
        """Give the inference graph and then any training graph, each with its text."""
        yield self.training_graph.resized(self.num_entities), self.text
        if self.context.training_graph is not None:
            yield self._training_graph_model.training_graph, self._training_graph_model.text

    # Scoring

    @property
    def _trains_descriptions(self) -> bool:
        return self.training and not self.is_inductive

    def score_queries(self, anchors: Tensor, relations: Tensor, target: Target, candidates: Tensor | None) -> Tensor:
        score = self.descriptions.score_queries if self._trains_descriptions else super().score_queries
        return score(anchors, relations, target, candidates)

    def score_triples(self, triples: Tensor) -> Tensor:
        score = self.descriptions.score_triples if self._trains_descriptions else super().score_triples
        return score(triples)

    @torch.no_grad()
    def add_entities(self, entities: TextTable, triples: Tensor | None = None) -> None:
        """Append entities, in place, by their text, their triples or both: see :meth:`FusionModel.add_entities`."""
        super().add_entities(entities, triples)
        if not self.is_inductive:
            assert self.text.encoded is not None
            self.descriptions.text = self.text.encoded
            self.descriptions.num_entities = self.num_entities


def _fixed(vectors: Tensor) -> Representation:
    """Wrap vectors. PyKEEN's embedding draws random ones first, and takes these only when it is reset."""
    with torch.random.fork_rng([]):
        embedding = Embedding.from_pretrained(vectors).to(vectors.device)
    embedding.reset_parameters()
    return embedding


def _digest(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]
