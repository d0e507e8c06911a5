"""Running one function per shard: in this process, on the local cores, or on a Dask cluster."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator

from pykeen_ate.cluster import Submit, in_order, on_cluster
from pykeen_ate.mentions.corpus_linker import CorpusLinker
from pykeen_ate.mentions.documents import Document
from pykeen_ate.mentions.shards import Shard

__all__ = ["link_shards"]

_IDLE_SECONDS = 60
# What a local worker process links with.
_worker_state: dict[str, CorpusLinker] = {}


def link_shards(
    linker: CorpusLinker, tasks: Iterable[tuple[int, list[Document]]], *, workers: int | None, scheduler: str | None
) -> Generator[tuple[int, Shard], None, None]:
    """Link numbered lists of documents, in order, reading only a few ahead.

    Documents and results travel with the tasks, so the workers need no access to the corpus or the index.
    """
    import joblib

    tasks = iter(tasks)
    first_tasks = list(itertools.islice(tasks, 2))
    tasks, is_small = itertools.chain(first_tasks, tasks), len(first_tasks) < 2
    workers = workers or joblib.cpu_count()
    if scheduler is None and (workers == 1 or is_small):
        yield from ((number, linker.link(documents)) for number, documents in tasks)
        return
    with on_cluster(scheduler, linker.link) if scheduler else _on_cores(linker, workers) as (submit, capacity):
        yield from in_order(submit, capacity, tasks)


def _start_worker(linker: CorpusLinker) -> None:
    _worker_state["linker"] = linker


def _link_in_worker(documents: list[Document]) -> Shard:
    return _worker_state["linker"].link(documents)


@contextlib.contextmanager
def _on_cores(linker: CorpusLinker, workers: int) -> Iterator[tuple[Submit, int]]:
    # Unlike multiprocessing, loky neither forks a process that has torch's threads nor runs the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    # The timeout ends the workers of a run that was killed.
    pool = ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, initializer=_start_worker, initargs=(linker,))
    try:
        yield (lambda documents: pool.submit(_link_in_worker, documents)), workers
    finally:
        pool.shutdown()
