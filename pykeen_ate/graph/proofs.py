"""Why one triple is entailed or forbidden, in a graph whose edges can be added and removed."""

import bisect
import collections
import contextlib
import enum
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.logic import Logic

__all__ = ["Conflict", "Objection", "Prover", "Triple", "consistent_subset"]

Triple: TypeAlias = tuple[int, int, int]
#: A rule, as an automaton that accepts paths. For each of its two phases, the directed relations that may be followed,
#: each with the phase that it leads to. A path that arrives in the second phase proves the rule's conclusion.
_Moves: TypeAlias = dict[int, list[tuple[int, int]]]
_START, _END = 0, 1


class Conflict(enum.Enum):
    """What a forbidden triple would do."""

    SELF_LINK = enum.auto()
    CYCLE = enum.auto()
    DISJOINT = enum.auto()
    DOMAIN = enum.auto()
    TYPES = enum.auto()


class Objection(NamedTuple):
    """Why a triple is forbidden."""

    conflict: Conflict
    #: For a cycle, the stated triples that lead back.
    chain: tuple[Triple, ...] = ()
    #: For disjoint classes, an entity and the two classes that it would lie in. For a domain or range, the entity,
    #: its own class, and the disjoint one that the relation requires. For types, the entity.
    entities: tuple[int, ...] = ()


