"""The logic is held to a naive reasoner, which knows only the declared rules, on random graphs."""

import itertools

import numpy as np
import pytest

from pykeen_ate.graph import reach
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.proofs import Prover, consistent_subset
from pykeen_ate.graph.schema import Schema

RELATIONS = "is_a hyponym instance_of same part_of has_part eats near see_also follows precedes".split()  # noqa: SIM905
IS_A, HYPONYM, INSTANCE_OF, SAME, PART_OF, HAS_PART, EATS, NEAR, SEE_ALSO, FOLLOWS, PRECEDES = range(len(RELATIONS))
SIZE = 9
ENTITIES = range(SIZE)
DISJOINT = [(1, 2), (3, 4)]
TYPES, TYPE_NAMES = [0, 0, 1, 2, -1, 1], [{"cat"}, {"fish"}, {"cat", "pet"}]
COMMON = Schema(
    broader=("is_a", "unused"),
    narrower=("hyponym",),
    instance_of=("instance_of",),
    equivalent=("same",),
    transitive=("part_of",),
    inverses=(("part_of", "has_part"), ("near", "near"), ("follows", "precedes")),
    disjoint=(*((str(one), str(other)) for one, other in DISJOINT), ("1", "unused")),
    irreflexive=("near",),
    acyclic=("follows",),
)
TABLE = COMMON | Schema(inherited=("eats",), head_types=(("eats", "Cat"), ("eats", "dog"), ("follows", "fish")))
ONTOLOGY = COMMON | Schema(
    existential=("part_of", "eats", "near"),
    individuals=("7", "8"),
    domains=(("eats", "1"), ("see_also", "1")),
    ranges=(("part_of", "3"),),
)
ALL_TRIPLES = [*itertools.product(ENTITIES, range(len(RELATIONS)), ENTITIES)]
both_schemas = pytest.mark.parametrize("schema", [TABLE, ONTOLOGY], ids=["table", "ontology"])


def make_logic(triples, size=SIZE, schema=TABLE, **options):
    ids = {str(entity): entity for entity in range(size)}, {name: n for n, name in enumerate(RELATIONS)}
    return Logic(Graph(triples, size, len(RELATIONS)), schema, *ids, TYPES, type_names=TYPE_NAMES, **options)


def random_triples(seed):
    """Most edges lead to a lower number, so that some graphs have cycles and some have none."""
    rng = np.random.default_rng(seed)
    triples = {(8, int(rng.choice([SAME, PART_OF, HAS_PART, NEAR])), 7)}
    for relation in rng.choice([IS_A] * 6 + [INSTANCE_OF, PART_OF, *range(len(RELATIONS))], rng.integers(30)).tolist():
        # The last two entities are individuals, which have no subclasses.
        ends = sorted(rng.choice(7 if relation in (IS_A, HYPONYM, SAME) else SIZE, 2, rng.random() < 0.1).tolist())
        tail, head = ends[:: 1 if (rng.random() < 0.95) != (relation in (HYPONYM, HAS_PART)) else -1]
        if relation != INSTANCE_OF or tail < 7:
            triples.add((head, relation, tail))
    return triples


def compose(first, *others):
    for second in others:
        first = {(a, d) for a, b in first for c, d in second if b == c}
    return first


def closure(pairs):
    while not (longer := compose(pairs, pairs)) <= pairs:
        pairs = pairs | longer
    return pairs


def flip(pairs):
    return {(tail, head) for head, tail in pairs}


