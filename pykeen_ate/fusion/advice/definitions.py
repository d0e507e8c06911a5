"""What an English definition says of a name in it: that the term is a kind of that, or that it is not."""

import numpy as np

from pykeen_ate.fusion.text import Text
from pykeen_ate.fusion.text_links import Place
from pykeen_ate.mentions import Kind
from pykeen_ate.text.tokens import stem

__all__ = ["Definitions"]

#: A definition's *opening* is its first noun phrase, as in "a large kind of saxophone". These words end it.
_ENDS_OPENING = """
    that which who whose where when in of with without for from by to on at as into between within during through
    used having inhering formed composed located based made consisting containing , . ; : ( )
"""
#: After these, "of" does not end it.
_KINDS = "kind type form sort class subtype subclass variety category"
#: What denies the name that follows, with or without an article.
_DENIALS = (
    *("not", "no", "nor", "never", "without", "lacking", "unlike", "except", "lack of", "absence of", "opposite of"),
    *("opposite to", "instead of", "rather than", "other than", "distinct from", "confused with", "opposed to"),
)
_ARTICLES = "a an the any"
#: An opening has at most so many tokens before the name.
_LONGEST = 10


class Definitions:
    """Reads rows of a text's mentions. Rows and masks have shape ``(n,)``."""

    def __init__(self, text: Text) -> None:
        self.mentions, self._places = text.mentions, text.places
        self._numbers = {word: number for number, word in enumerate(self.mentions.words)}

    def _tokens(self, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Give the tokens in ``(n, k)`` slots of the rows' sentences, and -1 outside them."""
        sentences = self.mentions.sentence[rows, None]
        positions = self.mentions.starts[sentences] + slots
        is_inside = (slots >= 0) & (positions < self.mentions.starts[sentences + 1])
        return np.where(is_inside, self.mentions.tokens.take(positions, mode="clip"), -1)

    def _is_among(self, tokens: np.ndarray, words: str) -> np.ndarray:
        numbers = [self._numbers[own] for own in stem(words.split()) if own in self._numbers]
        return (tokens[..., None] == numbers).any(axis=-1)

    def of_entities(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the rows in which some entities' own text names another: each one's entity's position, and the row."""
        owners, rows, swapped = self._places.of_entities(entities)
        is_own = (swapped == 0) & self.is_own_text(rows)
        return owners[is_own], rows[is_own]

    def named_among(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the pairs of some entities in which the first one's text names the second."""
        owners, rows = self.of_entities(entities)
        is_among = np.isin(self.mentions.second[rows], entities)
        return entities[owners[is_among]], self.mentions.second[rows[is_among]]

    def is_own_text(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows of an entity's names and description, as opposed to those of a corpus."""
        return self.mentions.kinds[self.mentions.sentence[rows]] != Kind.CORPUS

    def opens(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows whose name lies in the opening of a definition, and is not denied."""
        mentions, sentences = self.mentions, self.mentions.sentence[rows]
        starts = mentions.second_start[rows]
        tokens = self._tokens(rows, starts[:, None] + np.arange(-_LONGEST - 1, 0))
        is_kind_of = self._is_among(tokens[:, :-1], _KINDS) & self._is_among(tokens[:, 1:], "of")
        has_ended = (self._is_among(tokens[:, 1:], _ENDS_OPENING) & ~is_kind_of).any(axis=1)
        is_first = (mentions.kinds[sentences] == Kind.DESCRIPTION) & (mentions.offsets[sentences] == 0)
        return is_first & (starts <= _LONGEST) & ~has_ended & ~self.is_negated(rows)

    def names_genus(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows whose name ends that opening, and is no part of a longer one: the term is a kind of that."""
        after = self._tokens(rows, self.mentions.second_end[rows, None])[:, 0]
        is_last = (after < 0) | self._is_among(after, _ENDS_OPENING)
        return self.opens(rows) & is_last & (self.mentions.nested[rows] == 0)

    def ends_name(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows whose name ends a longer name, as "oak" ends "red oak"."""
        return np.isin(self._places.places[rows], [Place.LONGEST_ENDING, Place.ENDING])

    def denies(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows whose name follows a denial in a definition, as in "not a cake" or "lacking icing"."""
        ends = self.mentions.second_start[rows, None]
        ends = ends - self._is_among(self._tokens(rows, ends - 1), _ARTICLES)
        tokens = self._tokens(rows, ends + np.arange(-2, 0))
        found = np.zeros(len(rows), dtype=bool)
        for phrase in _DENIALS:
            *first, last = phrase.split()
            found |= self._is_among(tokens[:, 1], last) & (self._is_among(tokens[:, 0], first[0]) if first else True)
        is_defining = self.mentions.kinds[self.mentions.sentence[rows]] == Kind.DESCRIPTION
        return found & is_defining & (self.mentions.nested[rows] == 0)

    def is_negated(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows that are no support for their name: those that deny it, and those such as "non-cake"."""
        return self.denies(rows) | (self._places.places[rows] == Place.NEGATED)
