"""Smooth shapes and labels on an RGB frame. Pillow is imported when the first frame is drawn."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Colour = str | tuple[int, ...]
Frame = NDArray[np.uint8]

PAPER, INK, FAINT = "#f7f5f0", "#23272f", "#d5d2ca"
_OVERSAMPLING = 2  # Pillow does not smooth the edges of shapes


class Canvas:
    """Coordinates are in pixels of the finished frame, from its top left."""

    def __init__(self, width: int, height: int, colour: Colour = PAPER) -> None:
        from PIL import Image, ImageDraw

        self._image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), colour)
        self._draw = ImageDraw.Draw(self._image)

    def box(self, left: float, top: float, width: float, height: float, colour: Colour, radius: float = 0) -> None:
        self._draw.rounded_rectangle(_bounds(left, top, width, height), int(radius * _OVERSAMPLING), colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour, degrees: tuple[int, int] = (0, 360)) -> None:
        """Or the sector between two angles, clockwise from east."""
        self._draw.pieslice(_bounds(x - radius, y - radius, 2 * radius, 2 * radius), *degrees, colour)

    def polygon(self, corners: Iterable[tuple[float, float]], colour: Colour) -> None:
        self._draw.polygon([(x * _OVERSAMPLING, y * _OVERSAMPLING) for x, y in corners], colour)

    def label(self, x: float, y: float, text: str, size: float, colour: Colour = INK) -> None:
        """Centred on the point."""
        place = x * _OVERSAMPLING, y * _OVERSAMPLING
        self._draw.text(place, text, colour, _font(round(size * _OVERSAMPLING)), anchor="mm")

    def frame(self) -> Frame:
        return np.array(self._image.reduce(_OVERSAMPLING))


def _bounds(left: float, top: float, width: float, height: float) -> tuple[int, int, int, int]:
    x0, y0, x1, y1 = (round(each * _OVERSAMPLING) for each in (left, top, left + width, top + height))
    return x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)


@functools.cache
def _font(size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(size)
