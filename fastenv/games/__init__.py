"""Small games as models."""

from fastenv.games.connect import connect_four
from fastenv.games.noughts import tic_tac_toe

__all__ = ["connect_four", "tic_tac_toe"]
