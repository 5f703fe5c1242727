"""The parts of a compiled domain that are the same for all: they follow tables, and call the generated code."""

import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.bit_fields import AS_BITS, AS_BYTES, NOT_AT_ALL, field, set_field
from fastenv.backend.masks import uniform_bit
from fastenv.backend.scalars import lowest_bit, scratch
from fastenv.golog.codegen.generate import ILLEGAL, UNPAID
from fastenv.golog.codegen.layout import AT_GOAL, ENDED, Layout
from fastenv.golog.codegen.observation import Observed, write_observation
from fastenv.golog.ir.domain import ASK, DO, FAIL, JUMP
from fastenv.model.rules import Shortcuts, copy_row

Function = Callable[..., Any]
Mask = NDArray[np.int8]
State = NDArray[np.uint32]
_MOST_DRAWN = 2**16  # actions whose bits are kept on the stack
_YES, _NO = np.True_, np.False_  # Numba would compile a function once more for each literal


class Params(NamedTuple):
    integers: NDArray[np.int64]
    reals: NDArray[np.float64]
    first_state: NDArray[np.uint32]
    illegal_reward: float
    dead_end_reward: float
    static_bits: NDArray[np.int64]  # not compiled in, so that other static facts need no new code
    observed: Observed
    first_branch: NDArray[np.int64]
    branches: NDArray[np.int32]  # (n, 4), as in `Branch`


def reset(params: Params, state: State, chance: Any) -> None:
    copy_row(params.first_state, state)


def observe(params: Params, state: State, observation: NDArray[np.int32]) -> None:
    write_observation(params.observed, state, observation)


def state_functions(layout: Layout) -> dict[str, Any]:
    flags, words, range_checks = layout.flags, layout.words, layout.range_checks()

    def terminal(params: Params, state: State) -> bool:
        return field(state, flags, ENDED) != 0

    def valid(params: Params, state: State) -> bool:
        wrong = np.int64(field(state, flags, ENDED | AT_GOAL) == AT_GOAL)
        for word in range(words):
            bits, checks = np.int64(state[word]), range_checks[word]
            wrong |= bits & ~checks[0] ^ params.static_bits[word]
            wrong |= (bits & checks[1]) + checks[2] & checks[3]
            wrong |= (bits & checks[4]) + checks[5] & checks[6]
        return wrong == 0

    return {"reset": reset, "observe": observe, "terminal": terminal, "valid": valid}


class Rules(NamedTuple):
    step: Function
    legal: Function
    probability: Function
    judge: Function  # (params, state) -> fault; sets the flags of a state whose fluents are in place


def rules(code: types.SimpleNamespace, layout: Layout, actions: int, dead_ends_terminate: bool) -> Rules:
    """`code` holds the generated functions."""
    reward_and_goal, must_stop, probability_of = code.reward_and_goal, code.must_stop, code.probability
    flags, has_program = layout.flags, layout.program_positions > 0
    perform, legal, can_go_on = _with_program(code, layout) if has_program else _without_program(code)
    can_go_on = can_go_on if dead_ends_terminate else _always

    def conclude(params: Params, state: State, paid: Any, finds_dead_ends: Any) -> tuple[float, int]:
        reward, goal, fault = reward_and_goal(params.integers, params.reals, state, paid)
        ended = goal
        if not (ended or fault):
            ended, fault = must_stop(params.integers, params.reals, state)
        if finds_dead_ends and not (ended or fault):
            goes_on, fault = can_go_on(params, state)
            if not goes_on:
                ended, reward = True, reward + params.dead_end_reward
        set_field(state, flags, ENDED | AT_GOAL, ENDED * ended + AT_GOAL * goal)
        return reward, fault

    def judge(params: Params, state: State) -> int:
        return conclude(params, state, False, True)[1]

    def take(params: Params, state: State, action: Any, outcome: Any, check: Any) -> tuple[float, int]:
        status = perform(params, state, action, outcome, check)
        if status == ILLEGAL:
            if dead_ends_terminate:
                return params.illegal_reward, 0
            # GologGym does not look at a first state until a step is taken, legal or not.
            stops, fault = must_stop(params.integers, params.reals, state)
            set_field(state, flags, ENDED, ENDED * stops)
            return params.illegal_reward, fault
        if status > 0:
            return 0.0, status
        return conclude(params, state, status != UNPAID, check | (params.dead_end_reward != 0))

    def step(params: Params, state: State, action: int, outcome: int) -> tuple[float, int]:
        return take(params, state, np.int64(action), np.int64(outcome), _YES)

    def step_drawn(params: Params, state: State, action: int, outcome: int) -> tuple[float, int]:
        return take(params, state, np.int64(action), np.int64(outcome), _NO)

    def probability(params: Params, state: State, action: int, outcome: int) -> float:
        return probability_of(params.integers, params.reals, state, np.int64(action), np.int64(outcome))

    if not has_program and actions <= _MOST_DRAWN:
        legal.shortcuts = Shortcuts(step, _draw(code.scan, actions), step_drawn)  # type: ignore[attr-defined]
    return Rules(step, legal, probability, judge)


