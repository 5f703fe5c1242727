"""A MuZeroGame as a Gymnasium Env. All that a game returns is checked here."""

import copy
import math
import reprlib
from collections.abc import MutableSequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.muzero.game import GameError, MuZeroGame

METHODS = ("make_fresh_instance", *(name for name in vars(MuZeroGame) if callable(getattr(MuZeroGame, name))))
_NUMBERS = {name: number for number, name in enumerate(METHODS)}
IMAGE_FRAME_SKIP = 4
LEAST_IMAGE_SIDE = 32
MOST_ACTIONS = 2**20
_LARGEST = float(np.finfo(np.float32).max)


def is_image(space: spaces.Space[Any]) -> bool:
    """Bytes of at least 32 × 32, with or without channels."""
    shape = space.shape or ()
    return space.dtype == np.uint8 and len(shape) in (2, 3) and sorted(shape)[-2] >= LEAST_IMAGE_SIDE


def call(game: MuZeroGame, method: str, *arguments: Any) -> Any:
    GameEnv.running[0] = _NUMBERS[method]
    try:
        return getattr(game, method)(*arguments)
    except (Exception, SystemExit) as error:
        raise GameError(f"{game._label(method)} raised {type(error).__name__}: {error}") from error


def fresh_instance(game: MuZeroGame) -> MuZeroGame:
    fresh = call(game, "make_fresh_instance")
    if fresh is game or not isinstance(fresh, MuZeroGame):
        shown = "the same game" if fresh is game else reprlib.repr(fresh)
        raise GameError(f"{game._label('make_fresh_instance')} returned {shown}, but it must return a new MuZeroGame")
    return fresh


def _overrides(game: MuZeroGame, method: str) -> bool:
    return getattr(getattr(game, method), "__func__", None) is not getattr(MuZeroGame, method)


