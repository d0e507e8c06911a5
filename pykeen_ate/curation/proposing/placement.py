"""Where requested terms belong: their duplicates, parents, children and other relations."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pykeen_ate.curation.answers.evidence import find_evidence, why
from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.common.proposals import ADD, Proposal
from pykeen_ate.curation.decisions.outcome import can_merge
from pykeen_ate.curation.proposing.duplicates import Duplicate, duplicate_requests, merge_row
from pykeen_ate.curation.proposing.requests import Request, find_parents
from pykeen_ate.errors import InputError
from pykeen_ate.fusion import Advisor
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.proofs import Prover, Triple
from pykeen_ate.text.table import TextTable

__all__ = ["PARENT", "SUGGESTED", "place"]

PARENT, SUGGESTED, CHILD, RELATION = "parent", "suggested parent", "child", "relation"
LIKELY = 0.5
#: The least probability that is worth a row. A request's likeliest duplicate and its children need less.
_MIN_PROBABILITY, _MIN_FIRST_DUPLICATE, _MIN_CHILD = 0.2, 0.002, 0.1
#: A request is asked about the few relations that most of the terms like it have.
_SIMILAR_TERMS, _MAX_RELATIONS = 10, 4
#: A suggested parent that is less likely than this is called unlikely.
_POSSIBLE = 0.05
#: A term that gets less of a request's probability of having children is not placed again.
_MIN_SHARE_OF_CHILD = 0.01
#: So many more answers than rows are asked for, since some are decided, entailed or duplicates.
_SURPLUS = 10
_TINY = 1e-9


class _Offer(NamedTuple):
    """An edge from a request, with a directed relation."""

    probability: float
    request: int
    relation: int
    other: int
    finding: str

    @property
    def triple(self) -> Triple:
        relation = Directed.relation(self.relation)
        is_backward = Directed.is_backward(self.relation)
        return (self.other, relation, self.request) if is_backward else (self.request, relation, self.other)


def place(knowledge: Knowledge, requests: Sequence[Request], k: int, problems: list[str]) -> list[Proposal]:
    """Give each request's rows, the likeliest first, and at most ``k`` of each kind. A merged request has none."""
    requests = [request for request in requests if request.record.id not in knowledge.outcome.duplicates]
    requests = [_with_decided_text(request, knowledge, problems) for request in requests]
    knowledge, requests = _with_requests(knowledge, requests, problems)
    suggested: dict[int, list[int]] = {}
    for request in requests:
        entity, own = knowledge.entities.positions[request.record.id], list[str]()
        suggested[entity] = [*dict.fromkeys(find_parents(request.parents, knowledge.names, own))]
        if entity in suggested[entity]:
            suggested[entity].remove(entity)
            own.append("it is its own suggested parent.")
        problems += [f"{request.place}: {problem}" for problem in own]
    if not requests:
        return []
    placement = _Placement(knowledge, suggested, k)
    rows = placement.rows()
    for request, entity in zip(requests, suggested, strict=True):
        problems += [f"{request.place}: {problem}" for problem in placement.unjudged_parents(entity)]
    return rows


def _with_decided_text(request: Request, knowledge: Knowledge, problems: list[str]) -> Request:
    """Give a request the text that the decisions have for it, since that is what will be exported."""
    asked, decided = request.record, knowledge.decisions.texts.get(request.record.id)
    if decided is None:
        return request
    if asked.description not in {"", decided.description} or not set(asked.aliases) <= set(decided.names):
        problems.append(
            f"{request.place}: the decisions have another definition or other synonyms for {asked.name!r}, and those "
            f"count. Correct them in {knowledge.decisions.source}, or retype the term on the review page."
        )
    return dataclasses.replace(request, record=decided)


def _with_requests(
    knowledge: Knowledge, requests: list[Request], problems: list[str]
) -> tuple[Knowledge, list[Request]]:
    """Add the requests, but those whose text the model cannot read."""

    def add(own: list[Request]) -> Knowledge:
        extended = knowledge.with_entities(TextTable(x.record for x in own if x.record.id not in known))
        extended.find_advisor()
        return extended

    known, readable = knowledge.entities.positions, []
    try:
        return add(requests), requests
    except InputError:
        for request in requests:
            try:
                add([request])
                readable.append(request)
            except InputError as error:
                problems.append(f"{request.place}: {error}")
    return add(readable), readable


