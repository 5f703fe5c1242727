"""Frames of Pacman: the maze, over a line that says how the game stands."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.golog.codegen.layout import Layout
from fastenv.golog.domains.canvas import Canvas, Frame
from fastenv.golog.domains.maze.grid import CAPSULE, DOT, FLOOR, GHOST, PACMAN, WALL, Cell, Maze
from fastenv.golog.model import fluent_values

_EDIBLE, _CAUGHT = "g", "X"
_NIGHT, _BRICK, _FOOD, _YELLOW, _PALE = "#0b0d1a", "#2b44c7", "#ffd9b0", "#ffd91f", "#a9c4ff"
_GHOST_COLOURS = ("#f2453d", "#ff9ad5", "#2fd6c3", "#ffa23e")
_LARGEST_CELL, _SMALLEST_CELL, _SIDE, _NARROWEST, _FOOT = 48, 12, 576, 240, 32  # pixels


@dataclasses.dataclass(frozen=True)
class _Scene:
    pacman: Cell
    ghosts: dict[int, Cell]  # by number from 0, without the eaten ones
    dots: list[Cell]
    capsules: list[Cell]
    timer: int

    @property
    def caught(self) -> bool:
        return bool(self.dots) and self.pacman in self.ghosts.values()

    @property
    def status(self) -> str:
        if not self.dots:
            return "cleared"
        left = f"{len(self.dots)} dot{'s' * (len(self.dots) > 1)} left"
        return f"caught, {left}" if self.caught else left + f", timer {self.timer}" * (self.timer > 0)


@dataclasses.dataclass(frozen=True)
class Renderer:
    layout: Layout
    maze: Maze

    def text(self, params: Any, state: NDArray[np.uint32]) -> str:
        scene = self._scene(state)
        rows = [[WALL if sign == WALL else FLOOR for sign in row] for row in self.maze.rows]
        for sign, cells in (
            (DOT, scene.dots),
            (CAPSULE, scene.capsules),
            (_EDIBLE if scene.timer else GHOST, scene.ghosts.values()),
            (_CAUGHT if scene.caught else PACMAN, [scene.pacman]),
        ):
            for cell in cells:
                rows[cell.row][cell.column] = sign
        return "\n".join([*map("".join, rows), scene.status])

    def rgb(self, params: Any, state: NDArray[np.uint32]) -> Frame:
        scene, rows, columns = self._scene(state), len(self.maze.rows), len(self.maze.rows[0])
        # Video encoders want even sides.
        size = max(_SMALLEST_CELL, min(_LARGEST_CELL, _SIDE // max(rows, columns) // 2 * 2))
        width = max(columns * size, _NARROWEST)
        canvas = Canvas(width, rows * size + _FOOT, _NIGHT)

        def centre(cell: Cell) -> tuple[float, float]:
            return width / 2 + (cell.column + 0.5 - columns / 2) * size, (cell.row + 0.5) * size

        walls = set(self.maze.cells(WALL))
        for wall in walls:
            x, y = centre(wall)
            for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
                if {(wall.row + r, wall.column + c) for r in (0, down) for c in (0, right)} <= walls:
                    canvas.box(x - size / 4, y - size / 4, (right + 0.5) * size, (down + 0.5) * size, _BRICK, size / 5)
        for cells, radius in ((scene.dots, 0.09), (scene.capsules, 0.22)):
            for cell in cells:
                canvas.disc(*centre(cell), radius * size, _FOOD)
        if scene.caught:
            canvas.disc(*centre(scene.pacman), 0.62 * size, _YELLOW)
        for number, cell in scene.ghosts.items():
            # Ghosts that share a cell are set a little apart, so that all of them show.
            sharing = [other for other in scene.ghosts if scene.ghosts[other] == cell]
            (x, y), shift = centre(cell), (sharing.index(number) - (len(sharing) - 1) / 2) * size / 7
            _ghost(canvas, x + shift, y, 0.4 * size, _PALE if scene.timer else _GHOST_COLOURS[number], scene.timer > 0)
        if not scene.caught:
            canvas.disc(*centre(scene.pacman), 0.43 * size, _YELLOW, (35, 325))
        canvas.label(width / 2, rows * size + _FOOT / 3, scene.status, 17, _FOOD)
        return canvas.frame()

    def _scene(self, state: NDArray[np.uint32]) -> _Scene:
        values, cells = fluent_values(self.layout, state), {cell.name: cell for cell in self.maze.cells()}
        places = [values[f"at({number})"] for number, _ in enumerate(self.maze.cells(GHOST), 1)]
        return _Scene(
            pacman=cells[values["pacman()"]],
            ghosts={number: cells[place] for number, place in enumerate(places) if place in cells},
            dots=[cell for name, cell in cells.items() if values.get(f"dot({name})")],
            capsules=[cell for name, cell in cells.items() if values.get(f"capsule({name})")],
            timer=values["timer()"],
        )


def _ghost(canvas: Canvas, x: float, y: float, radius: float, colour: str, edible: bool) -> None:
    canvas.disc(x, y, radius, colour, (180, 360))
    hem = [(x + radius * (1 - point / 3), y + radius * (0.65 if point % 2 else 1)) for point in range(7)]
    canvas.polygon([(x - radius, y - 1), (x + radius, y - 1), *hem], colour)
    for eye in (x - 0.4 * radius, x + 0.4 * radius):
        if not edible:
            canvas.disc(eye, y - 0.15 * radius, 0.3 * radius, "white")
        canvas.disc(eye, y - 0.1 * radius, 0.15 * radius, _NIGHT)
