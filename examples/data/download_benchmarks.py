"""Fill a data folder for examples/benchmarks/reproduce.py from the named datasets' downloads.

Usage: python examples/data/download_benchmarks.py DATA [NAME ...] [--wordnet /usr/share/wordnet]
"""

import tempfile
from pathlib import Path

import click
from derive_wordnet_text import write_derived_text

from pykeen_ate.datasets import FB13Text, FB15k237Text, FB15kText, WN11Text, WN18RRText, WN18Text
from pykeen_ate.errors import InputError

BENCHMARKS = {
    benchmark.__name__.lower().removesuffix("text"): benchmark
    for benchmark in (WN11Text, WN18Text, WN18RRText, FB13Text, FB15kText, FB15k237Text)
}


def download(name: str, data: Path, wordnet: Path | None) -> None:
    """Make the benchmark's folder, whole or not at all."""
    data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data, prefix=f".{name}.") as draft:
        dataset, folder = BENCHMARKS[name](cache_root=draft), Path(draft, f"{name}text")
        if wordnet is not None and name.startswith("wn"):
            write_derived_text(dataset, wordnet, folder / "entities.tsv")
        folder.rename(data / name)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS), case_sensitive=False))
@click.option(
    "--wordnet",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="WordNet 3.0, from which to add the aliases and WN11's glosses.",
)
def main(data: Path, names: tuple[str, ...], wordnet: Path | None) -> None:
    """Download the benchmarks that the folder lacks."""
    for name in names or BENCHMARKS:
        if (data / name).exists():
            click.echo(f"Left {data / name} as it is.")
            continue
        try:
            download(name, data, wordnet)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
