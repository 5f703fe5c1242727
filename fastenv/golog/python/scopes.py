"""What the text of a function says about its names."""

import ast
import functools
from collections.abc import Iterable, Iterator

from fastenv.golog.python.source import Definition


@functools.lru_cache(maxsize=1024)
def own_names(definition: Definition) -> frozenset[str]:
    """A function's locals."""
    spec = definition.args
    arguments = *spec.posonlyargs, *spec.args, *spec.kwonlyargs, spec.vararg, spec.kwarg
    names, outer = {argument.arg for argument in arguments if argument}, set()
    for node in _in_scope(definition):
        match node:
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case ast.FunctionDef() | ast.ClassDef() | ast.MatchAs() if node.name:
                names.add(node.name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Global() | ast.Nonlocal():
                outer.update(node.names)
    return frozenset(names - outer)


@functools.lru_cache(maxsize=1024)
def is_generator(definition: Definition) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _in_scope(definition))


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def steering_names(loop: ast.While) -> set[str]:
    """The names that can affect how often a loop runs, if it writes no fluent. A mere tally is not among them."""
    steering, feeding = names_in([loop.test]), []
    waiting = list(loop.body)
    while waiting:
        match statement := waiting.pop():
            case ast.If():
                steering |= names_in([statement.test])
                waiting += statement.body + statement.orelse
            case (
                ast.Assign(targets=[ast.Name(id=name)])
                | ast.AugAssign(target=ast.Name(id=name))
                | ast.Expr(
                    value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "add" | "insert"))
                )
            ) if not any(isinstance(each, ast.NamedExpr) for each in ast.walk(statement)):
                feeding.append((name, names_in([statement])))
            case ast.Return():
                pass
            case _:
                steering |= names_in([statement])
    while more := {source for name, sources in feeding if name in steering for source in sources} - steering:
        steering |= more
    return steering


def _in_scope(definition: Definition) -> Iterator[ast.AST]:
    waiting: list[ast.AST] = [definition.body] if isinstance(definition, ast.Lambda) else list(definition.body)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, Definition):
            waiting += ast.iter_child_nodes(node)
