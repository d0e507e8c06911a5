"""Frozen vectors of the entities' text, which can be extended to entities added later."""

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
from pykeen_ate.text.resolve import VectorSource, load_vectorizer, make_vectorizer
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.vectorizer import Vectorizer

__all__ = ["FrozenText"]

_MAX_NAMES = 6
_TEXTS_PER_CALL, _ROWS_PER_CHUNK = 2**17, 2**13


def _view(record: TextRecord, name: str) -> str:
    return ", ".join(record.names[:_MAX_NAMES]) if name == "names" else getattr(record, name)


class FrozenText(Representation):
    """Centred text vectors. They are buffers, so PyKEEN's resets leave them alone.

    Build it with :meth:`fit`. A text without a known word has the zero vector, and ``known`` is ``False`` for it.
    """

    FILE = "text_vectors.safetensors"
    vectors: Tensor
    known: Tensor
    means: Tensor
    basis: Tensor

    def __init__(self, vectorizer: Vectorizer, views: Sequence[str], tensors: dict[str, Tensor]) -> None:
        super().__init__(max_id=len(tensors["vectors"]), shape=tensors["vectors"].shape[1], unique=False)
        self.vectorizer, self.views = vectorizer, tuple(views)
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
        **skipgram: Any,
    ) -> Self:
        """Encode a table.

        :param source: ``"skipgram"``, a file of word vectors, or a Hugging Face encoder; ``None`` chooses one
        :param views: which of ``"label"``, ``"names"`` and ``"passage"`` to encode, side by side
        :param max_dim: if given, keep so many principal components, the strongest first, in half precision
        :param sentences: further text to train skip-gram vectors on
        :param encoder_kwargs: as for :func:`~pykeen_ate.text.resolve.make_vectorizer`
        """
        texts = [*(record.passage for record in table), *(alias for record in table for alias in record.aliases)]
        # A name may be the only place where its word occurs.
        vectorizer = make_vectorizer(
            source, [*texts, *sentences], encoder_kwargs=encoder_kwargs, **{"min_count": 1, **skipgram}
        )
        raw, known = _encode(vectorizer, table, views)
        means = raw.sum(dim=0) / known.sum(dim=0).clamp_min(1)
        vectors, basis = raw.sub_(means).mul_(known).flatten(1), torch.empty(0)
        if max_dim is not None:
            sample = vectors[:: 1 + len(vectors) // _TEXTS_PER_CALL]
            basis = torch.linalg.eigh((sample.T @ sample).double()).eigenvectors.flip(1)[:, :max_dim].float()
            vectors = torch.cat([(chunk @ basis).half() for chunk in vectors.split(_ROWS_PER_CHUNK)])
        return cls(
            vectorizer, views, {"vectors": vectors, "known": known.any(dim=1)[:, 0], "means": means, "basis": basis}
        )

    def extend(self, table: TextTable, linked: Collection[str] = ()) -> None:
        """Append entities, in the space of the old ones. Those whose ids are ``linked`` need no known word."""
        vectors, known = self._project(table)
        if unreadable := [
            record.id for record, ok in zip(table, known, strict=True) if not (ok or record.id in linked)
        ]:
            raise InputError(
                f"The text of {len(unreadable)} new entities, such as {unreadable[0]!r}, has no word that the model "
                "knows. Give a name or a description in the words of the training text."
            )
        self.vectors = torch.cat([self.vectors, vectors])
        self.known = torch.cat([self.known, known])
        self.max_id = len(self.vectors)

    def _project(self, table: TextTable) -> tuple[Tensor, Tensor]:
        """Give further records' vectors in this space, and whether each has a known word."""
        self.vectorizer.to(self.vectors.device)
        raw, known = (tensor.to(self.vectors.device) for tensor in _encode(self.vectorizer, table, self.views))
        vectors = ((raw - self.means) * known).flatten(1)
        return (vectors @ self.basis if self.basis.numel() else vectors).to(self.vectors), known.any(dim=1)[:, 0]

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
        return FrozenText(self.vectorizer, self.views, tensors)

    def extended(self, table: TextTable, linked: Collection[str] = ()) -> "FrozenText":
        """Do as :meth:`extend`, but on a copy."""
        copy = FrozenText(self.vectorizer, self.views, dict(self.named_buffers()))
        copy.extend(table, linked)
        return copy

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        return (self.vectors if indices is None else F.embedding(indices, self.vectors)).to(self.means.dtype)

    def save(self, folder: Path) -> None:
        """Write the vectors and their vectorizer into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        save_file({name: x.cpu().contiguous() for name, x in self.named_buffers()}, folder / self.FILE)
        self.vectorizer.save(folder)

    @classmethod
    def load(cls, folder: Path, *, views: Sequence[str]) -> Self:
        """Read what :meth:`save` wrote. An encoder is not loaded until an entity is added."""
        return cls(load_vectorizer(folder), views, map_tensors(folder / cls.FILE))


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
