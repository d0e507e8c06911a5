"""Time and memory of `read`, beside the run's encoder alone on the same sentences.

    python examples/benchmarks/reading_speed.py RUN CORPUS.jsonl --documents 200 --documents 2000

RUN was trained with a corpus. Each size is read in a new process, so that the peak memory is its own. Times are CPU
times, without loading the run and the encoder. This needs Linux or macOS.
"""

import concurrent.futures
import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import click
from smart_open import open as open_compressed


def measure(run: Path, corpus: Path, count: int, with_encoder: bool) -> dict[str, float]:
    """Read a JSONL file's first so many documents."""
    import pykeen_ate
    from pykeen_ate.mentions.readers import Corpus
    from pykeen_ate.mentions.sentences import split_sentences

    predictor = pykeen_ate.load(run)
    with tempfile.TemporaryDirectory() as folder, open_compressed(corpus, "rb") as file:
        first, documents = Path(folder, "first.jsonl"), Path(folder, "documents.jsonl")
        first.write_bytes(next(file))
        documents.write_bytes(b"".join(itertools.islice(file, count)))
        predictor.read(first)  # loads the encoder

        start = time.process_time()
        predictor.read(documents)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        sentences = [sentence.text for document in Corpus(documents) for sentence in split_sentences(document)]
    words = sum(len(sentence.split()) for sentence in sentences)
    figures = {"documents": count, "words": words, "read_seconds": seconds, "peak_mb": peak}
    if with_encoder:
        encoder = predictor.model.text.encoded.vectorizer._load()
        start = time.process_time()
        encoder.encode(sentences, show_progress_bar=False)
        figures["encoder_seconds"] = time.process_time() - start
    return figures


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.argument("corpus", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--documents", "sizes", multiple=True, default=(200, 2000), type=int, show_default=True)
def main(run: Path, corpus: Path, sizes: tuple[int, ...]) -> None:
    """Print one line for each size. The encoder alone is timed on the smallest."""
    for count in sizes:
        with concurrent.futures.ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
            figures = pool.submit(measure, run, corpus, count, count == min(sizes)).result()
        click.echo("  ".join(f"{name} {value:,.1f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