class _Placement:
    """Places a batch of requests.

    The model is shown none of the edges that they have been given, so accepting one row changes no other's probability.

    :param suggested: each request's suggested parents
    """

    def __init__(self, knowledge: Knowledge, suggested: dict[int, list[int]], k: int) -> None:
        self.knowledge, self.suggested, self.k = knowledge, suggested, k
        self.requests, facts = np.array(list(suggested)), knowledge.facts
        is_own = np.isin(facts.triples[:, 0], self.requests) | np.isin(facts.triples[:, 2], self.requests)
        self.unplaced = knowledge.over(facts.select(~is_own))
        self.upward = self._main_relation()
        #: The facts, and each request under its first parent.
        self.assumed = Prover(knowledge.logic)
        self.duplicates: dict[int, dict[int, Duplicate]] = {request: {} for request in suggested}
        for found in duplicate_requests(self.unplaced, self.requests, _MIN_FIRST_DUPLICATE):
            own = self.duplicates[found.entity]
            if not own or (found.probability >= _MIN_PROBABILITY and len(own) < k):
                own[found.other] = found

    def rows(self) -> list[Proposal]:
        """Give all rows, request by request."""
        upward = self.upward
        parents = [] if upward is None else self._parents(upward)
        has_classes = upward in self.knowledge.logic.axioms.broader
        children = self._children(upward) if upward is not None and has_classes else []
        best = {offer.request: offer for offer in reversed(parents)}
        offers = [*parents, *self._best(children), *self._best(self._links(upward))]

        rows = collections.defaultdict(list)
        for request, own in self.duplicates.items():
            for found in own.values():
                is_suggested = found.other in self.suggested[request] and found.probability >= LIKELY
                remark = "This is the suggested parent." if is_suggested else ""
                row = merge_row(self.knowledge, found, remark=remark)
                if can_merge(self.knowledge.terms, row):
                    rows[request].append(row)
        triples = np.array([offer.triple for offer in offers], dtype=np.int64).reshape(-1, 3)
        for offer, evidence in zip(offers, find_evidence(self.unplaced, triples), strict=True):
            rows[offer.request].append(self._row(offer, evidence, best))
        return [
            dataclasses.replace(row, request=self.knowledge.entities[request].id)
            for request in self.suggested
            for row in sorted(rows[request], key=lambda row: -row.probability)
        ]

    def unjudged_parents(self, request: int) -> Iterator[str]:
        """Say why those of a request's suggested parents get no row that could not have one."""
        for parent in self.suggested[request]:
            start = f"its suggested parent {self.knowledge.entities[parent].label!r}"
            if self.upward is None:
                yield f"{start} was not judged, as the graph has no class hierarchy."
            elif not self.knowledge.is_proposable[parent]:
                yield f"{start} was not judged, as it has no text."
            else:
                triple = _Offer(0, request, self.upward, parent, SUGGESTED).triple
                if self.knowledge.prover.proof(triple) is None and (reason := why(self.knowledge, triple)):
                    yield f"{start} is ruled out. {reason}"

    def _main_relation(self) -> int | None:
        """Choose the most used relation to a parent: one between classes, unless there is none."""
        axioms, relations = self.knowledge.logic.axioms, self.unplaced.facts.relations
        for directed in (axioms.broader, axioms.instance_of):
            counts = {x: int((relations == x).sum()) for x in sorted(directed, key=Directed.is_backward)}
            if any(counts.values()):
                return max(counts, key=counts.__getitem__)
        return None

    def _ask(
        self, queries: np.ndarray, finding: str, extra: np.ndarray | None = None, advisor: Advisor | None = None
    ) -> list[_Offer]:
        """Give the undecided answers to ``(n, 2)`` queries, the likeliest first."""
        if not len(queries):
            return []
        advisor, top = advisor or self.unplaced.advisor, self.k + _SURPLUS
        owners, others, probabilities = advisor.answers(queries[:, 0], queries[:, 1], extra, top)
        edges = np.column_stack([queries[owners], others])
        kept = np.flatnonzero(self.knowledge.may_propose(Directed.triples(edges)))
        kept = kept[np.argsort(-probabilities[kept], kind="stable")]
        found = zip(probabilities[kept].tolist(), as_triples(edges[kept]), strict=True)
        return [_Offer(probability, *edge, finding) for probability, edge in found]

    def _ask_for_parents(self, upward: int) -> list[_Offer]:
        """Ask in two rounds: a request whose text names another is asked with that one under its likeliest parent.

        So "iced fig cake" is seen to be what "iced plum cake" is, once "fig cake" is known to be like "plum cake".
        """
        asked = np.array([(request, upward, x) for request, own in self.suggested.items() for x in own or [-1]])
        naming, named = self.unplaced.advisor.context.definitions.named_among(self.requests)
        waits = np.isin(asked[:, 0], np.setdiff1d(naming, named))
        offers = self._given_new_terms(self._ask(asked[~waits, :2], PARENT, asked[~waits, 2]), set(self.suggested))
        is_needed = set(named.tolist())
        placed = {offer.request: offer.triple for offer in reversed(offers) if offer.request in is_needed}
        if waits.any():
            advisor = self.unplaced.advisor.over(self.unplaced.facts.with_triples([*placed.values()]))
            later = self._ask(asked[waits, :2], PARENT, asked[waits, 2], advisor)
            offers += self._given_new_terms(later, self.suggested.keys() - placed.keys())
        return offers

    def _parents(self, upward: int) -> list[_Offer]:
        """Offer parents, so that all first ones can be accepted together, and assume those."""
        offers, counts = [], collections.Counter[int]()
        for offer in self._without_duplicates(self._ask_for_parents(upward)):
            is_suggested = offer.other in self.suggested[offer.request]
            if (counts[offer.request] < self.k or is_suggested) and self.knowledge.prover.is_open(offer.triple):
                if self.assumed.way_back(offer.triple) is None or is_suggested:
                    offers.append(offer._replace(finding=SUGGESTED) if is_suggested else offer)
                    counts[offer.request] += 1
                if not self.assumed.parents(offer.request) and self.assumed.is_open(offer.triple):
                    self.assumed.add(offer.triple)
        return offers

    @staticmethod
    def _given_new_terms(offers: list[_Offer], new: set[int]) -> list[_Offer]:
        """List each offer once, and let an old term be a request's parent only if the likeliest new one is not.

        The model judges the old terms as if the new ones, which have no edges, were not there.
        """
        offers, likeliest = [*dict.fromkeys(offers)], collections.defaultdict[int, float](float)
        for offer in offers:
            if offer.other in new:
                likeliest[offer.request] = max(likeliest[offer.request], offer.probability)
        offers = [
            x if x.other in new else x._replace(probability=x.probability * (1 - likeliest[x.request])) for x in offers
        ]
        return sorted(offers, key=lambda offer: -offer.probability)

    def _sameness(self, offer: _Offer) -> float:
        """Give the probability that an offer's two ends are duplicates."""
        ends = (offer.request, offer.other), (offer.other, offer.request)
        found = (self.duplicates.get(one, {}).get(other) for one, other in ends)
        return max((duplicate.probability for duplicate in found if duplicate is not None), default=0)

    def _without_duplicates(self, offers: list[_Offer]) -> list[_Offer]:
        """Doubt the parents that may be duplicates, and leave out the likely ones unless they were suggested."""
        kept, lost = [], collections.defaultdict[int, float](float)
        for offer in offers:
            sameness = self._sameness(offer)
            if offer.other in self.duplicates and offer.other not in self.suggested[offer.request]:
                sameness = max(sameness, 1 - self._newness(offer.other))
            lost[offer.request] += offer.probability * sameness
            if sameness < LIKELY or offer.other in self.suggested[offer.request]:
                kept.append(offer._replace(probability=offer.probability * (1 - sameness)))
        # What the model gave to a duplicate goes to the others.
        kept = [x._replace(probability=x.probability / max(1 - lost[x.request], x.probability, _TINY)) for x in kept]
        return sorted(kept, key=lambda offer: -offer.probability)

    def _children(self, upward: int) -> list[_Offer]:
        """Offer old terms that lie below each request's first parent, and would choose it if they were placed again."""
        parents = {x: own[0] for x in self.suggested if (own := self.assumed.parents(x)) and self._newness(x) == 1}
        offers = self._ask(np.array([(request, Directed.opposite(upward)) for request in parents]), CHILD)
        offers = [x for x in offers if x.probability >= _MIN_SHARE_OF_CHILD and x.other not in self.suggested]
        is_below = self.unplaced.logic.is_below([x.other for x in offers], [parents[x.request] for x in offers])
        if not (offers := list(itertools.compress(offers, is_below))):
            return []
        children, requests = np.array([(offer.other, offer.request) for offer in offers]).T
        placed = Directed.triples(np.array([(request, upward, parent) for request, parent in parents.items()]))
        lower, relations, _ = self.unplaced.logic.upward_edges(self.unplaced.facts.triples).T
        is_hidden = np.isin(lower, children) & np.isin(relations, self.unplaced.logic.upward)
        advisor = self.unplaced.over(self.unplaced.facts.select(~is_hidden).with_triples(placed)).advisor
        owners, chosen, probabilities = advisor.answers(children, np.full_like(children, upward), requests, top=0)
        rows = np.flatnonzero((chosen == requests[owners]) & (probabilities >= _MIN_CHILD))
        offers = [offers[owners[row]]._replace(probability=float(probabilities[row])) for row in rows]
        return sorted(offers, key=lambda offer: -offer.probability)

    def _newness(self, request: int) -> float:
        """Give the probability that a request is no duplicate, if it likely is one, and otherwise 1."""
        own = [found.probability for found in self.duplicates[request].values()]
        return max(0, 1 - sum(own)) if max(own, default=0) >= LIKELY else 1

    def _links(self, upward: int | None) -> list[_Offer]:
        """Offer edges of other relations. Without a hierarchy they are all there is, so unlikely ones count too."""
        shares = dict(self._usual_relations(upward))
        offers = self._ask(np.array(list(shares)), RELATION)
        offers = [x._replace(probability=x.probability * shares[x.request, x.relation]) for x in offers]
        offers = [offer for offer in offers if upward is None or offer.probability >= _MIN_PROBABILITY]
        return sorted(offers, key=lambda offer: -offer.probability)

    def _usual_relations(self, upward: int | None) -> Iterator[tuple[tuple[int, int], float]]:
        """Yield queries of the requests, each with the share of the like terms that have an answer to it."""
        graph, text, logic = self.unplaced.facts, self.unplaced.advisor.text, self.knowledge.logic
        # Word vectors put a definition beside the terms that it names, and shared words beside those defined alike.
        spaces = [text.words, text.meaning] if text.vectors.shape[1] else [text.words]
        is_usable = ~logic.is_hierarchical(Directed.relation(graph.relations))
        for request in self.suggested:
            found = [space.nearest(np.array([request]), _SIMILAR_TERMS) for space in spaces]
            _, similar, likeness = map(np.concatenate, zip(*found, strict=True))
            shares = collections.defaultdict[int, float](float)
            for term, weight in zip(similar, likeness**2 / (likeness**2).sum(), strict=True):
                own = slice(*graph.starts[term : term + 2])
                for relation in set(graph.relations[own][is_usable[own]].tolist()):
                    shares[relation] += float(weight)
            for relation in sorted(shares, key=shares.__getitem__, reverse=True)[:_MAX_RELATIONS]:
                if upward is None or shares[relation] >= _MIN_PROBABILITY:
                    yield (request, relation), min(shares[relation], 1.0)

    def _best(self, offers: list[_Offer]) -> Iterator[_Offer]:
        """Keep each request's first offers that are open under its first parent, and name no likely duplicate."""
        counts, seen = collections.Counter[int](), set[frozenset[int]]()
        for offer in offers:
            pair = frozenset((offer.request, offer.other))  # one row for two terms, and not one for each inverse
            is_wanted = counts[offer.request] < self.k and self._sameness(offer) < LIKELY and pair not in seen
            if is_wanted and self.assumed.is_open(offer.triple):
                counts[offer.request] += 1
                seen.add(pair)
                yield offer

    def _row(self, offer: _Offer, evidence: str, best: dict[int, _Offer]) -> Proposal:
        knowledge = self.knowledge
        if offer.finding == SUGGESTED:
            evidence = f"{self._verdict(offer, best[offer.request])} {evidence}"
        elif offer.finding == CHILD:
            request, parent = (
                knowledge.entities[x].label for x in (offer.request, self.assumed.parents(offer.request)[0])
            )
            evidence = f"This assumes that {request} goes under {parent}. {evidence}"
        # An edge that is only assumed is no edge to remove.
        prover = self.assumed if offer.finding == CHILD else knowledge.prover
        replaces = [triple for triple in prover.made_redundant(offer.triple) if knowledge.prover.is_stated(triple)]
        probability = offer.probability * self._newness(offer.request)
        fields = {"probability": probability, "finding": offer.finding, "evidence": evidence.strip()}
        return knowledge.proposal(ADD, offer.triple, replaces=replaces, **fields)

    def _verdict(self, offer: _Offer, best: _Offer) -> str:
        """Say how a suggested parent compares with the likeliest one."""
        name, is_below = self.knowledge.entities[best.other].label, self.knowledge.logic.is_below
        if self._sameness(offer) >= LIKELY:
            return "The suggested parent may be the same term as the request."
        if best.other == offer.other:
            return "The suggested parent is the likeliest."
        if is_below(best.other, offer.other):
            return f"The suggested parent may be too general: {name} is likelier, and lies below it."
        if is_below(offer.other, best.other):
            return f"The suggested parent may be too specific: {name} is likelier, and lies above it."
        verdict = "possible" if offer.probability >= _POSSIBLE else "unlikely"
        return f"The suggested parent is {verdict}: {name} is likelier."
