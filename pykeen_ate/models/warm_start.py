"""Starting a model from the weights of one that was trained on an earlier release of its graph."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import torch
from pykeen.models import Model
from pykeen.nn import Embedding
from torch import Tensor

from pykeen_ate.errors import InputError
from pykeen_ate.nn import TextEnhancedRepresentation, WordAlignedRepresentation
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.tokens import tokenize

__all__ = ["Successors", "carry_over"]


@dataclasses.dataclass(frozen=True)
class Successors:
    """The entities, or the relations, of a graph's next release."""

    table: TextTable
    #: Shape ``(len(table),)``; each record's number in the earlier release, or -1 if it is new.
    sources: np.ndarray


@torch.no_grad()
def carry_over(old: Model, new: Model, entities: Successors, relations: Successors) -> None:
    """Give a model the weights of an older one that has the same settings.

    Old entities and relations keep their vectors. A new entity starts from its text: through the model's own map of
    text if it has one, and otherwise among the old entities that share its words. A new relation starts as any does.
    """
    weights, rows = old.state_dict(), []
    for kind, release in (("entity", entities), ("relation", relations)):
        for (_, theirs), (wrapper, ours) in zip(_tables(old, kind), _tables(new, kind), strict=True):
            ids_per_record = ours.max_id // len(release.table)  # 2 for relations with their inverses
            sources = torch.from_numpy(release.sources).repeat_interleave(ids_per_record)
            offsets = torch.arange(len(sources)) % ids_per_record
            table, is_old = ours._embeddings.weight, sources >= 0
            table[is_old] = theirs._embeddings.weight[(sources * ids_per_record + offsets)[is_old]].to(table)
            rows.append((kind, wrapper, table, is_old))
    tables = {table.data_ptr() for _, _, table, _ in rows}
    shared = {key for key, weight in new.state_dict().items() if weight.data_ptr() not in tables}
    new.load_state_dict({key: weight for key, weight in weights.items() if key in shared}, strict=False)

    for kind, wrapper, table, is_old in rows:
        if isinstance(wrapper, TextEnhancedRepresentation):  # its text is added to the embedding
            table[~is_old] = 0
        elif kind == "entity" and isinstance(wrapper, WordAlignedRepresentation):
            table[~is_old] = wrapper.from_words((~is_old).nonzero().squeeze(1))
        elif kind == "entity" and not is_old.all():
            _start_among_like_entities(table, is_old.numpy(), entities.table)
    new.post_parameter_update()


def _tables(model: Model, kind: str) -> Iterator[tuple[object, Embedding]]:
    """Yield each representation of the entities or of the relations, with its embedding."""
    for representation in getattr(model, f"{kind}_representations", [None]):
        is_wrapper = isinstance(representation, TextEnhancedRepresentation | WordAlignedRepresentation)
        embedding = representation.base if is_wrapper else representation
        if type(embedding) is not Embedding:
            raise InputError(
                f"{type(model).__name__} has weights that are no plain table of entities or relations, so they cannot "
                "be carried over to another release. Train anew."
            )
        yield representation, embedding


def _start_among_like_entities(table: Tensor, is_old: np.ndarray, entities: TextTable) -> None:
    """Set each new row to the mean of the old rows that share a word with it, where rare words count most."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    words = TfidfVectorizer(analyzer=tokenize).fit_transform([record.passage for record in entities])
    old, new = words[is_old], words[~is_old]
    new = new.multiply(old.sum(axis=0) > 0).tocsr()  # a word that no old entity has says nothing
    word_vectors = normalize(old.T, norm="l1") @ table[is_old].cpu().numpy()
    starts = normalize(new, norm="l1") @ word_vectors
    has_words = np.asarray(new.sum(axis=1)).ravel() > 0
    table[np.flatnonzero(~is_old)[has_words]] = torch.from_numpy(starts[has_words]).to(table)
