"""A model that calls the callbacks themselves, on a state unpacked from the row."""

import contextlib
import copy
import dataclasses
import io
import pickle
import traceback
import types
from collections.abc import Iterator
from typing import Any

from fastenv.backend.bit_fields import set_field
from fastenv.golog.codegen.layout import AT_GOAL, ENDED, Layout
from fastenv.golog.codegen.runtime import Mask, Params, State
from fastenv.golog.model import Conventions, GologModel, make_model, make_params
from fastenv.golog.python.callbacks import Callbacks
from fastenv.golog.python.state import GologState
from fastenv.model import ModelFault


def uncompiled_model(name: str, callbacks: Callbacks, conventions: Conventions) -> GologModel:
    """It declares no outcomes, since the callbacks may draw random numbers of their own."""
    everything = set(range(len(callbacks.fluents)))
    rules = _Rules(callbacks, Layout.storing(callbacks.fluents, everything, everything))
    return make_model(
        name,
        rules.layout,
        conventions,
        make_params(rules.layout, conventions),
        action_names=[
            f"{callbacks.actions[n].name}({', '.join(map(str, arguments))})" for n, arguments in callbacks.combinations
        ],
        step=rules.step,
        legal=rules.legal,
        judge=rules.judge,
        faults=(),
        source="",
        has_goal=True,
        compiled=False,
    )


@dataclasses.dataclass(frozen=True)
class _Rules:
    callbacks: Callbacks
    layout: Layout

    def legal(self, params: Params, row: State, mask: Mask) -> None:
        mask[:] = list(self._allowed(self._unpacked(row)))

    def step(self, params: Params, row: State, action: int, chance: Any) -> tuple[float, int]:
        state, pay = self._unpacked(row), self.callbacks.reward_function
        number, arguments = self.callbacks.combinations[action]
        before = _attributes(state)
        with _as_fault():
            is_legal = state.execute_action(number, *arguments)
            reward = float(pay(state)) if is_legal and pay is not None else None
            flags = self._flags(state) if is_legal else 0
        after = _attributes(state)
        if changed := [name for name in before | after if before.get(name) != after.get(name)]:
            raise ModelFault(
                f"a callback changes state.{changed[0]}, but a model's state is its fluents alone: make it a fluent"
            )
        row[:] = self.layout.pack([self._code(n, fluent.value) for n, fluent in enumerate(state.fluents.values())])
        if not is_legal:
            return params.illegal_reward, 0
        if reward is None:
            reward = 100 if flags & AT_GOAL else -1
        return reward + params.dead_end_reward * self._set_flags(row, state, flags), 0

    def judge(self, params: Params, row: State) -> int:
        state = self._unpacked(row)
        with _as_fault():
            flags = self._flags(state)
        self._set_flags(row, state, flags)
        return 0

    def _allowed(self, state: GologState) -> Iterator[bool]:
        """As in compiled code, an action whose precondition fails counts as legal, so that taking it reports that."""
        for number, arguments in self.callbacks.combinations:
            try:
                holds = bool(self.callbacks.actions[number].precondition(state, *arguments))
            except Exception:
                holds = True
            yield holds

    def _flags(self, state: GologState) -> int:
        stops = self.callbacks.terminal_condition
        if self.callbacks.goal_function(state):
            return ENDED | AT_GOAL
        return ENDED if stops is not None and stops(state) else 0

    def _set_flags(self, row: State, state: GologState, flags: int) -> bool:
        """Returns whether the state is a dead end."""
        stuck = not (flags or any(self._allowed(state)))
        set_field(row, self.layout.flags, ENDED | AT_GOAL, flags or ENDED * stuck)
        return stuck

    def _unpacked(self, row: State) -> GologState:
        state = copy.deepcopy(self.callbacks.initial_state)
        for fluent, ground, code in zip(
            state.fluents.values(), self.layout.fluents, self.layout.unpack(row), strict=True
        ):
            fluent.value = ground.values[code]
        return state

    def _code(self, index: int, value: Any) -> int:
        if index >= len(self.layout.fluents):
            raise ModelFault("a callback adds a fluent, but a model's fluents are those of the initial state")
        fluent = self.layout.fluents[index]
        if value not in fluent.values:
            raise ModelFault(f"{fluent.name} is set to {value!r}, which is outside its domain")
        return fluent.values.index(value)


@contextlib.contextmanager
def _as_fault() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise ModelFault(f"{frame.filename}, line {frame.lineno}: {type(error).__name__}: {error}") from error


def _attributes(state: GologState) -> dict[str, Any]:
    """A pickle shows a change at any depth, such as a draw from a generator that the state holds."""
    own = {id(each) for each in (state, state.fluents, *state.fluents.values())}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return id(value) if id(value) in own or isinstance(value, type | types.FunctionType) else None

    def contents(value: Any) -> Any:
        file = io.BytesIO()
        try:
            Pickler(file).dump(value)
        except (pickle.PicklingError, TypeError):
            return id(value)
        return file.getvalue()

    return {name: contents(value) for name, value in vars(state).items() if name not in ("fluents", "actions")}
