"""The presets of the structural models, alone or as the base of a text model."""

import inspect
from typing import Any

import numpy as np
from pykeen.models import RGCN, model_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from pykeen_ate.arrays import has_keys, pair_keys
from pykeen_ate.datasets import LabelledTriples
from pykeen_ate.errors import InputError
from pykeen_ate.models.schedules import Config, annealing, batch_size_for, clip, training
from pykeen_ate.models.staged import Splits
from pykeen_ate.models.trial import TRIAL_EPOCHS, best_penalty, most_accurate

__all__ = [
    "BASES",
    "DENSE",
    "MODELS",
    "RELATION_WEIGHT",
    "USUAL_RATE",
    "adds_own_inverses",
    "base_name",
    "base_preset",
    "check_task",
    "choose",
    "choose_base",
    "paper_base_preset",
    "tune_penalty",
]

#: The structural models that have a Fast version and a tuned preset.
BASES = ("TransE", "TransH", "TransR", "ComplEx")
_TEXT_MODELS = ("TextFusion", "ZeroShotFusion", "AATE", "ATE", "NLTransE", "TextEnhanced", "WordAligned")
MODELS = (*_TEXT_MODELS, *(f"Fast{base}" for base in BASES))

#: From this many triples an entity on, a graph fills wider vectors, and has hubs and pairs with several relations.
DENSE = 5
USUAL_RATE, RELATION_WEIGHT = 0.3, 0.25
#: Above this many entities, a wider table and Adagrad's sums for it would take gigabytes.
_MANY_ENTITIES = 200_000
#: Up to this many training triples, a short trial takes seconds.
_FEW_TRIPLES = 75_000
#: The share by which MRR on the stopper's sample varies by chance. Later weights replace earlier ones unless they are
#: worse by more than that, since on a dense graph the last epochs, at a low rate, gain less than the sample can show.
_VALIDATION_NOISE = 0.02

# Without options of our own, ComplEx would pass those of its default regularizer.
_NO_PENALTY = {"regularizer": "no", "regularizer_kwargs": {"weight": 0.0}}
_OUR_NEGATIVES = ("popularity", "relation_weight", "self_negative")

# TransR starts as TransE and leaves it slowly. Random, fast projections generalise far worse.
_TRANSR = {
    "embedding_dim": 100,
    "relation_dim": 100,
    "scoring_fct_norm": 2,
    "relation_projection_initializer": "identity",
}


def choose(name: str, options: tuple[str, ...], what: str) -> str:
    """Give the option that a name spells, in any letter case."""
    for option in options:
        if option.lower() == name.lower().replace("-", "").replace("_", ""):
            return option
    raise InputError(f"There is no {what} {name!r}. Choose one of {', '.join(options)}.")


def choose_base(base: Any) -> Any:
    """Give a base's name as its class spells it, without ``Fast``. A class that is not registered is given back."""
    if isinstance(base, type) and base not in model_resolver.lookup_dict.values():
        return base
    if (cls := model_resolver.lookup_dict.get(model_resolver.normalize(base_name(base)))) is None:
        raise InputError(f"There is no base {base!r}. Choose a PyKEEN model, such as {', '.join(BASES)} or RotatE.")
    if cls.__name__ in _TEXT_MODELS:
        raise InputError(f"A base reads no text, and {cls.__name__} does. Choose one such as {', '.join(BASES)}.")
    return base_name(cls)


def base_name(base: str | type) -> str:
    """Give the name of a model, or of a Fast model's original."""
    name = base if isinstance(base, str) else base.__name__
    return name.removeprefix("Fast") if name in MODELS else name


def adds_own_inverses(base: Any) -> bool:
    """Say whether a base, given in any way, is an R-GCN. That refuses a dataset with inverse triples."""
    return base is not None and issubclass(model_resolver.lookup(base), RGCN)


def check_task(task: str, labelled: LabelledTriples | None) -> LabelledTriples | None:
    """Give the labelled validation triples if the task is ``"classification"``, and ``None`` for ``"ranking"``."""
    if choose(task, ("ranking", "classification"), "task") == "ranking":
        return None
    if labelled is None:
        raise InputError("To train for classification, label the validation split's rows as true or false.")
    return labelled


def _rates(base: str, rate: float) -> Config:
    return {"lr": rate, "matrix_lr": 0.003} if base == "TransR" else {"lr": rate}


def _restated_share(factory: CoreTriplesFactory, validation: Tensor | None) -> float:
    """Give the share of missing links that join entities which already share an edge, as under inverse relations."""
    if validation is None or not len(validation):
        return 0.0
    held_out, known = (pair_keys(*triples[:, ::2].T.cpu().numpy()) for triples in (validation, factory.mapped_triples))
    return float(has_keys(np.sort(known), held_out).mean())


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


