"""The time of a first run of TextFusion: importing, reading, encoding, training and ranking the test set.

    python examples/benchmarks/first_run.py DATASET [--no-aliases]

The cache starts empty. It also works with an earlier release of the package, to compare the two.
"""

import os
import tempfile
import time

import click


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True))
@click.option("--aliases/--no-aliases", default=True)
def main(data: str, aliases: bool) -> None:
    """Print the test MRR and the seconds."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYKEEN_ATE_HOME"] = cache
        import pykeen_ate
        from pykeen_ate.datasets import load_dataset
        from pykeen_ate.memory import reuse_freed_memory

        reuse_freed_memory()
        dataset = load_dataset(data)
        if not aliases:
            dataset = dataset.replace(entities=dataset.entities.without("aliases"))
        result = pykeen_ate.train(dataset, "TextFusion", seed=0)
        click.echo(f"MRR {result.get_metric('mrr'):.4f} in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
