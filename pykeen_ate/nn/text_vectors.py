"""Frozen vectors of the entities' text, which can be extended to entities added later."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pykeen.nn import Representation
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from pykeen_ate.errors import InputError
from pykeen_ate.storage import map_tensors
from pykeen_ate.text.entity_vectors import EntityVectors, EntityVectorSource, read_entity_vectors
from pykeen_ate.text.resolve import NO_TEXT, VectorSource, load_vectorizer, make_vectorizer
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.vectorizer import NoText, Vectorizer

__all__ = ["FrozenText"]

_MAX_NAMES = 6
_TEXTS_PER_CALL, _ROWS_PER_CHUNK = 2**17, 2**13


def _view(record: TextRecord, name: str) -> str:
    return ", ".join(record.names[:_MAX_NAMES]) if name == "names" else getattr(record, name)


class FrozenText(Representation):
    """One fixed vector for each record of a table: its encoded text, and beside that the user's own vector, if any.

    Build it with :meth:`fit`. The vectors are centred, and are buffers, so PyKEEN's resets leave them alone. A record
    with neither a known word nor a vector of the user's has the zero vector, and ``known`` is ``False`` for it.
    """

    FILE = "text_vectors.safetensors"
    vectors: Tensor
    known: Tensor
    means: Tensor
    basis: Tensor

    def __init__(
        self, vectorizer: Vectorizer, views: Sequence[str], tensors: dict[str, Tensor], own: EntityVectors | None = None
    ) -> None:
        super().__init__(max_id=len(tensors["vectors"]), shape=tensors["vectors"].shape[1], unique=False)
        self.vectorizer, self.views, self.own = vectorizer, tuple(views), own
        for name in ("vectors", "known", "means", "basis"):
            self.register_buffer(name, tensors[name], persistent=False)

    @classmethod
    def fit(
        cls,
        table: TextTable,
        source: VectorSource | None,
        *,
        views: Sequence[str],
        max_dim: int | None = None,
        sentences: Sequence[str] = (),
        encoder_kwargs: Mapping[str, Any] | None = None,
        vectors: EntityVectorSource | None = None,
        **skipgram: Any,
    ) -> Self:
        """Encode a table.

        :param source: ``"skipgram"``, a file of word vectors, a Hugging Face encoder, or ``"none"`` to use
            ``vectors`` alone. ``None`` chooses an encoder.
        :param views: which of ``"label"``, ``"names"`` and ``"passage"`` to encode, side by side
        :param max_dim: if given, keep so many principal components, the strongest first, in half precision
        :param sentences: further text to train skip-gram vectors on
        :param encoder_kwargs: as for :func:`~pykeen_ate.text.resolve.make_vectorizer`
        :param vectors: the user's own vectors, as for :func:`~pykeen_ate.text.entity_vectors.read_entity_vectors`
        """
        if (source == NO_TEXT or isinstance(source, NoText)) and vectors is None:
            raise InputError("The encoder 'none' reads no text, so it needs your own vectors (--vectors, vectors=).")
        own = None if vectors is None else read_entity_vectors(vectors).standardized(list(table.positions))
        texts = [*(record.passage for record in table), *(alias for record in table for alias in record.aliases)]
        # A name may be the only place where its word occurs.
        vectorizer = make_vectorizer(
            source, [*texts, *sentences], encoder_kwargs=encoder_kwargs, **{"min_count": 1, **skipgram}
        )
        with torch.random.fork_rng([]):  # loading an encoder draws random numbers, and the cache may spare that
            raw, known = _encode(vectorizer, table, views)
        means = raw.sum(dim=0) / known.sum(dim=0).clamp_min(1)
        rows, known = _with_own(raw.sub_(means).mul_(known), known, own, table)
        basis = torch.empty(0)
        if max_dim is not None:
            sample = rows[:: 1 + len(rows) // _TEXTS_PER_CALL]
            basis = torch.linalg.eigh((sample.T @ sample).double()).eigenvectors.flip(1)[:, :max_dim].float()
            rows = torch.cat([(chunk @ basis).half() for chunk in rows.split(_ROWS_PER_CHUNK)])
        return cls(vectorizer, views, {"vectors": rows, "known": known, "means": means, "basis": basis}, own)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        super()._apply(*args, **kwargs)
        self.vectorizer.to(self.vectors.device)  # the encoder is no submodule, so that PyKEEN cannot reset it
        return self

    def by_view(self, indices: np.ndarray) -> dict[str, Tensor]:
        """Give each view's centred vectors of some records, shape ``(n, dim)``, as far as they were kept."""
        rows = self.vectors[indices].float()
        rows = rows @ self.basis.T if self.basis.numel() else rows
        dim = self.means.shape[-1]
        return {view: rows[:, number * dim : (number + 1) * dim] for number, view in enumerate(self.views)}

    def digest(self) -> str:
        """Hash the vectors, which are not in the state dict, so that a checkpoint of other text is not resumed."""
        return hashlib.sha256(self.vectors.cpu().contiguous().numpy().data).hexdigest()[:16]

    def extend(self, table: TextTable, linked: Collection[str] = ()) -> None:
        """Append entities, in the space of the old ones. Those whose ids are ``linked`` need no known word."""
        vectors, known = self._project(table)
        if unreadable := [
            record.id for record, ok in zip(table, known, strict=True) if not (ok or record.id in linked)
        ]:
            raise InputError(
                f"The text of {len(unreadable)} new entities, such as {unreadable[0]!r}, has no word that the model "
                "knows. Give a name or a description in the words of the training text."
                + ("" if self.own is None else " Nor was its id among the vectors that the model was trained with.")
            )
        self.vectors = torch.cat([self.vectors, vectors])
        self.known = torch.cat([self.known, known])
        self.max_id = len(self.vectors)

    def _project(self, table: TextTable) -> tuple[Tensor, Tensor]:
        """Give further records' vectors in this space, and whether each has a known word."""
        raw, known = (tensor.to(self.vectors.device) for tensor in _encode(self.vectorizer, table, self.views))
        rows, known = _with_own((raw - self.means) * known, known, self.own, table)
        return (rows @ self.basis if self.basis.numel() else rows).to(self.vectors), known

    def with_vectors(self, vectors: EntityVectorSource) -> "FrozenText":
        """Give a copy that knows further vectors of the user's, for the entities that are added to it."""
        if self.own is None:
            raise InputError("This model was trained without vectors of your own, so it cannot read any.")
        own = self.own.updated(read_entity_vectors(vectors))
        return FrozenText(self.vectorizer, self.views, dict(self.named_buffers()), own)

    def revised(self, old: TextTable, new: TextTable, sources: np.ndarray) -> "FrozenText":
        """Give the vectors of another table, in this space. Only text that differs from the old is encoded.

        :param old: the table of these vectors
        :param sources: shape ``(entities,)``; each new record's position in the old table, or -1
        """
        changed = [
            position
            for position, (record, source) in enumerate(zip(new, sources, strict=True))
            if source < 0 or any(_view(record, view) != _view(old[source], view) for view in self.views)
        ]
        tensors = dict(self.named_buffers()) | {"vectors": self.vectors[sources], "known": self.known[sources]}
        if changed:
            tensors["vectors"][changed], tensors["known"][changed] = self._project(TextTable(new[x] for x in changed))
        return FrozenText(self.vectorizer, self.views, tensors, self.own)

    def extended(self, table: TextTable, linked: Collection[str] = ()) -> "FrozenText":
        """Do as :meth:`extend`, but on a copy."""
        copy = FrozenText(self.vectorizer, self.views, dict(self.named_buffers()), self.own)
        copy.extend(table, linked)
        return copy

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        return (self.vectors if indices is None else F.embedding(indices, self.vectors)).to(self.means.dtype)

    def save(self, folder: Path) -> None:
        """Write the vectors and their vectorizer into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        save_file({name: x.cpu().contiguous() for name, x in self.named_buffers()}, folder / self.FILE)
        self.vectorizer.save(folder)
        if self.own is not None:
            self.own.save(folder)

    @classmethod
    def load(cls, folder: Path, *, views: Sequence[str]) -> Self:
        """Read what :meth:`save` wrote. An encoder is not loaded until an entity is added."""
        own = EntityVectors.load(folder) if (folder / EntityVectors.FILE).is_file() else None
        return cls(load_vectorizer(folder, device="cpu"), views, map_tensors(folder / cls.FILE), own)


def _with_own(text: Tensor, known: Tensor, own: EntityVectors | None, table: TextTable) -> tuple[Tensor, Tensor]:
    """Put the views of :func:`_encode` and the user's vectors side by side, and mark the records that have any."""
    text, known = text.flatten(1), known.any(dim=1)[:, 0]
    if own is None:
        return text, known
    vectors, found = (torch.from_numpy(x).to(text.device) for x in own.look_up([record.id for record in table]))
    return torch.cat([text, vectors], dim=1), known | found


def _encode(vectorizer: Vectorizer, table: TextTable, views: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Give unit vectors, shape ``(entities, views, dim)``, and their mask, shape ``(entities, views, 1)``."""
    vectors, known = torch.empty(0), torch.empty(len(table), len(views), 1, dtype=torch.bool)
    for column, view in enumerate(views):
        for start in range(0, max(1, len(table)), _TEXTS_PER_CALL):
            rows = slice(start, start + _TEXTS_PER_CALL)
            part, is_known = vectorizer.encode([_view(table[row], view) for row in range(len(table))[rows]])
            if not column and not start:  # only now is the width known without encoding something else
                vectors = torch.empty(len(table), len(views), part.shape[1])
            vectors[rows, column], known[rows, column, 0] = (
                F.normalize(torch.from_numpy(part)),
                torch.from_numpy(is_known),
            )
    return vectors, known
