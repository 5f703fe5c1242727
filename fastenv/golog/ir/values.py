"""Python values that depend on the state.

A `Choice` lists its value for every combination of a few small expressions. Any pure function applies to
it by running on each entry, so it means what it means in Python. A `Number` is arithmetic left to run time,
for where such a table would be too large. Anything else is a constant.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from fastenv.golog import limits
from fastenv.golog.errors import TooLarge, within
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.expressions import FALSE, TRUE, Node

SMALL_TABLE = 256
_NUMBER_TYPES = (bool, int, float, np.int64, np.float64)


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    axes: tuple[Node, ...]
    entries: Sequence[Any]  # row-major

    @functools.cached_property
    def index(self) -> Node:
        return ir.flat_index(self.axes)

    @functools.cached_property
    def coded(self) -> tuple[list[int], list[Any]]:
        """The position of each entry among the distinct ones, and those."""
        return distinct(self.entries)

    def table(self, function: Callable[[Any], float]) -> Node:
        codes, values = self.coded
        results = [function(value) for value in values]
        return ir.lookup([results[code] for code in codes], self.index)

    def on_one_axis(self) -> "Choice":
        """The same value, with as few entries as there can be."""
        codes, values = self.coded
        if len(values) == len(codes):
            return self
        axis = ir.lookup(codes, self.index)
        return Choice((axis,), values[: axis.size])


@dataclasses.dataclass(frozen=True, eq=False)
class Number:
    node: Node
    types: frozenset[type] = frozenset([int])  # that it may have in Python
    tabulate: Callable[[], Any] | None = None  # gives the same value as a table, for a function that needs one

    @functools.cached_property
    def as_choice(self) -> Choice:
        low, high = self.node.low, self.node.high
        whole = not self.node.real and self.types == {int}
        if self.tabulate is not None and not (whole and high - low < SMALL_TABLE):
            with contextlib.suppress(*[TooLarge] * whole):
                return as_choice(self.tabulate()).on_one_axis()
        if self.node.real:
            raise TooLarge("a fraction computed from many fluents can only be used in arithmetic and comparisons")
        within(high - low + 1, limits.TABLE, "possible values of one number")
        return Choice((ir.subtract(self.node, ir.constant(low)),), range(low, high + 1))


def is_symbolic(value: Any) -> bool:
    return isinstance(value, Choice | Number)


def identity(value: Any) -> Any:
    """Equal only for values that no pure function could tell apart: 1, 1.0 and True all differ."""
    kind = type(value)
    if kind in (str, int, bool):
        return kind, value
    if isinstance(value, tuple | list | set | frozenset):
        return kind, *map(identity, value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    if is_record(kind):
        return kind, *(identity(getattr(value, field.name)) for field in dataclasses.fields(value))
    if kind is Choice:
        return value.axes, *map(identity, value.entries)
    return (kind, repr(value)) if kind in (float, range) else value.node if kind is Number else id(value)


def is_record(kind: type) -> bool:
    """A frozen dataclass that compares by its fields."""
    options = getattr(kind, "__dataclass_params__", None)
    return options is not None and options.frozen and options.eq


def distinct(entries: Sequence[Any]) -> tuple[list[int], list[Any]]:
    found: dict[Hashable, tuple[int, Any]] = {}
    codes = [found.setdefault(identity(entry), (len(found), entry))[0] for entry in entries]
    return codes, [entry for _, entry in found.values()]


def choice(index: Node, entries: Sequence[Any]) -> Any:
    """`entries[index]`"""
    if index.low == index.high:
        return entries[index.low]
    if len(entries) > SMALL_TABLE and (first := _first_of_run(entries)) is not None:
        return Number(ir.add(index, ir.constant(first)))
    return Choice((index,), [entries[index.low]] * index.low + list(entries[index.low : index.size]))


def boolean(condition: Node) -> Any:
    return choice(condition, (False, True))


def number(node: Node, types: Iterable[type] = (), tabulate: Callable[[], Any] | None = None) -> Any:
    kinds = frozenset(types or [float if node.real else int])
    if not node.is_constant:
        return Number(node, kinds, tabulate)
    return next(iter(kinds))(node.data) if len(kinds) == 1 else node.data


def truth(value: Any) -> Node:
    if isinstance(value, Number):
        return ir.compare("!=", value.node, FALSE)
    return value.table(lambda entry: int(bool(entry))) if isinstance(value, Choice) else ir.constant(bool(value))


def possible(value: Any) -> Sequence[Any]:
    """The distinct values that it can take."""
    return as_choice(value).coded[1] if is_symbolic(value) else [value]


def types_of(value: Any) -> frozenset[type]:
    return value.types if isinstance(value, Number) else frozenset(map(type, possible(value)))


def as_choice(value: Any) -> Choice:
    if isinstance(value, Number):
        return value.as_choice
    return value if isinstance(value, Choice) else Choice((), [value])


def as_number(value: Any) -> Node | None:
    """None unless every value that it can take is a finite number."""
    if isinstance(value, Number):
        return value.node
    entries = possible(value)
    if not all(
        type(entry) in _NUMBER_TYPES and abs(entry) < (math.inf if _is_real(entry) else ir.LARGEST) for entry in entries
    ):
        return None
    return as_choice(value).table(float if any(map(_is_real, entries)) else int)


def table_size(operands: Sequence[Any]) -> float:
    if any(isinstance(operand, Number) for operand in operands):
        return math.inf
    return math.prod(axis.size for axis in {axis for operand in operands for axis in as_choice(operand).axes})


def apply(function: Callable[..., Any], operands: Sequence[Any]) -> tuple[Any, Node, Exception | None]:
    """The result of a pure function, the condition under which it raises, and one of its exceptions."""
    if not any(map(is_symbolic, operands)):
        try:
            return function(*operands), FALSE, None
        except Exception as raised:
            return None, TRUE, raised
    choices = [as_choice(operand) for operand in operands]
    if table_size(choices) > SMALL_TABLE:
        choices = min(choices, [each.on_one_axis() for each in choices], key=table_size)
    within(int(table_size(choices)), limits.TABLE, "combinations of the arguments of one operation")
    axes = tuple(sorted({axis for each in choices for axis in each.axes}, key=lambda axis: axis.digest))
    results, failed, error = [], [], None
    for arguments in zip(*(_spread(each, axes) for each in choices), strict=True):
        try:
            results.append(function(*arguments))
        except Exception as raised:
            error = error or raised
            failed.append(len(results))
            results.append(None)
    fails = FALSE
    if failed:
        flags = np.zeros(len(results), int)
        flags[failed] = 1
        fails = ir.lookup(flags.tolist(), ir.flat_index(axes))
        for position in failed:  # never used, so any other result will do
            results[position] = results[flags.argmin()]
    return _tidy(Choice(axes, results)), fails, error


def merge(condition: Node, chosen: Any, otherwise: Any) -> Any:
    if condition.is_constant or chosen is otherwise:
        return chosen if condition is TRUE else otherwise
    both = chosen, otherwise
    kinds = types_of(chosen) | types_of(otherwise)
    if kinds == {bool}:
        return boolean(ir.select(condition, truth(chosen), truth(otherwise)))
    tabulate = functools.partial(_merged_table, condition, chosen, otherwise)
    if kinds == {int} or any(isinstance(each, Number) or len(possible(each)) > SMALL_TABLE for each in both):
        first, second = map(as_number, both)
        if first is not None and second is not None:
            return number(ir.select(condition, first, second), kinds, tabulate)
    return tabulate()


def _merged_table(condition: Node, chosen: Any, otherwise: Any) -> Any:
    both = chosen, otherwise
    codes, values = distinct([*possible(chosen), *possible(otherwise)])
    position = {identity(values[code]): code for code in codes}
    first, second = (as_choice(value).table(lambda entry: position[identity(entry)]) for value in both)
    return choice(ir.select(condition, first, second), values)


def equal(left: Any, right: Any) -> Node | None:
    """`left == right` with no table over both, or None if that takes one."""
    if isinstance(left, Number) or isinstance(right, Number):
        first, second = as_number(left), as_number(right)
        return None if first is None or second is None else ir.compare("==", first, second)
    left, right = sorted(map(as_choice, (left, right)), key=lambda each: (-len(each.entries), each.index.digest))
    if not all(map(_is_plain, [*left.coded[1], *right.coded[1]])):
        return None
    codes: dict[Any, int] = {}
    first, second = (each.table(lambda entry: codes.setdefault(entry, len(codes))) for each in (left, right))
    return ir.compare("==", first, second)


def position_in(value: Any, domain: Sequence[Any]) -> tuple[Node, Node]:
    """Where the value first occurs in the domain, and whether it does."""
    if isinstance(value, Number) and not value.node.real and (first := _first_of_run(domain)) is not None:
        offset = ir.subtract(value.node, ir.constant(first))
        inside = ir.and_(ir.compare(">=", offset, FALSE), ir.compare("<", offset, ir.constant(len(domain))))
        return ir.clamp(offset, len(domain)), inside
    if isinstance(value, Number) and value.node.real and (entries := list(map(as_number, domain))) and all(entries):
        position, hits = FALSE, [ir.compare("==", value.node, entry or FALSE) for entry in entries]
        for index in reversed(range(len(hits))):
            position = ir.select(hits[index], ir.constant(index), position)
        return position, ir.any_of(hits)
    options = as_choice(value)
    find: Callable[[Any], int | None]
    if all(map(_is_plain, [*domain, *options.coded[1]])):
        find = {entry: position for position, entry in reversed(list(enumerate(domain)))}.get
    else:
        find = lambda entry: list(domain).index(entry) if entry in domain else None  # noqa: E731
    return options.table(lambda entry: find(entry) or 0), options.table(lambda entry: int(find(entry) is not None))


def _is_real(entry: Any) -> bool:
    return isinstance(entry, float)


def _is_plain(entry: Any) -> bool:
    """Whether a dictionary compares it as `==` does."""
    if isinstance(entry, tuple):
        return all(map(_is_plain, entry))
    return entry is None or (type(entry) in (str, *_NUMBER_TYPES) and entry == entry)


def _first_of_run(entries: Sequence[Any]) -> int | None:
    """The first of consecutive integers, if that is what the entries are."""
    if set(map(type, entries)) != {int} or list(entries) != list(range(entries[0], entries[0] + len(entries))):
        return None
    return entries[0]


def _spread(value: Choice, axes: tuple[Node, ...]) -> Sequence[Any]:
    """The entries for each combination of more axes."""
    if value.axes == axes:
        return value.entries
    if not value.axes:
        return [value.entries[0]] * math.prod(axis.size for axis in axes)
    grid = dict(zip(axes, np.indices([axis.size for axis in axes]).reshape(len(axes), -1), strict=True))
    positions = np.ravel_multi_index([grid[axis] for axis in value.axes], [axis.size for axis in value.axes])
    return [value.entries[position] for position in positions.tolist()]


def _tidy(value: Choice) -> Any:
    """Without the axes that it does not depend on."""
    if not value.axes:
        return value.entries[0]
    codes, entries = value.coded
    if len(entries) == 1 or len(value.axes) == 1:
        return value if len(entries) > 1 else entries[0]
    grid = np.reshape(codes, [axis.size for axis in value.axes])
    matters = [bool(np.diff(grid, axis=number).any()) for number in range(grid.ndim)]
    if all(matters):
        return value
    axes = tuple(axis for axis, kept in zip(value.axes, matters, strict=True) if kept)
    return Choice(axes, [entries[code] for code in grid[tuple(slice(None) if kept else 0 for kept in matters)].flat])
