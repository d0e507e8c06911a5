"""Answers to a user's questions: the best heads, tails or relations, a triple's verdict, and its explanation."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch

from pykeen_ate.curation.answers.candidates import Among, listed, of_types
from pykeen_ate.curation.answers.evidence import find_evidence, short_paths, why
from pykeen_ate.curation.answers.explanation import Explanation
from pykeen_ate.curation.answers.knowledge import Knowledge, as_triples
from pykeen_ate.curation.answers.questions import OPEN, to_queries
from pykeen_ate.curation.answers.rulings import judge, logical_status
from pykeen_ate.curation.answers.statements import judge_triples
from pykeen_ate.errors import InputError
from pykeen_ate.evaluation import Calibration
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.progress import progress
from pykeen_ate.text.table import TextTable

__all__ = ["classify", "explain", "join_answers", "predict"]

_SCORES_PER_BATCH, _MAX_BATCH = 2**23, 256
_EVEN_ODDS = 0.5


def predict(
    knowledge: Knowledge,
    questions: np.ndarray,
    k: int,
    *,
    include_known: bool,
    types: Sequence[str] = (),
    among: Among | None = None,
) -> list[pd.DataFrame]:
    """Give a table of the best ``k`` answers to each of ``(n, 3)`` questions, which have one part ``OPEN``.

    :param types: if there are any, only entities of these types are listed
    :param among: the only entities to list, or relations if the questions ask for those
    """
    for_relation = questions[:, 1] == OPEN
    if for_relation.any() and (types or (among is not None and not for_relation.all())):
        raise InputError("A question with a head and a tail asks for a relation, so no entities can be chosen for it.")
    entities, relations = ~knowledge.is_merged, np.ones(len(knowledge.relations), dtype=bool)
    if types:
        entities &= of_types(knowledge, types)
    if among is not None and for_relation.any():
        relations &= listed(among, knowledge.relation_names)
    elif among is not None:
        entities &= listed(among, knowledge.names)

    of_entities = _entity_scores(knowledge, to_queries(questions[~for_relation]))
    tables = []
    for question in progress(questions, "Answering"):
        if question[1] == OPEN:
            triples = _answered(question, np.arange(len(relations)))
            scores, is_candidate = knowledge.advisor.classification_scores(triples), relations
        else:
            scores, is_candidate = next(of_entities), entities
        tables.append(_answers(knowledge, question, scores, is_candidate, k, include_known=include_known))
    return tables


def join_answers(knowledge: Knowledge, questions: np.ndarray, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Make one table of those of :func:`predict`, with each question's number and each answer's whole triple."""
    parts = []
    for question, table in zip(questions, tables, strict=True):
        positions = _candidates(knowledge, question).positions
        parts.append(_answered(question, np.array([positions[id_] for id_ in table["id"]], dtype=np.int64)))
    triples = knowledge.tabulate(np.concatenate(parts))
    triples.insert(0, "question", np.repeat(np.arange(len(tables)), [len(table) for table in tables]) + 1)
    return pd.concat([triples, pd.concat(tables, ignore_index=True)], axis=1)


