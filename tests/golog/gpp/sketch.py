"""Domains as plain data, and their .gpp text.

An expression is one of ("value", value, kind), ("variable", name), ("call", name, arguments), ("!", e), ("-", e),
("binary", symbol, left, right), ("if", c, a, b), ("in", e, set), ("exists" or "forall", variables, body).
A statement is a tuple too, named by its keyword: `statement` shows each one's parts.
"""

import dataclasses
from typing import Any, NamedTuple


class Set(NamedTuple):
    name: str
    kind: str
    values: tuple | None  # None for an open type
    narrowed: bool = False  # to some values of the named type


class Fluent(NamedTuple):
    name: str
    parameters: tuple  # of (name, Set)
    result: Set
    initially: tuple  # of (arguments, value)


class Routine(NamedTuple):
    """A function, an action or a procedure."""

    name: str
    parameters: tuple
    body: Any
    result: Set | None = None
    precondition: Any = None


@dataclasses.dataclass
class Sketch:
    sets: list = dataclasses.field(default_factory=list)
    fluents: list = dataclasses.field(default_factory=list)
    functions: list = dataclasses.field(default_factory=list)
    actions: list = dataclasses.field(default_factory=list)
    procedures: list = dataclasses.field(default_factory=list)
    depth: int | None = None


BOOL, NUMBER = Set("bool", "bool", (False, True)), Set("number", "number", None)
LEVELS = {"->": 1, "|": 2, "&": 3, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6, "**": 8}
COMPARISON, MINUS, ATOM = 4, 7, 9


def spelled(value, kind=""):
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return f'"{value}"' if kind == "string" else str(value)


def members(set_):
    values = set_.values
    if len(values) > 2 and type(values[0]) is int and values == tuple(range(values[0], values[0] + len(values))):
        return f"{values[0]}..{values[-1]}"
    return "{" + ", ".join(spelled(value, set_.kind) for value in values) + "}"


def binders(variables):
    each = (f"{set_.name} {name}" + (f" in {members(set_)}" if set_.narrowed else "") for name, set_ in variables)
    return f"({', '.join(each)})"


def expression(node, at_least=0):
    """With only the parentheses that precedence calls for."""
    match node:
        case "value", value, kind:
            text = spelled(value, kind)
            level = MINUS if text.startswith("-") else ATOM
        case "variable", name:
            level, text = ATOM, name
        case "call", name, arguments:
            level, text = ATOM, f"{name}({', '.join(map(expression, arguments))})"
        case "!", operand:
            level, text = ATOM, "!" + expression(operand, ATOM)
        case "-", operand:
            level, text = MINUS, "-" + expression(operand, MINUS)
        case "binary", symbol, left, right:
            level = LEVELS.get(symbol, COMPARISON)
            sides = {"->": (2, 1), "**": (ATOM, MINUS)}.get(symbol, (level + (level == COMPARISON), level + 1))
            text = f"{expression(left, sides[0])} {symbol} {expression(right, sides[1])}"
        case "in", operand, set_:
            level, text = COMPARISON, f"{expression(operand, COMPARISON + 1)} in {members(set_)}"
        case "if", condition, chosen, otherwise:
            level, text = 0, f"if ({expression(condition)}) {expression(chosen)} else {expression(otherwise)}"
        case quantifier, variables, body:
            level, text = 0, f"{quantifier}{binders(variables)} {expression(body)}"
    return text if level >= at_least else f"({text})"


def assignment(node):
    _, target, symbol, value, _ = node
    return f"{expression(target)} {symbol} {expression(value)}"


def statement(node):
    match node:
        case "assign", _, _, _, tag:
            return f"\n{assignment(node)}; // tag {tag}\n"
        case "call", _, _:
            return expression(node) + ";"
        case "test", condition:
            return f"test({expression(condition)});"
        case "if", condition, chosen, otherwise:
            rest = f" else {statement(otherwise)}" if otherwise else ""
            return f"if ({expression(condition)}) {{ {statement(chosen)} }}{rest}"
        case "while", condition, body:
            return f"while ({expression(condition)}) {statement(body)}"
        case "pick" | "forall" as keyword, variables, body:
            return f"{keyword} {binders(variables)} {statement(body)}"
        case "random", branches:
            return "random { " + " ".join(f"{expression(p)}: {statement(s)}" for p, s in branches) + " }"
        case "search" | "solve(3, 1)" as keyword, body:
            return f"{keyword} {statement(body)}"
        case ("mcts",):
            return "mcts(10, 1)"
        case "block" | "choose" | "concurrent" as keyword, parts:
            return f"{keyword.replace('block', '')} {{ {' '.join(map(statement, parts))} }}"
    raise ValueError(node)


def text_of(sketch):
    lines = [f"{set_.kind} domain {set_.name} = {members(set_)}" for set_ in sketch.sets]
    for name, parameters, result, initially in sketch.fluents:
        given = (f"({', '.join(map(expression, at))}) = {expression(value)};" for at, value in initially)
        lines.append(f"{result.name} fluent {name}{binders(parameters)} {{ initially: {' '.join(given)} }}")
    for each in sketch.functions:
        lines.append(f"{each.result.name} function {each.name}{binders(each.parameters)} = {expression(each.body)}")
    for each in sketch.actions:
        precondition = f"precondition: {expression(each.precondition)}" if each.precondition else ""
        effect = f"effect: {' '.join(map(statement, each.body))}" if each.body else ""
        lines.append(f"action {each.name}{binders(each.parameters)} {{\n{precondition}\n{effect}\n}}")
    for each in sketch.procedures:
        lines.append(f"procedure {each.name}{binders(each.parameters)} {{ {statement(each.body)} }}")
    return "\n".join(lines) + "\n"
