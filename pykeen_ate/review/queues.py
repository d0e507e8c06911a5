"""The queues of proposals. A background thread asks the model for them, so that no decision waits for it.

They are cached in the folder ``queues`` of the package's cache, which may be deleted. Their probabilities are those of
the run before any decision, while alternatives, predictions and typed terms take the decisions as evidence. The audit
leaves out edges that are less than 1% likely to be wrong.
"""

import contextlib
import copy
import dataclasses
import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch

from pykeen_ate.curation import BasePredictor
from pykeen_ate.curation.common.proposals import Proposal, table_proposals
from pykeen_ate.curation.decisions import Decisions
from pykeen_ate.curation.proposing.audit import UNLIKELY
from pykeen_ate.errors import InputError
from pykeen_ate.storage import atomic_file, cache_directory
from pykeen_ate.tables.files import read_bytes

__all__ = ["AUDIT", "PREDICTIONS", "REQUESTS", "SUGGESTIONS", "Queue", "QueueWorker"]

logger = logging.getLogger(__name__)

SUGGESTIONS, AUDIT, REQUESTS, PREDICTIONS = "suggestions", "audit", "requests", "predictions"
#: How many rows a queue starts with. It grows by as many whenever so many decisions have been made.
QUEUE_LENGTH = 500
CACHE_FORMAT = 1
#: The audit ranks every edge. One that is less likely than this to be wrong would only make its queue look long.
MIN_DOUBT = 0.01


def _worth_a_look(findings: pd.DataFrame) -> pd.DataFrame:
    return findings[(findings["finding"] != UNLIKELY) | (findings["probability"] >= MIN_DOUBT)]


@dataclasses.dataclass(frozen=True)
class Queue:
    """A queue's proposals before any decision, and what went wrong in finding them."""

    rows: list[Proposal] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Queue":
        """Take what the predictor gave."""
        return cls(table_proposals(table), list(table.attrs.get("problems", ())))


class QueueWorker:
    """Fills the queues in the background, from the cache if it can, and lends out a predictor of its own.

    The queues are found as if nothing had been decided. So they can be kept, and an undone decision's row returns.
    """

    def __init__(self, predictor: BasePredictor, requests: Path | None, num_decisions: int) -> None:
        self._predictor, self._lock, self._stopped = copy.copy(predictor), threading.Lock(), threading.Event()
        #: The queues that are ready.
        self.ready = {} if requests else {REQUESTS: Queue()}
        #: The queue that is being worked on.
        self.busy_with: str | None = None
        k = QUEUE_LENGTH * (1 + num_decisions // QUEUE_LENGTH)
        self._jobs: dict[str, tuple[bytes, Callable[[BasePredictor], pd.DataFrame]]] = {
            SUGGESTIONS: (str(k).encode(), lambda own: own.suggest(k)),
            AUDIT: (str(k).encode(), lambda own: _worth_a_look(own.audit(k))),
        }
        if requests:
            self._jobs[REQUESTS] = bytes(requests) + read_bytes(requests), lambda own: own.place(requests)
            self._jobs = {REQUESTS: self._jobs[REQUESTS]} | self._jobs

    @property
    def first(self) -> str:
        """The queue that is ready first."""
        return next(iter(self._jobs))

    def start(self) -> None:
        """Take the queues that the cache has, and start to work out the others."""
        for name in self._jobs:
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # it is missing, or damaged
                stored = json.loads(self._cache_file(name).read_bytes())
                self.ready[name] = Queue([*map(Proposal.from_cells, stored["rows"])], stored["problems"])
        threading.Thread(target=self._work, name="review queues", daemon=True).start()

    def stop(self) -> None:
        """Start on no further queue."""
        self._stopped.set()

    @contextlib.contextmanager
    def predictor(self, decisions: Decisions | None) -> Iterator[BasePredictor]:
        """Wait for the predictor, and give it with these decisions counted."""
        with self._lock:
            self._predictor.set_decisions(decisions)
            yield self._predictor

    def _work(self) -> None:
        for name, (_, ask) in self._jobs.items():
            if name in self.ready or self._stopped.is_set():
                continue
            self.busy_with = name
            try:
                with self.predictor(None) as predictor:
                    queue = Queue.from_table(ask(predictor))
                self._store(name, queue)
            except InputError as error:
                queue = Queue(problems=[str(error)])
            except Exception as error:
                logger.exception("The queue %r could not be made.", name)
                queue = Queue(problems=[f"This queue could not be made: {error!r}. The terminal has the details."])
            self.ready[name], self.busy_with = queue, None
        if not self._stopped.is_set():
            self._warm_up()

    def _warm_up(self) -> None:
        """Place a term that nobody asked for, so that the encoder is loaded when someone does."""
        with self.predictor(None) as predictor, contextlib.suppress(InputError):
            term = predictor.entities[0]
            definition = f"{term.description} {time.ctime()}"  # a text that the cache of vectors cannot have
            predictor.place(pd.DataFrame([{"name": term.label, "definition": definition}]))

    def _store(self, name: str, queue: Queue) -> None:
        content = {"rows": [row.to_cells() for row in queue.rows], "problems": queue.problems}
        try:
            with atomic_file(self._cache_file(name)) as draft:
                draft.write_text(json.dumps(content), encoding="utf-8")
        except OSError as error:
            logger.warning("The queue %r could not be kept for the next start: %s", name, error)

    def _cache_file(self, name: str) -> Path:
        digest = hashlib.sha256(self._fingerprint + self._jobs[name][0]).hexdigest()
        return cache_directory("queues") / f"{name}-{digest}.json"

    @cached_property
    def _fingerprint(self) -> bytes:
        """A hash of all that the queues depend on: our code, the text, the facts and the weights."""
        predictor, graph = self._predictor, self._predictor.graph
        digest = hashlib.sha256(repr((CACHE_FORMAT, predictor.entities.digest, graph.relations.digest)).encode())
        # The version's number is not enough, since the package is installed from a clone.
        for source in sorted(Path(__file__).parents[1].rglob("*.py")):
            digest.update(source.read_bytes())
        digest.update(repr(predictor.schema).encode() + predictor.facts.triples.tobytes())
        for value in (graph.rejected, *predictor.model.state_dict().values()):
            if isinstance(value, torch.Tensor) and value.numel():
                digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.digest()
