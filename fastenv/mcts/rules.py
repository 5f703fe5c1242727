"""The selection rules: UCT, PUCT and Gumbel.

A node's choice depends only on what has been backed up through it. So it is made right after each back-up,
where the choices along a path do not wait for each other, and going down the tree only follows pointers.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend import Constant
from fastenv.backend.simd import Lanes, convert, where
from fastenv.backend.simd.across import exp, first_true, lane_max, lane_numbers, lane_sum, sqrt, store_where
from fastenv.mcts.forest import CHILD, LOGIT, NONE, PRIOR, VISITS, Forest, Q, cell
from fastenv.mcts.transforms import MinMax, QTransform, Rows, Transform, place, present, read, scores, vectors
from fastenv.model import random

_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)
_UNTRIED = np.float32(1e30)
_TIE_NOISE = np.float32(1e-7)
_LOW_LOGIT = np.float32(-1e9)


class Rule(NamedTuple):
    rows: Rows
    uses_priors: int
    transform: Transform
    exploration: NDArray[np.float32]  # by the visits of a node
    schedule: NDArray[np.int32]  # Gumbel's: by the actions considered and the simulation, the visits of the next one
    noise: np.float32  # that breaks ties between equal priors
    best_edge: Callable[..., int]


def uct(actions: int, most_visits: int, exploration: float) -> Rule:
    """Q + c × the range of the returns × √(ln N / n), after each action has been tried once."""
    table = checks.real_number("exploration", exploration, 0) * np.sqrt(np.log(np.arange(most_visits + 2).clip(1)))
    return _rule(actions, False, MinMax(0, 1), table, _NO_SCHEDULE, 0, _uct)


def puct(actions: int, most_visits: int, transform: QTransform, pb_c_init: float, pb_c_base: float) -> Rule:
    """The transformed Q + P √N / (1 + n) × (c₁ + ln((N + c₂ + 1) / c₂)), as in MuZero."""
    visits, base = np.arange(most_visits + 2), checks.real_number("pb_c_base", pb_c_base, 1e-30)
    table = np.sqrt(visits) * (checks.real_number("pb_c_init", pb_c_init, 0) + np.log((visits + base + 1) / base))
    return _rule(actions, True, transform, table, _NO_SCHEDULE, _TIE_NOISE, _puct)


def gumbel(actions: int, simulations: int, transform: QTransform, most_considered: int) -> Rule:
    """Sequential halving at the root, and below it the action that lags most behind the improved policy."""
    considered = min(actions, checks.whole_number("max_num_considered_actions", most_considered, 1))
    checks.require_memory(4 * considered * simulations, "Gumbel's schedule", "consider fewer actions")
    return _rule(actions, True, transform, np.zeros(0), _halving(considered, simulations), 0, _gumbel)


def _rule(
    actions: int, uses_priors: bool, transform: QTransform, table: Any, schedule: Any, noise: Any, best_edge: Any
) -> Rule:
    if not isinstance(transform, QTransform):
        raise TypeError(f"qtransform must be a ParentAndSiblings, MinMax or CompletedByMixValue, not {transform!r}")
    rows = Rows(Constant(8 if actions <= 8 else 16), Constant(actions <= 16), actions)
    return Rule(
        rows,
        Constant(uses_priors),
        transform.compiled(),
        table.astype(np.float32),
        schedule,
        np.float32(noise),
        best_edge,
    )


_NO_SCHEDULE = np.zeros((0, 0), np.int32)


@functools.lru_cache(maxsize=8)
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
    rows = rule.rows
    for vector in range(vectors(rows, node)):
        there = present(rows, node, vector)
        store_where(forest.reals, place(rows, node, VISITS, vector), there, 0)
        store_where(forest.reals, place(rows, node, Q, vector), there, 0)
        store_where(forest.integers, place(rows, node, CHILD, vector), there, NONE)
        if not rule.uses_priors:
            store_where(
                forest.reals, place(rows, node, PRIOR, vector), there, (_uniform(rows, vector, bits) + 1) * _UNTRIED
            )


def set_priors(rule: Rule, forest: Forest, node: Any, bits: int) -> None:
    """The softmax of the edges' logits, which are shifted so that the highest is 0."""
    rows, highest, total = rule.rows, -_INFINITY, _ZERO
    for vector in range(vectors(rows, node)):
        highest = max(highest, lane_max(_absent_last(rows, node, vector, read(rows, forest, node, LOGIT, vector))))
    for vector in range(vectors(rows, node)):
        total += lane_sum(where(present(rows, node, vector), exp(read(rows, forest, node, LOGIT, vector) - highest), 0))
    for vector in range(vectors(rows, node)):
        there, logits = present(rows, node, vector), read(rows, forest, node, LOGIT, vector) - highest
        priors = exp(logits) / total + _uniform(rows, vector, bits) * rule.noise
        store_where(forest.reals, place(rows, node, LOGIT, vector), there, logits)
        store_where(forest.reals, place(rows, node, PRIOR, vector), there, priors)


