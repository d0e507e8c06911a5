import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pykeen_ate.datasets import TextDataset, get_context, split_unseen_entities
from pykeen_ate.errors import InputError
from pykeen_ate.graph.splits import hold_out
from pykeen_ate.graph.twins import Twins, find_twins, number_facts

graphs = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 3), st.integers(0, 5)), min_size=20, max_size=60)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(graphs, st.integers(0, 100))
def test_a_split_loses_nothing_and_separates_no_inverses(triples, seed):
    inverse = {0: 1, 1: 0, 2: 2}
    parts = hold_out(np.array(sorted(triples)), [0.1, 0.1], twins=[Twins(0, 1), Twins(2, 2)], seed=seed)
    part_of = {tuple(triple): n for n, part in enumerate(parts) for triple in part.tolist()}
    assert sum(map(len, parts)) == len(triples)
    assert part_of.keys() == triples
    assert all(map(len, parts))
    assert set(parts[0][:, 1]) == {r for _, r, _ in triples}
    assert all(part_of.get((t, inverse.get(r), h), part) == part for (h, r, t), part in part_of.items())


def test_the_split_depends_on_the_seed_but_not_on_order_or_repeats():
    frame = pd.DataFrame([(f"e{h}", "r", f"e{t}") for h in range(10) for t in range(10)])
    dataset = TextDataset.from_path(frame)
    assert [factory.num_triples for factory in dataset.factory_dict.values()] == [80, 10, 10]
    assert TextDataset.from_path(pd.concat([frame[::-1], frame])) == dataset
    assert TextDataset.from_path(frame, seed=1) != dataset


def tree(size=400):
    """Give each node but the root a parent, so that about half are leaves."""
    generator = np.random.default_rng(0)
    return [(f"n{child}", "up", f"n{generator.integers(child)}") for child in range(1, size + 1)]


def test_leaves_are_tested_as_often_as_the_graph_has_them():
    edges = tree()
    leaves = {child for child, _, _ in edges} - {parent for _, _, parent in edges}
    tested = [TextDataset.from_path(pd.DataFrame(edges), seed=seed).testing.triples[:, 0] for seed in range(10)]
    assert {len(children) for children in tested} == {40}
    assert np.isin(tested, list(leaves)).mean() == pytest.approx(len(leaves) / len(edges), abs=0.06)


@pytest.mark.parametrize(
    ("twin", "share", "note"),
    [
        (lambda h, t: (t, "down", h), 1.0, "'down' and 'up' are inverses (100% and 100% of"),
        (lambda h, t: (t, "down", h), 0.3, "'down' and 'up' are inverses (100% and 30% of"),
        (lambda h, t: (t, "up", h), 1.0, "'up' is symmetric (100% of"),
        (lambda h, t: (t, "up", h), 0.6, "'up' is symmetric (75% of"),
        (lambda h, t: (h, "above", t), 1.0, "'above' and 'up' join the same entities"),
    ],
)
def test_undeclared_twins_stay_together_and_declare_nothing(twin, share, note):
    edges = tree()
    twins = [twin(h, t) for h, _, t in edges[: round(share * len(edges))]]
    dataset = TextDataset.from_path(pd.DataFrame(edges + twins))
    pairs = [{frozenset(pair) for pair in x.triples[:, ::2].tolist()} for x in dataset.factory_dict.values()]
    assert sum(map(len, pairs)) == len(edges)
    assert note in dataset.describe()
    assert dataset.schema.inverses == ()


def test_a_given_split_is_kept_and_its_twins_are_counted():
    edges = tree()
    twins = [(t, "down", h) for h, _, t in edges]
    dataset = TextDataset.from_frames(*map(pd.DataFrame, (edges + twins[60:], twins[:30], twins[30:60])))
    assert dataset.testing.num_triples == 30
    assert "30 of the 30 test triples restate a training triple" in dataset.describe()


def test_chance_overlaps_and_loops_are_no_twins():
    dense = np.argwhere(np.random.default_rng(0).random((30, 3, 30)) < 0.6)
    assert find_twins(dense) == find_twins(np.array([(n, 0, n) for n in range(30)])) == []


@settings(derandomize=True, max_examples=40, deadline=None)
@given(graphs)
def test_twins_are_counted_and_numbered_as_sets_would(triples):
    triples |= {(t, 4, h) for h, r, t in triples if r == 0} | {(n, 5, n + 1) for n in range(10, 30)}
    rows = np.array(sorted(triples))
    pairs = [{(h, t) for h, r, t in triples if r == relation and h != t} for relation in range(6)]
    found = find_twins(rows)
    assert len(pairs[0]) < 3 or (0, 4, True) in [(x.first, x.second, x.is_inverse) for x in found]
    for twins in found:
        first, second = pairs[twins.first], {pair[::-1] if twins.is_inverse else pair for pair in pairs[twins.second]}
        assert twins.shares == (len(first & second) / len(first), len(first & second) / len(second))
    facts = [(t, 0, h) if r == 4 else (h, 1, t) if r == 2 else (h, r, t) for h, r, t in rows.tolist()]
    assert number_facts(rows, [Twins(0, 4), Twins(1, 2, is_inverse=False)]).tolist() == [*map(facts.index, facts)]


def test_the_smallest_graphs():
    frame = pd.DataFrame([("a", "r", "b"), ("b", "r", "c"), ("c", "r", "d")])
    assert [factory.num_triples for factory in TextDataset.from_path(frame).factory_dict.values()] == [1, 1, 1]
    with pytest.raises(InputError, match="too few to split"):
        TextDataset.from_path(frame[:2])


@pytest.mark.parametrize("seed", [0, 1])
def test_unseen_entities(sample, facts, seed):
    split = split_unseen_entities(sample, seed=seed)
    seen = split.dataset
    entities = seen.entities + split.validation_entities + split.testing_entities
    assert (len(split.validation_entities), len(split.testing_entities)) == (360, 360)
    assert entities.select(sample.entity_to_id) == sample.entities
    assert get_context(seen.training).entities == seen.entities
    assert len(seen.training.mapped_triples[:, ::2].unique()) == seen.num_entities == sample.num_entities - 720
    assert len(seen.training.mapped_triples[:, 1].unique()) == sample.num_relations

    newest_validation, newest_testing = (triples[:, ::2].amax(dim=1) for triples in (split.validation, split.testing))
    assert seen.num_entities <= newest_validation.min()
    assert newest_validation.max() < seen.num_entities + 360 <= newest_testing.min()
    triples = torch.cat([split.validation, split.testing]).tolist()
    held_out = {(entities[h].id, seen.relations[r].id, entities[t].id) for h, r, t in triples}
    assert held_out | facts(seen) == facts(sample)
    assert torch.equal(split_unseen_entities(sample, seed=seed).testing, split.testing)


@pytest.mark.parametrize(("shares", "message"), [((0.5, 0.5), "sum to less than 1"), ((0.5, 0.499), "smaller shares")])
def test_impossible_shares(sample, shares, message):
    with pytest.raises(InputError, match=message):
        split_unseen_entities(sample, validation=shares[0], testing=shares[1])
