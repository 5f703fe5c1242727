"""The syntax tree of a live function, checked against its bytecode, since its file may have changed since."""

import ast
import bisect
import dis
import functools
import inspect
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

# What differs with the code around a function: the compiler calls an imported module's attributes differently.
_IGNORED = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}
_SAME = {"LOAD_METHOD": "LOAD_ATTR"}
_KIND_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE


def definition(function: types.FunctionType) -> Definition | None:
    """None if there is no source, or it is not what is running."""
    code = function.__code__
    for reload in (False, True):
        if reload:
            linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        for compiled, node in _definitions(text).get((code.co_name, code.co_firstlineno), ()):
            if _instructions(compiled) == _instructions(code):
                return node
    return None


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], list[tuple[types.CodeType, Definition]]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(tree, "", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    nodes: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            nodes.setdefault((getattr(node, "name", "<lambda>"), first_line), []).append(node)
    found: dict[tuple[str, int], list[tuple[types.CodeType, Definition]]] = {}
    for code in _nested(module):
        key = code.co_name, code.co_firstlineno
        # Lambdas may share a line: the right one is the innermost whose body holds all of the code.
        holding = [node for node in nodes.get(key, ()) if len(nodes[key]) == 1 or _holds(node, code)]
        found.setdefault(key, []).extend((code, node) for node in holding[-1:])
    return found


def _holds(node: Any, code: types.CodeType) -> bool:
    body = node.body
    spans = [((line, column), (last, end)) for line, last, column, end in code.co_positions() if column or end]
    first, final = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = [first <= start and stop <= final for start, stop in spans if start != (node.lineno, node.col_offset)]
    return bool(inside) and all(inside)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def _instructions(code: types.CodeType) -> list[Any]:
    kept = [each for each in dis.get_instructions(code) if each.opname not in _IGNORED]

    def operand(each: dis.Instruction) -> Any:
        if each.opcode in dis.hasconst:
            return _constant(code.co_consts[each.arg or 0])
        if each.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, each.argval)
        return each.argval

    offsets = [each.offset for each in kept]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _KIND_FLAGS
    return [code.co_varnames, counts, *((_SAME.get(each.opname, each.opname), operand(each)) for each in kept)]


def _constant(value: Any) -> Any:
    """`==` would not tell 1 from 1.0 or True."""
    if isinstance(value, types.CodeType):
        return _instructions(value)
    if isinstance(value, frozenset):
        return frozenset(map(repr, value))
    return tuple(map(_constant, value)) if isinstance(value, tuple) else repr(value)
