"""The sentences that a model reads, found by entity pair."""

import dataclasses
import enum
import hashlib
import itertools
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pykeen_ate.arrays import expand_ranges, first_of_groups, join, pack, pair_keys, to_starts
from pykeen_ate.mentions.stems import hash_words, number_words
from pykeen_ate.mentions.tables import read_table, write_table
from pykeen_ate.mentions.tagging import tag_sentences
from pykeen_ate.text.language import ENGLISH
from pykeen_ate.text.tokens import token_offsets

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ROW_COLUMNS", "Evidence", "Kind", "Mentions", "coverage_table"]

ROW_COLUMNS = (
    *("first", "second", "sentence", "first_start", "first_end", "second_start", "second_end"),
    *("senses", "frequency", "name_rank", "nested"),
)
_DTYPES = {"offsets": np.int64, "kinds": np.int8, "tokens": np.int32, "starts": np.int64}
_DTYPES |= dict.fromkeys(ROW_COLUMNS, np.int32)
_LANGUAGE_FILE = "language.parquet"


class Kind(enum.IntEnum):
    """Where a sentence comes from."""

    NAME = 0
    DESCRIPTION = 1
    CORPUS = 2


@dataclasses.dataclass(frozen=True)
class Evidence:
    """A sentence for a person to read. Spans count characters; ``None`` is the entity that the text is about."""

    text: str
    source: str
    offset: int
    kind: Kind
    head: tuple[int, int] | None
    tail: tuple[int, int] | None
    #: The page, paragraph, line or row, if the document has such.
    place: str = ""

    @property
    def citation(self) -> str:
        """Where a person finds a sentence of a corpus."""
        return f"{self.source}, {self.place or f'at character {self.offset:,}'}"


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mentions:
    """Sentences, and one *row* for each pair of entities in each of them.

    A row serves both orders of its pair, so queries also give ``swapped``: True where the head is the row's ``second``.
    """

    #: Each sentence as written.
    texts: list[str]
    #: Each sentence's document, or the id of the entity that it is about.
    sources: list[str]
    #: The character at which each sentence starts in its document.
    offsets: np.ndarray
    #: Each sentence's page, paragraph, line or row in its document, or an empty string. By default none has one.
    places: list[str] = dataclasses.field(default_factory=list)
    #: Each sentence's :class:`Kind`.
    kinds: np.ndarray
    #: The distinct stems and punctuation marks.
    words: list[str]
    #: All sentences end to end, as positions in ``words``.
    tokens: np.ndarray
    #: shape: ``(sentences + 1,)``; where each sentence starts in ``tokens``.
    starts: np.ndarray
    #: The language in which the sentences were cut into tokens and stemmed.
    language: str = ENGLISH

    #: Each row's two entities. If the sentence is about one of them, that is ``first``, and its span is (0, 0).
    first: np.ndarray
    second: np.ndarray
    sentence: np.ndarray
    #: The entities' spans, in tokens from the start of the sentence. They do not overlap.
    first_start: np.ndarray
    first_end: np.ndarray
    second_start: np.ndarray
    second_end: np.ndarray
    #: How many entities bear the name by which ``second`` was found.
    senses: np.ndarray
    #: How many of the entity table's texts have that name.
    frequency: np.ndarray
    #: That name's position among the entity's names; 0 is the main one.
    name_rank: np.ndarray
    #: 1 if that name lies inside a longer one.
    nested: np.ndarray

    def __post_init__(self) -> None:
        for name, dtype in _DTYPES.items():
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), dtype=dtype))
        if not self.places:
            object.__setattr__(self, "places", [""] * len(self.texts))

    def __len__(self) -> int:
        return len(self.first)

    def __repr__(self) -> str:
        return f"Mentions({len(self)} rows in {len(self.texts)} sentences)"

    @cached_property
    def _by_pair(self) -> tuple[np.ndarray, np.ndarray]:
        keys = pair_keys(self.first, self.second)
        order = np.argsort(keys, kind="stable")
        return keys[order], order.astype(np.int32)

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        keys = np.sort(np.concatenate([pack(self.first, self.second), pack(self.second, self.first)]))
        keys = keys[first_of_groups(keys)]
        return keys >> 32, keys & 0xFFFFFFFF

    @cached_property
    def word_hashes(self) -> np.ndarray:
        """A number for each of ``words`` that is the same in every vocabulary."""
        return hash_words(self.words)

    @cached_property
    def word_is_number(self) -> np.ndarray:
        """Whether each of ``words`` starts with a digit."""
        return np.array([word[:1].isdigit() for word in self.words], dtype=bool)

    @property
    def num_pairs(self) -> int:
        """How many unordered pairs have a row."""
        return int(first_of_groups(self._by_pair[0]).sum())

    def partners(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the distinct entities that share a row with each of these.

        :param entities: shape: ``(n,)``
        :return: Positions in ``entities``, sorted, and the partner for each.
        """
        owners, partners = self._neighbours
        positions, found = join(np.asarray(entities, dtype=np.int64), owners)
        return positions, partners[found]

    def find(self, heads: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List all rows of each pair, in either order.

        :param heads: shape: ``(n,)``
        :param tails: shape: ``(n,)``
        :return: Positions in ``heads``, rows and ``swapped``, sorted by position and then by row.
        """
        keys, order = self._by_pair
        positions, found = join(pair_keys(heads, tails), keys)
        rows = order[found].astype(np.int64)
        return positions, rows, self.first[rows] != np.asarray(heads)[positions]

    def tagged(self, rows: np.ndarray, swapped: np.ndarray, max_tokens: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the rows' sentences with one tag for the head, ``len(words)``, and one for the tail, the next id.

        A long sentence keeps both tags and the tokens nearest to them.

        :return: Tokens of shape ``(n, max_tokens)``, padded with -1, and lengths of shape ``(n,)``.
        """
        return tag_sentences(self, np.asarray(rows, dtype=np.int64), np.asarray(swapped, dtype=bool), max_tokens)

    def evidence(self, row: int, swapped: bool) -> Evidence:
        """Give one row as text."""
        sentence = self.sentence[row]
        offsets = token_offsets(self.texts[sentence], self.language)
        spans = [(self.first_start[row], self.first_end[row]), (self.second_start[row], self.second_end[row])]
        first, second = ((offsets[start][0], offsets[end - 1][1]) if end > start else None for start, end in spans)
        return Evidence(
            text=self.texts[sentence],
            source=self.sources[sentence],
            offset=int(self.offsets[sentence]),
            kind=Kind(self.kinds[sentence]),
            head=second if swapped else first,
            tail=first if swapped else second,
            place=self.places[sentence],
        )

    def coverage(self, triples: np.ndarray) -> "pd.DataFrame":
        """Count, for each relation id, the triples of shape ``(n, 3)`` whose pair has a row."""
        triples = np.asarray(triples)
        return coverage_table(triples[:, 1], self.find(triples[:, 0], triples[:, 2])[0])

    def subset(self, rows: np.ndarray) -> Self:
        """Keep these rows, in this order, and only their sentences. ``words`` stays as it is."""
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in ROW_COLUMNS}
        kept, columns["sentence"] = np.unique(columns["sentence"], return_inverse=True)
        starts, ends = self.starts[kept], self.starts[kept + 1]
        return type(self)(
            texts=[self.texts[sentence] for sentence in kept.tolist()],
            sources=[self.sources[sentence] for sentence in kept.tolist()],
            offsets=self.offsets[kept],
            places=[self.places[sentence] for sentence in kept.tolist()],
            kinds=self.kinds[kept],
            words=self.words,
            language=self.language,
            tokens=self.tokens[expand_ranges(starts, ends)[1]],
            starts=to_starts(ends - starts),
            **columns,
        )

    def of_corpus(self) -> Self:
        """Keep the rows of a corpus's sentences, and drop those of the entities' own text."""
        return self.subset(np.flatnonzero(self.kinds[self.sentence] == Kind.CORPUS))

    def without_unused_words(self) -> Self:
        """Drop the words that no sentence has."""
        is_used = np.bincount(self.tokens, minlength=len(self.words)) > 0
        words = list(itertools.compress(self.words, is_used))
        return dataclasses.replace(self, words=words, tokens=(np.cumsum(is_used) - 1)[self.tokens])

    @classmethod
    def concatenate(cls, parts: Sequence["Mentions"]) -> Self:
        """Join mentions. The first part's rows, sentences and words keep their positions."""
        languages = {part.language for part in parts if part.words} or {part.language for part in parts[:1]}
        if len(languages) > 1:
            raise ValueError(
                f"Mentions that were stemmed in different languages cannot be joined: {sorted(languages)}."
            )
        words, numbers = number_words(itertools.chain.from_iterable(part.words for part in parts))
        first_words = to_starts([len(part.words) for part in parts])
        first_sentences = to_starts([len(part.texts) for part in parts])
        pieces = {name: [getattr(part, name) for part in parts] for name in _DTYPES}
        pieces["tokens"] = [numbers[first_words[i] + part.tokens] for i, part in enumerate(parts)]
        pieces["sentence"] = [first_sentences[i] + part.sentence for i, part in enumerate(parts)]
        pieces["starts"] = [np.diff(part.starts) for part in parts]
        arrays = {name: np.concatenate([np.empty(0, dtype), *pieces[name]]) for name, dtype in _DTYPES.items()}
        arrays["starts"] = to_starts(arrays["starts"])
        return cls(
            texts=[text for part in parts for text in part.texts],
            sources=[source for part in parts for source in part.sources],
            places=[place for part in parts for place in part.places],
            words=words,
            language=min(languages, default=ENGLISH),
            **arrays,
        )

    def extended(self, other: "Mentions") -> Self:
        """Do as :meth:`concatenate` with a few further rows, and sort only those."""
        joined, (keys, order), (further, rows) = self.concatenate([self, other]), self._by_pair, other._by_pair
        slots = keys.searchsorted(further, side="right")
        vars(joined)["_by_pair"] = np.insert(keys, slots, further), np.insert(order, slots, len(self) + rows)
        return joined

    @cached_property
    def digest(self) -> str:
        """A hash of all sentences and rows."""
        digest = hashlib.sha256(json.dumps([self.texts, self.sources, self.words]).encode())
        for name in _DTYPES:
            digest.update(getattr(self, name).tobytes())
        return digest.hexdigest()

    def save(self, folder: str | Path) -> None:
        """Write five Parquet files into a folder."""
        sentences = {"texts": self.texts, "sources": self.sources, "offsets": self.offsets, "kinds": self.kinds}
        sentences |= {"places": self.places, "lengths": np.diff(self.starts)}
        write_table(Path(folder, "sentences.parquet"), sentences)
        write_table(Path(folder, "words.parquet"), {"words": self.words})
        write_table(Path(folder, "tokens.parquet"), {"tokens": self.tokens})
        write_table(Path(folder, "rows.parquet"), {name: getattr(self, name) for name in ROW_COLUMNS})
        write_table(Path(folder, _LANGUAGE_FILE), {"language": [self.language]})

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what :meth:`save` wrote."""
        columns: dict[str, Any] = {}
        for name in ("sentences", "words", "tokens", "rows"):
            columns |= read_table(Path(folder, f"{name}.parquet"))
        columns["starts"] = to_starts(columns.pop("lengths"))
        if Path(folder, _LANGUAGE_FILE).exists():  # format 1 has none, and is English
            (columns["language"],) = read_table(Path(folder, _LANGUAGE_FILE))["language"]
        return cls(**columns)


def coverage_table(relations: np.ndarray, covered: np.ndarray) -> "pd.DataFrame":
    """Tabulate ``relation, triples, covered, coverage`` from all relations and the covered positions."""
    import pandas as pd

    is_covered = np.zeros(len(relations), dtype=bool)
    is_covered[covered] = True
    groups = pd.DataFrame({"relation": relations, "covered": is_covered}).groupby("relation")["covered"]
    return groups.agg(triples="size", covered="sum", coverage="mean").reset_index()