class Prover:
    """Gives reasons for what :class:`Logic` says. It keeps no index, so adding or removing an edge costs nothing."""

    def __init__(self, logic: Logic) -> None:
        self.logic, self._axioms = logic, logic.axioms
        self._up = sorted(self._axioms.broader)
        self._to_class = sorted(self._axioms.instance_of)
        self._to_equivalent = [*map(Directed.forward, sorted(self._axioms.equivalent))]
        self._to_equivalent += _opposites(self._to_equivalent)
        self._up_or_across = self._up + self._to_equivalent
        self._hierarchical = {Directed.relation(relation) for relation in (*self._up, *self._to_class)}
        self._irreversible = set(map(Directed.backward, self._axioms.existential))
        self._edges: dict[int, dict[int, list[int]]] = {}
        self._excludes = collections.defaultdict(list)
        for one, other in logic.axioms.disjoint.tolist():
            self._excludes[one].append(other)

    def answers(self, entity: int, relation: int) -> list[int]:
        """List the entities that a directed relation leads to, sorted."""
        return self._edges_of(entity).get(relation, [])

    def _edges_of(self, entity: int) -> dict[int, list[int]]:
        if entity not in self._edges:
            graph, edges = self.logic.graph, self._edges.setdefault(entity, {})
            own = slice(*graph.starts[entity : entity + 2]) if entity < graph.num_entities else slice(0)
            for relation, target in zip(graph.relations[own].tolist(), graph.targets[own].tolist(), strict=True):
                edges.setdefault(relation, []).append(target)
        return self._edges[entity]

    def is_stated(self, triple: Triple) -> bool:
        """Say whether the graph has a triple now."""
        head, relation, tail = triple
        return tail in self.answers(head, Directed.forward(relation))

    def add(self, triple: Triple) -> None:
        """State a triple. Its entities may be new."""
        if not self.is_stated(triple):
            for anchor, relation, target in _both_ways(triple):
                bisect.insort(self._edges_of(anchor).setdefault(relation, []), target)

    def remove(self, triple: Triple) -> None:
        """Remove a triple, if it is stated."""
        if self.is_stated(triple):
            for anchor, relation, target in _both_ways(triple):
                self._edges_of(anchor)[relation].remove(target)

    @contextlib.contextmanager
    def without(self, triples: Iterable[Triple]) -> Iterator[list[Triple]]:
        """Remove triples for the duration of a ``with`` block, and give those that were stated."""
        stated = [triple for triple in dict.fromkeys(triples) if self.is_stated(triple)]
        for triple in stated:
            self.remove(triple)
        try:
            yield stated
        finally:
            for triple in stated:
                self.add(triple)

    def parents(self, entity: int) -> list[int]:
        """List the classes directly above an entity."""
        return [*dict.fromkeys(x for relation in (*self._up, *self._to_class) for x in self.answers(entity, relation))]

    def twins(self, triple: Triple) -> list[Triple]:
        """List the stated triples that say the same as this one, perhaps by an inverse relation."""
        lower, relations, upper = self._as_edge(triple)
        return [_triple(lower, relation, upper) for relation in relations if upper in self._steps(lower, relation)]

    def proof(self, triple: Triple, *, hidden: Iterable[Triple] = ()) -> list[Triple] | None:
        """Give a shortest chain of stated triples from which a triple follows, or nothing."""
        return self.search(triple, hidden=hidden)[0]

    def search(self, triple: Triple, *, hidden: Iterable[Triple] = ()) -> tuple[list[Triple] | None, set[int]]:
        """Give :meth:`proof`, and the entities visited. Only a new edge at one of them could add a proof."""
        start, relations, end = self._as_edge(triple)
        chain, states = self._walk(start, self._rule(triple, relations), end, set(hidden))
        return chain, {entity for entity, _ in states}

    def other_proof(self, triple: Triple) -> list[Triple] | None:
        """Show that a stated triple is redundant: give a proof that uses neither it nor its twins."""
        return self.proof(triple, hidden=self.twins(triple))

    def objection(self, triple: Triple) -> Objection | None:
        """Say why a triple that is not entailed cannot be added, if it cannot."""
        lower, relations, upper = self._as_edge(triple)
        if self._is_forbidden_self_link(triple):
            return Objection(Conflict.SELF_LINK)
        if chain := self.way_back(triple):
            return Objection(Conflict.CYCLE, chain=tuple(chain))
        clash: tuple[int, ...] = ()
        if triple[1] in self._hierarchical:
            clash = self._new_clash(lower, relations is self._to_class, upper)
        elif relations is self._to_equivalent:
            clash = self._new_clash(lower, False, upper) or self._new_clash(upper, False, lower)
        return Objection(Conflict.DISJOINT, entities=clash) if clash else self._objection_to_ends(triple)

    def _is_forbidden_self_link(self, triple: Triple) -> bool:
        head, relation, tail = triple
        if self._as_edge(triple)[1] is self._up:
            return head == tail and not self._are_same(head, tail)
        is_irreflexive = relation in self._axioms.irreflexive and not self._is_class(head, relation)
        return (is_irreflexive or relation in self._axioms.acyclic) and (head == tail or self._are_same(head, tail))

    def _objection_to_ends(self, triple: Triple) -> Objection | None:
        """Check the head and the tail against the relation's domain, range and types."""
        for anchor, directed, _ in _both_ways(triple):
            if required := self._axioms.anchor_classes.get(directed):
                own = self._classes(anchor, as_individual=not self._is_class(anchor, triple[1]))
                for pair in self._disjoint_pairs(own, self._closure(required, self._up_or_across)):
                    return Objection(Conflict.DOMAIN, entities=(anchor, *pair))
        if self._axioms.anchor_types:
            for entity in itertools.compress(triple[::2], self.logic.has_excluded_type(np.array([triple]))[0]):
                return Objection(Conflict.TYPES, entities=(entity,))
        return None

    def is_open(self, triple: Triple) -> bool:
        """Say whether a triple is neither entailed nor forbidden."""
        return self.proof(triple) is None and self.objection(triple) is None

    def way_back(self, triple: Triple) -> list[Triple] | None:
        """Give the stated triples with which a triple makes a cycle, if its relation should have none."""
        lower, relations, upper = self._as_edge(triple)
        if relations is self._to_equivalent and lower != upper and not self._are_same(lower, upper):
            return self._path(upper, self._up, lower) or self._path(lower, self._up, upper)
        if (relations is self._up and not self._are_same(lower, upper)) or triple[1] in self._axioms.acyclic:
            return self._path(upper, relations, lower)
        return None

    def made_redundant(self, triple: Triple) -> list[Triple]:
        """List the stated triples of the same kind of relation that could all be removed once this one is added."""
        if self.is_stated(triple):
            return []
        lower, relations, upper = self._as_edge(triple)
        if triple[1] in self._hierarchical:
            widening, own = self._up, relations if relations is self._to_class else self._up + self._to_class
        else:
            widening, own = self._up if triple[1] in self._axioms.inherited else [], relations
            widening = widening + relations if triple[1] in self._axioms.transitive else widening
        widening = widening + self._to_equivalent
        above = self._closure([upper], widening)
        below = self._closure([lower], _opposites(self._to_equivalent if relations is self._to_class else widening))
        if relations is self._up:
            below = self._closure(below, _opposites(self._to_class) + self._to_equivalent)
        suspects = [_triple(x, r, y) for x in below for r in own for y in self._steps(x, r) if y in above]
        suspects = [other for other in dict.fromkeys(suspects) if self.other_proof(other) is None]
        self.add(triple)
        redundant: list[Triple] = []
        for other in suspects:
            gone = [*redundant, *self.twins(other)]
            if other not in self.twins(triple) and self.proof(other, hidden=gone):
                redundant.append(other)
        self.remove(triple)
        return redundant

    def clashes(self, entity: int) -> Iterator[tuple[int, int, list[Triple]]]:
        """Yield the pairs of disjoint classes that an entity lies in, each with the triples that put it there."""
        for as_individual in (False, True):
            moves = self._moves(self._to_class if as_individual else self._up_or_across, after=self._up)
            classes = self._classes(entity, as_individual)
            for one, other in self._disjoint_pairs(classes, classes):
                if one < other:
                    ends = (end for end in (one, other) if as_individual or end != entity)
                    chains = (self._walk(entity, moves, end, set())[0] for end in ends)
                    yield one, other, [*dict.fromkeys(step for chain in chains for step in chain or ())]

    def _as_edge(self, triple: Triple) -> tuple[int, list[int], int]:
        """Give a triple's start, the directed relations that mean the same as its own, and its end."""
        head, relation, tail = triple
        if relation in self._hierarchical:
            for relations in (self._up, self._to_class):
                if Directed.forward(relation) in relations:
                    return head, relations, tail
                if Directed.backward(relation) in relations:
                    return tail, relations, head
        if relation in self._axioms.equivalent:
            return head, self._to_equivalent, tail
        inverses = sorted(self._axioms.inverses.get(relation, ()))
        return head, [Directed.forward(relation), *map(Directed.backward, inverses)], tail

    def _is_class(self, entity: int, relation: int) -> bool:
        """Say whether an entity stands for its members in the edges of an undirected relation."""
        return relation in self._axioms.existential and entity not in self._axioms.individuals

    def _steps(self, entity: int, relation: int) -> list[int]:
        """Give the :meth:`answers` that a proof may use. It reverses no edge between an ontology's classes."""
        answers, individuals = self.answers(entity, relation), self._axioms.individuals
        if relation not in self._irreversible:
            return answers
        return [answer for answer in answers if answer in individuals] if entity in individuals else []

    def _rule(self, triple: Triple, relations: list[int]) -> _Moves:
        """Give the pattern of the paths from which a triple follows."""
        if relations is self._up and triple[0] not in self._axioms.individuals:
            return self._moves(self._up_or_across, after=self._up)
        if triple[1] in self._hierarchical:
            return self._moves(relations, after=self._up)
        up = self._up if triple[1] in self._axioms.inherited else []
        again = relations if triple[1] in self._axioms.transitive else []
        return self._moves(relations, before=up, after=again + up)

    def _moves(self, relations: list[int], *, before: Iterable[int] = (), after: Iterable[int] = ()) -> _Moves:
        """Accept one step along ``relations``, with any number of steps before and after it, and equivalences."""
        first = [(relation, _END) for relation in relations]
        return {
            _START: first + [(relation, _START) for relation in (*before, *self._to_equivalent)],
            _END: [(relation, _END) for relation in (*after, *self._to_equivalent)],
        }

    def _path(self, start: int, relations: list[int], end: int) -> list[Triple] | None:
        """Give a shortest path of one or more steps along some directed relations."""
        return self._walk(start, self._moves(relations, after=relations), end, set())[0]

    def _are_same(self, one: int, other: int) -> bool:
        return bool(self._to_equivalent and self._path(one, self._to_equivalent, other))

    def _walk(
        self, start: int, moves: _Moves, end: int, hidden: set[Triple]
    ) -> tuple[list[Triple] | None, Iterable[tuple[int, int]]]:
        """Search breadth first. Give the chain to the end, if any, and each entity and phase that was reached."""
        came_by: dict[tuple[int, int], tuple[tuple[int, int], int] | None] = {(start, _START): None}
        states = [(start, _START)]
        for state in states:  # which grows meanwhile
            entity = state[0]
            for relation, phase in moves[state[1]]:
                for target in self._steps(entity, relation):
                    if (target, phase) not in came_by and not (hidden and _triple(entity, relation, target) in hidden):
                        came_by[target, phase] = state, relation
                        states.append((target, phase))
            if (end, _END) in came_by:
                chain, state = [], (end, _END)
                while (step := came_by[state]) is not None:
                    chain.append(_triple(step[0][0], step[1], state[0]))
                    state = step[0]
                return chain[::-1], states
        return None, states

    def _closure(self, entities: Iterable[int], relations: list[int]) -> dict[int, None]:
        """Give these entities, and then all that the directed relations lead to from them."""
        found = dict.fromkeys(entities)
        waiting = list(found)
        for entity in waiting:  # which grows meanwhile
            for relation in relations:
                for target in self._edges_of(entity).get(relation, ()):
                    if target not in found:
                        found[target] = None
                        waiting.append(target)
        return found

    def _classes(self, entity: int, as_individual: bool) -> dict[int, None]:
        """Give all classes that an entity lies in, as an individual or as a class."""
        own = [entity]
        if as_individual:
            same = self._closure(own, self._to_equivalent)
            own = [x for one in same for relation in self._to_class for x in self.answers(one, relation)]
        return self._closure(own, self._up_or_across)

    def _disjoint_pairs(self, these: Iterable[int], those: dict[int, None]) -> Iterator[tuple[int, int]]:
        return ((one, other) for one in these for other in self._excludes.get(one, ()) if other in those)

    def _new_clash(self, lower: int, is_individual: bool, upper: int) -> tuple[int, ...]:
        """Find an entity that a new edge would be the first to put into two disjoint classes, and these."""
        gained = self._closure([upper], self._up_or_across) if self._excludes else {}
        excluded = {other for one in gained for other in self._excludes.get(one, ())}
        if not excluded:
            return ()
        subclasses = {} if is_individual else self._closure([lower], _opposites(self._up_or_across))
        members = [x for entity in subclasses for r in _opposites(self._to_class) for x in self.answers(entity, r)]
        members = [*self._closure(members + [lower] * is_individual, self._to_equivalent)]
        starts = [*subclasses, *(x for member in members for x in self.parents(member)), upper]
        if excluded.isdisjoint(self._closure(starts, self._up_or_across)):  # spares a search from each of them
            return ()
        for entity, as_individual in (*((x, False) for x in subclasses), *((x, True) for x in members)):
            own = self._classes(entity, as_individual)
            if not any(self._disjoint_pairs(own, own)):
                for one, other in self._disjoint_pairs(gained, own | gained):
                    return entity, other, one
        return ()


