"""From callbacks to a model: compiled if they can be, and else run as they are."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from fastenv.backend.models import PlainPythonWarning
from fastenv.golog.errors import TooLarge, deep_recursion
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import Domain, Phase, Schema, default_reward, parameters
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Trace
from fastenv.golog.model import ILLEGAL_REWARD, TIME_LIMIT, Conventions, GologModel, compile_domain, observation_shape
from fastenv.golog.python.callbacks import Callback, Callbacks, time_limit
from fastenv.golog.python.calls import STATE
from fastenv.golog.python.interpreter import Interpreter
from fastenv.golog.python.objects import Unsupported, plain
from fastenv.golog.python.state import GologAction, GologFluent, GologState
from fastenv.golog.python.uncompiled import uncompiled_model


def from_python(
    initial_state: GologState,
    goal_function: Callback,
    actions: Sequence[GologAction] | None = None,
    reward_function: Callback | None = None,
    terminal_condition: Callback | None = None,
    time_constraint: float | None = TIME_LIMIT,
    *,
    illegal_reward: float = ILLEGAL_REWARD,
    name: str = "golog",
) -> GologModel:
    """The model of a GologGym domain. The callbacks' globals and helpers are read now.

    Callbacks that cannot be compiled run as plain Python, with a warning that names the line.
    """
    callbacks = Callbacks.of(initial_state, goal_function, actions, reward_function, terminal_condition)
    conventions = Conventions(illegal_reward, time_limit(time_constraint))
    return compiled_model(name, callbacks, conventions) or uncompiled_model(name, callbacks, conventions)


def compiled_model(name: str, callbacks: Callbacks, conventions: Conventions) -> GologModel | None:
    """None, with a warning, if the callbacks cannot be compiled."""
    observation_shape(callbacks.fluents, conventions.row_per_fluent)
    try:
        with deep_recursion():
            return compile_domain(_domain(name, callbacks), conventions)
    except (Unsupported, TooLarge) as error:
        cause = f"{error.place}: {error}" if isinstance(error, Unsupported) and error.place else str(error)
        warnings.warn(
            f"{name} cannot be compiled, so it runs as plain Python, far slower. {cause}",
            PlainPythonWarning,
            stacklevel=3,
        )
        return None


def _domain(name: str, callbacks: Callbacks) -> Domain:
    if any(type(fluent) is not GologFluent for fluent in callbacks.initial_state.fluents.values()):
        raise Unsupported("a fluent is of a class of its own")

    def phase(
        what: str, function: Any, arguments: Sequence[Any], result: Callable[[Interpreter, Any], Node], may_write: bool
    ) -> Phase:
        trace = Trace(callbacks.fluents, lambda: f"in {what}, {interpreter.where}")
        interpreter: Interpreter = Interpreter(trace, callbacks.initial_state, may_write)
        try:
            found = trace.under(TRUE, lambda: result(interpreter, interpreter.call(function, [STATE, *arguments], {})))
        except (Unsupported, TooLarge) as error:
            located = Unsupported(getattr(error, "problem", str(error)))
            located.place = getattr(error, "place", None) or interpreter.where or what
            raise located from None
        return trace.phase(found[0] if found else FALSE)

    def question(what: str, function: Any, arguments: Sequence[Any] = ()) -> Phase:
        return phase(what, function, arguments, lambda interpreter, value: interpreter.collections.truth(value), False)

    schemas = []
    for action, domains in zip(callbacks.actions, callbacks.argument_domains, strict=True):
        labels, precondition, effect = tuple(list(map(str, domain)) for domain in domains), Phase(), Phase(TRUE)
        if all(domains):
            arguments = list(map(values.choice, parameters(list(map(len, domains))), domains))
            precondition = question(f"the precondition of {action.name}", action.precondition, arguments)
            effect = phase(f"the effect of {action.name}", action.effect, arguments, lambda *_: TRUE, True)
        schemas.append(Schema(str(action.name), labels, precondition, effect))
    goal = question("the goal function", callbacks.goal_function)
    reward = default_reward(goal)
    if callbacks.reward_function is not None:
        number = lambda interpreter, value: interpreter.trace.as_number(plain(value))  # noqa: E731
        reward = phase("the reward function", callbacks.reward_function, (), number, True)
    stop = question("the terminal condition", callbacks.terminal_condition) if callbacks.terminal_condition else Phase()
    return Domain(name, callbacks.fluents, tuple(schemas), reward, goal, stop)
