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
from fastenv.golog.python.calls import FLUENTS, Calls
from fastenv.golog.python.objects import (
    UNBOUND,
    Closure,
    FluentHandle,
    Frame,
    Opaque,
    Series,
    Stream,
    Unsupported,
    Visit,
    merge,
    plain,
    resolve,
)

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OTHER_OPERATORS: dict[type, Any] = {
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_CONVERSIONS: dict[int, Any] = {-1: lambda value: value, ord("s"): str, ord("r"): repr, ord("a"): ascii}
_KINDS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set, ast.ListComp: list, ast.SetComp: set}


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
            return self.collections.truth(self.value(node, frame))
        sign = (lambda holds: holds) if isinstance(node.op, ast.And) else ir.not_
        return sign(self.trace.every(lambda part=part: sign(self.condition(part, frame)) for part in node.values))  # type: ignore[misc]

    def value(self, node: ast.expr, frame: Frame) -> Any:
        self.spend()
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._name(node, frame)
            case ast.BoolOp():
                return self._boolean(isinstance(node.op, ast.And), node.values, frame)
            case ast.UnaryOp(op=ast.Not()):
                return values.boolean(self.condition(node, frame))
            case ast.IfExp():
                chosen, otherwise = (functools.partial(self.value, part, frame) for part in (node.body, node.orelse))
                return self.trace.branch(self.condition(node.test, frame), chosen, otherwise, merge)
            case ast.Compare():
                return self._chain(
                    self.value(node.left, frame), list(zip(node.ops, node.comparators, strict=True)), frame
                )
            case ast.Tuple() | ast.List() | ast.Set():
                return self.collections.new(_KINDS[type(node)], self._elements(node.elts, frame))
            case ast.GeneratorExp():
                return self._comprehension(node.elt, node.generators, frame)
            case ast.ListComp() | ast.SetComp():
                return self.collections.collect(
                    _KINDS[type(node)], self._comprehension(node.elt, node.generators, frame)
                )
            case ast.DictComp():
                pairs = self._comprehension(
                    ast.copy_location(ast.Tuple([node.key, node.value]), node), node.generators, frame
                )
                return self.call(dict, [pairs], {})
            case ast.Lambda():
                return self.closure(node, frame)
            case ast.Call():
                return self._call(node, frame)
        return self._operation(node, frame)

    def _operation(self, node: ast.expr, frame: Frame) -> Any:
        """Expressions that evaluate all their parts, and then do one thing."""
        kinds = (
            ast.Attribute,
            ast.Subscript,
            ast.Slice,
            ast.BinOp,
            ast.UnaryOp,
            ast.JoinedStr,
            ast.FormattedValue,
            ast.Dict,
        )
        parts: list[Any] = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        if isinstance(node, ast.Slice):
            parts = [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]
        if not isinstance(node, kinds) or (isinstance(node, ast.Dict) and None in node.keys):
            self.at(node, frame)
            raise Unsupported(f"`{ast.unparse(node)[:60]}` is a kind of expression that is not compiled")
        operands = [self.value(part, frame) for part in parts]
        self.at(node, frame)
        match node:
            case ast.Attribute():
                return self.attribute(operands[0], node.attr)
            case ast.Subscript():
                return self._item(*operands)
            case ast.BinOp():
                return self.binary(node.op, *operands)
            case ast.UnaryOp(op=ast.USub()) if isinstance(operands[0], values.Number):
                return self.trace.arithmetic("*", -1, operands[0])
            case ast.UnaryOp():
                return self.trace.apply(_OTHER_OPERATORS[type(node.op)], plain(operands[0]))
            case ast.Slice():
                return self.trace.apply(slice, *map(plain, operands))
            case ast.JoinedStr():
                return self.trace.apply(lambda *pieces: "".join(pieces), *operands)
            case ast.FormattedValue():
                convert = _CONVERSIONS[node.conversion]
                shown = (
                    self.attribute(operands[0], "value")
                    if isinstance(operands[0], FluentHandle)
                    else plain(operands[0])
                )
                return self.trace.apply(lambda value, *spec: format(convert(value), *spec), shown, *operands[1:])
        half = len(operands) // 2
        return self.trace.apply(
            lambda *parts: dict(zip(parts[:half], parts[half:], strict=True)), *map(plain, operands)
        )

    def binary(self, op: ast.operator, left: Any, right: Any) -> Any:
        kinds = {each.kind if isinstance(each, Series) else type(each) for each in (left, right)}
        if isinstance(op, ast.Add) and kinds in ({list}, {tuple}):
            first, second = (self.collections.collect(list, each).items for each in (left, right))
            return self.collections.new(kinds.pop(), first + second)
        if type(op) in _ARITHMETIC:
            return self.trace.arithmetic(_ARITHMETIC[type(op)], plain(left), plain(right))
        return self.trace.apply(_OTHER_OPERATORS[type(op)], plain(left), plain(right))

    def closure(self, node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Closure:
        frame.outlives_call = True
        defaults = tuple(self.value(default, frame) for default in node.args.defaults)
        named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        keyword_defaults = {name.arg: self.value(default, frame) for name, default in named if default is not None}
        return Closure(node, frame.function, frame, defaults, keyword_defaults)

    def store(self, target: ast.expr, value: Any, frame: Frame) -> None:
        self.at(target, frame)
        if isinstance(target, ast.Name):
            frame.locals[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List) and not any(
            isinstance(each, ast.Starred) for each in target.elts
        ):
            for part, item in zip(target.elts, self._unpacked(value, len(target.elts)), strict=True):
                self.store(part, item, frame)
        elif (
            isinstance(target, ast.Attribute)
            and target.attr == "value"
            and isinstance(owner := self.value(target.value, frame), FluentHandle)
        ):
            self.assign(owner, value, ignoring_strays=False)
        else:
            raise Unsupported(f"it assigns to `{ast.unparse(target)[:60]}`, which is neither a variable nor a fluent")

    def _unpacked(self, value: Any, count: int) -> list[Any]:
        items = self.collections.collect(list, value).items
        surplus = ir.compare("!=", functools.reduce(ir.add, (there for there, _ in items), FALSE), ir.constant(count))
        self.trace.fault(surplus, f"ValueError: there are not {count} values to unpack")
        if len(items) == count:
            return [item for _, item in items]
        return [self._item(Series(list, items), index) for index in range(count)]

    def _name(self, node: ast.Name, frame: Frame) -> Any:
        name, owner, function = node.id, frame, frame.function
        while name not in owner.own_names and owner.parent is not None:
            owner = owner.parent
        if name in owner.own_names:
            value, unbound = resolve(owner.locals.get(name, UNBOUND))
        elif name in function.__code__.co_freevars and function.__closure__:
            return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
        else:
            value = function.__globals__.get(name, vars(builtins).get(name, UNBOUND))
            unbound = ir.constant(value is UNBOUND)
        if unbound is not FALSE:
            self.at(node, frame)
            self.trace.fault(unbound, f"NameError: {name} has no value")
        return value

    def _boolean(self, is_and: bool, parts: Sequence[ast.expr], frame: Frame) -> Any:
        first = self.value(parts[0], frame)
        if len(parts) == 1:
            return first
        holds = self.collections.truth(first)
        if isinstance(first, values.Choice) and {type(each) for each in values.possible(first)} == {bool}:
            first = not is_and
        rest = functools.partial(self._boolean, is_and, parts[1:], frame)
        return self.trace.branch(holds if is_and else ir.not_(holds), rest, lambda: first, merge)

    def _chain(self, left: Any, links: list[tuple[ast.cmpop, ast.expr]], frame: Frame) -> Any:
        op, node = links[0]
        right = self.value(node, frame)
        self.at(node, frame)
        if isinstance(op, ast.In | ast.NotIn):
            result = _signed(self.collections.contains(right, left), isinstance(op, ast.In))
        elif isinstance(op, ast.Is | ast.IsNot):
            result = _signed(self._is(left, right), isinstance(op, ast.Is))
        elif (
            isinstance(op, ast.Eq | ast.NotEq)
            and any(isinstance(each, Series) for each in (left, right))
            and not _has_arrays(left, right)
        ):
            result = _signed(self.collections.equal(left, right), isinstance(op, ast.Eq))
        else:
            result = self.trace.compare(_COMPARISONS[type(op)], plain(left), plain(right))
        if len(links) == 1:
            return result
        return self.trace.branch(
            self.collections.truth(result), lambda: self._chain(right, links[1:], frame), lambda: False, merge
        )

    def _is(self, left: Any, right: Any) -> Node:
        if any(isinstance(each, Opaque | values.Number) for each in (left, right)):
            if not any(each is None or isinstance(each, bool) for each in (left, right)):
                raise Unsupported("`is` compares objects that exist only at run time")
            return FALSE
        return values.truth(self.trace.apply(operator.is_, left, right))

    def _item(self, owner: Any, index: Any) -> Any:
        if owner is FLUENTS:
            return self.fluent(index)
        index = plain(index)
        if (
            not isinstance(owner, Series)
            or owner.kind is set
            or not (owner.is_definite or (type(index) is int and index >= 0))
        ):
            return self.trace.apply(operator.getitem, plain(owner), index)
        if owner.is_definite:
            position = self.trace.apply(operator.getitem, range(len(owner.items)), index)
            if isinstance(position, range):
                return self.collections.new(owner.kind, [owner.items[each] for each in position])
            if any(isinstance(each, range) for each in values.possible(position)):
                return self.trace.apply(operator.getitem, plain(owner), index)
            options = [
                (values.truth(self.trace.compare("==", position, each)), owner.items[each][1])
                for each in values.possible(position)
            ]
        else:
            options, before = [], FALSE
            for there, item in owner.items:
                options.append((ir.and_(there, ir.compare("==", before, ir.constant(index))), item))
                before = ir.add(before, there)
            self.trace.fault(ir.compare("<=", before, ir.constant(index)), "IndexError: list index out of range")
        return functools.reduce(lambda rest, option: merge(*option, rest), reversed(options[:-1]), options[-1][1])

    def _elements(self, nodes: Sequence[ast.expr], frame: Frame) -> list[tuple[Node, Any]]:
        items: list[tuple[Node, Any]] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.collections.collect(list, self.value(node.value, frame)).items
            else:
                items.append((TRUE, self.value(node, frame)))
        return items

    def _call(self, node: ast.Call, frame: Frame) -> Any:
        function, arguments = self.value(node.func, frame), self._elements(node.args, frame)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            given = self.value(keyword.value, frame)
            if keyword.arg is None and not isinstance(given, dict):
                raise Unsupported("the keyword arguments depend on the state")
            keywords |= {keyword.arg: given} if keyword.arg else given
        self.at(node, frame)
        if any(there is not TRUE for there, _ in arguments):
            raise Unsupported("the number of arguments depends on the state")
        return self.call(function, [argument for _, argument in arguments], keywords)

    def _comprehension(self, element: ast.expr, clauses: list[ast.comprehension], frame: Frame) -> Stream:
        frame.outlives_call = True
        names = {name.id for clause in clauses for name in ast.walk(clause.target) if isinstance(name, ast.Name)}
        inner, source = Frame(frame.function, frozenset(names), frame), self.value(clauses[0].iter, frame)

        def member(number: int, visit: Visit, outer: Node, present: Node, item: Any) -> bool:
            self.store(clauses[number].target, item, inner)
            kept = self.trace.every(functools.partial(self.condition, test, inner) for test in clauses[number].ifs)
            there = ir.and_(outer, present, kept)

            def go_on() -> Any:
                if number == len(clauses) - 1:
                    return visit(there, self.value(element, inner))
                following = self.value(clauses[number + 1].iter, inner)
                return self.collections.each(following, functools.partial(member, number + 1, visit, there))

            return any(self.trace.under(kept, go_on)) and there is TRUE

        def each(visit: Visit) -> bool:
            return self.collections.each(source, functools.partial(member, 0, visit, TRUE))

        return Stream(each, source, lambda item, visit: member(0, visit, TRUE, TRUE, item))


def _signed(holds: Node, positive: bool) -> Any:
    return values.boolean(holds if positive else ir.not_(holds))


def _has_arrays(*operands: Any) -> bool:
    known = (
        each
        for operand in operands
        if not isinstance(operand, Opaque | values.Number)
        for each in values.possible(operand)
    )
    return any(hasattr(each, "__array_ufunc__") for each in known)
