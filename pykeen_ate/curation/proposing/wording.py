"""How a graph words its names, and what the difference between two names says there."""

import collections
import difflib
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pykeen_ate.curation.common.names import fold
from pykeen_ate.text.table import EXACT, TextRecord
from pykeen_ate.text.tokens import stem, tokenize

__all__ = ["LABEL", "Name", "Wording", "abbreviation_fit", "read_names", "stems_of"]

LABEL = "label"
#: Two names count as variants if each has at most so many words that the other lacks.
_MAX_SWAPPED = 2
_SMALL_WORDS = frozenset(["a", "an", "the", "of", "in", "on", "for", "to", "by", "with", "and", "s"])
_ABBREVIATION = re.compile(r"(?=(?:.*[A-Z]){2})[\w/&.+-]{2,12}")
_NUMBER, _WORD = re.compile(r"\d+"), re.compile(r"[^\W_]+")
#: An abbreviation with more letters is no surer than one with so many.
_MAX_LETTERS = 5


class Name(NamedTuple):
    """A label or a synonym, ready for comparing."""

    text: str
    #: :data:`LABEL`, or a synonym's scope.
    scope: str
    #: Its letters and digits alone.
    spelling: str
    #: A word for each of its stems, but those of small words.
    words: dict[str, str]
    stems: frozenset[str]
    initials: str
    #: The letters of a name such as ``MALDI-TOF``, and nothing for any other.
    abbreviation: str
    #: Those of its words that have several capitals, in lower case.
    capitals: tuple[str, ...]

    @property
    def is_exact(self) -> bool:
        """Whether it means the same as its term."""
        return self.scope in (LABEL, EXACT)

    def words_beside(self, other: "Name") -> str:
        """Give the words that another name lacks."""
        return " ".join(word for own, word in self.words.items() if own not in other.stems)


def read_names(record: TextRecord, language: str) -> list[Name]:
    """Give a term's label, and then its synonyms."""
    names = []
    for text, scope in [(record.label, LABEL), *record.scoped_aliases.items()]:
        tokens = [token for token in tokenize(text, language) if token[0].isalnum() or token == "+"] or [fold(text)]
        content = [token for token in tokens if token not in _SMALL_WORDS or token == tokens[-1]]  # "vitamin A"
        spelling, words = "".join(tokens), dict(zip(stem(content, language), content, strict=True))
        initials, abbreviation = "".join(word[:1] for word in content), spelling * bool(_ABBREVIATION.fullmatch(text))
        capitals = tuple(word.lower() for word in _WORD.findall(text) if _ABBREVIATION.fullmatch(word))
        names.append(Name(text, scope, spelling, words, frozenset(words), initials, abbreviation, capitals))
    return names


def stems_of(text: str, language: str) -> set[str]:
    """Give the stems of a text's words."""
    return set(stem(tokenize(text, language), language))


class Wording:
    """Learns which words tell terms apart, as "increased" and "decreased" do, and which do not, as "high" and "raised".

    :param terms: each term's names
    :param neighbours: the labels of different terms that are spelt alike
    """

    def __init__(self, terms: Sequence[list[Name]], neighbours: Iterable[tuple[Name, Name]]) -> None:
        self._size = len(terms)
        self._bearers = collections.Counter(own for names in terms for own in names[0].stems)
        self._synonyms = _Swaps((names[0], name) for names in terms for name in names if name.scope == EXACT)
        self._contrasts = _Swaps(neighbours)

    def weight(self, stems: Iterable[str]) -> float:
        """Sum how rare some stems are among the labels."""
        return math.fsum(math.log((self._size + 2) / (self._bearers[own] + 1)) for own in stems)

    def compare(self, one: Name, other: Name) -> dict[str, float]:
        """Describe how a name differs from one that it may duplicate."""
        is_same, swap = one.spelling == other.spelling, _swap(one, other)
        fit, letters = max(_abbreviation(one, other), _abbreviation(other, one))
        ours, theirs = one.stems - other.stems, other.stems - one.stems
        leanings = [self._synonyms.log_share(own) - self._contrasts.log_share(own) for own in sorted(ours | theirs)]
        return {
            "same name": is_same and one.scope == other.scope == LABEL,
            "same synonym": is_same and other.is_exact,
            "same loose synonym": is_same and not other.is_exact,
            "same words": (is_same or one.stems == other.stems) and other.is_exact,
            "initials": fit == 1,
            "abbreviation": fit,
            "letters of the abbreviation": fit * min(letters, _MAX_LETTERS),
            "swaps synonyms": math.log1p(self._synonyms.swaps[swap]) if swap else 0,
            "swaps contrasts": math.log(max(1, self._contrasts.swaps[swap])) if swap else 0,
            "adds words": bool(ours) and not theirs,
            "lacks words": bool(theirs) and not ours,
            "share that is ours alone": self.weight(ours) / self.weight(one.stems),
            "share that is theirs alone": self.weight(theirs) / self.weight(other.stems),
            "most telling word": min(leanings, default=0) if swap else 0,
            "least telling word": max(leanings, default=0) if swap else 0,
            "other numbers": _NUMBER.findall(one.text) != _NUMBER.findall(other.text),
        }


class _Swaps:
    """Counts the words by which pairs of names differ: together, and each alone."""

    #: How many swaps the counts are smoothed with, and among how many words.
    _PRIOR_SWAPS, _PRIOR_WORDS = 200, 500

    def __init__(self, pairs: Iterable[tuple[Name, Name]]) -> None:
        found = [swap for pair in pairs if (swap := _swap(*pair))]
        self.swaps, self._total = collections.Counter(found), len(found)
        self._stems = collections.Counter(own for swap in found for side in swap for own in side)

    def log_share(self, own: str) -> float:
        """Give the log of the share of swaps that have a stem."""
        return math.log((self._stems[own] + self._PRIOR_SWAPS / self._PRIOR_WORDS) / (self._total + self._PRIOR_SWAPS))


def _swap(one: Name, other: Name) -> frozenset[frozenset[str]] | None:
    """Give the words that each name has alone, if they are few and the names share others."""
    own = one.stems - other.stems, other.stems - one.stems
    return frozenset(own) if 0 < max(map(len, own)) <= _MAX_SWAPPED and one.stems & other.stems else None


def abbreviation_fit(letters: str, words: Sequence[str]) -> float:
    """Say from 0 to 1 how well letters abbreviate words. They must come in order, and start as the first word does."""
    spelling = "".join(words)
    rest = iter(spelling)
    if not 1 < len(letters) < len(spelling) or letters[0] != spelling[0] or not all(x in rest for x in letters):
        return 0.0
    blocks = difflib.SequenceMatcher(None, letters, "".join(word[:1] for word in words)).get_matching_blocks()
    return sum(block.size for block in blocks) ** 2 / (len(letters) * len(words))


def _abbreviation(short: Name, long: Name) -> tuple[float, int]:
    """Give how well one name abbreviates another, or the words that the other has alone, and with how many letters."""
    words = list(long.words.values())
    options = [(short.abbreviation, words)]
    if set(short.capitals) >= set(own := short.words_beside(long).split()):
        options.append(("".join(own), long.words_beside(short).split()))
    return max((abbreviation_fit(letters, words), len(letters)) for letters, words in options)
