"""A PyKEEN dataset that carries its text."""

import dataclasses
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import EllipsisType
from typing import Any

import torch
from pykeen.constants import PYKEEN_DATASETS
from pykeen.datasets.base import Dataset, EagerDataset
from pykeen.datasets.inductive.base import InductiveDataset
from pykeen.triples import CoreTriplesFactory, TriplesFactory

from pykeen_ate.datasets.context import (
    CONTEXT_KEY,
    CorpusSource,
    LabelledTriples,
    TextContext,
    attach_labelled_rows,
    make_context,
)
from pykeen_ate.datasets.indexing import index_graph
from pykeen_ate.datasets.readers import Columns, Reader, StatedGraph, TableSource, TextSource
from pykeen_ate.datasets.readers.layout import INFERENCE_SPLITS
from pykeen_ate.datasets.readers.text import read_relation_table
from pykeen_ate.datasets.summary import describe_dataset
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema

__all__ = ["EXTRAS", "TextDataset", "check_shared_ids"]

#: What a dataset holds beside its factories and their text.
EXTRAS = ("labelled", "rejected", "given_splits", "notes")


class TextDataset(EagerDataset):
    """A knowledge graph with names and descriptions, and perhaps a corpus that mentions its entities.

    It works wherever a PyKEEN dataset does. Our models find its text in the training factory::

        dataset = TextDataset.from_path("my_graph/", corpus="my_documents/")
        result = pipeline(dataset=dataset, model="AATE")
    """

    training: TriplesFactory
    testing: TriplesFactory
    validation: TriplesFactory | None

    def __init__(
        self,
        training: CoreTriplesFactory,
        testing: CoreTriplesFactory,
        validation: CoreTriplesFactory | None = None,
        *,
        entities: TextSource | None = None,
        relations: TextSource | None = None,
        corpus: CorpusSource | None = None,
        schema: Schema | None = None,
        labelled: Mapping[str, LabelledTriples] | None = None,
        rejected: torch.Tensor | None = None,
        given_splits: Collection[str] | None = None,
        create_inverse_triples: bool | None = None,
        notes: Sequence[str] = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Attach text to factories that share their ids. The factories themselves are not changed.

        :param training: the training triples
        :param testing: the test triples
        :param validation: the validation triples, on which our models choose their settings
        :param entities: the entities' text, or a folder of text; by default what ``training`` carries
        :param relations: the relations' text
        :param corpus: documents that mention the entities, or their index; by default what ``training`` carries
        :param schema: declarations to add to those that ``training`` carries and the text's files make
        :param labelled: true and false triples for classification, under ``"validation"`` and ``"testing"``
        :param rejected: further false triples, shape ``(n, 3)``, which must never be suggested
        :param given_splits: the splits that the user supplied, and that were not held out here; by default all
        :param create_inverse_triples: by default as in ``training``
        :param notes: what :meth:`describe` should say was left out while reading
        :param metadata: as for any PyKEEN dataset
        """
        for factory in (testing, validation):
            check_shared_ids(training, factory)
        context = make_context(training, text=entities, corpus=corpus)
        #: One record for each entity id.
        self.entities = context.entities
        stated = StatedGraph(relations=context.relations, schema=context.schema)
        if relations is not None:
            stated = stated.with_text(read_relation_table(relations, notes=[]))
        #: One record for each relation id, without PyKEEN's inverse relations.
        self.relations = stated.relations.select(context.relations.positions)
        #: What the files declare, and the hierarchy that the relations' names imply.
        self.schema = (stated.schema | (schema or Schema())).with_usual_hierarchy(self.relations.names_by_id)
        #: The corpus's mention index, or ``None``, when the models read the descriptions instead.
        self.corpus = context.corpus
        #: The rows of ``"validation"`` and ``"testing"``, where the files label triples as true or false.
        self.labelled = dict(labelled or {})
        #: The other triples that the files label false, shape ``(n, 3)``.
        self.rejected = torch.empty(0, 3, dtype=torch.long) if rejected is None else rejected
        self.notes = tuple(notes)

        context = dataclasses.replace(
            context,
            relations=self.relations,
            schema=self.schema,
            validation=None if validation is None else validation.mapped_triples[:],  # without any labelled rows
            labelled_validation=self.labelled.get("validation"),
        )
        if create_inverse_triples is None:
            create_inverse_triples = training.create_inverse_triples
        super().__init__(
            training=self._relabel(training, context, create_inverse_triples),
            testing=self._relabel(testing),
            validation=None if validation is None else self._relabel(validation),
            metadata=metadata,
        )
        #: The splits that the user supplied. The others were held out of the training triples.
        self.given_splits = frozenset(self.factory_dict if given_splits is None else given_splits)
        for split, factory in self.factory_dict.items():
            if split != "training":  # a model gets that tensor, and must not reach the test rows
                attach_labelled_rows(factory.mapped_triples, split, self.labelled)

    @cached_property
    def _labels(self) -> tuple[dict[str, int], dict[str, int]]:
        """The entities' and the relations' ids, which all factories share."""
        return dict(self.entities.positions), dict(self.relations.positions)

    def _relabel(
        self, factory: CoreTriplesFactory, context: TextContext | None = None, create_inverse_triples: bool = False
    ) -> TriplesFactory:
        """Copy a factory with this dataset's labels, and with ``context`` in place of any that it had."""
        metadata = {key: value for key, value in factory.metadata.items() if key != CONTEXT_KEY}
        if context is not None:
            metadata[CONTEXT_KEY] = context
        triples = factory.mapped_triples[:]  # a view, so that no other dataset shares what is attached to it
        return TriplesFactory(triples, *self._labels, create_inverse_triples, metadata)

    @classmethod
    def from_path(  # type: ignore[override]
        cls,
        data: TableSource,
        *,
        entities: TextSource | None = None,
        relations: TextSource | None = None,
        corpus: CorpusSource | None = None,
        create_inverse_triples: bool = False,
        seed: int = 0,
        language: str = "en",
        columns: Columns = None,
        relation: str | None = None,
    ) -> "TextDataset":
        """Read a graph and its text.

        :param data: a table of triples, a DataFrame, an ontology, or a folder with ``triples.*`` or
            ``train.*``, ``valid.*`` and ``test.*``, and perhaps ``entities.*`` and ``relations.*``. With
            ``inference.*``, ``inference_valid.*`` and ``inference_test.*``, it gives an :class:`InductiveTextDataset`.
        :param entities: a table of ``id``, ``name``, ``description`` and ``aliases``, in place of the data's own
        :param relations: the same for relations; it may also declare inverses, transitivity and the hierarchy
        :param corpus: documents that mention the entities, or their index
        :param create_inverse_triples: as for any PyKEEN dataset
        :param seed: decides the splits that the files do not give
        :param language: which of an RDF file's languages to read
        :param columns: which column of the triples or of the entities' table plays which role, such as
            ``"head=from,relation=type,tail=to,name=title"``, or the same as a mapping
        :param relation: the relation of every row, for a table that has no column of relations
        :raises InputError: if a file cannot be read beyond doubt
        """
        reader = Reader(columns, relation, language)
        graph = reader.read_graph(data, entities, relations)
        name = Path(data).resolve().name if isinstance(data, str | os.PathLike) else None
        if graph.splits.keys().isdisjoint(INFERENCE_SPLITS):
            return _from_graph(graph, name, corpus, create_inverse_triples, seed, reader.notes)
        from pykeen_ate.datasets.inductive import InductiveTextDataset, separate_graphs

        training_graph, graph = separate_graphs(graph, reader.notes)
        inference = _from_graph(graph, name, corpus, create_inverse_triples, seed, reader.notes)
        return InductiveTextDataset.join(training_graph, inference)

    @classmethod
    def from_frames(
        cls,
        training: TableSource,
        validation: TableSource | None = None,
        testing: TableSource | None = None,
        *,
        entities: TextSource | None = None,
        relations: TextSource | None = None,
        corpus: CorpusSource | None = None,
        create_inverse_triples: bool = False,
        seed: int = 0,
        columns: Columns = None,
        relation: str | None = None,
    ) -> "TextDataset":
        """Make a dataset from one DataFrame or file for each split, with the options of :meth:`from_path`.

        A split that is not given is held out from ``training``.
        """
        reader = Reader(columns, relation)
        sources = {"training": training, "validation": validation, "testing": testing}
        graph = reader.read_splits({split: x for split, x in sources.items() if x is not None}, entities, relations)
        return _from_graph(graph, None, corpus, create_inverse_triples, seed, reader.notes)

    @classmethod
    def from_dataset(
        cls, dataset: Dataset | InductiveDataset, text: TextSource | None = None, corpus: CorpusSource | None = None
    ) -> "TextDataset":
        """Attach text to any PyKEEN dataset, keeping its ids and splits. Without text, its labels are read as names.

        An inductive dataset gives an :class:`InductiveTextDataset`.

        ``text`` may be a table, a mapping from ids to names or to fields, or one of PyKEEN's text caches.
        """
        options = {name: getattr(dataset, name) for name in EXTRAS if hasattr(dataset, name)}
        metadata = {"name": type(dataset).__name__, **(getattr(dataset, "metadata", None) or {})}
        options |= {"entities": text, "corpus": corpus, "metadata": metadata}
        if not isinstance(dataset, InductiveDataset):
            return TextDataset(dataset.training, dataset.testing, dataset.validation, **options)
        from pykeen_ate.datasets.inductive import InductiveTextDataset

        splits = dataset.inductive_inference, dataset.inductive_testing, dataset.inductive_validation
        return InductiveTextDataset(dataset.transductive_training, *splits, **options)

    def replace(
        self,
        *,
        entities: TextSource | None = None,
        corpus: CorpusSource | EllipsisType | None = ...,
        create_inverse_triples: bool | None = None,
    ) -> "TextDataset":
        """Give a copy with the same ids and splits, but other text, corpus (``None`` for none) or inverse triples."""
        without_corpus = TextContext(self.entities, self.relations, schema=self.schema)
        context = make_context(self.training) if corpus is ... else without_corpus
        return TextDataset(
            self._relabel(self.training, context, self.create_inverse_triples),
            self.testing,
            self.validation,
            entities=entities,
            corpus=None if corpus is ... else corpus,
            labelled=self.labelled,
            rejected=self.rejected,
            given_splits=self.given_splits,
            create_inverse_triples=create_inverse_triples,
            notes=self.notes,
            metadata=self.metadata,
        )

    def describe(self) -> str:
        """Say what was read: counts, the share of entities with text, and what was left out."""
        return describe_dataset(self)

    def to_directory_binary(self, path: str | os.PathLike[str]) -> None:
        """Save the dataset in PyKEEN's binary format, which uses pickle."""
        path = Path(path).resolve()
        # PyKEEN keys its cache on a dataset's arguments alone, so a copy there would hide later edits of the files.
        if path.parent.name == "cache" and path.parent.parent.parent == PYKEEN_DATASETS.resolve():
            return
        super().to_directory_binary(path)
        extras = {name: getattr(self, name) for name in EXTRAS}
        torch.save(extras, path / "text_dataset.pth")

    @classmethod
    def from_directory_binary(cls, path: str | os.PathLike[str]) -> "TextDataset":
        """Load what :meth:`to_directory_binary` saved. This unpickles, so load only folders that you trust."""
        plain = Dataset.from_directory_binary(Path(path))
        extras = torch.load(Path(path, "text_dataset.pth"), weights_only=False)
        return TextDataset(plain.training, plain.testing, plain.validation, metadata=plain.metadata, **extras)

    def _adopt(self, other: "TextDataset") -> None:
        """Take all attributes from ``other``. A subclass that reads files calls this in place of ``__init__``."""
        vars(self).update(vars(other), metadata={"name": type(self).__name__})


def check_shared_ids(training: CoreTriplesFactory, other: CoreTriplesFactory | None) -> None:
    """Refuse a split whose ids mean other entities or relations than those of ``training``."""

    def labels(factory: CoreTriplesFactory, name: str) -> Iterable[tuple[int, str]]:
        # Compared as text, since a label that PyKEEN's cache turned into NaN does not equal itself.
        return {(id_, str(label)) for label, id_ in getattr(factory, name, {}).items()}

    for name in ("entity_to_id", "relation_to_id"):
        if other is None or getattr(training, name, None) == getattr(other, name, None):
            continue
        if labels(training, name) != labels(other, name):
            raise InputError(
                f"The factories differ in {name}. Build the others with the training factory's entity_to_id and "
                "relation_to_id, or use TextDataset.from_frames."
            )


def _from_graph(
    graph: StatedGraph,
    name: str | None,
    corpus: CorpusSource | None,
    create_inverse_triples: bool,
    seed: int,
    notes: list[str],
) -> TextDataset:
    indexed = index_graph(graph, seed=seed, notes=notes)
    return TextDataset(
        indexed.factories["training"],
        indexed.factories["testing"],
        indexed.factories["validation"],
        entities=graph.entities.select(indexed.factories["training"].entity_to_id),
        relations=graph.relations,
        corpus=corpus,
        schema=graph.schema,
        labelled=indexed.labelled,
        rejected=indexed.rejected,
        given_splits=graph.splits,
        create_inverse_triples=create_inverse_triples,
        notes=notes,
        metadata={"name": name} if name else None,
    )
