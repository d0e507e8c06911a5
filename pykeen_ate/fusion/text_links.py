"""Where a mention stands in its text, which says much about what it means."""

import enum
from typing import NamedTuple, Self

import numpy as np

from pykeen_ate.arrays import distinct, expand_ranges, pack, stable_order, to_starts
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
            row[:] = np.unique(_words(mentions, lengths, distances), return_inverse=True)[1]
        ends = np.concatenate([mentions.first, mentions.second])
        starts = to_starts(np.bincount(ends, minlength=num_entities))
        return cls(places.astype(np.int8), lengths, cues, stable_order(ends).astype(np.int32), starts)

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


def _words(mentions: Mentions, lengths: np.ndarray, distances: tuple[int, ...]) -> np.ndarray:
    """Give one number for each row's kind of text and its words at some distances from the name."""
    cues = mentions.kinds[mentions.sentence].astype(np.int64)
    for distance in distances:
        slots = (mentions.second_start if distance < 0 else mentions.second_end - 1) + distance
        words = mentions.tokens.take(mentions.starts[mentions.sentence] + slots, mode="clip")
        cues = cues * (len(mentions.words) + 1) + np.where((slots >= 0) & (slots < lengths), words + 1, 0)
    return cues
