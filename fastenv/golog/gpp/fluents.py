"""Grounding the fluents: one for each combination of arguments, with its domain and initial value."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastenv.golog import limits
from fastenv.golog.errors import GologError, within
from fastenv.golog.gpp.declarations import Declarations, Declared, Type, label, number_value, outside
from fastenv.golog.gpp.parse import Syntax, string_value
from fastenv.golog.ir.domain import Fluent

Constant = Callable[[Syntax, Mapping[str, Any]], Any]  # evaluates an expression that reads no fluent
Initial = dict[tuple[Any, ...], tuple[Any, Syntax]]  # by arguments: the value, and where it is written


class Family(NamedTuple):
    """The ground fluents of one declaration, numbered from `first` with the last argument running fastest."""

    first: int
    arguments: tuple[Type, ...]
    values: Type

    def numbers(self, options: Sequence[Sequence[Any]]) -> tuple[int, ...]:
        """Of the fluents for every combination of these values of each argument."""
        offsets = [0]
        for members, type_ in zip(options, self.arguments, strict=True):
            size, positions = len(type_.positions), [type_.positions[member] for member in members]
            offsets = [offset * size + position for offset in offsets for position in positions]
        return tuple(self.first + offset for offset in offsets)


def ground_fluents(declared: Declarations, constant: Constant) -> tuple[list[Fluent], dict[str, Family]]:
    argument_types = [(fluent, _argument_types(fluent, constant)) for fluent in declared.of_kind("fluent")]
    count, elements, advice = 0, 0, "Use smaller domains, or a function."
    for fluent, types in argument_types:
        instances = math.prod(len(type_.positions) for type_ in types)
        count, elements = count + instances, elements + instances * len(fluent.result.positions)
        within(count, limits.GROUND_FLUENTS, "ground fluents", fluent.syntax.place, advice)
        within(elements, limits.OBSERVATION, "elements in a one-hot observation", fluent.syntax.place, advice)
    fluents: list[Fluent] = []
    families: dict[str, Family] = {}
    for fluent, types in argument_types:
        initial = _initial_values(fluent, types, constant)
        families[fluent.name] = Family(len(fluents), types, _value_type(declared, fluent, initial))
        fluents += _instances(fluent, families[fluent.name], initial)
    return fluents, families


def _instances(fluent: Declared, family: Family, initial: Initial) -> Iterator[Fluent]:
    codes, domain = family.values.positions, tuple(family.values.positions)
    kinds = [type_.kind for type_ in family.arguments]
    for arguments in itertools.product(*(type_.positions for type_ in family.arguments)):
        name = f"{fluent.name}({', '.join(map(label, arguments, kinds))})"
        if arguments not in initial:
            line = f"({', '.join(parameter.name for parameter in fluent.parameters)}) = ...;"
            advice = f"Add it under `initially:`. A first line `{line}` covers every value."
            raise GologError(f"{name} has no initial value", fluent.syntax.place, advice)
        value, syntax = initial[arguments]
        if value not in codes:
            problem = f"{name} would start as {label(value)}, outside its domain"
            raise GologError(problem, syntax.place, "Change the value, or widen the domain.")
        yield Fluent(name, domain, codes[value], len(domain))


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


def _initial_values(fluent: Declared, types: tuple[Type, ...], constant: Constant) -> Initial:
    own_types = {parameter.name: type_ for parameter, type_ in zip(fluent.parameters, types, strict=True)}
    initial: Initial = {}
    work = 0
    for line in fluent.body:
        arguments, value = line.parts[0].parts, line.parts[1]
        variables: dict[str, list[Any]] = {}
        fixed = {each: constant(each, {}) for each in arguments if each.text not in own_types}
        for each, type_ in zip(arguments, types, strict=True):
            if each not in fixed:  # a parameter may stand twice, or in the place of another
                so_far = variables.get(each.text, own_types[each.text].positions)
                variables[each.text] = [member for member in so_far if member in type_.positions]
            elif fixed[each] not in type_.positions:
                raise outside(each, type_)
        varies = any(node.kind == "name" and node.text in variables for node in value.walk())
        same = None if varies else constant(value, {})
        work += math.prod(map(len, variables.values()))
        within(work, 8 * limits.GROUND_FLUENTS, f"or more initial values for {fluent.name}", line.place, "Use fewer.")
        for combination in itertools.product(*variables.values()):
            scope = dict(zip(variables, combination, strict=True))
            key = tuple(fixed[each] if each in fixed else scope[each.text] for each in arguments)
            initial[key] = constant(value, scope) if varies else same, value
    return initial


def _value_type(declared: Declarations, fluent: Declared, initial: Initial) -> Type:
    """The declared domain, with null if the fluent is ever given it; for an open type, all that it could be."""
    first = [value for value, _ in initial.values()]
    assigned = declared.assignments.get(fluent.name, [])
    given = [leaf for assignment in assigned for leaf in _alternatives(assignment.parts[-1])]
    null = [None] if None in first or any(leaf.text == "null" for leaf in given) else []
    kind, values = fluent.result.kind, fluent.result.values
    if kind == "bool":
        return fluent.result
    if values is None and kind == "symbol":
        values = tuple(declared.symbols)
    elif values is None:
        written = [_literal(leaf) for leaf in given if leaf.text != "null"]
        if None in written or any(len(each.parts) == 3 for each in assigned):
            example = f"{kind} domain amount = {'0..9' if kind == 'number' else '{...}'}"
            advice = f"Declare one, such as `{example}`, and use it here."
            raise GologError(f"{fluent.name} is computed, so it needs a finite domain", fluent.syntax.place, advice)
        values = tuple(value for value in (*first, *written) if value is not None)
    return Type(kind, tuple(dict.fromkeys([*values, *null])), fluent.result.name)


def _literal(expression: Syntax) -> str | float | None:
    if expression.kind == "negative" and expression.parts[1].kind == "number":
        return -number_value(expression.parts[1])
    if expression.kind == "string":
        return string_value(expression)
    return number_value(expression) if expression.kind == "number" else None


def _alternatives(expression: Syntax) -> Iterator[Syntax]:
    if expression.kind == "conditional":
        for part in expression.parts[1:]:
            yield from _alternatives(part)
    else:
        yield expression
