"""The facts that questions are answered from: a run's graph, with what a curator has changed since."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pykeen.models import Model

from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import MERGE, REDUNDANT, REJECT, REMOVE, Edge, Key, Proposal
from pykeen_ate.curation.decisions import Decisions, Outcome, TermGraph, apply_decisions
from pykeen_ate.fusion import Advisor
from pykeen_ate.fusion.advice.any_model import advisor_for
from pykeen_ate.graph.graph import Graph
from pykeen_ate.graph.logic import Logic
from pykeen_ate.graph.proofs import Prover, Triple
from pykeen_ate.graph.schema import Schema
from pykeen_ate.runs.graph import FALSE, RunGraph
from pykeen_ate.text.table import TextRecord, TextTable

__all__ = ["ADDED", "REDUNDANT", "Edits", "Knowledge", "KnowledgeBase", "as_triples"]

#: In the column ``known``: a fact that no split holds.
ADDED = "added"
#: How many sets of edits are remembered: a predictor's, its copy's, and those of a call that brings its own decisions.
_KEPT_STATES = 3


def as_triples(rows: np.ndarray) -> list[Triple]:
    """Give ``(n, 3)`` ids as tuples."""
    return [(head, relation, tail) for head, relation, tail in rows.tolist()]


@dataclasses.dataclass(frozen=True, eq=False)
class Edits:
    """What a curator has changed since the run was saved."""

    #: The entities that were added by a call.
    entities: TextTable = dataclasses.field(default_factory=TextTable)
    #: The edges that were added (``True``) or removed by a call. They take precedence over the decisions.
    edges: Mapping[Edge, bool] = dataclasses.field(default_factory=dict)
    decisions: Decisions = dataclasses.field(default_factory=Decisions)
    #: The ids of those added entities that came with triples, and so need no readable text.
    linked: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Knowledge:
    """All that is known at one moment. What needs the model is computed at the first question that asks for it."""

    run: RunGraph
    #: The run's entities, then those that were added or accepted.
    entities: TextTable
    logic: Logic
    #: The triples that the data labels false, or that a curator has rejected.
    false: Graph
    #: What the curator's decisions do to the run's graph.
    outcome: Outcome
    #: Gives the model's advisor for :attr:`entities`, on any graph.
    find_advisor: Callable[[], Advisor]

    @property
    def relations(self) -> TextTable:
        """The run's relations."""
        return self.run.relations

    @property
    def decisions(self) -> Decisions:
        """The curator's decisions."""
        return self.outcome.decisions

    @cached_property
    def terms(self) -> TermGraph:
        """The entities and the facts, addressed by their ids."""
        return TermGraph(self.entities, self.relations, self.run.schema, self.logic)

    @property
    def facts(self) -> Graph:
        """The stated triples."""
        return self.logic.graph

    @cached_property
    def advisor(self) -> Advisor:
        """The model, answering from :attr:`facts`."""
        return self.find_advisor().over(self.facts)

    @property
    def prover(self) -> Prover:
        """Gives reasons from :attr:`facts`. Each thread has its own, and whoever changes it changes it back."""
        if (key := ("prover", threading.get_ident())) not in self.memo:
            self.memo[key] = Prover(self.logic)
        return self.memo[key]

    @cached_property
    def names(self) -> Names:
        """Finds the entities, also by ids that are no longer in use."""
        return Names(self.entities, "entity", self.run.schema, merged=self.outcome.merged)

    @cached_property
    def relation_names(self) -> Names:
        """Finds the relations."""
        return _relation_names(self.run)

    @cached_property
    def is_merged(self) -> np.ndarray:
        """Marks the entities that were merged into another."""
        merged = [self.entities.positions[id_] for id_ in self.outcome.merged if id_ in self.entities.positions]
        return np.isin(np.arange(len(self.entities)), merged)

    @cached_property
    def is_proposable(self) -> np.ndarray:
        """Marks the entities that a proposal may name: not those that were merged, nor imported ids without text."""
        if not any(record.name or record.description for record in self.run.entities):
            return ~self.is_merged
        return ~self.is_merged & ~np.array([_is_bare_import(record) for record in self.entities])

    @cached_property
    def new_ids(self) -> set[str]:
        """The ids of the entities that the run does not have."""
        return {self.entities[entity].id for entity in range(len(self.run.entities), len(self.entities))}

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Holds answers that take long, by their question."""
        return {}

    def with_entities(self, entities: TextTable) -> "Knowledge":
        """Give the knowledge with further entities, which have no edges."""
        if not len(entities):
            return self
        size = len(self.entities) + len(entities)
        return dataclasses.replace(
            self,
            entities=self.entities + entities,
            logic=self.logic.over(self.facts.resized(size)),
            find_advisor=functools.cache(lambda: self.find_advisor().with_entities(entities)),
        )

    def over(self, facts: Graph) -> "Knowledge":
        """Give the knowledge with other facts."""
        return self if facts is self.facts else dataclasses.replace(self, logic=self.logic.over(facts))

    def find(self, head: str, relation: str, tail: str) -> Triple:
        """Give the triple that ids or names stand for."""
        return self.names.find(head), self.relation_names.find(relation), self.names.find(tail)

    def records(self, triple: Triple) -> tuple[TextRecord, TextRecord, TextRecord]:
        """Give a triple's text."""
        return self.entities[triple[0]], self.relations[triple[1]], self.entities[triple[2]]

    def edge(self, triple: Triple) -> Edge:
        """Give a triple's ids."""
        return Edge(*(record.id for record in self.records(triple)))

    def known(self, triples: np.ndarray) -> np.ndarray:
        """Give for each of ``(n, 3)`` triples its split, ``"added"``, ``"false"`` or ``""``."""
        is_fact = self.facts.has_triples(triples)
        splits = {name: is_fact & self.run.edges[name].graph.has_triples(triples) for name in self.run.splits}
        return np.select([*splits.values(), is_fact, self.false.has_triples(triples)], [*splits, ADDED, FALSE], "")

    def may_propose(self, triples: np.ndarray) -> np.ndarray:
        """Mark those of ``(n, 3)`` triples that are neither known nor decided, and have proposable ends."""
        is_open = self.is_proposable[triples[:, ::2]].all(axis=1) & ~self._settled.has_triples(triples)
        return is_open & ~self.facts.has_triples(triples)

    @cached_property
    def _settled(self) -> Graph:
        decided = self.terms.triples([*self.outcome.decided, *self.outcome.false])
        return self.false.resized(len(self.entities)).with_triples(decided)

    def removable(self, triples: Iterable[Triple]) -> list[Triple]:
        """Leave out the triples that a curator has decided to keep."""
        return [triple for triple in triples if self.decisions.of(Key(REMOVE, *self.edge(triple))) != REJECT]

    def proposal(self, action: str, triple: Triple, *, replaces: Iterable[Triple] = (), **fields: Any) -> Proposal:
        """Make a row about an edge."""
        replaced = map(self.records, self.removable(replaces))
        return Proposal.of(action, *self.records(triple), replaces=replaced, new_ids=self.new_ids, **fields)

    def merger(self, duplicate: int, kept: int, **fields: Any) -> Proposal:
        """Make a row that merges one entity into another."""
        return Proposal.of(MERGE, self.entities[duplicate], None, self.entities[kept], new_ids=self.new_ids, **fields)

    def settles(self, action: str, triple: Triple) -> bool:
        """Say whether a proposal about an edge was decided."""
        return self.outcome.settles(Key(action, *self.edge(triple)))

    def tabulate(self, triples: np.ndarray, **columns: Any) -> pd.DataFrame:
        """Tabulate ``(n, 3)`` triples: their ids, some further columns, and their names."""
        tables = zip(Edge._fields, (self.entities, self.relations, self.entities), triples.T.tolist(), strict=True)
        records = {name: [table[position] for position in positions] for name, table, positions in tables}
        ids = {name: pd.Series([record.id for record in own], dtype=str) for name, own in records.items()}
        names = {f"{name}_name": pd.Series([x.label for x in own], dtype=str) for name, own in records.items()}
        return pd.DataFrame({**ids, **columns, **names})


