"""Where a diagram's boxes, arrows and labels go, so that they keep clear of each other. Lengths are in inches."""

import collections
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]  # (..., 2)

_COLUMN, _ROW = 2.1, 0.95
_GAP = np.array([0.3, 0.5])
_BOWS = np.array([0, *(side * depth for depth in (0.2, 0.35, 0.5, 0.7, 0.9, 1.2, 1.5, 2, 2.6) for side in (1, -1))])
_ALONG = np.linspace(0, 1, 64)[:, None]
_LABEL_SPOTS = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74, 0.18])
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def layers(count: int, start: int, links: Sequence[tuple[int, int]]) -> list[tuple[float, float]]:
    """Each state as far down as it is moves away from the start, and the unreachable ones at the bottom."""
    successors = collections.defaultdict(list)
    for first, second in links:
        successors[first].append(second)
    places: dict[int, tuple[float, float]] = {}
    layer, depth = [start], 0
    while layer:
        places.update({row: (column - (len(layer) - 1) / 2, depth) for column, row in enumerate(layer)})
        following = list(dict.fromkeys(end for row in layer for end in successors[row] if end not in places))
        layer, depth = following or [row for row in range(count) if row not in places], depth + 1
    return [places[row] for row in range(count)]


class Arrangement:
    """`links` are pairs of boxes, and `boxes` and `labels` the sizes of their texts."""

    def __init__(self, places: Points, boxes: Points, links: Sequence[tuple[int, int]], labels: Points) -> None:
        self.boxes, self.centres = boxes, _spread(places, boxes, links, labels)
        self._middles: dict[frozenset[int], list[Points]] = collections.defaultdict(list)
        self.curves = [self._route(*link, label) for link, label in zip(links, labels, strict=True)]
        self.spots, self.labels = np.full((len(links), 2), np.nan), labels
        for _ in range(2):  # in the second pass, early labels make room for later ones
            for index, (start, _) in enumerate(links):
                self.spots[index] = np.nan
                self.spots[index] = self._spot(index, start)

    def bounds(self) -> tuple[Points, Points]:
        middles, halves = self._taken()
        points = np.vstack([middles - halves, middles + halves, *self.curves])
        return points.min(axis=0), points.max(axis=0)

    def _route(self, start: int, end: int, label: Points) -> Points:
        """The straightest curve that misses the other boxes and its twins, from border to border."""
        first, last = self.centres[start], self.centres[end]
        if not (length := np.hypot(*(last - first))):
            return np.empty((0, 2))
        middles = (first + last) / 2 + _BOWS[:, None] * (last - first)[::-1] * (1, -1) / length
        controls = (2 * middles - (first + last) / 2)[:, None]
        curves = (1 - _ALONG) ** 2 * first + 2 * _ALONG * (1 - _ALONG) * controls + _ALONG**2 * last
        centres, halves = (np.delete(each, (start, end), axis=0) for each in (self.centres, self.boxes / 2))
        cost = _within(curves, centres, halves + 0.08).sum(axis=(1, 2))
        cost += _within(middles, centres, halves + label / 2).sum(axis=1)
        twins = self._middles[frozenset((start, end))]
        cost += 64 * _within(middles, np.reshape(twins, (-1, 2)), np.array([0.3, 0.19])).sum(axis=1)
        best = (cost + abs(_BOWS) * 0.5).argmin()
        twins.append(middles[best])
        fine = np.linspace(0, 1, 512)
        curve = np.stack([np.interp(fine, _ALONG[:, 0], axis) for axis in curves[best].T], axis=1)
        hidden = _within(curve, self.centres[[start, end]], self.boxes[[start, end]] / 2 + 0.02).any(axis=1)
        return curve[~hidden][::-8][::-1]

    def _spot(self, index: int, start: int) -> Points:
        """On its own curve or, for a loop, beside its box: wherever it covers the least."""
        curve, half = self.curves[index], self.labels[index] / 2
        if len(curve):
            spots = curve[np.rint(_LABEL_SPOTS * (len(curve) - 1)).astype(int)]
        else:
            spots = self.centres[start] + _SIDES * (self.boxes[start] / 2 + half + 0.04)
        middles, halves = self._taken()
        others = np.vstack([np.empty((0, 2)), *self.curves[:index], *self.curves[index + 1 :]])
        cost = 100 * _within(spots, middles, halves + half).sum(axis=1) + _within(spots, others, half).sum(axis=1)
        return spots[cost.argmin()]

    def _taken(self) -> tuple[Points, Points]:
        return np.vstack([self.centres, self.spots]), np.vstack([self.boxes, self.labels]) / 2


def _spread(places: Points, boxes: Points, links: Sequence[tuple[int, int]], labels: Points) -> Points:
    """The places, scaled until the closest two boxes have just room for what lies between them."""
    centres = places * (max(_COLUMN, boxes[:, 0].max() + _GAP[0]), _ROW)
    room = (boxes[:, None] + boxes) / 2 + _GAP
    for link, label in zip(links, labels, strict=True):
        room[link] = np.maximum(room[link], boxes[list(link)].mean(axis=0) + label + 0.35)
    with np.errstate(divide="ignore"):
        scales = (room / abs(centres[:, None] - centres)).min(axis=2)
    return centres * (scales[np.isfinite(scales)].max(initial=0) or 1)


def _within(points: Points, middles: Points, halves: Points) -> NDArray[np.bool_]:
    """(..., rectangles) whether each point lies in each rectangle."""
    across, down = (abs(points[..., None, axis] - middles[:, axis]) < halves[..., axis] for axis in (0, 1))
    return across & down
