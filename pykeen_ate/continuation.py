"""Going on with a run's training, on a graph that may have grown."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pykeen.models import Model
from pykeen.regularizers import regularizer_resolver
from pykeen.triples import TriplesFactory
from pykeen.utils import resolve_device

from pykeen_ate.curation.updating.releases import read_release
from pykeen_ate.datasets import InductiveTextDataset, TextDataset
from pykeen_ate.datasets.context import make_context
from pykeen_ate.errors import InputError
from pykeen_ate.models import ATE
from pykeen_ate.models.adapter import describe_model
from pykeen_ate.models.base_presets import base_name, base_preset
from pykeen_ate.models.schedules import Config, override, with_epochs
from pykeen_ate.models.staged import Splits, build_stage, train_stage
from pykeen_ate.models.warm_start import Successors, carry_over
from pykeen_ate.models.wrapper import WrapperModel
from pykeen_ate.runs.folder import check_run, read_json
from pykeen_ate.runs.saving import read_run
from pykeen_ate.runs.weights import SETTINGS
from pykeen_ate.text.entity_vectors import read_entity_vectors
from pykeen_ate.text.resolve import encoder_options
from pykeen_ate.text_fusion import FusionModel

__all__ = ["Continuation"]

#: Adagrad's first step moves every number by the whole rate, so the presets' rates would undo the old training.
_RATE_SHARE = 0.2


class Continuation:
    """A run, and the new data that its training goes on with.

    TextFusion, ATE and AATE go on with their base, and then train their other parts anew. Any other model goes on
    whole.
    """

    def __init__(self, path: str | os.PathLike[str], dataset: TextDataset) -> None:
        self._run = read_run(path, device="cpu")
        old: Any = self._run.model
        self._has_stages = isinstance(old, ATE | FusionModel)
        #: The name of the run's model, and that of its base if it has a choice of them.
        self.model, self.base = type(old).__name__, getattr(old, "settings", {}).get("base")
        if (self._has_stages and self.base is None) or isinstance(dataset, InductiveTextDataset):
            raise InputError("A zero-shot or inductive run has no embeddings to go on with. Use update, or train anew.")
        self._settings = getattr(old, "settings", None) or read_json(check_run(path)[0] / SETTINGS)["settings"]

        release = read_release(self._run, dataset)
        graph = release.graph
        if "testing" not in graph.splits:
            raise InputError("The run has learned from all the new test triples. Give test triples that it has not.")
        self._entities = Successors(graph.entities, release.entity_sources)
        self._relations = Successors(graph.relations, release.relation_sources)
        labels = dict(graph.entities.positions), dict(graph.relations.positions)
        others = {name: TriplesFactory(triples, *labels) for name, triples in graph.splits.items()}
        #: The new data, in which each of the run's facts is in the split that it had, and has the text that it had.
        self.dataset = TextDataset(
            graph.factory(inverse_triples=old.use_inverse_triples),
            others["testing"],
            others.get("validation"),
            corpus=make_context(dataset.training).corpus_source,
            labelled=graph.labelled,
            rejected=graph.rejected,
            given_splits=graph.given_splits,
            notes=dataset.notes,
            metadata=dataset.metadata,
        )

    def check_names(self, model: str | None, base: Any) -> None:
        """Refuse a model or a base that the user names and that is not the run's."""
        for given, own in ((model, self.model), (base, self.base)):
            if given is not None and _plain_name(given) != _plain_name(own or ""):
                described = self.model + (f" on {self.base}" if self.base else "")
                raise InputError(f"The run's model is {described}, so it cannot go on as {given}. Leave that name out.")

    def adapt(self, preset: Config) -> Config:
        """Lay the run's own settings over a preset's ``pipeline`` section."""
        old: Any = self._run.model
        preset = preset | {"dataset_kwargs": {"create_inverse_triples": old.use_inverse_triples}}
        if isinstance(old, FusionModel):
            assert old.text.encoded is not None
            return override(preset, {"model_kwargs": encoder_options(old.text.encoded.vectorizer)})
        if isinstance(old, ATE):
            return preset
        if isinstance(old, WrapperModel):
            preset["model_kwargs"] = {}  # its settings are whole
        return _gently(override(preset, {"model_kwargs": self._settings}))

    def start(self, settings: Config, factory: TriplesFactory, seed: int) -> Config:
        """Give the pipeline's keywords with the run's weights in them: as the model, or as its trained base."""
        if self._has_stages:
            return settings | {"model_kwargs": self._with_trained_base(settings, factory, seed)}
        options = dict(settings["model_kwargs"])
        if settings.get("regularizer") is not None:  # the pipeline gives that only to a model that it builds
            regularizer = regularizer_resolver.make(settings["regularizer"], settings.get("regularizer_kwargs"))
            options = override(options, {"regularizer": regularizer})
        with tempfile.TemporaryDirectory() as folder:
            if isinstance(self._run.model, WrapperModel):
                self._write_text(self._run.model, Path(folder), options)
                options["resources"] = folder
            model = build_stage({"loss_kwargs": None} | settings | {"model_kwargs": options}, factory, seed)
        carry_over(self._run.model, model, self._entities, self._relations)
        return settings | {"model": model}

    def _write_text(self, old: WrapperModel, folder: Path, options: Config) -> None:
        """Encode the new text in the space of the old, which the model's maps have learned to read."""
        if given := options.keys() & {"encoder", "word_vectors", "text"}:
            raise InputError(f"The run has learned to read its own text and encoder, so {min(given)} cannot change.")
        for kind, words in old.words():
            new = self._entities if kind == "entities" else self._relations
            sources = new.sources
            if kind == "entities" and options.get("vectors") is not None:
                words, sources = words.with_vectors(options["vectors"]), np.full_like(sources, -1)
            words.revised(getattr(self._run.graph, kind), new.table, sources).save(folder / kind)

    def _with_trained_base(self, settings: Config, factory: TriplesFactory, seed: int) -> Config:
        """Go on training the run's base, and give the model's options with it."""
        old: Any = self._run.model
        options, splits = dict(settings["model_kwargs"]), Splits.make(factory, make_context(factory))
        base_kwargs = {**self._settings["base_kwargs"], **describe_model(old.base)[1]}
        config = override(base_preset(self.base, factory, validation=splits.validation), {"model_kwargs": base_kwargs})
        config = with_epochs(_gently(config), options.get("base_epochs"))
        base = build_stage(config, splits.factory(splits.training, inverse_triples=old.base.use_inverse_triples), seed)
        carry_over(old.base, base, self._entities, self._relations)
        base = base.to(resolve_device(settings.get("device")))
        train_stage(base, config, splits, title="Training the base", resume_directory=options.get("resume_directory"))
        if isinstance(old, FusionModel) and (own := old.text.encoded.own) is not None:  # type: ignore[union-attr]
            given = options.get("vectors")
            options["vectors"] = own if given is None else own.updated(read_entity_vectors(given))
        return options | {"base": base, "base_kwargs": config["model_kwargs"]}


def _gently(config: Config) -> Config:
    """Make a ``pipeline`` section start from the model's present weights, at a lower rate."""
    rate = _RATE_SHARE * config["optimizer_kwargs"]["lr"]
    return override(config, {"optimizer_kwargs": {"lr": rate}, "training_kwargs": {"continue_training": True}})


def _plain_name(model: str | type[Model] | Model) -> str:
    name = base_name(type(model) if isinstance(model, Model) else model)
    return name.lower().replace("-", "").replace("_", "").removeprefix("fast")
