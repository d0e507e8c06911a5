"""A schema's declarations, translated from the user's ids to a graph's numbers."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from pykeen_ate.graph.directions import Directed
from pykeen_ate.graph.schema import Schema

__all__ = ["Axioms"]

#: Ontologies also write denials as edges. What lacks a nucleus need not lack every organelle, so these prove nothing.
_DENIALS = {"absent", "lacks", "never", "no", "not", "without"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclasses.dataclass(frozen=True, eq=False)
class Axioms:
    """What is declared about a graph's relations and entities, whichever edges it has. See :class:`Schema`."""

    #: The directed relations that lead from a class to a broader one, and from an individual to its class.
    broader: frozenset[int]
    instance_of: frozenset[int]
    #: The relations that say that two entities are the same class or individual.
    equivalent: frozenset[int]
    #: Each relation's inverses. A symmetric relation is among its own.
    inverses: Mapping[int, frozenset[int]]
    #: These five hold relations outside the hierarchy, undirected.
    transitive: frozenset[int]
    acyclic: frozenset[int]
    irreflexive: frozenset[int]
    existential: frozenset[int]
    inherited: frozenset[int]
    #: The entities that are known to be no classes.
    individuals: frozenset[int]
    #: shape: ``(n, 2)``; pairs of classes that share no member, in both orders
    disjoint: np.ndarray
    #: For a directed relation, the classes that all of its anchors belong to.
    anchor_classes: Mapping[int, Sequence[int]]
    #: For a directed relation, sets of case-folded types. An anchor with types has one from each set.
    anchor_types: Mapping[int, Sequence[frozenset[str]]]

    @classmethod
    def from_schema(
        cls, schema: Schema, entity_ids: Mapping[str, int], relation_ids: Mapping[str, int], names: Sequence[str] = ()
    ) -> Self:
        """Keep the declarations about ids that are in use.

        :param names: each relation's name, if the ids are not words
        """
        entities = _Numbering(entity_ids, schema.entity_ids)
        relations = _Relations(relation_ids, schema)

        broader = relations.directed(schema.broader, schema.narrower)
        instance_of = relations.directed(schema.instance_of, ()) - broader
        equivalent = relations.find(schema.equivalent)
        others = frozenset(relation_ids.values()) - set(map(Directed.relation, broader | instance_of)) - equivalent

        existential = others & relations.with_inverses(schema.existential)
        transitive = others & relations.with_inverses(schema.transitive)
        irreflexive = others & relations.with_inverses(schema.irreflexive)
        # Between individuals, a cycle of a transitive relation would link each of its members to itself.
        also_acyclic = (relations.with_inverses(schema.acyclic) | (transitive & irreflexive)) - existential
        denials = {number for id_, number in relation_ids.items() if _is_denial(id_, *names[number : number + 1])}
        inherited = (existential - denials) | relations.find(schema.inherited)

        pairs = (entities.find(pair) for pair in schema.disjoint)
        disjoint = np.array([sorted(pair) for pair in pairs if len(pair) == 2], dtype=np.int64).reshape(-1, 2)
        classes = relations.by_anchor(schema.domains, schema.ranges)
        types = relations.by_anchor(schema.head_types, schema.tail_types)
        return cls(
            broader=broader,
            instance_of=instance_of,
            equivalent=equivalent,
            inverses=relations.inverses,
            transitive=transitive,
            acyclic=others & (relations.find(schema.acyclic) | also_acyclic),
            irreflexive=irreflexive,
            existential=existential,
            inherited=others & inherited - relations.find(schema.not_inherited),
            individuals=entities.find(schema.individuals),
            disjoint=np.concatenate([disjoint, disjoint[:, ::-1]]),
            anchor_classes={key: sorted(entities.find(set().union(*groups))) for key, groups in classes.items()},
            anchor_types={key: [frozenset(map(str.casefold, x)) for x in groups] for key, groups in types.items()},
        )


class _Numbering:
    """Looks up ids, also by the ids that they have replaced."""

    def __init__(self, numbers: Mapping[str, int], present_ids: Mapping[str, str]) -> None:
        self._numbers, self._present_ids = numbers, present_ids

    def find(self, ids: Iterable[str]) -> frozenset[int]:
        """Give the numbers of those ids that are in use."""
        present = (id_ if id_ in self._numbers else self._present_ids.get(id_, id_) for id_ in ids)
        return frozenset(self._numbers[id_] for id_ in present if id_ in self._numbers)


class _Relations(_Numbering):
    """Also carries declarations over to a relation's inverses, even from a relation that has no triples."""

    def __init__(self, numbers: Mapping[str, int], schema: Schema) -> None:
        super().__init__(numbers, schema.relation_ids)
        self._inverse_ids = collections.defaultdict(list)
        for one, other in schema.inverses:
            self._inverse_ids[one].append(other)
            self._inverse_ids[other].append(one)
        self.inverses = {number: self.inverses_of([id_]) for id_ in self._inverse_ids for number in self.find([id_])}

    def inverses_of(self, ids: Iterable[str]) -> frozenset[int]:
        return self.find(inverse for id_ in ids for inverse in self._inverse_ids.get(id_, ()))

    def with_inverses(self, ids: Sequence[str]) -> frozenset[int]:
        return self.find(ids) | self.inverses_of(ids)

    def directed(self, forward_ids: Sequence[str], backward_ids: Sequence[str]) -> frozenset[int]:
        """Give the directed relations that run along the first relations, or against the second."""
        forward = self.find(forward_ids) | self.inverses_of(backward_ids)
        backward = self.find(backward_ids) | self.inverses_of(forward_ids)
        return frozenset(map(Directed.forward, forward)) | frozenset(map(Directed.backward, backward - forward))

    def by_anchor(
        self, of_heads: Iterable[tuple[str, str]], of_tails: Iterable[tuple[str, str]]
    ) -> dict[int, list[set[str]]]:
        """Sort pairs of a relation and a value by the directed relations whose anchors the value is about."""
        found = collections.defaultdict(list)
        for pairs, is_tail in ((of_heads, False), (of_tails, True)):
            for id_, values in _grouped(pairs):
                own = map(Directed.forward, self.find([id_]))
                for directed in (*own, *map(Directed.backward, self.inverses_of([id_]))):
                    found[Directed.opposite(directed, is_tail)].append(values)
        return found


def _grouped(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, set[str]]]:
    groups = collections.defaultdict(set)
    for key, value in pairs:
        groups[key].add(value)
    return iter(groups.items())


def _is_denial(*names: str) -> bool:
    words = (word.lower() for name in names for word in _WORD.findall(name.rpartition("/")[2]))
    return not _DENIALS.isdisjoint(words)
