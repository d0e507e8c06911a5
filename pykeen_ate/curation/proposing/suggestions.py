"""Links to add: the likeliest of a whole graph, the answers to one query, and which rows of a list are still open."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from pykeen_ate.curation.answers.evidence import find_evidence, why
from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.answers.statements import judge_triples, propose_stated, stated_in_corpus, stating_sentences
from pykeen_ate.curation.common.proposals import (
    ADD,
    ALTERNATIVE,
    CHOSEN,
    MERGE,
    REDUNDANT,
    REMOVE,
    Edge,
    Proposal,
    edge_in_words,
)
from pykeen_ate.curation.decisions.draft import MISSING_TERM
from pykeen_ate.curation.decisions.outcome import can_merge
from pykeen_ate.fusion.advice.open_queries import MAX_QUERIES
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.proofs import Triple, consistent_subset
from pykeen_ate.text.table import TextTable

__all__ = [
    "CYCLE",
    "MAX_QUERIES",
    "MIN_PROBABILITY",
    "additions",
    "alternatives",
    "best_answers",
    "still_open",
    "suggest",
]

MISSING, ENTAILED, CYCLE = "missing link", "entailed", "cycle"
#: Unless they are asked for a number of rows, `suggest` and `audit` list no guess that is less likely than this.
MIN_PROBABILITY = 0.05
#: So many more of a query's answers than are asked for get their probability.
_SURPLUS = 10


def suggest(
    knowledge: Knowledge,
    k: int,
    relations: list[int],
    branches: list[int],
    *,
    involving: np.ndarray | None = None,
    include_entailed: bool,
    max_queries: int,
    min_probability: float,
) -> list[Proposal]:
    """List the likeliest missing triples that can be accepted together. A longer list starts with the shorter one.

    :param relations: those to list, or all if it is empty; likewise ``branches``, the terms to look under
    :param involving: shape ``(entities,)``; if given, a listed triple's head or tail is ``True`` in it
    """
    question = "gaps", max_queries, include_entailed
    if question not in knowledge.memo:
        gaps = knowledge.advisor.gaps(max_queries, include_entailed=include_entailed)
        both = pd.concat([gaps, stated_in_corpus(knowledge)]).sort_values("probability", ascending=False, kind="stable")
        knowledge.memo[question] = both.drop_duplicates(list(Edge._fields))
    gaps, logic = knowledge.memo[question], knowledge.logic
    triples, probabilities = gaps[list(Edge._fields)].to_numpy(np.int64), gaps["probability"].to_numpy()
    is_wanted = knowledge.may_propose(triples) & (probabilities >= min_probability)
    if relations:
        is_wanted &= np.isin(triples[:, 1], relations)
    if involving is not None:
        is_wanted &= involving[triples[:, ::2]].any(axis=1)
    if branches:
        is_wanted &= np.isin(logic.upward_edges(triples)[:, 0], np.concatenate([*map(logic.branch, branches)]))
    triples, probabilities = triples[is_wanted], probabilities[is_wanted]
    rows = list(itertools.islice(consistent_subset(logic, (tuple(triple.tolist()) for triple in triples)), k))
    if include_entailed:
        rows = sorted([*rows, *np.flatnonzero(logic.entails(triples))[:k]])[:k]
    return additions(knowledge, triples[rows], probabilities[rows])


def additions(knowledge: Knowledge, triples: np.ndarray, probabilities: np.ndarray) -> list[Proposal]:
    """Make rows that add ``(n, 3)`` triples, each with its evidence and what it replaces."""
    rows, sentences = [], stating_sentences(knowledge, triples)
    for triple, probability, evidence in zip(
        as_triples(triples), probabilities.tolist(), find_evidence(knowledge, triples), strict=True
    ):
        reason = why(knowledge, triple)  # no forbidden triple comes here
        if triple in sentences and not reason:
            rows.append(propose_stated(knowledge, triple, probability, sentences[triple]))
            continue
        replaces = [] if reason else knowledge.prover.made_redundant(triple)
        words = {"finding": ENTAILED if reason else MISSING, "evidence": reason or evidence}
        rows.append(knowledge.proposal(ADD, triple, probability=probability, replaces=replaces, **words))
    return rows


def best_answers(
    knowledge: Knowledge, anchor: int, relation: int, k: int, *, hidden: Sequence[Triple] = ()
) -> list[Proposal]:
    """List the best open answers to a query with a directed relation.

    :param hidden: stated triples to leave aside, which each row then replaces
    """
    if hidden:
        knowledge = knowledge.over(knowledge.facts.without_triples(hidden))
    answers = knowledge.advisor.answers(np.array([anchor]), np.array([relation]))
    order = np.argsort(-answers.probabilities, kind="stable")
    triples = Directed.triples(np.stack(np.broadcast_arrays(anchor, relation, answers.candidates[order]), axis=1))
    is_open = knowledge.may_propose(triples) & ~knowledge.logic.entails(triples)
    is_open &= [triple not in hidden for triple in as_triples(triples)]
    # A triple has one probability, which may come from its other end, or from a graph without its term's parents.
    triples = triples[is_open][: k + _SURPLUS]
    probabilities, _ = judge_triples(knowledge, triples)
    order = np.argsort(-probabilities, kind="stable")[:k]
    rows = additions(knowledge, triples[order], probabilities[order])
    return [row.replacing(map(knowledge.records, [*hidden, *_numbered(knowledge, row.replaces)])) for row in rows]


def alternatives(knowledge: Knowledge, row: Proposal, k: int) -> list[Proposal]:
    """List the rows to choose in place of one: other answers to its query, or a merge the other way.

    For a removal they replace the edge.
    """
    if row.action == MERGE:
        if row.new_terms or not {row.head, row.tail} <= knowledge.entities.positions.keys():
            return []
        ends = knowledge.entities.positions[row.tail], knowledge.entities.positions[row.head]
        turned = knowledge.merger(*ends, probability=row.probability, finding=CHOSEN, evidence=row.evidence)
        return list(still_open(knowledge, [turned]))
    extended = _with_new_terms(knowledge, [row])
    if not (triples := _numbered(extended, [row.edge])):
        return []
    anchor, relation, _ = extended.logic.upward_edges(np.array(triples))[0].tolist()
    hidden = extended.prover.twins(triples[0]) if row.action == REMOVE else []
    hidden.sort(key=lambda twin: twin != triples[0])
    finding = ALTERNATIVE if hidden else CHOSEN
    answers = best_answers(extended, anchor, relation, k + 1, hidden=hidden)
    others = [dataclasses.replace(x, request=row.request, finding=finding) for x in answers if x.edge != row.edge]
    return list(still_open(knowledge, others))[:k]


def still_open(knowledge: Knowledge, rows: Sequence[Proposal]) -> Iterator[Proposal]:
    """Yield the rows that are not decided and still make sense. No model is asked.

    Each row has what it would replace now, and the text that the decisions give its new terms.
    """
    outcome = knowledge.outcome
    rows = [row.with_texts(knowledge.decisions.texts) for row in rows if not outcome.settles(row.key)]
    # Edges that wait for a new term's parent will count together with the row that brings it.
    waiting = [x.row for x, reason in outcome.left_out.items() if x.action == ADD and reason == MISSING_TERM]
    knowledge = _with_new_terms(knowledge, [*rows, *waiting])
    knowledge = knowledge.over(knowledge.facts.with_triples(knowledge.terms.triples(row.edge for row in waiting)))
    for row in rows:
        triples = _numbered(knowledge, [row.edge])
        if row.action == MERGE:
            if {row.head, row.tail} <= knowledge.entities.positions.keys() and can_merge(knowledge.terms, row):
                yield row
        elif triples:
            find_replaced = _replaced_by_removal if row.action == REMOVE else _replaced_by_addition
            replaced = find_replaced(knowledge, row, triples[0])
            if replaced is not None:
                yield _replacing(knowledge, row, replaced)


def _replaced_by_removal(knowledge: Knowledge, row: Proposal, triple: Triple) -> list[Triple] | None:
    """List the edges that go with a removed one, or give nothing if the row's finding no longer holds."""
    prover = knowledge.prover
    still_holds = {REDUNDANT: prover.other_proof, CYCLE: prover.way_back}.get(row.finding, prover.is_stated)
    if not prover.is_stated(triple) or not still_holds(triple):
        return None
    twins = [twin for twin in prover.twins(triple) if twin != triple]
    return twins + _typed_replacements(knowledge, row)


