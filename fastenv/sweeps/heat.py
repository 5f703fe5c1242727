"""A sweep as a heat map."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastenv.sweeps.results import METRICS, Sweep, sign_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LABELLED = 10  # cells along a side
_LONGEST_LEVEL_LABEL = 7  # letters
_PANELS_IN_A_ROW = 3


def heat_map(sweep: Sweep, metric: str | None = None, axes: Sequence[str] | None = None) -> "Figure":
    """A panel for each algorithm over two `axes`, by default the longest. With fewer, the algorithms are the rows.

    A cell is the mean over the seeds of the best configuration with those values. Brighter is better.
    """
    from matplotlib import colormaps
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure

    grid, metric = sweep.grid, metric or sweep.metric
    shown = sorted(grid.swept, key=lambda name: -len(grid.axes[name]))[:2] if axes is None else list(axes)
    if len(shown) > 2 or len(set(shown) & set(grid.axes)) < len(shown):
        raise ValueError(f"axes must be at most two of {', '.join(grid.axes)}, not {axes!r}")
    values = np.array([best_cells(sweep, metric, algorithm, shown) for algorithm in grid.algorithms])
    ticks = [(name, list(map(f"{{:.{grid.digits(name)}g}}".format, grid.axes[name]))) for name in shown]
    if len(shown) == 2:
        panels, (rows, columns) = dict(zip(grid.algorithms, values, strict=True)), ticks
    else:
        panels = {"": values.reshape(len(values), -1)}
        rows, columns = ("", list(grid.algorithms)), ticks[0] if ticks else ("", [""])
    finite = values[np.isfinite(values)]
    scale = Normalize(*((finite.min(), finite.max()) if finite.size else (0, 1)))
    colours = colormaps["viridis" if sign_of(metric) > 0 else "viridis_r"].with_extremes(bad="0.85")
    across, down = min(len(panels), _PANELS_IN_A_ROW), -(-len(panels) // _PANELS_IN_A_ROW)
    width = max(3.6, 0.9 + 0.55 * min(len(columns[1]), _MOST_LABELLED))
    figure = Figure(figsize=(max(7, 1.2 + width * across), 0.8 + 3.6 * down), dpi=100, layout="constrained")
    for place, (title, cells) in enumerate(panels.items(), 1):
        panel = figure.add_subplot(down, across, place, title=title)
        image = panel.imshow(cells, colours, scale, aspect="auto", origin="lower" if title else "upper")
        _label(panel, image, cells, rows, columns)
    figure.colorbar(image, ax=figure.axes, label=METRICS[metric])
    hidden = [name for name in grid.swept if name not in shown]
    over = f"mean of {len(grid.seeds):,} seeds" if len(grid.seeds) > 1 else "one seed"
    heading = f"{textwrap.shorten(sweep.name[-50:], 50)}: {metric}, {over}"
    figure.suptitle(heading + f"\nat the best {', '.join(hidden)}" * bool(hidden), parse_math=False, weight="bold")
    return figure


def best_cells(sweep: Sweep, metric: str, algorithm: str, shown: Sequence[str]) -> NDArray[np.float64]:
    """An array over the shown axes, of the best mean along all the others."""
    grid, sign = sweep.grid, sign_of(metric)
    span, names = grid.spans[algorithm], list(grid.axes)
    merit = sign * sweep.means(metric)[span.start : span.stop].reshape(grid.shape(algorithm))
    merit = np.moveaxis(merit, [names.index(name) for name in shown], range(len(shown)))
    best = np.fmax.reduce(merit, axis=tuple(range(len(shown), merit.ndim)))
    return np.broadcast_to(sign * best, [len(grid.axes[name]) for name in shown])


def _label(panel: Any, image: Any, cells: NDArray[Any], *sides: tuple[str, list[str]]) -> None:
    for axis, (name, labels) in zip((panel.yaxis, panel.xaxis), sides, strict=True):
        every = -(-len(labels) // _MOST_LABELLED)
        axis.set_ticks(range(0, len(labels), every), labels[::every], size=8)
        axis.set_label_text(name)
    if max(map(len, sides[1][1])) > _LONGEST_LEVEL_LABEL:
        panel.tick_params("x", labelrotation=45)
    if max(cells.shape) <= _MOST_LABELLED:
        for (row, column), value in np.ndenumerate(cells):
            dark = np.isfinite(value) and np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1)) < 0.5
            text = "n/a" if np.isnan(value) else f"{value:z.4g}" if abs(value) >= 1 else f"{value:z.2g}"
            panel.text(column, row, text, ha="center", va="center", size=8, color="white" if dark else "black")
