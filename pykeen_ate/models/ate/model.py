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
from pykeen_ate.models.ate.stages import StagedATE
from pykeen_ate.models.base_presets import check_task
from pykeen_ate.models.protocols import Attention, Reasons
from pykeen_ate.models.staged import Splits
from pykeen_ate.nn import AATEInteraction, ATEInteraction
from pykeen_ate.nn.encoders import TransformerTokenEncoder
from pykeen_ate.nn.interactions import mixed_relation_index
from pykeen_ate.text.resolve import SKIPGRAM
from pykeen_ate.text.vocabulary import PADDING, Vocabulary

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
        encoder: str = "BiLSTM",
        encoder_kwargs: Mapping[str, Any] | None = None,
        word_vectors: str = SKIPGRAM,
        word_dim: int = 200,
        hidden_dim: int = 96,
        relation_filter: str = "auto",
        relation_filter_kwargs: Mapping[str, Any] | None = None,
        max_mentions: int = 1,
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
        :param encoder: ``"BiLSTM"``, or the name or folder of a Hugging Face encoder
        :param word_vectors: for the BiLSTM: ``"skipgram"``, or a word2vec, GloVe or fastText file
        :param word_dim: for the BiLSTM: the width of skip-gram vectors
        :param hidden_dim: for the BiLSTM: the width of a state, counting both directions
        :param relation_filter: which sentences count as mentions of a relation; see :mod:`pykeen_ate.mentions`.
            ``"auto"`` trains with the ``"learned"`` one, and then reads what it rejects too where validation gains.
        :param max_mentions: how many of a triple's best mentions are read and averaged
        :param mention_tokens: how much of a mention is read
        :param description_tokens: how much of "name, description" is read
        :param negatives: ``"paper"`` for section 3.4 as printed, or ``"mentioned"`` to learn from mentioned but false
            triples too
        :param training_alpha: the weight of the structure during training: by default 0.5, and 0.7 for ComplEx and
            DistMult, whose score multiplies three mixed vectors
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
            training_alpha = 0.7 if source.name in ("ComplEx", "DistMult") else 0.5

        if resources is None:
            mentions = TripleMentions.gather(
                context,
                splits.training,
                inverse_triples=inverse,
                word_vectors=word_vectors,
                relation_filter="learned" if relation_filter == "auto" else relation_filter,
                relation_filter_kwargs=relation_filter_kwargs,
                recall=_RECALL_FOR_COMPLEX if source.name == "ComplEx" else RECALL,
            )
        else:
            mentions = TripleMentions.load(Path(resources), inverse_triples=inverse)
        if str(encoder).lower() == "bilstm":
            sizes = {"word_dim": word_dim, "hidden_dim": hidden_dim}
            encoder_kwargs = {"word_vectors": word_vectors, **sizes, **(encoder_kwargs or {})}
        entity_dim, relation_dim = _text_widths(source.model)
        interaction = self.interaction_class(
            triples_factory=triples_factory,
            text=context.entities,
            base=source.model.interaction,
            descriptions_kwargs={
                "shape": entity_dim,
                "encoder": encoder,
                "encoder_kwargs": encoder_kwargs,
                "max_tokens": description_tokens,
                "vocabulary": None if resources is None else Vocabulary.load(Path(resources)),
            },
            mentions=mentions,
            relation_dim=relation_dim,
            alpha=training_alpha,
            max_mentions=max_mentions,
            max_tokens=mention_tokens,
        )
        super().__init__(
            triples_factory=triples_factory,
            interaction=interaction,
            source=source,
            splits=splits,
            negatives=negatives,
            fixed_alpha=alpha,
            per_relation=pretraining != "paper",  # the paper has a single α
            reads_rejected=relation_filter == "auto",
            labelled=context.labelled_validation if task == "classification" else None,
            resume_directory=resume_directory,
            **kwargs,
        )
        self.context, token_encoder = context, interaction.descriptions.encoder
        filter_name = relation_filter if isinstance(relation_filter, str) else type(mentions.relation_filter).__name__
        #: The options that rebuild the model from its resources, which hold the filter's own options.
        self.settings = {
            "base": source.name,
            "base_kwargs": source.options,
            "pretraining": pretraining,
            "task": task,
            "encoder": "Transformer" if isinstance(token_encoder, TransformerTokenEncoder) else "BiLSTM",
            "encoder_kwargs": token_encoder.settings,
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
        """Write the mentions, their filter and the vocabulary into an existing folder."""
        self.mentions.save(folder)
        self.interaction.descriptions.vocabulary.save(folder)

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
        descriptions = self.interaction.descriptions
        for position, owner in enumerate(owners):
            reasons[owner].sentences.append(self.mentions.mentions.evidence(rows[position], swapped[position]))
            if reasons[owner].attention:
                continue
            head, _, tail = triples[owner].split(1)
            mention = self.interaction.mention_tokens(rows[position, None], swapped[position, None])
            texts = descriptions.tokens[head], mention, descriptions.tokens[tail]
            weighed = self.interaction.pool(head, mention, tail)[1]
            for role, tokens, weights in zip(("head", "mention", "tail"), texts, weighed, strict=True):
                words = [descriptions.vocabulary.forms[token] for token in tokens[tokens != PADDING].tolist()]
                reasons[owner].attention.append(Attention(role, words, weights[tokens != PADDING].tolist()))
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
