"""The selection rules: UCT, PUCT and Gumbel.

A node's choice depends only on what has been backed up through it. So it is made right after each back-up,
where the choices along a path do not wait for each other, and going down the tree only follows pointers.
"""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend import Constant
from fastenv.backend.simd import Lanes, convert, maximum, where
from fastenv.backend.simd.across import exp, lane_max, sqrt, store_where
from fastenv.mcts.forest import CHILD, LOGIT, NONE, PRIOR, VISITS, Forest, Q, cell
from fastenv.mcts.transforms import MinMax, QTransform, Transform, scores
from fastenv.mcts.views import View, along_a_node, filled, place, present, read
from fastenv.model import random

_INFINITY = np.float32(np.inf)
_UNTRIED = np.float32(1e30)
_TIE_NOISE, _NO_NOISE = np.float32(1e-7), np.float32(0)
_LOW_LOGIT = np.float32(-1e9)
_NO_WEIGHTS, _NO_SCHEDULE, _UNUSED_TRANSFORM = np.zeros(0, np.float32), np.zeros((0, 0), np.int32), MinMax(0, 1)
_FLAGS = Constant(False), Constant(True)


class Rule(NamedTuple):
    uses_priors: int
    uses_logits: int
    along: View
    transform: Transform
    exploration: NDArray[np.float32]  # by the visits of a node
    schedule: NDArray[np.int32]  # Gumbel's: by the actions considered and the simulation, the visits of the next one
    noise: np.float32  # that breaks ties between equal priors
    weight: Callable[..., Any]  # (rule, node): what the next two need to know of a node, besides its edges
    at_root: Callable[..., Any]  # (rule, view, forest, node, weight) -> the best edge
    below_root: Callable[..., Any]


def uct(actions: int, most_visits: int, exploration: float) -> Rule:
    """Q + c × the range of the returns × √(ln N / n), after each action has been tried once."""
    table = _uct_weights(_entries(most_visits), checks.real_number("exploration", exploration, 0))
    return _rule(actions, _UNUSED_TRANSFORM, table, _NO_SCHEDULE, _NO_NOISE, _by_visits, _uct, _uct)


def puct(actions: int, most_visits: int, transform: QTransform, pb_c_init: float, pb_c_base: float) -> Rule:
    """The transformed Q + P √N / (1 + n) × (c₁ + ln((N + c₂ + 1) / c₂)), as in MuZero."""
    init, base = checks.real_number("pb_c_init", pb_c_init, 0), checks.real_number("pb_c_base", pb_c_base, 1e-30)
    table = _puct_weights(_entries(most_visits), init, base)
    return _rule(actions, transform, table, _NO_SCHEDULE, _TIE_NOISE, _by_visits, _puct, _puct)


def gumbel(actions: int, simulations: int, transform: QTransform, most_considered: int) -> Rule:
    """Sequential halving at the root, and below it the action that lags most behind the improved policy."""
    considered = min(actions, checks.whole_number("max_num_considered_actions", most_considered, 1))
    checks.require_memory(4 * considered * simulations, "Gumbel's schedule", "consider fewer actions")
    schedule = _halving(considered, simulations)
    return _rule(actions, transform, _NO_WEIGHTS, schedule, _NO_NOISE, _visits_due, _halving_choice, _most_lagging)


def _rule(actions: int, transform: QTransform, table: Any, schedule: Any, noise: Any, *choosers: Any) -> Rule:
    if not isinstance(transform, QTransform):
        raise TypeError(f"qtransform must be a ParentAndSiblings, MinMax or CompletedByMixValue, not {transform!r}")
    uses = _FLAGS[choosers[1] is not _uct], _FLAGS[schedule is not _NO_SCHEDULE]
    return Rule(*uses, along_a_node(actions), transform.compiled, table, schedule, noise, *choosers)


def variant_of(rule: Rule) -> Hashable:
    """Differs for rules that a kernel takes as different types."""
    return rule.at_root, rule.transform.scale, rule.along.actions


def _entries(most_visits: int) -> int:
    """A power of two, so that a growing tree seldom needs a new table."""
    return 1 << (most_visits + 1).bit_length()


