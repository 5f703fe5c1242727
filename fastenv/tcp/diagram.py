"""A machine's state diagram, as a Matplotlib figure and as the frames of `rgb_array` rendering."""

import collections
import dataclasses
import functools
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.tcp import routing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STATES, MOST_EDGES = 200, 1000
_MOST_PIXELS = 6000  # along a side
_MARGIN = 0.25  # inches
_STATE_SIZE, _LABEL_SIZE, _TITLE_SIZE = 9, 8, 11  # points
_LETTERS, _LINES = 30, 3  # in a name
_INK, _PEER, _FAINT, _CHOSEN = "#22303c", "#b8641a", "#8794a0", "#1f6fd0"
_PLAIN, _CURRENT, _ENDED = "#f2f5f8", "#ffd966", "#9fdca8"

Choices = Mapping[int, Collection[str]]


class Edge(NamedTuple):
    start: int
    end: int
    label: str
    by_peer: bool


@dataclasses.dataclass(frozen=True)
class Diagram:
    states: tuple[str, ...]
    places: tuple[tuple[float, float], ...]
    edges: tuple[Edge, ...]

    @classmethod
    def of(
        cls,
        states: Sequence[str],
        start: str,
        moves: Sequence[tuple[str, str, str]],
        peer_moves: Sequence[tuple[str, float, str, str]],
        positions: Mapping[str, tuple[float, float]] | None,
    ) -> "Diagram":
        rows = {state: row for row, state in enumerate(states)}
        edges = [Edge(rows[state], rows[to], action, False) for state, action, to in moves]
        edges += [Edge(rows[state], rows[to], f"{sends} {odds:g}", True) for state, odds, sends, to in peer_moves]
        if positions:
            places = [positions[state] for state in states]
        else:
            places = routing.layers(len(states), rows[start], [(edge.start, edge.end) for edge in edges])
        return cls(tuple(states), tuple((x, y) for x, y in places), tuple(edges))

    @property
    def drawable(self) -> bool:
        return len(self.states) <= MOST_STATES and len(self.edges) <= MOST_EDGES

    def figure(
        self, policy: Choices | None = None, fills: Mapping[int, str] | None = None, title: str = ""
    ) -> "Figure":
        """The diagram. `policy` gives the actions to mark in each row, and `fills` the colour of a state."""
        if not self.drawable:
            raise ValueError(
                f"a diagram shows at most {MOST_STATES} states and {MOST_EDGES:,} moves, "
                f"not {len(self.states):,} and {len(self.edges):,}"
            )
        texts = [_state_text(name, policy.get(row, ()) if policy else ()) for row, name in enumerate(self.states)]
        arrows = self._arrows(policy)
        arrangement = routing.Arrangement(
            np.array(self.places, float),
            _sizes(texts, _STATE_SIZE) + 0.14,
            [(start, end) for start, end, _ in arrows],
            _sizes(list(arrows.values()), _LABEL_SIZE) + 0.02,
        )
        axes = _page(*arrangement.bounds(), title, self._key(policy))
        for row, text in enumerate(texts):
            _draw_state(axes, arrangement.centres[row], arrangement.boxes[row], text, (fills or {}).get(row, _PLAIN))
        for ((_, _, colour), label), curve, spot in zip(
            arrows.items(), arrangement.curves, arrangement.spots, strict=True
        ):
            _draw_arrow(axes, curve, spot, label, colour)
        return axes.figure

    def frame(self, row: int, terminal: bool) -> NDArray[np.uint8]:
        """(height, width, 3) pixels, with the current state lit."""
        return _pixels(self, row, terminal).copy()

    def _arrows(self, policy: Choices | None) -> dict[tuple[int, int, str], str]:
        """Labels by start, end and colour: moves that would look alike share an arrow."""
        labels = collections.defaultdict(list)
        for start, end, label, by_peer in self.edges:
            own = _INK if policy is None else _CHOSEN if label in policy.get(start, ()) else _FAINT
            labels[start, end, _PEER if by_peer else own].append(label)
        return {key: _wrapped("↺ " * (key[0] == key[1]) + " | ".join(each)) for key, each in labels.items()}

    def _key(self, policy: Choices | None) -> str:
        key = "solid: the agent's moves" + (", blue where the policy takes them (▸)" if policy else "")
        return key + "\ndashed: the peer's moves, with their probability" * any(edge.by_peer for edge in self.edges)


