"""A model's rules as pure functions over arrays of states, one state to a row.

Row i draws the random numbers of episode i of the seed, so it does not depend on the other rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, checks, tables
from fastenv.backend import variants
from fastenv.backend.actions import checked as checked_actions
from fastenv.backend.threads import Task, budgets, run_tasks, shares, thread_count
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules

__all__ = ["legal", "observe", "player", "reset", "rows", "step", "terminal"]

MOST_STATES = 2**32
INVALID = -100
_CELLS_PER_THREAD = 2**17  # below this, starting a thread costs more than it saves
States = NDArray[Any]


def reset(model: Model, count: int, *, seed: int | None = None) -> States:
    """(count, width) first states."""
    backend.rules(model)
    count = checks.whole_number("count", count, 0, MOST_STATES)
    states = _result(count, (model.state_width,), model.state_dtype)
    _launch(reset_row, model, states, random.episode_key(checks.seed_or_entropy(seed)))
    return states


def step(
    model: Model, states: Any, actions: Any, *, seed: int | None = None, step: int = 1
) -> tuple[States, NDArray[np.float32], NDArray[np.bool_]]:
    """The next states, the rewards, and which states are now terminal. The input is left unchanged.

    The same seed and `step` draw the same random numbers: in a loop, count `step` up from 1.
    """
    states = _checked(model, states)
    actions = checked_actions("actions", actions, len(states), model.num_actions)
    key = random.episode_key(checks.seed_or_entropy(seed))
    step = checks.whole_number("step", step, 1, random.MAX_STEPS)
    results = np.empty_like(states), np.empty(len(states), np.float32), np.empty(len(states), np.bool_)
    _launch(step_row, model, states, (actions, key, step, *results))
    return results


def legal(model: Model, states: Any) -> NDArray[np.bool_]:
    """(n, actions) masks, all False in a terminal state."""
    states = _checked(model, states)
    masks = _result(len(states), (model.num_actions,), np.int8)
    _launch(legal_row, model, states, masks)
    return masks.view(np.bool_)


def observe(model: Model, states: Any) -> NDArray[Any]:
    """(n, ...) observations."""
    states = _checked(model, states)
    observations = _result(len(states), (model.observation_size,), model.observation_space.dtype)
    _launch(observe_row, model, states, observations)
    return observations.reshape(len(states), *model.observation_shape)


def terminal(model: Model, states: Any) -> NDArray[np.bool_]:
    """(n,) whether each state is terminal."""
    return _ask(model, states, backend.rules(model).terminal, np.bool_)


def player(model: Model, states: Any) -> NDArray[np.int32]:
    """(n,) who moves next, from 0."""
    return _ask(model, states, backend.rules(model).player, np.int32)


def rows(model: Model, states: Any) -> NDArray[np.int32]:
    """(n,) each state's row in a Q table or a table policy."""
    model = tables.finite(model)
    return _ask(model, states, backend.rules(model).row, np.int32)


def _ask(model: Model, states: Any, question: Callable[..., Any], dtype: Any) -> NDArray[Any]:
    states = _checked(model, states)
    answers = np.empty(len(states), dtype)
    _launch(answer_row, model, states, (answers, question))
    return answers


def _result(count: int, shape: tuple[int], dtype: Any) -> NDArray[Any]:
    size = count * shape[0] * np.dtype(dtype).itemsize
    checks.require_memory(size, f"the result for {count:,} states", "use smaller batches")
    return np.empty((count, *shape), dtype)


def _checked(model: Model, states: Any) -> States:
    """The states in the model's dtype. The kernels check each row as they come to it."""
    backend.rules(model)
    given = checks.numbers("states", states)
    if given.ndim != 2 or given.shape[1] != model.state_width or len(given) > MOST_STATES:
        raise ValueError(f"states must have shape (n, {model.state_width}), not {given.shape}")
    if given.dtype == model.state_dtype:
        return given if given.flags.c_contiguous and given.flags.aligned else given.copy()
    if given.dtype.kind == "f" and np.dtype(model.state_dtype).kind != "f":
        raise TypeError(f"states of {model.name} must be integers, not {given.dtype}")
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(given, model.state_dtype)
    changed = np.isinf(converted) != np.isinf(given) if converted.dtype.kind == "f" else converted != given
    checks.refuse_where(changed, "states", given, f"it must fit in {model.state_dtype}")
    return converted


def _launch(kernel: Callable[..., int], model: Model, states: States, extra: Any) -> None:
    rules, variant = backend.rules(model), (extra[0].dtype, extra[1]) if kernel is answer_row else kernel
    compiled = variants.bind(each_row, model, variant, kernel, states, extra, 0, 0)

    def run(first: int, last: int) -> Task:
        for budget in budgets(4096):
            first, fault = compiled(rules, kernel, states, extra, first, min(first + budget, last))
            if fault == INVALID:
                raise ValueError(f"states[{first}] is {states[first]}, which is not a state of {model.name}")
            if fault:
                doing = f", action {model.action_names[extra[0][first]]}" if kernel is step_row else ""
                raise contract.fault_error(model, fault, f"row {first}{doing}")
            if first == last:
                return
            yield 0

    count = len(states)
    threads = min(thread_count(None), count * model.state_width // _CELLS_PER_THREAD)
    if threads <= 1:
        for _ in run(0, count):
            pass
        return
    run_tasks((run(own.start, own.stop) for own in shares(count, threads)), threads, lambda _: None)


def each_row(rules: Rules, kernel: Any, states: States, extra: Any, first: int, last: int) -> tuple[int, int]:
    """Returns the row it stopped at, and a fault or 0."""
    for row in range(first, last):
        fault = kernel(rules, states[row], extra, row)
        if fault:
            return row, fault
    return last, 0


def _is_valid(rules: Rules, state: States) -> bool:
    for value in state:
        if value != value:
            return False
    return bool(rules.valid(rules.params, state))


def reset_row(rules: Rules, state: States, key: random.Key, row: int) -> int:
    return contract.start(rules, state, random.later_episode(key.low, row), key.high)


def step_row(rules: Rules, state: States, extra: Any, row: int) -> int:
    actions, key, step, successors, rewards, terminated = extra
    if not _is_valid(rules, state):
        return INVALID
    successor, low = successors[row], random.later_episode(key.low, row)
    contract.copy_row(state, successor)
    rewards[row], fault = contract.advance(rules, successor, actions[row], low, key.high, step)
    terminated[row] = rules.terminal(rules.params, successor)
    return fault


def legal_row(rules: Rules, state: States, masks: NDArray[np.int8], row: int) -> int:
    if not _is_valid(rules, state):
        return INVALID
    contract.write_mask(rules, state, masks[row])
    return 0


def observe_row(rules: Rules, state: States, observations: NDArray[Any], row: int) -> int:
    if not _is_valid(rules, state):
        return INVALID
    contract.write_observation(rules, state, observations[row])
    return 0


def answer_row(rules: Rules, state: States, extra: Any, row: int) -> int:
    answers, question = extra
    if not _is_valid(rules, state):
        return INVALID
    answers[row] = question(rules.params, state)
    return 0
