"""From checked declarations to a ground domain."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastenv.golog import limits
from fastenv.golog.errors import GologError, TooLarge, nearest, within
from fastenv.golog.gpp.automaton import automaton
from fastenv.golog.gpp.declarations import Declarations, Declared, label
from fastenv.golog.gpp.effects import effect_of
from fastenv.golog.gpp.evaluate import Evaluator, Scope, listed_scope
from fastenv.golog.gpp.parse import Syntax
from fastenv.golog.gpp.programs import Bindings, Do, Unfolding, nodes
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import Domain, Phase, Schema, default_reward, parameters
from fastenv.golog.ir.expressions import TRUE

Numbered = dict[Any, int]
Calls = dict[Any, Numbered]  # by an open action's name or an assignment's syntax: its instances


def ground(name: str, declared: Declarations, program: str | None, depth: int | None) -> Domain:
    actions, count = declared.of_kind("action"), 0
    for action in actions:
        count += math.prod(len(parameter.type.positions) for parameter in action.parameters)
        advice = "Use smaller domains, or fewer parameters."
        within(count, limits.GROUND_ACTIONS, "ground actions", action.syntax.place, advice)
    evaluator = Evaluator(declared)
    unfolding = None if program is None else _unfolded(evaluator, program_named(declared, program), depth)
    calls = _calls(evaluator, unfolding, depth)
    schemas: dict[Any, Schema] = {action.name: _action(evaluator, action, calls.get(action.name)) for action in actions}
    for assignment in sorted((key for key in calls if isinstance(key, Syntax)), key=lambda key: key.start):
        schemas[assignment] = _assignment(evaluator, assignment, list(calls[assignment]))
    goal, reward = declared.special("goal"), declared.special("reward")
    at_goal = evaluator.phase("in goal()", lambda: evaluator.condition(goal, {})) if goal else None
    paid = evaluator.phase("in reward()", lambda: evaluator.number(reward, {})) if reward else default_reward(at_goal)
    table = automaton(unfolding, _numbering(declared, schemas, calls)) if unfolding else None
    return Domain(name, evaluator.fluents, tuple(schemas.values()), paid, at_goal, program=table)


def _calls(evaluator: Evaluator, program: Unfolding | None, depth: int | None) -> Calls:
    """An open action exists for the arguments that any procedure calls it with; an assignment, only in the program."""
    declared = evaluator.declared
    calls: Calls = {action.name: {} for action in declared.of_kind("action") if _is_open(action)}
    has_open_actions = bool(calls)
    for procedure in declared.of_kind("procedure"):
        if program and procedure is program.procedure:
            unfolding = program
        elif has_open_actions and not procedure.parameters:
            unfolding = _unfolded(evaluator, procedure, depth)
        else:
            continue
        for step in (node for tree in unfolding.trees for node in nodes(tree) if isinstance(node, Do)):
            if step.step in calls or (isinstance(step.step, Syntax) and unfolding is program):
                instances = calls.setdefault(step.step, {})
                instances.setdefault(step.arguments, len(instances))
    return calls


def _numbering(declared: Declarations, schemas: Mapping[Any, Schema], calls: Calls) -> Callable[[Do], Sequence[int]]:
    firsts = dict(
        zip(schemas, itertools.accumulate((each.count for each in schemas.values()), initial=0), strict=False)
    )
    declared_actions = range(sum(schema.count for schema in schemas.values() if schema.paid))

    def numbers(step: Do) -> Sequence[int]:
        if step.step is None:
            return declared_actions
        if step.step in calls:
            return [firsts[step.step] + calls[step.step][step.arguments]]
        offset = 0
        for argument, parameter in zip(step.arguments, declared.callables[str(step.step)].parameters, strict=True):
            offset = offset * len(parameter.type.positions) + parameter.type.positions[argument]
        return [firsts[step.step] + offset]

    return numbers


def _is_open(action: Declared) -> bool:
    return any(parameter.type.values is None for parameter in action.parameters)


def program_named(declared: Declarations, name: str) -> Declared:
    procedures = {each.name: each for each in declared.of_kind("procedure")}
    if name not in procedures:
        known = f"The procedures are {', '.join(procedures)}." if procedures else "The file declares none."
        raise GologError(f"there is no procedure {name!r}", advice=nearest(str(name), procedures, known))
    if procedures[name].parameters:
        problem = f"`{name}` has parameters, so it cannot be the program"
        raise GologError(problem, procedures[name].syntax.place, "Call it from one that has none.")
    return procedures[name]


def _unfolded(evaluator: Evaluator, procedure: Declared, depth: int | None) -> Unfolding:
    """Recursion multiplies the positions. With no depth given, this takes the greatest at which they fit."""
    if depth is not None or not evaluator.declared.is_recursive(procedure):
        return Unfolding(evaluator, procedure, depth or len(evaluator.declared.callables) + limits.NESTING)
    fitting = Unfolding(evaluator, procedure, 1)
    for deeper in range(2, limits.PROGRAM_DEPTH + 1):
        if not fitting.cut_short:
            break
        try:
            fitting = Unfolding(evaluator, procedure, deeper)
        except TooLarge:
            break
    return fitting


def _action(evaluator: Evaluator, action: Declared, calls: Numbered | None) -> Schema:
    names, kinds = [each.name for each in action.parameters], [each.type.kind for each in action.parameters]
    scope: Scope
    domains = [parameter.type.values or () for parameter in action.parameters]
    if calls is None and all(domains):
        labels = tuple([label(value, kind) for value in domain] for domain, kind in zip(domains, kinds, strict=True))
        scope = dict(zip(names, map(values.choice, parameters([len(each) for each in domains]), domains), strict=True))
    elif calls:
        labels = ([", ".join(map(label, arguments, kinds)) for arguments in calls],)
        scope = listed_scope([tuple(zip(names, arguments, strict=True)) for arguments in calls])
    else:
        return Schema(action.name, ([],), Phase(), Phase(TRUE))
    conditions, statements = (part.parts for part in action.body)
    holds = functools.partial(evaluator.condition, conditions[0], scope) if conditions else lambda: TRUE
    precondition = evaluator.phase(f"in the precondition of {action.name}", holds)
    return Schema(
        action.name, labels, precondition, *effect_of(evaluator, f"in the effect of {action.name}", statements, scope)
    )


def _assignment(evaluator: Evaluator, node: Syntax, instances: Sequence[Bindings]) -> Schema:
    text = " ".join(node.text.rstrip(";").split())
    labels = ["; ".join([text, *(f"{name} is {label(value)}" for name, value in each)]) for each in instances]
    effect, _ = effect_of(evaluator, "in the program", [node], listed_scope(instances))
    return Schema(f"assign@{node.place.line}", (labels,), Phase(TRUE), effect, paid=False)
