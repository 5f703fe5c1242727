"""The elevator as a model."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from fastenv import checks
from fastenv.golog.domains.instance import instance_text
from fastenv.golog.domains.lift.rendering import Renderer
from fastenv.golog.gpp.load import loads
from fastenv.golog.model import GologModel

MOST_FLOORS = 100
_FEW_CALLS = 6

Calls = int | str | Iterable[int]


def elevator(
    floors: int = 8, calls: Calls | None = None, *, start: int | None = None, program: bool = True
) -> GologModel:
    """An elevator that must serve its calls, and then park at floor 0.

    `calls` is a floor or several, as in "3, 5" or [3, 5]; by default, the odd ones. The car is at `start`; by default,
    halfway up. With `program`, only the order of the calls is open. Without it, every possible action is legal.
    """
    floors = checks.whole_number("floors", floors, 2, MOST_FLOORS)
    called = _read_calls(range(1, floors, 2) if calls is None else calls, floors)
    first = floors // 2 if start is None else checks.whole_number("start", start, 0, floors - 1)
    if not isinstance(program, bool | np.bool_):
        raise TypeError(f"program must be True or False, not {program!r}")
    model = loads(
        instance_text(__package__, "elevator.gpp", {"floor": range(floors)}),
        name="elevator",
        program="control" if program else None,
        functions={"start": lambda: first, "called": lambda floor: floor in called},
    )
    renderer = Renderer(model.layout, floors)
    learning = {"epsilon": 0.7, "alpha": 0.5, "episodes": 5000} if len(called) <= _FEW_CALLS else {}
    return dataclasses.replace(
        model, render_text=renderer.text, render_rgb=renderer.rgb, hyperparameters={"gamma": 0.99, **learning}
    )


def _read_calls(calls: Calls, floors: int) -> set[int]:
    if isinstance(calls, str):
        try:
            calls = [int(word) for word in calls.replace(",", " ").split()]
        except ValueError:
            raise ValueError(f'calls must be floor numbers, such as "3, 5", not {calls!r}') from None
    listed = calls if isinstance(calls, Iterable) else [calls]
    return {checks.whole_number(f"with floors={floors}, a call", call, 0, floors - 1) for call in listed}
