"""The paths that large graphs take, each against the obvious one."""

import itertools
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse

import pykeen_ate
from pykeen_ate import storage
from pykeen_ate.fusion import Pairs, Text, neighbours, retrieval
from pykeen_ate.fusion.features import FeatureExtractor
from pykeen_ate.fusion.indexes import load_indexes
from pykeen_ate.fusion.neighbours import ListedSpace
from pykeen_ate.fusion.network import FeatureNetwork
from pykeen_ate.fusion.on_demand import OnDemand
from pykeen_ate.fusion.pairs import ranks_among_old
from pykeen_ate.fusion.retrieval import VectorTable, largest, retrieve
from pykeen_ate.fusion.sources import DescriptionSource
from pykeen_ate.fusion.spaces import Profiles, TfIdf, products_with, unit_rows
from pykeen_ate.fusion.text_links import MentionPlaces
from pykeen_ate.fusion.towers import Towers
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.splits import sorted_rows, unique_rows
from pykeen_ate.nn.text_vectors import FrozenText
from pykeen_ate.text.table import TextRecord, TextTable
from tests.toy import all_scores, toy_dataset

quick = settings(max_examples=40, derandomize=True, deadline=None)
seeds = st.integers(0, 1000)


def best_by_sorting(scores, k, is_new, excluded):
    found = set()
    for row, own in enumerate(scores.numpy()):
        ranked = [x for x in np.argsort(-own) if x not in excluded[1][excluded[0] == row]]
        old = [x for x in ranked if not is_new[x]]
        new = [x for x in (ranked[: ranked.index(old[k - 1])] if len(old) >= k else ranked) if is_new[x]]
        found |= {(row, x) for x in old[:k] + new[:k]}
    return found


@quick
@given(seeds, st.integers(1, 700), st.integers(1, 12))
def test_the_largest_scores_are_those_of_a_full_selection(seed, size, k):
    scores = torch.randn(3, size, generator=torch.Generator().manual_seed(seed))
    assert largest(scores, min(k, size)).equal(scores.topk(min(k, size)).indices)


@quick
@given(seeds, st.integers(1, 300), st.integers(1, 9), st.floats(0, 0.9), st.sampled_from([0, 3]))
def test_new_entities_are_retrieved_without_pushing_out_old_ones(seed, size, k, share, lead):
    rng = np.random.default_rng(seed)
    is_new, excluded = rng.random(size) < share, (rng.integers(4, size=5), rng.integers(size, size=5))
    scores = torch.tensor(rng.normal(size=(4, size)) + lead * is_new, dtype=torch.float)
    owners, entities, values = retrieve(scores.clone(), k, is_new, excluded)
    assert set(zip(owners, entities, strict=True)) == best_by_sorting(scores, k, is_new, excluded)
    np.testing.assert_array_equal(values, scores[owners, entities])


@quick
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([-2.5, -1, -0.0, 0.0, 1e-9, 1, 7]), st.booleans())))
def test_a_rank_counts_the_old_pairs_that_are_heavier_or_equal_and_earlier(rows):
    expected = [
        sum(o == owner and not new and (w > weight or (w == weight and m < n)) for m, (o, w, new) in enumerate(rows))
        for n, (owner, weight, _) in enumerate(rows)
    ]
    owners, weights, is_new = np.array(rows, dtype=float).reshape(-1, 3).T
    assert ranks_among_old(owners.astype(int), weights, is_new.astype(bool)).tolist() == expected


@quick
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 5, 2**20])] * 3)), st.sampled_from([1, 2**10]))
def test_triples_are_sorted_alike_whether_or_not_they_fit_into_one_integer(rows, factor):
    triples = factor * np.array(rows, dtype=np.int64).reshape(-1, 3)
    assert sorted_rows(triples).tolist() == sorted(triples.tolist())
    np.testing.assert_array_equal(unique_rows(triples), np.unique(triples, axis=0))


