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
    """The space has a slot for every argument of every action, but the chosen action reads from the first ones.

    So a point of the space may name an argument past the end of its domain. That is an illegal action, and its
    number is `nowhere`, one past the last ground action.
    """

    def __init__(self, callbacks: Callbacks) -> None:
        self._sizes = [list(map(len, domains)) for domains in callbacks.argument_domains]
        own = [max(size, 1) for size in itertools.chain(*self._sizes)]
        self.space = spaces.MultiDiscrete([len(self._sizes), *own])
        *self._firsts, self.nowhere = [0, *itertools.accumulate(map(math.prod, self._sizes))]
        self.has_gaps = any(size < room for sizes in self._sizes for size, room in zip(sizes, own, strict=False))
        # An argument's domain may also be larger than the slot that it is read from.
        self._limits = [[*map(max, sizes, own), *own[len(sizes) :]] for sizes in self._sizes]
        most = max(map(len, self._sizes))
        strides = [[math.prod(sizes[n + 1 :]) * (n < len(sizes)) for n in range(most)] for sizes in self._sizes]
        self._strides = np.array(strides, np.int64)
        self._ends = np.array([[*sizes, *own[len(sizes) : most]] for sizes in self._sizes], np.int64)

    def number(self, action: Any) -> int:
        """`numbers` for one action, without the cost of NumPy."""
        given = action.tolist() if type(action) is np.ndarray else action
        if type(given) in (list, tuple) and given and type(given[0]) is int and 0 <= given[0] < len(self._sizes):
            chosen, *slots = given
            limits, number = self._limits[chosen], 0
            for slot, limit in zip(slots, limits, strict=False):
                if type(slot) is not int or not 0 <= slot < limit:
                    break
            else:
                if len(slots) == len(limits):
                    for slot, size in zip(slots, self._sizes[chosen], strict=False):
                        if slot >= size:
                            return self.nowhere
                        number = number * size + slot
                    return self._firsts[chosen] + number
        return int(self.numbers(action, ())[0])

    def numbers(self, actions: Any, shape: tuple[int, ...]) -> NDArray[np.int64]:
        """The ground actions' numbers, from integers of shape (*shape, slots)."""
        given = checks.numbers("actions", actions)
        if given.shape != (*shape, len(self.space)):
            raise ValueError(f"actions must have shape {(*shape, len(self.space))}, not {given.shape}")
        rows = given.reshape(-1, len(self.space))
        chosen = checks.action_array("the first slot of actions", rows[:, 0], len(rows), len(self._sizes))
        limits = np.array(self._limits, np.int64)[chosen]
        if (wrong := (rows[:, 1:] < 0) | (rows[:, 1:] >= limits)).any():
            row, slot = np.argwhere(wrong)[0]
            raise ValueError(f"slot {slot + 1} of {rows[row]} must be from 0 to {limits[row, slot] - 1}")
        arguments = rows[:, 1 : 1 + self._strides.shape[1]].astype(np.int64)
        numbers = np.array(self._firsts)[chosen] + (arguments * self._strides[chosen]).sum(axis=1)
        return np.where((arguments >= self._ends[chosen]).any(axis=1), self.nowhere, numbers)
