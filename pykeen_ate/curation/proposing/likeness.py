"""In which ways one term's text is like another's: the evidence that it is a duplicate."""

import collections
import heapq
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from pykeen_ate.curation.proposing.wording import Name, Wording, abbreviation_fit, read_names, stems_of
from pykeen_ate.fusion import Text
from pykeen_ate.fusion.neighbours import ListedSpace
from pykeen_ate.fusion.spaces import TfIdf, largest_products, row_products, unit_rows
from pykeen_ate.text.table import TextRecord
from pykeen_ate.text.tokens import tokenize

__all__ = ["Likeness"]

#: The candidates that each kind of likeness brings, the most that one name does, and the most names of a term.
_NEAREST, _MAX_BEARERS, _MAX_NAMES = 5, 8, 8
#: So many terms show which words tell neighbours apart, and so many give the mean of the sentence vectors.
_MAX_CONTRASTED, _MAX_CENTRED = 5000, 100
#: The columns that any pair of two terms' names can set. The others are those of the pair that is most alike.
_OF_ANY_NAMES = [
    *("same name", "same synonym", "same loose synonym", "same words", "initials", "abbreviation"),
    *("letters of the abbreviation", "swaps synonyms", "spelling", "meaning of the names"),
]
_WITH_LEAD = ["spelling", "meaning of the names", "meaning of the definitions", "meaning"]


class _OldTerms:
    """What follows from a run's own terms. It is kept with their text, so that a later request costs little."""

    def __init__(self, text: Text) -> None:
        self._text = weakref.proxy(text)
        self.names = [read_names(record, text.mentions.language) for record in text.entities]
        self.bearers = _bearers(self.names)

    @cached_property
    def homonymy(self) -> float:
        counts = collections.Counter(x for own in self.names for x in {name.spelling for name in own if name.is_exact})
        return sum(counts[own[0].spelling] > 1 for own in self.names) / len(self.names)

    @cached_property
    def wording(self) -> Wording:
        sample = _evenly(len(self.names), _MAX_CONTRASTED)
        positions, others, _ = self._text.letters.nearest(sample, _NEAREST)
        pairs = {(min(pair), max(pair)) for pair in zip(sample[positions].tolist(), others.tolist(), strict=True)}
        return Wording(self.names, ((self.names[one][0], self.names[other][0]) for one, other in pairs))

    @cached_property
    def letters(self) -> TfIdf:
        return TfIdf.fit([self._text.entities[x].label for x in _evenly(len(self.names), _MAX_CONTRASTED)])[0]

    @cached_property
    def spellings(self) -> sparse.csr_array:
        """A row of :attr:`letters` for each name of each term."""
        return self.letters.encode([name.text for own in self.names for name in own])

    @cached_property
    def mean_name(self) -> np.ndarray:
        return self._mean([record.label for record in self._text.entities])

    @cached_property
    def mean_definition(self) -> np.ndarray:
        return self._mean([record.description for record in self._text.entities])

    def _mean(self, texts: list[str]) -> np.ndarray:
        texts = [text for text in texts if text] or [""]
        return self._text.encode([texts[position] for position in _evenly(len(texts), _MAX_CENTRED)]).mean(axis=0)


