"""The kernels behind the C functions: they check the caller's arguments, and run those of `fastenv.batch`.

Each takes the model as a constant, and then the C function's arguments. It returns a status, and writes the row that
it stopped at. Counts and episodes are unsigned in C, so one that is negative here is too large.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.np.arrayobj import get_cfarray_intrinsic

from fastenv import backend, batch
from fastenv.backend import Constant
from fastenv.export.statuses import BAD_ACTION, BAD_POINTER, BAD_RANGE
from fastenv.model import Model, random
from fastenv.model.rules import Rules

_EPISODES = 2**32
_array = get_cfarray_intrinsic("C", None)  # `numba.carray`, which itself needs Numba's runtime


class _Model(NamedTuple):
    rules: Rules
    width: int
    actions: int
    result_width: int
    function: Any  # that writes or answers for one state


class Entry(NamedTuple):
    kernel: Callable[..., int]
    constants: _Model
    arguments: tuple[Any, ...]  # the Numba types of the others


def entries(model: Model, with_rows: Model | None) -> dict[str, Entry]:
    """By their names in library.h.in."""
    rules, states, count = backend.rules(model), _pointer(model.state_dtype), types.int64
    draws = types.uint64, types.int64

    def entry(kernel: Any, *arguments: Any, rules: Rules = rules, width: int = 1, function: Any = None) -> Entry:
        sizes = map(Constant, (model.state_width, model.num_actions, width))
        return Entry(kernel, _Model._make((rules, *sizes, function)), (states, *arguments, _pointer(np.int64)))

    def writer(function: Any, width: int, dtype: Any) -> Entry:
        return entry(_write, count, _pointer(dtype), width=width, function=function)

    def question(rules: Rules, name: str, dtype: Any) -> Entry:
        return entry(_ask, count, _pointer(dtype), rules=rules, function=getattr(rules, name))

    results = states, _pointer(np.float32), _pointer(np.bool_)
    found = {
        "reset": entry(_reset, count, *draws),
        "step": entry(_step, _pointer(np.int32), count, *draws, types.int64, *results),
        "legal": writer(batch.legal_row, model.num_actions, np.int8),
        "observe": writer(batch.observe_row, model.observation_size, model.observation_space.dtype),
        "terminal": question(rules, "terminal", np.bool_),
        "player": question(rules, "player", np.int32),
    }
    if with_rows is not None:
        found["rows"] = question(backend.rules(with_rows), "row", np.int32)
    return found


def _pointer(dtype: Any) -> Any:
    return types.CPointer(numba.from_dtype(np.dtype(dtype)))


def _reset(model: _Model, start: Any, count: int, seed: int, first: int, stopped: Any) -> int:
    states, stopped[0] = _array(start, (count, model.width)), count
    if not _in_range(first, count):
        return BAD_RANGE
    if not _is_there(states):
        return BAD_POINTER
    key = random.compiled_episode_key(seed, first)
    stopped[0], fault = batch.each_row(model.rules, batch.reset_row, states, key, 0, count)
    return int(np.int64(fault))


def _step(
    model: _Model,
    start: Any,
    chosen: Any,
    count: int,
    seed: int,
    first: int,
    step: int,
    written: Any,
    paid: Any,
    ended: Any,
    stopped: Any,
) -> int:
    states, successors, stopped[0] = _array(start, (count, model.width)), _array(written, (count, model.width)), count
    actions, rewards, terminated = _array(chosen, count), _array(paid, count), _array(ended, count)
    if not _in_range(first, count):
        return BAD_RANGE
    there = _is_there(states) & _is_there(successors) & _is_there(actions) & _is_there(rewards) & _is_there(terminated)
    given, made, others = _span(states), _span(successors), (_span(actions), _span(rewards), _span(terminated))
    apart = _apart(others[0], others[1]) & _apart(others[0], others[2]) & _apart(others[1], others[2])
    for other in others:
        apart &= _apart(other, given) & _apart(other, made)
    if not (there and apart and (given[0] == made[0] or _apart(given, made))):
        return BAD_POINTER
    if not 1 <= step <= random.MAX_STEPS:
        return BAD_RANGE
    stopped[0] = _first_out_of_range(actions, model.actions)
    if stopped[0] < count:
        return BAD_ACTION
    extra = actions, random.compiled_episode_key(seed, first), step, successors, rewards, terminated
    stopped[0], fault = batch.each_row(model.rules, batch.step_row, states, extra, 0, count)
    return int(np.int64(fault))


def _write(model: _Model, start: Any, count: int, written: Any, stopped: Any) -> int:
    results = _array(written, (count, model.result_width))
    return _read_states(model, model.function, start, count, results, results, stopped)


def _ask(model: _Model, start: Any, count: int, written: Any, stopped: Any) -> int:
    answers = _array(written, count)
    return _read_states(model, batch.answer_row, start, count, answers, (answers, model.function), stopped)


def _read_states(model: _Model, kernel: Any, start: Any, count: int, results: Any, extra: Any, stopped: Any) -> int:
    states, stopped[0] = _array(start, (count, model.width)), count
    if not _in_range(0, count):
        return BAD_RANGE
    if not (_is_there(states) and _is_there(results) and _apart(_span(states), _span(results))):
        return BAD_POINTER
    stopped[0], fault = batch.each_row(model.rules, kernel, states, extra, 0, count)
    return int(np.int64(fault))


def _in_range(first: int, count: int) -> bool:
    return 0 <= count <= _EPISODES and 0 <= first <= _EPISODES - count


def _span(array: Any) -> tuple[Any, Any]:
    """The addresses at which it starts and stops."""
    return array.ctypes.data, array.ctypes.data + np.uint64(array.nbytes)


def _is_there(array: Any) -> bool:
    return array.size == 0 or (array.ctypes.data != 0 and array.ctypes.data % np.uint64(array.itemsize) == 0)


def _apart(one: tuple[Any, Any], other: tuple[Any, Any]) -> bool:
    return (one[1] <= other[0]) | (other[1] <= one[0])


def _first_out_of_range(actions: Any, num_actions: int) -> int:
    """Or their number, if none is. With no exit, the first loop is vectorised."""
    highest = np.uint32(0)
    for row in range(len(actions)):
        highest = max(highest, np.uint32(actions[row]))
    if highest < num_actions:
        return len(actions)
    row = 0
    while 0 <= actions[row] < num_actions:
        row += 1
    return row
