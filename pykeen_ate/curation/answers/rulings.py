"""What the declared rules and the user's labels say about a triple, and why. A label outranks any rule.

No rule makes a stated triple false, or a rejected one true. Where a rule disagrees, the column ``logic`` has
``overruled``. Nothing is proved through such an exception: if penguins do not fly, the model judges whether emperor
penguins do.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.graph.proofs import Conflict, Objection, Triple

__all__ = ["Ruling", "chain_in_words", "contradicted", "judge", "logical_status", "rests_on_exception"]

#: The values of the column ``logic``. A rule is overruled where the user's own label disagrees with it.
ENTAILED, FORBIDDEN, OVERRULED = "entailed", "forbidden", "overruled"


class Ruling(NamedTuple):
    """What is certain about a triple."""

    status: str = ""
    #: Whether the triple is true, or ``None`` if that is for the model to judge.
    truth: bool | None = None
    reason: str = ""


def judge(knowledge: Knowledge, triple: Triple) -> Ruling:
    """Apply the rules to a triple. A stated one is judged from the other facts."""
    prover = knowledge.prover
    is_stated = prover.is_stated(triple)
    with prover.without(prover.twins(triple) if is_stated else ()):
        chain = prover.proof(triple)
        objection = None if chain else prover.objection(triple)
    if objection is not None:
        reason = _objection_in_words(knowledge, triple, objection)
        if is_stated:
            return Ruling(OVERRULED, True, f"It is stated, although the rules forbid it. {reason}")
        return Ruling(FORBIDDEN, False, reason)
    if not chain:
        return Ruling()
    path = chain_in_words(knowledge, chain, triple[0] if triple[0] in chain[0][::2] else triple[2])
    if triple in contradicted(knowledge):
        return Ruling(OVERRULED, False, f"It is labelled false, although it follows from: {path}.")
    if exception := rests_on_exception(knowledge, chain):
        step = chain_in_words(knowledge, [exception], exception[0])
        return Ruling(OVERRULED, None, f"It would follow from {path}, but {step} is labelled false.")
    return Ruling(ENTAILED, True, f"It follows from: {path}.")


def logical_status(knowledge: Knowledge, triples: np.ndarray) -> np.ndarray:
    """Give the status of :func:`judge` for those of ``(n, 3)`` triples that are not stated, and ``""`` for the rest."""
    is_entailed = knowledge.logic.entails(triples) & ~knowledge.facts.has_triples(triples)
    is_overruled = np.zeros(len(triples), dtype=bool)
    if contradicted(knowledge):
        is_overruled[is_entailed] = [judge(knowledge, x).status == OVERRULED for x in as_triples(triples[is_entailed])]
    conditions = [is_overruled, is_entailed, knowledge.logic.forbids(triples)]
    return np.select(conditions, [OVERRULED, ENTAILED, FORBIDDEN], "")


def contradicted(knowledge: Knowledge) -> dict[Triple, None]:
    """Give the triples that are labelled false or were rejected, are not stated, and yet follow from the facts."""
    if "contradicted" not in knowledge.memo:
        false = knowledge.false.triples
        false = false[knowledge.logic.entails(false) & ~knowledge.facts.has_triples(false)]
        knowledge.memo["contradicted"] = dict.fromkeys(as_triples(false))
    return knowledge.memo["contradicted"]


def rests_on_exception(knowledge: Knowledge, chain: Sequence[Triple]) -> Triple | None:
    """Find a triple that is labelled false, and that a part of this proof would prove too.

    If penguins do not fly, then that birds fly proves nothing about emperor penguins.
    """
    exceptions = contradicted(knowledge)
    if not exceptions:
        return None
    entities = sorted({entity for triple in chain for entity in triple[::2]})
    relations = sorted({triple[1] for triple in chain})
    candidates = ((head, relation, tail) for head in entities for relation in relations for tail in entities)
    return next((triple for triple in candidates if triple in exceptions), None)


def chain_in_words(knowledge: Knowledge, chain: Iterable[Triple], start: int) -> str:
    """Write triples as one path, ``a -[is a]-> b <-[has part]- c``. Where it breaks off, another begins."""
    words, end = knowledge.entities[start].label, start
    for triple in chain:
        head, relation, tail = knowledge.records(triple)
        if end not in triple[::2]:
            end = start if start in triple[::2] else triple[0]
            words += f"; {knowledge.entities[end].label}"
        is_forward = end == triple[0]
        words += f" -[{relation.label}]-> {tail.label}" if is_forward else f" <-[{relation.label}]- {head.label}"
        end = triple[2] if is_forward else triple[0]
    return words


def _objection_in_words(knowledge: Knowledge, triple: Triple, objection: Objection) -> str:
    relation = knowledge.relations[triple[1]].label
    records = [knowledge.entities[position] for position in objection.entities]
    names = [record.label for record in records]
    match objection.conflict:
        case Conflict.CYCLE:
            start = triple[2] if triple[2] in objection.chain[0][::2] else triple[0]
            return f"It would close a cycle: {chain_in_words(knowledge, objection.chain, start)}."
        case Conflict.DISJOINT:
            return f"It would put {names[0]} under both {names[1]} and {names[2]}, which are disjoint."
        case Conflict.DOMAIN:
            return f"{relation!r} cannot take {names[0]} there: it needs {names[2]}, which is disjoint with {names[1]}."
        case Conflict.TYPES:
            return f"{relation!r} is not declared for the type of {names[0]} there, {'|'.join(records[0].types)}."
        case Conflict.SELF_LINK:
            return f"{relation!r} links no entity to itself."
