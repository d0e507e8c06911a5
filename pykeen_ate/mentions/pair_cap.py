"""The index's cap: a pair keeps its first rows in corpus order. It is worked out on disk, in flat memory."""

import dataclasses
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from pykeen_ate.arrays import look_up, rank_in_groups, to_starts

__all__ = ["FullPairs"]

_COUNT = np.dtype([("pair", np.int64), ("shard", np.int32), ("rows", np.int32)])
_SHARDS_PER_BUCKET = 8
_MAX_BUCKETS = 509


@dataclasses.dataclass(frozen=True)
class FullPairs:
    """The pairs that have too many rows, sorted. Each keeps ``rows`` rows of ``shard``, and none of a later one."""

    pair: np.ndarray
    shard: np.ndarray
    rows: np.ndarray

    @classmethod
    def count(cls, shards: Iterable[np.ndarray], *, num_shards: int, cap: int, folder: Path) -> tuple[Self, int, int]:
        """Find the full pairs from the pair keys of each shard's rows. Also count all pairs and the rows that stay."""
        num_buckets = min(1 + num_shards // _SHARDS_PER_BUCKET, _MAX_BUCKETS)
        full, num_pairs, num_rows = [], 0, 0
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            paths = [Path(scratch, str(bucket)) for bucket in range(num_buckets)]
            for shard, keys in enumerate(shards):
                pairs, rows = np.unique(keys, return_counts=True)
                buckets = ((pairs >> 32) + (pairs & 0xFFFFFFFF)) % num_buckets
                counts = np.rec.fromarrays([pairs, np.full(len(pairs), shard), rows], dtype=_COUNT)
                parts = np.split(counts[np.argsort(buckets)], np.bincount(buckets, minlength=num_buckets).cumsum()[:-1])
                for path, part in zip(paths, parts, strict=True):
                    with path.open("ab") as file:
                        file.write(part.tobytes())
            for path in paths:
                found = np.fromfile(path, dtype=_COUNT)
                found = found[np.argsort(found["pair"], kind="stable")]
                totals, ranks = to_starts(found["rows"])[:-1], rank_in_groups(found["pair"])
                room = cap - (totals - totals[np.arange(len(found)) - ranks])
                num_pairs += int((ranks == 0).sum())
                num_rows += int(np.clip(room, 0, found["rows"]).sum())
                overflows = (room >= 0) & (room < found["rows"])
                found["rows"] = np.maximum(room, 0)
                full.append(found[overflows])
        merged = np.sort(np.concatenate(full), order="pair")
        return cls(merged["pair"].copy(), merged["shard"].copy(), merged["rows"].copy()), num_pairs, num_rows

    def keeps(self, shard: int, sorted_keys: np.ndarray) -> np.ndarray:
        """Mark the rows of a shard that are within the cap, given their pair keys."""
        last_shard = look_up(sorted_keys, self.pair, self.shard, default=shard + 1)
        rows = look_up(sorted_keys, self.pair, self.rows, default=0)
        return (shard < last_shard) | ((shard == last_shard) & (rank_in_groups(sorted_keys) < rows))
