"""The logic is held to a naive closure on random graphs."""

import itertools

import numpy as np
import pytest

from pykeen_ate.graph import reach
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.proofs import Prover, consistent_subset
from pykeen_ate.graph.schema import Schema

RELATIONS = ["is_a", "hyponym", "instance_of", "part_of", "has_part", "eats", "near", "see_also"]
IS_A, HYPONYM, INSTANCE_OF, PART_OF, HAS_PART, EATS, NEAR, SEE_ALSO = range(len(RELATIONS))
SIZE = 9
DISJOINT = [(1, 2), (3, 4)]
SCHEMA = Schema(
    broader=("is_a", "unused"),
    narrower=("hyponym",),
    instance_of=("instance_of",),
    transitive=("part_of",),
    inverses=(("part_of", "has_part"), ("near", "near")),
    disjoint=(*((str(one), str(other)) for one, other in DISJOINT), ("1", "unused")),
)
ALL_TRIPLES = [*itertools.product(range(SIZE), range(len(RELATIONS)), range(SIZE))]


def make_logic(triples, size=SIZE, **options):
    ids = {str(entity): entity for entity in range(size)}, {name: n for n, name in enumerate(RELATIONS)}
    return Logic(Graph(triples, size, len(RELATIONS)), SCHEMA, *ids, **options)


def random_triples(seed):
    """Most edges lead to a lower number, so that some graphs have cycles and some have none."""
    rng = np.random.default_rng(seed)
    triples = set()
    for relation in rng.choice([IS_A] * 5 + [PART_OF, *range(len(RELATIONS))], rng.integers(25)).tolist():
        ends = sorted(rng.choice(SIZE, 2, replace=rng.random() < 0.1).tolist())
        tail, head = ends[:: 1 if (rng.random() < 0.95) != (relation in (HYPONYM, HAS_PART)) else -1]
        triples.add((head, relation, tail))
    return triples


def compose(first, second):
    return {(a, d) for a, b in first for c, d in second if b == c}


def closure(pairs):
    while not (longer := compose(pairs, pairs)) <= pairs:
        pairs = pairs | longer
    return pairs


def flip(pairs):
    return {(tail, head) for head, tail in pairs}


def naive_entailed(triples):
    stated = [{(h, t) for h, r, t in triples if r == relation} for relation in range(len(RELATIONS))]
    below = closure(stated[IS_A] | flip(stated[HYPONYM]))
    within = below | {(entity, entity) for entity in range(SIZE)}
    parts = closure(stated[PART_OF] | flip(stated[HAS_PART]))

    def inherited(pairs):
        is_symmetric = sum(h != t for h, t in pairs & flip(pairs)) > len(pairs) / 2
        return pairs if is_symmetric else compose(compose(within, pairs), within)

    pairs = {
        IS_A: below,
        HYPONYM: flip(below),
        INSTANCE_OF: compose(stated[INSTANCE_OF], within),
        PART_OF: parts | closure(inherited(stated[PART_OF])),
        HAS_PART: flip(parts) | closure(inherited(stated[HAS_PART])),
        EATS: inherited(stated[EATS]),
        NEAR: stated[NEAR] | flip(stated[NEAR]),
        SEE_ALSO: stated[SEE_ALSO],
    }
    return {(head, relation, tail) for relation, own in pairs.items() for head, tail in own}


def naive_broken(triples):
    entailed = naive_entailed(triples) | {(entity, IS_A, entity) for entity in range(SIZE)}
    roles = itertools.product(range(SIZE), (IS_A, INSTANCE_OF))
    return {role for role in roles for pair in DISJOINT if all((*role, one) in entailed for one in pair)}


def naive_forbidden(triples):
    entailed, broken = naive_entailed(triples), naive_broken(triples)
    parts = closure({(h, t) if r == PART_OF else (t, h) for h, r, t in triples if r in (PART_OF, HAS_PART)})
    reflexive = {r for h, r, t in triples if h == t and r > INSTANCE_OF}

    def is_forbidden(h, r, t):
        if h == t and r not in reflexive:
            return True
        if r <= INSTANCE_OF:
            return (r != INSTANCE_OF and (t, r, h) in entailed) or naive_broken(triples | {(h, r, t)}) != broken
        is_acyclic = r in (PART_OF, HAS_PART) and all(one != other for one, other in parts)
        return is_acyclic and ((t, h) if r == PART_OF else (h, t)) in parts

    return {triple for triple in ALL_TRIPLES if triple not in entailed and is_forbidden(*triple)}


def marked(mask):
    return set(itertools.compress(ALL_TRIPLES, mask))


