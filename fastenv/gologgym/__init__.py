"""GologGym's environments. Users reach them as `fastenv.golog.GologGymEnv`, and by the ids Golog-v0 to Golog-v4."""

from fastenv.gologgym.env import GologGymEnv
from fastenv.gologgym.vector import make_vector

__all__ = ["GologGymEnv", "make_vector"]
