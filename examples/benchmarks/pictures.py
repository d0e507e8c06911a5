"""Draw the manual's two charts into `docs/`. This needs matplotlib.

python examples/benchmarks/pictures.py accuracy
python examples/benchmarks/pictures.py attention RUN HEAD RELATION TAIL
"""

from pathlib import Path

import click
from fusion_tables import ON_WN18RR
from matplotlib import colormaps, pyplot
from tables import Results

import pykeen_ate

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
#: Test MRR on WN18RR. These models were trained on GPUs, so they have no place on the axis of CPU time.
PUBLISHED = {"the best that we know (published, on GPUs)": 0.742, "SimKGC (published, on GPUs)": 0.671}
DOTS_PER_INCH = 110


@click.group(help=__doc__)
def main() -> None:
    """Choose a chart."""


@main.command()
def accuracy() -> None:
    """Plot the stored MRR of our models on WN18RR against their CPU time."""
    results = Results(HERE / "results")
    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    for title, mrr in PUBLISHED.items():
        axes.axhline(mrr, color="grey", linestyle="--", linewidth=1)
        axes.annotate(title, (0, mrr), (4, 3), textcoords="offset points", color="dimgrey")
    for run in ON_WN18RR:
        point = results.get(run, "cost", "cpu_seconds") / 60, results.get(run, "test", "mrr")
        axes.scatter(*point, color="tab:blue", zorder=3)
        axes.annotate(run.model, point, (0, -15), textcoords="offset points", ha="center")
    axes.margins(x=0.15)
    axes.set(
        xlim=0, ylim=(0.4, 0.8), ylabel="test MRR on WN18RR", xlabel="minutes on one core, once the text is encoded"
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "accuracy.png", dpi=DOTS_PER_INCH)


@main.command()
@click.argument("run", type=click.Path(exists=True))
@click.argument("triple", nargs=3)
def attention(run: str, triple: tuple[str, str, str]) -> None:
    """Shade each word that an AATE run reads for a triple by its weight."""
    texts = pykeen_ate.load(run).explain(*triple).attention
    figure, axes = pyplot.subplots(figsize=(7, 1.2))
    axes.set(ylim=(len(texts) - 0.5, -0.5))
    axes.axis("off")
    for line, text in enumerate(texts):
        previous = axes.text(0, line, f"{text.role}:".ljust(8), family="monospace", color="dimgrey", va="center")
        for word, weight in zip(text.words, text.weights, strict=True):
            box = {"facecolor": colormaps["Oranges"](0.7 * weight / max(text.weights)), "linewidth": 0, "pad": 2}
            place = {"xycoords": previous, "textcoords": "offset points", "va": "center"}
            previous = axes.annotate(word, (1, 0.5), (5, 0), bbox=box, **place)
    figure.savefig(DOCS / "attention.png", dpi=DOTS_PER_INCH, bbox_inches="tight")


if __name__ == "__main__":
    main()
