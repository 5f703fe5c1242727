"""A machine's state diagram, as a Matplotlib figure and as the frames of `rgb_array` rendering."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STATES = 200
_COLUMN, _ROW = 2.1, 0.95  # inches
_INK, _PEER, _FAINT, _CHOSEN = "#22303c", "#b8641a", "#a9b3bc", "#1f6fd0"
_PLAIN, _CURRENT, _ENDED = "#f2f5f8", "#ffd966", "#9fdca8"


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
        places = [positions[state] for state in states] if positions else _layers(len(states), rows[start], edges)
        return cls(tuple(states), tuple((x, y) for x, y in places), tuple(edges))

    def figure(
        self,
        policy: Mapping[int, Collection[str]] | None = None,
        fills: Mapping[int, str] | None = None,
        title: str = "",
    ) -> "Figure":
        """The diagram. `policy` gives the actions to mark in each row, and `fills` the colour of a state."""
        from matplotlib.figure import Figure

        if len(self.states) > MOST_STATES:
            raise ValueError(f"a diagram shows at most {MOST_STATES} states, not {len(self.states):,}")
        xs, ys = zip(*self.places, strict=True)
        left, right, top, bottom = (min(xs) - 0.55, max(xs) + 0.55, min(ys) - 0.5 - 0.4 * bool(title), max(ys) + 0.8)
        figure = Figure(figsize=(max(right - left, 2.4) * _COLUMN, (bottom - top) * _ROW), dpi=100)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
        boxes = []
        for row, (name, (x, y)) in enumerate(zip(self.states, self.places, strict=True)):
            chosen = f"\n▸ {' | '.join(policy[row])}" if policy and policy.get(row) else ""
            box = {"boxstyle": "round,pad=0.35", "facecolor": (fills or {}).get(row, _PLAIN), "edgecolor": _INK}
            boxes.append(_write(axes, x, y, name + chosen, color=_INK, size=9, bbox=box, zorder=3))
        figure.draw_without_rendering()  # sizes the boxes, at whose borders the arrows stop
        self._draw_edges(axes, boxes, policy)
        key = "solid: the agent's moves" + (", blue where the policy takes them (▸)" if policy else "")
        key += "\ndashed: the peer's moves, with their probability" * any(edge.by_peer for edge in self.edges)
        _write(axes, (left + right) / 2, bottom - 0.25, key, color=_INK, size=8)
        _write(axes, (left + right) / 2, top + 0.25, title, color=_INK, size=11, weight="bold")
        return figure

    def frame(self, row: int, terminal: bool) -> NDArray[np.uint8]:
        """(height, width, 3) pixels, with the current state lit."""
        return _pixels(self, row, terminal).copy()

    def _draw_edges(self, axes: Any, boxes: list[Any], policy: Mapping[int, Collection[str]] | None) -> None:
        from matplotlib.patches import FancyArrowPatch

        between = collections.Counter(frozenset(edge[:2]) for edge in self.edges)
        drawn: collections.Counter[frozenset[int]] = collections.Counter()
        for edge in self.edges:
            taken = policy is not None and not edge.by_peer and edge.label in policy.get(edge.start, ())
            colour = _PEER if edge.by_peer else _CHOSEN if taken else _FAINT if policy else _INK
            start, end = (np.array(self.places[row], float) for row in edge[:2])
            pair = frozenset(edge[:2])
            drawn[pair] += 1
            if edge.start == edge.end:
                _write(axes, start[0], start[1] + 0.18 + 0.16 * drawn[pair], f"↺ {edge.label}", color=colour, size=8)
                continue
            # Arrows between the same two states, and those that would pass through a third, bow outwards.
            bow = 0.5 * (drawn[pair] - (between[pair] + 1) / 2) + 0.3 * self._is_blocked(edge)
            bow *= 1 if edge.start < edge.end else -1
            arrow = FancyArrowPatch(
                tuple(start),
                tuple(end),
                patchA=boxes[edge.start].get_bbox_patch(),
                patchB=boxes[edge.end].get_bbox_patch(),
                connectionstyle=f"arc3,rad={bow}",
                arrowstyle="-|>",
                mutation_scale=12,
                color=colour,
                linewidth=2.4 if taken else 1.1,
                linestyle=(0, (4, 2)) if edge.by_peer else "solid",
            )
            axes.add_patch(arrow)
            across, down = end - start
            middle = (start + end) / 2 + bow / 2 * np.array([-down * _ROW / _COLUMN, across * _COLUMN / _ROW])
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            _write(axes, middle[0], middle[1], edge.label, color=colour, size=8, bbox=backing, zorder=2)

    def _is_blocked(self, edge: Edge) -> bool:
        places = np.array(self.places, float)
        line = np.linspace(places[edge.start], places[edge.end], 40)
        others = np.delete(places, edge[:2], axis=0)
        return bool((abs(line[:, None] - others) < (0.25, 0.15)).all(axis=2).any())


@functools.lru_cache(maxsize=64)
def _pixels(diagram: Diagram, row: int, terminal: bool) -> NDArray[np.uint8]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure = diagram.figure(fills={row: _ENDED if terminal else _CURRENT})
    figure.set_dpi(72)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[:, :, :3].copy()


def _write(axes: Any, x: float, y: float, text: str, **style: Any) -> Any:
    return axes.text(x, y, text, ha="center", va="center", parse_math=False, **style)


def _layers(count: int, start: int, edges: Sequence[Edge]) -> list[tuple[float, float]]:
    """Each state as far down as it is moves away from the start, and the unreachable ones at the bottom."""
    successors = collections.defaultdict(list)
    for edge in edges:
        successors[edge.start].append(edge.end)
    places: dict[int, tuple[float, float]] = {}
    layer, depth = [start], 0
    while layer:
        places.update({row: (column - (len(layer) - 1) / 2, depth) for column, row in enumerate(layer)})
        following = list(dict.fromkeys(end for row in layer for end in successors[row] if end not in places))
        layer, depth = following or [row for row in range(count) if row not in places], depth + 1
    return [places[row] for row in range(count)]
