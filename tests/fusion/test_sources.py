"""What every source must do, and some columns against their definitions."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from pykeen_ate.fusion import Pairs, Queries, Text, source_resolver
from pykeen_ate.fusion.features import FeatureExtractor, feature_names
from pykeen_ate.fusion.neighbours import NEIGHBOURS
from pykeen_ate.fusion.pretrained import SHIPPED, Pretrained
from pykeen_ate.fusion.sources import BUILT_IN, COUNTED, LEARNED
from pykeen_ate.fusion.spaces import heaviest_terms, largest_products, profiles, row_products, unit_rows
from pykeen_ate.graph.graph import Graph
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.text.table import TextRecord, TextTable
from tests.toy import NAMES, toy_dataset

SIZE = 50
UNTRAINED = [name for name in BUILT_IN if name not in LEARNED]
QUERIES = Queries(np.array([3, 3, 8, 20]), np.array([0, 3, 1, 2]))


def all_pairs(queries, size=SIZE):
    return Pairs(Queries(queries.anchors, queries.relations), *np.divmod(np.arange(len(queries) * size), size))


def table(*texts):
    return TextTable(TextRecord(str(n), *text.split(": ")) for n, text in enumerate(texts))


def describe(name, graph, text, edges):
    return source_resolver.make(name).view(graph, text).describe(Pairs.of_edges(np.array(edges)))


@pytest.fixture(scope="module")
def toy():
    dataset = toy_dataset(SIZE)
    text = Text(dataset.entities, encoded=FrozenText.fit(dataset.entities, "skipgram", views=["passage"], max_dim=16))
    return Graph(dataset.training.mapped_triples, SIZE, 2), text


@pytest.mark.parametrize("name", UNTRAINED)
def test_a_pair_is_described_alike_alone_and_after_entities_are_added(name, toy):
    graph, text = toy
    source, pairs = source_resolver.make(name), all_pairs(QUERIES)
    columns = source.view(graph, text).describe(pairs)
    assert set(columns) == set(source.columns)
    assert any(np.ptp(np.asarray(values, float)) > 0 for values in columns.values())
    added = [TextRecord(f"new{n}", f"{NAMES[n]} {NAMES[3]}", f"a kind of {NAMES[8]}") for n in (20, 21)]
    others = (
        describe(name, graph, text, pairs.edges),
        describe(name, graph.resized(52), text.extended(TextTable(added)), pairs.edges),
    )
    for other in others:
        for column, values in columns.items():
            assert np.isfinite(values).all()
            np.testing.assert_allclose(other[column], values, atol=1e-4, err_msg=column)


@pytest.mark.parametrize("name", UNTRAINED)
def test_a_source_takes_a_graph_without_edges_or_text(name):
    graph, text = Graph([], 2, 1), Text(table("", ""))
    extractor, queries = (
        FeatureExtractor([source_resolver.make(name)], graph, text),
        Queries(np.array([0]), np.array([1])),
    )
    assert len(extractor.shortlist(queries)[0]) <= 2
    assert all(np.isfinite(values).all() for values in extractor.describe(all_pairs(queries, 2)).values())


def test_no_table_grows_with_entities_times_relations():
    """A dense one would take 16 GB."""
    size, rng = 20_000, np.random.default_rng(0)
    graph = Graph(rng.integers(size, size=(size, 3)) % [size, 10_000, size], size * 10, 10_000)
    sources = [source_resolver.make(name) for name in ("graph", "paths", "neighbours")]
    tracemalloc.start()
    extractor = FeatureExtractor(sources, graph, None)
    columns = extractor.describe(extractor.shortlist(Queries(graph.anchors[:8], graph.relations[:8]))[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29
    assert columns["graph / anchor: links"].all()


def test_the_shipped_weights_fit_the_features():
    pretrained = Pretrained.load()
    assert pretrained.is_current
    assert set(pretrained.reranker.names) == set(feature_names([*map(source_resolver.make, COUNTED)]))
    assert SHIPPED.stat().st_size < 10**6


@pytest.mark.parametrize("k", [1, 5, 100])
def test_the_largest_sparse_products_are_those_of_the_dense_ones(k):
    rows, index = (sparse.random_array(shape, density=0.1, format="csr", rng=0) for shape in ((300, 30), (30, 60)))
    owners, columns, values = largest_products(rows, index, k)
    dense = (rows @ index).toarray()
    is_among_largest = (np.argsort(np.argsort(-dense)) < k) & (dense > 0)
    assert sorted(zip(owners, columns, strict=True)) == list(zip(*is_among_largest.nonzero(), strict=True))
    np.testing.assert_allclose(values, dense[owners, columns])


def test_neighbours_are_the_nearest_rows(toy):
    for space in (toy[1].meaning, toy[1].words, toy[1].letters):
        rows = (
            space.rows if isinstance(space.rows, np.ndarray) else space.rows[:, np.unique(space.rows.indices)].toarray()
        )
        likeness = rows @ rows.T * (1 - np.eye(SIZE))
        np.testing.assert_allclose(space.likeness, -np.sort(-likeness)[:, :NEIGHBOURS].clip(max=0), atol=1e-5)
        found = np.take_along_axis(likeness, space.neighbours, axis=1)
        np.testing.assert_allclose(found[space.likeness > 0], space.likeness[space.likeness > 0], atol=1e-5)


def test_a_vote_is_the_share_of_similar_anchors_that_give_the_answer(toy):
    graph, text = toy
    edges, space = set(zip(graph.anchors, graph.relations, graph.targets, strict=True)), text.words
    pairs, expected = all_pairs(QUERIES), []
    for anchor, relation, candidate in pairs.edges:
        weights = dict(zip(space.neighbours[anchor], space.likeness[anchor] ** 4, strict=True))
        cast = sum(weight for voter, weight in weights.items() if any(edge[:2] == (voter, relation) for edge in edges))
        expected.append(sum(x for voter, x in weights.items() if (voter, relation, candidate) in edges) / (cast + 1e-6))
    assert max(expected) > 0.1
    np.testing.assert_allclose(
        np.expm1(describe("words", graph, text, pairs.edges)["vote"]) / 1000, expected, atol=1e-4
    )


def test_word_overlap_is_the_cosine_of_tf_idf_over_the_old_entities():
    vectors = (
        Text(table("red oak oak", "red maple", "white pine")).extended(TextTable([TextRecord("3", "oak pine")])).stems
    )
    common, rare = math.log(5 / 3), math.log(5 / 2)
    first = math.hypot(common, (1 + math.log(2)) * rare)
    expected = [common**2 / first / math.hypot(common, rare), 0, (1 + math.log(2)) * rare / first / math.sqrt(2)]
    np.testing.assert_allclose(row_products(vectors, np.zeros(3, int), vectors, np.arange(1, 4)), expected, rtol=1e-5)

    summed = profiles(vectors, np.array([0, 2]), starts=np.array([0, 0]), ends=np.array([0, 2]))
    products = row_products(summed, np.array([0, 1, 1]), vectors, np.array([0, 0, 2]))
    np.testing.assert_allclose(products, [0, math.sqrt(0.5), math.sqrt(0.5)], rtol=1e-5)


def test_a_long_row_keeps_its_heaviest_terms_and_of_equal_ones_the_first():
    dense = np.random.default_rng(0).integers(6, size=(9, 200)).astype(np.float32) * (np.arange(200) < 25 * np.c_[:9])
    expected = np.where(np.argsort(np.argsort(-dense, kind="stable")) < 64, dense, 0).astype(np.float32)
    np.testing.assert_allclose(heaviest_terms(sparse.csr_array(dense)).toarray(), unit_rows(expected), rtol=1e-5)


def test_an_association_is_the_share_of_those_with_one_link_that_have_the_other():
    born_in, speaks, lyon, york, french, english = 0, 1, 10, 11, 12, 13
    triples = [(n, born_in, lyon if n < 6 else york) for n in range(10)]
    triples += [(n, speaks, french if n < 4 else english) for n in range(1, 10)]
    edges = [[0, 2 * speaks, french], [0, 2 * speaks, english], [french, 2 * speaks + 1, 0], [9, 2 * speaks, french]]
    columns = describe("associations", Graph(triples, 14, 2), None, edges)
    shares = {end: np.expm1(columns[f"{end} links: best rule"]) / 1000 for end in ("anchor's", "candidate's")}
    np.testing.assert_allclose(shares["anchor's"][[0, 1, 3]], [3 / (5 + 3), 2 / (5 + 3), 0], rtol=1e-5)
    np.testing.assert_allclose(shares["candidate's"][2], 3 / (6 + 3), rtol=1e-5)


def test_a_name_is_contained_in_one_direction():
    columns = describe(
        "containment", Graph([], 3, 1), Text(table("red oak tree", "red tree", "elm")), [[0, 0, 1], [1, 0, 0]]
    )
    assert columns["candidate's name: all in the names"].tolist() == [True, False]
    assert columns["anchor's name: all in the names"].tolist() == [False, True]


def test_an_analogy_carries_an_edge_over_to_compound_names():
    pairs = [("heart", "organ"), ("oak", "tree"), ("trout", "fish")]
    names = [name + ending for pair in pairs for ending in ("", " growth") for name in pair]
    graph = Graph([(n, 0, n + 1) for n in range(0, 10, 2)], 12, 1)
    columns = describe("analogies", graph, Text(table(*names)), [[10, 0, 11], [10, 0, 7]])
    assert (columns["link, edge, link: best rule"] > 0).tolist() == [True, False]


@pytest.mark.parametrize("prefix", ["non-", "anti-", "non ", "Non-"])
def test_a_negated_name_is_no_support(prefix):
    text = Text(table("metal", "shiny metal", "soft metal", f"{prefix}metal", "hard metal"))
    columns = describe("cues", Graph([(1, 0, 0), (2, 0, 0)], 5, 1), text, [[3, 0, 0], [4, 0, 0]])
    assert (columns["all cues"] > 0).tolist() == [False, True]
    assert columns["anchor names: negated"].tolist() == [True, False]
