"""mctx's Q transforms, which bring a node's action values to the scale of its priors.

Each gives four numbers: a score is `gain × (q − low) / spread`, with `fill` as the q of an unvisited edge.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastenv import checks
from fastenv.backend.simd import Lanes, where
from fastenv.backend.simd.across import any_true, lane_max, lane_min, lane_numbers, lane_sum, span_from
from fastenv.mcts.forest import PRIOR, VISITS, Forest, Q, cell

_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)
Scale = tuple[Any, Any, Any, Any]  # fill, low, spread, gain


class Rows(NamedTuple):
    """How a node's edges are read in vectors. It depends on the number of actions alone, so rounding does too."""

    width: int
    one_vector: int
    actions: int


def vectors(rows: Rows, node: Any) -> int:
    return 1 if rows.one_vector else (node["edges"] + rows.width - 1) // rows.width


def present(rows: Rows, node: Any, vector: int) -> Lanes:
    return lane_numbers(rows.width) < node["edges"] - vector * rows.width


def place(rows: Rows, node: Any, field: int, vector: int) -> Lanes:
    return span_from(cell(node, field, vector * rows.width), rows.width)


def read(rows: Rows, forest: Forest, node: Any, field: int, vector: int) -> Lanes:
    """With zeros past the last edge."""
    return where(present(rows, node, vector), forest.reals[place(rows, node, field, vector)], 0)


class Transform(NamedTuple):
    settings: tuple[np.float32, ...]
    scale: Callable[..., Scale]


def scores(rows: Rows, forest: Forest, node: Any, vector: int, scale: Scale) -> Lanes:
    fill, low, spread, gain = scale
    visited = read(rows, forest, node, VISITS, vector) > 0
    return (where(visited, forest.reals[place(rows, node, Q, vector)], fill) - low) / spread * gain


@dataclasses.dataclass(frozen=True)
class ParentAndSiblings:
    """From 0 to 1 between the extremes of the node's value and its visited actions'. Unvisited ones get 0."""

    epsilon: float = 1e-8

    def compiled(self) -> Transform:
        return Transform((_positive("epsilon", self.epsilon),), _by_parent_and_siblings)


@dataclasses.dataclass(frozen=True)
class MinMax:
    """From 0 to 1 between known bounds. Unvisited actions get 0."""

    min_value: float
    max_value: float

    def compiled(self) -> Transform:
        low = np.float32(checks.real_number("min_value", self.min_value))
        return Transform((low, _positive("max_value − min_value", self.max_value - self.min_value)), _by_min_max)


@dataclasses.dataclass(frozen=True)
class CompletedByMixValue:
    """Unvisited actions get a mix of the node's estimate and the visited ones' values. The scale grows with visits."""

    value_scale: float = 0.1
    maxvisit_init: float = 50.0
    rescale_values: bool = True
    use_mixed_value: bool = True
    epsilon: float = 1e-8

    def compiled(self) -> Transform:
        numbers = (checks.real_number(name, getattr(self, name), 0) for name in ("value_scale", "maxvisit_init"))
        settings = *numbers, bool(self.rescale_values), bool(self.use_mixed_value), _positive("epsilon", self.epsilon)
        return Transform(tuple(map(np.float32, settings)), _completed_by_mix_value)


QTransform = ParentAndSiblings | MinMax | CompletedByMixValue


def _positive(name: str, value: float) -> np.float32:
    return np.float32(checks.real_number(name, value, float(np.finfo(np.float32).tiny)))


def _visited_range(rows: Rows, forest: Forest, node: Any) -> tuple[Any, Any]:
    low, high = _INFINITY, -_INFINITY
    for vector in range(vectors(rows, node)):
        visited, q = read(rows, forest, node, VISITS, vector) > 0, forest.reals[place(rows, node, Q, vector)]
        low, high = min(low, lane_min(where(visited, q, _INFINITY))), max(high, lane_max(where(visited, q, -_INFINITY)))
    return low, high


def _by_min_max(settings: Any, rows: Rows, forest: Forest, node: Any) -> Scale:
    return settings[0], settings[0], settings[1], _ONE


def _by_parent_and_siblings(settings: Any, rows: Rows, forest: Forest, node: Any) -> Scale:
    low, high = _visited_range(rows, forest, node)
    low, high = min(low, node["value"]), max(high, node["value"])
    return low, low, max(high - low, settings[0]), _ONE


def _completed_by_mix_value(settings: Any, rows: Rows, forest: Forest, node: Any) -> Scale:
    value_scale, maxvisit_init, rescales, mixes, epsilon = settings
    most, share, weighted, all_tried = _ZERO, _ZERO, _ZERO, node["edges"] == rows.actions
    for vector in range(vectors(rows, node)):
        visits, prior = read(rows, forest, node, VISITS, vector), forest.reals[place(rows, node, PRIOR, vector)]
        prior = where(visits > 0, prior, 0)
        most, share = max(most, lane_max(visits)), share + lane_sum(prior)
        weighted += lane_sum(prior * read(rows, forest, node, Q, vector))
        all_tried &= not any_true(present(rows, node, vector) & (visits == 0))
    below = np.float32(node["visits"] - 1)
    fill = (node["estimate"] + below * (weighted / share)) / (below + _ONE) if mixes and share > 0 else node["estimate"]
    low, high = _visited_range(rows, forest, node)
    if not all_tried:  # as in mctx, an illegal action counts as one that is unvisited
        low, high = min(low, fill), max(high, fill)
    gain = (maxvisit_init + most) * value_scale
    return (fill, low, max(high - low, epsilon), gain) if rescales else (fill, _ZERO, _ONE, gain)
