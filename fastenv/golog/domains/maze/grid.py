"""A maze, read from its drawing."""

import dataclasses
import re
from typing import NamedTuple

WALL, FLOOR, DOT, CAPSULE, PACMAN, GHOST = SIGNS = "# .oPG"
DIRECTIONS = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
MOST_GHOSTS = 4  # each one multiplies the outcomes of a move
MOST_SIDE = 64
_LEGEND = "# is a wall, . a dot, o a capsule, P Pacman, G a ghost and a space bare floor"


class Cell(NamedTuple):
    row: int
    column: int

    @property
    def name(self) -> str:
        return f"r{self.row}c{self.column}"


@dataclasses.dataclass(frozen=True)
class Maze:
    rows: tuple[str, ...]

    def cells(self, signs: str = SIGNS.replace(WALL, "")) -> list[Cell]:
        """Those with one of the signs, in reading order."""
        return [Cell(r, c) for r, row in enumerate(self.rows) for c, sign in enumerate(row) if sign in signs]

    def exits(self, cell: Cell) -> dict[str, Cell]:
        around = {way: Cell(cell.row + down, cell.column + right) for way, (down, right) in DIRECTIONS.items()}
        return {way: to for way, to in around.items() if self.rows[to.row][to.column] != WALL}

    def reachable(self, start: Cell) -> set[Cell]:
        found, waiting = {start}, [start]
        while waiting:
            new = set(self.exits(waiting.pop()).values()) - found
            found |= new
            waiting += new
        return found


def read_maze(text: str) -> Maze:
    """Space around the drawing does not count. Errors give the line and column in the text as it is."""
    if not isinstance(text, str):
        raise TypeError(f"maze must be a drawing in a string, not {text!r}")
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    drawn = [number for number, line in enumerate(lines) if line.strip()]
    if not drawn:
        raise ValueError(f"the maze is empty: {_LEGEND}")
    maze = Maze(tuple(line.strip() for line in lines[drawn[0] : drawn[-1] + 1]))
    if found := _flaw_in_drawing(maze) or _flaw_in_game(maze):
        cell, problem = found
        line = lines[drawn[0] + cell.row]
        column = len(line) - len(line.lstrip()) + cell.column
        shown = "".join(sign if sign.isprintable() else " " for sign in maze.rows[cell.row][: MOST_SIDE + 1])
        place = f"maze, line {drawn[0] + cell.row + 1}, column {column + 1}"
        raise ValueError(f"{place}: {problem}\n    {shown}\n    {' ' * cell.column}^")
    return maze


def _flaw_in_drawing(maze: Maze) -> tuple[Cell, str] | None:
    height, width = len(maze.rows), len(maze.rows[0])
    for r, row in enumerate(maze.rows):
        for c, sign in enumerate(row):
            if sign not in SIGNS:
                return Cell(r, c), f"{sign!r} is not a sign: {_LEGEND}"
            if MOST_SIDE in (r, c):
                return Cell(r, c), f"a maze can have at most {MOST_SIDE} rows and {MOST_SIDE} columns"
        if len(row) != width:
            return Cell(r, min(len(row), width)), f"this row has {len(row)} signs, but the first has {width}"
    for cell in maze.cells():
        if cell.row in (0, height - 1) or cell.column in (0, width - 1):
            return cell, f"the border is open here: surround the maze with {WALL}"
    return None


def _flaw_in_game(maze: Maze) -> tuple[Cell, str] | None:
    pacmen, ghosts = maze.cells(PACMAN), maze.cells(GHOST)
    if not pacmen:
        return Cell(0, 0), f"the maze that begins here has no Pacman: mark his start with {PACMAN}"
    if len(pacmen) > 1:
        return pacmen[1], "this is a second Pacman, and there must be just one"
    if len(ghosts) > MOST_GHOSTS:
        return ghosts[
            MOST_GHOSTS
        ], f"there are {len(ghosts)} ghosts, and this is the first past the limit of {MOST_GHOSTS}"
    for cell in pacmen + ghosts:
        if not maze.exits(cell):
            return cell, f"{'Pacman' if cell in pacmen else 'this ghost'} is walled in: open a wall beside him"
    if not maze.cells(DOT):
        return Cell(0, 0), f"the maze that begins here has no dot to eat: mark one with {DOT!r}"
    reachable = maze.reachable(pacmen[0])
    for cell in maze.cells(DOT):
        if cell not in reachable:
            return cell, "Pacman cannot reach this dot: open a way to it, or remove it"
    return None
