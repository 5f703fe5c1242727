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
    """The functions of a file, by their name and first line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            pairs = [*_named_functions(tree), *_lambdas(tree, ast.parse(text))]
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], list[tuple[types.CodeType, Definition]]] = {}
    for code, node in pairs:
        found.setdefault((code.co_name, _first_line(node)), []).append((code, node))
    return found


def _named_functions(tree: ast.Module) -> list[tuple[types.CodeType, Definition]]:
    nodes = {(node.name, _first_line(node)): node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    return [(code, nodes[key]) for code in _compiled(tree) if (key := (code.co_name, code.co_firstlineno)) in nodes]


def _lambdas(tree: ast.Module, copy: ast.Module) -> list[tuple[types.CodeType, Definition]]:
    """Lambdas may share a line, so in a copy of the tree each is given a line of its own."""
    nodes: list[ast.Lambda] = []
    for node, twin in zip(ast.walk(tree), ast.walk(copy), strict=True):
        if isinstance(node, ast.Lambda) and isinstance(twin, ast.Lambda):
            nodes.append(node)
            twin.lineno, twin.end_lineno = len(nodes), len(nodes) + 1
    codes = _compiled(copy) if nodes else ()
    return [(code, nodes[code.co_firstlineno - 1]) for code in codes if code.co_name == "<lambda>"]


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _compiled(tree: ast.Module) -> Iterator[types.CodeType]:
    return _nested(compile(tree, "", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))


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
