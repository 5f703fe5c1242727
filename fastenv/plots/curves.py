"""Learning curves with their confidence bands."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastenv.runs import Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 24
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_WIDTH, _PANEL, _ABOVE, _BELOW, _LEGEND_LINE = 10.0, 3.4, 0.5, 0.7, 0.21  # inches


def learning_curves(curves: Sequence[Curve], title: str = "") -> "Figure":
    """Returns and lengths, side by side."""
    from matplotlib.figure import Figure

    if not 1 <= len(curves) <= MOST_CURVES:
        raise ValueError(f"a plot shows from 1 to {MOST_CURVES} runs, not {len(curves)}")
    # Margins are set by hand: a layout engine would draw the figure twice.
    below = _BELOW + _LEGEND_LINE * len(curves)
    height = _ABOVE + _PANEL + below
    figure = Figure(figsize=(_WIDTH, height), dpi=100)
    margins = {"left": 0.1, "right": 0.975, "wspace": 0.27, "bottom": below / height, "top": 1 - _ABOVE / height}
    panels = figure.subplots(1, 2, gridspec_kw=margins)
    for axes, quantity, label in zip(panels, ("returns", "lengths"), ("return", "steps"), strict=True):
        for index, curve in enumerate(curves):
            mean, margin = getattr(curve, quantity).T
            dashes, colour = divmod(index, len(_COLOURS))
            marker = "o" if len(mean) == 1 else None
            axes.plot(curve.episodes, mean, color=_COLOURS[colour], linestyle=_DASHES[dashes], marker=marker, lw=1.3)
            axes.fill_between(curve.episodes, mean - margin, mean + margin, color=_COLOURS[colour], alpha=0.25, lw=0)
            if marker:  # a band around one point has no width
                axes.vlines(curve.episodes, mean - margin, mean + margin, color=_COLOURS[colour], alpha=0.25, lw=8)
        axes.set(xlabel="episode", ylabel=f"mean {label} per episode")
        axes.locator_params(axis="x", nbins=6, integer=True, min_n_ticks=1)
        axes.ticklabel_format(scilimits=(-3, 5))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    legend = figure.legend(panels[0].lines, [""] * len(curves), loc="lower left", frameon=False, fontsize=9)
    legend.set_bbox_to_anchor((margins["left"] - 0.01, 0))
    for text, curve in zip(legend.get_texts(), curves, strict=True):
        text.set(text=_legend_entry(curve), parse_math=False)
    figure.suptitle(_clipped(title, 90), y=1 - 0.15 / height, parse_math=False, weight="bold")
    return figure


def _legend_entry(curve: Curve) -> str:
    over = f"{curve.agents:,} agents" if curve.agents > 1 else "one agent's episodes"
    return f"{_clipped(curve.label, 70)} (95% band over {over})"


def _clipped(text: str, width: int) -> str:
    return "".join(textwrap.wrap(text, width, max_lines=1, placeholder="…"))
