"""Connect Four on bitboards: bit 7 × column + row, with row 0 at the bottom and a spare bit above each column."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv.games import frames
from fastenv.model import Model, Outcomes

COLUMNS, ROWS = 7, 6
_BOTTOM = sum(1 << 7 * column for column in range(COLUMNS))
_BOARD = _BOTTOM * (2**ROWS - 1)
_SECOND_MOVES, _OVER = 1 << 60, 1 << 61
_CELL = 48  # pixels
_FRAME, _DISCS = (0, 84, 160), ((255, 255, 255), (213, 60, 40), (245, 205, 50))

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
        valid=_valid,
        outcomes=Outcomes(),
        faults=("that column is full",),
        num_players=2,
        render_text=_render_text,
        render_rgb=_render_rgb,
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


def _valid(params: None, state: State) -> bool:
    """It does not ask whether some order of alternating moves builds the columns, which would take a search."""
    mine, taken = state[0], state[1] & _BOARD
    theirs, tops = mine ^ taken, taken & ~(taken >> 1)
    if mine & ~taken or taken & taken + _BOTTOM or _has_four(mine):
        return False
    lead, has_last_move = 0, taken == 0
    for bit in range(7 * COLUMNS):
        lead += (theirs >> bit & 1) - (mine >> bit & 1)
        if (theirs & tops) >> bit & 1:
            has_last_move |= not _has_four(theirs ^ 1 << bit)
    flags = _SECOND_MOVES * (lead == 1) | _OVER * (_has_four(theirs) | (taken == _BOARD))
    return 0 <= lead <= 1 and has_last_move and state[1] == taken | flags


def _board(state: State) -> NDArray[np.int64]:
    bits = 7 * np.arange(COLUMNS) + np.arange(ROWS)[::-1, None]
    mine, theirs = state[0] >> bits & 1, (state[0] ^ state[1]) >> bits & 1
    first, second = (theirs, mine) if state[1] & _SECOND_MOVES else (mine, theirs)
    return frames.FIRST * first + frames.SECOND * second


def _render_text(params: None, state: State) -> str:
    won = _has_four(int(state[0] ^ state[1] & _BOARD))
    board = frames.board_text(_board(state), _player(params, state), _terminal(params, state), won)
    return f"{' '.join(map(str, range(COLUMNS)))}\n{board}"


def _render_rgb(params: None, state: State) -> NDArray[np.uint8]:
    image = frames.blank(COLUMNS * _CELL, ROWS * _CELL, _FRAME)
    for (row, column), stone in np.ndenumerate(_board(state)):
        frames.disc(image, ((column + 0.5) * _CELL, (row + 0.5) * _CELL), 0.4 * _CELL, _DISCS[stone])
    return image
