"""One review in progress: the queues, the file of decisions, and the steps that can be undone."""

import copy
import dataclasses
import itertools
import os
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pykeen_ate.curation import BasePredictor
from pykeen_ate.curation.common.names import Names
from pykeen_ate.curation.common.proposals import ACCEPT, ADD, ALTERNATIVE, CHOSEN, MERGE, REJECT, Key, Proposal
from pykeen_ate.curation.decisions import DecisionFile, Decisions, Outcome
from pykeen_ate.curation.pages.surroundings import Surroundings
from pykeen_ate.curation.proposing.placement import PARENT, SUGGESTED
from pykeen_ate.curation.proposing.requests import read_requests
from pykeen_ate.errors import InputError
from pykeen_ate.mentions.linker import table_language
from pykeen_ate.review.effects import Effect, effect_of
from pykeen_ate.review.queues import AUDIT, PREDICTIONS, REQUESTS, SUGGESTIONS, Queue, QueueWorker
from pykeen_ate.review.search import SearchIndex
from pykeen_ate.text.table import TextRecord

__all__ = ["QUEUES", "SKIP", "Session", "Step", "queue_of"]

QUEUES = (SUGGESTIONS, AUDIT, REQUESTS)
SKIP = "skip"
_ALTERNATIVES, _PREDICTIONS = 4, 10
_RELOAD = "Reload the page, and look again."


class Step(NamedTuple):
    """What one key press did."""

    #: ``accept``, ``reject`` or ``skip``, and the row that it was done to.
    verb: str
    row: Proposal
    #: The proposal that the page showed. It is another one if the row was chosen in its place.
    shown: Key
    #: Every row that it wrote, and the file's revision of each just afterwards.
    written: Mapping[Key, int]


def queue_of(row: Proposal) -> str:
    """Name the queue that a row from a file belongs in."""
    return REQUESTS if row.request else SUGGESTIONS if row.action == ADD and row.finding != ALTERNATIVE else AUDIT


