"""One environment of a model as a Gymnasium Env."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import backend, checks, conventions
from fastenv.model import Model
from fastenv.vector import frame, rendering
from fastenv.vector.engine import Engine


class Env(gymnasium.Env[Any, Any]):
    """With the same seed, it plays as one environment of a `VectorEnv` does.

    `max_episode_steps` defaults to the model's limit, and −1 lifts it.
    """

    def __init__(self, model: Model, *, max_episode_steps: int | None = None, render_mode: str | None = None) -> None:
        backend.rules(model)
        self.model, self.render_mode = model, render_mode
        self.metadata = rendering.metadata(model, render_mode)
        self.max_episode_steps = model.time_limit(max_episode_steps)
        self.observation_space = copy.deepcopy(model.observation_space)
        self.action_space = spaces.Discrete(model.num_actions)
        self._engine = Engine(model, 1, self.max_episode_steps, frame.GO_ON, copy=False)
        self._action, self._num_actions = np.zeros(1, np.int64), model.num_actions
        self._is_discrete = isinstance(self.observation_space, spaces.Discrete)

    @property
    def state(self) -> NDArray[Any]:
        """A copy of the (width,) state."""
        return self._engine.states[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None or not self._engine.started:
            seed = checks.seed_or_entropy(seed)
            super().reset(seed=seed)
        with self._engine.lock:
            results = self._engine.reset(None if seed is None else conventions.seeds(seed, 1), None)
            return self._observation(results.observations), {"action_mask": results.masks[0].copy()}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if type(action) not in (int, np.int64) or not 0 <= action < self._num_actions:
            action = checks.whole_number("action", action, 0, self._num_actions - 1)
        with self._engine.lock:  # every step has the same arrays
            self._action[0] = action
            observations, rewards, terminated, truncated, masks, _ = self._engine.step(self._action)
            info = {"action_mask": masks[0].copy()}
            return self._observation(observations), rewards.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        return rendering.frames(self._engine, self.render_mode)[0]

    def _observation(self, observations: NDArray[Any]) -> Any:
        return observations.item() if self._is_discrete else observations[0, ...].copy()
