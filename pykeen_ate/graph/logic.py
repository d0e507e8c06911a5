"""What a graph entails and what it forbids, for many triples at once.

Only rules that are declared, or that a file's format implies, prove anything. A triple is *entailed* by:

- the class hierarchy: ``A is_a B`` and ``B is_a C`` give ``A is_a C``, and likewise for an instance of ``A``;
- inheritance: ``A is_a B``, ``B part_of C`` and ``C is_a D`` give ``A part_of C`` and ``B part_of D``;
- a transitive, inverse or symmetric relation, or an equivalence. Only stated edges are reversed.

In OBO and OWL, an edge between classes means that every ``A`` has some ``B``. So it is inherited, but never reversed:
every nucleus is part of a cell, but not every cell has a nucleus. A relation whose name denies, such as ``lacks_part``,
is inherited only if it is declared so.

Any other triple is *forbidden* if it would:

- close a cycle in the class hierarchy, or in an acyclic relation;
- put a further entity into two disjoint classes;
- link an entity to itself by an irreflexive relation, unless it is an ontology's class;
- give a relation a head or a tail that is disjoint with its domain or range, or has none of its declared types.
"""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pykeen_ate.arrays import distinct, first_of_groups, has_keys, join, look_up, pack
from pykeen_ate.graph.axioms import Axioms
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.disjointness import Disjointness
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.reach import Reach
from pykeen_ate.graph.schema import Schema

__all__ = ["Logic"]

#: Some searches need two nodes for each entity. The second has the entity's number plus this one.
_SECOND = 1 << 32


