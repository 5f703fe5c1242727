"""The built-in functions that take collections, iterators or functions, which no table could."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.python import reductions
from fastenv.golog.python.containers import Containers, packed, unchanged
from fastenv.golog.python.objects import (
    MISSING,
    Item,
    OneOf,
    Opaque,
    Series,
    Stream,
    Unsupported,
    Visit,
    certain,
    kind_of,
    pair,
)

Call = Callable[[Any, list[Any], dict[str, Any]], Any]


def call_built_in(containers: Containers, call: Call, function: Any, given: list[Any], named: dict[str, Any]) -> Any:
    """MISSING if the function has to be tabulated."""
    if function.__module__ not in ("builtins", "itertools", "_functools"):
        return MISSING
    name, key = function.__name__, key_function(call, named.get("key"))
    if name in ("min", "max") and given and named.keys() <= ({"key", "default"} if len(given) == 1 else {"key"}):
        simple = len(given) > 1 and key is None and not any(isinstance(each, Opaque) for each in given)
        if simple and values.table_size(given) <= values.SMALL_TABLE:
            return MISSING
        candidates = given[0] if len(given) == 1 else Series(tuple, certain(given))
        beats = "<" if name == "min" else ">"
        return reductions.extreme(containers, beats, candidates, key, named.get("default", MISSING))
    if name == "sorted" and len(given) == 1 and named.keys() <= {"key", "reverse"}:
        return containers.new(list, reductions.sorted_items(containers, given[0], key, named.get("reverse", False)))
    if name == "dict" and len(given) < 2:
        items = containers.pairs(given[0]) if given else []
        return containers.new(dict, items + certain(itertools.starmap(pair, named.items())))
    if name == "zip" and any(isinstance(each, Opaque) for each in given) and named.keys() <= {"strict"}:
        return _zip(containers, given, containers.truth(named.get("strict", False)))
    if name in ("sum", "enumerate") and len(given) == 1 and named.keys() == {"start"}:
        given, named = [*given, named["start"]], {}
    return MISSING if named else _positional(containers, call, function, given)


def key_function(call: Call, key: Any) -> reductions.Key:
    return None if key is None else lambda item: call(key, [item], {})


@contextlib.contextmanager
def reading_ahead(containers: Containers) -> Iterator[None]:
    """For running an iterator to its end now, where Python would run it later, or only in part."""
    trace = containers.trace
    before = len(trace.writes), dict(trace.faults)
    yield
    if before != (len(trace.writes), trace.faults):
        raise Unsupported("an iterator that may fail or change a fluent is passed on; make it a list first")


def _positional(containers: Containers, call: Call, function: Any, given: list[Any]) -> Any:
    trace = containers.trace
    match function.__name__, given:
        case "any", [iterable]:
            return values.boolean(reductions.any_(containers, iterable, containers.truth))
        case "all", [iterable]:
            fails = reductions.any_(containers, iterable, lambda item: ir.not_(containers.truth(item)))
            return values.boolean(ir.not_(fails))
        case "sum", [_] | [_, _]:
            return reductions.sum_(containers, *given)
        case "reduce", [add, iterable, start]:
            return reductions.fold(containers, iterable, lambda *both: call(add, list(both), {}), start, ordered=True)
        case "len", [value]:
            return containers.length(value)
        case "bool", [value]:
            return values.boolean(containers.truth(value))
        case "list" | "tuple" | "set", [] | [_]:
            return containers.new(function, containers.items(given[0], function is not set) if given else [])
        case "next", [Stream() as stream, *default] if len(default) < 2:
            return reductions.first(containers, stream, default[0] if default else MISSING)
        case "iter", [iterable]:
            return iterable if isinstance(iterable, Stream) else Stream(functools.partial(containers.each, iterable))
        case "chain", _:
            return Stream(lambda visit, ordered: any(containers.each(each, visit, ordered) for each in given))
        case "map" | "filter", [applied, iterable]:
            return Stream(functools.partial(_transformed, containers, key_function(call, applied), function, iterable))
        case "enumerate", [iterable, *start] if len(start) < 2 and all(kind_of(each) is int for each in start):
            return Stream(functools.partial(_enumerated, containers, iterable, start[0] if start else 0))
        case "reversed", [Series() | OneOf() as sequence] if kind_of(sequence) in (list, tuple):
            return replayed(containers, unchanged(given, containers.items(sequence)[::-1]))
        case "pairwise", [Series() | OneOf() as sequence]:
            items = packed(containers.items(sequence))
            rows = [(on, containers.new(tuple, certain((a, b)))) for (_, a), (on, b) in itertools.pairwise(items)]
            return replayed(containers, unchanged(given, rows))
        case "isinstance", [Series() as series, kinds] if not isinstance(kinds, Opaque):
            return trace.apply(issubclass, series.kind, kinds)
        case "abs", [values.Number() as number]:
            negated = trace.arithmetic("*", -1, number)
            return values.merge(ir.compare("<", number.node, FALSE), negated, trace.arithmetic("*", 1, number))
        case "float", [values.Number() as number]:
            node = ir.multiply(number.node, ir.constant(1.0))
            return values.number(node, [float], lambda: values.apply(float, given)[0])
        case "int", [values.Number() as number] if not number.node.real:
            return values.number(number.node, [int], lambda: values.apply(int, given)[0])
    return MISSING


def replayed(containers: Containers, items: Iterable[Item]) -> Stream:
    return Stream(lambda visit, _: containers.visit_all(items, visit))


def _transformed(
    containers: Containers, applied: reductions.Key, how: Any, iterable: Any, visit: Visit, ordered: bool
) -> bool:
    def one(present: Node, item: Any) -> Any:
        result = applied(item) if applied else item
        if how is map:
            return visit(present, result)
        kept = containers.truth(result)
        return any(containers.trace.under(kept, lambda: visit(ir.and_(present, kept), item))) and kept is TRUE

    return containers.each(iterable, one, ordered)


def _enumerated(containers: Containers, iterable: Any, start: Any, visit: Visit, ordered: bool) -> bool:
    before = FALSE

    def one(present: Node, item: Any) -> Any:
        nonlocal before
        index, before = containers.trace.arithmetic("+", start, values.number(before)), ir.add(before, present)
        return visit(present, containers.new(tuple, certain((index, item))))

    return containers.each(iterable, one)


def _zip(containers: Containers, iterables: list[Any], strict: Node) -> Stream:
    with reading_ahead(containers):
        columns = [containers.items(each) for each in iterables]
    lengths = [containers.length(Series(list, column)) for column in columns]
    uneven = ir.and_(strict, ir.not_(ir.all_of(containers.equal(lengths[0], length) for length in lengths)))
    rows = [
        (ir.all_of(present for present, _ in row), containers.new(tuple, certain(item for _, item in row)))
        for row in zip(*(packed(column, min(map(len, columns))) for column in columns), strict=True)
    ]
    watched = unchanged(iterables, rows)

    def each(visit: Visit, ordered: bool) -> bool:
        if containers.visit_all(watched, visit):
            return True
        containers.trace.fault(uneven, "ValueError: the arguments of zip() differ in length")
        return False

    return Stream(each)
