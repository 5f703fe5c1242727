"""Every reachable state of a finite model and every outcome of its actions, found by running its rules."""

import dataclasses
import functools
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, checks
from fastenv.model import Model, ModelFault
from fastenv.model import rules as contract
from fastenv.model.rules import RESET, Row, Rules
from fastenv.tables.numbering import finite
from fastenv.tables.sampler import Sampler, Searchable, fastest, merged
from fastenv.tables.transitions import Transitions

# A table as small as this holds the illegal actions too, so that environments can step through the same one.
_SMALL_CELLS = 1024
_CELLS_PER_CALL = 2**14
_ROW_OUT_OF_RANGE, _ROW_SHARED = -101, -102


@dataclasses.dataclass(frozen=True, eq=False)
class Tabulation:
    transitions: Transitions  # source `row * actions + action` is a step, and the last source is the reset
    states: NDArray[Any]  # (2 * rows, width), by slot
    known: NDArray[np.bool_]  # (2 * rows,), whether a slot holds a state
    legal: NDArray[np.bool_]  # (rows, actions), all False in a row with no live state

    @property
    def live(self) -> NDArray[np.bool_]:
        return self.known[::2]

    @property
    def reset_source(self) -> int:
        return self.legal.size

    @functools.cached_property
    def normalised(self) -> Transitions:
        """A model's probabilities may miss 1 by a millionth, which the solver would compound at every step."""
        probability, source = self.transitions.probability, self.transitions.source
        return self.transitions._replace(probability=probability / np.bincount(source, probability)[source])

    @functools.cached_property
    def scalar_sampler(self) -> Searchable:
        """The fastest for one lane at a time."""
        return merged(self.transitions)

    @functools.cached_property
    def sampler(self) -> Sampler:
        return fastest(self.scalar_sampler)


class _Search(NamedTuple):
    states: NDArray[Any]
    known: NDArray[np.bool_]
    legal: NDArray[np.int8]
    counts: NDArray[np.int64]  # outcomes of each source
    queue: NDArray[np.int64]  # live rows, in the order found
    queued: NDArray[np.int64]  # (1,)
    seeds: NDArray[Any]  # the states that the model lists
    scratch: NDArray[Any]  # (width,)
    every_action: bool  # legal or not


_tabulations: "weakref.WeakKeyDictionary[Model, Tabulation]" = weakref.WeakKeyDictionary()


def tabulate(model: Model) -> Tabulation:
    model = finite(model)
    if model not in _tabulations:
        _tabulations[model] = _tabulate(model, every_action=_is_small(model))
    return _tabulations[model]


def with_illegal_actions(model: Model) -> Tabulation:
    """Of a model that declares its rows. It may reach states that `tabulate` does not."""
    return tabulate(model) if _is_small(model) else _tabulate(model, every_action=True)


def _is_small(model: Model) -> bool:
    return model.finite is not None and model.finite.num_rows * model.num_actions <= _SMALL_CELLS


def _tabulate(model: Model, every_action: bool) -> Tabulation:
    assert model.finite is not None
    rows, actions, width, dtype = (model.finite.num_rows, model.num_actions, model.state_width, model.state_dtype)
    advice = "use a model with fewer states"
    size = rows * (17 * actions + 2 * width * np.dtype(dtype).itemsize)
    checks.require_memory(size, f"a table of {rows:,} rows and {actions:,} actions", advice)
    search = _Search(
        states=np.zeros((2 * rows, width), dtype),
        known=np.zeros(2 * rows, np.bool_),
        legal=np.zeros((rows, actions), np.int8),
        counts=np.zeros(rows * actions + 1, np.int64),
        queue=np.zeros(rows, np.int64),
        queued=np.zeros(1, np.int64),
        seeds=np.array([] if model.finite.states is None else model.finite.states, dtype).reshape(-1, width),
        scratch=np.zeros(width, dtype),
        every_action=every_action,
    )
    # The first pass finds the states and counts the outcomes; the second has room to write them.
    _explore_all(model, search, _room_for(np.zeros(1, np.int64)))
    first = np.concatenate([[0], np.cumsum(search.counts)])
    checks.require_memory(40 * int(first[-1]), f"the {first[-1]:,} transitions of {model.name}", advice)
    transitions = _room_for(first)
    _explore_all(model, search, transitions)
    return Tabulation(transitions, search.states, search.known, search.legal != 0)


