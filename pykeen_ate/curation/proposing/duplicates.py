"""The probability that a term duplicates another."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pykeen_ate.curation.answers.evidence import definition, present_parents
from pykeen_ate.curation.answers.knowledge import Knowledge
from pykeen_ate.curation.common.names import fold
from pykeen_ate.curation.common.proposals import MERGE, Key, Proposal
from pykeen_ate.curation.decisions.outcome import can_merge
from pykeen_ate.curation.proposing.likeness import Likeness

__all__ = [
    "DUPLICATE",
    "WEIGHTS",
    "Duplicate",
    "duplicate_entities",
    "duplicate_requests",
    "merge_row",
    "shares_of",
    "summarize",
]

DUPLICATE = "duplicate"
#: The share of duplicates that the probabilities assume: among requests, and among a graph's own terms.
SHARE_OF_REQUESTS, _SHARE_OF_ENTITIES = 1 / 3, 0.002
#: In a graph where a larger share of the terms have another's name, an equal name says so much less.
_USUAL_HOMONYMY = 0.02
#: The audit looks at so many of the terms that share a name, and as many of those that are closest to another.
_MAX_SUSPECTS = 300
_MIN_PROBABILITY = 0.05

#: Each column's weights, as ``examples/benchmarks/fit_duplicates.py`` prints them: for which candidate a duplicate
#: is, and for whether it is one at all; first with sentence vectors, and then without.
WEIGHTS = {
    "same name": (0.91, 2.05, 1.59, 1.95),
    "same synonym": (-1.02, 1.01, -0.98, 1.41),
    "same loose synonym": (1.37, 0.54, 1.07, 0.68),
    "same words": (2.5, 3.06, 2.73, 2.85),
    "initials": (2.24, 0.81, 2.6, 0.88),
    "abbreviation": (0.84, 0.56, 0.62, 0.29),
    "letters of the abbreviation": (1.76, -0.05, 1.35, -0.06),
    "swaps synonyms": (1.79, 2.02, 1.78, 2.11),
    "swaps contrasts": (-0.17, -0.94, 0.07, -0.95),
    "adds words": (-1.45, -0.89, -1.57, -1.08),
    "lacks words": (-0.09, 0.06, -0.71, 0.04),
    "share that is ours alone": (1.25, 1.02, 1.52, 0.97),
    "share that is theirs alone": (-1.33, -0.53, -0.1, -0.52),
    "most telling word": (0.37, -0.01, 0.36, 0.0),
    "least telling word": (0.08, 0.12, 0.22, 0.08),
    "other numbers": (0.17, -1.45, -0.24, -1.4),
    "spelling": (4.39, -0.91, 4.61, -1.16),
    "meaning of the names": (-3.2, 1.03, 0.0, 0.0),
    "meaning of the other words": (3.1, 0.32, 0.0, 0.0),
    "both are defined": (-1.08, 0.49, 1.83, -0.07),
    "meaning of the definitions": (6.88, -1.19, 0.0, 0.0),
    "meaning": (4.46, -2.22, 0.0, 0.0),
    "words": (4.63, 1.64, 8.49, 0.42),
    "share that its text lacks": (-0.81, 0.26, -0.11, 0.19),
    "is named in its definition": (-1.14, -1.1, -1.38, -1.07),
    "names it in the definition": (-0.92, -0.98, -1.46, -0.66),
    "lead in spelling": (-1.02, -0.35, 0.08, 0.13),
    "lead in meaning of the names": (2.14, 0.79, 0.0, 0.0),
    "lead in meaning of the definitions": (3.96, 0.54, 0.0, 0.0),
    "lead in meaning": (0.96, 1.3, 0.0, 0.0),
    "share of the first": (0.0, 1.62, 0.0, 2.13),
    "bias": (0.0, -1.96, 0.0, -1.92),
}


class Duplicate(NamedTuple):
    """A term, and one that it may duplicate."""

    entity: int
    other: int
    probability: float
    #: The names of the two that are most alike.
    names: tuple[str, str]


def shares_of(logits: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Give the softmax of each owner's logits."""
    odds = np.exp(logits - pd.Series(logits).groupby(owners).transform("max").to_numpy())
    return odds / np.bincount(owners, odds)[owners]


def summarize(columns: pd.DataFrame, owners: np.ndarray, shares: np.ndarray) -> pd.DataFrame:
    """Describe each owner by the mean of its candidates' columns, weighted by their shares."""
    return columns.assign(**{"share of the first": shares, "bias": 1.0}).mul(shares, axis=0).groupby(owners).sum()


