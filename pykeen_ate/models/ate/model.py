"""ATE and AATE as PyKEEN models: their options, stages and explanations."""

import copy
import hashlib
from collections.abc import Mapping
from functools import cached_property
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
from pykeen_ate.mentions.triple_mentions import GROUPS, TripleMentions
from pykeen_ate.models.adapter import as_fast
from pykeen_ate.models.ate.alpha import choose_alphas
from pykeen_ate.models.ate.base import base_weights, copy_base, describe_base
from pykeen_ate.models.ate.mixing import TextMixing
from pykeen_ate.models.ate.objective import ATEObjective
from pykeen_ate.models.base_presets import USUAL_RATE, base_preset, check_task, paper_base_preset
from pykeen_ate.models.protocols import Attention, Reasons
from pykeen_ate.models.schedules import with_epochs
from pykeen_ate.models.staged import Splits, build_stage, train_stage
from pykeen_ate.nn import AATEInteraction, ATEInteraction, IdRepresentation
from pykeen_ate.nn.encoders import TransformerTokenEncoder
from pykeen_ate.nn.interactions import AS_ALPHA
from pykeen_ate.nn.kernels import BroadcastInteraction
from pykeen_ate.text.resolve import SKIPGRAM
from pykeen_ate.text.vocabulary import PADDING, Vocabulary
from pykeen_ate.training.batches import SharedBatch

__all__ = ["AATE", "ATE"]