class KnowledgeBase:
    """Makes the :class:`Knowledge` that follows from some of a run's splits and any edits."""

    def __init__(self, model: Model, run: RunGraph, *, with_test: bool) -> None:
        self._model, self._run = model, run
        self._splits = [name for name in run.splits if with_test or name != "testing"]
        self._extended: tuple[TextTable, Advisor] | None = None
        self._undecided = functools.lru_cache(_KEPT_STATES)(self._before_decisions)
        self._know = functools.lru_cache(_KEPT_STATES)(self._apply)

    @cached_property
    def _logic(self) -> Logic:
        run = self._run
        triples = np.concatenate([run.splits[name].numpy() for name in self._splits])
        graph = Graph(triples, len(run.entities), len(run.relations))
        ids, names = (run.entities.positions, run.relations.positions), [record.label for record in run.relations]
        return Logic(graph, run.schema, *ids, run.types, type_names=run.type_names, relation_names=names)

    @cached_property
    def _false(self) -> Graph:
        labelled = [rows.triples[~rows.labels] for name, rows in self._run.labelled.items() if name in self._splits]
        triples = np.concatenate([part.numpy() for part in (self._run.rejected, *labelled)])
        return Graph(triples, len(self._run.entities), len(self._run.relations))

    @cached_property
    def _advisor(self) -> Advisor:
        return advisor_for(self._model, self._run.factory(with_validation=True), self._logic.graph, self._logic)

    def _advisor_with(self, entities: TextTable, linked: frozenset[str]) -> Advisor:
        if not len(entities):
            return self._advisor
        if (extended := self._extended) is None or extended[0] != entities:
            extended = self._extended = entities, self._advisor.with_entities(entities, linked)
        return extended[1]

    def names(self, edits: Edits) -> tuple[Names, Names]:
        """Give what finds the entities and the relations that decisions may name."""
        _, entities, relations = self._undecided(tuple(edits.entities))
        return entities, relations

    def outcome(self, edits: Edits) -> Outcome:
        """Apply the decisions alone."""
        graph, *_ = self._undecided(tuple(edits.entities))
        return apply_decisions(graph, edits.decisions)

    def know(self, edits: Edits) -> Knowledge:
        """Apply edits. This reads no text and scores nothing."""
        return self._know(edits)

    def _before_decisions(self, added: tuple[TextRecord, ...]) -> tuple[TermGraph, Names, Names]:
        run = self._run
        entities = run.entities + TextTable(added) if added else run.entities
        logic = self._logic.over(self._logic.graph.resized(len(entities)))
        graph = TermGraph(entities, run.relations, run.schema, logic)
        return graph, Names(entities, "entity", run.schema), _relation_names(run)

    def _apply(self, edits: Edits) -> Knowledge:
        outcome = self.outcome(edits)
        graph, merged = outcome.after, outcome.merged

        def called(is_added: bool) -> np.ndarray:
            edges = (edge for edge, own in edits.edges.items() if own is is_added)
            moved = {x: Edge(merged.get(x.head, x.head), x.relation, merged.get(x.tail, x.tail)) for x in edges}
            return graph.triples(new for old, new in moved.items() if new.head != new.tail or old.head == old.tail)

        facts = graph.logic.graph.with_triples(called(is_added=True)).without_triples(called(is_added=False))
        false = self._false.with_triples(graph.triples(outcome.false))
        advisor = functools.partial(self._advisor_with, edits.entities + outcome.new_terms, edits.linked)
        return Knowledge(self._run, graph.entities, graph.logic.over(facts), false, outcome, advisor)


def _relation_names(run: RunGraph) -> Names:
    return Names(run.relations, "relation", Schema(entity_ids=run.schema.relation_ids))


def _is_bare_import(record: TextRecord) -> bool:
    """Recognise an id such as ``CHEBI:15377`` or an IRI, about which the files say nothing."""
    has_text = record.name or record.description or record.aliases or record.short_description
    return not has_text and ":" in record.id and any(map(str.isdigit, record.label))
