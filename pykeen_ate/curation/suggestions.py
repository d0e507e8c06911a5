"""Links to add: the likeliest of a whole graph, the answers to one query, and which rows of a list are still open."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from pykeen_ate.curation.evidence import find_evidence, why
from pykeen_ate.curation.knowledge import REDUNDANT, Knowledge, as_triples
from pykeen_ate.curation.proposals import ADD, MERGE, REMOVE, Edge, Proposal
from pykeen_ate.fusion.advice.open_queries import MAX_QUERIES
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.proofs import Triple, consistent_subset
from pykeen_ate.text.table import TextTable

__all__ = ["CYCLE", "MAX_QUERIES", "additions", "alternatives", "best_answers", "still_open", "suggest"]

MISSING, ENTAILED, ALTERNATIVE, CYCLE = "missing link", "entailed", "alternative", "cycle"


def suggest(
    knowledge: Knowledge,
    k: int,
    relations: list[int],
    branches: list[int],
    *,
    involving: np.ndarray | None = None,
    include_entailed: bool,
    max_queries: int,
) -> list[Proposal]:
    """List the likeliest missing triples that can be accepted together. A longer list starts with the shorter one.

    :param relations: those to list, or all if it is empty; likewise ``branches``, the terms to look under
    :param involving: shape ``(entities,)``; if given, a listed triple's head or tail is ``True`` in it
    """
    question = "gaps", max_queries, include_entailed
    if question not in knowledge.memo:
        knowledge.memo[question] = knowledge.advisor.gaps(max_queries, include_entailed=include_entailed)
    gaps, logic = knowledge.memo[question], knowledge.logic
    triples, probabilities = gaps[list(Edge._fields)].to_numpy(np.int64), gaps["probability"].to_numpy()
    is_wanted = knowledge.may_propose(triples)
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


def additions(
    knowledge: Knowledge, triples: np.ndarray, probabilities: np.ndarray, finding: str = MISSING
) -> list[Proposal]:
    """Make rows that add ``(n, 3)`` triples, each with its evidence and what it replaces."""
    rows = []
    for triple, probability, evidence in zip(
        as_triples(triples), probabilities.tolist(), find_evidence(knowledge, triples), strict=True
    ):
        reason = why(knowledge, triple)  # no forbidden triple comes here
        replaces = [] if reason else knowledge.prover.made_redundant(triple)
        words = {"finding": ENTAILED if reason else finding, "evidence": reason or evidence}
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
    finding = ALTERNATIVE if hidden else MISSING
    rows = additions(knowledge, triples[is_open][:k], answers.probabilities[order][is_open][:k], finding)
    return [row.replacing(map(knowledge.records, [*hidden, *_numbered(knowledge, row.replaces)])) for row in rows]


def alternatives(knowledge: Knowledge, row: Proposal, k: int) -> list[Proposal]:
    """List the rows to choose in place of one: other answers to its query, or a merge the other way.

    For a removal they replace the edge.
    """
    if row.action == MERGE:
        if row.new_terms or not {row.head, row.tail} <= knowledge.entities.positions.keys():
            return []
        ends = knowledge.entities.positions[row.tail], knowledge.entities.positions[row.head]
        return [knowledge.merger(*ends, probability=row.probability, finding=row.finding, evidence=row.evidence)]
    knowledge = _with_new_terms(knowledge, [row])
    if not (triples := _numbered(knowledge, [row.edge])):
        return []
    anchor, relation, _ = knowledge.logic.upward_edges(np.array(triples))[0].tolist()
    hidden = knowledge.prover.twins(triples[0]) if row.action == REMOVE else []
    others = best_answers(knowledge, anchor, relation, k + 1, hidden=hidden)
    return [dataclasses.replace(other, request=row.request) for other in others if other.edge != row.edge][:k]


def still_open(knowledge: Knowledge, rows: Sequence[Proposal]) -> Iterator[Proposal]:
    """Yield the rows that are not decided and still make sense, with what they replace now. No model is asked."""
    rows = [row for row in rows if not knowledge.decisions.settles(row.key)]
    knowledge = _with_new_terms(knowledge, rows)
    prover = knowledge.prover
    for row in rows:
        if row.action == MERGE:
            if {row.head, row.tail} <= knowledge.entities.positions.keys():
                yield row
        elif not (triples := _numbered(knowledge, [row.edge])):
            continue
        elif row.action == REMOVE:
            still_holds = {REDUNDANT: prover.other_proof, CYCLE: prover.way_back}.get(row.finding, prover.is_stated)
            if prover.is_stated(triples[0]) and still_holds(triples[0]):
                yield row
        else:
            wrong = _numbered(knowledge, row.replaces) if row.finding == ALTERNATIVE else []
            with prover.without(wrong) as hidden:
                replaced = [*hidden, *prover.made_redundant(triples[0])] if prover.is_open(triples[0]) else None
            if replaced is not None:
                is_same = tuple(map(knowledge.edge, replaced)) == row.replaces
                yield row if is_same else row.replacing(map(knowledge.records, replaced))


def _with_new_terms(knowledge: Knowledge, rows: Sequence[Proposal]) -> Knowledge:
    records = {record.id: record for row in rows if row.new or row.request for record in row.new_terms}
    return knowledge.with_entities(
        TextTable(x for id_, x in records.items() if id_ not in knowledge.entities.positions)
    )


def _numbered(knowledge: Knowledge, edges: Sequence[Edge]) -> list[Triple]:
    """Give the triples of those edges whose ids are known."""
    entities, relations = knowledge.entities.positions, knowledge.relations.positions
    known = (edge for edge in edges if edge.head in entities and edge.relation in relations and edge.tail in entities)
    return [(entities[head], relations[relation], entities[tail]) for head, relation, tail in known]
