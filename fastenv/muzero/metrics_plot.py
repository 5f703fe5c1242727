"""A picture of a run's metrics.csv."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastenv import plots
from fastenv.muzero.metrics import Metrics
from fastenv.runs.sheet import Sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BYTES = 50 * 10**6
_PANELS = {
    "mean return in self-play": {"mean_return": "#0072b2"},
    "mean steps per episode": {"mean_length": "#0072b2"},
    "loss": {"policy_loss": "#0072b2", "value_loss": "#d55e00", "reward_loss": "#009e73"},
}
_COLUMNS = ("steps", *(column for columns in _PANELS.values() for column in columns))


def plot_metrics(folder: str | Path, path: str | Path | None = None) -> Path:
    """Draw returns, lengths and losses against steps, by default to metrics.png in the run's folder."""
    folder = Path(folder)
    figure = _figure(read_metrics(folder / "metrics.csv"), folder.resolve().name)
    return plots.save(figure, folder / "metrics.png" if path is None else path)


def read_metrics(path: Path) -> dict[str, NDArray[np.float64]]:
    """The columns that are drawn, with NaN for an empty cell."""
    sheet = Sheet.read(path, "a run's metrics", list(Metrics.__annotations__), MOST_BYTES)
    names, rows = [name.lower() for name in sheet.header.cells], sheet.body()
    columns = {}
    for name in _COLUMNS:
        if name not in names:
            raise sheet.error(sheet.header, f"there is no column {name}")
        place = names.index(name)
        filled = np.array([bool(cell) for cell in sheet.column(rows, place)], np.bool_)
        columns[name] = np.full(len(rows), np.nan)
        columns[name][filled] = sheet.numbers(rows[filled], place, name)
    return columns


def _figure(columns: dict[str, NDArray[np.float64]], title: str) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(12, 3.8), dpi=100)
    margins = {"left": 0.07, "right": 0.98, "wspace": 0.27, "bottom": 0.15, "top": 0.87}
    panels = figure.subplots(1, len(_PANELS), sharex=True, gridspec_kw=margins)
    for axes, (label, colours) in zip(panels, _PANELS.items(), strict=True):
        for name, colour in colours.items():
            if (known := ~np.isnan(columns[name])).any():
                points = columns["steps"][known], columns[name][known]
                marker = "." if known.sum() < 20 else None
                axes.plot(*points, color=colour, lw=1.3, marker=marker, label=name.removesuffix("_loss"))
        if not axes.lines:
            axes.text(0.5, 0.5, "none yet", ha="center", color="grey", transform=axes.transAxes)
        elif len(colours) > 1:
            axes.legend(frameon=False)
        axes.set(xlabel="environment steps", ylabel=label)
        axes.locator_params(axis="x", nbins=5, integer=True)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, parse_math=False, weight="bold")
    return figure
