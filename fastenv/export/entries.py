"""The kernels behind the C functions: those of `fastenv.batch`, on pointers.

Each takes the model as a constant, returns a fault or 0, and writes the row that it stopped at.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import carray, types

from fastenv import backend, batch
from fastenv.backend import Constant
from fastenv.model import Model, random
from fastenv.model.rules import Rules


class _Model(NamedTuple):
    rules: Rules
    width: int
    result_width: int
    function: Any  # that writes or answers for one state


class Entry(NamedTuple):
    kernel: Callable[..., int]
    constants: _Model
    arguments: tuple[Any, ...]  # the Numba types of the others


def entries(model: Model, with_rows: Model | None) -> dict[str, Entry]:
    """By the names that library.c.in declares."""
    rules = backend.rules(model)
    start = _pointer(model.state_dtype), types.int64, _pointer(np.int64)
    draws = types.uint64, types.int64

    def entry(kernel: Any, rules: Rules, width: int, function: Any, *arguments: Any) -> Entry:
        return Entry(
            kernel, _Model(rules, Constant(model.state_width), Constant(width), function), (*start, *arguments)
        )

    step = types.int64, *map(_pointer, (np.int32, model.state_dtype, np.float32, np.bool_))
    found = {
        "reset": entry(_reset, rules, 1, None, *draws),
        "step": entry(_step, rules, 1, None, *draws, *step),
        "legal": entry(_write, rules, model.num_actions, batch.legal_row, _pointer(np.int8)),
        "observe": entry(
            _write, rules, model.observation_size, batch.observe_row, _pointer(model.observation_space.dtype)
        ),
        "terminal": entry(_ask, rules, 1, rules.terminal, _pointer(np.bool_)),
        "player": entry(_ask, rules, 1, rules.player, _pointer(np.int32)),
    }
    if with_rows is not None:
        found["rows"] = entry(_ask, backend.rules(with_rows), 1, backend.rules(with_rows).row, _pointer(np.int32))
    return found


def _pointer(dtype: Any) -> Any:
    return types.CPointer(numba.from_dtype(np.dtype(dtype)))


def _run(model: _Model, kernel: Any, states: Any, count: int, stopped: Any, extra: Any) -> int:
    stopped[0], fault = batch.each_row(model.rules, kernel, carray(states, (count, model.width)), extra, 0, count)
    return fault


def _reset(model: _Model, states: Any, count: int, stopped: Any, seed: int, first: int) -> int:
    return _run(model, batch.reset_row, states, count, stopped, random.compiled_episode_key(seed, first))


def _step(
    model: _Model,
    states: Any,
    count: int,
    stopped: Any,
    seed: int,
    first: int,
    step: int,
    actions: Any,
    successors: Any,
    rewards: Any,
    terminated: Any,
) -> int:
    results = carray(successors, (count, model.width)), carray(rewards, count), carray(terminated, count)
    extra = (carray(actions, count), random.compiled_episode_key(seed, first), step) + results  # noqa: RUF005
    return _run(model, batch.step_row, states, count, stopped, extra)


def _write(model: _Model, states: Any, count: int, stopped: Any, results: Any) -> int:
    return _run(model, model.function, states, count, stopped, carray(results, (count, model.result_width)))


def _ask(model: _Model, states: Any, count: int, stopped: Any, answers: Any) -> int:
    return _run(model, batch.answer_row, states, count, stopped, (carray(answers, count), model.function))
