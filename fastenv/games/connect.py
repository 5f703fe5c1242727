"""Connect Four on bitboards: bit 7 × column + row, counting rows from the bottom, with a spare bit above each column."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv.model import Model, Outcomes

COLUMNS, ROWS = 7, 6
_BOTTOM = sum(1 << 7 * column for column in range(COLUMNS))
_BOARD = _BOTTOM * (2**ROWS - 1)
_SECOND_MOVES, _OVER = 1 << 60, 1 << 61

# A state is the stones of whoever moves next, then all the stones with the two flags.
State = NDArray[np.int64]


@functools.cache
def connect_four() -> Model:
    """An action is a column. Winning pays the mover 1."""
    return Model(
        name="connect-four",
        state_width=2,
        state_dtype=np.int64,
        action_names=[str(column) for column in range(COLUMNS)],
        observation_space=spaces.Box(0, 1, (ROWS, COLUMNS, 2), np.int8),
        reset=_reset,
        step=_step,
        terminal=_terminal,
        legal=_legal,
        observe=_observe,
        player=_player,
        outcomes=Outcomes(),
        faults=("that column is full",),
        num_players=2,
    )


def _reset(params: None, state: State, chance: Any) -> None:
    pass


def _step(params: None, state: State, column: int, chance: Any) -> tuple[float, int]:
    stone = state[1] + (1 << 7 * column) & ~state[1] & _BOARD
    if not stone:
        return 0.0, 1
    mine, taken = state[0] | stone, state[1] | stone
    wins = _has_four(mine)
    state[0], state[1] = mine ^ taken & _BOARD, taken ^ _SECOND_MOVES | _OVER * (wins | (taken & _BOARD == _BOARD))
    return 1.0 * wins, 0


def _has_four(stones: int) -> bool:
    found = 0
    for stride in (1, 6, 7, 8):
        pairs = stones & stones >> stride
        found |= pairs & pairs >> 2 * stride
    return found != 0


def _terminal(params: None, state: State) -> bool:
    return state[1] & _OVER != 0


def _legal(params: None, state: State, mask: NDArray[np.int8]) -> None:
    free = ~state[1]
    for column in range(COLUMNS):
        mask[column] = free >> 7 * column + ROWS - 1 & 1


def _player(params: None, state: State) -> int:
    return int(state[1] & _SECOND_MOVES != 0)


def _observe(params: None, state: State, observation: NDArray[np.int8]) -> None:
    """The top row first. Plane 0 is the stones of whoever moves next."""
    for row in range(ROWS):
        for column in range(COLUMNS):
            bit, place = 7 * column + ROWS - 1 - row, 2 * (row * COLUMNS + column)
            observation[place], observation[place + 1] = state[0] >> bit & 1, (state[0] ^ state[1]) >> bit & 1