def _room_for(first: NDArray[np.int64]) -> Transitions:
    count = first[-1]
    return Transitions(first, np.zeros(count), np.zeros(count, np.uint32), np.zeros(count, np.float32))


def _explore_all(model: Model, search: _Search, out: Transitions) -> None:
    explore = backend.bind(_explore, model, search, out, 0, 0)
    position, stride = -1, max(1, _CELLS_PER_CALL // model.num_actions)
    while position < search.queued[0]:
        position, action, fault = explore(backend.rules(model), search, out, position, position + stride)
        if fault:
            raise _error(model, search, position, action, fault)


def _error(model: Model, search: _Search, position: int, action: int, fault: int) -> ModelFault:
    place = "at the start" if position < 0 else f"in state {model.row_names[search.queue[position]]}"
    if action != RESET:
        place += f" with action {model.action_names[action]}"
    problems = {
        _ROW_OUT_OF_RANGE: f"is not from 0 to {len(search.legal) - 1}",
        _ROW_SHARED: "belongs to another state: a row holds one live state and one terminal state at most",
    }
    if fault in problems:
        return ModelFault(f"{model.name}, {place}: the row of state {search.scratch} {problems[fault]}")
    return contract.fault_error(model, fault, place)


def _explore(rules: Rules, search: _Search, out: Transitions, position: int, stop: int) -> tuple[int, int, int]:
    """Expand the queue up to `stop`; position −1 is the reset. Returns the position, action and fault it ends on."""
    actions = search.legal.shape[1]
    if position < 0:
        for seed in range(len(search.seeds)):
            contract.copy_row(search.seeds[seed], search.scratch)
            slot = _visit(rules, search)
            if slot < 0:
                return -1, RESET, slot
        fault = _expand(rules, search, out, search.legal.size, search.states[0], RESET)
        if fault:
            return -1, RESET, fault
        position = 0
    while position < min(stop, search.queued[0]):
        row = search.queue[position]
        state, mask, choices = search.states[2 * row], search.legal[row], 0
        contract.write_mask(rules, state, mask)
        for action in range(actions):
            if mask[action] or search.every_action:
                choices += mask[action] != 0
                fault = _expand(rules, search, out, row * actions + action, state, action)
                if fault and mask[action]:
                    return position, action, fault
        if not choices:
            return position, RESET, contract.DEAD_END
        position += 1
    return position, RESET, 0


def _expand(rules: Rules, search: _Search, out: Transitions, source: int, state: Row, action: int) -> int:
    """Count the outcomes of an action, and write them if there is room. A fault leaves it with none."""
    count, total = 0, 0.0
    for outcome in range(contract.count_outcomes(rules, action)):
        share = contract.probability(rules, state, action, outcome)
        total += share if share >= 0 else np.nan
        if not share > 0:
            continue
        reward, fault = contract.write_outcome(rules, state, action, outcome, search.scratch)
        if fault:
            return fault
        slot = _visit(rules, search)
        if slot < 0:
            return slot
        if len(out.reward) and count < search.counts[source]:
            entry = out.first[source] + count
            out.probability[entry], out.successor[entry], out.reward[entry] = share, slot, reward
        count += 1
    if not abs(total - 1) <= contract.PROBABILITY_TOLERANCE:
        return contract.BAD_PROBABILITIES
    search.counts[source] = count
    return 0


def _visit(rules: Rules, search: _Search) -> int:
    """The slot of the state in `search.scratch`, which is queued if it is new; or a fault."""
    state = search.scratch
    row, terminal = int(rules.row(rules.params, state)), bool(rules.terminal(rules.params, state))
    if not 0 <= row < len(search.legal):
        return _ROW_OUT_OF_RANGE
    slot = 2 * row + terminal
    if not search.known[slot]:
        search.known[slot] = True
        contract.copy_row(state, search.states[slot])
        if not terminal:
            search.queue[search.queued[0]] = row
            search.queued[0] += 1
    for index in range(len(state)):
        if search.states[slot, index] != state[index]:
            return _ROW_SHARED
    return slot
