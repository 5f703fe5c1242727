"""The record of one phase as a front end evaluates it: the path taken, the faults met and the writes made."""

import collections
import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.domain import FIRST_LOOP, Fluent, Phase, Write
from fastenv.golog.ir.expressions import FALSE, TRUE, Node

# A condition, or a function that gives it. Most are never needed, as most paths neither fail nor write.
Guard = Node | Callable[[], Node]
MOST_UNROLLED = 12  # a quantifier over more values than this stays a loop


class Unreachable(Exception):
    """Evaluation fails on every path that gets here. The fault is recorded."""


class Trace:
    def __init__(self, fluents: Sequence[Fluent], where: Callable[[], str], loops: int = 0) -> None:
        self.fluents, self.where, self.loops = fluents, where, loops
        self.path: list[Guard] = []
        self.faults: dict[str, Node] = {}
        self.writes: list[Write] = []
        self._writers: dict[int, list[int]] = collections.defaultdict(list)

    def phase(self, value: Node) -> Phase:
        return Phase(value, tuple(self.writes), tuple((holds, message) for message, holds in self.faults.items()))

    def reached(self, since: int = 0) -> Node:
        """The path condition, without its first `since` guards."""
        return ir.all_of(guard if isinstance(guard, Node) else guard() for guard in self.path[since:])

    @contextlib.contextmanager
    def only_if(self, guard: Guard) -> Iterator[None]:
        self.path.append(guard)
        try:
            yield
        finally:
            self.path.pop()

    def under(self, guard: Guard, evaluate: Callable[[], Any]) -> list[Any]:
        """The value that `evaluate` gives if the guard holds; or nothing, if it cannot hold or always fails."""
        if guard is FALSE or (isinstance(guard, Node) and ir.not_(guard) in self.path):
            return []
        with self.only_if(guard), contextlib.suppress(Unreachable):
            return [evaluate()]
        return []

    def branch(
        self, condition: Node, chosen: Callable[[], Any], otherwise: Callable[[], Any], merge: Any = values.merge
    ) -> Any:
        results = self.under(condition, chosen) + self.under(ir.not_(condition), otherwise)
        if not results:
            raise Unreachable
        return merge(condition, results[0], results[-1])

    def every(self, conditions: Iterable[Callable[[], Node]]) -> Node:
        """Their conjunction, each evaluated only if those before it hold."""
        before = len(self.path)
        try:
            for condition in conditions:
                self.path.append(condition())
                if self.path[-1] is FALSE:
                    break
            return self.reached(before)
        except Unreachable:
            return FALSE
        finally:
            del self.path[before:]

    def fault(self, condition: Node, problem: str) -> None:
        self.add_fault(condition, f"{self.where()}: {problem}")
        if condition is TRUE:
            raise Unreachable

    def add_fault(self, condition: Node, message: str) -> None:
        if condition is not FALSE and (holds := ir.and_(self.reached(), condition)) is not FALSE:
            self.faults[message] = ir.or_(self.faults.get(message, FALSE), holds)

    def over(self, entries: Sequence[Any], evaluate: Callable[[Any], Any]) -> tuple[Node, list[Any], "Trace"]:
        """Evaluate the body of a loop once, for a variable. Gives that, the value if any, and the body's own record."""
        body = Trace(self.fluents, self.where, self.loops + 1)
        each = ir.variable(FIRST_LOOP + self.loops, len(entries))
        with self.recording_to(body):
            return each, self.under(TRUE, lambda: evaluate(values.choice(each, entries))), body

    @contextlib.contextmanager
    def recording_to(self, other: "Trace") -> Iterator[None]:
        """Set the path and the faults aside. Earlier writes stay visible, and new ones go to both."""
        kept, written = (self.path, self.faults, self.loops), len(self.writes)
        self.path, self.faults, self.loops = other.path, other.faults, other.loops
        try:
            yield
        finally:
            self.path, self.faults, self.loops = kept
            other.writes = self.writes[written:]

    def apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        result, fails, error = values.apply(function, operands)
        if error is not None:
            self.fault(fails, f"{type(error).__name__}{':' if fails is TRUE else ', such as'} {error}")
        return result

    def as_number(self, value: Any) -> Node:
        """Being anything but a finite number is a fault."""
        node = values.as_number(value)
        return values.as_number(self.apply(_finite_number, value)) or FALSE if node is None else node

    def arithmetic(self, op: str, left: Any, right: Any) -> Any:
        """One of `ir.ARITHMETIC`, or `**`."""
        function = _power if op == "**" else ir.ARITHMETIC[op]
        if op != "**" and values.table_size([left, right]) > values.SMALL_TABLE:
            first, second = values.as_number(left), values.as_number(right)
            if first is not None and second is not None:
                types = {type(function(a(1), b(1))) for a in values.types_of(left) for b in values.types_of(right)}
                by_zero = ir.compare("==", second, FALSE) if op in ("/", "//", "%") else FALSE
                if by_zero is FALSE or types <= {int, float}:  # NumPy divides by zero without raising
                    self.fault(by_zero, "ZeroDivisionError: division by zero")
                    tabulate = functools.partial(_table_of, function, left, right)
                    return values.number(ir.arithmetic(op, first, second), types, tabulate)
        return self.apply(function, left, right)

    def compare(self, op: str, left: Any, right: Any) -> Any:
        sizes = values.table_size([left]), values.table_size([right])
        if math.inf in sizes or values.table_size([left, right]) > max(sizes):
            holds = _comparison(op, left, right)
            if holds is not None:
                numpy = any(values.types_of(each) <= {np.int64, np.float64} for each in (left, right))
                return values.choice(holds, (np.False_, np.True_)) if numpy else values.boolean(holds)
        return self.apply(ir.COMPARISONS[op], left, right)

    def read(self, fluents: tuple[int, ...], position: Node, *, after_writes: bool) -> Any:
        """The value of `fluents[position]`."""
        if position.is_constant:
            fluents, position = (fluents[position.data],), FALSE
        domains = self._domains(fluents)
        size = max(map(len, domains))
        code = ir.read(fluents, position, size)
        for write in self.writes_to(fluents) if after_writes else ():
            hit = ir.and_(write.condition, same_fluent(fluents, position, write))
            code = ir.select(hit, ir.clamp(write.code, size), code)
        if len(domains) == 1:
            return values.choice(code, domains[0])
        own = values.choice(position, [self.fluents[fluent].values for fluent in fluents])
        return self.apply(
            lambda domain, index: domain[min(index, len(domain) - 1)], own, values.choice(code, range(size))
        )

    def code_for(self, fluents: tuple[int, ...], position: Node, value: Any) -> tuple[Node, Node]:
        """The code of a value in the domain of `fluents[position]`, and whether it is in that domain."""
        domains = [self.fluents[fluent].values[: self.fluents[fluent].observed] for fluent in fluents[:1]]
        if len(self._domains(fluents)) == 1 and len({self.fluents[fluent].observed for fluent in fluents}) == 1:
            return values.position_in(value, domains[0])
        own = values.choice(
            position, [self.fluents[fluent].values[: self.fluents[fluent].observed] for fluent in fluents]
        )
        found = self.apply(lambda domain, entry: domain.index(entry) if entry in domain else -1, own, value)
        found = values.as_choice(found)
        return found.table(lambda code: max(code, 0)), found.table(lambda code: int(code >= 0))

    def write(self, fluents: tuple[int, ...], position: Node, code: Node, condition: Node = TRUE) -> None:
        if position.is_constant:
            fluents, position = (fluents[position.data],), FALSE
        condition = ir.and_(self.reached(), condition)
        if condition is not FALSE:
            for fluent in fluents:
                self._writers[fluent].append(len(self.writes))
            self.writes.append(Write(condition, fluents, position, code))

    def writes_to(self, fluents: tuple[int, ...]) -> list[Write]:
        """The writes so far that may touch one of the fluents, in order."""
        numbers = {number for fluent in fluents for number in self._writers.get(fluent, ())} if self.writes else ()
        return [self.writes[number] for number in sorted(numbers)]

    def _domains(self, fluents: tuple[int, ...]) -> list[Sequence[Any]]:
        by_object = {id(self.fluents[fluent].values): self.fluents[fluent].values for fluent in fluents}
        return list(by_object.values())


def same_fluent(fluents: tuple[int, ...], position: Node, write: Write) -> Node:
    return ir.compare("==", ir.lookup(fluents, position), ir.lookup(write.fluents, write.position))


def _comparison(op: str, left: Any, right: Any) -> Node | None:
    """With no table over both operands, or None if it takes one."""
    if op in ("==", "!=") and (same := values.equal(left, right)) is not None:
        return same if op == "==" else ir.not_(same)
    first, second = values.as_number(left), values.as_number(right)
    return None if first is None or second is None else ir.compare(op, first, second)


def _table_of(function: Callable[..., Any], *operands: Any) -> Any:
    return values.apply(function, operands)[0]


def _finite_number(value: Any) -> float:
    if isinstance(value, str) or not math.isfinite(value):
        raise ValueError(f"{value!r} is not a finite number")
    return float(value)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (abs(base).bit_length() - 1) * exponent > 1024:
        raise OverflowError("the power is too large")
    result = operator.pow(base, exponent)
    if isinstance(result, complex):
        raise ValueError("a negative number has no fractional power")
    return result
