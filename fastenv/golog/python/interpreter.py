"""Python's statements. Both sides of a branch are evaluated, and what they leave behind is merged."""

import ast
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Unreachable
from fastenv.golog.python.expressions import Expressions
from fastenv.golog.python.objects import (
    Closure,
    Frame,
    Opaque,
    Series,
    Unsupported,
    assigned_names,
    merge,
    merge_locals,
    plain,
)

Locals = dict[str, Any]
_MOST_CALLS = 48  # within calls
_MOST_UNCERTAIN_ROUNDS = 64  # of a `while` whose end depends on the state


@dataclasses.dataclass
class _Exits:
    """The `return`s of a call, the `break`s of a loop or the `continue`s of one round. The first that holds is taken."""

    depth: int  # of the path, just inside
    taken: list[tuple[Node, Locals, Any]] = dataclasses.field(default_factory=list)

    def none_taken(self) -> Node:
        return ir.not_(ir.any_of(holds for holds, _, _ in self.taken))

    def join(self, frame: Frame, falls_through: bool) -> bool:
        """Merge the locals of every way out. Returns whether there is any."""
        ways = [*self.taken, *[(TRUE, frame.locals, None)] * falls_through]
        if ways:
            frame.locals = functools.reduce(
                lambda rest, way: merge_locals(way[0], way[1], rest), ways[-2::-1], ways[-1][1]
            )
        return bool(ways)


Targets = dict[type, _Exits]  # where `return`, `break` and `continue` lead


