"""Many whole episodes under a fixed policy."""

from fastenv.rollouts.results import Rollout, Trajectories
from fastenv.rollouts.run import rollout

__all__ = ["Rollout", "Trajectories", "rollout"]
