"""PyKEEN's inductive setting, in a form that its pipeline evaluates correctly."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
import torch
from pykeen.datasets.inductive.base import InductiveDataset
from pykeen.triples import CoreTriplesFactory, TriplesFactory

from pykeen_ate.datasets.context import CONTEXT_KEY, TextContext, digest_triples, make_context
from pykeen_ate.datasets.dataset import EXTRAS, TextDataset, check_shared_ids
from pykeen_ate.datasets.readers import COLUMNS, StatedGraph, TextSource
from pykeen_ate.datasets.readers.layout import INFERENCE_SPLITS
from pykeen_ate.errors import InputError
from pykeen_ate.text.table import TextTable

__all__ = ["InductiveTextDataset", "separate_graphs"]


class InductiveTextDataset(TextDataset, InductiveDataset):  # type: ignore[override]
    """A training graph, and an inference graph of other entities whose missing links are to be found. Both have text.

    :meth:`TextDataset.from_dataset` makes one from any of PyKEEN's inductive datasets, and
    :meth:`TextDataset.from_path` from a folder with ``inference.*``::

        dataset = TextDataset.from_dataset(InductiveFB15k237(), text="entities.tsv")
        result = pipeline(dataset=dataset, model="TextFusion")

    PyKEEN's pipeline filters an evaluation by the triples of ``training``. So ``training`` is the *inference* graph,
    and the training graph travels in its metadata, where TextFusion and ZeroShotFusion find it. Any other model is
    trained on the inference graph, which makes its figures transductive.

    ``inductive_inference``, ``inductive_validation`` and ``inductive_testing`` are other names for ``training``,
    ``validation`` and ``testing``. ``transductive_training`` is the training graph, with the inference graph's relation
    ids.

    Without the pipeline, build the model on ``inductive_inference``. It needs no ``mode``. With ``mode="training"`` a
    batch has the training graph's ids, and with any other the inference graph's. Our training loop and a loaded run
    take no mode. ``inference_factory=`` is refused, since its ranks would be filtered wrongly.
    """

    transductive_training: TriplesFactory

    def __init__(
        self,
        transductive_training: CoreTriplesFactory,
        inductive_inference: CoreTriplesFactory,
        inductive_testing: CoreTriplesFactory,
        inductive_validation: CoreTriplesFactory | None = None,
        *,
        entities: TextSource | None = None,
        **options: Any,
    ) -> None:
        """Attach text to the factories. All but the first share their ids, and keep them.

        :param entities: the text of both graphs' entities, or a folder of text; by default what the factories carry
        :param options: those of :class:`TextDataset`, which concern the inference graph
        """
        for factory in (inductive_testing, inductive_validation):
            check_shared_ids(inductive_inference, factory)
        source, target = (make_context(factory, entities) for factory in (transductive_training, inductive_inference))
        further = TextTable(record for record in source.relations if record.id not in target.relations.positions)
        target = dataclasses.replace(target, relations=target.relations + further)
        inverse_triples = inductive_inference.create_inverse_triples
        super().__init__(
            _factory(inductive_inference.mapped_triples, target, inverse_triples),
            _factory(inductive_testing.mapped_triples, target),
            None if inductive_validation is None else _factory(inductive_validation.mapped_triples, target),
            **options,
        )

        triples = transductive_training.mapped_triples.clone()
        numbers = torch.tensor([self.relations.positions[record.id] for record in source.relations])
        triples[:, 1] = numbers[triples[:, 1]]
        source = TextContext(source.entities, self.relations, schema=source.schema | self.schema)
        source = dataclasses.replace(source, training_digest=digest_triples(triples), is_training_graph=True)
        self.transductive_training = _factory(triples, source, self.create_inverse_triples)
        self.inductive_inference, self.inductive_testing = self.training, self.testing
        self.inductive_validation = self.validation
        metadata: Any = self.training.metadata
        metadata[CONTEXT_KEY] = dataclasses.replace(metadata[CONTEXT_KEY], training_graph=self.transductive_training)

    @classmethod
    def join(cls, training_graph: CoreTriplesFactory, inference: TextDataset) -> Self:
        """Put a training graph before a dataset, whose training triples become the inference graph."""
        extras = {name: getattr(inference, name) for name in EXTRAS}
        splits = inference.training, inference.testing, inference.validation
        return cls(training_graph, *splits, metadata=inference.metadata, **extras)

    def replace(self, *, entities: TextSource | None = None, **changes: Any) -> Self:
        """Do as :meth:`TextDataset.replace`. Other text must cover both graphs."""
        source = self.transductive_training
        if entities is not None:
            source = _factory(source.mapped_triples, make_context(source, entities))
        return self.join(source, super().replace(entities=entities, **changes))

    def describe(self) -> str:
        """Say what was read: the size of the training graph, and then all about the inference graph."""
        source = self.transductive_training
        shared = len(source.entity_to_id.keys() & self.entities.positions.keys())
        return (
            f"Training graph: {source.num_entities:,} entities, {source.num_triples:,} triples. {shared:,} of its "
            f"entities are also in the inference graph, which is described below.\n{super().describe()}"
        )


def _factory(triples: torch.Tensor, context: TextContext, inverse_triples: bool = False) -> TriplesFactory:
    labels = dict(context.entities.positions), dict(context.relations.positions)
    return TriplesFactory(triples, *labels, inverse_triples, {CONTEXT_KEY: context})


def separate_graphs(graph: StatedGraph, notes: list[str]) -> tuple[TriplesFactory, StatedGraph]:
    """Give an inductive folder's training graph, and its inference graph under the usual names of the splits."""
    splits = {name: graph.splits[own] for own, name in INFERENCE_SPLITS.items() if own in graph.splits}
    if "training" not in splits:
        raise InputError("There are validation or test triples of an inference graph, but no table named inference.*.")
    if unused := [name for name in ("validation", "testing") if name in graph.splits]:
        notes.append(f"did not use the training graph's {' and '.join(unused)} triples: the inference graph is scored")
    if unlinked := len(graph.entities.positions.keys() - set(graph.linked_ids())):
        notes.append(f"left out {unlinked:,} entities with text that are in no triple, and so in neither graph")

    rows = graph.splits["training"]
    rows = (rows[rows["label"] == "1"] if "label" in rows else rows)[COLUMNS].drop_duplicates()
    source = _restricted(graph, {"training": rows})
    entities = source.entities.select(sorted(source.linked_ids()))
    relations = graph.relations.select(sorted(rows["relation"].unique()))
    columns = zip(COLUMNS, (entities, relations, entities), strict=True)
    triples = torch.tensor([[table.positions[id_] for id_ in rows[name]] for name, table in columns]).T.contiguous()
    return _factory(triples, TextContext(entities, relations, schema=graph.schema)), _restricted(graph, splits)


def _restricted(graph: StatedGraph, splits: Mapping[str, pd.DataFrame]) -> StatedGraph:
    """Give some of the triples, with the text of their entities alone."""
    part = dataclasses.replace(graph, splits=splits)
    linked = set(part.linked_ids())
    return dataclasses.replace(part, entities=TextTable(record for record in graph.entities if record.id in linked))
