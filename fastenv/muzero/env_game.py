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
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from fastenv import checks, extras
from fastenv.model import Model
from fastenv.model.random import MAX_STEPS
from fastenv.muzero.game import MOST_ACTIONS, MuZeroGame

_TERMINATED, _TRUNCATED, _INFO = 2, 3, 4


def as_game(source: Any, *, render_mode: str | None = None) -> MuZeroGame:
    """A game from a MuZeroGame, a model, a Gymnasium id or Env, or a class or function that makes one of those.

    A model or an id is made with `render_mode`, by default "ansi" if it has that.
    """
    return game_of(source, own_limit=True, render_mode=render_mode)


def game_of(source: Any, own_limit: bool, render_mode: str | None) -> MuZeroGame:
    """Without `own_limit`, a model or an id is made with no time limit, for the caller to apply another."""
    limit = None if own_limit else -1
    if isinstance(source, MuZeroGame):
        return source
    if isinstance(source, Model):
        from fastenv.vector import Env  # here, so that the workers of other games start without Numba

        make = functools.partial(Env, source, max_episode_steps=limit, render_mode=render_mode or "ansi")
        return env_game_from(make)
    if isinstance(source, str | EnvSpec):
        # Copies come from the spec, as a worker process does not know the ids that a script registers.
        env = _registered(source, limit, render_mode)
        return EnvGame(env, functools.partial(_registered, env.spec or source, limit, render_mode))
    if isinstance(source, gymnasium.Env):
        return EnvGame(source, functools.partial(copy.deepcopy, source))
    if callable(source):
        made = source()
        if isinstance(made, gymnasium.Env):
            return EnvGame(made, source)
        if callable(made) and not isinstance(made, MuZeroGame):
            raise TypeError(f"{source!r} must return a game, a model or an environment, not {made!r}")
        return game_of(made, own_limit, render_mode)
    raise TypeError(
        f"a game must be a MuZeroGame, a model, a Gymnasium id or Env, or a function that returns one, not {source!r}"
    )


def _registered(source: str | EnvSpec, limit: int | None, render_mode: str | None) -> gymnasium.Env[Any, Any]:
    name = source if isinstance(source, str) else source.id
    if name.startswith("ALE/"):
        extras.require("ale_py", "atari", name)
    shown: dict[str, Any] = {} if render_mode is None else {"render_mode": render_mode}
    try:
        env = gymnasium.make(source, max_episode_steps=limit, disable_env_checker=True, **shown)
    except gymnasium.error.Error as error:
        raise ValueError(f"cannot make {name!r}: {error}") from error
    if env.render_mode is None and "ansi" in env.metadata.get("render_modes", ()):
        env.unwrapped.render_mode = "ansi"  # which modes there are is known only now
    return env


def env_game_from(make: Callable[[], gymnasium.Env[Any, Any]]) -> "EnvGame":
    return EnvGame(make(), make)


