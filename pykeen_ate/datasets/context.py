"""The text, corpus and validation triples that reach a model through its training factory's metadata."""

import dataclasses
import hashlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import torch
from pykeen.triples import CoreTriplesFactory
from torch.utils.weak import WeakIdKeyDictionary

from pykeen_ate.datasets.alignment import check_overlap, describe_missing_text, respell, restore_labels
from pykeen_ate.datasets.readers import Reader, StatedGraph, TextSource
from pykeen_ate.errors import InputError
from pykeen_ate.graph.schema import Schema
from pykeen_ate.graph.splits import sorted_rows
from pykeen_ate.text.table import TextTable

if TYPE_CHECKING:
    from pykeen_ate.mentions import MentionIndex

__all__ = [
    "CONTEXT_KEY",
    "INDUCTIVE_ADVICE",
    "CorpusSource",
    "LabelledTriples",
    "TextContext",
    "attach_labelled_rows",
    "digest_triples",
    "get_context",
    "labelled_rows_of",
    "make_context",
]

logger = logging.getLogger(__name__)

#: Where a training factory's metadata holds the :class:`TextContext`.
CONTEXT_KEY = "text_context"

INDUCTIVE_ADVICE = (
    "With dataset = TextDataset.from_dataset(inductive_dataset, text=...), call pipeline(dataset=dataset, ...), or "
    "build the model with triples_factory=dataset.inductive_inference. Given separate factories, PyKEEN's pipeline "
    "would filter the inference graph's ranks by the training graph's ids."
)

#: The training triples whose lack of text was reported. It is reported once, though each part of a model asks.
_WARNED = WeakIdKeyDictionary()