_OLD_TERMS = weakref.WeakKeyDictionary[Text, _OldTerms]()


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

    @property
    def homonymy(self) -> float:
        """The share of the old terms whose label is also another's label or exact synonym."""
        return self._old.homonymy

    @property
    def _spaces(self) -> list[ListedSpace]:
        return [self.text.letters, self.text.words, *([self.text.meaning] if self.has_vectors else [])]

    def namesakes(self, entity: int) -> list[int]:
        """List the other entities that have one of an entity's names, or nearly."""
        names = self._names[entity]
        keys = [key for name in names for key in (name.stems, name.spelling)]
        return sorted({other for key in keys for other in self._bearers.get(key, [])[:_MAX_BEARERS]} - {entity})

    def closeness(self) -> np.ndarray:
        """Give each entity's mean likeness to its nearest neighbours."""
        return np.mean([space.likeness[:, 0] for space in self._spaces], axis=0)

    def shortlist(self, entities: np.ndarray) -> np.ndarray:
        """List pairs of an entity and another that it may duplicate, shape ``(n, 2)``, sorted."""
        pairs = {(entity, other) for entity in entities.tolist() for other in self.namesakes(entity)}
        for entity in entities.tolist():
            initials = self._names[entity][0].initials
            bearers = self._bearers.get(initials, [])[:_MAX_BEARERS]
            pairs |= {(entity, x) for x in bearers if any(name.abbreviation == initials for name in self._names[x])}
        pairs.update(self._spelt_alike(entities))
        pairs.update((entity, other) for entity in entities.tolist() for other in self._expansions(entity))
        added = np.arange(self.text.num_old, len(self.entities))
        for space in self._spaces:
            positions, others, _ = space.nearest(entities, _NEAREST)
            pairs.update(zip(entities[positions].tolist(), others.tolist(), strict=True))
            if len(added) > 1:  # a space's neighbours are old entities
                positions, others, _ = ListedSpace.index(space.rows[added]).nearest(np.arange(len(added)), 1)
                pairs.update(zip(added[positions].tolist(), added[others].tolist(), strict=True))
        found = np.array(sorted(pairs), dtype=np.int64).reshape(-1, 2)
        return found[np.isin(found[:, 0], entities) & (found[:, 0] != found[:, 1])]

    def _expansions(self, entity: int) -> Iterator[int]:
        """Yield the entities whose labels best spell out an abbreviation in an entity's label."""
        label = self._names[entity][0]
        for letters in {label.abbreviation, *label.capitals} - {""}:
            rest = {own for own, word in label.words.items() if word not in letters}
            labels = ((other, self._names[other][0]) for other in self._by_first_letter.get(letters[0], ()))
            fits = (
                (abbreviation_fit(letters, [word for own, word in name.words.items() if own not in rest]), other)
                for other, name in labels
                if rest <= name.stems
            )
            yield from (other for fit, other in heapq.nlargest(_NEAREST, fits) if fit)

    @cached_property
    def _by_first_letter(self) -> dict[str, list[int]]:
        """The entities by the letter that their label starts with; an even sample, where they are very many."""
        groups = collections.defaultdict(list)
        for entity, names in enumerate(self._names):
            groups[names[0].initials[:1]].append(entity)
        return {letter: [own[x] for x in _evenly(len(own), _MAX_CONTRASTED)] for letter, own in groups.items()}

    def _spelt_alike(self, entities: np.ndarray) -> Iterator[tuple[int, int]]:
        """Pair entities with those that have one name spelt much like their label, whatever their other names."""
        owners = np.repeat(np.arange(len(self._names)), [len(names) for names in self._names])
        names = self._old.spellings
        if added := [name.text for own in self._names[self.text.num_old :] for name in own]:
            names = sparse.vstack([names, self._old.letters.encode(added)], format="csr")
        rows, found, _ = largest_products(names[owners.searchsorted(entities)], names.T.tocsr(), _NEAREST + 1)
        return zip(entities[rows].tolist(), owners[found].tolist(), strict=True)

    def describe(self, pairs: np.ndarray) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
        """Give columns for sorted ``(n, 2)`` pairs, and the two names of each that are most alike."""
        columns, names = self._compare_names(pairs)
        ours, theirs = ([self.entities[entity] for entity in column] for column in pairs.T.tolist())
        both = np.array([bool(x.description and y.description) for x, y in zip(ours, theirs, strict=True)])
        definitions = [(x.description, y.description) for x, y in zip(ours, theirs, strict=True)]
        swapped = [(one.words_beside(other), other.words_beside(one)) for one, other in names]
        said = {x.id: stems_of(" ".join((x.description, *x.names)), self._language) for x in set(theirs)}
        weight = self._old.wording.weight
        columns = columns.assign(
            **{
                "meaning of the other words": self._cosines(swapped, self._old.mean_name),
                "both are defined": both,
                "meaning of the definitions": self._cosines(definitions, self._old.mean_definition),
                "meaning": row_products(self.text.vectors, pairs[:, 0], self.text.vectors, pairs[:, 1]),
                "words": row_products(self.text.stems, pairs[:, 0], self.text.stems, pairs[:, 1]),
                "share that its text lacks": [
                    weight(one.stems - said[x.id]) / weight(one.stems)
                    for (one, _), x in zip(names, theirs, strict=True)
                ],
                "is named in its definition": [*map(self._is_named_in, ours, theirs)],
                "names it in the definition": [*map(self._is_named_in, theirs, ours)],
            }
        )
        for name in _WITH_LEAD:
            columns[f"lead in {name}"] = _lead(columns[name], pairs[:, 0])
        return columns.astype(float), [(one.text, other.text) for one, other in names]

    def _compare_names(self, pairs: np.ndarray) -> tuple[pd.DataFrame, list[tuple[Name, Name]]]:
        compared = [(row, names) for row, pair in enumerate(pairs.tolist()) for names in self._name_pairs(*pair)]
        owners, texts = [row for row, _ in compared], [(one.text, other.text) for _, (one, other) in compared]
        by_name = pd.DataFrame([self._old.wording.compare(*names) for _, names in compared], dtype=float)
        distinct, left, right = _number(texts)
        letters = self._old.letters.encode(distinct)
        by_name["spelling"] = row_products(letters, left, letters, right)
        by_name["meaning of the names"] = self._cosines(texts, self._old.mean_name)
        best = by_name[_OF_ANY_NAMES].sum(axis=1).groupby(owners).idxmax().to_numpy()
        columns = by_name.iloc[best].reset_index(drop=True)
        columns[_OF_ANY_NAMES] = by_name[_OF_ANY_NAMES].groupby(owners).max()
        return columns, [compared[row][1] for row in best]

    def _is_named_in(self, named: TextRecord, defined: TextRecord) -> bool:
        """Say whether a term's label is in another's definition, and not in that one's own label."""
        texts = named.label, defined.description, defined.label
        name, definition, label = (f" {' '.join(tokenize(text, self._language))} " for text in texts)
        return name in definition and name not in label

    def _name_pairs(self, entity: int, other: int) -> Iterator[tuple[Name, Name]]:
        """Pair an entity's label with another's first few names, and any of their names that are nearly the same."""
        for position, one in enumerate(self._names[entity]):
            for rank, name in enumerate(self._names[other]):
                is_near = one.spelling == name.spelling or one.stems == name.stems
                if (position == 0 and rank < _MAX_NAMES) or (one.is_exact and is_near):
                    yield one, name

    def _cosines(self, pairs: Sequence[tuple[str, str]], mean: np.ndarray) -> np.ndarray:
        """Compare texts in pairs, to 0 where one is empty. Without their mean, any encoder's vectors spread alike."""
        cosines, rows = np.zeros(len(pairs)), [row for row, pair in enumerate(pairs) if all(pair)]
        if rows and self.has_vectors:
            distinct, left, right = _number([pairs[row] for row in rows])
            vectors = self.text.encode(distinct)
            vectors = unit_rows((vectors - mean) * vectors.any(axis=1, keepdims=True))
            cosines[rows] = row_products(vectors, left, vectors, right)
        return cosines


def _bearers(names: Sequence[Sequence[Name]], start: int = 0) -> dict[str | frozenset[str], list[int]]:
    """List the entities, numbered from ``start``, that have each spelling, set of stems and initials."""
    bearers: dict[str | frozenset[str], list[int]] = {}
    for entity, own in enumerate(names, start):
        for key in {key for name in own for key in (name.spelling, name.stems, name.initials)}:
            bearers.setdefault(key, []).append(entity)
    return bearers


def _number(pairs: Sequence[tuple[str, str]]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Give the distinct texts of some pairs, and the position among them of each pair's first and second."""
    numbers, distinct = pd.factorize(np.array(pairs, dtype=object).ravel())
    return list(distinct), numbers[::2], numbers[1::2]


def _lead(values: pd.Series, groups: np.ndarray) -> pd.Series:
    """Give how far each value lies above the second largest of its group, if it does."""
    is_best = values.groupby(groups).rank(method="first", ascending=False) == 1
    return (values - values.mask(is_best).groupby(groups).transform("max").fillna(0)).clip(lower=0)


def _evenly(size: int, limit: int) -> np.ndarray:
    return np.arange(min(size, limit)) * size // max(1, min(size, limit))
