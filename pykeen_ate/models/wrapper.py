"""What TextEnhanced and WordAligned have in common: any ERModel as their base, with its representations wrapped."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from pykeen.losses import Loss
from pykeen.models import ERModel, InductiveERModel, LiteralModel, Model, model_resolver
from pykeen.triples import CoreTriplesFactory, TriplesNumericLiteralsFactory
from torch import Tensor

from pykeen_ate.datasets import get_context
from pykeen_ate.datasets.readers import TextSource
from pykeen_ate.errors import InputError
from pykeen_ate.models.adapter import as_fast, describe_model, has_kernel
from pykeen_ate.models.fast import FastModel
from pykeen_ate.models.scoring import HidesInverseRelations
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.nn.wrapping import TextWrapper
from pykeen_ate.text.resolve import VectorSource
from pykeen_ate.text.table import TextTable
from pykeen_ate.training.batches import HasBatchLoss

__all__ = ["WrapperModel", "check_base", "check_trainable"]


def check_trainable(cls: type[Model], triples_factory: CoreTriplesFactory) -> None:
    """Refuse a model that needs more than the factory's plain triples."""
    if issubclass(cls, InductiveERModel):
        raise InputError(f"{cls.__name__} needs a second graph to infer on. Call PyKEEN's pipeline for it.")
    if issubclass(cls, LiteralModel) and not isinstance(triples_factory, TriplesNumericLiteralsFactory):
        raise InputError(f"{cls.__name__} needs numeric literals, and this dataset has none. Choose another model.")


def check_base(base: Any, triples_factory: CoreTriplesFactory) -> type[ERModel]:
    """Give the class of a base that is given by name, class or instance, or say why it cannot be one."""
    cls = type(base) if isinstance(base, Model) else base
    if isinstance(base, str):
        cls = model_resolver.lookup_dict.get(model_resolver.normalize(base))
    advice = "Choose one such as TransE, ComplEx or MuRE."
    if not (isinstance(cls, type) and issubclass(cls, Model)):
        raise InputError(f"There is no base {base!r}. {advice}")
    if hasattr(cls, "save_resources"):
        raise InputError(f"A base reads no text, and {cls.__name__} does. {advice}")
    if not issubclass(cls, ERModel):
        raise InputError(f"{cls.__name__} is no ERModel, so it has no representations to add text to. {advice}")
    check_trainable(cls, triples_factory)
    return cls


