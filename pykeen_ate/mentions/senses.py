"""Telling from its sentence which of several entities a name stands for."""

import dataclasses

import numpy as np

from pykeen_ate.arrays import first_of_groups, pack
from pykeen_ate.mentions.shards import Shard
from pykeen_ate.text.table import TextTable
from pykeen_ate.text.vectorizer import Vectorizer

__all__ = ["resolve_names"]

#: Added to the cosine of an entity whose main name it is, and of one that the document also names unambiguously.
_MAIN_NAME_BONUS, _NAMED_ELSEWHERE_BONUS = 0.1, 0.1
#: The context cannot tell entities apart whose scores are closer than this, so both stay.
_MARGIN = 0.02


def resolve_names(shard: Shard, entities: TextTable, entity_ids: np.ndarray, vectorizer: Vectorizer) -> Shard:
    """Keep of each name's bearers the one whose name and description are most like the sentence.

    :param entity_ids: For each of the shard's entity numbers, its position in ``entities``.
    :param vectorizer: Any. A run's own has the entities' vectors in its cache already.
    """
    links = shard.links
    is_new_name = first_of_groups(pack(links["sentence"], links["start"])) | first_of_groups(links["end"])
    names = np.cumsum(is_new_name) - 1
    # A user's own spans have one sense, even where two of them mark the same words.
    is_open = (np.bincount(names)[names] > 1) & (links["senses"] > 1)
    if not is_open.any():
        return shard
    sentences = [shard.texts[sentence] for sentence in links["sentence"][is_open].tolist()]
    passages = [entities[entity].passage for entity in entity_ids[links["entity"][is_open]].tolist()]
    scores = _MAIN_NAME_BONUS * (links["name_rank"] == 0)
    scores[is_open] += _cosines(vectorizer, sentences, passages)
    documents = np.unique(shard.sources, return_inverse=True)[1]
    named = pack(documents[links["sentence"]], links["entity"])
    scores += _NAMED_ELSEWHERE_BONUS * np.isin(named, named[~is_open])
    best = np.maximum.reduceat(scores, np.flatnonzero(is_new_name))
    return dataclasses.replace(shard, links=links[~is_open | (scores >= best[names] - _MARGIN)])


def _cosines(vectorizer: Vectorizer, left: list[str], right: list[str]) -> np.ndarray:
    """Compare two lists of texts pair by pair, encoding each distinct text once."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys([*left, *right]))}
    vectors, _ = vectorizer.encode(list(numbers))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    return np.einsum("nd,nd->n", vectors[[numbers[text] for text in left]], vectors[[numbers[text] for text in right]])