class Session:
    """The state behind the page. It holds no decision: whatever it shows is worked out from the file at the time.

    Hold :attr:`lock` to use it, except for :meth:`alternatives`, :meth:`predict` and :meth:`place`, which are slow.
    """

    def __init__(
        self, predictor: BasePredictor, decisions: str | os.PathLike[str], requests: str | os.PathLike[str] | None
    ) -> None:
        self.lock = threading.RLock()
        self.predictor = copy.copy(predictor)
        self.predictor.set_decisions(None)
        self.file = DecisionFile(decisions, self.predictor.names)
        self._run_terms = self.predictor.entities
        self._language = table_language(self._run_terms)
        requests = None if requests is None else Path(requests).expanduser().resolve()
        if requests == self.file.path:
            raise InputError(f"{requests} holds the requests. Name another file for the decisions.")
        self.worker = QueueWorker(self.predictor, requests, len(self.file.read()))
        self._steps: list[Step] = []
        self.skipped: dict[Key, None] = {}
        #: The proposals for each term that was typed into the page, the latest last, and those of the last prediction.
        self._typed: dict[str, Queue] = {}
        self._predicted = Queue()
        #: Each queue's open rows under the present decisions.
        self._open: dict[str, list[Proposal]] = {}
        self._effects: dict[tuple[object, ...], Effect] = {}
        self._followed: Decisions | None = None
        self.refresh()

    def start(self) -> None:
        """Start to fill the queues, and to index the terms for the search."""
        self.worker.start()
        threading.Thread(target=lambda: self._index, name="review index", daemon=True).start()

    def refresh(self) -> None:
        """Follow the file's present decisions.

        :raises InputError: if an edit has made the file unreadable
        """
        self._follow(self.file.read())

    @property
    def outcome(self) -> Outcome:
        """What the decisions do to the run's graph."""
        return self.predictor.knowledge.outcome

    # The queues

    def queue(self, name: str) -> list[Proposal] | None:
        """List a queue's open proposals, the skipped ones last. Give nothing while they are being found."""
        if name not in self._open:
            found = self._predicted if name == PREDICTIONS else self.worker.ready.get(name)
            if found is None:
                return None
            rows: dict[Key, Proposal] = {}
            for row in self._candidates(name, found.rows):
                rows.setdefault(row.key, row)
            self._open[name] = self.predictor.open_proposals([*rows.values()])
        turns = {key: turn for turn, key in enumerate(self.skipped)}
        return sorted(self._open[name], key=lambda row: turns.get(row.key, -1)) if turns else self._open[name]

    def problems(self, name: str) -> list[str]:
        """Say what went wrong in finding a queue's proposals."""
        typed = reversed(self._typed.values()) if name == REQUESTS else ()
        return [problem for queue in (*typed, self.worker.ready.get(name, Queue())) for problem in queue.problems]

    def _candidates(self, name: str, found: Iterable[Proposal]) -> Iterable[Proposal]:
        """Join the model's rows with the file's undecided ones. An undone alternative was never our proposal."""
        decisions = self.outcome.decisions
        listed = [x for x in decisions.undecided if queue_of(x) == name and x.finding not in {ALTERNATIVE, CHOSEN}]
        if name != REQUESTS:
            return itertools.chain(listed, found)
        typed = (row for queue in reversed(self._typed.values()) for row in queue.rows)
        # The file's rows come last, so that a request's rows stay together when one of them was undone.
        rows = itertools.chain(typed, (row for row in found if row.request not in self._typed), listed)
        child_of = self.outcome.before.child
        placed = {row.request for row in decisions.accepted if row.action == ADD and child_of(row.edge) == row.request}
        # A request's parents and duplicates are rivals. Its children and other edges are still to be decided.
        return (
            x for x in rows if not (x.request in placed and (x.action == MERGE or x.finding in {PARENT, SUGGESTED}))
        )

    # Deciding

    def decide(self, row: Proposal, decision: str, instead_of: Proposal | None = None) -> None:
        """Accept or reject a proposal, and return once that is on disk.

        :param instead_of: a proposal to reject with it, unless accepting this one settles that anyway
        :raises InputError: if another tab, server or editor has overtaken the proposal since it was shown
        """
        row = dataclasses.replace(row, decision=decision)

        def changes(decisions: Decisions) -> list[Proposal]:
            if (earlier := decisions.rows.get(row.key)) is not None:
                if (earlier.decision, set(earlier.replaces)) == (decision, set(row.replaces)):
                    return []
                place = f"{self.file.path.name}, {decisions.place(earlier)}"
                raise InputError(f"This was {earlier.decision}ed meanwhile ({place}). Undo that to change it.")
            self._follow(decisions)
            if decision == ACCEPT:
                self._check_acceptable(row)
            if instead_of is None:
                return [row]
            if decisions.of(instead_of.key) == ACCEPT:
                raise InputError(f"The proposal that this was to stand in for was accepted meanwhile. {_RELOAD}")
            self._follow(decisions.with_row(row))
            return [
                row,
                *(dataclasses.replace(x, decision=REJECT) for x in self.predictor.open_proposals([instead_of])),
            ]

        if written := self.file.change(changes):
            revisions = self.file.revisions()
            own = {other.key: revisions.get(other.key, 0) for other in written}
            self._steps.append(Step(decision, row, (instead_of or row).key, own))
            self.skipped.pop(row.key, None)

    def _check_acceptable(self, row: Proposal) -> None:
        present = self.predictor.open_proposals([dataclasses.replace(row, decision="")])
        if not present:
            raise InputError(f"Other decisions have settled this proposal meanwhile, or contradict it. {_RELOAD}")
        if set(present[0].replaces) != set(row.replaces):
            raise InputError(f"Other decisions have changed what this would replace. {_RELOAD}")
        if refusal := self.effect(row).refusal:
            raise InputError(refusal)

    def effect(self, row: Proposal) -> Effect:
        """Say what accepting a row would do. The answer is kept, since accepting the row asks again."""
        question = row.key, row.replaces, row.finding
        if question not in self._effects:
            self._effects[question] = effect_of(row, self.outcome)
        return self._effects[question]

    def skip(self, row: Proposal) -> None:
        """Put a proposal at the end of its queue, for as long as the server runs."""
        self.skipped.pop(row.key, None)
        self.skipped[row.key] = None
        self._steps.append(Step(SKIP, row, row.key, {}))

    def undo(self, row: Proposal, revision: int) -> Key:
        """Take back a row's decision, with all that the same step decided, or else its skip. Give what to show next.

        :param row: with the decision that the page showed
        :param revision: the file's revision of the row when the page showed it
        :raises InputError: if the row has been decided anew since
        """
        is_skip = not row.decision
        steps = (x for x in reversed(self._steps) if x.row.key == row.key and (x.verb == SKIP) == is_skip)
        step = next((x for x in steps if is_skip or x.written[row.key] == revision), None)
        written = {row.key: revision} if step is None else step.written

        def changes(decisions: Decisions) -> list[Proposal]:
            revisions = self.file.revisions()
            if decisions.of(row.key) != row.decision or revisions.get(row.key, 0) != revision:
                raise InputError(f"This decision has changed since the page showed it. {_RELOAD}")
            unchanged = (key for key, own in written.items() if revisions.get(key, 0) == own)
            keys = (key for key in unchanged if key == row.key or decisions.of(key) == REJECT)
            return [dataclasses.replace(decisions.rows[key], decision="") for key in keys]

        if not is_skip:
            self.file.change(changes)
        self.skipped.pop(row.key, None)
        self._steps = [other for other in self._steps if other is not step]
        self.refresh()
        return row.key if step is None else step.shown

    @property
    def last_step(self) -> Step | None:
        """The latest step that still stands."""
        decisions, revisions = self.outcome.decisions, self.file.revisions()

        def stands(step: Step) -> bool:
            key = step.row.key
            if step.verb == SKIP:
                return key in self.skipped
            return decisions.of(key) == step.verb and revisions.get(key, 0) == step.written[key]

        return next(filter(stands, reversed(self._steps)), None)

    # Looking around

    @property
    def requests(self) -> dict[str, TextRecord]:
        """The requested terms that the graph does not have: those that are open, waiting or merged."""
        rows = itertools.chain(self.queue(REQUESTS) or (), self.outcome.decisions.accepted)
        texts, known = self.outcome.decisions.texts, self.predictor.entities.positions
        return {x.id: texts.get(x.id, x) for row in rows for x in row.new_terms if x.id not in known}

    def search(self, query: str) -> list[TextRecord]:
        """Find terms and requests."""
        return (self._index + SearchIndex([*self.outcome.new_terms, *self.requests.values()])).find(query)

    def branch(self, name: str) -> set[str]:
        """Give the ids at and below the term of this id or name."""
        knowledge = self.predictor.knowledge
        names = Names(knowledge.entities, "term", self.predictor.schema, merged=self.outcome.merged)
        return self.surroundings.branch(knowledge.entities[names.find(name)].id)

    # Asking the model

    def alternatives(self, row: Proposal) -> list[Proposal]:
        """List what could be accepted in a proposal's place."""
        with self.worker.predictor(self._decisions()) as predictor:
            return predictor.alternatives(row, k=_ALTERNATIVES)

    def predict(self, relation: str, *, head: str | None = None, tail: str | None = None) -> None:
        """Make the answers to one query the queue of predictions."""
        with self.worker.predictor(self._decisions()) as predictor:
            table = predictor.propose(relation=relation, head=head, tail=tail, k=_PREDICTIONS)
        with self.lock:
            self._predicted = Queue.from_table(table)
            self._open.pop(PREDICTIONS, None)

    def place(self, cells: dict[str, str]) -> TextRecord:
        """Put the proposals for a typed term at the top of the requests. What is typed replaces its earlier text."""
        sheet = pd.DataFrame([cells])
        with self.lock:
            self.refresh()
            requests, problems = read_requests(sheet, self.predictor.knowledge, [])
            if not requests:
                raise InputError(_without_place(problems)[0])
            typed = requests[0].record
            old = self.outcome.decisions.texts.get(typed.id, typed)
            record = TextRecord(
                typed.id, typed.name, typed.description or old.description, typed.aliases or old.aliases
            )
            self.file.retype(record)
        with self.worker.predictor(self._decisions()) as predictor:
            queue = Queue.from_table(predictor.place(sheet))
        with self.lock:
            self._typed.pop(record.id, None)
            self._typed[record.id] = Queue(queue.rows, [f"{record.name}: {x}" for x in _without_place(queue.problems)])
            self._open.pop(REQUESTS, None)
        return record

    def _decisions(self) -> Decisions:
        with self.lock:
            return self.file.read()

    def _follow(self, decisions: Decisions) -> None:
        if decisions is self._followed:
            return
        predictor = self.predictor
        predictor.set_decisions(decisions)
        self._followed, self._open, self._effects = decisions, {}, {}
        self.surroundings = Surroundings(
            predictor.facts, predictor.entities, predictor.graph.relations, predictor.schema, self._language
        )

    @cached_property
    def _index(self) -> SearchIndex:
        return SearchIndex(self._run_terms, self.predictor.schema)


def _without_place(problems: Iterable[str]) -> list[str]:
    """Drop the row's number from messages about a sheet that was only a form."""
    return [problem.partition(": ")[2] for problem in problems]
