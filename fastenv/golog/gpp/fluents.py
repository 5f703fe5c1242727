"""Grounding the fluents: one for each combination of arguments, with its domain and initial value."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fastenv.golog import limits
from fastenv.golog.errors import GologError, within
from fastenv.golog.gpp.declarations import Declarations, Declared, Type, label, number_value
from fastenv.golog.gpp.parse import Syntax, string_value
from fastenv.golog.ir.domain import Fluent

Constant = Callable[[Syntax, Mapping[str, Any]], Any]  # evaluates an expression that reads no fluent


class Family(NamedTuple):
    """The ground fluents of one declaration, numbered from `first` with the last argument running fastest."""

    first: int
    arguments: tuple[Type, ...]
    values: Type

    def number(self, arguments: tuple[Any, ...]) -> int:
        offset = 0
        for argument, type_ in zip(arguments, self.arguments, strict=True):
            offset = offset * len(type_.positions) + type_.positions[argument]
        return self.first + offset


def ground_fluents(declared: Declarations, constant: Constant) -> tuple[list[Fluent], dict[str, Family]]:
    declarations = declared.of_kind("fluent")
    argument_types, count = [_argument_types(fluent, constant) for fluent in declarations], 0
    for fluent, types in zip(declarations, argument_types, strict=True):
        count += math.prod(len(type_.positions) for type_ in types)
        within(
            count, limits.GROUND_FLUENTS, "ground fluents", fluent.syntax.place, "Use smaller domains, or a function."
        )
    fluents: list[Fluent] = []
    families: dict[str, Family] = {}
    for fluent, types in zip(declarations, argument_types, strict=True):
        initial = _initial_values(fluent, types, constant)
        values = _value_type(declared, fluent, [value for value, _ in initial.values()])
        families[fluent.name] = Family(len(fluents), types, values)
        domain = tuple(values.positions)
        for arguments in itertools.product(*(type_.positions for type_ in types)):
            name = f"{fluent.name}({', '.join(label(*pair) for pair in zip(arguments, [t.kind for t in types], strict=True))})"
            if arguments not in initial:
                line = f"({', '.join(parameter.name for parameter in fluent.parameters)}) = ...;"
                advice = f"Add it under `initially:`. A first line `{line}` covers every value."
                raise GologError(f"{name} has no initial value", fluent.syntax.place, advice)
            value, syntax = initial[arguments]
            if value not in values.positions:
                raise GologError(
                    f"{name} would start as {label(value)}, outside its domain", syntax.place, "Widen the domain."
                )
            fluents.append(Fluent(name, domain, values.positions[value], len(domain)))
    return fluents, families


def _argument_types(fluent: Declared, constant: Constant) -> tuple[Type, ...]:
    """A parameter of an open type takes the values that `initially` lists."""
    names, types = {parameter.name for parameter in fluent.parameters}, []
    for position, parameter in enumerate(fluent.parameters):
        if parameter.type.values is not None:
            types.append(parameter.type)
            continue
        written = [line.parts[0].parts[position] for line in fluent.body]
        listed = tuple(dict.fromkeys(constant(argument, {}) for argument in written if argument.text not in names))
        if not listed:
            raise GologError(f"`{parameter.name}` has no end of values", parameter.syntax.place, "Give it a domain.")
        types.append(Type(parameter.type.kind, listed))
    return tuple(types)


def _initial_values(fluent: Declared, types: tuple[Type, ...], constant: Constant) -> dict[Any, tuple[Any, Syntax]]:
    names, initial, work = {parameter.name for parameter in fluent.parameters}, {}, 0
    for line in fluent.body:
        arguments, value = line.parts[0].parts, line.parts[1]
        variables = {
            each.text: type_.positions for each, type_ in zip(arguments, types, strict=True) if each.text in names
        }
        fixed = {each: constant(each, {}) for each in arguments if each.text not in names}
        varies = any(node.kind == "name" and node.text in variables for node in value.walk())
        same = None if varies else constant(value, {})
        work += math.prod(map(len, variables.values()))
        within(work, 8 * limits.GROUND_FLUENTS, f"initial values for {fluent.name}", line.place)
        for combination in itertools.product(*variables.values()):
            scope = dict(zip(variables, combination, strict=True))
            key = tuple(fixed[each] if each in fixed else scope[each.text] for each in arguments)
            initial[key] = constant(value, scope) if varies else same, value
    return initial


def _value_type(declared: Declarations, fluent: Declared, initial: list[Any]) -> Type:
    """The declared domain, with null if the fluent is ever given it; for an open type, all that it could be."""
    assigned = declared.assignments.get(fluent.name, [])
    given = [leaf for assignment in assigned for leaf in _alternatives(assignment.parts[-1])]
    null = [None] if None in initial or any(leaf.text == "null" for leaf in given) else []
    kind, values = fluent.result.kind, fluent.result.values
    if kind == "bool":
        return fluent.result
    if values is None and kind == "symbol":
        values = tuple(declared.symbols)
    elif values is None:
        literals = [leaf for leaf in given if leaf.kind == kind]
        if any(len(each.parts) == 3 for each in assigned) or any(e.kind != kind and e.text != "null" for e in given):
            advice = f"Declare a domain, such as `{kind} domain amount = {'0..9' if kind == 'number' else '{...}'}`, and use it here."
            raise GologError(f"{fluent.name} is computed, so it needs a finite domain", fluent.syntax.place, advice)
        written = [string_value(leaf) if kind == "string" else number_value(leaf) for leaf in literals]
        values = tuple(value for value in (*initial, *written) if value is not None)
    return Type(kind, tuple(dict.fromkeys([*values, *null])), fluent.result.name)


def _alternatives(expression: Syntax) -> Iterator[Syntax]:
    if expression.kind == "conditional":
        for part in expression.parts[1:]:
            yield from _alternatives(part)
    else:
        yield expression
