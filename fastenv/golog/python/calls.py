"""Attributes and calls: of the state and its fluents, of the user's functions, and of pure functions."""

import abc
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import gymnasium

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE
from fastenv.golog.ir.trace import Trace
from fastenv.golog.python import methods, purity, reductions
from fastenv.golog.python.built_ins import call_built_in, key_function, reading_ahead, replayed
from fastenv.golog.python.containers import Containers, unchanged
from fastenv.golog.python.objects import (
    FLUENTS,
    MISSING,
    STATE,
    Closure,
    FluentHandle,
    Method,
    OneOf,
    Opaque,
    Series,
    Stream,
    Unsupported,
    certain,
    exported,
    is_known,
    kind_of,
    merge,
    pair,
    plain,
)
from fastenv.golog.python.source import definition
from fastenv.golog.python.state import GologState


class Calls(abc.ABC):
    def __init__(self, trace: Trace, initial_state: GologState, may_write: bool) -> None:
        self.trace, self.initial_state, self.may_write = trace, initial_state, may_write
        self.containers = Containers(trace, {name: number for number, name in enumerate(initial_state.fluents)})
        self._fluents = list(initial_state.fluents.values())
        self._handles: dict[int, Any] = {id(initial_state): STATE, id(initial_state.fluents): FLUENTS}
        self._handles |= {id(fluent): FluentHandle((n,), FALSE) for n, fluent in enumerate(self._fluents)}
        self._admitted: dict[int, Any] = {}
        self._closures: dict[types.FunctionType, Closure] = {}

    @abc.abstractmethod
    def run(self, closure: Closure, arguments: list[Any], keywords: dict[str, Any]) -> Any: ...

    def admit(self, value: Any) -> Any:
        """A value from outside the callback, once it is known that reading it changes nothing and sees no change."""
        if id(value) in self._handles:
            return self._handles[id(value)]
        waiting = [] if isinstance(value, values.Number) else list(values.possible(value))
        while waiting:
            each = waiting.pop()
            if type(each) in (str, int, bool, float) or id(each) in self._admitted:
                continue
            if id(each) in self._handles:
                raise Unsupported("it reaches a fluent by another way than state.fluents")
            if isinstance(each, Iterator):
                raise Unsupported("it uses an iterator or a file from outside the callback")
            if method := purity.impure_special_method(type(each)):
                raise Unsupported(f"{method} may have side effects")
            self._admitted[id(each)] = each
            if isinstance(each, list | tuple | set | frozenset | dict):
                waiting += [*each, *each.values()] if isinstance(each, dict) else each
        return value

    def assign(self, fluent: FluentHandle, value: Any, *, ignoring_strays: bool) -> None:
        if not self.may_write or self.trace.loops:
            raise Unsupported("only an effect or the reward function may change a fluent")
        code, inside = self.trace.code_for(fluent.fluents, fluent.position, exported(value, kept=True))
        if not ignoring_strays:
            self.trace.fault(ir.not_(inside), "a fluent's value is set to something outside its domain")
        self.trace.write(fluent.fluents, fluent.position, code, inside)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, OneOf):
            return self.containers.cases(owner, lambda option: self.attribute(option, name))
        if name.startswith("__") and not name.endswith("__"):
            raise Unsupported(f"{name} is a private name")
        if isinstance(owner, FluentHandle):
            return self._of_fluent(owner, name)
        if isinstance(owner, Opaque) and owner is not STATE:
            example = dict if owner is FLUENTS else kind_of(owner)
            if example is None:
                raise Unsupported(f"it reads the attribute {name} of a function or an iterator")
            self.trace.apply(getattr, example, name)
            return Method(owner, name)
        real = self.initial_state if owner is STATE else owner
        found = [inspect.getattr_static(kind, name, None) for kind in values.types_of(real)]
        if any(map(purity.is_users, found)) and is_known(real) and name not in getattr(real, "__dict__", ()):
            return types.MethodType(getattr(type(real), name), owner)
        if any(issubclass(kind, gymnasium.Env) for kind in values.types_of(real)):
            raise Unsupported("a callback reads an environment, which may change")
        if any(purity.is_users(each) or purity.is_users_descriptor(each) for each in found):
            if not is_known(real):
                return self._for_each(real, lambda each: self.attribute(each, name))
            if isinstance(found[0], property):
                return self.call(found[0].fget, [owner], {})
            if not purity.is_users(found[0]):
                raise Unsupported(f"reading the attribute {name} may have side effects")
        if values.is_symbolic(real) and any(map(callable, found)):
            return Method(real, name)
        value = self.trace.apply(getattr, real, name)
        if isinstance(value, types.MethodType) and value.__self__ is self.initial_state:
            return types.MethodType(value.__func__, STATE)
        return self.admit(value)

    def _of_fluent(self, fluent: FluentHandle, name: str) -> Any:
        if name == "value":
            return self.trace.read(fluent.fluents, fluent.position, after_writes=True)
        if name == "set_value":
            return Method(fluent, name)
        objects = values.choice(fluent.position, [self._fluents[number] for number in fluent.fluents])
        if name.startswith("__"):
            raise Unsupported(f"it reads {name} of a fluent")
        return self.admit(self.trace.apply(getattr, objects, name))

    def _for_each(self, value: Any, function: Any) -> Any:
        """Evaluate a function apart for each value that a table holds."""
        table = values.as_choice(value).on_one_axis()
        options = [(ir.compare("==", table.index, ir.constant(n)), entry) for n, entry in enumerate(table.entries)]
        return self.containers.cases(OneOf(tuple(options)), function)

    def call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            return self.run(function, arguments, keywords)
        if isinstance(function, Method):
            return self._method(function.owner, function.name, arguments, keywords)
        if isinstance(function, OneOf):
            return self.containers.cases(function, lambda each: self.call(each, arguments, keywords))
        if values.is_symbolic(function):
            return self._for_each(function, lambda each: self.call(each, arguments, keywords))
        if purity.is_users(function):
            return self.run(self._closure(function), arguments, keywords)
        if isinstance(function, functools.partial):
            held = {name: self.admit(each) for name, each in function.keywords.items()}
            return self.call(function.func, [*map(self.admit, function.args), *arguments], held | keywords)
        if isinstance(function, types.MethodType) and not purity.is_pure(function):
            return self.call(function.__func__, [function.__self__, *arguments], keywords)
        if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
            return self.call(function.__wrapped__, arguments, keywords)
        if purity.is_users(own_call := inspect.getattr_static(type(function), "__call__", None)):
            return self.call(own_call, [function, *arguments], keywords)
        if not callable(function):
            return self.trace.apply(lambda each: each(), plain(function))
        if function in (getattr, hasattr) and len(arguments) > 1 and not keywords:
            return self._by_name(function is hasattr, *arguments)
        if isinstance(function, type | types.BuiltinFunctionType):
            result = call_built_in(self.containers, self.call, function, arguments, keywords)
            if result is not MISSING:
                return result
        return self._pure(function, arguments, keywords)

    def _closure(self, function: types.FunctionType) -> Closure:
        if function not in self._closures:
            node = definition(function)
            if node is None:
                place = f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"
                raise Unsupported(f"{function.__name__} has no source, or its file has changed since", place)
            defaults, named = self.admit(function.__defaults__ or ()), self.admit(function.__kwdefaults__ or {})
            self._closures[function] = Closure(node, function, None, defaults, named)
        return self._closures[function]

    def _by_name(self, asking: bool, owner: Any, name: Any, default: Any = MISSING) -> Any:
        """`hasattr` and `getattr`."""
        if values.is_symbolic(name):
            return self._for_each(name, lambda each: self._by_name(asking, owner, each, default))
        if not asking and default is MISSING:
            return self.attribute(owner, name)
        real = self.initial_state if owner is STATE else plain(owner)
        if any(purity.is_users_descriptor(inspect.getattr_static(kind, name, None)) for kind in values.types_of(real)):
            raise Unsupported(f"it asks whether the property {name} exists")
        there = values.truth(self.trace.apply(hasattr, real, name))
        if asking:
            return values.boolean(there)
        return self.trace.branch(there, lambda: self.attribute(owner, name), lambda: default, merge)

    def _pure(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if not purity.is_pure(function) or purity.writes_output(function, len(arguments), keywords):
            raise Unsupported(f"{getattr(function, '__qualname__', function)} may have side effects")
        if isinstance(owner := getattr(function, "__self__", None), dict) and function.__name__ == "get":
            return self._method(owner, "get", arguments, keywords)
        return self._tabulated(function, arguments, keywords, getattr(function, "__name__", ""))

    def _tabulated(self, function: Any, arguments: list[Any], keywords: dict[str, Any], name: str) -> Any:
        """Run a function on every combination of its arguments."""
        given = [self._operand(each, function, name) for each in (*arguments, *keywords.values())]
        gave_iterator = False

        def run(*operands: Any) -> Any:
            nonlocal gave_iterator
            named = dict(zip(keywords, operands[len(arguments) :], strict=True))
            result = function(*operands[: len(arguments)], **named)
            gave_iterator |= isinstance(result, Iterator)
            return list(result) if isinstance(result, Iterator) else result

        result = self.trace.apply(run, *given)
        if gave_iterator:
            watched = [] if name in purity.READS_TO_THE_END else arguments
            return replayed(self.containers, unchanged(watched, self.containers.items(result)))
        return self.containers.fresh(result) if name in purity.MAKES_COLLECTION else result

    def _operand(self, value: Any, function: Any, name: str) -> Any:
        if isinstance(value, Stream) and name in purity.READS_TO_THE_END:
            value = Series(list, self.containers.items(value))
        elif isinstance(value, Stream):
            with reading_ahead(self.containers):
                value = Series(list, self.containers.items(value))
        if callable(value) and not isinstance(value, type) and not purity.is_pure(value):
            raise Unsupported(f"{value!r} is passed to a function that cannot be read")
        return exported(value, kept=name in purity.KEEPS_ARGUMENTS or purity.is_plain_class(function))

    def _method(self, owner: Any, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        containers = self.containers
        if isinstance(owner, FluentHandle):
            if len(arguments) + len(keywords) != 1 or keywords.keys() - {"value"}:
                self.trace.fault(ir.TRUE, "TypeError: set_value() takes one value")
            return self.assign(owner, [*arguments, *keywords.values()][0], ignoring_strays=True)
        if owner is FLUENTS:
            return self._of_fluents(name, arguments)
        if name == "get" and kind_of(owner) is dict and len(arguments) == 2 and not keywords:
            key, default = arguments
            if isinstance(default, Opaque):
                there = containers.contains(owner, key)
                return self.trace.branch(there, lambda: containers.item(owner, key), lambda: default, merge)
        if isinstance(owner, Series):
            if (owner.kind, name, arguments) == (list, "sort", []) and keywords.keys() <= {"key", "reverse"}:
                key, reverse = key_function(self.call, keywords.get("key")), keywords.get("reverse", False)
                return methods.replace(containers, owner, reductions.sorted_items(containers, owner, key, reverse))
            tabulates = keywords or (owner.is_constant and name in ("get", "index", "count"))
            result = MISSING if tabulates else methods.call_method(containers, owner, name, arguments)
            if result is not MISSING:
                return result
        for each in values.possible(plain(owner)):
            method = getattr(each, name, abs)
            if not purity.is_pure(method) or purity.writes_output(method, len(arguments), keywords):
                raise Unsupported(f"the method {name} may have side effects")

        def run(each: Any, /, *rest: Any, **named: Any) -> Any:
            return getattr(each, name)(*rest, **named)

        return self._tabulated(run, [owner, *arguments], keywords, name)

    def _of_fluents(self, name: str, arguments: list[Any]) -> Any:
        containers = self.containers
        handles = {key: FluentHandle((number,), FALSE) for key, number in containers.fluent_numbers.items()}
        match name, arguments:
            case "keys", []:
                return containers.fluent_numbers.keys()
            case "values" | "items", []:
                table = Series(dict, certain(pair(*each) for each in handles.items()))
                return methods.call_method(containers, table, name, [])
            case "get", [key, *default] if len(default) < 2:
                there, otherwise = containers.contains(FLUENTS, key), default[0] if default else None
                return self.trace.branch(there, lambda: containers.fluent(key), lambda: otherwise, merge)
        raise Unsupported(f"it calls state.fluents.{name}")
