"""What a model is: an environment's rules as a few pure functions over one row of an array."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike, NDArray

from fastenv import checks
from fastenv.model.pickling import PortableFields
from fastenv.model.random import MAX_STEPS

NO_LIMIT = -1
_ARRAY_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
_REQUIRED_FUNCTIONS = ("reset", "step", "terminal")
_OPTIONAL_FUNCTIONS = ("legal", "observe", "player", "valid", "name_state", "render_text", "render_rgb")


class ModelFault(ValueError):
    """A model refused a step, or broke its contract."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcomes:
    """The exact probabilities of all that can happen. `Outcomes()` declares a deterministic model.

    With this declaration, the `chance` that `reset` and `step` receive is the number of an outcome.
    """

    per_step: int = 1
    step_probability: Callable[..., float] | None = None  # (params, state, action, outcome)
    per_reset: int = 1
    reset_probability: Callable[..., float] | None = None  # (params, outcome)

    def __post_init__(self) -> None:
        for event in ("step", "reset"):
            count = checks.whole_number(f"per_{event}", getattr(self, f"per_{event}"), 1, 2**24)
            if count > 1 and getattr(self, f"{event}_probability") is None:
                raise ValueError(f"per_{event} is {count}, so {event}_probability must be given")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Finite:
    """How states map to the rows of a Q table. A row holds at most one live state and one terminal state."""

    num_rows: int
    row: Callable[..., int]  # (params, state)
    row_names: Sequence[str] | None = None
    states: NDArray[Any] | None = None  # (n, width) states to tabulate even if no episode reaches them

    def __post_init__(self) -> None:
        checks.whole_number("num_rows", self.num_rows, 1, 2**30)
        if self.row_names is not None and len(self.row_names) != self.num_rows:
            raise ValueError(f"there are {len(self.row_names)} row_names for {self.num_rows} rows")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """An environment's rules. docs/models.md states the contract.

    Each function takes `params` and one `state` row first. `reset` and `step` write the row in place.
    `state` in `reset`, `mask` and `observation` arrive filled with zeros. The runners never call `step`
    or `legal` on a terminal state.
    """

    name: str
    state_width: int
    state_dtype: DTypeLike = np.int32
    action_names: Sequence[str]
    observation_space: spaces.Space[Any]
    params: Any = None  # numbers and arrays, or nested tuples of them

    reset: Callable[..., None]  # (params, state, chance)
    step: Callable[..., tuple[float, int]]  # (params, state, action, chance) -> reward, fault
    terminal: Callable[..., bool]  # (params, state)
    legal: Callable[..., None] | None = None  # (params, state, mask); by default every action
    observe: Callable[..., None] | None = None  # (params, state, flat observation); by default the state
    player: Callable[..., int] | None = None  # (params, state); by default 0
    valid: Callable[..., bool] | None = None  # (params, state); by default every row without a NaN

    outcomes: Outcomes | None = None
    finite: Finite | None = None
    faults: Sequence[str] = ()  # the messages of faults 1, 2, ...
    num_players: int = 1
    max_episode_steps: int | None = None
    hyperparameters: Mapping[str, float] = dataclasses.field(default_factory=dict)
    name_state: Callable[..., str] | None = None  # (params, state); plain Python; one line, for a row of a table
    render_text: Callable[..., str] | None = None  # (params, state); plain Python
    render_rgb: Callable[..., NDArray[np.uint8]] | None = None  # (params, state); plain Python
    compiled: bool = True

    def __post_init__(self) -> None:
        for name in (*_REQUIRED_FUNCTIONS, *_OPTIONAL_FUNCTIONS):
            function = getattr(self, name)
            if not callable(function) and (function is not None or name in _REQUIRED_FUNCTIONS):
                raise TypeError(f"{name} must be a function, not {function!r}")
        if isinstance(self.action_names, str) or not hasattr(self.action_names, "__len__"):
            raise TypeError(f"action_names must be a list of names, not {self.action_names!r}")
        checks.whole_number("state_width", self.state_width, 1, 2**24)
        checks.whole_number("the number of action_names", len(self.action_names), 1, 2**24)
        checks.whole_number("num_players", self.num_players, 1)
        if np.dtype(self.state_dtype).kind not in "iuf":
            raise TypeError(f"state_dtype must be an integer or float type, not {self.state_dtype!r}")
        if not isinstance(self.observation_space, _ARRAY_SPACES):
            allowed = ", ".join(space.__name__ for space in _ARRAY_SPACES)
            raise TypeError(f"observation_space must be one of {allowed}, not {self.observation_space!r}")
        if self.observe is None and self.observation_size != self.state_width:
            raise ValueError(
                f"an observation has {self.observation_size} elements and a state {self.state_width}, "
                "so observe must be given"
            )
        if self.finite is not None and self.outcomes is None:
            raise ValueError("a finite model declares its outcomes: pass outcomes=Outcomes() if it is deterministic")
        if self.num_players > 1 and self.player is None:
            raise ValueError(f"num_players is {self.num_players}, so player must be given")
        self.time_limit(None)
        object.__setattr__(self, "state_dtype", np.dtype(self.state_dtype))
        object.__setattr__(self, "action_names", tuple(self.action_names))
        object.__setattr__(self, "params", _read_only_copy(self.params))

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.num_actions} actions, states of {self.state_width} × {self.state_dtype})"

    def __deepcopy__(self, memo: object) -> "Model":
        return self  # it never changes, and a copy would be tabulated anew

    def __getstate__(self) -> dict[str, Any]:
        return PortableFields(self, vars(self))

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, params=_read_only_copy(fields["params"]))

    @property
    def num_actions(self) -> int:
        return len(self.action_names)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.observation_space.shape or ()

    @property
    def observation_size(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def row_names(self) -> tuple[str, ...]:
        """The name of each row of a Q table."""
        if self.finite is None:
            raise ValueError(f"{self.name} does not declare its rows: see fastenv.tables.finite(model).row_names")
        return tuple(self.finite.row_names or map(str, range(self.finite.num_rows)))

    def plain(self) -> "Model":
        """The same model run as plain Python, for a debugger or coverage."""
        return dataclasses.replace(self, compiled=False)

    def time_limit(self, max_episode_steps: int | None) -> int:
        """The steps after which an episode is truncated. None is the model's default, and −1 the most there is."""
        limit = self.max_episode_steps if max_episode_steps is None else max_episode_steps
        if limit is None or (isinstance(limit, int | np.integer) and limit == NO_LIMIT):
            return MAX_STEPS
        return checks.whole_number("max_episode_steps", limit, 1, MAX_STEPS)


def _read_only_copy(params: Any) -> Any:
    """Tables derived from a model are kept, so its parameters must not change under them."""
    if isinstance(params, np.ndarray):
        array = np.array(params, order="C")
        array.flags.writeable = False
        return array
    if isinstance(params, tuple):
        return getattr(type(params), "_make", tuple)(map(_read_only_copy, params))
    return params