def _section(base: str, model: Config, scale: float, rate: float) -> Config:
    return {
        "model": f"Fast{base}" if base in BASES else base,
        "model_kwargs": model,
        "loss": "SampledSoftmax",
        "loss_kwargs": {"scale": scale},
        "optimizer_kwargs": _rates(base, rate),
    }


def _is_dense(factory: CoreTriplesFactory) -> bool:
    return factory.num_triples / factory.num_entities >= DENSE


def _is_small_and_dense(factory: CoreTriplesFactory) -> bool:
    return _is_dense(factory) and factory.num_triples <= _FEW_TRIPLES


def _ranking_preset(base: str, factory: CoreTriplesFactory, epochs: int | None, validation: Tensor | None) -> Config:
    examples, density = 2 * factory.num_triples, factory.num_triples / factory.num_entities
    is_dense = _is_dense(factory)
    is_wide = is_dense and factory.num_entities <= _MANY_ENTITIES
    model: Config
    loop: Config = {"num_negatives": 512, **({"popularity": 0.6} if is_dense and base in BASES else {})}
    # The more missing links restate a known edge, the more a model gains from remembering its edges closely.
    memory = _restated_share(factory, validation) ** 2
    scale, rate = 1.0, round(USUAL_RATE * (1 + 2 * memory), 2)
    limit = clip((6e6 if base == "ComplEx" else 3.5e6) / examples, 10, 20)
    if base == "ComplEx":
        # The more triples an entity has, the more dimensions they fill and the smaller a penalty they need.
        penalty = min(0.15, 0.13 / density**0.33)
        penalty *= max(0.2, 1 - memory)
        model = {
            "embedding_dim": 200 if is_wide else 100,
            "entity_initializer": "small_normal",
            "relation_initializer": "small_normal",
            "regularizer": "N3",
            "regularizer_kwargs": {"weight": round(penalty, 3)},
        }
        rate = 0.15 if is_dense else USUAL_RATE
        loop["self_negative"] = True
        if is_dense:
            loop |= {"num_negatives": 1024, "relation_weight": RELATION_WEIGHT}
        if _is_small_and_dense(factory):
            # An epoch has few steps, so it takes more of them. Few entities need few negatives.
            limit, loop["num_negatives"] = 30, 256
    elif base == "TransE":
        # Off the unit sphere, general entities settle nearer the centre, which fits hierarchies.
        model = {"embedding_dim": 200, "scoring_fct_norm": 2, "entity_initializer": "small_normal"}
        model["entity_constrainer"] = None
    elif base == "TransH":
        # Likewise, so both of TransH's soft constraints are off.
        model = {"embedding_dim": 200, "entity_initializer": "small_normal", **_without_soft_constraints()}
    elif base == "TransR":
        model, scale, rate = dict(_TRANSR), 16.0, 0.05
        loop["relation_run"] = 64
    else:
        model, rate = _plain_options(base), 0.1
        loop["num_negatives"] = 512 if base in ("DistMult", "RotatE") else 64  # the others broadcast
    epochs, anneals = _at_most(limit, epochs), base in ("ComplEx", "TransE", "TransH")
    return {
        **_section(base, model, scale, rate),
        **training(epochs, batch_size_for(examples, steps=100, largest=1024), **loop),
        **(annealing(epochs) if anneals else {}),
        "stopper": "SampledEarly",
        "stopper_kwargs": {
            "metric": "inverse_harmonic_mean_rank",
            "frequency": max(1, limit // 4),
            "patience": 2,
            "relative_delta": 0.0,
            "tolerance": _VALIDATION_NOISE if anneals and is_dense else 0.0,
        },
    }


def _nearness_preset(base: str, factory: CoreTriplesFactory, epochs: int | None) -> Config:
    """Make a score mean nearness in the graph, which is what classifies one without hubs.

    Entities of length 1 let one threshold fit all heads, and a soft loss on few negatives pulls neighbours together.
    Such vectors cannot say that an entity is popular.
    """
    batch_size, epochs = batch_size_for(2 * factory.num_triples, steps=100, largest=2048), _at_most(12, epochs)
    model: Config = {"embedding_dim": 100, "entity_initializer": "small_normal", "entity_constrainer": "normalize"}
    loop: Config = {"num_negatives": 64}
    scale, schedule = 5.0, {}
    if base == "ComplEx":
        # Free relations would grow until the loss is no longer soft.
        model |= {"relation_initializer": "complex_one", "relation_constrainer": "near_one", **_NO_PENALTY}
        loop, scale, schedule = {"num_negatives": 256}, 1.3, annealing(epochs)
    elif base == "TransR":
        model = dict(_TRANSR)
        loop["relation_run"] = batch_size // 8
    else:
        model |= {"scoring_fct_norm": 2, **(_without_soft_constraints() if base == "TransH" else {})}
    return _section(base, model, scale, USUAL_RATE) | training(epochs, batch_size, **loop) | schedule


def _probability_preset(base: str, factory: CoreTriplesFactory, epochs: int | None) -> Config:
    """Classify by the tail's probability, which one threshold fits whatever the head, and which can favour hubs."""
    examples = 2 * factory.num_triples
    batch_size, epochs = (
        batch_size_for(examples, steps=100, largest=2048),
        _at_most(clip(3e6 / examples, 4, 20), epochs),
    )
    ranking = _ranking_preset(base, factory, epochs, None)
    model, scale, rate = ranking["model_kwargs"], ranking["loss_kwargs"]["scale"], ranking["optimizer_kwargs"]["lr"]
    loop: Config = {"num_negatives": 256, "popularity": 0.9}
    if base == "ComplEx":
        # A penalty would draw a head with few triples to zero, where it knows nothing. Here it stays near the common
        # start, which learns the popular answers.
        model = {"embedding_dim": 50, "entity_initializer": "one_half", "relation_initializer": "small_normal"}
        model, rate = model | _NO_PENALTY, 0.035
    elif base == "TransR":
        loop["relation_run"] = batch_size // 8
    else:
        model["embedding_dim"] = 100
    model["softmax_scale"] = scale
    return _section(base, model, scale, rate) | training(epochs, batch_size, **loop) | annealing(epochs)


def _at_most(limit: int, epochs: int | None) -> int:
    return limit if epochs is None else min(epochs, limit)


def base_preset(
    base: Any,
    factory: CoreTriplesFactory,
    *,
    epochs: int | None = None,
    validation: Tensor | None = None,
    labelled: LabelledTriples | None = None,
) -> Config:
    """Give the ``pipeline`` section that trains a structural model. It is tuned for inverse triples.

    :param base: a model's name or class. Those outside :data:`BASES` get plain settings that were not tuned.
    :param epochs: an upper bound on the epochs
    :param validation: true triples, shape ``(n, 3)``, which show what kind of links are missing
    :param labelled: true and false validation triples. The preset is then the one for classification that does best
        on them after a short training. Without them, nothing is trained here.
    """
    base = choose_base(base)
    if labelled is None or base not in BASES:
        return _ranking_preset(base, factory, epochs, validation)
    # Which preset wins is a matter of the graph, so the cheapest model finds it out for all.
    presets = _nearness_preset, _probability_preset
    best = most_accurate([preset("TransE", factory, TRIAL_EPOCHS) for preset in presets], factory, labelled)
    return presets[best](base, factory, epochs)


def tune_penalty(preset: Config, splits: Splits) -> Config:
    """Let short trainings choose the N3 penalty of ComplEx's preset for ranking, if the graph is small and dense.

    The best penalty of such graphs differs tenfold, which their density does not show. Any other preset is given back
    as it is. This trains, so call it where a model is fitted, and not if the user chose the regularizer.
    """
    has_penalty = preset["model"] == "FastComplEx" and preset["model_kwargs"].get("regularizer") == "N3"
    if not (has_penalty and len(splits.validation) and _is_small_and_dense(splits.factory(splits.training))):
        return preset
    penalty = {"weight": best_penalty(preset, splits)}
    return preset | {"model_kwargs": preset["model_kwargs"] | {"regularizer_kwargs": penalty}}


def paper_base_preset(base: Any, factory: CoreTriplesFactory, *, epochs: int | None = None) -> Config:
    """Give the pretraining of An et al., section 4.1. They state the width, the margin and the epochs, and no more."""
    base = choose(base_name(choose_base(base)), BASES, "base in the paper named")
    # A margin means nothing to a translational model unless its vectors are bounded.
    tuned = base_preset(base, factory) if base == "ComplEx" else _nearness_preset(base, factory, None)
    config = {key: value for key, value in tuned.items() if not key.startswith(("stopper", "lr_scheduler"))}
    config["model_kwargs"] |= {
        size: 200 for size in ("embedding_dim", "relation_dim") if size in config["model_kwargs"]
    }
    config["training_kwargs"] |= {"num_epochs": _at_most(2000, epochs), "batch_size": 500}
    loop = config["training_loop_kwargs"]
    config["training_loop_kwargs"] = {key: loop[key] for key in loop if key not in _OUR_NEGATIVES} | {
        "num_negatives": 64
    }
    return config | {"loss": "MarginRanking", "loss_kwargs": {"margin": 1.0}}