def _judge(knowledge: Knowledge, likeness: Likeness, pairs: np.ndarray, share: float) -> list[Duplicate]:
    """Give each of ``(n, 2)`` pairs its probability, the likeliest first."""
    pairs = pairs[knowledge.is_proposable[pairs].all(axis=1)]
    if not len(pairs):
        return []
    columns, names = likeness.describe(pairs)
    weights = pd.DataFrame(WEIGHTS, pd.MultiIndex.from_product([(True, False), ("which", "whether")]))
    which, whether = (weights.loc[likeness.has_vectors, question] for question in ("which", "whether"))
    shares = shares_of((columns @ which[columns.columns]).to_numpy(), pairs[:, 0])
    summary = summarize(columns, pairs[:, 0], shares)
    logits = summary @ whether - np.log(max(1, likeness.homonymy / _USUAL_HOMONYMY)) * summary["same words"]
    chances = special.expit(logits + special.logit(share) - special.logit(SHARE_OF_REQUESTS))
    found = map(Duplicate, *pairs.T.tolist(), (shares * chances[pairs[:, 0]].to_numpy()).tolist(), names)
    return sorted(found, key=lambda duplicate: -duplicate.probability)


def duplicate_requests(knowledge: Knowledge, requests: np.ndarray) -> list[Duplicate]:
    """List the terms and earlier requests that requests may duplicate, but none that a curator has told apart."""
    likeness = Likeness(knowledge.advisor.text)
    pairs = likeness.shortlist(requests)
    pairs = pairs[(pairs[:, 1] < pairs[:, 0]) | ~np.isin(pairs[:, 1], requests)]
    return [x for x in _judge(knowledge, likeness, pairs, SHARE_OF_REQUESTS) if not _is_decided(knowledge, x)]


def duplicate_entities(knowledge: Knowledge) -> list[Proposal]:
    """Propose to merge those of the graph's own terms that look like duplicates, the likeliest first."""
    likeness, graph = Likeness(knowledge.advisor.text), knowledge.facts
    by_closeness = np.argsort(-likeness.closeness(), kind="stable")
    by_closeness = by_closeness[knowledge.is_proposable[by_closeness]]
    with_namesake = (entity for entity in by_closeness.tolist() if likeness.namesakes(entity))
    suspects = np.union1d(by_closeness[:_MAX_SUSPECTS], np.fromiter(with_namesake, np.int64)[:_MAX_SUSPECTS])
    rows: dict[frozenset[int], Proposal] = {}
    for found in _judge(knowledge, likeness, likeness.shortlist(suspects), _SHARE_OF_ENTITIES):
        entity, other, probability, names = found
        # Whoever linked the two knew of both.
        are_linked = other in graph.targets[graph.starts[entity] : graph.starts[entity + 1]]
        if probability >= _MIN_PROBABILITY and not are_linked and not _is_decided(knowledge, found):
            if (graph.degrees[entity], other) > (graph.degrees[other], entity):  # the one with more edges remains
                found = Duplicate(other, entity, probability, names[::-1])
            row = merge_row(knowledge, found)
            if can_merge(knowledge.terms, row):
                rows.setdefault(frozenset((entity, other)), row)
    return list(rows.values())


def _is_decided(knowledge: Knowledge, found: Duplicate) -> bool:
    return knowledge.outcome.settles(
        Key(MERGE, knowledge.entities[found.entity].id, "", knowledge.entities[found.other].id)
    )


def merge_row(knowledge: Knowledge, found: Duplicate, *, remark: str = "", request: str = "") -> Proposal:
    """Make the row that merges a term into the other, with what a curator needs to compare them."""
    other, (ours, theirs) = knowledge.entities[found.other], found.names
    kind = "the name" if theirs == other.label else f"the {other.scoped_aliases[theirs]} synonym"
    if fold(ours) == fold(theirs):
        words = f"{other.id} has {kind} {theirs!r}."
    else:
        words = f"{ours!r} resembles {kind} {theirs!r} of {other.id}."
    evidence = " ".join(filter(None, (remark, words, definition(other), present_parents(knowledge, found.other))))
    fields = {"probability": found.probability, "finding": DUPLICATE, "evidence": evidence, "request": request}
    return knowledge.merger(found.entity, found.other, **fields)
