"""Reading linked documents shard by shard, in this process or on a Dask cluster."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pykeen_ate.cluster import in_order, on_cluster
from pykeen_ate.curation.answers.statements import Statements
from pykeen_ate.mentions import Mentions
from pykeen_ate.mentions.senses import resolve_names
from pykeen_ate.mentions.shards import Shard, join_links
from pykeen_ate.nn.extraction import RelationExtractor
from pykeen_ate.progress import progress, stage
from pykeen_ate.runs.saving import choose_device
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import Vectorizer

__all__ = ["ShardReader", "read_shards"]


#: The threads of a Dask worker share an encoder, and a tokenizer serves one at a time.
_WORKER_LOCK = threading.Lock()


@dataclasses.dataclass(frozen=True)
class ShardReader:
    """All that it takes to read a shard. It is sent to each worker once."""

    extractor: RelationExtractor
    entities: TextTable
    language: str

    def __reduce__(self) -> tuple[Any, ...]:
        vectorizer = self.extractor.encoder.vectorizer
        return _on_own_device, (vectorizer, self.extractor.state(), self.entities, self.language)

    def mentions(self, shard: Shard) -> Mentions:
        """Settle the ambiguous names, and pair the entities of each sentence."""
        ids = np.arange(len(self.entities))
        shard = resolve_names(shard, self.entities, ids, self.extractor.encoder.vectorizer)
        return shard.to_mentions(*join_links(shard.links), ids, self.language)

    def __call__(self, shard: Shard) -> Statements:
        """Give what a shard states."""
        with _WORKER_LOCK:
            mentions = self.mentions(shard)
            return Statements(self.extractor.read(mentions, self.entities), mentions)


def _on_own_device(
    vectorizer: Vectorizer, state: Mapping[str, torch.Tensor], entities: TextTable, language: str
) -> ShardReader:
    """Rebuild a reader on a worker, which need not have the device that its sender has."""
    return ShardReader(RelationExtractor.from_state(vectorizer.to(choose_device()), state), entities, language)


def read_shards(
    reader: ShardReader,
    paths: Sequence[Path],
    found: Statements,
    *,
    keep: Callable[[Statements], Statements],
    scheduler: str | None,
) -> Statements:
    """Add what some shards state to what was found before.

    :param keep: drops the facts that are not wanted, and bounds their number
    """
    with stage("Reading the documents"), progress(None, "Reading", total=len(paths), unit="shard") as bar:
        for part in _read_each(reader, paths, scheduler):
            found = keep(Statements.merge([found, part]))
            bar.update()
    return found


def _read_each(reader: ShardReader, paths: Sequence[Path], scheduler: str | None) -> Iterator[Statements]:
    shards = map(Shard.load, paths)
    if scheduler is None or not paths:
        yield from map(reader, shards)
        return
    with on_cluster(scheduler, reader) as (submit, capacity):
        yield from (part for _, part in in_order(submit, capacity, enumerate(shards)))
