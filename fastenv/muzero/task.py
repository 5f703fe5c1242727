"""What an agent is trained for: all that a checkpoint must share with the game that it is loaded for."""

import dataclasses
import hashlib
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from fastenv import checks
from fastenv.model import Model
from fastenv.muzero.game import is_image

MOST_FEATURES = MOST_ACTIONS = 2**16
_LEAST_BOARD_SIDE, _MOST_BOARD_CELLS = 4, 2**12


@dataclasses.dataclass(frozen=True)
class Task:
    name: str
    is_model: bool
    num_actions: int
    num_players: int
    kind: str  # of observation: "categories", "vector", "board" or "image"
    shape: tuple[int, ...]  # of one observation, as the game gives it
    dtype: str
    counts: tuple[int, ...] = ()  # for categories, how many values each element has, and its first
    starts: tuple[int, ...] = ()
    action_digest: str = ""  # of a model's action names

    def __post_init__(self) -> None:
        """A checkpoint's task comes from a file."""
        if not isinstance(self.name, str):
            raise TypeError(f"a game's name must be text, not {self.name!r}")
        checks.whole_number(f"the number of players of {self.name}", self.num_players, 1, 2)
        checks.whole_number(f"the number of actions of {self.name}", self.num_actions, 1, MOST_ACTIONS)
        for name, least in (("shape", 1), ("counts", 1), ("starts", -(2**31))):
            object.__setattr__(self, name, tuple(checks.whole_number(name, n, least) for n in getattr(self, name)))
        if self.kind not in ("categories", "vector", "board", "image") or np.dtype(self.dtype).kind not in "biuf":
            raise ValueError(f"{self.name} has no kind of observation that is known: {self.kind} of {self.dtype}")
        categories = math.prod(self.shape) * (self.kind == "categories")
        is_grid = self.kind in ("board", "image")
        if not len(self.counts) == len(self.starts) == categories or (is_grid and len(self.shape) not in (2, 3)):
            raise ValueError(f"the shape {self.shape} does not suit {self.name}'s kind of observation, {self.kind}")
        if (features := sum(self.counts) or math.prod(self.shape) * (self.kind == "vector")) > MOST_FEATURES:
            raise ValueError(f"{self.name} has {features:,} features, and training is for at most {MOST_FEATURES:,}")

    @classmethod
    def of_model(cls, model: Model) -> "Task":
        task = cls.of_spaces(model.name, model.observation_space, model.num_actions, model.num_players)
        digest = hashlib.sha256("\n".join(model.action_names).encode()).hexdigest()[:16]
        return dataclasses.replace(task, is_model=True, action_digest=digest)

    @classmethod
    def of_spaces(cls, name: str, space: spaces.Space[Any], num_actions: int, num_players: int) -> "Task":
        shape, kind = tuple(map(int, space.shape or ())), _kind(space)
        counts = starts = np.zeros(0, int)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start)
        observed = kind, shape, np.dtype(space.dtype).name, tuple(counts.tolist()), tuple(starts.tolist())
        return cls(name, False, int(num_actions), int(num_players), *observed)

    def differences(self, other: "Task") -> list[str]:
        """How the other differs, as phrases. A model is also its Gymnasium environment, which has another name."""
        aspects = {"num_actions": "actions", "num_players": "players", "shape": "observation shape"}
        aspects |= {"kind": "kind of observation", "counts": "observation's categories"}
        if self.is_model == other.is_model:
            aspects |= {"name": "name", "action_digest": "digest of the action names"}
        return [
            f"{label} {getattr(self, field)}, not {getattr(other, field)}"
            for field, label in aspects.items()
            if getattr(self, field) != getattr(other, field)
        ]


def frame_layout(task: Task, image_size: int, grayscale: bool) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and dtype of an observation as the replay stores it."""
    dtype = np.dtype(np.int32 if task.kind == "categories" else task.dtype)
    dtype = np.dtype(np.float32) if dtype.kind == "f" or dtype.itemsize > 4 else dtype
    if task.kind == "image":
        height, width, channels = grid_of(task.shape)
        return (min(height, image_size), min(width, image_size), 1 if grayscale and channels == 3 else channels), dtype
    return grid_of(task.shape) if task.kind == "board" else (math.prod(task.shape),), dtype


def channels_last(shape: tuple[int, ...]) -> bool:
    """Of three axes, the channels are the shorter of the first and the last."""
    return shape[-1] <= shape[0]


def grid_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Height, width and channels."""
    if len(shape) == 2:
        return (*shape, 1)
    return shape if channels_last(shape) else (*shape[1:], shape[0])


def _kind(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return "categories"
    if is_image(space):
        return "image"
    if space.shape is not None and len(space.shape) in (2, 3):
        height, width, _ = grid_of(space.shape)
        if min(height, width) >= _LEAST_BOARD_SIDE and height * width <= _MOST_BOARD_CELLS:
            return "board"
    return "vector"
