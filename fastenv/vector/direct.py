"""Stepping any model by its own rules, one environment after another."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.unchecked import flat_row
from fastenv.backend.widths import with_width
from fastenv.model import Model, ModelFault, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules
from fastenv.vector.frame import DISABLED, FAULT, NEEDS_RESET, NEXT_STEP, STEPPED, Frame


class Envs(NamedTuple):
    limit: int
    states: NDArray[Any]  # (n, width)
    earlier: NDArray[Any]  # the states before this step, to go back to after a fault
    age: NDArray[np.int32]
    ended: NDArray[np.bool_]
    fault: NDArray[np.int64]  # (2,): the environment and the code
    width: int = 0  # this and the next are compiled in, on the CPU
    observation_size: int = 0


@dataclasses.dataclass
class Direct:
    """The state of the environments, and the kernel that moves them."""

    model: Model
    envs: Envs

    @classmethod
    def of(cls, model: Model, count: int, limit: int) -> "Direct":
        states, earlier = np.zeros((2, count, model.state_width), model.state_dtype)
        age, ended = np.zeros(count, np.int32), np.zeros(count, np.bool_)
        sizes = backend.Constant(model.state_width), backend.Constant(model.observation_size)
        return cls(model, Envs(limit, states, earlier, age, ended, np.zeros(2, np.int64), *sizes))

    @property
    def world(self) -> Rules:
        return backend.rules(self.model)

    @property
    def states(self) -> NDArray[Any]:
        return self.envs.states.copy()

    @property
    def ended(self) -> NDArray[np.bool_]:
        return self.envs.ended

    def restore(self, states: NDArray[Any], age: NDArray[Any], ended: NDArray[np.bool_]) -> None:
        self.envs.states[:], self.envs.age[:], self.envs.ended[:] = states, age, ended

    @property
    def work(self) -> int:
        """Of a step, roughly, where a packed environment's is 1."""
        return len(self.envs.states) * (self.model.state_width + self.model.observation_size + self.model.num_actions)

    def part(self, own: slice) -> "Direct":
        """Some of the environments, in the same memory."""
        arrays = {name: getattr(self.envs, name)[own] for name in ("states", "earlier", "age", "ended")}
        return Direct(self.model, self.envs._replace(fault=self.envs.fault.copy(), **arrays))

    def take_back(self) -> None:
        """After an attempt that was not refused."""
        self.envs.states[:] = self.envs.earlier

    def compile(self, kernel: Any, *arguments: Any, hold_gil: bool = False) -> Any:
        return backend.bind(kernel, self.model, *arguments, hold_gil=hold_gil)

    def error(self, actions: Any, first: int = 0) -> ModelFault:
        index, fault = self.envs.fault
        return fault_error(self.model, fault, first + index, actions)

    @staticmethod
    def attempt(rules: Rules, frame: Frame, whole: Envs, out: Any) -> int:
        """The model may refuse an action, so the clocks and keys move only once every state has."""
        envs = _with_widths(whole)
        if frame.mode == DISABLED and _any(envs.ended):
            return NEEDS_RESET
        for index in range(len(envs.states)):
            fault = move(rules, frame, envs, out, index)
            if fault:
                for undone in range(index + 1):
                    contract.copy_row(envs.earlier[undone], envs.states[undone])
                envs.fault[0], envs.fault[1] = index, fault
                return FAULT
        return STEPPED

    @staticmethod
    def finish(rules: Rules, frame: Frame, whole: Envs, out: Any) -> None:
        envs, masks = _with_widths(whole), with_width(out.masks, frame.num_actions)
        observations = with_width(out.observations, whole.observation_size)
        for index in range(len(envs.states)):
            settle(rules, frame, envs, out, index)
        for index in range(len(envs.states)):
            contract.write_observation(rules, envs.states[index], observations[index])
            contract.write_mask(rules, envs.states[index], masks[index])
            out.has_mask[index] = True

    @staticmethod
    def reset(rules: Rules, frame: Frame, envs: Envs, out: Any, chosen: NDArray[np.bool_]) -> int:
        for index in range(len(envs.states)):
            if chosen[index]:
                fault = restart(rules, frame, envs, index)
                if fault:
                    envs.fault[0], envs.fault[1] = index, fault
                    return FAULT
            show(rules, envs.states[index], out, index)
        return STEPPED

    @staticmethod
    def keep_final(rules: Rules, state: NDArray[Any], out: Any, index: int, ended: bool) -> bool:
        observation = flat_row(out.final_observations, index)
        contract.fill(observation, 0)
        contract.fill(out.final_masks[index], 0)
        if ended:
            contract.write_observation(rules, state, observation)
            contract.write_mask(rules, state, out.final_masks[index])
        out.has_final_observation[index] = out.has_final_info[index] = out.has_final_mask[index] = ended
        return ended

    @staticmethod
    def keep_nothing(rules: Rules, state: NDArray[Any], out: Any, index: int, ended: bool) -> bool:
        return False


def fault_error(model: Model, fault: int, index: int, actions: Any) -> ModelFault:
    doing = "reset" if actions is None else f"action {model.action_names[actions[index]]}"
    return contract.fault_error(model, fault, f"environment {index}, {doing}")


def move(rules: Rules, frame: Frame, envs: Envs, out: Any, index: int) -> int:
    """The part of a step that can be taken back. Returns a fault, or 0."""
    state, low, high = envs.states[index], frame.low[index], frame.high[index]
    contract.copy_row(state, envs.earlier[index])
    if frame.mode == NEXT_STEP and envs.ended[index]:
        reward, fault = 0.0, contract.start(rules, state, random.later_episode(int(low), 1), high)
    else:
        reward, fault = contract.advance(rules, state, frame.actions[index], low, high, envs.age[index] + 1)
    out.rewards[index] = reward
    return fault


def settle(rules: Rules, frame: Frame, envs: Envs, out: Any, index: int) -> None:
    """The rest of the step."""
    state, restarted = envs.states[index], frame.mode == NEXT_STEP and envs.ended[index]
    age = 0 if restarted else min(envs.age[index] + 1, random.MAX_STEPS)
    terminated, truncated = not restarted and rules.terminal(rules.params, state), age >= envs.limit
    out.terminated[index], out.truncated[index] = terminated, truncated
    ended = terminated | truncated
    if frame.keep_final(rules, state, out, index, ended):
        contract.start(rules, state, random.later_episode(int(frame.low[index]), 1), frame.high[index])
        age, ended, restarted = 0, False, True
    frame.low[index] = random.later_episode(int(frame.low[index]), int(restarted))
    envs.age[index], envs.ended[index] = age, ended


def restart(rules: Rules, frame: Frame, envs: Envs, index: int) -> int:
    """Begin its next episode."""
    frame.low[index] = random.later_episode(int(frame.low[index]), 1)
    fault = contract.start(rules, envs.states[index], frame.low[index], frame.high[index])
    if not fault:
        envs.age[index], envs.ended[index] = 0, False
    return fault


def show(rules: Rules, state: NDArray[Any], out: Any, index: int) -> None:
    contract.write_observation(rules, state, flat_row(out.observations, index))
    contract.write_mask(rules, state, out.masks[index])
    out.has_mask[index] = True


def _with_widths(envs: Envs) -> Envs:
    states, earlier = with_width(envs.states, envs.width), with_width(envs.earlier, envs.width)
    return Envs(envs.limit, states, earlier, envs.age, envs.ended, envs.fault, 0, 0)


def _any(flags: NDArray[np.bool_]) -> bool:
    found = False
    for flag in flags:
        found |= flag
    return found
