"""Vectorised simulators for reinforcement learning and planning.

Importing the package registers the Gymnasium ids. Everything else loads on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastenv.registry import register_ids

if TYPE_CHECKING:
    from fastenv import batch, games, golog, mcts, plots, runs, tabular, tcp
    from fastenv.model import Finite, Model, ModelFault, Outcomes
    from fastenv.rollouts import rollout
    from fastenv.vector import Env, VectorEnv

__version__ = "0.1.0"
__all__ = [
    "Env",
    "Finite",
    "Model",
    "ModelFault",
    "Outcomes",
    "VectorEnv",
    "batch",
    "games",
    "golog",
    "mcts",
    "plots",
    "rollout",
    "runs",
    "tabular",
    "tcp",
]

_SUBPACKAGES = ("batch", "games", "golog", "mcts", "model", "plots", "runs", "tabular", "tcp")
_HOMES = {
    "Env": "vector",
    "Finite": "model",
    "Model": "model",
    "ModelFault": "model",
    "Outcomes": "model",
    "VectorEnv": "vector",
    "rollout": "rollouts",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"fastenv.{name}")
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"fastenv.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'fastenv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_ids()
