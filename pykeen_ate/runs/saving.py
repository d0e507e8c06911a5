"""From a pipeline's result to a run on disk, and back.

===============================  ==============================================================================
file                             content
===============================  ==============================================================================
run.json                         the format's version, the versions that wrote it, and each file's SHA-256
model.json, weights.safetensors  the model's registered name, settings and weights
resources/                       the text's vectors, sentences and indexes, and the encoder's name and revision
entities, relations (.parquet)   ids and text; a row's position is its PyKEEN id
training, validation, testing    the true triples, as Parquet tables of PyKEEN ids
labelled_*.parquet               the true and false rows of a labelled split
rejected.parquet                 the data's other false triples
schema.json, given_splits.json   what the data declares, and which splits came with it
held_out.safetensors             the validation triples that the model held out itself
calibration.json                 thresholds and probabilities for ``classify``
results.json, ranks.parquet      PyKEEN's results, and each test triple's ranks if ``DetailedRank`` gave them
===============================  ==============================================================================

A Hugging Face encoder's weights are saved only if they were tuned. ATE and AATE need the encoder again to load, and the
other models only to read new text.

A run can name only registered classes and no file, and symbolic links in it are refused, as is a newer format. When a
run is replaced, other files at its top level are kept. If the process is killed meanwhile, the next command on that
path puts the old run back, and the next save removes the hidden ``.unfinished`` folder beside it.
"""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pykeen.datasets import Dataset
from pykeen.models import Model
from pykeen.pipeline import PipelineResult
from pykeen.typing import LABEL_HEAD, LABEL_TAIL
from safetensors import SafetensorError
from torch import Tensor

from pykeen_ate.datasets.context import make_context
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import Calibration, DetailedRankResults, classification_scores
from pykeen_ate.graph.splits import sample_rows
from pykeen_ate.runs.calibration import fit_calibration
from pykeen_ate.runs.folder import FORMAT_VERSION, MANIFEST, check_run, new_run, read_json, write_json
from pykeen_ate.runs.graph import RunGraph, to_triples
from pykeen_ate.runs.old_fusion import refit_if_outdated
from pykeen_ate.runs.old_schemas import migrate_schema
from pykeen_ate.runs.weights import SETTINGS, WEIGHTS, load_model, save_model
from pykeen_ate.text_fusion import FusionModel

__all__ = ["Run", "choose_device", "read_run", "save", "write_run"]

logger = logging.getLogger(__name__)

CALIBRATION, RANKS = "calibration.json", "ranks.parquet"
_MAX_CHECKED_WHOLE = 100_000
#: What reading files or building a model from unfit settings can raise.
_UNFIT = (AttributeError, LookupError, OSError, RuntimeError, SafetensorError, TypeError, ValueError)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """All that a run's folder holds."""

    model: Model
    graph: RunGraph
    calibration: Calibration
    #: The content of PyKEEN's ``results.json``.
    results: Mapping[str, Any]
    #: Each test triple's ranks, if the pipeline computed them.
    ranks: pd.DataFrame | None = None


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Give the named device if it exists and can be used; by default a CUDA GPU if there is one, or else the CPU."""
    if str(name).partition(":")[0] == "mps":
        raise InputError(f"The device {str(name)!r} has no float64, which this package computes with. Use 'cpu'.")
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise InputError(f"There is no device {str(name)!r} here. Use 'cpu', or 'cuda' with a GPU.") from error
    return device


def save(
    result: PipelineResult, path: str | os.PathLike[str], *, dataset: Dataset | None = None, overwrite: bool = False
) -> Path:
    """Write a run: a folder that :func:`load` reads without pickle and without the original data.

    The run is read back before it takes its place, and must score as the model does. Of a fusion model with over
    100,000 entities, only the base must.

    A run is written whole or not at all. Its checksums detect damage, but not forgery.

    :param result: of :func:`pykeen_ate.train` or :func:`pykeen.pipeline.pipeline`, for any registered model
    :param dataset: the dataset of a plain ``pipeline`` call, whose result keeps no test triples
    :param overwrite: replace an existing run. Anything else at ``path`` is never replaced.
    :returns: the run's absolute path
    """
    model = result.model
    if model.num_entities != result.training.num_entities:
        raise InputError("Entities were added to this model. Save it before that, and add them to the loaded run.")
    with new_run(path, overwrite=overwrite) as folder:
        graph = RunGraph.from_result(result, dataset if dataset is not None else getattr(result, "dataset", None))
        if "testing" not in graph.splits:
            logger.warning("The run has no test triples, so it may suggest them. Pass dataset= to save them too.")
        if _probe(model, graph).isnan().any():  # this also makes a staged model calibrate itself
            raise InputError("The model's scores are NaN, so its training diverged. Lower the learning rate.")
        run = Run(model, graph, fit_calibration(model, graph), {}, _test_ranks(result, graph))
        options = result.configuration.get("model_kwargs") or {}
        _write(run, folder, options=options, saw_validation=make_context(result.training).validation is not None)
        result.save_to_directory(folder, save_metadata=False, save_replicates=False, save_training=False)
        _check_rebuilt(folder, model, graph)
    return Path(path).expanduser().resolve()


def write_run(run: Run, path: str | os.PathLike[str]) -> None:
    """Write a run whose model keeps its own settings, and was built with the graph's validation triples."""
    with new_run(path) as folder:
        _write(run, folder, options={}, saw_validation="validation" in run.graph.splits)
        write_json(folder / PipelineResult.RESULT_FILE_NAME, run.results)