@pytest.mark.parametrize(("max_exits", "max_searches"), [(reach.MAX_EXITS, 0), (0, 0), (0, 10**6)])
def test_logic_agrees_with_a_naive_closure(max_exits, max_searches, monkeypatch):
    monkeypatch.setattr(reach, "MAX_EXITS", max_exits)
    monkeypatch.setattr(reach, "MAX_SEARCHES", max_searches)
    for seed in range(30):
        triples = random_triples(seed + max_exits)
        logic, entailed = make_logic([]).over(make_logic([*triples]).graph), naive_entailed(triples)
        assert marked(logic.entails(ALL_TRIPLES)) == entailed
        assert marked(logic.forbids(ALL_TRIPLES)) == naive_forbidden(triples)
        below = {(h, t) for h, r, t in entailed if r in (IS_A, INSTANCE_OF) and h != t}
        assert {*map(tuple, np.argwhere(logic.is_below(np.arange(SIZE)[:, None], np.arange(SIZE))))} == below
        assert {*logic.branch(1)} == {1} | {lower for lower, upper in below if upper == 1}
        assert {*logic.in_disjoint_classes()} == {entity for entity, _ in naive_broken(triples)}
        on_cycles = {(h, r, t) for h, r, t in triples if r <= HYPONYM and (t, r, h) in entailed}
        assert {*map(tuple, logic.on_cycles())} == on_cycles


def test_an_undeclared_relation_without_cycles_gets_none():
    chain = [(entity, SEE_ALSO, entity + 1) for entity in range(25)]
    closing = [(9, SEE_ALSO, 0)]
    assert make_logic(chain, 30).forbids(closing).all()
    assert not make_logic(chain[:10], 30).forbids(closing).any()
    assert not make_logic([*chain, (21, SEE_ALSO, 20)], 30).forbids(closing).any()


def test_a_relation_keeps_to_the_types_that_it_joins():
    meals = [(entity, EATS, 25 + entity % 2) for entity in range(24)]
    questions = [(24, EATS, 27), (24, EATS, 3), (27, EATS, 25), (24, EATS, 28), (29, EATS, 3), (1, NEAR, 27)]
    types = [0] * 25 + [1] * 3 + [-1]
    assert make_logic(meals, 30, types=types).forbids(questions).tolist() == [False, True, True, False, False, False]
    assert not make_logic(meals[:5], 30, types=types).forbids(questions).any()


def test_a_relation_is_known_as_lexical_or_negative_by_its_name():
    triples, question = [(1, IS_A, 0), (0, EATS, 5)], [(1, EATS, 5)]
    assert make_logic(triples).entails(question).all()
    for name in ("never eats", "_derivationally_related_form", "closeMatch", "antonym", "lacks_part"):
        assert not make_logic(triples, relation_names=[name] * len(RELATIONS)).entails(question).any()


@pytest.mark.parametrize("is_ring", [False, True])
def test_a_long_chain_needs_no_table_of_all_pairs(is_ring):
    size = 50_000
    entities = np.arange(size - (not is_ring))
    logic = make_logic(np.stack([entities, np.full_like(entities, IS_A), (entities + 1) % size], axis=1), size)
    lower, upper = np.random.default_rng(0).integers(size, size=(2, 100_000))
    assert (logic.is_below(lower, upper) == (lower != upper if is_ring else lower < upper)).all()


@pytest.mark.parametrize("seed", range(30))
def test_the_prover_gives_reasons_for_what_the_logic_says(seed):
    triples = random_triples(seed)
    logic = make_logic([*triples])
    prover, entailed, forbidden = Prover(logic), marked(logic.entails(ALL_TRIPLES)), marked(logic.forbids(ALL_TRIPLES))
    proofs = {triple: chain for triple in ALL_TRIPLES if (chain := prover.proof(triple))}
    assert proofs.keys() == entailed
    assert all(set(chain) <= triples and triple in naive_entailed(set(chain)) for triple, chain in proofs.items())
    assert {triple for triple in ALL_TRIPLES if triple not in entailed and prover.objection(triple)} == forbidden
    assert {entity for entity in range(SIZE) if any(prover.clashes(entity))} == {*logic.in_disjoint_classes()}


@pytest.mark.parametrize("seed", range(10))
def test_a_new_edge_replaces_what_then_follows(seed):
    triples = {(h, r, t) for h, r, t in random_triples(seed) if r in (IS_A, INSTANCE_OF, PART_OF, EATS) and h > t}
    prover = Prover(make_logic([*triples]))
    for new in [(h, r, t) for h, r, t in ALL_TRIPLES if r in (IS_A, INSTANCE_OF, PART_OF, EATS) and h > t][
        seed % 3 :: 3
    ]:
        if prover.is_open(new):
            kin = [old for old in triples if old[1] == new[1] or (new[1], old[1]) == (IS_A, INSTANCE_OF)]
            expected = {x for x in kin if x in naive_entailed(triples - {x} | {new}) - naive_entailed(triples - {x})}
            assert set(prover.made_redundant(new)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_consistent_subset_can_be_added_as_a_whole(seed):
    triples = {(h, r, t) for h, r, t in random_triples(seed) if h > t and r in (IS_A, PART_OF, EATS)}
    offers = [x for x in ALL_TRIPLES if x[1] not in (EATS, HAS_PART) or (x[0] > x[2]) == (x[1] == EATS)]
    offers = [offers[row] for row in np.random.default_rng(seed).permutation(len(offers))[:60]]
    chosen = {offers[row] for row in consistent_subset(make_logic([*triples]), offers)}
    assert len(chosen) > 10
    for triple in chosen:
        rest = make_logic([*(triples | chosen) - {triple}])
        assert not rest.entails([triple]).any()
        assert not rest.forbids([triple]).any()
