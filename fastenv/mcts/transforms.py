"""mctx's Q transforms, which bring a node's action values to the scale of its priors.

Each gives four numbers: a score is `gain × (q − low) / spread`, with `fill` as the q of an unvisited edge.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastenv import checks
from fastenv.backend.simd import Lanes, convert, maximum, where
from fastenv.mcts.forest import PRIOR, VISITS, Forest, Q
from fastenv.mcts.views import View, filled, read

_INFINITY = np.float32(np.inf)
Scale = tuple[Lanes, Lanes, Lanes, Lanes]  # fill, low, spread, gain


class Transform(NamedTuple):
    settings: tuple[np.float32, ...]
    scale: Callable[..., Scale]


def scores(view: View, forest: Forest, node: Any, step: int, scale: Scale) -> Lanes:
    fill, low, spread, gain = scale
    visited = read(view, forest, node, VISITS, step) > 0
    return (where(visited, view.cells(view, forest, node, Q, step), fill) - low) * (gain / spread)


@dataclasses.dataclass(frozen=True)
class ParentAndSiblings:
    """From 0 to 1 between the extremes of the node's value and its visited actions'. Unvisited ones get 0."""

    epsilon: float = 1e-8

    @functools.cached_property
    def compiled(self) -> Transform:
        return Transform((_positive("epsilon", self.epsilon),), _by_parent_and_siblings)


@dataclasses.dataclass(frozen=True)
class MinMax:
    """From 0 to 1 between known bounds. Unvisited actions get 0."""

    min_value: float
    max_value: float

    @functools.cached_property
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

    @functools.cached_property
    def compiled(self) -> Transform:
        numbers = (checks.real_number(name, getattr(self, name), 0) for name in ("value_scale", "maxvisit_init"))
        settings = *numbers, bool(self.rescale_values), bool(self.use_mixed_value), _positive("epsilon", self.epsilon)
        return Transform(tuple(np.array(settings, np.float32)), _completed_by_mix_value)


QTransform = ParentAndSiblings | MinMax | CompletedByMixValue
PUCTS_TRANSFORM, GUMBELS_TRANSFORM = ParentAndSiblings(), CompletedByMixValue()


def _positive(name: str, value: float) -> np.float32:
    return np.float32(checks.real_number(name, value, float(np.finfo(np.float32).tiny)))


def _minimum(first: Lanes, second: Lanes) -> Lanes:
    return where(first < second, first, second)


def _visited_range(view: View, forest: Forest, node: Any) -> tuple[Lanes, Lanes]:
    low, high = filled(view, _INFINITY), filled(view, -_INFINITY)
    for step in range(view.steps(view, node)):
        visited, q = read(view, forest, node, VISITS, step) > 0, view.cells(view, forest, node, Q, step)
        low, high = where(visited, _minimum(low, q), low), where(visited, maximum(high, q), high)
    return view.lowest(view, low), view.highest(view, high)


def _by_min_max(settings: Any, view: View, forest: Forest, node: Any) -> Scale:
    return filled(view, settings[0]), filled(view, settings[0]), filled(view, settings[1]), filled(view, 1)


def _by_parent_and_siblings(settings: Any, view: View, forest: Forest, node: Any) -> Scale:
    (low, high), value = _visited_range(view, forest, node), view.lanes(view, node["value"])
    low, high = _minimum(low, value), maximum(high, value)
    return low, low, maximum(high - low, filled(view, settings[0])), filled(view, 1)


def _completed_by_mix_value(settings: Any, view: View, forest: Forest, node: Any) -> Scale:
    value_scale, maxvisit_init, rescales, mixes, epsilon = settings
    most = share = weighted = tried = filled(view, 0)
    for step in range(view.steps(view, node)):
        visits = read(view, forest, node, VISITS, step)
        prior = where(visits > 0, view.cells(view, forest, node, PRIOR, step), 0)
        most, tried = maximum(most, visits), where(visits > 0, tried + 1, tried)
        share, weighted = share + prior, weighted + prior * read(view, forest, node, Q, step)
    fill, count = view.lanes(view, node["estimate"]), convert(view.lanes(view, node["visits"]), np.float32)
    if mixes:
        share = view.total(view, share)
        fill = where(share > 0, (fill + (count - 1) * (view.total(view, weighted) / share)) / count, fill)
    gain = (view.highest(view, most) + maxvisit_init) * value_scale
    if not rescales:
        return fill, filled(view, 0), filled(view, 1), gain
    low, high = _visited_range(view, forest, node)
    untried = view.total(view, tried) < view.actions  # as in mctx, an illegal action counts as untried
    low, high = where(untried, _minimum(low, fill), low), where(untried, maximum(high, fill), high)
    return fill, low, maximum(high - low, filled(view, epsilon)), gain
