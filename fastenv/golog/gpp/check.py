"""Names and types. Every declaration is checked, whether or not anything uses it."""

import inspect
from collections.abc import Mapping
from typing import Any

from fastenv.golog.errors import GologError, counted
from fastenv.golog.gpp.declarations import (
    ANY,
    BOOL,
    CONSTANTS,
    NUMBER,
    Declarations,
    Declared,
    Type,
    number_value,
    outside,
    unknown,
)
from fastenv.golog.gpp.parse import Syntax, string_value

Scope = Mapping[str, Type]
_NULL = Type("any", (None,))
_IN_BOTH = ("block", "nothing", "assign", "branch")
_ONLY_IN_EFFECTS = ("each", "random")
_SPECIAL = {"goal": "bool", "reward": "number", "postcond": "bool"}
_KEYWORDS = {"invoke": "a call", "loop": "`while`", "each": "`forall`"}  # where they differ from the grammar's names


def check(declared: Declarations) -> None:
    checker = _Checker(declared)
    for each in declared.callables.values():
        checker.declaration(each)
    for name, kind in _SPECIAL.items():
        special = declared.callables.get(name)
        if special and special.kind == "function" and not special.parameters and special.result.kind != kind:
            raise GologError(f"{name}() must be a {kind}", special.syntax.place, f"Declare `{kind} function {name}()`.")


def _a(noun: str) -> str:
    return f"{'an' if noun.startswith('a') else 'a'} {noun}"


