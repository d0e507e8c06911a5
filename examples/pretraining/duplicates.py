"""The examples from which `place` and `audit` learn to recognise a duplicate, and the training on them.

A graph's own terms are what a duplicate is not: each is compared with its likest others, which are mostly its siblings,
parents and children. Its synonyms are what one is: some are taken out, and filed as requests. So are some of the names
that stay, changed or abbreviated, and some whole terms, which are then new.
"""

import collections
import dataclasses
import functools
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from more_itertools import flatten

from pykeen_ate.arrays import expand_ranges, to_starts
from pykeen_ate.curation.proposing.duplicates import SHARE_OF_REQUESTS, WIDTH_FOR_ENTITIES, WIDTH_FOR_REQUESTS, Matcher
from pykeen_ate.curation.proposing.likeness import FEATURES, Likeness
from pykeen_ate.datasets import read_text_table
from pykeen_ate.fusion import Text
from pykeen_ate.fusion.network import FeatureNetwork
from pykeen_ate.fusion.training.fine_tuning import Schedule, minimise
from pykeen_ate.text.table import TextRecord, TextTable

#: The most requests of each kind that a graph gives.
NEW_TERMS, OTHER_NAMES, SAME_NAMES, SAME_SYNONYMS, FROM_WORDNET = 300, 500, 70, 30, 60
#: How many terms are requested by an abbreviation: old ones, and new ones.
ABBREVIATED = {True: 50, False: 15}
#: The share of a definition's words that stands in for someone else's wording of it.
KEPT_WORDS = 0.6
#: The kinds of terms: a request that duplicates an old term, a new one, and an old term itself.
DUPLICATE, NEW, OLD = range(3)
#: Each network sees so many terms. A share of them loses the features that need vectors, as some models have none.
DRAWS, WITHOUT_VECTORS = 30_000, 0.1
NEED_VECTORS = ("meaning", "vectors", "sum of", " and their ")
SCHEDULE = Schedule(epochs=1, batch_size=128, rate=1e-2, decay=0.3)
#: For each name with one sense, its gloss and its other names.
Glossary = dict[str, tuple[str, list[str]]]


def read_glossary(data: Path) -> Glossary:
    """Read WordNet's names that have one sense."""
    senses = collections.defaultdict(list)
    for record in read_text_table(data / "wordnet30" / "entities.tsv.gz"):
        for name in record.names:
            senses[name].append((record.description.split('; "')[0], [x for x in record.names if x != name]))
    return {name: own[0] for name, own in senses.items() if len(own) == 1}


def vary(name: str, rng: random.Random) -> str:
    """Give a name as it is, in the plural, with its last word first, or with a letter missing."""
    *first, last = name.split()
    gap = rng.randrange(len(name))
    return rng.choice(
        [name, name, name, f"{name}s", " ".join([last, *first]), name[:gap] + name[gap + (len(name) > 5) :]]
    )


def abbreviate(name: str, rng: random.Random) -> str:
    """Give a name's initials: all, or all but the last, or with a further letter, or before its last word."""
    words = [word for word in re.findall(r"\w+", name) if word not in ("of", "in", "to", "by", "the")]
    letters, longer = [word[0].upper() for word in words], rng.randrange(len(words))
    with_more = [*letters[: longer + 1], rng.choice(words[longer][1:] or [""]).upper(), *letters[longer + 1 :]]
    shorter = ["".join(letters[:-1]), f"{''.join(letters[:-1])} {words[-1]}"] * (len(words) > 2)
    return rng.choice([*["".join(letters)] * 3, "".join(with_more), *shorter])


def take_synonyms(terms: dict[str, TextRecord], rng: random.Random) -> dict[str, str]:
    """Take from some terms an exact synonym that is no other name of the graph, and give each one's."""
    uses = collections.Counter(name.casefold() for term in terms.values() for name in term.names)
    own = {id_: [x for x in term.exact_aliases if uses[x.casefold()] == 1] for id_, term in terms.items()}
    ids = [id_ for id_ in terms if own[id_]]
    taken = {id_: rng.choice(own[id_]) for id_ in rng.sample(ids, min(OTHER_NAMES, len(ids)))}
    for id_, synonym in taken.items():
        scopes = {alias: scope for alias, scope in terms[id_].scoped_aliases.items() if alias != synonym}
        terms[id_] = dataclasses.replace(terms[id_], aliases=tuple(scopes), alias_scopes=tuple(scopes.values()))
    return taken


