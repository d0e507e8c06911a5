"""What the model says to a question that a user brings: the answers to a query, a verdict, and an explanation."""

import numpy as np
import pandas as pd
import torch

from pykeen_ate.curation.evidence import find_evidence, short_paths, why
from pykeen_ate.curation.explanation import Explanation
from pykeen_ate.curation.knowledge import Knowledge, as_triples
from pykeen_ate.curation.rulings import judge, logical_status
from pykeen_ate.evaluation import Calibration
from pykeen_ate.graph.directions import Directed
from pykeen_ate.progress import progress

__all__ = ["classify", "explain", "join_answers", "predict"]

_SCORES_PER_BATCH, _MAX_BATCH = 2**23, 256
_EVEN_ODDS = 0.5


def predict(knowledge: Knowledge, queries: np.ndarray, k: int, *, include_known: bool) -> list[pd.DataFrame]:
    """Give a table of the best answers to each of ``(n, 2)`` anchors and directed relations."""
    tables, size = [], min(_MAX_BATCH, max(1, _SCORES_PER_BATCH // len(knowledge.entities)))
    for start in progress(range(0, len(queries), size), "Answering"):
        batch = queries[start : start + size]
        for (anchor, relation), scores in zip(batch.tolist(), knowledge.advisor.scores(*batch.T), strict=True):
            tables.append(_answers(knowledge, anchor, relation, scores, k, include_known=include_known))
    return tables


def join_answers(knowledge: Knowledge, queries: np.ndarray, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Make one table of those of :func:`predict`, with each question's number and each answer's whole triple."""
    answers = pd.concat(tables, ignore_index=True)
    owners = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    found = np.array([knowledge.entities.positions[id_] for id_ in answers["id"]], dtype=np.int64)
    triples = knowledge.tabulate(Directed.triples(np.column_stack([queries[owners], found])))
    triples.insert(0, "question", owners + 1)
    return pd.concat([triples, answers], axis=1)


def _triples(anchor: int, relation: int, answers: np.ndarray) -> np.ndarray:
    return Directed.triples(np.stack(np.broadcast_arrays(anchor, relation, answers), axis=1))


def _relations_with_self_links(knowledge: Knowledge) -> set[int]:
    if "self-links" not in knowledge.memo:
        heads, relations, tails = knowledge.facts.triples.T
        knowledge.memo["self-links"] = set(relations[heads == tails].tolist())
    return knowledge.memo["self-links"]


def _is_new(knowledge: Knowledge, anchor: int, relation: int) -> np.ndarray:
    """Mark the entities that a query's list of new answers holds."""
    is_new = ~knowledge.is_merged
    for graph in (knowledge.facts, knowledge.false):
        is_new[graph.answers(np.array([anchor]), np.array([relation]))[1]] = False
    # Every model finds an entity close to itself, which means nothing unless the relation has such links.
    is_new[anchor] &= Directed.relation(relation) in _relations_with_self_links(knowledge)
    return is_new


def _answers(
    knowledge: Knowledge, anchor: int, relation: int, scores: np.ndarray, k: int, *, include_known: bool
) -> pd.DataFrame:
    listed = np.flatnonzero(~knowledge.is_merged if include_known else _is_new(knowledge, anchor, relation))
    if k < len(listed):  # sorting all would take longer than scoring them
        listed = listed[scores[listed] >= np.partition(scores[listed], -k)[-k]]
    best = listed[np.argsort(-scores[listed], kind="stable")[:k]]
    records, triples = [knowledge.entities[position] for position in best], _triples(anchor, relation, best)
    ids, names, descriptions = np.array([(x.id, x.label, x.description) for x in records], object).reshape(-1, 3).T
    columns = {"id": ids, "name": names, "score": scores[best], "description": descriptions}
    columns |= {"known": knowledge.known(triples)} if include_known else {}
    table = pd.DataFrame(columns | {"logic": logical_status(knowledge, triples)})
    if not include_known:
        facts = knowledge.facts.answers(np.array([anchor]), np.array([relation]))[1]
        table.attrs["known"] = [knowledge.entities[x].label for x in facts[np.argsort(-scores[facts], kind="stable")]]
    return table


def classify(
    knowledge: Knowledge, calibration: Calibration, triples: np.ndarray, true_share: float | None
) -> dict[str, np.ndarray]:
    """Judge ``(n, 3)`` triples: by a proof if there is one, a stated one as if it were hidden, the rest by score."""
    scores = torch.as_tensor(knowledge.advisor.classification_scores(triples)) if len(triples) else torch.empty(0)
    relations = torch.from_numpy(triples[:, 1])
    probabilities = calibration.probabilities(scores, relations, true_share=true_share).numpy()
    is_true = calibration.predict(scores, relations).numpy()

    is_stated, is_false = knowledge.facts.has_triples(triples), knowledge.false.has_triples(triples)
    status, reasons = np.full((2, len(triples)), "", dtype=object)
    reasons[is_false] = "It is labelled false, and was judged as if it were not."
    reasons[is_stated] = "It is stated, and was judged as if it were not."
    is_certain = np.zeros(len(triples), dtype=bool)
    ruled = np.flatnonzero(knowledge.logic.entails(triples) | knowledge.logic.forbids(triples))
    for row, triple in zip(ruled, progress(as_triples(triples[ruled]), "Reasoning"), strict=True):
        ruling = judge(knowledge, triple)
        status[row], reasons[row] = ruling.status, ruling.reason or reasons[row]
        if ruling.truth is not None:
            is_certain[row] = True
            is_true[row] = probabilities[row] = ruling.truth
    if (is_judged := is_stated & ~is_certain).any():
        probabilities[is_judged] = knowledge.advisor.believe(triples[is_judged])
        is_true[is_judged] = probabilities[is_judged] >= _EVEN_ODDS
    verdicts = {"score": scores.numpy(), "prediction": np.where(is_true, 1, -1), "probability": probabilities}
    return verdicts | {"logic": status.astype(str), "reason": reasons.astype(str)}


def explain(knowledge: Knowledge, triple: np.ndarray) -> Explanation:
    """Explain one triple, of shape ``(1, 3)``."""
    (ids,), query = as_triples(triple), Directed.edges(triple)[:, :2]
    (scores,), (reasons,) = knowledge.advisor.scores(*query.T), knowledge.advisor.explain(triple)
    return Explanation(
        *knowledge.records(ids),
        score=float(scores[ids[2]]),
        rank=1 + int((scores[_is_new(knowledge, *query[0])] > scores[ids[2]]).sum()),
        known=str(knowledge.known(triple)[0]),
        contributions=reasons.contributions,
        sentences=reasons.sentences,
        attention=reasons.attention,
        paths=short_paths(knowledge, ids[0], ids[2]),
        evidence=find_evidence(knowledge, triple)[0],
        reason=why(knowledge, ids),
    )
