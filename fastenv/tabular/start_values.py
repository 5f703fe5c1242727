"""The value of a reset under each of many policies. Only the rows that a policy reaches are swept."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.threads import Task, budgets, run_tasks, shares
from fastenv.tables import Tabulation
from fastenv.tabular import bellman, equations
from fastenv.tabular.equations import Equations, Reals
from fastenv.tabular.process import Process, process_of

_QUICK_OUTCOMES = 10**7  # that a policy may visit in a call that Ctrl-C cannot end
_LEAST_OUTCOMES_EACH = 2**14  # in a thread's policies


class _Scratch(NamedTuple):
    followed: Process  # one policy
    equations: Equations
    values: Reals
    queue: NDArray[np.uint32]


def start_values(
    table: Tabulation, policies: Reals, gammas: Reals, threads: int, report: Callable[[float], None]
) -> Reals:
    """NaN where the value is unbounded. `report` counts the policies."""
    results, whole = np.full(len(policies), np.nan), process_of(table, None)

    def task(own: range) -> Task:
        followed, rows, done = process_of(table, policies[0]), len(table.legal), own.start
        scratch = _Scratch(followed, equations.room_for(followed), np.zeros(rows), np.empty(rows, np.uint32))
        for budget in budgets(1):
            batch = slice(done, min(done + budget, own.stop))
            done += backend.call(_evaluate_each, whole, scratch, policies[batch], gammas[batch], results[batch])
            if done < batch.stop:  # that one is slow to settle
                yield from bellman.sweeping(followed, float(gammas[done]), scratch.values)
                results[done], done = bellman.start_value(table, scratch.values), done + 1
            yield int(np.count_nonzero(gammas[batch.start : done] < 1))
            if done == own.stop:
                return

    threads = max(1, min(threads, len(policies), len(policies) * len(whole.reward) // _LEAST_OUTCOMES_EACH))
    run_tasks(map(task, shares(len(policies), threads)), threads, report)
    for index in np.flatnonzero(gammas == 1):
        with contextlib.suppress(bellman.UnboundedReturn):
            results[index] = bellman.start_value(table, bellman.backed_up(table, policies[index], 1.0, None)[0])
        report(1)
    return results


def _evaluate_each(whole: Process, scratch: _Scratch, policies: Reals, gammas: Reals, results: Reals) -> int:
    """Passes over undiscounted policies, and stops at one that is slow to settle. Returns how many it is done with."""
    sweeps = min(bellman.QUICK_SWEEPS, _QUICK_OUTCOMES // len(whole.reward))
    for index in range(len(policies)):
        if gammas[index] < 1:
            _follow(whole, policies[index], scratch)
            rows = equations.write(scratch.followed, gammas[index], scratch.equations)
            if equations.settle(scratch.equations, rows, scratch.values, 0, sweeps):
                return index
            results[index] = bellman.value_of_reset(whole, scratch.values)
    return len(policies)


def _follow(whole: Process, policy: Reals, scratch: _Scratch) -> None:
    """Allow the rows that the policy reaches from a reset, and weight their outcomes by it."""
    (rows, actions), followed = whole.allowed.shape, scratch.followed
    for row in range(rows):
        followed.allowed[row, 0], scratch.values[row] = False, 0
    position, queued = 0, _reach(whole, rows * actions, 1.0, scratch, 0)
    while position < queued:
        row = scratch.queue[position]
        for action in range(actions):
            queued = _reach(whole, np.int64(row) * actions + action, policy[row, action], scratch, queued)
        position += 1


def _reach(whole: Process, source: int, share: float, scratch: _Scratch, queued: int) -> int:
    followed = scratch.followed
    for outcome in range(whole.first[source], whole.first[source + 1]):
        followed.probability[outcome], slot = share * whole.probability[outcome], whole.successor[outcome]
        if share > 0 and not slot & 1 and not followed.allowed[slot >> 1, 0]:
            followed.allowed[slot >> 1, 0], scratch.queue[queued] = True, slot >> 1
            queued += 1
    return queued
