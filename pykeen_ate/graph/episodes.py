"""Copies of a graph that lack what real graphs lack, from which a gate learns what is missing."""

import dataclasses

import numpy as np

from pykeen_ate.arrays import has_keys, pack, pair_keys, rank_in_groups, unpack
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic

__all__ = ["Episode", "damage", "hide_like", "make_episode"]

#: The shares of the entities that an episode treats as new, of those that lose all their parents, and of lost edges.
NEW_SHARE, ORPHAN_SHARE, LOST_SHARE = 0.08, 0.1, 0.06
#: An episode has so many queries without a missing answer for each missing answer.
IDLE_SHARE = 0.25
#: This share of the pairs loses its edges together. In the others, a lost fact's twin may stay.
TOGETHER_SHARE = 0.3
#: A query is asked for at most so many answers, or one hidden hub would outweigh all other queries.
MAX_ANSWERS = 3


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """A graph, and some of the answers that it lacks."""

    graph: Graph
    #: shape: ``(n, 3)``; the answers to find, each as an edge from its query's anchor
    edges: np.ndarray
    #: All that is true. A query's other answers in it are neither right nor wrong.
    truth: Graph
    #: Packed queries that lack no answer.
    idle: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, dtype=np.int64))


def make_episode(logic: Logic, limit: int, rng: np.random.Generator) -> Episode:
    """Hide some entities as new terms, all parents of some others, and some random edges. Ask for up to ``limit``."""
    truth = logic.graph
    is_new = (rng.random(truth.num_entities) < NEW_SHARE) & (truth.degrees > 0)
    is_orphan = rng.random(truth.num_entities) < ORPHAN_SHARE
    # Before a term was added, its children hung on its parents.
    is_upward = np.isin(truth.relations, logic.upward)
    children = np.flatnonzero(is_upward & is_new[truth.targets])
    owners, parents = truth.answers(truth.targets[children], truth.relations[children])
    bridges = np.stack([truth.anchors[children[owners]], truth.relations[children[owners]], parents], axis=1)
    graph = truth.with_triples(Directed.triples(bridges)).hiding(is_new)

    edges = logic.upward_edges(graph.triples)
    is_parent = np.isin(edges[:, 1], logic.upward) & is_orphan[edges[:, 0]]
    pairs = np.unique(pair_keys(edges[:, 0], edges[:, 2]), return_inverse=True)[1]
    groups = np.where(rng.random(len(edges))[pairs] < TOGETHER_SHARE, len(edges) + pairs, np.arange(len(edges)))
    graph = graph.select(~is_parent & (rng.random(2 * len(edges))[groups] >= LOST_SHARE))

    missing = Directed.both_ways(truth.triples[~graph.has_triples(truth.triples)])
    # A curator asks for the parents of an orphan, and not for orphans among all children.
    is_asked = ~(np.isin(Directed.opposite(missing[:, 1]), logic.upward) & is_orphan[missing[:, 2]])
    missing = rng.permutation(missing[is_asked])
    queries = pack(missing[:, 0], missing[:, 1])
    order = np.argsort(queries, kind="stable")
    missing = missing[np.sort(order[rank_in_groups(queries[order]) < MAX_ANSWERS])][:limit]
    return Episode(graph, missing, truth, _idle_queries(graph, truth, missing[: round(IDLE_SHARE * len(missing))], rng))


