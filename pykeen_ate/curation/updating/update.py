"""From a run and the next release of its graph to a new run, and a table of what changed."""

import collections
import dataclasses
import os
from typing import Any

import numpy as np
import pandas as pd
import torch

from pykeen_ate.curation.updating.documents import add_documents
from pykeen_ate.curation.updating.releases import Renumbering, read_release
from pykeen_ate.errors import InputError
from pykeen_ate.graph.graph import Graph
from pykeen_ate.mentions import MentionIndex, open_corpus
from pykeen_ate.progress import stage
from pykeen_ate.runs.folder import check_destination
from pykeen_ate.runs.graph import RunGraph
from pykeen_ate.runs.saving import Run, write_run
from pykeen_ate.text.table import TextRecord
from pykeen_ate.text_fusion import FusionModel
from pykeen_ate.text_fusion.transfer import transfer

__all__ = ["update"]

_CHANGES = ["change", "id", "name", "detail"]
_TEXT = ("name", "description", "aliases", "short_description", "types")


def update(run: Run, data: Any, out: str | os.PathLike[str], **reading: Any) -> pd.DataFrame:
    """Write a run for the next release. It keeps all that was trained, and encodes only new and changed text.

    :param data: as for :func:`~pykeen_ate.curation.updating.releases.read_release`, and so is ``reading``. Its
        ``corpus`` is added to the run's.
    :returns: a row for each changed term, edge and document: ``change``, ``id``, ``name`` and ``detail``
    """
    if not isinstance(run.model, FusionModel):
        name = type(run.model).__name__
        raise InputError(f"{name} cannot take a new release without training. TextFusion and ZeroShotFusion can.")
    if run.model.num_entities != len(run.graph.entities):
        raise InputError("Entities were added to this model. Load the run again, and update that.")
    corpus = reading.pop("corpus", None) or getattr(data, "corpus", None)
    out = check_destination(out)
    release = read_release(run, data, **reading)
    graph, entity_sources, relation_sources = release.graph, release.entity_sources, release.relation_sources
    if isinstance(corpus, MentionIndex):
        corpus = corpus.path
    index = None if corpus is None else open_corpus(corpus, graph.entities)
    with stage("Encoding the changed text"):
        factory = graph.factory(inverse_triples=run.model.use_inverse_triples, with_validation=True)
        model = transfer(run.model, factory, entity_sources, relation_sources)
    documents = collections.Counter(() if index is None else add_documents(model, index).sources)
    thresholds = run.calibration.thresholds
    thresholds = torch.where(torch.from_numpy(relation_sources >= 0), thresholds[relation_sources], thresholds.median())
    # The old metrics are not this graph's. `assess` computes them.
    results = {**run.results, "metrics": {}}
    write_run(Run(model, graph, dataclasses.replace(run.calibration, thresholds=thresholds), results), out)
    old, renumber = run.graph, Renumbering(run.graph, graph)
    rows = [*_term_changes(old, graph, renumber.entities, entity_sources), *_edge_changes(old, graph, renumber)]
    rows += [("new document", name, "", f"{count:,} sentence(s)") for name, count in documents.items()]
    return pd.DataFrame(rows, columns=_CHANGES, dtype=str)


def _term_changes(old: RunGraph, new: RunGraph, numbers: np.ndarray, sources: np.ndarray) -> list[tuple[str, ...]]:
    obsolete = set(new.schema.obsolete)
    rows = [("new term", x.id, x.label, "") for x, source in zip(new.entities, sources, strict=True) if source < 0]
    for record, number in zip(old.entities, numbers, strict=True):
        if number < 0:
            rows.append(("obsolete term" if record.id in obsolete else "removed term", record.id, record.label, ""))
        elif (now := new.entities[number]).id != record.id:
            rows.append(("merged term", record.id, record.label, f"into {now.label} ({now.id})"))
        elif fields := [field.replace("_", " ") for field in _TEXT if getattr(record, field) != getattr(now, field)]:
            rows.append(("changed term", now.id, now.label, ", ".join(fields)))
    return sorted(rows, key=lambda row: row[0])


def _edge_changes(old: RunGraph, new: RunGraph, renumber: Renumbering) -> list[tuple[str, ...]]:
    def describe(change: str, graph: RunGraph, triple: np.ndarray) -> tuple[str, ...]:
        head: TextRecord = graph.entities[triple[0]]
        tail: TextRecord = graph.entities[triple[2]]
        return change, head.id, head.label, f"{graph.relations[triple[1]].label} {tail.label} ({tail.id})"

    now = Graph(torch.cat([*new.splits.values()]), len(new.entities), len(new.relations))
    earlier = Graph(torch.cat([*old.splits.values()]), len(old.entities), len(old.relations)).triples
    was_known = Graph(renumber.kept(earlier), len(new.entities), len(new.relations)).has_triples(now.triples)
    translated = renumber(earlier)
    remains = (translated >= 0).all(axis=1) & now.has_triples(translated.clip(min=0))
    rows = [describe("new edge", new, triple) for triple in now.triples[~was_known]]
    return rows + [describe("removed edge", old, triple) for triple in earlier[~remains]]