def _write(run: Run, folder: Path, **description: Any) -> None:
    save_model(run.model, folder, **description)
    run.graph.save(folder)
    write_json(folder / CALIBRATION, vars(run.calibration) | {"thresholds": run.calibration.thresholds.tolist()})
    if run.ranks is not None:
        run.ranks.to_parquet(folder / RANKS)


@torch.inference_mode(False)  # tensors that are made in that mode can never be changed or trained outside it
def read_run(path: str | os.PathLike[str], *, device: str | torch.device | None = None) -> Run:
    """Read a run that :func:`save` or ``pykeen-ate train`` wrote.

    :param device: by default a GPU if there is one
    :raises InputError: if the run is damaged, or has a newer format
    """
    device = choose_device(device)
    folder, files = check_run(path)
    try:
        run = _read(folder, files, read_json(folder / MANIFEST)["format_version"])
    except InputError:
        raise
    except _UNFIT as error:
        raise InputError(f"The run {folder} is damaged, or is from another version: {_one_line(error)}") from error
    run.model.to(device)
    return run


def _read(folder: Path, files: set[str], version: int) -> Run:
    if missing := {SETTINGS, WEIGHTS, CALIBRATION, PipelineResult.RESULT_FILE_NAME} - files:
        raise FileNotFoundError(f"{min(missing)} is missing")
    graph = migrate_schema(RunGraph.load(folder, files), version)
    calibration = read_json(folder / CALIBRATION)
    model = load_model(folder, graph, version)
    stored = Calibration(**calibration | {"thresholds": torch.tensor(calibration["thresholds"])})
    return Run(
        model,
        graph,
        fit_calibration(model, graph) if refit_if_outdated(model) else stored,
        results=read_json(folder / PipelineResult.RESULT_FILE_NAME),
        ranks=pd.read_parquet(folder / RANKS) if RANKS in files else None,
    )


@torch.no_grad()
def _probe(model: Model, graph: RunGraph) -> Tensor:
    """Score a few queries in every way that a predictor does."""
    triples = sample_rows(graph.splits.get("validation", graph.splits["training"]), 32)
    scores = [model.predict(triples[:4], target).flatten().cpu() for target in (LABEL_HEAD, LABEL_TAIL)]
    return torch.cat([*scores, classification_scores(model, triples)])


def _check_rebuilt(folder: Path, model: Model, graph: RunGraph) -> None:
    def probe(own: Model, own_graph: RunGraph) -> Tensor:
        if isinstance(own, FusionModel) and own.num_entities > _MAX_CHECKED_WHOLE:
            # Scoring with both would take the memory twice. Only the base is rebuilt from the user's settings.
            return _probe(own.base, own_graph) if hasattr(own, "base") else torch.empty(0)  # type: ignore[arg-type]
        return _probe(own, own_graph)

    expected = probe(model, graph)
    if isinstance(model, FusionModel):
        model.free_memory()
    try:
        rebuilt = _read(folder, {path.name for path in folder.iterdir()}, FORMAT_VERSION)
        if not torch.allclose(probe(rebuilt.model.to(model.device), rebuilt.graph), expected, rtol=1e-4, atol=1e-5):
            raise ValueError("it scores differently")
    except _UNFIT as error:
        raise InputError(
            f"This {type(model).__name__} cannot be saved as a run, since it cannot be rebuilt from its name and "
            f"settings ({_one_line(error)}). Give the pipeline the model by name, with JSON values in model_kwargs, "
            "or use PyKEEN's save_to_directory."
        ) from error


def _test_ranks(result: PipelineResult, graph: RunGraph) -> pd.DataFrame | None:
    """Give the pipeline's ranks if they are those that a report would compute."""
    if not isinstance(result.metric_results, DetailedRankResults) or "testing" not in graph.splits:
        return None
    options, ranks = result.configuration.get("evaluation_kwargs", {}), result.metric_results.ranks
    is_standard = (
        options.keys().isdisjoint({"targets", "restrict_entities_to", "restrict_relations_to"})
        and set(options.get("additional_filter_triples", ())) == graph.splits.keys() - {"testing"}
        and torch.equal(to_triples(ranks), graph.splits["testing"].repeat(2, 1))
    )
    return ranks if is_standard else None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