def choose(rule: Rule, forest: Forest, node: Any, spread: Any) -> None:
    """For a node that has edges. `spread` is the range of the returns in its tree."""
    edge = rule.best_edge(rule, forest, node, spread)
    node["choice"], node["next"] = edge, forest.integers[cell(node, CHILD, edge)]


def scale_of(rule: Rule, forest: Forest, node: Any) -> Any:
    return rule.transform.scale(rule.transform.settings, rule.rows, forest, node)


def _uniform(rows: Rows, vector: int, bits: int) -> Lanes:
    edges = convert(lane_numbers(rows.width), np.uint32) + vector * rows.width
    return (
        convert(convert(random.draw(bits, 0, random.clock_at(edges), random.ACTION) >> 8, np.int32), np.float32)
        * 2.0**-24
    )


def _absent_last(rows: Rows, node: Any, vector: int, score: Lanes) -> Lanes:
    return where(present(rows, node, vector), score, -_INFINITY)


def _argmax(rule: Rule, forest: Forest, node: Any, score_of: Callable[..., Lanes], context: Any) -> int:
    best, edge = -_INFINITY, 0
    for vector in range(vectors(rule.rows, node)):
        score = _absent_last(rule.rows, node, vector, score_of(rule.rows, forest, node, vector, context))
        top = lane_max(score)
        if rule.rows.one_vector or top > best:
            best, edge = top, vector * rule.rows.width + first_true(score == top)
    return edge


def _uct(rule: Rule, forest: Forest, node: Any, spread: Any) -> int:
    return _argmax(rule, forest, node, _uct_scores, rule.exploration[np.uint32(node["visits"])] * spread)


def _uct_scores(rows: Rows, forest: Forest, node: Any, vector: int, weight: Any) -> Lanes:
    visits = read(rows, forest, node, VISITS, vector)
    return where(
        visits > 0,
        read(rows, forest, node, Q, vector) + weight / sqrt(visits),
        forest.reals[place(rows, node, PRIOR, vector)],
    )


def _puct(rule: Rule, forest: Forest, node: Any, spread: Any) -> int:
    return _argmax(
        rule, forest, node, _puct_scores, (scale_of(rule, forest, node), rule.exploration[np.uint32(node["visits"])])
    )


def _puct_scores(rows: Rows, forest: Forest, node: Any, vector: int, context: Any) -> Lanes:
    bonus = read(rows, forest, node, PRIOR, vector) * context[1] / (read(rows, forest, node, VISITS, vector) + 1)
    return scores(rows, forest, node, vector, context[0]) + bonus


def _gumbel(rule: Rule, forest: Forest, node: Any, spread: Any) -> int:
    """A root's logits have the Gumbel noise added."""
    rows, scale = rule.rows, scale_of(rule, forest, node)
    if node["parent"] == NONE:
        due = rule.schedule[min(node["edges"], len(rule.schedule) - 1), node["visits"] - 1]
        return _argmax(rule, forest, node, _due_scores, (scale, np.float32(due)))
    highest, total = -_INFINITY, _ZERO
    for vector in range(vectors(rows, node)):
        highest = max(highest, lane_max(_absent_last(rows, node, vector, _improved(rows, forest, node, vector, scale))))
    for vector in range(vectors(rows, node)):
        total += lane_sum(
            where(present(rows, node, vector), exp(_improved(rows, forest, node, vector, scale) - highest), 0)
        )
    return _argmax(rule, forest, node, _lags, (scale, highest, total))


def _improved(rows: Rows, forest: Forest, node: Any, vector: int, scale: Any) -> Lanes:
    return read(rows, forest, node, LOGIT, vector) + scores(rows, forest, node, vector, scale)


def _due_scores(rows: Rows, forest: Forest, node: Any, vector: int, context: Any) -> Lanes:
    improved = _improved(rows, forest, node, vector, context[0])
    return where(
        read(rows, forest, node, VISITS, vector) == context[1],
        where(improved > _LOW_LOGIT, improved, _LOW_LOGIT),
        -_INFINITY,
    )


def _lags(rows: Rows, forest: Forest, node: Any, vector: int, context: Any) -> Lanes:
    scale, highest, total = context
    policy = exp(_improved(rows, forest, node, vector, scale) - highest) / total
    return policy - read(rows, forest, node, VISITS, vector) / np.float32(node["visits"])
