"""The update rules of Sutton and Barto, in float32, for a vector of lanes at a time.

`values[a][at]` is Q(S', a) in each lane of the span `at`. An illegal action has the value −inf.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastenv.backend import Constant
from fastenv.backend.simd import Lanes, convert, maximum, where

LOWEST = np.finfo(np.float32).min


def best_value(values: Any, at: Lanes) -> Lanes:
    best = values[0][at]
    for action in range(1, len(values)):
        best = maximum(best, values[action][at])
    return best


def epsilon_greedy(values: Any, at: Lanes, explore: Lanes, bits: Lanes) -> tuple[Lanes, Lanes]:
    """A uniform choice among the legal actions when exploring, else among the best. Returns it and its value."""
    floor = where(explore, LOWEST, best_value(values, at))
    candidates = zero = bits & 0
    for action in range(len(values)):
        candidates = where(values[action][at] >= floor, candidates + 1, candidates)
    rank = convert(convert(bits, np.uint64) * convert(candidates, np.uint64) >> 32, np.uint32)
    chosen, value, passed = zero, values[0][at], zero
    for action in range(1, len(values)):
        passed = where(values[action - 1][at] >= floor, passed + 1, passed)
        reached = passed <= rank
        chosen, value = where(reached, action, chosen), where(reached, values[action][at], value)
    return chosen, value


def greedy_outlook(values: Any, at: Lanes, chosen: Lanes, epsilon: Lanes) -> Lanes:
    """max_a Q(S', a)"""
    return best_value(values, at)


def chosen_outlook(values: Any, at: Lanes, chosen: Lanes, epsilon: Lanes) -> Lanes:
    """Q(S', A')"""
    return chosen


def expected_outlook(values: Any, at: Lanes, chosen: Lanes, epsilon: Lanes) -> Lanes:
    """Σ_a π(a | S') Q(S', a) = ε mean_a Q(S', a) + (1 − ε) max_a Q(S', a)"""
    total = count = epsilon * 0
    for action in range(len(values)):
        legal = values[action][at] >= LOWEST
        total, count = where(legal, total + values[action][at], total), where(legal, count + 1, count)
    return epsilon * (total / count) + (1 - epsilon) * best_value(values, at)


def td_target(reward: Lanes, gamma: Lanes, outlook: Lanes, terminated: Lanes) -> Lanes:
    """R + γ × the outlook. A truncated episode is not terminated, so it bootstraps."""
    return reward + gamma * where(terminated, 0, outlook)


def td_change(value: Lanes, target: Lanes, alpha: Lanes) -> Lanes:
    """α δ, where δ = target − Q(S, A)"""
    return alpha * (target - value)


class Algorithm(NamedTuple):
    chooses_first: int  # A' is chosen before the update, not after it
    has_traces: int
    cuts_traces: int  # an A' that is not greedy clears the traces
    outlook: Callable[..., Lanes]


_NO, _YES = Constant(0), Constant(1)
ALGORITHMS = {
    "q_learning": Algorithm(chooses_first=_NO, has_traces=_NO, cuts_traces=_NO, outlook=greedy_outlook),
    "sarsa": Algorithm(chooses_first=_YES, has_traces=_NO, cuts_traces=_NO, outlook=chosen_outlook),
    "sarsa_lambda": Algorithm(chooses_first=_YES, has_traces=_YES, cuts_traces=_NO, outlook=chosen_outlook),
    "expected_sarsa": Algorithm(chooses_first=_NO, has_traces=_NO, cuts_traces=_NO, outlook=expected_outlook),
    "q_lambda": Algorithm(chooses_first=_YES, has_traces=_YES, cuts_traces=_YES, outlook=greedy_outlook),
}
