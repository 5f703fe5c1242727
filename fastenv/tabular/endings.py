"""Whether episodes end. With γ = 1 that decides which values are finite, and iteration alone cannot tell."""

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.tabular.process import Process, row_in_pass

NONE = -1


def paying_forever(process: Process) -> NDArray[np.bool_]:
    """(rows,) where positive rewards can be collected without end."""
    return _surely(process, process.reward > 0, may_terminate=False) != NONE


def resting_actions(process: Process) -> NDArray[np.int64]:
    """(rows,) actions that keep every reward at 0 from then on, or NONE."""
    pays = np.append(0, np.cumsum((process.reward != 0) & (process.probability > 0)))
    free = (np.diff(pays[process.first]) == 0)[: process.allowed.size].reshape(process.allowed.shape)
    return _surely(process._replace(allowed=process.allowed & free), np.ones(len(process.reward), np.bool_))


def finishing_actions(process: Process, havens: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(rows,) actions that are sure to reach a terminal state or a haven, or NONE."""
    return _surely(process, (process.successor & 1 == 1) | havens[process.successor >> 1])


def _surely(process: Process, goal: NDArray[np.bool_], may_terminate: bool = True) -> NDArray[np.int64]:
    """Actions that take a goal transition with probability 1, and never lead to a row that has no such action."""
    inside, actions = process.allowed.any(axis=1), np.empty(len(process.allowed), np.int64)
    while backend.call(_narrow, process, goal, may_terminate, inside, actions):
        pass
    return actions


def _narrow(
    process: Process,
    goal: NDArray[np.bool_],
    may_terminate: bool,
    inside: NDArray[np.bool_],
    actions: NDArray[np.int64],
) -> bool:
    """Drop from `inside` the rows that cannot stay there, or cannot reach the goal. Returns whether any went."""
    rows, number, changed, seeking, dropped = len(inside), 0, True, False, False
    for row in range(rows):
        actions[row] = NONE
    while changed or not seeking:
        # First only the rows that cannot stay are dropped: a choice made earlier might rest on one of them.
        changed, number, seeking = False, number + 1, seeking or not changed
        for position in range(rows):
            row, can_stay = row_in_pass(position, rows, number), False
            if not inside[row] or actions[row] != NONE:
                continue
            for action in range(process.allowed.shape[1]):
                stays, nears = process.allowed[row, action], False
                source = row * process.allowed.shape[1] + action
                for outcome in range(process.first[source], process.first[source + 1]):
                    if process.probability[outcome] > 0:
                        following, terminal = (process.successor[outcome] >> 1, process.successor[outcome] & 1 == 1)
                        stays &= may_terminate if terminal else inside[following]
                        nears |= goal[outcome] or (not terminal and actions[following] != NONE)
                can_stay |= stays
                if seeking and stays and nears:
                    actions[row], changed = action, True
                    break
            if not can_stay:
                inside[row], changed, dropped = False, True, True
    for row in range(rows):
        dropped |= inside[row] and actions[row] == NONE
        inside[row] &= actions[row] != NONE
    return dropped
