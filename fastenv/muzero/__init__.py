"""MuZero and AlphaZero, and the games that they learn. What needs PyTorch loads on first use."""

from typing import TYPE_CHECKING

from fastenv import lazy
from fastenv.muzero.game import GameError, MuZeroGame

if TYPE_CHECKING:
    from fastenv.muzero.agent import Agent as Agent
    from fastenv.muzero.checkpoint import CheckpointError as CheckpointError
    from fastenv.muzero.env_game import as_game as as_game
    from fastenv.muzero.game_env import GameEnv as GameEnv
    from fastenv.muzero.game_vector import GameVectorEnv as GameVectorEnv
    from fastenv.muzero.game_vector import vector_env as vector_env
    from fastenv.muzero.matches import Match as Match
    from fastenv.muzero.matches import arena as arena
    from fastenv.muzero.metrics import Metrics as Metrics
    from fastenv.muzero.metrics_plot import plot_metrics as plot_metrics
    from fastenv.muzero.networks import Networks as Networks
    from fastenv.muzero.networks import Sizes as Sizes
    from fastenv.muzero.terminal_play import play as play
    from fastenv.muzero.training import train as train

__all__ = ["GameError", "MuZeroGame"]

_HOMES = {
    "Agent": ".agent",
    "CheckpointError": ".checkpoint",
    "GameEnv": ".game_env",
    "GameVectorEnv": ".game_vector",
    "Match": ".matches",
    "Metrics": ".metrics",
    "Networks": ".networks",
    "Sizes": ".networks",
    "arena": ".matches",
    "as_game": ".env_game",
    "play": ".terminal_play",
    "plot_metrics": ".metrics_plot",
    "train": ".training",
    "vector_env": ".game_vector",
}

__getattr__, __dir__ = lazy.attributes(__name__, _HOMES, extra="muzero")
