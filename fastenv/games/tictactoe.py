"""Tic-tac-toe. Squares are numbered row by row."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv.games import frames
from fastenv.model import Model, Outcomes

_BOARD = 0o777
_LINES = (0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124)
_SECOND_MOVES, _OVER = 1 << 18, 1 << 19
_CELL = 80  # pixels
_PAPER, _GRID, _CROSS, _NOUGHT = (255, 255, 255), (150, 150, 150), (213, 94, 0), (0, 114, 178)

# A state is one word: nine bits for whoever moves next, nine for the other player, then the two flags.
State = NDArray[np.int32]


@functools.cache
def tic_tac_toe() -> Model:
    """An action is a square. Winning pays the mover 1."""
    return Model(
        name="tic-tac-toe",
        state_width=1,
        action_names=[str(square) for square in range(9)],
        observation_space=spaces.Box(0, 1, (3, 3, 2), np.int8),
        params=np.array([any(marks & line == line for line in _LINES) for marks in range(_BOARD + 1)]),
        reset=_reset,
        step=_step,
        terminal=_terminal,
        legal=_legal,
        observe=_observe,
        player=_player,
        valid=_valid,
        outcomes=Outcomes(),
        faults=("that square is taken",),
        num_players=2,
        render_text=_render_text,
        render_rgb=_render_rgb,
    )


def _reset(has_line: NDArray[np.bool_], state: State, chance: Any) -> None:
    pass


def _step(has_line: NDArray[np.bool_], state: State, square: int, chance: Any) -> tuple[float, int]:
    mine, theirs = state[0] & _BOARD, state[0] >> 9 & _BOARD
    if (mine | theirs) >> square & 1:
        return 0.0, 1
    mine |= 1 << square
    wins = has_line[mine]
    state[0] = theirs | mine << 9 | ~state[0] & _SECOND_MOVES | _OVER * (wins | (mine | theirs == _BOARD))
    return 1.0 * wins, 0


def _terminal(has_line: NDArray[np.bool_], state: State) -> bool:
    return state[0] & _OVER != 0


def _legal(has_line: NDArray[np.bool_], state: State, mask: NDArray[np.int8]) -> None:
    free = ~(state[0] | state[0] >> 9)
    for square in range(9):
        mask[square] = free >> square & 1


def _player(has_line: NDArray[np.bool_], state: State) -> int:
    return int(state[0] & _SECOND_MOVES != 0)


def _observe(has_line: NDArray[np.bool_], state: State, observation: NDArray[np.int8]) -> None:
    """Plane 0 is the marks of whoever moves next."""
    for square in range(9):
        observation[2 * square], observation[2 * square + 1] = state[0] >> square & 1, state[0] >> 9 + square & 1


def _valid(has_line: NDArray[np.bool_], state: State) -> bool:
    mine, theirs, lead = state[0] & _BOARD, state[0] >> 9 & _BOARD, 0
    for square in range(9):
        lead += (theirs >> square & 1) - (mine >> square & 1)
    flags = _SECOND_MOVES * lead | _OVER * (has_line[theirs] | (mine | theirs == _BOARD))
    return 0 <= lead <= 1 and not mine & theirs and not has_line[mine] and state[0] == mine | theirs << 9 | flags


def _board(state: State) -> NDArray[np.int64]:
    mine, theirs = (int(state[0]) >> np.arange(18) & 1).reshape(2, 3, 3)
    first, second = (theirs, mine) if state[0] & _SECOND_MOVES else (mine, theirs)
    return frames.FIRST * first + frames.SECOND * second


def _render_text(has_line: NDArray[np.bool_], state: State) -> str:
    won = has_line[state[0] >> 9 & _BOARD]
    return frames.board_text(_board(state), _player(has_line, state), _terminal(has_line, state), won)


def _render_rgb(has_line: NDArray[np.bool_], state: State) -> NDArray[np.uint8]:
    image, arm = frames.blank(3 * _CELL, 3 * _CELL, _PAPER), _CELL / 4
    for line in (_CELL, 2 * _CELL):
        image[line - 1 : line + 1] = image[:, line - 1 : line + 1] = _GRID
    for (row, column), mark in np.ndenumerate(_board(state)):
        x, y = (column + 0.5) * _CELL, (row + 0.5) * _CELL
        if mark == frames.FIRST:
            frames.stroke(image, (x - arm, y - arm), (x + arm, y + arm), 4, _CROSS)
            frames.stroke(image, (x - arm, y + arm), (x + arm, y - arm), 4, _CROSS)
        elif mark == frames.SECOND:
            frames.disc(image, (x, y), arm + 6, _NOUGHT)
            frames.disc(image, (x, y), arm - 2, _PAPER)
    return image
