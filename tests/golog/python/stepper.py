"""Callbacks run as ordinary Python, on classes of their own, and the comparison of a model with that."""

import atexit
import copy
import importlib.util
import itertools
import shutil
import tempfile
import textwrap
from pathlib import Path

import numpy as np

from fastenv import batch
from fastenv.golog import GologState
from fastenv.model import ModelFault

_NUMBERS = itertools.count()
_FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, _FOLDER)


def module_of(source, path=None):
    path = path or _FOLDER / f"callbacks_{next(_NUMBERS)}.py"
    path.write_text(textwrap.dedent(source))
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(path.stem, path))
    exec(compile(path.read_text(), str(path), "exec"), vars(module))
    return module


class Cell:
    def __init__(self, domain, value):
        self.domain, self.value = domain, value

    def set_value(self, value):
        for own in self.domain:
            if own == value:
                self.value = own
                break

    def __len__(self):
        return len(self.domain)

    def __repr__(self):
        return str(self.value)


class Stepper:
    """A state is a tuple of the fluents' values."""

    def __init__(self, initial_state, goal_function, actions, reward_function=None, terminal_condition=None):
        assert isinstance(initial_state, GologState)
        self.template, self.goal, self.reward = initial_state, goal_function, reward_function
        self.stop = terminal_condition or (lambda state: False)
        self.names = list(initial_state.fluents)
        self.domains = [fluent.domain for fluent in initial_state.fluents.values()]
        self.first = tuple(fluent.value for fluent in initial_state.fluents.values())
        self.actions = actions
        self.ground = [
            (action, arguments)
            for action in actions
            for arguments in itertools.product(
                *(initial_state.symbols[each] if isinstance(each, str) else each for each in action.arg_domains)
            )
        ]

    def state(self, values):
        state = copy.copy(self.template)
        state.fluents = dict(zip(self.names, map(Cell, self.domains, values), strict=True))
        state.actions = self.actions
        return state

    def allowed(self, values):
        """An action whose precondition raises counts as legal."""
        state = self.state(values)
        for action, arguments in self.ground:
            try:
                yield bool(action.precondition(state, *arguments))
            except Exception:
                yield True

    def ended(self, values):
        state = self.state(values)
        return bool(self.goal(state) or self.stop(state) or not any(self.allowed(values)))

    def step(self, values, number):
        """The next state, the reward and whether it is terminal; or None where a callback raises."""
        state, (action, arguments) = self.state(values), self.ground[number]
        try:
            if not action.precondition(state, *arguments):
                return values, -100, False
            action.effect(state, *arguments)
            reward = self.reward(state) + 0.0 if self.reward else 100 if self.goal(state) else -1
            after = tuple(cell.value for cell in state.fluents.values())
            return after, reward, self.ended(after)
        except Exception:
            return None

    def observation(self, values):
        return [int(own == value) for domain, value in zip(self.domains, values, strict=True) for own in domain]


def assert_agrees(model, domain, most_states=10_000, seed=None):
    """Try every action in up to `most_states` reachable states. Returns how many states and faults there were."""
    stepper, random = Stepper(**domain), np.random.default_rng(seed)
    rows, waiting = {stepper.first: batch.reset(model, 1)[0]}, [stepper.first]
    visited = faults = 0
    while waiting and visited < most_states:
        values = waiting.pop(0 if seed is None else random.integers(len(waiting)))
        row, visited = rows[values][None], visited + 1
        ended = stepper.ended(values)
        assert batch.observe(model, row)[0].tolist() == stepper.observation(values)
        assert batch.terminal(model, row)[0] == ended, values
        if ended:
            continue
        assert batch.legal(model, row)[0].tolist() == list(stepper.allowed(values)), values
        expected = {number: stepper.step(values, number) for number in range(model.num_actions)}
        for number in [number for number, result in expected.items() if result is None]:
            try:
                batch.step(model, row, [number])
            except ModelFault:
                faults += 1
                del expected[number]
            else:
                raise AssertionError(f"{model.action_names[number]} raises in {values}, but has no fault")
        results = batch.step(model, row.repeat(len(expected), 0), np.array(list(expected), int))
        for (number, (after, reward, ends)), *result in zip(expected.items(), *results, strict=True):
            found = tuple(model.fluents(result[0]).values()), result[1], result[2]
            assert found == (after, np.float32(reward), ends), (
                values,
                model.action_names[number],
                found,
                after,
                reward,
            )
            if after not in rows:
                rows[after] = result[0]
                waiting.append(after)
    return visited, faults
