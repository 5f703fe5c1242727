"""The methods of the lists, tuples, sets and dictionaries that a callback builds, and other changes to them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.python import reductions
from fastenv.golog.python.containers import Containers, picked
from fastenv.golog.python.objects import (
    MISSING,
    Item,
    Series,
    Unsupported,
    View,
    certain,
    kind_of,
    merge,
    merge_items,
    pair,
    parts,
)
from fastenv.golog.python.operators import SET_OPERATORS, combined

_SET_METHODS = dict(zip(("union", "intersection", "difference", "symmetric_difference"), SET_OPERATORS, strict=True))
IN_PLACE: dict[tuple[type, str], str] = {(list, "+"): "extend", (dict, "|"): "update", (set, "|"): "update"}
IN_PLACE |= {(set, op): f"{name}_update" for name, op in _SET_METHODS.items() if op != "|"}


def call_method(containers: Containers, series: Series, name: str, arguments: list[Any]) -> Any:
    """MISSING if the method has to be tabulated."""
    if name == "copy" and not arguments and series.kind is not tuple:
        return containers.new(series.kind, series.items)
    if name == "clear" and not arguments and series.kind is not tuple:
        return replace(containers, series, [])
    method = _of_dict if series.kind is dict else _of_set if series.kind is set else _of_sequence
    return method(containers, series, name, arguments)


def replace(containers: Containers, series: Series, items: Sequence[Item]) -> None:
    """Change the items, on the present path only."""
    if series.made_under is None or series.loops != containers.trace.loops:
        raise Unsupported("it changes a collection that something else holds too")
    since_made = ir.all_of(term for term in ir.conjuncts(containers.trace.reached()) if term not in series.made_under)
    series.items = merge_items(since_made, items, series.items)


def set_item(containers: Containers, owner: Any, index: Any, value: Any) -> None:
    series = _changeable(owner, index)
    if series.kind is dict:
        items = containers.including(dict, series.items, certain([pair(index, value)]))
    else:
        hits = zip(containers.slots(series, index), series.items, strict=True)
        items = [(present, merge(hit, value, old)) for hit, (present, old) in hits]
    replace(containers, series, items)


def delete_item(containers: Containers, owner: Any, index: Any) -> None:
    call_method(containers, _changeable(owner, index), "pop", [index])


def _changeable(owner: Any, index: Any) -> Series:
    if not isinstance(owner, Series) or owner.kind not in (list, dict) or kind_of(index) is slice:
        raise Unsupported("it assigns to a part of something other than its own list or dictionary")
    return owner


def _drop(containers: Containers, series: Series, hits: Sequence[Node]) -> None:
    kept = zip(series.items, hits, strict=True)
    replace(containers, series, [(ir.and_(present, ir.not_(hit)), item) for (present, item), hit in kept])


def _of_sequence(containers: Containers, series: Series, name: str, arguments: list[Any]) -> Any:
    change = functools.partial(replace, containers, series)
    match name if series.kind is list or name in ("count", "index") else "", arguments:
        case "count", [wanted]:
            return values.number(functools.reduce(ir.add, containers.matches(series, wanted), FALSE))
        case "index", [wanted]:
            return reductions.index_of(containers, series.items, containers.matches(series, wanted))
        case "append", [item]:
            return change([*series.items, (TRUE, item)])
        case "extend", [more]:
            added = containers.items(more)
            return change(series.items + added)
        case "insert", [int() as index, item] if index == 0 or series.is_definite:
            return change([*series.items[:index], (TRUE, item), *series.items[index:]])
        case "reverse", []:
            return change(series.items[::-1])
        case "pop", [] | [_]:
            hits = containers.slots(series, arguments[0] if arguments else -1)
            item = picked(hits, parts(series))
            _drop(containers, series, hits)
            return item
        case "remove", [wanted]:
            hits = containers.matches(series, wanted)
            containers.trace.fault(ir.not_(ir.any_of(hits)), "ValueError: the value is not in the list")
            return _drop(containers, series, [ir.and_(hit, ir.not_(ir.any_of(hits[:n]))) for n, hit in enumerate(hits)])
    return MISSING


def _of_set(containers: Containers, series: Series, name: str, arguments: list[Any]) -> Any:
    if len(arguments) != 1:
        return MISSING
    if name == "add":
        return replace(containers, series, containers.including(set, series.items, certain(arguments)))
    if name in ("remove", "discard"):
        containers.require_hashable(arguments[0])
        hits = containers.matches(series, arguments[0])
        if name == "remove":
            containers.trace.fault(ir.not_(ir.any_of(hits)), "KeyError: the value is not in the set")
        return _drop(containers, series, hits)
    op = "|" if name == "update" else _SET_METHODS.get(name.removesuffix("_update"))
    tests: dict[str, Callable[[Any], Node]] = {
        "issubset": lambda other: containers.subset(series, other),
        "issuperset": lambda other: containers.subset(other, series),
        "isdisjoint": lambda other: ir.not_(ir.any_of(on for on, _ in combined(containers, "&", series, other))),
    }
    if not (op or name in tests) or not hasattr(set, name):
        return MISSING
    other = containers.new(set, containers.items(arguments[0], ordered=False))
    if op is None:
        return values.boolean(tests[name](other))
    result = containers.new(set, combined(containers, op, series, other))
    return replace(containers, series, result.items) if name.endswith("update") else result


def _of_dict(containers: Containers, series: Series, name: str, arguments: list[Any]) -> Any:
    match name, arguments:
        case "keys" | "values" | "items", []:
            return View(series, name)
        case "get", [key, *default] if len(default) < 2:
            return containers.value_for(series, key, default[0] if default else None)
        case "pop", [key, *default] if len(default) < 2:
            value = containers.value_for(series, key, default[0] if default else MISSING)
            _drop(containers, series, containers.matches(series, key))
            return value
        case "setdefault", [key, *default] if len(default) < 2:
            value = containers.value_for(series, key, default[0] if default else None)
            set_item(containers, series, key, value)
            return value
        case "update", [more]:
            added = containers.pairs(more)
            return replace(containers, series, containers.including(dict, series.items, added))
    return MISSING
