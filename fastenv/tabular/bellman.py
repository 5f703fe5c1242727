"""Value iteration in float64, run until it stands still."""

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.threads import Task, budgets
from fastenv.tables import Tabulation
from fastenv.tabular import endings, equations
from fastenv.tabular.equations import Reals
from fastenv.tabular.process import Process, process_of

_NOISE = 1e-9  # a change that has stopped shrinking is rounding, if it is this small beside the largest term
QUICK_SWEEPS = 1000  # within which most values settle


class UnboundedReturn(ValueError):
    """With γ = 1, an endless episode can go on collecting rewards."""


def backed_up(table: Tabulation, policy: Reals | None, gamma: float, horizon: int | None) -> tuple[Reals, Reals]:
    """The (rows,) values and (rows, actions) action values of a policy, or of the best one for None."""
    process = process_of(table, policy)
    if horizon is None:
        start = np.zeros(len(table.legal))
        values = later = _undiscounted(table, process) if gamma == 1 else _iterate(process, gamma, start)
    else:
        values, later = np.zeros((2, len(table.legal)))
        for budget in budgets(1):
            sweeps = min(budget, horizon)
            horizon -= sweeps
            if backend.call(_look_further, process, gamma, values, later, sweeps) or not horizon:
                break
    q = _expectations(table, later, gamma)[:-1].reshape(table.legal.shape)
    return values, np.where(table.live[:, None] & ~table.legal, -np.inf, q)


def start_value(table: Tabulation, values: Reals) -> float:
    return float(backend.call(value_of_reset, process_of(table, None), values))


def value_of_reset(whole: Process, values: Reals) -> float:
    total = 0.0
    for outcome in range(whole.first[-2], whole.first[-1]):
        if not whole.successor[outcome] & 1:
            total += whole.probability[outcome] * values[whole.successor[outcome] >> 1]
    return total


def heading_for_the_end(table: Tabulation, best: NDArray[np.bool_], values: Reals) -> NDArray[np.int64]:
    """One of the best actions in each row. Undiscounted, an action that only waits can tie with those that pay."""
    process = process_of(table, None)._replace(allowed=best)
    resting = endings.resting_actions(process._replace(allowed=best & (values == 0)[:, None]))
    policy = best.argmax(axis=1)
    to_a_rest, to_the_end = (
        endings.finishing_actions(process, (resting != endings.NONE) & may) for may in (True, False)
    )
    for better in (to_a_rest, resting, to_the_end):
        policy = np.where(better != endings.NONE, better, policy)
    return policy


def largest_term(rewards: NDArray[np.float32], values: Reals) -> float:
    """The scale of rounding errors: a value may be small only because its terms cancel."""
    return float(abs(rewards).max()) + float(abs(values).max(initial=0, where=np.isfinite(values)))


def _expectations(table: Tabulation, values: Reals, gamma: float) -> Reals:
    """Of the reward plus the discounted value that follows, for every action and then the reset."""
    _, probability, successor, reward = table.normalised
    terms = probability * (reward + gamma * np.where(successor & 1, 0, values[successor >> 1]))
    return np.bincount(table.transitions.source, terms, table.legal.size + 1).astype(np.float64)


def _undiscounted(table: Tabulation, process: Process) -> Reals:
    """Iterate upwards from a policy that is sure to finish: from above, cycles of free moves keep false hopes alive."""
    if (paying := endings.paying_forever(process)).any():
        raise UnboundedReturn(
            f"with gamma=1, an episode can go on collecting rewards for ever from row {paying.argmax()}: "
            "give a gamma below 1, or a horizon"
        )
    rests = endings.resting_actions(process) != endings.NONE
    finishing = endings.finishing_actions(process, rests)
    doomed = table.live & (finishing == endings.NONE)
    safe = (finishing[:, None] == np.arange(process.allowed.shape[1])) & ~rests[:, None]
    values = _iterate(process._replace(allowed=safe), 1.0, np.where(doomed, -np.inf, 0.0))
    return _iterate(process._replace(allowed=process.allowed & ~doomed[:, None]), 1.0, values)


def _iterate(process: Process, gamma: float, values: Reals) -> Reals:
    for _ in sweeping(process, gamma, values):
        pass
    return values


def sweeping(process: Process, gamma: float, values: Reals) -> Task:
    """Sweep until the values settle, or until all that moves is rounding error going round a cycle."""
    written = equations.room_for(process)
    rows, done = backend.call(equations.write, process, gamma, written), 0
    checkpoint, earlier = QUICK_SWEEPS + 2 * rows, np.inf
    for budget in budgets(2):
        first, done = done, min(done + budget, checkpoint)
        change = backend.call(equations.settle, written, rows, values, first, done)
        if not change:
            return
        if done == checkpoint:
            if earlier <= change <= _NOISE * largest_term(process.reward, values):
                return
            checkpoint, earlier = 2 * checkpoint, change
        yield 0


def _look_further(process: Process, gamma: float, values: Reals, later: Reals, steps: int) -> bool:
    """Lengthen the horizon of `values`; `later` keeps those of one step less. Returns whether they stand still."""
    rows, actions = process.allowed.shape
    for _ in range(steps):
        for row in range(rows):
            later[row] = values[row]
        still = True
        for row in range(rows):
            best = -np.inf
            for action in range(actions):
                value = 0.0
                for outcome in range(process.first[row * actions + action], process.first[row * actions + action + 1]):
                    slot = process.successor[outcome]
                    value += process.probability[outcome] * (
                        process.reward[outcome] + gamma * later[slot >> 1] * (slot & 1 == 0)
                    )
                best = max(best, value) if process.allowed[row, action] else best
            values[row] = best if best > -np.inf else 0.0
            still &= values[row] == later[row]
        if still:
            return True
    return False
