"""The presets of TextEnhanced, WordAligned and NLTransE, each derived from its base's."""

from typing import Any

from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory

from pykeen_ate.datasets.context import make_context
from pykeen_ate.models.base_presets import DENSE, RELATION_WEIGHT, base_preset
from pykeen_ate.models.schedules import Config, clip, with_epochs
from pykeen_ate.models.wrapper import check_base

__all__ = ["aligned_preset", "enhanced_preset", "nltranse_preset"]

#: The text's map learns little after so many examples, and on a small graph it needs no more than so many epochs.
_EXAMPLES, _FEWEST_EPOCHS, _MOST_EPOCHS = 1.5e6, 8, 12


def _density(factory: CoreTriplesFactory) -> float:
    return factory.num_triples / factory.num_entities


def _base_preset(base: Any, factory: CoreTriplesFactory) -> Config:
    """Give the ``pipeline`` section of a base that is given by name, class or instance."""
    preset = base_preset(check_base(base, factory), factory, validation=make_context(factory).validation)
    return preset | {"model": base, "model_kwargs": {}} if isinstance(base, Model) else preset


def _around(base: Config, model: str, options: Config, dense_lr: float) -> Config:
    """Turn a base's ``pipeline`` section into that of a model around it."""
    return base | {
        "model": model,
        "model_kwargs": {"base": base["model"], "base_kwargs": base["model_kwargs"], **options},
        "optimizer_kwargs": base["optimizer_kwargs"] | {"dense_lr": dense_lr},
    }


def _alignment_weight(factory: CoreTriplesFactory) -> float:
    """Give λ for the softmax loss. The fewer triples an entity has, the more its text has to say."""
    return round(min(24.0, 32 / _density(factory)), 1) or 0.1


def enhanced_preset(base: Any, factory: CoreTriplesFactory) -> Config:
    """Give TextEnhanced's ``pipeline`` section. It was tuned on ComplEx."""
    structure = _base_preset(base, factory)
    epochs = clip(_EXAMPLES / (2 * factory.num_triples), _FEWEST_EPOCHS, _MOST_EPOCHS)
    options: Config = {"text_scale": 6.0}
    if _density(factory) >= DENSE:
        # The edges say more than the text does, so that must neither drown them out nor escape their penalty.
        options = {"text_scale": 2.0, "structure_dropout": 0.05, "regularize_text": True}
    elif structure["model"] == "FastComplEx":
        # Most of a sparse graph's answers come from the text, which needs more room than the structure does.
        structure["model_kwargs"]["embedding_dim"], options["text_dim"] = 256, 512
        options["structure_dropout"] = 0.0  # an entity's few edges must be remembered whole
    return with_epochs(_around(structure, "TextEnhanced", options, dense_lr=1e-3), epochs)


def aligned_preset(base: Any, factory: CoreTriplesFactory) -> Config:
    """Give WordAligned's ``pipeline`` section."""
    structure = _base_preset(base, factory)
    return _around(structure, "WordAligned", {"alignment_weight": _alignment_weight(factory)}, dense_lr=2e-3)


def nltranse_preset(factory: CoreTriplesFactory) -> Config:
    """Give NLTransE's. Entities stay on the unit sphere, as in the paper: a direction is all that text has to give."""
    is_dense = _density(factory) >= DENSE
    structure = base_preset("TransE", factory, epochs=clip(1.75e6 / factory.num_triples, 3, 20))
    structure["training_loop_kwargs"].pop("popularity", None)  # tuned on uniform negatives, at a constant rate
    if is_dense:  # several relations then suit a pair, and only corrupting them tells them apart
        structure["training_loop_kwargs"]["relation_weight"] = RELATION_WEIGHT
    return {
        **{key: value for key, value in structure.items() if not key.startswith("lr_scheduler")},
        "model": "NLTransE",
        "model_kwargs": {
            "embedding_dim": 100 if is_dense else 200,
            "scoring_fct_norm": 2,
            "map_dim": 256,
            "alignment_weight": _alignment_weight(factory),
            "pretraining_epochs": 0,  # the pipeline's loop trains as this preset says
        },
        "loss_kwargs": {"scale": 16.0 if is_dense else 32.0},
        "optimizer_kwargs": {"lr": 0.05, "dense_lr": 2e-3},
    }