@pytest.mark.parametrize("block", [6000, 1500, 2501])
def test_a_table_and_its_pass_in_bfloat16_give_what_a_plain_matrix_does(monkeypatch, block):
    monkeypatch.setattr(retrieval, "_SCORES_PER_BLOCK", 20 * block)
    monkeypatch.setattr(retrieval, "has_fast_bfloat16", lambda device: True)
    torch.manual_seed(0)
    shared, scale, queries = torch.randn(5000, 16).half(), torch.rand(5000), torch.randn(20, 2, 16)
    others = np.array([7, 5001]), 3 * torch.randn(2, 16)
    plain = torch.cat([shared.float() * scale.unsqueeze(1), torch.zeros(3, 16)])
    plain[others[0]] = others[1]
    table, scores = VectorTable(shared, 5003, scale, others), queries @ plain.T
    torch.testing.assert_close(table.rows(np.arange(5003)), plain)
    torch.testing.assert_close(table.products(queries[:, 0]), scores[:, 0])
    owners, entities = np.repeat(np.arange(20), 4), np.tile([3, 7, 5001, 5002], 20)
    np.testing.assert_allclose(table.pair_products(queries, owners, entities).T, scores[owners, :, entities], atol=1e-5)
    options = 30, np.arange(5003) % 4 == 0, (np.arange(20), scores[:, 0].argmax(dim=1).numpy())
    assert set(zip(*table.best(queries[:, 0], *options)[:2], strict=True)) == best_by_sorting(scores[:, 0], *options)


def test_the_approximate_index_finds_nearly_all_neighbours_and_their_exact_likeness(monkeypatch):
    rng = np.random.default_rng(0)
    rows = unit_rows((rng.normal(size=(1500, 8)) @ rng.normal(size=(8, 32))).astype(np.float32))
    rows[5] = 0
    exact = ListedSpace.index(rows)
    monkeypatch.setattr(neighbours, "MAX_EXACT", 1000)
    monkeypatch.setattr(neighbours, "_exact", None)
    found = ListedSpace.index(rows)
    assert np.mean([np.isin(*lists).mean() for lists in zip(exact.neighbours, found.neighbours, strict=True)]) > 0.97
    entities, others, likeness = found.nearest(np.arange(1500))
    np.testing.assert_allclose(likeness, (rows[entities] * rows[others]).sum(axis=1), atol=1e-6)
    assert 5 not in {*entities, *others}
    np.testing.assert_array_equal(ListedSpace.index(rows).neighbours, found.neighbours)


@pytest.fixture(scope="module")
def result():
    options = {"embedding_dim": 8, "encoder": "skipgram"}
    return pykeen_ate.train(toy_dataset(60), epochs=1, use_tqdm=False, model_kwargs=options)


@pytest.fixture(scope="module")
def run(result, tmp_path_factory):
    return pykeen_ate.save(result, tmp_path_factory.mktemp("scale") / "run")


@quick
@given(st.lists(st.lists(st.integers(0, 29), max_size=12), max_size=12), st.sampled_from([1, 80, 10**6]))
def test_rows_on_demand_are_right_in_any_room_and_computed_once_if_they_fit(questions, room):
    table, computed = np.arange(60).reshape(30, 2), []
    rows = OnDemand(30, lambda ids: computed.extend(ids) or [table[ids]], room)
    for ids in questions:
        np.testing.assert_array_equal(*rows.take(np.array(ids, dtype=int)), table[ids])
    assert set(computed) == {x for ids in questions for x in ids}
    assert room < table.nbytes or len(computed) == len(set(computed))


@torch.no_grad()
def test_a_network_scores_standardised_features_and_scores_alike_when_it_is_extended():
    torch.manual_seed(0)
    network, features, relations = FeatureNetwork("abcde", 4, 3), 3 * torch.randn(2, 7, 5) + 10, torch.tensor([2, 0])
    network.standardise(features[0])
    network.output.normal_()
    wider, further = network.extended("xbya", 3), torch.cat([features, torch.randn(2, 7, 2)], dim=2)
    wider.standardise(further[1], start=5)
    assert wider.names == tuple("abcdexy")
    torch.testing.assert_close(wider(further, relations), network(features, relations))

    standard = (features - features[0].mean(dim=0)) / features[0].std(dim=0)
    shift, output = (0.3 * network.relations.normal_()[relations]).unsqueeze(1).split([4, 8], dim=2)
    hidden = network.second((network.first(standard) + shift).relu()).relu()
    expected = (torch.cat([standard, hidden, torch.ones(2, 7, 1)], dim=2) * (network.output + output)).sum(dim=2)
    torch.testing.assert_close(network(features, relations), expected, atol=1e-4, rtol=1e-4)


