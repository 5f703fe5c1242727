"""What a file declares, by name, with its types resolved."""

import dataclasses
import functools
import graphlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastenv.golog import limits
from fastenv.golog.errors import GologError, nearest, within
from fastenv.golog.gpp.parse import NOT_COMPILED, Syntax, refusal, string_value
from fastenv.golog.ir.expressions import LARGEST

CONSTANTS = {"true": True, "false": False, "null": None}
_SMALLER = "Use smaller domains."


@dataclasses.dataclass(frozen=True, eq=False)
class Type:
    """`kind` is bool, number, symbol or string; or any, for null and the results of Python functions."""

    kind: str
    values: tuple[Any, ...] | None = None  # None for an open type
    name: str = ""

    def __str__(self) -> str:
        return f"`{self.name}`" if self.name else f"a {self.kind}"

    @functools.cached_property
    def positions(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values or ())}


BOOL, NUMBER, ANY = Type("bool", (False, True)), Type("number"), Type("any")
_BUILT_IN = {
    "bool": BOOL,
    "boolean": BOOL,
    "number": NUMBER,
    "integer": NUMBER,
    "symbol": Type("symbol"),
    "string": Type("string"),
}


class Parameter(NamedTuple):
    name: str
    type: Type
    syntax: Syntax


class Declared(NamedTuple):
    """`body` is a fluent's `initially` lines, an action's precondition and effect, or else one expression or block."""

    kind: str
    name: str
    result: Type
    parameters: tuple[Parameter, ...]
    body: tuple[Syntax, ...]
    syntax: Syntax


def label(value: Any, kind: str = "") -> str:
    if value is None or isinstance(value, bool):
        return {True: "true", False: "false", None: "null"}[value]
    return f'"{value}"' if kind == "string" else str(whole_if_possible(value))


