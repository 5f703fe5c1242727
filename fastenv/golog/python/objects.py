"""What a callback can hold while it is compiled, besides constants and the values of `ir.values`."""

import dataclasses
import functools
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.expressions import FALSE, TRUE, Node
from fastenv.golog.ir.trace import Unreachable
from fastenv.golog.python.source import Definition

Item = tuple[Node, Any]  # whether it is present, and its value
Visit = Callable[[Node, Any], Any]  # takes an item; a true result stops the loop


class Unsupported(Exception):
    """A callback does something that cannot be compiled. `place` is the file and line."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(problem)
        self.place = place


class Opaque:
    """Not a Python value, so never to be passed to real code."""


STATE = Opaque()  # the state that a callback receives
FLUENTS = Opaque()  # its `fluents`
MISSING = Opaque()  # an argument that is not given, or a variable with no value


@dataclasses.dataclass(frozen=True, eq=False)
class FluentHandle(Opaque):
    """The object `state.fluents[name]`, for a name that may depend on the state."""

    fluents: tuple[int, ...]
    position: Node


@dataclasses.dataclass(eq=False)
class Series(Opaque):
    """A list, tuple, set or dictionary that the callback builds. A dictionary's items are `pair`s.

    No two present members of a set are equal, and no two present keys. A change replaces the list `items`.
    """

    kind: type
    items: list[Item]
    made_under: frozenset[Node] | None = None  # what held where it was made; None if it must not change
    loops: int = 0  # how many run-time loops were open there

    @property
    def is_definite(self) -> bool:
        return all(present is TRUE for present, _ in self.items)

    @property
    def is_constant(self) -> bool:
        held = (part for _, item in self.items for part in (parts(item) if self.kind is dict else [item]))
        return self.is_definite and all(map(is_known, held))


@dataclasses.dataclass(frozen=True, eq=False)
class View(Opaque):
    """A dictionary's `keys`, `values` or `items`."""

    of: Series
    name: str


@dataclasses.dataclass(eq=False)
class Stream(Opaque):
    """An iterator. `instance`, if there is one, visits the item for one member of `source`."""

    each: Callable[[Visit, bool], Any]  # also takes whether the order matters
    source: Any = None
    instance: Callable[[Any, Visit], Any] | None = None
    used: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class OneOf(Opaque):
    """One of several objects that cannot be merged, such as two lists that may yet change. One condition holds."""

    options: tuple[Item, ...]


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

    def owner_of(self, name: str) -> "Frame | None":
        return self if name in self.own_names else self.parent and self.parent.owner_of(name)


@dataclasses.dataclass(frozen=True, eq=False)
class Closure(Opaque):
    definition: Definition
    function: types.FunctionType
    parent: Frame | None
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]


@dataclasses.dataclass(eq=False)
class Either:
    """A local after a branch. Most are never read again, so the two sides are merged only on demand."""

    condition: Node
    chosen: Any
    otherwise: Any

    @functools.cached_property
    def resolved(self) -> tuple[Any, Node]:
        (first, first_unbound), (second, second_unbound) = map(resolve, (self.chosen, self.otherwise))
        value = second if first is MISSING else first if second is MISSING else merge(self.condition, first, second)
        return value, ir.select(self.condition, first_unbound, second_unbound)


def resolve(local: Any) -> tuple[Any, Node]:
    """A local's value, and when it has none."""
    return local.resolved if isinstance(local, Either) else (local, TRUE if local is MISSING else FALSE)


def is_known(value: Any) -> bool:
    return not isinstance(value, Opaque | values.Choice | values.Number)


def kind_of(value: Any) -> type | None:
    """Its Python type, if it has just one."""
    if isinstance(value, OneOf):
        kinds = {kind_of(option) for _, option in value.options}
    else:
        kinds = {getattr(value, "kind", None)} if isinstance(value, Opaque) else set(values.types_of(value))
    return kinds.pop() if len(kinds) == 1 else None


def certain(members: Any) -> list[Item]:
    return [(TRUE, member) for member in members]


def pair(key: Any, value: Any) -> Series:
    return Series(tuple, certain((key, value)))


def parts(series: Series) -> list[Any]:
    return [item for _, item in series.items]


