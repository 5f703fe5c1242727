"""From callbacks to a model: compiled if they can be, and else run as they are."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastenv.backend.models import PlainPythonWarning
from fastenv.golog.codegen.observation import observation_shape
from fastenv.golog.errors import TooLarge, deep_recursion
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import Domain, Phase, Schema, default_reward, parameters
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Trace
from fastenv.golog.model import ILLEGAL_REWARD, TIME_LIMIT, Conventions, GologModel, compile_domain
from fastenv.golog.python.callbacks import Callback, Callbacks, time_limit
from fastenv.golog.python.interpreter import Interpreter
from fastenv.golog.python.objects import STATE, Unsupported, plain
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
    dead_end_reward: float = 0.0,
    name: str = "golog",
) -> GologModel:
    """The model of a GologGym domain. The callbacks' globals and helpers are read now.

    Callbacks that cannot be compiled run as plain Python, with a warning that names the line.
    """
    callbacks = Callbacks.of(initial_state, goal_function, actions, reward_function, terminal_condition)
    conventions = Conventions(illegal_reward, time_limit(time_constraint), dead_end_reward=dead_end_reward)
    return compiled_model(name, callbacks, conventions) or uncompiled_model(name, callbacks, conventions)


def compiled_model(name: str, callbacks: Callbacks, conventions: Conventions) -> GologModel | None:
    """None, with a warning, if the callbacks cannot be compiled."""
    observation_shape(callbacks.fluents, conventions.row_per_fluent)
    try:
        # The tables also cover states that no run reaches, where NumPy's warnings would mislead.
        with deep_recursion(), np.errstate(all="ignore"):
            return compile_domain(_domain(name, callbacks), conventions)
    except (Unsupported, TooLarge) as error:
        cause = f"{error.place}: {error}" if isinstance(error, Unsupported) and error.place else str(error)
        message = f"{name} cannot be compiled, so it runs as plain Python, far slower. {cause}"
        warnings.warn(message, PlainPythonWarning, stacklevel=3)
        return None


def _domain(name: str, callbacks: Callbacks) -> Domain:
    fluents = callbacks.initial_state.fluents.values()
    if any(type(fluent) is not GologFluent for fluent in fluents) or len(set(map(id, fluents))) < len(fluents):
        raise Unsupported("a fluent is of a class of its own, or has two names")
    phase = functools.partial(_phase, callbacks)
    schemas = []
    for action, domains in zip(callbacks.actions, callbacks.argument_domains, strict=True):
        labels, precondition, effect = tuple(list(map(str, domain)) for domain in domains), Phase(), Phase(TRUE)
        if all(domains):
            arguments = list(map(values.choice, parameters(list(map(len, domains))), domains))
            precondition = phase(f"the precondition of {action.name}", action.precondition, arguments, _truth)
            effect = phase(f"the effect of {action.name}", action.effect, arguments, _nothing)
        schemas.append(Schema(str(action.name), labels, precondition, effect))
    goal, stop = phase("the goal function", callbacks.goal_function, (), _truth), Phase()
    reward = default_reward(goal)
    if callbacks.reward_function is not None:
        reward = phase("the reward function", callbacks.reward_function, (), _number)
    if callbacks.terminal_condition is not None:
        stop = phase("the terminal condition", callbacks.terminal_condition, (), _truth)
    return Domain(name, callbacks.fluents, tuple(schemas), reward, goal, stop)


def _phase(
    callbacks: Callbacks, what: str, function: Any, arguments: Sequence[Any], result: Callable[[Interpreter, Any], Node]
) -> Phase:
    trace = Trace(callbacks.fluents, lambda: f"in {what}, {interpreter.where}" if interpreter.where else f"in {what}")
    interpreter: Interpreter = Interpreter(trace, callbacks.initial_state, may_write=result is not _truth)

    def evaluate() -> Node:
        for each in (*arguments, *(fluent.values for fluent in callbacks.fluents)):
            interpreter.admit(each)
        return result(interpreter, interpreter.call(function, [STATE, *arguments], {}))

    try:
        found = trace.under(TRUE, evaluate)
    except Unsupported as error:
        raise Unsupported(str(error), error.place or interpreter.where or what) from None
    except Exception as error:  # a limit, or one of the user's objects objecting to being examined
        problem = error.problem if isinstance(error, TooLarge) else f"{type(error).__name__}: {error}"
        raise Unsupported(problem, interpreter.where or what) from error
    return trace.phase(found[0] if found else FALSE)


def _truth(interpreter: Interpreter, value: Any) -> Node:
    return interpreter.containers.truth(value)


def _number(interpreter: Interpreter, value: Any) -> Node:
    return interpreter.trace.as_number(plain(value))


def _nothing(interpreter: Interpreter, value: Any) -> Node:
    return TRUE