class Logic:
    """Reasons over a graph, using only what its :class:`Schema` declares. Nothing is computed until it is asked for.

    A triple is **entailed** if it is stated, or follows

    - along the class hierarchy, or from an individual to the classes above its own;
    - along a transitive relation;
    - by reversing a stated triple of an inverse or symmetric relation, unless it is about an ontology's classes;
    - by inheritance: if ``A part_of B``, then all below ``A`` are part of ``B`` and of all above ``B``;
    - by putting an entity in the place of an equivalent one.

    Any other triple is **forbidden** if it would

    - close a cycle in the class hierarchy, or in an acyclic relation;
    - put an entity into two disjoint classes;
    - link an entity to itself by an irreflexive relation;
    - give its relation a head or a tail of a class or type that the relation excludes.

    Patterns that nobody declared are left to :class:`~pykeen_ate.graph.regularities.Regularities`.

    :param types: shape ``(entities,)``; a number for each entity's set of types, or -1. Entities past its end have
        none.
    :param type_names: for each of those numbers, the case-folded types. Without them no type is excluded.
    :param relation_names: by position, if the ids are not words
    """

    def __init__(
        self,
        graph: Graph,
        schema: Schema,
        entity_ids: Mapping[str, int],
        relation_ids: Mapping[str, int],
        types: ArrayLike | None = None,
        *,
        type_names: Sequence[Collection[str]] = (),
        relation_names: Sequence[str] = (),
    ) -> None:
        self.axioms = Axioms.from_schema(schema, entity_ids, relation_ids, relation_names)
        #: The directed relations that lead from a class or an individual to a broader class.
        self.upward = np.array(sorted(self.axioms.broader | self.axioms.instance_of), dtype=np.int64)
        self.types = np.asarray([] if types is None else types, dtype=np.int64)
        self._excluded_types = {
            relation: _excluded_types(allowed, type_names) for relation, allowed in self.axioms.anchor_types.items()
        }
        self._index = _Index(graph, self.axioms)

    @property
    def graph(self) -> Graph:
        """The stated triples."""
        return self._index.graph

    def over(self, graph: Graph) -> Self:
        """Apply the same declarations to another graph, which may have further entities."""
        if graph is self.graph:
            return self
        other = copy.copy(self)
        other._index = _Index(graph, self.axioms)
        return other

    def is_hierarchical(self, relations: np.ndarray) -> np.ndarray:
        """Mark the undirected relations that are, in one direction, among :attr:`upward`."""
        return np.isin(relations, Directed.relation(self.upward))

    def upward_edges(self, triples: np.ndarray) -> np.ndarray:
        """Read ``(n, 3)`` triples as edges: those of the hierarchy from their lower end, the others from their head."""
        edges = Directed.edges(triples)
        return np.where(np.isin(Directed.opposite(edges[:, 1:2]), self.upward), Directed.reverse(edges), edges)

    def is_below(self, lower: ArrayLike, upper: ArrayLike) -> np.ndarray:
        """Say for broadcastable entities whether one is a strict subclass or an instance of the other."""
        lower, upper = np.broadcast_arrays(self._index.nodes(lower), self._index.nodes(upper))
        found = self._index.hierarchy.leads(lower.ravel(), upper.ravel())
        if self.axioms.instance_of:
            found |= self._index.hierarchy.leads(_second(lower.ravel()), upper.ravel())
        return found.reshape(lower.shape) & (lower != upper)

    def branch(self, entity: int) -> np.ndarray:
        """List an entity, its equivalents, and all below it."""
        return self._index.entities(self._index.hierarchy.before(self._index.nodes([entity])))

    def entails(self, triples: ArrayLike) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that are stated or follow."""
        triples = np.asarray(triples, dtype=np.int64).reshape(-1, 3)
        found = self.graph.has_triples(triples)
        for relation, rows in _by_relation(triples, ~found):
            found[rows] = self._index.rules(relation).entails(triples[rows, 0], triples[rows, 2])
        return found

    def forbids(self, triples: ArrayLike) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that cannot be added. An entailed triple is never among them."""
        triples = np.asarray(triples, dtype=np.int64).reshape(-1, 3)
        found = self.has_excluded_ends(triples)
        for relation, rows in _by_relation(triples, ~found):
            rules, heads, tails = self._index.rules(relation), triples[rows, 0], triples[rows, 2]
            found[rows] = rules.closes_cycle(heads, tails) | rules.breaks_disjointness(heads, tails)
        found[found] = ~self.entails(triples[found])
        return found

    def has_excluded_ends(self, triples: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that break their relation's domain, range, types or irreflexivity."""
        found = np.logical_or(*self.has_excluded_type(triples).T)
        if not (self.axioms.irreflexive or self.axioms.anchor_classes):
            return found
        for relation, rows in _by_relation(triples, ~found):
            found[rows] = self._index.rules(relation).excludes(triples[rows, 0], triples[rows, 2])
        return found

    def has_excluded_type(self, triples: np.ndarray) -> np.ndarray:
        """Mark the heads and tails of ``(n, 3)`` triples whose types the relation excludes, shape ``(n, 2)``."""
        found = np.zeros((len(triples), 2), dtype=bool)
        for directed, excluded in self._excluded_types.items():
            side = int(Directed.is_backward(directed))
            entities = triples[:, ::2][:, side]
            rows = np.flatnonzero((triples[:, 1] == Directed.relation(directed)) & (entities < len(self.types)))
            found[rows, side] = np.isin(self.types[entities[rows]], excluded)
        return found

    def on_cycles(self) -> np.ndarray:
        """List the stated triples that lie on a cycle where there should be none, shape ``(n, 3)``."""
        triples = self.graph.triples
        found = np.zeros(len(triples), dtype=bool)
        for relation, rows in _by_relation(triples, ~found):
            found[rows] = self._index.rules(relation).closes_cycle(triples[rows, 0], triples[rows, 2])
        return triples[found]

    def in_disjoint_classes(self) -> np.ndarray:
        """List the entities that lie in two disjoint classes."""
        return self._index.entities(self._index.disjointness.broken)


class _Index:
    """The indexes of one graph. They are over *nodes*: equivalent entities share one, which is one of their numbers."""

    def __init__(self, graph: Graph, axioms: Axioms) -> None:
        self.graph, self.axioms = graph, axioms
        self._rules: dict[int, _Rules] = {}

    def rules(self, relation: int) -> "_Rules":
        """Give the rules of an undirected relation."""
        if relation not in self._rules:
            self._rules[relation] = self._make_rules(relation)
        return self._rules[relation]

    def _make_rules(self, relation: int) -> "_Rules":
        directions = {Directed.forward(relation), Directed.backward(relation)}
        if directions & self.axioms.broader:
            return _SubclassRules(relation, self)
        if directions & self.axioms.instance_of:
            return _InstanceRules(relation, self)
        return (_EquivalenceRules if relation in self.axioms.equivalent else _RelationRules)(relation, self)

    @cached_property
    def _sorted_relations(self) -> np.ndarray:
        return self.graph.triples[self.graph.by_relation, 1]

    def pairs(self, relations: Collection[int]) -> np.ndarray:
        """Give the stated heads and tails of some undirected relations, shape ``(n, 2)``."""
        if not relations:
            return np.empty((0, 2), dtype=np.int64)
        found = join(np.array([*relations]), self._sorted_relations)[1]
        return self.graph.triples[self.graph.by_relation[found], ::2]

    @cached_property
    def _equivalents(self) -> tuple[np.ndarray, np.ndarray]:
        """The entities that have an equivalent, sorted, and the node of each."""
        pairs = self.pairs(self.axioms.equivalent)
        links = Reach(*np.concatenate([pairs, pairs[:, ::-1]]).T)
        if not len(pairs):
            return links.nodes, links.nodes
        firsts = np.unique(links.components, return_index=True)[1]
        return links.nodes, links.nodes[firsts[links.components]]

    def nodes(self, entities: ArrayLike) -> np.ndarray:
        """Give each entity's node."""
        entities = np.asarray(entities, dtype=np.int64)
        shared = look_up(entities, *self._equivalents, default=-1)
        return np.where(shared < 0, entities, shared)

    def entities(self, nodes: np.ndarray) -> np.ndarray:
        """List the entities that some nodes or second nodes stand for."""
        members, their_nodes = self._equivalents
        return np.union1d(nodes % _SECOND, members[np.isin(their_nodes, nodes % _SECOND)])

    def are_equivalent(self, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Mark the ``(n,)`` pairs of entities that a path of equivalences links."""
        return (self.nodes(ones) == self.nodes(others)) & has_keys(self._equivalents[0], ones)

    @cached_property
    def _individuals(self) -> np.ndarray:
        return np.array(sorted(self.axioms.individuals), dtype=np.int64)

    def is_individual(self, entities: np.ndarray) -> np.ndarray:
        """Mark the entities that are declared to be no classes."""
        return has_keys(self._individuals, entities)

    def _edges(self, directed: Collection[int]) -> np.ndarray:
        """Give the stated anchors and answers of some directed relations, shape ``(2, n)``."""
        forward = [Directed.relation(one) for one in directed if not Directed.is_backward(one)]
        backward = [Directed.relation(one) for one in directed if Directed.is_backward(one)]
        return np.concatenate([self.pairs(forward), self.pairs(backward)[:, ::-1]]).T

    @cached_property
    def hierarchy(self) -> Reach:
        """Leads upward. An individual is a second node, so that the class of a class is not that of its members."""
        subclasses = self._edges(self.axioms.broader)
        lower, upper = self.nodes(subclasses[:, ~self.are_equivalent(*subclasses)])
        members, classes = self.nodes(self._edges(self.axioms.instance_of))
        return Reach(np.concatenate([lower, _second(members)]), np.concatenate([upper, classes]))

    @cached_property
    def disjointness(self) -> Disjointness:
        """Knows which nodes of :attr:`hierarchy` cannot share a member."""
        return Disjointness(self.hierarchy, self.nodes(self.axioms.disjoint))


class _Rules:
    """What holds for one relation. Each method takes heads and tails of shape ``(n,)``, and gives a mask."""

    def __init__(self, relation: int, index: _Index) -> None:
        self.relation, self.index, self.axioms = relation, index, index.axioms

    def entails(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Mark the pairs that follow, given that they are not stated."""
        raise NotImplementedError

    def closes_cycle(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Mark the pairs that make a cycle where there should be none."""
        return np.zeros(len(heads), dtype=bool)

    def breaks_disjointness(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Mark the new pairs that would put a further entity into two disjoint classes."""
        return np.zeros(len(heads), dtype=bool)

    def excludes(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Mark the pairs that break the relation's irreflexivity, domain or range."""
        found = np.zeros(len(heads), dtype=bool)
        if self.relation in self.axioms.irreflexive:
            found = (self.index.nodes(heads) == self.index.nodes(tails)) & ~self._is_class(heads)
        for anchors, directed in ((heads, Directed.forward(self.relation)), (tails, Directed.backward(self.relation))):
            for required in self.index.nodes(self.axioms.anchor_classes.get(directed, ())):
                nodes = self.index.nodes(anchors)
                nodes = np.where(self._is_class(anchors), nodes, _second(nodes))
                found |= self.index.disjointness.separates(nodes, np.full_like(nodes, required))
        return found

    def _is_class(self, entities: np.ndarray) -> np.ndarray:
        """Mark the entities that stand for their members in this relation's edges."""
        return ~self.index.is_individual(entities) & (self.relation in self.axioms.existential)


class _HierarchyRules(_Rules):
    def _ends(self, heads: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and the upper nodes."""
        heads, tails = self.index.nodes(heads), self.index.nodes(tails)
        points_down = Directed.backward(self.relation) in self.axioms.broader | self.axioms.instance_of
        return (tails, heads) if points_down else (heads, tails)

    def entails(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        return self.index.hierarchy.leads(*self._ends(heads, tails))

    def breaks_disjointness(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        return self.index.disjointness.breaks(*self._ends(heads, tails))


class _SubclassRules(_HierarchyRules):
    def entails(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        are_same_class = self.index.are_equivalent(heads, tails) & ~self.index.is_individual(heads)
        return are_same_class | super().entails(heads, tails)

    def closes_cycle(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        lower, upper = self._ends(heads, tails)
        leads_back = (lower == upper) | self.index.hierarchy.leads(upper, lower)
        return leads_back & ~self.index.are_equivalent(heads, tails)


class _InstanceRules(_HierarchyRules):
    def _ends(self, heads: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = super()._ends(heads, tails)
        return _second(lower), upper


class _EquivalenceRules(_Rules):
    """Two equivalent classes are subclasses of each other, so what forbids either of those edges forbids this one."""

    def entails(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        return self.index.are_equivalent(heads, tails)

    def closes_cycle(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        ones, others, leads = self.index.nodes(heads), self.index.nodes(tails), self.index.hierarchy.leads
        return (ones != others) & (leads(ones, others) | leads(others, ones))

    def breaks_disjointness(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        ones, others, breaks = self.index.nodes(heads), self.index.nodes(tails), self.index.disjointness.breaks
        return breaks(ones, others) | breaks(others, ones)


class _RelationRules(_Rules):
    @cached_property
    def _pairs(self) -> np.ndarray:
        """The nodes of the stated triples, and of those of the inverses that may be reversed, shape ``(2, n)``."""
        opposite = self.index.pairs(self.axioms.inverses.get(self.relation, ()))
        opposite = opposite[~self._is_class(opposite).any(axis=1)]
        return self.index.nodes(np.concatenate([self.index.pairs([self.relation]), opposite[:, ::-1]]).T)

    @cached_property
    def _keys(self) -> np.ndarray:
        return distinct(pack(*self._pairs))

    @cached_property
    def _paths(self) -> Reach:
        return Reach(*self._pairs)

    @cached_property
    def _inheritance(self) -> Reach:
        """Leads up the hierarchy, along the relation into a second copy of the hierarchy, and up that."""
        hierarchy, (heads, tails) = self.index.hierarchy, self._pairs
        lower, upper = hierarchy.sources, hierarchy.targets
        below = np.isin(upper, hierarchy.before(heads)) & (lower < _SECOND)
        above = np.isin(lower, hierarchy.after(tails))
        steps = [(lower[below], upper[below]), (heads, _second(tails)), (_second(lower[above]), _second(upper[above]))]
        if self.relation in self.axioms.transitive:
            steps.append((_second(heads), _second(tails)))
        return Reach(*map(np.concatenate, zip(*steps, strict=True)))

    def entails(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        heads, tails = self.index.nodes(heads), self.index.nodes(tails)
        if self.relation in self.axioms.inherited:
            return self._inheritance.leads(heads, _second(tails))
        if self.relation in self.axioms.transitive:
            return self._paths.leads(heads, tails)
        if self.relation in self.axioms.inverses or self.axioms.equivalent:
            return has_keys(self._keys, pack(heads, tails))
        return np.zeros(len(heads), dtype=bool)

    def closes_cycle(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        if self.relation not in self.axioms.acyclic:
            return super().closes_cycle(heads, tails)
        heads, tails = self.index.nodes(heads), self.index.nodes(tails)
        return (heads == tails) | self._paths.leads(tails, heads)


def _excluded_types(allowed: Sequence[frozenset[str]], type_names: Sequence[Collection[str]]) -> list[int]:
    """List the numbers of the types that miss one of the allowed sets. A set that no type is in is left aside."""
    misses = ([types.isdisjoint(own) for own in type_names] for types in allowed)
    return [number for missed in misses if not all(missed) for number in np.flatnonzero(missed).tolist()]


def _second(nodes: np.ndarray) -> np.ndarray:
    return nodes + _SECOND


def _by_relation(triples: np.ndarray, is_wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each relation of the wanted triples, with their positions."""
    rows = np.flatnonzero(is_wanted)
    rows = rows[triples[rows, 1].argsort(kind="stable")]
    for own in np.split(rows, np.flatnonzero(first_of_groups(triples[rows, 1])))[1:]:
        yield int(triples[own[0], 1]), own
