"""Some of a vector environment's games, played one after another into arrays that may be shared."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from fastenv.model.pickling import pickled
from fastenv.muzero.game import MuZeroGame
from fastenv.muzero.game_env import GameEnv, fresh_instance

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
    final_observations: NDArray[Any]  # these three hold only where an episode has just ended
    final_masks: NDArray[np.int8]
    final_players: NDArray[np.int32]
    running: NDArray[np.uint8]  # GameEnv.running of the worker whose first row this is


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


def fresh_envs(original: MuZeroGame, count: int, **options: Any) -> list[GameEnv]:
    return [GameEnv(fresh_instance(original), **options) for _ in range(count)]


def envs_from_recipe(recipe: Callable[[], MuZeroGame], count: int, **options: Any) -> list[GameEnv]:
    first = recipe()
    return [GameEnv(first, **options), *fresh_envs(first, count - 1, **options)]


def saved_envs(saved: bytes, count: int) -> list[GameEnv]:
    return list(cloudpickle.loads(saved))


class GameBatch:
    def __init__(self, make: Callable[[int], list[GameEnv]], rows: range, board: Board) -> None:
        self._rows, self._board, self._envs = rows, board, make(len(rows))

    def play(self, seeds: dict[int, int], resets_at_once: bool) -> None:
        board, rows = self._board, self._rows
        for row, env, order in zip(rows, self._envs, board.orders[rows.start : rows.stop].tolist(), strict=True):
            if order == WAIT:
                continue
            if order == RESET:
                (observation, info), reward, terminated, truncated = env.reset(seed=seeds.get(row)), 0.0, False, False
            else:
                observation, reward, terminated, truncated, info = env.step(order)
            board.rewards[row], board.terminated[row], board.truncated[row] = reward, terminated, truncated
            if resets_at_once and (terminated or truncated):
                board.final_observations[row] = observation
                board.final_masks[row], board.final_players[row] = info["action_mask"], info["player"]
                observation, info = env.reset()
            board.observations[row] = observation
            board.masks[row], board.players[row] = info["action_mask"], info["player"]

    def render(self) -> list[Any]:
        return [env.render() for env in self._envs]

    def pickled(self) -> bytes | str:
        """Or why they cannot be. To raise would end the games."""
        try:
            return pickled(self._envs)
        except Exception as error:
            return str(error)

    def close(self) -> None:
        for env in self._envs:
            env.close()
