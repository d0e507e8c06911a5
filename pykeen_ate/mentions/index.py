"""Reading an index: every sentence of a corpus that has two entities, whatever the triples are.

An index is a folder of these files:

- ``mention_index.json``, written last: the format's version, the settings, the counts and the language.
- ``shards/*.parquet``: each sentence's ``source``, ``offset``, ``place``, ``text``, ``stems`` and ``links``. Offsets
  count characters in the document without its markup, and links count tokens.
- ``entities.parquet``: the ids that the links' numbers stand for.
- ``full_pairs.parquet``: where each pair reaches its cap of ``max_per_pair`` sentences.

``MentionIndex.counts`` and ``MentionIndex.coverage`` say how much was found.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pykeen_ate.arrays import pair_keys
from pykeen_ate.errors import InputError
from pykeen_ate.mentions.pair_cap import FullPairs
from pykeen_ate.mentions.senses import resolve_names
from pykeen_ate.mentions.shards import Shard, join_links, read_links
from pykeen_ate.mentions.store import Mentions, coverage_table
from pykeen_ate.mentions.tables import read_settings, read_table
from pykeen_ate.progress import progress
from pykeen_ate.text.language import ENGLISH
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import Vectorizer

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["MANIFEST", "UNFINISHED", "MentionIndex", "names_digest", "shard_path"]

#: The file whose presence says that the index is complete.
MANIFEST = "mention_index.json"
#: The folder in which a build keeps its work until all of it is done.
UNFINISHED = "unfinished_mention_index"


def shard_path(folder: Path, number: int) -> Path:
    """Give the place of a shard under an index's folder."""
    return folder / "shards" / f"{number:06d}.parquet"


def names_digest(entities: TextTable) -> str:
    """Hash what entities are found by, whatever their order."""
    names = sorted((record.id, record.names, record.wikipedia_title) for record in entities)
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


@dataclasses.dataclass(frozen=True, init=False)
class MentionIndex:
    """A folder that :func:`build_index` wrote. It holds only its path, and reads one shard at a time."""

    path: Path

    def __init__(self, path: str | Path) -> None:
        object.__setattr__(self, "path", Path(path).expanduser().resolve())
        self._read_manifest()

    def __repr__(self) -> str:
        return f"MentionIndex({str(self.path)!r})"

    def _read_manifest(self) -> dict[str, Any]:
        if not (self.path / MANIFEST).is_file():
            if (self.path / UNFINISHED).is_dir():
                raise InputError(f"The index {self.path} is unfinished. Run 'pykeen-ate mentions' again to resume it.")
            raise InputError(f"{self.path} is not a mention index. Build one with 'pykeen-ate mentions'.")
        return read_settings(self.path / MANIFEST)

    @property
    def counts(self) -> dict[str, int]:
        """How many documents, sentences and words were read, and how many pairs and rows they gave."""
        return self._read_manifest()["counts"]

    @property
    def digest(self) -> str:
        """A hash of the contents."""
        return self._read_manifest()["digest"]

    @property
    def language(self) -> str:
        """The language in which names and sentences were stemmed."""
        return self._read_manifest()["settings"].get("language", ENGLISH)

    def check(self, entities: TextTable) -> None:
        """Raise an :class:`InputError` unless the index was built for these ids, names and titles, in any order."""
        if self._read_manifest()["names"] == names_digest(entities):
            return
        ids = set(read_table(self.path / "entities.parquet")["id"])
        if missing := sorted(entities.positions.keys() - ids):
            reason = f"it lacks {len(missing)} of these entities, such as {missing[0]!r}"
        elif extra := sorted(ids - entities.positions.keys()):
            reason = f"it has {len(extra)} more, such as {extra[0]!r}"
        else:
            reason = "the ids are the same, but names, aliases or Wikipedia titles differ"
        raise InputError(f"The index {self.path} was built for other entities: {reason}. Build it again for these.")

    def batches(
        self, entities: TextTable, *, vectorizer: Vectorizer | None = None, description: str = "Reading mentions"
    ) -> Iterator[Mentions]:
        """Yield the rows of each shard, with ids that are positions in ``entities``.

        :param vectorizer: Tells which entity an ambiguous name stands for. Without it, each bearer has a row.
        """
        entity_ids, full_pairs = self._open(entities)
        for number in self._shard_numbers(description):
            shard = Shard.load(shard_path(self.path, number))
            if vectorizer is not None:
                shard = resolve_names(shard, entities, entity_ids, vectorizer)
            yield shard.to_mentions(*_capped_join(shard.links, number, full_pairs), entity_ids, self.language)

    def coverage(self, entities: TextTable, triples: np.ndarray) -> "pd.DataFrame":
        """Count, for each relation id, the triples of shape ``(n, 3)`` whose pair has a sentence."""
        entity_ids, _ = self._open(entities)
        triples = np.asarray(triples)
        wanted = pair_keys(triples[:, 0], triples[:, 2])
        covered = np.zeros(len(triples), dtype=bool)
        for number in self._shard_numbers("Counting coverage"):
            left, right = join_links(read_links(shard_path(self.path, number))[0])
            covered |= np.isin(wanted, pair_keys(entity_ids[left["entity"]], entity_ids[right["entity"]]))
        return coverage_table(triples[:, 1], np.flatnonzero(covered))

    def _open(self, entities: TextTable) -> tuple[np.ndarray, FullPairs]:
        self.check(entities)
        ids = read_table(self.path / "entities.parquet")["id"]
        full_pairs = FullPairs(**read_table(self.path / "full_pairs.parquet"))
        return np.array([entities.positions[id_] for id_ in ids], dtype=np.int32), full_pairs

    def _shard_numbers(self, description: str) -> Iterator[int]:
        return iter(progress(range(self.counts["shards"]), description, unit=" shards"))


def _capped_join(links: np.ndarray, shard: int, full_pairs: FullPairs) -> tuple[np.ndarray, np.ndarray]:
    left, right = join_links(links)
    kept = full_pairs.keeps(shard, pair_keys(left["entity"], right["entity"]))
    return left[kept], right[kept]
