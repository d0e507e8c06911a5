"""What a graph entails and what it forbids, for many triples at once."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from pykeen_ate.arrays import first_of_groups, join, look_up, pack
from pykeen_ate.graph.axioms import Axioms
from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.reach import Reach
from pykeen_ate.graph.schema import Schema

__all__ = ["Logic", "RelationLogic"]

#: Fewer triples may have no cycle, or join few types, by chance.
MIN_TRIPLES = 20
#: Real hierarchies have a few mistakes.
MAX_SHARE_ON_CYCLES = 0.01
#: A relation joins fixed types if at most this share of its triples are the only ones between their two types.
MAX_SHARE_OF_ODD_TYPES = 0.02
#: A relation is taken as symmetric if more of its triples than this are also stated in reverse.
MAX_SHARE_REVERSED = 0.5
NO_TYPE = -1
#: What an entity's second node adds to its number.
_SECOND = 1 << 32


class Logic:
    """Reasons over a graph and its schema. Nothing is computed before it is asked for.

    A triple is **entailed** if it is stated, or follows

    - along the class hierarchy, or from an individual to the classes above its own;
    - from a stated triple of an inverse relation, or along a transitive relation;
    - by inheritance: if ``A part_of B``, then all below ``A`` are part of ``B`` and of all above ``B``. Symmetric,
      lexical and negative relations are not inherited, and neither is what only follows from an inverse.

    Any other triple is **forbidden** if it would

    - close a cycle in the class hierarchy, or in a relation that has next to none;
    - put an entity into two disjoint classes;
    - link an entity to itself, by a relation that links no entity to itself;
    - join two types that its relation never joins.

    :param types: shape ``(entities,)``; each entity's type as a number, or -1. Entities past its end have none.
    :param relation_names: by position; they tell lexical relations from others if the ids are not words
    """

    def __init__(
        self,
        graph: Graph,
        schema: Schema,
        entity_ids: Mapping[str, int],
        relation_ids: Mapping[str, int],
        types: ArrayLike | None = None,
        *,
        relation_names: Sequence[str] = (),
    ) -> None:
        self.axioms = Axioms.from_schema(schema, entity_ids, relation_ids, relation_names)
        #: The directed relations that lead from a class or an individual to a broader class.
        self.upward = np.array(sorted(self.axioms.broader | self.axioms.instance_of), dtype=np.int64)
        self.types = np.asarray([] if types is None else types, dtype=np.int64)
        self._facts = _Facts(graph, self.axioms)

    @property
    def graph(self) -> Graph:
        """The stated triples."""
        return self._facts.graph

    def over(self, graph: Graph) -> Self:
        """Apply the same declarations to another graph, which may have further entities."""
        if graph is self.graph:
            return self
        other = copy.copy(self)
        other._facts = _Facts(graph, self.axioms)
        return other

    def relation(self, relation: int) -> "RelationLogic":
        """Give what holds for one relation outside the class hierarchy."""
        return self._facts.relation(relation)

    def is_hierarchical(self, relations: np.ndarray) -> np.ndarray:
        """Mark the undirected relations that are, in one direction, among :attr:`upward`."""
        return np.isin(relations, Directed.relation(self.upward))

    def upward_edges(self, triples: np.ndarray) -> np.ndarray:
        """Read ``(n, 3)`` triples as edges: those of the hierarchy from their lower end, the others from their head."""
        edges = Directed.edges(triples)
        return np.where(np.isin(Directed.opposite(edges[:, 1:2]), self.upward), Directed.reverse(edges), edges)

    def is_below(self, lower: ArrayLike, upper: ArrayLike) -> np.ndarray:
        """Say for broadcastable entities whether one is a strict subclass or an instance of the other."""
        lower, upper = np.broadcast_arrays(np.asarray(lower, dtype=np.int64), np.asarray(upper, dtype=np.int64))
        found = self._facts.hierarchy.leads(lower.ravel(), upper.ravel())
        if self.axioms.instance_of:
            found |= self._facts.hierarchy.leads(_second(lower.ravel()), upper.ravel())
        return found.reshape(lower.shape) & (lower != upper)

    def branch(self, entity: int) -> np.ndarray:
        """List an entity and all below it."""
        return np.unique(_entity(self._facts.hierarchy.before(np.array([entity]))))

    def entails(self, triples: ArrayLike) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that are stated or follow."""
        triples = np.asarray(triples, dtype=np.int64).reshape(-1, 3)
        found = self.graph.has_triples(triples)
        for relation, rows in _by_relation(triples, ~found):
            if self.is_hierarchical(relation):
                found[rows] = self._facts.hierarchy.leads(*self._nodes(triples[rows]))
            else:
                found[rows] = self.relation(int(relation)).entails(triples[rows, 0], triples[rows, 2])
        return found

    def forbids(self, triples: ArrayLike) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that cannot be added. An entailed triple is never among them."""
        triples = np.asarray(triples, dtype=np.int64).reshape(-1, 3)
        found = self.is_odd_self_link(triples) | self.joins_odd_types(triples)
        for relation, rows in _by_relation(triples, ~found):
            if self.is_hierarchical(relation):
                lower, upper = self._nodes(triples[rows])
                found[rows] = self._facts.hierarchy.leads(upper, lower) | self._facts.disjointness.breaks(lower, upper)
            elif (own := self.relation(int(relation))).is_acyclic:
                found[rows] = own.paths.leads(triples[rows, 2], triples[rows, 0])
        found[found] = ~self.entails(triples[found])
        return found

    def is_odd_self_link(self, triples: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that link an entity to itself, which their relation never does."""
        return (triples[:, 0] == triples[:, 2]) & (
            ~np.isin(triples[:, 1], self._facts.reflexive) | self.is_hierarchical(triples[:, 1])
        )

    def joins_odd_types(self, triples: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples whose relation joins fixed types, and never these two."""
        found = np.zeros(len(triples), dtype=bool)
        if not len(self.types):
            return found
        heads, tails = _types_of(self.types, triples[:, ::2]).T
        may_be_odd = (heads != NO_TYPE) & (tails != NO_TYPE) & ~((heads == tails) & self.is_hierarchical(triples[:, 1]))
        for relation, rows in _by_relation(triples, may_be_odd):
            if (joined := self.relation(int(relation)).joined_types(self.types)) is not None:
                found[rows] = ~np.isin(pack(heads[rows], tails[rows]), joined)
        return found

    def on_cycles(self) -> np.ndarray:
        """List the stated triples that lie on a cycle where there should be none, shape ``(n, 3)``."""
        triples = self.graph.triples
        found = np.zeros(len(triples), dtype=bool)
        for relation, rows in _by_relation(triples, ~found):
            if self.is_hierarchical(relation):
                found[rows] = self._facts.hierarchy.leads(*self._nodes(triples[rows])[::-1])
            elif (own := self.relation(int(relation))).is_acyclic and own.paths.on_cycle.any():
                found[rows] = own.paths.leads(triples[rows, 2], triples[rows, 0])
        return triples[found]

    def in_disjoint_classes(self) -> np.ndarray:
        """List the entities that lie in two disjoint classes."""
        return np.unique(_entity(self._facts.disjointness.broken))

    def _nodes(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and the upper node of ``(n, 3)`` triples of the hierarchy."""
        lower, relations, upper = self.upward_edges(triples).T
        return np.where(np.isin(relations, [*self.axioms.instance_of]), _second(lower), lower), upper


class _Facts:
    """A graph, and what has been worked out about it so far."""

    def __init__(self, graph: Graph, axioms: Axioms) -> None:
        self.graph, self.axioms = graph, axioms
        self._relations: dict[int, RelationLogic] = {}

    def relation(self, relation: int) -> "RelationLogic":
        if relation not in self._relations:
            self._relations[relation] = RelationLogic(relation, self)
        return self._relations[relation]

    @cached_property
    def _sorted_by_relation(self) -> tuple[np.ndarray, np.ndarray]:
        order = self.graph.by_relation
        return order, self.graph.triples[order, 1]

    def pairs(self, relation: int) -> np.ndarray:
        """Give a relation's stated heads and tails, shape ``(n, 2)``."""
        order, relations = self._sorted_by_relation
        return self.graph.triples[order[join(np.array([relation]), relations)[1]], ::2]

    @cached_property
    def reflexive(self) -> np.ndarray:
        """The relations that link some entity to itself."""
        heads, relations, tails = self.graph.triples.T
        return np.unique(relations[heads == tails])

    @cached_property
    def hierarchy(self) -> Reach:
        """Leads upward. An individual is a second node, so that a class's own class is not its members'."""
        graph = self.graph
        is_class, is_instance = (np.isin(graph.relations, [*x]) for x in (self.axioms.broader, self.axioms.instance_of))
        lower = np.concatenate([graph.anchors[is_class], _second(graph.anchors[is_instance])])
        return Reach(lower, np.concatenate([graph.targets[is_class], graph.targets[is_instance]]))

    @cached_property
    def disjointness(self) -> "_Disjointness":
        return _Disjointness(self.hierarchy, self.axioms.disjoint)


class RelationLogic:
    """What holds for one relation."""

    def __init__(self, relation: int, facts: _Facts) -> None:
        self._facts, self._stated = facts, facts.pairs(relation)
        self._inverses = facts.axioms.inverses.get(relation, frozenset())
        self._is_heritable = relation in facts.axioms.heritable and bool(facts.axioms.broader)
        self._is_symmetric = relation in self._inverses
        self._joined_types: list[np.ndarray | None] = []
        self.is_transitive = relation in facts.axioms.transitive

    @cached_property
    def _pairs(self) -> np.ndarray:
        """The stated heads and tails, with those of the inverses."""
        return np.concatenate([self._stated, *(self._facts.pairs(inverse)[:, ::-1] for inverse in self._inverses)])

    @cached_property
    def paths(self) -> Reach:
        """Leads along the relation, and against its inverses."""
        return Reach(*self._pairs.T)

    @cached_property
    def is_acyclic(self) -> bool:
        """Whether it is meant to have no cycles, as "part of" and "develops from" are."""
        if self._is_symmetric or (len(self._stated) < MIN_TRIPLES and not self.is_transitive):
            return False
        return bool(self.paths.on_cycle.sum() <= MAX_SHARE_ON_CYCLES * len(self._pairs))

    @cached_property
    def is_inherited(self) -> bool:
        """Whether a class passes it on to its subclasses."""
        if not self._is_heritable:
            return False
        heads, tails = self._stated.T
        is_reversed = np.isin(pack(tails, heads), pack(heads, tails)) & (heads != tails)
        return bool(is_reversed.sum() <= MAX_SHARE_REVERSED * len(heads))

    @cached_property
    def _inheritance(self) -> Reach:
        """Leads up the hierarchy, along the relation into a second copy of the hierarchy, and up that."""
        hierarchy, (heads, tails) = self._facts.hierarchy, self._stated.T
        lower, upper = hierarchy.sources, hierarchy.targets
        below = np.isin(upper, hierarchy.before(heads)) & (lower == _entity(lower))
        above = np.isin(lower, hierarchy.after(tails))
        steps = [(lower[below], upper[below]), (heads, _second(tails)), (_second(lower[above]), _second(upper[above]))]
        if self.is_transitive:
            steps.append((_second(heads), _second(tails)))
        return Reach(*map(np.concatenate, zip(*steps, strict=True)))

    def entails(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Say for ``(n,)`` pairs that are not stated whether the relation follows."""
        found = np.zeros(len(heads), dtype=bool)
        if self.is_transitive:
            found = self.paths.leads(heads, tails)
        elif self._inverses:
            for inverse in self._inverses:
                found |= self._facts.graph.contains(tails, np.full_like(tails, Directed.forward(inverse)), heads)
        return found | self._inheritance.leads(heads, _second(tails)) if self.is_inherited else found

    def joined_types(self, types: np.ndarray) -> np.ndarray | None:
        """Give the packed pairs of types that it joins, or nothing if it may well join others."""
        if not self._joined_types:
            pairs = _types_of(types, self._pairs)
            joined, counts = np.unique(pack(*pairs[(pairs != NO_TYPE).all(axis=1)].T), return_counts=True)
            are_fixed = counts.sum() >= MIN_TRIPLES and (counts == 1).sum() <= MAX_SHARE_OF_ODD_TYPES * counts.sum()
            self._joined_types.append(joined if are_fixed else None)
        return self._joined_types[0]


class _Disjointness:
    """Knows which nodes of a hierarchy lie in which of the classes that are disjoint with another."""

    def __init__(self, hierarchy: Reach, pairs: np.ndarray) -> None:
        classes, columns = np.unique(pairs, return_inverse=True)
        self._hierarchy, self._nodes = hierarchy, np.union1d(hierarchy.nodes, classes)
        self._members = [hierarchy.before(one) for one in classes[:, None]]
        ends = tuple(columns.reshape(-1, 2).T)
        are_disjoint = scipy.sparse.csr_array((np.ones(len(pairs), dtype=bool), ends), shape=(len(classes),) * 2)
        lies_in = self._table(self._members)
        #: Marks for each node the classes that it cannot share a member with.
        self._excludes = lies_in @ are_disjoint
        #: The nodes that lie in two disjoint classes.
        self.broken = self._nodes[np.unique(lies_in.multiply(self._excludes).nonzero()[0])]

    def _rows(self, nodes: np.ndarray) -> np.ndarray:
        """Give each node's row in the tables. Those without an edge share an empty one."""
        return look_up(nodes, self._nodes, np.arange(len(self._nodes)), default=len(self._nodes))

    def _table(self, columns: list[np.ndarray]) -> scipy.sparse.csr_array:
        rows = self._rows(np.concatenate([np.empty(0, dtype=np.int64), *columns]))
        shape = len(self._nodes) + 1, len(columns)
        positions = np.repeat(np.arange(len(columns)), np.array([*map(len, columns)], dtype=np.int64))
        return scipy.sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, positions)), shape=shape)

    @cached_property
    def _overlaps(self) -> scipy.sparse.csr_array:
        """Marks for each node the classes that hold it or something below it, leaving aside what is broken."""
        return self._table([self._hierarchy.after(np.setdiff1d(members, self.broken)) for members in self._members])

    def breaks(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Say for ``(n,)`` new edges whether a further node would lie in two disjoint classes."""
        found = np.isin(upper, self.broken) & ~np.isin(lower, self.broken)
        if self._members:
            clashes = self._overlaps[self._rows(lower)].multiply(self._excludes[self._rows(upper)])
            found[clashes.nonzero()[0]] = True
        return found


def _second(entities: np.ndarray) -> np.ndarray:
    """Give each entity's second node."""
    return entities + _SECOND


def _entity(nodes: np.ndarray) -> np.ndarray:
    return nodes % _SECOND


def _types_of(types: np.ndarray, entities: np.ndarray) -> np.ndarray:
    return np.where(entities < len(types), types.take(entities, mode="clip"), NO_TYPE)


def _by_relation(triples: np.ndarray, is_wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each relation of the wanted triples, with their positions."""
    rows = np.flatnonzero(is_wanted)
    rows = rows[triples[rows, 1].argsort(kind="stable")]
    for own in np.split(rows, np.flatnonzero(first_of_groups(triples[rows, 1])))[1:]:
        yield triples[own[0], 1], own
