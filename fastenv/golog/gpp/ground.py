"""From checked declarations to a ground domain."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fastenv.golog import limits
from fastenv.golog.errors import GologError, TooLarge, nearest, within
from fastenv.golog.gpp.declarations import Declarations, Declared, label
from fastenv.golog.gpp.effects import effect_of
from fastenv.golog.gpp.evaluate import Evaluator, Scope
from fastenv.golog.gpp.parse import Syntax
from fastenv.golog.gpp.programs import Ask, Bindings, Do, Fail, Tree, Unfolding, nodes
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import (
    ASK,
    DO,
    FAIL,
    JUMP,
    Branch,
    Domain,
    Phase,
    Program,
    Schema,
    Test,
    default_reward,
    parameters,
)
from fastenv.golog.ir.expressions import TRUE

Numbered = dict[Any, int]


def ground(name: str, declared: Declarations, program: str | None, depth: int | None) -> Domain:
    actions, count = declared.of_kind("action"), 0
    for action in actions:
        count += math.prod(len(parameter.type.positions) for parameter in action.parameters)
        within(
            count,
            limits.GROUND_ACTIONS,
            "ground actions",
            action.syntax.place,
            "Use smaller domains, or fewer parameters.",
        )
    evaluator = Evaluator(declared)
    chosen = None if program is None else _procedure(declared, program)
    # An action with a parameter of an open type exists for the arguments that the procedures call it with.
    procedures = [each for each in declared.of_kind("procedure") if not each.parameters]
    unfolded = {
        each.name: _unfolded(evaluator, each, depth) for each in (procedures if any(map(_is_open, actions)) else [])
    }
    if chosen is not None and chosen.name not in unfolded:
        unfolded[chosen.name] = _unfolded(evaluator, chosen, depth)
    calls: dict[Any, Numbered] = {action.name: {} for action in actions if _is_open(action)}
    for procedure, unfolding in unfolded.items():
        for step in (node for tree in unfolding.trees for node in nodes(tree) if isinstance(node, Do)):
            if step.step in calls or (isinstance(step.step, Syntax) and procedure == program):
                instances = calls.setdefault(step.step, {})
                instances.setdefault(step.arguments, len(instances))
    schemas: dict[Any, Schema] = {action.name: _action(evaluator, action, calls.get(action.name)) for action in actions}
    for assignment in sorted((key for key in calls if isinstance(key, Syntax)), key=lambda key: key.start):
        schemas[assignment] = _assignment(evaluator, assignment, list(calls[assignment]))
    goal, reward = declared.special("goal"), declared.special("reward")
    goal_phase = goal and evaluator.phase("in goal()", lambda: evaluator.condition(goal, {}))
    reward_phase = (
        evaluator.phase("in reward()", lambda: evaluator.number(reward, {})) if reward else default_reward(goal_phase)
    )
    flat = _Flattening(evaluator, unfolded[program], schemas, calls).program(program) if program is not None else None
    return Domain(name, evaluator.fluents, tuple(schemas.values()), reward_phase, goal_phase, program=flat)


def _is_open(action: Declared) -> bool:
    return any(parameter.type.values is None for parameter in action.parameters)


def _procedure(declared: Declarations, name: str) -> Declared:
    procedures = {each.name: each for each in declared.of_kind("procedure")}
    if name not in procedures:
        known = f"The procedures are {', '.join(procedures)}." if procedures else "The file declares none."
        raise GologError(f"there is no procedure {name!r}", advice=nearest(str(name), procedures, known))
    if procedures[name].parameters:
        raise GologError(
            f"`{name}` has parameters, so it cannot be the program",
            procedures[name].syntax.place,
            "Call it from one that has none.",
        )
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


def _listed_scope(instances: Sequence[Bindings]) -> Scope:
    """One variable, which runs over the instances, decides every name."""
    (instance,) = parameters([len(instances)])
    return {
        name: values.choice(instance, [each[n][1] for each in instances]) for n, (name, _) in enumerate(instances[0])
    }


def _action(evaluator: Evaluator, action: Declared, calls: Numbered | None) -> Schema:
    names, kinds = [each.name for each in action.parameters], [each.type.kind for each in action.parameters]
    scope: Scope
    if calls is None:
        domains = [tuple(parameter.type.positions) for parameter in action.parameters]
        labels = tuple([label(value, kind) for value in domain] for domain, kind in zip(domains, kinds, strict=True))
        scope = dict(zip(names, map(values.choice, parameters([len(each) for each in domains]), domains), strict=True))
    elif calls:
        labels = ([", ".join(map(label, arguments, kinds)) for arguments in calls],)
        scope = _listed_scope([tuple(zip(names, arguments, strict=True)) for arguments in calls])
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
    effect, _ = effect_of(evaluator, "in the program", [node], _listed_scope(instances))
    return Schema(f"assign@{node.place.line}", (labels,), Phase(TRUE), effect, paid=False)


class _Flattening:
    """Numbers the tests, actions and messages of the decision trees, and lays the trees out as a table."""

    def __init__(
        self, evaluator: Evaluator, unfolding: Unfolding, schemas: Mapping[Any, Schema], calls: Mapping[Any, Numbered]
    ) -> None:
        self.evaluator, self.unfolding, self.calls = evaluator, unfolding, calls
        self.firsts = dict(
            zip(schemas, itertools.accumulate((each.count for each in schemas.values()), initial=0), strict=False)
        )
        self.declared_actions = sum(schema.count for schema in schemas.values() if schema.paid)
        self.tests: dict[Syntax, tuple[int, dict[Any, tuple[int, Bindings]]]] = {}
        self.messages: Numbered = {}
        self.branches: list[Branch] = []

    def program(self, name: str) -> Program:
        first_branch = [0]
        for tree in self.unfolding.trees:
            self._lay_out(tree)
            first_branch.append(len(self.branches))
        tests = tuple(
            self._test(node, [each for _, each in instances.values()]) for node, (_, instances) in self.tests.items()
        )
        return Program(
            name,
            first_branch,
            self.branches,
            tests,
            tuple(self.messages),
            self.unfolding.depth if self.unfolding.cut_short else None,
        )

    def _lay_out(self, tree: Tree) -> None:
        for node in tree:
            if isinstance(node, Fail):
                self._add(FAIL, self.messages.setdefault(node.message, len(self.messages)), 0)
            elif isinstance(node, Do):
                for action in range(self.declared_actions) if node.step is None else [self._action_number(node)]:
                    self._add(DO, action, self.unfolding.numbers[node.rest])
            else:
                self._ask(node)

    def _add(self, kind: int, subject: int, detail: int) -> int:
        self.branches.append(Branch(kind, subject, detail, len(self.branches) + 1))
        return within(len(self.branches), 8 * limits.PROGRAM_STEPS, "or more branches in the program") - 1

    def _ask(self, ask: Ask) -> None:
        number, instances = self.tests.setdefault(ask.expression, (len(self.tests), {}))
        instance, _ = instances.setdefault(values.identity(ask.bindings), (len(instances), ask.bindings))
        question = self._add(ASK, number, instance)
        self._lay_out(ask.if_so)
        over_the_rest = self._add(JUMP, 0, 0) if ask.if_not else None
        self.branches[question] = self.branches[question]._replace(otherwise=len(self.branches))
        self._lay_out(ask.if_not)
        if over_the_rest is not None:
            self.branches[over_the_rest] = self.branches[over_the_rest]._replace(otherwise=len(self.branches))

    def _action_number(self, step: Do) -> int:
        if step.step in self.calls:
            return self.firsts[step.step] + self.calls[step.step][step.arguments]
        offset = 0
        for argument, parameter in zip(
            step.arguments, self.evaluator.declared.callables[str(step.step)].parameters, strict=True
        ):
            offset = offset * len(parameter.type.positions) + parameter.type.positions[argument]
        return self.firsts[step.step] + offset

    def _test(self, node: Syntax, instances: Sequence[Bindings]) -> Test:
        evaluator, scope = self.evaluator, _listed_scope(instances)

        def holds() -> ir.Node:
            value = evaluator.value(node, scope)
            return values.truth(evaluator.operate(node, "==", value, scope[""]) if "" in scope else value)

        return Test((len(instances),), evaluator.phase("in the program", holds))