def options_of(value: Any) -> Sequence[Item]:
    return value.options if isinstance(value, OneOf) else [(TRUE, value)]


def first_of(options: Sequence[Item], merge_two: Any = None) -> Any:
    """The first whose condition holds, or else the last."""
    if not options:
        raise Unreachable
    value = options[-1][1]
    for holds, option in reversed(options[:-1]):
        value = (merge_two or merge)(holds, option, value)
    return value


def merge_locals(condition: Node, chosen: dict[str, Any], otherwise: dict[str, Any]) -> dict[str, Any]:
    if condition.is_constant:
        return chosen if condition is TRUE else otherwise
    pairs = {name: (chosen.get(name, MISSING), otherwise.get(name, MISSING)) for name in chosen | otherwise}
    return {name: both[0] if both[0] is both[1] else Either(condition, *both) for name, both in pairs.items()}


def merge_items(condition: Node, chosen: Sequence[Item], otherwise: Sequence[Item]) -> list[Item]:
    merged = []
    for (here, first), (there, second) in itertools.zip_longest(chosen, otherwise, fillvalue=(FALSE, None)):
        present = ir.select(condition, here, there)
        if present is not FALSE:
            item = second if here is FALSE else first if there is FALSE else merge(condition, first, second)
            merged.append((present, item))
    return merged


def merge(condition: Node, chosen: Any, otherwise: Any) -> Any:
    if chosen is otherwise or condition.is_constant:
        return chosen if condition is TRUE else otherwise
    if not isinstance(chosen, Opaque) and not isinstance(otherwise, Opaque):
        return values.merge(condition, chosen, otherwise)
    firsts, seconds = ({_family(option[1]): option for option in options_of(each)} for each in (chosen, otherwise))
    options = []
    for family, (_, either) in (firsts | seconds).items():
        (here, first), (there, second) = firsts.get(family, (FALSE, either)), seconds.get(family, (FALSE, either))
        options.append((ir.select(condition, here, there), _merge_alike(condition, first, second)))
    return options[0][1] if len(options) == 1 else OneOf(tuple(options))


def _family(value: Any) -> Any:
    """Values of one family merge into one value."""
    if not isinstance(value, Opaque):
        return None
    return FluentHandle if isinstance(value, FluentHandle) else tuple if kind_of(value) is tuple else value


def _merge_alike(condition: Node, chosen: Any, otherwise: Any) -> Any:
    if chosen is otherwise:
        return chosen
    if isinstance(chosen, Series):
        return Series(tuple, merge_items(condition, chosen.items, otherwise.items))
    if isinstance(chosen, FluentHandle):
        places = {fluent: place for place, fluent in enumerate(dict.fromkeys(chosen.fluents + otherwise.fluents))}
        first, second = (ir.lookup([places[n] for n in each.fluents], each.position) for each in (chosen, otherwise))
        return FluentHandle(tuple(places), ir.select(condition, first, second))
    return values.merge(condition, chosen, otherwise)


def plain(value: Any) -> Any:
    """As a constant, `Choice` or `Number`."""
    if not isinstance(value, Opaque):
        return value
    if isinstance(value, Series):
        operands = [part for present, item in value.items for part in (values.boolean(present), plain(item))]
        return values.apply(lambda *given: value.kind(itertools.compress(given[1::2], given[::2])), operands)[0]
    if isinstance(value, View):
        return values.apply(lambda owner: getattr(owner, value.name)(), [plain(value.of)])[0]
    if isinstance(value, OneOf):
        return first_of([(holds, plain(option)) for holds, option in value.options])
    what = "a fluent, not its value," if isinstance(value, FluentHandle) else "a function or an iterator"
    raise Unsupported(f"{'the state' if value in (STATE, FLUENTS) else what} is used as data")


def exported(value: Any, *, kept: bool = False) -> Any:
    """`plain`, for real code whose result may keep what the value holds, and so would miss a later change to it."""
    _freeze(value, kept)
    return plain(value)


def _freeze(value: Any, itself: bool) -> None:
    for _, option in options_of(value.of if isinstance(value, View) else value):
        if isinstance(option, Series):
            option.made_under = None if itself else option.made_under
            for item in parts(option):
                _freeze(item, True)