CorpusSource: TypeAlias = Union[str, os.PathLike[str], "MentionIndex"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LabelledTriples:
    """True and false triples for classification: every row of a file, in order."""

    #: shape: ``(n, 3)``
    triples: torch.Tensor
    #: shape: ``(n,)``; ``True`` for a fact
    labels: torch.Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"LabelledTriples({len(self)} rows, {int(self.labels.sum())} true)"


def attach_labelled_rows(triples: torch.Tensor, split: str, labelled: Mapping[str, LabelledTriples]) -> None:
    """Let a split's tensor of true triples carry its name and its dataset's labelled rows.

    PyKEEN hands an evaluator nothing but that tensor, and has let go of the dataset by then.
    """
    triples.labelled_rows = split, labelled  # type: ignore[attr-defined]


def labelled_rows_of(triples: torch.Tensor) -> tuple[str | None, Mapping[str, LabelledTriples]]:
    """Give what :func:`attach_labelled_rows` attached. A slice or a copy of the tensor has nothing attached."""
    return getattr(triples, "labelled_rows", (None, {}))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TextContext:
    """A graph's text, corpus and validation triples. It never holds test triples.

    PyKEEN hands a model nothing but the training factory, so this travels in that factory's metadata.
    Read it with :func:`get_context`, which checks that it still fits the factory.
    """

    #: One record for each entity id.
    entities: TextTable
    #: One record for each relation id, without PyKEEN's inverse relations.
    relations: TextTable
    corpus: "MentionIndex | None" = None
    #: shape: ``(n, 3)``; true triples only
    validation: torch.Tensor | None = None
    labelled_validation: LabelledTriples | None = None
    #: Identifies the training triples that the validation triples were held out from.
    training_digest: str = ""
    #: The documents or index that the user gave. Documents are indexed again for other entities.
    corpus_source: Path | None = None
    #: What the files declare, and the hierarchy that the relations' names imply.
    schema: Schema = Schema()  # noqa: RUF009 (it is frozen)
    #: Whether the text is that of a saved run, and can no longer be changed.
    is_final: bool = False
    #: If the factory is an inductive dataset's inference graph: the training graph, which has a context of its own.
    training_graph: CoreTriplesFactory | None = None
    #: Whether the factory is such a training graph.
    is_training_graph: bool = False

    def __repr__(self) -> str:
        return f"TextContext({len(self.entities)} entities, {len(self.relations)} relations)"


def digest_triples(mapped_triples: torch.Tensor) -> str:
    """Hash triples of ids, whatever their order."""
    triples = mapped_triples.cpu().numpy()
    return hashlib.sha256(sorted_rows(triples[:, ::-1])[:, ::-1].astype("<i8").tobytes()).hexdigest()


def get_context(
    triples_factory: CoreTriplesFactory, text: TextSource | None = None, corpus: CorpusSource | None = None
) -> TextContext:
    """Give the text, corpus and validation triples for a training factory, in that factory's ids.

    Validation triples are given only while the factory holds the training triples they were held out from:
    after a remix or a new split they may be test triples.

    :param triples_factory: any factory. Without text, its labels are read as names.
    :param text: a folder with ``entities.tsv`` and perhaps ``relations.tsv``, the entity table, an ontology, a mapping
        from ids to text, or one of PyKEEN's text caches. It replaces the text that the factory carries.
    :param corpus: documents or a mention index, in place of the corpus that the factory carries
    :raises InputError: if ``text`` matches few of the factory's labels
    """
    context = make_context(triples_factory, text, corpus)
    if context.is_training_graph:
        raise InputError(f"This factory is only the training graph of an inductive dataset. {INDUCTIVE_ADVICE}")
    triples = triples_factory.mapped_triples
    if not context.is_final and triples not in _WARNED and (problem := describe_missing_text(context.entities)):
        _WARNED[triples] = True
        logger.warning("In this dataset, %s.", problem)
    return context


def make_context(
    triples_factory: CoreTriplesFactory, text: TextSource | None = None, corpus: CorpusSource | None = None
) -> TextContext:
    """Do as :func:`get_context`, but without its warning that there is no text, for callers that do not read it."""
    stored = getattr(triples_factory, "metadata", {}).get(CONTEXT_KEY) or TextContext(TextTable(), TextTable())
    stated = StatedGraph({}, stored.entities, stored.relations, stored.schema)
    if text is not None:
        reader = Reader()
        stated = stated.with_text(reader.read_text(text, map(str, getattr(triples_factory, "entity_to_id", ()))))
        for note in reader.notes:
            logger.warning("%s", note)
    entities, relations = stated.entities, stated.relations

    digest = digest_triples(triples_factory.mapped_triples)
    same_triples = digest == stored.training_digest
    entity_labels = _labels(triples_factory, "entity", stored.entities, entities, same_triples)
    relation_labels = _labels(triples_factory, "relation", stored.relations, relations, same_triples)
    schema = stated.schema if text is None else stated.schema.with_present_ids()
    if text is not None:
        entities = respell(entities, entity_labels, schema.entity_ids)
        relations = respell(relations, relation_labels, schema.relation_ids)
        check_overlap(entities, entity_labels)
    same_entities = entity_labels == list(stored.entities.positions)
    if entities is not stored.entities or not same_entities:
        entities = entities.select(entity_labels)

    index, source = stored.corpus, stored.corpus_source
    if corpus is not None:
        source = Path(corpus if isinstance(corpus, str | os.PathLike) else corpus.path).expanduser().resolve()
    if source is not None and (corpus is not None or entities != stored.entities):
        from pykeen_ate.mentions import open_corpus

        index = open_corpus(source, entities)

    relations = relations.select(relation_labels)
    schema = schema.with_usual_hierarchy(relations.names_by_id)
    context = TextContext(
        entities,
        relations,
        index,
        training_digest=digest,
        corpus_source=source,
        schema=schema,
        is_final=stored.is_final,
    )
    if same_triples and same_entities and relation_labels == list(stored.relations.positions):
        kept = ("validation", "labelled_validation", "training_graph", "is_training_graph")
        return dataclasses.replace(context, **{name: getattr(stored, name) for name in kept})
    return context


def _labels(
    factory: CoreTriplesFactory, kind: str, stored: TextTable, text: TextTable, same_triples: bool
) -> list[str]:
    """List a factory's entity or relation labels by id, and restore any that PyKEEN's cache turned into numbers."""
    count = factory.num_entities if kind == "entity" else factory.real_num_relations
    label_to_id = getattr(factory, f"{kind}_to_id", None)
    damaged = label_to_id is None or not all(isinstance(label, str) for label in label_to_id)
    if damaged and same_triples and count == len(stored):
        return list(stored.positions)
    return restore_labels(label_to_id, count, known=stored or text)
