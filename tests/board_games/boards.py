"""The two board games on plain tuples. A board is its cells row by row, top first: 0, or 1 and 2 for the players."""

import functools
import itertools
from typing import NamedTuple

import numpy as np


class Game(NamedTuple):
    rows: int
    columns: int
    line: int
    gravity: bool

    def start(self):
        return (0,) * (self.rows * self.columns)

    def mover(self, board):
        return sum(map(bool, board)) % 2

    def won(self, board):
        return any(board[line[0]] and len({board[cell] for cell in line}) == 1 for line in lines(self))

    def moves(self, board):
        choices = range(self.columns if self.gravity else len(board))
        return [] if self.won(board) else [choice for choice in choices if not board[choice]]

    def play(self, board, move):
        cell = max(cell for cell in range(move, len(board), self.columns) if not board[cell]) if self.gravity else move
        return (*board[:cell], 1 + self.mover(board), *board[cell + 1 :])

    def observation(self, board):
        grid, mover = np.reshape(board, (self.rows, self.columns)), self.mover(board)
        return np.stack([grid == 1 + mover, grid == 2 - mover], axis=-1)


@functools.cache
def lines(game):
    found = []
    for row, column in itertools.product(range(game.rows), range(game.columns)):
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
            cells = [(row + n * down, column + n * across) for n in range(game.line)]
            if all(0 <= r < game.rows and 0 <= c < game.columns for r, c in cells):
                found.append([r * game.columns + c for r, c in cells])
    return found


TIC_TAC_TOE, CONNECT_FOUR = Game(3, 3, 3, False), Game(6, 7, 4, True)
