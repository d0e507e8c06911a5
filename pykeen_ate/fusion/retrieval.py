"""The entities whose vectors have the largest products with a query's."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pykeen_ate.arrays import look_up, stable_order
from pykeen_ate.fusion.pairs import ranks_among_old
from pykeen_ate.hardware import has_fast_bfloat16, linear

__all__ = ["VectorTable", "largest", "retrieve"]

#: So many rows stay in the processor's cache between being converted and being multiplied.
_ROWS_PER_CHUNK = 4096
#: The most rough scores at a time. A larger block would be mapped afresh for each batch.
_SCORES_PER_BLOCK = 15_000_000
#: With fewer queries or entities than this, bfloat16 saves less than scoring its best again costs.
_ROUGH_QUERIES, _ROUGH_ENTITIES = 16, 4096
#: Rough scores may swap neighbours, so this many times the wanted candidates, and a few more, are scored exactly.
_MARGIN, _SPARE = 1.15, 16
#: Smaller groups of columns save nothing in a selection.
_FEWEST_MEMBERS = 4


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class VectorTable:
    """A vector for each of ``size`` entities. It copies nothing, so all views of a graph can share one large tensor."""

    #: shape: ``(n, dim)``, of any floating type; the vectors of the first entities
    shared: Tensor
    size: int
    #: shape: ``(n,)``; multiplies each of those vectors
    scale: Tensor | None = None
    #: The sorted entities that have other vectors, and those, of shape ``(entities, dim)``. The rest have zeros.
    others: tuple[np.ndarray, Tensor] | None = None

    def _ids(self, ids: np.ndarray) -> Tensor:
        return torch.as_tensor(ids, device=self.shared.device)

    def _adjust(self, values: Tensor, entities: np.ndarray, redo: Callable[[np.ndarray, Tensor], Tensor]) -> Tensor:
        """Correct ``(n, k)`` values that are linear in the shared vectors. ``redo`` gives some from other vectors."""
        if self.scale is not None:
            values *= self.scale[self._ids(entities.clip(max=len(self.shared) - 1))].unsqueeze(1)
        values[self._ids(np.flatnonzero(entities >= len(self.shared)))] = 0
        if self.others is not None:
            found = look_up(entities, self.others[0], np.arange(len(self.others[0])), default=-1)
            positions = np.flatnonzero(found >= 0)
            values[self._ids(positions)] = redo(positions, self.others[1][self._ids(found[positions])])
        return values

    def rows(self, entities: np.ndarray) -> Tensor:
        """Give some entities' vectors, shape ``(n, dim)``."""
        rows = self.shared.index_select(0, self._ids(entities.clip(max=len(self.shared) - 1))).float()
        return self._adjust(rows, entities, lambda _, vectors: vectors)

    def pair_products(self, queries: Tensor, owners: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """Multiply each entity's vector with its query's ``(batch, k, dim)`` vectors, to shape ``(k, n)``.

        :param owners: shape ``(n,)`` and sorted; each entity's query
        """
        if len(entities) <= len(queries):
            return (queries[self._ids(owners)] * self.rows(entities).unsqueeze(1)).sum(dim=2).T.cpu().numpy()

        def redo(positions: np.ndarray, vectors: Tensor) -> Tensor:
            return (queries[self._ids(owners[positions])] * vectors.unsqueeze(1)).sum(dim=2)

        # One query's rows stay in the processor's cache, which is several times faster than gathering all at once.
        ids = self._ids(entities.clip(max=len(self.shared) - 1))
        groups = zip(ids.split(np.bincount(owners, minlength=len(queries)).tolist()), queries.mT, strict=True)
        products = torch.cat([self.shared.index_select(0, group).float() @ query for group, query in groups])
        return self._adjust(products, entities, redo).T.cpu().numpy()

    @torch.no_grad()
    def products(self, queries: Tensor, dtype: torch.dtype = torch.float) -> Tensor:
        """Multiply ``(batch, dim)`` vectors with all entities', to shape ``(batch, size)``."""
        scores, cast = queries.new_empty(len(queries), self.size, dtype=dtype), queries.to(dtype)
        scores[:, len(self.shared) :] = 0
        step = max(1, len(self.shared)) if len(queries) == 1 and self.shared.dtype == dtype else _ROWS_PER_CHUNK
        for start in range(0, len(self.shared), step):
            rows = slice(start, min(start + step, len(self.shared)))
            part = linear(cast, self.shared[rows].to(dtype))
            scores[:, rows] = part if self.scale is None else part.mul_(self.scale[rows].to(dtype))
        if self.others is not None:
            scores[:, self._ids(self.others[0])] = (queries @ self.others[1].T).to(dtype)
        return scores

    def _block(self, start: int, end: int) -> "VectorTable":
        """Give the table of a range of the entities."""
        others = None
        if self.others is not None:
            rows = slice(*self.others[0].searchsorted([start, end]))
            others = self.others[0][rows] - start, self.others[1][rows]
        return VectorTable(
            self.shared[start:end], end - start, None if self.scale is None else self.scale[start:end], others
        )

    def best(
        self, queries: Tensor, k: int, is_new: np.ndarray, excluded: tuple[np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Do as :func:`retrieve` for ``(batch, dim)`` vectors, with a first pass in bfloat16 where that is faster."""
        if len(queries) < _ROUGH_QUERIES or self.size < _ROUGH_ENTITIES or not has_fast_bfloat16(queries.device):
            return retrieve(self.products(queries), k, is_new, excluded)
        wanted, parts, width = round(_MARGIN * k) + _SPARE, [], max(1, _SCORES_PER_BLOCK // len(queries))
        for start in range(0, self.size, width):
            rough = self._block(start, min(start + width, self.size)).products(queries, torch.bfloat16)
            is_inside = (start <= excluded[1]) & (excluded[1] < start + width)
            inside = excluded[0][is_inside], excluded[1][is_inside] - start
            owners, entities, scores = retrieve(rough, wanted, is_new[start : start + width], inside)
            parts.append((owners, start + entities, scores))
        owners, entities, scores = map(np.concatenate, zip(*parts, strict=True))
        if len(parts) > 1:
            rows = np.flatnonzero(ranks_among_old(owners, scores, is_new[entities]) < wanted)
            owners, entities = (x[rows[stable_order(owners[rows])]] for x in (owners, entities))
        scores = self.pair_products(queries.unsqueeze(1), owners, entities)[0]
        kept = ranks_among_old(owners, scores, is_new[entities]) < k
        return owners[kept], entities[kept], scores[kept]


def _select(scores: Tensor, k: int) -> Tensor:
    """Give the columns of each row's ``k`` largest scores, in any order."""
    if scores.device.type == "cpu":  # NumPy's selection is vectorised
        return torch.from_numpy(scores.float().numpy().argpartition(-k, axis=1)[:, -k:])
    return scores.topk(k, sorted=False).indices


def largest(scores: Tensor, k: int) -> Tensor:
    """Give the columns of each row's ``k`` largest scores, shape ``(batch, k)``, the largest first.

    They lie in the ``k`` groups of columns with the largest maxima, and maxima are far cheaper than a selection.
    """
    size = scores.shape[1]
    if (members := math.isqrt(size // k)) < _FEWEST_MEMBERS:
        columns = _select(scores, k)
    else:
        groups = size // members
        chosen = _select(scores[:, : members * groups].unflatten(1, (members, groups)).amax(dim=1), k)
        offsets = groups * torch.arange(members, device=scores.device)
        rest = torch.arange(members * groups, size, device=scores.device).expand(len(scores), -1)
        columns = torch.cat([(chosen.unsqueeze(1) + offsets.unsqueeze(1)).flatten(1), rest], dim=1)
        columns = columns.gather(1, _select(scores.gather(1, columns), k))
    return columns.gather(1, scores.gather(1, columns).argsort(dim=1, descending=True))


def retrieve(
    scores: Tensor, k: int, is_new: np.ndarray, excluded: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List each query's ``k`` best old entities, and up to ``k`` new ones that score higher than one of those.

    :param scores: shape ``(batch, entities)``; overwritten
    :param excluded: rows and columns to leave out
    :returns: each one's row, sorted; its entity; and its score
    """

    def best(table: Tensor) -> tuple[np.ndarray, np.ndarray]:
        columns = largest(table, min(k, table.shape[1]))
        return columns.cpu().numpy(), table.gather(1, columns).float().cpu().numpy()

    scores[tuple(torch.as_tensor(ids, device=scores.device) for ids in excluded)] = -torch.inf
    if not len(new := np.flatnonzero(is_new)):
        entities, values = best(scores)
    else:
        columns = torch.as_tensor(new, device=scores.device)
        positions, of_new = best(scores.index_select(1, columns))
        old, of_old = best(scores.index_fill_(1, columns, -torch.inf))
        of_new[of_new <= of_old[:, -1:]] = -np.inf
        entities, values = np.hstack([old, new[positions]]), np.hstack([of_old, of_new])
    owners, ranks = np.isfinite(values).nonzero()
    return owners, entities[owners, ranks], values[owners, ranks]
