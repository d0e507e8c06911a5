"""ATE and AATE as PyKEEN models: their options, their parts and their explanations."""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import torch
from pykeen.models import Model
from pykeen.regularizers import Regularizer
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.datasets import get_context
from pykeen_ate.errors import InputError
from pykeen_ate.mentions import Kind
from pykeen_ate.mentions.triple_mentions import GROUPS, RECALL, TripleMentions
from pykeen_ate.models.ate.base import Base, PresetBase, TrainedBase
from pykeen_ate.models.ate.encoding import Encoding, Sizes
from pykeen_ate.models.ate.stages import StagedATE
from pykeen_ate.models.base_presets import check_task
from pykeen_ate.models.protocols import Attention, Reasons
from pykeen_ate.models.staged import Splits
from pykeen_ate.nn import AATEInteraction, ATEInteraction
from pykeen_ate.nn.interactions import mixed_relation_index
from pykeen_ate.text.resolve import SKIPGRAM

__all__ = ["AATE", "ATE"]

#: ComplEx's first ranks are precise, and each false mention that passes the filter can displace one.
_RECALL_FOR_COMPLEX = 0.78


def _text_widths(base: Base) -> tuple[int, int]:
    """Count the numbers in the entity's and in the relation's representation that take the text."""
    entity = base.entity_representations[base.interaction.head_indices[0]]
    relations = base.relation_representations
    relation = relations[mixed_relation_index(base.interaction)] if relations else entity
    return math.prod(entity.shape), math.prod(relation.shape)


