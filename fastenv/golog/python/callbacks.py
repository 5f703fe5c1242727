"""A domain in GologGym's terms, checked and grounded."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from fastenv import checks
from fastenv.golog import limits
from fastenv.golog.errors import GologError, within
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import Fluent
from fastenv.golog.python.state import GologAction, GologState

Callback = Callable[[GologState], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Callbacks:
    initial_state: GologState
    goal_function: Callback
    actions: Sequence[GologAction]
    reward_function: Callback | None
    terminal_condition: Callback | None

    @classmethod
    def of(
        cls, initial_state: Any, goal_function: Any, actions: Any, reward_function: Any, terminal_condition: Any
    ) -> "Callbacks":
        """`actions` replaces those added to the state. The state is copied."""
        if not isinstance(initial_state, GologState):
            raise TypeError(f"initial_state must be a GologState, not {initial_state!r}")
        state = copy.deepcopy(initial_state)
        state.actions = list(state.actions if actions is None else actions)
        optional = {"reward_function": reward_function, "terminal_condition": terminal_condition}
        functions = {"goal_function": goal_function} | {
            name: each for name, each in optional.items() if each is not None
        }
        for action in state.actions:
            if not isinstance(action, GologAction):
                raise TypeError(f"an action must be a GologAction, not {action!r}")
            functions |= {
                f"the precondition of {action.name}": action.precondition,
                f"the effect of {action.name}": action.effect,
            }
        for name, function in functions.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function of the state, not {function!r}")
        callbacks = cls(state, goal_function, state.actions, reward_function, terminal_condition)
        count = sum(math.prod(map(len, domains)) for domains in callbacks.argument_domains)
        within(count, limits.GROUND_ACTIONS, "ground actions", advice="Use smaller domains, or fewer arguments.")
        if not count or not within(len(state.fluents), limits.GROUND_FLUENTS, "fluents"):
            raise GologError("a domain needs at least one fluent and one ground action")
        return callbacks

    @functools.cached_property
    def argument_domains(self) -> list[list[list[Any]]]:
        return [action.domains(self.initial_state) for action in self.actions]

    @functools.cached_property
    def combinations(self) -> list[tuple[int, tuple[Any, ...]]]:
        """Each ground action, as the number of its action and its arguments."""
        pairs = enumerate(action.generate_valid_args(self.initial_state) for action in self.actions)
        return [(number, arguments) for number, each in pairs for arguments in each]

    @functools.cached_property
    def fluents(self) -> list[Fluent]:
        """GologGym lets a fluent start outside its domain, with an observation of all zeros."""
        shared: dict[Any, tuple[Any, ...]] = {}
        fluents = []
        for name, fluent in self.initial_state.fluents.items():
            within(len(fluent.domain), limits.DOMAIN_VALUES, f"values in the domain of {name}")
            if id(fluent.domain) not in shared:
                listed = tuple(fluent.domain)
                shared[id(fluent.domain)] = shared.setdefault(values.identity(listed), listed)
            domain = shared[id(fluent.domain)]
            stored = domain if fluent.value in domain else (*domain, fluent.value)
            fluents.append(Fluent(str(name), stored, stored.index(fluent.value), len(domain)))
        return fluents


def time_limit(time_constraint: float | None) -> int | None:
    """GologGym's `time_constraint` as a number of steps, or None."""
    if time_constraint is None or time_constraint == math.inf:
        return None
    whole = isinstance(time_constraint, float) and time_constraint.is_integer()
    return checks.whole_number("time_constraint", int(time_constraint) if whole else time_constraint, 1)
