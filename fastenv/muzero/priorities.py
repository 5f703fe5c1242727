"""Drawing slots in proportion to their priorities, from a tree of sums. Node i has the children 2i and 2i + 1."""

import numpy as np
from numpy.typing import NDArray

from fastenv import backend


class Priorities:
    def __init__(self, capacity: int) -> None:
        self._leaves = 1 << (capacity - 1).bit_length()
        self._sums = np.zeros(2 * self._leaves)
        arguments = self._sums, np.zeros(0, np.int64), np.zeros(0)
        self._assign, self._find = backend.specialise(_assign, *arguments), backend.specialise(_find, *arguments)

    def __getitem__(self, slots: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._sums[self._leaves + slots]

    def assign(self, slots: NDArray[np.int64], priorities: NDArray[np.floating]) -> None:
        self._assign(self._sums, np.ascontiguousarray(slots, np.int64), np.ascontiguousarray(priorities, np.float64))

    def draw(self, count: int, chance: np.random.Generator) -> NDArray[np.int64]:
        """One from each of `count` equal shares of the total."""
        slots = np.empty(count, np.int64)
        self._find(self._sums, slots, (np.arange(count) + chance.random(count)) * (self._sums[1] / count))
        return slots


def _assign(sums: NDArray[np.float64], slots: NDArray[np.int64], priorities: NDArray[np.float64]) -> None:
    for index in range(len(slots)):
        node = len(sums) // 2 + slots[index]
        sums[node] = priorities[index]
        while node > 1:
            node //= 2
            sums[node] = sums[2 * node] + sums[2 * node + 1]


def _find(sums: NDArray[np.float64], slots: NDArray[np.int64], amounts: NDArray[np.float64]) -> None:
    for index in range(len(slots)):
        node, amount = 1, amounts[index]
        while node < len(sums) // 2:
            node *= 2
            if amount >= sums[node] and sums[node + 1] > 0:  # rounding must not lead to an empty slot
                amount -= sums[node]
                node += 1
        slots[index] = node - len(sums) // 2