class _Checker:
    def __init__(self, declared: Declarations) -> None:
        self.declared = declared

    def declaration(self, declared: Declared) -> None:
        scope = {parameter.name: parameter.type for parameter in declared.parameters}
        if declared.kind == "fluent":
            for line in declared.body:
                self._initial(declared, line, scope)
        elif declared.kind == "function":
            self._expect(declared.body[0], declared.result, scope)
        elif declared.kind == "procedure":
            self._statement(declared.body[0], scope, in_effect=False)
        else:
            precondition, effect = declared.body
            for condition in precondition.parts:
                self._expect(condition, BOOL, scope)
            for statement in effect.parts:
                self._statement(statement, scope, in_effect=True)

    def _initial(self, fluent: Declared, line: Syntax, scope: Scope) -> None:
        arguments, value = line.parts
        self._arguments(fluent, arguments, scope)
        for argument in arguments.parts:
            negative_number = argument.kind == "negative" and argument.parts[1].kind == "number"
            if argument.kind not in ("name", "number", "string") and not negative_number:
                raise GologError("this is neither a value nor a parameter", argument.place, "Write one or the other.")
        named = {argument.text for argument in arguments.parts}
        self._expect(value, fluent.result, {name: kind for name, kind in scope.items() if name in named})
        if self.declared.reads_fluents(value):
            raise GologError("an initial value cannot read a fluent", value.place, "Use values and parameters.")

    def _statement(self, node: Syntax, scope: Scope, in_effect: bool) -> None:
        if node.kind not in _IN_BOTH and in_effect != (node.kind in _ONLY_IN_EFFECTS):
            here, there = ("an effect", "a procedure") if in_effect else ("a procedure", "an action's effect")
            what = _KEYWORDS.get(node.kind, f"`{node.kind}`")
            raise GologError(f"{what} cannot stand in {here}", node.place, f"It belongs in {there}.")
        conditions = {"test": [BOOL], "branch": [BOOL], "loop": [BOOL], "solve": [NUMBER] * 2, "mcts": [NUMBER] * 2}
        wanted, inner = conditions.get(node.kind, []), node.parts
        if node.kind == "assign":
            fluent = self._callee(node.parts[0], ("fluent",), scope)
            if len(node.parts) == 3:
                self._expect(node.parts[0], NUMBER, scope)
            self._expect(node.parts[-1], NUMBER if len(node.parts) == 3 else fluent.result, scope)
            return
        if node.kind == "invoke":
            self._callee(node.parts[0], ("action", "procedure"), scope)
            return
        if node.kind in ("pick", "each"):
            scope, inner = self._bound(node.parts[0], scope), node.parts[1:]
        if node.kind == "random":
            wanted, inner = [NUMBER] * (len(inner) // 2), inner[::2] + inner[1::2]
        for expression, type_ in zip(inner, wanted, strict=False):
            self._expect(expression, type_, scope)
        for statement in inner[len(wanted) :]:
            self._statement(statement, scope, in_effect)

    def _bound(self, binders: Syntax, scope: Scope) -> Scope:
        parameters = self.declared.parameters(binders)
        for parameter in parameters:
            self.declared.finite(parameter.type, parameter.syntax)
        return {**scope, **{parameter.name: parameter.type for parameter in parameters}}

    def _callee(self, call: Syntax, kinds: tuple[str, ...], scope: Scope) -> Declared:
        name, arguments = call.parts
        callee, wanted = self.declared.callables.get(name.text), " or ".join(kinds)
        if callee is None:
            known = [each.name for each in self.declared.callables.values() if each.kind in kinds]
            raise unknown(wanted, name, [*known, *self.declared.python_functions], "Declare it.")
        if callee.kind not in kinds:
            raise GologError(f"`{name.text}` is {_a(callee.kind)}", name.place, f"Only {_a(wanted)} can stand here.")
        self._arguments(callee, arguments, scope)
        return callee

    def _arguments(self, callee: Declared, arguments: Syntax, scope: Scope) -> None:
        if len(arguments.parts) != len(callee.parameters):
            problem = f"`{callee.name}` takes {counted(len(callee.parameters), 'argument')}, not {len(arguments.parts)}"
            form = ", ".join(parameter.syntax.text for parameter in callee.parameters)
            raise GologError(problem, arguments.place, f"It is declared as {callee.name}({form}).")
        for argument, parameter in zip(arguments.parts, callee.parameters, strict=True):
            self._expect(argument, parameter.type, scope)

    def _expect(self, node: Syntax, wanted: Type, scope: Scope) -> None:
        found = self._type(node, scope)
        if found is _NULL and wanted.kind == "bool":
            raise GologError("null is neither true nor false", node.place, "Compare something with it.")
        if "any" in (found.kind, wanted.kind):
            return
        if found.kind != wanted.kind:
            advice = "Compare it with something." if wanted.kind == "bool" else f"Give a {wanted.kind} here."
            problem = f"`{node.text[:60]}` is a {found.kind}, where a {wanted.kind} is needed"
            raise GologError(problem, node.place, advice)
        if wanted.values and found.values and wanted.positions.keys().isdisjoint(found.positions.keys()):
            raise outside(node, wanted)

    def _type(self, node: Syntax, scope: Scope) -> Type:
        parts = node.parts
        match node.kind:
            case "number":
                return Type("number", (number_value(node),))
            case "string":
                return Type("string", (string_value(node),))
            case "name":
                return self._name(node, scope)
            case "call":
                if parts[0].text in self.declared.python_functions:
                    return self._python_call(node, scope)
                return self._callee(node, ("fluent", "function"), scope).result
            case "not" | "and" | "or" | "implies":
                return self._all(parts, BOOL, scope)
            case "sum" | "product":
                return self._all(parts[::2], NUMBER, scope)
            case "power" | "negative":
                return self._all(parts[node.kind == "negative" :], NUMBER, scope)
            case "exists" | "forall":
                return self._all(parts[1:], BOOL, self._bound(parts[0], scope))
            case "member":
                self.declared.set_of(parts[1], self._type(parts[0], scope).kind)
                return BOOL
            case "comparison" if parts[1].text not in ("==", "!="):
                self._all(parts[::2], NUMBER, scope)
                return BOOL
            case "comparison":
                self._common(parts[0], parts[2], scope)
                return BOOL
        self._expect(parts[0], BOOL, scope)
        return self._common(parts[1], parts[2], scope)

    def _common(self, first: Syntax, second: Syntax, scope: Scope) -> Type:
        """The kind that two expressions share."""
        kind = self._type(first, scope).kind
        if kind == "any":
            return Type(self._type(second, scope).kind)
        return self._all((second,), Type(kind), scope)

    def _all(self, operands: tuple[Syntax, ...], wanted: Type, scope: Scope) -> Type:
        for operand in operands:
            self._expect(operand, wanted, scope)
        return wanted

    def _name(self, node: Syntax, scope: Scope) -> Type:
        if node.text in scope:
            return scope[node.text]
        if node.text in CONSTANTS:
            return _NULL if node.text == "null" else BOOL
        if node.text in self.declared.symbols:
            return Type("symbol", (node.text,))
        if node.text in self.declared.callables:
            raise GologError(f"`{node.text}` needs its arguments", node.place, f"Write `{node.text}(...)`.")
        known = [*scope, *self.declared.symbols, *CONSTANTS]
        raise unknown("symbol", node, known, "Declare it in a symbol domain, or as a parameter.")

    def _python_call(self, node: Syntax, scope: Scope) -> Type:
        name, arguments = node.parts
        for argument in arguments.parts:
            self._type(argument, scope)
        try:
            signature: Any = inspect.signature(self.declared.python_functions[name.text])
        except (TypeError, ValueError):  # some built-in functions have none
            return ANY
        try:
            signature.bind(*arguments.parts)
        except TypeError as error:
            raise GologError(f"`{name.text}`: {error}", arguments.place, f"It is {name.text}{signature}.") from None
        return ANY
