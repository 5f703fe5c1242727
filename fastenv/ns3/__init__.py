"""ns-3 simulations as Gymnasium environments, over shared memory."""

from fastenv.ns3.building import SCENARIOS, build, scenario
from fastenv.ns3.env import Env
from fastenv.ns3.errors import BuildError, SimulationError, SimulationTimeout
from fastenv.ns3.installation import Installation, find
from fastenv.ns3.streams import Stream
from fastenv.ns3.toolchain import compiler
from fastenv.ns3.tree import install
from fastenv.ns3.vector_env import VectorEnv

__all__ = [
    "SCENARIOS",
    "BuildError",
    "Env",
    "Installation",
    "SimulationError",
    "SimulationTimeout",
    "Stream",
    "VectorEnv",
    "build",
    "compiler",
    "find",
    "install",
    "scenario",
]
