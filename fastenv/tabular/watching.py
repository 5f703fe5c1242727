"""The log of one agent's steps, as it grows."""

import warnings

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.tabular.pool import LOGGED_STEP
from fastenv.tabular.results import StepLog

_BYTES_TO_FINISH = 64  # of each step, when the log is turned into columns


class Watch:
    """A log that would not fit ends early, rather than take the training with it."""

    def __init__(self, agent: int, most_steps: int | None) -> None:
        self.agent = checks.whole_number("watch", agent)
        self._most = None if most_steps is None else checks.whole_number("watch_steps", most_steps)
        self._pieces, self._count = [np.empty(0, LOGGED_STEP)], 0
        self._first_dropped: int | None = None  # an episode

    def keep(self, steps: NDArray[np.void]) -> None:
        if self._first_dropped is not None or not len(steps):
            return
        room = len(steps) if self._most is None else self._most - self._count
        try:
            checks.require_memory((self._count + len(steps)) * _BYTES_TO_FINISH, "the whole log", "it ends early")
        except MemoryError as error:
            room = 0
            warnings.warn(f"{error}, before episode {steps[0]['episode']:,}", RuntimeWarning, stacklevel=2)
        if room < len(steps):
            self._first_dropped = int(steps[room]["episode"])
        self._pieces.append(steps[:room].copy())
        self._count += len(self._pieces[-1])

    def log(self, episodes: int, actions: int, traces: NDArray[np.float32] | None) -> StepLog:
        """Of whole episodes, and at most so many."""
        steps = np.concatenate(self._pieces)
        whole = episodes if self._first_dropped is None else min(episodes, self._first_dropped)
        steps = steps[: np.searchsorted(steps["episode"], whole)]
        row, action = np.divmod(steps["source"].astype(np.int32), actions)
        next_row, terminated = np.divmod(steps["successor"].astype(np.int32), 2)
        episode, reward = steps["episode"].astype(np.int64), steps["reward"].copy()
        return StepLog(self.agent, episode, row, action, next_row, reward, terminated == 1, traces)
