"""nlTransE: TransE aligned with word vectors (Chawla)."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pykeen.losses import loss_resolver
from pykeen.models import Model
from pykeen.regularizers import Regularizer
from pykeen.trackers import ResultTracker
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.errors import InputError
from pykeen_ate.models.aligned import WordAligned
from pykeen_ate.models.fast import FastTransE
from pykeen_ate.models.general_presets import nltranse_preset
from pykeen_ate.models.schedules import with_epochs
from pykeen_ate.models.staged import Splits, own_randomness, train_stage

__all__ = ["NLTransE"]


class NLTransE(WordAligned):
    """:class:`WordAligned` on TransE, which is Chawla's model, with tuned defaults.

    Each option that you leave out comes from the preset for your graph. PyKEEN's default loop and loss train TransE
    poorly, so the model also pretrains itself as the preset says, before the pipeline's loop starts. With
    ``pretraining_epochs=0`` that loop is all its training.
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {**FastTransE.hpo_default, **WordAligned.hpo_default}
    is_pretrained: Tensor

    # `pykeen train` makes its options from these annotations, and accepts only plain ones.
    def __init__(  # type: ignore[no-untyped-def]
        self,
        *,
        triples_factory: CoreTriplesFactory,
        embedding_dim: int | None = None,
        scoring_fct_norm: int | None = None,
        text: str | None = None,
        word_vectors: str | None = None,
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: str | None = None,
        alignment_weight: str = "auto",
        alignment_form: str = "product",
        use_descriptions: bool = True,
        learn_map: bool = True,
        map_dim: int | None = None,
        align_relations: bool = False,
        pretraining_epochs: int | None = None,
        regularizer: Regularizer | None = None,
        resources: Path | None = None,
        **kwargs,
    ) -> None:
        """Initialize the model. The options that are not listed here are those of :class:`WordAligned`.

        :param scoring_fct_norm: TransE's norm
        :param word_vectors: what :class:`WordAligned` calls ``encoder``
        :param alignment_weight: λ: a number, or ``"auto"`` for the preset's, which is higher on a sparser graph
        :param pretraining_epochs: the epochs of pretraining, unless it stops early; by default as the preset says
        :param kwargs: as for :class:`pykeen.models.TransE`
        """
        if pretraining_epochs is not None and pretraining_epochs < 0:
            raise InputError(f"pretraining_epochs must be at least 0, not {pretraining_epochs}.")
        preset = with_epochs(nltranse_preset(triples_factory), pretraining_epochs or None)
        defaults = preset["model_kwargs"]
        base_kwargs = {
            "embedding_dim": defaults["embedding_dim"],
            "scoring_fct_norm": defaults["scoring_fct_norm"],
            **kwargs.pop("base_kwargs", {}),
        }
        super().__init__(
            triples_factory=triples_factory,
            base="FastTransE",
            base_kwargs=base_kwargs,
            embedding_dim=embedding_dim,
            scoring_fct_norm=scoring_fct_norm,
            text=text,
            encoder=word_vectors,
            encoder_kwargs=encoder_kwargs,
            vectors=vectors,
            alignment_weight=defaults["alignment_weight"] if alignment_weight == "auto" else float(alignment_weight),
            alignment_form=alignment_form,
            use_descriptions=use_descriptions,
            learn_map=learn_map,
            map_dim=defaults["map_dim"] if map_dim is None else map_dim,
            align_relations=align_relations,
            regularizer=regularizer,
            resources=resources,
            **kwargs,
        )
        del self.settings["base"]
        self.settings["pretraining_epochs"] = pretraining_epochs
        is_due = pretraining_epochs != 0 and resources is None
        self._pretraining = (preset, triples_factory.mapped_triples) if is_due else None
        self._pretrained_state: dict[str, Tensor] = {}
        # A buffer, so that a checkpoint brings it along with the weights.
        self.register_buffer("is_pretrained", torch.tensor(not is_due))

    def _reset_parameters_(self) -> None:
        super()._reset_parameters_()
        self.load_state_dict(self._pretrained_state, strict=False)
        self.is_pretrained.fill_(self._pretraining is None or bool(self._pretrained_state))

    def _scorer(self) -> Model:
        if self.training:  # PyKEEN's own loops have no hook before their first step
            self.before_training(resume_directory=None, result_tracker=None)
        return self.base

    def before_training(self, *, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Pretrain as the preset says, unless that is done. The result survives PyKEEN's resets."""
        if self._pretraining is None or self.is_pretrained:
            return
        preset, training = self._pretraining
        shared = [self.context, *(words for _, words in self.words())]
        model = copy.deepcopy(self, {id(part): part for part in shared})
        model._pretraining = None
        model.loss = model.base.loss = loss_resolver.make(preset["loss"], preset["loss_kwargs"])
        validation = self.context.validation
        if validation is None or not len(validation):
            preset, validation = {**preset, "stopper": None, "stopper_kwargs": None}, training[:0]
        splits = Splits(training, validation, self.num_entities, self.num_real_relations, is_own=False)
        options: Any = {"resume_directory": resume_directory, "result_tracker": result_tracker, "name": "pretraining"}
        # The caller's random stream stays as it was.
        with own_randomness(self):
            train_stage(model, preset, splits, title="Pretraining", **options)
        self._pretrained_state = {name: weight.detach().cpu() for name, weight in model.named_parameters()}
        self.load_state_dict(self._pretrained_state, strict=False)
        self.is_pretrained.fill_(True)

    def after_training(self, *, resume_directory: str | None, result_tracker: ResultTracker | None) -> None:
        """Do nothing: no stage follows the loop."""

    def with_word_anchors(self) -> Self:
        """Give a view that puts each query's known entity at its text's vector: the paper's "w2v" rows."""
        base = copy.copy(self.base)
        base.score_queries = lambda anchors, *query: base.rank_vectors(self.entities.from_words(anchors), *query)
        view = copy.copy(self)
        view._modules = {**self._modules, "base": base}
        return view