def make_requests(entities: TextTable, glossary: Glossary) -> tuple[TextTable, TextTable, list[str]]:
    """Give the remaining terms, the requests, and the id of the term that each request duplicates, or nothing."""
    rng, terms = random.Random(1), {record.id: record for record in entities if record.name}
    taken = take_synonyms(terms, rng)
    others = rng.sample(sorted(terms.keys() - taken.keys()), len(terms) - len(taken))
    count = min(NEW_TERMS, len(others) // 4)
    new, old = [terms[id_] for id_ in others[:count]], [terms[id_] for id_ in others[count:]]

    def define(term: TextRecord) -> str:
        """Give no definition, a like term's, WordNet's or a part of the term's own."""
        own = " ".join(word for word in term.description.split() if rng.random() < KEPT_WORDS)
        beside = entities[entities.positions[term.id] - 1].description
        return rng.choice(["", "", "", beside, *[glossary.get(term.name, (own,))[0]] * 2])

    def requests() -> Iterator[tuple[str, str, tuple[str, ...], str]]:
        for id_, synonym in taken.items():
            yield synonym, define(terms[id_]), (), id_
        for term in old[:SAME_NAMES]:
            yield vary(rng.choice([term.name, *term.names]), rng), define(term), (), term.id
        for term in old[SAME_NAMES : SAME_NAMES + SAME_SYNONYMS]:
            name = f"{rng.choice(new).name.split()[0]} {term.name.split()[-1]}"
            yield name, define(term), (rng.choice([term.name, *term.exact_aliases]),), term.id
        for term in [term for term in old if glossary.get(term.name, ("", []))[1]][:FROM_WORDNET]:
            gloss, names = glossary[term.name]
            yield rng.choice(names), rng.choice([gloss, ""]), (), term.id
        for term in new:
            yield term.name, rng.choice(["", "", term.description, define(term)]), (), ""
        for own, are_old in ((old[::-1], True), (new, False)):
            for term in [term for term in own if len(term.name.split()) > 1][: ABBREVIATED[are_old]]:
                yield abbreviate(term.name, rng), "", (), term.id * are_old

    rows = [row for row in requests() if any(map(str.isalnum, row[0]))]  # as `place` demands
    new_ids = {term.id for term in new}
    asked = TextTable(TextRecord(f"new:{number}", *row[:3]) for number, row in enumerate(rows))
    return TextTable(term for term in terms.values() if term.id not in new_ids), asked, [row[3] for row in rows]


class Compared(NamedTuple):
    """Terms and their candidates. A term's rows are consecutive."""

    #: shape: ``(rows, features)``, and ``(rows,)``: whether the row's candidate is the term that is duplicated
    features: np.ndarray
    is_right: np.ndarray
    #: shape: ``(terms,)``; each term's number of rows, and its kind
    sizes: np.ndarray
    kinds: np.ndarray


def duplicate_examples(entities: TextTable, glossary: Glossary) -> list[Compared]:
    """Compare requests with a graph's terms, and those terms with each other."""
    terms, requests, answers = make_requests(entities, glossary)
    likeness = Likeness(Text.read(terms).extended(requests))
    right = np.array([-1] * len(terms) + [terms.positions.get(id_, -1) for id_ in answers])
    kinds = np.where(right >= 0, DUPLICATE, np.where(np.arange(len(right)) < len(terms), OLD, NEW))
    parts = []
    for asked, width in ((kinds != OLD, WIDTH_FOR_REQUESTS), (kinds == OLD, WIDTH_FOR_ENTITIES)):
        pairs = likeness.shortlist(np.flatnonzero(asked), width)
        pairs, _, features = likeness.describe(pairs[pairs[:, 1] < len(terms)])
        owners, sizes = np.unique(pairs[:, 0], return_counts=True)
        parts.append(Compared(features.to_numpy(), right[pairs[:, 0]] == pairs[:, 1], sizes, kinds[owners]))
    return parts


def train_matcher(graphs: list[list[Compared]]) -> Matcher:
    """Learn by softmax cross-entropy which candidate a term duplicates, if any. "None" has the logit 0."""
    features, is_right, sizes, kinds = map(np.concatenate, zip(*flatten(graphs), strict=True))
    starts, inputs, labels = to_starts(sizes), torch.tensor(features), torch.tensor(is_right)
    shares = np.array([SHARE_OF_REQUESTS, (1 - SHARE_OF_REQUESTS) / 2, (1 - SHARE_OF_REQUESTS) / 2])
    chances = torch.tensor((shares / np.bincount(kinds))[kinds])
    needs_vectors = torch.tensor([any(word in name for word in NEED_VECTORS) for name in FEATURES])

    def loss(network: FeatureNetwork, drawn: np.ndarray, batch: torch.Tensor) -> torch.Tensor:
        terms = drawn[batch.numpy()]
        owners, rows = map(torch.tensor, expand_ranges(starts[terms], starts[terms + 1]))
        lacks_vectors = torch.rand(len(terms))[owners, None] < WITHOUT_VECTORS
        odds = network(inputs[rows].masked_fill(lacks_vectors & needs_vectors, 0)[None])[0].double().exp()
        total, right = (odds.new_zeros(len(terms)).index_add(0, owners, x) for x in (odds, odds * labels[rows]))
        # The second term teaches which candidate it is, also where it is unsure whether it is any.
        whether = total.log1p() - (right + (right == 0)).log()
        which = (total[right > 0] / right[right > 0]).log()
        return (whether.sum() + which.sum()) / len(terms)

    torch.manual_seed(0)
    matcher = Matcher()
    for network in matcher:
        network.standardise(inputs)
        drawn = chances.multinomial(DRAWS, replacement=True).numpy()
        minimise(network, functools.partial(loss, network, drawn), DRAWS, SCHEDULE)
    return matcher
