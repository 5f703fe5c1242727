"""Frames of the elevator: its shaft, with a button at each floor."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.golog.codegen.layout import Layout
from fastenv.golog.domains.canvas import FAINT, INK, Canvas, Frame
from fastenv.golog.model import fluent_values

_WIDTH, _MARGIN, _SHAFT_LEFT, _SHAFT_WIDTH = 224, 16, 80, 64  # pixels
_TALLEST_FLOOR, _LOWEST_FLOOR, _HEIGHT = 56, 12, 640
_SHAFT, _DOOR, _LIGHT, _CALL = "#e4e1d9", "#6f93c4", "#fff1b8", "#f0702a"


@dataclasses.dataclass(frozen=True)
class Renderer:
    layout: Layout
    floors: int

    def text(self, params: Any, state: NDArray[np.uint32]) -> str:
        values, digits = fluent_values(self.layout, state), len(str(self.floors - 1))
        car = "[  ]" if values["door_open()"] else "[><]"
        return "\n".join(
            f"{floor:{digits}} |{car if floor == values['at()'] else '':4}|" + " *" * values[f"on({floor})"]
            for floor in reversed(range(self.floors))
        )

    def rgb(self, params: Any, state: NDArray[np.uint32]) -> Frame:
        values = fluent_values(self.layout, state)
        storey = max(_LOWEST_FLOOR, min(_TALLEST_FLOOR, _HEIGHT // self.floors // 2 * 2))
        ground = _MARGIN + self.floors * storey
        canvas = Canvas(_WIDTH, ground + _MARGIN)
        for floor in range(self.floors):
            middle = ground - (floor + 0.5) * storey
            canvas.box(_MARGIN, middle - storey / 2, _WIDTH - 2 * _MARGIN, 1, FAINT)
            canvas.label((_MARGIN + _SHAFT_LEFT) / 2, middle, str(floor), min(20, 0.8 * storey))
            colour, radius = (_CALL, min(11, 0.4 * storey)) if values[f"on({floor})"] else (FAINT, min(6, 0.2 * storey))
            canvas.disc((_SHAFT_LEFT + _SHAFT_WIDTH + _WIDTH - _MARGIN) / 2, middle, radius, colour)
        canvas.box(_SHAFT_LEFT, _MARGIN, _SHAFT_WIDTH, ground - _MARGIN, _SHAFT)
        canvas.box(_MARGIN, ground, _WIDTH - 2 * _MARGIN, 3, INK)
        _car(canvas, ground - (values["at()"] + 1) * storey, storey, values["door_open()"])
        return canvas.frame()


def _car(canvas: Canvas, top: int, height: int, door_open: bool) -> None:
    left, width, rim = _SHAFT_LEFT + 6, _SHAFT_WIDTH - 12, 2
    canvas.box(left + width / 2 - 1, _MARGIN, 2, top - _MARGIN, INK)
    canvas.box(left, top, width, height, INK, rim)
    canvas.box(left + rim, top + rim, width - 2 * rim, height - 2 * rim, _LIGHT if door_open else INK)
    leaf = 6 if door_open else width / 2 - rim - 0.5
    for edge in (left + rim, left + width - rim - leaf):
        canvas.box(edge, top + rim, leaf, height - 2 * rim, _DOOR)
