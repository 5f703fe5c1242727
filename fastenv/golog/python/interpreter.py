"""Python's statements. Both sides of a branch are evaluated, and what they leave behind is merged."""

import ast
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Trace, Unreachable
from fastenv.golog.python import methods, scopes
from fastenv.golog.python.expressions import SYMBOLS, Expressions
from fastenv.golog.python.objects import (
    Closure,
    Frame,
    Opaque,
    Series,
    Stream,
    Unsupported,
    Visit,
    certain,
    first_of,
    kind_of,
    merge_locals,
)
from fastenv.golog.python.operators import binary, compare
from fastenv.golog.python.repetition import Round, must_repeat, round_of, variables_of
from fastenv.golog.python.state import GologState

Locals = dict[str, Any]
_MOST_CALLS = 100  # within calls
_MOST_UNCERTAIN_ROUNDS = 128  # of a `while` whose end depends on the state


@dataclasses.dataclass
class _Exits:
    """The `return`s of a call, `break`s of a loop or `continue`s of one round. The first that holds is taken."""

    depth: int  # of the path, just inside
    taken: list[tuple[Node, Locals, Any]] = dataclasses.field(default_factory=list)

    def none_taken(self) -> Node:
        return ir.not_(ir.any_of(holds for holds, _, _ in self.taken))

    def join(self, frame: Frame, falls_through: bool) -> bool:
        """Merge the locals of every way out. Returns whether there is any."""
        ways = [(holds, held) for holds, held, _ in self.taken] + [(TRUE, frame.locals)] * falls_through
        if ways:
            frame.locals = first_of(ways, merge_locals)
        return bool(ways)


Targets = dict[type, Any]  # the exits of `return`, `break` and `continue`, and the visit of `yield`


