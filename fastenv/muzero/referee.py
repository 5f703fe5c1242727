"""One game in play: whose turn it is, how frames are skipped, and when its episode ends."""

import copy
from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from fastenv import checks
from fastenv.muzero.env_game import EnvGame
from fastenv.muzero.game import MOST_ACTIONS, GameError, MuZeroGame, is_image
from fastenv.muzero.game_calls import call, label, overrides
from fastenv.muzero.game_outputs import Outputs

IMAGE_FRAME_SKIP = 4


class Referee:
    """Writes each position into the caller's `observation` and `mask`, and leaves `mover`, 0 or 1, as who is next.

    The caller must then call `require_finite`, or make a quicker test of many observations at once.
    """

    def __init__(
        self,
        game: MuZeroGame,
        frame_skip: int | None = None,
        max_episode_steps: int | None = None,
        observation_space: spaces.Space[Any] | None = None,
    ) -> None:
        self.game, self._env_game = game, game if isinstance(game, EnvGame) else None
        self.num_players = checks.whole_number(label(game, "num_players"), game.num_players, 1, 2)
        count = call(game, "get_num_actions")
        self.num_actions = checks.whole_number(label(game, "get_num_actions()"), count, 1, MOST_ACTIONS)
        if game.action_names is not None and len(game.action_names) != count:
            raise GameError(f"{label(game, 'action_names')} has {len(game.action_names)} names for {count} actions")
        declared = game.observation_space if observation_space is None else observation_space
        if declared is not None and (not isinstance(declared, spaces.Space) or declared.shape is None):
            raise TypeError(f"{label(game, 'observation_space')} must be a space of arrays, not {declared!r}")
        self.outputs = Outputs(game, declared, self.num_actions)
        self.observation_space: spaces.Space[Any] = self.outputs.space

        frame_skip = game.frame_skip if frame_skip is None else frame_skip
        if frame_skip is None:
            frame_skip = IMAGE_FRAME_SKIP if self.num_players == 1 and is_image(self.observation_space) else 1
        self.frame_skip = checks.whole_number("frame_skip", frame_skip, 1)
        if self.frame_skip > 1 and self.num_players > 1:
            raise ValueError(f"frame_skip is {frame_skip}, but a game for two players cannot skip frames")
        limit = game.max_episode_steps if max_episode_steps is None else max_episode_steps
        self.max_episode_steps = -1 if limit in (None, -1) else checks.whole_number("max_episode_steps", limit, 1)

        self._has_masks = overrides(game, "get_invalid_actions")
        self._has_views = overrides(game, "get_state_for_player")
        self.all_valid = b"\1" * self.num_actions
        self._player: int | None = None
        self.age, self.mover, self.observed_by = -1, 0, "reset"

    def reset(
        self, observation: NDArray[Any], mask: Any, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> None:
        self._player, self.age = None, -1
        if seed is not None:
            call(self.game, "set_seed", seed)
        if self._env_game is not None:
            self._env_game.reset_options = options
        self._arrive("reset", call(self.game, "reset"), observation, mask, False, False)
        self.age = 0

    def step(self, action: int, observation: NDArray[Any], mask: Any) -> tuple[float, bool, bool]:
        """The reward, and whether the episode is terminated or truncated."""
        if self.age < 0:
            raise ResetNeeded("call reset() before step()")
        if self.frame_skip == 1:
            result = call(self.game, method := "get_next_state", action, self._player)
        else:
            result = call(self.game, method := "frame_skip_step", action, self._player, self.frame_skip)
        return self.judge(method, result, observation, mask)

    def judge(self, method: str, result: Any, observation: NDArray[Any], mask: Any) -> tuple[float, bool, bool]:
        """The rest of `step`, once the game has moved."""
        state, reward, done = self.outputs.three(method, result)
        reward = self.outputs.reward(method, reward)
        self.age += 1
        if done is not False and self.outputs.done(method, done):
            truncated = bool(call(self.game, "was_truncated"))
            terminated = not truncated
        else:
            terminated, truncated = False, self.age == self.max_episode_steps
        self._arrive(method, state, observation, mask, terminated, truncated)
        return reward, terminated, truncated

    def bare_step(self) -> Callable[[Any], Any] | None:
        """An environment's own `step`, if `judge` needs nothing else to be done with its action or its result."""
        if self._env_game is None or self.frame_skip > 1 or self.num_players > 1:
            return None
        return self._env_game.bare_step(self.max_episode_steps)

    def require_finite(self, observation: NDArray[Any]) -> None:
        self.outputs.require_finite(self.observed_by, observation)

    def render(self) -> Any:
        return call(self.game, "render")

    def close(self) -> None:
        call(self.game, "close")

    def _arrive(
        self, method: str, state: Any, observation: NDArray[Any], mask: Any, terminated: bool, truncated: bool
    ) -> None:
        self.observed_by = method
        observation[...] = self.outputs.observation(method, state)
        if self.num_players == 2:
            self._player = self.outputs.player(call(self.game, "get_next_player", self._player))
            self.mover = int(self._player == -1)
            if self._has_views:
                self.require_finite(observation)
                self.observed_by = method = "get_state_for_player"
                # A copy, as a game that flips its argument in place would spoil its own board.
                seen = call(self.game, method, copy.deepcopy(state), self._player)
                observation[...] = self.outputs.observation(method, seen)
        if terminated:
            mask[:] = bytes(self.num_actions)
        elif self._has_masks if self._env_game is None else self._env_game.has_mask():
            mask[:] = self.outputs.mask(call(self.game, "get_invalid_actions", self._player), may_be_empty=truncated)
        else:
            mask[:] = self.all_valid
