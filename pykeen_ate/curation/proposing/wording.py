"""How a graph words its names, and what the difference between two names says there."""

import collections
import difflib
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pykeen_ate.curation.common.names import fold
from pykeen_ate.text.table import EXACT, TextRecord
from pykeen_ate.text.tokens import stem, tokenize

__all__ = ["LABEL", "NAME_FEATURES", "Name", "Wording", "abbreviates", "initials_of", "read_names", "stems_of"]

LABEL = "label"
#: The keys of :meth:`Wording.compare`.
NAME_FEATURES = (
    *("same name", "same synonym", "same loose synonym", "same words"),
    *("initials", "abbreviation", "letters of the abbreviation", "swaps synonyms", "swaps contrasts"),
    *("share that is ours alone", "share that is theirs alone", "words that are ours alone"),
    *("words that are theirs alone", "shared words", "chance of dropping theirs", "most telling word"),
    *("least telling word", "other numbers", "only one denies", "ours is an abbreviation"),
    *("theirs is the label", "theirs is loose"),
)
#: Two names count as variants if each has at most so many words that the other lacks.
_MAX_SWAPPED = 2
_SMALL_WORDS = frozenset(["a", "an", "the", "of", "in", "on", "for", "to", "by", "with", "and", "s"])
_DENIALS = frozenset(["non", "not", "no", "anti", "without", "lacking", "absent", "absence"])
_ABBREVIATION = re.compile(r"(?=(?:.*[A-Z]){2})[\w/&.+-]{2,12}")
_NUMBER, _WORD = re.compile(r"\d+"), re.compile(r"[^\W_]+")
#: An abbreviation with more letters is no surer than one with so many.
_MAX_LETTERS = 5
_LEAST_LOG_CHANCE = -10.0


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
    numbers: tuple[str, ...]
    #: Whether it has a word such as "non" or "without".
    denies: bool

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
        marks = abbreviation, capitals, tuple(_NUMBER.findall(text)), not _DENIALS.isdisjoint(tokens)
        names.append(Name(text, scope, spelling, words, frozenset(words), initials, *marks))
    return names


def stems_of(text: str, language: str) -> set[str]:
    """Give the stems of a text's words."""
    return set(stem(tokenize(text, language), language))


def initials_of(text: str, language: str) -> str:
    """Give the first letters of a text's words, but for small words."""
    return "".join(word[0] for word in tokenize(text, language) if word[0].isalnum() and word not in _SMALL_WORDS)


class Wording:
    """Learns which words tell terms apart, as "increased" and "decreased" do, and which do not, as "high" and "raised".

    :param terms: each term's names
    :param neighbours: the labels of different terms that are spelt alike
    """

    def __init__(self, terms: Sequence[list[Name]], neighbours: Iterable[tuple[Name, Name]]) -> None:
        bearers = collections.Counter(own for names in terms for own in names[0].stems)
        self._rarest = math.log(len(terms) + 2)
        self._rarities = {own: self._rarest - math.log(count + 1) for own, count in bearers.items()}
        self._synonyms = _Differences((names[0], name) for names in terms for name in names if name.scope == EXACT)
        self._contrasts = _Differences(neighbours)

    def rarity(self, own: str) -> float:
        """Say how rare a stem is among the labels."""
        return self._rarities.get(own, self._rarest)

    def share(self, part: Iterable[str], whole: Iterable[str]) -> float:
        """Give the share that some stems have of others, each weighed by its rarity."""
        return math.fsum(map(self.rarity, part)) / math.fsum(map(self.rarity, whole))

    def relate(self, own: str, other: str) -> tuple[float, float]:
        """Say from 0 to 1 how far two stems mean the same in this graph, and how far they tell its terms apart."""
        if own == other:
            return 1.0, 0.0
        return self._synonyms.chance_of_swap(own, other), self._contrasts.chance_of_swap(own, other)

    def chance_of_dropping(self, own: str) -> float:
        """Say how often a synonym adds or drops a stem, with nothing in its place."""
        return self._synonyms.chance_of_dropping(own)

    def compare(self, one: Name, other: Name) -> dict[str, float]:
        """Describe how a name differs from one that it may duplicate."""
        is_same = one.spelling == other.spelling
        ours, theirs = (frozenset(),) * 2 if is_same else (one.stems - other.stems, other.stems - one.stems)
        fit, letters = max(abbreviates(one, other), abbreviates(other, one))
        chances = [self._synonyms.chance_of_differing(own) for own in theirs]
        leanings = [self._synonyms.log_share(own) - self._contrasts.log_share(own) for own in ours | theirs]
        return {
            "same name": is_same and one.scope == other.scope == LABEL,
            "same synonym": is_same and other.is_exact,
            "same loose synonym": is_same and not other.is_exact,
            "same words": not ours and not theirs and other.is_exact,
            "initials": fit == 1,
            "abbreviation": fit,
            "letters of the abbreviation": fit * min(letters, _MAX_LETTERS),
            "swaps synonyms": math.log1p(self._synonyms.count_swaps(ours, theirs)),
            # The two names themselves may be one of the contrasts.
            "swaps contrasts": math.log(max(1, self._contrasts.count_swaps(ours, theirs))),
            "share that is ours alone": self.share(ours, one.stems),
            "share that is theirs alone": self.share(theirs, other.stems),
            "words that are ours alone": math.log1p(len(ours)),
            "words that are theirs alone": math.log1p(len(theirs)),
            "shared words": math.log1p(len(one.stems) - len(ours)),
            "chance of dropping theirs": max(math.fsum(map(math.log, chances)), _LEAST_LOG_CHANCE),
            "most telling word": min(leanings, default=0),
            "least telling word": max(leanings, default=0),
            "other numbers": one.numbers != other.numbers,
            "only one denies": one.denies != other.denies,
            "ours is an abbreviation": bool(one.abbreviation),
            "theirs is the label": other.scope == LABEL,
            "theirs is loose": not other.is_exact,
        }


