"""Models and Gymnasium environments as MuZeroGames."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from fastenv import checks, extras
from fastenv.model import Model
from fastenv.muzero.game import MuZeroGame
from fastenv.muzero.game_env import MOST_ACTIONS

_ENV_METHODS = {
    "get_next_state": "step",
    "frame_skip_step": "step",
    "get_invalid_actions": "action_mask",
    "make_fresh_instance": "__init__",
}


def as_game(source: Any) -> MuZeroGame:
    """A game from a MuZeroGame, a model, a Gymnasium id or Env, or a class or function that makes one of those."""
    return game_of(source, own_limit=True)


def game_of(source: Any, own_limit: bool) -> MuZeroGame:
    """Without `own_limit`, a model or an id is made with no time limit, for the caller to apply another."""
    limit = None if own_limit else -1
    if isinstance(source, MuZeroGame):
        return source
    if isinstance(source, Model):
        from fastenv.vector import Env  # here, so that the workers of other games start without Numba

        make = functools.partial(Env, source, max_episode_steps=limit, render_mode="ansi")
        return EnvGame(make(), make)
    if isinstance(source, str | EnvSpec):
        # Copies come from the spec, as a worker process does not know the ids that a script registers.
        env = _registered(source, limit)
        return EnvGame(env, functools.partial(_registered, env.spec or source, limit))
    if isinstance(source, gymnasium.Env):
        return EnvGame(source, functools.partial(copy.deepcopy, source))
    if callable(source):
        made = source()
        if isinstance(made, gymnasium.Env):
            return EnvGame(made, source)
        if callable(made) and not isinstance(made, MuZeroGame):
            raise TypeError(f"{source!r} must return a game, a model or an environment, not {made!r}")
        return game_of(made, own_limit)
    raise TypeError(
        f"a game must be a MuZeroGame, a model, a Gymnasium id or Env, or a function that returns one, not {source!r}"
    )


def _registered(source: str | EnvSpec, limit: int | None) -> gymnasium.Env[Any, Any]:
    name = source if isinstance(source, str) else source.id
    if name.startswith("ALE/"):
        extras.require("ale_py", "atari", name)
    try:
        env = gymnasium.make(source, max_episode_steps=limit, disable_env_checker=True)
    except gymnasium.error.Error as error:
        raise ValueError(f"cannot make {name!r}: {error}") from error
    if env.render_mode is None and "ansi" in env.metadata.get("render_modes", ()):
        env.unwrapped.render_mode = "ansi"  # which modes there are is known only now
    return env


class EnvGame(MuZeroGame):
    """Masks come from `info["action_mask"]` or `action_masks()`, and a MultiDiscrete action is numbered row by row."""

    frame_skip = 1  # an environment's step is its own affair: those of ALE skip frames already

    def __init__(self, env: gymnasium.Env[Any, Any], make: Callable[[], gymnasium.Env[Any, Any]]) -> None:
        self.env, self._make = env, make
        inner = env.unwrapped
        self.name = env.spec.id if env.spec else type(inner).__name__
        self._model = inner.model if isinstance(getattr(inner, "model", None), Model) else None  # type: ignore[attr-defined]
        if self._model is not None and env.spec is None:
            self.name = self._model.name
        if self._model is not None and env.action_space == spaces.Discrete(self._model.num_actions):
            self.action_names = self._model.action_names
        self.num_players = getattr(self._model or inner, "num_players", 1)
        if not isinstance(env.action_space, spaces.Discrete | spaces.MultiDiscrete):
            raise TypeError(f"the actions of {self.name} must be Discrete or MultiDiscrete, not {env.action_space}")
        self._actions = env.action_space
        self._first = int(env.action_space.start) if isinstance(env.action_space, spaces.Discrete) else None
        self._all_valid = np.ones(
            checks.whole_number(f"{self.name}'s actions", self.get_num_actions(), 1, MOST_ACTIONS), np.int8
        )
        seen = env.observation_space
        self._flattens = not (isinstance(seen, spaces.Box) or (isinstance(seen, spaces.Discrete) and seen.start == 0))
        self.observation_space = spaces.flatten_space(seen) if self._flattens else seen
        if not isinstance(self.observation_space, spaces.Box | spaces.Discrete):
            raise TypeError(f"the observations of {self.name} must be of one size, not {seen}")
        limit = (env.spec and env.spec.max_episode_steps) or (self._model and self._model.max_episode_steps)
        self.max_episode_steps = limit or MuZeroGame.max_episode_steps
        self._masks = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        self._seed: int | None = None
        self._info: dict[str, Any] = {}
        self._terminated = self._truncated = False

    def reset(self) -> Any:
        observation, self._info = self.env.reset(seed=self._seed)
        self._seed, self._terminated, self._truncated = None, False, False
        return self._observed(observation)

    def get_next_state(self, action: int, player: int | None) -> tuple[Any, float, bool]:
        space: Any = self._actions
        if self._first is None:
            chosen = space.start + np.reshape(np.unravel_index(action, tuple(space.nvec.flat)), space.shape)
        else:
            chosen = self._first + action
        observation, reward, self._terminated, self._truncated, self._info = self.env.step(chosen)
        return self._observed(observation), reward, self._terminated or self._truncated  # type: ignore[return-value]

    def get_num_actions(self) -> int:
        space = self._actions
        return math.prod(map(int, space.nvec.flat)) if isinstance(space, spaces.MultiDiscrete) else int(space.n)

    def get_invalid_actions(self, player: int | None) -> Any:
        if self._first is not None:
            if "action_mask" in self._info:
                return self._info["action_mask"]
            if self._masks is not None:
                return self._masks()
        return self._all_valid.copy()

    def get_next_player(self, player: int | None) -> int:
        if self._model is not None:
            from fastenv import batch

            return 1 - 2 * int(batch.player(self._model, [self.env.unwrapped.state])[0])  # type: ignore[attr-defined]
        return 1 - 2 * int(self._info["player"]) if "player" in self._info else super().get_next_player(player)

    def was_truncated(self) -> bool:
        return bool(self._truncated and not self._terminated)

    def game_result(self, player: int | None) -> bool:
        return bool(self._terminated or self._truncated)

    def make_fresh_instance(self) -> "EnvGame":
        env = self._make()
        if env.unwrapped is self.env.unwrapped:
            raise ValueError("the function must make a new environment each time it is called")
        return EnvGame(env, self._make)

    def set_seed(self, seed: int) -> None:
        self._seed = seed

    def render(self) -> Any:
        return self.env.render() if self.env.render_mode else None

    def _observed(self, observation: Any) -> Any:
        return spaces.flatten(self.env.observation_space, observation) if self._flattens else observation

    def _recipe(self) -> Callable[[], MuZeroGame]:
        make = self._make
        return lambda: EnvGame(make(), make)

    def _label(self, method: str) -> str:
        return f"{self.name}.{_ENV_METHODS.get(method, method)}"
