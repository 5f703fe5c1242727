"""Reading a Gymnasium environment's table, and what its `step` does besides."""

import copy
import functools
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from fastenv.model import Model
from fastenv.toytext.table import State, from_table

_ACTION_NAMES = {
    FrozenLakeEnv: ("left", "down", "right", "up"),
    CliffWalkingEnv: ("up", "right", "down", "left"),
    TaxiEnv: ("south", "north", "east", "west", "pickup", "dropoff"),
}
_HARMLESS_WRAPPERS = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)
_IN_TAXI = 4


def model(env: str | gymnasium.Env[Any, Any] = "FrozenLake-v1", *, masks: bool = True, **arguments: Any) -> Model:
    """The model of an environment that has `P` and `initial_state_distrib`, with its time limit.

    `env` is an instance, or an id for `gymnasium.make(env, **arguments)`. With `masks=False` every action is
    legal, even if the environment has an `action_mask`, as Taxi does.
    """
    if isinstance(env, str):
        try:
            env = gymnasium.make(env, **arguments)
        except gymnasium.error.Error as error:
            raise ValueError(str(error)) from None
    elif not isinstance(env, gymnasium.Env):
        raise TypeError(f"env must be a Gymnasium id or environment, such as 'FrozenLake-v1', not {env!r}")
    elif arguments:
        raise TypeError(f"{', '.join(arguments)} cannot be given to an environment that is already made: pass its id")
    source: Any = env.unwrapped
    name = env.spec.id if env.spec else type(source).__name__
    if not (hasattr(source, "P") and hasattr(source, "initial_state_distrib")):
        raise ValueError(
            f"{name} has no table of transitions (P and initial_state_distrib), as FrozenLake, Taxi and "
            "CliffWalking do: write its rules as a fastenv.Model"
        )
    table, start, seen = source.P, source.initial_state_distrib, list(range(len(source.P)))
    if isinstance(source, TaxiEnv) and source.fickle_passenger:
        table, start, seen = _with_fickle_passenger(source), [*start, *[0] * len(seen)], seen * 2
    kind = next((kind for kind in _ACTION_NAMES if isinstance(source, kind)), None)
    return from_table(
        table,
        start,
        name=name,
        masks=[source.action_mask(state) for state in seen] if masks and hasattr(source, "action_mask") else None,
        observations=seen,
        action_names=_ACTION_NAMES[kind] if kind and len(table[0]) == len(_ACTION_NAMES[kind]) else None,
        max_episode_steps=_time_limit(env),
        render_text=functools.partial(_render_text, _for_rendering(source)) if kind else None,
    )


def _time_limit(env: Any) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        elif not isinstance(env, _HARMLESS_WRAPPERS):
            raise ValueError(f"the table leaves out what {type(env).__name__} does: pass the environment without it")
        env = env.env
    return min(limits, default=None)


def _with_fickle_passenger(taxi: Any) -> list[Any]:
    """On the first move with the passenger, the destination may change. The states after that move are a second copy.

    Gymnasium tosses the coin at the reset and hides it. Tossing it at the move gives the same episodes, and no
    state that knows the future.
    """
    count, fickle = len(taxi.P), min(max(taxi.fickle_probability, 0), 1)

    def outcomes(state: int, share: float, successor: int, *rest: Any) -> list[tuple[Any, ...]]:
        *place, passenger, destination = taxi.decode(state % count)
        *new_place, new_passenger, _ = taxi.decode(successor)
        if state >= count or passenger != _IN_TAXI or new_place == place:
            return [(share, successor + count * (state >= count), *rest)]
        others = [taxi.encode(*new_place, new_passenger, each) for each in range(len(taxi.locs)) if each != destination]
        changed = [(share * fickle / len(others), other + count, *rest) for other in others]
        return [(share * (1 - fickle), successor + count, *rest), *changed]

    return [
        [[each for entry in listed for each in outcomes(state, *entry)] for listed in taxi.P[state % count].values()]
        for state in range(2 * count)
    ]


def _for_rendering(source: Any) -> Any:
    """Without the table, which is large, or the surfaces of a window, which cannot be pickled."""
    painter = copy.copy(source)
    pictures = [name for name in vars(source) if name.startswith(("window", "clock")) or "img" in name]
    vars(painter).update(dict.fromkeys([*pictures, "P", "lastaction", "spec"]), render_mode="ansi")
    return painter


def _render_text(painter: Any, table: Any, state: State) -> str:
    painter = copy.copy(painter)
    painter.s = int(table.observations[state[0]])
    return str(painter.render())
