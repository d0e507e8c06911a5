"""Copies of a graph with some edges masked. The reranker learns by predicting those from the rest."""

import dataclasses

import numpy as np

from pykeen_ate.arrays import has_keys, pack, pair_keys, rank_in_groups, unpack
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic

__all__ = ["Episode", "curating_episode", "damage", "link_episode", "mask_like", "new_entity_episode"]

#: The share of the entities that :func:`new_entity_episode` treats as new.
NEW_ENTITIES = 0.25
#: It also asks for this share of the edges between old entities. Or a new candidate would always beat an old one.
OLD_ANSWERS = 0.3
#: The shares of the terms that :func:`curating_episode` treats as new and that lose all their parents, and of the other
#: edges that it masks.
NEW_TERMS, ORPHANS, LOST_EDGES = 0.08, 0.1, 0.06
#: This share of the linked pairs of entities loses its edges together. In the others, a masked edge's inverse may stay.
LOST_TOGETHER = 0.3
#: For each masked answer, an episode has so many queries that lack nothing. They teach the reranker to say so.
COMPLETE_QUERIES = 0.25
#: A query is asked for at most so many answers, or one masked hub would outweigh all other queries.
MAX_ANSWERS = 3
#: :func:`mask_like` masks no relation at more than this many times the rate of the whole graph.
MAX_OVERSAMPLING = 2
#: The shares of a hierarchy's edges that :func:`damage` leads to each kind of wrong parent.
WRONG_PARENTS = {"grandparent": 0.02, "parent's sibling": 0.008, "any term": 0.008, "sibling": 0.003}
#: The shares of the other edges and of second parents that it drops, and of the other edges that get a wrong end.
DROPPED_EDGES, WRONG_EDGES = 0.04, 0.01


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """A graph to look at, and some of the answers that it lacks."""

    graph: Graph
    #: shape: ``(n, 3)``; the answers to find, each as an anchor, a directed relation and the answer
    edges: np.ndarray
    #: All that is true. A query's other answers in it count as neither right nor wrong.
    truth: Graph
    #: Packed queries that lack no answer.
    complete: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, dtype=np.int64))


