"""Small games as models."""

from fastenv.games.cart_pole import cartpole
from fastenv.games.connectfour import connect_four
from fastenv.games.tictactoe import tic_tac_toe

__all__ = ["cartpole", "connect_four", "tic_tac_toe"]
