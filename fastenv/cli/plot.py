"""`fastenv plot`"""

from pathlib import Path
from typing import Annotated

import typer

from fastenv.cli import options, terminal

_RUNS = "Ids, latest, .npz files or per-episode CSV files. By default the newest run of each algorithm."
_TO = "A .png, .svg or .pdf; by default plots/comparison.png in the output folder."


def plot(
    names: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help=_RUNS)] = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help=_TO)] = None,
    title: Annotated[str, typer.Option(help="Above the plot.")] = "",
    output: options.Output = options.DEFAULT_OUTPUT,
) -> None:
    """Compare the learning curves of saved runs."""
    from fastenv import plots, runs

    to = to or output / "plots" / "comparison.png"
    plots.require_savable(to)
    curves = [runs.read_curve(run, output) for run in names or runs.newest_of_each_algorithm(output)]
    plots.save(plots.learning_curves(curves, title), to)
    rows = ([curve.label, f"{curve.agents:,}", terminal.interval(*curve.final_return)] for curve in curves)
    terminal.table(["run"], ["agents", "return, last tenth"], rows)
    terminal.say("", f"Drawn in {to}")