class NaiveReasoner:
    """Applies each declared rule to sets of pairs. It neither counts nor reads a name."""

    def __init__(self, triples, schema):
        self.triples, self.schema = triples, schema
        self.is_ontology = schema is ONTOLOGY
        self.individuals = {7, 8} if self.is_ontology else set()
        self.existential = {PART_OF, HAS_PART, EATS, NEAR} if self.is_ontology else set()
        self.stated = [{(h, t) for h, r, t in triples if r == relation} for relation in range(len(RELATIONS))]
        self.equal = closure(self.stated[SAME] | flip(self.stated[SAME]))
        self.same = self.equal | {(entity, entity) for entity in ENTITIES}
        steps = (self.stated[IS_A] | flip(self.stated[HYPONYM])) - self.equal
        self.below = closure(compose(self.same, steps, self.same))
        self.within = self.below | self.same
        self.members = compose(self.same, self.stated[INSTANCE_OF], self.within)
        roles = {(x, kind): self.classes(x, kind) for x in ENTITIES for kind in ("class", "individual")}
        self.broken = {role for role, own in roles.items() if self.are_disjoint(own, own)}

    def classes(self, entity, kind):
        return {upper for lower, upper in (self.within if kind == "class" else self.members) if lower == entity}

    def are_disjoint(self, these, those):
        return any(one in these and other in those for one, other in {*DISJOINT} | flip(DISJOINT))

    def kind(self, entity, relation):
        return "class" if relation in self.existential and entity not in self.individuals else "individual"

    def entailed(self):
        subclasses = self.below | {pair for pair in self.equal if pair[0] not in self.individuals}
        pairs = [subclasses, flip(subclasses), self.members, self.equal, *map(set, self.stated[PART_OF:])]
        inverses = {PART_OF: HAS_PART, HAS_PART: PART_OF, NEAR: NEAR, FOLLOWS: PRECEDES, PRECEDES: FOLLOWS}
        for relation in range(PART_OF, len(RELATIONS)):
            opposite = self.stated[inverses[relation]] if relation in inverses else set()
            pairs[relation] |= flip({x for x in opposite if all(self.kind(end, relation) != "class" for end in x)})
            widening = self.within if relation in self.existential | {EATS} else self.same
            pairs[relation] = compose(widening, pairs[relation], widening)
            if relation in (PART_OF, HAS_PART):
                pairs[relation] = closure(pairs[relation])
        return {(head, relation, tail) for relation, own in enumerate(pairs) for head, tail in own}

    def on_cycle(self, head, relation, tail):
        if relation in (HYPONYM, PRECEDES):
            return self.on_cycle(tail, relation - 1, head)
        if relation == FOLLOWS:
            steps = compose(self.same, self.stated[FOLLOWS] | flip(self.stated[PRECEDES]), self.same)
            return (tail, head) in closure(steps) | self.same
        if relation == SAME:
            return (head, tail) not in self.same and (head, tail) in self.below | flip(self.below)
        return relation == IS_A and (tail, head) in self.within - self.equal

    def has_excluded_end(self, head, relation, tail):
        if relation == NEAR:
            return (head, tail) in self.same and self.kind(head, relation) == "individual"
        end = tail if relation in (PART_OF, PRECEDES) else head
        if self.is_ontology:
            required = self.classes({EATS: 1, SEE_ALSO: 1, PART_OF: 3, HAS_PART: 3}.get(relation), "class")
            return self.are_disjoint(self.classes(end, self.kind(end, relation)), required)
        return end in {EATS: (2, 5), FOLLOWS: (0, 1, 3), PRECEDES: (0, 1, 3)}.get(relation, ())

    def breaks_disjointness(self, head, relation, tail):
        """Say whether the new edge, or one of the two that an equivalence stands for, puts more into both of a pair."""
        if relation == SAME:
            return self.breaks_disjointness(head, IS_A, tail) or self.breaks_disjointness(tail, IS_A, head)
        if relation == HYPONYM:
            return self.breaks_disjointness(tail, IS_A, head)
        if relation == IS_A:
            roles = [(x, kind) for x in ENTITIES for kind in ("class", "individual") if head in self.classes(x, kind)]
        else:
            roles = [(head, "individual")] * (relation == INSTANCE_OF)
        gained = [self.classes(*role) | self.classes(tail, "class") for role in set(roles) - self.broken]
        return any(self.are_disjoint(own, own) for own in gained)

    def forbidden(self):
        rules = self.on_cycle, self.has_excluded_end, self.breaks_disjointness
        return {triple for triple in set(ALL_TRIPLES) - self.entailed() if any(rule(*triple) for rule in rules)}


