"""Vectorised simulators for reinforcement learning and planning.

Importing the package registers the Gymnasium ids. Everything else loads on first use.
"""

from typing import TYPE_CHECKING

from fastenv import lazy
from fastenv.registry import register_ids

if TYPE_CHECKING:
    from fastenv import (
        adapters,
        batch,
        export,
        games,
        golog,
        mcts,
        muzero,
        ns3,
        plots,
        runs,
        sweeps,
        tabular,
        tcp,
        toytext,
    )
    from fastenv.conformance import check_model
    from fastenv.inlining import jitted
    from fastenv.model import Finite, Model, ModelFault, Outcomes
    from fastenv.rollouts import rollout
    from fastenv.sweeps import sweep
    from fastenv.vector import Env, VectorEnv

__version__ = "0.3.0"
__all__ = [
    "Env",
    "Finite",
    "Model",
    "ModelFault",
    "Outcomes",
    "VectorEnv",
    "adapters",
    "batch",
    "check_model",
    "export",
    "games",
    "golog",
    "jitted",
    "mcts",
    "muzero",
    "ns3",
    "plots",
    "rollout",
    "runs",
    "sweep",
    "sweeps",
    "tabular",
    "tcp",
    "toytext",
]

_HOMES = {
    "Env": ".vector",
    "Finite": ".model",
    "Model": ".model",
    "ModelFault": ".model",
    "Outcomes": ".model",
    "VectorEnv": ".vector",
    "check_model": ".conformance",
    "jitted": ".inlining",
    "rollout": ".rollouts",
    "sweep": ".sweeps",
}

__getattr__, __dir__ = lazy.attributes(__name__, _HOMES)

register_ids()
