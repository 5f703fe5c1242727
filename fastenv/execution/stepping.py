"""Following a program from one state. A step or two does not repay compiling, so the model runs as plain Python."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, batch
from fastenv.execution.program import REFUSED, Program
from fastenv.golog.ir.domain import ASK, DO, FAIL, JUMP, Phase
from fastenv.model import ModelFault
from fastenv.model import rules as contract

State = bytes  # a row, in a form that can be a key


class Outcome(NamedTuple):
    probability: float
    state: State
    reward: float


class Stepper:
    def __init__(self, program: Program, reward: Phase | None = None) -> None:
        self.program, self._model = program, program.endless_model(reward)
        self._plain = self._model.plain()
        self._rules = backend.rules(self._plain)

    def state(self, fluents: Mapping[str, Any] | None = None) -> State:
        return self._model.state(fluents).tobytes()

    def fluents(self, state: State) -> dict[str, Any]:
        return self._model.fluents(self._row(state))

    def offers(self, position: int, state: State) -> Iterator[tuple[int, int]]:
        """The legal actions that the program allows, each with the position after it, in the order written."""
        table = self.program.table
        at = table.first_branch[position]
        while at < table.first_branch[position + 1]:
            branch = table.branches[at]
            if branch.kind == FAIL:
                raise ModelFault(table.messages[branch.subject])
            if branch.kind == DO and self.is_legal(state, branch.subject):
                yield branch.subject, branch.detail
            skips = branch.kind == JUMP or (
                branch.kind == ASK and not self._holds(state, branch.subject, branch.detail)
            )
            at = branch.otherwise if skips else at + 1

    def is_legal(self, state: State, action: int) -> bool:
        outcome, _ = next(self._possible(state, action))
        return self._attempt(state, action, outcome)[1] != REFUSED

    def is_random(self, state: State, action: int) -> bool:
        return next(self._possible(state, action))[1] < 1

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        found = []
        for outcome, probability in self._possible(state, action):
            after, reward, fault = self._attempt(state, action, outcome)
            if fault:
                raise contract.fault_error(self._model, fault, f"looking ahead to {self.program.names[action]}")
            found.append(Outcome(probability, after, reward))
        return found

    def sample(self, state: State, action: int, seed: int, step: int) -> State:
        return batch.step(self._plain, [self._row(state)], [action], seed=seed, step=step)[0].tobytes()

    def _holds(self, state: State, test: int, instance: int) -> bool:
        _, reward, fault = self._attempt(state, self.program.first_probes[test] + instance, 0)
        if fault:
            raise contract.fault_error(self._model, fault, "testing a condition")
        return reward != REFUSED

    def _possible(self, state: State, action: int) -> Iterator[tuple[int, float]]:
        row = self._row(state)
        for outcome in range(self._rules.outcomes_per_step):
            with np.errstate(all="ignore"):
                probability = float(contract.probability(self._rules, row, action, outcome))
            if probability > 0:
                yield outcome, probability

    def _attempt(self, state: State, action: int, outcome: int) -> tuple[State, float, int]:
        row = self._row(state)
        with np.errstate(all="ignore"):
            reward, fault = contract.apply(self._rules, row, action, outcome)
        return row.tobytes(), float(reward), int(fault)

    def _row(self, state: State) -> NDArray[Any]:
        return np.frombuffer(state, self._model.state_dtype).copy()
