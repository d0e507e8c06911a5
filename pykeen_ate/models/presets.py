"""Tuned settings, as ordinary PyKEEN experiment configurations whose sizes adapt to the graph."""

from typing import Any

from pykeen.models import CompGCN, Model, NodePiece, model_resolver
from pykeen.triples import CoreTriplesFactory

from pykeen_ate.datasets.context import make_context
from pykeen_ate.errors import InputError
from pykeen_ate.models.base_presets import (
    BASES,
    MODELS,
    adds_own_inverses,
    base_preset,
    check_task,
    choose,
    choose_base,
    paper_base_preset,
    tune_penalty,
)
from pykeen_ate.models.fast import FastModel
from pykeen_ate.models.general_presets import aligned_preset, enhanced_preset, nltranse_preset
from pykeen_ate.models.schedules import Config, annealing, batch_size_for, training, with_epochs
from pykeen_ate.models.scoring import HidesInverseRelations
from pykeen_ate.models.staged import Splits
from pykeen_ate.models.wrapper import check_trainable

__all__ = ["BASES", "MODELS", "WITH_BASE", "base_preset", "get_preset", "paper_base_preset"]

WITH_BASE = ("TextEnhanced", "WordAligned", "ATE", "AATE", "TextFusion")
#: A stock model has no kernel, and builds a tensor of shape ``(batch, negatives, dim)``.
_BROADCAST_NEGATIVES = 64


def _base_for(base: Any, factory: CoreTriplesFactory, task: str) -> Config:
    """Give a base's preset for a task, and for the validation triples that a training factory carries."""
    context = make_context(factory)
    labelled = check_task(task, context.labelled_validation)
    return base_preset(base, factory, validation=context.validation, labelled=labelled)


def _fast_preset(model: str, factory: CoreTriplesFactory, task: str) -> Config:
    preset, validation = _base_for(model, factory, task), make_context(factory).validation
    if not issubclass(model_resolver.lookup(preset["model"]), FastModel):
        preset["training_loop_kwargs"]["num_negatives"] = _BROADCAST_NEGATIVES
    if validation is None:
        return preset
    splits = Splits(factory.mapped_triples, validation, factory.num_entities, factory.real_num_relations, is_own=False)
    return tune_penalty(preset, splits)


def _ate_preset(model: str, base: Any, factory: CoreTriplesFactory, epochs: int | None, task: str) -> Config:
    is_trained = isinstance(base, Model)
    structure = _base_for(type(base) if is_trained else base, factory, task)
    text_epochs, batch_size = epochs or 20, batch_size_for(2 * factory.num_triples, steps=50, largest=128)
    return {
        "model": model,
        "model_kwargs": {
            "base": base if is_trained else choose_base(base),
            "base_epochs": epochs,
            "task": task,
            "word_dim": 100,
            "hidden_dim": 96,
        },
        "loss": "MarginRanking",
        "loss_kwargs": {"margin": 2.0 / structure["loss_kwargs"]["scale"]},
        # Adagrad's first step moves each number by the whole rate, and a larger one undoes some of the pretraining.
        "optimizer_kwargs": {"lr": 1e-4, "dense_lr": 3e-3},
        # An epoch is a sample of the mentioned triples, so that validation can stop the training in good time.
        **training(text_epochs, batch_size, num_negatives=4096, epoch_size=4096),
        **annealing(text_epochs),
        "stopper": "LossEarly",
        "stopper_kwargs": {"patience": 2, "relative_delta": 0.01},
    }


def _choose_model(name: str, factory: CoreTriplesFactory) -> str:
    """Give a registered model's name as its class spells it, and that of its Fast version if it has one."""
    cls = model_resolver.lookup_dict.get(model_resolver.normalize(name))
    if cls is None:
        raise InputError(f"There is no model {name!r}. Choose one of {', '.join(MODELS)}, or any of PyKEEN's.")
    check_trainable(cls, factory)
    return f"Fast{cls.__name__}" if cls.__name__ in BASES else cls.__name__


