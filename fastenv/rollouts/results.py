"""What a rollout returns, and what its players fill in."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import batch
from fastenv.model import Model


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectories:
    """Every step of every episode, end to end. `trajectories[i]` holds episode i alone."""

    model: Model
    offsets: NDArray[np.int64]  # (episodes + 1,): episode i is steps offsets[i] up to offsets[i + 1]
    states: NDArray[Any]  # (steps, width), before each step
    actions: NDArray[np.int32]  # (steps,)
    rewards: NDArray[np.float32]  # (steps,), each the mover's
    final_states: NDArray[Any]  # (episodes, width)

    def __len__(self) -> int:
        return len(self.final_states)

    def __getitem__(self, episode: int) -> "Trajectories":
        episode = range(len(self))[episode]
        first, last = self.offsets[episode : episode + 2]
        steps = self.states[first:last], self.actions[first:last], self.rewards[first:last]
        return Trajectories(self.model, np.array([0, last - first]), *steps, self.final_states[episode, None])

    @functools.cached_property
    def observations(self) -> NDArray[Any]:
        """(steps, ...), before each step."""
        return batch.observe(self.model, self.states)

    @functools.cached_property
    def terminated(self) -> NDArray[np.bool_]:
        """(episodes,): False where the time limit ended the episode."""
        return batch.terminal(self.model, self.final_states)


@dataclasses.dataclass(frozen=True, eq=False)
class Rollout:
    """Returns are undiscounted. In a two-player game they are player 0's rewards less player 1's."""

    episodes: int
    steps: int
    mean_return: float
    seed: int
    returns: NDArray[np.float32] | None  # (episodes,), unless per_episode=False
    lengths: NDArray[np.int32] | None  # (episodes,), likewise
    trajectories: Trajectories | None = None

    @property
    def mean_length(self) -> float:
        return self.steps / self.episodes


class Share(NamedTuple):
    """A run of consecutive episodes for one thread, and where their results go. Unwanted arrays are empty."""

    first: int
    episodes: int
    low: int  # the key of the first episode
    high: int
    limit: int  # steps in an episode
    total_return: NDArray[np.float64]  # (1,)
    total_steps: NDArray[np.int64]  # (1,)
    returns: NDArray[np.float32]  # (episodes,)
    lengths: NDArray[np.int32]  # (episodes,)
    offsets: NDArray[np.int64]  # (episodes,), into the next three
    states: NDArray[Any]
    actions: NDArray[np.int32]
    rewards: NDArray[np.float32]
    final_states: NDArray[Any]  # (episodes, width)
