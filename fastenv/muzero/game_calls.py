"""Calling a user's game so that a failure, even of the whole process, names the method."""

import reprlib
from collections.abc import MutableSequence
from typing import Any

from fastenv.muzero.env_game import EnvGame
from fastenv.muzero.game import GameError, MuZeroGame

# The first is what a new worker is busy with.
METHODS = ("make_fresh_instance", *(name for name in vars(MuZeroGame) if callable(getattr(MuZeroGame, name))))
NUMBERS = {name: number for number, name in enumerate(METHODS)}
_ENV_METHODS = {
    "get_next_state": "step",
    "frame_skip_step": "step",
    "get_invalid_actions": "action_mask",
    "make_fresh_instance": "__init__",
}
# The number of the method that this process called last. A worker puts it in shared memory, where it outlives it.
latest: MutableSequence[int] = bytearray(1)


def call(game: MuZeroGame, method: str, *arguments: Any) -> Any:
    latest[0] = NUMBERS[method]
    try:
        return getattr(game, method)(*arguments)
    except (Exception, SystemExit) as error:
        raise failure(game, method, error) from error


def failure(game: MuZeroGame, method: str, error: BaseException) -> GameError:
    return GameError(f"{label(game, method)} raised {type(error).__name__}: {error}")


def label(game: MuZeroGame, method: str) -> str:
    """What an error message calls a method."""
    if isinstance(game, EnvGame):
        return f"{game.name}.{_ENV_METHODS.get(method, method)}"
    return f"{type(game).__name__}.{method}"


def fresh_instance(game: MuZeroGame) -> MuZeroGame:
    fresh = call(game, "make_fresh_instance")
    if fresh is game or not isinstance(fresh, MuZeroGame):
        shown = "the same game" if fresh is game else reprlib.repr(fresh)
        raise GameError(f"{label(game, 'make_fresh_instance')} returned {shown}, but it must return a new MuZeroGame")
    return fresh


def overrides(game: MuZeroGame, method: str) -> bool:
    return getattr(getattr(game, method), "__func__", None) is not getattr(MuZeroGame, method)
