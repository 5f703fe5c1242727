"""Any model behind Gymnasium's interfaces."""

from fastenv.vector.single import Env
from fastenv.vector.vector_env import VectorEnv

__all__ = ["Env", "VectorEnv"]
