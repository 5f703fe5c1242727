"""Python's expressions."""

import ast
import builtins
import functools
import operator
from collections.abc import Sequence
from typing import Any

from fastenv.golog import limits
from fastenv.golog.errors import within
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.python import methods, reductions
from fastenv.golog.python.calls import Calls
from fastenv.golog.python.objects import (
    MISSING,
    Closure,
    Either,
    FluentHandle,
    Frame,
    Item,
    Series,
    Stream,
    Unsupported,
    Visit,
    certain,
    kind_of,
    merge,
    pair,
    parts,
    plain,
    resolve,
)
from fastenv.golog.python.operators import binary, compare
from fastenv.golog.python.scopes import names_in

SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>", ast.MatMult: "@"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
_UNARY: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_CONVERSIONS: dict[int, Any] = {-1: lambda value: value, ord("s"): str, ord("r"): repr, ord("a"): ascii}
_KINDS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set, ast.ListComp: list, ast.SetComp: set}


class _Comprehension(Frame):
    """Its variables hold the item being visited. Once the loop is over, which item that was may depend on the state."""

    is_stale = False


class Expressions(Calls):
    where = ""  # the file and line being evaluated
    _evaluations = 0

    def at(self, node: ast.expr | ast.stmt, frame: Frame) -> None:
        self.where = f"{frame.function.__code__.co_filename}, line {node.lineno}"

    def spend(self) -> None:
        self._evaluations = within(self._evaluations + 1, 5 * limits.EVALUATIONS, "or more steps in one callback")

    def condition(self, node: ast.expr, frame: Frame) -> Node:
        """The truth of an expression, which for `and`, `or` and `not` is simpler than its value."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return ir.not_(self.condition(node.operand, frame))
        if not isinstance(node, ast.BoolOp):
            return self.containers.truth(self.value(node, frame))
        is_and = isinstance(node.op, ast.And)

        def goes_on(part: ast.expr) -> Node:
            return _signed(self.condition(part, frame), is_and)

        return _signed(self.trace.every(functools.partial(goes_on, part) for part in node.values), is_and)

    def value(self, node: ast.expr, frame: Frame) -> Any:
        self.spend()
        containers = self.containers
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._name(node, frame)
            case ast.NamedExpr():
                return self._named(node, frame)
            case ast.BoolOp():
                return self._boolean(isinstance(node.op, ast.And), node.values, frame)
            case ast.UnaryOp(op=ast.Not()):
                return values.boolean(self.condition(node, frame))
            case ast.IfExp():
                chosen, otherwise = (functools.partial(self.value, part, frame) for part in (node.body, node.orelse))
                return self.trace.branch(self.condition(node.test, frame), chosen, otherwise, merge)
            case ast.Compare():
                return self._chain(self.value(node.left, frame), node.ops, node.comparators, frame)
            case ast.Tuple() | ast.List() | ast.Set():
                return containers.new(_KINDS[type(node)], self._elements(node.elts, frame))
            case ast.Dict():
                return self._dictionary(node, frame)
            case ast.GeneratorExp():
                return self._comprehension(node.elt, node.generators, frame)
            case ast.ListComp() | ast.SetComp():
                stream = self._comprehension(node.elt, node.generators, frame)
                return containers.new(_KINDS[type(node)], containers.items(stream, isinstance(node, ast.ListComp)))
            case ast.DictComp():
                element = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
                return containers.new(dict, containers.pairs(self._comprehension(element, node.generators, frame)))
            case ast.Lambda():
                return self.closure(node, frame)
            case ast.Call():
                return self._call(node, frame)
        return self._operation(node, frame)

    def _operation(self, node: ast.expr, frame: Frame) -> Any:
        """Expressions that evaluate all their parts, and then do one thing."""

        def operands(*nodes: ast.expr | None) -> list[Any]:
            found = [part and self.value(part, frame) for part in nodes]
            self.at(node, frame)
            return found

        match node:
            case ast.Attribute():
                return self.attribute(operands(node.value)[0], node.attr)
            case ast.Subscript():
                return self.containers.item(*operands(node.value, node.slice))
            case ast.BinOp():
                return binary(self.containers, SYMBOLS[type(node.op)], *operands(node.left, node.right))
            case ast.UnaryOp():
                operand = plain(*operands(node.operand))
                if isinstance(node.op, ast.USub) and isinstance(operand, values.Number):
                    return self.trace.arithmetic("*", -1, operand)
                return self.trace.apply(_UNARY[type(node.op)], operand)
            case ast.Slice():
                return self.trace.apply(slice, *map(plain, operands(node.lower, node.upper, node.step)))
            case ast.JoinedStr():
                return self.trace.apply(lambda *pieces: "".join(pieces), *operands(*node.values))
            case ast.FormattedValue():
                shown, spec = operands(node.value, node.format_spec)
                convert = _CONVERSIONS[node.conversion]
                if isinstance(shown, FluentHandle) and spec is None:
                    shown, convert = self.attribute(shown, "value"), str
                return self.trace.apply(lambda value, how: format(convert(value), how or ""), plain(shown), spec)
        self.at(node, frame)
        raise Unsupported(f"`{ast.unparse(node)[:60]}` is a kind of expression that is not compiled")

    def closure(self, node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Closure:
        frame.outlives_call = True
        defaults = tuple(self.value(default, frame) for default in node.args.defaults)
        named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        keyword_defaults = {name.arg: self.value(default, frame) for name, default in named if default is not None}
        return Closure(node, frame.function, frame, defaults, keyword_defaults)

    def store(self, target: ast.expr, value: Any, frame: Frame) -> None:
        self.at(target, frame)
        match target:
            case ast.Name() if target.id in frame.own_names:
                frame.locals[target.id] = value
            case ast.Tuple() | ast.List():
                for part, item in zip(target.elts, self._unpacked(target.elts, value), strict=True):
                    self.store(part.value if isinstance(part, ast.Starred) else part, item, frame)
            case ast.Attribute():
                self.set_attribute(target, self.value(target.value, frame), value)
            case ast.Subscript():
                self.set_item(self.value(target.value, frame), self.value(target.slice, frame), value)
            case _:
                raise Unsupported(f"it assigns to `{ast.unparse(target)[:60]}`, which is not its own variable")

    def set_attribute(self, target: ast.Attribute, owner: Any, value: Any) -> None:
        def assign(fluent: Any) -> None:
            if target.attr != "value" or not isinstance(fluent, FluentHandle):
                raise Unsupported(f"it assigns to `{ast.unparse(target)[:60]}`, which is not a fluent's value")
            self.assign(fluent, value, ignoring_strays=False)

        self.containers.cases(owner, assign)

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        self.containers.cases(owner, lambda option: methods.set_item(self.containers, option, index, value))

    def _unpacked(self, targets: Sequence[ast.expr], value: Any) -> list[Any]:
        stars = [index for index, target in enumerate(targets) if isinstance(target, ast.Starred)]
        if not stars:
            return self.containers.unpacked(value, len(targets))
        listed, after = Series(list, self.containers.items(value)), stars[0] + 1 - len(targets)
        short = self.trace.compare("<", self.containers.length(listed), len(targets) - 1)
        self.trace.fault(values.truth(short), "ValueError: there are too few values to unpack")
        indices = *range(stars[0]), slice(stars[0], after or None), *range(after, 0)
        return [self.containers.item(listed, index) for index in indices]

    def _name(self, node: ast.Name, frame: Frame) -> Any:
        name, function = node.id, frame.function
        if (owner := frame.owner_of(name)) is not None:
            if isinstance(owner, _Comprehension) and owner.is_stale:
                raise Unsupported(f"{name} is read after its comprehension has ended")
            value, unbound = resolve(owner.locals.get(name, MISSING))
        else:
            self.at(node, frame)
            if name in function.__code__.co_freevars and function.__closure__:
                value = function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
            elif name.startswith("__") and not name.endswith("__"):
                raise Unsupported(f"{name} is a private name")
            else:
                value = function.__globals__.get(name, vars(builtins).get(name, MISSING))
            value, unbound = (value, TRUE) if value is MISSING else (self.admit(value), FALSE)
        if unbound is not FALSE:
            self.at(node, frame)
            self.trace.fault(unbound, f"NameError: {name} has no value")
        return value

    def _named(self, node: ast.NamedExpr, frame: Frame) -> Any:
        name, value, owner = node.target.id, self.value(node.value, frame), frame
        while isinstance(owner, _Comprehension) and owner.parent:
            owner = owner.parent
        if self.trace.loops or name not in owner.own_names:
            raise Unsupported(f"it assigns to `{name}`, which is not its own variable")
        # Only statements fork the locals, so the path has to say whether this assignment happened.
        owner.locals[name] = Either(self.trace.reached(), value, owner.locals.get(name, MISSING))
        return value

    def _boolean(self, is_and: bool, operands: Sequence[ast.expr], frame: Frame) -> Any:
        first = self.value(operands[0], frame)
        if len(operands) == 1:
            return first
        goes_on = _signed(self.containers.truth(first), is_and)
        kept = not is_and if kind_of(first) is bool else first
        rest = functools.partial(self._boolean, is_and, operands[1:], frame)
        return self.trace.branch(goes_on, rest, lambda: kept, merge)

    def _chain(self, left: Any, ops: Sequence[ast.cmpop], nodes: Sequence[ast.expr], frame: Frame) -> Any:
        op, right, containers = ops[0], self.value(nodes[0], frame), self.containers
        self.at(nodes[0], frame)
        if isinstance(op, ast.In | ast.NotIn):
            if isinstance(right, Stream):
                inside = reductions.any_(containers, right, functools.partial(containers.equal, left))
            else:
                inside = containers.contains(right, left)
            result = values.boolean(_signed(inside, isinstance(op, ast.In)))
        elif isinstance(op, ast.Is | ast.IsNot):
            result = values.boolean(_signed(containers.is_same(left, right), isinstance(op, ast.Is)))
        else:
            result = compare(containers, SYMBOLS[type(op)], left, right)
        if len(ops) == 1:
            return result
        rest = functools.partial(self._chain, right, ops[1:], nodes[1:], frame)
        return self.trace.branch(containers.truth(result), rest, lambda: kind_of(result) is not bool and result, merge)

    def _elements(self, nodes: Sequence[ast.expr], frame: Frame) -> list[Item]:
        items: list[Item] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.containers.items(self.value(node.value, frame))
            else:
                items.append((TRUE, self.value(node, frame)))
        return items

    def _dictionary(self, node: ast.Dict, frame: Frame) -> Series:
        items: list[Item] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                items += self.containers.pairs(self.value(value, frame))
            else:
                items += certain([pair(self.value(key, frame), self.value(value, frame))])
        return self.containers.new(dict, items)

    def _call(self, node: ast.Call, frame: Frame) -> Any:
        function, arguments = self.value(node.func, frame), self._elements(node.args, frame)
        keywords: list[Item] = []
        for keyword in node.keywords:
            given = self.value(keyword.value, frame)
            keywords += certain([pair(keyword.arg, given)]) if keyword.arg else self.containers.pairs(given)
        self.at(node, frame)
        named = dict(parts(item) for _, item in keywords)
        if any(present is not TRUE for present, _ in arguments + keywords) or set(map(type, named)) - {str}:
            raise Unsupported("which arguments are given depends on the state")
        if len(named) < len(keywords):
            self.trace.fault(TRUE, "TypeError: a keyword argument is given twice")
        return self.call(function, [argument for _, argument in arguments], named)

    def _comprehension(self, element: ast.expr, clauses: list[ast.comprehension], frame: Frame) -> Stream:
        frame.outlives_call = True
        inner = _Comprehension(frame.function, frozenset(names_in(clause.target for clause in clauses)), frame)
        source, loops, was_certain = self.value(clauses[0].iter, frame), self.trace.loops, True

        def member(number: int, visit: Visit, ordered: bool, outer: Node, present: Node, item: Any) -> bool:
            nonlocal was_certain
            was_certain &= ir.and_(outer, present) is TRUE
            self.store(clauses[number].target, item, inner)
            kept = self.trace.every(functools.partial(self.condition, test, inner) for test in clauses[number].ifs)
            there = ir.and_(outer, present, kept)

            def go_on() -> Any:
                if number == len(clauses) - 1:
                    return visit(there, self.value(element, inner))
                following = self.value(clauses[number + 1].iter, inner)
                deeper = functools.partial(member, number + 1, visit, ordered, there)
                return self.containers.each(following, deeper, ordered)

            return any(self.trace.under(kept, go_on)) and there is TRUE

        def each(visit: Visit, ordered: bool) -> bool:
            if loops != self.trace.loops:
                raise Unsupported("an iterator is used twice")
            stopped = self.containers.each(source, functools.partial(member, 0, visit, ordered, TRUE), ordered)
            inner.is_stale = not was_certain
            return stopped

        return Stream(each, source, lambda item, visit: member(0, visit, False, TRUE, TRUE, item))


def _signed(holds: Node, positive: bool) -> Node:
    return holds if positive else ir.not_(holds)
