"""The probability that a term duplicates another."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from more_itertools import sliced
from scipy.special import logit
from torch import nn

from pykeen_ate.arrays import has_keys, pair_keys
from pykeen_ate.curation.answers.evidence import definition, present_parents
from pykeen_ate.curation.answers.knowledge import Knowledge
from pykeen_ate.curation.common.names import fold
from pykeen_ate.curation.common.proposals import MERGE, Key, Proposal
from pykeen_ate.curation.decisions.outcome import can_merge
from pykeen_ate.curation.proposing.likeness import FEATURES, Likeness
from pykeen_ate.fusion.advice.weights import load_pretrained
from pykeen_ate.fusion.network import FeatureNetwork
from pykeen_ate.progress import progress

__all__ = [
    "DUPLICATE",
    "SHARE_OF_REQUESTS",
    "WIDTH_FOR_ENTITIES",
    "WIDTH_FOR_REQUESTS",
    "Duplicate",
    "Matcher",
    "duplicate_entities",
    "duplicate_requests",
    "merge_row",
    "merge_rows",
]

DUPLICATE = "duplicate"
#: The share of duplicates that the probabilities assume: among requests, and among a graph's own terms.
SHARE_OF_REQUESTS, _SHARE_OF_ENTITIES = 1 / 3, 0.002
#: How many candidates each kind of likeness brings for a request, and for each of a graph's own terms.
WIDTH_FOR_REQUESTS, WIDTH_FOR_ENTITIES = 12, 2
#: In a graph where a larger share of the terms have another's name, an equal name says so much less.
_USUAL_HOMONYMY = 0.02
#: Whoever linked two terms knew of both, so their odds are so much lower.
_IF_LINKED = 0.05
_TERMS_PER_BATCH = 1000


class Matcher(nn.ModuleList):
    """Gives the log-odds that a request duplicates a term by one of its names, against its being new.

    It is the mean of a few networks, since each alone has quirks from its few examples.
    """

    def __init__(self) -> None:
        super().__init__(FeatureNetwork(FEATURES, hidden_dim=64) for _ in range(4))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Score features of shape ``(rows, features)``, to shape ``(rows,)``."""
        return torch.cat([network(features.unsqueeze(0)) for network in self]).mean(dim=0)


class Duplicate(NamedTuple):
    """A term, and one that it may duplicate."""

    entity: int
    other: int
    probability: float
    #: The names of the two that are most alike.
    names: tuple[str, str]


def _judge(knowledge: Knowledge, likeness: Likeness, pairs: np.ndarray, share: float) -> list[Duplicate]:
    """Give each of sorted ``(n, 2)`` pairs its probability, the likeliest first. Terms of different types get none."""
    types = {x: {own.casefold() for own in knowledge.entities[x].types} for x in np.unique(pairs).tolist()}
    may_match = [not (types[one] and types[other]) or bool(types[one] & types[other]) for one, other in pairs.tolist()]
    pairs = pairs[knowledge.is_proposable[pairs].all(axis=1) & np.array(may_match, dtype=bool)]
    found, linked = list[Duplicate](), np.sort(pair_keys(*knowledge.facts.triples[:, ::2].T))
    for entities in progress([*sliced(np.unique(pairs[:, 0]), _TERMS_PER_BATCH)], "Looking for duplicates"):
        compared, names, features = likeness.describe(pairs[np.isin(pairs[:, 0], entities)])
        logits = load_pretrained(Matcher)(torch.tensor(features.to_numpy())).double().numpy()
        logits += logit(share) - logit(SHARE_OF_REQUESTS)
        logits -= np.log(max(1, likeness.homonymy / _USUAL_HOMONYMY)) * features["same words"].to_numpy()
        odds = pd.Series(np.exp(logits) * np.where(has_keys(linked, pair_keys(*compared.T)), _IF_LINKED, 1))
        shares = (odds / (1 + odds.groupby(compared[:, 0]).transform("sum"))).groupby([*compared.T])
        for row, probability in zip(shares.idxmax(), shares.sum(), strict=True):
            entity, other = compared[row].tolist()
            found.append(Duplicate(entity, other, probability, (names[row][0].text, names[row][1].text)))
    return sorted(found, key=lambda duplicate: -duplicate.probability)


def duplicate_requests(knowledge: Knowledge, requests: np.ndarray, min_probability: float) -> list[Duplicate]:
    """List the terms and earlier requests that requests may duplicate, but none that a curator has told apart."""
    likeness = Likeness(knowledge.advisor.text)
    pairs = likeness.shortlist(requests, WIDTH_FOR_REQUESTS)
    pairs = pairs[(pairs[:, 1] < pairs[:, 0]) | ~np.isin(pairs[:, 1], requests)]
    found = _judge(knowledge, likeness, pairs, SHARE_OF_REQUESTS)
    return [x for x in found if x.probability >= min_probability and not _is_decided(knowledge, x)]


def duplicate_entities(knowledge: Knowledge) -> list[Duplicate]:
    """Compare each of the graph's own terms with those most like it, and list the pairs, the likeliest first."""
    likeness = Likeness(knowledge.advisor.text)
    pairs = likeness.shortlist(np.flatnonzero(knowledge.is_proposable), WIDTH_FOR_ENTITIES)
    return _judge(knowledge, likeness, pairs, _SHARE_OF_ENTITIES)


def merge_rows(knowledge: Knowledge, duplicates: Iterable[Duplicate]) -> Iterator[Proposal]:
    """Yield a row for each undecided pair of the graph's terms that can be merged. The one with more edges remains."""
    degrees, seen = knowledge.facts.degrees, set[frozenset[int]]()
    for found in duplicates:
        entity, other, probability, names = found
        if (pair := frozenset((entity, other))) not in seen and not _is_decided(knowledge, found):
            seen.add(pair)
            if (degrees[entity], other) > (degrees[other], entity):
                found = Duplicate(other, entity, probability, names[::-1])
            row = merge_row(knowledge, found)
            if can_merge(knowledge.terms, row):
                yield row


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