def mask_like(graph: Graph, missing: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose about ``count`` of a graph's triples that are of the same kind as some that it really lacks.

    They have those triples' relations about as often. And as often as with those, another edge between their two
    entities stays in the graph, which would give the answer away.

    :param missing: shape ``(n, 3)``, such as the validation triples. If there are none, the choice is uniform.
    :returns: shape ``(masked, 3)``
    """
    heads, relations, tails = graph.triples.T
    sizes = np.bincount(relations, minlength=graph.num_relations).clip(min=1)
    missing_sizes = np.bincount(missing[:, 1], minlength=graph.num_relations)
    if not len(missing):
        return graph.triples[rng.permutation(len(graph))[:count]]
    rates = (missing_sizes + 1) / (len(missing) + 1) * len(graph) / sizes
    weights = rates.clip(max=MAX_OVERSAMPLING)[relations]
    rows = rng.choice(len(graph), count, replace=False, p=weights / weights.sum())

    # For each relation: how often are a triple's two entities linked otherwise too, in the graph and among the missing?
    keys, pairs, edges_of_pair = np.unique(pair_keys(heads, tails), return_inverse=True, return_counts=True)
    linked = np.bincount(relations, edges_of_pair[pairs] > 1, len(sizes)) / sizes
    is_linked = has_keys(keys, pair_keys(missing[:, 0], missing[:, 2]))
    missing_linked = np.bincount(missing[:, 1], is_linked, len(sizes)) / missing_sizes.clip(min=1)
    takes_pair = rng.random(count) * linked[relations[rows]] >= missing_linked[relations[rows]]

    is_masked = np.isin(pairs, pairs[rows[takes_pair]])
    is_masked[rows] = True
    return graph.triples[is_masked]


def link_episode(graph: Graph, masked: np.ndarray, rng: np.random.Generator) -> Episode:
    """Ask for ``(n, 3)`` masked triples from both ends. The graph may have them or not."""
    truth, rest, edges = graph.with_triples(masked), graph.without_triples(masked), Directed.both_ways(masked)
    return Episode(rest, edges, truth, _complete_queries(rest, truth, edges, rng))


def new_entity_episode(episode: Episode, limit: int, rng: np.random.Generator) -> Episode:
    """Take all edges from some entities, as if they had just been added. Ask for up to ``limit`` answers."""
    is_new = rng.random(episode.graph.num_entities) < NEW_ENTITIES
    edges = episode.edges[is_new[episode.edges[:, ::2]].any(axis=1) | (rng.random(len(episode.edges)) < OLD_ANSWERS)]
    return Episode(episode.graph.hiding(is_new), rng.permutation(edges)[:limit], episode.truth)


def curating_episode(logic: Logic, limit: int, rng: np.random.Generator) -> Episode:
    """Give a copy as curators have it: with new terms, terms without a parent, and missing and wrong edges.

    :param limit: the most answers to ask for
    """
    truth = logic.graph
    is_new = (rng.random(truth.num_entities) < NEW_TERMS) & (truth.degrees > 0)
    is_orphan = rng.random(truth.num_entities) < ORPHANS

    # Before a term was added, its children hung on its parents.
    children = np.flatnonzero(np.isin(truth.relations, logic.upward) & is_new[truth.targets])
    owners, parents = truth.answers(truth.targets[children], truth.relations[children])
    bridges = np.stack([truth.anchors[children[owners]], truth.relations[children[owners]], parents], axis=1)
    graph = damage(logic, rng, severity=0.5).with_triples(Directed.triples(bridges)).hiding(is_new)

    edges = logic.upward_edges(graph.triples)
    is_orphans_parent = np.isin(edges[:, 1], logic.upward) & is_orphan[edges[:, 0]]
    _, pairs = np.unique(pair_keys(edges[:, 0], edges[:, 2]), return_inverse=True)
    by_pair, by_edge, pair_kinds = rng.random((3, len(edges)))
    is_lost = np.where(pair_kinds[pairs] < LOST_TOGETHER, by_pair[pairs], by_edge) < LOST_EDGES
    graph = graph.select(~is_orphans_parent & ~is_lost)

    missing = Directed.both_ways(truth.triples[~graph.has_triples(truth.triples)])
    # A curator asks for the parents of an orphan, and not for the orphans among a term's children.
    asks_for_orphan = np.isin(Directed.opposite(missing[:, 1]), logic.upward) & is_orphan[missing[:, 2]]
    missing = _few_per_query(rng.permutation(missing[~asks_for_orphan]))[:limit]
    return Episode(graph, missing, truth, _complete_queries(graph, truth, missing, rng))


def _few_per_query(edges: np.ndarray) -> np.ndarray:
    """Keep each query's first :data:`MAX_ANSWERS` edges, in their order."""
    queries = pack(edges[:, 0], edges[:, 1])
    order = np.argsort(queries, kind="stable")
    return edges[np.sort(order[rank_in_groups(queries[order]) < MAX_ANSWERS])]


def _complete_queries(graph: Graph, truth: Graph, edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw packed queries that lack nothing: some edges' anchors with another relation, and some that have answers."""
    count = round(COMPLETE_QUERIES * len(edges))
    if not count:
        return np.empty(0, dtype=np.int64)
    any_relations = rng.integers(Directed.count(graph.num_relations), size=count)
    relations = np.where(rng.random(count) < 0.5, any_relations, rng.choice(truth.relations, count))
    keys = np.union1d(pack(rng.choice(edges[:, 0], count), relations), rng.choice(truth.queries, count // 2))
    anchors, relations = unpack(keys)
    owners, answers = truth.answers(anchors, relations)
    return np.delete(keys, owners[~graph.contains(anchors[owners], relations[owners], answers)])


def damage(logic: Logic, rng: np.random.Generator, severity: float = 1.0) -> Graph:
    """Give a copy with the faults that curators find: parents that are too general or wrong, and missing edges.

    :param severity: multiplies the share of each kind of fault
    """
    graph = logic.graph
    edges = logic.upward_edges(graph.triples)
    anchors, relations, answers = edges.T
    is_upward = np.isin(relations, logic.upward)

    def any_answer(entities: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Give a random answer to a query for each edge, or the edge's own answer where the query has none."""
        rows = graph.find_queries(entities, directed)
        starts, counts = graph.query_starts[rows], graph.count(entities, directed)
        chosen = graph.targets.take(starts + (rng.random(len(rows)) * counts).astype(np.int64), mode="clip")
        return np.where(counts > 0, chosen, answers)

    grandparents, downward = any_answer(answers, relations), Directed.opposite(relations)
    # The answer of another edge with the same relation.
    others = np.empty_like(answers)
    others[np.argsort(relations, kind="stable")] = answers[np.lexsort((rng.random(len(edges)), relations))]
    wrong = {
        "grandparent": grandparents,
        "parent's sibling": any_answer(grandparents, downward),
        "any term": np.where(rng.random(len(edges)) < 0.5, others, rng.choice(anchors, len(edges))),
        "sibling": any_answer(answers, downward),
    }
    kinds = np.searchsorted(severity * np.cumsum(list(WRONG_PARENTS.values())), rng.random(len(edges)))
    parents = np.choose(kinds, [*(wrong[kind] for kind in WRONG_PARENTS), answers])
    ends = np.where(rng.random(len(edges)) < severity * WRONG_EDGES, others, answers)
    changed = Directed.triples(np.stack([anchors, relations, np.where(is_upward, parents, ends)], axis=1))
    changed = np.where(logic.forbids(changed)[:, None], graph.triples, changed)

    may_go = ~is_upward | (graph.count(anchors, relations) > 1)
    is_dropped = may_go & (rng.random(len(edges)) < severity * DROPPED_EDGES)
    return Graph(changed[~is_dropped], graph.num_entities, graph.num_relations)
