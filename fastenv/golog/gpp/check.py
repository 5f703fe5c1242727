"""Names and types. Every declaration is checked, whether or not anything uses it."""

import inspect
from collections.abc import Mapping
from typing import Any

from fastenv.golog.errors import GologError, nearest
from fastenv.golog.gpp.declarations import (
    ANY,
    BOOL,
    CONSTANTS,
    NUMBER,
    Declarations,
    Declared,
    Type,
    label,
    number_value,
    unknown,
)
from fastenv.golog.gpp.parse import Syntax, string_value

Scope = Mapping[str, Type]
_IN_BOTH = ("block", "nothing", "assign", "branch")
_ONLY_IN_EFFECTS = ("each", "random")
_SPECIAL = {"goal": "bool", "reward": "number", "postcond": "bool"}
_KEYWORDS = {"invoke": "a call", "loop": "`while`", "each": "`forall`"}


def check(declared: Declarations) -> None:
    checker = _Checker(declared)
    for each in declared.callables.values():
        checker.declaration(each)
    for name, kind in _SPECIAL.items():
        special = declared.callables.get(name)
        if special and special.kind == "function" and not special.parameters and special.result.kind != kind:
            raise GologError(f"{name}() must be a {kind}", special.syntax.place, f"Declare `{kind} function {name}()`.")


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
            if argument.kind not in ("name", "number", "string", "negative") or len(list(argument.walk())) > 3:
                raise GologError("this is neither a value nor a parameter", argument.place, "Write one or the other.")
        named = {argument.text for argument in arguments.parts}
        self._expect(value, fluent.result, {name: kind for name, kind in scope.items() if name in named})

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
            raise GologError(f"`{name.text}` is a(n) {callee.kind}", name.place, f"Only a(n) {wanted} can stand here.")
        self._arguments(callee, arguments, scope)
        return callee

    def _arguments(self, callee: Declared, arguments: Syntax, scope: Scope) -> None:
        if len(arguments.parts) != len(callee.parameters):
            problem = f"`{callee.name}` takes {len(callee.parameters)} argument(s), not {len(arguments.parts)}"
            form = ", ".join(parameter.syntax.text for parameter in callee.parameters)
            raise GologError(problem, arguments.place, f"It is declared as {callee.name}({form}).")
        for argument, parameter in zip(arguments.parts, callee.parameters, strict=True):
            self._expect(argument, parameter.type, scope)

    def _expect(self, node: Syntax, wanted: Type, scope: Scope) -> None:
        found = self._type(node, scope)
        if "any" in (found.kind, wanted.kind) and not (wanted.kind == "bool" and found.values == (None,)):
            return
        if found.kind != wanted.kind:
            advice = "Compare it with something." if wanted.kind == "bool" else f"Give a {wanted.kind} here."
            shown = "null" if found.kind == "any" else f"a {found.kind}"
            raise GologError(f"`{node.text[:60]}` is {shown}, where a {wanted.kind} is needed", node.place, advice)
        if wanted.values and found.values and wanted.positions.keys().isdisjoint(found.values):
            listed = ", ".join(label(value, wanted.kind) for value in wanted.values[:8]) + ", ..." * (
                len(wanted.values) > 8
            )
            advice = nearest(node.text, map(str, wanted.values[:1000]), "") * (wanted.kind != "number")
            where = wanted if wanted.name else "the domain"
            raise GologError(
                f"`{node.text[:60]}` is not in {where}", node.place, f"Its values are {listed}. {advice}".strip()
            )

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
                self._expect(
                    parts[2], Type(self._type(parts[0], scope).kind) if parts[2].text != "null" else ANY, scope
                )
                return BOOL
        self._expect(parts[0], BOOL, scope)
        kind = Type(self._type(parts[1], scope).kind)
        return self._all(parts[2:], kind, scope)

    def _all(self, operands: tuple[Syntax, ...], wanted: Type, scope: Scope) -> Type:
        for operand in operands:
            self._expect(operand, wanted, scope)
        return wanted

    def _name(self, node: Syntax, scope: Scope) -> Type:
        if node.text in scope:
            return scope[node.text]
        if node.text in CONSTANTS:
            return Type("any", (None,)) if node.text == "null" else BOOL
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
        except ValueError:  # some built-in functions have none
            return ANY
        try:
            signature.bind(*arguments.parts)
        except TypeError as error:
            raise GologError(f"`{name.text}`: {error}", arguments.place, f"It is {name.text}{signature}.") from None
        return ANY
