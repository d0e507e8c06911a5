"""Where a mention stands in its text, which says much about what it means."""

import enum
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pykeen_ate.arrays import distinct, expand_ranges, has_keys, pack, stable_order, to_starts
from pykeen_ate.mentions import Kind, Mentions
from pykeen_ate.mentions.negation import is_negated
from pykeen_ate.mentions.stems import number_words

__all__ = ["WORD_CUES", "MentionPlaces", "Place"]

#: So many names after a description's first one still count as early.
_EARLY_NAMES = 2
#: Each cue's words, by their distance before the name (negative) or after it.
WORD_CUES = {"word before": (-1,), "two words before": (-2, -1), "word after": (1,), "words around": (-1, 1)}
#: The numbers of a name's senses that the first cue tells apart.
_SENSE_BOUNDS = (1, 3, 8)
_WORD_BITS = 30


class Place(enum.IntEnum):
    """How one entity's text names another."""

    #: "red oak tree" names "oak tree".
    LONGEST_ENDING = 0
    #: It also names "tree".
    ENDING = 1
    #: And "red".
    IN_NAME = 2
    SAME_NAME = 3
    FIRST_IN_DESCRIPTION = 4
    EARLY_IN_DESCRIPTION = 5
    LATE_IN_DESCRIPTION = 6
    #: A description has the name only as a part of a longer one.
    NESTED = 7
    IN_CORPUS = 8
    #: "non-X" or "anti-X"
    NEGATED = 9


