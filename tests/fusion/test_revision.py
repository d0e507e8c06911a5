"""Features that are revised after a change, against those that are computed afresh."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.fusion import Advisor, Pairs, Queries, Text, revision, source_resolver
from pykeen_ate.fusion.features import FeatureExtractor
from pykeen_ate.fusion.fusion import Fusion
from pykeen_ate.fusion.pretrained import Pretrained
from pykeen_ate.fusion.revision import Revision
from pykeen_ate.fusion.sources import BUILT_IN, COUNTED, LEARNED
from pykeen_ate.fusion.text_links import MentionPlaces
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.schema import Schema
from pykeen_ate.mentions import Mentions, link_new_entities
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.text.table import TextRecord, TextTable

SIZE, RELATIONS = 40, 2
WORDS = ["oak", "red", "tree", "fruit", "leaf", "non", "bark", "seed", "elm", "wood"]
quick = settings(max_examples=25, derandomize=True, deadline=None)


def records(rng, count, words=WORDS, prefix=""):
    def phrase(low, high):
        return " ".join(rng.choice(words, rng.integers(low, high)))

    return TextTable(
        TextRecord(f"{prefix}{n}", f"{phrase(0, 2)} {rng.choice(WORDS)}", phrase(0, 7)) for n in range(count)
    )


def triples(rng, count, size):
    return rng.integers([size, RELATIONS, size], size=(count, 3))


def everything(extractor):
    """The shortlists of all queries, and the columns of all pairs."""
    size = extractor.graph.num_entities
    queries = Queries(*np.divmod(np.arange(size * 2 * RELATIONS), 2 * RELATIONS))
    pairs = Pairs(queries, *np.divmod(np.arange(len(queries) * size), size))
    listed, ranks = extractor.shortlist(queries)
    return {"listed": listed.edges, "ranks": ranks, **extractor.describe(pairs)}


def assert_alike(one, other):
    for name, values in one.items():
        np.testing.assert_allclose(other[name], values, atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def start():
    rng = np.random.default_rng(0)
    entities = records(rng, SIZE)
    text = Text(entities, encoded=FrozenText.fit(entities, "skipgram", views=["passage"], max_dim=8))
    graph = Graph(triples(rng, 260, SIZE), SIZE, RELATIONS)
    sources = [source_resolver.make(name) for name in BUILT_IN if name not in LEARNED]
    return FeatureExtractor(sources, graph, text), text


@quick
@given(st.integers(0, 1000), st.integers(0, 3), st.integers(0, 8), st.integers(0, 4))
def test_revised_features_are_fresh_features(start, seed, entities, added, removed):
    (extractor, text), rng = start, np.random.default_rng(seed)
    if entities:
        text = text.extended(records(rng, entities, [*WORDS, "acorn"], "new"))
    graph = extractor.graph.resized(SIZE + entities).with_triples(triples(rng, added, SIZE + entities))
    graph = graph.without_triples(rng.choice(extractor.graph.triples, removed))
    revised = extractor.revised(Revision(extractor.graph, graph, text))

    added_rows = link_new_entities(start[1].entities, TextTable([*text.entities][SIZE:]))
    mentions = Mentions.concatenate([start[1].mentions, added_rows])
    # The order of an entity's rows decides which are sampled, and the next test is about that.
    places = MentionPlaces.find(mentions, SIZE, SIZE + entities)._replace(by_entity=text.places.by_entity)
    afresh = dataclasses.replace(text, stored={"places": places})
    vars(afresh)["mentions"] = mentions
    fresh = FeatureExtractor(
        extractor.sources, Graph(graph.triples, SIZE + entities, RELATIONS, graph.is_added), afresh
    )
    assert_alike(everything(fresh), everything(revised))


@quick
@given(st.integers(0, 1000))
def test_each_entity_keeps_its_rows_in_order_and_gains_the_new_ones(start, seed):
    old = start[1]
    text = old.extended(records(np.random.default_rng(seed), 3, prefix="new"))
    fresh = MentionPlaces.find(text.mentions, SIZE, SIZE + 3)
    found, expected = (np.stack(x.of_entities(np.arange(SIZE + 3)), axis=1) for x in (text.places, fresh))
    assert sorted(found.tolist()) == sorted(expected.tolist())
    assert (
        found[found[:, 1] < len(old.mentions)].tolist()
        == np.stack(old.places.of_entities(np.arange(SIZE)), axis=1).tolist()
    )


def test_revising_leaves_the_first_extractor_as_it_was(start):
    (extractor, text), rng = start, np.random.default_rng(1)
    before, text = everything(extractor), text.extended(records(rng, 2, prefix="new"))
    graph = extractor.graph.resized(SIZE + 2).with_triples(triples(rng, 9, SIZE + 2))
    everything(extractor.revised(Revision(extractor.graph, graph.without_triples(graph.triples[:3]), text)))
    assert_alike(before, everything(extractor))


def test_a_large_graph_keeps_its_rules_only_through_a_few_additions(start, monkeypatch):
    monkeypatch.setattr(revision, "MIN_TRIPLES", 100)
    extractor, text = start
    graph, rules = extractor.graph, extractor.views["paths"].rules
    missing = np.array([[0, 0, tail] for tail in range(1, SIZE) if not graph.has_triples([0, 0, tail])[0]])

    def revise(other):
        return extractor.revised(Revision(graph, other, text))

    one_more = revise(graph.with_triples(missing[:1]))
    assert one_more.views["paths"].rules is rules
    found, fresh = everything(one_more), everything(FeatureExtractor(extractor.sources, one_more.graph, text))
    assert_alike({name: x for name, x in fresh.items() if name.endswith((": paths", ": degree", ": links"))}, found)
    assert revise(graph.with_triples(missing[:5])).views["paths"].rules is not rules
    assert revise(graph.without_triples(graph.triples[:1])).views["paths"].rules is not rules


def test_an_advisor_revises_the_first_extractor_whatever_came_between(start, monkeypatch):
    extractor, text = start
    graph, looks = extractor.graph, []
    fusion = Fusion([*map(source_resolver.make, COUNTED)], Pretrained.load(), RELATIONS)
    logic, queries = Logic(graph, Schema(), {}, {}), (np.arange(SIZE), np.zeros(SIZE, int))
    changed = graph.with_triples([[0, 0, 1]]).without_triples(graph.triples[-1:])
    expected = Advisor(lambda: fusion, text, logic.over(changed)).scores(*queries)

    monkeypatch.setattr(fusion, "extractor", lambda *args: looks.append(args) or Fusion.extractor(fusion, *args))
    between = Advisor(lambda: fusion, text, logic).over(graph.with_triples([[2, 1, 3]]))
    assert not np.allclose(between.scores(*queries), expected)
    np.testing.assert_allclose(between.over(changed).scores(*queries), expected, atol=1e-4)
    assert len(looks) == 1
