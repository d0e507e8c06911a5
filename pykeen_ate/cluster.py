"""Running one function for each shard of some work on a Dask cluster."""

import collections
import contextlib
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pykeen_ate.errors import InputError, require_extra

__all__ = ["Submit", "in_order", "on_cluster"]

Key = TypeVar("Key")
#: Takes a shard's input, and gives a future of its result.
Submit = Callable[[Any], Any]

_CONNECT_SECONDS = 10


def in_order(submit: Submit, capacity: int, shards: Iterable[tuple[Key, Any]]) -> Iterator[tuple[Key, Any]]:
    """Yield each shard's key and result, reading only a few more shards ahead than can run at once."""
    pending: collections.deque[tuple[Key, Any]] = collections.deque()
    for key, shard in shards:
        pending.append((key, submit(shard)))
        if len(pending) >= 2 * capacity:
            key, future = pending.popleft()
            yield key, future.result()
    yield from ((key, future.result()) for key, future in pending)


@contextlib.contextmanager
def on_cluster(scheduler: str, work: Callable[[Any], Any]) -> Iterator[tuple[Submit, int]]:
    """Yield what submits a shard to ``work``, and how many run at once. A lost worker costs only its shards.

    :param work: is sent once, with whatever it holds
    """
    distributed = require_extra("distributed", extra="dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler} ({error}).") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sending large graph")
        client.wait_for_workers(1)
        # The inputs are part of the tasks, which the scheduler keeps and runs again if their worker is lost.
        # Scattered data would be gone with it. As bytes, they are not searched for further tasks.
        remote = client.submit(pickle.loads, pickle.dumps(work), pure=False)

        def submit(shard: Any) -> Any:
            return client.submit(_run, remote, pickle.dumps(shard), pure=False)

        try:
            yield submit, sum(client.nthreads().values())
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise InputError(
                f"The Dask cluster at {scheduler} gave up on a shard ({type(error).__name__}): its scheduler is gone, "
                "or its workers keep dying. The same command goes on from the finished shards."
            ) from error


def _run(work: Callable[[Any], Any], shard: bytes) -> Any:
    return work(pickle.loads(shard))
