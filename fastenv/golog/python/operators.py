"""Python's binary operators and comparisons, by their symbols."""

import operator
from typing import Any

import numpy as np

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.python.containers import SETS, Containers
from fastenv.golog.python.objects import Item, OneOf, Opaque, Series, exported, is_known, kind_of, merge, parts, plain

_BITWISE = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "@": operator.matmul,
}
SET_OPERATORS = ("|", "&", "-", "^")


def binary(containers: Containers, op: str, left: Any, right: Any) -> Any:
    kinds = {kind_of(left), kind_of(right)}
    built = isinstance(left, Opaque) or isinstance(right, Opaque)
    if op == "+" and (kinds == {list} or (built and kinds == {tuple})):
        return containers.new(list if list in kinds else tuple, containers.items(left) + containers.items(right))
    for sequence, times in ((left, right), (right, left)) if op == "*" else ():
        if kind_of(sequence) is list and type(times) is int:
            return containers.new(list, containers.items(sequence) * times)
    if built and op in SET_OPERATORS and kind_of(left) is set and kinds <= SETS:
        return containers.new(set, combined(containers, op, left, right))
    if op == "|" and kinds == {dict}:
        return containers.new(dict, containers.pairs(left) + containers.pairs(right))
    if isinstance(left, OneOf):
        return containers.cases(left, lambda option: binary(containers, op, option, right))
    if isinstance(right, OneOf):
        return containers.cases(right, lambda option: binary(containers, op, left, option))
    if op in _BITWISE:
        return containers.fresh(containers.trace.apply(_BITWISE[op], exported(left), exported(right)))
    return containers.fresh(containers.trace.arithmetic(op, exported(left), exported(right)))


def combined(containers: Containers, op: str, left: Any, right: Any) -> list[Item]:
    """The items of the result of one of `SET_OPERATORS`, perhaps with repeats."""
    if op == "|":
        return containers.items(left, False) + containers.items(right, False)
    if op == "^":
        return combined(containers, "-", left, right) + combined(containers, "-", right, left)
    sign = ir.not_ if op == "-" else lambda inside: inside
    return [(ir.and_(on, sign(containers.contains(right, item))), item) for on, item in containers.items(left, False)]


def compare(containers: Containers, op: str, left: Any, right: Any) -> Any:
    if isinstance(left, OneOf):
        return containers.cases(left, lambda option: compare(containers, op, option, right))
    if isinstance(right, OneOf):
        return containers.cases(right, lambda option: compare(containers, op, left, option))
    both = left, right
    if any(isinstance(each, Series) for each in both) and not any(map(_is_numpy, both)):
        if op in ("==", "!="):
            same = containers.equal(left, right)
            return values.boolean(same if op == "==" else ir.not_(same))
        if op in ("<=", ">=") and set(map(kind_of, both)) <= SETS:
            return values.boolean(containers.subset(*(both if op == "<=" else both[::-1])))
        if all(kind_of(each) is tuple and (is_known(each) or isinstance(each, Series)) for each in both):
            first, second = (Series(tuple, containers.items(each)) for each in both)
            if first.is_definite and second.is_definite:
                return _in_order(containers, op, parts(first), parts(second))
    return containers.trace.compare(op, plain(left), plain(right))


def _in_order(containers: Containers, op: str, left: list[Any], right: list[Any]) -> Any:
    """Tuples compare as the first of their parts that differ."""
    if not (left and right):
        return ir.COMPARISONS[op](len(left), len(right))
    return containers.trace.branch(
        containers.equal(left[0], right[0]),
        lambda: _in_order(containers, op, left[1:], right[1:]),
        lambda: compare(containers, op, left[0], right[0]),
        merge,
    )


def _is_numpy(value: Any) -> bool:
    return not isinstance(value, Opaque) and any(
        issubclass(kind, np.ndarray | np.generic) for kind in values.types_of(value)
    )
