"""The front door: train with a tuned preset, save, and load."""

import inspect
import os
from typing import Any

import torch
from pykeen.datasets import Dataset
from pykeen.datasets.inductive.base import InductiveDataset
from pykeen.evaluation import Evaluator, RankBasedEvaluator, evaluator_resolver
from pykeen.models import Model, model_resolver
from pykeen.pipeline import PipelineResult, pipeline
from pykeen.utils import resolve_device

from pykeen_ate.continuation import Continuation
from pykeen_ate.datasets import TextDataset, load_dataset
from pykeen_ate.datasets.size import GraphSize
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import TripleClassificationEvaluator
from pykeen_ate.models import get_preset
from pykeen_ate.models.footprint import check_fits
from pykeen_ate.models.presets import WITH_BASE
from pykeen_ate.models.schedules import override
from pykeen_ate.predictor import Predictor
from pykeen_ate.runs.saving import choose_device, read_run, save
from pykeen_ate.text.entity_vectors import EntityVectorSource

__all__ = ["load", "model_options", "save", "train"]

_STAGED = ("ATE", "AATE", "TextFusion")
#: The models that encode their text while they are built, before the pipeline moves them to their device.
_ENCODING = ("TextFusion", "ZeroShotFusion", "TextEnhanced", "WordAligned", "NLTransE")


def model_options(model: str) -> set[str]:
    """Name the keywords that a registered model's constructor lists."""
    return set(inspect.signature(model_resolver.lookup(model)).parameters)


def train(
    dataset: Dataset | InductiveDataset | str | os.PathLike[str],
    model: str | None = None,
    *,
    base: str | type[Model] | Model | None = None,
    vectors: EntityVectorSource | None = None,
    from_run: str | os.PathLike[str] | Continuation | None = None,
    epochs: int | None = None,
    seed: int = 0,
    paper: bool = False,
    task: str | None = None,
    resume_directory: str | os.PathLike[str] | None = None,
    **options: Any,
) -> PipelineResult:
    """Run :func:`pykeen.pipeline.pipeline` with a model's tuned preset.

    With ``from_run``, the embeddings learn at a fifth of the usual rate; see ``examples/growing_graph.py``.

    :param dataset: a dataset, which may be inductive; a registered dataset's name; or the path of a graph
    :param model: the name of any registered model, ours or PyKEEN's; by default ``TextFusion``
    :param base: the structural model of TextFusion and TextEnhanced (by default ``ComplEx``), or of WordAligned, ATE
        and AATE (``TransE``), by name. All but TextFusion also take a class or an instance.
    :param vectors: your own entity vectors, matched by id: a file as ``embed`` writes it, its table, or a mapping.
        They stand beside the sentence vectors or, with ``model_kwargs=dict(encoder="none")``, in their place.
    :param from_run: a saved run, whose model goes on training on this dataset. The graph may have grown, and each
        fact that the run has stays in its split.
    :param epochs: the epochs of each stage, unless it stops early
    :param seed: decides the training, and any split that a path's files do not give
    :param paper: for ATE and AATE, use the paper's full settings
    :param task: what ATE, AATE and the Fast models are trained for: ``"ranking"``, or ``"classification"`` of labelled
        triples. By default it is the one that ``evaluator=`` measures.
    :param resume_directory: where each stage keeps its state. The same call then goes on where it was interrupted,
        and calls that have a stage in common share it.
    :param options: any of the pipeline's keywords. One such as ``model_kwargs`` adds to the preset's, unless you also
        name another component for it.
    :returns: the pipeline's result, with the dataset as its ``dataset``
    """
    if options.get("device") is not None:
        choose_device(resolve_device(options["device"]))  # refuses one that cannot be used
    if isinstance(dataset, Dataset | InductiveDataset):
        text = TextDataset.from_dataset(dataset)
    else:
        check_fits(model or "TextFusion", GraphSize.of_files(dataset))
        text = load_dataset(dataset, seed=seed)
    start = from_run
    if not (start is None or isinstance(start, Continuation)):  # the command line makes its own, and gives its dataset
        start = Continuation(start, text)
        text = start.dataset
    if start is not None:
        start.check_names(model, base)
        model, base = start.model, start.base
    model = model or "TextFusion"
    named = (options.get("model_kwargs") or {}).get("base")
    if isinstance(named, str) and model_resolver.normalize(model) in map(model_resolver.normalize, WITH_BASE):
        base = named  # or it would get the preset of the default base
    check_fits(model, GraphSize.of(text.entities, text.training.num_triples))
    evaluator = evaluator_resolver.lookup(options.get("evaluator"))
    classifies = issubclass(evaluator, TripleClassificationEvaluator)
    task = task or ("classification" if classifies and "validation" in text.labelled else "ranking")
    config = get_preset(model, text.training, base=base, epochs=epochs, paper=paper, task=task)
    settings = override(config["pipeline"] if start is None else start.adapt(config["pipeline"]), options)
    if vectors is not None:
        if "vectors" not in model_options(settings["model"]):
            raise InputError(f"{model} takes no vectors of your own. {', '.join(_ENCODING)} do.")
        settings["model_kwargs"]["vectors"] = vectors
    text = text.replace(**settings.pop("dataset_kwargs"))
    if classifies and not isinstance(settings["evaluator"], Evaluator):
        settings["evaluator_kwargs"] = {"dataset": text, **settings.get("evaluator_kwargs", {})}
    can_stop = "stopper_kwargs" in options or issubclass(evaluator, RankBasedEvaluator)  # the presets stop on MRR
    has_own_validation = settings.get("stopper") == "LossEarly"  # it needs neither the split nor the evaluator
    if (text.validation is None or not can_stop) and not has_own_validation and "stopper" not in options:
        settings.update(stopper=None, stopper_kwargs=None)
    if resume_directory is not None:
        settings.setdefault("training_loop_kwargs", {})["resume_directory"] = str(resume_directory)
        if settings["model"] in _STAGED:
            settings["model_kwargs"]["resume_directory"] = str(resume_directory)
    if settings.get("device") is not None and settings["model"] in _ENCODING:
        given = settings["model_kwargs"].get("encoder_kwargs") or {}
        settings["model_kwargs"]["encoder_kwargs"] = {"device": str(resolve_device(settings["device"])), **given}
    if start is not None:
        settings = start.start(settings, text.training, seed)
    result = pipeline(dataset=text, **{"metadata": config["metadata"], "random_seed": seed, **settings})
    result.dataset = text  # type: ignore[attr-defined]
    return result


def load(path: str | os.PathLike[str], *, device: str | torch.device | None = None) -> Predictor:
    """Read a run that :func:`save` or ``pykeen-ate train`` wrote.

    :param device: by default a GPU if there is one
    :raises InputError: if the run is damaged, or has a newer format
    """
    return Predictor(read_run(path, device=device))
