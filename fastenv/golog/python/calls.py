"""Attributes and calls: of the state and its fluents, of built-in functions, and of other pure functions."""

import abc
import functools
import inspect
import operator
import types
from collections.abc import Iterator
from typing import Any

import gymnasium

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import TRUE
from fastenv.golog.ir.trace import Trace
from fastenv.golog.python import purity
from fastenv.golog.python.containers import MISSING, Collections
from fastenv.golog.python.objects import (
    Closure,
    FluentHandle,
    FluentsHandle,
    Method,
    Opaque,
    Series,
    StateHandle,
    Stream,
    Unsupported,
    Visit,
    merge,
    plain,
)
from fastenv.golog.python.source import definition
from fastenv.golog.python.state import GologState

STATE, FLUENTS = StateHandle(), FluentsHandle()


class Calls(abc.ABC):
    def __init__(self, trace: Trace, initial_state: GologState, may_write: bool) -> None:
        self.trace, self.initial_state, self.may_write = trace, initial_state, may_write
        self.numbers = {name: number for number, name in enumerate(initial_state.fluents)}
        self.collections = Collections(trace, self.numbers)  # type: ignore[arg-type]
        self._closures: dict[types.FunctionType, Closure] = {}

    @abc.abstractmethod
    def run(self, closure: Closure, arguments: list[Any], keywords: dict[str, Any]) -> Any: ...

    def fluent(self, name: Any) -> FluentHandle:
        number = values.as_choice(self.trace.apply(self.numbers.__getitem__, plain(name))).on_one_axis()
        return FluentHandle(tuple(number.entries), number.index)

    def assign(self, fluent: FluentHandle, value: Any, *, ignoring_strays: bool) -> None:
        if not self.may_write or self.trace.loops:
            raise Unsupported("only an effect or the reward function may change a fluent")
        code, inside = self.trace.code_for(fluent.fluents, fluent.position, plain(value))
        if not ignoring_strays:
            self.trace.fault(ir.not_(inside), "a fluent's value is set to something outside its domain")
        self.trace.write(fluent.fluents, fluent.position, code, inside)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, FluentHandle) and name == "value":
            return self.trace.read(owner.fluents, owner.position, after_writes=True)
        if isinstance(owner, FluentHandle) and name == "domain":
            objects = list(self.initial_state.fluents.values())
            return values.choice(owner.position, [objects[fluent].domain for fluent in owner.fluents])
        if owner is STATE and name == "fluents":
            return FLUENTS
        if isinstance(owner, Opaque) and owner is not STATE:
            return Method(owner, name)
        real = self.initial_state if owner is STATE else owner
        examples = [0.0] if isinstance(real, values.Number) else values.possible(real)
        if any(isinstance(example, gymnasium.Env) for example in examples):
            raise Unsupported("a callback reads an environment, which may change")
        kinds = [inspect.getattr_static(type(example), name, None) for example in examples]
        if not values.is_symbolic(real) and isinstance(kinds[0], property) and purity.is_users(kinds[0].fget):
            return self.call(kinds[0].fget, [owner], {})
        if any(
            isinstance(kind, property | functools.cached_property)
            for kind in kinds
            if not isinstance(real, types.ModuleType)
        ):
            raise Unsupported(f"the property {name} cannot be read")
        if values.is_symbolic(real) and any(map(callable, kinds)):
            return Method(real, name)
        found = self.trace.apply(getattr, real, name)
        if owner is STATE and isinstance(found, types.MethodType) and found.__self__ is real:
            return types.MethodType(found.__func__, STATE)
        return found

    def call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            return self.run(function, arguments, keywords)
        if isinstance(function, Method):
            return self._method(function.owner, function.name, arguments, keywords)
        if isinstance(function, values.Choice):
            return self._one_of(function.on_one_axis(), 0, arguments, keywords)
        if purity.is_users(function):
            return self.run(self._closure(function), arguments, keywords)
        if isinstance(function, functools.partial):
            return self.call(function.func, [*function.args, *arguments], function.keywords | keywords)
        if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
            return self.call(function.__wrapped__, arguments, keywords)
        if isinstance(function, types.MethodType) and purity.is_users(function.__func__):
            return self.call(function.__func__, [function.__self__, *arguments], keywords)
        if purity.is_users(own_call := inspect.getattr_static(type(function), "__call__", None)):
            return self.call(own_call, [function, *arguments], keywords)
        result = (
            self._built_in(function, arguments, keywords)
            if isinstance(function, type | types.BuiltinFunctionType)
            else MISSING
        )
        return self._pure(function, arguments, keywords) if result is MISSING else result

    def _closure(self, function: types.FunctionType) -> Closure:
        if function not in self._closures:
            node = definition(function)
            if node is None:
                error = Unsupported(f"{function.__name__} has no source, or its file has changed since it was imported")
                error.place = f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"
                raise error
            self._closures[function] = Closure(
                node, function, None, function.__defaults__ or (), function.__kwdefaults__ or {}
            )
        return self._closures[function]

    def _one_of(self, functions: values.Choice, index: int, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        this = functools.partial(self.call, functions.entries[index], arguments, keywords)
        if index == len(functions.entries) - 1:
            return this()
        later = functools.partial(self._one_of, functions, index + 1, arguments, keywords)
        return self.trace.branch(ir.compare("==", functions.index, ir.constant(index)), this, later, merge)

    def _pure(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Run a function on every combination of its arguments."""
        if (
            not purity.is_pure(function)
            or "out" in keywords
            or len(arguments) > getattr(function, "nin", len(arguments))
        ):
            raise Unsupported(f"{getattr(function, '__qualname__', function)} may have side effects")
        return self._tabulated(function, arguments, keywords)

    def _tabulated(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        given = [
            self.collections.collect(list, each) if isinstance(each, Stream) else each
            for each in (*arguments, *keywords.values())
        ]
        for each in given:
            if isinstance(each, Iterator) or (
                callable(each) and not isinstance(each, type) and not purity.is_pure(each)
            ):
                raise Unsupported(f"{each!r} is passed to a function that cannot be read")
        gave_iterator = False

        def run(*operands: Any) -> Any:
            nonlocal gave_iterator
            result = function(
                *operands[: len(arguments)], **dict(zip(keywords, operands[len(arguments) :], strict=True))
            )
            gave_iterator |= isinstance(result, Iterator)
            return list(result) if isinstance(result, Iterator) else result

        result = self.trace.apply(run, *map(plain, given))
        return self._stream(result) if gave_iterator else result

    def _stream(self, iterable: Any) -> Stream:
        return Stream(functools.partial(self.collections.each, iterable))

    def _method(self, owner: Any, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        collections = self.collections
        match owner, name, [*arguments, *keywords.values()]:
            case FluentHandle(), "set_value", [value]:
                return self.assign(owner, value, ignoring_strays=True)
            case FluentsHandle(), "keys", []:
                return FLUENTS
            case FluentsHandle(), "values" | "items", []:
                pairs = [(key, FluentHandle((number,), ir.FALSE)) for key, number in self.numbers.items()]
                items = [
                    pair[1] if name == "values" else Series(tuple, [(TRUE, part) for part in pair]) for pair in pairs
                ]
                return Series(list, [(TRUE, item) for item in items])
            case FluentsHandle(), "get", [key, *default] if (there := collections.contains(FLUENTS, key)).is_constant:
                return self.fluent(key) if there is TRUE else next(iter(default), None)
            case Series(), "append" | "add", [item] if owner.kind is (list if name == "append" else set):
                return collections.add(owner, [(TRUE, item)])
            case Series(), "extend" | "update", [more] if owner.kind is (list if name == "extend" else set):
                return collections.add(owner, collections.collect(list, more).items)
            case Series(), "copy", [] if owner.kind is not tuple:
                return collections.new(owner.kind, list(owner.items))
        owner = plain(owner)
        if not all(purity.is_pure(getattr(each, name)) for each in values.possible(owner) if hasattr(each, name)):
            raise Unsupported(f"the method {name} may have side effects")
        return self._tabulated(
            lambda each, *rest, **named: getattr(each, name)(*rest, **named), [owner, *arguments], keywords
        )

    def _built_in(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Those that need no table of all their arguments' combinations. MISSING for the rest."""
        collections, name = self.collections, function.__name__ if function.__module__ == "builtins" else ""
        key = keywords.get("key")
        keyed = (lambda item: item) if key is None else (lambda item: self.call(key, [item], {}))
        if name in ("min", "max") and arguments and keywords.keys() <= {"key", "default"}:
            candidates = arguments[0] if len(arguments) == 1 else Series(tuple, [(TRUE, each) for each in arguments])
            if (
                key is None
                and len(arguments) > 1
                and values.table_size(list(map(plain, arguments))) <= values.SMALL_TABLE
            ):
                return MISSING
            return collections.extreme(
                "<" if name == "min" else ">", candidates, keyed, keywords.get("default", MISSING)
            )
        if name == "sorted" and len(arguments) == 1 and keywords.keys() <= {"key", "reverse"}:
            decorated: list[tuple[Any, Any]] = []
            collections.each(
                arguments[0],
                lambda there, item: decorated.append(
                    (there, collections.new(tuple, [(TRUE, keyed(item)), (TRUE, item)]))
                ),
            )
            return self._fresh(
                self.trace.apply(
                    _sorted_by_first, plain(Series(list, decorated)), plain(keywords.get("reverse", False))
                )
            )
        match name, arguments if not keywords else None:
            case "any", [iterable]:
                return values.boolean(collections.any_(iterable, collections.truth))
            case "all", [iterable]:
                return values.boolean(
                    ir.not_(collections.any_(iterable, lambda item: ir.not_(collections.truth(item))))
                )
            case "sum", [iterable, *start] if len(start) < 2:
                return collections.sum_(iterable, *start)
            case "len", [value]:
                return collections.length(value)
            case "bool", [value]:
                return values.boolean(collections.truth(value))
            case "list" | "tuple" | "set", [] | [_]:
                return collections.collect(function, arguments[0] if arguments else ())
            case "next", [Stream() as stream, *default] if len(default) < 2:
                return collections.first(stream, default[0] if default else MISSING)
            case "iter", [iterable]:
                return self._stream(iterable)
            case "map" | "filter", [applied, iterable]:
                return Stream(functools.partial(self._transformed, name == "map", applied, iterable))
            case "abs", [values.Number() as number]:
                return values.number(
                    ir.select(ir.compare("<", number.node, ir.FALSE), ir.subtract(ir.FALSE, number.node), number.node)
                )
            case "float", [values.Number() as number]:
                return values.number(ir.multiply(number.node, ir.constant(1.0)))
            case "getattr" | "hasattr", [owner, str() as attribute, *default] if owner is STATE or not isinstance(
                owner, Opaque | values.Choice | values.Number
            ):
                there = hasattr(self.initial_state if owner is STATE else owner, attribute)
                return (
                    there
                    if name == "hasattr"
                    else self.attribute(owner, attribute)
                    if there or not default
                    else default[0]
                )
            case "zip" | "enumerate" | "reversed", [first, *_] if any(isinstance(each, Series) for each in arguments):
                sequences = arguments if name == "zip" else [first]
                if all(
                    not isinstance(each, Stream | values.Choice) and getattr(each, "is_definite", True)
                    for each in arguments
                ):
                    rows = function(*map(collections.definite, sequences), *map(plain, arguments[len(sequences) :]))
                    items = [
                        row if name == "reversed" else collections.new(tuple, [(TRUE, part) for part in row])
                        for row in rows
                    ]
                    return self._stream(Series(list, [(TRUE, item) for item in items]))
        return MISSING

    def _fresh(self, result: Any) -> Any:
        """A new list, which the callback may go on to change."""
        return self.collections.collect(list, result) if isinstance(result, list) else result

    def _transformed(self, maps: bool, function: Any, iterable: Any, visit: Visit) -> bool:
        def one(present: ir.Node, item: Any) -> Any:
            result = item if function is None else self.call(function, [item], {})
            if maps:
                return visit(present, result)
            kept = self.collections.truth(result)
            return any(self.trace.under(kept, lambda: visit(ir.and_(present, kept), item))) and kept is TRUE

        return self.collections.each(iterable, one)


def _sorted_by_first(pairs: list[tuple[Any, Any]], reverse: bool) -> list[Any]:
    return [item for _, item in sorted(pairs, key=operator.itemgetter(0), reverse=reverse)]
