"""The latest positions of self-play. Each frame is stored once, and stacked with earlier ones when it is read."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, checks
from fastenv.muzero.priorities import Priorities
from fastenv.muzero.settings import Settings
from fastenv.muzero.targets import CUT, ENDS, Steps, Targets, write_targets

_LEAST_ERROR = 0.25  # of the mean; keeps every position in play, and bounds the weights


class Positions(NamedTuple):
    """All that a search starts from."""

    frames: NDArray[Any]  # (n, history, ...), oldest first
    mask: NDArray[np.bool_]
    state: NDArray[Any]  # (n, width); of width 0 unless the true rules are searched


class Batch(NamedTuple):
    slots: NDArray[np.int64]
    frames: NDArray[Any]
    weights: NDArray[np.float32]  # undo the priorities' bias; their mean is 1
    targets: Targets


class Replay:
    def __init__(self, settings: Settings, example: Positions) -> None:
        self._settings, self.lanes, self._actions = settings, settings.num_envs, example.mask.shape[1]
        self.capacity = max(settings.replay_size // self.lanes, settings.history + settings.unroll + 1) * self.lanes
        self.played = 0
        layout: dict[str, tuple[tuple[int, ...], Any]] = {
            "frame": (example.frames.shape[2:], example.frames.dtype),
            "mask": ((self._actions,), np.bool_),
            "state": (example.state.shape[1:], example.state.dtype),
            "age": ((), np.int32),  # steps since its episode began
            "action": ((), np.int32),
            "reward": ((), np.float32),
            "sequel": ((), np.int8),
            "explored": ((), np.bool_),
            "policy": ((self._actions,), np.float32),
            "value": ((), np.float32),
        }
        self._bytes_each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        what = f"a replay of {self.capacity:,} positions"
        checks.require_memory(self.capacity * (self._bytes_each + 32), what, "lower replay_size")
        self._arrays = {name: np.zeros((self.capacity, *shape), dtype) for name, (shape, dtype) in layout.items()}
        self._steps = Steps._make(self._arrays[name] for name in Steps._fields)
        self._priorities, self._newest_priority, self._reanalysed = Priorities(self.capacity), 1.0, 0
        self._unroll = settings.unroll if settings.learns_dynamics else 0
        arguments = self._steps, 0, 0, np.zeros(0, np.int64), 0, 0.0, Targets.zeros(0, 0, 0)
        self._write_targets = backend.specialise(write_targets, *arguments)

    def __len__(self) -> int:
        return min(self.played, self.capacity)

    def add(self, rounds: Mapping[str, NDArray[Any]]) -> None:
        """Every field of one position for each game, or of several such rounds."""
        count = len(rounds["value"])
        slots = (self.played + np.arange(count)) % self.capacity
        for name, array in self._arrays.items():
            array[slots] = rounds[name]
        self._priorities.assign(slots, np.full(count, self._newest_priority))
        self.played += count

    def sample(self, count: int, chance: np.random.Generator) -> Batch:
        slots = self._priorities.draw(count, chance)
        positions = self.played - 1 - (self.played - 1 - slots) % self.capacity
        weights = 1 / self._priorities[slots]
        frames = self._stacked(positions)
        return Batch(slots, frames, (weights / weights.mean()).astype(np.float32), self.targets(positions))

    def targets(self, positions: NDArray[np.int64]) -> Targets:
        settings, targets = self._settings, Targets.zeros(self._unroll, len(positions), self._actions)
        self._write_targets(self._steps, self.played, self.lanes, positions, settings.td_steps, settings.gamma, targets)
        return targets

    def prioritise(self, slots: NDArray[np.int64], errors: NDArray[np.float32]) -> None:
        """New positions get the highest priority of the latest batch."""
        priorities = (errors / max(errors.mean(), 1e-30) + _LEAST_ERROR) ** self._settings.priority_exponent
        self._priorities.assign(slots, priorities)
        self._newest_priority = float(priorities.max())

    def stalest(self, count: int) -> tuple[NDArray[np.int64], Positions]:
        """The next slots of a sweep from the oldest position to the newest."""
        oldest = self.played - len(self)
        first = self._reanalysed if oldest <= self._reanalysed < self.played else oldest
        self._reanalysed = min(first + count, self.played)
        positions = np.arange(first, self._reanalysed)
        slots = positions % self.capacity
        return slots, Positions(self._stacked(positions), self._arrays["mask"][slots], self._arrays["state"][slots])

    def revise(self, slots: NDArray[np.int64], policy: NDArray[np.float32], value: NDArray[np.float32]) -> None:
        self._steps.policy[slots], self._steps.value[slots] = policy, value

    def newest(self, most_bytes: int) -> dict[str, NDArray[Any]]:
        """Rounds for `add`, the oldest first. Episodes that go on are cut short, since a resumed run starts anew."""
        count = min(len(self), most_bytes // self._bytes_each // self.lanes * self.lanes)
        slots = np.arange(self.played - count, self.played) % self.capacity
        rounds = {name: array[slots] for name, array in self._arrays.items()}
        last = rounds["sequel"][-self.lanes :]
        last[last != ENDS] = CUT
        return rounds

    def restore(self, rounds: Mapping[str, NDArray[Any]]) -> None:
        self.add({name: array[-self.capacity :] for name, array in rounds.items()})

    def _stacked(self, positions: NDArray[np.int64]) -> NDArray[Any]:
        """The first frame of an episode, or the oldest that is left, stands for those before it."""
        if self._settings.history == 1:
            return self._arrays["frame"][positions % self.capacity, None]
        left = (positions - (self.played - len(self))) // self.lanes
        reach = np.minimum(self._arrays["age"][positions % self.capacity], left)
        back = np.minimum(np.arange(self._settings.history)[::-1], reach[:, None])
        return self._arrays["frame"][(positions[:, None] - back * self.lanes) % self.capacity]
