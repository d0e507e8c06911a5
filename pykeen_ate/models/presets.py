"""Tuned settings, as ordinary PyKEEN experiment configurations whose sizes adapt to the graph."""

import inspect
import math
from typing import Any

import numpy as np
from pykeen.models import model_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.arrays import pair_keys
from pykeen_ate.datasets.context import make_context
from pykeen_ate.errors import InputError
from pykeen_ate.text.resolve import default_encoder
from pykeen_ate.text.table import TextTable

__all__ = ["BASES", "MODELS", "base_preset", "get_preset", "nltranse_preset", "paper_base_preset", "towers_preset"]

#: The structural models that have a Fast version and a tuned preset.
BASES = ("TransE", "TransH", "TransR", "ComplEx")
_TEXT_MODELS = ("TextFusion", "ZeroShotFusion", "AATE", "ATE", "NLTransE")
MODELS = (*_TEXT_MODELS, *(f"Fast{base}" for base in BASES))

Config = dict[str, Any]

#: Above this many entities, a wider table and Adagrad's sums for it would take gigabytes.
_MANY_ENTITIES = 200_000

# TransR starts as TransE and leaves it slowly. Random, fast projections generalise far worse.
_TRANSR = {
    "embedding_dim": 100,
    "relation_dim": 100,
    "scoring_fct_norm": 2,
    "relation_projection_initializer": "identity",
}


def _choose(name: str, options: tuple[str, ...], what: str) -> str:
    for option in options:
        if option.lower() == name.lower().replace("-", "").replace("_", ""):
            return option
    raise InputError(f"There is no {what} {name!r}. Choose one of {', '.join(options)}.")


def _choose_base(name: str) -> str:
    """Give the name of any of PyKEEN's models, or of a Fast model's original, as its class spells it."""
    if (cls := model_resolver.lookup_dict.get(model_resolver.normalize(name))) is None:
        raise InputError(f"There is no base {name!r}. Choose a PyKEEN model, such as {', '.join(BASES)} or RotatE.")
    if cls.__name__ in _TEXT_MODELS:
        raise InputError(f"A base reads no text, and {cls.__name__} does. Choose one such as {', '.join(BASES)}.")
    return cls.__name__.removeprefix("Fast") if cls.__name__ in MODELS else cls.__name__


def _clip(value: float, low: int, high: int) -> int:
    return max(low, min(high, round(value)))


def _batch_size(examples: int, *, steps: int, largest: int) -> int:
    """Give the power of two that cuts an epoch into about so many steps."""
    return _clip(2 ** round(math.log2(max(1, examples / steps))), 64, largest)


def _training(epochs: int, batch_size: int, **loop_kwargs: Any) -> Config:
    return {
        "optimizer": "AdagradAdam",
        "training_loop": "SharedNegatives",
        "training_loop_kwargs": {"automatic_memory_optimization": False, **loop_kwargs},
        "training_kwargs": {"num_epochs": epochs, "batch_size": batch_size, "use_tqdm_batch": epochs < 5},
    }


def _rates(base: str, rate: float) -> Config:
    return {"lr": rate, "matrix_lr": 0.003} if base == "TransR" else {"lr": rate}


def _annealing(epochs: int) -> Config:
    return {"lr_scheduler": "CosineAnnealingLR", "lr_scheduler_kwargs": {"T_max": max(1, epochs)}}


def _restated_share(factory: CoreTriplesFactory, validation: Tensor | None) -> float:
    """Give the share of missing links that join entities which already share an edge, as under inverse relations."""
    if validation is None or not len(validation):
        return 0.0
    held_out, known = (pair_keys(*triples[:, ::2].T.cpu().numpy()) for triples in (validation, factory.mapped_triples))
    return float(np.isin(held_out, known).mean())


def _is_sparse(factory: CoreTriplesFactory) -> bool:
    """Say whether most triples join two entities that both have few edges."""
    ends = factory.mapped_triples[:, ::2]
    return bool(ends.flatten().bincount()[ends].amax(dim=1).median() < 50)