def _draw(scan: Function, actions: int) -> Function:
    words = -(-actions // 32)
    room = words + 1

    def draw(params: Params, state: State, bits: int) -> int:
        legal = scratch(room)
        scan(params.integers, params.reals, state, legal.view(np.int8), np.int64(AS_BITS))
        return uniform_bit(legal, words, bits)

    return draw


def _always(params: Params, state: State) -> tuple[bool, int]:
    return True, 0


def _without_program(code: types.SimpleNamespace) -> tuple[Function, Function, Function]:
    act, scan = code.act, code.scan

    def perform(params: Params, state: State, action: int, outcome: int, check: Any) -> int:
        return act(params.integers, params.reals, state, action, outcome, check, _YES)

    def legal(params: Params, state: State, mask: Mask) -> None:
        scan(params.integers, params.reals, state, mask, np.int64(AS_BYTES))

    def can_go_on(params: Params, state: State) -> tuple[bool, int]:
        return scan(params.integers, params.reals, state, scratch(1).view(np.int8), np.int64(NOT_AT_ALL)), 0

    return perform, legal, can_go_on


def _with_program(code: types.SimpleNamespace, layout: Layout) -> tuple[Function, Function, Function]:
    act, scan, test = code.act, code.scan, code.test
    first_word, words = layout.first_program_word, layout.words - layout.first_program_word

    def walk(params: Params, state: State, visit: Function, notes: Any) -> int:
        """Visit each action that the program allows from each of its positions. Returns a fault."""
        for word in range(words):
            left = np.int64(state[first_word + word])
            while left:
                position, left = 32 * word + lowest_bit(left), left & left - 1
                at = params.first_branch[position]
                while at < params.first_branch[position + 1]:
                    branch = params.branches[at]
                    holds = branch[0] != JUMP
                    if branch[0] == DO:
                        visit(params, state, np.int64(branch[1]), np.int64(branch[2]), notes)
                    elif branch[0] == ASK:
                        holds, fault = test(
                            params.integers, params.reals, state, np.int64(branch[1]), np.int64(branch[2])
                        )
                        if fault:
                            return fault
                    elif branch[0] == FAIL:
                        return branch[1] + 1
                    at = at + 1 if holds else np.int64(branch[3])
        return 0

    def note_position(params: Params, state: State, action: int, position: int, notes: Any) -> None:
        if action == notes[words]:
            set_field(notes, position, 1, 1)

    def note_allowed(params: Params, state: State, action: int, position: int, mask: Mask) -> None:
        mask[action] |= (mask[action] & 1) << 1

    def note_possible(params: Params, state: State, action: int, position: int, notes: Any) -> None:
        if not notes[0]:
            notes[0] = act(params.integers, params.reals, state, action, np.int64(0), _YES, _NO) != ILLEGAL

    room = words + 1

    def perform(params: Params, state: State, action: int, outcome: int, check: Any) -> int:
        notes, allowed = scratch(room), False  # every position that the action can lead to, then the action
        notes[words] = action
        walk(params, state, note_position, notes)
        for word in range(words):
            allowed |= notes[word] != 0
        status = act(params.integers, params.reals, state, action, outcome, check, _YES) if allowed else ILLEGAL
        if status in (0, UNPAID):
            copy_row(notes, state[first_word:])
        return status

    def legal(params: Params, state: State, mask: Mask) -> None:
        scan(params.integers, params.reals, state, mask, np.int64(AS_BYTES))
        walk(params, state, note_allowed, mask)
        for action in range(len(mask)):
            mask[action] >>= 1

    def can_go_on(params: Params, state: State) -> tuple[bool, int]:
        notes = scratch(1)
        fault = walk(params, state, note_possible, notes)
        return notes[0] != 0, fault

    return perform, legal, can_go_on
