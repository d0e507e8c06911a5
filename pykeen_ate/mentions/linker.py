"""Finding the names and aliases of entities in text.

Names match by their Snowball stems. English function words, such as "in", name nothing. Chinese characters and Hiragana
match character by character, and so do Thai, Lao, Khmer, Burmese, Tibetan and Korean unless the language is English.
Such a match may lie inside a longer word. Katakana matches as a whole word.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

import numpy as np

from pykeen_ate.arrays import expand_ranges, first_of_groups, look_up, pack, to_starts
from pykeen_ate.errors import InputError
from pykeen_ate.mentions.stems import StemmedTexts, translate_words
from pykeen_ate.mentions.store import Kind
from pykeen_ate.text.language import ENGLISH, detect_language
from pykeen_ate.text.table import TextRecord, TextTable
from pykeen_ate.text.tokens import stem

__all__ = [
    "FUNCTION_WORDS",
    "Caps",
    "Linker",
    "Matches",
    "is_content_word",
    "name_costs",
    "table_language",
]

_FUNCTION_WORDS = """a about after all also an and any are as at be been but by did do does for from had has have he her
him his i if in into is it its me my no not of off on one or our out over she so some such than that the their them then
there these they this those to up was we were what when where which while who with would you your"""

#: English stems that name no entity in running text, even where an entity is called "Up", "Her" or "in" (the inch).
FUNCTION_WORDS = frozenset(stem(_FUNCTION_WORDS.split()))

# In a small graph a name can be in most texts and still cost nothing.
_ALWAYS_ALLOWED_FREQUENCY = 1_000


@dataclasses.dataclass(frozen=True)
class Caps:
    """Limits that keep common and ambiguous names from flooding the mentions.

    The defaults are for the entity table. In a corpus, ``max_senses`` is 10 and ``max_entities`` is 20.

    :param max_frequency: Ignore a name that is in more than this share of the entity table's texts, and in over 1,000.
    :param max_senses: Ignore a name that more entities than this bear.
    :param max_entities: Link at most this many entities in one text, preferring rare and unambiguous names.
    """

    max_frequency: float = 0.2
    max_senses: int = 50
    max_entities: int = 56

    def __post_init__(self) -> None:
        if not 0 < self.max_frequency <= 1:
            raise InputError(f"max_frequency is a share of the texts, above 0 and up to 1, not {self.max_frequency}.")
        if min(self.max_senses, self.max_entities) < 1:
            raise InputError(f"max_senses and max_entities must be at least 1, but got {self}.")


@dataclasses.dataclass(frozen=True)
class Matches:
    """Occurrences of names, sorted by place and then longest first. Token positions count through all texts."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    name: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Matches":
        return Matches(self.text[index], self.start[index], self.end[index], self.name[index])


class EntityTexts:
    """Every text of an entity table, with the entity that it is about.

    :param first: The same for the table's first entities, whose texts are then not cut into tokens again.
    """

    def __init__(self, entities: TextTable, language: str, first: "EntityTexts | None" = None) -> None:
        self.num_entities = len(entities)
        rows = [
            (text, position, kind)
            for position in range(first.num_entities if first else 0, len(entities))
            for kind, texts in _texts_of(entities[position])
            for text in texts
            if text
        ]
        self.texts = [row[0] for row in rows]
        self.entity = np.array([row[1] for row in rows], dtype=np.int32)
        self.kind = np.array([row[2] for row in rows], dtype=np.int8)
        self.stemmed = StemmedTexts.from_texts(self.texts, language)
        if first:
            self.texts, self.stemmed = first.texts + self.texts, first.stemmed + self.stemmed
            self.entity, self.kind = np.append(first.entity, self.entity), np.append(first.kind, self.kind)


def _texts_of(record: TextRecord) -> Iterator[tuple[Kind, Iterable[str]]]:
    yield Kind.NAME, record.names
    yield Kind.DESCRIPTION, dict.fromkeys((record.description, record.short_description))