@functools.lru_cache(maxsize=4)
def _uct_weights(entries: int, exploration: float) -> NDArray[np.float32]:
    return (exploration * np.sqrt(np.log(np.arange(entries).clip(1)))).astype(np.float32)


@functools.lru_cache(maxsize=4)
def _puct_weights(entries: int, init: float, base: float) -> NDArray[np.float32]:
    visits = np.arange(entries)
    return (np.sqrt(visits) * (init + np.log((visits + base + 1) / base))).astype(np.float32)


@functools.lru_cache(maxsize=4)
def _halving(most_considered: int, simulations: int) -> NDArray[np.int32]:
    """Each phase spends an equal share of the simulations on the better half of the actions before."""
    schedule = np.tile(np.arange(simulations + 1, dtype=np.int32), (most_considered + 1, 1))
    for considered in range(2, most_considered + 1):
        phases, left, spent, visits = math.ceil(math.log2(considered)), considered, 0, 0
        while spent <= simulations:
            rounds = max(1, simulations // (phases * left))
            stretch = schedule[considered, spent : spent + rounds * left]
            stretch[:] = visits + np.arange(len(stretch)) // left
            spent, visits, left = spent + rounds * left, visits + rounds, max(2, left // 2)
    return schedule


def start_edges(rule: Rule, forest: Forest, node: Any, bits: int) -> None:
    """Clear the statistics of new edges. Without priors, each gets a random place in the order of first tries."""
    view = rule.along
    for step in range(view.steps(view, node)):
        there = present(view, node, step)
        store_where(forest.reals, place(view, node, VISITS, step), there, 0)
        store_where(forest.reals, place(view, node, Q, step), there, 0)
        store_where(forest.integers, place(view, node, CHILD, step), there, NONE)
        if not rule.uses_priors:
            store_where(
                forest.reals, place(view, node, PRIOR, step), there, (_uniform(view, step, bits) + 1) * _UNTRIED
            )


def set_priors(rule: Rule, forest: Forest, node: Any, bits: int) -> None:
    """The softmax of the edges' logits, which are shifted so that the highest is 0."""
    view = rule.along
    highest, total = _softmax_terms(view, forest, node, _logits, 0)
    for step in range(view.steps(view, node)):
        there, logits = present(view, node, step), _logits(view, forest, node, step, 0) - highest
        store_where(forest.reals, place(view, node, LOGIT, step), there, logits)
        store_where(
            forest.reals,
            place(view, node, PRIOR, step),
            there,
            exp(logits) / total + _uniform(view, step, bits) * rule.noise,
        )


def choose(rule: Rule, forest: Forest, node: Any, spread: Any) -> None:
    """For one node that has edges. `spread` is the range of the returns in its tree, by which UCT scales."""
    weight = filled(rule.along, rule.weight(rule, node) * (1 if rule.uses_priors else spread))
    if rule.uses_logits and node["parent"] == NONE:
        take(forest, node, rule.at_root(rule, rule.along, forest, node, weight))
    else:
        take(forest, node, rule.below_root(rule, rule.along, forest, node, weight))


def take(forest: Forest, node: Any, edge: int) -> None:
    edge = min(edge, node["edges"] - 1)  # values that overflowed have no best edge
    node["choice"], node["next"] = edge, forest.integers[cell(node, CHILD, edge)]


def scale_of(rule: Rule, forest: Forest, node: Any) -> tuple[Any, Any, Any, Any]:
    """The four numbers of one node's Q transform."""
    fill, low, spread, gain = _scale(rule, rule.along, forest, node)
    return lane_max(fill), lane_max(low), lane_max(spread), lane_max(gain)


def _scale(rule: Rule, view: View, forest: Forest, node: Any) -> Any:
    return rule.transform.scale(rule.transform.settings, view, forest, node)


def _uniform(view: View, step: int, bits: int) -> Lanes:
    draws = random.draw(bits, 0, random.clock_at(convert(view.edge_numbers(view, step), np.uint32)), random.ACTION)
    return convert(convert(draws >> 8, np.int32), np.float32) * 2.0**-24


def _argmax(view: View, forest: Forest, node: Any, score_of: Callable[..., Lanes], context: Any) -> Any:
    best, edges = filled(view, -_INFINITY), view.edge_numbers(view, 0)
    for step in range(view.steps(view, node)):
        score = score_of(view, forest, node, step, context)
        better = present(view, node, step) & (score > best)
        best, edges = where(better, score, best), where(better, view.edge_numbers(view, step), edges)
    return view.winner(view, best, edges)


def _softmax_terms(
    view: View, forest: Forest, node: Any, logits_of: Callable[..., Lanes], context: Any
) -> tuple[Lanes, Lanes]:
    """The highest logit, and the sum of the exponentials of the logits less that."""
    highest, total = filled(view, -_INFINITY), filled(view, 0)
    for step in range(view.steps(view, node)):
        highest = where(
            present(view, node, step), maximum(highest, logits_of(view, forest, node, step, context)), highest
        )
    highest = view.highest(view, highest)
    for step in range(view.steps(view, node)):
        total = where(
            present(view, node, step), total + exp(logits_of(view, forest, node, step, context) - highest), total
        )
    return highest, view.total(view, total)


def _logits(view: View, forest: Forest, node: Any, step: int, context: Any) -> Lanes:
    return read(view, forest, node, LOGIT, step)


def _by_visits(rule: Rule, node: Any) -> Any:
    return rule.exploration[np.uint32(node["visits"])]


def _uct(rule: Rule, view: View, forest: Forest, node: Any, weight: Lanes) -> Any:
    return _argmax(view, forest, node, _uct_scores, weight)


def _uct_scores(view: View, forest: Forest, node: Any, step: int, weight: Lanes) -> Lanes:
    visits = read(view, forest, node, VISITS, step)
    tried = read(view, forest, node, Q, step) + weight / sqrt(visits)
    return where(visits > 0, tried, view.cells(view, forest, node, PRIOR, step))


def _puct(rule: Rule, view: View, forest: Forest, node: Any, weight: Lanes) -> Any:
    return _argmax(view, forest, node, _puct_scores, (_scale(rule, view, forest, node), weight))


def _puct_scores(view: View, forest: Forest, node: Any, step: int, context: Any) -> Lanes:
    bonus = read(view, forest, node, PRIOR, step) * context[1] / (read(view, forest, node, VISITS, step) + 1)
    return scores(view, forest, node, step, context[0]) + bonus


def _visits_due(rule: Rule, node: Any) -> Any:
    return np.float32(
        rule.schedule[min(node["edges"], len(rule.schedule) - 1), node["visits"] - 1] if node["parent"] == NONE else 0
    )


def _halving_choice(rule: Rule, view: View, forest: Forest, node: Any, due: Lanes) -> Any:
    """A root's logits have the Gumbel noise added."""
    return _argmax(view, forest, node, _due_scores, (_scale(rule, view, forest, node), due))


def _due_scores(view: View, forest: Forest, node: Any, step: int, context: Any) -> Lanes:
    improved = maximum(_improved(view, forest, node, step, context[0]), filled(view, _LOW_LOGIT))
    return where(read(view, forest, node, VISITS, step) == context[1], improved, -_INFINITY)


def _most_lagging(rule: Rule, view: View, forest: Forest, node: Any, weight: Lanes) -> Any:
    scale = _scale(rule, view, forest, node)
    highest, total = _softmax_terms(view, forest, node, _improved, scale)
    per_visit = 1 / convert(view.lanes(view, node["visits"]), np.float32)
    return _argmax(view, forest, node, _lags, (scale, highest, 1 / total, per_visit))


def _improved(view: View, forest: Forest, node: Any, step: int, scale: Any) -> Lanes:
    return read(view, forest, node, LOGIT, step) + scores(view, forest, node, step, scale)


def _lags(view: View, forest: Forest, node: Any, step: int, context: Any) -> Lanes:
    scale, highest, per_term, per_visit = context
    policy = exp(_improved(view, forest, node, step, scale) - highest) * per_term
    return policy - read(view, forest, node, VISITS, step) * per_visit
