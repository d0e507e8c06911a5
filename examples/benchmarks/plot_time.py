"""Draw the docs' plot of accuracy against time, from the results of ``reproduce.py DATA time``.

python examples/benchmarks/plot_time.py
"""

from pathlib import Path

import click
from matplotlib import rc_context
from matplotlib.figure import Figure
from tables import PUBLISHED, TIME_CURVES, Results

HERE = Path(__file__).parent


@click.command(help=__doc__)
@click.option("--results", type=click.Path(exists=True, path_type=Path), default=HERE / "results")
@click.option("--out", type=click.Path(path_type=Path), default=HERE.parents[1] / "docs" / "time.svg")
def main(results: Path, out: Path) -> None:
    """Draw a line for each model, and the published figure."""
    stored, figure = Results(results), Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for model, runs in TIME_CURVES.items():
        costs = [stored.get(run, "cost") for run in runs]
        if not all(costs) or any(cost["stages_reused"] for cost in costs):
            raise click.ClickException(f"The runs of {model} are missing, or reused stages. Run the table `time`.")
        minutes = [cost["seconds"] * cost["threads"] / 60 for cost in costs]
        axes.plot(minutes, [stored.get(run, "test", "mrr") for run in runs], marker="o", label=model)
    axes.axhline(PUBLISHED["simkgc"]["wn18rr"], color="grey", linestyle="--", label="SimKGC (published; GPU hours)")
    axes.set(xlabel="core-minutes of the whole run", ylabel="test MRR on WN18RR", xlim=(0, None), ylim=(0, 0.8))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "time"}):  # the same results give the same file
        figure.savefig(out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
