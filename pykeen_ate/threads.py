"""Sharing out the cores. NumPy and SciPy use one each, but let other threads run meanwhile."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController

from pykeen_ate.cluster import in_order

__all__ = ["count_workers", "in_threads", "one_thread"]

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Each worker holds a batch, and more would mostly wait for Python's lock.
_MAX_WORKERS = 4


class _SerialBlas:
    """Keeps NumPy's products on their caller's thread. That holds for the whole process, so the last user ends it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(internal_api="openblas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_SERIAL_BLAS = _SerialBlas()


def count_workers() -> int:
    """Say how many batches may run at once. :func:`torch.set_num_threads` limits them."""
    return min(torch.get_num_threads(), _MAX_WORKERS)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Compute on the caller's thread alone, which is faster for many small products."""
    with _SERIAL_BLAS, contextlib.ExitStack() as stack:
        if (threads := torch.get_num_threads()) > 1:
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        yield


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Do as :func:`map`, without gradients. The workers share out PyTorch's threads, and must draw no random number."""
    work = torch.no_grad()(work)
    if workers < 2:
        yield from map(work, items)
        return
    threads = torch.get_num_threads()
    with _SERIAL_BLAS, contextlib.ExitStack() as stack:
        # What a worker sets is also the default for threads that start later.
        stack.callback(torch.set_num_threads, threads)
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(max(1, threads // workers),))
        stack.callback(pool.shutdown, cancel_futures=True)
        results = in_order(lambda item: pool.submit(work, item), workers, enumerate(items))
        yield from (result for _, result in results)
