"""Frames of Blocksworld: the towers as they stand, beside the goal."""

import colorsys
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.golog.codegen.layout import Layout
from fastenv.golog.domains.blocks.towers import Supports, towers_of
from fastenv.golog.domains.canvas import FAINT, Canvas, Colour, Frame
from fastenv.golog.model import fluent_values

_BLOCK, _MARGIN, _FOOT = 48, 16, 48  # pixels
_MOST_ROOM = 480  # the side of the square in which a panel's towers stand
_SMALLEST_LABEL = 7
_MOST_COLUMNS = 12  # up to this many blocks, each has its own spot on the table, so that towers stay put
_GOLDEN_TURN = 0.381966  # between the hues of consecutive blocks


@dataclasses.dataclass(frozen=True)
class Renderer:
    layout: Layout
    names: Sequence[str]
    goal: Supports

    def text(self, params: Any, state: NDArray[np.uint32]) -> str:
        panels = {"now": towers_of(self._supports(state)), "goal": self._goal_towers()}
        height = max(len(tower) for towers in panels.values() for tower in towers)
        width = max(map(len, self.names))
        columns = []
        for title, towers in panels.items():
            levels = [
                " ".join(f"[{tower[level]:{width}}]" if level < len(tower) else " " * (width + 2) for tower in towers)
                for level in reversed(range(height))
            ]
            table = "=" * max(len(levels[0]), len(title))
            columns.append([line.ljust(len(table)) for line in (*levels, table, title)])
        return "\n".join("    ".join(parts).rstrip() for parts in zip(*columns, strict=True))

    def rgb(self, params: Any, state: NDArray[np.uint32]) -> Frame:
        room = self._room
        canvas = Canvas(2 * room + 4 * _MARGIN, _MARGIN + room + _FOOT)
        canvas.box(room + 2 * _MARGIN - 1, _MARGIN, 2, room + _FOOT - _MARGIN, FAINT)
        self._panel(canvas, _MARGIN, "now", towers_of(self._supports(state)))
        self._panel(canvas, room + 3 * _MARGIN, "goal", self._goal_towers())
        return canvas.frame()

    @property
    def _room(self) -> int:
        return min(len(self.names) * _BLOCK, _MOST_ROOM)

    def _supports(self, state: NDArray[np.uint32]) -> Supports:
        values = fluent_values(self.layout, state)
        return {block: values[f"loc({block})"] for block in self.names}

    def _goal_towers(self) -> list[list[str]]:
        return towers_of({block: self.goal[block] for block in self.names if block in self.goal})

    def _panel(self, canvas: Canvas, left: int, title: str, towers: Sequence[Sequence[str]]) -> None:
        room = self._room
        table, numbers = _MARGIN + room, {block: number for number, block in enumerate(self.names)}
        canvas.box(left, table, room, 8, "#8a6d4b", 2)
        canvas.label(left + room / 2, table + 28, title, 18)
        if len(self.names) <= _MOST_COLUMNS:
            count, columns = len(self.names), [numbers[tower[0]] for tower in towers]
        else:
            count, columns = max(len(towers), 1), list(range(len(towers)))
        pitch = min(_BLOCK, room / count)
        width, height = 0.9 * pitch, min(max(0.9 * pitch, _BLOCK / 2), room / max(map(len, towers), default=1))
        size = min(0.6 * width, 1.3 * width / len(self.names[-1]), max(0.6 * height, min(0.9 * height, 12)))
        for column, tower in zip(columns, towers, strict=True):
            x = left + room / 2 + (column + 0.5 - count / 2) * pitch
            for level, block in enumerate(tower, 1):
                top = table - level * height
                canvas.box(x - width / 2, top, width, 0.96 * height, _colour(numbers[block]), min(width, height) / 8)
                if size >= _SMALLEST_LABEL:
                    canvas.label(x, top + 0.45 * height, block, size)


def _colour(number: int) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(number * _GOLDEN_TURN % 1, 0.7, 0.65))