def _replaced_by_addition(knowledge: Knowledge, row: Proposal, triple: Triple) -> list[Triple] | None:
    """List the edges that a new one replaces, or give nothing if it is entailed or forbidden by now."""
    prover = knowledge.prover
    wrong = _numbered(knowledge, row.replaces[:1]) if row.finding == ALTERNATIVE else []
    if wrong != knowledge.removable(wrong) or not all(map(prover.is_stated, wrong)):
        return None  # the edge that it was to stand in for is gone, or is to stay
    twins = [twin for edge in wrong for twin in prover.twins(edge)]
    with prover.without(wrong + twins + _typed_replacements(knowledge, row)) as hidden:
        return hidden + prover.made_redundant(triple) if prover.is_open(triple) else None


def _typed_replacements(knowledge: Knowledge, row: Proposal) -> list[Triple]:
    """List the stated edges that someone has typed into a row's ``replaces``, which no proof may take out again."""
    triples = filter(knowledge.prover.is_stated, _numbered(knowledge, row.replaces))
    return [triple for triple in triples if not row.has_proposed(edge_in_words(*knowledge.records(triple)))]


def _replacing(knowledge: Knowledge, row: Proposal, triples: Iterable[Triple]) -> Proposal:
    """Give a row that replaces other edges. Those that were typed still get no name, and so are known as typed."""
    triples = knowledge.removable(dict.fromkeys(triples))
    edges, typed = tuple(map(knowledge.edge, triples)), _typed_replacements(knowledge, row)
    if edges == row.replaces:
        return row
    named = row.replacing(knowledge.records(triple) for triple in triples if triple not in typed)
    return dataclasses.replace(named, replaces=edges)


def _with_new_terms(knowledge: Knowledge, rows: Sequence[Proposal]) -> Knowledge:
    records = {record.id: record for row in rows for record in row.new_terms}
    return knowledge.with_entities(
        TextTable(x for id_, x in records.items() if id_ not in knowledge.entities.positions)
    )


def _numbered(knowledge: Knowledge, edges: Sequence[Edge]) -> list[Triple]:
    """Give the triples of those edges whose ids are known."""
    return as_triples(knowledge.terms.triples(edges))