def _entity_scores(knowledge: Knowledge, queries: np.ndarray) -> Iterator[np.ndarray]:
    """Yield every entity's score for each of ``(n, 2)`` anchors and directed relations."""
    size = min(_MAX_BATCH, max(1, _SCORES_PER_BATCH // len(knowledge.entities)))
    for start in range(0, len(queries), size):
        yield from knowledge.advisor.scores(*queries[start : start + size].T)


def _candidates(knowledge: Knowledge, question: np.ndarray) -> TextTable:
    return knowledge.relations if question[1] == OPEN else knowledge.entities


def _answered(question: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Fill in a question with each of ``(n,)`` answers, which gives triples of shape ``(n, 3)``."""
    return np.where(question == OPEN, answers[:, None], question)


def _stated_answers(graph: Graph, question: np.ndarray) -> np.ndarray:
    if question[1] == OPEN:
        return np.flatnonzero(graph.has_triples(_answered(question, np.arange(graph.num_relations))))
    return graph.answers(*to_queries(question[None]).T)[1]


def _relations_with_self_links(knowledge: Knowledge) -> set[int]:
    if "self-links" not in knowledge.memo:
        heads, relations, tails = knowledge.facts.triples.T
        knowledge.memo["self-links"] = set(relations[heads == tails].tolist())
    return knowledge.memo["self-links"]


def _is_new(knowledge: Knowledge, question: np.ndarray) -> np.ndarray:
    """Mark the answers to a question that are known neither as true nor as false."""
    is_new = np.ones(len(_candidates(knowledge, question)), dtype=bool)
    for graph in (knowledge.facts, knowledge.false):
        is_new[_stated_answers(graph, question)] = False
    # Every model finds an entity close to itself, which means nothing unless the relation has such links.
    if question[1] != OPEN and question[1] not in _relations_with_self_links(knowledge):
        is_new[question[::2].max()] = False
    return is_new


def _answers(
    knowledge: Knowledge,
    question: np.ndarray,
    scores: np.ndarray,
    is_candidate: np.ndarray,
    k: int,
    *,
    include_known: bool,
) -> pd.DataFrame:
    shown = np.flatnonzero(is_candidate if include_known else is_candidate & _is_new(knowledge, question))
    if k < len(shown):  # sorting all would take longer than scoring them
        shown = shown[scores[shown] >= np.partition(scores[shown], -k)[-k]]
    best = shown[np.argsort(-scores[shown], kind="stable")[:k]]
    candidates, triples = _candidates(knowledge, question), _answered(question, best)
    records = [candidates[position] for position in best]
    ids, names, descriptions = np.array([(x.id, x.label, x.description) for x in records], object).reshape(-1, 3).T
    columns = {"id": ids, "name": names, "score": scores[best], "description": descriptions}
    columns |= {"known": knowledge.known(triples)} if include_known else {}
    table = pd.DataFrame(columns | {"logic": logical_status(knowledge, triples)})
    if not include_known:
        facts = _stated_answers(knowledge.facts, question)
        facts = facts[is_candidate[facts]]
        table.attrs["known"] = [candidates[x].label for x in facts[np.argsort(-scores[facts], kind="stable")]]
    return table


def classify(
    knowledge: Knowledge, calibration: Calibration, triples: np.ndarray, true_share: float | None
) -> dict[str, np.ndarray]:
    """Judge ``(n, 3)`` triples: by a false label or a proof, or else as `audit` and `suggest` do.

    :param true_share: the share of true triples among those that are not stated. If it is known, their probabilities
        follow from it and from their scores.
    """
    scores = torch.as_tensor(knowledge.advisor.classification_scores(triples)) if len(triples) else torch.empty(0)
    relations = torch.from_numpy(triples[:, 1])
    probabilities = calibration.probabilities(scores, relations, true_share=true_share).numpy()
    is_true = calibration.predict(scores, relations).numpy()

    is_stated = knowledge.facts.has_triples(triples)
    is_false = knowledge.false.has_triples(triples) & ~is_stated
    status, reasons = np.full((2, len(triples)), "", dtype=object)
    reasons[is_stated] = "It is stated, and was judged as if it were not."
    reasons[is_false] = "It is labelled false."
    is_true[is_false] = probabilities[is_false] = False
    is_certain = np.zeros(len(triples), dtype=bool)
    ruled = np.flatnonzero(knowledge.logic.entails(triples) | knowledge.logic.forbids(triples))
    for row, triple in zip(ruled, progress(as_triples(triples[ruled]), "Reasoning"), strict=True):
        ruling = judge(knowledge, triple)
        status[row], reasons[row] = ruling.status, ruling.reason or reasons[row]
        if ruling.truth is not None:
            is_certain[row] = True
            is_true[row] = probabilities[row] = ruling.truth
    is_judged = is_stated | (~is_certain & ~is_false & (true_share is None))
    if is_judged.any():
        judged, logits = np.zeros((2, len(triples)))
        judged[is_judged], logits[is_judged] = judge_triples(knowledge, triples[is_judged])
        probabilities = np.where(is_judged & ~is_certain, judged, probabilities)
        is_true = np.where(is_stated & ~is_certain, probabilities >= _EVEN_ODDS, is_true)
        if knowledge.advisor.sees_facts:
            scores[is_stated] = torch.as_tensor(logits[is_stated]).to(scores)
    verdicts = {"score": scores.numpy(), "prediction": np.where(is_true, 1, -1), "probability": probabilities}
    return verdicts | {"logic": status.astype(str), "reason": reasons.astype(str)}


def explain(knowledge: Knowledge, triple: np.ndarray) -> Explanation:
    """Explain one triple, of shape ``(1, 3)``."""
    (ids,), query = as_triples(triple), Directed.edges(triple)[:, :2]
    (scores,), (reasons,) = knowledge.advisor.scores(*query.T), knowledge.advisor.explain(triple)
    is_listed = ~knowledge.is_merged & _is_new(knowledge, np.array([*ids[:2], OPEN]))
    return Explanation(
        *knowledge.records(ids),
        score=float(scores[ids[2]]),
        rank=1 + int((scores[is_listed] > scores[ids[2]]).sum()),
        known=str(knowledge.known(triple)[0]),
        contributions=reasons.contributions,
        sentences=reasons.sentences,
        attention=reasons.attention,
        paths=short_paths(knowledge, ids[0], ids[2]),
        evidence=find_evidence(knowledge, triple)[0],
        reason=why(knowledge, ids),
    )
