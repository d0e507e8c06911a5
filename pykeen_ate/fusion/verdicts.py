"""From a survey's findings to the probability that a link is missing, or that a stated one is true."""

import numpy as np
import torch
from scipy import special

from pykeen_ate.arrays import look_up, pack, unpack
from pykeen_ate.fusion.evidence import Evidence
from pykeen_ate.fusion.findings import Findings
from pykeen_ate.fusion.fitting import Schedule, fit_truth
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.open_queries import MAX_QUERIES
from pykeen_ate.fusion.survey import Survey
from pykeen_ate.fusion.text import Text
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic

__all__ = ["fit_open_verdict", "judge_stated", "open_logits", "parent_logits"]

# The better kept a graph is, the more of its confident findings are false alarms. How many it has for each query, its
# *unrest*, therefore shifts all logits. The slope was fitted on the pretraining graphs at three levels of damage.
_UNREST_POWER, _UNREST_SLOPE, _SHIFT_RANGE = 3, 0.7, (-2.5, 1.5)
#: The unrest of a hierarchy whose logits need no shift. It was chosen on damaged copies of three ontologies.
_USUAL_UNREST = 0.005
#: A small graph's unrest is drawn towards the usual, as if it had so many further queries.
_USUAL_QUERIES = 50
#: A rival below the first probability is as good as none, and one at the second changes no belief.
_WEAK_RIVAL, _USUAL_RIVAL = 0.03, 0.15
_FITTED_QUERIES, _ENOUGH_FACTS = 6000, 500
_EPOCHS, _RATE, _WEIGHT_DECAY = 6, 1e-2, 3.0


def _unrest(logits: np.ndarray, queries: int, usual: float) -> float:
    return float((special.expit(logits) ** _UNREST_POWER).sum() + usual * _USUAL_QUERIES) / (queries + _USUAL_QUERIES)


def _shifted(logits: np.ndarray, found: Findings, usual: float, most: float = _SHIFT_RANGE[1]) -> np.ndarray:
    unrest = _unrest(logits[found.is_open], found.num_queries, usual)
    return logits + np.clip(_UNREST_SLOPE * np.log(unrest / usual), _SHIFT_RANGE[0], most)


def parent_logits(fusion: Fusion, found: Findings) -> np.ndarray:
    """Give the logit that each parent which was found for a term is true."""
    return _shifted(fusion.prior.verdict_logits(found.features), found, _USUAL_UNREST)


def judge_stated(fusion: Fusion, found: Findings, logic: Logic) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Judge the stated edges among some findings.

    :returns: the probability that each is true; the position of its query's best open answer, or -1; and that
        answer's probability
    """
    logits = fusion.prior.verdict_logits(found.features).astype(float)
    queries, rows = pack(found.edges[:, 0], found.edges[:, 1]), np.flatnonzero(found.is_open)
    rows = rows[np.lexsort((-logits[rows], queries[rows]))]
    rivals = look_up(queries[found.is_stated], queries[rows], rows, default=-1)
    rival_chances = np.where(rivals >= 0, special.expit(logits[rivals]), 0)
    # A likely other answer speaks against an edge, unless it only says the same more precisely.
    against = rival_chances * ~logic.is_below(found.edges[rivals, 2], found.edges[found.is_stated, 2])
    beliefs = special.expit(logits[found.is_stated] - np.log((against + _WEAK_RIVAL) / _USUAL_RIVAL))
    return beliefs, rivals, rival_chances


def _inputs(fusion: Fusion, found: Findings) -> tuple[torch.Tensor, ...]:
    """Give the open verdict's features, the directed relations, and the prior's logits, to which it adds."""
    arrays = np.hstack([found.features, found.details]), found.edges[:, 1], fusion.prior.verdict_logits(found.features)
    return tuple(torch.as_tensor(array, device=fusion.open_unrest.device) for array in arrays)


def _own_logits(fusion: Fusion, found: Findings) -> np.ndarray:
    assert fusion.open_verdict is not None
    chunks = zip(*(x.split(2**14) for x in _inputs(fusion, found)), strict=True)
    return torch.cat([start + fusion.open_verdict(x.unsqueeze(1), r)[:, 0] for x, r, start in chunks]).cpu().numpy()


def open_logits(fusion: Fusion, found: Findings) -> np.ndarray:
    """Give the logit that each answer to an open query is true."""
    if fusion.open_verdict is None or not fusion.open_unrest:
        return fusion.prior.verdict_logits(found.features)
    # The training graph lacked the held-out facts, and a graph that has them can only lack fewer.
    return _shifted(_own_logits(fusion, found), found, float(fusion.open_unrest), most=0)


@torch.no_grad()
def fit_open_verdict(fusion: Fusion, evidence: Evidence, logic: Logic, text: Text, validation: np.ndarray) -> None:
    """Learn which answers to the training graph's open queries turn out to be validation triples.

    :param evidence: about the graph of ``logic``, which the learned sources were trained on
    :param validation: shape ``(n, 3)``
    """
    assert fusion.open_verdict is not None
    survey, graph = Survey(fusion, logic, text), logic.graph
    keys = survey.open_queries(MAX_QUERIES)
    # A split leaves orphans, which a real hierarchy seldom has. Its parents are judged by the prior.
    keys = keys[~np.isin(unpack(keys)[1], logic.upward)]
    found = survey.ask(evidence, keys[torch.randperm(len(keys))[:_FITTED_QUERIES].numpy()])
    found = found.select(~survey.is_lead(found.edges))
    labels = Graph(validation, graph.num_entities, graph.num_relations).has_triples(Directed.triples(found.edges))
    fusion.open_unrest.zero_()
    if facts := int(labels[found.is_open].sum()):
        features, relations, start = _inputs(fusion, found)
        schedule = Schedule(_EPOCHS, _RATE * min(1.0, facts / _ENOUGH_FACTS) ** 0.5, _WEIGHT_DECAY)
        rows = torch.from_numpy(np.flatnonzero(found.is_open))
        fit_truth(fusion.open_verdict, features, relations, torch.from_numpy(labels), rows, schedule, start=start)
        fusion.open_unrest.fill_(_unrest(_own_logits(fusion, found)[found.is_open], found.num_queries, 0))