class Interpreter(Expressions):
    _calls = 0

    def run(self, closure: Closure, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if self._calls >= _MOST_CALLS:
            raise Unsupported(f"calls nest deeper than {_MOST_CALLS}, or how deep depends on the state")
        node, caller = closure.definition, self.where
        frame = Frame(closure.function, _own_names(node), closure.parent, self._bound(closure, arguments, keywords))
        self._calls += 1
        try:
            result = self.value(node.body, frame) if isinstance(node, ast.Lambda) else self._returned(node.body, frame)
        finally:
            self._calls -= 1
        self.where = caller or self.where
        return result

    def _returned(self, body: Sequence[ast.stmt], frame: Frame) -> Any:
        returns, falls_through = self._with_exits(lambda exits: self._block(body, frame, {ast.Return: exits}))
        results = [(holds, value) for holds, _, value in returns.taken] + [(TRUE, None)] * falls_through
        if not results:
            raise Unreachable
        if frame.outlives_call:
            returns.join(frame, falls_through)
        return functools.reduce(lambda rest, result: merge(*result, rest), results[-2::-1], results[-1][1])

    def _bound(self, closure: Closure, arguments: list[Any], keywords: dict[str, Any]) -> Locals:
        spec, kind = closure.definition.args, inspect.Parameter
        positional = [(each, kind.POSITIONAL_ONLY) for each in spec.posonlyargs] + [
            (each, kind.POSITIONAL_OR_KEYWORD) for each in spec.args
        ]
        if not keywords and len(arguments) == len(positional) and not (spec.vararg or spec.kwonlyargs or spec.kwarg):
            return {name.arg: argument for (name, _), argument in zip(positional, arguments, strict=True)}
        defaults = dict(zip([name.arg for name, _ in reversed(positional)], reversed(closure.defaults), strict=False))
        defaults |= closure.keyword_defaults
        listed = [
            *positional,
            (spec.vararg, kind.VAR_POSITIONAL),
            *((each, kind.KEYWORD_ONLY) for each in spec.kwonlyargs),
            (spec.kwarg, kind.VAR_KEYWORD),
        ]
        parameters = [kind(name.arg, how, default=defaults.get(name.arg, kind.empty)) for name, how in listed if name]
        try:
            bound = inspect.Signature(parameters).bind(*arguments, **keywords)
        except TypeError as error:
            self.trace.fault(TRUE, f"TypeError: {getattr(closure.definition, 'name', 'lambda')}(): {error}")
            raise
        bound.apply_defaults()
        given = dict(bound.arguments)
        if spec.vararg:
            given[spec.vararg.arg] = self.collections.new(tuple, [(TRUE, each) for each in given[spec.vararg.arg]])
        if spec.kwarg:
            given[spec.kwarg.arg] = self.call(dict, [], given[spec.kwarg.arg])
        return given

    def _with_exits(self, run: Callable[[_Exits], bool]) -> tuple[_Exits, bool]:
        exits = _Exits(len(self.trace.path) + 1)
        return exits, any(self.trace.under(exits.none_taken, lambda: run(exits)))

    def _block(self, statements: Sequence[ast.stmt], frame: Frame, targets: Targets) -> bool:
        """Returns whether control can reach the end."""
        return all(self._statement(statement, frame, targets) for statement in statements)

    def _statement(self, node: ast.stmt, frame: Frame, targets: Targets) -> bool:
        self.spend()
        self.at(node, frame)
        match node:
            case ast.Return() | ast.Break() | ast.Continue():
                value = self.value(node.value, frame) if isinstance(node, ast.Return) and node.value else None
                exits = targets[type(node)]
                exits.taken.append((self.trace.reached(exits.depth), frame.locals, value))
                return False
            case ast.If():
                bodies = (functools.partial(self._block, body, frame, targets) for body in (node.body, node.orelse))
                return self._fork(self.condition(node.test, frame), frame, *bodies)
            case ast.For() | ast.While():
                breaks, completes = self._with_exits(functools.partial(self._loop, node, frame, targets))
                return breaks.join(frame, completes)
            case ast.Assign() | ast.AnnAssign() if node.value is not None:
                value = self.value(node.value, frame)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self.store(target, value, frame)
            case ast.AugAssign():
                self._update(node, frame)
            case ast.Expr():
                self.value(node.value, frame)
            case ast.FunctionDef(decorator_list=[]):
                frame.locals[node.name] = self.closure(node, frame)
            case ast.Assert():
                self.trace.fault(
                    ir.not_(self.condition(node.test, frame)), f"AssertionError: {ast.unparse(node.test)[:80]}"
                )
            case ast.Raise():
                self.trace.fault(TRUE, ast.unparse(node)[:120])
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                raise Unsupported(f"`{ast.unparse(node).split()[0].rstrip(':')}` statements are not compiled")
        return True

    def _update(self, node: ast.AugAssign, frame: Frame) -> None:
        old, operand = self.value(node.target, frame), self.value(node.value, frame)
        self.at(node, frame)
        if isinstance(old, Series) and old.kind is list and isinstance(node.op, ast.Add):
            self.collections.add(old, self.collections.collect(list, operand).items)
            return
        examples = [] if isinstance(old, Opaque | values.Number) else values.possible(plain(old))
        if getattr(old, "kind", tuple) is not tuple or any(
            hasattr(each, "__setitem__") or isinstance(each, set) for each in examples
        ):
            raise Unsupported("it changes a collection in place")
        self.store(node.target, self.binary(node.op, old, operand), frame)

    def _fork(self, condition: Node, frame: Frame, chosen: Callable[[], bool], otherwise: Callable[[], bool]) -> bool:
        before, ends = frame.locals, []
        for guard, run in ((condition, chosen), (ir.not_(condition), otherwise)):
            frame.locals = dict(before)
            if any(self.trace.under(guard, run)):
                ends.append(frame.locals)
        frame.locals = merge_locals(condition, *ends) if len(ends) == 2 else next(iter(ends), before)
        return bool(ends)

    def _loop(self, node: ast.For | ast.While, frame: Frame, targets: Targets, breaks: _Exits) -> bool:
        """Returns whether the loop, with its `else`, can end other than by `break`."""

        def round_() -> bool:
            inner = lambda continues: self._block(
                node.body, frame, targets | {ast.Break: breaks, ast.Continue: continues}
            )
            continues, falls_through = self._with_exits(inner)
            return continues.join(frame, falls_through)

        if isinstance(node, ast.For):
            completes = not self.collections.each(
                self.value(node.iter, frame), functools.partial(self._item_round, node, frame, round_)
            )
        else:
            ends, _ = self._with_exits(functools.partial(self._rounds, node, frame, round_))
            completes = ends.join(frame, False)
        return completes and self._block(node.orelse, frame, targets)

    def _item_round(self, node: ast.For, frame: Frame, round_: Callable[[], bool], present: Node, item: Any) -> bool:
        def visit() -> bool:
            self.store(node.target, item, frame)
            return round_()

        before = frame.locals
        frame.locals = dict(before)
        goes_on = any(self.trace.under(TRUE, visit))
        frame.locals = merge_locals(present, frame.locals, before) if goes_on else before
        return not goes_on and present is TRUE

    def _rounds(self, node: ast.While, frame: Frame, round_: Callable[[], bool], ends: _Exits) -> bool:
        while len(ends.taken) <= _MOST_UNCERTAIN_ROUNDS:
            holds = self.condition(node.test, frame)
            if holds is not TRUE:
                ends.taken.append((ir.not_(holds), dict(frame.locals), None))
            if holds is FALSE or ends.none_taken() is FALSE or not round_():
                return False
        self.at(node, frame)
        raise Unsupported("how often this loop runs depends on the state, with no bound that can be seen")


@functools.lru_cache(maxsize=1024)
def _own_names(node: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    if any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node)):
        raise Unsupported(f"{getattr(node, 'name', 'a lambda')} is a generator function")
    return assigned_names(node)
