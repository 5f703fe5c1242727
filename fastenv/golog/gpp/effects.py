"""An action's effect. All of it reads the old state, so its statements can conflict but cannot depend on each other."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from fastenv.golog import limits
from fastenv.golog.errors import GologError, within
from fastenv.golog.gpp.declarations import Parameter
from fastenv.golog.gpp.evaluate import Evaluator, Scope, locate
from fastenv.golog.gpp.parse import Syntax
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.domain import OUTCOME, Phase, Write
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import MOST_UNROLLED, same_fluent

_ROUNDING = 1e-9
_FIRST_DRAW = 20_000  # the number of the variable for the first `random`, until they are joined into one outcome


def effect_of(evaluator: Evaluator, what: str, statements: Sequence[Syntax], scope: Scope) -> tuple[Phase, int]:
    """The effect, whose value is the probability of each outcome, and the number of outcomes."""
    effect = _Effect(evaluator, what)
    phase = evaluator.phase(what, functools.partial(effect.run, statements, scope))
    phase = dataclasses.replace(phase, writes=(*phase.writes, *effect.looped_writes))
    outcomes = math.prod(draw.size for draw in effect.draws)
    if outcomes == 1:
        return dataclasses.replace(phase, value=TRUE), 1
    by_draws = dataclasses.replace(phase, value=functools.reduce(ir.multiply, effect.probabilities))
    return by_draws.rewritten(ir.as_digits_of(ir.variable(OUTCOME, outcomes), effect.draws)), outcomes


class _Effect:
    def __init__(self, evaluator: Evaluator, what: str) -> None:
        self.evaluator, self.what = evaluator, what
        self.looped_writes: list[Write] = []
        self._loops = 0  # around the statement at hand
        self.draws: list[Node] = []  # one variable for each `random`: the branch that it takes
        self.probabilities: list[Node] = []

    def run(self, statements: Sequence[Syntax], scope: Scope) -> Node:
        for statement in statements:
            self._statement(statement, scope)
        return TRUE

    def _statement(self, node: Syntax, scope: Scope) -> None:
        evaluator, parts = self.evaluator, node.parts
        evaluator.spend(node)
        if node.kind == "block":
            self.run(parts, scope)
        elif node.kind == "assign":
            self._assign(node, scope)
        elif node.kind == "branch":
            holds = evaluator.condition(parts[0], scope)
            evaluator.trace.under(holds, lambda: self.run(parts[1:2], scope))
            evaluator.trace.under(ir.not_(holds), lambda: self.run(parts[2:], scope))
        elif node.kind == "each":
            self._forall(node, evaluator.declared.parameters(parts[0]), scope)
        elif node.kind == "random":
            self._random(node, scope)

    def _forall(self, node: Syntax, variables: Sequence[Parameter], scope: Scope) -> None:
        evaluator = self.evaluator
        if not variables:
            self._statement(node.parts[1], scope)
            return

        def instance(member: Any) -> None:
            self._forall(node, variables[1:], {**scope, variables[0].name: member})

        members = variables[0].type.values or ()
        # Each instance of a `random` is a draw of its own.
        instances = math.prod(len(variable.type.positions) for variable in variables)
        few = len(members) <= MOST_UNROLLED and not (self._loops or evaluator.would_copy_much(instances))
        if few or len(members) <= 1 or any(part.kind == "random" for part in node.walk()):
            with evaluator.unrolling(len(members)):
                for member in members:
                    instance(member)
            return
        first, reached = len(self.looped_writes), evaluator.trace.reached()
        self._loops += 1
        each, _ = evaluator.loop(node, members, instance)
        self._loops -= 1
        self.looped_writes[first:] = [
            write._replace(condition=ir.and_(reached, write.condition), over=(each, *write.over))
            for write in self.looped_writes[first:]
        ]

    def _assign(self, node: Syntax, scope: Scope) -> None:
        evaluator, trace, call = self.evaluator, self.evaluator.trace, node.parts[0]
        arguments = [evaluator.value(argument, scope) for argument in call.parts[1].parts]
        fluents, position = evaluator.place(call, arguments)
        value = evaluator.value(node.parts[-1], scope)
        if len(node.parts) == 3:
            old = trace.read(fluents, position, after_writes=False)
            value = evaluator.operate(node.parts[1], node.parts[1].text[0], old, value)
        code, inside = locate(value, evaluator.families[call.parts[0].text].values)
        evaluator.at = node
        trace.fault(ir.not_(inside), f"the new value of {call.text[:60]} is outside its domain")
        problem = f"{call.text[:60]} is given two different values in one step"
        if self._loops:
            clashing = f"{self.what}, {node.place}: {problem}"
            self.looped_writes.append(Write(trace.reached(), fluents, position, code, clash=clashing))
            return
        earlier = trace.writes_to((fluents[position.data],) if position.is_constant else fluents)
        for write in earlier:
            evaluator.spend(node)
            clash = ir.and_(write.condition, same_fluent(fluents, position, write), ir.compare("!=", code, write.code))
            trace.fault(clash, problem)
        trace.write(fluents, position, code)

    def _random(self, node: Syntax, scope: Scope) -> None:
        evaluator, trace = self.evaluator, self.evaluator.trace
        shares = [evaluator.number(share, scope) for share in node.parts[::2]]
        rest = functools.reduce(ir.subtract, shares, ir.constant(1.0))
        negative = [ir.compare("<", share, FALSE) for share in shares]
        unsound = ir.or_(*negative, ir.compare("<", rest, ir.constant(-_ROUNDING)))
        problem = "these probabilities must not be negative, nor add up to more than 1"
        if unsound is TRUE:
            raise GologError(problem, node.place, "With what is left of 1, nothing happens.")
        evaluator.at = node
        trace.fault(unsound, problem)
        rest = ir.select(ir.compare(">", rest, ir.constant(_ROUNDING)), rest, FALSE)
        shares += [] if rest is FALSE else [rest]
        draw = ir.variable(_FIRST_DRAW + len(self.draws), len(shares))
        self.draws.append(draw)
        count = math.prod(each.size for each in self.draws)
        within(count, limits.OUTCOMES, "or more outcomes of one action", node.place, "Draw in several actions.")
        branches = [ir.compare("==", draw, ir.constant(number)) for number in range(len(shares))]
        probability = shares[-1]
        for taken, share in zip(branches[:-1], shares, strict=False):
            probability = ir.select(taken, share, probability)
        # Where the draw is not made, or fails, its first branch stands for all of them.
        self.probabilities.append(ir.select(ir.and_(trace.reached(), ir.not_(unsound)), probability, branches[0]))
        for taken, statement in zip(branches, node.parts[1::2], strict=False):
            trace.under(taken, functools.partial(self._statement, statement, scope))
