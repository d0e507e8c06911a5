"""In which ways one term's text is like another's: the evidence that it is a duplicate."""

import collections
import functools
import heapq
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pykeen_ate.arrays import distinct, expand_ranges, pack, to_starts, unpack
from pykeen_ate.curation.proposing.wording import (
    NAME_FEATURES,
    Name,
    Wording,
    abbreviates,
    initials_of,
    read_names,
    stems_of,
)
from pykeen_ate.fusion import Text
from pykeen_ate.fusion.neighbours import ListedSpace
from pykeen_ate.fusion.spaces import TfIdf, by_term, largest_products, row_products, unit_rows
from pykeen_ate.text.tokens import stem, tokenize

__all__ = ["FEATURES", "Likeness"]

#: Two words are matched by their vectors, by how this graph's synonyms exchange them, and by all that is known of them.
_WORD_MATCHES, _SUMMARIES = ("meaning", "usage", "match"), ("mean", "worst", "loss")
_VIEWS = ("passage", "passage"), ("names", "names"), ("names", "passage")
#: "We" are the term that may be a duplicate, and "they" or "it" the one that it is compared with.
FEATURES = (
    *NAME_FEATURES,
    "spelling",
    *(f"{whose} words: {x} {kind}" for kind in _WORD_MATCHES for x in _SUMMARIES for whose in ("our", "their")),
    *("sum of words", "sum of other words"),
    *("share that its names lack", "share that its text lacks", "share that our text lacks"),
    *("share of its label that we lack", "initials in its text"),
    *("is named in its definition", "names it in the definition"),
    *("has vectors", "ours is defined", "theirs is defined", "their synonyms"),
    *(
        f"{measure} {space}"
        for space in ("spelling", "words", "meaning")
        for measure in ("likeness of", "our nearest in", "our second nearest in", "their crowding in")
    ),
    *(f"our {one} and their {other}" for one, other in _VIEWS),
)
#: The most candidates that one name brings, and the most names of a term that are compared.
_MAX_BEARERS, _MAX_NAMES = 8, 8
#: So many terms, each with so many others that are spelt alike, show which words tell terms apart.
_MAX_CONTRASTED, _CONTRASTS = 5000, 5
#: So many words give the mean of the word vectors.
_MAX_CENTRED = 100
#: An abbreviation is tried on at most so many names.
_MAX_EXPANDED = 2000


class _OldTerms:
    """What follows from a run's own terms. It is kept with their text, so that a later request costs little."""

    def __init__(self, text: Text) -> None:
        self.names = [read_names(record, text.mentions.language) for record in text.entities]
        self.bearers = _bearers(self.names)
        counts = collections.Counter(x for own in self.names for x in {name.spelling for name in own if name.is_exact})
        self.homonymy = sum(counts[own[0].spelling] > 1 for own in self.names) / len(self.names)

        sample = _evenly(len(self.names), _MAX_CONTRASTED)
        positions, others, _ = text.letters.nearest(sample, _CONTRASTS)
        pairs = {(min(pair), max(pair)) for pair in zip(sample[positions].tolist(), others.tolist(), strict=True)}
        self.wording = Wording(self.names, ((self.names[one][0], self.names[other][0]) for one, other in pairs))
        #: What weighs runs of letters, and its row for each name of each term.
        self.letters, self.spellings = TfIdf.fit([name.text for own in self.names for name in own])
        words = sorted({word for entity in sample for word in self.names[entity][0].words.values()})
        self.mean_word = text.encode([words[x] for x in _evenly(len(words), _MAX_CENTRED)]).mean(axis=0)


_OLD_TERMS = weakref.WeakKeyDictionary[Text, _OldTerms]()


class Comparison(NamedTuple):
    """Rows that each compare a name of one term with a name of another."""

    #: shape: ``(rows, 2)``; the two terms
    pairs: np.ndarray
    names: list[tuple[Name, Name]]
    #: Has the columns :data:`FEATURES`.
    features: pd.DataFrame


