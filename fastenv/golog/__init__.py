"""Golog domains as models, from .gpp files or from GologGym's Python callbacks."""

from fastenv import lazy
from fastenv.golog.errors import GologError
from fastenv.golog.gpp.load import load, loads
from fastenv.golog.model import GologModel
from fastenv.golog.python.lower import from_python
from fastenv.golog.python.state import GologAction, GologFluent, GologState

# These run models, so they live in a higher layer than the compiler, and load on first use.
_APPLICATIONS = {
    "GologGymEnv": "fastenv.gologgym",
    "GologNode": "fastenv.gologgym.search",
    "Policy_Player_MCTS": "fastenv.gologgym.search",
    "plan": "fastenv.planning",
    "run": "fastenv.execution",
}

__all__ = ["GologAction", "GologError", "GologFluent", "GologModel", "GologState", "from_python", "load", "loads"]
__all__ += _APPLICATIONS

__getattr__, __dir__ = lazy.attributes(__name__, _APPLICATIONS)