def _idle_queries(graph: Graph, truth: Graph, edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ask some anchors about another relation, and some other anchors about one that they have."""
    if not len(edges):
        return np.empty(0, dtype=np.int64)
    any_relation = rng.integers(Directed.count(graph.num_relations), size=len(edges))
    relations = np.where(rng.random(len(edges)) < 0.5, any_relation, rng.choice(truth.relations, len(edges)))
    keys = np.concatenate([pack(edges[:, 0], relations), rng.choice(truth.queries, len(edges) // 2)])
    keys = np.unique(keys)
    anchors, relations = unpack(keys)
    owners, answers = truth.answers(anchors, relations)
    return np.delete(keys, owners[~graph.contains(anchors[owners], relations[owners], answers)])


#: No relation loses more than this many times the share that the whole graph loses.
_MOST_UNEVEN = 2


def hide_like(graph: Graph, missing: np.ndarray, count: int, rng: np.random.Generator) -> Episode:
    """Hide so many triples, and ask for them from both ends. They are like some that the graph really lacks.

    They have those triples' relations about as often, and as often leave another edge between their two entities.

    :param missing: shape ``(n, 3)``
    """
    heads, relations, tails = graph.triples.T
    keys, pairs, sizes = np.unique(pair_keys(heads, tails), return_inverse=True, return_counts=True)
    own, wanted = (np.bincount(x, minlength=graph.num_relations) for x in (relations, missing[:, 1]))
    weights = ((wanted + 1) / (len(missing) + 1) * len(graph) / own.clip(min=1)).clip(max=_MOST_UNEVEN)[relations]
    rows = rng.choice(len(graph), count, replace=False, p=weights / weights.sum())

    is_restated = has_keys(keys, pair_keys(missing[:, 0], missing[:, 2]))
    usual = np.bincount(relations, sizes[pairs] > 1, len(own)) / own.clip(min=1)
    restated = np.bincount(missing[:, 1], is_restated, len(own)) / wanted.clip(min=1)
    takes_pair = rng.random(count) * usual[relations[rows]] >= restated[relations[rows]]
    is_hidden = np.isin(pairs, pairs[rows[takes_pair]])
    is_hidden[rows] = True
    return Episode(graph.select(~is_hidden), Directed.both_ways(graph.triples[rows]), graph)


#: The shares of a hierarchy's edges that :func:`damage` leads to each kind of wrong parent.
MOVES = {"grandparent": 0.02, "parent's sibling": 0.008, "any term": 0.008, "sibling": 0.003}
#: The shares of the other edges and of further parents that it drops, and of the other edges that get a wrong end.
DROPPED_SHARE, SWAPPED_SHARE = 0.04, 0.01


def damage(logic: Logic, rng: np.random.Generator, severity: float = 1.0) -> Graph:
    """Give a copy with the faults that curators find: parents that are too general or wrong, and missing edges.

    :param severity: multiplies the share of each kind of fault
    """
    graph = logic.graph
    edges = logic.upward_edges(graph.triples)
    anchors, relations, answers = edges.T
    is_upward = np.isin(relations, logic.upward)

    def any_answer(entities: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Give a random answer of each edge's query, or the edge's own where there is none."""
        rows = graph.find_queries(entities, directed)
        starts, counts = graph.query_starts[rows], graph.count(entities, directed)
        chosen = graph.targets.take(starts + (rng.random(len(rows)) * counts).astype(np.int64), mode="clip")
        return np.where(counts > 0, chosen, answers)

    grandparents, downward = any_answer(answers, relations), Directed.opposite(relations)
    by_relation = np.lexsort((rng.random(len(edges)), relations))
    others = np.empty_like(answers)
    others[np.argsort(relations, kind="stable")] = answers[by_relation]
    wrong = {
        "grandparent": grandparents,
        "parent's sibling": any_answer(grandparents, downward),
        "any term": np.where(rng.random(len(edges)) < 0.5, others, rng.choice(anchors, len(edges))),
        "sibling": any_answer(answers, downward),
    }
    moves = np.searchsorted(severity * np.cumsum(list(MOVES.values())), rng.random(len(edges)))
    moved = np.choose(moves, [*(wrong[kind] for kind in MOVES), answers])
    moved = np.where(is_upward, moved, np.where(rng.random(len(edges)) < severity * SWAPPED_SHARE, others, answers))
    changed = Directed.triples(np.stack([anchors, relations, moved], axis=1))
    changed = np.where(logic.forbids(changed)[:, None], graph.triples, changed)

    may_go = ~is_upward | (graph.count(anchors, relations) > 1)
    is_dropped = may_go & (rng.random(len(edges)) < severity * DROPPED_SHARE)
    return Graph(changed[~is_dropped], graph.num_entities, graph.num_relations)