class MentionPlaces(NamedTuple):
    """What follows from some mentions, whatever the graph. Names of added entities move no other name's place."""

    #: shape: ``(rows,)``; each row's :class:`Place`, and the length of its text in tokens
    places: np.ndarray
    lengths: np.ndarray
    #: shape: ``(cues, rows)``; a number for each row's place and ambiguity, and one for each of :data:`WORD_CUES`
    cues: np.ndarray
    #: The rows of each entity. A position past the last row stands for a row in which it is the second entity.
    by_entity: np.ndarray
    #: shape: ``(entities + 1,)``; where each entity's start there
    starts: np.ndarray

    @classmethod
    def find(cls, mentions: Mentions, num_old: int, num_entities: int) -> Self:
        """Look at all rows. The entities from ``num_old`` on were added after training."""
        lengths = np.diff(mentions.starts).astype(np.int32)[mentions.sentence]
        places = _places(mentions, lengths, num_old)
        cues = np.empty((1 + len(WORD_CUES), len(mentions)), dtype=np.int32)
        cues[0] = places * (len(_SENSE_BOUNDS) + 1) + np.searchsorted(_SENSE_BOUNDS, mentions.senses)
        for row, distances in zip(cues[1:], WORD_CUES.values(), strict=True):
            row[:] = np.unique(_words(mentions, slice(None), distances), return_inverse=True)[1]
        ends = np.concatenate([mentions.first, mentions.second])
        starts = to_starts(np.bincount(ends, minlength=num_entities))
        return cls(places.astype(np.int8), lengths, cues, stable_order(ends).astype(np.int32), starts)

    def extended(self, mentions: Mentions, num_entities: int, known_cues: Sequence[np.ndarray]) -> "MentionPlaces":
        """Look only at the further rows of ``mentions``, which are those of added entities.

        :param known_cues: what :meth:`cue_words` gives
        """
        num_old, rows = len(self.starts) - 1, np.arange(size := len(self.places), len(mentions))
        # A name's place depends on the other names in its text.
        namers = distinct(mentions.first[rows])
        _, others, swapped = self.of_entities(namers[namers < num_old])
        near = mentions.subset(np.concatenate([rows, others[swapped == 0]]))
        own = self.find(near, num_old, num_entities)
        for numbers, distances, known in zip(own.cues[1:], WORD_CUES.values(), known_cues, strict=True):
            words = _words(near, slice(None), distances)
            further = len(known) + np.unique(words, return_inverse=True)[1]
            numbers[:] = np.where(has_keys(known, words), known.searchsorted(words), further)
        tables = (np.concatenate([x, y[..., : len(rows)]], axis=-1) for x, y in zip(self[:3], own[:3], strict=True))

        ends = np.concatenate([mentions.first[rows], mentions.second[rows]])
        starts, order = np.pad(self.starts, (0, num_entities - num_old), mode="edge"), stable_order(ends)
        moved = self.by_entity + (self.by_entity >= size) * np.int32(len(rows))
        by_entity = np.insert(moved, starts[ends[order] + 1], np.concatenate([rows, len(mentions) + rows])[order])
        starts += to_starts(np.bincount(ends, minlength=num_entities))
        return MentionPlaces(next(tables), next(tables), next(tables), by_entity, starts)

    def cue_words(self, mentions: Mentions) -> list[np.ndarray]:
        """Give, for each of :data:`WORD_CUES`, the sorted words that its numbers stand for."""
        tables = []
        for numbers, distances in zip(self.cues[1:], WORD_CUES.values(), strict=True):
            examples = np.zeros(numbers.max(initial=-1) + 1, dtype=np.int64)
            examples[numbers] = np.arange(len(numbers))
            tables.append(_words(mentions, examples, distances))
        return tables

    def of_entities(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List some entities' rows: each one's entity's position, the row, and 1 where that entity is its second."""
        owners, found = expand_ranges(self.starts[entities], self.starts[entities + 1])
        swapped, rows = np.divmod(self.by_entity[found].astype(np.int64), max(1, len(self.places)))
        return owners, rows, swapped


def _places(mentions: Mentions, lengths: np.ndarray, num_old: int) -> np.ndarray:
    # A text that names an added entity is stored once more, so it is known by its words and not by its position.
    texts = np.unique(pack(mentions.first, number_words(mentions.texts)[1][mentions.sentence]), return_inverse=True)[1]
    positions = pack(texts, mentions.second_start)

    def count_earlier(is_counted: np.ndarray) -> np.ndarray:
        """Count, for each row, the earlier positions in its text at which a counted row names an old entity."""
        counted = distinct(positions[is_counted & (mentions.second < num_old)])
        return np.subtract(counted.searchsorted(positions), counted.searchsorted(pack(texts, np.zeros_like(texts))))

    kinds = mentions.kinds[mentions.sentence]
    in_name, at_start = kinds == Kind.NAME, mentions.second_start == 0
    is_ending = in_name & ~at_start & (mentions.second_end == lengths)
    earlier_names = count_earlier((kinds == Kind.DESCRIPTION) & (mentions.nested == 0))
    conditions = {
        Place.NEGATED: is_negated(mentions),
        Place.IN_CORPUS: kinds == Kind.CORPUS,
        Place.SAME_NAME: in_name & at_start & (mentions.second_end == lengths),
        Place.LONGEST_ENDING: is_ending & (count_earlier(is_ending) == 0),
        Place.ENDING: is_ending,
        Place.IN_NAME: in_name,
        Place.NESTED: mentions.nested > 0,
        Place.FIRST_IN_DESCRIPTION: earlier_names == 0,
        Place.EARLY_IN_DESCRIPTION: earlier_names <= _EARLY_NAMES,
    }
    return np.select(list(conditions.values()), list(conditions), Place.LATE_IN_DESCRIPTION)


def _words(mentions: Mentions, rows: np.ndarray | slice, distances: tuple[int, ...]) -> np.ndarray:
    """Give one number for some rows' kind of text and their words at one or two distances from the name."""
    sentences = mentions.sentence[rows]
    cues, lengths = mentions.kinds[sentences].astype(np.int64), np.diff(mentions.starts).astype(np.int32)[sentences]
    for distance in distances:
        slots = (mentions.second_start[rows] if distance < 0 else mentions.second_end[rows] - 1) + distance
        words = mentions.tokens.take(mentions.starts[sentences] + slots, mode="clip")
        cues = cues << _WORD_BITS | np.where((slots >= 0) & (slots < lengths), words + 1, 0)
    return cues
