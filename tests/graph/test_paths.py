"""Lookups, path rules, and missing links, against loops over Python sets and arithmetic."""

import collections
import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.missing_links import MissingLinks
from pykeen_ate.graph.paths import MAX_FIRST_STEPS, MAX_PATHS, PathRules, Walker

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
