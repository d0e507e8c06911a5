"""Time and memory of indexing a corpus, and of indexing many copies of it.

    python examples/benchmarks/corpus_speed.py DATA CORPUS_FILE --copies 1 --copies 10

Each size is built in a new process, so that the peak memory is its own. This needs Linux or macOS.
"""

import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import click

from pykeen_ate.mentions import build_index
from pykeen_ate.text.table import TextTable


def measure(entities: TextTable, corpus: Path, copies: int, workers: int) -> dict[str, float]:
    """Index a folder of links to one corpus file."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "corpus")
        folder.mkdir()
        for copy in range(copies):
            (folder / f"{copy}-{corpus.name}").symlink_to(corpus.resolve())
        start = time.perf_counter()
        index = build_index(entities, folder, Path(scratch, "index"), workers=workers)
        seconds = time.perf_counter() - start
        usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        return {
            "copies": copies,
            "words": index.counts["words"],
            "rows": index.counts["rows"],
            "seconds": seconds,
            "cpu_seconds": sum(usage.ru_utime + usage.ru_stime for usage in usages),
            "words_per_second_and_core": index.counts["words"] / seconds / workers,
            "peak_mb": max(usage.ru_maxrss for usage in usages) / (2**20 if sys.platform == "darwin" else 2**10),
            "index_mb": sum(path.stat().st_size for path in index.path.rglob("*.parquet")) / 2**20,
        }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("corpus", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--copies", multiple=True, default=(1, 10), type=int, show_default=True)
@click.option("--workers", default=1, show_default=True)
def main(data: Path, corpus: Path, copies: tuple[int, ...], workers: int) -> None:
    """Print one line for each size."""
    # Imported here, so that the measured processes do not load torch.
    from pykeen_ate.datasets import TextDataset

    entities = TextDataset.from_path(data).entities
    for number in copies:
        with concurrent.futures.ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver")) as pool:
            figures = pool.submit(measure, entities, corpus, number, workers).result()
        click.echo("  ".join(f"{name} {value:,.0f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
