"""What a graph merely keeps to is measured, and held to a plain count."""

import itertools

import numpy as np
import pytest

from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.regularities import Regularities

IS_A, FOLLOWS, EATS = range(3)
CHAIN = [(entity, FOLLOWS, entity + 1) for entity in range(24)]


def describe(stated, questions, feature, **options):
    return Regularities(Graph(stated, 30, 3), **options).describe(questions)[feature].tolist()


def test_a_cycle_counts_by_how_rare_cycles_are():
    questions = [(9, FOLLOWS, 0), (1, FOLLOWS, 0), (0, FOLLOWS, 9), (9, EATS, 0), (3, FOLLOWS, 3)]
    assert describe(CHAIN, questions, "closes a cycle") == pytest.approx([0.8, 0.8, 0, 0, 0])
    assert describe(CHAIN[:3], questions[1:2], "closes a cycle") == [0.5]
    symmetric = CHAIN + [triple[::-1] for triple in CHAIN]
    assert describe(symmetric, questions, "closes a cycle") == [0] * 5


def test_a_self_link_counts_by_how_rare_self_links_are():
    questions = [(3, FOLLOWS, 3), (3, FOLLOWS, 5), (3, EATS, 3), (3, IS_A, 3)]
    assert describe([*CHAIN, (1, EATS, 1)], questions, "self-link") == pytest.approx([0.8, 0, 0, 0])


def test_types_count_by_how_rarely_the_relation_joins_them():
    meals = [(entity, EATS, 25 + entity % 2) for entity in range(24)]
    questions = [(24, EATS, 27), (24, EATS, 3), (27, EATS, 25), (24, EATS, 28), (29, EATS, 3), (1, FOLLOWS, 27)]
    types = [0] * 25 + [1] * 3 + [-1]
    assert describe(meals, questions, "unusual types", types=types) == pytest.approx([0, 0.8, 0.8, 0, 0, 0])
    assert describe(meals, questions, "unusual types") == [0] * 6


@pytest.mark.parametrize("seed", range(5))
def test_cycles_are_those_of_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    ends = np.sort(rng.integers(12, size=(2, 30)), axis=0)
    stated = {(h, r, t) for h, r, t in zip(ends[0], rng.integers(3, size=30), ends[1], strict=True) if h != t}
    closure = set(stated)
    while not (longer := {(a, r, d) for a, r, b in closure for c, s, d in stated if (b, r) == (c, s)}) <= closure:
        closure |= longer
    questions = [*itertools.product(range(12), range(3), range(12))]
    values = describe([*stated], questions, "closes a cycle")
    assert {triple[::-1] for triple in itertools.compress(questions, values)} == closure


def test_an_empty_graph_and_no_questions():
    regularities = Regularities(Graph([], 3, 1), [0, 1])
    assert all(values.tolist() == [0] for values in regularities.describe([(0, 0, 1)]).values())
    assert all(values.shape == (0,) for values in regularities.describe([]).values())


def test_a_third_level_is_unprecedented_only_in_a_large_hierarchy_of_two():
    def judge(parents, further=()):
        stated = [(100 + child, IS_A, child % parents) for child in range(4 * parents)]
        parent_under_parent, under_a_child, further_child = (0, IS_A, 1), (199, IS_A, 100), (199, IS_A, 1)
        questions = np.array([parent_under_parent, under_a_child, further_child, (0, EATS, 1)])
        return Regularities(Graph([*stated, *further], 200, 3)).are_unprecedented(questions).tolist()

    assert judge(20) == [True, True, False, False]
    assert judge(5) == [False] * 4
    assert judge(20, [(2, IS_A, 3)]) == [False] * 4
