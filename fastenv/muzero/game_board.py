"""The arrays through which a vector environment and its games talk, in one block of memory that may be shared."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# An order is an action, or one of these.
RESET, WAIT = -1, -2
_CACHE_LINE = 64


class Board(NamedTuple):
    """A row for each game."""

    orders: NDArray[np.int64]
    observations: NDArray[Any]
    masks: NDArray[np.int8]
    players: NDArray[np.int32]
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    final_observations: NDArray[Any]  # these three are zeros, except where an episode has just ended
    final_masks: NDArray[np.int8]
    final_players: NDArray[np.int32]
    running: NDArray[np.uint8]  # the method last called by the worker whose first row this is


class Layout(NamedTuple):
    num_envs: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    num_actions: int

    @property
    def size(self) -> int:
        return sum(size for _, _, size in self._parts())

    def board(self, memory: Any) -> Board:
        arrays: list[Any] = []
        offset = 0
        for shape, dtype, size in self._parts():
            arrays.append(np.ndarray(shape, dtype, memory, offset))
            offset += size
        return Board(*arrays)

    def _parts(self) -> list[tuple[tuple[int, ...], Any, int]]:
        position: list[Any] = [(self.shape, self.dtype), ((self.num_actions,), np.int8), ((), np.int32)]
        fields = [
            ((), np.int64),
            *position,
            ((), np.float32),
            ((), np.bool_),
            ((), np.bool_),
            *position,
            ((), np.uint8),
        ]
        sizes = [self.num_envs * math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in fields]
        return [
            ((self.num_envs, *shape), dtype, -(-size // _CACHE_LINE) * _CACHE_LINE)
            for (shape, dtype), size in zip(fields, sizes, strict=True)
        ]