class Interpreter(Expressions):
    def __init__(self, trace: Trace, initial_state: GologState, may_write: bool) -> None:
        super().__init__(trace, initial_state, may_write)
        self._running: list[tuple[Closure, Round, int]] = []  # calls, each with the number of writes before it

    def run(self, closure: Closure, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        node, given = closure.definition, self._bound(closure, arguments, keywords)
        frame = Frame(closure.function, scopes.own_names(node), closure.parent, dict(given))
        if scopes.is_generator(node):
            return Stream(lambda visit, _: self._generate(closure, given, frame, visit))
        if isinstance(node, ast.Lambda):
            return self._inside(closure, given, lambda: self.value(node.body, frame))
        return self._inside(closure, given, lambda: self._returned(node.body, frame, {}))

    def _inside(self, closure: Closure, given: Locals, evaluate: Callable[[], Any]) -> Any:
        if len(self._running) >= _MOST_CALLS:
            raise Unsupported(f"calls nest deeper than {_MOST_CALLS}, or how deep depends on the state")
        caller, is_recursive = self.where, any(each is closure for each, _, _ in self._running)
        this = round_of(given | {"": closure}) if is_recursive else {}
        self._running.append((closure, this, len(self.trace.writes)))
        try:
            if is_recursive:
                self._stop_endless_recursion(closure)
            result = evaluate()
        finally:
            self._running.pop()
        self.where = caller or self.where
        return result

    def _stop_endless_recursion(self, closure: Closure) -> None:
        if self.trace.reached() is FALSE:
            raise Unreachable
        rounds, writes = zip(*(call[1:] for call in self._running if call[0] is closure and call[1]), strict=True)
        if not scopes.is_generator(closure.definition) and must_repeat(rounds, self.trace, writes[0], None):
            self.trace.fault(TRUE, "RecursionError: this recursion never ends")

    def _returned(self, body: Sequence[ast.stmt], frame: Frame, targets: Targets) -> Any:
        returns, ends = self._with_exits(lambda exits: self._block(body, frame, targets | {ast.Return: exits}))
        if frame.outlives_call:
            returns.join(frame, ends)
        return first_of([(holds, value) for holds, _, value in returns.taken] + [(TRUE, None)] * ends)

    def _generate(self, closure: Closure, given: Locals, frame: Frame, visit: Visit) -> bool:
        """Run a generator function, with the consumer's work in place of each `yield`."""
        if not isinstance(closure.definition, ast.FunctionDef):
            raise Unsupported("a lambda yields")
        body, depth, stopped = closure.definition.body, len(self.trace.path), False

        def give(item: Any) -> bool:
            nonlocal stopped
            present, running, self._running = self.trace.reached(depth), self._running, outside
            try:
                stopped = any(self.trace.under(TRUE, lambda: visit(present, item))) and present is TRUE
            finally:
                self._running = running
            return stopped

        outside = list(self._running)
        self.trace.under(
            TRUE, lambda: self._inside(closure, given, lambda: self._returned(body, frame, {ast.Yield: give}))
        )
        return stopped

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
            given[spec.vararg.arg] = self.containers.new(tuple, certain(given[spec.vararg.arg]))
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
                exits.taken.append((self.trace.reached(exits.depth), dict(frame.locals), value))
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
            case ast.Expr(value=ast.Yield(value=item)):
                return not targets[ast.Yield](item and self.value(item, frame))
            case ast.Expr(value=ast.YieldFrom(value=items)):
                return not self.containers.each(self.value(items, frame), lambda _, item: targets[ast.Yield](item))
            case ast.Match():
                return self._match(self.value(node.subject, frame), node.cases, frame, targets)
            case ast.Delete(targets=[ast.Subscript() as target]):
                owner, index = self.value(target.value, frame), self.value(target.slice, frame)
                self.containers.cases(owner, lambda option: methods.delete_item(self.containers, option, index))
            case ast.Import() | ast.ImportFrom(level=0):
                self._import(node, frame)
            case ast.Global() if frame.parent is None:
                pass
            case ast.Expr():
                self.value(node.value, frame)
            case ast.FunctionDef(decorator_list=[]):
                frame.locals[node.name] = self.closure(node, frame)
            case ast.Assert():
                fails = ir.not_(self.condition(node.test, frame)) if __debug__ else FALSE
                self.trace.fault(fails, f"AssertionError: {ast.unparse(node.test)[:80]}")
            case ast.Raise():
                self.trace.fault(TRUE, ast.unparse(node)[:120])
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                raise Unsupported(f"`{ast.unparse(node).split()[0].rstrip(':')}` statements are not compiled")
        return True

    def _import(self, node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
        for alias in node.names:
            module = getattr(node, "module", alias.name)
            if module not in sys.modules:
                raise Unsupported(f"it imports {module} for the first time")
            if isinstance(node, ast.ImportFrom):
                frame.locals[alias.asname or alias.name] = self.admit(getattr(sys.modules[module], alias.name))
            else:
                top = module.partition(".")[0]
                frame.locals[alias.asname or top] = sys.modules[module if alias.asname else top]

    def _update(self, node: ast.AugAssign, frame: Frame) -> None:
        target, op = node.target, SYMBOLS[type(node.op)]

        def updated(old: Any) -> Any:
            operand = self.value(node.value, frame)
            self.at(node, frame)
            return self.containers.cases(old, lambda option: self._in_place(op, option, operand))

        if isinstance(target, ast.Name):
            self.store(target, updated(self.value(target, frame)), frame)
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value, frame)
            self.set_attribute(target, owner, updated(self.attribute(owner, target.attr)))
        else:
            owner, index = self.value(target.value, frame), self.value(target.slice, frame)
            self.set_item(owner, index, updated(self.containers.item(owner, index)))

    def _in_place(self, op: str, old: Any, operand: Any) -> Any:
        fits = kind_of(old) is not set or kind_of(operand) in (set, frozenset)
        if isinstance(old, Series) and (old.kind, op) in methods.IN_PLACE and fits:
            methods.call_method(self.containers, old, methods.IN_PLACE[old.kind, op], [operand])
            return old
        kinds = {kind_of(old)} if isinstance(old, Opaque) else values.types_of(old)
        if any(hasattr(kind, name) for kind in kinds for name in ("__setitem__", "__ior__", "__iadd__", "__isub__")):
            raise Unsupported("it changes a collection or an array in place")
        return binary(self.containers, op, old, operand)

    def _match(self, subject: Any, cases: Sequence[ast.match_case], frame: Frame, targets: Targets) -> bool:
        if not cases:
            return True
        case = cases[0]
        holds = self.trace.every(
            [
                lambda: self._fits(subject, case.pattern, frame),
                lambda: self.condition(case.guard, frame) if case.guard else TRUE,
            ]
        )
        body = functools.partial(self._block, case.body, frame, targets)
        return self._fork(holds, frame, body, lambda: self._match(subject, cases[1:], frame, targets))

    def _fits(self, subject: Any, pattern: ast.pattern, frame: Frame) -> Node:
        match pattern:
            case ast.MatchValue():
                return self.containers.truth(compare(self.containers, "==", subject, self.value(pattern.value, frame)))
            case ast.MatchSingleton():
                return self.containers.is_same(subject, pattern.value)
            case ast.MatchOr():
                return ir.any_of(self._fits(subject, each, frame) for each in pattern.patterns)
            case ast.MatchAs(pattern=None, name=None):
                return TRUE
            case ast.MatchSequence() if kind_of(subject) in (list, tuple):
                count = len(pattern.patterns)
                if not any(isinstance(each, ast.MatchStar) for each in pattern.patterns):

                    def parts_fit() -> Node:
                        both = zip(self.containers.unpacked(subject, count), pattern.patterns, strict=True)
                        return ir.all_of(self._fits(part, each, frame) for part, each in both)

                    length = self.containers.length(subject)
                    return self.trace.every([lambda: self.containers.equal(length, count), parts_fit])
        raise Unsupported(f"the pattern `{ast.unparse(pattern)[:60]}` is not compiled")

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

        def body(continues: _Exits) -> bool:
            return self._block(node.body, frame, targets | {ast.Break: breaks, ast.Continue: continues})

        def round_() -> bool:
            continues, falls_through = self._with_exits(body)
            return continues.join(frame, falls_through)

        if isinstance(node, ast.For):
            completes = not self.containers.each(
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
        rounds: list[Round] = []
        steering, writes, uncertain = scopes.steering_names(node), len(self.trace.writes), 0
        # A loop in a generator function may be left by its consumer, so it can repeat itself and still end.
        may_be_endless = not any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
        while uncertain <= _MOST_UNCERTAIN_ROUNDS:
            rounds = [*rounds[:uncertain], round_of(variables_of(frame, node))]
            if may_be_endless and must_repeat(rounds, self.trace, writes, steering):
                self.at(node, frame)
                self.trace.fault(TRUE, "this loop never ends")
            holds = self.condition(node.test, frame)
            if holds is not TRUE:
                ends.taken.append((ir.not_(holds), dict(frame.locals), None))
            uncertain += holds is not TRUE or isinstance(node.test, ast.Constant)
            if holds is FALSE or self.trace.reached() is FALSE or not round_():
                return False
        self.at(node, frame)
        raise Unsupported("how often this loop runs depends on the state, with no bound that can be seen")
