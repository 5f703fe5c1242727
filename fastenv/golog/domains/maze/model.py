"""A game of Pacman as a model."""

import dataclasses

from fastenv import checks
from fastenv.golog.domains.instance import instance_text
from fastenv.golog.domains.maze.grid import CAPSULE, DOT, GHOST, PACMAN, Maze, read_maze
from fastenv.golog.domains.maze.rendering import Renderer
from fastenv.golog.gpp.load import Functions, loads
from fastenv.golog.model import GologModel

DEFAULT = """\
#########
#o.....G#
#.##.##.#
#...P...#
#.##.##.#
#G.....o#
#########"""
_LONGEST_CAPSULE = 1000
_FEW_STATES = 20_000


def pacman(maze: str = DEFAULT, *, capsule_moves: int = 8) -> GologModel:
    """Pacman in a maze drawn with # for walls, . for dots, o for capsules, P for him and G for ghosts.

    He eats any ghost that he meets as he takes a capsule, or in the next `capsule_moves` moves.
    """
    grid = read_maze(maze)
    capsule_moves = checks.whole_number("capsule_moves", capsule_moves, 0, _LONGEST_CAPSULE)
    cells, dots, capsules, ghosts = grid.cells(), grid.cells(DOT), grid.cells(CAPSULE), grid.cells(GHOST)
    longest = capsule_moves if capsules else 0
    text = instance_text(
        __package__,
        "pacman.gpp",
        {
            "cell": (cell.name for cell in cells),
            "dot_cell": (cell.name for cell in dots),
            "capsule_cell": (cell.name for cell in capsules or cells[:1]),
            "ghost": range(1, max(len(ghosts), 1) + 1),
            "countdown": range(longest + 1),
        },
    )
    model = loads(text, name="pacman", functions=_facts(grid, longest))
    renderer = Renderer(model.layout, grid)
    rough_states = len(cells) ** (1 + len(ghosts)) * 2 ** (len(dots) + len(capsules))
    learning = {"epsilon": 0.5, "alpha": 0.2, "episodes": 20_000} if rough_states <= _FEW_STATES else {}
    return dataclasses.replace(
        model, render_text=renderer.text, render_rgb=renderer.rgb, hyperparameters={"gamma": 0.95, **learning}
    )


def _facts(grid: Maze, capsule_moves: int) -> Functions:
    exits = {cell.name: {way: to.name for way, to in grid.exits(cell).items()} for cell in grid.cells()}
    (start,), homes = grid.cells(PACMAN), [cell.name for cell in grid.cells(GHOST)] or ["gone"]
    capsules = {cell.name for cell in grid.cells(CAPSULE)}
    return {
        "start": lambda: start.name,
        "home": lambda ghost: homes[ghost - 1],
        "laid": lambda cell: cell in capsules,
        "next": lambda place, way: exits.get(place, {}).get(way, place),
        "odds": lambda place, way: 1 / len(exits[place]) if way in exits.get(place, {}) else 0.0,
        "capsule_moves": lambda: capsule_moves,
    }