class GameEnv(gymnasium.Env[Any, Any]):
    """`info` holds `action_mask` and `player`, which is 0 or 1. A reward is the mover's.

    `frame_skip` and `max_episode_steps` default to the game's, and a limit of −1 lifts it.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    # Which of METHODS this process called last. A worker puts it in shared memory, where it outlives the worker.
    running: ClassVar[MutableSequence[int]] = bytearray(1)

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
        self.game, self.render_mode = game, render_mode
        self.num_players = checks.whole_number(game._label("num_players"), game.num_players, 1, 2)
        count = call(game, "get_num_actions")
        self.num_actions = checks.whole_number(game._label("get_num_actions()"), count, 1, MOST_ACTIONS)
        self.action_space = spaces.Discrete(self.num_actions)
        if game.action_names is not None and len(game.action_names) != count:
            raise GameError(f"{game._label('action_names')} has {len(game.action_names)} names for {count} actions")
        declared = game.observation_space if observation_space is None else observation_space
        if declared is not None and (not isinstance(declared, spaces.Space) or declared.shape is None):
            raise TypeError(f"{game._label('observation_space')} must be a space of arrays, not {declared!r}")
        self.observation_space = self._inferred_space() if declared is None else declared
        self._shape, self._dtype = self.observation_space.shape, np.dtype(self.observation_space.dtype)

        frame_skip = game.frame_skip if frame_skip is None else frame_skip
        if frame_skip is None:
            frame_skip = IMAGE_FRAME_SKIP if self.num_players == 1 and is_image(self.observation_space) else 1
        self.frame_skip = checks.whole_number("frame_skip", frame_skip, 1)
        if self.frame_skip > 1 and self.num_players > 1:
            raise ValueError(f"frame_skip is {frame_skip}, but a game for two players cannot skip frames")
        limit = game.max_episode_steps if max_episode_steps is None else max_episode_steps
        self.max_episode_steps = -1 if limit in (None, -1) else checks.whole_number("max_episode_steps", limit, 1)

        self._has_masks = _overrides(game, "get_invalid_actions")
        self._all_valid = np.ones(self.num_actions, np.int8)
        self._is_discrete = isinstance(self.observation_space, spaces.Discrete)
        self._has_views = _overrides(game, "get_state_for_player")
        self._player: int | None = None
        self._age: int | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            call(self.game, "set_seed", seed)
        self._player, self._age = None, 0
        return self._position("reset", call(self.game, "reset"), terminated=False, truncated=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._age is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if type(action) is not int or not 0 <= action < self.num_actions:
            action = checks.whole_number("action", action, 0, self.num_actions - 1)
        method, skip = ("get_next_state", ()) if self.frame_skip == 1 else ("frame_skip_step", (self.frame_skip,))
        result = call(self.game, method, action, self._player, *skip)
        if not isinstance(result, tuple | list) or len(result) != 3:
            shown = f"{len(result)} values" if isinstance(result, tuple | list) else reprlib.repr(result)
            raise self._error(method, shown, "it must return the observation, the reward and whether it is done")
        observation, reward, done = result
        if type(reward) not in (float, int):
            reward = self._scalar(method, "the reward", reward)
        if not abs(reward) <= _LARGEST:
            raise self._error(method, f"the reward {reward}", "it must be a finite float32")
        if done is not True and done is not False and (done := self._scalar(method, "done =", done)) not in (0, 1):
            raise self._error(method, f"done = {done}", "it must be True or False")
        self._age += 1
        cut_short = bool(done) and bool(call(self.game, "was_truncated"))
        terminated = bool(done) and not cut_short
        truncated = not terminated and (cut_short or self._age == self.max_episode_steps)
        observation, info = self._position(method, observation, terminated, truncated)
        return observation, float(reward), terminated, truncated, info

    def render(self) -> Any:
        return call(self.game, "render")

    def close(self) -> None:
        call(self.game, "close")

    def _position(self, method: str, state: Any, terminated: bool, truncated: bool) -> tuple[Any, dict[str, Any]]:
        observation = self._observation(method, state)
        if self.num_players == 2:
            player = self._scalar("get_next_player", "the player", call(self.game, "get_next_player", self._player))
            if player not in (1, -1):
                raise self._error("get_next_player", f"{player:g}", "a player is 1 or -1")
            self._player = int(player)
            if self._has_views:
                # A copy, as a game that flips its argument in place would spoil its own board.
                seen = call(self.game, "get_state_for_player", copy.deepcopy(state), self._player)
                observation = self._observation("get_state_for_player", seen)
        mask = np.zeros(self.num_actions, np.int8) if terminated else self._mask(may_be_empty=truncated)
        return observation, {"action_mask": mask, "player": int(self._player == -1)}

    def _mask(self, may_be_empty: bool) -> NDArray[np.int8]:
        if not self._has_masks:
            return self._all_valid.copy()
        method = "get_invalid_actions"
        flags = self._array(method, "a mask", call(self.game, method, self._player)).ravel()
        if len(flags) != self.num_actions:
            raise self._error(method, f"{len(flags)} flags", f"there are {self.num_actions} actions")
        if flags.itemsize == 1 and not (signs := flags.tobytes()).strip(b"\0\1") and 1 in signs:
            return flags.astype(np.int8)  # a third of the cost of the general case
        valid = flags == 1
        count = np.count_nonzero(valid)
        if count != np.count_nonzero(flags):
            raise self._error(method, reprlib.repr(flags.tolist()), "each flag must be 1 for a valid action, or 0")
        if not count and not may_be_empty:
            raise self._error(method, "no valid action", "the episode is not over (1 marks a valid action)")
        return valid.view(np.int8)

    def _observation(self, method: str, given: Any) -> Any:
        """A checked copy, as games often return the array that they go on to change."""
        array = self._array(method, "an observation", given)
        if array.shape != self._shape:
            if array.ndim or self._shape != (1,):
                origin = "as at first" if self.game.observation_space is None else "as in its observation_space"
                raise self._error(
                    method, f"an observation of shape {array.shape}", f"it must be {self._shape}, {origin}"
                )
            array = array.reshape(1)
        # The sum of squares is the quickest test by far, though it also fails for some values that are merely large.
        if array.dtype.kind == "f" and not np.vdot(array, array) < _LARGEST:
            wrong = array[~(np.abs(array, dtype=np.float64) <= _LARGEST)]
            if len(wrong):
                raise self._error(method, f"an observation that holds {wrong[0]}", "all of it must be finite")
        if array.dtype == self._dtype or self._dtype.kind == "f":
            observation = array.astype(self._dtype)
        else:
            with np.errstate(invalid="ignore"):
                observation = array.astype(self._dtype)
            if len(wrong := array[observation != array]):
                raise self._error(method, f"an observation that holds {wrong[0]}", f"it must fit in {self._dtype}")
        if self._is_discrete:
            space: Any = self.observation_space
            if not 0 <= observation.item() - int(space.start) < space.n:
                raise self._error(method, f"the observation {observation}", f"it must be in {space}")
            return observation[()]
        return observation

    def _inferred_space(self) -> spaces.Box:
        """Whole numbers other than bytes become floats, as [0, 0] may well be followed by [0.5, 0]."""
        first = np.atleast_1d(self._array("reset", "an observation", call(self.game, "reset")))
        if not first.size:
            raise self._error("reset", "an empty observation", "it must hold at least one number")
        if first.dtype == np.uint8:
            return spaces.Box(0, 255, first.shape, np.uint8)
        return spaces.Box(-math.inf, math.inf, first.shape, np.float32)

    def _array(self, method: str, what: str, given: Any) -> NDArray[Any]:
        try:
            array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
        except (ValueError, TypeError, RuntimeError):
            array = None
        if array is None or array.dtype.kind not in "biuf":
            raise self._error(method, f"{what} {reprlib.repr(given)}", "it must be numeric, and rectangular")
        return array

    def _scalar(self, method: str, what: str, given: Any) -> float:
        if type(given) is int:
            return given
        array = self._array(method, what, given)
        if array.size != 1:
            raise self._error(method, f"{what} {reprlib.repr(given)}", "it must be one number")
        return float(array.item())

    def _error(self, method: str, returned: str, expected: str) -> GameError:
        return GameError(f"{self.game._label(method)} returned {returned}, but {expected}")
