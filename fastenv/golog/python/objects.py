"""What a callback can hold while it is compiled, besides constants and the values of `ir.values`."""

import ast
import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.python.source import Definition

Visit = Callable[[Node, Any], Any]  # takes whether an item is present, and the item; a true result stops the loop


class Unsupported(Exception):
    """A callback does something that cannot be compiled. `place` is the file and line."""

    place = ""


class Opaque:
    """Not a Python value, so never to be passed to real code."""


class StateHandle(Opaque):
    """The state that a callback receives."""


class FluentsHandle(Opaque):
    """Its `fluents`."""


@dataclasses.dataclass(frozen=True, eq=False)
class FluentHandle(Opaque):
    """The object `state.fluents[name]`, for a name that may depend on the state."""

    fluents: tuple[int, ...]
    position: Node


@dataclasses.dataclass(eq=False)
class Series(Opaque):
    """A list, tuple or set that the callback builds. Each item has the condition under which it is there."""

    kind: type
    items: list[tuple[Node, Any]]
    path: tuple[Any, ...] | None = None  # on which it was made; None if it must not change

    @property
    def is_definite(self) -> bool:
        return self.kind is not set and all(present is TRUE for present, _ in self.items)


@dataclasses.dataclass(eq=False)
class Stream(Opaque):
    """An iterator. `each` runs it. `instance`, if there is one, gives the item for one member of `source`."""

    each: Callable[[Visit], Any]
    source: Any = None
    instance: Callable[[Any, Visit], Any] | None = None
    used: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Method(Opaque):
    owner: Any
    name: str


@dataclasses.dataclass(eq=False)
class Frame:
    function: types.FunctionType  # the real one whose globals and closure apply
    own_names: frozenset[str]
    parent: "Frame | None"
    locals: dict[str, Any] = dataclasses.field(default_factory=dict)
    outlives_call: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Closure(Opaque):
    definition: Definition
    function: types.FunctionType
    parent: Frame | None
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]


UNBOUND = Opaque()


@dataclasses.dataclass(eq=False)
class Either:
    """A local after a branch. Most are never read again, so the two sides are merged only on demand."""

    condition: Node
    chosen: Any
    otherwise: Any

    @functools.cached_property
    def resolved(self) -> tuple[Any, Node]:
        """The value, and when it is unbound."""
        (first, first_unbound), (second, second_unbound) = map(resolve, (self.chosen, self.otherwise))
        value = second if first is UNBOUND else first if second is UNBOUND else merge(self.condition, first, second)
        return value, ir.select(self.condition, first_unbound, second_unbound)


def resolve(local: Any) -> tuple[Any, Node]:
    return local.resolved if isinstance(local, Either) else (local, TRUE if local is UNBOUND else FALSE)


def merge_locals(condition: Node, chosen: dict[str, Any], otherwise: dict[str, Any]) -> dict[str, Any]:
    if condition is TRUE:
        return chosen
    pairs = {name: (chosen.get(name, UNBOUND), otherwise.get(name, UNBOUND)) for name in chosen | otherwise}
    return {name: pair[0] if pair[0] is pair[1] else Either(condition, *pair) for name, pair in pairs.items()}


def merge(condition: Node, chosen: Any, otherwise: Any) -> Any:
    if chosen is otherwise or condition.is_constant:
        return chosen if condition is TRUE else otherwise
    if isinstance(chosen, FluentHandle) and isinstance(otherwise, FluentHandle):
        later = ir.add(otherwise.position, ir.constant(len(chosen.fluents)))
        return FluentHandle(chosen.fluents + otherwise.fluents, ir.select(condition, chosen.position, later))
    both = chosen, otherwise
    for each in both:
        if isinstance(each, Series):
            each.path = None  # the result would not see a change
    if isinstance(chosen, Series) and isinstance(otherwise, Series) and chosen.kind is otherwise.kind:
        if chosen.is_definite and otherwise.is_definite and len(chosen.items) == len(otherwise.items):
            pairs = zip(chosen.items, otherwise.items, strict=True)
            return Series(chosen.kind, [(TRUE, merge(condition, first[1], second[1])) for first, second in pairs])
        sides = (condition, chosen), (ir.not_(condition), otherwise)
        return Series(chosen.kind, [(ir.and_(side, there), item) for side, each in sides for there, item in each.items])
    return values.merge(condition, *map(plain, both))


def plain(value: Any) -> Any:
    """As a constant, `Choice` or `Number`."""
    if isinstance(value, Series):
        kind = value.kind
        operands = [part for present, item in value.items for part in (values.boolean(present), plain(item))]
        result, _, error = values.apply(
            lambda *parts: kind(item for there, item in zip(parts[::2], parts[1::2], strict=True) if there), operands
        )
        if error is not None:
            raise Unsupported(f"{type(error).__name__}: {error}")
        return result
    if isinstance(value, Opaque):
        what = {StateHandle: "the state", FluentsHandle: "state.fluents", FluentHandle: "a fluent, not its value,"}
        raise Unsupported(f"{what.get(type(value), 'a function or an iterator')} is used as data")
    return value


def assigned_names(definition: Definition) -> frozenset[str]:
    """A function's locals."""
    names = {argument.arg for argument in ast.walk(definition.args) if isinstance(argument, ast.arg)}
    stack: list[ast.AST] = [definition.body] if isinstance(definition, ast.Lambda) else list(definition.body)
    while stack:
        node = stack.pop()
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            stack += ast.iter_child_nodes(node)
    return frozenset(names)
