"""A run's graph: its text, its splits and its labelled rows."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pykeen.datasets import Dataset
from pykeen.pipeline import PipelineResult
from pykeen.triples import TriplesFactory
from torch import Tensor

from pykeen_ate.datasets import LabelledTriples, TextContext
from pykeen_ate.datasets.context import CONTEXT_KEY, digest_triples, make_context
from pykeen_ate.datasets.readers import COLUMNS
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import sample_negatives
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.edges import Edges
from pykeen_ate.graph.schema import Schema
from pykeen_ate.runs.folder import read_json, write_json
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["FALSE", "RunGraph", "is_sensible", "to_triples"]

SPLITS = ("training", "validation", "testing")
FALSE = "false"
SCHEMA, GIVEN_SPLITS = "schema.json", "given_splits.json"


def to_triples(table: pd.DataFrame) -> Tensor:
    """Give a table's columns of ids, shape ``(n, 3)``."""
    return torch.tensor(np.ascontiguousarray(table[COLUMNS].to_numpy(np.int64)))


def is_sensible(triples: Tensor, training: Tensor) -> Tensor:
    """Mark those of ``(n, 3)`` triples that link two entities, or have a relation that links some entity to itself.

    An entity is close to itself in every model, which otherwise means nothing.
    """
    return (triples[:, 0] != triples[:, 2]) | torch.isin(triples[:, 1], training[training[:, 0] == training[:, 2], 1])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RunGraph:
    """All that a run keeps of its dataset."""

    entities: TextTable
    relations: TextTable
    #: The true triples, each of shape ``(n, 3)``, of ``"training"`` and of such other splits as are known.
    splits: Mapping[str, Tensor]
    labelled: Mapping[str, LabelledTriples]
    #: The other triples that are known to be false, shape ``(n, 3)``.
    rejected: Tensor
    schema: Schema = dataclasses.field(default_factory=Schema)
    #: The splits that the user supplied, or may have. The others were held out of the user's facts.
    given_splits: frozenset[str] = frozenset(SPLITS)

    @classmethod
    def from_result(cls, result: PipelineResult, dataset: Dataset | None) -> Self:
        """Take what the model saw from the result, and the rest from the dataset."""
        seen = context = getattr(result.model, "context", None) or make_context(result.training)
        splits, labelled = {"training": result.training.mapped_triples}, {}
        if dataset is not None:
            given = make_context(dataset.training)
            if given.training_digest != seen.training_digest or given.entities.positions != seen.entities.positions:
                raise InputError("The dataset's training triples or ids are not those that the model was trained on.")
            splits = {name: factory.mapped_triples for name, factory in dataset.factory_dict.items()} | splits
            labelled = dict(getattr(dataset, "labelled", {}))
            context = seen if hasattr(result.model, "context") else given
        if seen.validation is not None:
            splits["validation"] = seen.validation
        if seen.labelled_validation is not None:
            labelled["validation"] = seen.labelled_validation
        splits = {name: splits[name].cpu() for name in SPLITS if len(splits.get(name, ()))}
        rejected = getattr(dataset, "rejected", splits["training"][:0])
        given_splits = getattr(dataset, "given_splits", frozenset(SPLITS))
        return cls(context.entities, context.relations, splits, labelled, rejected, context.schema, given_splits)

    def factory(self, *, inverse_triples: bool = False, with_validation: bool = False) -> TriplesFactory:
        """Give the training factory, with the text and no corpus."""
        context = TextContext(
            self.entities,
            self.relations,
            validation=self.splits.get("validation") if with_validation else None,
            labelled_validation=self.labelled.get("validation") if with_validation else None,
            training_digest=digest_triples(self.splits["training"]),
            schema=self.schema,
            is_final=True,
        )
        labels = dict(self.entities.positions), dict(self.relations.positions)
        return TriplesFactory(self.splits["training"], *labels, inverse_triples, {CONTEXT_KEY: context})

    @cached_property
    def _numbered_types(self) -> tuple[np.ndarray, pd.Index]:
        sets = [frozenset(map(str.casefold, record.types)) or None for record in self.entities]
        return pd.factorize(pd.Series(sets, dtype=object))

    @property
    def types(self) -> np.ndarray | None:
        """A number for each entity's set of types, and -1 where it has none; ``None`` if no entity has any."""
        return self._numbered_types[0] if self.type_names else None

    @property
    def type_names(self) -> list[frozenset[str]]:
        """The case-folded types that each number of :attr:`types` stands for."""
        return self._numbered_types[1].tolist()

    @cached_property
    def edges(self) -> dict[str, Edges]:
        """Each split and, under :data:`FALSE`, all triples that are labelled false, ready for lookup."""
        false = torch.cat([self.rejected, *(rows.triples[~rows.labels] for rows in self.labelled.values())])
        return {name: Edges(triples) for name, triples in {**self.splits, FALSE: false}.items()}

    def find(self, triples: Tensor) -> np.ndarray:
        """Name the first split that holds each of ``(n, 3)`` triples, or give ``"false"`` or ``""``."""
        return np.select([edges.has_triples(triples).numpy() for edges in self.edges.values()], list(self.edges), "")

    def mask_old_tails(self, scores: Tensor, triples: Tensor, splits: Iterable[str]) -> None:
        """Set ``(n, entities)`` scores to minus infinity where the tail is known in these splits, or is the head."""
        for split in splits:
            scores[self.edges[split].answers(triples[:, 0], Directed.forward(triples[:, 1]))] = -torch.inf
        rows = (~is_sensible(triples[:, [0, 1, 0]], self.splits["training"])).nonzero().squeeze(1)
        scores[rows, triples[rows, 0]] = -torch.inf

    def held_out(self, model: Any) -> tuple[Tensor, Tensor | None]:
        """Give the triples that a model learned from, and validation triples that it did not, if there are any."""
        if "validation" not in self.splits and hasattr(model, "splits"):  # it held out a fold of its own
            return model.splits.training, model.splits.validation
        return self.splits["training"], self.splits.get("validation")

    def examples(self, split: str, positives: Tensor) -> LabelledTriples:
        """Give a split's labelled rows, or else the positives with negatives that no test triple has influenced."""
        known = [triples for name, triples in self.splits.items() if name != "testing"]
        return self.labelled.get(split) or sample_negatives(positives, torch.cat(known))

    def save(self, folder: Path) -> None:
        """Write Parquet files and the schema into an existing folder."""
        write_json(folder / SCHEMA, dataclasses.asdict(self.schema))
        write_json(folder / GIVEN_SPLITS, sorted(self.given_splits))
        for name, table in (("entities", self.entities), ("relations", self.relations)):
            columns = {field: [getattr(record, field) for record in table] for field in TextRecord.__slots__}
            pq.write_table(pa.table(columns), folder / f"{name}.parquet")
        for name, triples in self.splits.items():
            pd.DataFrame(triples.numpy(), columns=COLUMNS).to_parquet(folder / f"{name}.parquet")
        if len(self.rejected):
            pd.DataFrame(self.rejected.numpy(), columns=COLUMNS).to_parquet(folder / "rejected.parquet")
        for name, rows in self.labelled.items():
            table = pd.DataFrame(rows.triples.numpy(), columns=COLUMNS).assign(label=rows.labels.numpy())
            table.to_parquet(folder / f"labelled_{name}.parquet")

    @classmethod
    def load(cls, folder: Path, files: set[str]) -> Self:
        """Read what :meth:`save` wrote, from the named files only."""

        def read(name: str) -> pa.Table:
            if f"{name}.parquet" not in files:
                raise FileNotFoundError(f"{name}.parquet is missing")
            return pq.read_table(folder / f"{name}.parquet")

        entities, relations = (_to_records(read(name)) for name in ("entities", "relations"))
        present = [name for name in SPLITS if name == "training" or f"{name}.parquet" in files]
        tables = {name: read(f"labelled_{name}").to_pandas() for name in SPLITS if f"labelled_{name}.parquet" in files}
        labelled = {
            name: LabelledTriples(to_triples(x), torch.tensor(x["label"].tolist())) for name, x in tables.items()
        }
        splits = {name: to_triples(read(name).to_pandas()) for name in present}
        rejected = to_triples(read("rejected").to_pandas()) if "rejected.parquet" in files else splits["training"][:0]
        schema = Schema.from_json(read_json(folder / SCHEMA)) if SCHEMA in files else Schema()
        schema = schema.with_usual_hierarchy(relations.names_by_id)
        given_splits = frozenset(read_json(folder / GIVEN_SPLITS) if GIVEN_SPLITS in files else SPLITS)
        return cls(entities, relations, splits, labelled, rejected, schema, given_splits)


def _to_records(table: pa.Table) -> TextTable:
    """Read the records' fields by column. Format 1 lacks the last ones."""
    columns: list[Iterable[Any]] = []
    for field in itertools.takewhile(table.column_names.__contains__, TextRecord.__slots__):
        values = table[field].to_pylist()
        columns.append(map(tuple, values) if pa.types.is_list(table[field].type) else values)
    return TextTable(map(TextRecord, *columns))
