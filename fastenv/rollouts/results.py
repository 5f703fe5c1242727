"""What a rollout returns, and what its players fill in."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from fractions import Fraction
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
    first_episode: int = 0
    total_return: Fraction = Fraction(0)  # of all the episodes, added up with no rounding

    @staticmethod
    def join(parts: Iterable["Rollout"]) -> "Rollout":
        """What one call would have returned, from rollouts of consecutive episodes under one seed."""
        parts = sorted(parts, key=lambda part: part.first_episode)
        if not parts:
            raise ValueError("there are no rollouts to join")
        for earlier, later in itertools.pairwise(parts):
            if (later.seed, later.first_episode) != (earlier.seed, end := earlier.first_episode + earlier.episodes):
                raise ValueError(
                    f"expected a rollout of seed {earlier.seed} from episode {end:,}, "
                    f"but the next is of seed {later.seed} from episode {later.first_episode:,}"
                )
        episodes, steps = sum(part.episodes for part in parts), sum(part.steps for part in parts)
        total = sum((part.total_return for part in parts), Fraction(0))
        returns, lengths = (_joined(parts, name) for name in ("returns", "lengths"))
        paths, kept = None, [part.trajectories for part in parts if part.trajectories is not None]
        if len(kept) == len(parts):
            arrays = (_joined(kept, name) for name in ("states", "actions", "rewards", "final_states"))
            paths = Trajectories(kept[0].model, np.append(0, np.cumsum(lengths, dtype=np.int64)), *arrays)
        seed, first = parts[0].seed, parts[0].first_episode
        return Rollout(episodes, steps, float(total / episodes), seed, returns, lengths, paths, first, total)

    @property
    def mean_length(self) -> float:
        return self.steps / self.episodes


def _joined(parts: list[Any], name: str) -> Any:
    arrays = [getattr(part, name) for part in parts]
    return None if any(array is None for array in arrays) else np.concatenate(arrays)


class Share(NamedTuple):
    """A run of consecutive episodes for one thread, and where their results go. Unwanted arrays are empty."""

    first: int
    episodes: int
    low: int  # the key of the first episode
    high: int
    limit: int  # steps in an episode
    recording: int  # a constant: whether the trajectories are wanted
    total_return: NDArray[np.int64]  # see `totals`
    total_steps: NDArray[np.int64]  # (1,)
    returns: NDArray[np.float32]  # (episodes,)
    lengths: NDArray[np.int32]  # (episodes,)
    offsets: NDArray[np.int64]  # (episodes,), into the next three
    states: NDArray[Any]
    actions: NDArray[np.int32]
    rewards: NDArray[np.float32]
    final_states: NDArray[Any]  # (episodes, width)