@functools.lru_cache(maxsize=64)
def _pixels(diagram: Diagram, row: int, terminal: bool) -> NDArray[np.uint8]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure = diagram.figure(fills={row: _ENDED if terminal else _CURRENT})
    figure.set_dpi(figure.dpi * 0.72)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[:, :, :3].copy()


def _state_text(name: str, actions: Collection[str]) -> str:
    choice = " | ".join(actions) if len(actions) <= 3 else f"{len(actions)} actions tie"
    return _wrapped(name) + (f"\n{_wrapped(f'▸ {choice}')}" if actions else "")


def _wrapped(text: str, letters: int = _LETTERS) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, letters, max_lines=_LINES, placeholder="…")


def _sizes(texts: Sequence[str], points: float, weight: Any = "normal") -> routing.Points:
    """(texts, 2) widths and heights, in inches."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, sizes = FontProperties(size=points, weight=weight), []
    for lines in (text.split("\n") for text in texts):
        width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
        sizes.append((1.05 * width, 1.2 * points * len(lines)))  # hinting widens small letters
    return np.reshape(sizes, (-1, 2)) / 72


def _page(low: routing.Points, high: routing.Points, title: str, key: str) -> Any:
    """Axes in inches, y downwards, with the title above these bounds and the key below."""
    from matplotlib.figure import Figure

    title = _wrapped(title, 70)
    (title_size,), (key_size,) = _sizes([title], _TITLE_SIZE, "bold"), _sizes([key], _LABEL_SIZE)
    middle, width = (low[0] + high[0]) / 2, max(high[0] - low[0], title_size[0], key_size[0]) + 2 * _MARGIN
    top, bottom = low[1] - _MARGIN - (title_size[1] + _MARGIN) * bool(title), high[1] + 2 * _MARGIN + key_size[1]
    figure = Figure(figsize=(width, bottom - top), dpi=min(100, _MOST_PIXELS / max(width, bottom - top)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(middle - width / 2, middle + width / 2), ylim=(bottom, top))
    axes.set_axis_off()
    _write(axes, (middle, top + _MARGIN + title_size[1] / 2), title, color=_INK, size=_TITLE_SIZE, weight="bold")
    _write(axes, (middle, bottom - _MARGIN - key_size[1] / 2), key, color=_INK, size=_LABEL_SIZE)
    return axes


def _draw_state(axes: Any, centre: routing.Points, size: routing.Points, text: str, fill: str) -> None:
    from matplotlib.patches import FancyBboxPatch

    corner, style = tuple(centre - size / 2), "round,pad=0,rounding_size=0.05"
    axes.add_artist(FancyBboxPatch(corner, size[0], size[1], style, facecolor=fill, edgecolor=_INK, zorder=3))
    _write(axes, centre, text, color=_INK, size=_STATE_SIZE, zorder=4)


def _draw_arrow(axes: Any, curve: routing.Points, spot: routing.Points, label: str, colour: str) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Polygon

    if len(curve) > 1:
        # The shaft stops short of the tip, which a thick line would blunt.
        shaft = np.vstack([curve[:1], curve[np.hypot(*(curve - curve[-1]).T) > 0.07]])
        heading = (curve[-1] - shaft[-1]) / np.hypot(*(curve[-1] - shaft[-1]))
        base, wing = curve[-1] - 0.12 * heading, 0.045 * heading[::-1] * (1, -1)
        dashes: Any = (0, (4, 2)) if colour == _PEER else "solid"
        x, y = np.vstack([shaft, curve[-1] - 0.07 * heading]).T
        axes.add_artist(Line2D(x, y, color=colour, lw=2.4 if colour == _CHOSEN else 1.1, ls=dashes, zorder=1))
        axes.add_artist(Polygon([curve[-1], base + wing, base - wing], color=colour, lw=0.5, zorder=3))
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
    _write(axes, spot, label, color=colour, size=_LABEL_SIZE, bbox=backing, zorder=2)


def _write(axes: Any, place: Any, text: str, **style: Any) -> None:
    axes.text(*place, text, ha="center", va="center", parse_math=False, **style)
