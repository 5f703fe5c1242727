"""A MuZeroGame as a Gymnasium Env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.muzero.env_game import EnvGame
from fastenv.muzero.game import MuZeroGame
from fastenv.muzero.referee import Referee
from fastenv.turns import Turn


class GameEnv(gymnasium.Env[Any, Any]):
    """`info` holds `action_mask` and `player`, which is 0 or 1. A reward is the mover's.

    `frame_skip` and `max_episode_steps` default to the game's, and a limit of −1 lifts it.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        game: MuZeroGame,
        *,
        frame_skip: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        observation_space: spaces.Space[Any] | None = None,
    ) -> None:
        if not isinstance(game, MuZeroGame):
            raise TypeError(f"game must be a MuZeroGame, not {game!r}: see fastenv.muzero.as_game")
        self.game, self.render_mode, self._turn = game, render_mode, Turn()
        if isinstance(game, EnvGame):
            self.render_mode, self.metadata = game.env.render_mode, dict(game.env.metadata)
            if render_mode not in (None, self.render_mode):
                raise ValueError(
                    f"{game.name} was made with render_mode={self.render_mode!r}: make it with {render_mode!r}"
                )
        self._referee = referee = Referee(game, frame_skip, max_episode_steps, observation_space)
        self.num_players, self.num_actions = referee.num_players, referee.num_actions
        self.frame_skip, self.max_episode_steps = referee.frame_skip, referee.max_episode_steps
        self.observation_space, self.action_space = referee.observation_space, spaces.Discrete(self.num_actions)
        self._shape, self._dtype = self.observation_space.shape or (), self.observation_space.dtype
        self._is_discrete = isinstance(self.observation_space, spaces.Discrete)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        seed = None if seed is None else checks.seed_or_entropy(seed)
        super().reset(seed=seed)
        observation, mask = np.empty(self._shape, self._dtype), bytearray(self.num_actions)
        with self._turn:
            self._referee.reset(observation, mask, seed, options)
            return self._checked(observation), self._info(mask)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if type(action) not in (int, np.int64) or not 0 <= action < self.num_actions:
            action = checks.whole_number("action", action, 0, self.num_actions - 1)
        observation, mask = np.empty(self._shape, self._dtype), bytearray(self.num_actions)
        with self._turn:
            reward, terminated, truncated = self._referee.step(int(action), observation, mask)
            return self._checked(observation), reward, terminated, truncated, self._info(mask)

    def render(self) -> Any:
        with self._turn:
            return self._referee.render()

    def close(self) -> None:
        self._referee.close()

    def _checked(self, observation: NDArray[Any]) -> Any:
        self._referee.require_finite(observation)
        return observation[()] if self._is_discrete else observation

    def _info(self, mask: bytearray) -> dict[str, Any]:
        return {"action_mask": np.frombuffer(mask, np.int8), "player": self._referee.mover}