def test_a_loaded_run_answers_from_its_stored_indexes(result, run, monkeypatch):
    expected = all_scores(result.model)
    for cls, method in ((ListedSpace, "index"), (TfIdf, "_count"), (MentionPlaces, "find")):
        monkeypatch.setattr(cls, method, None)
    predictor = pykeen_ate.load(run)
    torch.testing.assert_close(all_scores(predictor.model), expected)
    assert len(predictor.predict(head=predictor.entities[0].id, relation="kind_of", k=3)) == 3


def test_indexes_of_another_version_are_left_unread_and_wrong_ones_are_refused(run, tmp_path):
    stored, path = run / "resources/indexes.safetensors", tmp_path / "indexes.safetensors"
    arrays, metadata = load_file(stored), safe_open(stored, "np").metadata()
    save_file(arrays, path, metadata=metadata | {"version": "0"})
    assert load_indexes(tmp_path) == {}
    save_file(arrays | {"terms.0.indices": arrays["terms.0.indices"] + 2**24}, path, metadata=metadata)
    with pytest.raises(ValueError, match="indices"):
        load_indexes(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mappings from /proc")
@pytest.mark.parametrize("may_map", [False, True])
def test_a_loaded_run_can_be_saved_over_and_is_mapped_only_where_that_allows_it(result, tmp_path, monkeypatch, may_map):
    monkeypatch.setattr(storage, "_MAY_MAP", may_map)
    model = pykeen_ate.load(pykeen_ate.save(result, tmp_path / "run")).model
    assert (str(tmp_path / "run") in Path("/proc/self/maps").read_text()) == may_map
    pykeen_ate.save(result, tmp_path / "run", overwrite=True)
    torch.testing.assert_close(all_scores(model), all_scores(result.model))


@quick
@given(seeds, st.sampled_from([0, 2**21]))
def test_products_with_a_few_profiles_are_the_plain_ones(seed, max_cells):
    rng = np.random.default_rng(seed)
    dense = (rng.random((30, 50)) * (rng.random((30, 50)) < 0.2)).astype(np.float32)
    rows, members, starts = sparse.csr_array(dense), rng.integers(30, size=12), np.array([0, 0, 1, 5, 12])
    sums = unit_rows(np.stack([dense[members[start:end]].sum(axis=0) for start, end in itertools.pairwise(starts)]))
    owners, entities, profiles = rng.integers(4, size=40), rng.integers(30, size=40), Profiles(rows, members, starts)
    expected = (sums[owners] * dense[entities]).sum(axis=1)
    with mock.patch("pykeen_ate.fusion.spaces._MAX_CELLS", max_cells):
        one_way = products_with(profiles.take(np.arange(4)), owners)(rows[entities])
        other_way = products_with(rows, entities)(profiles.take(owners))
    np.testing.assert_allclose([one_way, other_way], [expected] * 2, atol=1e-5)


def test_the_prepared_query_tower_describes_as_the_plain_one(monkeypatch):
    dataset, towers = toy_dataset(), Towers(16, 4)
    for weight in towers.parameters():
        weight.data.normal_(std=0.02, generator=torch.Generator().manual_seed(0))
    text = Text(dataset.entities, encoded=FrozenText.fit(dataset.entities, "skipgram", views=["passage"], max_dim=16))
    text = text.extended(TextTable([TextRecord("new", dataset.entities[0].name)]))
    size, columns = len(text.entities), []
    edges = np.array([[0, 1, 2], [size - 1, 0, 3], [4, 3, size - 1]])
    for most in (size, 0):
        monkeypatch.setattr("pykeen_ate.fusion.sources.learned._MAX_PREPARED", most)
        extractor = FeatureExtractor([DescriptionSource(towers)], Graph([], size, 2), text)
        assert len(extractor.views["descriptions"].prepared) == min(most, size - 1)
        columns.append(np.stack([*extractor.describe(Pairs.of_edges(edges)).values()]))
    np.testing.assert_allclose(*columns, atol=0.01)
