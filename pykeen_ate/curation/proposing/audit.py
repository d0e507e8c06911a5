"""What may be wrong with a graph: unlikely edges, broken rules, redundant edges and duplicates."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pykeen_ate.curation.answers.evidence import find_evidence, find_objections, present_parents, why
from pykeen_ate.curation.answers.knowledge import REDUNDANT, Knowledge, as_triples
from pykeen_ate.curation.answers.rulings import chain_in_words, contradicted, rests_on_exception
from pykeen_ate.curation.answers.statements import judge_triples
from pykeen_ate.curation.common.proposals import REMOVE, Edge, Proposal
from pykeen_ate.curation.proposing.duplicates import DUPLICATE, Duplicate, duplicate_entities, merge_rows
from pykeen_ate.curation.proposing.suggestions import CYCLE, MIN_PROBABILITY
from pykeen_ate.graph.proofs import Prover, Triple
from pykeen_ate.progress import progress

__all__ = ["FINDINGS", "audit"]

UNLIKELY, DISJOINT, CONFLICT = "unlikely", "disjoint", "conflict"
FINDINGS = (CYCLE, DISJOINT, CONFLICT, UNLIKELY, DUPLICATE, REDUNDANT)
#: This share of a list is reserved for each kind of finding, so that none is crowded out.
RESERVED_SHARE = 0.05
#: Of the edges that contradict each other, one that is less likely than this to be the wrong one is not listed.
_MIN_BLAME = 0.1
#: Another answer that is less likely than `_MIN_ALTERNATIVE` is mostly wrong, and would be no reason for a doubt.
_MIN_DOUBT, _MIN_ALTERNATIVE = 1e-3, 0.15


class _Suspect(NamedTuple):
    """An edge that may be proposed for removal. ``reason`` names the rule that it breaks, if any."""

    triple: Triple
    probability: float
    finding: str
    reason: str = ""


def audit(
    knowledge: Knowledge, k: int, findings: Sequence[str], min_probability: float
) -> tuple[list[Proposal], dict[str, int]]:
    """List at most ``k`` findings, the likeliest first, and count all findings of each kind that rests on a rule.

    :param min_probability: for the other kinds: unlikely edges and duplicates
    """
    if "audit" not in knowledge.memo:
        knowledge.memo["audit"] = _Auditor(knowledge)
    auditor = knowledge.memo["audit"]
    # Nearly every term has some faint likeness to another, which must not crowd out the other kinds.
    least = {DUPLICATE: MIN_PROBABILITY} if len(findings) > 1 else {}
    groups = [auditor.rows(finding, k, least.get(finding, min_probability)) for finding in findings]
    reserved = max(1, int(RESERVED_SHARE * k))
    ranked = [(rank >= reserved, -row.probability, row) for group in groups for rank, row in enumerate(group)]
    chosen = sorted(ranked, key=lambda entry: entry[:2])[:k]
    counts = collections.Counter(suspect.finding for suspect in auditor.suspects if suspect.finding != UNLIKELY)
    return sorted((row for *_, row in chosen), key=lambda row: -row.probability), dict(counts)


class _Auditor:
    """Judges every stated triple once, and writes the evidence only for the rows that are asked for."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self.prover = knowledge, knowledge.prover

    @cached_property
    def _doubts(self) -> dict[Triple, tuple[float, int, int, float]]:
        """For each stated triple, the probability that it is wrong, and its best alternative's ends and probability."""
        table = self.knowledge.advisor.doubts()
        columns = 1 - table["probability"], *(table[f"alternative_{x}"] for x in ("head", "tail", "probability"))
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return dict(zip(as_triples(table[list(Edge._fields)].to_numpy()), rows, strict=True))

    @cached_property
    def suspects(self) -> list[_Suspect]:
        """The undecided facts, the likeliest to be wrong first. A triple and its stated inverse count as one."""
        found: dict[Triple, _Suspect] = {}
        for suspect in itertools.chain(self._cycles(), self._clashes(), self._conflicts(), self._others()):
            found.setdefault(min(self.prover.twins(suspect.triple)), suspect)
        undecided = (
            suspect
            for suspect in found.values()
            if not any(self.knowledge.settles(REMOVE, twin) for twin in self.prover.twins(suspect.triple))
        )
        return sorted(undecided if len(self.knowledge.decisions) else found.values(), key=lambda x: -x.probability)

    def _blame(self, chain: Sequence[Triple], finding: str, reason: str) -> list[_Suspect]:
        """Give the probability that each triple is wrong, given that at least one of them is."""
        doubts = np.array([max(self._doubts.get(triple, (0.0,))[0], _MIN_DOUBT) for triple in chain])
        blames = np.minimum(doubts / (1 - np.prod(1 - doubts)), 1)
        return [_Suspect(triple, float(x), finding, reason) for triple, x in zip(chain, blames, strict=True)]

    def _cycles(self) -> Iterator[_Suspect]:
        """Find the edges of each cycle."""
        seen: set[Triple] = set()
        for triple in as_triples(self.knowledge.logic.on_cycles()):
            if triple not in seen:
                chain = [*dict.fromkeys([triple, *(self.prover.way_back(triple) or ())])]
                seen.update(chain)
                start = int(self.knowledge.logic.upward_edges(np.array([triple]))[0, 0])
                yield from self._blame(
                    chain, CYCLE, f"It lies on a cycle: {chain_in_words(self.knowledge, chain, start)}."
                )

    def _clashes(self) -> Iterator[_Suspect]:
        """Find the edges that put an entity into two disjoint classes."""
        broken, entities = set(self.knowledge.logic.in_disjoint_classes().tolist()), self.knowledge.entities
        for entity in sorted(broken):
            if broken.isdisjoint(self.prover.parents(entity)):  # otherwise the fault lies further up
                for one, other, chain in itertools.islice(self.prover.clashes(entity), 1):
                    reason = (
                        f"{entities[entity].label} lies under both {entities[one].label} and {entities[other].label}, "
                        f"which are disjoint: {chain_in_words(self.knowledge, chain, entity)}."
                    )
                    suspects = self._blame(chain, DISJOINT, reason)
                    least = min(_MIN_BLAME, max(suspect.probability for suspect in suspects))
                    yield from (x for x in suspects if x.probability >= least or entity in x.triple[::2])

    def _conflicts(self) -> Iterator[_Suspect]:
        """Find the edges that break their relation's declarations, and those that entail a triple labelled false."""
        knowledge, stated = self.knowledge, self.knowledge.facts.triples
        for triple in as_triples(stated[knowledge.logic.has_excluded_ends(stated)]):
            doubt = self._doubts.get(triple, (0.0,))[0]
            yield _Suspect(triple, doubt, CONFLICT, why(knowledge, triple))
        # The label is an exception to the rule, or else it or one of the edges is wrong: nothing is certain.
        for false in contradicted(knowledge):
            reason = f"{chain_in_words(knowledge, [false], false[0])}: {why(knowledge, false)}"
            doubts = {triple: self._doubts.get(triple, (0.0,))[0] for triple in self.prover.proof(false) or ()}
            weakest = max(doubts, key=doubts.__getitem__)
            yield _Suspect(weakest, doubts[weakest], CONFLICT, reason)

    def _others(self) -> Iterator[_Suspect]:
        """Find the redundant edges, which can all be removed together, and let the model judge the others."""
        is_proposable = self.knowledge.is_proposable
        on_cycles = set(as_triples(self.knowledge.logic.on_cycles()))
        rest = Prover(self.knowledge.logic)
        for triple in progress(as_triples(self.knowledge.facts.triples), "Looking for redundant edges"):
            twins = rest.twins(triple)
            if not twins:  # it went with its twin
                continue
            chain = rest.proof(triple, hidden=twins)
            if chain and not rests_on_exception(self.knowledge, chain):
                if on_cycles.isdisjoint(chain):  # a proof through a cycle would not outlast the cycle's repair
                    for twin in twins:
                        rest.remove(twin)
                    yield _Suspect(triple, 0.0, REDUNDANT)
            elif triple in self._doubts and is_proposable[triple[0]] and is_proposable[triple[2]]:
                yield _Suspect(triple, self._doubts[triple][0], UNLIKELY)

    @cached_property
    def _duplicates(self) -> list[Duplicate]:
        return duplicate_entities(self.knowledge)

    def rows(self, finding: str, k: int, min_probability: float) -> list[Proposal]:
        """Give the first ``k`` findings of one kind."""
        if finding == DUPLICATE:
            likely = (found for found in self._duplicates if found.probability >= min_probability)
            return list(itertools.islice(merge_rows(self.knowledge, likely), k))
        suspects = [suspect for suspect in self.suspects if suspect.finding == finding][:k]
        if finding == UNLIKELY:
            suspects = [suspect for suspect in suspects if suspect.probability >= min_probability]
        return [
            self.knowledge.proposal(
                REMOVE,
                suspect.triple,
                replaces=[twin for twin in self.prover.twins(suspect.triple) if twin != suspect.triple],
                probability=suspect.probability,
                finding=finding,
                evidence=evidence,
            )
            for suspect, evidence in zip(suspects, self._evidence(suspects), strict=True)
        ]

    def _evidence(self, suspects: list[_Suspect]) -> Iterator[str]:
        knowledge = self.knowledge
        better = {x.triple: y for x in suspects if x.finding != REDUNDANT and (y := self._alternative(x.triple))}
        triples = np.array([*better.values()], dtype=np.int64).reshape(-1, 3)
        # Outside the hierarchy, a missing link has its probability from the whole graph, and not from a masked one.
        chances = np.array([self._doubts[triple][-1] for triple in better])
        is_other = ~knowledge.logic.is_hierarchical(triples[:, 1])
        chances[is_other], _ = judge_triples(knowledge, triples[is_other])
        support = dict(zip(better, zip(chances, find_evidence(knowledge, triples), strict=True), strict=True))
        objections = find_objections(knowledge, np.array([x.triple for x in suspects], dtype=np.int64).reshape(-1, 3))
        for (triple, doubt, finding, reason), objection in zip(suspects, objections, strict=True):
            if finding == REDUNDANT:
                yield f"It is true, but need not be stated. {why(knowledge, triple)}"
            elif triple in better:
                (head, relation, tail), (probability, evidence) = knowledge.records(better[triple]), support[triple]
                other = tail if better[triple][0] == triple[0] else head
                words = f"{head.label} -[{relation.label}]-> {tail.label} ({other.id}, {probability:.2f})"
                verdict = "Likelier" if probability > 1 - doubt else "Next best"
                yield f"{reason or objection} {verdict}: {words}. {evidence}".strip()
            else:
                lower = int(knowledge.logic.upward_edges(np.array([triple]))[0, 0])
                objection = objection or "The model would not put this edge back, and has no better answer."
                yield reason or f"{objection} {present_parents(knowledge, lower)}".strip()

    def _alternative(self, triple: Triple) -> Triple | None:
        """Give the best triple to state in this one's place, if it is likely enough to mention."""
        _, head, tail, probability = self._doubts.get(triple, (0.0, -1, -1, 0.0))
        other = head, triple[1], tail
        return other if probability >= _MIN_ALTERNATIVE and self.knowledge.may_propose(np.array([other]))[0] else None