class Linker:
    """Matches the stemmed names and aliases of a table's entities on token boundaries, nested ones included.

    A *name* here is a distinct sequence of stems. Its statistics follow from the table alone, so they are the same for
    every text that is linked later.

    :param entities: The entities; an entity's id is its position.
    :param caps: Which names and how many entities are linked.
    :param language: In which texts are cut into tokens and stemmed.
    :param known: The linker of the table's first entities. Only they count in the statistics.
    """

    def __init__(
        self, entities: TextTable, caps: Caps | None = None, *, language: str, known: "Linker | None" = None
    ) -> None:
        self.entities, self.language, self._known = entities, language, known
        self.caps = caps or Caps()
        self.num_known = len(known.entities if known else entities)
        self.entity_texts: EntityTexts = EntityTexts(entities, language, known.entity_texts if known else None)
        texts = self.entity_texts
        self._positions = {word: position for position, word in enumerate(texts.stemmed.words)}

        lengths = np.diff(texts.stemmed.starts)
        spellings = np.flatnonzero((texts.kind == Kind.NAME) & (lengths > 0))
        self._edges, names = _build_trie(texts.stemmed, spellings)
        self._spellings, self._names = spellings, names
        self.num_names = 1 + sum(map(len, self._edges))

        # Who bears which name, sorted by name. Of an entity's aliases with equal stems, the first one stands.
        keys, firsts = np.unique(pack(names, texts.entity[spellings]), return_index=True)
        self.bearer_keys = keys
        self.bearer_text = spellings[firsts]
        self.bearer_entity = texts.entity[self.bearer_text]
        self.bearer_rank = self.bearer_text - texts.entity.searchsorted(self.bearer_entity)
        self._bearer_starts = to_starts(np.bincount(names[firsts], minlength=self.num_names))

        #: How many known entities bear each name.
        self.senses = np.bincount(names[firsts][self.bearer_entity < self.num_known], minlength=self.num_names)

        def count_per_name(test: Callable[[str], bool]) -> np.ndarray:
            passes = np.array([test(word) for word in texts.stemmed.words], dtype=bool)
            counts = np.zeros(self.num_names, dtype=np.int64)
            counts[names] = np.diff(to_starts(passes[texts.stemmed.tokens])[texts.stemmed.starts])[spellings]
            return counts

        content_words = count_per_name(partial(is_content_word, language=language))
        #: Whether each name is more than function words and one letter, as "U.S." is and "A" is not.
        self.has_content = (content_words > 0) | (count_per_name(_is_letter) > 1)

    @cached_property
    def entity_matches(self) -> Matches:
        """The names in the table's own texts. Of known entities' texts, only those that may name another are read."""
        texts = self.entity_texts.stemmed
        if self._known is None:
            return self.match(texts)
        counts, is_telling = np.bincount(texts.tokens), np.zeros(len(texts.words), dtype=bool)
        for spelling in self._spellings[len(self._known._spellings) :]:
            words = texts.tokens[texts.starts[spelling] : texts.starts[spelling + 1]]
            is_telling[words[counts[words].argmin()]] = True  # a text without a name's rarest word lacks that name
        is_read = self.entity_texts.entity >= self.num_known
        is_read[texts.starts.searchsorted(np.flatnonzero(is_telling[texts.tokens]), side="right") - 1] = True
        return self.match(texts, is_read)

    @cached_property
    def frequency(self) -> np.ndarray:
        """In how many texts of known entities each name occurs."""
        matches = self.entity_matches
        matches = matches[self.entity_texts.entity[matches.text] < self.num_known]
        keys = np.sort(pack(matches.name, matches.text))
        frequency = np.bincount(keys[first_of_groups(keys)] >> 32, minlength=self.num_names)
        if (known := self._known) is not None:
            frequency[self._names[: len(known._names)]] = known.frequency[known._names]
        return frequency

    def match(self, texts: StemmedTexts, is_read: np.ndarray | None = None) -> Matches:
        """Find every occurrence of every name, whatever the caps say: in all texts, or in those of a mask."""
        tokens = translate_words(texts.words, self._positions)[texts.tokens]
        text_of_token = np.repeat(np.arange(len(texts.starts) - 1), np.diff(texts.starts))
        is_name = np.diff(self._bearer_starts) > 0
        # All tokens walk down the trie together, one level at a time.
        starts = np.flatnonzero(tokens >= 0 if is_read is None else is_read[text_of_token] & (tokens >= 0))
        nodes = np.zeros(len(starts), dtype=np.int64)
        found = [(starts[:0], starts[:0], nodes[:0])]
        first_node = 1
        for length, edges in enumerate(self._edges, start=1):
            fits = starts + length <= texts.starts[text_of_token[starts] + 1]
            starts, nodes = starts[fits], nodes[fits]
            children = first_node + np.arange(len(edges))
            nodes = look_up(pack(nodes, tokens[starts + length - 1]), edges, children, default=0)
            starts, nodes = starts[nodes > 0], nodes[nodes > 0]
            found.append((starts[is_name[nodes]], starts[is_name[nodes]] + length, nodes[is_name[nodes]]))
            first_node += len(edges)
        start, end, name = map(np.concatenate, zip(*found, strict=True))
        return Matches(text_of_token[start], start, end, name)[np.lexsort((-end, start))]

    def bearers(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List all who bear these names: the name's position, and an index into the ``bearer_*`` arrays."""
        return expand_ranges(self._bearer_starts[names], self._bearer_starts[names + 1])

    def within_caps(self, senses: np.ndarray, frequency: np.ndarray) -> np.ndarray:
        """Mark the names that are neither too ambiguous nor too common."""
        num_texts = self.entity_texts.entity.searchsorted(self.num_known)
        max_frequency = max(_ALWAYS_ALLOWED_FREQUENCY, self.caps.max_frequency * num_texts)
        return (senses <= self.caps.max_senses) & (frequency <= max_frequency)

    def cost_limits(self, matches: Matches, starts: np.ndarray) -> np.ndarray:
        """Give for each text the value of :func:`name_costs` from which on its names exceed ``max_entities``."""
        matches = matches[np.unique(pack(matches.text, matches.name), return_index=True)[1]]
        text, name = matches.text, matches.name
        cost = name_costs(self.senses[name], self.frequency[name], matches.start - starts[text])
        order = np.lexsort((cost, text))
        text, name, cost = text[order], name[order], cost[order]
        totals = to_starts(self.senses[name])
        exceeds = totals[1:] - totals[text.searchsorted(text)] > self.caps.max_entities
        limits = np.full(len(starts) - 1, np.iinfo(np.int64).max)
        np.minimum.at(limits, text[exceeds], cost[exceeds])
        return limits


def table_language(entities: TextTable) -> str:
    """Give the main language of a table's names and descriptions."""
    return detect_language(record.passage for record in entities)


def is_content_word(word: str, language: str = ENGLISH) -> bool:
    """Tell whether a stem is more than an English function word, a Latin letter, a digit or a punctuation mark."""
    is_function_word = language == ENGLISH and word in FUNCTION_WORDS
    return not is_function_word and (len(word) > 1 or (word.isalpha() and not word.isascii()))


def name_costs(senses: np.ndarray, frequency: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Order the names in a text by how many rows each gives in all, and then by position."""
    return pack(np.minimum(senses * frequency, 2**30), position)


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.isalnum()


def _build_trie(texts: StemmedTexts, spellings: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Give each level's sorted (parent, word) edges, and the node at which each of these texts ends.

    The root is node 0, and the others are numbered in the order of their edges.
    """
    starts, ends = texts.starts[spellings], texts.starts[spellings + 1]
    nodes = np.zeros(len(spellings), dtype=np.int64)
    levels: list[np.ndarray] = []
    first_node = 1
    while len(active := np.flatnonzero(starts + len(levels) < ends)):
        edges, children = np.unique(
            pack(nodes[active], texts.tokens[starts[active] + len(levels)]), return_inverse=True
        )
        nodes[active] = first_node + children
        first_node += len(edges)
        levels.append(edges)
    return levels, nodes
