"""What the games' frames are made of."""

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]
Point = tuple[float, float]  # (x, y) in pixels, from the top left
EMPTY, FIRST, SECOND = range(3)  # what a cell of a board holds


def board_text(board: NDArray[np.int64], mover: int, over: bool, won: bool) -> str:
    status = f"{'OX'[mover]} wins" if won else "a draw" if over else f"{'XO'[mover]} to move"
    return "\n".join([*(" ".join(".XO"[cell] for cell in row) for row in board), status])


def blank(width: int, height: int, colour: Colour) -> NDArray[np.uint8]:
    return np.full((height, width, 3), colour, np.uint8)


def stroke(image: NDArray[np.uint8], start: Point, end: Point, radius: float, colour: Colour) -> None:
    """Paint all that is within `radius` of a line segment, with a smooth edge."""
    corners = np.array([start, end])
    bounds = np.array([corners.min(axis=0) - radius - 1, corners.max(axis=0) + radius + 1])
    (left, top), (right, bottom) = bounds.clip(0, image.shape[1::-1]).astype(int)
    x, y = np.arange(left, right) + 0.5 - start[0], np.arange(top, bottom)[:, None] + 0.5 - start[1]
    dx, dy = corners[1] - corners[0]
    along = ((x * dx + y * dy) / (dx * dx + dy * dy or 1)).clip(0, 1)
    cover = (radius + 0.5 - np.hypot(x - along * dx, y - along * dy)).clip(0, 1)[..., None]
    patch = image[top:bottom, left:right]
    patch[:] = np.rint(patch * (1 - cover) + cover * colour)


def disc(image: NDArray[np.uint8], centre: Point, radius: float, colour: Colour) -> None:
    stroke(image, centre, centre, radius, colour)