class EnvGame(MuZeroGame):
    """Masks come from `info["action_mask"]` or `action_masks()`, and a MultiDiscrete action is numbered row by row.

    `last` is what the environment's latest step returned, and a reset counts as one.
    """

    frame_skip = 1  # an environment's step is its own affair: those of ALE skip frames already

    def __init__(self, env: gymnasium.Env[Any, Any], make: Callable[[], gymnasium.Env[Any, Any]]) -> None:
        self.env, self.make_env = env, make
        inner: Any = env.unwrapped
        self._model = inner.model if isinstance(getattr(inner, "model", None), Model) else None
        self.name = env.spec.id if env.spec else self._model.name if self._model else type(inner).__name__
        if self._model is not None and env.action_space == spaces.Discrete(self._model.num_actions):
            self.action_names = self._model.action_names
        self.num_players = getattr(self._model or inner, "num_players", 1)
        if not isinstance(env.action_space, spaces.Discrete | spaces.MultiDiscrete):
            raise TypeError(f"the actions of {self.name} must be Discrete or MultiDiscrete, not {env.action_space}")
        self._actions: Any = env.action_space
        self._has_axes = isinstance(env.action_space, spaces.MultiDiscrete)
        checks.whole_number(f"{self.name}'s actions", self.get_num_actions(), 1, MOST_ACTIONS)
        seen = env.observation_space
        self._flattens = not (isinstance(seen, spaces.Box) or (isinstance(seen, spaces.Discrete) and seen.start == 0))
        self.observation_space = spaces.flatten_space(seen) if self._flattens else seen
        if not isinstance(self.observation_space, spaces.Box | spaces.Discrete):
            raise TypeError(f"the observations of {self.name} must be of one size, not {seen}")
        self.max_episode_steps = self._own_limit() or MuZeroGame.max_episode_steps
        self._masks: Any = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        if self._has_axes and hasattr(inner, "action_arg_combinations"):
            self._masks = None  # GologGym's flags are of ground actions, and not of the points of its space
        self.reset_options: dict[str, Any] | None = None  # for the next reset alone
        self._seed: int | None = None
        self.last: tuple[Any, Any, Any, Any, dict[str, Any]] = None, 0.0, False, False, {}

    def bare_step(self, limit: int) -> Callable[[Any], Any] | None:
        """For a caller that resets first and ends episodes at `limit`, so needs no wrapper to see to either.

        None unless actions and observations pass unchanged, and masks come only in `info`.
        """
        if self._actions != spaces.Discrete(self.get_num_actions()) or self._flattens or self._masks is not None:
            return None
        env: Any = self.env
        while type(env) is OrderEnforcing or (type(env) is TimeLimit and 0 < limit <= env._max_episode_steps):
            env = env.env
        return env.step

    def reset(self) -> Any:
        seed, options, self._seed, self.reset_options = self._seed, self.reset_options, None, None
        observation, info = self.env.reset(seed=seed, options=options) if options else self.env.reset(seed=seed)
        self.last = observation, 0.0, False, False, dict(info)
        return self._observed(observation)

    def get_next_state(self, action: int, player: int | None) -> tuple[Any, float, bool]:
        space = self._actions
        if self._has_axes:
            action = np.array(np.unravel_index(action, tuple(space.nvec.flat)), space.dtype).reshape(space.shape)  # type: ignore[assignment]
        observation, reward, terminated, truncated, _ = self.last = self.env.step(space.start + action)
        return self._observed(observation), reward, terminated or truncated  # type: ignore[return-value]

    def get_num_actions(self) -> int:
        return math.prod(map(int, self._actions.nvec.flat)) if self._has_axes else int(self._actions.n)

    def get_invalid_actions(self, player: int | None) -> Any:
        if not self.has_mask():
            return super().get_invalid_actions(player)
        info = self.last[_INFO]
        flags = info["action_mask"] if "action_mask" in info else self._masks()
        return self._mask_of_points(flags) if self._has_axes else flags

    def has_mask(self) -> bool:
        return "action_mask" in self.last[_INFO] or self._masks is not None

    def get_next_player(self, player: int | None) -> int:
        if self._model is not None:
            from fastenv import batch

            return 1 - 2 * int(batch.player(self._model, [self.env.unwrapped.state])[0])  # type: ignore[attr-defined]
        info = self.last[_INFO]
        return 1 - 2 * int(info["player"]) if "player" in info else super().get_next_player(player)

    def was_truncated(self) -> bool:
        return bool(self.last[_TRUNCATED] and not self.last[_TERMINATED])

    def game_result(self, player: int | None) -> bool:
        return bool(self.last[_TERMINATED] or self.last[_TRUNCATED])

    def make_fresh_instance(self) -> "EnvGame":
        fresh = env_game_from(self.make_env)
        if fresh.env.unwrapped is self.env.unwrapped:
            raise ValueError("the function must make a new environment each time it is called")
        return fresh

    def set_seed(self, seed: int) -> None:
        self._seed = seed

    def render(self) -> Any:
        return self.env.render() if self.env.render_mode else None

    def _own_limit(self) -> int | None:
        if self.env.has_wrapper_attr("_max_episode_steps"):  # of a TimeLimit, which may have no spec to stand in
            return self.env.get_wrapper_attr("_max_episode_steps")
        limit = getattr(self.env.unwrapped, "max_episode_steps", None) if self._model else None
        return None if limit == MAX_STEPS else limit

    def _observed(self, observation: Any) -> Any:
        return spaces.flatten(self.env.observation_space, observation) if self._flattens else observation

    def _mask_of_points(self, flags: Any) -> Any:
        """From a mask for each axis: in a tuple as Gymnasium has them, or end to end as sb3-contrib does."""
        sizes = np.ravel(self._actions.nvec)
        flags = np.concatenate(flags, axis=None) if isinstance(flags, tuple) else np.ravel(flags)
        if len(flags) != sizes.sum():
            return flags
        return functools.reduce(np.multiply.outer, np.split(flags, sizes.cumsum()[:-1])).ravel()
