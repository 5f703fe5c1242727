"""Expressions of a .gpp file, evaluated to values that depend on the state."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastenv.golog import limits
from fastenv.golog.errors import GologError, TooLarge, within
from fastenv.golog.gpp.declarations import CONSTANTS, Declarations, Declared, Parameter, Type, number_value
from fastenv.golog.gpp.fluents import Family, ground_fluents
from fastenv.golog.gpp.parse import Syntax, string_value
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import Fluent, Phase, parameters
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import MOST_UNROLLED, Trace, Unreachable

Scope = Mapping[str, Any]
_MOST_COPIES = 64  # of one quantifier's body, by unrolling it and those around it
_MOST_ITERATIONS = 2**26  # of nested loops
_MOST_BITS = 1024
_FEWER = "Use smaller domains, or fewer nested quantifiers and recursive calls."


class Evaluator:
    def __init__(self, declared: Declarations) -> None:
        self.declared = declared
        self.fluents: list[Fluent] = []
        self.families: dict[str, Family] = {}
        self.trace = Trace(self.fluents, str)
        self.at: Syntax | None = None  # what is being evaluated, for messages
        self._calls: dict[Any, tuple[list[Any], Trace]] = {}
        self._stack: list[str] = []
        self._evaluations, self._attempts, self._copies, self._iterations = 0, 0, 1, 1
        self.fluents, self.families = ground_fluents(declared, self.constant)

    def phase(self, what: str, evaluate: Callable[[], Node]) -> Phase:
        """Record an evaluation. `what` begins the message of each fault."""
        self.trace = Trace(self.fluents, self._where)
        self.at = None
        try:
            value = self.trace.under(TRUE, evaluate)
        except TooLarge as error:
            raise TooLarge(error.problem, error.place or (self.at and self.at.place), error.advice) from None
        phase = self.trace.phase(value[0] if value else FALSE)
        return Phase(phase.value, phase.writes, tuple((holds, f"{what}, {text}") for holds, text in phase.faults))

    def constant(self, node: Syntax, scope: Scope) -> Any:
        """The value of an expression that reads no fluent."""
        found, faults = self.attempt(node, scope)
        if faults:
            raise GologError(f"this cannot be computed: {faults[0]}", node.place, "Check the values that it uses.")
        return found[0]

    def attempt(self, node: Syntax, scope: Scope) -> tuple[list[Any], list[str]]:
        """The value, unless evaluation always fails, and the faults that it may meet. No code comes of it."""
        self.trace, spent = Trace(self.fluents, self._where), self._evaluations
        found = self.trace.under(TRUE, lambda: self.value(node, scope))
        self._attempts, self._evaluations = self._attempts + self._evaluations - spent, spent
        within(self._attempts, 8 * limits.EVALUATIONS, "or more constant expressions", node.place, _FEWER)
        return found, list(self.trace.faults)

    def _where(self) -> str:
        return str(self.at.place) if self.at else ""

    def condition(self, node: Syntax, scope: Scope) -> Node:
        return values.truth(self.value(node, scope))

    def number(self, node: Syntax, scope: Scope) -> Node:
        value = self.value(node, scope)
        self.at = node
        return self.trace.as_number(value)

    def value(self, node: Syntax, scope: Scope) -> Any:
        self.spend(node)
        parts, trace = node.parts, self.trace
        match node.kind:
            case "number":
                return number_value(node)
            case "string":
                return string_value(node)
            case "name":
                return scope[node.text] if node.text in scope else CONSTANTS.get(node.text, node.text)
            case "call":
                return self._call(node, [self.value(argument, scope) for argument in parts[1].parts])
            case "not":
                return values.boolean(ir.not_(self.condition(parts[0], scope)))
            case "and" | "or" | "implies":
                return values.boolean(self._logic(node, scope))
            case "exists" | "forall":
                return values.boolean(self._quantified(node, self.declared.parameters(parts[0]), scope))
            case "conditional":
                chosen, otherwise = (functools.partial(self.value, part, scope) for part in parts[1:])
                return trace.branch(self.condition(parts[0], scope), chosen, otherwise)
            case "member":
                return values.boolean(locate(self.value(parts[0], scope), self.declared.members(parts[1]))[1])
            case "negative":
                return self.operate(node, "*", -1, self.value(parts[1], scope))
            case "power":
                return self.operate(node, "**", *(self.value(part, scope) for part in parts))
        result = self.value(parts[0], scope)
        for symbol, operand in zip(parts[1::2], parts[2::2], strict=True):
            result = self.operate(symbol, symbol.text, result, self.value(operand, scope))
        return result

    def operate(self, at: Syntax, symbol: str, left: Any, right: Any) -> Any:
        self.at = at
        if symbol in ir.COMPARISONS:
            return self.trace.compare(symbol, left, right)
        if symbol == "**" and isinstance(left, values.Number) and right == 2:  # with no table
            symbol, right = "*", left
        result = self.trace.arithmetic(symbol, left, right)
        if symbol == "*" and not isinstance(result, values.Number):  # repeated squaring would fill the memory
            bits = max((each.bit_length() for each in values.possible(result) if isinstance(each, int)), default=0)
            within(bits, _MOST_BITS, "bits in one number", at.place, "Use smaller numbers.")
        return result

    def spend(self, node: Syntax) -> None:
        self._evaluations += 1
        within(self._evaluations, limits.EVALUATIONS, "or more expressions once grounded", node.place, _FEWER)

    def place(self, call: Syntax, arguments: Sequence[Any]) -> tuple[tuple[int, ...], Node]:
        """The ground fluents that a call may mean, and which of them it does."""
        name = call.parts[0].text
        family, options, positions = self.families[name], [], []
        for argument, type_, syntax in zip(arguments, family.arguments, call.parts[1].parts, strict=True):
            argument, fitting = self.within_type(argument, type_, syntax, name)
            options.append(fitting)
            positions.append(values.position_in(argument, fitting)[0])
        return family.numbers(options), ir.flat_index(positions, [len(each) for each in options])

    def within_type(self, value: Any, type_: Type, at: Syntax, callee: str) -> tuple[Any, Sequence[Any]]:
        """An argument, and the members of its finite type that it can be. Being none of them is a fault."""
        self.at = at
        members: Sequence[Any] = type_.values or ()
        value = _comparable(value, members)
        if not isinstance(value, values.Number):
            members = sorted(type_.positions.keys() & values.possible(value), key=type_.positions.__getitem__)
        inside = values.position_in(value, members)[1] if members else FALSE
        self.trace.fault(ir.not_(inside), f"the argument of {callee} is outside its domain")
        return value, members

    def would_copy_much(self, count: int) -> bool:
        return count > 1 and self._copies * count > _MOST_COPIES

    @contextlib.contextmanager
    def unrolling(self, count: int) -> Iterator[None]:
        kept, self._copies = self._copies, self._copies * max(1, count)
        try:
            yield
        finally:
            self._copies = kept

    def loop(self, node: Syntax, members: Sequence[Any], body: Callable[[Any], Any]) -> tuple[Node, list[Any]]:
        """Evaluate a body once for all members. Gives their variable, and its value unless it always fails."""
        kept, self._iterations = self._iterations, self._iterations * len(members)
        try:
            within(self._iterations, _MOST_ITERATIONS, "iterations of nested quantifiers", node.place, _FEWER)
            each, result, record = self.trace.over(members, body)
        finally:
            self._iterations = kept
        for message, holds in record.faults.items():
            self.trace.add_fault(ir.exists(each, holds), message)
        return each, result

    def _logic(self, node: Syntax, scope: Scope) -> Node:
        def operand(part: Syntax, negated: bool) -> Node:
            return ir.not_(self.condition(part, scope)) if negated else self.condition(part, scope)

        signs = (False, True) if node.kind == "implies" else (node.kind == "or",) * len(node.parts)
        holds = self.trace.every(functools.partial(operand, *pair) for pair in zip(node.parts, signs, strict=True))
        return holds if node.kind == "and" else ir.not_(holds)

    def _quantified(self, node: Syntax, variables: Sequence[Parameter], scope: Scope) -> Node:
        """Every instance is evaluated: a quantifier does not stop at its first answer."""
        if not variables:
            return self.condition(node.parts[1], scope)
        members, universal = variables[0].type.values or (), node.kind == "forall"

        def witness(member: Any) -> Node:
            holds = self._quantified(node, variables[1:], {**scope, variables[0].name: member})
            return ir.not_(holds) if universal else holds

        # A loop in a recursive function would nest, and take exponential time.
        recursive = len(set(self._stack)) < len(self._stack)
        few = len(members) <= MOST_UNROLLED and not self.would_copy_much(len(members))
        if few or recursive or not self.families:  # there are no families while initial values are computed
            with self.unrolling(len(members)):
                found = ir.any_of([witness(member) for member in members])
        else:
            each, result = self.loop(node, members, witness)
            found = ir.exists(each, result[0] if result else FALSE)
        return ir.not_(found) if universal else found

    def _call(self, node: Syntax, arguments: list[Any]) -> Any:
        name = node.parts[0].text
        if name in self.declared.python_functions:
            self.at = node
            return self.trace.apply(functools.partial(_python_result, self.declared.python_functions[name]), *arguments)
        callee = self.declared.callables[name]
        if callee.kind == "fluent":
            return self.trace.read(*self.place(node, arguments), after_writes=False)
        for argument, parameter, syntax in zip(arguments, callee.parameters, node.parts[1].parts, strict=True):
            if parameter.type.values is not None:
                self.within_type(argument, parameter.type, syntax, name)
        if len(self._stack) >= limits.FUNCTION_DEPTH:
            self.at = node
            self.trace.fault(TRUE, f"calls nest deeper than {limits.FUNCTION_DEPTH}")
        return self._result(callee, arguments)

    def _result(self, function: Declared, arguments: list[Any]) -> Any:
        key = function.name, len(self._stack), self.trace.loops, *map(values.identity, arguments)
        if key not in self._calls:
            body = Trace(self.fluents, self.trace.where, self.trace.loops)
            scope = {parameter.name: value for parameter, value in zip(function.parameters, arguments, strict=True)}
            self._stack.append(function.name)
            try:
                with self.trace.recording_to(body):
                    self._calls[key] = self.trace.under(TRUE, lambda: self.value(function.body[0], scope)), body
            finally:
                self._stack.pop()
        result, body = self._calls[key]
        for message, holds in body.faults.items():
            self.trace.add_fault(holds, message)
        if not result:
            raise Unreachable
        return result[0]


def listed_scope(instances: Sequence[Sequence[tuple[str, Any]]]) -> Scope:
    """One variable, which runs over the instances, decides every name."""
    (instance,) = parameters([len(instances)])
    names = [name for name, _ in instances[0]]
    return {name: values.choice(instance, [each[n][1] for each in instances]) for n, name in enumerate(names)}


def locate(value: Any, domain: Type) -> tuple[Node, Node]:
    """The position of a value in a finite type, and whether it is there."""
    if not values.is_symbolic(value):  # with no pass over the domain, which unrolling would repeat
        return ir.constant(domain.positions.get(value, 0)), ir.constant(value in domain.positions)
    members = domain.values or ()
    return values.position_in(_comparable(value, members), members)


def _comparable(value: Any, members: Sequence[Any]) -> Any:
    """A value that equals the same members as this one, and whose possible values can be listed."""
    if not (isinstance(value, values.Number) and value.node.real):
        return value
    real, numbers = value.node, [member for member in members if isinstance(member, int | float)]
    if numbers and all(isinstance(member, int) for member in numbers):
        low, high = int(min(numbers)), int(max(numbers))
        between = ir.and_(ir.compare(">=", real, ir.constant(low)), ir.compare("<=", real, ir.constant(high)))
        whole = ir.truncated(ir.select(between, real, ir.constant(low)), low, high)
        return values.number(ir.select(ir.compare("==", whole, real), whole, ir.constant(high + 1)))
    position = ir.constant(len(numbers))
    for index, member in enumerate(numbers):
        position = ir.select(ir.compare("==", real, ir.constant(member)), ir.constant(index), position)
    return values.choice(position, [*numbers, math.inf])


def _python_result(function: Callable[..., Any], *arguments: Any) -> Any:
    result = function(*arguments)
    result = result.item() if isinstance(result, np.generic) else result
    if not isinstance(result, str | int | float | None):
        name = getattr(function, "__name__", function)
        raise TypeError(f"{name} gave a {type(result).__name__}, not a bool, number or str")
    return result