class ATE(StagedATE):
    """A base model whose vectors are mixed with text wherever a sentence mentions the triple's two entities.

    The base is pretrained first, and the caller's training loop then fine-tunes it along with the text encoders. See
    :class:`~pykeen_ate.nn.ATEInteraction` for the score. For the best accuracy, or for entities added after
    training, use :class:`TextFusion`.

    ---
    citation:
        author: An
        year: 2018
        link: https://aclanthology.org/N18-1068/
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 32, "high": 256, "q": 32},
        "training_alpha": {"type": float, "low": 0.3, "high": 0.8},
    }
    interaction_class: ClassVar[type[ATEInteraction]] = ATEInteraction

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        base: str = "TransE",
        base_kwargs: Mapping[str, Any] | None = None,
        base_epochs: int | None = None,
        pretraining: str = "tuned",
        task: str = "ranking",
        embedding_dim: int | None = None,
        text: str | None = None,
        corpus: str | None = None,
        reader: str = "relational",
        encoder: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        word_vectors: str = SKIPGRAM,
        word_dim: int = 200,
        hidden_dim: int = 96,
        relation_filter: str = "auto",
        relation_filter_kwargs: Mapping[str, Any] | None = None,
        max_mentions: int | None = None,
        mention_tokens: int = 20,
        description_tokens: int = 24,
        negatives: str = "mentioned",
        training_alpha: float | None = None,
        alpha: float | None = None,
        regularizer: Regularizer | None = None,
        resume_directory: str | None = None,
        resources: Path | None = None,
        **kwargs,
    ) -> None:
        """Initialize the model.

        :param base: any ``ERModel``. One that is given by name, such as ``"ComplEx"``, or as a class is pretrained with
            its preset. An instance is taken to be trained, and is copied.
        :param base_kwargs: the base's own options, over those of its preset
        :param base_epochs: the epochs of pretraining, unless it stops early; by default as the preset says
        :param pretraining: which preset that is: our ``"tuned"`` one, or the ``"paper"``'s, which also keeps a single α
        :param task: what the base's preset and α are chosen for: ``"ranking"``, or ``"classification"`` of the
            labelled validation triples
        :param embedding_dim: the base's width; by default as the preset says
        :param text: a folder with ``entities.tsv``, or that table, in place of the dataset's own text
        :param corpus: documents or a mention index, read along with the descriptions
        :param reader: ``"relational"`` also judges whether a mention states the triple's relation, and reads frozen
            word states. ``"paper"`` is section 3.2 as printed, which trains its word vectors or its transformer.
        :param encoder: ``"convolution"`` or ``"BiLSTM"`` over word vectors, by default the first, and the second for
            the paper's reader; the name or folder of a Hugging Face encoder; or ``"none"``, a control that sees where
            the names stand but reads no word
        :param encoder_kwargs: its options. With ``trainable=True``, the reader is the paper's.
        :param word_vectors: ``"skipgram"``, or a word2vec, GloVe or fastText file
        :param word_dim: the width of skip-gram vectors
        :param hidden_dim: the width of a word's trained state, counting both directions of the BiLSTM
        :param relation_filter: which sentences count as mentions of a relation; see :mod:`pykeen_ate.mentions`.
            With ``"auto"``, the relational reader needs none. The paper's trains with the ``"learned"`` one, and then
            reads what that rejects too where validation gains.
        :param max_mentions: how many of a triple's best mentions are read; by default 3, and 1 with the paper's reader
        :param mention_tokens: how much of a mention is read
        :param description_tokens: how much of "name, description" is read
        :param negatives: ``"paper"`` for section 3.4 as printed, or ``"mentioned"`` to learn from mentioned but false
            triples too
        :param training_alpha: the weight of the structure during training: by default 0.5. The paper's reader has 0.7
            on ComplEx and DistMult, whose score multiplies three mixed vectors.
        :param alpha: that weight in evaluation; by default the validation triples choose one for each relation and
            kind of text
        :param regularizer: the base's regularizer
        :param resume_directory: where pretraining keeps its state, so that it can be resumed or shared
        :param resources: the folder that :meth:`save_resources` wrote
        """
        if negatives not in ("mentioned", "paper"):
            raise InputError(f"negatives must be 'mentioned' or 'paper', not {negatives!r}.")
        if pretraining not in ("tuned", "paper"):
            raise InputError(f"pretraining must be 'tuned' or 'paper', not {pretraining!r}.")
        if reader not in ("relational", "paper"):
            raise InputError(f"reader must be 'relational' or 'paper', not {reader!r}.")
        if (encoder_kwargs or {}).get("trainable"):
            reader = "paper"
        max_mentions = max_mentions or (1 if reader == "paper" else 3)
        if alpha is not None and not 0 <= alpha <= 1:
            raise InputError(f"alpha must lie between 0 and 1, but is {alpha}.")
        context = get_context(triples_factory, text=text, corpus=corpus)
        splits, inverse = Splits.make(triples_factory, context), triples_factory.create_inverse_triples
        # A saved run has chosen its preset and its α already.
        labelled = check_task(task, context.labelled_validation) if resources is None else None

        options = {**({"embedding_dim": embedding_dim} if embedding_dim else {}), **(base_kwargs or {})}
        source: PresetBase | TrainedBase
        if isinstance(base, Model):
            source = TrainedBase(base, options, splits, inverse_triples=inverse)
        else:
            source = PresetBase(
                base,
                options,
                splits,
                inverse_triples=inverse,
                seed=kwargs.get("random_seed"),
                epochs=base_epochs,
                paper=pretraining == "paper",
                labelled=labelled,
                regularizer=regularizer,
            )
        if training_alpha is None:
            training_alpha = 0.7 if reader == "paper" and source.name in ("ComplEx", "DistMult") else 0.5

        automatic_filter = "learned" if reader == "paper" else "none"
        if resources is None:
            mentions = TripleMentions.gather(
                context,
                splits.training,
                inverse_triples=inverse,
                word_vectors=word_vectors,
                relation_filter=automatic_filter if relation_filter == "auto" else relation_filter,
                relation_filter_kwargs=relation_filter_kwargs,
                recall=_RECALL_FOR_COMPLEX if source.name == "ComplEx" else RECALL,
            )
        else:
            mentions = TripleMentions.load(Path(resources), inverse_triples=inverse)
        encoding = Encoding(encoder, encoder_kwargs or {}, word_vectors, word_dim, hidden_dim, resources)
        make_side = encoding.paper_side if reader == "paper" else encoding.reader_side
        text_side, encoder_settings = make_side(
            triples_factory,
            context.entities,
            mentions,
            Sizes(*_text_widths(source.model), mention_tokens, description_tokens),
            attention=self.interaction_class.attention,
        )
        interaction = self.interaction_class(
            triples_factory=triples_factory,
            base=source.model.interaction,
            text_side=text_side,
            mentions=mentions,
            alpha=training_alpha,
            max_mentions=max_mentions,
        )
        super().__init__(
            triples_factory=triples_factory,
            interaction=interaction,
            source=source,
            splits=splits,
            negatives=negatives,
            fixed_alpha=alpha,
            per_relation=pretraining != "paper",  # the paper has a single α
            reads_rejected=relation_filter == "auto" and reader == "paper",
            labelled=context.labelled_validation if task == "classification" else None,
            resume_directory=resume_directory,
            **kwargs,
        )
        self.context = context
        filter_name = relation_filter if isinstance(relation_filter, str) else type(mentions.relation_filter).__name__
        #: The options that rebuild the model from its resources, which hold the filter's own options.
        self.settings = {
            "base": source.name,
            "base_kwargs": source.options,
            "pretraining": pretraining,
            "task": task,
            "reader": reader,
            **encoder_settings,
            "relation_filter": filter_name,
            "max_mentions": max_mentions,
            "mention_tokens": mention_tokens,
            "description_tokens": description_tokens,
            "negatives": negatives,
            "training_alpha": training_alpha,
            "alpha": alpha,
        }
        inputs = [context.entities.digest, mentions.mentions.digest, mentions.relation_filter, source.digest]
        self._digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]

    def extra_repr(self) -> str:
        """Show all that decides the outcome, since PyKEEN matches a checkpoint on this text."""
        return f"settings={self.settings}, inputs={self._digest}"

    def save_resources(self, folder: Path) -> None:
        """Write the mentions, their filter and the vocabulary or word vectors into an existing folder."""
        self.mentions.save(folder)
        self.interaction.text_side.save(folder)

    @property
    def alpha(self) -> float:
        """The α that was given, or that would be best if all triples shared one. :meth:`alphas` has those in use."""
        return self.interaction.training_alpha if self.training else round(float(self.single_alpha), 6)

    def alphas(self) -> pd.DataFrame:
        """Give the α of each relation (rows) and kind of sentence (columns). At 1, such sentences are not read.

        With inverse triples a relation has two rows: for its tails, and for its heads.
        """
        self.fit()
        index = pd.Index([record.id for record in self.context.relations], name="relation")
        if self.use_inverse_triples:
            index = pd.MultiIndex.from_product([index, ["tail", "head"]], names=["relation", "side"])
        return pd.DataFrame(self.interaction.alphas.cpu().double().numpy().round(6), index, list(GROUPS))

    @torch.no_grad()
    def explain(self, triples: Tensor) -> list[Reasons]:
        """Give the base's score, what the text changes about it, the sentences read and the weights of the words."""
        scores = self.predict_hrt(triples).squeeze(1).tolist()
        structure = self.base.predict_hrt(triples).squeeze(1).tolist()
        triples = self._prepare_batch(triples, index_relation=1)
        shown = self.interaction.alphas.clone()
        shown[:, : len(Kind)] = 0  # a sentence that passes the filter is shown even where it is not read
        owners, rows, swapped = self.interaction.offers(triples, shown)[:3]
        reasons = [Reasons({"structure": s, "text": score - s}, []) for s, score in zip(structure, scores, strict=True)]
        for position, owner in enumerate(owners):
            reasons[owner].sentences.append(self.mentions.mentions.evidence(rows[position], swapped[position]))
            if not reasons[owner].attention:
                texts = self.interaction.text_side.weigh_words(rows[position], swapped[position])
                for role, (words, weights) in zip(("head", "mention", "tail"), texts, strict=True):
                    reasons[owner].attention.append(Attention(role, words, weights))
        return reasons


class AATE(ATE):
    """:class:`ATE` with mutual attention between the mention and the two descriptions (equations 1 to 7).

    ---
    citation:
        author: An
        year: 2018
        link: https://aclanthology.org/N18-1068/
    """

    interaction_class = AATEInteraction
