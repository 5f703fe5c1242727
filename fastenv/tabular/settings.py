"""A training request, checked, with its defaults filled in."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.model import Model
from fastenv.model.random import MAX_STEPS
from fastenv.tabular.algorithms import ALGORITHMS

MOST_LEARNERS = 2**31 - 1  # agents × envs
MOST_EPISODES = 2**32 - 1
DEFAULTS = {
    "epsilon": 0.1,
    "alpha": 0.1,
    "gamma": 0.99,
    "lam": 0.9,
    "epsilon_decay": 1.0,
    "epsilon_min": 0.0,
    "alpha_decay": 1.0,
    "alpha_min": 0.0,
}
_DEFAULT_EPISODES = 1000

PerAgent = float | NDArray[np.float64]  # one number for all agents, or (agents,)


@dataclasses.dataclass(frozen=True, eq=False)
class Settings:
    """All that decides a run, besides the model and the first Q table: `train(model, **vars(settings))` repeats it."""

    algorithm: str
    agents: int
    envs: int
    episodes: int
    first_episode: int
    max_episode_steps: int
    record_every: int
    seed: int | NDArray[np.uint64]
    epsilon: PerAgent
    alpha: PerAgent
    gamma: PerAgent
    lam: PerAgent
    epsilon_decay: PerAgent
    epsilon_min: PerAgent
    alpha_decay: PerAgent
    alpha_min: PerAgent

    @classmethod
    def of(
        cls,
        model: Model | None,
        algorithm: str = "q_learning",
        *,
        agents: int | None = None,
        envs: int = 1,
        episodes: int | None = None,
        first_episode: int = 0,
        max_episode_steps: int | None = None,
        record_every: int = 1,
        seed: Any = None,
        **hyperparameters: Any,
    ) -> "Settings":
        """Check the arguments of `train` without training. None stands for the default, or for no model."""
        if algorithm not in ALGORITHMS:
            raise ValueError(f"there is no algorithm {algorithm!r}: choose from {', '.join(ALGORITHMS)}")
        if unknown := hyperparameters.keys() - DEFAULTS.keys():
            raise TypeError(f"there is no hyperparameter {min(unknown)!r}: choose from {', '.join(DEFAULTS)}")
        preferred = {} if model is None else model.hyperparameters
        per_agent: dict[str, Any] = {"seed": _seeds(seed)}
        for name, default in DEFAULTS.items():
            given = hyperparameters.get(name)
            values = checks.fractions(name, preferred.get(name, default) if given is None else given)
            per_agent[name] = values.copy() if values.ndim else float(values)
        agents = _count_agents(agents, per_agent)
        for name in ("epsilon", "alpha"):
            start, least = np.broadcast_arrays(per_agent[name], per_agent[f"{name}_min"])
            checks.refuse_where(least > start, f"{name}_min", least, f"it must not be above {name}")
        if episodes is None:
            episodes = int(preferred.get("episodes", _DEFAULT_EPISODES))
        episodes = checks.whole_number("episodes", episodes, 1, MOST_EPISODES)
        return cls(
            algorithm=algorithm,
            agents=agents,
            envs=checks.whole_number("envs", envs, 1, MOST_LEARNERS // agents),
            episodes=episodes,
            first_episode=checks.whole_number("first_episode", first_episode, 0, MOST_EPISODES - episodes),
            max_episode_steps=MAX_STEPS if model is None else model.time_limit(max_episode_steps),
            record_every=checks.whole_number("record_every", record_every, 1, MOST_EPISODES),
            **per_agent,
        )


def grid(repeats: int = 1, **axes: Sequence[float]) -> dict[str, NDArray[np.float64]]:
    """Every combination of the values, `repeats` times each, as keyword arguments for `train`."""
    repeats = checks.whole_number("repeats", repeats, 1)
    values = [checks.fractions(name, axis).ravel() for name, axis in axes.items()]
    agents = repeats * math.prod(map(len, values))
    if not axes or not agents:
        raise ValueError("a grid needs a value or more on each axis, as in grid(alpha=[0.1, 0.5])")
    checks.require_memory(8 * agents * len(axes), f"a grid of {agents:,} agents", "give fewer values or repeats")
    columns = np.meshgrid(*values, np.broadcast_to(0, repeats), indexing="ij", copy=False)
    return {name: column.flatten() for name, column in zip(axes, columns[:-1], strict=True)}


def _seeds(seed: Any) -> int | NDArray[np.uint64]:
    if np.ndim(seed) == 0:
        return checks.seed_or_entropy(seed)
    if isinstance(seed, np.ndarray) and seed.dtype.kind in "iu":
        checks.refuse_where(seed < 0, "seed", seed, "it must not be negative")
        return seed.astype(np.uint64)
    return np.array([checks.whole_number("a seed", each, 0, checks.SEEDS - 1) for each in seed], np.uint64)


def _count_agents(agents: int | None, per_agent: Mapping[str, Any]) -> int:
    shapes = {name: np.shape(values) for name, values in per_agent.items() if np.ndim(values)}
    if agents is None:
        agents = next(iter(shapes.values()), (1,))[0]
    agents = checks.whole_number("agents", agents, 1, MOST_LEARNERS)
    for name, shape in shapes.items():
        if shape != (agents,):
            raise ValueError(f"{name} must be one number, or one for each of {agents:,} agents, not of shape {shape}")
    return agents
