"""Lookups, path rules, missing links and episodes, against loops over Python sets and arithmetic."""

import collections
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.episodes import damage, hide_like, make_episode
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.missing_links import MissingLinks
from pykeen_ate.graph.paths import MAX_FIRST_STEPS, MAX_PATHS, PathRules, Walker
from pykeen_ate.graph.schema import Schema

SIZE = 6
graphs = st.sets(st.tuples(st.integers(0, SIZE - 1), st.integers(0, 1), st.integers(0, SIZE - 1)), max_size=7)
EVERYTHING = np.array(list(itertools.product(range(SIZE), range(4), range(SIZE))))
quickly = settings(max_examples=30, deadline=None, derandomize=True)


def directed_edges(triples):
    return {(h, 2 * r, t) for h, r, t in triples} | {(t, 2 * r + 1, h) for h, r, t in triples}


@quickly
@given(graphs)
def test_lookups(triples):
    graph, expected = Graph(sorted(triples), SIZE, 2), directed_edges(triples)
    assert graph.contains(*EVERYTHING.T).tolist() == [tuple(edge) in expected for edge in EVERYTHING]
    queries = EVERYTHING[::SIZE, :2]
    owners, answers = graph.answers(*queries.T)
    assert sorted(map(tuple, np.column_stack([queries[owners], answers]))) == sorted(expected)
    assert set(map(tuple, Directed.triples(Directed.both_ways(graph.triples)))) == triples
    assert len(graph.without_triples(graph.triples[:1])) == max(0, len(triples) - 1)


@quickly
@given(graphs)
def test_many_queries_are_found_as_few_are_also_those_of_further_entities(triples):
    graph, (anchors, relations) = Graph(sorted(triples), SIZE, 2), np.divmod(np.arange(4 * (SIZE + 3)), 4)
    many = graph.find_queries(np.tile(anchors, 100), np.tile(relations, 100))
    assert "_query_table" in vars(graph)
    np.testing.assert_array_equal(many, np.tile(graph.find_queries(anchors, relations), 100))


@quickly
@given(graphs)
def test_path_rules(triples):
    edges = directed_edges(triples)
    paths = frontier = [((a, b), (r,)) for a, r, b in edges]
    for _ in range(2):
        frontier = [
            ((*nodes, b), (*pattern, r))
            for nodes, pattern in frontier
            for a, r, b in edges
            if a == nodes[-1] and len({*nodes, b}) == len(nodes) + 1
        ]
        paths = paths + frontier
    bodies = collections.Counter(pattern for _, pattern in paths)

    def confidence(pattern, relation):
        linked = sum((nodes[0], relation, nodes[-1]) in edges for nodes, other in paths if other == pattern)
        return 0 if pattern == (relation,) else linked / (bodies[pattern] + 5)

    graph = Graph(sorted(triples), SIZE, 2)
    rules, walked = PathRules(graph, Walker(graph).walk), list(Walker(graph).walk(np.arange(SIZE)))
    for relation in range(4):
        expected = [(nodes[0], nodes[-1], len(pattern), confidence(pattern, relation)) for nodes, pattern in paths]
        actual = [
            row
            for length, x in enumerate(walked, start=1)
            for row in zip(
                x.owners, x.ends, itertools.repeat(length), rules.confidence(x.patterns, 0 * x.ends + relation)
            )
        ]
        assert sorted(actual) == sorted(expected)


def test_a_dense_graph_has_a_bounded_number_of_paths():
    graph = Graph(list(itertools.product(range(10), range(10), range(10))), 10, 10)
    assert sum(len(paths.ends) for paths in Walker(graph).walk(np.array([0]))) <= MAX_FIRST_STEPS + MAX_PATHS


def test_an_orphan_lacks_a_parent_and_a_hub_a_child():
    parents = np.repeat(np.arange(6), [1, 1, 20, 20, 24, 24])
    graph = Graph([(10 + child, 0, parent) for child, parent in enumerate(parents)], 100, 1)
    anchors, relations = np.array([9, 99, 9, 5]), np.array([0, 0, 1, 1])
    expected = [90.5 / 10.5, 0.5 / 90.5, 2.5 / 94.5, 88.5 / 4.5]
    np.testing.assert_allclose(np.exp(MissingLinks(graph).log_rates(anchors, relations)), expected)
    grown = MissingLinks(graph.resized(101)).log_rates(np.append(anchors, 100), np.append(relations, 0))
    np.testing.assert_allclose(np.exp(grown), [*expected, 90.5 / 100.5])


@pytest.fixture(scope="module")
def tree():
    triples = [(child, 0, (child - 1) // 4) for child in range(1, 2000)] + [(n, 1, n + 7) for n in range(0, 1900, 3)]
    return Logic(Graph(triples, 2000, 2), Schema(broader=("is_a",)), {}, {"is_a": 0, "near": 1})


def test_an_episode_asks_for_what_it_hides_and_hangs_a_new_terms_children_higher(tree):
    episode = make_episode(tree, 10**6, np.random.default_rng(0))
    graph = episode.graph
    assert tree.graph.contains(*episode.edges.T).all()
    assert not graph.contains(*episode.edges.T).any()
    assert graph.is_new.sum() > 100
    added = graph.triples[~tree.graph.has_triples(graph.triples)]
    assert len(added) > 50
    assert graph.is_new[(added[:, 0] - 1) // 4].all()
    assert tree.entails(added).all()
    anchors, relations = np.divmod(episode.idle, 2**32)
    owners, answers = tree.graph.answers(anchors, relations)
    assert len(owners) > 50
    assert graph.contains(anchors[owners], relations[owners], answers).all()


@pytest.mark.parametrize("leaves_twin", [False, True])
def test_practice_hides_what_is_like_the_missing_triples(leaves_twin):
    one_way = [(n, 0, n + 1) for n in range(2000)]
    symmetric = [triple for n in range(1000) for triple in ((n, 1, n + 7), (n + 7, 1, n))]
    missing = np.array([(n, 1, n + 9) for n in range(100)])
    graph = Graph([*one_way, *symmetric, *(missing[:, ::-1] if leaves_twin else [])], 2001, 2)
    episode = hide_like(graph, missing, 200, np.random.default_rng(0))
    asked = Directed.triples(episode.edges)
    assert len(np.unique(asked, axis=0)) == 200
    assert graph.has_triples(asked).all()
    assert not episode.graph.has_triples(asked).any()
    asked = asked[asked[:, 1] == 1]
    assert len(asked) > 0.9 * len(episode.edges)
    twins = episode.graph.has_triples(asked[:, ::-1]).mean()
    assert twins > 0.8 if leaves_twin else twins == 0


def test_damage_moves_and_drops_edges_and_makes_no_orphan(tree):
    damaged = damage(tree, np.random.default_rng(0))
    added = damaged.triples[~tree.graph.has_triples(damaged.triples)]
    assert tree.entails(added).sum() > 10
    assert (~tree.entails(added)).sum() > 10
    assert len(damaged) < len(tree.graph)
    assert (damaged.count(np.arange(1, 2000), np.zeros(1999, dtype=int)) == 1).all()