def _bounded_preset(base: str, examples: int, epochs: int | None) -> Config:
    """Make a translational model's distances mean nearness in the graph, which is what classifies a sparse one.

    Entities of length 1 let one threshold fit all heads, and a soft loss on few negatives pulls neighbours together.
    Such vectors cannot say that an entity is popular, so they fail on a graph with hubs.
    """
    batch_size = _batch_size(examples, steps=100, largest=2048)
    model: Config = {"embedding_dim": 100, "scoring_fct_norm": 2}
    loop: Config = {"num_negatives": 64}
    if base == "TransR":
        model |= _TRANSR
        loop["relation_run"] = batch_size // 8
    else:
        model |= {"entity_initializer": "small_normal", "entity_constrainer": "normalize"}
        model |= _without_soft_constraints() if base == "TransH" else {}
    return {
        "model": f"Fast{base}",
        "model_kwargs": model,
        "loss": "SampledSoftmax",
        "loss_kwargs": {"scale": 5.0},
        "optimizer_kwargs": _rates(base, 0.3),
        **_training(12 if epochs is None else min(epochs, 12), batch_size, **loop),
    }


def _without_soft_constraints() -> Config:
    """Turn off TransH's two penalties. PyKEEN reads options only beside a name."""
    return {
        "regularizer": "NormLimit",
        "regularizer_kwargs": {"weight": 0.0, "apply_only_once": True},
        "relation_regularizer": "Orthogonality",
        "relation_regularizer_kwargs": {"weight": 0.0, "apply_only_once": True},
    }


def _plain_options(base: str) -> Config:
    """Give a stock model a moderate width, and entities that are free to grow, as the softmax loss needs."""
    options: Config = {"embedding_dim": 100, "entity_constrainer": None}
    if base in ("DistMult", "RotatE"):
        options["entity_initializer"] = "small_normal"
    parameters = inspect.signature(model_resolver.lookup(base)).parameters
    return {name: value for name, value in options.items() if name in parameters}


