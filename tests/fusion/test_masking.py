"""The copies of a graph that the reranker learns from."""

import numpy as np
import pytest

from pykeen_ate.arrays import unpack
from pykeen_ate.fusion.training.masking import curating_episode, damage, link_episode, mask_like, new_entity_episode
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.schema import Schema


@pytest.fixture(scope="module")
def tree():
    triples = [(child, 0, (child - 1) // 4) for child in range(1, 2000)] + [(n, 1, n + 7) for n in range(0, 1900, 3)]
    return Logic(Graph(triples, 2000, 2), Schema(broader=("is_a",)), {}, {"is_a": 0, "near": 1})


def episodes(tree):
    rng = np.random.default_rng(0)
    links = link_episode(tree.graph, tree.graph.triples[::7], rng)
    return {
        "links": links,
        "new": new_entity_episode(links, 10**6, rng),
        "curating": curating_episode(tree, 10**6, rng),
    }


@pytest.mark.parametrize("kind", ["links", "new", "curating"])
def test_an_episode_asks_only_for_true_edges_that_its_graph_lacks(tree, kind):
    episode = episodes(tree)[kind]
    assert len(episode.edges) > 100
    assert tree.graph.contains(*episode.edges.T).all()
    assert not episode.graph.contains(*episode.edges.T).any()
    anchors, relations = unpack(episode.complete)
    owners, answers = tree.graph.answers(anchors, relations)
    assert len(owners) > 50 or kind == "new"
    assert episode.graph.contains(anchors[owners], relations[owners], answers).all()


def test_an_episode_with_new_entities_asks_mostly_but_not_only_for_their_edges(tree):
    episode = episodes(tree)["new"]
    assert 0.6 < episode.graph.is_new[episode.edges[:, ::2]].any(axis=1).mean() < 0.9


def test_a_curating_episode_has_new_terms_whose_children_hang_higher_and_wrong_edges(tree):
    graph = episodes(tree)["curating"].graph
    assert graph.is_new.sum() > 100
    added = graph.triples[~tree.graph.has_triples(graph.triples)]
    is_bridge = graph.is_new[(added[:, 0] - 1) // 4] & tree.entails(added)
    assert is_bridge.sum() > 50
    assert (~tree.entails(added)).sum() > 5


@pytest.mark.parametrize("leaves_twin", [False, True])
def test_the_masked_triples_are_like_the_missing_ones(leaves_twin):
    one_way = [(n, 0, n + 1) for n in range(2000)]
    symmetric = [triple for n in range(1000) for triple in ((n, 1, n + 7), (n + 7, 1, n))]
    missing = np.array([(n, 1, n + 9) for n in range(100)])
    graph = Graph([*one_way, *symmetric, *(missing[:, ::-1] if leaves_twin else [])], 2001, 2)
    masked = mask_like(graph, missing, 200, np.random.default_rng(0))
    assert 200 <= len(masked) <= 400
    assert graph.has_triples(masked).all()
    assert (masked[:, 1] == 1).mean() > 0.9
    twins = graph.without_triples(masked).has_triples(masked[masked[:, 1] == 1, ::-1]).mean()
    assert twins > 0.8 if leaves_twin else twins == 0


def test_damage_moves_and_drops_edges_and_makes_no_orphan(tree):
    damaged = damage(tree, np.random.default_rng(0))
    added = damaged.triples[~tree.graph.has_triples(damaged.triples)]
    assert tree.entails(added).sum() > 10
    assert (~tree.entails(added)).sum() > 10
    assert len(damaged) < len(tree.graph)
    assert (damaged.count(np.arange(1, 2000), np.zeros(1999, dtype=int)) == 1).all()