def consistent_subset(logic: Logic, triples: Iterable[Triple]) -> Iterator[int]:
    """Yield the positions of triples that can all be added, preferring earlier ones.

    Together they break no rule, and none follows from the graph and the others.
    """
    prover = Prover(logic)
    #: For each entity, the chosen triples that a new edge at it could make redundant.
    watchers: dict[int, set[Triple]] = collections.defaultdict(set)
    for position, triple in enumerate(triples):
        chain, visited = prover.search(triple)
        if chain is not None or prover.objection(triple) is not None:
            continue
        prover.add(triple)
        searches = {triple: visited}
        for other in watchers[triple[0]] | watchers[triple[2]]:
            chain, searches[other] = prover.search(other, hidden=[other])
            if chain is not None:
                prover.remove(triple)
                break
        else:
            for other, entities in searches.items():
                for entity in entities:
                    watchers[entity].add(other)
            yield position


def _opposites(relations: list[int]) -> list[int]:
    return [Directed.opposite(relation) for relation in relations]


def _triple(anchor: int, relation: int, target: int) -> Triple:
    head, tail = (target, anchor) if Directed.is_backward(relation) else (anchor, target)
    return head, Directed.relation(relation), tail


def _both_ways(triple: Triple) -> tuple[Triple, Triple]:
    head, relation, tail = triple
    return (head, Directed.forward(relation), tail), (tail, Directed.backward(relation), head)