def base_preset(
    base: str,
    factory: CoreTriplesFactory,
    *,
    epochs: int | None = None,
    validation: Tensor | None = None,
    classification: bool = False,
) -> Config:
    """Give the ``pipeline`` section that trains a structural model. It is tuned for inverse triples.

    :param base: any of PyKEEN's models. Those outside :data:`BASES` get plain settings that were not tuned.
    :param epochs: an upper bound on the epochs
    :param validation: true triples, shape ``(n, 3)``, which show what kind of links are missing
    :param classification: tune for telling true triples from false ones, and not for ranking
    """
    base = _choose_base(base)
    examples = 2 * factory.num_triples
    if classification and base in ("TransE", "TransH", "TransR") and _is_sparse(factory):
        return _bounded_preset(base, examples, epochs)
    density = factory.num_triples / factory.num_entities
    model: Config
    loop: Config = {"num_negatives": 512}
    if base == "ComplEx":
        # The more triples an entity has, the more dimensions they fill and the less they need holding back.
        penalty = min(0.15, 0.13 / density**0.33)
        # The more missing links restate a known edge, the more a model gains from remembering its edges closely.
        penalty *= max(0.2, 1 - _restated_share(factory, validation) ** 2)
        loop["self_negative"] = True
        if density >= 5:
            loop |= {"num_negatives": 1024, "popularity": 0.6, "relation_weight": 0.25}
        model = {
            "embedding_dim": 100 if density < 5 or factory.num_entities > _MANY_ENTITIES else 200,
            "entity_initializer": "small_normal",
            "relation_initializer": "small_normal",
            "regularizer": "N3",
            "regularizer_kwargs": {"weight": round(penalty, 3)},
        }
        scale, rate = 1.0, 0.3 if density < 5 else 0.15
    elif base == "TransE":
        # Off the unit sphere, general entities settle nearer the centre, which fits hierarchies.
        model = {"embedding_dim": 200, "scoring_fct_norm": 2, "entity_initializer": "small_normal"}
        model["entity_constrainer"] = None
        scale, rate = 1.0, 0.3
    elif base == "TransH":
        # Likewise, so both of TransH's soft constraints are off.
        model = {"embedding_dim": 200, "entity_initializer": "small_normal", **_without_soft_constraints()}
        scale, rate = 1.0, 0.3
    elif base == "TransR":
        model = dict(_TRANSR)
        loop["relation_run"] = 64
        scale, rate = 16.0, 0.05
    else:
        model, scale, rate = _plain_options(base), 1.0, 0.1
        loop["num_negatives"] = 512 if base in ("DistMult", "RotatE") else 64  # the others broadcast
    limit = _clip((6e6 if base == "ComplEx" else 3.5e6) / examples, 10, 20)
    epochs = limit if epochs is None else min(epochs, limit)
    return {
        "model": f"Fast{base}" if base in BASES else base,
        "model_kwargs": model,
        "loss": "SampledSoftmax",
        "loss_kwargs": {"scale": scale},
        "optimizer_kwargs": _rates(base, rate),
        **_training(epochs, _batch_size(examples, steps=100, largest=1024), **loop),
        **(_annealing(epochs) if base == "ComplEx" else {}),
        "stopper": "SampledEarly",
        "stopper_kwargs": {
            "metric": "inverse_harmonic_mean_rank",
            "frequency": max(1, limit // 4),
            "patience": 2,
            "relative_delta": 0.0,
        },
    }


def paper_base_preset(base: str, factory: CoreTriplesFactory, *, epochs: int | None = None) -> Config:
    """Give the pretraining of An et al., section 4.1. They state the width, the margin and the epochs, and no more."""
    base = _choose(_choose_base(base), BASES, "base in the paper named")
    # A margin means nothing to a translational model unless its vectors are bounded.
    tuned = base_preset(base, factory) if base == "ComplEx" else _bounded_preset(base, 2 * factory.num_triples, None)
    config = {key: value for key, value in tuned.items() if not key.startswith("stopper")}
    config["model_kwargs"] |= {
        size: 200 for size in ("embedding_dim", "relation_dim") if size in config["model_kwargs"]
    }
    config["training_kwargs"]["num_epochs"] = 2000 if epochs is None else min(epochs, 2000)
    config["training_loop_kwargs"]["num_negatives"] = 64
    return config | {"loss": "MarginRanking", "loss_kwargs": {"margin": 1.0}}


def towers_preset(factory: CoreTriplesFactory, *, epochs: int | None = None) -> Config:
    """Give the training settings of TextFusion's description model."""
    batch_size = _batch_size(factory.num_triples, steps=50, largest=512)
    # The fewer triples an entity has, the more its text has to say, and the more epochs it takes to be read as often.
    for_text = 24 * factory.num_entities / factory.num_triples
    limit = _clip(max(min(8, 1200 * batch_size / factory.num_triples), for_text), 2, 12)
    epochs = limit if epochs is None else min(epochs, limit)
    return {
        "loss": "SampledSoftmax",
        "loss_kwargs": {},
        "optimizer_kwargs": {"dense_lr": 2e-3, "weight_decay": 0.05},
        **_training(epochs, batch_size, num_negatives=256, epoch_size=400_000),
        **_annealing(epochs),
    }


def _base_for(base: str, factory: CoreTriplesFactory, epochs: int | None) -> Config:
    """Give a base's preset for the validation triples that a training factory carries, and for their task."""
    context = make_context(factory)
    is_labelled = context.labelled_validation is not None
    return base_preset(base, factory, epochs=epochs, validation=context.validation, classification=is_labelled)


def _ate_preset(model: str, base: str, factory: CoreTriplesFactory, epochs: int | None) -> Config:
    structure = _base_for(base, factory, epochs)
    text_epochs, batch_size = min(epochs or 3, 3), _batch_size(2 * factory.num_triples, steps=50, largest=256)
    return {
        "model": model,
        "model_kwargs": {
            "base": structure["model"].removeprefix("Fast"),
            "base_epochs": epochs,
            "word_dim": 100,
            "hidden_dim": 96,
        },
        "loss": "MarginRanking",
        "loss_kwargs": {"margin": 2.0 / structure["loss_kwargs"]["scale"]},
        # Adagrad's first step moves each number by the whole rate, and a larger one undoes some of the pretraining.
        "optimizer_kwargs": {"lr": 1e-3, "dense_lr": 3e-3},
        # The text encoders have no parameters for single entities, and learn what they can from a sample.
        **_training(text_epochs, batch_size, num_negatives=8192, epoch_size=20_480),
        **_annealing(text_epochs),
    }


def nltranse_preset(factory: CoreTriplesFactory, entities: TextTable, epochs: int | None = None) -> Config:
    """Keep entities on the unit sphere, as the paper does: a direction is all that text has to give."""
    density = factory.num_triples / factory.num_entities
    limit = _clip(1.75e6 / factory.num_triples, 3, 20)
    return {
        **base_preset("TransE", factory, epochs=min(epochs or limit, limit)),
        "model": "NLTransE",
        "model_kwargs": {
            "embedding_dim": 200 if density < 5 else 100,
            "scoring_fct_norm": 2,
            "word_vectors": default_encoder([record.passage for record in entities]),
            "map_dim": 256,
            # The fewer triples an entity has, the more its text has to say.
            "alignment_weight": round(min(24.0, 32 / density), 1) or 0.1,
        },
        "loss_kwargs": {"scale": 32.0 if density < 5 else 16.0},
        "optimizer_kwargs": {"lr": 0.05, "dense_lr": 2e-3},
    }


def _paper_preset(model: str, base: str, epochs: int | None) -> Config:
    """Give the settings of An et al., section 4.1. Of each range that they searched, this takes the middle."""
    return {
        "model": model,
        "model_kwargs": {
            "base": _choose(base, BASES, "base"),
            "pretraining": "paper",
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
        **_training(epochs or 100, 500, num_negatives=500),
        "optimizer": "SGD",
        "optimizer_kwargs": {"lr": 0.001},
    }


def get_preset(
    model: str, factory: CoreTriplesFactory, *, base: str | None = None, epochs: int | None = None, paper: bool = False
) -> Config:
    """Give a PyKEEN experiment configuration. Add a ``dataset`` to its ``pipeline`` section to run it.

    :param model: one of :data:`MODELS`
    :param factory: the training triples, whose number and density set the sizes
    :param base: for ATE, AATE and TextFusion, the name of a structural model, such as one of :data:`BASES`
    :param epochs: an upper bound on the epochs of each stage
    :param paper: for ATE and AATE, the paper's full settings in place of ours
    """
    model = _choose(model, MODELS, "model")
    if base is not None and model not in ("ATE", "AATE", "TextFusion"):
        raise InputError(f"Only ATE, AATE and TextFusion have a base, and the model is {model}.")
    if paper and model not in ("ATE", "AATE"):
        raise InputError(f"Only ATE and AATE have the paper's preset, and the model is {model}.")
    if epochs is not None and epochs < 1:
        raise InputError(f"The epochs must be at least 1, not {epochs}.")
    is_inductive = make_context(factory).training_graph is not None
    if is_inductive and not model.endswith("Fusion"):
        raise InputError(
            f"{model} has no inductive mode, and this dataset is inductive. Use TextFusion or ZeroShotFusion."
        )
    if paper:
        pipeline = _paper_preset(model, base or "TransE", epochs)
    elif model in ("ATE", "AATE"):
        pipeline = _ate_preset(model, base or "TransE", factory, epochs)
    elif model == "TextFusion" and not is_inductive:
        # The pipeline's loop trains the description model, so the model need not.
        options = {"base_epochs": epochs, "description_epochs": 0} | ({"base": _choose_base(base)} if base else {})
        pipeline = {"model": model, "model_kwargs": options, **towers_preset(factory, epochs=epochs)}
    elif model.endswith("Fusion"):
        # The pipeline's loop has nothing to train.
        pipeline = {
            "model": model,
            "model_kwargs": {"base": base} if base else {},
            **_training(epochs=0, batch_size=256),
        }
    elif model == "NLTransE":
        pipeline = nltranse_preset(factory, make_context(factory).entities, epochs)
    else:
        pipeline = _base_for(model, factory, epochs)
    pipeline["evaluator"] = "DetailedRank"
    pipeline["dataset_kwargs"] = {"create_inverse_triples": not model.endswith("Fusion") and not paper}
    return {
        "metadata": {"title": f"{model} with {'the paper' if paper else 'pykeen_ate'}'s preset"},
        "pipeline": pipeline,
    }