def whole_if_possible(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < LARGEST else value


def number_value(token: Syntax) -> float:
    """A whole number is an int, however it is written."""
    text = "".join(part.text for part in token.parts) or token.text
    value = float(text)
    if not math.isfinite(value) or (value.is_integer() and abs(value) >= LARGEST and text.lstrip("-").isdigit()):
        raise GologError(f"{text[:40]} is too large a number", token.place, "Whole numbers go up to 2^53.")
    return whole_if_possible(value)


class Declarations:
    def __init__(self, syntax: Sequence[Syntax], python_functions: Mapping[str, Callable[..., Any]]) -> None:
        self.python_functions = python_functions
        self.types = dict(_BUILT_IN)
        self.symbols: dict[str, None] = {}
        self.callables: dict[str, Declared] = {}
        self._binders: dict[Syntax, Parameter] = {}
        self._sets: dict[Syntax, Type] = {}
        self._calls: dict[Syntax, set[str]] = {}
        self._listed = 0
        for domain in (each for each in syntax if each.kind == "domain"):
            kind, name, members = domain.parts
            if name.text in self.types:
                raise GologError(f"the type `{name.text}` exists already", name.place, "Choose another name.")
            values = self.set_of(members, self._type(kind).kind, declares_symbols=True)
            self.types[name.text] = dataclasses.replace(values, name=name.text)
        for declaration in (each for each in syntax if each.kind != "domain"):
            self._declare(declaration)

    @functools.cached_property
    def assignments(self) -> dict[str, list[Syntax]]:
        """To each fluent, wherever they stand."""
        found: dict[str, list[Syntax]] = {}
        for node in (node for each in self.callables.values() for part in each.body for node in part.walk()):
            if node.kind == "assign":
                found.setdefault(node.parts[0].parts[0].text, []).append(node)
        return found

    def special(self, name: str) -> Syntax | None:
        """The body of `goal()` or `reward()`, if the file has that function."""
        declared = self.callables.get(name)
        return declared.body[0] if declared and declared.kind == "function" and not declared.parameters else None

    def reads_fluents(self, expression: Syntax) -> bool:
        return not self._readers.isdisjoint(self._called(expression))

    def is_recursive(self, procedure: Declared) -> bool:
        """Whether it can come to a procedure that calls itself."""
        callees = {each.name: self._called(each.body[0]) for each in self.of_kind("procedure")}
        try:
            graphlib.TopologicalSorter({n: callees.get(n, ()) for n in _closure([procedure.name], callees)}).prepare()
        except graphlib.CycleError:
            return True
        return False

    @functools.cached_property
    def _readers(self) -> set[str]:
        """The fluents, and the functions that can come to one."""
        callers: dict[str, list[str]] = {}
        for function in self.of_kind("function"):
            for name in self._called(function.body[0]):
                callers.setdefault(name, []).append(function.name)
        return _closure([fluent.name for fluent in self.of_kind("fluent")], callers)

    def _called(self, node: Syntax) -> set[str]:
        if node not in self._calls:
            self._calls[node] = {part.parts[0].text for part in node.walk() if part.kind == "call"}
        return self._calls[node]

    def of_kind(self, kind: str) -> list[Declared]:
        return [declared for declared in self.callables.values() if declared.kind == kind]

    def parameters(self, binders: Syntax) -> tuple[Parameter, ...]:
        names: set[str] = set()
        within(len(binders.parts), limits.PARAMETERS, "parameters", binders.place, "Use fewer.")
        for binder in binders.parts:
            if binder not in self._binders:
                self._binders[binder] = self._parameter(binder)
            name = binder.parts[1]
            if name.text in names or name.text in CONSTANTS:
                raise GologError(f"the name `{name.text}` is taken", name.place, "Choose another name.")
            names.add(name.text)
        return tuple(self._binders[binder] for binder in binders.parts)

    def set_of(self, members: Syntax, kind: str, declares_symbols: bool = False) -> Type:
        """The values of a union, a list, a span or a domain's name, in order and each once."""
        found: dict[Any, None] = {}
        for member in members.parts if members.kind == "union" else [members]:
            for item in member.parts if member.kind == "listed" else [member]:
                own_kind, values = self._members(item, member.kind == "listed", declares_symbols)
                if own_kind != kind and "any" not in (own_kind, kind):
                    raise GologError(f"`{item.text}` is a {own_kind}, among {kind}s", item.place, f"List only {kind}s.")
                within(len(values), limits.DOMAIN_VALUES, "values in one domain", item.place, _SMALLER)
                self._listed += len(values)
                within(self._listed, 16 * limits.DOMAIN_VALUES, "or more values in all domains", item.place, _SMALLER)
                found.update(dict.fromkeys(values))
        within(len(found), limits.DOMAIN_VALUES, "values in one domain", members.place, _SMALLER)
        return Type(kind, tuple(found))

    def _members(self, item: Syntax, listed: bool, declares_symbols: bool) -> tuple[str, Sequence[Any]]:
        if item.kind == "span":
            first, last = map(number_value, item.parts)
            if not (isinstance(first, int) and isinstance(last, int)):
                raise GologError("a span runs between whole numbers", item.place, "List fractions one by one.")
            if first > last:
                raise GologError("this span is empty", item.place, f"Write {last}..{first}.")
            return "number", range(first, last + 1)
        if item.kind != "name":
            return ("string", [string_value(item)]) if item.kind == "string" else ("number", [number_value(item)])
        if not listed:
            return self._type(item).kind, self.finite(self._type(item), item)
        if item.text in CONSTANTS:
            return "any" if item.text == "null" else "bool", [CONSTANTS[item.text]]
        if declares_symbols:
            self.symbols[item.text] = None
        elif item.text not in self.symbols:
            raise unknown("symbol", item, self.symbols, "Declare it in a symbol domain.")
        return "symbol", [item.text]

    def members(self, members: Syntax) -> Type:
        """Of the set in `x in set`."""
        if members not in self._sets:
            self._sets[members] = self.set_of(members, "any")
        return self._sets[members]

    def finite(self, type_: Type, where: Syntax) -> tuple[Any, ...]:
        if type_.values is None:
            example = "0..9" if type_.kind == "number" else "{...}"
            raise GologError(f"{type_} has no end of values", where.place, f"Use a domain, or add `in {example}`.")
        return type_.values

    def _type(self, name: Syntax) -> Type:
        if name.text not in self.types:
            raise unknown("type", name, self.types, "Declare it as a domain first.")
        return self.types[name.text]

    def _parameter(self, binder: Syntax) -> Parameter:
        declared = self._type(binder.parts[0])
        if len(binder.parts) == 2:
            return Parameter(binder.parts[1].text, declared, binder)
        narrowed = self.set_of(binder.parts[2], declared.kind)
        if declared.values is not None and (strays := [v for v in narrowed.positions if v not in declared.positions]):
            raise GologError(
                f"`{label(strays[0])}` is not in {declared}", binder.parts[2].place, "Remove it, or widen the type."
            )
        return Parameter(binder.parts[1].text, narrowed, binder)

    def _declare(self, syntax: Syntax) -> None:
        if syntax.kind == "block":  # golog++ once wrote `main` so
            declared = Declared("procedure", "main", ANY, (), (syntax,), syntax)
        else:
            typed = syntax.kind in ("fluent", "function")
            name, parameters, *body = syntax.parts[typed:]
            result = self._type(syntax.parts[0]) if typed else ANY
            declared = Declared(syntax.kind, name.text, result, self.parameters(parameters), tuple(body), name)
        if earlier := self.callables.get(declared.name):
            problem = f"`{declared.name}` is declared already, at {earlier.syntax.place}"
            raise GologError(problem, declared.syntax.place, "Choose another name.")
        if declared.name in self.python_functions:
            raise GologError(
                f"`{declared.name}` is also one of the Python functions", declared.syntax.place, "Rename one."
            )
        self.callables[declared.name] = declared


def _closure(starts: list[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    found, waiting = set(starts), list(starts)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def outside(node: Syntax, domain: Type) -> GologError:
    values = domain.values or ()
    listed = ", ".join(label(value, domain.kind) for value in values[:8]) + ", ..." * (len(values) > 8)
    guess = "" if domain.kind == "number" else nearest(node.text, map(str, values[:1000]), "")
    problem = f"`{node.text[:60]}` is not in {domain if domain.name else 'the domain'}"
    return GologError(problem, node.place, f"Its values are {listed or 'none'}. {guess}".strip())


def unknown(what: str, name: Syntax, known: Iterable[str], otherwise: str) -> GologError:
    advice = nearest(name.text, known, "")
    if name.text in NOT_COMPILED and what != "symbol":
        return refusal(name.text, name.place)
    return GologError(f"unknown {what} `{name.text[:80]}`", name.place, advice or otherwise)