class ATE(TextMixing):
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

        :param base: the name of a model with one vector for each entity, such as ``"TransE"``, ``"ComplEx"``,
            ``"DistMult"`` or ``"RotatE"``, to be pretrained with its preset; or such a model, trained, which is copied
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
        :param negatives: under the ``SharedNegatives`` loop: ``"paper"`` for section 3.4 as printed, or
            ``"mentioned"`` to learn from mentioned but false triples too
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
        seed = kwargs.get("random_seed")

        given = base if isinstance(base, Model) else None
        base_kwargs = {**({"embedding_dim": embedding_dim} if embedding_dim else {}), **(base_kwargs or {})}
        if given is not None:
            base, known_options = describe_base(given, triples_factory)
            base_kwargs |= known_options
        graph = splits.factory(splits.training)
        if pretraining == "paper":
            config = paper_base_preset(base, graph, epochs=base_epochs)
        else:
            labelled = check_task(task, context.labelled_validation) if given is None and resources is None else None
            config = base_preset(base, graph, epochs=base_epochs, validation=splits.validation, labelled=labelled)
        config = with_epochs(config, base_epochs)
        base = config["model"].removeprefix("Fast")
        if training_alpha is None:
            training_alpha = 0.7 if base in ("ComplEx", "DistMult") else 0.5
        is_auto = relation_filter == "auto"
        relation_filter = "learned" if is_auto else relation_filter
        if base == "ComplEx" and relation_filter == "learned":
            # Its first ranks are precise, and each false mention that passes can displace one.
            relation_filter_kwargs = relation_filter_kwargs or {"recall": 0.78}
        config["model_kwargs"].update(base_kwargs)
        # An initializer has no text that is the same in every process, and a run does not need it.
        initializers = {
            key: value for key, value in base_kwargs.items() if key.endswith("initializer") and callable(value)
        }
        if initializers:  # a higher rate would wash out the user's own vectors
            config["optimizer_kwargs"]["lr"] = min(config["optimizer_kwargs"]["lr"], USUAL_RATE)
        base_kwargs = {key: value for key, value in config["model_kwargs"].items() if key not in initializers}
        if regularizer is not None:
            config["model_kwargs"].update(regularizer=regularizer, regularizer_kwargs=None)
        structure = as_fast(build_stage(config, splits.factory(splits.training, inverse_triples=inverse), seed))
        if isinstance(structure.interaction, BroadcastInteraction):
            structure.interaction.is_settled = True  # a step may have a single mentioned triple
        starts = base_weights(structure) if initializers else {}

        if resources is None:
            mentions = TripleMentions.gather(
                context,
                splits.training,
                inverse_triples=inverse,
                word_vectors=word_vectors,
                relation_filter=relation_filter,
                relation_filter_kwargs=relation_filter_kwargs,
            )
        else:
            mentions = TripleMentions.load(Path(resources), inverse_triples=inverse)
        if str(encoder).lower() == "bilstm":
            sizes = {"word_dim": word_dim, "hidden_dim": hidden_dim}
            encoder_kwargs = {"word_vectors": word_vectors, **sizes, **(encoder_kwargs or {})}
        relations = structure.relation_representations
        interaction = self.interaction_class(
            triples_factory=triples_factory,
            text=context.entities,
            base=structure.interaction,
            descriptions_kwargs={
                "shape": structure.entity_representations[0].shape,
                "encoder": encoder,
                "encoder_kwargs": encoder_kwargs,
                "max_tokens": description_tokens,
                "vocabulary": None if resources is None else Vocabulary.load(Path(resources)),
            },
            mentions=mentions,
            relation_dim=relations[structure.interaction.relation_vector_index].shape[0],
            alpha=training_alpha,
            max_mentions=max_mentions,
            max_tokens=mention_tokens,
        )
        super().__init__(
            triples_factory=triples_factory,
            interaction=interaction,
            entity_representations=[*structure.entity_representations, IdRepresentation],
            relation_representations=[*relations, IdRepresentation],
            skip_checks=True,
            **kwargs,
        )
        self._set_up_stages(splits, resume_directory)
        self._base, self._base_config = [structure], config
        structure.weight_regularizers = self.weight_regularizers  # pretraining used them; fine-tuning is too slight
        if given is not None:
            copy_base(given, structure, splits.training)
            self._pretrained_state = starts = base_weights(structure)
        self.context, self.fixed_alpha, self.training_alpha, self.negatives = context, alpha, training_alpha, negatives
        self._readable_groups = len(GROUPS) if is_auto else len(Kind)

        token_encoder = interaction.descriptions.encoder
        self.settings = {
            "base": base,
            "base_kwargs": base_kwargs,
            "pretraining": pretraining,
            "task": task,
            "encoder": "Transformer" if isinstance(token_encoder, TransformerTokenEncoder) else "BiLSTM",
            "encoder_kwargs": token_encoder.settings,
            "max_mentions": max_mentions,
            "mention_tokens": mention_tokens,
            "description_tokens": description_tokens,
            "negatives": negatives,
            "training_alpha": training_alpha,
            "alpha": alpha,
        }
        inputs = [context.entities.digest, mentions.mentions.digest, relation_filter, relation_filter_kwargs]
        digest = hashlib.sha256(repr([*inputs, config["training_kwargs"]]).encode())
        for weight in starts.values():
            digest.update(weight.numpy().tobytes())
        self._digest = digest.hexdigest()[:16]

    def extra_repr(self) -> str:
        """Show all that decides the outcome, since PyKEEN matches a checkpoint on this text."""
        return f"settings={self.settings}, inputs={self._digest}"

    def save_resources(self, folder: Path) -> None:
        """Write the mentions, their filter and the vocabulary into an existing folder."""
        self.mentions.save(folder)
        self.interaction.descriptions.vocabulary.save(folder)

    def _pretrain(self) -> dict[str, Tensor]:
        factory = self.splits.factory(self.splits.training, inverse_triples=self.use_inverse_triples)
        base = as_fast(build_stage(copy.deepcopy(self._base_config), factory, self._random_seed)).to(self.device)
        if self._base_config["training_kwargs"]["num_epochs"]:
            train_stage(
                base, self._base_config, self.splits, title="Training the base", resume_directory=self.resume_directory
            )
        return base_weights(base)

    def _calibrate(self) -> None:
        if self.fixed_alpha is not None:
            self._use_alpha(self.fixed_alpha)
            return
        labelled = check_task(self.settings["task"], self.context.labelled_validation)
        alpha, table = choose_alphas(self, labelled, groups=self._readable_groups)
        self._use_alpha(alpha)
        if self.settings["pretraining"] != "paper":  # the paper has a single α
            self.interaction.alphas.copy_(table)

    def _use_alpha(self, alpha: float) -> None:
        self.interaction.alpha.fill_(alpha)
        self.interaction.alphas.fill_(AS_ALPHA)

    def alphas(self) -> pd.DataFrame:
        """Give the α of each relation (rows) and kind of sentence (columns). At 1, such sentences are not read.

        With inverse triples a relation has two rows: for its tails, and for its heads.
        """
        self.fit()
        index = pd.Index([record.id for record in self.context.relations], name="relation")
        if self.use_inverse_triples:
            index = pd.MultiIndex.from_product([index, ["tail", "head"]], names=["relation", "side"])
        return pd.DataFrame(self.interaction.alpha_table().cpu().double().numpy().round(6), index, list(GROUPS))

    def post_parameter_update(self) -> None:
        super().post_parameter_update()
        self._use_alpha(getattr(self, "training_alpha", 1.0))

    @cached_property
    def _objective(self) -> ATEObjective:
        return ATEObjective(self, self.negatives)

    def batch_loss(self, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
        """Compute equation 11, or the loss that the pipeline names, on the paper's negatives and ours."""
        self._before_scoring()
        return self._objective(batch.positives[~self._is_held_out(batch.positives)], batch.negatives, label_smoothing)

    def _shown_alphas(self) -> Tensor:
        """Mark what an explanation shows: the sentences that are read, and all that pass the filter."""
        table = self.interaction.alpha_table()
        table[:, : len(Kind)] = 0
        return table

    @torch.no_grad()
    def explain(self, triples: Tensor) -> list[Reasons]:
        """Give the base's score, what the text changes about it, the sentences read and the weights of the words."""
        scores = self.predict_hrt(triples).squeeze(1).tolist()
        structure = self.base.predict_hrt(triples).squeeze(1).tolist()
        triples = self._prepare_batch(triples, index_relation=1)
        owners, rows, swapped = self.interaction.offers(triples, self._shown_alphas())[:3]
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