class _Differences:
    """Counts the stems by which pairs of names differ: each alone, and each with one that takes its place."""

    #: How many pairs the shares are smoothed with, and among how many words.
    _PRIOR_PAIRS, _PRIOR_WORDS = 200, 500

    def __init__(self, pairs: Iterable[tuple[Name, Name]]) -> None:
        self._total = 0
        self._differing, self._shared = collections.Counter[str](), collections.Counter[str]()
        self._swapped = collections.Counter[str]()
        self._swaps = collections.Counter[tuple[str, str]]()
        for one, other in pairs:
            ours, theirs = one.stems - other.stems, other.stems - one.stems
            self._total += 1
            self._differing.update(ours | theirs)
            self._shared.update(one.stems & other.stems)
            if max(len(ours), len(theirs)) <= _MAX_SWAPPED:
                self._swapped.update(ours | theirs)
                self._swaps.update(itertools.product(ours or [""], theirs or [""]))
                self._swaps.update(itertools.product(theirs or [""], ours or [""]))

    def count_swaps(self, ours: frozenset[str], theirs: frozenset[str]) -> int:
        """Count how often some stems took the place of others, or of none. The rarest swap among them counts."""
        if not 0 < max(len(ours), len(theirs)) <= _MAX_SWAPPED:
            return 0
        fewer, more = sorted((ours, theirs), key=len)
        return min(max(self._swaps[own, other] for other in [*fewer, ""]) for own in more)

    def chance_of_swap(self, own: str, other: str) -> float:
        """Give how often one stem takes the other's place, as a share of the swaps of the one that has fewer."""
        count = self._swaps.get((own, other), 0)
        return count and count / (min(self._swapped[own], self._swapped[other]) + 1)

    def chance_of_differing(self, own: str) -> float:
        """Give the share of the pairs with a stem in which only one name has it."""
        return (self._differing[own] + 0.5) / (self._differing[own] + self._shared[own] + 2)

    def chance_of_dropping(self, own: str) -> float:
        """Give the share of the pairs with a stem in which the other name has nothing in its place."""
        return self._swaps[own, ""] / (self._differing[own] + self._shared[own] + 2)

    def log_share(self, own: str) -> float:
        """Give the log of the share of all pairs that differ by a stem."""
        prior = self._PRIOR_PAIRS / self._PRIOR_WORDS
        return math.log((self._differing[own] + prior) / (self._total + self._PRIOR_PAIRS))


def _fit(letters: str, words: Sequence[str]) -> float:
    """Say from 0 to 1 how well letters abbreviate words. They must come in order, and start as the first word does."""
    spelling = "".join(words)
    rest = iter(spelling)
    if not 1 < len(letters) < len(spelling) or letters[0] != spelling[0] or not all(x in rest for x in letters):
        return 0.0
    blocks = difflib.SequenceMatcher(None, letters, "".join(word[:1] for word in words)).get_matching_blocks()
    return sum(block.size for block in blocks) ** 2 / (len(letters) * len(words))


def abbreviates(short: Name, long: Name) -> tuple[float, int]:
    """Give how well one name abbreviates another, or the words that the other has alone, and with how many letters."""
    if not short.abbreviation and not short.capitals:
        return 0.0, 0
    options = [(short.abbreviation, list(long.words.values())), (short.abbreviation, _WORD.findall(long.text.lower()))]
    if set(short.capitals) >= set(own := short.words_beside(long).split()):
        options.append(("".join(own), long.words_beside(short).split()))
    return max((_fit(letters, words), len(letters)) for letters, words in options)
