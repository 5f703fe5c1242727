"""A model that calls the callbacks themselves, on a state unpacked from the row."""

import copy
import dataclasses
from typing import Any

from fastenv.golog.codegen.fields import State, set_field
from fastenv.golog.codegen.layout import AT_GOAL, ENDED, Layout
from fastenv.golog.codegen.runtime import Mask, Params
from fastenv.golog.ir import values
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
        state, actions = self._unpacked(row), self.callbacks.actions
        mask[:] = [
            bool(actions[number].precondition(state, *arguments)) for number, arguments in self.callbacks.combinations
        ]

    def step(self, params: Params, row: State, action: int, chance: Any) -> tuple[float, int]:
        callbacks, state = self.callbacks, self._unpacked(row)
        number, arguments = callbacks.combinations[action]
        before = _attributes(state)
        if not state.execute_action(number, *arguments):
            return params.illegal_reward, 0
        reward = callbacks.reward_function(state) if callbacks.reward_function else None
        flags = self._flags(state)
        if changed := [name for name, value in _attributes(state).items() if before.get(name) != value]:
            raise ModelFault(
                f"a callback changes state.{changed[0]}, but a model's state is its fluents alone: make it a fluent"
            )
        row[:] = self.layout.pack(
            [self._code(index, fluent.value) for index, fluent in enumerate(state.fluents.values())]
        )
        set_field(row, self.layout.flags, ENDED | AT_GOAL, flags)
        return (reward if callbacks.reward_function else 100 if flags & AT_GOAL else -1), 0  # type: ignore[return-value]

    def judge(self, params: Params, row: State) -> int:
        set_field(row, self.layout.flags, ENDED | AT_GOAL, self._flags(self._unpacked(row)))
        return 0

    def _flags(self, state: GologState) -> int:
        callbacks = self.callbacks
        if callbacks.goal_function(state):
            return ENDED | AT_GOAL
        stops = callbacks.terminal_condition is not None and callbacks.terminal_condition(state)
        possible = (
            callbacks.actions[number].precondition(state, *arguments) for number, arguments in callbacks.combinations
        )
        return ENDED if stops or not any(possible) else 0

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


def _attributes(state: GologState) -> dict[str, Any]:
    def contents(value: Any) -> Any:
        return (
            {key: contents(item) for key, item in value.items()} if isinstance(value, dict) else values.identity(value)
        )

    return {name: contents(value) for name, value in vars(state).items() if name != "fluents"}