def naive_entailed(triples, schema=TABLE):
    return NaiveReasoner(triples, schema).entailed()


def marked(mask):
    return set(itertools.compress(ALL_TRIPLES, mask))


@both_schemas
@pytest.mark.parametrize(("max_exits", "max_searches"), [(reach.MAX_EXITS, 0), (0, 0), (0, 10**6)])
def test_logic_agrees_with_a_naive_reasoner(schema, max_exits, max_searches, monkeypatch):
    monkeypatch.setattr(reach, "MAX_EXITS", max_exits)
    monkeypatch.setattr(reach, "MAX_SEARCHES", max_searches)
    for seed in range(15):
        triples = random_triples(seed + max_exits + max_searches)
        logic, naive = make_logic([], schema=schema).over(make_logic([*triples]).graph), NaiveReasoner(triples, schema)
        assert marked(logic.entails(ALL_TRIPLES)) == naive.entailed()
        assert marked(logic.forbids(ALL_TRIPLES)) == naive.forbidden()
        below = (naive.below | naive.members) - naive.same
        assert {*map(tuple, np.argwhere(logic.is_below(np.arange(SIZE)[:, None], np.arange(SIZE))))} == below
        assert {*logic.branch(1)} == {lower for lower, upper in below | naive.same if upper == 1}
        assert {*logic.in_disjoint_classes()} == {entity for entity, _ in naive.broken}
        assert {*map(tuple, logic.on_cycles())} == {triple for triple in triples if naive.on_cycle(*triple)}


def test_no_count_makes_a_triple_certain():
    chain = [(entity, SEE_ALSO, entity + 1) for entity in range(6, 40)]
    logic = make_logic([*chain, (0, SEE_ALSO, 2), (1, IS_A, 0)], 41)
    questions = [(9, SEE_ALSO, 8), (30, SEE_ALSO, 6), (9, SEE_ALSO, 9), (2, SEE_ALSO, 0), (1, SEE_ALSO, 2)]
    assert not (logic.entails(questions) | logic.forbids(questions)).any()


def test_a_type_that_no_entity_has_excludes_nothing():
    assert not make_logic([], schema=Schema(head_types=(("eats", "kat"),))).forbids([(2, EATS, 0)]).any()


def test_a_denial_is_inherited_only_if_that_is_declared():
    triples, question = [(1, IS_A, 0), (0, EATS, 5)], [(1, EATS, 5)]
    for name in ("never eats", "lacksPart"):
        names = [name] * len(RELATIONS)
        assert not make_logic(triples, schema=ONTOLOGY, relation_names=names).entails(question).any()
        assert make_logic(triples, schema=TABLE, relation_names=names).entails(question).all()
    assert not make_logic(triples, schema=ONTOLOGY | Schema(not_inherited=("eats",))).entails(question).any()


@pytest.mark.parametrize("is_ring", [False, True])
def test_a_long_chain_needs_no_table_of_all_pairs(is_ring):
    size = 50_000
    entities = np.arange(size - (not is_ring))
    logic = make_logic(np.stack([entities, np.full_like(entities, IS_A), (entities + 1) % size], axis=1), size)
    lower, upper = np.random.default_rng(0).integers(size, size=(2, 100_000))
    assert (logic.is_below(lower, upper) == (lower != upper if is_ring else lower < upper)).all()


@both_schemas
@pytest.mark.parametrize("seed", range(20))
def test_the_prover_gives_reasons_for_what_the_logic_says(schema, seed):
    triples = random_triples(seed)
    logic = make_logic([*triples], schema=schema)
    prover, entailed, forbidden = Prover(logic), marked(logic.entails(ALL_TRIPLES)), marked(logic.forbids(ALL_TRIPLES))
    proofs = {triple: chain for triple in ALL_TRIPLES if (chain := prover.proof(triple))}
    assert proofs.keys() == entailed
    for triple, chain in [*proofs.items()][::5]:
        assert set(chain) <= triples
        assert triple in naive_entailed(set(chain), schema)
    assert {triple for triple in triples if prover.way_back(triple)} == {*map(tuple, logic.on_cycles())}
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
