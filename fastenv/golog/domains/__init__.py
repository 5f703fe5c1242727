"""The bundled domains. docs/golog-domains.md describes them."""

from fastenv.golog.domains.blocks.model import blocksworld
from fastenv.golog.domains.lift.model import elevator
from fastenv.golog.domains.maze.model import pacman

__all__ = ["blocksworld", "elevator", "pacman"]