def _has_inverses(model: str, base: Any, factory: CoreTriplesFactory) -> bool:
    """Say whether a model trains with inverse triples. Ours keep those relations' ids to themselves."""
    if model.endswith("Fusion") or adds_own_inverses(base or model):
        return False
    if isinstance(base, Model):
        return base.use_inverse_triples
    cls = model_resolver.lookup(model)
    return issubclass(cls, HidesInverseRelations | CompGCN | NodePiece) or factory.create_inverse_triples


def _paper_preset(model: str, base: str, epochs: int | None, task: str) -> Config:
    """Give the settings of An et al., section 4.1. Of each range that they searched, this takes the middle."""
    return {
        "model": model,
        "model_kwargs": {
            "base": choose(base, BASES, "base"),
            "pretraining": "paper",
            "reader": "paper",
            "task": task,
            "base_epochs": epochs,
            "word_dim": 200,
            "hidden_dim": 200,
            "relation_filter": "paper",
            "negatives": "paper",
            "mention_tokens": 64,
            "description_tokens": 128,
        },
        "loss": "MarginRanking",
        "loss_kwargs": {"margin": 1.0, "reduction": "sum"},
        **training(epochs or 100, 500, num_negatives=500),
        "optimizer": "SGD",
        "optimizer_kwargs": {"lr": 0.001},
    }


def get_preset(
    model: str,
    factory: CoreTriplesFactory,
    *,
    base: Any = None,
    epochs: int | None = None,
    paper: bool = False,
    task: str = "ranking",
) -> Config:
    """Give a PyKEEN experiment configuration. Add a ``dataset`` to its ``pipeline`` section to run it.

    :param model: one of :data:`MODELS`, or any other registered model, which gets plain settings that were not tuned
    :param factory: the training triples, whose number and density set the sizes
    :param base: the structural model of TextEnhanced, WordAligned, ATE, AATE or TextFusion, such as one of
        :data:`BASES`
    :param epochs: the epochs of each stage, unless it stops early
    :param paper: for ATE and AATE, the paper's full settings in place of ours
    :param task: ``"classification"`` trains ATE, AATE or a Fast model to classify labelled triples, at some cost in
        ``"ranking"``
    """
    model = _choose_model(model, factory)
    if base is not None and model not in WITH_BASE:
        raise InputError(f"{model} has no base. TextEnhanced, WordAligned, ATE, AATE and TextFusion have one.")
    if paper and model not in ("ATE", "AATE"):
        raise InputError(f"Only ATE and AATE have the paper's preset, and the model is {model}.")
    if epochs is not None and epochs < 1:
        raise InputError(f"The epochs must be at least 1, not {epochs}.")
    check_task(task, make_context(factory).labelled_validation)
    is_inductive = make_context(factory).training_graph is not None
    if is_inductive and not model.endswith("Fusion"):
        raise InputError(
            f"{model} has no inductive mode, and this dataset is inductive. Use TextFusion or ZeroShotFusion."
        )
    if paper:
        pipeline = _paper_preset(model, base or "TransE", epochs, task)
    elif model in ("ATE", "AATE"):
        pipeline = _ate_preset(model, base or "TransE", factory, epochs, task)
    elif model.endswith("Fusion"):
        options: Config = {"base": choose_base(base)} if base else {}
        if model == "TextFusion" and not is_inductive:
            options |= {"base_epochs": epochs, "description_epochs": epochs}
        # The model's `fit` does all the training, so the pipeline's loop only has to call it.
        pipeline = {"model": model, "model_kwargs": options, **training(epochs=0, batch_size=256)}
    elif model == "NLTransE":
        pipeline = with_epochs(nltranse_preset(factory), epochs)
    elif model == "TextEnhanced":
        pipeline = with_epochs(enhanced_preset(base or "ComplEx", factory), epochs)
    elif model == "WordAligned":
        pipeline = with_epochs(aligned_preset(base or "TransE", factory), epochs)
    else:
        pipeline = with_epochs(_fast_preset(model, factory, task), epochs)
    pipeline["evaluator"] = "DetailedRank"
    pipeline["dataset_kwargs"] = {"create_inverse_triples": not paper and _has_inverses(model, base, factory)}
    return {
        "metadata": {"title": f"{model} with {'the paper' if paper else 'pykeen_ate'}'s preset"},
        "pipeline": pipeline,
    }
