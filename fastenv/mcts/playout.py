"""A leaf's value, by playing on from it at random."""

from typing import Any

import numpy as np

from fastenv.backend.masks import uniform_legal
from fastenv.model import random
from fastenv.model import rules as contract
from fastenv.model.rules import Row, Rules


def play_out(rules: Rules, job: Any, start: Row, tree: Any) -> tuple[float, int]:
    """The discounted return of uniform legal actions, for whoever moves first."""
    state, mask = job.scratch.state, job.scratch.mask
    low: Any = np.int64(tree["low"])
    high: Any = np.int64(tree["high"])
    contract.copy_row(start, state)
    side, total, weight = rules.player(rules.params, state), 0.0, 1.0
    step = job.max_depth
    for step in range(job.max_depth + 1, job.max_depth + 1 + job.rollout_steps):
        action = _any_legal(rules, state, mask, random.mix(low, high, random.clock_at(step)))
        if action < 0:
            break
        sign = 1.0 if not job.two_players or rules.player(rules.params, state) == side else -1.0
        reward, fault = _advance(rules, state, action, low, high, step)
        if fault:
            job.scratch.action = action
            return 0.0, fault
        total, weight = total + sign * weight * reward, weight * job.gamma
        if rules.terminal(rules.params, state):
            break
    job.scratch.work += step - job.max_depth
    return total, 0


def _any_legal(rules: Rules, state: Row, mask: Row, mixed: int) -> int:
    if rules.has_shortcuts:
        return rules.draw(rules.params, state, random.bits_for(mixed, random.ACTION))
    # A guess is usually legal, and the processor can then run ahead without waiting for the mask.
    contract.write_mask(rules, state, mask)
    guess = random.bits_for(mixed, random.ACTION) * len(mask) >> 32
    return guess if mask[guess] else uniform_legal(mask, random.bits_for(mixed, random.EXPLORATION))


def _advance(rules: Rules, state: Row, action: int, low: int, high: int, step: int) -> tuple[float, int]:
    """With shortcuts, it is the next draw that finds a dead end."""
    if not rules.has_shortcuts:
        return contract.advance(rules, state, action, low, high, step)
    chance, fault = rules.chance(rules, state, int(action), int(low), int(high), random.clock_at(int(step)))
    if fault:
        return 0.0, fault
    reward, fault = rules.step_drawn(rules.params, state, int(action), chance)
    return contract.checked(reward, fault)
