"""Checks of what a game's methods return."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv.muzero.game import GameError, MuZeroGame
from fastenv.muzero.game_calls import call, label

LARGEST = float(np.finfo(np.float32).max)


def seems_finite(array: NDArray[Any]) -> bool:
    """The sum of squares is the quickest test by far, though it also fails for some values that are merely large."""
    return array.dtype.kind != "f" or float(np.vdot(array, array)) < LARGEST


class Outputs:
    """`method` is the one that returned `given`. Without a `space`, a first observation decides it."""

    def __init__(self, game: MuZeroGame, space: spaces.Space[Any] | None, num_actions: int) -> None:
        self._game, self._num_actions = game, num_actions
        self.space: Any = self._inferred_space() if space is None else space
        self.shape, self.dtype = self.space.shape, np.dtype(self.space.dtype)
        self._states, self._has_categories = range(0), isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        if isinstance(space, spaces.Discrete):
            self._states = range(int(space.start), int(space.start) + int(space.n))

    def observation(self, method: str, given: Any) -> Any:
        """Of the space's shape, and safe to assign to its dtype. If it has that dtype, it may not be finite."""
        if type(given) is np.ndarray:
            if given.shape == self.shape and given.dtype == self.dtype and not self._has_categories:
                return given
        elif isinstance(given, (int, np.integer)) and int(given) in self._states:
            return given
        array = self._array(method, "an observation", given)
        if array.shape != self.shape:
            if array.ndim or self.shape != (1,):
                origin = "as at first" if self._game.observation_space is None else "as in its observation_space"
                raise self.error(method, f"an observation of shape {array.shape}", f"it must be {self.shape}, {origin}")
            array = array.reshape(1)
        self.require_finite(method, array)
        if self.dtype.kind != "f" and array.dtype != self.dtype:
            with np.errstate(invalid="ignore"):
                exact, array = array, array.astype(self.dtype)
            if len(wrong := exact[array != exact]):
                raise self.error(method, f"an observation that holds {wrong[0]}", f"it must fit in {self.dtype}")
        if self._has_categories and array not in self.space:
            raise self.error(method, f"the observation {array}", f"it must be in {self.space}")
        return array

    def require_finite(self, method: str, observation: NDArray[Any]) -> None:
        if seems_finite(observation):
            return
        if len(wrong := observation[~(np.abs(observation, dtype=np.float64) <= LARGEST)]):
            raise self.error(method, f"an observation that holds {wrong[0]}", "all of it must be finite")

    def mask(self, given: Any, may_be_empty: bool) -> bytes:
        method = "get_invalid_actions"
        flags = (
            given if type(given) is np.ndarray and given.dtype.kind in "bi" else self._array(method, "a mask", given)
        )
        if flags.size != self._num_actions:
            raise self.error(method, f"{flags.size} flags", f"there are {self._num_actions} actions")
        signs = flags.tobytes()
        if flags.itemsize > 1 or signs.strip(b"\0\1"):
            signs = (flags == 1).tobytes()
            if signs.count(1) != np.count_nonzero(flags):
                shown = reprlib.repr(flags.ravel().tolist())
                raise self.error(method, shown, "each flag must be 1 for a valid action, or 0")
        if 1 not in signs and not may_be_empty:
            raise self.error(method, "no valid action", "the episode is not over (1 marks a valid action)")
        return signs

    def three(self, method: str, given: Any) -> Any:
        if not isinstance(given, (tuple, list)) or len(given) != 3:
            shown = f"{len(given)} values" if isinstance(given, tuple | list) else reprlib.repr(given)
            raise self.error(method, shown, "it must return the observation, the reward and whether it is done")
        return given

    def reward(self, method: str, given: Any) -> float:
        reward = given if type(given) is float else self._scalar(method, "the reward", given)
        if not abs(reward) <= LARGEST:
            raise self.error(method, f"the reward {reward}", "it must be a finite float32")
        return float(reward)

    def done(self, method: str, given: Any) -> bool:
        if (done := self._scalar(method, "done =", given)) not in (0, 1):
            raise self.error(method, f"done = {done}", "it must be True or False")
        return bool(done)

    def player(self, given: Any) -> int:
        if (player := self._scalar("get_next_player", "the player", given)) not in (1, -1):
            raise self.error("get_next_player", f"{player:g}", "a player is 1 or -1")
        return int(player)

    def error(self, method: str, returned: str, expected: str) -> GameError:
        return GameError(f"{label(self._game, method)} returned {returned}, but {expected}")

    def _inferred_space(self) -> spaces.Box:
        """Whole numbers other than bytes become floats, as [0, 0] may well be followed by [0.5, 0]."""
        first = np.atleast_1d(self._array("reset", "an observation", call(self._game, "reset")))
        if not first.size:
            raise self.error("reset", "an empty observation", "it must hold at least one number")
        if first.dtype == np.uint8:
            return spaces.Box(0, 255, first.shape, np.uint8)
        return spaces.Box(-math.inf, math.inf, first.shape, np.float32)

    def _array(self, method: str, what: str, given: Any) -> NDArray[Any]:
        try:
            array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
        except (ValueError, TypeError, RuntimeError):
            array = None
        if array is None or array.dtype.kind not in "biuf":
            raise self.error(method, f"{what} {reprlib.repr(given)}", "it must be numeric, and rectangular")
        return array

    def _scalar(self, method: str, what: str, given: Any) -> float:
        if isinstance(given, (int, float)):
            return given
        if type(given) is np.bool_:
            return bool(given)
        array = self._array(method, what, given)
        if array.size != 1:
            raise self.error(method, f"{what} {reprlib.repr(given)}", "it must be one number")
        return float(array.item())