class Likeness:
    """Compares terms with those of a text that they may duplicate."""

    def __init__(self, text: Text) -> None:
        self.text, self.entities, self._language = text, text.entities, text.mentions.language
        self.has_vectors = text.encoded is not None
        original = text.original or text
        self._old = _OLD_TERMS.get(original) or _OLD_TERMS.setdefault(original, _OldTerms(original))
        added = [read_names(self.entities[x], self._language) for x in range(text.num_old, len(self.entities))]
        self._names = self._old.names + added
        further = {key: self._old.bearers.get(key, []) + own for key, own in _bearers(added, text.num_old).items()}
        self._bearers = collections.ChainMap(further, self._old.bearers)
        #: All terms' names are numbered in order. This is where each term's start, shape ``(entities + 1,)``.
        self._starts = to_starts([len(names) for names in self._names])
        self._spellings = self._old.spellings
        if added:
            rows = self._old.letters.encode([name.text for own in added for name in own])
            self._spellings = sparse.vstack([self._spellings, rows], format="csr")
        self._spaces = {"spelling": text.letters, "words": text.words}
        if self.has_vectors:
            self._spaces["meaning"] = text.meaning

    @property
    def homonymy(self) -> float:
        """The share of the old terms whose label is also another's label or exact synonym."""
        return self._old.homonymy

    # Candidates

    def shortlist(self, entities: np.ndarray, width: int) -> np.ndarray:
        """List pairs of an entity and another that it may duplicate, shape ``(n, 2)``, sorted.

        :param width: how many candidates each kind of likeness brings, besides those that share a name
        """
        named = [(entity, other) for entity in entities.tolist() for other in self._namesakes(entity, width)]
        keys = [pack(*np.array(named, dtype=np.int64).reshape(-1, 2).T)]
        labels = self._spellings[self._starts[entities]]
        positions, names, _ = largest_products(labels, by_term(self._spellings), width + 1)
        keys.append(pack(entities[positions], self._starts.searchsorted(names, side="right") - 1))
        added = np.arange(self.text.num_old, len(self.entities))
        for space in self._spaces.values():
            positions, others, _ = space.nearest(entities, width)
            keys.append(pack(entities[positions], others))
            if len(added) > 1:  # a space's neighbours are old entities
                positions, others, _ = ListedSpace.index(space.rows[added]).nearest(np.arange(len(added)), 1)
                keys.append(pack(added[positions], added[others]))
        found = np.stack(unpack(distinct(np.concatenate(keys))), axis=1)
        return found[np.isin(found[:, 0], entities) & (found[:, 0] != found[:, 1])]

    def _namesakes(self, entity: int, width: int) -> Iterator[int]:
        """Yield the entities that have one of an entity's names, or abbreviate its label, or spell that out."""
        label = self._names[entity][0]
        for name in self._names[entity]:
            yield from self._bearers.get(name.stems, [])[:_MAX_BEARERS]
            yield from self._bearers.get(name.spelling, [])[:_MAX_BEARERS]
        yield from self._bearers.get(label.initials, [])[:_MAX_BEARERS]
        if letters := label.abbreviation or "".join(label.capitals):
            fits = ((abbreviates(label, name)[0], other) for other, name in self._by_first_letter.get(letters[0], ()))
            yield from (other for fit, other in heapq.nlargest(width, fits) if fit)

    @cached_property
    def _by_first_letter(self) -> dict[str, list[tuple[int, Name]]]:
        """The entities' names by the letter that they start with; an even sample, where they are very many."""
        groups = collections.defaultdict(list)
        for entity, names in enumerate(self._names):
            for name in names[:_MAX_NAMES]:
                groups[name.initials[:1]].append((entity, name))
        return {letter: [own[x] for x in _evenly(len(own), _MAX_EXPANDED)] for letter, own in groups.items()}

    # Features

    def describe(self, pairs: np.ndarray) -> Comparison:
        """Compare the names of ``(n, 2)`` pairs of entities. A pair gets a row for each two names worth comparing."""
        compared = [(*pair, *ranks) for pair in pairs.tolist() for ranks in self._name_pairs(*pair)]
        names = [(self._names[entity][left], self._names[other][right]) for entity, other, left, right in compared]
        pairs, ranks = np.hsplit(np.array(compared), 2)
        left, right = (self._starts[pairs] + ranks).T
        features = pd.DataFrame([self._old.wording.compare(*own) for own in names], dtype=np.float32).assign(
            spelling=row_products(self._spellings, left, self._spellings, right),
            **self._compare_words(names),
            **self._compare_texts(pairs, names),
            **self._compare_vectors(*pairs.T),
        )
        return Comparison(pairs, names, features.reindex(columns=FEATURES, fill_value=0).astype(np.float32))

    def _name_pairs(self, entity: int, other: int) -> Iterator[tuple[int, int]]:
        """Pair an entity's label with another's first few names, and any of their names that are nearly the same."""
        for position, one in enumerate(self._names[entity]):
            for rank, name in enumerate(self._names[other]):
                is_near = one.spelling == name.spelling or one.stems == name.stems
                if (position == 0 and rank < _MAX_NAMES) or (one.is_exact and is_near):
                    yield position, rank

    def _compare_words(self, names: Sequence[tuple[Name, Name]]) -> dict[str, np.ndarray]:
        """Match each word of a name with the likest word of the other. Words are encoded, being fewer than names."""
        flat, wording = [name for pair in names for name in pair], self._old.wording
        numbers, uniques = pd.factorize(np.array([word for name in flat for word in name.words.values()], dtype=object))
        words = list(uniques)
        stems, vectors = stem(words, self._language), self.text.encode(words)
        vectors = unit_rows((vectors - self._old.mean_word) * vectors.any(axis=1, keepdims=True))
        rarities = np.array([*map(wording.rarity, stems)], dtype=np.float32)[numbers]
        needs = 1 - np.array([*map(wording.chance_of_dropping, stems)])[numbers]

        # One row for each word of a name and each word of the other name in its pair.
        starts = to_starts([len(name.words) for name in flat])
        owners = np.repeat(np.arange(len(flat)), np.diff(starts))
        rows, others = expand_ranges(starts[owners ^ 1], starts[(owners ^ 1) + 1])
        keys, positions = np.unique(pack(numbers[rows], numbers[others]), return_inverse=True)
        left, right = unpack(keys)
        letters = self._old.letters.encode(words)
        meaning, spelling = (row_products(table, left, table, right) for table in (vectors, letters))
        usage, opposed = np.array([wording.relate(stems[x], stems[y]) for x, y in zip(left, right, strict=True)]).T
        match = 1 - (1 - np.maximum(meaning, spelling) * (1 - opposed)) * (1 - usage)

        columns, firsts = {}, rows.searchsorted(np.arange(len(numbers)))
        for kind, values in zip(_WORD_MATCHES, (meaning, usage, match), strict=True):
            best = np.maximum.reduceat(values[positions], firsts)
            mean = np.bincount(owners, best * rarities) / np.bincount(owners, rarities)
            worst = np.minimum.reduceat(best, starts[:-1])
            loss = np.log1p(np.bincount(owners, (1 - best).clip(min=0) * needs))
            for summary, own in zip(_SUMMARIES, (mean, worst, loss), strict=True):
                columns[f"our words: {summary} {kind}"] = own[::2]
                columns[f"their words: {summary} {kind}"] = own[1::2]
        is_alone = np.array([own not in flat[n ^ 1].stems for n, name in enumerate(flat) for own in name.words])
        for title, weights in {"sum of words": rarities, "sum of other words": rarities * is_alone}.items():
            sums = unit_rows(sparse.csr_array((weights, numbers, starts), shape=(len(flat), len(words))) @ vectors)
            columns[title] = (sums[::2] * sums[1::2]).sum(axis=1)
        return columns

    def _compare_texts(self, pairs: np.ndarray, names: Sequence[tuple[Name, Name]]) -> dict[str, list[float]]:
        """Say what each term's text has of the other's name."""

        @functools.cache
        def stems(entity: int) -> tuple[set[str], set[str]]:
            in_names = {own for name in self._names[entity] for own in name.stems}
            return in_names, in_names | stems_of(self.entities[entity].description, self._language)

        @functools.cache
        def phrases(entity: int) -> list[str]:
            texts = self.entities[entity].label, self.entities[entity].description
            return [f" {' '.join(tokenize(text, self._language))} " for text in texts]

        @functools.cache
        def initials(entity: int) -> str:
            return initials_of(self.entities[entity].passage, self._language)

        def is_named_in(named: int, defined: int) -> bool:
            (name, _), (label, definition) = phrases(named), phrases(defined)
            return name in definition and name not in label

        columns, share = collections.defaultdict(list), self._old.wording.share
        for (entity, other), (one, theirs) in zip(pairs.tolist(), names, strict=True):
            columns["share that its names lack"].append(share(one.stems - stems(other)[0], one.stems))
            columns["share that its text lacks"].append(share(one.stems - stems(other)[1], one.stems))
            columns["share that our text lacks"].append(share(theirs.stems - stems(entity)[1], theirs.stems))
            label = self._names[other][0].stems
            columns["share of its label that we lack"].append(share(label - stems(entity)[0], label))
            abbreviations = [letters for letters in (one.abbreviation, *one.capitals) if len(letters) > 2]
            columns["initials in its text"].append(any(letters in initials(other) for letters in abbreviations))
            columns["is named in its definition"].append(is_named_in(entity, other))
            columns["names it in the definition"].append(is_named_in(other, entity))
        return columns

    def _compare_vectors(self, entities: np.ndarray, others: np.ndarray) -> dict[str, np.ndarray]:
        """Compare the vectors that the text has already, and say how crowded their surroundings are."""
        text = self.text
        columns = {
            "has vectors": np.full(len(entities), self.has_vectors),
            "ours is defined": text.is_described[entities],
            "theirs is defined": text.is_described[others],
            "their synonyms": np.log(np.diff(self._starts)[others]),
        }
        for name, space in self._spaces.items():
            columns[f"likeness of {name}"] = row_products(space.rows, entities, space.rows, others)
            columns[f"our nearest in {name}"], columns[f"our second nearest in {name}"] = space.likeness[entities, :2].T
            columns[f"their crowding in {name}"] = space.likeness[others, :_CONTRASTS].mean(axis=1)
        if text.encoded is not None:
            ids, numbers = np.unique([entities, others], return_inverse=True)
            views = {name: unit_rows(own.cpu().numpy()) for name, own in text.encoded.by_view(ids).items()}
            ours, theirs = numbers.reshape(2, -1)
            for one, other in _VIEWS:
                columns[f"our {one} and their {other}"] = row_products(views[one], ours, views[other], theirs)
        return columns


def _bearers(names: Sequence[Sequence[Name]], start: int = 0) -> dict[str | frozenset[str], list[int]]:
    """List the entities, numbered from ``start``, that have each spelling and each set of stems."""
    bearers: dict[str | frozenset[str], list[int]] = {}
    for entity, own in enumerate(names, start):
        for key in {key for name in own for key in (name.spelling, name.stems)}:
            bearers.setdefault(key, []).append(entity)
    return bearers


def _evenly(size: int, limit: int) -> np.ndarray:
    return np.arange(min(size, limit)) * size // max(1, min(size, limit))
