"""How Golog-v0 to Golog-v4 differ."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.golog.python.callbacks import Callbacks


class Version(NamedTuple):
    slots: bool  # an action is its number and then its arguments, not one number
    row_per_fluent: bool
    illegal_reward: float


VERSIONS = (
    Version(slots=False, row_per_fluent=False, illegal_reward=-100),
    Version(slots=True, row_per_fluent=False, illegal_reward=-100),
    Version(slots=True, row_per_fluent=True, illegal_reward=-100),
    Version(slots=True, row_per_fluent=True, illegal_reward=0),
    Version(slots=False, row_per_fluent=False, illegal_reward=-1),
)


class Slots:
    """The space has a slot for every argument of every action, but the chosen action reads from the first ones."""

    def __init__(self, callbacks: Callbacks) -> None:
        sizes = [list(map(len, domains)) for domains in callbacks.argument_domains]
        self.space = spaces.MultiDiscrete([len(sizes), *itertools.chain(*sizes)])
        self.names = [action.name for action in callbacks.actions]
        most = max(map(len, sizes))
        self._firsts = np.cumsum([0, *map(math.prod, sizes)])
        self._strides = np.array(
            [[math.prod(own[n + 1 :]) * (n < len(own)) for n in range(most)] for own in sizes], np.int64
        )
        self._limits = np.array([[*own, *self.space.nvec[1 + len(own) :]] for own in sizes], np.int64)

    def flat(self, actions: Any, shape: tuple[int, ...]) -> NDArray[np.int64]:
        """The ground actions' numbers, from integers of shape (*shape, slots)."""
        given = checks.numbers("actions", actions)
        if given.shape != (*shape, len(self.space)):
            raise ValueError(f"actions must have shape {(*shape, len(self.space))}, not {given.shape}")
        rows = given.reshape(-1, len(self.space))
        chosen = checks.action_array("the first slot of actions", rows[:, 0], len(rows), len(self.names))
        wrong = (rows[:, 1:] < 0) | (rows[:, 1:] >= self._limits[chosen])
        if wrong.any():
            row, slot = np.argwhere(wrong)[0]
            raise ValueError(
                f"slot {slot + 1} of {rows[row]} must be from 0 to {self._limits[chosen[row], slot] - 1}: "
                f"{self.names[chosen[row]]} reads its arguments from the slots right after the first"
            )
        arguments = rows[:, 1 : 1 + self._strides.shape[1]].astype(np.int64)
        return self._firsts[chosen] + (arguments * self._strides[chosen]).sum(axis=1)