class WrapperModel(HidesInverseRelations, ERModel):
    """Holds a ``base`` model, and puts a :class:`~pykeen_ate.nn.wrapping.TextWrapper` around its representations.

    The base does all scoring, so a model with its own scoring methods or kernels keeps them. A subclass's constructor
    calls :meth:`_read_text`, and then :meth:`_wrap` for the entities and perhaps for the relations.
    """

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        text: TextSource | None,
        base: str | type[ERModel] | ERModel,
        base_kwargs: Mapping[str, Any] | None,
        loss: Loss | str | None = None,
        loss_kwargs: Mapping[str, Any] | None = None,
        predict_with_sigmoid: bool = False,
        random_seed: int | None = None,
        **options: Any,
    ) -> None:
        """Build the base.

        :param base: a name or a class, or an instance, which is copied and whose weights are where training starts
        :param base_kwargs: the base's options. For an instance, those that it was built with, so that it can be saved.
        :param options: further options of the base. One that is ``None`` is left out.
        """
        cls = check_base(base, triples_factory)
        shared: Any = {"triples_factory": triples_factory, "loss": loss, "loss_kwargs": loss_kwargs}
        Model.__init__(self, **shared, predict_with_sigmoid=predict_with_sigmoid, random_seed=random_seed)
        options = {name: value for name, value in options.items() if value is not None}
        name, base_kwargs = cls.__name__, {**(base_kwargs or {}), **options}
        self._start: dict[str, Tensor] | None = None
        if isinstance(base, Model):
            self._check_instance(base, options)
            name, known = describe_model(base)
            base_kwargs = known | base_kwargs
            model = copy.deepcopy(base)
            model.loss = base.loss if loss is None else self.loss
        else:
            model = cls(**shared, random_seed=random_seed, **base_kwargs)
        with torch.random.fork_rng([]):  # an adapter resets the model, which must not shift the random stream
            #: The model that scores. Its representations are the wrappers.
            self.base: Any = as_fast(model) if has_kernel(model) else model
        if isinstance(base, Model):
            self.base.load_state_dict(base.state_dict(), strict=False)
            self._start = {key: weight.detach().cpu().clone() for key, weight in self.base.state_dict().items()}
        if isinstance(self.base, HasBatchLoss):  # the fast path of the SharedNegatives loop
            self.batch_loss = self.base.batch_loss
        self.loss, self.context = self.base.loss, get_context(triples_factory, text=text)
        self.settings: dict[str, Any] = {"base": name, "base_kwargs": base_kwargs}
        self._digests: list[str] = []

    def _check_instance(self, base: Model, options: Mapping[str, Any]) -> None:
        if options:
            raise InputError(f"The base is already built, so {', '.join(options)} cannot apply. Give it by name.")
        theirs, ours = ((x.num_entities, x.num_relations, x.use_inverse_triples) for x in (base, self))
        if theirs != ours:
            raise InputError(
                f"The base has (entities, relations, inverse triples) = {theirs}, but the dataset has {ours}. "
                "Build both on the same dataset."
            )

    def _read_text(
        self,
        fit: Callable[..., FrozenText],
        *,
        with_relations: bool,
        resources: Path | None,
        views: Sequence[str],
        encoder: VectorSource | None,
        **options: Any,
    ) -> dict[str, FrozenText]:
        """Give the text vectors of the ``"entities"`` and perhaps the ``"relations"``: saved ones, or new ones.

        :param fit: takes a table and an encoder, and the keywords of :meth:`FrozenText.fit`
        :param options: those keywords, for the entities
        """
        kinds = ["entities", "relations"] if with_relations and self.relation_representations else ["entities"]
        if resources is not None:
            return {kind: FrozenText.load(Path(resources, kind), views=views) for kind in kinds}
        # Word vectors are trained or chosen for the entities' text, and must know the relations' words too.
        sentences = [record.passage for record in self.context.relations] if "relations" in kinds else []
        words = {"entities": fit(self.context.entities, encoder, sentences=sentences, **options)}
        if "relations" in kinds:
            words["relations"] = fit(self.context.relations, words["entities"].vectorizer)
        return words

    def _wrap(self, kind: str, wrapper: Callable[..., TextWrapper]) -> None:
        """Wrap each representation of the ``"entities"`` or of the ``"relations"``."""
        representations = self._representations(kind)
        for position, representation in enumerate(representations):
            wrapped = wrapper(base=representation, for_entities=kind == "entities")
            representations[position] = wrapped.to(representation.device)
        self._digests.append(wrapped.words.digest())
        self.post_parameter_update()  # a wrapper has looked at its base, and a graph network keeps what it computed

    def _representations(self, kind: str) -> Any:
        return self.entity_representations if kind == "entities" else self.relation_representations

    def _wrappers(self, kind: str) -> list[TextWrapper]:
        return [wrapper for wrapper in self._representations(kind) if isinstance(wrapper, TextWrapper)]

    def words(self) -> Iterator[tuple[str, FrozenText]]:
        """Yield ``"entities"`` and, if they are wrapped too, ``"relations"``, each with its text vectors."""
        for kind in ("entities", "relations"):
            if wrappers := self._wrappers(kind):
                yield kind, wrappers[0].words

    @property
    def entity_representations(self) -> Any:  # type: ignore[override]
        """The base's, wrapped."""
        return self.base.entity_representations

    @property
    def relation_representations(self) -> Any:  # type: ignore[override]
        """The base's, perhaps wrapped."""
        return self.base.relation_representations

    @property
    def interaction(self) -> Any:  # type: ignore[override]
        """The base's."""
        return self.base.interaction

    @property
    def weight_regularizers(self) -> Any:  # type: ignore[override]
        """The base's."""
        return self.base.weight_regularizers

    @property
    def device(self) -> torch.device:
        """The device of the weights. PyKEEN asks for it at every step, and would walk through all modules."""
        return next(self.base.parameters()).device

    @property
    def softmax_scale(self) -> float | None:
        """The base's, if it is a Fast model that classifies a triple by the probability of its tail."""
        return getattr(self.base, "softmax_scale", None)

    def log_partitions(self, triples: Tensor) -> Tensor:
        """See :meth:`~pykeen_ate.models.fast.FastModel.log_partitions`."""
        return self.base.log_partitions(triples)

    def extra_repr(self) -> str:
        """Show the settings and the text, since PyKEEN matches a checkpoint on this string."""
        # An object, such as an initializer, has no string that is the same in every process.
        settings = json.dumps(self.settings, default=lambda option: type(option).__name__)
        return f"settings={settings}, text={self._digests}"

    def _reset_parameters_(self) -> None:
        # Without its wrappers, the base draws the same random numbers as it would alone.
        lists = self.entity_representations, self.relation_representations
        wrapped = [(owner, n, x) for owner in lists for n, x in enumerate(owner) if isinstance(x, TextWrapper)]
        for owner, position, wrapper in wrapped:
            owner[position] = wrapper.base
        self.base._reset_parameters_()
        if self._start is not None:
            self.base.load_state_dict(self._start, strict=False)
        for owner, position, wrapper in wrapped:
            owner[position] = wrapper
            wrapper.reset_parameters()

    def post_parameter_update(self) -> None:
        self.base.post_parameter_update()

    def collect_regularization_term(self) -> Tensor:
        return self.base.collect_regularization_term()

    def _scorer(self) -> Model:
        """Give the base, ready to score."""
        return self.base

    def score_hrt(self, hrt_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._scorer().score_hrt(hrt_batch, **kwargs)

    def score_t(self, hr_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._scorer().score_t(hr_batch, **kwargs)

    def score_h(self, rt_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._scorer().score_h(rt_batch, **kwargs)

    def score_r(self, ht_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._scorer().score_r(ht_batch, **kwargs)

    def save_resources(self, folder: Path) -> None:
        """Write the text vectors, and what encodes further text, into an existing folder."""
        for kind, words in self.words():
            words.save(folder / kind)

    def add_entities(self, entities: TextTable, triples: Tensor | None = None) -> None:
        """Append entities, in place. Each is placed by its text alone, and no old score changes."""
        if triples is not None and len(triples):
            name = type(self).__name__
            raise InputError(f"{name} places an entity by its text alone. TextFusion and ZeroShotFusion take triples.")
        self.num_entities = self.base.num_entities = self._extend("entities", entities)

    @torch.no_grad()
    def _extend(self, kind: str, table: TextTable) -> int:
        """Append entities or relations to all their representations, and give the new number of ids."""
        wrappers = self._wrappers(kind)
        words = wrappers[0].words.extended(table)
        for wrapper in wrappers:
            wrapper.read(words)
        if isinstance(self.base, FastModel):
            self.base._projections.clear()
        return wrappers[0].max_id
