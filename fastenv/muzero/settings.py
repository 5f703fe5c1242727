"""The options of a training run, and their defaults, which depend on the spaces, the players and the budget."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from fastenv import checks
from fastenv.muzero.task import Task, frame_layout

ALGORITHMS = ("muzero", "alphazero")
RULES = ("gumbel", "puct")
_LEAST_ROUNDS = 2000
_MOST_DEFAULT_REPLAY = 2**30  # bytes
# A saved network or replay depends on these, so a resumed run cannot change them.
FIXED = ("algorithm", "width", "blocks", "history", "image_size", "grayscale", "value_limit", "num_envs", "frame_skip")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/muzero.md explains each."""

    algorithm: str
    rule: str
    simulations: int
    max_depth: int | None
    gamma: float
    exploration: float
    num_envs: int
    frame_skip: int | None
    max_episode_steps: int | None
    workers: int | None
    history: int
    image_size: int
    grayscale: bool
    width: int
    blocks: int
    value_limit: float
    replay_size: int
    reuse: float
    reanalyse: float
    priority_exponent: float
    unroll: int
    td_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    value_weight: float

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            object.__setattr__(self, name, check(name, getattr(self, name)))

    @property
    def learns_dynamics(self) -> bool:
        return self.algorithm == "muzero"


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, checked."""
    if unknown := [name for name in options if name not in _CHECKS]:
        raise TypeError(f"train has no option {unknown[0]!r}: choose from {', '.join(_CHECKS)}")
    return {name: _CHECKS[name](name, value) for name, value in options.items() if value is not None}


def choose(task: Task, steps: int | None, gamma: float | None, given: Mapping[str, Any]) -> Settings:
    """`steps` is the budget, if there is one, and `gamma` the model's suggestion."""
    muzero, two = given.get("algorithm", "muzero") == "muzero", task.num_players == 2
    image, convolves = task.kind == "image", task.kind in ("board", "image")
    num_envs, reuse, reanalyse = _shares_of_work(task, muzero, steps)
    defaults = {
        "algorithm": "muzero",
        "rule": "gumbel",
        "simulations": 50 if given.get("rule") == "puct" else 16,
        "max_depth": None,
        "gamma": gamma if gamma is not None else 1.0 if two else 0.99,
        "exploration": 1.0,
        "num_envs": min(num_envs, steps or num_envs),
        "frame_skip": None,
        "max_episode_steps": None,
        "workers": None,
        "history": 4 if image else 1,
        "image_size": 96,
        "grayscale": True,
        "width": 32 if convolves else 128,
        "blocks": 1 if muzero else 2,
        "value_limit": 10_000.0,
        "replay_size": 100_000,
        "reuse": reuse,
        "reanalyse": reanalyse,
        "priority_exponent": 0.5,
        "unroll": 5,
        "td_steps": 5,
        "batch_size": 128 if muzero else 256,
        "learning_rate": 5e-3 if convolves else 1e-2,
        "weight_decay": 0.05,
        "value_weight": 1.0,
    }
    settings = Settings(**{**defaults, **given})
    if "replay_size" not in given:
        fitting = _MOST_DEFAULT_REPLAY // (_frame_bytes(task, settings) + 5 * task.num_actions)
        settings = dataclasses.replace(settings, replay_size=max(min(settings.replay_size, fitting), 1))
    if not muzero and not task.is_model:
        raise TypeError(
            f"AlphaZero searches the true rules, and {task.name} cannot be copied for that: "
            'pass a fastenv.Model, or use algorithm="muzero"'
        )
    if task.is_model and settings.frame_skip not in (None, 1):
        raise ValueError(f"frame_skip is for games and environments, and {task.name} is a model")
    if task.is_model:
        if given.get("history", 1) != 1:
            raise ValueError(f"history is for games and environments: the agent acts on one state of {task.name}")
        return dataclasses.replace(settings, history=1)
    return settings


def _shares_of_work(task: Task, muzero: bool, steps: int | None) -> tuple[int, float, float]:
    """`num_envs`, `reuse` and `reanalyse`. One player's episodes tend to be long, so old values hold up many others."""
    if task.kind == "image":
        return 16, 16.0, 1.0
    if not muzero:
        shares = 256, 4.0 if task.kind == "board" else 8.0, 0.0
    elif task.is_model:
        shares = (256, 4.0, 0.0) if task.num_players == 2 else (64, 8.0, 2.0)
    else:
        shares = (32, 8.0, 1.0) if task.num_players == 2 else (32, 16.0, 4.0)
    if steps is None or steps >= _LEAST_ROUNDS * shares[0]:
        return shares
    # Few steps must go a long way: in long episodes rather than many, each learned from and searched often.
    reuse = min(max(2e6 / steps, shares[1]), 32)
    return max(steps // _LEAST_ROUNDS, 8), reuse, reuse / 4


def _frame_bytes(task: Task, settings: Settings) -> int:
    shape, dtype = frame_layout(task, settings.image_size, settings.grayscale)
    return math.prod(shape) * dtype.itemsize


def resumed(saved: Settings, given: Mapping[str, Any]) -> Settings:
    for name in FIXED:
        if name in given and given[name] != getattr(saved, name):
            raise ValueError(
                f"the run has {name}={getattr(saved, name)!r}, and cannot resume with {given[name]!r}: "
                "leave it out, or start a new run"
            )
    return dataclasses.replace(saved, **given)


def positive(name: str, value: Any) -> float:
    if (number := checks.real_number(name, value)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return number


def _one_of(*choices: Any) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if not isinstance(value, type(choices[0])) or value not in choices:
            raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
        return value

    return check


def _count(least: int, most: int) -> Callable[[str, Any], int]:
    return functools.partial(checks.whole_number, least=least, most=most)


def _optional(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else check(name, value)


_not_negative = functools.partial(checks.real_number, least=0)
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "algorithm": _one_of(*ALGORITHMS),
    "rule": _one_of(*RULES),
    "simulations": _count(1, 10**5),
    "max_depth": _optional(_count(1, 10**5)),
    "gamma": checks.fraction,
    "exploration": checks.fraction,
    "num_envs": _count(1, 2**16),
    "frame_skip": _optional(_count(1, 10**4)),
    "max_episode_steps": _optional(_count(-1, 2**31 - 1)),
    "workers": _optional(_count(0, 1024)),
    "history": _count(1, 128),
    "image_size": _count(32, 1024),
    "grayscale": _one_of(True, False),
    "width": _count(2, 4096),
    "blocks": _count(1, 64),
    "value_limit": positive,
    "replay_size": _count(1, 2**31),
    "reuse": positive,
    "reanalyse": _not_negative,
    "priority_exponent": checks.fraction,
    "unroll": _count(1, 128),
    "td_steps": _count(1, 10**5),
    "batch_size": _count(1, 2**16),
    "learning_rate": positive,
    "weight_decay": _not_negative,
    "value_weight": _not_negative,
}
