"""Following a program from one state. The model runs as plain Python until that has cost as much as compiling would."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.kernel import as_plain_python
from fastenv.execution.program import REFUSED, Program
from fastenv.golog.ir.domain import ASK, DO, FAIL, JUMP, Phase
from fastenv.model import Model, ModelFault, random
from fastenv.model import rules as contract
from fastenv.model.rules import Row, Rules

State = bytes  # a row, in a form that can be a key
PLAIN_SECONDS = 1.0


class Outcome(NamedTuple):
    probability: float
    state: State
    reward: float


class Stepper:
    def __init__(self, program: Program, reward: Phase | None = None) -> None:
        self.program, self._model = program, program.endless_model(reward)
        self._branches = np.array(program.table.branches, np.int64).reshape(-1, 4)
        self._first_probes = np.array(program.first_probes, np.int64)
        self._before, self._after = np.zeros((2, self._model.state_width), self._model.state_dtype)
        self._before_bytes = self._before.data.cast("B")
        self._plain = self._model.plain()
        self._use(self._plain)
        self._plain_seconds_left: float | None = PLAIN_SECONDS

    def state(self, fluents: Mapping[str, Any] | None = None) -> State:
        return self._model.state(fluents).tobytes()

    def fluents(self, state: State) -> dict[str, Any]:
        return self._model.fluents(np.frombuffer(state, self._model.state_dtype))

    def offers(self, position: int, state: State) -> Iterator[tuple[int, int]]:
        """The legal actions that the program allows, each with the position after it, in the order written."""
        table = self.program.table
        at, end = table.first_branch[position : position + 2]
        while True:
            at, fault = self._run(_next_offer, state, self._branches, self._first_probes, at, end)
            if fault:
                raise contract.fault_error(self._model, fault, "testing a condition")
            if at == end:
                return
            branch, at = table.branches[at], at + 1
            if branch.kind == FAIL:
                raise ModelFault(table.messages[branch.subject])
            yield branch.subject, branch.detail

    def is_legal(self, state: State, action: int) -> bool:
        return self._run(_next_outcome, state, action, 0)[2] != REFUSED

    def is_random(self, state: State, action: int) -> bool:
        return self._run(_next_outcome, state, action, 0)[1] < 1

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        found, outcome = [], 0
        while outcome < self._model.most_outcomes:
            outcome, probability, reward, fault = self._run(_next_outcome, state, action, outcome)
            if fault:
                raise contract.fault_error(self._model, fault, f"looking ahead to {self.program.names[action]}")
            if probability > 0:
                found.append(Outcome(float(probability), self._after.tobytes(), float(reward)))
        return found

    def sample(self, state: State, action: int, seed: int, step: int) -> State:
        row, (low, high) = np.frombuffer(state, self._model.state_dtype).copy(), random.episode_key(seed)
        _, fault = as_plain_python(contract.advance)(backend.rules(self._plain), row, action, low, high, step)
        if fault:
            raise contract.fault_error(self._model, fault, f"step {step}, {self.program.names[action]}")
        return row.tobytes()

    def _use(self, model: Model) -> None:
        rows, self._rules = (self._before, self._after), backend.rules(model)
        self._kernels = {
            _next_offer: backend.bind(_next_offer, model, *rows, self._branches, self._first_probes, 0, 0),
            _next_outcome: backend.bind(_next_outcome, model, *rows, 0, 0),
        }

    def _run(self, kernel: Any, state: State, *arguments: Any) -> Any:
        self._before_bytes[:] = state
        if self._plain_seconds_left is None:
            return self._kernels[kernel](self._rules, self._before, self._after, *arguments)
        started = time.thread_time()
        result = self._kernels[kernel](self._rules, self._before, self._after, *arguments)
        self._plain_seconds_left -= time.thread_time() - started
        if self._plain_seconds_left < 0:
            self._use(self._model)
            self._plain_seconds_left = None
        return result


def _next_outcome(rules: Rules, before: Row, after: Row, action: int, first: Any) -> tuple[int, float, float, int]:
    """Write the first possible outcome from `first` on. Returns the next to try, its probability, reward and fault."""
    for outcome in range(first, rules.outcomes_per_step):
        probability = contract.probability(rules, before, action, outcome)
        if probability > 0:
            reward, fault = contract.write_outcome(rules, before, action, outcome, after)
            return outcome + 1, probability, reward, fault
    return rules.outcomes_per_step, 0.0, 0.0, 0


def _next_offer(
    rules: Rules, before: Row, after: Row, branches: NDArray[Any], first_probes: NDArray[Any], at: int, end: int
) -> tuple[int, int]:
    """The first branch from `at` on that is a legal action or a failure, or else `end`; and a test's fault."""
    while at < end and branches[at, 0] != FAIL:
        kind, subject, holds = branches[at, 0], branches[at, 1], False
        if kind != JUMP:
            action = first_probes[subject] + branches[at, 2] if kind == ASK else subject
            _, _, reward, fault = _next_outcome(rules, before, after, int(action), np.int64(0))
            holds = reward != REFUSED
            if kind == DO and holds:
                break
            if fault:
                return at, fault
        at = at + 1 if holds else int(branches[at, 3])
    return at, 0
