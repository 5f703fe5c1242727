"""A procedure unfolded into positions, each with a decision tree of the actions that may come next.

A position is all that remains to be done after an action. Tests take no step of their own: they hold in the
state in which the next action is taken, as in IndiGolog.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fastenv.golog import limits
from fastenv.golog.errors import within
from fastenv.golog.gpp.declarations import Declared
from fastenv.golog.gpp.evaluate import Evaluator
from fastenv.golog.gpp.parse import Syntax
from fastenv.golog.ir import values

Bindings = tuple[tuple[str, Any], ...]
WANTED = "=="  # bound, in an `Ask`, to the value that its expression should have


class Frame(NamedTuple):
    """A statement yet to run, with the values of the variables that it mentions."""

    statement: Syntax
    bindings: Bindings


class Interleaving(NamedTuple):
    threads: tuple["Rest", ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Rest:
    """What remains to be done, as a linked list. Equal lists are one object. A head of None ends a call."""

    head: Frame | Interleaving | None
    tail: "Rest | None"
    calls: int


DONE = Rest(None, None, 0)


class Ask(NamedTuple):
    """Whether a condition holds; or, if `bindings` ends with WANTED, whether an expression has that value."""

    expression: Syntax
    bindings: Bindings
    if_so: "Tree"
    if_not: "Tree"


class Do(NamedTuple):
    step: str | Syntax | None  # an action, an assignment, or None for any action at all
    arguments: tuple[Any, ...]  # an action's, or an assignment's bindings
    rest: Rest


class Fail(NamedTuple):
    message: str


Tree = Sequence[Ask | Do | Fail]


class _Context(NamedTuple):
    """Where a thread stands in the whole program."""

    after: Callable[[Rest], Rest] | None  # the program's position once the thread is at this one; None to take no step
    at_end: Callable[[], Tree]
    calls: int
    visiting: frozenset[Rest]  # on the way here, with no action between


class Unfolding:
    def __init__(self, evaluator: Evaluator, procedure: Declared, depth: int) -> None:
        self.evaluator, self.declared, self.depth = evaluator, evaluator.declared, depth
        self._lists: dict[Any, Rest] = {}
        self._outcomes: dict[tuple[Syntax, Any], tuple[list[Any], list[str]]] = {}
        self._work, self.procedure, self.cut_short = 0, procedure, False
        self._names = functools.cache(_names)
        self.numbers = {self._push(procedure.body[0], {}, DONE): 0}
        self.trees: list[Tree] = []
        waiting = list(self.numbers)
        for position in waiting:
            self.trees.append(self._unfold(position, _Context(lambda rest: rest, lambda: (), 0, frozenset())))
            for step in nodes(self.trees[-1]):
                if isinstance(step, Do) and step.rest not in self.numbers:
                    self.numbers[step.rest] = len(waiting)
                    waiting.append(step.rest)
            self._within(len(waiting), limits.PROGRAM_POSITIONS, "positions")

    def _spend(self) -> None:
        self._work += 1
        if self._work > limits.PROGRAM_STEPS:
            self._within(self._work, limits.PROGRAM_STEPS, "branches")

    def _within(self, count: int, limit: int, what: str) -> None:
        advice = "Use fewer interleaved branches, smaller domains in `pick`, or less recursion."
        within(count, limit, f"or more {what} in the program", self.procedure.syntax.place, advice)

    def _link(self, head: Frame | Interleaving | None, tail: Rest) -> Rest:
        key = tuple(map(values.identity, head.bindings)) if isinstance(head, Frame) else (), head, tail
        if key not in self._lists:
            self._lists[key] = Rest(head, tail, tail.calls + (head is None))
        return self._lists[key]

    def _push(self, statement: Syntax, scope: dict[str, Any], tail: Rest) -> Rest:
        if statement.kind in ("block", "nothing"):
            return functools.reduce(lambda rest, part: self._push(part, scope, rest), reversed(statement.parts), tail)
        return self._link(Frame(statement, self._bindings(statement, scope)), tail)

    def _bindings(self, node: Syntax, scope: dict[str, Any]) -> Bindings:
        return tuple((name, scope[name]) for name in self._names(node) if name in scope)

    def _unfold(self, rest: Rest, context: _Context) -> Tree:
        self._spend()
        if rest.tail is None:
            return context.at_end()
        if rest in context.visiting:  # a loop that came round with no action
            return ()
        if rest.head is None:
            return self._unfold(rest.tail, context)
        if isinstance(rest.head, Interleaving):
            return self._interleave(rest.head.threads, rest.tail, context)
        node, scope, tail = rest.head.statement, dict(rest.head.bindings), rest.tail
        if node.kind in ("loop", "invoke"):
            context = context._replace(visiting=context.visiting | {rest})

        def go(*statements: Syntax, then: Rest = tail, scope: dict[str, Any] = scope) -> Tree:
            return self._unfold(self._push(statements[0], scope, then) if statements else then, context)

        match node.kind:
            case "test":
                return self._decide(node.parts[0], scope, go, lambda: ())
            case "branch":
                return self._decide(node.parts[0], scope, lambda: go(node.parts[1]), lambda: go(*node.parts[2:]))
            case "loop":
                return self._decide(node.parts[0], scope, lambda: go(node.parts[1], then=rest), go)
            case "choose":
                return [branch for part in node.parts if part.kind != "nothing" for branch in go(part)]
            case "pick":
                variables = self.declared.parameters(node.parts[0])
                self._within(
                    math.prod(len(each.type.positions) for each in variables), limits.PROGRAM_STEPS, "branches"
                )
                picks = itertools.product(
                    *([(each.name, value) for value in each.type.positions] for each in variables)
                )
                return [branch for pick in picks for branch in go(node.parts[1], scope={**scope, **dict(pick)})]
            case "concurrent":
                return go(then=self._together([self._push(part, scope, DONE) for part in node.parts], tail))
            case "assign":
                return self._step(node, rest.head.bindings, tail, context)
            case "mcts":
                goal = self.declared.special("goal")
                anything = functools.partial(self._step, None, (), rest, context)
                return self._decide(goal, {}, go, anything) if goal else anything()
            case "invoke":
                name, arguments = node.parts[0].parts
                callee = self.declared.callables[name.text]
                return self._for_values(
                    arguments.parts, scope, (), functools.partial(self._call, callee, node, tail, context)
                )
        return go(node.parts[-1])  # `search` and `solve` say how to choose, which is up to the agent here

    def _step(self, step: str | Syntax | None, arguments: tuple[Any, ...], rest: Rest, context: _Context) -> Tree:
        while rest.head is None and rest.tail is not None:
            rest = rest.tail
        return () if context.after is None else [Do(step, arguments, context.after(rest))]

    def _call(self, callee: Declared, node: Syntax, tail: Rest, context: _Context, arguments: tuple[Any, ...]) -> Tree:
        scope = {}
        for parameter, argument in zip(callee.parameters, arguments, strict=True):
            if parameter.type.values is not None and argument not in parameter.type.positions:
                return ()
            members = parameter.type.values
            scope[parameter.name] = members[parameter.type.positions[argument]] if members else argument
        if callee.kind == "action":
            return self._step(callee.name, tuple(scope.values()), tail, context)
        tail = tail if tail.head is None else self._link(None, tail)  # a call in last place takes no room
        if tail.calls + context.calls > self.depth:
            return self._too_deep(node)
        return self._unfold(self._push(callee.body[0], scope, tail), context)

    def _too_deep(self, node: Syntax) -> Tree:
        self.cut_short = True
        problem = f"calls nest deeper than {self.depth}; load it with a higher depth="
        return [Fail(f"in the program, {node.place}: {problem}")]

    def _together(self, threads: Sequence[Rest], tail: Rest) -> Rest:
        running = tuple(thread for thread in threads if thread is not DONE)
        return self._link(Interleaving(running), tail) if running else tail

    def _interleave(self, threads: tuple[Rest, ...], tail: Rest, context: _Context) -> Tree:
        calls, outer = context.calls + tail.calls + 1, context.after

        def moved(number: int, thread: Rest) -> Rest:
            assert outer is not None
            return outer(self._together([*threads[:number], thread, *threads[number + 1 :]], tail))

        def ended(number: int) -> Tree:
            if number == len(threads):
                return self._unfold(tail, context)
            return self._unfold(
                threads[number], _Context(None, functools.partial(ended, number + 1), calls, frozenset())
            )

        contexts = [_Context(functools.partial(moved, n), lambda: (), calls, frozenset()) for n in range(len(threads))]
        steps = (
            [branch for pair in zip(threads, contexts, strict=True) for branch in self._unfold(*pair)] if outer else []
        )
        return [*steps, *ended(0)]

    def _outcome(self, expression: Syntax, bindings: Bindings) -> tuple[list[Any], list[str]]:
        key = expression, values.identity(bindings)
        if key not in self._outcomes:
            self._outcomes[key] = self.evaluator.attempt(expression, dict(bindings))
        return self._outcomes[key]

    def _decide(
        self, condition: Syntax, scope: dict[str, Any], if_so: Callable[[], Tree], if_not: Callable[[], Tree]
    ) -> Tree:
        bindings = self._bindings(condition, scope)
        if not self.declared.reads_fluents(condition):
            found, faults = self._outcome(condition, bindings)
            if not found:
                return [Fail(f"in the program, {faults[0]}")]
            if not faults and not values.is_symbolic(found[0]):  # a large quantifier is left to run time
                return if_so() if found[0] else if_not()
        ask = Ask(condition, bindings, if_so(), if_not())
        return [ask] if ask.if_so or ask.if_not or self._may_fail(condition, scope) else ()

    def _may_fail(self, condition: Syntax, scope: dict[str, Any]) -> bool:
        return bool(self._outcome(condition, self._bindings(condition, scope))[1])

    def _for_values(
        self,
        expressions: Sequence[Syntax],
        scope: dict[str, Any],
        known: tuple[Any, ...],
        then: Callable[[tuple[Any, ...]], Tree],
    ) -> Tree:
        """Arguments are passed by value. One that depends on the state gives a branch for each possible value."""
        if len(known) == len(expressions):
            return then(known)
        expression = expressions[len(known)]
        if expression.kind == "name" and expression.text in scope:
            return self._for_values(expressions, scope, (*known, scope[expression.text]), then)
        bindings = self._bindings(expression, scope)
        found, faults = self._outcome(expression, bindings)
        if not found:
            return [Fail(f"in the program, {faults[0]}")]
        if not faults and not values.is_symbolic(found[0]):
            return self._for_values(expressions, scope, (*known, found[0]), then)
        asks = []
        for value in dict.fromkeys(values.possible(found[0])):
            self._spend()
            tree = self._for_values(expressions, scope, (*known, value), then)
            asks.append(Ask(expression, (*bindings, (WANTED, value)), tree, ()))
        return [ask for ask in asks if ask.if_so] or (asks[:1] if faults else ())


def _names(node: Syntax) -> list[str]:
    return sorted({part.text for part in node.walk() if part.kind == "name"})


def nodes(tree: Tree) -> Iterator[Ask | Do | Fail]:
    """In preorder."""
    stack = list(reversed(tree))
    while stack:
        yield (node := stack.pop())
        if isinstance(node, Ask):
            stack += reversed([*node.if_so, *node.if_not])
