"""What a file declares, by name, with its types resolved."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastenv.golog import limits
from fastenv.golog.errors import GologError, nearest, within
from fastenv.golog.gpp.parse import NOT_COMPILED, Syntax, refusal, string_value
from fastenv.golog.ir.expressions import LARGEST

CONSTANTS = {"true": True, "false": False, "null": None}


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
    return f'"{value}"' if kind == "string" else str(value)


def number_value(token: Syntax) -> float:
    """A whole number is an int, however it is written."""
    text = "".join(part.text for part in token.parts) or token.text
    value = float(text)
    if not math.isfinite(value) or (value.is_integer() and abs(value) >= LARGEST and text.lstrip("-").isdigit()):
        raise GologError(f"{text[:40]} is too large a number", token.place, "Whole numbers go up to 2^53.")
    return int(value) if value.is_integer() and abs(value) < LARGEST else value


class Declarations:
    def __init__(self, syntax: Sequence[Syntax], python_functions: Mapping[str, Callable[..., Any]]) -> None:
        self.python_functions = python_functions
        self.types = dict(_BUILT_IN)
        self.symbols: dict[str, None] = {}
        self.callables: dict[str, Declared] = {}
        self._binders: dict[Syntax, Parameter] = {}
        self._sets: dict[Syntax, tuple[Any, ...]] = {}
        self._callees: dict[Syntax, list[Declared]] = {}
        self._listed = 0
        for domain in (each for each in syntax if each.kind == "domain"):
            kind, name, members = domain.parts
            if name.text in self.types:
                raise GologError(f"the type `{name.text}` exists already", name.place, "Choose another name.")
            self.types[name.text] = dataclasses.replace(
                self.set_of(members, self._type(kind).kind, True), name=name.text
            )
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
        return any(callee.kind == "fluent" for callee in self._reached(expression))

    def is_recursive(self, procedure: Declared) -> bool:
        """Whether it can come to a procedure that calls itself."""
        called = (each for each in self._reached(procedure.body[0]) if each.kind == "procedure")
        return any(each in self._reached(each.body[0]) for each in called)

    def _reached(self, node: Syntax) -> list[Declared]:
        """What a piece of syntax calls, directly or through functions and procedures."""
        if node not in self._callees:
            found: dict[str, Declared] = {}
            bodies = [node]
            for call in (part for body in bodies for part in body.walk() if part.kind == "call"):
                callee = self.callables.get(call.parts[0].text)
                if callee and callee.name not in found:
                    found[callee.name] = callee
                    bodies += callee.body if callee.kind in ("function", "procedure") else ()
            self._callees[node] = list(found.values())
        return self._callees[node]

    def of_kind(self, kind: str) -> list[Declared]:
        return [declared for declared in self.callables.values() if declared.kind == kind]

    def parameters(self, binders: Syntax) -> tuple[Parameter, ...]:
        names: set[str] = set()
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
                within(len(values), limits.DOMAIN_VALUES, "values in one domain", item.place)
                self._listed = within(
                    self._listed + len(values), 16 * limits.DOMAIN_VALUES, "values in all domains", item.place
                )
                found.update(dict.fromkeys(values))
        if not within(len(found), limits.DOMAIN_VALUES, "values in one domain", members.place):
            raise GologError("this domain is empty", members.place, "List at least one value.")
        return Type(kind, tuple(found))

    def _members(self, item: Syntax, listed: bool, declares_symbols: bool) -> tuple[str, Sequence[Any]]:
        if item.kind == "span":
            first, last = map(number_value, item.parts)
            if not (isinstance(first, int) and isinstance(last, int)):
                raise GologError("a span runs between whole numbers", item.place, "List fractions one by one.")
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

    def members(self, members: Syntax) -> tuple[Any, ...]:
        """Of the set in `x in set`."""
        if members not in self._sets:
            self._sets[members] = tuple(self.set_of(members, "any").positions)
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


def unknown(what: str, name: Syntax, known: Iterable[str], otherwise: str) -> GologError:
    advice = nearest(name.text, known, "")
    if name.text in NOT_COMPILED and what != "symbol":
        return refusal(name.text, name.place)
    return GologError(f"unknown {what} `{name.text[:80]}`", name.place, advice or otherwise)
